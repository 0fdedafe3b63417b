//! TCP connections and HTTP requests to servers other than the API server.

use std::{error::Error, io, net::SocketAddr, sync::Arc, time::Duration};

use reqwest::{Method, Response, StatusCode, Url, redirect::Policy, tls::TlsInfo};
use rustls::{
    crypto,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::{net::TcpStream, time::timeout};

use crate::{
    failure::root_cause,
    pki::{Cert, REJECTED, Verifier},
};

const ATTEMPT_LIMIT: Duration = Duration::from_secs(5);

pub enum TlsRoots {
    /// Trust the root certificates of the image or the machine. Plain HTTP works even if there are none.
    System,
    /// Trust only these PEM certificates.
    Bundle(Vec<u8>),
    /// Accept any certificate.
    Any,
}

#[derive(Clone, Copy)]
pub enum Route {
    /// Use DNS and the proxy environment variables, and follow redirects.
    Environment,
    /// Connect directly to this address, whatever the URL's host is.
    To(SocketAddr),
}

/// Why a request got no response.
#[derive(derive_more::Display)]
pub enum NoResponse {
    /// Nothing listens at that address.
    ConnectionRefused(String),
    /// The server's certificate is not trusted, or is not valid for its name.
    CertificateRejected(String),
    Other(String),
}

impl From<reqwest::Error> for NoResponse {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let cause = root_cause(&error);
        let causes = std::iter::successors(error.source(), |error| (*error).source());
        let mut io_errors = causes.filter_map(|error| error.downcast_ref::<io::Error>());
        if io_errors.any(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            Self::ConnectionRefused(cause)
        } else if cause.contains(REJECTED) {
            // rustls prefixes our verifier's message with "unexpected error", which would mislead the user.
            Self::CertificateRejected(cause.replace("unexpected error: ", ""))
        } else {
            Self::Other(cause)
        }
    }
}

pub async fn request(method: Method, url: Url, trust: &TlsRoots, route: Route) -> Result<StatusCode, NoResponse> {
    Ok(send(method, url, trust, route).await?.status())
}

/// The certificate that the server at this URL presents, whoever has issued it.
pub async fn served_certificate(url: Url, route: Route) -> Result<Cert, NoResponse> {
    let response = send(Method::GET, url, &TlsRoots::Any, route).await?;
    let der = response.extensions().get::<TlsInfo>().and_then(TlsInfo::peer_certificate);
    der.and_then(Cert::from_der).ok_or(NoResponse::Other("its certificate cannot be read".into()))
}

async fn send(method: Method, url: Url, trust: &TlsRoots, route: Route) -> Result<Response, NoResponse> {
    let verifier = match trust {
        TlsRoots::Any => Verifier::trusting(None),
        TlsRoots::Bundle(pem) => {
            roots(&url, CertificateDer::pem_slice_iter(pem).flatten().collect(), "its CA bundle holds no certificate")?
        }
        TlsRoots::System => {
            roots(&url, system_roots(), "this machine has no CA certificates; name one with `caSecret`")?
        }
    };
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let tls = tls
        .map_err(|error| NoResponse::Other(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(verifier);

    let client = reqwest::Client::builder().tls_backend_preconfigured(tls.with_no_client_auth());
    let client = match route {
        Route::Environment => client,
        Route::To(address) => {
            client.no_proxy().redirect(Policy::none()).resolve(url.host_str().unwrap_or_default(), address)
        }
    };
    let client = client.user_agent(crate::USER_AGENT).timeout(ATTEMPT_LIMIT).tls_info(true).build();
    Ok(client?.request(method, url).send().await?)
}

/// Checks that `host:port` accepts a TCP connection. No data is sent.
pub async fn connect(address: &str) -> Result<(), String> {
    let stream = timeout(ATTEMPT_LIMIT, TcpStream::connect(address)).await.map_err(|_| "it does not answer")?;
    stream.map(drop).map_err(|error| error.to_string())
}

fn roots(url: &Url, certificates: Vec<CertificateDer<'static>>, if_none: &str) -> Result<Arc<Verifier>, NoResponse> {
    if url.scheme() == "https" && certificates.is_empty() {
        Err(NoResponse::CertificateRejected(if_none.into()))
    } else {
        Ok(Verifier::trusting(Some(certificates)))
    }
}

pub fn system_roots() -> Vec<CertificateDer<'static>> {
    static ROOTS: std::sync::OnceLock<Vec<CertificateDer>> = std::sync::OnceLock::new();
    ROOTS.get_or_init(|| rustls_native_certs::load_native_certs().certs).clone()
}
