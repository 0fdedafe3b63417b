//! The `rotate` command's request to replace one certificate now, or a leaked CA with all that it has signed.
//!
//! The request changes the plan only in memory, and stores no `rotation` value. So no later run repeats or undoes it.

use std::collections::BTreeSet;

use super::{
    leak,
    observed::Observed,
    reconcile::{Shortfalls, observe},
};
use crate::{
    failure::{Failure, Result, joined},
    k8s::ObjectRef,
    plan::{
        Plan,
        certificate::{CertificateRole, Creation, RotateUntil},
    },
    run::Run,
};

/// What the user has asked for.
pub struct Rotation {
    pub secret: ObjectRef,
    /// For a leaked key, the Secret of the topmost issuer above that one. It is `secret` itself if that has no issuer.
    pub leaked_root: Option<ObjectRef>,
}

pub struct RotationRequest {
    /// The certificate that is replaced, or the root of those that are.
    pub(super) secret: ObjectRef,
    /// The fingerprint of that certificate, or those of all leaked CAs.
    pub(super) old: BTreeSet<String>,
    /// The Secrets that must have left the old certificates behind afterwards.
    replaced: Vec<ObjectRef>,
    /// Whether an earlier run has already begun to drop these CAs.
    pub is_resumed: bool,
}

impl RotationRequest {
    /// Refuses a request that cannot have the effect that was asked for. Otherwise puts it into the plan.
    pub async fn make(run: &Run, plan: &mut Plan, rotation: &Rotation) -> Result<Self> {
        run.progress().enter("rotate");
        let secret = rotation.leaked_root.as_ref().unwrap_or(&rotation.secret);
        let seen = observe(run, plan).await?;
        let index = check(&seen, secret, rotation.leaked_root.is_some())?;
        let (request, indexes) = if rotation.leaked_root.is_some() {
            Self::for_leak(run, &seen, index, &rotation.secret).await?
        } else {
            let old = seen.certificate_in(secret).iter().map(|cert| cert.fingerprint.clone()).collect();
            (Self { secret: secret.clone(), old, replaced: vec![secret.clone()], is_resumed: false }, vec![index])
        };
        let current: Vec<_> =
            indexes.iter().filter_map(|index| seen.certificate_in(&seen.plan[*index].secret)).collect();
        let replaces: BTreeSet<_> =
            current.iter().map(|cert| cert.fingerprint.clone()).chain(request.old.clone()).collect();
        for index in indexes {
            if let CertificateRole::Managed(managed) = &mut plan.certificates[index].role {
                managed.replaces.clone_from(&replaces);
            }
        }
        Ok(request)
    }

    /// Also returns the certificates that no other rule would replace.
    async fn for_leak(run: &Run, seen: &Observed<'_>, root: usize, named: &ObjectRef) -> Result<(Self, Vec<usize>)> {
        let secret = seen.plan[root].secret.clone();
        // An adopted leaf has a CA whose key no Secret holds. A CA that an unfinished rotation has staged has leaked too.
        let has_no_ca = seen.secrets[root].object.is_none();
        let is_a_source =
            |index: &usize| *index == root || seen.plan[*index].secret == *named || has_no_ca && secret == *named;
        let sources = seen.subtree(root).filter(is_a_source).flat_map(|index| seen.secrets[index].trust.to_vec());
        let mut old = leak::recorded(seen, root);
        let is_resumed = !old.is_empty();
        if is_resumed {
            run.report
                .explain(&secret, "an earlier `rotate --drop-old` has not finished, so this run resumes that one");
        } else {
            old = sources.map(|ca| ca.fingerprint.clone()).collect();
        }
        if old.is_empty() {
            return Err(Failure::refused(
                named,
                "it has no CA",
                "run `renew`, which issues a missing or broken certificate",
            ));
        }
        let is_under_old =
            |index: &usize| seen.secrets[*index].anchor().is_some_and(|ca| old.contains(&ca.fingerprint));
        let affected: Vec<_> =
            seen.subtree(root).filter(is_under_old).filter(|index| seen.plan[*index].managed().is_some()).collect();
        let replaced: Vec<_> = affected.iter().map(|index| seen.plan[*index].secret.clone()).collect();
        if replaced.iter().any(|other| other != named) {
            run.report.explain(
                named,
                format_args!(
                    "nothing revokes a certificate, so all of these are replaced: {}",
                    joined(&replaced, ", ")
                ),
            );
        }
        leak::record(run, seen, root, &old).await?;
        // A certificate below the root follows that root by itself.
        let follows_root = |index: &usize| *index != root && affected.contains(&root) && seen.secrets[*index].is_ours;
        let forced = affected.iter().copied().filter(|index| !follows_root(index)).collect();
        Ok((Self { secret, old, replaced, is_resumed }, forced))
    }

    /// Fails if the renewal has left a certificate as it was, as it does with one that cert-manager owns.
    ///
    /// `shortfalls` are that renewal's. They explain such a failure, and are otherwise returned.
    pub async fn confirm(&self, run: &Run, plan: &Plan, shortfalls: Shortfalls) -> Result<Shortfalls> {
        let seen = observe(run, plan).await?;
        let is_old =
            |secret: &&ObjectRef| seen.certificate_in(secret).is_none_or(|cert| self.old.contains(&cert.fingerprint));
        let Some(unchanged) = self.replaced.iter().find(is_old) else { return Ok(shortfalls) };
        shortfalls.fail_unless_excused(None)?;
        Err(Failure::refused(unchanged, "it has not been replaced", "see the warning above for the reason"))
    }

    /// The indexes of the certificate and of all those below it in one plan.
    pub(super) fn affected(&self, seen: &Observed) -> Vec<usize> {
        let root = seen.plan.iter().position(|certificate| certificate.secret == self.secret);
        root.into_iter().flat_map(|root| seen.subtree(root)).collect()
    }
}

/// The index of the certificate, if the plan is able to replace it.
fn check(seen: &Observed, secret: &ObjectRef, drops_old: bool) -> Result<usize> {
    let refuse = |cause: &str, remedy: &str| Err(Failure::refused(secret, cause, remedy));
    let index = seen.plan.iter().position(|certificate| certificate.secret == *secret);
    let Some((index, managed)) = index.and_then(|index| Some((index, seen.plan[index].managed()?))) else {
        return refuse(
            "the plan does not issue this certificate",
            "replace it where it comes from, and then run `renew`",
        );
    };
    let wanted = &seen.plan[index];
    let is_yet_to_be_made = drops_old && managed.creation == Creation::OnDemand && seen.secrets[index].object.is_none();
    if let (Err(defect), false) = (&seen.secrets[index].pair, is_yet_to_be_made) {
        return refuse(&defect.to_string(), "run `renew`, which issues a missing or broken certificate");
    }
    let needed = if drops_old { RotateUntil::Done } else { RotateUntil::Switched };
    let is_held = |below| seen.rotation_limit(below) < needed;
    if wanted.profile.is_ca
        && wanted.issuer().is_none()
        && (managed.rotate_until < needed || seen.subtree(index).any(is_held))
    {
        let remedy = "give `rotation` a new value in the release's values, and raise `rotateUntil` step by step";
        return refuse("the plan's `rotateUntil` stops a rotation before that is done", remedy);
    }
    Ok(index)
}
