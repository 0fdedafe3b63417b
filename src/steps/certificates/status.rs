//! Decides for each certificate whether hookwright may write it, and whether it needs a reissue. No I/O.
//!
//! Anything that would stop a reissue halfway is refused here, before the first write.

use std::{collections::BTreeSet, fmt::Display};

use jiff::Timestamp;
use zeroize::Zeroizing;

use super::{
    authorship,
    observed::{AllowedChanges, Observed, Times},
    reissue::{self, Reissue, ReissueCase},
    stored::{RotationState, STATE, StoredSecret},
    target::InjectionTarget,
};
use crate::{
    failure::{Failure, Result},
    k8s::{Object, ObjectRef, ownership},
    pki::{self, Bundle, Cert, Defect, PrivateKey},
    plan::{
        Certificate,
        certificate::{CertificateRole, Creation, Managed, Signer},
    },
    warning::Warning,
};

#[derive(Debug)]
pub enum CertStatus {
    /// hookwright may write this certificate.
    Managed { reissue: Option<Reissue>, is_in_place: bool },
    /// Another program writes this certificate, or has yet to write it.
    ReadOnly { is_in_place: bool },
    /// An implied CA that does not exist, and that no leaf needs yet.
    Unneeded,
}

impl CertStatus {
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Managed { .. })
    }

    /// Whether the certificate already chains to the CA that the plan wants, so that its old CA is no longer needed.
    pub fn chains_to_current_ca(&self) -> bool {
        match self {
            Self::Managed { is_in_place, .. } | Self::ReadOnly { is_in_place } => *is_in_place,
            Self::Unneeded => true,
        }
    }

    pub fn reissue(&self) -> Option<&Reissue> {
        if let Self::Managed { reissue, .. } = self { reissue.as_ref() } else { None }
    }
}

/// What a decision produces in addition to its writes.
#[derive(Default)]
pub struct Notes {
    /// The objects that someone else has to create or fix, each with the reason.
    pub awaited: Vec<(ObjectRef, String)>,
    pub warnings: Vec<(ObjectRef, Warning, String)>,
    /// What the plan asks for and cannot get. The run fails on these once it has done all else that is safe.
    pub shortfalls: Vec<Failure>,
    /// The fingerprints of the CAs that the writes drop, and about which no server has been asked yet.
    pub unasked_cas: BTreeSet<String>,
}

impl Notes {
    pub fn warn(&mut self, object: &ObjectRef, reason: Warning, text: impl Display) {
        self.warnings.push((object.clone(), reason, text.to_string()));
    }
}

/// The status of each of the plan's certificates.
pub fn statuses(seen: &Observed, times: Times, notes: &mut Notes) -> Result<Vec<CertStatus>> {
    let mut statuses = Vec::new();
    for index in 0..seen.plan.len() {
        statuses.push(StatusCheck::new(seen, index, times).status(notes)?);
    }
    for index in (0..seen.plan.len()).filter(|index| statuses[*index].reissue().is_some()) {
        refuse_immutable(seen, &statuses, index)?;
        refuse_unusable_issuer(seen, &statuses, index, times)?;
        warn_if_cut_short(seen, &statuses, index, times, notes);
    }
    Ok(statuses)
}

/// The inputs for deciding the status of one certificate.
struct StatusCheck<'a> {
    seen: &'a Observed<'a>,
    index: usize,
    wanted: &'a Certificate,
    stored: &'a StoredSecret,
    times: Times,
}

impl<'a> StatusCheck<'a> {
    fn new(seen: &'a Observed<'a>, index: usize, times: Times) -> Self {
        Self { seen, index, wanted: &seen.plan[index], stored: &seen.secrets[index], times }
    }

    fn reissue_case(&self, issuer_end: Option<Timestamp>) -> Result<ReissueCase<'a>, &'a Defect> {
        let Self { wanted, stored, times, .. } = *self;
        let must_last =
            self.seen.has_no_renewal && wanted.managed().is_some() && !wanted.profile.is_ca && !stored.is_ours;
        Ok(ReissueCase { wanted, stored, pair: stored.pair.as_ref()?, issuer_end, must_last, times })
    }

    fn reason(&self, issuer_end: Option<Timestamp>, is_ours: bool) -> Option<Reissue> {
        self.reissue_case(issuer_end)
            .map_or_else(|defect| Some(Reissue::Unreadable(defect.clone())), |case| case.reason(is_ours))
    }

    fn status(&self, notes: &mut Notes) -> Result<CertStatus> {
        let secret = &self.wanted.secret;
        match &self.wanted.role {
            CertificateRole::Managed(managed) if let Some(defect) = &self.stored.state_defect => {
                let remedy = self.how_to_restore_state(managed);
                let cause = format!("{defect}, so the certificate can be neither renewed nor rotated");
                notes.shortfalls.push(Failure::refused(secret, cause, remedy));
            }
            CertificateRole::Managed(managed) => match self.why_not_ours(managed) {
                None => return self.managed(managed, notes),
                Some(why) => notes.warn(secret, Warning::SomeoneElses, why),
            },
            CertificateRole::Borrowed if self.stored.object.is_none() => {
                let remedy = "correct `issuer`, create that Secret, or list it under `certificates` with `isCA: true`";
                return Err(Failure::refused(secret, "this issuer does not exist", remedy));
            }
            CertificateRole::Borrowed | CertificateRole::External { .. } => {}
        }
        Ok(self.read_only(notes))
    }

    /// Advice for a damaged state annotation. Ignoring it would make `rotation` look new, and replace a CA's key.
    fn how_to_restore_state(&self, managed: &Managed) -> String {
        let issued = self.stored.pair.as_ref().ok().map(|pair| pair.cert.fingerprint.clone());
        let state =
            RotationState { issued, rotations: managed.rotation.iter().cloned().collect(), ..RotationState::default() };
        format!(
            "correct the annotation, or if hookwright issued this certificate, run `kubectl annotate --overwrite {} '{STATE}={}'`",
            self.wanted.secret,
            serde_json::json!(state)
        )
    }

    fn is_foreign_ca(&self) -> bool {
        self.wanted.profile.is_ca && !self.stored.is_ours && self.stored.pair.is_ok()
    }

    /// The evidence that someone has supplied this leaf, unless `rotation` or `rotate` asks to replace it anyway.
    fn sign_of_supplied_leaf(&self) -> Option<String> {
        let is_asked_for = self.reissue_case(None).is_ok_and(|case| reissue::has_new_rotation(&case).is_some());
        if is_asked_for || self.seen.pass == AllowedChanges::Certgen {
            return None;
        }
        authorship::sign_of_supplied_leaf(self.wanted, self.stored)
    }

    /// A supplied leaf is never written, whatever it lacks. Once it has expired, the run fails.
    fn supplied(&self, sign: &str, notes: &mut Notes) -> CertStatus {
        if let Some(reason) = self.reason(None, false) {
            let cause = format!("{reason}, but someone has supplied this certificate: {sign}");
            let remedy =
                "supply another, or have one generated by giving `rotation` a new value or by `hookwright rotate`";
            if let Reissue::Expired(_) = reason {
                notes.shortfalls.push(Failure::refused(&self.wanted.secret, cause, remedy));
            } else {
                notes.warn(&self.wanted.secret, Warning::SomeoneElses, format!("{cause}. To replace it, {remedy}"));
            }
        }
        let needs_old_ca = |issuer: &StoredSecret| {
            let is_under_it =
                self.stored.pair.as_ref().is_ok_and(|pair| issuer.trust.anchor_of(&pair.chain()).is_some());
            is_under_it && !is_signed_by_current_issuer(self.stored, issuer)
        };
        let issuer = self.wanted.issuer().map(|issuer| &self.seen.secrets[issuer]);
        CertStatus::ReadOnly { is_in_place: !issuer.is_some_and(needs_old_ca) }
    }

    fn why_not_ours(&self, managed: &Managed) -> Option<&'static str> {
        let is_intermediate =
            || self.stored.pair.as_ref().is_ok_and(|pair| pair.cert.is_ca && !pair.cert.is_self_signed());
        if self.stored.object.as_ref().is_some_and(ownership::is_managed_by_cert_manager) {
            Some(
                "cert-manager owns this Secret, so it is only read; to take it over, remove its annotation cert-manager.io/certificate-name",
            )
        } else if self.is_foreign_ca() && managed.creation == Creation::OnDemand {
            Some("this CA is used as it is and never rotated, since the plan neither created it nor lists it")
        } else if self.is_foreign_ca() && managed.signer == Signer::Itself && is_intermediate() {
            Some("this CA is used as it is and never rotated, since an issuer outside the plan signed it")
        } else {
            None
        }
    }

    fn read_only(&self, notes: &mut Notes) -> CertStatus {
        let Self { wanted, stored, .. } = *self;
        let is_external = matches!(wanted.role, CertificateRole::External { .. });
        let mut warn = |warning: &str| notes.warn(&wanted.secret, Warning::SomeoneElses, warning);
        let obstacle = match self.reissue_case(None) {
            Err(Defect::Missing) => Some("it does not exist".into()),
            _ if stored.trust.is_empty() => Some(format!("it has no CA certificate under {}", wanted.keys.ca)),
            // The Secret holds only a CA certificate to trust, so it needs no leaf.
            Err(Defect::Empty) if wanted.profile.names.is_empty() => None,
            Err(Defect::Damaged(_)) if wanted.profile.is_ca => None,
            Err(defect) => Some(defect.to_string()),
            Ok(_) if stored.anchor().is_none() => {
                Some(format!("its certificate does not chain to its {}", wanted.keys.ca))
            }
            Ok(case) => {
                if let (Some(due), true) = (reissue::is_due(&case), wanted.profile.is_ca && !is_external) {
                    warn(&format!("{due}, and is not the plan's to renew"));
                } else if stored.is_ours && is_external {
                    warn(
                        "it still holds a certificate that hookwright issued; run again once its new writer has replaced that",
                    );
                }
                case.defect_for_any_issuer().map(|reason| reason.to_string())
            }
        };
        let issuer = if is_external { wanted.issuer() } else { None };
        let has_moved = issuer.is_none_or(|issuer| is_signed_by_current_issuer(stored, &self.seen.secrets[issuer]));
        if obstacle.is_none() && !has_moved {
            warn(
                "it is not signed by its issuer's current CA, so the old one stays trusted until its writer has renewed it",
            );
        }
        let is_in_place = obstacle.is_none() && has_moved;
        notes.awaited.extend(obstacle.map(|obstacle| (wanted.secret.clone(), obstacle)));
        CertStatus::ReadOnly { is_in_place }
    }

    fn managed(&self, managed: &Managed, notes: &mut Notes) -> Result<CertStatus> {
        let Self { seen, wanted, stored, .. } = *self;
        if stored.object.is_none() && managed.creation == Creation::Never {
            notes.awaited.push((wanted.secret.clone(), "it does not exist, and `create` is false".into()));
            return Ok(CertStatus::ReadOnly { is_in_place: false });
        }
        if self.is_unneeded() {
            return Ok(CertStatus::Unneeded);
        }
        self.refuse_to_destroy_a_ca()?;
        if let Some(sign) = self.sign_of_supplied_leaf() {
            return Ok(self.supplied(&sign, notes));
        }

        let has_next = stored.next.is_ok() || matches!(stored.next, Err(Defect::Damaged(_)));
        let is_held = stored.state.held_for.is_some() && stored.state.held_for != managed.rotation;
        let resumed = (has_next && !is_held && managed.signer == Signer::Itself).then_some(Reissue::Resumed);
        let (reissue, is_in_place) = match managed.signer {
            Signer::Itself => {
                let is_root = stored.pair.as_ref().is_ok_and(|pair| pair.cert.is_self_signed());
                let reason = self.reason(None, stored.is_ours).or(resumed.clone());
                (reason.or((!is_root).then_some(Reissue::NoLongerIssued)), is_root)
            }
            Signer::Issuer(issuer) if !Self::new(seen, issuer, self.times).is_unneeded() => {
                let signer = &seen.secrets[issuer];
                let follows = is_signed_by_current_issuer(stored, signer);
                let other = || Reissue::OtherIssuer(format!("the CA in {}", seen.plan[issuer].secret.name));
                let reason = self.reason(signer.end(), stored.is_ours);
                (reason.or_else(|| (!follows).then(other)), follows)
            }
            Signer::Issuer(_) | Signer::Throwaway => (self.reissue_reason_without_issuer(), stored.anchor().is_some()),
        };

        // Replace a foreign CA only on request. Its key may be the only copy, and unknown clients may trust it.
        let is_asked_for = || {
            resumed.is_some() || self.reissue_case(None).is_ok_and(|case| reissue::has_new_rotation(&case).is_some())
        };
        if let Some(reason) = &reissue
            && self.is_foreign_ca()
            && !is_asked_for()
        {
            let rule = "hookwright did not create this CA, and replaces it only when `rotation` gets a new value";
            notes.warn(&wanted.secret, Warning::SomeoneElses, format!("{reason}, but {rule}"));
            return Ok(CertStatus::Managed { reissue: None, is_in_place });
        }
        Ok(CertStatus::Managed { reissue, is_in_place })
    }

    /// Checks a leaf against the CA certificate in its own Secret, for when that CA's private key is not available.
    fn reissue_reason_without_issuer(&self) -> Option<Reissue> {
        let unanchored =
            || self.stored.anchor().is_none().then(|| Reissue::OtherIssuer(format!("its {}", self.wanted.keys.ca)));
        self.reason(None, self.stored.is_issued_by_a_plan(&self.wanted.profile)).or_else(unanchored)
    }

    fn is_unneeded(&self) -> bool {
        let can_do_without = |leaf: Self| {
            let is_adopted = !leaf.stored.is_issued_by_a_plan(&leaf.wanted.profile);
            leaf.stored.object.as_ref().is_some_and(ownership::is_managed_by_cert_manager)
                || leaf.sign_of_supplied_leaf().is_some()
                || is_adopted && leaf.reissue_reason_without_issuer().is_none()
        };
        self.wanted.managed().is_some_and(|managed| managed.creation == Creation::OnDemand)
            && self.stored.object.is_none()
            && self.seen.subtree(self.index).skip(1).all(|leaf| can_do_without(Self::new(self.seen, leaf, self.times)))
    }

    /// Refuses to overwrite a CA that the plan describes wrongly, because the Secret may hold the only copy of its key.
    fn refuse_to_destroy_a_ca(&self) -> Result<()> {
        let Self { wanted, stored, .. } = *self;
        let keys = &wanted.keys;
        let is_ca = wanted.profile.is_ca;
        let key =
            Zeroizing::new(stored.object.as_ref().map(|secret| secret.secret_value(&keys.key)).unwrap_or_default());
        // Server certificates are often marked as CAs by accident. One that has the server's name is treated as a leaf.
        let is_a_servers = |cert: &Cert| {
            !stored.is_ours && !cert.is_only_a_ca && wanted.profile.names.iter().any(|name| cert.covers(name))
        };
        let cause = match &stored.pair {
            Ok(pair) if !is_ca && pair.cert.is_ca && !is_a_servers(&pair.cert) => {
                "it holds a CA and its key, where the plan has a leaf".into()
            }
            Err(Defect::Damaged(cause)) if is_ca && (!stored.is_ours || PrivateKey::from_pem(&key).is_ok()) => {
                cause.clone()
            }
            _ if stored.is_ours => return Ok(()),
            _ if stored.is_listed_unreadable => format!("{} is unreadable: it is not a PEM certificate", keys.ca),
            Err(Defect::Empty) if is_ca && !stored.listed.is_empty() => {
                format!("it has a CA certificate under {}, but none under {}", keys.ca, keys.cert)
            }
            Ok(pair) if is_ca && !pair.cert.is_ca => format!("{} is not a CA certificate", keys.cert),
            _ => return Ok(()),
        };
        let remedy = "fix it, correct `keys` or `isCA`, or delete the Secret to have a new one generated";
        Err(Failure::refused(&wanted.secret, format!("{cause}, so it is not overwritten"), remedy))
    }
}

/// Whether the issuer's current certificate signed this one, and this one's chain leads to the issuer's root.
fn is_signed_by_current_issuer(stored: &StoredSecret, issuer: &StoredSecret) -> bool {
    let (Ok(pair), Ok(signer)) = (&stored.pair, &issuer.pair) else { return false };
    let root = issuer.anchor().cloned().into_iter().collect::<Bundle>();
    pair.cert.is_issued_by(&signer.cert) && root.anchor_of(&pair.chain()).is_some()
}

/// Refuses a reissue that must change an immutable object. A reissue changes the certificate's Secret, the Secrets
/// of the certificates that it signs, and if the root changes, each ConfigMap that must trust it.
fn refuse_immutable(seen: &Observed, statuses: &[CertStatus], index: usize) -> Result<()> {
    let secrets =
        seen.subtree(index).filter(|below| statuses[*below].is_writable() && seen.secrets[*below].is_immutable());
    let changes_root = seen.plan[index].issuer().is_none() || !statuses[index].chains_to_current_ca();
    let is_frozen = |target: &&InjectionTarget| changes_root && target.live.as_ref().is_some_and(Object::is_immutable);
    let targets = seen.trusting_targets(index).filter(is_frozen).map(|target| &target.at.object);
    let immutable = secrets.map(|below| &seen.plan[below].secret).chain(targets).next();
    let Some((object, reason)) = immutable.zip(statuses[index].reissue()) else { return Ok(()) };
    let cause =
        format!("it is immutable, and would have to change for a new {}: {reason}", seen.plan[index].secret.name);
    Err(Failure::refused(object, cause, "recreate it without `immutable`, with the same data, and run again"))
}

/// Warns if a new certificate will end early with an issuer that the plan cannot renew.
fn warn_if_cut_short(seen: &Observed, statuses: &[CertStatus], index: usize, times: Times, notes: &mut Notes) {
    let wanted = &seen.plan[index];
    let Some(issuer) = wanted.issuer().filter(|issuer| !statuses[*issuer].is_writable()) else { return };
    let asked = pki::later(times.now, wanted.profile.duration().0);
    if let Some(end) = seen.secrets[issuer].end().filter(|end| *end < asked) {
        let issuer = &seen.plan[issuer].secret.name;
        notes.warn(
            &wanted.secret,
            Warning::SomeoneElses,
            format!("it will expire at {end}, with the chain of its issuer {issuer}. Renew that chain before then"),
        );
    }
}

/// Fails if an issuer that is not being replaced cannot sign valid certificates for this one and those below it.
fn refuse_unusable_issuer(seen: &Observed, statuses: &[CertStatus], index: usize, times: Times) -> Result<()> {
    let Some(issuer) = seen.plan[index].issuer() else { return Ok(()) };
    if statuses[issuer].reissue().is_some() || matches!(statuses[issuer], CertStatus::Unneeded) {
        return Ok(());
    }
    let refuse = |below: usize, cause: &dyn Display, remedy| {
        let cause = format!("it cannot issue {}: {cause}", seen.plan[below].secret.name);
        Err(Failure::refused(&seen.plan[issuer].secret, cause, remedy))
    };
    let remedy = "fix or renew that Secret, or name another `issuer`";
    let pair = match &seen.secrets[issuer].pair {
        // The issuer's Secret does not exist yet, which another check handles.
        Err(Defect::Missing) => return Ok(()),
        Err(Defect::Empty) if matches!(seen.plan[issuer].role, CertificateRole::External { .. }) => return Ok(()),
        Err(defect) => return refuse(index, defect, remedy),
        Ok(pair) if !pair.cert.is_ca => return refuse(index, &"it is not a CA", remedy),
        Ok(pair) => pair,
    };
    let issuers = pair.chain_to(&seen.secrets[issuer].trust);
    if let Some(end) = issuers.iter().map(|issuer| issuer.not_after).min().filter(|end| *end <= times.now) {
        return refuse(index, &format_args!("it expired at {end}"), remedy);
    }
    for below in seen.subtree(index).filter(|below| statuses[*below].is_writable()) {
        let between = seen.lineage(below).take_while(|above| *above != index).count();
        if let Err(rejection) = pki::check_issuer(&seen.plan[below].profile, between, &issuers) {
            let remedy = "ask only for names and usages that it allows (`service` adds short names; `dnsNames` does not), or name another `issuer`";
            return refuse(below, &format_args!("the API server would reject it, since {rejection}"), remedy);
        }
    }
    Ok(())
}
