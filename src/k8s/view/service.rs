//! Services, and the EndpointSlices behind them.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::{core::v1::ServiceSpec, discovery::v1::EndpointSlice};

use super::{object::Object, parse::typed};

pub fn spec(service: &Object) -> ServiceSpec {
    typed(&service["spec"])
}

/// The host that a Service of type `ExternalName` points to. Such a Service never has endpoints.
pub fn external_name(service: &Object) -> Option<String> {
    let ServiceSpec { type_, external_name, .. } = spec(service);
    (type_.as_deref() == Some("ExternalName")).then(|| external_name.unwrap_or_default())
}

/// The API defines an endpoint without the condition `ready` as ready.
pub fn ready_addresses(slice: &Object) -> impl Iterator<Item = IpAddr> + use<> {
    let endpoints = typed::<EndpointSlice>(slice).endpoints.into_iter();
    let ready = endpoints.filter(|endpoint| endpoint.conditions.as_ref().is_none_or(|own| own.ready != Some(false)));
    ready.filter_map(|endpoint| endpoint.addresses.first()?.parse().ok())
}

/// The ready endpoints of an EndpointSlice, each with the port that the Service knows by this name.
pub fn ready_endpoints(slice: &Object, port_name: &str) -> Vec<SocketAddr> {
    let mut ports = typed::<EndpointSlice>(slice).ports.into_iter().flatten();
    let port = ports.find(|port| port.name.as_deref().unwrap_or_default() == port_name);
    let Some(number) = port.and_then(|port| u16::try_from(port.port?).ok()) else { return Vec::new() };
    ready_addresses(slice).map(|address| SocketAddr::new(address, number)).collect()
}
