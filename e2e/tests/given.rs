//! Values from the user beside generated ones, and what follows from a change of either.

use crate::support::{
    Value, World, api, encoded, eventually,
    fixtures::{idle_pod, put_secret, workload},
    helm::{self, Helm},
    items, json,
};

const TEMPLATE: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (include "plan" . | fromYaml)) }}
{{- define "plan" }}
secrets:
  - secret: db
    restart: [deployment/$NS]
    secretTemplate: {labels: {app: shop}}
    keys:
      password: {random: 32, given: "{{ .Values.password }}"}
      admin: {random: 32, given: "{{ .Values.admin }}"}
      hash: {bcrypt: password}
      htpasswd: {text: "admin:${hash}\n"}
{{- end }}"#;

fn marker(world: &World) -> Value {
    world.get("deployments/$NS")["spec"]["template"]["metadata"]["annotations"].clone()
}

#[track_caller]
fn assert_htpasswd_verifies(world: &World, password: &str) {
    world.file("htpasswd", &world.secret("db", "htpasswd"));
    world.tool("htpasswd", &format!("-vb htpasswd admin {password}")).ok();
    world.tool("htpasswd", "-vb htpasswd admin wrong").exits(3);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_given_value_follows_upgrades_and_rollbacks_and_shows_nowhere_but_in_secrets() {
    let world = World::new("given");
    let deployment = workload("Deployment", &idle_pod()).replacen("spec: {", "spec: {replicas: 0, ", 1);
    helm::parent(&world, "app", &[("templates/plan.yaml", TEMPLATE), ("templates/app.yaml", &deployment)]);
    let upgrade = |values: &str| {
        Helm::V4.run(&world, &format!("upgrade --install app app --set hookwright.logLevel=debug,{values}"))
    };
    upgrade("password=hunter-one").ok();
    let generated = world.secret("db", "admin");
    assert_eq!(
        (generated.len(), marker(&world), &world.get("secrets/db")["metadata"]["labels"]["app"]),
        (32, Value::Null, &json!("shop"))
    );

    let rendered = Helm::V4.run(&world, "template app app --set password=hunter-two").ok().stdout;
    let diff = world.hookwright("diff --log-level trace", &rendered).exits(1).says("restarting it").all();
    upgrade("password=hunter-two").ok();
    assert_htpasswd_verifies(&world, "hunter-two");
    let restarted = marker(&world);
    assert!(restarted.is_object());

    upgrade("password=hunter-two,admin=hunter-three").exits(1);
    let logs = world.kubectl("logs -l app.kubernetes.io/name=hookwright --tail -1", "").says("the key admin").all();
    world.kubectl("delete jobs,events --all", "").ok();
    let status = world.hookwright("status", "").exits(1).says("the key admin differs").all();
    upgrade("password=hunter-two,admin=hunter-three").exits(1);
    let visible =
        world.kubectl("get configmaps,events,deployments,jobs,pods,roles -o json", "").says("phase pre failed").all();
    let everything = [diff, logs, status, visible, world.get("secrets/db")["metadata"].to_string()].concat();
    for value in ["hunter-one", "hunter-two", "hunter-three", &generated] {
        let shifted = ["", "a", "ab"]
            .map(|prefix| encoded(format!("{prefix}{value}")).chars().skip(4).take(8).collect::<String>());
        assert!(
            shifted.iter().map(String::as_str).chain([value]).all(|form| !everything.contains(form)),
            "{value} has leaked"
        );
    }

    Helm::V4.run(&world, "rollback app 1").ok();
    assert_htpasswd_verifies(&world, "hunter-one");
    assert!(world.secret("db", "admin") == generated && marker(&world) != restarted);
    world.hookwright("status", "").ok();

    // By now no Event shows that the Secret once existed.
    world.kubectl("delete events --all", "").ok();
    world.delete("secrets/db");
    world.hookwright("status", "").exits(1).says("the Secret is missing");
    upgrade("password=hunter-one").exits(1);
    world.kubectl("create secret generic db", "").ok();
    upgrade("password=hunter-one").ok();
    world.hookwright("status", "").ok().says("a new value of admin is generated").never_says("value of password");
}

#[test]
#[ignore = "needs the test cluster"]
fn what_helm_made_is_adopted_unchanged_and_then_follows_a_file() {
    let world = World::new("given-file");
    world.apply(&workload("Deployment", &idle_pod()).replacen("spec: {", "spec: {replicas: 0, ", 1));
    world.file("old/Chart.yaml", "{apiVersion: v2, name: old, version: 1.0.0}");
    world.file("old/templates/a.yaml", r#"line: {{ htpasswd "admin" "first" | quote }}"#);
    let line = format!("{}\n", Helm::V4.template(&world, "old")[0]["line"].as_str().unwrap());
    put_secret(&world, "db", &[("password", "first"), ("htpasswd", &line), ("secrets.yml", "key: only-copy first")]);
    let plan = r#"secrets: [{secret: db, restart: [deploy/$NS], keys: {
        password: {given: {file: password}}, hash: {bcrypt: password}, htpasswd: {text: "admin:${hash}\n"},
        secrets.yml: {text: "key: ${key} ${password}", with: {key: {random: 8}}}}}]"#;
    world.hookwright("validate", plan).exits(2).says("the file cannot be read");

    world.file("password", "first");
    world.converge(plan).never_says("WARN");
    assert_eq!((world.secret("db", "htpasswd"), marker(&world)), (line, Value::Null));
    world.file("password", "second");
    world.hookwright("run --phase pre", plan).ok();
    assert_eq!(marker(&world), Value::Null, "the old release's pods were rolled in pre");
    world.hookwright("status", plan).exits(1).says("yet to be restarted");
    world.act_with_least_rights("post", plan);
    world.converge_with("--phase post", plan);
    assert_htpasswd_verifies(&world, "second");
    assert!(marker(&world).is_object() && world.secret("db", "secrets.yml") == "key: only-copy second");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_restored_text_follows_its_password_and_a_lost_secret_is_refused() {
    let plan = "secrets: [{secret: db, keys: {password: {random: 16}, url: {text: 'pg://u:${password}@db'}}}]";
    for (name, keeps_managers, runs_between) in
        [("a", true, true), ("b", true, false), ("c", false, true), ("d", false, false)]
    {
        let world = World::new(&format!("restored-{name}"));
        world.converge(plan).never_says("WARN");
        let mut backup = world.get("secrets/db");
        backup["metadata"] = json!({"name": "db", "annotations": backup["metadata"]["annotations"]});
        world.delete("secrets/db");
        api::must("POST", &world.path("secrets"), api::JSON, &backup);
        if !keeps_managers {
            world.patch("secrets/db", "metadata: {managedFields: [{}]}");
        }
        if runs_between {
            world.converge(plan);
        }
        world.patch("secrets/db", &format!("data: {{password: {}}}", encoded("new")));
        world.hookwright("status", plan).exits(1).says("the key url does not match");
        if runs_between {
            world.converge(plan);
        } else {
            // The restore has erased the evidence that nobody edited the text.
            world.hookwright("run", plan).exits(3).says("the key url does not match");
            world.converge(&plan.replace("@db'", "@db', replace: true"));
        }
        assert_eq!(world.secret("db", "url"), "pg://u:new@db");

        world.delete("secrets/db");
        world.hookwright("run", plan).exits(3).says("has been lost");
        eventually("the refusal is an Event", || {
            items(&world.get("events")["items"]).iter().any(|event| event["reason"] == "Failed")
        });
    }
}
