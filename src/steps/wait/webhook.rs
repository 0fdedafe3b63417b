//! Proves that a webhook answers: by its denial of a probe, or by a request to each of its endpoints.

use std::{cell::RefCell, collections::BTreeMap, net::SocketAddr, time::Duration};

use futures_util::future::join_all;
use reqwest::{Method, Url};
use serde_json::Value;
use tokio::{net::lookup_host, time::Instant};

use crate::{
    cluster::{ANSWERS_IN_A_ROW, Action, ApiError, Cluster, Extent, Fault, Precondition, Status, UNSERVED, Write},
    failure::{Result, joined},
    k8s::{Fields, Name, Namespace, Object, ObjectRef, decode_bytes, kinds, readiness},
    plan::Probe,
    spire, web,
    web::{Route, Trust},
};

/// A configuration or Service is read again only this often, which leaves the request budget to the proof.
const FRESH_FOR: Duration = Duration::from_millis(600);

pub struct Prover<'a> {
    cluster: &'a Cluster,
    recent: RefCell<BTreeMap<ObjectRef, (Instant, Object)>>,
}

impl<'a> Prover<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, recent: RefCell::default() }
    }

    pub async fn prove(&self, configuration: &ObjectRef, probe: &Probe) -> Result<Status> {
        let Some(live) = self.read(configuration).await? else { return Ok(Status::pending("it does not exist")) };
        let entries = live["webhooks"].items();
        if let Some(bare) = entries.iter().find(|entry| bundle(entry).trim_ascii().is_empty()) {
            self.recent.borrow_mut().remove(configuration);
            return Ok(Status::pending(format_args!("webhook {} has no caBundle yet", bare["name"].text())));
        }
        let (object, body) = match probe {
            _ if entries.is_empty() => return Ok(Status::pending("it has no webhooks")),
            Probe::Object(manifest) => match self.cluster.resolve(&manifest.reference).await? {
                Some(object) => (object, manifest.body.value()),
                None => return Ok(Status::pending(format_args!("its probe cannot be sent: {UNSERVED}"))),
            },
            Probe::Automatic if !spire::is_its_webhook(&live) => return self.call_each(entries).await,
            Probe::Automatic | Probe::Spire => spire::probe(),
        };
        let write = Write::new(Action::Apply(body), Precondition::None);
        let status = probe_status(entries, self.cluster.dry_run(&object, write.clone()).await.err())?;
        // An API server that has yet to learn of the webhook would let the stage's objects past it.
        for _ in 1..ANSWERS_IN_A_ROW {
            if status == Status::Ready && self.cluster.dry_run(&object, write.clone()).await.is_ok() {
                return Ok(Status::pending("it denied the probe once, but not every time; an API server is behind"));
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

    async fn call_each(&self, entries: &[Value]) -> Result<Status> {
        let mut called = Vec::new();
        for entry in entries {
            // Entries mostly share one server, and differ only by path.
            let mut server = entry["clientConfig"].clone();
            server.unset(&["service", "path"]);
            if !called.contains(&server) {
                if let Some(cause) = self.call(entry).await? {
                    return Ok(Status::pending(format_args!("webhook {}: {cause}", entry["name"].text())));
                }
                called.push(server);
            }
        }
        Ok(Status::Ready)
    }

    /// Why the entry's server is not proven. Any HTTP answer will do: the proof is the handshake.
    async fn call(&self, entry: &Value) -> Result<Option<String>> {
        let (trust, client) = (Trust::Bundle(bundle(entry)), &entry["clientConfig"]);
        if let Ok(url) = client["url"].text().parse() {
            return Ok(web::request(Method::GET, url, &trust, Route::Environment).await.err());
        }
        let reference = &client["service"];
        let (Ok(namespace), Ok(name)) =
            (reference["namespace"].text().parse::<Namespace>(), reference["name"].text().parse::<Name>())
        else {
            return Ok(Some("it names neither a URL nor a Service".into()));
        };
        let service = ObjectRef::new(kinds::SERVICE, &namespace, name);
        let Some(live) = self.read(&service).await? else { return Ok(Some(format!("{service} does not exist"))) };
        let call = async |endpoint: &SocketAddr| {
            // The name that the API server verifies.
            let url = format!("https://{}.{namespace}.svc:{}", service.name, endpoint.port());
            let mut url: Url = url.parse().map_err(|_| format!("{service} is not a host name"))?;
            url.set_path(reference["path"].text());
            let answer = web::request(Method::GET, url, &trust, Route::To(*endpoint)).await;
            answer.map_err(|cause| format!("endpoint {endpoint} of {service}: {cause}"))
        };
        let number = &reference["port"];
        if live["spec"]["type"] == "ExternalName" {
            let host = live["spec"]["externalName"].text();
            let addresses: Vec<_> = match lookup_host((host, u16::try_from(number.number()).unwrap_or_default())).await
            {
                Ok(addresses) => addresses.collect(),
                Err(error) => return Ok(Some(format!("{service} is an ExternalName for {host}: {error}"))),
            };
            // They are one server's, and the API server takes the first that answers.
            let answers = join_all(addresses.iter().map(&call)).await;
            let failure = answers.into_iter().reduce(Result::or).and_then(Result::err);
            return Ok(failure.map(|cause| format!("{cause} (an ExternalName for {host})")));
        }
        let Some(port) = live["spec"]["ports"].items().iter().find(|port| port["port"] == *number) else {
            return Ok(Some(format!("{service} has no port {number}")));
        };
        let endpoints = endpoints(&self.cluster.endpoint_slices(&namespace, &service.name).await?, port["name"].text());
        if endpoints.is_empty() {
            return Ok(Some(format!("{service} has no ready endpoint")));
        }
        Ok(join_all(endpoints.iter().map(call)).await.into_iter().find_map(Result::err))
    }
}

fn bundle(entry: &Value) -> Vec<u8> {
    decode_bytes(&entry["clientConfig"]["caBundle"])
}

fn endpoints(slices: &[Object], port_name: &str) -> Vec<SocketAddr> {
    let of_slice = |slice: &Object| {
        let port = slice["ports"].items().iter().find(|port| port["name"].text() == port_name)?;
        let port = u16::try_from(port["port"].number()).ok()?;
        Some(readiness::addresses(slice).map(|address| SocketAddr::new(address, port)).collect::<Vec<_>>())
    };
    slices.iter().filter_map(of_slice).flatten().collect()
}

/// Only a denial by one of these very webhooks is proof.
fn probe_status(entries: &[Value], rejection: Option<ApiError>) -> Result<Status> {
    let names = || entries.iter().map(|entry| entry["name"].text());
    let Some(error) = rejection else {
        let cause = if entries.iter().any(|entry| entry["failurePolicy"] == "Ignore") {
            "it is probably not answering, which failurePolicy: Ignore turns into acceptance"
        } else {
            "its rules or selectors do not cover the probe, or it admits it"
        };
        return Ok(Status::pending(format_args!(
            "webhook {} did not deny the probe: {cause}",
            joined(names(), " or ")
        )));
    };
    match &error.fault {
        Fault::Denied(webhook) if names().any(|name| name == webhook) => Ok(Status::Ready),
        Fault::Forbidden(_) | Fault::Unauthorized | Fault::Untrusted => Err(error.into()),
        Fault::Transient | Fault::OutOfTime => Ok(Status::pending(error)),
        _ => Ok(Status::pending(format_args!("the probe was rejected before it reached this webhook: {error}"))),
    }
}
