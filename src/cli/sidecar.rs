//! Stops a service mesh's sidecar, which would otherwise keep a finished Job running.

use std::{net::SocketAddr, time::Duration};

use reqwest::Method;

use super::args::Sidecar;
use crate::{
    warning::Warning,
    web::{self, Route, TlsRoots},
};

const LIMIT: Duration = Duration::from_secs(2);

/// The request goes only to loopback, and ignores proxies. A failure is logged and does not change the exit code.
pub async fn shut_down(sidecar: Sidecar) {
    let (port, path) = match sidecar {
        Sidecar::Istio => (15020, "quitquitquit"),
        Sidecar::Linkerd => (4191, "shutdown"),
    };
    let address = SocketAddr::from(([127, 0, 0, 1], port));
    let Ok(url) = format!("http://{address}/{path}").parse() else { return };
    let trust = TlsRoots::Bundle(Vec::new());
    match tokio::time::timeout(LIMIT, web::request(Method::POST, url, &trust, Route::To(address))).await {
        Ok(Ok(status)) if status.is_success() => tracing::debug!("asked the {sidecar:?} sidecar to stop"),
        Ok(Ok(status)) => Warning::SidecarStillRunning
            .log(format_args!("the {sidecar:?} sidecar answered {status} when asked to stop")),
        Ok(Err(cause)) => Warning::SidecarStillRunning
            .log(format_args!("the {sidecar:?} sidecar could not be asked to stop: {cause}")),
        Err(_) => {
            Warning::SidecarStillRunning.log(format_args!("the {sidecar:?} sidecar did not answer when asked to stop"));
        }
    }
}
