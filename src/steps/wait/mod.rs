//! A stage's `wait`.

mod webhook;

use std::fmt;

use crate::{
    cluster::{Cluster, Extent, RetryPolicy, Status, UNSERVED},
    failure::Result,
    k8s::{Fields, Object, ObjectRef, Reference, decode_bytes, readiness, readiness::Readiness},
    plan::Wait,
    run::Run,
    web,
};

pub async fn all(run: &Run, waits: &[Wait]) -> Result<()> {
    let cluster = run.cluster.with(RetryPolicy::Polling);
    let prover = webhook::Prover::new(&cluster);
    let check = async |wait: &Wait| match wait {
        Wait::Object { reference, readiness } => object(&cluster, reference, readiness).await,
        Wait::Webhook { configuration, probe, .. } => prover.prove(configuration, probe).await,
        Wait::Url { url, ca_secret } => self::url(&cluster, url, ca_secret.as_ref()).await,
    };
    let remedy = "look at the events and logs of what is named here, or raise --timeout if it is only slow";
    cluster.until_ready(waits, check, remedy).await
}

async fn object(cluster: &Cluster, reference: &Reference, readiness: &Readiness) -> Result<Status> {
    let Some(object) = cluster.resolve(reference).await? else { return Ok(Status::pending(UNSERVED)) };
    if let (Readiness::HasEndpoint, Some(namespace)) = (readiness, &object.namespace) {
        let slices = cluster.endpoint_slices(namespace, &object.name).await?;
        return Ok(match slices.iter().flat_map(readiness::addresses).next() {
            Some(_) => Status::Ready,
            None if slices.is_empty() => Status::pending("it does not exist, or has no EndpointSlice"),
            None => Status::pending("it has no ready endpoint"),
        });
    }
    let extent = if *readiness == Readiness::Exists { Extent::Metadata } else { Extent::Whole };
    let Some(live) = cluster.get(&object, extent).await? else { return Ok(Status::pending("it does not exist")) };
    match readiness::obstacle(&object, &live, readiness)? {
        Some(obstacle) => Ok(Status::Pending(obstacle)),
        None if *readiness == Readiness::Served => in_discovery(cluster, &live).await,
        None => Ok(Status::Ready),
    }
}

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
        None => web::Trust::System,
        Some(secret) => {
            let live = cluster.get(secret, Extent::Whole).await?;
            // certgen's key is `ca`, and a CA's own Secret may have only its `tls.crt`.
            let key = |live: Object| {
                ["ca.crt", "ca", "tls.crt"].iter().find_map(|key| live["data"].get(key).map(decode_bytes))
            };
            let Some(pem) = live.and_then(key) else { return pending(&format_args!("{secret} has no ca.crt")) };
            web::Trust::Bundle(pem)
        }
    };
    cluster.progress().count_request();
    match web::request(reqwest::Method::GET, url.clone(), &trust, web::Route::Environment).await {
        Ok(status) if status.is_success() => Ok(Status::Ready),
        Ok(status) => pending(&format_args!("it answered {status}")),
        Err(cause) => pending(&cause),
    }
}
