//! `validate` on a rendered chart: each mistake, its message, and the nearest thing to it that is none.

use crate::support::{
    Workspace,
    app::{self, Change},
    encoded,
    helm::{self, Helm},
    manifests::{config_map, crd, idle_pod, widget},
    process::Ended,
};

const WAIT: &str = "{wait: [deployment/server]}";
const HOOKWRIGHT: &str = "hookwright:\n";

struct Lint(Workspace);

impl Lint {
    fn new(name: &str) -> Self {
        Self(Workspace::new(&format!("lint-{name}")))
    }

    #[track_caller]
    fn validate(&self, changes: &[Change]) -> Ended {
        app::write(&self.0, changes);
        app::piped(&self.0, "app --include-crds", "validate")
    }

    #[track_caller]
    fn error(&self, changes: &[Change], message: &str) {
        let log = self.validate(changes).exits(2).stderr;
        assert!(log.lines().any(|it| it.contains("ERROR") && it.contains(&self.0.fill(message))), "{log}");
    }

    #[track_caller]
    fn warning(&self, changes: &[Change], message: &str) {
        self.validate(changes).ok().says("WARN").says(&self.0.fill(message));
    }

    #[track_caller]
    fn clean(&self, changes: &[Change]) {
        assert_eq!(self.validate(changes).ok().stderr, "");
    }
}

#[test]
fn the_examples_give_no_warning() {
    let lint = Lint::new("examples");
    lint.clean(&[]);
    lint.0.tool("cp", &format!("-r {} charts", helm::CHARTS)).ok();
    for (example, flags) in
        [("spire", ""), ("operator", ""), ("operator", "--set certManager.enabled=true"), ("umbrella", "")]
    {
        Helm::V4.run(&lint.0, &format!("dependency update --skip-refresh charts/examples/{example}")).ok();
        for helm in Helm::BOTH {
            let rendered = helm.run(&lint.0, &format!("template app charts/examples/{example} {flags}")).ok().stdout;
            assert_eq!(lint.0.hookwright("validate", &rendered).ok().stderr, "", "{example} {flags}");
        }
    }
}

#[test]
fn a_target_that_the_chart_does_not_render() {
    let lint = Lint::new("targets");
    let unrendered = "but the chart does not render it; the nearest name is";
    lint.error(&[("deployment/server", "deployment/sevrer")], &format!("`wait`, {unrendered} server"));
    lint.error(&[("deployment/server", "deployment/app-server")], &format!("{unrendered} server"));
    lint.error(
        &[("deployment/server", "'tcp://servr:443'")],
        &format!("service/servr: the plan names it under `wait`, {unrendered} server"),
    );
    lint.error(&[("configuration/$NS]", "configuration/$NSx]")], &format!("`inject`, {unrendered} $NS"));
    lint.error(
        &[("service: server,", "service: server, restart: [deploy/serve],")],
        &format!("`restart`, {unrendered} server"),
    );
    lint.warning(&[("deployment/server", "deployment/cert-manager")], &format!("{unrendered} server"));
    lint.warning(&[("deployment/server", "statefulset/db")], "nor any other StatefulSet");
    lint.warning(
        &[("deployment/server", "{target: deployment/server, namespace: other}")],
        "server, in the namespace $NS",
    );
    lint.warning(
        &[(WAIT, "{patch: [{target: service/servr, merge: {spec: {type: NodePort}}}]}")],
        &format!("`patch`, {unrendered} server"),
    );
    lint.clean(&[("deployment/server", "secret/server-tls-ca, {target: cm/old, for: absent}, 'https://example.com'")]);
    lint.clean(&[(WAIT, "{phase: pre, wait: [crd/issuers.cert-manager.io], refuse: [deployment/serve]}")]);
}

#[test]
fn a_rendered_bundle_and_a_webhook_that_nobody_injects() {
    let lint = Lint::new("bundles");
    for bundle in ["''", "Cg=="] {
        let client = format!("clientConfig: {{caBundle: {bundle}, ");
        lint.error(&[("clientConfig: {", &client)], "$NS (templates/app.yaml): the chart renders a caBundle");
    }
    let uninjected = (", inject: [validatingwebhookconfiguration/$NS]", "");
    lint.error(&[uninjected], "nobody injects its caBundle, so the API server cannot verify service/server");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: own},
                 rules: [{apiGroups: [admissionregistration.k8s.io], resources: ['*'], verbs: [update]}]}";
    lint.warning(&[uninjected, ("", role)], "unless the program that has clusterrole/own does");
    let annotated = ("{name: $NS}", "{name: $NS, annotations: {cert-manager.io/inject-ca-from: a/b}}");
    lint.clean(&[uninjected, annotated]);
    lint.warning(&[annotated], "leaves that to cert-manager");
    let rendered = ("clientConfig: {", "clientConfig: {caBundle: Cg==, ");
    lint.error(&[annotated, rendered], "the chart renders a caBundle");
    lint.error(
        &[("{name: $NS}", "{name: $NS, annotations: {helm.sh/hook: pre-install}}"), rendered],
        "the chart renders a caBundle",
    );
    let api = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.a.example}, spec: {service: {name: server, namespace: $NS}}}";
    lint.error(&[("", api)], "apiservice/v1.a.example (templates/app.yaml): nobody injects");
    lint.clean(&[("", &api.replace("spec: {", "spec: {insecureSkipTLSVerify: true, "))]);
}

#[test]
fn what_both_the_chart_and_the_plan_make() {
    let lint = Lint::new("owners");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: server-tls}}";
    let both = "(templates/app.yaml): both the chart and the plan create it";
    lint.error(&[("", secret)], &format!("secret/server-tls {both}"));
    let password = ("name: app\n", "name: app\n    secrets: [{secret: db, keys: {a: {random: 8}}}]\n");
    let rendered =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, data: {{a: {}}}}}", encoded("hunter22"));
    lint.validate(&[password, ("", &rendered)])
        .exits(2)
        .says(both)
        .never_says("hunter22")
        .never_says(&encoded("hunter22"));
    let namespace = ("name: app\n", "name: app\n    createNamespaces: [other]\n");
    lint.error(
        &[namespace, ("", "{apiVersion: v1, kind: Namespace, metadata: {name: other}}")],
        &format!("namespace/other {both}"),
    );

    let staged = |manifest: String| format!("{{apply: [{manifest}]}}");
    let (own, added) =
        (config_map("a"), config_map("a, annotations: {hookwright/adopt: 'false'}").replace("a: b", "c: d"));
    lint.error(
        &[("", &own), (WAIT, &staged(own.replace("a: b", "a: c")))],
        "stage 1 create it, and they differ in .data.a",
    );
    lint.warning(&[("", &own), (WAIT, &staged(own.clone()))], "both the chart and the plan's stage 1 create it");
    lint.clean(&[("", &own), (WAIT, &staged(added))]);
    let text = ("name: app\n", "name: app\n    secrets: [{secret: url, keys: {a: {text: '${db/a}'}}}]\n");
    lint.error(&[text, ("", &rendered)], "a text of url refers to it in pre");

    let filled = ("service: server,", "service: server, create: false,");
    lint.clean(&[filled, ("", secret)]);
    lint.error(&[filled, ("", &secret.replace("}}", "}, data: {tls.crt: ''}}"))], "the chart renders its key tls.crt");
    lint.error(
        &[filled, ("", &secret.replace("}}", "}, type: kubernetes.io/tls}"))],
        "its type makes the chart render",
    );
    lint.warning(
        &[
            (WAIT, "{phase: cleanup, delete: [deployment/server]}"),
            (HOOKWRIGHT, "hookwright:\n  jobs: {cleanup: {enabled: false}}\n"),
        ],
        "the stages of phase cleanup: they will not run",
    );
}

#[test]
fn a_certificate_that_lacks_its_name_or_that_no_pod_mounts() {
    let lint = Lint::new("certificates");
    lint.error(
        &[("service: server,", "dnsNames: [server],")],
        "calls server.$NS.svc, but this certificate has only the names server",
    );
    lint.clean(&[("service: server,", "dnsNames: ['*.$NS.svc'],")]);
    lint.error(&[("secretName: server-tls", "secretName: server-cert")], "mounts server-cert, which nothing creates");
    lint.warning(
        &[("secret: {secretName: server-tls}", "emptyDir: {}")],
        "no pod behind service/server mounts this certificate",
    );
    lint.warning(
        &[("    stages:", "      - {secret: spare, dnsNames: [a]}\n    stages:")],
        "secret/spare: no pod of the chart mounts this",
    );
    let projected = ("secret: {secretName: server-tls}", "projected: {sources: [{secret: {name: server-tls}}]}");
    lint.clean(&[projected]);
    lint.error(
        &[("secretName: server-tls", "secretName: server-cert"), ("name: tls,", "name: server-tls,")],
        "mounts server-cert",
    );
    let variable =
        "          env: [{name: A, valueFrom: {secretKeyRef: {name: server-tls, key: token}}}]\n          args:";
    lint.error(&[("          args:", variable)], "it reads the key token");
    lint.warning(&[("/tls/tls.crt", "/tls/cert")], "it reads the key cert of server-tls");
    lint.error(
        &[("secretName: server-tls", "secretName: server-tls, items: [{key: cert, path: a}]")],
        "it reads the key cert",
    );
}

#[test]
fn a_resource_whose_crd_comes_from_the_plan() {
    let lint = Lint::new("kinds");
    let staged = format!("{{apply: [{}]}}", crd("").trim());
    lint.error(
        &[(WAIT, &staged), ("", &widget("own", ""))],
        "widget/own (templates/app.yaml): its CRD, widgets.$GROUP, comes from the plan",
    );
    lint.warning(&[("", &widget("own", ""))], "must admit it, and has no caBundle until the post Job has run");
    let hook =
        |event: &str| widget(&format!("own, annotations: {{helm.sh/hook: {event}, helm.sh/hook-weight: '5'}}"), "");
    lint.error(&[(WAIT, &staged), ("", &hook("pre-install"))], "this hook runs before the plan has installed its CRD");
    lint.clean(&[(WAIT, &staged), ("", &hook("post-install"))]);
    lint.0.file("app/crds/widgets.yaml", &crd(""));
    lint.clean(&[
        (WAIT, &staged),
        ("", &widget("own", "")),
        ("sideEffects:", "failurePolicy: Ignore\n    sideEffects:"),
    ]);
}

#[test]
fn a_webhook_that_would_block_the_post_jobs_pod() {
    let lint = Lint::new("blocked");
    let on_pods = ("[$GROUP], apiVersions: [v1], resources: [widgets]", "[''], apiVersions: [v1], resources: [pods]");
    lint.error(&[on_pods], "its webhook hook.$GROUP fails closed, and would block the post Job's own pod");
    lint.error(&[on_pods, ("{name: $NS}", "{name: $NS, annotations: {helm.sh/hook: pre-install}}")], "own pod");
    lint.error(&[(on_pods.0, &on_pods.1.replace("pods", "serviceaccounts"))], "the post Job's own ServiceAccount");
    for (more, is_exempt) in [
        ("failurePolicy: Ignore", true),
        (
            "objectSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [hookwright]}]}",
            true,
        ),
        (
            "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [$NS]}]}",
            true,
        ),
        ("namespaceSelector: {matchLabels: {inject: 'yes'}}", true),
        ("namespaceSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}", false),
        ("matchConditions: [{name: a, expression: 'true'}]", false),
    ] {
        let changes = [on_pods, ("sideEffects:", &*format!("{more}\n    sideEffects:"))];
        if is_exempt { lint.clean(&changes) } else { lint.warning(&changes, "may block the post Job's own pod") }
    }
}

#[test]
fn a_deadlock_under_wait_or_between_waves() {
    let lint = Lint::new("order");
    let needs = ("          args:", "          envFrom: [{configMapRef: {name: late}}]\n          args:");
    let applies = format!("{{apply: [{}]}}", config_map("late"));
    let wave = |wave: u8| {
        format!("hookwright:\n  jobs: {{post: {{annotations: {{argocd.argoproj.io/sync-wave: '{wave}'}}}}}}\n")
    };
    lint.clean(&[needs, (WAIT, &applies)]);
    let after_a_delete =
        format!("{{delete: [{{target: cm/old, where: {{field: .data.a, exists: true}}}}]}}\n      - {applies}");
    lint.error(
        &[needs, (WAIT, &after_a_delete)],
        "a deadlock under --wait, Flux and Argo CD: it cannot start without configmap/late",
    );
    lint.clean(&[(needs.0, &needs.1.replace("late", "late, optional: true")), (WAIT, &after_a_delete)]);
    lint.error(
        &[needs, (WAIT, &applies), (HOOKWRIGHT, &wave(1))],
        "between sync waves: it is in wave 0, and it cannot start",
    );
    let later = (
        "Deployment\nmetadata: {name: server",
        "Deployment\nmetadata: {annotations: {argocd.argoproj.io/sync-wave: '2'}, name: server",
    );
    let both = |wait: &str| format!("{{wait: [{wait}], apply: [{}]}}", config_map("late"));
    let awaited = both("deploy/server");
    lint.warning(
        &[later, (WAIT, &awaited), (HOOKWRIGHT, &wave(1))],
        "a long delay between sync waves: it is in wave 2",
    );
    lint.clean(&[later, (WAIT, &awaited), (HOOKWRIGHT, &wave(2))]);
    lint.clean(&[later]);
    lint.error(
        &[later, (HOOKWRIGHT, "hookwright:\n  hooks: false\n")],
        "a deadlock between sync waves: it is in wave 2",
    );

    lint.error(&[needs, (WAIT, &awaited)], "applied only after stage 1 has waited for it");
    lint.error(&[(WAIT, &both("cm/late"))], "the plan waits for it before it applies it");
    lint.error(&[("{wait:", "{phase: pre, wait:")], "a stage of pre waits for it, and Helm creates it only after pre");
    lint.clean(&[("{wait:", "{phase: pre, giveUpAfter: 5s, wait:")]);
    let hook = |weight: i8| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a, annotations: {{helm.sh/hook: pre-install, helm.sh/hook-weight: '{weight}'}}}},
              spec: {{{}, volumes: [{{name: a, secret: {{secretName: server-tls}}}}]}}}}",
            idle_pod()
        )
    };
    lint.error(&[("", &hook(-1))], "this hook needs secret/server-tls, and runs before the plan has created it");
    lint.clean(&[("", &hook(1))]);
}

#[test]
fn an_uninstall_job_that_loses_its_namespace() {
    let lint = Lint::new("own-namespace");
    let jobs = (HOOKWRIGHT, "hookwright:\n  jobs: {cleanup: {enabled: true}, postCleanup: {enabled: true}}\n");
    let stage = |phase: &str, target: &str| format!("{{phase: {phase}, delete: [{{{target}, withData: true}}]}}");
    let (elsewhere, namespace) =
        (stage("postCleanup", "target: namespace/scratch"), "{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}");
    let base = [jobs, (WAIT, &format!("{WAIT}\n      - {elsewhere}")), ("", namespace)];
    lint.error(&base, "Helm deletes the release's own namespace");
    let kept = namespace.replace("$NS", "$NS, annotations: {helm.sh/resource-policy: keep}");
    lint.clean(&[base[0], base[1], ("", &kept)]);
    for (phase, target) in [("postCleanup", "target: namespace/$NS"), ("cleanup", "target: namespaces, all: true")] {
        lint.error(&[jobs, (WAIT, &stage(phase, target))], &format!("a stage of {phase} deletes the release's own"));
    }
    let named = |glob: &str| {
        stage("cleanup", &format!("target: namespaces, all: true, where: {{field: .metadata.name, matches: '{glob}'}}"))
    };
    lint.clean(&[jobs, (WAIT, &format!("{WAIT}\n      - {}", named("scratch-*"))), ("", &kept)]);
    lint.error(&[jobs, (WAIT, &named("lint-*")), ("", &kept)], "a stage of cleanup deletes the release's own");
}

#[test]
fn a_release_near_its_limit() {
    let lint = Lint::new("size");
    let noise = |bytes: usize| config_map("noise").replace("a: b", &format!("a: '{{{{ randBytes {bytes} }}}}'"));
    lint.clean(&[("", &noise(400_000))]);
    lint.warning(&[("", &noise(700_000))], "of the 1 MiB that Helm can store");
    let twice = noise(400_000).replace("noise", "more");
    lint.error(&[("", &noise(400_000)), ("", &twice)], "the release: its manifests take 10");
    let plain = config_map("plain").replace("a: b", "a: '{{ repeat 1048577 `x` }}'");
    lint.error(&[("", &plain)], "configmap/plain (templates/app.yaml): it has 1048577 bytes");

    let template = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan "files" .Values.files) }}"#;
    helm::parent(
        &lint.0,
        "files",
        &[("values.yaml", "plan: {stages: [{apply: [a.yaml]}]}"), ("templates/plan.yaml", template)],
    );
    app::write(&lint.0, &[("", &noise(250_000))]);
    let rendered = Helm::V4.template(&lint.0, "app app");
    lint.0.file("a.yaml", &rendered.iter().find(|it| it["metadata"]["name"] == "noise").unwrap().to_string());
    app::piped(&lint.0, r"files --set-file files.a\.yaml=a.yaml", "validate")
        .ok()
        .says("% more, unless they are a subchart's");
}

#[test]
fn a_chart_is_read_as_helm_prints_it_and_only_by_the_commands_that_read() {
    let lint = Lint::new("input");
    let workspace = &lint.0;
    app::write(
        workspace,
        &[("{name: server}\nspec: {selector", "{name: server, labels: {a: b, a: c}}\nspec: {selector")],
    );
    let rendered = Helm::V3.run(workspace, "template app app").ok().stdout;
    for text in [format!("Pulled: example.com/app:1\nDigest: sha256:0\n{rendered}"), rendered.replace('\n', "\r\n")] {
        assert_eq!(workspace.hookwright("validate -o json", &text).ok().json()["warnings"], serde_json::json!([]));
    }
    workspace
        .hookwright("rbac --service-account a/b -n elsewhere", &rendered)
        .ok()
        .says(&workspace.fill("namespace: $NS"))
        .never_says("elsewhere");
    for command in ["run", "renew", "cleanup"] {
        workspace.hookwright(command, &rendered).exits(2).says("Only the commands that read take a rendered chart");
    }
    app::piped(workspace, "app --no-hooks", "validate").exits(2).says("without --no-hooks");
    app::piped(workspace, "app --set hookwright.plan=null", "validate")
        .exits(2)
        .says("`hookwright init CHART` writes one");

    // A path in the Job's image is never looked for on this machine.
    let local = workspace.file("local/widgets.yaml", "not: [yaml");
    let paths = format!("name: app\n    crds: {{paths: [{}]}}\n", local.display());
    lint.warning(
        &[("name: app\n", &paths), (HOOKWRIGHT, "hookwright:\n  rbac: {crdNames: [widgets.a.example]}\n")],
        "is not among the chart's files",
    );
}

#[test]
fn a_patch_of_a_field_that_the_chart_renders() {
    let lint = Lint::new("drift");
    let patch = |fields| {
        format!(
            "{{patch: [{{target: validatingwebhookconfiguration/$NS, merge: {{webhooks: [{{name: hook.$GROUP, {fields}}}]}}}}]}}"
        )
    };
    lint.warning(&[(WAIT, &patch("sideEffects: NoneOnDryRun"))], "a patch changes .webhooks[hook.$GROUP].sideEffects");
    lint.clean(&[(WAIT, &patch("sideEffects: None, timeoutSeconds: 3"))]);
}

#[test]
fn a_hook_whose_pod_needs_what_the_chart_creates_later() {
    let lint = Lint::new("startup");
    let volume = "extraVolumes: [{name: a, configMap: {name: late}}]";
    for (value, kind, is_error) in [
        ("priorityClassName: late", "scheduling.k8s.io/v1, kind: PriorityClass", true),
        ("serviceAccount: {create: false, name: late}", "v1, kind: ServiceAccount", true),
        (volume, "v1, kind: ConfigMap", true),
        ("imagePullSecrets: [{name: late}]", "v1, kind: Secret", false),
    ] {
        let values = format!("{HOOKWRIGHT}  {value}\n");
        let object =
            |annotations| format!("{{apiVersion: {kind}, metadata: {{name: late, annotations: {{{annotations}}}}}}}");
        let message = "/late, which the chart creates only after this hook";
        lint.validate(&[(HOOKWRIGHT, &values), ("", &object(""))]).exits(if is_error { 2 } else { 0 }).says(message);
        let early = object("helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '-100'");
        lint.validate(&[(HOOKWRIGHT, &values), ("", &early)]).never_says(message);
    }
}

#[test]
fn a_text_whose_source_comes_too_late_and_a_stage_that_deletes_its_own_namespace() {
    let lint = Lint::new("late-text");
    let text = ("name: app\n", "name: app\n    secrets: [{secret: url, keys: {a: {text: '${given/a}'}}}]\n");
    let applied = "{apply: [{apiVersion: v1, kind: Secret, metadata: {name: given}}]}";
    lint.error(&[text, (WAIT, applied)], "a stage of post provides it only after that");

    let plan = "{namespace: a, stages: [{phase: cleanup, delete: [{target: ns/a, withData: true}]}]}";
    lint.0.hookwright("validate", plan).ok().says("deletes the plan's own namespace");
    let stage = "{phase: post, delete: [{target: ns, all: true, withData: true}]}";
    lint.validate(&[(WAIT, stage)]).says("namespace/").says("post");
}

#[test]
fn an_init_container_that_its_pod_would_run_as_root() {
    let lint = Lint::new("root");
    let pod = |more| {
        let wait = format!(
            r#"include "hookwright.waitContainer" (dict "context" .Subcharts.hookwright "targets" (list "tcp://a:1") {more})"#
        );
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{securityContext: {{runAsUser: 0}}, initContainers: [ {{{{ {wait} }}}} ]}}}}"
        )
    };
    lint.error(&[("", &pod(""))], "takes runAsUser: 0 from the pod");
    lint.clean(&[("", &pod(r#""runAsUser" 65532"#))]);
}

#[test]
fn a_file_under_crds_that_has_source_comments_of_its_own() {
    let lint = Lint::new("origins");
    let render = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (dict "crds" (dict "paths" (list "crds"))) "files" (.Files.Glob "crds/*")) }}"#;
    for chart in ["upstream", "app"] {
        let documents = [crd(""), crd("").replace("idget", "adget")]
            .map(|crd| format!("---\n# Source: {chart}/templates/crds.yaml\n{crd}"));
        helm::parent(&lint.0, "app", &[("templates/plan.yaml", render), ("crds/all.yaml", &documents.concat())]);
        app::piped(&lint.0, "app --include-crds", "validate").ok();
    }
}
