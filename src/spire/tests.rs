use serde_json::{Value, json};

use crate::{k8s::Fields, plan::tests::parse};

fn check(kind: &str, mut spec: Value, changes: &Value) -> Result<(), String> {
    json_patch::merge(&mut spec, changes);
    let object =
        json!({"apiVersion": "spire.spiffe.io/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    parse(&format!("{:#}", json!({"stages": [{"apply": [object]}]}))).map(drop)
}

fn check_id(changes: &Value) -> Result<(), String> {
    check("ClusterSPIFFEID", json!({"spiffeIDTemplate": "spiffe://example.org/a"}), changes)
}

#[test]
fn each_sample_gets_the_verdict_that_spire_gives_it() {
    let entry = json!({"spiffeID": "spiffe://example.org/a", "parentID": "spiffe://example.org/node", "selectors": ["k8s:ns:a"]});
    for sample in serde_saphyr::from_str::<Vec<Value>>(include_str!("samples.yaml")).unwrap() {
        let verdict = match sample.get("id") {
            Some(changes) => check_id(changes),
            None => check("ClusterStaticEntry", entry.clone(), &sample["entry"]),
        };
        match sample["refused"].text() {
            "" => assert_eq!(verdict, Ok(()), "{sample}"),
            expected => {
                let message = verdict.expect_err(&sample.to_string());
                assert!(message.starts_with("plan.yaml:") && message.contains(expected), "{sample}: {message}");
            }
        }
    }
}

#[test]
fn what_the_webhook_denies_in_spires_own_words_is_left_to_it() {
    for template in ["", "spiffe://{{ .TrustDomain", &format!("spiffe://td/{{{{ {} }}}}", "(".repeat(100_000))] {
        assert_eq!(check_id(&json!({"spiffeIDTemplate": template})), Ok(()));
    }
}

#[test]
fn mistakes_that_come_from_helm_or_would_stop_the_controller_are_refused() {
    for (spec, expected) in [
        (json!({"spiffeIDTemplate": "spiffe://td/{{ }}"}), "an empty {{ }}"),
        (json!({"spiffeIDTemplate": "spiffe://{{ .Values.domain }}/a"}), "unrendered Helm expression"),
        (json!({"ttl": "1d"}), "cannot parse \"1d\""),
        (json!({"jwtTtl": 300}), "cannot parse 300"),
        (json!({"hint": "a".repeat(1025)}), "at most 1024 bytes"),
    ] {
        let message = check_id(&spec).expect_err(expected);
        assert!(message.starts_with("plan.yaml:") && message.contains(expected), "{message}");
    }
}
