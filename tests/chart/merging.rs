//! What the chart does to a plan before any Job sees it: it lays the user's overrides over it, and takes the secret values out.

use crate::support::{
    Value, Workspace, documents, encoded,
    helm::{self, CHARTS, Helm, Job},
    json, text, values,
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
fn overrides_change_the_parents_plan_and_every_other_spelling_fails_with_the_right_one() {
    let workspace = parent("overrides");
    let overrides =
        "{certificates: {a: {rotation: '1'}}, secrets: {db: {keys: {password: {replace: true}, id: {uuid: {}}}}},
        crds: {onUnsafe: keep}, stages: [{wait: [secret/second]}]}";
    for helm in Helm::BOTH {
        workspace.file(
            "values.yaml",
            &format!("hookwright: {{overrides: {overrides}, jobs: {{renew: {{enabled: false}}}}}}"),
        );
        let plan = plan_of(&workspace, &helm.template(&workspace, "app -f values.yaml"));
        assert_eq!(plan["certificates"][0], json!({"secret": "a", "service": "a", "rotation": "1"}));
        let keys = json!({"id": {"uuid": {}}, "password": {"random": 8, "given": "", "replace": true}});
        assert_eq!((&plan["secrets"][0]["keys"], &plan["crds"]), (&keys, &json!({"onUnsafe": "keep"})));
        assert_eq!(plan["stages"], json!([{"wait": ["secret/first"]}, {"wait": ["secret/second"]}]));
    }
    let as_override = r#"overrides: {"certificates":{"a":{"rotation":"2"}}}"#;
    for (values, expected) in [
        ("{overrides: {certificates: {b: {rotation: '2'}}}}", "the plan's certificates are: a"),
        ("{overrides: {secrets: {db: {keys: {pasword: {replace: true}}}}}}", "that Secret's keys are: password"),
        ("{overrides: {certificates: {a: {rotatoin: '2'}}}}", "the nearest known key is \"rotation\""),
        ("{plan: {certificates: [{secret: a, rotation: '2'}]}}", as_override),
        ("{mergePlan: true, plan: {certificates: [{secret: a, rotation: '2'}]}}", as_override),
        ("{plan: {secrets: [{secret: db, keys: {a: {given: hunter22}}}]}}", "this chart builds a plan"),
    ] {
        workspace.file("values.yaml", &format!("hookwright: {values}"));
        Helm::V4.run(&workspace, "template app -f values.yaml").exits(1).says(expected).never_says("hunter22");
    }
}

#[test]
fn a_parents_defaults_come_between_hookwrights_and_the_users() {
    let workspace = parent("defaults");
    let defaults = "{image: {registry: parent.example}, hostNetwork: true, tolerations: [{operator: Exists}],
        hooks: false, resources: {limits: {cpu: 1}}}";
    let with = |defaults: &str| {
        let call = format!(r#""values" (fromYaml `{defaults}`) "plan" (include"#);
        workspace.file("app/templates/plan.yaml", &PARENT.replace(r#""plan" (include"#, &call));
    };
    with(defaults);
    for helm in Helm::BOTH {
        let settings = |flags: &str| {
            let manifests = helm.template(&workspace, &format!("app {flags}"));
            let jobs = Job::all(&manifests);
            let (pod, container) = (jobs[0].pod, &jobs[0].pod["containers"][0]);
            json!([
                container["image"],
                pod["hostNetwork"],
                pod["tolerations"],
                container["resources"]["limits"],
                jobs.len()
            ])
        };
        let limits = json!({"cpu": 1, "memory": "128Mi"});
        assert_eq!(settings(""), json!(["parent.example/hookwright:0.1.0", true, [{"operator": "Exists"}], limits, 1]));
        // The user wins even with the values that are hookwright's own defaults.
        let own = "{image: {registry: localhost}, hostNetwork: false, tolerations: [], hooks: true}";
        workspace.file("values.yaml", &format!("hookwright: {own}"));
        assert_eq!(settings("-f values.yaml"), json!(["localhost/hookwright:0.1.0", null, null, limits, 4]));
    }
    with(&defaults.replace("hooks: false, ", ""));
    let tolerations_of_post = |values: &str| {
        workspace.file("values.yaml", &format!("hookwright: {values}"));
        let manifests = Helm::V3.template(&workspace, "app -f values.yaml");
        Job::all(&manifests).iter().find(|job| job.phase() == "post").unwrap().pod["tolerations"].clone()
    };
    // These are among the values that --reuse-values brings from 5dde9dd.
    assert_eq!(tolerations_of_post("{mergePlan: false, tolerations: []}"), json!([{"operator": "Exists"}]));
    with("{jobs: {post: {tolerations: [{key: parents}]}}}");
    assert_eq!(tolerations_of_post("{}"), json!([{"key": "parents"}]));
    assert_eq!(tolerations_of_post("{tolerations: [{key: users}]}"), json!([{"key": "users"}]));
    with("{image: {registy: a}}");
    Helm::V4.run(&workspace, "template app").exits(1).says("values.image has the unknown key");
}

#[test]
fn a_text_is_rendered_only_into_secrets_and_no_digest_is_a_plain_hash_of_it() {
    let workspace = Workspace::new("text");
    let manifests =
        values::render(Helm::V4, &workspace, "plan: {secrets: [{secret: a, keys: {a: {text: hunter22}}}]}", "");
    let hash = workspace.tool("sha256sum", workspace.file("text", "hunter22").to_str().unwrap()).ok().stdout;
    for manifest in manifests.iter().filter(|manifest| manifest["kind"] != "Secret").map(Value::to_string) {
        assert!(
            ["hunter22", &encoded("hunter22"), &format!("{hash:.16}")].iter().all(|form| !manifest.contains(form)),
            "{manifest}"
        );
    }
    let plan = documents(&Job::all(&manifests)[0].mount(&workspace)).remove(0);
    let path = workspace.folder.path().join(text(&plan["secrets"][0]["keys"]["a"]["text"]["file"]));
    assert_eq!(std::fs::read_to_string(path).unwrap(), "hunter22");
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
