//! Table tests of the rules for names, pairs and chains. `e2e/tests/chains.rs` checks the same rules against the API
//! server.

use std::time::Duration;

use jiff::Timestamp;

use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn certificate(name: &str, is_ca: bool, usages: &[Usage], issuer: Option<&Pair>) -> Pair {
    let names = if is_ca { [].into() } else { [AltName::Dns(name.into())].into() };
    let profile = Profile { is_ca, names, usages: usages.iter().copied().collect(), ..Profile::default() };
    issue(&profile, name, issuer, NOW).unwrap()
}

#[test]
fn a_wildcard_covers_exactly_one_label() {
    for (own, wanted, expected) in [
        ("A.example.", "a.example", true),
        ("*.example", "a.example", true),
        ("*.example", "example", false),
        ("*.example", "b.a.example", false),
        ("a.example", "*.example", false),
        ("10.0.0.1", "10.0.0.1", true),
    ] {
        assert_eq!(own.parse::<AltName>().unwrap().covers(&wanted.parse().unwrap()), expected, "{own} {wanted}");
    }
    for text in ["", "a..b", "-a", "a:443", "a.*.b", "10.0.0.1"] {
        assert!(AltName::dns(text).is_err(), "{text}");
    }
}

#[test]
fn a_chain_is_rejected_for_the_reason_that_go_would_give() {
    let [root, stranger] = ["root", "stranger"].map(|name| certificate(name, true, &[], None));
    let (middle, for_clients) =
        (certificate("middle", true, &[], Some(&root)), certificate("clients", true, &[Usage::ClientAuth], None));
    let leaf = |issuer: &Pair| certificate("a.example", false, &[], Some(issuer));
    let under_a_leaf = leaf(&leaf(&root)).chain();
    let (early, late) = (NOW - Duration::from_hours(1), later(NOW, Duration::from_hours(24 * 4_000)));
    for (chain, trusted, name, time, expected) in [
        (leaf(&root).chain(), &root, "a.example", NOW, "Ok"),
        (leaf(&middle).chain(), &root, "a.example", NOW, "Ok"),
        (vec![leaf(&middle).cert], &root, "a.example", NOW, "Err(UnknownIssuer"),
        (leaf(&root).chain(), &stranger, "a.example", NOW, "Err(UnknownIssuer"),
        (leaf(&root).chain(), &root, "b.example", NOW, "Err(WrongName"),
        (leaf(&root).chain(), &root, "a.example", early, "Err(NotYetValid"),
        (leaf(&root).chain(), &root, "a.example", late, "Err(Expired"),
        (leaf(&for_clients).chain(), &for_clients, "a.example", NOW, "Err(UsageNotAllowed"),
        (under_a_leaf, &root, "a.example", NOW, "Err(NotACa"),
    ] {
        let (roots, name) = (Bundle::from_iter([trusted.cert.clone()]), name.parse().unwrap());
        let verdict = format!("{:?}", verify(&chain, &roots, &[name], &[Usage::ServerAuth], time));
        assert!(verdict.starts_with(expected), "{verdict} is not {expected}");
    }
}

#[test]
fn a_stored_pair_is_read_in_either_encoding_and_each_defect_is_named() {
    let [own, other] = ["own", "other"].map(|name| certificate(name, true, &[], None));
    let cert = String::from_utf8(Bundle::from_iter(own.chain()).to_pem()).unwrap();
    let key = |pair: &Pair, encoding| pair.key.to_pem(encoding).unwrap().to_string();
    for (cert, key, expected) in [
        (&*cert, key(&own, Encoding::Pkcs8), ""),
        (&cert, key(&own, Encoding::Pkcs1), ""),
        (&cert, key(&other, Encoding::Pkcs8), "cert does not match its key"),
        (&cert, "junk".into(), "key is unreadable"),
        (&cert, String::new(), "key is empty"),
        ("junk", key(&own, Encoding::Pkcs8), "cert is unreadable"),
        ("\n", key(&own, Encoding::Pkcs8), "cert is empty"),
        ("", String::new(), "the Secret is empty"),
    ] {
        let defect = Pair::from_pem(("cert", cert.as_bytes()), ("key", key.as_bytes())).err();
        let message = defect.map(|defect| defect.to_string()).unwrap_or_default();
        assert!(message.starts_with(expected) && message.is_empty() == expected.is_empty(), "{message}");
    }
}
