//! Mistakes in values fail at `helm template`, in the user's words, and what is right arrives as it was written.

use crate::support::{
    Value, Workspace,
    helm::{self, CHARTS, Helm, Job},
    manifests::crd,
};

const RENDER: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "defs/*")) }}"#;

#[test]
fn a_mistake_in_the_plan_is_named_with_its_place() {
    let workspace = Workspace::new("mistakes-plan");
    helm::parent(&workspace, "parent", &[("templates/plan.yaml", RENDER), ("defs/crd.yaml", &crd(""))]);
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
        (leaf("inject: [deploy/a]"), r#"plan.certificates[0].inject[0] is "deploy/a", whose kind is not allowed"#),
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
        workspace.file("values.yaml", &format!("plan: {{{plan}}}"));
        Helm::V4.run(&workspace, "template parent -f values.yaml").exits(1).says(expected).never_says("executing");
    }
    for helm in Helm::BOTH {
        let template =
            |values: &str| helm.run(&workspace, &format!("template {CHARTS}/hookwright --set {values}")).exits(1);
        template("plan.certificate[0].secret=a").says("'certificate' not allowed");
        template("plan.certificates[0].inject=crd/a").says("/plan/certificates/0/inject': got string, want array");
        template("plan.crds.paths={definitions}").says("got no files").never_says("rbac.kinds");
    }
}

#[test]
fn the_chart_refuses_a_target_whose_kind_only_it_can_see_to_be_ambiguous_or_cluster_wide() {
    let workspace = Workspace::new("mistakes-kinds");
    helm::parent(
        &workspace,
        "parent",
        &[("templates/plan.yaml", RENDER), ("defs/crd.yaml", &crd("").replace("Widget", "Node"))],
    );
    let kinds = "hookwright: {rbac: {kinds: [{group: b.example, kind: Pool, resource: pools, namespaced: false}]}}";
    for (entry, refusal) in [
        ("node/a", "could mean nodes. or widgets."),
        ("{target: pools, all: true, namespace: a}", "would not narrow"),
        ("node./a", ""),
        ("{target: pools, all: true, namespace: '*'}", ""),
    ] {
        workspace.file(
            "values.yaml",
            &format!("{kinds}\nplan: {{crds: {{paths: [defs]}}, stages: [{{delete: [{entry}]}}]}}"),
        );
        Helm::V4.run(&workspace, "template parent -f values.yaml").exits(i32::from(!refusal.is_empty())).says(refusal);
    }
}

#[test]
fn a_wrong_call_says_how_to_call_it_and_a_dependency_that_is_off_renders_nothing() {
    let workspace = Workspace::new("mistakes-call");
    let values = "plan: {crds: {paths: [defs]}, stages: [{wait: [widget/a]}]}";
    helm::parent(&workspace, "parent", &[("values.yaml", values), ("defs/crd.yaml", &crd(""))]);
    for (from, to, expected) in [
        (".Subcharts.hookwright", ".", "needs hookwright's own context"),
        (".Subcharts.hookwright", ".Subcharts.other", "needs hookwright's own context"),
        (".Subcharts.hookwright", ".Values.hookwright", "needs hookwright's own context"),
        (r#""files""#, r#""file""#, r#"but got "file""#),
        ("defs/*", "def/*", "see that the glob matches"),
        (r#"(.Files.Glob "defs/*")"#, r#""defs/*""#, "files must be a map"),
    ] {
        workspace.file("parent/templates/plan.yaml", &RENDER.replace(from, to));
        Helm::V3
            .run(&workspace, "template parent")
            .exits(1)
            .says(expected)
            .never_says("executing")
            .never_says("rbac.kinds");
    }

    let documented = helm::snippet("docs/maintainers.md", "# shop/templates/plan.yaml");
    workspace
        .file("parent/templates/plan.yaml", &format!(r#"{documented}{{{{ define "shop.fullname" }}}}a{{{{ end }}}}"#));
    let dependency = "{name: hookwright, version: '*', condition: hookwright.enabled}";
    workspace.file(
        "parent/Chart.yaml",
        &format!("{{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    for helm in Helm::BOTH {
        assert_eq!(Job::all(&helm.template(&workspace, "parent")).len(), 2);
        assert_eq!(helm.template(&workspace, "parent --set hookwright.enabled=false"), [Value::Null; 0]);
    }
}
