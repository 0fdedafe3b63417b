//! Installing and upgrading CRDs.

use crate::support::{
    World, decoded, eventually,
    fixtures::{CRD, Foreign, WITH_CRD, crd, crd_of, version, widget},
    helm::{self, Helm, Job},
    json,
    proxy::{self, Harm},
};

const SIZE: &str = "size: {type: integer}";
const NAME: &str = "name: {type: string}";
const COLOUR: &str = "colour: {type: string}";

fn installed(name: &str, fields: &str) -> World {
    let world = World::new(name);
    world.file("crd.yaml", &crd(fields));
    world.converge(WITH_CRD);
    world
}

#[test]
#[ignore = "needs the test cluster"]
fn a_crd_is_served_on_return_with_its_keep_annotations_and_an_edit_is_repaired() {
    let world = World::new("crd-install");
    world.file("crd.yaml", &crd(SIZE));
    world.act_with_least_rights("pre", WITH_CRD);
    world.hookwright("run --phase pre", WITH_CRD).ok().says(".example.com created");
    assert_eq!(world.get("/apis/$GROUP/v1")["resources"][0]["name"], "widgets");
    let fresh = world.get(CRD);
    assert_eq!(fresh["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    world.hookwright("run --log-level trace", WITH_CRD).ok().never_says("dryRun");

    world.apply(&crd("size: {type: integer, description: edited}"));
    world.patch(CRD, "{metadata: {labels: {theirs: a}}, spec: {names: {shortNames: [wd]}}}");
    world
        .hookwright("diff", WITH_CRD)
        .exits(1)
        .says("-                description: edited")
        .never_says("managedFields");
    world.converge(WITH_CRD);
    assert_eq!(world.get(CRD)["spec"], fresh["spec"]);
    assert_eq!(world.get(CRD)["metadata"]["labels"]["theirs"], "a");
    world.hookwright("run --log-level trace", WITH_CRD).ok().never_says("dryRun");
}

#[test]
#[ignore = "needs the test cluster"]
fn only_a_change_that_touches_data_in_use_is_refused_and_then_no_crd_is_written() {
    let nested = |port: &str, tag: &str, free: &str| {
        format!(
            "ports: {{type: array, items: {{type: object, properties: {{name: {{type: string}}, {port}}}}}}},
             tags: {{type: object, additionalProperties: {{type: {tag}}}}}, free: {{type: object, {free}}}"
        )
    };
    let (port, free) = ("port: {type: integer}", "x-kubernetes-preserve-unknown-fields: true");
    let all = nested(port, "string", free);
    let world = installed("crd-unsafe", &format!("{all}, {SIZE}, mode: {{type: string, default: auto}}"));
    world.apply(&widget("used", "ports: [{name: a, port: 1}], tags: {a: b}, free: {anything: 1}"));
    world.file("other.yaml", &crd("").replace("widgets", "gadgets").replace("Widget", "Gadget"));
    let plan = "crds: {paths: [other.yaml, crd.yaml]}";

    for (fields, loss) in [
        (nested("", "string", free), "drops .spec.ports[].port (v1), used by $NS/used"),
        (nested(port, "integer", free), "retypes .spec.tags.* (v1)"),
        (nested(port, "string", ""), "drops .spec.free.* (v1)"),
    ] {
        world.file("crd.yaml", &crd(&format!("{fields}, {COLOUR}")));
        world.hookwright("diff", plan).exits(3).says(&world.fill(loss));
        world.hookwright("run", plan).exits(3).says(&world.fill(loss)).says("--on-unsafe");
        assert_eq!(world.writes(), [""; 0]);
    }
    world.converge_with("--on-unsafe keep", plan).says(r#""outcome": "kept""#);

    world.file("crd.yaml", &crd(&all.replace("name: {type: string}", "name: {type: string, maxLength: 5}")));
    world
        .converge(WITH_CRD)
        .says("drops .spec.mode, drops .spec.size (v1), which no object uses")
        .says("stricter maxLength");

    world.file("crd.yaml", &crd(COLOUR));
    world.converge("crds: {paths: [crd.yaml], onUnsafe: apply}").says("applied as asked");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_default_that_someone_chose_is_use_and_unreadable_objects_are_unsafe() {
    let world = installed("crd-default", "mode: {type: string, default: auto}");
    world.file("crd.yaml", &crd(COLOUR));
    world.grant("blind", "[{apiGroups: [apiextensions.k8s.io], resources: ['*'], verbs: ['*']}]");
    world.act_as(Some("blind"));
    world.hookwright("run", WITH_CRD).exits(3).says("its objects cannot be read").says("verbs: [list]");

    world.act_as(None);
    world.apply(&widget("chosen", "mode: auto"));
    world.hookwright("run", WITH_CRD).exits(3).says("drops .spec.mode");
}

#[test]
#[ignore = "needs the test cluster"]
fn an_older_crd_is_refused_or_kept_and_a_stored_version_is_not_dropped() {
    let world = installed("crd-older", &format!("{SIZE}, {COLOUR}"));
    world.apply(&widget("a", "colour: red"));
    let before = world.get(CRD);
    world.file("crd.yaml", &crd(SIZE));
    world.hookwright("run", WITH_CRD).exits(3).says("drops .spec.colour").says("--on-unsafe apply");
    world.converge_with("--on-unsafe keep", WITH_CRD).says("kept");
    world.file("crd.yaml", &crd_of(&[version("v2", true, &format!("{SIZE}, {COLOUR}"))], ""));
    world.hookwright("run", WITH_CRD).exits(3).says("drops version v1").says("crds.migrate");
    world.file("crd.yaml", &crd_of(&[version("v1", false, COLOUR), version("v2", true, SIZE)], ""));
    world.hookwright("run", WITH_CRD).exits(3).says("drops .spec.colour (storing v1 objects as v2)");
    assert_eq!(world.get(CRD), before);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_crd_is_taken_over_from_each_installer_and_what_the_manifest_drops_goes() {
    for (name, manager) in
        [("helm3", "helm"), ("helm4", "helm"), ("client", "kubectl-client-side-apply"), ("server", "kubectl")]
    {
        let world = World::new(&format!("takeover-{name}"));
        let theirs = crd(SIZE).replace("plural: widgets", "plural: widgets, shortNames: [wd], categories: [all]");
        let theirs = theirs.replace(
            "metadata: {",
            "metadata: {labels: {theirs: a}, annotations: {argocd.argoproj.io/sync-options: Replace=true}, ",
        );
        world.file("old/Chart.yaml", "{apiVersion: v2, name: old, version: 1.0.0}");
        world.file("old/crds/crd.yaml", &format!("---\n{theirs}"));
        match name {
            "helm3" => Helm::V3.run(&world, "install old old"),
            "helm4" => Helm::V4.run(&world, "install old old"),
            "client" => world.kubectl("apply -f old/crds", ""),
            _ => world.kubectl("apply --server-side -f old/crds", ""),
        }
        .ok();
        world.file("crd.yaml", &crd(&format!("{SIZE}, {COLOUR}")));
        world.converge(WITH_CRD).says(&format!("taking over from field manager {manager}"));
        let live = world.get(CRD);
        assert_eq!(
            live["spec"]["names"],
            json!({"kind": "Widget", "listKind": "WidgetList", "plural": "widgets", "singular": "widget"})
        );
        assert_eq!(live["metadata"]["labels"]["theirs"], "a");
        assert_eq!(live["metadata"]["annotations"]["argocd.argoproj.io/sync-options"], "Replace=true");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn conversion_is_patched_in_with_its_ca_keeps_a_live_bundle_and_can_be_turned_off() {
    let world = World::new("conversion");
    let patched = "crds: {paths: [crd.yaml], patches: {widgets.$GROUP: {spec: {conversion: {strategy: Webhook,
        webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {name: hook, namespace: $NS}}}}}}}}\n";
    let bundle = || decoded(&world.get(CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"]);
    world.file("crd.yaml", &crd(SIZE));
    world.converge(&format!("{patched}certificates: [{{secret: tls, service: hook, inject: [crd/widgets.$GROUP]}}]"));
    assert_eq!(bundle(), world.secret("tls", "ca.crt"));
    assert_eq!(world.get(CRD)["metadata"]["generation"], 1, "the CA came in the CRD's own write");

    let theirs = Foreign::new(&world, "ec", "DNS:x").ca;
    world.patch(
        CRD,
        &format!(
            "spec: {{conversion: {{webhook: {{clientConfig: {{caBundle: {}}}}}}}}}",
            crate::support::encoded(&theirs)
        ),
    );
    world.converge(patched).never_says("configured");
    world.file("crd.yaml", &crd(&format!("{SIZE}, {COLOUR}")));
    world.converge(patched);
    assert_eq!(bundle(), theirs);

    world.converge(WITH_CRD);
    assert_eq!(world.get(CRD)["spec"]["conversion"], json!({"strategy": "None"}));
    world.converge(patched);
    assert_eq!(bundle(), "", "the placeholder is dropped");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_resource_applied_just_after_its_crd_changed_never_loses_its_new_field() {
    let world = World::new("new-field");
    let mut fields = Vec::new();
    for round in 0..25 {
        fields.push(format!("f{round}: {{type: integer}}"));
        world.file("crd.yaml", &crd(&fields.join(", ")));
        world
            .hookwright("run", &format!("{WITH_CRD}stages: [{{apply: [{}]}}]", widget("a", &format!("f{round}: 1"))))
            .ok();
        assert_eq!(world.get("widgets/a")["spec"][format!("f{round}")], 1);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_name_clash_and_a_terminating_crd_are_reported_as_such() {
    let world = installed("clash", SIZE);
    world.file("other.yaml", &crd("").replace("widgets", "gadgets"));
    world.hookwright("run", "crds: {paths: [other.yaml]}").exits(3).says("its names clash").says("already in use");

    world.apply(&widget("held", "").replace("name: held", "name: held, finalizers: [example.com/hold]"));
    world.delete(CRD);
    world.hookwright("run", WITH_CRD).exits(3).says("it is being deleted");
    world.patch("widgets/held", "metadata: {finalizers: null}");
}

#[test]
#[ignore = "needs the test cluster"]
fn objects_that_move_from_templates_into_the_plan_survive_upgrade_rollback_and_uninstall() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "adoption");
        let secret = "{apiVersion: v1, kind: Secret, metadata: {name: ca}, type: kubernetes.io/tls,
            data: { {{- $ca := genCA \"old\" 3650 }} tls.crt: {{ b64enc $ca.Cert }}, tls.key: {{ b64enc $ca.Key }} }}";
        let templates = format!(
            "---\n{}---\n{secret}\n{{{{ if .Values.widget }}}}---\n{}\n{{{{ end }}}}",
            crd(SIZE),
            widget("a", "")
        );
        helm::parent(&world, "old", &[("templates/all.yaml", &templates)]);
        helm.run(&world, "install app old").ok();
        eventually("the CRD is served", || world.has("widgets"));
        helm.run(&world, "upgrade app old --set widget=true").ok();
        let uids = || [CRD, "secrets/ca", "widgets/a"].map(|object| world.uid(object));
        let before = (uids(), world.secret("ca", "tls.key"));

        let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "defs/*")) }}"#;
        let values = |spec| {
            format!(
                "plan: {{name: app, crds: {{paths: [defs]}}, certificates: [{{secret: ca, isCA: true}}], stages: [{{apply: [{}]}}]}}",
                widget("a", spec)
            )
        };
        helm::parent(
            &world,
            "new",
            &[
                ("templates/plan.yaml", render),
                ("defs/crd.yaml", &format!("---\n{}", crd(&format!("{NAME}, {SIZE}")))),
                ("values.yaml", &values("name: a")),
            ],
        );
        helm.run(&world, "upgrade app new --reset-values --set hookwright.hookLogs=true").ok();
        helm.run(&world, "upgrade app new").ok();
        assert_eq!((uids(), world.secret("ca", "tls.key")), before);

        // A rollback to a CRD that would drop a field in use, and that has one which the live one lacks.
        world.file("new/defs/crd.yaml", &format!("---\n{}", crd(&format!("{NAME}, {COLOUR}"))));
        world.file("new/values.yaml", &values("name: a, colour: red"));
        helm.run(&world, "upgrade app new").ok();
        world.apply(&widget("b", "colour: blue"));
        // Helm itself would write the CRD of the revision that made the move, and refuses.
        helm.run(&world, "rollback app 3").exits(1);
        assert_eq!(world.get("widgets/b")["spec"]["colour"], "blue");
        helm.run(&world, "rollback app 4").ok().says("the live CRD is kept");
        assert_eq!(world.get("widgets/b")["spec"]["colour"], "blue");

        helm.run(&world, "uninstall app").ok();
        assert_eq!(uids(), before.0);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_object_is_protected_though_the_plan_has_it_at_a_version_that_is_not_served_yet() {
    let world = World::new("protect-version");
    world.apply(&crd(SIZE));
    world.apply(&widget("a, annotations: {meta.helm.sh/release-name: app}", "size: 1"));
    world.file("crd.yaml", &crd_of(&[version("v1", true, SIZE), version("v2", false, SIZE)], ""));
    let plan = format!("{WITH_CRD}stages: [{{apply: [{}]}}]", widget("a", "size: 1").replace("/v1", "/v2"));
    world.hookwright("run --phase pre", &plan).ok();
    assert_eq!(world.get("widgets/a")["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_slow_or_failing_list_is_waited_for_and_never_called_unsafe() {
    let world = installed("crd-slow", SIZE);
    world.file("crd.yaml", &crd(COLOUR));
    let mut is_first = true;
    let slow = proxy::start(&world, move |seen| {
        if seen.uri.contains("/widgets?") && std::mem::take(&mut is_first) { Harm::Stall } else { Harm::None }
    });
    let busy = proxy::start(&world, |seen| {
        if seen.uri.contains("/widgets?") { Harm::Reply(503, "", String::new()) } else { Harm::None }
    });
    world.hookwright(&format!("run --timeout 3s {busy}"), WITH_CRD).exits(4).never_says("unsafe");
    world.hookwright(&format!("run {slow}"), WITH_CRD).ok().says("which no object uses");
}

#[test]
#[ignore = "needs the test cluster"]
fn objects_at_an_unserved_version_are_checked_through_a_served_one() {
    let world = installed("crd-unserved", &format!("{SIZE}, {COLOUR}"));
    world.apply(&widget("a", "size: 1"));
    let unserved =
        |name, is_storage, fields: &str| version(name, is_storage, fields).replace("served: true", "served: false");
    let ship = |fields: &str| {
        world.file("crd.yaml", &crd_of(&[unserved("v1", false, fields), version("v2", true, fields)], ""))
    };
    ship(&format!("{SIZE}, {COLOUR}"));
    world.converge(WITH_CRD);
    ship(&format!("{SIZE}, {NAME}"));
    world.converge(WITH_CRD).says("drops .spec.colour (v1), which no object uses");
    ship(COLOUR);
    world.hookwright("run", WITH_CRD).exits(3).says("drops .spec.size (v1), used by");

    let fields = format!("{SIZE}, {NAME}");
    world.file("crd.yaml", &crd_of(&[unserved("v1", false, &fields), unserved("v2", true, &fields)], ""));
    world.converge(WITH_CRD).says("WARN").says("leaves no version served");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_changed_default_is_a_warning_and_a_downgrade_is_not_told_to_migrate() {
    let world = installed("crd-redefault", "mode: {type: string, default: auto}");
    world.apply(&[widget("relies", ""), widget("chose", "mode: other")].join("\n---\n"));
    world.file("crd.yaml", &crd("mode: {type: string, default: manual}"));
    world.converge(WITH_CRD).says(&world.fill("changes the default of .spec.mode (v1), used by $NS/relies;"));

    world.file("crd.yaml", &crd_of(&[version("v1alpha1", true, SIZE)], ""));
    let plan = "crds: {paths: [crd.yaml], migrate: true}";
    world.hookwright("run", plan).exits(3).says("never goes back").never_says("crds.migrate");
}

#[test]
#[ignore = "needs the test cluster"]
fn pages_are_sized_by_bytes_even_when_large_objects_follow_small_ones() {
    let world = installed("crd-pages", &format!("{NAME}, {COLOUR}"));
    (0..50).for_each(|n| world.apply(&widget(&format!("a{n}"), "name: small")));
    (0..12).for_each(|n| world.apply(&widget(&format!("b{n}"), &format!("name: {}", "x".repeat(900_000)))));
    world.apply(&widget("last", "colour: red"));
    world.file("crd.yaml", &crd(&format!("{NAME}, {SIZE}")));
    let run = world.hookwright("run --log-level trace", WITH_CRD).exits(3).says(&world.fill("used by $NS/last;"));
    run.says("widgets?limit=1&");
    world.delete(CRD);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_removal_in_a_charts_own_values_reaches_the_crd() {
    let world = World::new("crd-remove");
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "crd.yaml")) }}"#;
    let remove =
        "remove: {widgets.$GROUP: ['.spec.versions[0].schema.openAPIV3Schema.properties.status', .spec.absent]}";
    let values = format!("plan: {{crds: {{paths: [crd.yaml], {remove}}}}}");
    helm::parent(&world, "app", &[("values.yaml", &values), ("crd.yaml", &crd(SIZE)), ("templates/plan.yaml", render)]);
    let manifests = Helm::V4.template(&world, "app");
    let pre = Job::all(&manifests).into_iter().find(|job| job.phase() == "pre").unwrap();
    world.converge(&pre.mount(&world)).says("names .spec.absent, which this CRD does not have");
    let fields = &world.get(CRD)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    assert_eq!([fields["spec"].is_object(), fields["status"].is_object()], [true, false]);
}
