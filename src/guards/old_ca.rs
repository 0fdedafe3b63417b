//! Whether a webhook's server still needs a CA that is about to leave its bundle.
//!
//! A new certificate in a Secret is not yet in service, so the server itself is asked which one it serves.

use futures_util::future::join_all;
use jiff::Timestamp;

use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    failure::Result,
    k8s::WebhookClient,
    pki::Bundle,
    web::NoResponse,
    webhook_server::{self, ServerAddress, ServerLocation},
};

/// The variants are in the order of their weight: of several replicas, the one with the latest variant decides.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServerVerdict {
    /// The server has a certificate from one of the CAs that stay.
    HasMoved,
    /// No server is running, or the old CAs do not make it work either.
    NotServing,
    /// This says why the server could not be asked.
    CannotTell(String),
    /// This names the server, which works only with one of the old CAs.
    NeedsOldCa(String),
}

pub struct CaChange<'a> {
    pub staying: &'a Bundle,
    pub leaving: &'a Bundle,
    /// When the server's Secret got its present certificate, if that is known.
    pub reissued_at: Option<Timestamp>,
}

pub async fn ask_server(cluster: &Cluster, webhook: &WebhookClient, change: &CaChange<'_>) -> Result<ServerVerdict> {
    let ask = |address| ask_address(cluster, address, change);
    let verdict = match &webhook_server::find(cluster, webhook).await {
        Err(error @ ApiError { fault: Fault::Forbidden(_), .. }) => Some(ServerVerdict::CannotTell(error.to_string())),
        Err(error) => return Err(error.clone().into()),
        Ok(ServerLocation::Nowhere(_)) => None,
        Ok(ServerLocation::Unresolved(cause)) => Some(ServerVerdict::CannotTell(cause.clone())),
        // A replica that is not ready is asked too, because it keeps its certificate and may be ready again soon.
        Ok(ServerLocation::Replicas(addresses)) => join_all(addresses.iter().map(ask)).await.into_iter().max(),
        Ok(ServerLocation::Alternatives(addresses)) => {
            let verdicts = join_all(addresses.iter().map(ask)).await;
            let has_moved = verdicts.contains(&ServerVerdict::HasMoved);
            if has_moved { Some(ServerVerdict::HasMoved) } else { verdicts.into_iter().max() }
        }
    };
    Ok(verdict.unwrap_or(ServerVerdict::NotServing))
}

async fn ask_address(cluster: &Cluster, address: &ServerAddress, change: &CaChange<'_>) -> ServerVerdict {
    match address.call(change.staying.to_pem()).await {
        Ok(()) => ServerVerdict::HasMoved,
        Err(NoResponse::ConnectionRefused(_)) => ServerVerdict::NotServing,
        Err(NoResponse::CertificateRejected(_)) => match address.call(change.leaving.to_pem()).await {
            Err(NoResponse::CertificateRejected(_)) => ServerVerdict::NotServing,
            _ => ServerVerdict::NeedsOldCa(address.label.clone()),
        },
        Err(NoResponse::Other(_)) if has_started_since(cluster, address, change.reissued_at).await => {
            ServerVerdict::HasMoved
        }
        Err(NoResponse::Other(cause)) => ServerVerdict::CannotTell(format!("{}: {cause}", address.label)),
    }
}

/// A pod that is newer than the certificate has never had an older one. The Jobs may not read pods, but an operator may.
async fn has_started_since(cluster: &Cluster, address: &ServerAddress, time: Option<Timestamp>) -> bool {
    let (Some(pod), Some(time)) = (&address.pod, time) else { return false };
    let live = cluster.with(RetryPolicy::OptionalAndBrief).get(pod, Extent::Metadata).await;
    live.ok().flatten().and_then(|live| live.created_at()).is_some_and(|created| created > time)
}
