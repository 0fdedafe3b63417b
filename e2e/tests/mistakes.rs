//! Mistakes in values fail at `helm template`, in the user's words, and what is right arrives as it was written.

use crate::support::{
    Value, World,
    fixtures::{config_map, crd},
    helm::{self, CHARTS, Helm, Job},
    json, text,
};

const RENDER: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "defs/*")) }}"#;

#[test]
#[ignore = "needs the test cluster"]
fn a_mistake_in_the_plan_is_named_with_its_place() {
    let world = World::new("mistakes-plan");
    helm::parent(&world, "parent", &[("templates/plan.yaml", RENDER), ("defs/crd.yaml", &crd(""))]);
    let leaf = |more: &str| format!("certificates: [{{secret: a, service: a, {more}}}]");
    for (plan, expected) in [
        (
            "certificate: [a]".into(),
            r#"plan has the unknown key "certificate"; the nearest known key is "certificates""#,
        ),
        (
            "stages: [{aply: [a]}]".into(),
            r#"plan.stages[0] has the unknown key "aply"; the nearest known key is "apply""#,
        ),
        (leaf("inject: crd/a"), "plan.certificates[0].inject must be a list, but is text"),
        (leaf("inject: [deploy/a]"), r#"plan.certificates[0].inject[0] is "deploy/a", which is not of a kind"#),
        (leaf("inject: [{target: '', namespace: a}]"), "plan.certificates[0].inject[0].target is missing or empty"),
        (leaf("duration: 3 months"), "write a duration such as"),
        (leaf("isCA: 'yes'"), "plan.certificates[0].isCA must be true or false"),
        ("certificates: [{secret: '', service: a}]".into(), "plan.certificates[0].secret is missing or empty"),
        ("createNamespaces: [{name: '', labels: {a: b}}]".into(), "plan.createNamespaces[0].name is missing or empty"),
        ("stages: [{wait: [secret/]}]".into(), "with neither part empty"),
        ("stages: [{apply: [{apiVersion: v1, kind: Secret, metadata: {name: ''}}]}]".into(), "has no metadata.name"),
        ("stages: [{wait: [deploymnet/a]}]".into(), r#"If you meant "deployment", correct it"#),
        (
            "crds: {paths: [definitions]}".into(),
            "no manifest among the files given to hookwright.render is at that path. They are: defs/crd.yaml",
        ),
        ("crds: {onUnsafe: maybe}".into(), "must be one of: refuse, keep, apply"),
    ] {
        world.file("values.yaml", &format!("plan: {{{plan}}}"));
        Helm::V4.run(&world, "template parent -f values.yaml").exits(1).says(expected).never_says("executing");
    }
    for helm in Helm::BOTH {
        let template =
            |values: &str| helm.run(&world, &format!("template {CHARTS}/hookwright --set {values}")).exits(1);
        template("plan.certificate[0].secret=a").says("'certificate' not allowed");
        template("plan.certificates[0].inject=crd/a").says("/plan/certificates/0/inject': got string, want array");
        template("plan.crds.paths={definitions}").says("got no files").never_says("rbac.kinds");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wrong_call_says_how_to_call_it_and_a_dependency_that_is_off_renders_nothing() {
    let world = World::new("mistakes-call");
    let values = "plan: {crds: {paths: [defs]}, stages: [{wait: [widget/a]}]}";
    helm::parent(&world, "parent", &[("values.yaml", values), ("defs/crd.yaml", &crd(""))]);
    for (from, to, expected) in [
        (".Subcharts.hookwright", ".", "needs hookwright's own context"),
        (".Subcharts.hookwright", ".Subcharts.other", "needs hookwright's own context"),
        (".Subcharts.hookwright", ".Values.hookwright", "needs hookwright's own context"),
        (r#""files""#, r#""file""#, r#"but got "file""#),
        ("defs/*", "def/*", "see that the glob matches"),
        (r#"(.Files.Glob "defs/*")"#, r#""defs/*""#, "files must be a map"),
    ] {
        world.file("parent/templates/plan.yaml", &RENDER.replace(from, to));
        Helm::V3
            .run(&world, "template parent")
            .exits(1)
            .says(expected)
            .never_says("executing")
            .never_says("rbac.kinds");
    }

    let documented = helm::snippet("docs/chart.md", "{{- if .Subcharts");
    world.file(
        "parent/templates/plan.yaml",
        &format!(r#"{documented}{{{{ define "my.plan" }}}}crds: {{embedded: true}}{{{{ end }}}}"#),
    );
    let dependency = "{name: hookwright, version: '*', condition: hookwright.enabled}";
    world.file(
        "parent/Chart.yaml",
        &format!("{{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    for helm in Helm::BOTH {
        assert_eq!(Job::all(&helm.template(&world, "parent")).len(), 2);
        assert_eq!(helm.template(&world, "parent --set hookwright.enabled=false"), [Value::Null; 0]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn every_value_reaches_the_cluster_as_it_was_written_and_a_secrets_only_through_a_secret() {
    let world = World::new("mistakes-values");
    let awkward = [
        "4821e903",
        "1e3",
        "0644",
        "1_000",
        "yEs",
        "no",
        "~",
        "=",
        "<<",
        "a: b #c",
        " a\n\n b ",
        "<&>",
        "\u{85}\u{7f}\u{2028}\u{feff}😀",
    ];
    let data: Value = awkward.iter().enumerate().map(|(index, value)| (format!("k{index}"), json!(value))).collect();
    let object =
        |kind, name, key: &str, data| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, key: data});
    let secret = |name| object("Secret", name, "stringData", json!({"password": "plain-words"}));
    let apply = json!([object("ConfigMap", "a", "data", data.clone()), secret("inline"), {"kind": "List", "items": [secret("listed")]}, "defs"]);
    let values = json!({
        "plan": {"name": "app", "certificates": [{"secret": "ca", "isCA": true}], "stages": [{"apply": apply}]},
        "hookwright": {"jobs": {"renew": {"enabled": true}}, "podAnnotations": {"commit": "4821e903"}},
    });
    let escaped = ['\u{85}', '\u{7f}', '\u{2028}', '\u{feff}']
        .iter()
        .fold(values.to_string(), |it, c| it.replace(*c, &format!("\\u{:04x}", u32::from(*c))));
    let in_file = format!("{}\n---\n{}", config_map("b"), secret("filed"));
    let files = [
        ("templates/plan.yaml", RENDER),
        ("values.yaml", &escaped),
        ("defs/both.yaml", &in_file),
        ("defs/unused.txt", "plain-words"),
    ];
    helm::parent(&world, "parent", &files);

    let manifests = Helm::V4.template(&world, "app parent");
    for manifest in manifests.iter().filter(|it| it["kind"] != "Secret") {
        assert!(!manifest.to_string().contains("plain-words"), "{} has the value", manifest["metadata"]["name"]);
    }
    let jobs = Job::all(&manifests);
    assert!(!jobs.iter().find(|job| job.phase() == "renew").unwrap().pod.to_string().contains("secret"));

    Helm::V3.run(&world, "install app parent").ok();
    assert_eq!(world.get("configmaps/a")["data"], data);
    assert!(["inline", "listed", "filed"].iter().all(|name| world.secret(name, "password") == "plain-words"));

    let checksum = || {
        text(&world.get("configmaps/app-hookwright-plan")["metadata"]["annotations"]["hookwright/checksum"]).to_owned()
    };
    let before = checksum();
    world.file("parent/values.yaml", &escaped.replace("plain-words", "other-words"));
    Helm::V3.run(&world, "upgrade app parent").ok();
    assert!(checksum() != before && world.secret("inline", "password") == "other-words");
}
