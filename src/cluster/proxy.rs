//! Chooses the proxy for the API server from the environment, as kubectl does.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// `variable` reads the environment. The library's matcher decides, once `NO_PROXY` is in the dialect that it reads.
pub fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let setting = |name: &str| {
        [name.to_uppercase(), name.into()].iter().filter_map(|name| variable(name)).find(|value| !value.is_empty())
    };
    let is_plain = server.scheme_str() == Some("http");
    let proxy = setting(if is_plain { "http_proxy" } else { "https_proxy" })?;
    let host = server.host()?.trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
    let listed = setting("no_proxy").unwrap_or_default().to_lowercase();
    let exceptions: Vec<_> = listed.split(',').filter_map(|entry| exception(entry.trim(), &host, port)).collect();
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let matcher = Matcher::builder().all("http://proxy").no(exceptions.join(",")).build();
    (!is_loopback && !exceptions.contains(&"*") && matcher.intercept(server).is_some()).then_some(proxy)
}

/// Go's entries may have a port or start with `*.`, and one that starts with a dot does not match that domain itself.
fn exception<'a>(entry: &'a str, host: &str, port: u16) -> Option<&'a str> {
    let name = match entry.rsplit_once(':') {
        Some((name, own_port)) if !name.contains(':') || name.ends_with(']') => {
            (own_port.is_empty() || own_port == port.to_string()).then_some(name.trim_matches(['[', ']']))?
        }
        _ => entry,
    };
    let name = if name.starts_with("*.") { name.trim_start_matches('*') } else { name };
    (!name.is_empty() && name.strip_prefix('.') != Some(host)).then_some(name)
}
