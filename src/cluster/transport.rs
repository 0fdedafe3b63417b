//! Sends one HTTP request to the API server, using kube for authentication.
//!
//! kube's own client stack is not used. It leaves `TCP_NODELAY` off, which stalls the first request on each connection
//! for 44 ms. It also has its own retries, and it logs a body that fails to decode.

use std::{error::Error, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header::USER_AGENT};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy,
        legacy::connect::{
            Connect, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioExecutor,
};
use kube::{
    Client, Config,
    client::{AuthError, Body, ConfigExt, middleware::AuthLayer},
};
use tower::{BoxError, ServiceBuilder};

use super::{fault::Fault, tls};
use crate::{
    failure::{Failure, Result, root_cause},
    pki::REJECTED,
};

/// The connect timeout is short, so that a lost SYN is retried much sooner than TCP's back-off would retry it.
const CONNECT_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Transport {
    client: Client,
    server: String,
}

impl Transport {
    /// This may block, because a kubeconfig can name a program that fetches the credentials.
    pub fn new(mut config: Config) -> Result<Self> {
        let url = &config.cluster_url;
        let server = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
        let fail =
            |cause: String| Failure::usage(format!("the API server at {server}"), cause, "correct the kubeconfig");
        if url.scheme().is_none() {
            return Err(fail("its address does not start with https://".into()));
        }
        config.headers.push((USER_AGENT, HeaderValue::from_static(crate::USER_AGENT)));

        let credentials = config.auth_layer().map_err(|error| fail(describe_with_hint(&error, &config)))?;
        if credentials.is_some() {
            // A plugin that has given a token has no certificate to give, so kube must not run it again to ask.
            config.auth_info.exec = None;
        }

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_LIMIT));
        let mut https =
            HttpsConnectorBuilder::new().with_tls_config(tls::client_config(&config).map_err(fail)?).https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            let name = name.try_into().map_err(|_| fail("its tls-server-name is not a host name".into()))?;
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let https = https.enable_http1();
        let client = match &config.proxy_url {
            None => client(&config, credentials, https.wrap_connector(tcp)),
            Some(url) => {
                let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
                match proxy.as_ref().and_then(|proxy| Some((proxy.uri().scheme_str()?, proxy))) {
                    Some(("http", proxy)) => {
                        let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                        let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                        client(&config, credentials, https.wrap_connector(tunnel))
                    }
                    Some(("socks5" | "socks5h", proxy)) => {
                        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
                        if let Some((user, password)) = proxy.raw_auth() {
                            socks = socks.with_auth(user.into(), password.into());
                        }
                        client(&config, credentials, https.wrap_connector(socks))
                    }
                    _ => return Err(fail("only an http:// or a socks5:// proxy is supported".into())),
                }
            }
        };
        let client = client.map_err(|error| fail(describe(&error).1))?;
        Ok(Self { client, server })
    }

    /// Sends the request and reads the response. A response of more than `longest` bytes is an error.
    pub async fn exchange(&self, request: Request<Bytes>, longest: usize) -> Result<Response<Bytes>, (Fault, String)> {
        let exchange = async {
            let (head, body) = self.client.send(request.map(Body::from)).await?.into_parts();
            Ok(Response::from_parts(head, Limited::new(body, longest).collect().await?.to_bytes()))
        };
        exchange.await.map_err(|error: BoxError| {
            let (fault, cause) = describe(&*error);
            (fault, format!("no answer from the API server at {}: {cause}", self.server))
        })
    }
}

fn client(
    config: &Config,
    credentials: Option<AuthLayer>,
    connector: impl Connect + Clone + Send + Sync + 'static,
) -> kube::Result<Client> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(credentials)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Builder::new(TokioExecutor::new()).build::<_, Body>(connector));
    Ok(Client::new(service, &config.default_namespace))
}

fn describe(error: &(dyn Error + 'static)) -> (Fault, String) {
    let mut next: Option<&(dyn Error + 'static)> = Some(error);
    while let Some(error) = next {
        if let Some(error) = error.downcast_ref::<AuthError>() {
            return (Fault::Unauthorized, describe_credentials(error));
        }
        if error.is::<LengthLimitError>() {
            return (Fault::TooLong, error.to_string());
        }
        match error.downcast_ref() {
            Some(rustls::Error::General(rejection)) if rejection.starts_with(REJECTED) => {
                return (Fault::Untrusted, rejection.clone());
            }
            Some(error @ rustls::Error::InvalidCertificate(_)) => return (Fault::Untrusted, error.to_string()),
            _ => {}
        }
        // `io::Error::source` skips the error that it wraps.
        let wrapped = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
        next = wrapped.map_or_else(|| error.source(), |wrapped| Some(wrapped));
    }
    (Fault::Transient, root_cause(error))
}

/// If the credential plugin cannot be started, this names it, and adds the kubeconfig's advice on installing it.
fn describe_with_hint(error: &kube::Error, config: &Config) -> String {
    let (kube::Error::Auth(AuthError::AuthExecStart(cause)), Some(plugin)) = (error, &config.auth_info.exec) else {
        return describe(error).1;
    };
    let hint = plugin.install_hint.as_ref().map(|hint| format!(". {}", hint.trim())).unwrap_or_default();
    format!("the credential plugin {} cannot be started: {cause}{hint}", plugin.command.as_deref().unwrap_or_default())
}

/// Describes an authentication error. kube's own message includes a credential plugin's standard output, with its token.
fn describe_credentials(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecStart(_) | AuthError::ReadTokenFile(..) | AuthError::MissingCommand => error.to_string(),
        AuthError::AuthExecRun { out, .. } => match String::from_utf8_lossy(&out.stderr).trim() {
            "" => format!("the credential plugin failed with {}", out.status),
            complaint => format!("the credential plugin failed with {}: {complaint}", out.status),
        },
        AuthError::AuthExecParse(_) | AuthError::ExecPluginFailed => {
            "the credential plugin printed no valid ExecCredential".into()
        }
        AuthError::AuthExec(_) => "its auth-provider is not oidc with an id-token; use an exec plugin".into(),
        AuthError::InvalidBearerToken(_) => "the token has a character that no token may have".into(),
        _ => "the credentials cannot be read".into(),
    }
}
