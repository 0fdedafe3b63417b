mod reissue;
mod simulation;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    k8s::encode_bytes,
    pki::{Bundle, Encoding, Pair, Profile, issue},
};

const EPOCH: Timestamp = Timestamp::constant(1_800_000_000, 0);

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
