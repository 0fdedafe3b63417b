//! What Flux and Argo CD need of the chart and the binary. `e2e/systems` shows each of these on the real ones.

use crate::support::{
    Value, World, documents,
    fixtures::{CRD, WITH_CRD, config_map, crd},
    helm::{self, CHARTS, Helm},
    items, json, text,
};

const WAVE: &str = "argocd.argoproj.io/sync-wave";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const VALUES: &str = "
jobs: {cleanup: {enabled: true}, renew: {enabled: true}}
plan:
  name: app
  certificates: [{secret: tls, service: hook}]
  stages: [{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}]";

fn render(helm: Helm, world: &World, values: &str, flags: &str) -> Vec<Value> {
    world.file("base.yaml", VALUES);
    world.file("more.yaml", values);
    helm.template(world, &format!("app {CHARTS}/hookwright -f base.yaml -f more.yaml {flags}"))
}

fn annotation<'a>(manifest: &'a Value, key: &str) -> &'a str {
    text(&manifest["metadata"]["annotations"][key])
}

fn job<'a>(manifests: &'a [Value], name: &str) -> &'a Value {
    let is_it = |it: &&Value| {
        text(&it["kind"]).ends_with("Job")
            && text(&it["metadata"]["name"]).starts_with(&format!("app-hookwright-{name}"))
    };
    manifests.iter().find(is_it).unwrap_or(&Value::Null)
}

#[test]
#[ignore = "needs the test cluster"]
fn the_annotation_that_crashes_flux_is_opt_in_and_never_rendered_beside_flux() {
    let world = World::new("hook-logs");
    for helm in Helm::BOTH {
        let with_logs = |values: &str, flags: &str| {
            let manifests = render(helm, &world, values, flags);
            manifests.iter().filter(|it| !annotation(it, "helm.sh/hook-output-log-policy").is_empty()).count()
        };
        assert_eq!(with_logs("{}", ""), 0);
        assert_eq!(with_logs("hookLogs: true", ""), 5);
        assert_eq!(with_logs("{hookLogs: true, jobs: {pre: {hookLogs: false}}}", ""), 3);
        assert_eq!(with_logs("hookLogs: true", "--api-versions helm.toolkit.fluxcd.io/v2"), 0);
    }
    for example in ["spire", "operator", "umbrella"] {
        let world = World::new(&format!("hook-logs-{example}"));
        helm::example(&world, example);
        Helm::V4.run(&world, &format!("template {example}")).ok().never_says("hook-output-log-policy");
    }
    let release = documents(&helm::snippet("docs/gitops.md", "apiVersion: source.toolkit")).remove(1);
    assert_eq!(release["spec"]["chart"]["spec"]["reconcileStrategy"], "Revision");
}

#[test]
#[ignore = "needs the test cluster"]
fn argo_cd_gets_an_early_sync_hook_no_receipt_and_a_cron_job_that_is_never_degraded() {
    let world = World::new("argo-hooks");
    let hooks = |manifest| ["argocd.argoproj.io/hook", "helm.sh/hook"].map(|key| annotation(manifest, key));
    let manifests = render(Helm::V4, &world, "{}", "");
    assert_eq!(hooks(job(&manifests, "early")), ["Sync", ""]);
    let named = |part: &'static str| manifests.iter().filter(move |it| text(&it["metadata"]["name"]).contains(part));
    assert_eq!(named("hookwright-early").map(|it| hooks(it)[0]).collect::<Vec<_>>(), ["Sync"; 4]);
    assert_eq!(named("-passed-pre").map(|it| hooks(it)[0]).collect::<Vec<_>>(), ["Skip"]);
    assert_eq!(annotation(job(&manifests, "renew"), "argocd.argoproj.io/ignore-healthcheck"), "true");
    let plain = render(Helm::V4, &world, "{hooks: false, jobs: {cleanup: {enabled: false}}}", "");
    assert_eq!(hooks(job(&plain, "all")), ["Sync", ""]);
}

#[test]
#[ignore = "needs the test cluster"]
fn what_the_plan_makes_with_the_instance_label_is_safe_from_label_tracking() {
    let world = World::new("argo-label");
    let labels = "labels: {app.kubernetes.io/instance: app}";
    let mut definition = documents(&crd("")).remove(0);
    definition["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "app"});
    world.file("crd.yaml", &definition.to_string());
    let plan = |stages: &str| {
        format!(
            "{WITH_CRD}name: app\nprune: true\ncreateNamespaces: [{{name: $NS-made, {labels}}}]
certificates: [{{secret: tls, service: a, secretTemplate: {{{labels}}}}}]
secrets: [{{secret: db, secretTemplate: {{{labels}}}, keys: {{a: {{random: 16}}}}}}]\nstages: [{stages}]"
        )
    };
    world.converge(&plan(&format!("{{apply: [{}, {}]}}", config_map(&format!("a, {labels}")), config_map("b"))));
    for object in [CRD, "namespaces/$NS-made", "secrets/tls", "secrets/db", "configmaps/a"] {
        let live = world.get(object);
        assert_eq!(annotation(&live, SYNC_OPTIONS), "Prune=false,Delete=false", "{object}");
        assert_eq!(annotation(&live, "argocd.argoproj.io/compare-options"), "IgnoreExtraneous", "{object}");
    }
    assert_eq!(annotation(&world.get("configmaps/b"), SYNC_OPTIONS), "");
    world.converge(&plan(""));
    assert!(!world.has("configmaps/a"), "prune took its own annotations for a user's");
}

#[test]
#[ignore = "needs the test cluster"]
fn each_job_takes_labels_annotations_and_a_weight_and_what_it_runs_on_comes_no_later() {
    let world = World::new("argo-waves");
    // Argo CD's wave is the annotation, else Helm's weight.
    let wave = |it: &Value| {
        [WAVE, "helm.sh/hook-weight"].iter().find_map(|key| annotation(it, key).parse::<i32>().ok()).unwrap_or(0)
    };
    let with_wave = format!("annotations: {{{WAVE}: -30}}");
    for (helm, settings, expected) in
        [(Helm::V3, "hookWeight: -25", -25), (Helm::V4, "hookWeight: '7'", 7), (Helm::V4, &*with_wave, -30)]
    {
        let manifests = render(helm, &world, &format!("{{{settings}}}"), "");
        for name in ["pre", "post"] {
            let job = job(&manifests, name);
            assert_eq!(wave(job), expected);
            let own = |it: &&Value| {
                text(&it["metadata"]["name"]).ends_with(&format!("app-hookwright-{name}")) && it["kind"] != "Job"
            };
            let plan = if name == "pre" { "app-hookwright-pre-plan" } else { "app-hookwright-plan" };
            let support = manifests.iter().filter(|it| own(it) || it["metadata"]["name"] == plan);
            // The post Job is a PostSync hook, so it follows every ordinary object.
            let support = support.filter(|it| helm::is_hook(it));
            let latest = support.map(wave).max().unwrap();
            assert!(latest < expected, "{settings}: {name} would never start");
        }
    }

    let manifests = render(Helm::V4, &world, &with_wave, "");
    let of_early = |it: &&Value| {
        ["hookwright-early", "hookwright-plan"].iter().any(|part| text(&it["metadata"]["name"]).contains(part))
    };
    assert_eq!(manifests.iter().filter(of_early).map(wave).collect::<Vec<_>>(), [-30; 5]);

    let values = "{labels: {team: a, build: 20261225}, annotations: {note: b}, shutdownSidecar: linkerd, jobs: {post: {labels: {team: c}, hookWeight: 3}}}";
    let manifests = render(Helm::V3, &world, values, "");
    for name in ["pre", "rollback", "post", "cleanup", "renew"] {
        let (job, is_post) = (job(&manifests, name), name == "post");
        let labels = &job["metadata"]["labels"];
        assert_eq!([&labels["team"], &labels["build"]], [if is_post { "c" } else { "a" }, "20261225"]);
        assert_eq!((annotation(job, "note"), wave(job)), ("b", if is_post { 3 } else { 0 }));
        let pod = &job.pointer("/spec/jobTemplate").unwrap_or(job)["spec"]["template"];
        assert_eq!(annotation(pod, "config.linkerd.io/proxy-admin-shutdown"), "enabled");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_large_file_can_be_applied_as_argo_cd_applies_it() {
    let world = World::new("argo-large");
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "defs/*")) }}"#;
    let large = crd(&format!("a: {{type: string, description: {}}}", "a".repeat(300_000)));
    let inline =
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{a: {}}}}}", "a".repeat(300_000));
    let values = format!("plan: {{crds: {{paths: [defs]}}, stages: [{{apply: [{inline}]}}]}}");
    helm::parent(
        &world,
        "parent",
        &[("templates/plan.yaml", render), ("values.yaml", &values), ("defs/crd.yaml", &large)],
    );
    let manifests = Helm::V4.template(&world, "app parent");
    let config_maps: Vec<_> =
        manifests.iter().filter(|it| it["kind"] == "ConfigMap" && it["data"].is_object()).collect();
    assert_eq!(config_maps.len(), 3);
    for config_map in config_maps {
        world.kubectl("apply -f -", &config_map.to_string()).exits(1).says("Too long");
        assert_eq!(annotation(config_map, SYNC_OPTIONS), "ServerSideApply=true");
        world.kubectl("apply --server-side -f -", &config_map.to_string()).ok();
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn what_moves_from_an_application_into_the_plan_is_neither_pruned_nor_out_of_sync() {
    let world = World::new("argo-adopt");
    let with = |manifest: &str, annotations: Value| {
        let mut manifest = documents(manifest).remove(0);
        json_patch::merge(&mut manifest, &json!({"metadata": {"annotations": annotations}}));
        manifest.to_string()
    };
    let (own_option, tracked) =
        (json!({SYNC_OPTIONS: "Replace=true"}), json!({"argocd.argoproj.io/tracking-id": "app"}));
    let manifests = [with(&crd(""), own_option.clone()), with(&config_map("a"), own_option), config_map("b")];
    for manifest in &manifests {
        world.apply(&with(manifest, tracked.clone()));
    }
    world.file("crd.yaml", &manifests[0]);
    let plan = format!("{WITH_CRD}stages: [{{apply: [{}, {}]}}]", manifests[1], manifests[2]);
    for phase in ["--phase pre", "--phase post"] {
        world.converge_with(phase, &plan);
        for (object, theirs) in [(CRD, "Replace=true,"), ("configmaps/a", "Replace=true,"), ("configmaps/b", "")] {
            let live = world.get(object);
            assert_eq!(annotation(&live, SYNC_OPTIONS), format!("{theirs}Prune=false,Delete=false"), "{object}");
            assert_eq!(annotation(&live, "argocd.argoproj.io/compare-options"), "IgnoreExtraneous", "{object}");
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_release_is_removable_whichever_of_its_runs_failed() {
    let world = World::new("removable");
    let install = |helm: Helm, flags: &str| {
        helm.run(&world, &format!("upgrade --install app {CHARTS}/hookwright -f base.yaml --timeout 1m {flags}"))
    };
    world.file("base.yaml", VALUES);
    let bad_plan = "--set plan.certificates[0].renewBefore=9999d";
    world.file("elsewhere.yaml", "plan: {namespace: $NS-missing, createNamespaces: [$NS-missing]}");
    for (helm, flags) in [
        (Helm::V3, format!("--atomic {bad_plan}")),
        (Helm::V4, format!("--rollback-on-failure {bad_plan} --set serviceAccount.name=named")),
        (Helm::V4, format!("--rollback-on-failure {bad_plan} -f elsewhere.yaml")),
    ] {
        install(helm, &flags).exits(1).says("has been uninstalled");
        assert_eq!(items(&world.get("secrets?labelSelector=owner=helm")["items"]).len(), 0);
    }

    // After a failed upgrade, cleanup still has the plan that was last accepted.
    install(Helm::V3, "").ok();
    install(Helm::V3, bad_plan).exits(1);
    assert!(world.has("configmaps/a"));
    Helm::V3.run(&world, "uninstall app --timeout 1m").ok();
    assert!(!world.has("configmaps/a") && !world.has("serviceaccounts/app-hookwright-cleanup"));
}

#[test]
#[ignore = "needs the test cluster"]
fn rendered_manifests_become_an_apply_list() {
    let world = World::new("manifests");
    let text = "---\n# only a comment\n--- # a comment\nkind: A\ncount: 10000000\npem: |\n  ---\n  -----BEGIN\r\n---kind: B\nv: '4821e903'\n---\n";
    let template =
        r#"{kind: List, items: {{ include "hookwright.manifests" (.Files.Get "text") }}}"#.replace("}}}", "}} }");
    helm::parent(&world, "parent", &[("templates/list.yaml", &template), ("text", text)]);
    for helm in Helm::BOTH {
        let expected =
            json!([{"kind": "A", "count": 10_000_000, "pem": "---\n-----BEGIN\n"}, {"kind": "B", "v": "4821e903"}]);
        assert_eq!(helm.template(&world, "parent")[0]["items"], expected);
    }
    world.file("parent/text", "kind: A\n---\nkind: [");
    Helm::V4.run(&world, "template parent").exits(1).says("document 2 of").says("is not valid YAML");
}
