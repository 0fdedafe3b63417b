//! How a certificate stands, for `status`. It only reads, and asks nothing of a server but the API server.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    claims::Claims,
    stored::{self, STATE, Stored},
    target::Target,
};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault},
    concurrency::{AT_ONCE, each},
    duration::GoDuration,
    failure::Result,
    k8s::{DataKey, Fields, Name, Namespace, Object, ObjectRef, kinds},
    pki::{self, Bundle, Cert, Defect, Profile, Usage, later},
    plan::{
        Certificate,
        certificate::{Creation, DEFAULT_GRACE, Injection, Role, SecretKeys},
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
    let one = async |certificate: &Certificate| {
        let mut targets = Vec::new();
        for at in &certificate.inject {
            targets.push((at, read(&at.object).await?));
        }
        let secret = cluster.get(&certificate.secret, Extent::Whole).await?;
        let is_unneeded = secret.is_none() && certificate.managed().is_some_and(|it| it.creation == Creation::OnDemand);
        Ok((!is_unneeded).then(|| judge(certificate, secret, targets, within, cluster.now())))
    };
    Ok(each(certificates, AT_ONCE, one).await?.into_iter().flatten().collect())
}

type Read<'a> = (&'a Injection, Result<Option<Object>, String>);

fn judge(
    wanted: &Certificate,
    secret: Option<Object>,
    targets: Vec<Read>,
    within: Option<GoDuration>,
    now: Timestamp,
) -> Health {
    // Without a plan the keys are not known, and with one they may have changed since the last run.
    let keys = secret.as_ref().and_then(|secret| stored::keys_of_pair(secret, &wanted.keys));
    let stored = Stored::read(secret, keys.as_ref().unwrap_or(&wanted.keys));
    let chain = match &stored.pair {
        Ok(pair) => pair.chain(),
        // It holds only a CA to trust.
        Err(_) if wanted.managed().is_none() && wanted.profile.names.is_empty() => {
            stored.trust.iter().take(1).cloned().collect()
        }
        Err(_) => Vec::new(),
    };
    let end = chain.iter().map(|cert| cert.not_after).min();
    let mut problems = match chain.first().zip(end) {
        Some((cert, end)) => own_problems(&wanted.profile, cert, end, within, now),
        None => vec![stored.pair.as_ref().err().unwrap_or(&Defect::Empty).to_string()],
    };
    problems.extend(stored.state.restart_pending.then(|| "its workloads have yet to be restarted".into()));

    let (mut is_published, mut verdicts) = (true, Vec::new());
    for (at, live) in targets {
        let mut target = Target::new(at.clone());
        let cause = live.and_then(|live| {
            target.absorb(live);
            trust(&target, &chain, now)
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
    let life = Duration::try_from(end.duration_since(cert.not_before)).unwrap_or_default();
    let margin = within.or(profile.renew_before).map_or(life.min(profile.duration().0) / 3, |it| it.0);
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
fn trust(target: &Target, chain: &[Cert], now: Timestamp) -> Result<(), String> {
    let cert = chain.first().ok_or("there is no certificate")?;
    target.live.as_ref().ok_or("it does not exist")?;
    let is_for_us = |host: &Option<_>| cert.is_only_a_ca || host.as_ref().is_none_or(|host| cert.covers(host));
    let slots: Vec<_> = target.slots.iter().filter(|slot| is_for_us(&slot.host)).collect();
    if slots.is_empty()
        && let Some(host) = target.slots.iter().find_map(|slot| slot.host.as_ref())
    {
        return Err(format!("it dials {host}, which the certificate lacks"));
    }
    for slot in slots {
        if slot.bundle.is_empty() {
            return Err("it has no CA bundle".into());
        }
        let usages = if slot.host.is_some() { &[Usage::ServerAuth][..] } else { &[] };
        pki::verify(chain, &slot.bundle, &[], usages, now).map_err(|rejection| rejection.to_string())?;
    }
    Ok(())
}

/// Whether this is the metadata of a Secret that hookwright has issued into.
pub fn is_issued(secret: &Object) -> bool {
    secret.annotation(STATE).is_some()
}

/// The certificates that runs have left their marks of, for when their plans are not known.
///
/// `injected` are whole objects. A target that has lost its marks with its bundle cannot be found this way.
pub fn from_marks(issued: Vec<ObjectRef>, injected: &[(ObjectRef, Object)]) -> Vec<Certificate> {
    let mut targets: BTreeMap<_, Vec<_>> = issued.into_iter().map(|secret| (secret, Vec::new())).collect();
    for (object, live) in injected {
        for (secret, cas) in Claims::read(Some(live)).secrets() {
            let holds = |pem: &str| Bundle::from_pem(pem.as_bytes()).iter().any(|it| cas.contains(&it.fingerprint));
            let key = live["data"]
                .entries()
                .find(|(_, value)| holds(value.text()))
                .and_then(|(key, _)| key.parse::<DataKey>().ok());
            let key = object.resource.is(&kinds::CONFIG_MAP).then(|| key.unwrap_or(SecretKeys::default().ca));
            targets.entry(secret).or_default().push(Injection { object: object.clone(), key, is_deferred: false });
        }
    }
    let certificate = |(secret, inject)| Certificate {
        secret,
        inject,
        keys: SecretKeys::default(),
        profile: Profile::default(),
        role: Role::External { issuer: None },
        grace: DEFAULT_GRACE,
    };
    targets.into_iter().map(certificate).collect()
}
