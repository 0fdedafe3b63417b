//! Whether the API server will accept the plan's certificates from the webhooks that the plan injects into. No I/O.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{observed::Observed, target::InjectionTarget};
use crate::{
    failure::Failure,
    k8s::WebhookClient,
    pki::{self, Rejection, Usage},
};

/// Returns a failure for the first webhook of the target that no certificate of the plan can serve.
///
/// `others_cas` are the fingerprints of the CAs that other plans have injected. Those plans may have the right leaf.
pub fn check(
    seen: &Observed,
    target: &InjectionTarget,
    others_cas: &BTreeSet<&String>,
    now: Timestamp,
) -> Option<Failure> {
    let own_cas = seen.cas_required_by(target);
    // An external Secret may hold a CA and its key, although the plan does not say so.
    let pairs = seen.leaves_trusted_by(target).filter_map(|index| seen.secrets[index].pair.as_ref().ok());
    let leaves: Vec<_> = pairs.filter(|pair| !pair.cert.is_only_a_ca).collect();
    let mut accepted = BTreeSet::new();
    let mut rejections = Vec::new();
    for slot in &target.slots {
        let Some(host) = slot.client.as_ref().and_then(WebhookClient::host) else { continue };
        let mut causes = Vec::new();
        for (index, pair) in leaves.iter().enumerate() {
            match pki::verify(&pair.chain(), &slot.bundle, std::slice::from_ref(&host), &[Usage::ServerAuth], now) {
                Ok(()) => drop(accepted.insert(index)),
                Err(cause) => causes.push(cause),
            }
        }
        let has_other_ca = slot.bundle.iter().any(|ca| others_cas.contains(&ca.fingerprint) && !own_cas.contains(ca));
        if causes.len() == leaves.len() && !has_other_ca {
            let nearest = causes.into_iter().min_by_key(|cause| matches!(cause, Rejection::WrongName(_)));
            rejections.extend(nearest.map(|cause| (host, cause)));
        }
    }
    // A CA may sign leaves that the plan does not list. If every listed leaf has its webhook, the others have such a leaf.
    let injects_a_ca = target.owners.iter().any(|owner| seen.plan[*owner].profile.is_ca);
    if injects_a_ca && accepted.len() == leaves.len() {
        return None;
    }
    let (host, rejection) = rejections.into_iter().next()?;
    let cause = format!("it calls {host}, and the API server will reject the plan's certificate there: {rejection}");
    let remedy = "correct the certificate's `service`, names or usages, or the webhook's Service and its namespace. If that server has another certificate, add its Secret to the plan with `external: true`";
    Some(Failure::refused(&target.at.object, cause, remedy))
}
