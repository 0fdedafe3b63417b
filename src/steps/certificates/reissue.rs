//! The reasons to issue a certificate again, each a small function, in one ordered list. No I/O.

use jiff::Timestamp;

use super::{observed::Times, stored::StoredSecret};
use crate::{
    failure::joined,
    pki::{self, AltName, BACKDATE, Defect, KeyType, Pair, Rejection, Usage, end_of, later},
    plan::Certificate,
    stored::migrate,
};

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum Reissue {
    Unreadable(Defect),
    #[display("it expired at {_0}")]
    Expired(Timestamp),
    #[display("it is not valid before {_0}")]
    NotYetValid(Timestamp),
    #[display("the API server would reject it: {_0}")]
    Rejected(Rejection),
    #[display("it lacks the name {}", joined(_0, ", "))]
    LacksNames(Vec<AltName>),
    #[display("it lacks the usage {_0:?}")]
    LacksUsage(Usage),
    #[display("it is not a CA")]
    NotACa,
    #[display("its common name is not {_0}")]
    OtherCommonName(String),
    #[display("its subject is not what `subject` asks for")]
    OtherSubject,
    #[display("its key is {_0:?}, which is not what `privateKey` asks for")]
    OtherKeyType(KeyType),
    #[display("it has the name {_0}, which the plan no longer lists")]
    WithdrawnName(AltName),
    #[display("it has the usage {_0:?}, which the plan no longer lists")]
    WithdrawnUsage(Usage),
    #[display("it lasts longer than `duration` now allows")]
    TooLong,
    #[display("`rotation` has the new value {_0}")]
    Rotation(String),
    #[display("`rotate` asks for that")]
    Requested,
    #[display("it is due for renewal, and expires at {_0}")]
    Due(Timestamp),
    #[display("a rotation is under way")]
    Resumed,
    #[display("it no longer has an `issuer`")]
    NoLongerIssued,
    /// The certificate has the wrong issuer. This names the CA that it should chain to.
    #[display("it does not chain to {_0}")]
    OtherIssuer(String),
}

impl Reissue {
    /// Whether the certificate is already unusable, so that replacing it cannot break anything.
    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::Expired(_) | Self::NotYetValid(_) | Self::Rejected(_))
    }
}

/// One stored certificate, and what the plan asks of it.
pub struct ReissueCase<'a> {
    pub wanted: &'a Certificate,
    pub stored: &'a StoredSecret,
    pub pair: &'a Pair,
    /// The earliest expiry in the issuer's chain.
    pub issuer_end: Option<Timestamp>,
    /// Whether this is an adopted leaf that nothing would renew between two upgrades.
    pub must_last: bool,
    pub times: Times,
}

type Policy = fn(&ReissueCase) -> Option<Reissue>;

/// The checks that any certificate must pass, whoever issued it. Those that find a broken certificate come first.
const UNFIT: [Policy; 7] =
    [is_out_of_date, is_rejected, lacks_names, lacks_usage, is_not_a_ca, has_other_common_name, lacks_subject];
/// The checks for properties that the plan has dropped. They skip an adopted certificate, which may have extras.
const WITHDRAWN: [Policy; 4] = [has_withdrawn_name, has_withdrawn_usage, has_withdrawn_subject, is_too_long];
const OTHERWISE: [Policy; 3] = [has_other_key_type, has_new_rotation, is_due];

impl ReissueCase<'_> {
    /// The first reason to reissue, if any. `is_ours` means that a plan issued the certificate, which rules out extras.
    pub fn reason(&self, is_ours: bool) -> Option<Reissue> {
        let withdrawn = if is_ours { &WITHDRAWN[..] } else { &[] };
        UNFIT.iter().chain(withdrawn).chain(&OTHERWISE).find_map(|policy| policy(self))
    }

    pub fn defect_for_any_issuer(&self) -> Option<Reissue> {
        UNFIT.iter().find_map(|policy| policy(self))
    }
}

fn is_out_of_date(ReissueCase { stored, pair, times, .. }: &ReissueCase) -> Option<Reissue> {
    if let Some(end) = stored.end().filter(|end| *end <= times.started) {
        Some(Reissue::Expired(end))
    } else {
        (pair.cert.not_before > later(times.now, BACKDATE)).then_some(Reissue::NotYetValid(pair.cert.not_before))
    }
}

/// Verifies the chain against the CAs in its own Secret. A chain that leads to none is left to the issuer check.
fn is_rejected(ReissueCase { wanted, stored, pair, times, .. }: &ReissueCase) -> Option<Reissue> {
    let profile = &wanted.profile;
    // A listed usage that the leaf lacks is not checked, and a leaf without names may be a client certificate.
    let is_needed = |usage: &Usage| {
        let is_called = !profile.names.is_empty() || wanted.inject.iter().any(|target| target.key.is_none());
        if profile.usages.is_empty() { is_called } else { pair.cert.usages.contains(usage) }
    };
    let usages: Vec<_> = profile.extended_usages().into_iter().filter(is_needed).collect();
    // Verify no earlier than the chain's start, because our clock may be behind the issuer's clock.
    let at = times.started.max(pair.chain().iter().map(|cert| cert.not_before).max()?.min(later(times.now, BACKDATE)));
    match pki::verify(&pair.chain(), &stored.trust, &[], &usages, at) {
        Ok(()) | Err(Rejection::UnknownIssuer) => None,
        Err(rejection) => Some(Reissue::Rejected(rejection)),
    }
}

fn lacks_names(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    // An external certificate needs only the names that the API server uses, and not every name that `service` implies.
    let is_needed = |name: &&AltName| wanted.managed().is_some() || !wanted.profile.spare_names.contains(name);
    let lacking: Vec<_> =
        wanted.profile.names.iter().filter(is_needed).filter(|name| !pair.cert.covers(name)).cloned().collect();
    (!lacking.is_empty()).then_some(Reissue::LacksNames(lacking))
}

fn lacks_usage(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    wanted.profile.usages.difference(&pair.cert.usages).next().map(|usage| Reissue::LacksUsage(*usage))
}

fn is_not_a_ca(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    (wanted.profile.is_ca && !pair.cert.is_ca).then_some(Reissue::NotACa)
}

fn has_other_common_name(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    let name = wanted.profile.common_name.as_ref()?;
    (pair.cert.common_name.as_ref() != Some(name)).then(|| Reissue::OtherCommonName(name.clone()))
}

fn lacks_subject(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    (!wanted.profile.subject.0.is_subset(&pair.cert.subject.0)).then_some(Reissue::OtherSubject)
}

fn has_withdrawn_name(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    pair.cert.names.difference(&wanted.profile.names).next().cloned().map(Reissue::WithdrawnName)
}

fn has_withdrawn_usage(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    // A certificate that lists no extended key usages allows all of them.
    let listed = Some(wanted.profile.extended_usages()).filter(|listed| !listed.is_empty() && !wanted.profile.is_ca)?;
    let is_withdrawn = |usage: &Usage| pair.cert.usages.contains(usage) && !listed.contains(usage);
    Usage::EXTENDED.into_iter().find(is_withdrawn).map(Reissue::WithdrawnUsage)
}

fn has_withdrawn_subject(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    (pair.cert.subject != wanted.profile.subject).then_some(Reissue::OtherSubject)
}

fn is_too_long(ReissueCase { wanted, stored, pair, times, .. }: &ReissueCase) -> Option<Reissue> {
    let longest = later(times.now, wanted.profile.duration?.0 + BACKDATE);
    let is_kept =
        stored.object.as_ref().is_some_and(|secret| migrate::is_stretched(secret, &pair.cert, &wanted.profile));
    (pair.cert.not_after > longest && !is_kept).then_some(Reissue::TooLong)
}

fn has_other_key_type(ReissueCase { wanted, pair, .. }: &ReissueCase) -> Option<Reissue> {
    (wanted.profile.key_type? != pair.key.kind).then_some(Reissue::OtherKeyType(pair.key.kind))
}

pub fn has_new_rotation(ReissueCase { wanted, stored, pair, .. }: &ReissueCase) -> Option<Reissue> {
    if wanted.managed()?.replaces.contains(&pair.cert.fingerprint) {
        return Some(Reissue::Requested);
    }
    let value = wanted.managed()?.rotation.as_ref()?;
    (!stored.state.rotations.contains(value)).then(|| Reissue::Rotation(value.clone()))
}

pub fn is_due(ReissueCase { wanted, stored, pair, issuer_end, must_last, times }: &ReissueCase) -> Option<Reissue> {
    let profile = &wanted.profile;
    let end = stored.end()?;
    let margin = profile.renewal_margin(pair.cert.not_before, end);
    let margin = if *must_last { margin.max(profile.duration().0 / 3) } else { margin };
    // If the issuer's expiry limits the certificate, renewing would not extend it, and every run would renew it again.
    let would_gain = end_of(profile, *issuer_end, times.started).as_second() > end.as_second();
    (later(times.started, margin) >= end && would_gain).then_some(Reissue::Due(end))
}
