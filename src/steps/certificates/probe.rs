//! Asks the servers behind a target which certificate they serve, for `status --probe`.

use futures_util::future::join_all;
use serde::Serialize;

use crate::{
    cluster::{Cluster, RetryPolicy},
    k8s::{Object, WebhookClient, service_host},
    pki::Cert,
    webhook_server::{self, ServerAddress, ServerLocation},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerHealth {
    pub server: String,
    /// Whether it serves the certificate that the Secret has. This is `None` if the server cannot be asked.
    pub is_current: Option<bool>,
    /// The SHA-256 digest of the certificate that it serves.
    pub fingerprint: Option<String>,
    /// Why it cannot be asked.
    pub cause: Option<String>,
}

impl ServerHealth {
    fn unasked(server: &str, cause: &impl ToString) -> Self {
        Self { server: server.into(), is_current: None, fingerprint: None, cause: Some(cause.to_string()) }
    }
}

/// A webhook whose Service is not among the leaf's names belongs to another certificate, and is left out.
pub async fn servers(cluster: &Cluster, target: Option<&Object>, leaf: &Cert) -> Vec<ServerHealth> {
    let mut clients: Vec<_> = target.into_iter().flat_map(|live| WebhookClient::all(live)).collect();
    clients.retain(|client| client.service_ref().is_none_or(|service| leaf.covers(&service_host(&service))));
    clients.dedup_by(|one, other| one.has_same_server(other));
    let ask = async |address: &ServerAddress| match address.certificate().await {
        Ok(served) => ServerHealth {
            server: address.label.clone(),
            is_current: Some(served == *leaf),
            fingerprint: Some(served.sha256()),
            cause: None,
        },
        Err(error) => ServerHealth::unasked(&address.label, &error),
    };
    let mut servers = Vec::new();
    for client in &clients {
        let cause = match webhook_server::find(&cluster.with(RetryPolicy::OptionalAndBrief), client).await {
            Ok(ServerLocation::Replicas(addresses) | ServerLocation::Alternatives(addresses))
                if !addresses.is_empty() =>
            {
                servers.extend(join_all(addresses.iter().map(&ask)).await);
                continue;
            }
            Ok(ServerLocation::Nowhere(cause) | ServerLocation::Unresolved(cause)) => cause,
            Ok(_) => "its Service has no endpoint".into(),
            Err(error) => error.to_string(),
        };
        servers.push(ServerHealth::unasked(client.name(), &cause));
    }
    servers
}
