//! What the chart does to a plan before any Job sees it: it merges the user's plan in, and takes the given values out.

use crate::support::{
    Value, Workspace, documents, encoded,
    helm::{self, CHARTS, Helm, Job},
    json,
};

const PARENT: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (include "plan" . | fromYaml)) }}
{{- define "plan" }}
certificates: [{secret: a, service: a}, {secret: a, namespace: other, service: b}]
secrets: [{secret: db, keys: {password: {random: 8, given: "{{ .Values.password }}"}}}]
stages: [{wait: [secret/first]}]
{{- end }}"#;

fn parent(name: &str) -> Workspace {
    let workspace = Workspace::new(name);
    helm::parent(&workspace, "app", &[("templates/plan.yaml", PARENT)]);
    workspace
}

fn plan_of(workspace: &Workspace, manifests: &[Value]) -> Value {
    assert_eq!(Job::all(manifests).iter().map(Job::phase).collect::<Vec<_>>(), ["pre", "pre", "post", "post"]);
    documents(&helm::rendered_plan(workspace, manifests)).remove(0)
}

#[test]
fn the_users_plan_is_merged_over_the_parents() {
    let workspace = parent("merge");
    for helm in Helm::BOTH {
        workspace.file(
            "values.yaml",
            "hookwright: {plan: {certificates: [{secret: a, namespace: $NS, rotation: '1', duration: 9d}]}}",
        );
        let plan = plan_of(&workspace, &helm.template(&workspace, "app -f values.yaml"));
        let adjusted =
            json!({"secret": "a", "namespace": workspace.namespace, "service": "a", "rotation": "1", "duration": "9d"});
        assert_eq!(plan["certificates"], json!([adjusted, {"secret": "a", "namespace": "other", "service": "b"}]));

        let users = "{secrets: [{secret: db, keys: {id: {uuid: {}}}}], certificates: [{secret: b, service: b}], stages: [{wait: [secret/second]}]}";
        workspace.file("values.yaml", &format!("hookwright: {{plan: {users}}}"));
        helm.run(&workspace, "template app -f values.yaml").exits(1).says("mergePlan: true");
        let plan =
            plan_of(&workspace, &helm.template(&workspace, "app -f values.yaml --set hookwright.mergePlan=true"));
        assert_eq!(
            plan["secrets"],
            json!([{"secret": "db", "keys": {"id": {"uuid": {}}, "password": {"random": 8, "given": ""}}}])
        );
        assert_eq!(plan["stages"], json!([{"wait": ["secret/first"]}, {"wait": ["secret/second"]}]));
        assert_eq!(plan["certificates"][2]["secret"], "b");
    }
}

#[test]
fn a_given_value_is_rendered_only_into_secrets_and_never_quoted() {
    let workspace = parent("given");
    let password = "hunter22 é ${x} {{ .Values.a }}";
    workspace.file(
        "values.yaml",
        &json!({"password": password, "hookwright": {"jobs": {"renew": {"enabled": true, "check": true}}}}).to_string(),
    );
    let manifests = Helm::V4.template(&workspace, "app -f values.yaml");
    let has_it =
        |manifest: &&Value| ["hunter22", &encoded(password)].iter().any(|form| manifest.to_string().contains(form));
    assert_eq!(
        manifests.iter().filter(has_it).map(|manifest| &manifest["kind"]).collect::<Vec<_>>(),
        ["Secret", "Secret"]
    );
    for job in Job::all(&manifests) {
        workspace.hookwright("validate", &job.mount(&workspace)).ok().never_says("hunter22");
    }

    for (key, expected) in [
        ("{given: 22334455}", "must be text"),
        ("{given: [hunter22]}", "must be text"),
        ("{given: '%!s(<nil>)'}", "a value that is not set"),
        ("{given: hunter22, randm: 8}", "randm"),
    ] {
        workspace.file("values.yaml", &format!("plan: {{secrets: [{{secret: a, keys: {{a: {key}}}}}]}}"));
        let refusal = Helm::V4.run(&workspace, &format!("template {CHARTS}/hookwright -f values.yaml")).exits(1);
        refusal.says(expected).never_says("hunter22").never_says("22334455");
    }
}
