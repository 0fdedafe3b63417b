//! A small blocking client for the test cluster, as its administrator.

use std::sync::LazyLock;

use http_body_util::BodyExt;
use kube::{Client, Config, config::Kubeconfig};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::variable;

pub const APPLY: &str = "application/apply-patch+yaml";
pub const MERGE: &str = "application/merge-patch+json";
pub const JSON: &str = "application/json";

/// Only the tests that start a second API server find one there.
pub const SECOND_SERVER: u16 = 6444;

static CONNECTION: LazyLock<(Runtime, Client)> = LazyLock::new(|| connect(6443));
static SECOND_CONNECTION: LazyLock<(Runtime, Client)> = LazyLock::new(|| connect(SECOND_SERVER));

fn connect(port: u16) -> (Runtime, Client) {
    // Set only inside the cluster's own network namespace.
    variable("E2E_INSIDE");
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let kubeconfig = Kubeconfig::read_from(format!("{}/kubeconfig", variable("E2E_DIR"))).unwrap();
    let mut config = Config::try_from(kubeconfig).unwrap();
    config.cluster_url = format!("https://10.244.0.1:{port}").parse().unwrap();
    config.default_retry = false;
    let client = runtime.block_on(async { Client::try_from(config).unwrap() });
    (runtime, client)
}

/// `None` if the API server did not answer.
pub fn exchange(request: http::Request<Vec<u8>>) -> Option<http::Response<Vec<u8>>> {
    exchange_on(&CONNECTION, request)
}

pub fn exchange_with_second(request: http::Request<Vec<u8>>) -> Option<http::Response<Vec<u8>>> {
    exchange_on(&SECOND_CONNECTION, request)
}

fn exchange_on(
    (runtime, client): &(Runtime, Client),
    request: http::Request<Vec<u8>>,
) -> Option<http::Response<Vec<u8>>> {
    runtime.block_on(async {
        let (head, body) = client.send(request.map(Into::into)).await.ok()?.into_parts();
        Some(http::Response::from_parts(head, body.collect().await.ok()?.to_bytes().to_vec()))
    })
}

/// The status code and the body. A server that asks for patience gets it.
pub fn send(method: &str, path: &str, content_type: &str, body: &Value) -> (u16, Value) {
    loop {
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", content_type);
        let request =
            request.header("User-Agent", "tests").body(if body.is_null() { vec![] } else { body.to_string().into() });
        let Some(response) = exchange(request.unwrap()) else { return (0, Value::Null) };
        if response.status() != 429 {
            return (response.status().as_u16(), serde_json::from_slice(response.body()).unwrap_or_default());
        }
        super::pause(200);
    }
}

#[track_caller]
pub fn must(method: &str, path: &str, content_type: &str, body: &Value) -> Value {
    let (code, reply) = send(method, path, content_type, body);
    assert!((200..300).contains(&code), "{method} {path}: {code} {}", reply["message"]);
    reply
}
