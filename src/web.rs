//! One connection or HTTP request to something other than the API server.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use reqwest::{Method, StatusCode, Url, redirect::Policy};
use rustls::{
    crypto,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::{net::TcpStream, time::timeout};

use crate::{
    failure::root_cause,
    pki::{REJECTED, Verifier},
};

const ATTEMPT_LIMIT: Duration = Duration::from_secs(5);

pub enum Trust {
    /// The image's or the machine's roots, if it has any. Plain HTTP works without.
    System,
    /// These PEM certificates and no others.
    Bundle(Vec<u8>),
    /// Any certificate.
    Any,
}

#[derive(Clone, Copy)]
pub enum Route {
    /// By DNS and the proxy variables, following redirects.
    Environment,
    /// Straight to this address, whatever the URL's host.
    To(SocketAddr),
}

/// The status of the answer, or why there was none.
pub async fn request(method: Method, url: Url, trust: &Trust, route: Route) -> Result<StatusCode, String> {
    let verifier = match trust {
        Trust::Any => Verifier::trusting_any(),
        Trust::Bundle(pem) => {
            roots(&url, CertificateDer::pem_slice_iter(pem).flatten().collect(), "its CA bundle holds no certificate")?
        }
        Trust::System => roots(&url, system_roots(), "this machine has no CA certificates; name one with `caSecret`")?,
    };
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls.map_err(|error| error.to_string())?.dangerous().with_custom_certificate_verifier(verifier);

    let client = reqwest::Client::builder().tls_backend_preconfigured(tls.with_no_client_auth());
    let client = match route {
        Route::Environment => client,
        Route::To(address) => {
            client.no_proxy().redirect(Policy::none()).resolve(url.host_str().unwrap_or_default(), address)
        }
    };
    let client = client.user_agent(crate::USER_AGENT).timeout(ATTEMPT_LIMIT).build();
    let response = async { client?.request(method, url).send().await }.await;
    // rustls puts "unexpected error" before our own words.
    let cause = |error: reqwest::Error| {
        root_cause(&error.without_url()).replace(&format!("unexpected error: {REJECTED}"), REJECTED)
    };
    response.map(|response| response.status()).map_err(cause)
}

/// Whether anything takes a TCP connection at `host:port`. Nothing is sent.
pub async fn connect(address: &str) -> Result<(), String> {
    let stream = timeout(ATTEMPT_LIMIT, TcpStream::connect(address)).await.map_err(|_| "it does not answer")?;
    stream.map(drop).map_err(|error| error.to_string())
}

fn roots(url: &Url, certificates: Vec<CertificateDer<'static>>, if_none: &str) -> Result<Arc<Verifier>, String> {
    if url.scheme() == "https" && certificates.is_empty() {
        Err(if_none.into())
    } else {
        Ok(Verifier::trusting(certificates))
    }
}

pub fn system_roots() -> Vec<CertificateDer<'static>> {
    static ROOTS: std::sync::OnceLock<Vec<CertificateDer>> = std::sync::OnceLock::new();
    ROOTS.get_or_init(|| rustls_native_certs::load_native_certs().certs).clone()
}
