//! Searches the whole cluster for the bundles that still trust a leaked CA.

use serde_json::Value;

use super::{leak, reconcile::observe, request::RotationRequest, stored::STATE};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    failure::{Class, Failure, Finding, Result},
    k8s::{Fields, Object, ObjectRef, Resource, WebhookClient, decode_bytes, kinds, ownership},
    pki::Bundle,
    plan::Plan,
    run::Run,
};

impl RotationRequest {
    /// Fails unless the search finds no bundle with a leaked CA. Only then is the record of the leak removed.
    pub async fn confirm_no_trust_is_left(&self, run: &Run, plan: &Plan) -> Result<()> {
        let findings = self.remaining_trust(run).await?;
        if !findings.is_empty() {
            let remedy = "if another release has a copy of the CA, run `rotate --drop-old` on its Secret too. Delete what an \
                uninstalled release has left behind. For any other object, run `renew` for its release, or remove the CA by hand. \
                Then run this command again, as a user who may list these kinds in every namespace. It resumes, and replaces \
                nothing twice";
            return Err(Failure::new(Class::Refused, findings, remedy));
        }
        let seen = observe(run, plan).await?;
        for index in self.affected(&seen) {
            if seen.secrets[index].object.as_ref().is_some_and(|live| live.annotation(ownership::LEAKED).is_some()) {
                leak::forget(run, &seen.plan[index].secret).await?;
            }
        }
        Ok(())
    }

    /// Each object that has a leaked CA, and each kind that cannot be searched.
    pub async fn remaining_trust(&self, run: &Run) -> Result<Vec<Finding>> {
        run.progress().enter("search");
        let mut findings = Vec::new();
        for resource in [kinds::SECRET, kinds::CONFIG_MAP].iter().chain(&kinds::HAVE_CA_BUNDLE) {
            match self.holders(&run.cluster.with(RetryPolicy::Optional), resource).await {
                Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => {
                    let cause = format!("these cannot be searched for the old CA: {}", error.cause);
                    findings.push(Finding::new(&resource.plural, cause));
                }
                holders => {
                    findings.extend(holders?.iter().map(|object| Finding::new(object, "it still trusts the old CA")));
                }
            }
        }
        Ok(findings)
    }

    async fn holders(&self, cluster: &Cluster, resource: &Resource) -> Result<Vec<ObjectRef>, ApiError> {
        // There are few webhook configurations and APIServices, and certgen's `patch` leaves no mark on one.
        let needs_mark = [kinds::SECRET, kinds::CONFIG_MAP, kinds::CRD].iter().any(|kind| kind.is(resource));
        let mut list = cluster.list(resource, if needs_mark { Extent::Metadata } else { Extent::Whole });
        let mut holders = Vec::new();
        while let Some(listed) = list.next().await? {
            if needs_mark && !is_marked(&listed) {
                continue;
            }
            let Some(object) = listed.reference(resource) else { continue };
            let live = if needs_mark { cluster.get(&object, Extent::Whole).await? } else { Some(listed) };
            if live.is_some_and(|live| {
                certificates_in(resource, &live).iter().any(|cert| self.old.contains(&cert.fingerprint))
            }) {
                holders.push(object);
            }
        }
        Ok(holders)
    }
}

fn is_marked(live: &Object) -> bool {
    let annotations = [STATE, ownership::INJECTED, ownership::DERIVED, crate::k8s::stamp::KEY];
    live.label(ownership::RELEASE_LABEL).is_some() || annotations.iter().any(|key| live.annotation(key).is_some())
}

/// Every certificate under any key of a Secret or a ConfigMap, or in any `caBundle`.
fn certificates_in(resource: &Resource, live: &Object) -> Bundle {
    let decoded = |value: &Value| if resource.is(&kinds::SECRET) { decode_bytes(value) } else { value.text().into() };
    let values = live["data"].entries().map(|(_, value)| zeroize::Zeroizing::new(decoded(value)));
    let bundles = WebhookClient::all(live).into_iter().map(|client| client.bundle_pem().into());
    values.chain(bundles).flat_map(|pem| Bundle::from_pem(&pem).to_vec()).collect()
}
