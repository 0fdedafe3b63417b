//! Whether a stored certificate is still what the plan asks for. No I/O.

use std::time::Duration;

use jiff::Timestamp;

use super::stored::Stored;
use crate::{
    failure::joined,
    pki::{BACKDATE, Pair, Profile, end_of, later},
    plan::certificate::Certificate,
};

/// The times that a decision is made at.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// Renewal and grace go by this, so that a run never renews or retires what it has just issued.
    pub started: Timestamp,
    pub now: Timestamp,
}

/// Why it must be issued again, if it must. `issuer_end` is when its issuer's chain expires.
pub fn reissue_reason(
    wanted: &Certificate,
    stored: &Stored,
    issuer_end: Option<Timestamp>,
    times: Times,
) -> Option<String> {
    let pair = match &stored.pair {
        Ok(pair) => pair,
        Err(defect) => return Some(defect.to_string()),
    };
    let rotation = wanted.managed().and_then(|managed| managed.rotation.as_ref());
    let is_new = |value: &&String| !stored.state.rotations.contains(value);
    flaw(&wanted.profile, pair, times)
        .or_else(|| stored.is_ours.then(|| excess(&wanted.profile, pair, times)).flatten())
        .or_else(|| rotation.filter(is_new).map(|value| format!("`rotation` has the new value {value}")))
        .or_else(|| due(&wanted.profile, pair, issuer_end, times))
}

/// What makes it unfit for use as the plan describes it.
pub fn flaw(profile: &Profile, pair: &Pair, times: Times) -> Option<String> {
    let cert = &pair.cert;
    let lacking: Vec<_> = profile.names.difference(&cert.names).collect();
    Some(if pair.end() <= times.started {
        format!("it expired at {}", pair.end())
    } else if cert.not_before > later(times.now, BACKDATE) {
        format!("it is not valid before {}", cert.not_before)
    } else if !lacking.is_empty() {
        format!("it lacks the name {}", joined(lacking, ", "))
    } else if profile.is_ca && !cert.is_ca {
        "it is not a CA".into()
    } else if let Some(name) = profile.common_name.as_ref().filter(|name| cert.common_name.as_ref() != Some(name)) {
        format!("its common name is not {name}")
    } else if let Some(usage) = profile.usages.difference(&cert.usages).next() {
        format!("it lacks the usage {usage:?}")
    } else if profile.key_type.is_some_and(|kind| kind != pair.key.kind) {
        format!("its key is {:?}, which is not what `privateKey` asks for", pair.key.kind)
    } else {
        return None;
    })
}

/// What the plan has withdrawn from a certificate that we issued. An adopted one may have more than was asked.
fn excess(profile: &Profile, pair: &Pair, times: Times) -> Option<String> {
    if let Some(name) = pair.cert.names.difference(&profile.names).next() {
        Some(format!("it has the name {name}, which the plan no longer lists"))
    } else if pair.cert.is_ca && !profile.is_ca {
        Some("it is a CA, and the plan asks for a leaf".into())
    } else {
        let longest = later(times.now, profile.duration?.0 + BACKDATE);
        (pair.cert.not_after > longest).then(|| "it lasts longer than `duration` now allows".into())
    }
}

pub fn due(profile: &Profile, pair: &Pair, issuer_end: Option<Timestamp>, times: Times) -> Option<String> {
    let end = pair.end();
    let lifetime = Duration::try_from(end.duration_since(pair.cert.not_before)).unwrap_or_default();
    let margin = profile.renew_before.map_or(lifetime.min(profile.duration().0) / 3, |before| before.0);
    // One that its issuer cuts short gains nothing by renewal, and would be renewed by every run.
    let would_gain = end_of(profile, issuer_end, times.started).as_second() > end.as_second();
    (later(times.started, margin) >= end && would_gain).then(|| format!("it is due for renewal, and expires at {end}"))
}
