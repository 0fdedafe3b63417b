//! What only a cluster can show about the chart. `tests/chart` has the rest.

use crate::support::{
    Value, World, app, conversion, documents,
    fixtures::{self, CERTGEN_KEYS, CRD, HOOK, config_map, crd},
    helm::{self, CHARTS, Helm, Job},
    json, text,
    values::{FULL, WITH_FILES, many_values, names, render},
};

#[test]
#[ignore = "needs the test cluster"]
fn the_packaged_chart_installs_under_a_long_name_an_alias_and_without_hooks() {
    let world = World::new("chart-package");
    world.file(
        "parent/Chart.yaml",
        "{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [
        {name: hookwright, version: '*', alias: firstHooks}, {name: hookwright, version: '*', alias: second_hooks}]}",
    );
    Helm::V3.run(&world, &format!("package {CHARTS}/hookwright --destination parent/charts")).ok();
    let values = json!({"firstHooks": documents(FULL)[0], "second_hooks": {
        "hooks": false, "jobs": {"renew": {"enabled": true}}, "plan": {"certificates": [{"secret": "plain", "isCA": true}]},
    }});
    world.file("parent/values.yaml", &values.to_string());
    let name = "a-release-name-of-the-greatest-length-that-helm-takes";
    assert_eq!(name.len(), 53);
    let plain = Helm::V4.template(&world, &format!("{name} parent --set firstHooks.plan=null"));
    assert!(plain.iter().any(|it| it["kind"] == "Job") && !plain.iter().any(helm::is_hook));

    Helm::V4
        .run(&world, &format!("install {name} parent --wait --wait-for-jobs --set firstHooks.hookLogs=true"))
        .ok()
        .says("configmap/a ");
    assert_eq!(world.get("configmaps/a")["data"]["a"], "{{ .TrustDomain }} $(HOME) $$");
    assert!(world.has("secrets/tls") && world.has("secrets/plain"));
}

#[test]
#[ignore = "needs the test cluster"]
fn crds_in_one_bzip2_file_install_with_rights_by_name_which_validate_checks() {
    let world = World::new("chart-bzip2");
    helm::parent(
        &world,
        "app",
        &[("values.yaml", "plan: {crds: {paths: [files/crds.bz2]}}"), ("templates/plan.yaml", WITH_FILES)],
    );
    let both = world.fill(&format!("{}---\n{}", fixtures::crd(""), fixtures::crd("").replace("idget", "obble")));
    let packed = fixtures::bzip2(&both);
    std::fs::write(world.file("app/files/crds.bz2", ""), packed).unwrap();

    let remedy = world.fill("set rbac.crdNames to [widgets.$GROUP, wobbles.$GROUP]");
    Helm::V4.run(&world, "template app").exits(1).says("rbac.crdNames");
    let named = |names: &str| format!("app --set hookwright.rbac.crdNames={{{names}}}");
    let refusal = app::piped(&world, &named("widgets.$GROUP"), "validate").exits(2);
    refusal.says("no permission to write the CRD wobbles.").says(&remedy);
    let chart = named("widgets.$GROUP,wobbles.$GROUP");
    assert_eq!(app::piped(&world, &chart, "validate").ok().stderr, "");
    Helm::V4.run(&world, &format!("install app {chart}")).ok();
    assert!(world.has("widgets") && world.has("customresourcedefinitions/wobbles.$GROUP"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_gzipped_crd_is_delivered_beside_files_that_are_passed_over() {
    let world = World::new("chart-gzip");
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "defs/*")) }}"#;
    let values = "{plan: {crds: {paths: [defs]}}, hookwright: {rbac: {crdNames: [widgets.$GROUP]}}}";
    let files = [
        ("templates/plan.yaml", render),
        ("values.yaml", values),
        ("defs/crd.yaml", &crd("")),
        ("defs/kustomization.yaml", "resources: []"),
    ];
    helm::parent(&world, "parent", &files);
    world.tool("gzip", "parent/defs/crd.yaml").ok();
    Helm::V3.run(&world, "install app parent").ok();
    assert!(world.has("widgets"));
}

#[test]
#[ignore = "needs the test cluster"]
fn uninstall_stages_get_a_job_unless_it_is_turned_off_and_then_a_warning() {
    let world = World::new("chart-uninstall");
    let plan = "plan: {stages: [{phase: cleanup, delete: [cm/a]}, {phase: postCleanup, delete: [cm/b]}]}";
    let on = "--set jobs.cleanup.enabled=true,jobs.postCleanup.enabled=true";
    let off = &on.replace("true", "false");
    for helm in Helm::BOTH {
        assert_eq!(names(&render(helm, &world, plan, off)), ["validate"]);
        let notes = |flags: &str| {
            helm.run(&world, &format!("install app {CHARTS}/hookwright -f values.yaml --dry-run=server {flags}")).ok()
        };
        notes(off).says("jobs.cleanup.enabled is false").says("jobs.postCleanup.enabled is false");
        notes("").never_says("WARNING: hookwright");
        let manifests = render(helm, &world, plan, "");
        let events = manifests
            .iter()
            .filter(|it| it["kind"] == "Job")
            .map(|it| text(&it["metadata"]["annotations"]["helm.sh/hook"]));
        assert_eq!(events.collect::<Vec<_>>(), ["pre-install,pre-upgrade", "pre-delete", "post-delete"]);
        assert_eq!(names(&render(helm, &world, "plan: {name: a, stages: [{wait: [svc/a]}]}", on)), ["post"]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_api_server_accepts_all_that_the_chart_renders() {
    let world = World::new("chart-accepted");
    for helm in Helm::BOTH {
        let manifests = render(helm, &world, &many_values(), "");
        let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
        world.kubectl_anywhere("apply --server-side --dry-run=server -f -", &list.to_string()).ok();
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn validate_measures_a_release_as_helm_stores_it() {
    let world = World::new("chart-size");
    let noise = |name, bytes| config_map(name).replace("a: b", &format!("a: '{{{{ randBytes {bytes} }}}}'"));
    app::write(&world, &[("", &noise("a", 700_000))]);
    app::piped(&world, "app", "validate").ok();
    Helm::V4.run(&world, "install app app --no-hooks").ok();
    app::write(&world, &[("", &noise("a", 400_000)), ("", &noise("b", 400_000))]);
    app::piped(&world, "app", "validate").exits(2);
    Helm::V4.run(&world, "upgrade app app --no-hooks").exits(1).says("1048576");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_mistake_in_an_uninstall_stage_fails_the_install_and_not_the_uninstall() {
    let world = World::new("chart-guards");
    world.file("values.yaml", "{hookLogs: true, plan: {stages: [{phase: cleanup, delete: [crd/a.b.c]}]}}");
    let install = format!("install app {CHARTS}/hookwright -f values.yaml --set jobs.cleanup.enabled=true");
    Helm::V3.run(&world, &install).exits(1).says("withData");
    Helm::V3.run(&world, "uninstall app").ok();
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
        ("templates/plan.yaml", &*WITH_FILES.replace("files/*", "defs/*")),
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
    assert!(!jobs.iter().find(|job| job.phase() == "renew").unwrap().pod.to_string().contains(r#""secret""#));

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

#[test]
#[ignore = "needs the test cluster"]
fn a_chart_that_init_has_converted_installs_under_another_name() {
    let world = World::new("init-whole");
    conversion::certgen_chart(&world, "app");
    conversion::init(Helm::V4, &world, "app --write").ok();
    Helm::V3.run(&world, "install other app --skip-crds").ok();
    assert!(fixtures::verify(&world, "other-tls", CERTGEN_KEYS).contains(&world.fill("DNS:server.$NS.svc")));
    let ca = world.secret("other-tls", "ca");
    assert_eq!(fixtures::bundle(&world, HOOK), ca);
    assert!(world.has(CRD) && world.get(HOOK)["webhooks"][0]["failurePolicy"] == "Fail");
}
