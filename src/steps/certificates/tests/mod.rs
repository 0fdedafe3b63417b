mod guards;
mod reissue;
mod releases;
mod simulation;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    k8s::encode_bytes,
    pki::{Bundle, Encoding, Pair, Profile, issue, later},
};

const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);
/// How long a server may go on serving a leaf that its Secret no longer holds.
const SERVER_LAG: Duration = Duration::from_secs(100);
/// How long an API server may go on using a bundle that its target no longer holds.
const WATCH_LAG: Duration = Duration::from_secs(4);

/// The values that a reader who is up to `lag` behind may have.
fn in_use<T>(history: &[(Timestamp, T)], lag: Duration, now: Timestamp) -> impl Iterator<Item = &T> {
    let is_in_use = move |index: &usize| history.get(index + 1).is_none_or(|(replaced, _)| later(*replaced, lag) > now);
    (0..history.len()).filter(is_in_use).map(|index| &history[index].1)
}

fn webhook_configuration() -> serde_json::Value {
    let webhooks = json!([{"name": "a", "clientConfig": {}}]);
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "webhooks": webhooks})
}

fn ca(name: &str) -> Pair {
    issue(&Profile { is_ca: true, ..Profile::default() }, name, None, EPOCH).unwrap()
}

/// A Secret as another tool would have written it.
fn secret(leaf: &Pair, ca: &Pair) -> Value {
    let pem = |pair: &Pair| encode_bytes(Bundle::from_iter(pair.chain()).to_pem());
    json!({"data": {"ca.crt": pem(ca), "tls.crt": pem(leaf), "tls.key": encode_bytes(leaf.key.to_pem(Encoding::Pkcs1).unwrap())}})
}

#[test]
fn a_key_shows_nothing_of_itself() {
    assert_eq!(format!("{:?}", ca("a").key), "PrivateKey");
}
