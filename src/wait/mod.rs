//! A stage's `wait`.

mod deletion;
pub mod http;
pub mod ready;
mod webhook;

use std::fmt;

use crate::{
    cluster::{Cluster, Extent, Patience},
    failure::Result,
    object::{Fields, Object, ObjectRef, Selector, decode_bytes, kinds},
    plan::{Readiness, Wait},
    poll::{Status, until_ready},
    rbac::{Rights, Verb},
    run::Run,
};

pub use deletion::{Doomed, gone, past_deletion};

pub async fn all(run: &Run, waits: &[Wait]) -> Result<()> {
    // What is awaited is usually what the release is about to install.
    if run.cluster.is_preview() {
        return Ok(());
    }
    let cluster = run.cluster.with(Patience::Polling);
    let prover = webhook::Prover::new(&cluster);
    let check = async |wait: &Wait| match wait {
        Wait::Object { selector, readiness } => object(&cluster, selector, readiness).await,
        Wait::Webhook { configuration, probe, .. } => prover.prove(configuration, probe).await,
        Wait::Url { url, ca_secret } => self::url(&cluster, url, ca_secret.as_ref()).await,
    };
    let remedy = "look at the events and logs of what is named here, or raise --timeout if it is only slow";
    until_ready(run.clock(), waits, check, remedy).await
}

pub fn rights(waits: &[Wait], rights: &mut Rights) {
    for wait in waits {
        match wait {
            Wait::Object { selector: Selector::Known(service), readiness: Readiness::HasEndpoint } => {
                rights.on_kind(&kinds::ENDPOINT_SLICE, service.namespace.as_ref(), &[Verb::List]);
            }
            Wait::Object { selector, .. } => rights.on_selected(selector, &[Verb::Get]),
            Wait::Webhook { configuration, namespace, probe } => {
                webhook::rights(configuration, namespace, probe, rights);
            }
            Wait::Url { ca_secret, .. } => ca_secret.iter().for_each(|secret| rights.on(secret, &[Verb::Get])),
        }
    }
}

async fn object(cluster: &Cluster, selector: &Selector, readiness: &Readiness) -> Result<Status> {
    let Some(object) = cluster.resolve(selector).await? else { return Ok(Status::pending(UNSERVED)) };
    if let (Readiness::HasEndpoint, Some(namespace)) = (readiness, &object.namespace) {
        let slices = cluster.endpoint_slices(namespace, &object.name).await?;
        return Ok(match slices.iter().flat_map(ready::addresses).next() {
            Some(_) => Status::Ready,
            None if slices.is_empty() => Status::pending("it does not exist, or has no EndpointSlice"),
            None => Status::pending("it has no ready endpoint"),
        });
    }
    let extent = if *readiness == Readiness::Exists { Extent::Metadata } else { Extent::Whole };
    let Some(live) = cluster.get(&object, extent).await? else { return Ok(Status::pending("it does not exist")) };
    match ready::judge(&object, &live, readiness)? {
        Status::Ready if *readiness == Readiness::Served => in_discovery(cluster, &live).await,
        status => Ok(status),
    }
}

pub const UNSERVED: &str = "the API server does not serve this kind; check its spelling, and that its CRD is installed";

/// Established is not yet served: clients find a kind through discovery, which follows a moment later.
async fn in_discovery(cluster: &Cluster, crd: &Object) -> Result<Status> {
    let spec = &crd["spec"];
    for version in spec["versions"].items().iter().filter(|version| version["served"] == true) {
        let served = cluster.served(spec["group"].text(), version["name"].text()).await?;
        if !served.iter().any(|listing| spec["names"]["plural"] == *listing.resource.plural) {
            return Ok(Status::pending(format_args!("version {} is not served yet", version["name"].text())));
        }
    }
    Ok(Status::Ready)
}

async fn url(cluster: &Cluster, url: &reqwest::Url, ca_secret: Option<&ObjectRef>) -> Result<Status> {
    let pending = |cause: &dyn fmt::Display| Ok(Status::pending(cause));
    let trust = match ca_secret {
        None => http::Trust::System,
        Some(secret) => {
            let live = cluster.get(secret, Extent::Whole).await?;
            // certgen's key is `ca`, and a CA's own Secret may have only its `tls.crt`.
            let key = |live: Object| {
                ["ca.crt", "ca", "tls.crt"].iter().find_map(|key| live["data"].get(key).map(decode_bytes))
            };
            let Some(pem) = live.and_then(key) else { return pending(&format_args!("{secret} has no ca.crt")) };
            http::Trust::Bundle(pem)
        }
    };
    cluster.clock().count_request();
    match http::request(reqwest::Method::GET, url.clone(), &trust, http::Route::Environment).await {
        Ok(status) if status.is_success() => Ok(Status::Ready),
        Ok(status) => pending(&format_args!("it answered {status}")),
        Err(cause) => pending(&cause),
    }
}
