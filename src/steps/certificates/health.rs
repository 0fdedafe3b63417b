//! Checks each certificate and its targets for `status`. This only reads.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    probe::{self, ServerHealth},
    stored::{self, StoredSecret},
    target::InjectionTarget,
};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    concurrency::{AT_ONCE, each},
    duration::GoDuration,
    failure::Result,
    k8s::{Name, Namespace, Object, ObjectRef, ownership, view::crd::without_schemas},
    pki::{self, AltName, Bundle, Cert, Defect, Profile, Usage, later},
    plan::{
        Certificate,
        certificate::{Creation, Injection, RotateUntil},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CertificateHealth {
    pub namespace: Option<Namespace>,
    pub secret: Name,
    #[serde(rename = "isCA")]
    pub is_ca: bool,
    pub names: Vec<String>,
    pub not_before: Option<Timestamp>,
    /// The earliest expiry of any certificate in the chain.
    pub not_after: Option<Timestamp>,
    /// The distinguished name of the certificate's issuer.
    pub issuer: Option<String>,
    /// The SHA-256 digest of the certificate, in hex.
    pub fingerprint: Option<String>,
    /// When the certificate is due for renewal.
    pub renews_at: Option<Timestamp>,
    /// The Helm release, as `NAMESPACE/NAME`.
    pub release: Option<String>,
    /// Whether no installed plan has the certificate, and nothing uses it.
    pub left_behind: bool,
    /// The certificate, the next CA beside it, and its root.
    #[serde(skip)]
    pub certificates: Vec<Cert>,
    pub rotation: RotationProgress,
    pub targets: Vec<TargetHealth>,
    /// Empty if nothing needs attention.
    pub problems: Vec<String>,
}

/// The steps of a rotation, as `rotateUntil` names them.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RotationProgress {
    Steady,
    Staged,
    Published,
    Switched,
}

#[derive(Serialize)]
pub struct TargetHealth {
    pub target: String,
    pub trusts: bool,
    /// Why the target does not trust the certificate.
    pub cause: Option<String>,
    /// With `--probe`, the answer of each server behind the target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<ServerHealth>,
    /// Whether the API server calls a server through this target.
    #[serde(skip)]
    pub is_webhook: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Checks {
    /// A certificate is reported if it expires within this time. By default, it is reported once renewal is due.
    pub within: Option<GoDuration>,
    /// Whether each webhook's server is asked for its certificate.
    pub probes: bool,
}

pub async fn health(
    cluster: &Cluster,
    certificates: &[Certificate],
    Checks { within, probes }: Checks,
) -> Result<Vec<CertificateHealth>> {
    let read = async |object: &ObjectRef| match cluster.with(RetryPolicy::Optional).get(object, Extent::Whole).await {
        Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
            Ok(Err(format!("it cannot be read: {}", error.cause)))
        }
        live => live.map(|live| Ok(live.map(without_schemas))),
    };
    let one = async |index: usize| {
        let wanted = &certificates[index];
        let mut targets = Vec::new();
        for at in &wanted.inject {
            targets.push((at, read(&at.object).await?));
        }
        let secret = read(&wanted.secret).await?;
        let mut seen = SeenCertificate::new(wanted, secret.clone().unwrap_or_default(), targets);
        if let Err(cause) = secret {
            seen.stored.pair = Err(Defect::Damaged(cause));
        }
        Ok(seen)
    };
    let all = each(0..certificates.len(), AT_ONCE, one).await?;
    let needed = all.iter().filter(|seen| !seen.is_unneeded(&all));
    let assessor = Assessor { all: &all, within, now: cluster.now() };
    let assess = async |seen: &SeenCertificate| {
        let mut health = assessor.assess(seen);
        let Some(leaf) = seen.chain.first().filter(|cert| probes && !cert.is_only_a_ca) else { return Ok(health) };
        for ((_, live), target) in seen.targets.iter().zip(&mut health.targets) {
            target.servers = probe::servers(cluster, live.as_ref().ok().and_then(Option::as_ref), leaf).await;
            let stale = target.servers.iter().filter(|server| server.is_current == Some(false));
            health
                .problems
                .extend(stale.map(|stale| format!("{} serves another certificate. Restart it", stale.server)));
        }
        Ok(health)
    };
    each(needed, AT_ONCE, assess).await
}

/// Each injection target, with its live object or with the reason why that cannot be read.
type Targets<'a> = Vec<(&'a Injection, Result<Option<Object>, String>)>;

/// One certificate, as it was read.
struct SeenCertificate<'a> {
    wanted: &'a Certificate,
    stored: StoredSecret,
    /// The chain, leaf first. It is empty if the Secret has no usable certificate.
    chain: Vec<Cert>,
    targets: Targets<'a>,
}

impl<'a> SeenCertificate<'a> {
    fn new(wanted: &'a Certificate, secret: Option<Object>, targets: Targets<'a>) -> Self {
        // The names are unknown if the Secret was found without a plan, or if it holds only a CA certificate.
        let is_vague = wanted.managed().is_none() && wanted.profile.names.is_empty();
        let keys = match &secret {
            Some(secret) if is_vague => stored::keys_of_pair(secret, &wanted.keys),
            _ => None,
        };
        let mut stored = StoredSecret::read(secret, keys.as_ref().unwrap_or(&wanted.keys));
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

    /// An implied CA is created only when its leaf is first issued, so it is not missed while the leaf is adopted.
    fn is_unneeded(&self, all: &[Self]) -> bool {
        let secret = &self.wanted.secret;
        let was_issued = |leaf: &Self| {
            leaf.wanted.secret.namespace == secret.namespace
                && secret.name.strip_suffix("-ca") == Some(&leaf.wanted.secret.name)
                && leaf.stored.is_issued_by_a_plan(&leaf.wanted.profile)
        };
        self.stored.object.is_none()
            && self.wanted.managed().is_some_and(|managed| managed.creation == Creation::OnDemand)
            && !all.iter().any(was_issued)
    }

    /// Whether this is the certificate that serves `host`, among the certificates that are injected into the target.
    fn serves_host(&self, target: &ObjectRef, host: &AltName) -> bool {
        self.wanted.inject.iter().any(|injection| injection.object == *target)
            && self.chain.first().is_some_and(|cert| cert.is_only_a_ca || cert.covers(host))
    }
}

struct Assessor<'a> {
    all: &'a [SeenCertificate<'a>],
    within: Option<GoDuration>,
    now: Timestamp,
}

impl Assessor<'_> {
    fn assess(&self, seen: &SeenCertificate) -> CertificateHealth {
        let SeenCertificate { wanted, stored, chain, targets } = seen;
        let end = chain.iter().map(|cert| cert.not_after).min().map(|of_chain| stored.end().unwrap_or(of_chain));
        let mut problems = match chain.first().zip(end) {
            Some((cert, end)) => self.own_problems(&wanted.profile, cert, end),
            None => vec![stored.pair.as_ref().err().unwrap_or(&Defect::Empty).to_string()],
        };
        problems.extend(stored.state_defect.clone());
        if let Some(end) = self.overdue_since(seen) {
            problems
                .push(format!("its old CA is still trusted, although the grace period ended at {end:.0}. Run `renew`"));
        }
        if stored.object.as_ref().is_some_and(|live| live.annotation(ownership::LEAKED).is_some()) {
            problems.push("a leaked CA may still be trusted. Run `rotate --drop-old` on it again".into());
        }
        if stored.state.restart_pending {
            problems.push("its workloads have yet to be restarted".into());
        }

        let mut is_published = true;
        let mut verdicts = Vec::new();
        for (at, live) in targets {
            let mut target = InjectionTarget::new((*at).clone());
            let cause = live.clone().and_then(|live| {
                target.set_live(live);
                self.check_target_trusts(&target, seen)
            });
            let has_next = |bundle: &Bundle| stored.next.as_ref().is_ok_and(|next| bundle.contains(&next.cert));
            is_published &= target.slots.iter().all(|slot| has_next(&slot.bundle));
            if let (Err(rejection), false) = (&cause, chain.is_empty()) {
                problems.push(format!("{} does not trust it: {rejection}", at.object));
            }
            let is_webhook = target.slots.iter().any(|slot| slot.client.is_some());
            verdicts.push(TargetHealth {
                target: at.object.to_string(),
                trusts: cause.is_ok(),
                cause: cause.err(),
                servers: Vec::new(),
                is_webhook,
            });
        }
        CertificateHealth {
            namespace: wanted.secret.namespace.clone(),
            secret: wanted.secret.name.clone(),
            is_ca: chain.first().map_or(wanted.profile.is_ca, |cert| cert.is_ca),
            names: chain.iter().take(1).flat_map(|cert| &cert.names).map(ToString::to_string).collect(),
            not_before: chain.first().map(|cert| cert.not_before),
            not_after: end,
            issuer: chain.first().map(Cert::issuer_name),
            fingerprint: chain.first().map(Cert::sha256),
            renews_at: chain
                .first()
                .zip(end)
                .and_then(|(cert, end)| end.checked_sub(wanted.profile.renewal_margin(cert.not_before, end)).ok()),
            release: stored.object.as_ref().and_then(|live| {
                let name = live.label(ownership::RELEASE_LABEL).filter(|name| !name.is_empty())?;
                Some(format!("{}/{name}", live.namespace()))
            }),
            left_behind: false,
            certificates: chain
                .first()
                .into_iter()
                .chain(stored.next.iter().map(|next| &next.cert))
                .chain(stored.anchor())
                .cloned()
                .collect(),
            rotation: match (&stored.next, &stored.state.switch) {
                (Ok(_), _) if is_published => RotationProgress::Published,
                (Ok(_), _) => RotationProgress::Staged,
                (_, Some(_)) => RotationProgress::Switched,
                _ => RotationProgress::Steady,
            },
            targets: verdicts,
            problems,
        }
    }

    /// When the last grace period for the certificate's old CA ended, if that is past and the plan wants the CA gone.
    fn overdue_since(&self, seen: &SeenCertificate) -> Option<Timestamp> {
        let retiring = &seen.stored.state.switch.as_ref()?.retiring;
        let ends = self.all.iter().filter_map(|other| {
            let switch = other.stored.state.switch.as_ref().filter(|switch| !switch.retiring.is_disjoint(retiring))?;
            let is_held = other.wanted.managed().is_some_and(|managed| managed.rotate_until != RotateUntil::Done);
            Some(if is_held { Timestamp::MAX } else { later(switch.at, other.wanted.grace.0) })
        });
        ends.max().filter(|end| *end < self.now)
    }

    fn own_problems(&self, profile: &Profile, cert: &Cert, end: Timestamp) -> Vec<String> {
        let Self { within, now, .. } = *self;
        let margin = within.map_or(profile.renewal_margin(cert.not_before, end), |limit| limit.0);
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

    /// Checks that the target trusts the certificate, as the API server would. Webhooks of other servers are ignored.
    fn check_target_trusts(&self, target: &InjectionTarget, seen: &SeenCertificate) -> Result<(), String> {
        seen.chain.first().ok_or("there is no certificate")?;
        target.live.as_ref().ok_or("it does not exist")?;
        for slot in &target.slots {
            match &slot.host {
                Some(host) if !self.all.iter().any(|other| other.serves_host(&target.at.object, host)) => {
                    return Err(format!("it calls {host}, which the certificate lacks"));
                }
                Some(host) if !seen.serves_host(&target.at.object, host) => continue,
                _ if slot.bundle.is_empty() => return Err("it has no CA bundle".into()),
                _ => {}
            }
            let usages = if slot.host.is_some() { &[Usage::ServerAuth][..] } else { &[] };
            pki::verify(&seen.chain, &slot.bundle, &[], usages, self.now).map_err(|rejection| rejection.to_string())?;
        }
        Ok(())
    }
}
