//! The chart's values. Rendering needs no cluster, but it needs Helm, and the API server checks the result.

use crate::support::{
    Value, World, app, documents,
    fixtures::{self, config_map, crd},
    helm::{self, CHARTS, Helm},
    items, json, text,
};

const FULL: &str = "
plan:
  name: app
  certificates: [{secret: tls, service: hook}]
  stages: [{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: '{{ .TrustDomain }} $(HOME) $$'}}]}]
";
const WITH_FILES: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "files/*")) }}"#;
const ALL_JOBS: &str = "--set jobs.cleanup.enabled=true,jobs.renew.enabled=true";

fn render(helm: Helm, world: &World, values: &str, flags: &str) -> Vec<Value> {
    world.file("values.yaml", values);
    helm.template(world, &format!("app {CHARTS}/hookwright -f values.yaml {flags}"))
}

/// Each Job's and CronJob's name, without the release's, and its job spec.
fn jobs(manifests: &[Value]) -> Vec<(&str, &Value)> {
    let spec = |it: &'_ Value| it["kind"] == "Job" || it["kind"] == "CronJob";
    let all = manifests.iter().filter(|it| spec(it)).map(|it| {
        let name = text(&it["metadata"]["name"]).trim_start_matches("app-hookwright-");
        (name, it.pointer("/spec/jobTemplate/spec").unwrap_or(&it["spec"]))
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|(name, _)| *name);
    all
}

fn names(manifests: &[Value]) -> Vec<&str> {
    jobs(manifests).into_iter().map(|(name, _)| name.split('-').next().unwrap()).collect()
}

#[test]
#[ignore = "needs the test cluster"]
fn a_phase_with_nothing_to_do_gets_no_job_and_each_mode_has_its_own_shape() {
    let world = World::new("chart-modes");
    for helm in Helm::BOTH {
        assert_eq!(render(helm, &world, "{}", ""), [Value::Null; 0]);
        assert_eq!(names(&render(helm, &world, "plan: {crds: {embedded: true}}", "")), ["pre", "rollback"]);
        assert_eq!(names(&render(helm, &world, "plan: {stages: [{wait: [svc/a]}]}", "")), ["post"]);
        assert_eq!(names(&render(helm, &world, FULL, ALL_JOBS)), ["cleanup", "post", "pre", "renew", "rollback"]);

        assert_eq!(
            names(&render(helm, &world, "plan: {name: a, crds: {embedded: true}, stages: [{apply: null}]}", ALL_JOBS)),
            ["pre", "rollback"]
        );
        let migrating = render(helm, &world, "plan: {crds: {embedded: true, migrate: true}}", "");
        let keeps = |(_, job): &(&str, &Value)| job.to_string().contains("--on-unsafe=keep");
        assert_eq!(
            jobs(&migrating).into_iter().filter(keeps).map(|it| it.0).collect::<Vec<_>>(),
            ["post-rollback", "rollback"]
        );

        let sync = render(helm, &world, FULL, "--set jobs.post.mode=argocd");
        let hooks: Vec<_> = sync
            .iter()
            .filter(|it| it["kind"] == "Job" && it["metadata"]["annotations"]["argocd.argoproj.io/hook"] == "Sync")
            .collect();
        assert_eq!(hooks.iter().map(|it| text(&it["metadata"]["name"])).collect::<Vec<_>>(), ["app-hookwright-post"]);

        let ordinary = |values: &str| jobs(&render(helm, &world, values, "--set jobs.post.mode=job"))[0].0.to_owned();
        assert!(ordinary(FULL).starts_with("post-1-"));
        assert_ne!(ordinary(FULL), ordinary(&FULL.replace("name: a}", "name: b}")));

        world.file("values.yaml", FULL);
        let fails =
            |flags: &str| helm.run(&world, &format!("template {CHARTS}/hookwright -f values.yaml {flags}")).exits(1);
        fails("--set jobs.post.mode=later").says("mode");
        fails("--set podSecurityContex.runAsUser=1").says("podSecurityContex");
        fails("--set plan.stages[0].wait[0]=gizmo/a").says("add it to rbac.kinds");
        fails("--set plan.stages[0].apply[0]=/in/the/image").says("rbac.extraRules");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn every_job_gets_the_defaults_with_its_own_values_on_top() {
    let world = World::new("chart-contexts");
    let values = format!(
        "{FULL}
global: {{imageRegistry: mirror.example}}
image: {{digest: 'sha256:{}'}}
imagePullSecrets: [pull]
podSecurityContext: {{enabled: true, fsGroup: 5}}
containerSecurityContext: {{enabled: true, runAsUser: 7}}
nodeSelector: {{pool: a}}
tolerations: [{{operator: Exists}}]
priorityClassName: high
podLabels: {{team: a}}
podAnnotations: {{note: 1}}
affinity: {{podAntiAffinity: {{}}}}
networkPolicy: {{enabled: true}}
extraVolumes: [{{name: more, emptyDir: {{}}}}]
extraVolumeMounts: [{{name: more, mountPath: /more}}]
jobs:
  cleanup: {{enabled: true, podSecurityContext: {{runAsNonRoot: false, fsGroup: 0}}, containerSecurityContext: {{runAsUser: 0, readOnlyRootFilesystem: false}}}}
  renew: {{enabled: true, podSecurityContext: {{enabled: false}}, resources: {{limits: {{memory: 1Gi}}}}, shutdownSidecar: istio}}",
        "0".repeat(64)
    );
    for helm in Helm::BOTH {
        let manifests = render(helm, &world, &values, "");
        for (name, job) in jobs(&manifests) {
            let (template, pod) = (&job["template"], &job["template"]["spec"]);
            let container = &pod["containers"][0];
            let context = |user, is_read_only| json!({"runAsUser": user, "readOnlyRootFilesystem": is_read_only, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
            let expected = match name {
                "cleanup" => (
                    json!({"runAsNonRoot": false, "fsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}}),
                    context(0, false),
                ),
                "renew" => (Value::Null, context(7, true)),
                _ => (
                    json!({"runAsNonRoot": true, "fsGroup": 5, "seccompProfile": {"type": "RuntimeDefault"}}),
                    context(7, true),
                ),
            };
            assert_eq!((pod["securityContext"].clone(), container["securityContext"].clone()), expected, "{name}");
            assert_eq!(container["resources"]["requests"]["memory"], "32Mi");
            assert_eq!(container["resources"]["limits"]["memory"] == "1Gi", name == "renew");
            assert_eq!(items(&container["args"]).contains(&json!("--shutdown-sidecar=istio")), name == "renew");
            assert_eq!(items(&container["args"]).contains(&json!("--on-unsafe=keep")), name == "rollback");
            assert!(text(&container["image"]).starts_with("mirror.example/hookwright@sha256:"));
            let placed = [
                &pod["nodeSelector"]["pool"],
                &pod["priorityClassName"],
                &pod["imagePullSecrets"][0]["name"],
                &pod["volumes"][1]["name"],
            ];
            assert_eq!(placed, ["a", "high", "pull", "more"]);
            assert_eq!(template["metadata"]["labels"]["sidecar.istio.io/inject"], "false");
            assert_eq!(template["metadata"]["annotations"]["linkerd.io/inject"], "disabled");
            let more = [
                &template["metadata"]["labels"]["team"],
                &template["metadata"]["annotations"]["note"],
                &pod["tolerations"][0]["operator"],
                &container["volumeMounts"][1]["mountPath"],
            ];
            assert_eq!(more, ["a", "1", "Exists", "/more"]);
            assert!(pod["affinity"]["podAntiAffinity"].is_object());
            let is_final = job["backoffLimit"] == 0
                || job["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"] == json!([2, 3]);
            assert!(is_final, "{name} would retry a refusal");
            let selects = |it: &Value| {
                it["spec"]["podSelector"]["matchLabels"]["hookwright/set"]
                    == template["metadata"]["labels"]["hookwright/set"]
            };
            assert!(manifests.iter().any(selects), "no NetworkPolicy covers {name}");
        }
        let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
        world.kubectl_anywhere("apply --server-side --dry-run=server -f -", &list.to_string()).ok();
        assert!(
            !json!(render(helm, &world, FULL, ALL_JOBS)).to_string().contains("runAsUser"),
            "OpenShift rejects a fixed UID"
        );
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_charts_rbac_equals_what_rbac_prints_for_every_feature_and_every_known_kind() {
    let world = World::new("chart-rbac");
    let table = std::fs::read_to_string(format!("{CHARTS}/hookwright/templates/_tables.tpl")).unwrap();
    let table: Value =
        serde_json::from_str(&table.lines().filter(|line| !line.starts_with("{{")).collect::<String>()).unwrap();
    let spellings = items(&table["builtInKinds"]).iter().chain(items(&table["addOnKinds"])).flat_map(|kind| {
        let qualified = format!("{}.{}", text(&kind["resource"]), text(&kind["group"]));
        [text(&kind["kind"]), &qualified]
            .into_iter()
            .chain(items(&kind["shortNames"]).iter().map(text))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    });
    let waits: Vec<_> = spellings.enumerate().map(|(n, kind)| format!("{kind}/n{n}")).collect();
    let values = format!(
        "
plan:
  name: app
  prune: true
  createNamespaces: [one, {{name: two}}]
  crds: {{embedded: true, paths: [defs], migrate: true}}
  certificates:
    - {{secret: ca, isCA: true, namespace: one, inject: [cm/roots]}}
    - {{secret: listed, issuer: ca, service: a, restart: [sts/a], inject: [crd/a.b.c, apiservice/v1.a.b]}}
    - {{secret: implied, service: a, create: false, inject: [{{target: cm/roots, namespace: default}}]}}
    - {{secret: borrowed, issuer: theirs, service: a}}
    - {{secret: external, external: true, inject: [mutatingwebhookconfiguration/a]}}
  stages:
    - wait: {waits:?}
    - wait:
        - {{target: 'https://a.example', caSecret: roots}}
        - {{target: svc/a, for: exists, namespace: two}}
        - validatingwebhookconfiguration/my-spire
        - {{target: mutatingwebhookconfiguration/a, probe: {{apiVersion: v1, kind: Pod}}}}
        - widget/a
      apply:
        - more/list.yaml
        - {{apiVersion: v1, kind: Namespace, metadata: {{name: three}}}}
        - {{apiVersion: v1, kind: Secret, metadata: {{name: a, namespace: three}}}}
        - {{apiVersion: v1, kind: Secret, metadata: {{name: b, namespace: one}}}}
        - {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: a}}}}
        - {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: a}}, roleRef: {{kind: ClusterRole, name: view}}}}"
    );
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" (.Files.Glob "{defs,more}/*")) }}"#;
    let list = format!("---\n# empty\n---\nkind: List\nitems: [{}]\n", config_map("listed"));
    let files = [
        ("templates/plan.yaml", render),
        ("values.yaml", &values),
        ("defs/crd.yaml", &format!("---\n{}", crd(""))),
        ("more/list.yaml", &list),
    ];
    helm::parent(&world, "parent", &files);
    // With no kubeconfig to ask, the binary has only its own table.
    world.file("kubeconfig", "");
    let all_jobs = ALL_JOBS.replace("jobs.", "hookwright.jobs.");
    for (helm, flags, phases) in [
        (Helm::V3, &*all_jobs, "cleanup post pre renew"),
        (Helm::V4, "--set plan.prune=false", "post pre"),
        (Helm::V4, "--set hookwright.hooks=false", "all"),
    ] {
        let rendered = helm::assert_least_rights(&world, &helm.template(&world, &format!("parent {flags}")), "");
        assert_eq!(Vec::from_iter(rendered).join(" "), phases);
    }
}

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
        .says("configmap/a created");
    assert_eq!(world.get("configmaps/a")["data"]["a"], "{{ .TrustDomain }} $(HOME) $$");
    assert!(world.has("secrets/tls") && world.has("secrets/plain"));
}

#[test]
#[ignore = "needs the test cluster"]
fn rbac_and_the_service_account_can_be_extended_or_brought_along() {
    let world = World::new("chart-own-rbac");
    let values = "
plan: {crds: {paths: [/crds]}, stages: [{wait: [gz/a]}]}
image: {registry: a.example, repository: b/c, tag: '1.10', pullPolicy: Always}
rbac:
  kinds: [{group: a.example, kind: Gizmo, resource: gizmos, namespaced: false, shortNames: [gz]}]
  extraRules: [{apiGroups: [''], resources: [nodes], verbs: [watch]}]";
    let granted = |flags: &str, grant: [&str; 5]| {
        helm::grants(&render(Helm::V4, &world, values, flags), |_| true).contains(&grant.map(String::from))
    };
    let any_crd = ["", "apiextensions.k8s.io", "customresourcedefinitions", "", "patch"];
    assert!(
        granted("", ["", "a.example", "gizmos", "a", "get"])
            && granted("", ["", "", "nodes", "", "watch"])
            && granted("", any_crd)
    );
    let named = "--set rbac.crdNames={gizmos.a.example}";
    assert!(!granted(named, any_crd) && granted(named, ["", "a.example", "gizmos", "", "list"]));

    let own = render(
        Helm::V3,
        &world,
        values,
        "--set rbac.create=false,serviceAccount.create=false,serviceAccount.name=mine",
    );
    assert!(own.iter().all(|it| it["kind"] == "Job" || it["kind"] == "ConfigMap"));
    assert_eq!(names(&own), ["post", "pre", "rollback"]);
    for (_, job) in jobs(&own) {
        let (pod, container) = (&job["template"]["spec"], &job["template"]["spec"]["containers"][0]);
        assert_eq!(
            [&pod["serviceAccountName"], &container["image"], &container["imagePullPolicy"]],
            ["mine", "a.example/b/c:1.10", "Always"]
        );
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_published_charts_digest_is_only_for_its_own_image() {
    let world = World::new("chart-digest");
    world.tool("cp", &format!("-r {}/hookwright published", helm::CHARTS)).ok();
    let own = format!("localhost/hookwright:{}@sha256:{}", env!("CARGO_PKG_VERSION"), "a".repeat(64));
    let chart = std::fs::read_to_string(format!("{}/hookwright/Chart.yaml", helm::CHARTS)).unwrap();
    world.file("published/Chart.yaml", &format!("{chart}annotations: {{hookwright/image: '{own}'}}"));
    let other = format!("sha256:{}", "b".repeat(64));
    for (flag, expected) in [
        ("image.pullPolicy=Always", own.as_str()),
        ("image.tag=mine", "localhost/hookwright:mine"),
        ("image.repository=mine", concat!("localhost/mine:", env!("CARGO_PKG_VERSION"))),
        ("global.imageRegistry=a.example", concat!("a.example/hookwright:", env!("CARGO_PKG_VERSION"))),
        (&format!("image.digest={other}"), &format!("localhost/hookwright@{other}")),
    ] {
        let manifests = Helm::V3.template(&world, &format!("app published --set plan.crds.embedded=true,{flag}"));
        assert_eq!(helm::Job::all(&manifests)[0].pod["containers"][0]["image"], expected);
    }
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
    app::piped(&world, "app", "validate").ok().says("it may write any CRD").says(&remedy);
    let named = |names: &str| format!("app --set hookwright.rbac.crdNames={{{names}}}");
    app::piped(&world, &named("widgets.$GROUP"), "validate").exits(2).says("no right to write the CRD wobbles.");
    let chart = named("widgets.$GROUP,wobbles.$GROUP");
    assert_eq!(app::piped(&world, &chart, "validate").ok().stderr, "");
    Helm::V4.run(&world, &format!("install app {chart}")).ok();
    assert!(world.has("widgets") && world.has("customresourcedefinitions/wobbles.$GROUP"));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_chart_finds_each_crd_in_any_layout_and_mends_no_bad_byte() {
    let world = World::new("chart-layouts");
    helm::parent(
        &world,
        "app",
        &[("values.yaml", "plan: {crds: {paths: [files]}}"), ("templates/plan.yaml", WITH_FILES)],
    );
    let head = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n";
    let versions = "  versions:\n  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: é}}}\n";
    let names = |kind| format!("  group: a.example\n  scope: Cluster\n  names: {{kind: {kind}, plural: {kind}s}}\n");
    let metadata = |kind| format!("metadata: {{name: {kind}s.a.example}}\n");
    let usual = |kind| format!("{head}{}spec:\n{}{versions}", metadata(kind), names(kind));
    let file = [
        format!("---\n{}", usual("a")),
        format!("--- # versions first\n{head}{}spec:\n{versions}{}", metadata("b"), names("b")),
        format!("---\n{head}spec:\n{}{versions}{}", names("c"), metadata("c")),
        format!("---\n{}---\n", usual("d")).replace('\n', "\r\n"),
    ];
    world.file("app/files/crds.yaml", &file.concat());
    let manifests = Helm::V3.template(&world, "app app");
    let rules = items(&manifests.iter().find(|it| it["kind"] == "ClusterRole").unwrap()["rules"]).iter();
    let on_crds = rules.filter(|rule| rule["resources"][0] == "customresourcedefinitions");
    let granted: Vec<_> = on_crds.flat_map(|rule| items(&rule["resourceNames"])).collect();
    assert_eq!(granted, ["as.a.example", "bs.a.example", "cs.a.example", "ds.a.example"]);

    let latin_1: Vec<_> = usual("a").chars().map(|it| u8::try_from(it).unwrap()).collect();
    std::fs::write(world.file("app/files/crds.yaml", ""), latin_1).unwrap();
    app::piped(&world, "app", "validate").exits(2).says("crds.yaml:9").says("neither UTF-8 nor UTF-16");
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
fn uninstall_stages_get_a_job_only_if_it_is_turned_on_and_a_warning_if_not() {
    let world = World::new("chart-uninstall");
    let plan = "plan: {stages: [{phase: cleanup, delete: [cm/a]}, {phase: postCleanup, delete: [cm/b]}]}";
    let on = "--set jobs.cleanup.enabled=true,jobs.postCleanup.enabled=true";
    for helm in Helm::BOTH {
        assert_eq!(names(&render(helm, &world, plan, "")), [""; 0]);
        let notes = |flags: &str| {
            helm.run(&world, &format!("install app {CHARTS}/hookwright -f values.yaml --dry-run=server {flags}")).ok()
        };
        notes("").says("jobs.cleanup.enabled is false").says("jobs.postCleanup.enabled is false");
        notes(on).never_says("WARNING: hookwright");
        let manifests = render(helm, &world, plan, on);
        let events = manifests
            .iter()
            .filter(|it| it["kind"] == "Job")
            .map(|it| text(&it["metadata"]["annotations"]["helm.sh/hook"]));
        assert_eq!(events.collect::<Vec<_>>(), ["pre-install,pre-upgrade", "pre-delete", "post-delete"]);
        assert_eq!(names(&render(helm, &world, "plan: {name: a, stages: [{wait: [svc/a]}]}", on)), ["post"]);
    }
    world.hookwright("validate", &plan.replace("plan: ", "")).ok().says("jobs.cleanup.enabled");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_mistake_in_an_uninstall_stage_fails_the_install_and_not_the_uninstall() {
    let world = World::new("chart-guards");
    for (stage, cause) in [
        ("delete: [crd/a.b.c]", "withData"),
        ("delete: [{target: cm, selector: ''}]", "selector"),
        ("delete: [{target: cm, selector: null}]", "selector"),
        ("delete: [{target: cm/a, where: {}}]", "where"),
        ("delete: [{target: cm/a, where: {field: .a}}]", "where"),
        ("delete: [{target: cm/a, all: true}]", "exactly one"),
        ("delete: [cm/]", "delete[0]"),
        ("patch: [{target: pvc/a, removeFinalizers: [kubernetes.io/pvc-protection]}]", "own finalizer"),
        ("patch: [{target: cm/a, merge: {metadata: {finalizers: []}}}]", "only the labels"),
        ("patch: [{target: secret/a, merge: {stringData: {a: b}}}]", "Secret's value"),
    ] {
        world.file("values.yaml", &format!("plan: {{stages: [{{phase: cleanup, {stage}}}]}}"));
        for helm in Helm::BOTH {
            helm.run(&world, &format!("template {CHARTS}/hookwright -f values.yaml --set jobs.cleanup.enabled=true"))
                .exits(1)
                .says(cause);
        }
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn placement_lifetime_and_account_values_reach_each_job() {
    let world = World::new("chart-values");
    let values = format!(
        "{FULL}
global: {{imagePullSecrets: [shared]}}
imagePullSecrets: [{{name: own}}]
dnsPolicy: Default
ttlSecondsAfterFinished: 0
topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}}]
serviceAccount: {{annotations: {{role: a}}}}"
    );
    let manifests = render(Helm::V4, &world, &values, ALL_JOBS);
    for (_, job) in jobs(&manifests) {
        let pod = &job["template"]["spec"];
        assert_eq!(
            json!([
                job["ttlSecondsAfterFinished"],
                pod["dnsPolicy"],
                pod["topologySpreadConstraints"][0]["maxSkew"],
                pod["imagePullSecrets"]
            ]),
            json!([0, "Default", 1, [{"name": "shared"}, {"name": "own"}]])
        );
    }
    let accounts: Vec<_> = manifests.iter().filter(|it| it["kind"] == "ServiceAccount").collect();
    assert!(accounts.len() == 5 && accounts.iter().all(|it| it["metadata"]["annotations"]["role"] == "a"));
}
