//! Proves that a webhook answers: by its denial of a probe, or by a request to each of its endpoints.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use tokio::time::Instant;

use crate::{
    cluster::{ANSWERS_IN_A_ROW, Action, ApiError, Cluster, Extent, Fault, Precondition, UNSERVED, WaitStatus, Write},
    failure::{Result, joined},
    k8s::{Object, ObjectRef, WebhookClient},
    plan::Probe,
    spire,
    webhook_server::{self, ServerAddress, ServerLocation},
};

/// The webhook configuration and its Service are cached for this long, to leave the request budget to the probes.
const FRESH_FOR: Duration = Duration::from_millis(600);

pub struct Prover<'a> {
    cluster: &'a Cluster,
    recent: RefCell<BTreeMap<ObjectRef, (Instant, Object)>>,
}

impl<'a> Prover<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, recent: RefCell::default() }
    }

    pub async fn prove(&self, configuration: &ObjectRef, probe: &Probe) -> Result<WaitStatus> {
        let Some(live) = self.read(configuration).await? else { return Ok(WaitStatus::pending("it does not exist")) };
        let entries = &WebhookClient::all(&live);
        if let Some(bare) = entries.iter().find(|entry| entry.bundle_pem().trim_ascii().is_empty()) {
            self.recent.borrow_mut().remove(configuration);
            return Ok(WaitStatus::pending(format_args!("webhook {} has no caBundle yet", bare.name())));
        }
        let (object, body) = match probe {
            _ if entries.is_empty() => return Ok(WaitStatus::pending("it has no webhooks")),
            Probe::Object(manifest) => match self.cluster.discovery().resolve(&manifest.reference).await? {
                Some(object) => (object, manifest.body.value()),
                None => return Ok(WaitStatus::pending(format_args!("its probe cannot be sent: {UNSERVED}"))),
            },
            Probe::Automatic if !spire::is_spire_webhook(&live) => return self.call_each(entries).await,
            Probe::Automatic | Probe::Spire => spire::probe(),
        };
        let write = Write::new(Action::Apply(body), Precondition::None);
        let status = probe_status(entries, self.cluster.dry_run(&object, write.clone()).await.err())?;
        // Probe several times, because an API server that has not seen the webhook yet would let objects bypass it.
        for _ in 1..ANSWERS_IN_A_ROW {
            if status == WaitStatus::Ready && self.cluster.dry_run(&object, write.clone()).await.is_ok() {
                return Ok(WaitStatus::pending(
                    "it denied the probe once, but not every time; an API server is behind",
                ));
            }
        }
        Ok(status)
    }

    async fn read(&self, object: &ObjectRef) -> Result<Option<Object>> {
        if let Some((_, live)) = self.recent.borrow().get(object).filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return Ok(Some(live.clone()));
        }
        let live = self.cluster.get(object, Extent::Whole).await?;
        self.recent.borrow_mut().extend(live.clone().map(|live| (object.clone(), (Instant::now(), live))));
        Ok(live)
    }

    async fn call_each(&self, entries: &[WebhookClient]) -> Result<WaitStatus> {
        let mut called: Vec<&WebhookClient> = Vec::new();
        for entry in entries {
            if !called.iter().any(|other| other.has_same_server(entry) && other.ca_bundle == entry.ca_bundle) {
                if let Some(cause) = self.call(entry).await? {
                    return Ok(WaitStatus::pending(format_args!("webhook {}: {cause}", entry.name())));
                }
                called.push(entry);
            }
        }
        Ok(WaitStatus::Ready)
    }

    /// Calls one webhook's server, and returns the problem if there is one.
    async fn call(&self, entry: &WebhookClient) -> Result<Option<String>> {
        let service = entry.service_ref();
        let live_service = match &service {
            Some(service) => self.read(service).await?,
            None => None,
        };
        let call = async |address: &ServerAddress| {
            address.call(entry.bundle_pem()).await.map_err(|cause| format!("{}: {cause}", address.label))
        };
        Ok(match webhook_server::locate(self.cluster, entry, live_service.as_ref()).await? {
            ServerLocation::Nowhere(cause) | ServerLocation::Unresolved(cause) => Some(cause),
            ServerLocation::Alternatives(addresses) => {
                join_all(addresses.iter().map(call)).await.into_iter().reduce(Result::or).and_then(Result::err)
            }
            ServerLocation::Replicas(mut addresses) => {
                addresses.retain(|address| address.is_ready);
                if addresses.is_empty() {
                    return Ok(service.map(|service| format!("{service} has no ready endpoint")));
                }
                join_all(addresses.iter().map(call)).await.into_iter().find_map(Result::err)
            }
        })
    }
}

/// The probe succeeds only if one of these webhooks denied it. Any other rejection proves nothing.
fn probe_status(entries: &[WebhookClient], rejection: Option<ApiError>) -> Result<WaitStatus> {
    let names = || entries.iter().map(WebhookClient::name);
    let Some(error) = rejection else {
        let cause = if entries.iter().any(|entry| !entry.fails_closed()) {
            "it is probably not answering, which failurePolicy: Ignore turns into acceptance"
        } else {
            "its rules or selectors do not cover the probe, or it admits it"
        };
        let names = joined(names(), " or ");
        return Ok(WaitStatus::pending(format_args!("webhook {names} did not deny the probe: {cause}")));
    };
    match &error.fault {
        Fault::Denied(webhook) if names().any(|name| name == webhook) => Ok(WaitStatus::Ready),
        Fault::Forbidden(_) | Fault::Unauthorized | Fault::Untrusted => Err(error.into()),
        Fault::Transient | Fault::ConversionFailed | Fault::OutOfTime => Ok(WaitStatus::pending(error)),
        _ => Ok(WaitStatus::pending(format_args!("the probe was rejected before it reached this webhook: {error}"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_denial_by_one_of_these_webhooks_proves_that_it_answers() {
        let entries = |policy: &str| {
            let webhooks =
                json!([{"name": "ours.example.com", "failurePolicy": policy, "clientConfig": {"url": "https://a"}}]);
            let api_version = "admissionregistration.k8s.io/v1";
            WebhookClient::all(&Object(
                json!({"apiVersion": api_version, "kind": "ValidatingWebhookConfiguration", "webhooks": webhooks}),
            ))
        };
        for (policy, fault, expected) in [
            ("Fail", Some(Fault::Denied("ours.example.com".into())), "Ok(Ready)"),
            ("Fail", Some(Fault::Denied("theirs.example.com".into())), "rejected before it reached this webhook"),
            ("Fail", Some(Fault::Invalid), "rejected before it reached this webhook"),
            ("Fail", Some(Fault::Transient), "Ok(Pending("),
            ("Fail", Some(Fault::Unauthorized), "Err("),
            ("Fail", None, "do not cover the probe"),
            ("Ignore", None, "failurePolicy: Ignore turns into acceptance"),
        ] {
            let rejection = fault.map(|fault| ApiError { fault, object: "the probe".into(), cause: "no".into() });
            let status = format!("{:?}", probe_status(&entries(policy), rejection));
            assert!(status.contains(expected), "{status} lacks {expected}");
        }
    }
}
