//! Where each certificate stands: whose it is, whether it needs issuing, and whether it can sign. No I/O.

use jiff::Timestamp;

use super::{observed::Observed, reissue, reissue::Times, rotation::Round, stored::Stored};
use crate::{
    failure::{Failure, Result},
    k8s::ownership,
    pki::{Bundle, Defect, Pair, Profile},
    plan::certificate::{Certificate, Creation, Managed, Role, Signer},
};

#[derive(Debug, Default)]
pub struct CertStatus {
    pub is_writable: bool,
    /// Why it must be issued again.
    pub reason: Option<String>,
    /// Whether it is under the CA that it is meant to be under, so that no other CA is needed for it.
    pub is_in_place: bool,
    pub can_sign: bool,
}

pub fn assess(seen: &Observed, times: Times, round: &mut Round) -> Result<Vec<CertStatus>> {
    let mut statuses: Vec<CertStatus> = Vec::new();
    for (index, (wanted, stored)) in seen.plan.iter().zip(&seen.secrets).enumerate() {
        let can_sign = stored.pair.as_ref().is_ok_and(|pair| pair.cert.is_ca && pair.end() > times.now);
        let status = match &wanted.role {
            Role::Managed(managed) => match why_not_ours(wanted, managed, stored) {
                None => Assessor { seen, index, times }.managed(managed, &statuses, round)?,
                Some(why) => {
                    round.warnings.push((wanted.secret.clone(), why.into()));
                    read_only(wanted, stored, times, round)
                }
            },
            Role::Borrowed if stored.object.is_none() => {
                let remedy = "correct `issuer`, make that Secret, or list it under `certificates` with `isCA: true`";
                return Err(Failure::refused(&wanted.secret, "this issuer does not exist", remedy));
            }
            Role::Borrowed | Role::External => read_only(wanted, stored, times, round),
        };
        statuses.push(CertStatus { can_sign, ..status });
    }
    Ok(statuses)
}

fn why_not_ours(wanted: &Certificate, managed: &Managed, stored: &Stored) -> Option<&'static str> {
    let is_foreign_ca = wanted.profile.is_ca && !stored.is_ours && stored.pair.is_ok();
    if stored.object.as_ref().is_some_and(ownership::is_cert_managers) {
        Some(
            "cert-manager owns this Secret, so it is not written or renewed. To hand it over, delete its Certificate and remove the annotation cert-manager.io/certificate-name",
        )
    } else if is_foreign_ca && managed.creation == Creation::OnDemand {
        Some("this CA is used as it is and never rotated, since the plan neither made it nor lists it")
    } else if is_foreign_ca
        && managed.signer == Signer::Itself
        && stored.pair.as_ref().is_ok_and(|pair| pair.cert.is_ca && !pair.cert.is_self_signed())
    {
        Some("this CA is used as it is and never rotated, since an issuer outside the plan signed it")
    } else {
        None
    }
}

fn read_only(wanted: &Certificate, stored: &Stored, times: Times, round: &mut Round) -> CertStatus {
    let obstacle = match &stored.pair {
        Err(Defect::Missing) => Some("it does not exist".into()),
        _ if stored.trust.is_empty() => Some(format!("it has no CA certificate under {}", wanted.keys.ca)),
        // It holds only a CA to trust.
        Err(Defect::Empty) if wanted.profile.names.is_empty() => None,
        Err(Defect::Damaged(_)) if wanted.profile.is_ca => None,
        Err(defect) => Some(defect.to_string()),
        Ok(_) if stored.anchor().is_none() => Some(format!("its certificate does not chain to its {}", wanted.keys.ca)),
        Ok(pair) => {
            let due =
                reissue::due(&wanted.profile, pair, None, times).filter(|_| matches!(wanted.role, Role::Borrowed));
            round
                .warnings
                .extend(due.map(|due| (wanted.secret.clone(), format!("{due}, and is not the plan's to renew"))));
            if stored.is_ours && matches!(wanted.role, Role::External) {
                let warning = "it still holds a certificate that hookwright issued; run again once its new writer has replaced that";
                round.warnings.push((wanted.secret.clone(), warning.into()));
            }
            // How its key is made, and which spare names it has, is its writer's business.
            let names = &wanted.profile.names - &wanted.profile.spare_names;
            reissue::flaw(&Profile { key_type: None, names, ..wanted.profile.clone() }, pair, times)
        }
    };
    let is_in_place = obstacle.is_none();
    round.awaited.extend(obstacle.map(|obstacle| (wanted.secret.clone(), obstacle)));
    CertStatus { is_in_place, ..CertStatus::default() }
}

struct Assessor<'a> {
    seen: &'a Observed<'a>,
    index: usize,
    times: Times,
}

impl Assessor<'_> {
    fn managed(&self, managed: &Managed, above: &[CertStatus], round: &mut Round) -> Result<CertStatus> {
        let (wanted, stored) = (&self.seen.plan[self.index], &self.seen.secrets[self.index]);
        if stored.object.is_none() && managed.creation == Creation::Never {
            round.awaited.push((wanted.secret.clone(), "it does not exist, and `create` is false".into()));
            return Ok(CertStatus::default());
        }
        if self.is_dormant(self.index) {
            return Ok(CertStatus { is_in_place: true, ..CertStatus::default() });
        }
        refuse_foreign_damage(wanted, stored)?;

        let reason = |issuer_end| reissue::reissue_reason(wanted, stored, issuer_end, self.times);
        let (reason, is_in_place) = match managed.signer {
            Signer::Itself => {
                let resumed = (stored.next.is_ok() || matches!(stored.next, Err(Defect::Damaged(_))))
                    .then(|| "a rotation is under way".into());
                let is_root = stored.pair.as_ref().is_ok_and(|pair| pair.cert.is_self_signed());
                let demoted = (!is_root).then(|| "it no longer has an `issuer`".into());
                (reason(None).or(resumed).or(demoted), is_root)
            }
            Signer::Issuer(issuer) if !self.is_dormant(issuer) => {
                let (signer, name) = (&self.seen.secrets[issuer], &self.seen.plan[issuer].secret.name);
                let follows = follows(stored, signer);
                let reason = reason(signer.pair.as_ref().ok().map(Pair::end))
                    .or_else(|| (!follows).then(|| format!("it does not chain to the CA in {name}")));
                if reason.is_some() && !above[issuer].is_writable && !above[issuer].can_sign {
                    self.refuse_issuer(issuer)?;
                }
                if reason.is_some() && wanted.profile.is_ca && !has_room_for_a_ca(signer) {
                    let cause = format!("its path length allows no CA below it, such as {}", wanted.secret.name);
                    return Err(Failure::refused(&self.seen.plan[issuer].secret, cause, "name another `issuer`"));
                }
                (reason, follows)
            }
            Signer::Issuer(_) | Signer::Throwaway => (self.reason_alone(self.index), stored.anchor().is_some()),
        };
        Ok(CertStatus { is_writable: true, reason, is_in_place, can_sign: false })
    }

    /// Judges a leaf against the CA in its own Secret, whose key nobody has.
    fn reason_alone(&self, index: usize) -> Option<String> {
        let (wanted, stored) = (&self.seen.plan[index], &self.seen.secrets[index]);
        let ca_end: Option<Timestamp> = stored.anchor().map(|anchor| anchor.not_after);
        reissue::reissue_reason(wanted, stored, None, self.times).or_else(|| match ca_end {
            None => Some(format!("it does not chain to its {}", wanted.keys.ca)),
            Some(end) => (end <= self.times.started).then(|| format!("its CA expired at {end}")),
        })
    }

    /// Whether this is an implied CA that is not there, and that no leaf needs yet.
    fn is_dormant(&self, index: usize) -> bool {
        let (plan, secrets) = (self.seen.plan, &self.seen.secrets);
        let can_do_without = |leaf: usize| {
            secrets[leaf].object.as_ref().is_some_and(ownership::is_cert_managers)
                || !secrets[leaf].is_ours && self.reason_alone(leaf).is_none()
        };
        plan[index].managed().is_some_and(|managed| managed.creation == Creation::OnDemand)
            && secrets[index].object.is_none()
            && self.seen.subtree(index).skip(1).all(can_do_without)
    }

    /// Fails for an issuer that cannot sign and that we may not mend, unless it is merely not there yet.
    fn refuse_issuer(&self, issuer: usize) -> Result<()> {
        let cause = match &self.seen.secrets[issuer].pair {
            Err(Defect::Missing) => return Ok(()),
            Err(Defect::Empty) if matches!(self.seen.plan[issuer].role, Role::External) => return Ok(()),
            Err(defect) => defect.to_string(),
            Ok(pair) if pair.cert.is_ca => format!("it expired at {}", pair.end()),
            Ok(_) => "it is not a CA".into(),
        };
        let cause = format!("it cannot issue {}: {cause}", self.seen.plan[self.index].secret.name);
        Err(Failure::refused(
            &self.seen.plan[issuer].secret,
            cause,
            "mend or renew that Secret, or name another `issuer`",
        ))
    }
}

/// Whether the issuer's present certificate signed it, and its chain leads to that issuer's root.
fn follows(stored: &Stored, issuer: &Stored) -> bool {
    let (Ok(pair), Ok(signer)) = (&stored.pair, &issuer.pair) else { return false };
    let root = issuer.anchor().cloned().into_iter().collect::<Bundle>();
    pair.cert.is_issued_by(&signer.cert) && root.anchor_of(&pair.chain()).is_some()
}

fn has_room_for_a_ca(issuer: &Stored) -> bool {
    let chain: Bundle = issuer.pair.iter().flat_map(Pair::chain).chain(issuer.anchor().cloned()).collect();
    chain.iter().zip(1..).all(|(cert, below)| cert.path_length.is_none_or(|most| below <= most))
}

/// CA material that someone else put there may be their only copy.
fn refuse_foreign_damage(wanted: &Certificate, stored: &Stored) -> Result<()> {
    let cause = match &stored.pair {
        _ if stored.is_ours => return Ok(()),
        _ if stored.is_listed_unreadable => format!("{} is unreadable: it is not a PEM certificate", wanted.keys.ca),
        Err(Defect::Damaged(cause)) if wanted.profile.is_ca => cause.clone(),
        Err(Defect::Empty) if wanted.profile.is_ca && !stored.listed.is_empty() => {
            format!("it has a CA certificate under {}, but none under {}", wanted.keys.ca, wanted.keys.cert)
        }
        // A self-signed serving certificate is often marked as a CA, but it has the server's name.
        Ok(pair) if !wanted.profile.is_ca && pair.cert.is_ca && pair.cert.names.is_disjoint(&wanted.profile.names) => {
            "it holds a CA and its key, where the plan has a leaf".into()
        }
        Ok(pair) if wanted.profile.is_ca && !pair.cert.is_ca => format!("{} is not a CA certificate", wanted.keys.cert),
        _ => return Ok(()),
    };
    Err(Failure::refused(
        &wanted.secret,
        format!("{cause}, and hookwright did not make this Secret, so it is not overwritten"),
        "mend it, correct `keys` or `isCA`, or delete the Secret to have a new one made",
    ))
}
