use proptest::prelude::*;
use serde_json::json;

use super::{
    certificate::CertificateRole,
    load,
    load::{Plan, embedded_only, json_schema, wait_targets},
};
use crate::{
    failure::Class,
    input::{Folder, Source},
    k8s::Namespace,
};

pub fn parse(text: &str) -> Result<Plan, String> {
    let loaded =
        Source::read("plan.yaml", text.as_bytes()).and_then(|it| load(&it, &Folder::current(), Namespace::default()));
    loaded.map_err(|failure| {
        assert_eq!(failure.class, Class::Usage);
        failure.to_string()
    })
}

fn target(text: &str) -> Result<String, String> {
    wait_targets(&[text.into()], Namespace::default()).map(|waits| waits[0].to_string()).map_err(|it| it.to_string())
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let leaf = |more: &str| format!("certificates:\n  - secret: a\n    service: a\n    {more}\n");
    let applying = |manifest: &str| format!("stages:\n  - apply:\n      - {manifest}\n");
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
    let cases = [
        (String::new(), "plan.yaml: the plan is empty"),
        ("name: a\ncrds: {embedded: false}\nstages: [{}]".into(), "plan.yaml: the plan is empty"),
        ("- 1".into(), "plan.yaml:1: the document must be a map, but is a list"),
        ("- wait: [cm/a]".into(), "plan.yaml:1: the document must be a map, but is a list"),
        ("version: 2".into(), "plan.yaml:1: this build reads plans of version 1"),
        (
            "name: a\ncertificate: [a]".into(),
            "plan.yaml:2: unknown key `certificate`; the nearest known key is `certificates`",
        ),
        ("name: a\ncertificate: []".into(), "plan.yaml:2: unknown key `certificate`"),
        ("\nprune: true".into(), "plan.yaml:2: prune needs the plan to have a name"),
        ("name: a\n---\nname: b".into(), "plan.yaml:3: a second document"),
        (map.into(), "plan.yaml:1: this is a Kubernetes manifest, not a plan"),
        ("crds:\n  paths:\n    - null\n    - absent".into(), "plan.yaml:4: cannot read absent: No such file"),
        ("crds:\n  onUnsafe: maybe".into(), "plan.yaml:2: crds.onUnsafe: unknown value `maybe`"),
        (
            "crds:\n  embedded: true\n  patches:\n    a.b: {}".into(),
            "plan.yaml:4: there is a patch for a.b, but no such CRD",
        ),
        ("createNamespaces:\n  - no".into(), "plan.yaml:2: createNamespaces[0] must be a string"),
        ("namespace: '{{ .Release.Namespace }}'".into(), "plan.yaml:1: this line has an unrendered Helm expression"),
        (leaf("duration: 3 months"), "plan.yaml:4: certificates[0].duration: `3 months` is not a duration"),
        (leaf("renewBefore: 4000d"), "plan.yaml:4: every run would renew"),
        (leaf("dnsNames: [a.example:443]"), "plan.yaml:4: `a.example:443` is not a DNS name"),
        (leaf("privateKey: {algorithm: RSA, size: 1024}"), "plan.yaml:4: 1024 is not a key size"),
        (leaf("inject: [{target: cm/a, kye: b}]"), "plan.yaml:4: unknown key `kye`; the nearest known key is `key`"),
        (leaf("inject: [deploy/a]"), "plan.yaml:4: a CA cannot be injected into deployment"),
        (leaf("restart: [svc/a]"), "plan.yaml:4: service/a -n default cannot be restarted"),
        (leaf("issuer: a"), "plan.yaml:4: the issuer a is not a CA"),
        (leaf("keys: {ca: tls.crt}"), "plan.yaml:4: ca, cert and key must be three different keys"),
        (
            leaf("inject: [apiservice/a]")
                + &applying("{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: a}}"),
            "plan.yaml:4: apiservice.apiregistration.k8s.io/a is awaited before the stage that applies it",
        ),
        ("certificates:\n  - secret: a".into(), "plan.yaml:2: this leaf has no name"),
        (
            "certificates:\n  - {secret: a, isCA: true, issuer: b}\n  - {secret: b, isCA: true, issuer: a}".into(),
            "plan.yaml:2: issuer cycle: a is issued by b is issued by a",
        ),
        ("stages:\n  - wait: [web]".into(), "plan.yaml:2: `web` is not a target"),
        (
            "stages:\n  - wait:\n      - target: job/a\n        keys: [a]".into(),
            "plan.yaml:4: `keys` has no effect on job",
        ),
        (applying(&format!("{map}\n      - {map}")), "plan.yaml:4: configmap/a -n default is in the plan twice"),
        (applying("{apiVersion: v1, kind: ConfigMap}"), "plan.yaml:3: the document: missing key `metadata`"),
        (applying(&map.replace("name: a", "name: ../a")), "plan.yaml:3: metadata.name: `../a` is not a valid name"),
        (
            applying(&map.replace("name: a", "name: a, labels: {v: 1.2}")),
            "plan.yaml:3: metadata.labels.v must be a string",
        ),
        (
            applying(&map.replace("ConfigMap", "configmap")),
            "plan.yaml:3: `configmap` is not a kind. What to do: write ConfigMap",
        ),
    ];
    for (plan, expected) in cases {
        let message = parse(&plan).err().unwrap_or_else(|| panic!("accepted: {plan}"));
        assert!(message.starts_with(expected), "{plan}\n=> {message}");
    }
}

#[test]
fn what_helm_leaves_for_an_unset_value_is_absent() {
    let plan = parse(
        "{name: '', namespace: null, prune: null, createNamespaces: [], crds: {paths: [''], patches: [], onUnsafe: ''},
          certificates: [null, {secret: a, service: a, issuer: '', duration: '', privateKey: {}, keys: {ca: ''}, inject: [null], rotation: 2027}],
          stages: [{apply: {}}, {wait: null, apply: ['', null, {}, {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: '', labels: null}, data: {a: '', b: null}}]}]}",
    )
    .unwrap();
    assert!(plan.inventory.is_none() && plan.crds.is_empty());
    assert_eq!(plan.certificates[1].managed().unwrap().rotation.as_deref(), Some("2027"));
    let bodies: Vec<_> = plan.manifests().map(|manifest| manifest.body.value()).collect();
    assert_eq!(
        bodies,
        [json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": ""}})]
    );
}

#[test]
fn each_guard_on_a_stage_names_its_cause() {
    for (stage, expected) in [
        ("delete: [cm]", "it has no name, no `selector` and no `all`"),
        ("delete: [cm/]", "is not a valid name"),
        ("delete: [{target: cm, selector: ''}]", "selector"),
        ("delete: [{target: cm, selector: 'app='}]", "is not a label test"),
        ("delete: [{target: cm, all: false}]", "it has no name"),
        ("delete: [{target: cm/a, selector: a=b}]", "exactly one"),
        ("refuse: [{target: cm, selector: a=b, all: true}]", "exactly one"),
        ("delete: [{target: cm, all: true, where: null}]", "where"),
        ("delete: [{target: cm, all: true, where: []}]", "where"),
        ("delete: [{target: cm, all: true, where: {field: .a}}]", "says nothing of the field"),
        ("delete: [{target: cm, all: true, where: {field: .a, equal: b}}]", "unknown key `equal`"),
        ("delete: [{target: cm, all: true, where: {field: .a, below: soon}}]", "soon"),
        ("delete: [{target: cm, all: true, where: {field: .a, below: 20GB}}]", "is not a version"),
        ("delete: [{target: cm, all: true, where: {field: .a, matches: a, below: null}}]", "`below` is empty"),
        ("delete: [{target: cm, all: true, where: {field: .a, not: ''}}]", "`not` is empty"),
        ("delete: [{target: cm, all: true, where: {field: .a, not: '2.'}}]", "a version with an empty part"),
        ("delete: [{target: cm, all: true, where: {field: .a, not: '.0'}}]", "a version with an empty part"),
        ("delete: [{target: clusterrole, all: true, namespace: a}]", "would not narrow"),
        ("delete: [{target: servicecidr, all: true, namespace: a}]", "would not narrow"),
        ("delete: [{target: cm, all: true, where: {field: .a, equals: ''}}]", "write `empty: true`"),
        ("delete: [{target: cm, all: true, where: {field: .a, matches: '*'}}]", "write `exists: true`"),
        ("delete: [{target: cm, all: true, where: {field: .a, not: '<no value>'}}]", "a value that is not set"),
        ("delete: [{target: cm, all: true, where: {field: .a, not: 'v%!s(<nil>)'}}]", "a value that is not set"),
        (r#"delete: [{target: cm, all: true, where: {field: ".data['']", exists: false}}]"#, "incomplete key"),
        ("phase: '', delete: [cm/a]", "would run at every install"),
        ("delete: [{target: sts/a, cascade: null}]", "`cascade` is empty"),
        ("patch: [{target: secret/a, merge: {data: null}}]", "would remove all"),
        ("patch: [{target: cm/a, merge: {data: {'': a}}}]", "a value that is not set"),
        ("patch: [{target: cm/a, remove: [.metadata.finalizers]}]", "only labels"),
        ("patch: [{target: cm/a, remove: ['.spec.ports[0]']}]", "cannot go through a list"),
        ("phase: post, delete: [{target: ns/default, withData: true}]", "the plan itself creates secret/"),
        ("delete: [{target: pvc/a, withData: true}]", "phase"),
        ("delete: [secret/theirs]", "a text of the plan refers to"),
        ("patch: [{target: cm/a, merge: {metadata: {labels: null}}}]", "would remove all"),
        ("patch: [{target: cm/a, merge: {status: {a: b}}}]", "at its top"),
        ("delete: [crd/a.b.c]", "withData"),
        ("delete: [ns/a]", "withData"),
        ("delete: [{target: pvc, all: true}]", "withData"),
        ("delete: [secret/tls-ca]", "only an uninstall stage may delete it"),
        ("delete: [secret/own]", "only an uninstall stage may delete it"),
        ("patch: [cm/a]", "changes nothing"),
        ("patch: [{target: cm/a, removeFinalizers: [a.b/c]}]", "only at uninstall"),
        ("phase: cleanup, patch: [{target: pvc/a, removeFinalizers: [kubernetes.io/pvc-protection]}]", "own finalizer"),
        ("phase: cleanup, patch: [{target: cm/a, removeFinalizers: [foregroundDeletion]}]", "own finalizer"),
        ("phase: cleanup, patch: [{target: cm/a, removeFinalizers: ['*']}]", "not a finalizer's name"),
        ("patch: [{target: cm/a, merge: {metadata: {finalizers: null}}}]", "only labels"),
        ("patch: [{target: cm/a, merge: {metadata: {$patch: replace}}}]", "only labels"),
        ("patch: [{target: cm/a, merge: {$patch: replace}}]", "at its top"),
        (
            "phase: pre, apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]",
            "only for a stage of phase post",
        ),
        ("giveUpAfter: 0s, wait: [cm/a]", "before it began"),
        ("wait: ['tcp://db']", "tcp://HOST:PORT"),
        ("wait: [{target: 'http://a', insecure: true}]", "has no effect"),
    ] {
        let plan = format!(
            "certificates: [{{secret: tls, service: a}}]\nsecrets: [{{secret: own, keys: {{a: {{text: '${{theirs/a}}'}}}}}}]\nstages: [{{{stage}}}]"
        );
        let error = parse(&plan).err().unwrap_or_default();
        assert!(error.starts_with("plan.yaml:3") && error.contains(expected), "{stage}: {error}");
    }
}

#[test]
fn an_entry_that_could_select_the_wrong_objects_is_refused_for_every_verb() {
    for (entry, expected) in [
        ("target: cm/a, namespace: ''", "`namespace` is empty"),
        ("target: cm/a, namespace: null", "`namespace` is empty"),
        ("target: 'cm/a-*'", "*"),
        ("target: 'sts/*'", "*"),
        ("target: cm/a, where: {field: .a, equals: 4.1}", "quotes"),
        ("target: cm/a, where: {field: .a, below: 4.1}", "quotes"),
        ("target: cm/a, where: {field: .a, not: 0.5}", "quotes"),
        ("target: cm/a, failClosed: true", "unknown key `failClosed`"),
    ] {
        for (verb, rest) in [("refuse", ""), ("wait", ""), ("delete", ""), ("patch", ", merge: {data: {a: b}}")] {
            let error = parse(&format!("stages: [{{{verb}: [{{{entry}{rest}}}]}}]")).err().unwrap_or_default();
            assert!(error.starts_with("plan.yaml:1") && error.contains(expected), "{verb} {entry}: {error}");
        }
    }
    parse("stages: [{delete: ['clusterrole/a*', {target: cm/a, where: {field: .a, equals: '4.10'}}]}]").unwrap();
}

#[test]
fn a_list_is_never_taken_for_a_map() {
    for (plan, place) in [
        ("crds: [true]", "crds"),
        ("certificates: [[a, b]]", "certificates[0]"),
        ("certificates: [{secret: a, service: a, privateKey: [RSA]}]", "privateKey"),
        ("stages: [[pre]]", "stages[0]"),
    ] {
        let error = parse(plan).err().unwrap_or_default();
        assert!(error.contains(&format!("{place} must be a map, but is a list")), "{plan}: {error}");
    }
}

#[test]
fn each_mistake_in_a_secret_names_its_cause() {
    for (keys, expected) in [
        ("a: {}", "exactly one of"),
        ("secret: {text: null}, a: {random: 8}", "exactly one of"),
        ("labels: null, a: {random: 8}", "exactly one of"),
        ("a: {random: 0}", "not a length"),
        ("a: {random: 8, text: b}", "exactly one of"),
        ("a: {publicKey: b}, b: {random: 8}", "not a privateKey"),
        ("a: {privateKey: {algorithm: Ed25519, encoding: PKCS1}}", "Ed25519"),
        ("a: {text: '${b}'}", "not among these keys"),
        ("a: {text: '${b}'}, b: {text: '${a}'}", "refers to itself"),
        ("a: {text: 'hunter2 ${b'}", "${"),
        ("a: {text: '${b|hex}'}, b: {random: 8}", "base64"),
    ] {
        let error = parse(&format!("secrets: [{{secret: s, keys: {{{keys}}}}}]")).err().unwrap_or_default();
        assert!(error.starts_with("plan.yaml:1") && error.contains(expected), "{keys}: {error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_secrets_key_may_have_any_name_and_the_default_private_key() {
    let keys = "secret: {privateKey: {}}, apply: {random: 8, text: ''}, target: {text: a}, where: {text: b}";
    let plan = parse(&format!("secrets: [{{secret: s, keys: {{{keys}}}}}]")).unwrap();
    let names: Vec<_> = plan.secrets[0].keys.iter().map(|key| &*key.name).collect();
    assert_eq!(names, ["apply", "secret", "target", "where"]);
}

#[test]
fn issuers_come_first_and_only_an_implied_one_is_made() {
    let plan = parse(
        "certificates: [{secret: leaf, issuer: mid, service: a}, {secret: mid, isCA: true, issuer: theirs}, {secret: own, service: a}]",
    );
    let certificates = plan.unwrap().certificates;
    let shape: Vec<_> = certificates
        .iter()
        .map(|it| (&*it.secret.name, it.issuer(), matches!(it.role, CertificateRole::Borrowed)))
        .collect();
    let expected = [
        ("theirs", None, true),
        ("mid", Some(0), false),
        ("leaf", Some(1), false),
        ("own-ca", None, false),
        ("own", Some(3), false),
    ];
    assert_eq!(shape, expected);
}

#[test]
fn targets_are_spelt_as_in_kubectl() {
    for spelling in [
        "deploy/a",
        "Deployment/a",
        "deployments/a",
        "deployment.apps/a",
        "deployments.v1.apps/a",
        "{target: deploy/a}",
    ] {
        assert_eq!(target(spelling).unwrap(), "deployment.apps/a -n default");
    }
    for url in ["http://A\u{e9}/", "https://a@%C3%A9A", "file://+betA\u{fffd}"] {
        assert!(target(url).unwrap_err().contains("invalid URL"), "{url}");
    }
    assert_eq!(target("services.v1./a").unwrap(), "service/a -n default");
    assert_eq!(target("service.serving.knative.dev/a").unwrap(), "service.serving.knative.dev/a");
    assert_eq!(target("https://user:password@a.example/b?token=c").unwrap(), "https://a.example/b");
}

#[test]
fn the_schema_has_the_plans_keys_and_no_others() {
    let schema = json_schema();
    assert_eq!(schema["additionalProperties"], false);
    assert!(schema["definitions"]["CertificateEntry"]["properties"]["isCA"].is_object());
}

#[test]
fn the_default_plan_has_spires_three_crds() {
    let plan = embedded_only(Namespace::default()).unwrap();
    let kinds: Vec<_> = plan.crds.iter().map(|crd| &crd.defines.resource.kind).collect();
    assert_eq!(kinds, ["ClusterFederatedTrustDomain", "ClusterSPIFFEID", "ClusterStaticEntry"]);
}

fn plan_like() -> impl Strategy<Value = serde_json::Value> {
    let keys = "(name|crds|embedded|patches|certificates|secret|isCA|issuer|service|inject|target|stages|wait|apply|probe|keys|kind|metadata|apiVersion|items)";
    let scalar = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Into::into),
        any::<i8>().prop_map(Into::into),
        "(a|b|v1|List|svc/a|crd/a|validatingwebhookconfiguration/a|.{0,4})".prop_map(Into::into)
    ];
    scalar.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Into::into),
            prop::collection::btree_map(keys, inner, 0..4).prop_map(|map| map.into_iter().collect())
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn any_tree_is_a_plan_or_a_refusal_that_names_the_file(key in "(crds|certificates|stages)", value in plan_like()) {
        if let Err(message) = parse(&format!("{:#}", json!({key: value}))) {
            prop_assert!(message.starts_with("plan.yaml"), "{message}");
        }
    }

    #[test]
    fn a_target_that_parses_prints_as_the_same_target(kind in "(cm|sts|CRD|[a-z.]{0,6})", name in "[a-z./%: -]{0,5}") {
        if let Ok(printed) = target(&format!("{kind}/{name}")) {
            let printed = printed.trim_end_matches(" -n default");
            prop_assert!(printed.split_once('/').unwrap().1 == name && !name.contains(['/', '%']) && name != "..");
            let again = target(printed).unwrap();
            prop_assert_eq!(again.trim_end_matches(" -n default"), printed);
        }
    }
}

#[test]
fn a_name_that_could_mean_two_kinds_is_refused_wherever_the_plan_defines_the_second() {
    let names = "{kind: Node, plural: nodes, shortNames: [ds, lhn]}";
    let definition = format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: nodes.a.example}}, \
         spec: {{group: a.example, scope: Namespaced, names: {names}, versions: [{{name: v1, served: true, storage: true}}]}}}}"
    );
    for verb in ["refuse", "wait", "delete"] {
        let plan =
            |kind| parse(&format!("stages: [{{phase: pre, {verb}: [{kind}/a]}}, {{apply: [{definition}]}}]")).err();
        for kind in ["nodes", "Node", "ds"] {
            assert!(
                plan(kind).is_some_and(|error| error.contains("could mean") && error.contains("nodes.a.example")),
                "{verb} {kind}"
            );
        }
        for kind in ["nodes.", "nodes.a.example", "lhn", "ds.apps"] {
            assert_eq!(plan(kind), None, "{verb} {kind}");
        }
    }
}
