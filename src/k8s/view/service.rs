//! Services, and the EndpointSlices behind them.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::{
    core::v1::ServiceSpec,
    discovery::v1::{self, EndpointSlice},
};

use super::{object::Object, parse::typed};
use crate::k8s::{Name, ObjectRef, kinds};

pub fn spec(service: &Object) -> ServiceSpec {
    typed(&service["spec"])
}

/// The host that a Service of type `ExternalName` points to. Such a Service never has endpoints.
pub fn external_name(service: &Object) -> Option<String> {
    let ServiceSpec { type_, external_name, .. } = spec(service);
    (type_.as_deref() == Some("ExternalName")).then(|| external_name.unwrap_or_default())
}

pub fn ready_addresses(slice: &Object) -> impl Iterator<Item = IpAddr> + use<> {
    let ready = typed::<EndpointSlice>(slice).endpoints.into_iter().filter(is_ready);
    ready.filter_map(|endpoint| endpoint.addresses.first()?.parse().ok())
}

/// The API defines an endpoint without the condition `ready` as ready.
fn is_ready(endpoint: &v1::Endpoint) -> bool {
    endpoint.conditions.as_ref().is_none_or(|conditions| conditions.ready != Some(false))
}

pub struct Endpoint {
    pub socket: SocketAddr,
    pub is_ready: bool,
    pub pod: Option<ObjectRef>,
}

/// The endpoints of an EndpointSlice, each with the port that the Service knows by this name.
pub fn endpoints(slice: &Object, port_name: Option<&str>) -> Vec<Endpoint> {
    let EndpointSlice { ports, endpoints, .. } = typed(slice);
    let is_named = |port: &v1::EndpointPort| port.name.as_deref().unwrap_or_default() == port_name.unwrap_or_default();
    let port = ports.into_iter().flatten().find(is_named);
    let Some(number) = port.and_then(|port| u16::try_from(port.port?).ok()) else { return Vec::new() };
    let read = |endpoint: &v1::Endpoint| {
        let socket = SocketAddr::new(endpoint.addresses.first()?.parse().ok()?, number);
        Some(Endpoint { socket, is_ready: is_ready(endpoint), pod: pod_of(endpoint) })
    };
    endpoints.iter().filter_map(read).collect()
}

fn pod_of(endpoint: &v1::Endpoint) -> Option<ObjectRef> {
    let target = endpoint.target_ref.as_ref().filter(|target| target.kind.as_deref() == Some(&kinds::POD.kind))?;
    let name: Name = target.name.as_ref()?.parse().ok()?;
    Some(ObjectRef::new(kinds::POD, &target.namespace.as_ref()?.parse().ok()?, name))
}
