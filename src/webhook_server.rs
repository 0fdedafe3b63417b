//! Finds the server that the API server would call for a webhook, and calls it in the same way.

use std::net::SocketAddr;

use reqwest::{Method, Url};
use tokio::net::lookup_host;

use crate::{
    cluster::{ApiError, Cluster, Extent},
    k8s::{Object, ObjectRef, WebhookClient, service_host, view::service},
    pki::Cert,
    web::{self, NoResponse, Route, TlsRoots},
};

pub enum ServerLocation {
    /// The API server may call any of these, and each is a process of its own.
    Replicas(Vec<ServerAddress>),
    /// These addresses all belong to one server, so one answer is enough, as it is for the API server.
    Alternatives(Vec<ServerAddress>),
    /// No server can be there. This says why.
    Nowhere(String),
    /// The server's name cannot be resolved from here. This says why.
    Unresolved(String),
}

pub struct ServerAddress {
    url: Url,
    route: Route,
    /// The start of a message about this address.
    pub label: String,
    pub is_ready: bool,
    pub pod: Option<ObjectRef>,
}

impl ServerAddress {
    /// Succeeds if the server has a certificate from one of these CAs. Any HTTP response proves that TLS works.
    pub async fn call(&self, roots_pem: Vec<u8>) -> Result<(), NoResponse> {
        web::request(Method::GET, self.url.clone(), &TlsRoots::Bundle(roots_pem), self.route).await.map(drop)
    }

    pub async fn certificate(&self) -> Result<Cert, NoResponse> {
        web::served_certificate(self.url.clone(), self.route).await
    }
}

/// Like [`locate`], but reads the webhook's Service itself.
pub async fn find(cluster: &Cluster, webhook: &WebhookClient) -> Result<ServerLocation, ApiError> {
    let live_service = match webhook.service_ref() {
        Some(service) => cluster.get(&service, Extent::Whole).await?,
        None => None,
    };
    locate(cluster, webhook, live_service.as_ref()).await
}

/// `live_service` is the Service that the webhook names, if it names one and that exists.
pub async fn locate(
    cluster: &Cluster,
    webhook: &WebhookClient,
    live_service: Option<&Object>,
) -> Result<ServerLocation, ApiError> {
    if let Some(url) = webhook.url.as_ref().and_then(|url| url.parse::<Url>().ok()) {
        let label = url.origin().ascii_serialization();
        let address = ServerAddress { url, route: Route::Environment, label, is_ready: true, pod: None };
        return Ok(ServerLocation::Replicas(vec![address]));
    }
    let (Some(reference), Some(service)) = (&webhook.service, webhook.service_ref()) else {
        return Ok(ServerLocation::Nowhere("it names neither a URL nor a Service".into()));
    };
    let Some(live) = live_service else { return Ok(ServerLocation::Nowhere(format!("{service} does not exist"))) };
    let Ok(mut base) = format!("https://{}", service_host(&service)).parse::<Url>() else {
        return Ok(ServerLocation::Nowhere(format!("{service} is not a host name")));
    };
    base.set_path(reference.path.as_deref().unwrap_or_default());
    let address_of = |socket: SocketAddr| {
        let mut url = base.clone();
        let _ = url.set_port(Some(socket.port()));
        let label = format!("endpoint {socket} of {service}");
        ServerAddress { url, route: Route::To(socket), label, is_ready: true, pod: None }
    };

    let number = reference.port.unwrap_or(443);
    if let Some(host) = service::external_name(live) {
        let with_host = |address: ServerAddress| ServerAddress {
            label: format!("{} (an ExternalName for {host})", address.label),
            ..address
        };
        return Ok(match lookup_host((host.as_str(), u16::try_from(number).unwrap_or_default())).await {
            Ok(sockets) => ServerLocation::Alternatives(sockets.map(address_of).map(with_host).collect()),
            Err(error) => ServerLocation::Unresolved(format!("{service} is an ExternalName for {host}: {error}")),
        });
    }
    let Some(port) = service::spec(live).ports.into_iter().flatten().find(|port| port.port == number) else {
        return Ok(ServerLocation::Nowhere(format!("{service} has no port {number}")));
    };
    let mut replicas = Vec::new();
    for slice in cluster.endpoint_slices(&service).await? {
        for service::Endpoint { socket, is_ready, pod } in service::endpoints(&slice, port.name.as_deref()) {
            replicas.push(ServerAddress { is_ready, pod, ..address_of(socket) });
        }
    }
    Ok(ServerLocation::Replicas(replicas))
}
