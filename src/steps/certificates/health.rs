//! How a certificate stands, for `status`. It only reads, and asks nothing of a server but the API server.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    stored::{self, Stored},
    target::Target,
};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault},
    concurrency::{AT_ONCE, each},
    duration::GoDuration,
    failure::Result,
    k8s::{Name, Namespace, Object, ObjectRef},
    pki::{self, AltName, Bundle, Cert, Defect, Profile, Usage, later},
    plan::{
        Certificate,
        certificate::{Creation, Injection},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub namespace: Option<Namespace>,
    pub secret: Name,
    #[serde(rename = "isCA")]
    pub is_ca: bool,
    pub names: Vec<String>,
    pub not_before: Option<Timestamp>,
    /// When the first certificate of its chain expires.
    pub not_after: Option<Timestamp>,
    pub rotation: Rotation,
    pub targets: Vec<TargetHealth>,
    /// Empty if nothing needs attention.
    pub problems: Vec<String>,
}

/// The steps of a rotation, as `rotateUntil` names them.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rotation {
    Steady,
    Staged,
    Published,
    Switched,
}

#[derive(Serialize)]
pub struct TargetHealth {
    pub target: String,
    pub trusts: bool,
    /// Why not.
    pub cause: Option<String>,
}

/// `within` is how near its end a certificate needs attention. By default, that is once it is due for renewal.
pub async fn health(
    cluster: &Cluster,
    certificates: &[Certificate],
    within: Option<GoDuration>,
) -> Result<Vec<Health>> {
    let read = async |object: &ObjectRef| match cluster.get(object, Extent::Whole).await {
        Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
            Ok(Err(format!("it cannot be read: {}", error.cause)))
        }
        live => live.map(Ok),
    };
    let one = async |index: usize| {
        let wanted = &certificates[index];
        let mut targets = Vec::new();
        for at in &wanted.inject {
            targets.push((at, read(&at.object).await?));
        }
        Ok(Seen::new(wanted, cluster.get(&wanted.secret, Extent::Whole).await?, targets))
    };
    let all = each(0..certificates.len(), AT_ONCE, one).await?;
    Ok(all.iter().filter(|seen| !seen.is_unneeded(&all)).map(|seen| judge(seen, &all, within, cluster.now())).collect())
}

/// Each target, as it is or with why it cannot be read.
type Targets<'a> = Vec<(&'a Injection, Result<Option<Object>, String>)>;

/// One certificate, as it was read.
struct Seen<'a> {
    wanted: &'a Certificate,
    stored: Stored,
    /// Leaf first. Empty if the Secret has nothing usable.
    chain: Vec<Cert>,
    targets: Targets<'a>,
}

impl<'a> Seen<'a> {
    fn new(wanted: &'a Certificate, secret: Option<Object>, targets: Targets<'a>) -> Self {
        // That is so for one that was found by its marks, and for a Secret that holds only a CA to trust.
        let is_vague = wanted.managed().is_none() && wanted.profile.names.is_empty();
        let keys = secret.as_ref().filter(|_| is_vague).and_then(|secret| stored::keys_of_pair(secret, &wanted.keys));
        let mut stored = Stored::read(secret, keys.as_ref().unwrap_or(&wanted.keys));
        if stored.is_misplaced {
            stored.pair = Err(Defect::Damaged(format!("it is not under {} and {}", wanted.keys.cert, wanted.keys.key)));
        }
        let chain = match &stored.pair {
            Ok(pair) => pair.chain(),
            Err(_) if is_vague && !stored.is_ours => stored.trust.iter().take(1).cloned().collect(),
            Err(_) => Vec::new(),
        };
        Self { wanted, stored, chain, targets }
    }

    /// An implied CA is made only when its leaf is first issued, which an adopted leaf may never be.
    fn is_unneeded(&self, all: &[Self]) -> bool {
        let secret = &self.wanted.secret;
        let was_issued = |leaf: &Self| {
            leaf.wanted.secret.namespace == secret.namespace
                && secret.name.strip_suffix("-ca") == Some(&leaf.wanted.secret.name)
                && leaf.stored.is_issued_by_a_plan(&leaf.wanted.profile)
        };
        self.stored.object.is_none()
            && self.wanted.managed().is_some_and(|it| it.creation == Creation::OnDemand)
            && !all.iter().any(was_issued)
    }

    /// Whether it is the certificate for this host, among those that are injected into the target.
    fn answers_for(&self, target: &ObjectRef, host: &AltName) -> bool {
        self.wanted.inject.iter().any(|it| it.object == *target)
            && self.chain.first().is_some_and(|cert| cert.is_only_a_ca || cert.covers(host))
    }
}

fn judge(seen: &Seen, all: &[Seen], within: Option<GoDuration>, now: Timestamp) -> Health {
    let Seen { wanted, stored, chain, targets } = seen;
    let end = chain.iter().map(|cert| cert.not_after).min();
    let mut problems = match chain.first().zip(end) {
        Some((cert, end)) => own_problems(&wanted.profile, cert, end, within, now),
        None => vec![stored.pair.as_ref().err().unwrap_or(&Defect::Empty).to_string()],
    };
    problems.extend(stored.state_defect.clone());
    problems.extend(stored.state.restart_pending.then(|| "its workloads have yet to be restarted".into()));

    let (mut is_published, mut verdicts) = (true, Vec::new());
    for (at, live) in targets {
        let mut target = Target::new((*at).clone());
        let cause = live.clone().and_then(|live| {
            target.absorb(live);
            trust(&target, seen, all, now)
        });
        let has_next = |bundle: &Bundle| stored.next.as_ref().is_ok_and(|next| bundle.contains(&next.cert));
        is_published &= target.slots.iter().all(|slot| has_next(&slot.bundle));
        problems.extend(
            cause
                .as_ref()
                .err()
                .filter(|_| !chain.is_empty())
                .map(|it| format!("{} does not trust it: {it}", at.object)),
        );
        verdicts.push(TargetHealth { target: at.object.to_string(), trusts: cause.is_ok(), cause: cause.err() });
    }
    Health {
        namespace: wanted.secret.namespace.clone(),
        secret: wanted.secret.name.clone(),
        is_ca: chain.first().map_or(wanted.profile.is_ca, |cert| cert.is_ca),
        names: chain.iter().take(1).flat_map(|cert| &cert.names).map(ToString::to_string).collect(),
        not_before: chain.first().map(|cert| cert.not_before),
        not_after: end,
        rotation: match (&stored.next, &stored.state.switch) {
            (Ok(_), _) if is_published => Rotation::Published,
            (Ok(_), _) => Rotation::Staged,
            (_, Some(_)) => Rotation::Switched,
            _ => Rotation::Steady,
        },
        targets: verdicts,
        problems,
    }
}

fn own_problems(
    profile: &Profile,
    cert: &Cert,
    end: Timestamp,
    within: Option<GoDuration>,
    now: Timestamp,
) -> Vec<String> {
    let margin = within.map_or(profile.renewal_margin(cert.not_before, end), |it| it.0);
    let mut problems = Vec::new();
    match within {
        _ if end < now => problems.push("it has expired".into()),
        _ if end > later(now, margin) => {}
        Some(within) => problems.push(format!("it expires within {within}")),
        None => problems.push("it is due for renewal".into()),
    }
    let lacking = (&profile.names - &profile.spare_names).into_iter().filter(|name| !cert.covers(name));
    problems.extend(lacking.map(|name| format!("it lacks the name {name}")));
    problems
}

/// By the API server's rules. Entries that dial another server are some other certificate's business.
fn trust(target: &Target, seen: &Seen, all: &[Seen], now: Timestamp) -> Result<(), String> {
    seen.chain.first().ok_or("there is no certificate")?;
    target.live.as_ref().ok_or("it does not exist")?;
    for slot in &target.slots {
        match &slot.host {
            Some(host) if !all.iter().any(|it| it.answers_for(&target.at.object, host)) => {
                return Err(format!("it dials {host}, which the certificate lacks"));
            }
            Some(host) if !seen.answers_for(&target.at.object, host) => continue,
            _ if slot.bundle.is_empty() => return Err("it has no CA bundle".into()),
            _ => {}
        }
        let usages = if slot.host.is_some() { &[Usage::ServerAuth][..] } else { &[] };
        pki::verify(&seen.chain, &slot.bundle, &[], usages, now).map_err(|rejection| rejection.to_string())?;
    }
    Ok(())
}
