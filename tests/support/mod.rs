//! What the tests share, with or without a cluster: a folder for each test, and ways to run Helm and hookwright in it.

pub mod app;
pub mod conversion;
pub mod helm;
pub mod manifests;
pub mod process;
pub mod umbrella;
pub mod values;
mod workspace;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use serde_json::{Value, json};
pub use workspace::Workspace;

/// Polls until `condition` holds. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(2);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(100));
    }
}

pub fn documents(yaml: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("{error}"));
    all.into_iter().filter(|document| !document.is_null()).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn decoded(value: &Value) -> String {
    use base64::Engine;
    String::from_utf8(base64::prelude::BASE64_STANDARD.decode(text(value)).unwrap()).unwrap()
}

pub fn encoded(bytes: impl AsRef<[u8]>) -> String {
    use base64::Engine;
    base64::prelude::BASE64_STANDARD.encode(bytes)
}

pub fn count_certificates(pem: &str) -> usize {
    pem.matches("BEGIN CERTIFICATE").count()
}
