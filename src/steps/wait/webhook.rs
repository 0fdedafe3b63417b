//! Proves that a webhook answers: by its denial of a probe, or by a request to each of its endpoints.

use std::{cell::RefCell, collections::BTreeMap, net::SocketAddr, time::Duration};

use futures_util::future::join_all;
use reqwest::{Method, Url};
use tokio::{net::lookup_host, time::Instant};

use crate::{
    cluster::{ANSWERS_IN_A_ROW, Action, ApiError, Cluster, Extent, Fault, Precondition, UNSERVED, WaitStatus, Write},
    failure::{Result, joined},
    k8s::{Object, ObjectRef, WebhookClient, service_host, view::service},
    plan::Probe,
    spire,
    web::{self, Route, TlsRoots},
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
        let mut called = Vec::new();
        for entry in entries {
            // Webhooks usually share one server and differ only by path, so each distinct server is called once.
            let server =
                (entry.service_ref(), entry.service.as_ref().map(|own| own.port), &entry.url, &entry.ca_bundle);
            if !called.contains(&server) {
                if let Some(cause) = self.call(entry, entry.bundle_pem()).await? {
                    return Ok(WaitStatus::pending(format_args!("webhook {}: {cause}", entry.name())));
                }
                called.push(server);
            }
        }
        Ok(WaitStatus::Ready)
    }

    /// Calls one webhook's server, and returns the problem if there is one. Any HTTP response proves that TLS works.
    pub async fn call(&self, entry: &WebhookClient, roots: Vec<u8>) -> Result<Option<String>> {
        let trust = TlsRoots::Bundle(roots);
        if let Some(url) = entry.url.as_ref().and_then(|url| url.parse().ok()) {
            return Ok(web::request(Method::GET, url, &trust, Route::Environment).await.err());
        }
        let (Some(reference), Some(service)) = (&entry.service, entry.service_ref()) else {
            return Ok(Some("it names neither a URL nor a Service".into()));
        };
        let Some(live) = self.read(&service).await? else { return Ok(Some(format!("{service} does not exist"))) };
        let call = async |endpoint: &SocketAddr| {
            let url = format!("https://{}:{}", service_host(&service), endpoint.port());
            let mut url: Url = url.parse().map_err(|_| format!("{service} is not a host name"))?;
            url.set_path(reference.path.as_deref().unwrap_or_default());
            let answer = web::request(Method::GET, url, &trust, Route::To(*endpoint)).await;
            answer.map_err(|cause| format!("endpoint {endpoint} of {service}: {cause}"))
        };
        let number = reference.port.unwrap_or(443);
        if let Some(host) = &service::external_name(&live) {
            let addresses: Vec<_> = match lookup_host((host.as_str(), u16::try_from(number).unwrap_or_default())).await
            {
                Ok(addresses) => addresses.collect(),
                Err(error) => return Ok(Some(format!("{service} is an ExternalName for {host}: {error}"))),
            };
            // These addresses all belong to one server, so one answer is enough, as it is for the API server.
            let answers = join_all(addresses.iter().map(&call)).await;
            let failure = answers.into_iter().reduce(Result::or).and_then(Result::err);
            return Ok(failure.map(|cause| format!("{cause} (an ExternalName for {host})")));
        }
        let Some(port) = service::spec(&live).ports.into_iter().flatten().find(|port| port.port == number) else {
            return Ok(Some(format!("{service} has no port {number}")));
        };
        let (slices, port_name) = (self.cluster.endpoint_slices(&service).await?, port.name.unwrap_or_default());
        let endpoints: Vec<_> = slices.iter().flat_map(|slice| service::ready_endpoints(slice, &port_name)).collect();
        if endpoints.is_empty() {
            return Ok(Some(format!("{service} has no ready endpoint")));
        }
        Ok(join_all(endpoints.iter().map(call)).await.into_iter().find_map(Result::err))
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
