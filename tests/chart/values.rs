//! What the chart renders for each of its values.

use crate::support::{
    Value, Workspace, app,
    helm::{self, CHARTS, Helm},
    items, json,
    manifests::{config_map, crd},
    text,
    values::{ALL_JOBS, FULL, WITH_FILES, jobs, many_values, names, render},
};

#[test]
fn every_job_gets_the_defaults_with_its_own_values_on_top() {
    let workspace = Workspace::new("chart-contexts");
    let values = many_values();
    for helm in Helm::BOTH {
        let manifests = render(helm, &workspace, &values, "");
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
            assert_eq!(items(&container["args"]).contains(&json!("--on-unsafe=keep")), name.ends_with("rollback"));
            assert!(text(&container["image"]).starts_with("mirror.example/hookwright@sha256:"));
            let placed = [
                &pod["nodeSelector"]["pool"],
                &pod["priorityClassName"],
                &pod["imagePullSecrets"][0]["name"],
                &pod["volumes"][2]["name"],
            ];
            assert_eq!(placed, ["a", "high", "pull", "more"]);
            assert_eq!(template["metadata"]["labels"]["sidecar.istio.io/inject"], "false");
            assert_eq!(template["metadata"]["annotations"]["linkerd.io/inject"], "disabled");
            let more = [
                &template["metadata"]["labels"]["team"],
                &template["metadata"]["annotations"]["note"],
                &pod["tolerations"][0]["operator"],
                &container["volumeMounts"][2]["mountPath"],
            ];
            assert_eq!(more, ["a", "1", "Exists", "/more"]);
            assert_eq!(pod["automountServiceAccountToken"], false);
            assert!(pod["affinity"]["podAntiAffinity"].is_object());
            let is_final = job["backoffLimit"] == 0
                || job["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"] == json!([2, 3]);
            // The early Job exits 0 after a refusal.
            assert!(is_final || container["args"][0] == "early", "{name} would retry a refusal");
            let selects = |it: &Value| {
                it["spec"]["podSelector"]["matchLabels"]["hookwright/set"]
                    == template["metadata"]["labels"]["hookwright/set"]
            };
            assert!(manifests.iter().any(selects), "no NetworkPolicy covers {name}");
        }
        assert!(
            !json!(render(helm, &workspace, FULL, ALL_JOBS)).to_string().contains("runAsUser"),
            "OpenShift rejects a fixed UID"
        );
    }
}

#[test]
fn a_phase_with_nothing_to_do_gets_no_job() {
    let workspace = Workspace::new("chart-modes");
    for helm in Helm::BOTH {
        assert_eq!(render(helm, &workspace, "{}", ""), [Value::Null; 0]);
        assert_eq!(names(&render(helm, &workspace, "plan: {crds: {embedded: true}}", "")), ["pre", "rollback"]);
        assert_eq!(names(&render(helm, &workspace, "plan: {stages: [{wait: [svc/a]}]}", "")), ["post"]);
        assert_eq!(
            names(&render(helm, &workspace, FULL, ALL_JOBS)),
            ["cleanup", "early", "post", "post", "pre", "renew", "rollback"]
        );

        assert_eq!(
            names(&render(
                helm,
                &workspace,
                "plan: {name: a, crds: {embedded: true}, stages: [{apply: null}]}",
                ALL_JOBS
            )),
            ["pre", "rollback"]
        );
        let migrating = render(helm, &workspace, "plan: {crds: {embedded: true, migrate: true}}", "");
        let keeps = |(_, job): &(&str, &Value)| job.to_string().contains("--on-unsafe=keep");
        assert_eq!(
            jobs(&migrating).into_iter().filter(keeps).map(|it| it.0).collect::<Vec<_>>(),
            ["post-rollback", "rollback"]
        );

        let ordinary = |values: &str| jobs(&render(helm, &workspace, values, "--set hooks=false"))[0].0.to_owned();
        assert!(ordinary(FULL).starts_with("all-1-"));
        assert_ne!(ordinary(FULL), ordinary(&FULL.replace("name: a}", "name: b}")));

        workspace.file("values.yaml", FULL);
        let fails = |flags: &str| {
            helm.run(&workspace, &format!("template {CHARTS}/hookwright -f values.yaml {flags}")).exits(1)
        };
        fails("--set podSecurityContex.runAsUser=1").says("podSecurityContex");
        fails("--set plan.stages[0].wait[0]=gizmo/a").says("add it to rbac.kinds");
        fails("--set plan.stages[0].apply[0]=/in/the/image").says("rbac.extraRules");
    }
}

#[test]
fn the_charts_rbac_equals_what_rbac_prints_for_every_feature_and_every_known_kind() {
    let workspace = Workspace::new("chart-rbac");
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
    helm::parent(&workspace, "parent", &files);
    let all_jobs = ALL_JOBS.replace("jobs.", "hookwright.jobs.");
    for (helm, flags, phases) in [
        (Helm::V3, &*all_jobs, "cleanup early post pre renew"),
        (Helm::V4, "--set plan.prune=false", "early post pre"),
        (Helm::V4, "--set hookwright.hooks=false", "all"),
    ] {
        let rendered =
            helm::assert_least_rights(&workspace, &helm.template(&workspace, &format!("parent {flags}")), "");
        assert_eq!(Vec::from_iter(rendered).join(" "), phases);
    }
}

#[test]
fn rbac_and_the_service_account_can_be_extended_or_brought_along() {
    let workspace = Workspace::new("chart-own-rbac");
    let values = "
plan: {crds: {paths: [/crds]}, stages: [{wait: [gz/a]}]}
image: {registry: a.example, repository: b/c, tag: '1.10', pullPolicy: Always}
rbac:
  kinds: [{group: a.example, kind: Gizmo, resource: gizmos, namespaced: false, shortNames: [gz]}]
  extraRules: [{apiGroups: [''], resources: [nodes], verbs: [watch]}]";
    let granted = |flags: &str, grant: [&str; 5]| {
        helm::grants(&render(Helm::V4, &workspace, values, flags), |_| true).contains(&grant.map(String::from))
    };
    let any_crd = ["", "apiextensions.k8s.io", "customresourcedefinitions", "", "patch"];
    let named = "--set rbac.crdNames={gizmos.a.example}";
    assert!(granted(named, ["", "a.example", "gizmos", "a", "get"]) && granted(named, ["", "", "nodes", "", "watch"]));
    Helm::V4.run(&workspace, &format!("template {CHARTS}/hookwright -f values.yaml")).exits(1).says("rbac.crdNames");
    assert!(!granted(named, any_crd) && granted(named, ["", "a.example", "gizmos", "", "list"]));

    let own = render(
        Helm::V3,
        &workspace,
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
fn a_published_charts_digest_is_only_for_its_own_image() {
    let workspace = Workspace::new("chart-digest");
    workspace.tool("cp", &format!("-r {}/hookwright published", helm::CHARTS)).ok();
    let own = format!("localhost/hookwright:{}@sha256:{}", env!("CARGO_PKG_VERSION"), "a".repeat(64));
    let chart = std::fs::read_to_string(format!("{}/hookwright/Chart.yaml", helm::CHARTS)).unwrap();
    workspace.file("published/Chart.yaml", &format!("{chart}annotations: {{hookwright/image: '{own}'}}"));
    let other = format!("sha256:{}", "b".repeat(64));
    for (flag, expected) in [
        ("image.pullPolicy=Always", own.as_str()),
        ("image.tag=mine", "localhost/hookwright:mine"),
        ("image.repository=mine", concat!("localhost/mine:", env!("CARGO_PKG_VERSION"))),
        ("global.imageRegistry=a.example", concat!("a.example/hookwright:", env!("CARGO_PKG_VERSION"))),
        ("global.image.registry=a.example", concat!("a.example/hookwright:", env!("CARGO_PKG_VERSION"))),
        ("global.image.registry=a.example,image.registry=localhost", own.as_str()),
        ("global.image.registry=a.example,image.ignoredGlobalRegistry=a.example", own.as_str()),
        ("global.image=text", own.as_str()),
        (&format!("image.digest={other}"), &format!("localhost/hookwright@{other}")),
    ] {
        let manifests = Helm::V3.template(&workspace, &format!("app published --set plan.crds.embedded=true,{flag}"));
        assert_eq!(helm::Job::all(&manifests)[0].pod["containers"][0]["image"], expected);
    }
}

#[test]
fn the_chart_finds_each_crd_in_any_layout_and_mends_no_bad_byte() {
    let workspace = Workspace::new("chart-layouts");
    helm::parent(
        &workspace,
        "app",
        &[("values.yaml", "plan: {crds: {paths: [files]}}"), ("templates/plan.yaml", WITH_FILES)],
    );
    let head = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n";
    let versions = "  versions:\n  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: é\u{fffd}}}}\n";
    let names = |kind| format!("  group: a.example\n  scope: Cluster\n  names: {{kind: {kind}, plural: {kind}s}}\n");
    let metadata = |kind| format!("metadata: {{name: {kind}s.a.example}}\n");
    let usual = |kind| format!("{head}{}spec:\n{}{versions}", metadata(kind), names(kind));
    let file = [
        format!("---\n{}", usual("a")),
        format!("--- # versions first\n{head}{}spec:\n{versions}{}", metadata("b"), names("b")),
        format!("---\n{head}spec:\n{}{versions}{}", names("c"), metadata("c")),
        format!("---\n{}---\n", usual("d")).replace('\n', "\r\n"),
    ];
    workspace.file("app/files/crds.yaml", &file.concat());
    let manifests = Helm::V3.template(&workspace, "app app");
    let rules = items(&manifests.iter().find(|it| it["kind"] == "ClusterRole").unwrap()["rules"]).iter();
    let on_crds = rules.filter(|rule| rule["resources"][0] == "customresourcedefinitions");
    let granted: Vec<_> = on_crds.flat_map(|rule| items(&rule["resourceNames"])).collect();
    assert_eq!(granted, ["as.a.example", "bs.a.example", "cs.a.example", "ds.a.example"]);

    let latin_1: Vec<_> = usual("a").chars().filter_map(|it| u8::try_from(it).ok()).collect();
    std::fs::write(workspace.file("app/files/crds.yaml", ""), latin_1).unwrap();
    app::piped(&workspace, "app --set hookwright.rbac.crdNames={as.a.example}", "validate")
        .exits(2)
        .says("crds.yaml:9")
        .says("neither UTF-8 nor UTF-16");
}

#[test]
fn a_plan_with_only_uninstall_stages_is_checked_at_install_by_a_job_without_permissions() {
    let workspace = Workspace::new("chart-guards");
    for (stage, cause) in [
        ("delete: [crd/a.b.c]", "withData"),
        ("delete: [{target: cm/a, where: {field: .a}}]", "says nothing of the field"),
        ("giveUpAfter: 0s, delete: [cm/a]", "before it began"),
        ("patch: [{target: pvc/a, removeFinalizers: [kubernetes.io/pvc-protection]}]", "own finalizer"),
    ] {
        for flags in ["", "--set jobs.cleanup.enabled=true"] {
            let manifests =
                render(Helm::V4, &workspace, &format!("plan: {{stages: [{{phase: cleanup, {stage}}}]}}"), flags);
            let job = helm::Job::all(&manifests).into_iter().find(|job| job.phase() == "validate").unwrap();
            assert!(job.grants().is_empty() && job.pod["automountServiceAccountToken"] == false);
            workspace.hookwright("validate", &job.mount(&workspace)).exits(2).says(cause);
        }
    }
}

#[test]
fn a_mistake_in_an_uninstall_stage_fails_either_the_rendering_or_the_validate_job() {
    let workspace = Workspace::new("chart-late-mistakes");
    let test = |test: &str| format!("delete: [{{target: pod, all: true, where: {{{test}}}}}]");
    for (stage, cause) in [
        (test("field: .metadata.labels.app.kubernetes.io/name, equals: a"), "write a path"),
        (test("field: '.spec.containers[*].name', equals: a"), "write a path"),
        (test("field: .a, below: latest"), "not a version"),
        (test("field: .a, below: 20GB"), "not a version"),
        (test("field: .a, matches: a, below: null"), "is empty"),
        (test("field: .a, not: ''"), "is empty"),
        (test("field: .a, equals: [a]"), "takes text"),
        ("delete: [{target: clusterrole, all: true, namespace: a}]".into(), "would not narrow"),
        ("patch: [{target: cm/a, removeFinalizers: ['a.example/*']}]".into(), "not a finalizer's name"),
        ("patch: [{target: cm/a, merge: {metadata: {labels: null}}}]".into(), "would remove all"),
        ("wait: [{target: service, all: true}]".into(), "one at a time"),
        ("wait: ['tcp://db']".into(), "tcp://HOST:PORT"),
    ] {
        let plan = format!("stages: [{{phase: cleanup, {stage}}}]");
        let template = format!(
            r#"{{{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (fromYaml `{plan}`)) }}}}"#
        );
        helm::parent(&workspace, "app", &[("templates/plan.yaml", &template)]);
        let rendered = Helm::V4.run(&workspace, "template app app");
        if rendered.code == Some(0) {
            let manifests = Helm::V4.template(&workspace, "app app");
            let job = helm::Job::all(&manifests).into_iter().find(|job| job.phase() == "validate").unwrap();
            workspace.hookwright("validate", &job.mount(&workspace)).exits(2).says(cause);
        } else {
            rendered.says("hookwright: plan.stages[0]");
        }
    }
}

#[test]
fn a_secrets_value_in_a_patch_is_never_rendered() {
    let workspace = Workspace::new("chart-secret-patch");
    for (merge, code) in [("{stringData: {a: b}}", 1), ("{data: b}", 1), ("[b]", 1), ("{data: {a: null}}", 0)] {
        workspace
            .file("values.yaml", &format!("plan: {{stages: [{{patch: [{{target: secret/a, merge: {merge}}}]}}]}}"));
        let rendered = Helm::V3.run(&workspace, &format!("template {CHARTS}/hookwright -f values.yaml")).exits(code);
        assert_eq!(rendered.stderr.contains("Secret's value"), code == 1, "{merge}");
    }
}

#[test]
fn placement_lifetime_and_account_values_reach_each_job() {
    let workspace = Workspace::new("chart-values");
    let values = format!(
        "{FULL}
global: {{imagePullSecrets: [shared]}}
imagePullSecrets: [{{name: own}}]
dnsPolicy: Default
ttlSecondsAfterFinished: 0
topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}}]
serviceAccount: {{annotations: {{role: a}}}}"
    );
    let manifests = render(Helm::V4, &workspace, &values, ALL_JOBS);
    for (name, job) in jobs(&manifests) {
        let pod = &job["template"]["spec"];
        assert_eq!(
            json!([
                job["ttlSecondsAfterFinished"],
                pod["dnsPolicy"],
                pod["topologySpreadConstraints"][0]["maxSkew"],
                pod["imagePullSecrets"]
            ]),
            json!([(!name.starts_with("early")).then_some(60), "Default", 1, [{"name": "shared"}, {"name": "own"}]])
        );
    }
    let accounts: Vec<_> = manifests.iter().filter(|it| it["kind"] == "ServiceAccount").collect();
    assert!(accounts.len() == 7 && accounts.iter().all(|it| it["metadata"]["annotations"]["role"] == "a"));
}

#[test]
fn no_combination_of_values_renders_two_objects_of_one_name() {
    let workspace = Workspace::new("chart-twins");
    let remote = config_map("b, namespace: other");
    let values = format!(
        "{{plan: {{name: app, prune: true, certificates: [{{secret: tls, service: a, inject: [validatingwebhookconfiguration/a]}}],
        stages: [{{apply: [{remote}]}}, {{phase: postCleanup, delete: [{{target: cm/b, namespace: other}}]}}]}}}}"
    );
    let switches = [
        "serviceAccount.name=named",
        "rbac.create=false",
        "rbac.uninstallWithRoles=true",
        "jobs.cleanup.enabled=false",
        "jobs.renew.enabled=true",
        "networkPolicy.enabled=true",
    ];
    for choice in 0..1 << switches.len() {
        let on = switches.iter().enumerate().filter(|(bit, _)| choice >> bit & 1 == 1);
        let flags = on.fold(String::new(), |flags, (_, switch)| format!("{flags} --set {switch}"));
        let manifests = render(Helm::V3, &workspace, &values, &flags);
        let mut seen = std::collections::BTreeSet::new();
        for it in &manifests {
            let id = [&it["kind"], &it["metadata"]["namespace"], &it["metadata"]["name"]].map(text);
            assert!(seen.insert(id), "{id:?} is rendered twice with{flags}");
        }
        for job in manifests.iter().filter(|it| it["kind"] == "Job") {
            let events = |it: &Value| text(&it["metadata"]["annotations"]["helm.sh/hook"]).to_owned();
            let name = &job["spec"]["template"]["spec"]["serviceAccountName"];
            let account = manifests.iter().find(|it| it["kind"] == "ServiceAccount" && it["metadata"]["name"] == *name);
            let exists_at = |event: &str| match events(account.unwrap()).as_str() {
                "" => !event.starts_with("pre-") && event != "post-delete",
                own => own.split(',').any(|listed| listed == event),
            };
            assert!(events(job).split(',').all(exists_at), "{} has no account with{flags}", job["metadata"]["name"]);
        }
    }
}
