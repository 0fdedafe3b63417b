//! The `rotate` command's request to replace one certificate now.
//!
//! The request changes the plan only in memory, and stores no `rotation` value. So no later run repeats or undoes it.

use super::{
    observed::Observed,
    reconcile::{Shortfalls, observe},
};
use crate::{
    failure::{Failure, Result},
    k8s::ObjectRef,
    pki::Bundle,
    plan::{
        Plan,
        certificate::{CertificateRole, RotateUntil},
    },
    run::Run,
};

pub struct RotationRequest {
    pub(super) secret: ObjectRef,
    /// The certificates to be replaced. With `--drop-old`, these are all the CAs that the Secret lists.
    pub(super) old: Bundle,
}

impl RotationRequest {
    /// Refuses a request that cannot have the effect that was asked for. Otherwise puts it into the plan.
    pub async fn make(run: &Run, plan: &mut Plan, secret: &ObjectRef, drops_old: bool) -> Result<Self> {
        run.progress().enter("rotate");
        let refuse = |cause: &str, remedy: &str| Err(Failure::refused(secret, cause, remedy));
        let seen = observe(run, plan).await?;
        let index = seen.plan.iter().position(|certificate| certificate.secret == *secret);
        let Some((index, managed)) = index.and_then(|index| Some((index, seen.plan[index].managed()?))) else {
            return refuse(
                "the plan does not issue this certificate",
                "replace it where it comes from, and then run `renew`",
            );
        };
        let wanted = &seen.plan[index];
        let stored = &seen.secrets[index];
        let pair = match &stored.pair {
            Ok(pair) => pair,
            Err(defect) => {
                return refuse(&defect.to_string(), "run `renew`, which issues a missing or broken certificate");
            }
        };
        if drops_old && let Some(root) = seen.lineage(index).skip(1).last() {
            let root = &seen.plan[root].secret;
            let cause = "nothing revokes a certificate, so the old one stays valid for as long as its root is trusted";
            return refuse(cause, &format!("give --drop-old to the root, {root}, or leave that flag out"));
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
        // A CA that an unfinished rotation has staged is in the same Secret, so it has leaked too.
        let old = if drops_old { stored.trust.clone() } else { Bundle::from_iter([pair.cert.clone()]) };
        if let CertificateRole::Managed(managed) = &mut plan.certificates[index].role {
            managed.replaces = old.iter().map(|cert| cert.fingerprint.clone()).collect();
        }
        Ok(Self { secret: secret.clone(), old })
    }

    /// Fails if the renewal has left the certificate as it was, as it does with one that cert-manager owns.
    ///
    /// `shortfalls` are that renewal's. They explain such a failure, and are otherwise returned.
    pub async fn confirm(&self, run: &Run, plan: &Plan, shortfalls: Shortfalls) -> Result<Shortfalls> {
        if observe(run, plan).await?.certificate_in(&self.secret).is_some_and(|cert| !self.old.contains(&cert)) {
            return Ok(shortfalls);
        }
        shortfalls.fail_unless_excused(None)?;
        Err(Failure::refused(&self.secret, "it has not been replaced", "see the warning above for the reason"))
    }

    /// The indexes of the certificate and of all those below it in one plan.
    pub(super) fn affected(&self, seen: &Observed) -> Vec<usize> {
        let root = seen.plan.iter().position(|certificate| certificate.secret == self.secret);
        root.into_iter().flat_map(|root| seen.subtree(root)).collect()
    }
}
