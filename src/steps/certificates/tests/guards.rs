//! What the first round of a run does with a Secret that it finds, where a wrong decision would destroy a key.

use serde_json::{Value, json};

use super::{EPOCH, ca, secret};
use crate::{
    k8s::{Fields, Object, encode_bytes},
    pki::{Pair, Profile, issue},
    plan::tests::parse,
    steps::certificates::{
        observed::{AllowedChanges, DueTargets, Observed, Times},
        rotation::decide,
    },
};

const LEAF: &str = "{secret: s, dnsNames: [a], issuer: root}, {secret: root, isCA: true}";
const CA: &str = "{secret: s, isCA: true}";

/// Runs rounds until one writes the Secret `s` or none has work. Returns the refusal, or the warnings and the result.
fn run(certificates: &str, content: &Value) -> Result<(String, Value), String> {
    let plan = parse(&format!("certificates: [{certificates}]")).unwrap().certificates;
    let at = plan.iter().find(|certificate| *certificate.secret.name == *"s").unwrap().secret.clone();
    let mut objects = std::collections::BTreeMap::from([(at.clone(), Object(content.clone()))]);
    let (mut seen, mut warnings) = (Observed::new(&plan, None, AllowedChanges::Post, DueTargets::All), String::new());
    for _ in 0..5 {
        for object in seen.read_order().into_iter().flatten() {
            seen.record_object(&object, objects.get(&object), EPOCH);
        }
        let round = decide(&seen, Times { started: EPOCH, now: EPOCH }).map_err(|refusal| refusal.to_string())?;
        warnings.extend(round.notes.warnings.iter().map(|(_, _, warning)| warning.as_str()));
        warnings.extend(round.notes.shortfalls.iter().map(ToString::to_string));
        for change in round.changes {
            let (object, write, _) = change.prepare(&seen, EPOCH).map_err(|refusal| refusal.to_string())?;
            let written = write.estimate(&object, objects.get(&object));
            objects.insert(object, written);
        }
    }
    Ok((warnings, objects[&at].0.clone()))
}

fn with(mut secret: Value, patch: &Value) -> Value {
    json_patch::merge(&mut secret, patch);
    secret
}

fn issued(issuer: &Pair, is_ca: bool) -> Pair {
    let plan = parse("certificates: [{secret: s, dnsNames: [a]}]").unwrap().certificates;
    let profile = if is_ca { Profile { is_ca, ..Profile::default() } } else { plan.last().unwrap().profile.clone() };
    issue(&profile, "found", Some(issuer), EPOCH).unwrap()
}

#[test]
fn a_secret_that_may_hold_the_only_copy_of_a_cas_key_is_refused() {
    let root = ca("root");
    let (theirs, leaf) = (secret(&root, &root), secret(&issued(&root, false), &root));
    let own = run(CA, &json!({})).unwrap().1;
    let data = |key: &str, value: Value| json!({"data": {key: value}});
    let junk = || encode_bytes("junk");
    for (certificates, content, expected) in [
        (LEAF, theirs.clone(), "it holds a CA and its key"),
        (LEAF, own.clone(), "it holds a CA and its key"),
        (
            LEAF,
            with(theirs.clone(), &data("tls.crt", Value::Null)),
            "it holds a CA's key under one of the plan's `keys`",
        ),
        (LEAF, with(leaf.clone(), &data("ca.crt", junk())), "ca.crt is unreadable"),
        (CA, leaf.clone(), "tls.crt is not a CA certificate"),
        (CA, with(theirs.clone(), &data("tls.key", junk())), "so it is not overwritten"),
        (CA, with(own.clone(), &json!({"data": {"tls.crt": junk(), "ca.crt": junk()}})), "so it is not overwritten"),
        (CA, data("ca.crt", theirs["data"]["ca.crt"].clone()), "but none under tls.crt"),
    ] {
        let refusal = run(certificates, &content).err().unwrap_or_default();
        assert!(refusal.contains(expected), "expected {expected:?} for {certificates}, but got {refusal:?}");
    }

    // None of these holds a CA's key that the write would lose.
    let beside = data("ca.key", theirs["data"]["tls.key"].clone());
    for (certificates, content) in [
        (CA, with(own.clone(), &data("tls.key", junk()))),
        (CA, data("other", junk())),
        (LEAF, with(leaf.clone(), &data("tls.key", junk()))),
        (LEAF, with(with(leaf, &beside), &data("tls.key", junk()))),
        (LEAF, data("ca.crt", theirs["data"]["ca.crt"].clone())),
    ] {
        let (_, after) = run(certificates, &content).unwrap();
        assert_ne!(after["data"], content["data"], "{certificates}");
        assert_eq!(after["data"]["ca.key"], content["data"]["ca.key"]);
    }
    assert_eq!(run(CA, &with(own, &data("ca.crt", junk()))).err(), None);
}

#[test]
fn a_certificate_that_is_marked_as_a_ca_counts_as_a_leaf_only_if_it_is_someone_elses_and_has_the_servers_name() {
    let marked = |name: &str| {
        let plan = parse(&format!(
            "certificates: [{{secret: s, isCA: true, dnsNames: [{name}], usages: [server auth, digital signature]}}]"
        ));
        let pair = issue(&plan.unwrap().certificates[0].profile, "found", None, EPOCH).unwrap();
        secret(&pair, &pair)
    };
    let own =
        run("{secret: s, isCA: true, dnsNames: [a], usages: [server auth, digital signature]}", &json!({})).unwrap().1;
    assert_eq!(run(LEAF, &marked("a")).err(), None);
    for content in [marked("other"), own] {
        assert!(run(LEAF, &content).err().unwrap_or_default().contains("it holds a CA and its key"));
    }
}

#[test]
fn someone_elses_ca_is_replaced_only_when_the_plan_lists_it_and_asks_for_a_rotation() {
    let root = ca("root");
    let (theirs, intermediate) = (secret(&root, &root), secret(&issued(&root, true), &root));
    let managed =
        with(theirs.clone(), &json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": "a"}}}));
    for (certificates, content, warning) in [
        (CA, &theirs, ""),
        (
            "{secret: s, isCA: true, privateKey: {algorithm: RSA}}",
            &theirs,
            "replaces it only when `rotation` gets a new value",
        ),
        (
            "{secret: s, isCA: true, issuer: root}, {secret: root, isCA: true}",
            &theirs,
            "hookwright did not create this CA",
        ),
        (CA, &intermediate, "an issuer outside the plan signed it"),
        (CA, &managed, "cert-manager owns this Secret"),
    ] {
        let (warnings, after) = run(certificates, content).unwrap();
        assert!(warnings.contains(warning) && warnings.is_empty() == warning.is_empty(), "{certificates}: {warnings}");
        assert!(["tls.crt", "tls.key"].iter().all(|key| after["data"][key] == content["data"][key]), "{certificates}");
    }

    let adopted = run("{secret: s, isCA: true, rotation: a}", &theirs).unwrap().1;
    let keys =
        |secret: &Value| secret["data"].entries().map(|(key, value)| (key.clone(), value.clone())).collect::<Vec<_>>();
    assert_ne!(keys(&run("{secret: s, isCA: true, rotation: b}", &adopted).unwrap().1), keys(&theirs));
}
