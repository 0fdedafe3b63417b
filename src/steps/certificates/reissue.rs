//! The reasons to issue a certificate again, each a small function, in one ordered list. No I/O.

use jiff::Timestamp;

use super::{observed::Times, stored::Stored};
use crate::{
    failure::joined,
    pki,
    pki::{AltName, BACKDATE, Defect, KeyType, Pair, Rejection, Usage, end_of, later},
    plan::Certificate,
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Reissue {
    #[error("{0}")]
    Unreadable(Defect),
    #[error("it expired at {0}")]
    Expired(Timestamp),
    #[error("it is not valid before {0}")]
    NotYetValid(Timestamp),
    #[error("the API server would reject it: {0}")]
    Rejected(Rejection),
    #[error("it lacks the name {}", joined(.0, ", "))]
    LacksNames(Vec<AltName>),
    #[error("it lacks the usage {0:?}")]
    LacksUsage(Usage),
    #[error("it is not a CA")]
    NotACa,
    #[error("its common name is not {0}")]
    OtherCommonName(String),
    #[error("its subject is not what `subject` asks for")]
    OtherSubject,
    #[error("its key is {0:?}, which is not what `privateKey` asks for")]
    OtherKeyType(KeyType),
    #[error("it has the name {0}, which the plan no longer lists")]
    WithdrawnName(AltName),
    #[error("it has the usage {0:?}, which the plan no longer lists")]
    WithdrawnUsage(Usage),
    #[error("it lasts longer than `duration` now allows")]
    TooLong,
    #[error("`rotation` has the new value {0}")]
    Rotation(String),
    #[error("it is due for renewal, and expires at {0}")]
    Due(Timestamp),
    #[error("a rotation is under way")]
    Resumed,
    #[error("it no longer has an `issuer`")]
    NoLongerIssued,
    /// With what it should chain to.
    #[error("it does not chain to {0}")]
    OtherIssuer(String),
}

impl Reissue {
    /// Whether it serves nobody as it is, so that replacing it can break nothing.
    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::Expired(_) | Self::NotYetValid(_) | Self::Rejected(_))
    }
}

/// One stored certificate, and what the plan asks of it.
pub struct Case<'a> {
    pub wanted: &'a Certificate,
    pub stored: &'a Stored,
    pub pair: &'a Pair,
    /// When its issuer's chain expires.
    pub issuer_end: Option<Timestamp>,
    pub times: Times,
}

type Policy = fn(&Case) -> Option<Reissue>;

/// What makes any certificate unfit for use as the plan describes it. Those that mean "broken" come first.
const UNFIT: [Policy; 7] =
    [is_out_of_date, is_rejected, lacks_names, lacks_usage, is_not_a_ca, has_other_common_name, lacks_subject];
/// What the plan has withdrawn from one that we issued. An adopted one may have more than was asked.
const WITHDRAWN: [Policy; 4] = [has_withdrawn_name, has_withdrawn_usage, has_withdrawn_subject, is_too_long];
const OTHERWISE: [Policy; 3] = [has_other_key_type, has_new_rotation, is_due];

impl Case<'_> {
    /// The first reason that holds. `is_ours`: a plan issued it, so it should have nothing that the plan lacks.
    pub fn reason(&self, is_ours: bool) -> Option<Reissue> {
        let withdrawn = if is_ours { &WITHDRAWN[..] } else { &[] };
        UNFIT.iter().chain(withdrawn).chain(&OTHERWISE).find_map(|policy| policy(self))
    }

    pub fn unfitness(&self) -> Option<Reissue> {
        UNFIT.iter().find_map(|policy| policy(self))
    }
}

fn is_out_of_date(Case { pair, times, .. }: &Case) -> Option<Reissue> {
    if pair.end() <= times.started {
        Some(Reissue::Expired(pair.end()))
    } else {
        (pair.cert.not_before > later(times.now, BACKDATE)).then_some(Reissue::NotYetValid(pair.cert.not_before))
    }
}

/// Against its own Secret's CAs. If it chains to none of them, that is a matter of its issuer.
fn is_rejected(Case { wanted, stored, pair, times, .. }: &Case) -> Option<Reissue> {
    let profile = &wanted.profile;
    // One that lacks a usage itself still works for the others, and one that is given no name may be a client's.
    let is_needed = |usage: &Usage| {
        let is_called = !profile.names.is_empty() || wanted.inject.iter().any(|target| target.key.is_none());
        if profile.usages.is_empty() { is_called } else { pair.cert.usages.contains(usage) }
    };
    let usages: Vec<_> = profile.extended_usages().into_iter().filter(is_needed).collect();
    // Our clock may be behind its issuer's.
    let at = times.started.max(pair.chain().iter().map(|it| it.not_before).max()?.min(later(times.now, BACKDATE)));
    match pki::verify(&pair.chain(), &stored.trust, &[], &usages, at) {
        Ok(()) | Err(Rejection::UnknownIssuer) => None,
        Err(rejection) => Some(Reissue::Rejected(rejection)),
    }
}

fn lacks_names(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    // Which spare names someone else's certificate has is its writer's business.
    let is_needed = |name: &&AltName| wanted.managed().is_some() || !wanted.profile.spare_names.contains(name);
    let lacking: Vec<_> =
        wanted.profile.names.iter().filter(is_needed).filter(|name| !pair.cert.covers(name)).cloned().collect();
    (!lacking.is_empty()).then_some(Reissue::LacksNames(lacking))
}

fn lacks_usage(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    wanted.profile.usages.difference(&pair.cert.usages).next().map(|usage| Reissue::LacksUsage(*usage))
}

fn is_not_a_ca(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    (wanted.profile.is_ca && !pair.cert.is_ca).then_some(Reissue::NotACa)
}

fn has_other_common_name(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    let name = wanted.profile.common_name.as_ref()?;
    (pair.cert.common_name.as_ref() != Some(name)).then(|| Reissue::OtherCommonName(name.clone()))
}

fn lacks_subject(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    (!wanted.profile.subject.0.is_subset(&pair.cert.subject.0)).then_some(Reissue::OtherSubject)
}

fn has_withdrawn_name(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    pair.cert.names.difference(&wanted.profile.names).next().cloned().map(Reissue::WithdrawnName)
}

fn has_withdrawn_usage(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    // With none listed, a certificate allows them all.
    let listed = Some(wanted.profile.extended_usages()).filter(|listed| !listed.is_empty() && !wanted.profile.is_ca)?;
    Usage::EXTENDED
        .into_iter()
        .find(|it| pair.cert.usages.contains(it) && !listed.contains(it))
        .map(Reissue::WithdrawnUsage)
}

fn has_withdrawn_subject(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    (pair.cert.subject != wanted.profile.subject).then_some(Reissue::OtherSubject)
}

fn is_too_long(Case { wanted, pair, times, .. }: &Case) -> Option<Reissue> {
    let longest = later(times.now, wanted.profile.duration?.0 + BACKDATE);
    (pair.cert.not_after > longest).then_some(Reissue::TooLong)
}

fn has_other_key_type(Case { wanted, pair, .. }: &Case) -> Option<Reissue> {
    (wanted.profile.key_type? != pair.key.kind).then_some(Reissue::OtherKeyType(pair.key.kind))
}

pub fn has_new_rotation(Case { wanted, stored, .. }: &Case) -> Option<Reissue> {
    let value = wanted.managed()?.rotation.as_ref()?;
    (!stored.state.rotations.contains(value)).then(|| Reissue::Rotation(value.clone()))
}

pub fn is_due(Case { wanted, pair, issuer_end, times, .. }: &Case) -> Option<Reissue> {
    let (profile, end) = (&wanted.profile, pair.end());
    let margin = profile.renewal_margin(pair.cert.not_before, end);
    // One that its issuer cuts short gains nothing by renewal, and would be renewed by every run.
    let would_gain = end_of(profile, *issuer_end, times.started).as_second() > end.as_second();
    (later(times.started, margin) >= end && would_gain).then_some(Reissue::Due(end))
}
