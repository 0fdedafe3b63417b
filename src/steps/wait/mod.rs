//! A stage's `wait`.

mod object;
mod pods;
mod selected;
mod webhook;

use std::{cell::Cell, fmt};

use crate::{
    cluster::{Cluster, Extent, RetryPolicy, UNSERVED, WaitStatus},
    failure::{Class, Result},
    k8s::{Object, decode_bytes},
    plan::{Server, Wait},
    run::Run,
    web,
};

/// Returns once all targets are ready at the same time. Otherwise a webhook might be proven by an old pod that its
/// Deployment is about to replace.
pub async fn until_all_ready(run: &Run, waits: &[&Wait]) -> Result<()> {
    let cluster = run.cluster.with(RetryPolicy::Polling);
    let observer = object::Observer::new(&cluster);
    loop {
        let prover = webhook::Prover::new(&cluster);
        let has_waited = Cell::new(false);
        let look = async |wait: &Wait| match wait {
            Wait::Object { reference, readiness } => match cluster.discovery().resolve(reference).await? {
                Some(object) => observer.check(&object, readiness).await,
                None => Ok(WaitStatus::pending(UNSERVED)),
            },
            Wait::Webhook { configuration, probe, .. } => prover.prove(configuration, probe).await,
            Wait::Selected { target, goal } => selected::check_selection(run, &observer, target, goal).await,
            Wait::Url { url, server } => self::url(&cluster, url, server).await,
            Wait::Tcp(address) => {
                cluster.progress().count_request();
                Ok(web::connect(address).await.map_or_else(WaitStatus::Pending, |()| WaitStatus::Ready))
            }
        };
        let check = async |wait: &&Wait| {
            let status = look(wait).await;
            has_waited.update(|before| before || !matches!(status, Ok(WaitStatus::Ready)));
            status
        };
        let remedy = "fix the objects that are listed here, and run again; their events and logs may say more";
        cluster.until_ready(waits, check, remedy).await.map_err(|mut failure| {
            if failure.class == Class::Deadline && observer.is_making_progress(&failure.findings) {
                failure.remedy = "pods are still starting or working, so raise --timeout, and run again".into();
            }
            failure
        })?;
        if !has_waited.get() || waits.len() == 1 {
            return Ok(());
        }
    }
}

async fn url(cluster: &Cluster, url: &reqwest::Url, server: &Server) -> Result<WaitStatus> {
    let pending = |cause: &dyn fmt::Display| Ok(WaitStatus::pending(cause));
    let trust = match server {
        Server::TrustedBySystem => web::TlsRoots::System,
        Server::Unverified => web::TlsRoots::Any,
        Server::TrustedBy(secret) => {
            let live = cluster.get(secret, Extent::Whole).await?;
            // certgen stores the CA under `ca`, and a CA's own Secret may have only `tls.crt`.
            let key = |live: Object| {
                ["ca.crt", "ca", "tls.crt"].iter().find_map(|key| live["data"].get(key).map(decode_bytes))
            };
            let Some(pem) = live.and_then(key) else { return pending(&format_args!("{secret} has no ca.crt")) };
            web::TlsRoots::Bundle(pem)
        }
    };
    cluster.progress().count_request();
    match web::request(reqwest::Method::GET, url.clone(), &trust, web::Route::Environment).await {
        Ok(status) if status.is_success() => Ok(WaitStatus::Ready),
        Ok(status) => pending(&format_args!("it answered {status}")),
        Err(cause) => pending(&cause),
    }
}
