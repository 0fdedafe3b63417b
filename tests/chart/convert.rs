//! `init CHART`: the converted chart follows its values, and the proof leaves out whatever would not.

use std::fs;

use crate::support::{
    Value, Workspace, app,
    conversion::{CERTGEN, assert_has, certgen_chart, generating_chart, init, plain_chart, prove, yaml},
    helm::{self, Helm, Job},
    items, json,
    manifests::crd,
    text,
};

/// The plan of the `pre` Job, and the whole rendering.
fn rendered(workspace: &Workspace, arguments: &str) -> (Value, String) {
    let output = Helm::V3.run(workspace, &format!("template other {arguments}")).ok().stdout;
    assert_eq!(workspace.hookwright("validate", &output).ok().stdout, "the plan is valid\n");
    let manifests = crate::support::documents(&output);
    let holder = manifests.iter().find(|manifest| text(&manifest["metadata"]["name"]).ends_with("-pre-plan"));
    let mut plan: Value =
        holder.map(|holder| serde_json::from_str(text(&holder["data"]["plan.yaml"])).unwrap()).unwrap_or_default();
    // The texts are put back in the place of the files that they have become.
    let secrets = plan.get_mut("secrets").and_then(Value::as_array_mut).into_iter().flatten();
    for key in secrets.flat_map(|secret| secret["keys"].as_object_mut().unwrap().values_mut()) {
        if let Some(path) = key["text"]["file"].as_str() {
            Job::all(&manifests).iter().find(|job| job.phase() == "pre").unwrap().mount(workspace);
            key["text"] = fs::read_to_string(workspace.folder.path().join(path)).unwrap().into();
        }
    }
    (plan, output)
}

fn unchanged(workspace: &Workspace, folder: &str) {
    workspace.tool("diff", &format!("-r {folder} before")).ok();
}

#[test]
fn a_chart_that_generates_is_converted_and_follows_its_names_and_values() {
    let workspace = Workspace::new("convert-generated");
    generating_chart(&workspace);
    let summary = init(Helm::V4, &workspace, "shop --write -o json").ok().says("comparing the charts");
    assert!(!summary.all().contains("first-admin") && !summary.all().contains("BEGIN"));
    let summary = summary.json();
    assert_eq!((&summary["leftAlone"], items(&summary["converted"]).len()), (&json!([]), 3), "{summary:#}");
    assert!(summary["proof"]["settings"]["compared"].as_u64() > Some(8));
    assert_has(&summary["guesses"], "so that it cannot block them");
    let file = |path: &str| fs::read_to_string(workspace.folder.path().join("shop").join(path)).unwrap();
    assert!(file("values.yaml").starts_with("# Who logs in.") && file("Chart.yaml").contains("# a comment"));
    assert!(
        !file("templates/_helpers.tpl").contains("shop.tls") && !file("templates/server.yaml").contains("kind: Secret")
    );
    assert!(
        file("templates/hookwright.yaml").contains("certificates:\n  - secret: {{ include \"shop.name\" . }}-tls\n")
    );
    Helm::V4.run(&workspace, "lint shop").ok();

    let (plan, output) = rendered(&workspace, "shop --set fullnameOverride=db,withWidget=true,owner=the-user");
    assert_eq!(output, rendered(&workspace, "shop --set fullnameOverride=db,withWidget=true,owner=the-user").1);
    assert!(!output.contains("caBundle") && !output.contains("the-maintainer"));
    assert_eq!(plan["stages"][0]["apply"][0]["spec"]["owner"], "the-user");
    let certificate = &plan["certificates"][0];
    assert_eq!([&certificate["secret"], &certificate["restart"][0]], ["db-tls", "deployment/server"]);
    assert_eq!(certificate["duration"], "365d");
    assert_eq!(certificate["dnsNames"], yaml(&workspace, "[server.$NS.svc]"));
    let keys = &plan["secrets"][0]["keys"];
    assert_eq!([&keys["password"], &keys["id"]], [&json!({"random": 20}), &json!({"uuid": {}})]);
    assert_eq!(keys["url"]["text"], "db://shop:${password}@db");

    let (plan, with_password) = rendered(&workspace, "shop --set installCRDs=false,password=the-users-own");
    assert!(plan["crds"].is_null() && plan["secrets"][0]["keys"]["password"]["given"]["file"].is_string());
    let checksum = |output: &str| output.lines().find(|line| line.contains("checksum/db")).unwrap().to_owned();
    assert_ne!(checksum(&with_password), checksum(&rendered(&workspace, "shop").1));
    assert!(!with_password.contains("the-users-own"), "a given value is only in a Secret's data");
    init(Helm::V4, &workspace, "shop").exits(2).says("has a plan already");
}

#[test]
fn certgen_is_replaced_under_its_own_switch_and_nothing_changes_without_write() {
    let workspace = Workspace::new("convert-certgen");
    certgen_chart(&workspace, "shop");
    workspace.file("shop/README.md", "| `certgen` | on |\n| `certgenImage` | any |\n");
    workspace.file("shop/tests/job_test.yaml", "templates: [certgen.yaml]");
    workspace.tool("cp", "-r shop before").ok();
    init(Helm::V3, &workspace, "shop").ok().says("Nothing is changed without --write").says("compared in");
    unchanged(&workspace, "shop");

    let summary = init(Helm::V3, &workspace, "--write shop -o json").ok().json();
    assert_eq!(
        summary["removed"],
        json!(["templates/certgen.yaml", "templates/rbac/binding.yaml", "templates/rbac/role.yaml"])
    );
    let stale = json!({"values": ["certgenImage"], "readmeRows": ["README.md, lines 2"], "unitTests": ["tests/job_test.yaml"], "files": []});
    assert_eq!(summary["stale"], stale);
    prove(&workspace, "before shop --retired certgenImage").ok().says("NEW does all that OLD did");
    assert_eq!([&summary["jobsNotUnderstood"], &summary["remove"]], [&json!([]), &json!([])]);
    let (plan, output) = rendered(&workspace, "shop --set tolerations[0].key=the-users");
    let expected = "{secret: other-tls, keys: {ca: ca, cert: cert, key: key}, dnsNames: [server, server.$NS.svc],
                     ipAddresses: [10.0.0.1], inject: [validatingwebhookconfiguration/$NS], restart: [deployment/server]}";
    assert_eq!(plan["certificates"], json!([yaml(&workspace, expected)]));
    assert_eq!(plan["stages"][0]["patch"][0]["merge"]["webhooks"][0]["failurePolicy"], "Fail");
    let manifests = crate::support::documents(&output);
    assert!(helm::Job::all(&manifests).iter().all(|job| job.pod["tolerations"] == json!([{"key": "the-users"}])));
    assert!(!output.contains("name: certgen"));
    let off = Helm::V4.run(&workspace, "template other shop --set certgen=false,hookwright.skipCRDs=true").ok();
    assert!(!off.stdout.contains("hookwright"), "{}", off.stdout);
}

#[test]
fn a_release_name_under_which_the_original_could_not_be_installed_does_not_stop_a_conversion() {
    let workspace = Workspace::new("convert-long-name");
    let name = "{{ $.Release.Name }}-with-a-suffix-that-only-a-very-short-name-has-room-for";
    let service = format!("apiVersion: v1\nkind: Service\nmetadata:\n  name: {name}\n");
    let jobs = CERTGEN.replace("server,server.$(HERE).svc,10.0.0.1", name);
    certgen_chart(&workspace, "shop");
    workspace.file("shop/templates/service.yaml", &service);
    workspace.file(
        "shop/templates/certgen.yaml",
        &jobs
            .replace("--webhook-name=$NS", "--webhook-name=none")
            .replace("--patch-mutating=false, --patch-failure-policy=Fail", "--patch-mutating=false"),
    );
    assert_has(&init(Helm::V3, &workspace, "shop -o json").ok().json()["converted"], "the certgen Jobs");
}

#[test]
fn a_certificate_whose_halves_a_user_may_set_is_converted() {
    let workspace = Workspace::new("convert-halves");
    let secret = r#"{{- $ca := genCA "token" 365 }}
apiVersion: v1
kind: Secret
metadata: {name: token}
data:
  tls.key: {{ .Values.key | default $ca.Key | b64enc }}
  tls.crt: {{ .Values.cert | default $ca.Cert | b64enc }}
"#;
    plain_chart(&workspace, "shop", &[("values.yaml", "key: ''\ncert: ''\n"), ("templates/token.yaml", secret)]);
    init(Helm::V3, &workspace, "shop --write").ok().says("The chart shop is converted");
    assert_eq!(rendered(&workspace, "shop").0["certificates"][0]["secret"], "token");
    let own = Helm::V3.run(&workspace, "template a shop --set key=own,cert=own").ok().stdout;
    assert!(own.contains("tls.key: b3du") && !own.contains("kind: Job"), "{own}");
}

#[test]
fn a_setting_with_two_issuers_is_left_out_and_vetoes_nothing() {
    let workspace = Workspace::new("convert-annotated");
    certgen_chart(&workspace, "shop");
    let path = workspace.folder.path().join("shop/templates/server.yaml");
    let annotated = "Configuration\nmetadata: { {{ if .Values.managed }}annotations: {cert-manager.io/inject-ca-from: a/b},{{ end }} ";
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("Configuration\nmetadata: {", annotated)).unwrap();
    workspace.file("shop/ci/both.yaml", "managed: true");
    init(Helm::V3, &workspace, "shop")
        .ok()
        .says("The plan takes over:\n  - the certgen")
        .says("make no sense in the old chart");
}

#[test]
fn a_second_secret_that_only_repeats_a_password_follows_that_password() {
    let workspace = Workspace::new("convert-repeated");
    let secrets = "{{- $password := randAlphaNum 20 }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {db-password: '{{ $password }}'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: binding}, stringData: {password: '{{ $password }}', uri: 'db://{{ $password }}'}}";
    // In another rendering, a key of the same name has a value of its own.
    let own = "{{ if .Values.own }}{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {password: '{{ randAlphaNum 30 }}'}}{{ end }}";
    plain_chart(
        &workspace,
        "shop",
        &[("templates/secrets.yaml", &format!("{secrets}\n---\n{own}")), ("values.yaml", "own: false")],
    );
    init(Helm::V3, &workspace, "shop --write").ok().says("The chart shop is converted");
    assert_eq!(rendered(&workspace, "shop --set own=true").0["secrets"][2]["keys"]["password"], json!({"random": 30}));
    let keys = rendered(&workspace, "shop").0["secrets"][1]["keys"].clone();
    assert_eq!(keys["password"], json!({"text": "${db/db-password}"}));
    assert_eq!(keys["uri"], json!({"text": "db://${db/db-password}", "replace": true}));
}

#[test]
fn a_marker_follows_its_arguments_and_fails_the_rendering_outside_a_secret() {
    let workspace = Workspace::new("convert-markers");
    let secret = r#"{{- $password := include "shop.password" . }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ $password }}
  other: {{ include "shop.password" . }}
  file: key={{ randAlphaNum 30 }}
{{ tpl .Values.extra (dict "password" $password "Template" .Template) }}"#;
    let files = [
        ("values.yaml", "length: 12\nextra: ''\nmore: ''\n"),
        ("templates/_password.tpl", r#"{{ define "shop.password" }}{{ randAlphaNum (int .Values.length) }}{{ end }}"#),
        ("templates/secret.yaml", secret),
        ("templates/more.yaml", "{{ tpl .Values.more . }}"),
    ];
    plain_chart(&workspace, "shop", &files);
    init(Helm::V3, &workspace, "shop --write").ok().says("The chart shop is converted");
    let expected =
        "{password: {random: 48}, other: {random: 48}, file: {text: 'key=${value}', with: {value: {random: 30}}}}";
    assert_eq!(rendered(&workspace, "shop --set length=48").0["secrets"][0]["keys"], yaml(&workspace, expected));

    let config_map = |value: &str| {
        format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{a: '{{{{ {value} }}}}'}}}}")
    };
    for (key, text, expected) in [
        ("extra", config_map(".password"), "has a generated value in configmap/a"),
        ("extra", config_map(".password | sha256sum"), "has a generated value in configmap/a"),
        (
            "extra",
            "  short: a{{ trunc 8 .password }}".into(),
            "the key short of the Secret db in _secret.yaml is new at every rendering",
        ),
        ("more", config_map("include `shop.password` ."), "a generated value is used outside the templates"),
    ] {
        workspace.file("own.yaml", &json!({key: text}).to_string());
        for helm in [Helm::V3, Helm::V4] {
            helm.run(&workspace, "template a shop -f own.yaml").exits(1).says(expected);
        }
    }
}

#[test]
fn a_crd_job_is_replaced_under_its_switch_and_never_gets_a_second_beside_it() {
    let job = |name: &str, events: &str, script: &str| {
        let pod =
            format!("{{nodeSelector: {{pool: infra}}, containers: [{{name: a, image: kubectl, args: [{script}]}}]}}");
        format!(
            "{{{{- if .Values.{name} }}}}\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}, annotations: {{helm.sh/hook: {events}}}}}, spec: {{template: {{spec: {pod}}}}}}}\n{{{{- end }}}}"
        )
    };
    let workspace = Workspace::new("convert-crd-job");
    for (name, script) in [("shop", "apply -f crds/"), ("busy", "apply -f crds/ && kubectl delete pod a")] {
        let files = [
            ("values.yaml", "refresh: true\nscale: false\n"),
            ("crds/a.yaml", &crd("")),
            ("templates/refresh.yaml", &job("refresh", "pre-upgrade", script)),
            ("templates/scale.yaml", &job("scale", "pre-delete", "scale deployment a --replicas=0")),
        ];
        plain_chart(&workspace, name, &files);
    }
    init(Helm::V3, &workspace, "busy").ok().says("Nothing in busy is converted").says("does other work too");
    let summary = init(Helm::V3, &workspace, "shop --write")
        .ok()
        .says("It is not proven that the plan does the work of job/refresh");
    summary.says(r#"job/scale (templates/scale.yaml), at pre-delete, off by default. See "Scale to zero""#);
    let (plan, output) = rendered(&workspace, "shop");
    assert!(plan["crds"].is_object() && !output.contains("kubectl") && output.contains(r#"{"pool":"infra"}"#));
    assert_eq!(Helm::V3.run(&workspace, "template a shop --set refresh=false").ok().stdout.trim(), "");
}

#[test]
fn only_what_helm_loads_is_read_and_no_schema_is_downloaded() {
    let workspace = Workspace::new("convert-ignored");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let schema =
        json!({"properties": {"a": {"$ref": format!("http://{}/a.json", listener.local_addr().unwrap())}}}).to_string();
    let secret =
        "\u{feff}apiVersion: v1\r\nkind: Secret\r\nmetadata: {name: db}\r\nstringData:\r\n  id: {{ uuidv4 }}\r\n";
    plain_chart(
        &workspace,
        "shop",
        &[
            (".helmignore", "examples/\n"),
            ("examples/a", ""),
            ("values.schema.json", &schema),
            ("templates/a.yaml", secret),
        ],
    );
    workspace.tool("ln", "-s .. shop/examples/loop").ok();
    init(Helm::V4, &workspace, "shop --write").ok().says("The chart shop is converted");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn until_the_templates_are_exchanged_a_write_leaves_the_chart_rendering_as_before() {
    let workspace = Workspace::new("convert-killed");
    certgen_chart(&workspace, "shop");
    workspace.file(
        "shop/values.schema.json",
        r#"{"additionalProperties": false, "patternProperties": {"^(cert|tol)": {}}}"#,
    );
    workspace.tool("cp", "-r shop killed").ok();
    let render = || Helm::V3.run(&workspace, "template a killed").ok().stdout;
    let before = render();
    init(Helm::V3, &workspace, "shop --write").ok().says("The chart shop is converted");
    workspace.file("killed/charts/.hookwright-staging/templates/half-written.yaml", "{{");
    for step in ["values.schema.json", "charts/hookwright", "Chart.yaml"] {
        workspace.tool("cp", &format!("-r shop/{step} killed/{step}")).ok();
        assert_eq!(render(), before, "{step}");
    }
    init(Helm::V3, &workspace, "killed --write").ok();
    workspace.tool("diff", "-r shop killed").ok();
}

#[test]
fn a_call_that_no_rendering_reaches_is_never_lost() {
    let workspace = Workspace::new("convert-unreached");
    let unreached = "{{- if .Capabilities.APIVersions.Has `a/v1` }}";
    let secret = |name: &str| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\ndata:\n");
    let pair = |host: &str| {
        format!(
            "{{{{- $c := genSignedCert `a` nil (list `{host}`) 9 $ca }}}}\n  tls.crt: {{{{ b64enc $c.Cert }}}}\n  tls.key: {{{{ b64enc $c.Key }}}}"
        )
    };
    let tls = format!(
        "{{{{- $ca := genCA `a` 9 }}}}\n{}{unreached}\n{}\n{{{{- else }}}}\n{}\n{{{{- end }}}}",
        secret("tls"),
        pair("a"),
        pair("b")
    );
    // This Secret also has a CA, and a `lookup` that serves only its password.
    let mixed = format!(
        "{{{{- $old := lookup `v1` `Secret` .Release.Namespace `db` }}}}{{{{ $ca := genCA `a` 9 }}}}\n{}  tls.crt: {{{{ b64enc $ca.Cert }}}}
  tls.key: {{{{ b64enc $ca.Key }}}}\n  a: {{{{ ($old.data).a | default (randAlphaNum 20) | b64enc }}}}\n{unreached}\n  b: {{{{ uuidv4 | b64enc }}}}\n{{{{- end }}}}",
        secret("db")
    );
    let job = format!(
        "{unreached}\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: a, annotations: {{helm.sh/hook: pre-delete}}}}, spec: {{template: {{spec: {{containers: [{{args: [scale]}}]}}}}}}}}\n{{{{- end }}}}"
    );
    plain_chart(
        &workspace,
        "shop",
        &[("templates/tls.yaml", &tls), ("templates/db.yaml", &mixed), ("templates/job.yaml", &job)],
    );
    let summary = init(Helm::V3, &workspace, "shop --write -o json").ok().json();
    assert_has(&summary["leftAlone"], "another call of genSignedCert in templates/tls.yaml uses its CA");
    assert_has(
        &summary["jobsNotUnderstood"],
        r#"templates/job.yaml, at pre-delete, off by default. See \"Scale to zero"#,
    );
    assert_eq!(
        rendered(&workspace, "shop --api-versions a/v1").0["secrets"][0]["keys"],
        json!({"a": {"random": 20}, "b": {"uuid": {}}})
    );
}

#[test]
fn a_mistake_that_the_original_has_too_does_not_keep_its_crd_out_of_the_plan() {
    let workspace = Workspace::new("convert-old-mistake");
    let conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {name: a, namespace: b}}}}, scope:";
    let definition = crate::support::documents(&workspace.fill(&crd(""))).remove(0).to_string();
    plain_chart(
        &workspace,
        "shop",
        &[("templates/crd.yaml", &definition.replace("\"scope\":", &format!("{conversion} ")))],
    );
    init(Helm::V3, &workspace, "shop").ok().says("the CRDs in templates/crd.yaml\n");
}

#[test]
fn a_certificate_is_left_to_the_chart_wherever_the_user_brings_one() {
    let workspace = Workspace::new("convert-own-certificate");
    let helper = r#"{{- define "shop.pair" }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace "tls" }}
{{- $other := lookup "v1" "Secret" .Release.Namespace "from-another-chart" }}
{{- if .Values.key }}
key: {{ b64enc .Values.key }}
cert: {{ b64enc .Values.key }}
{{- else if $other }}
key: {{ $other.data.key }}
cert: {{ $other.data.cert }}
{{- else if and .Values.keep $stored }}
key: {{ index $stored.data "tls.key" }}
{{- else }}
{{- $pair := genSelfSignedCert "a" nil (list "a.b.svc") (int .Values.days) }}
key: {{ b64enc $pair.Key }}
cert: {{ b64enc $pair.Cert }}
{{- end }}
{{- end }}"#;
    let manifests = r#"{{- $tls := include "shop.pair" . | fromYaml }}
apiVersion: v1
kind: Secret
metadata:
  name: tls
data:
  tls.key: {{ $tls.key }}
  tls.crt: {{ $tls.cert }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.a.example
spec:
  service: {name: a, namespace: b}
  caBundle: {{ $tls.cert }}
"#;
    plain_chart(
        &workspace,
        "shop",
        &[
            ("values.yaml", "key: ''\nkeep: true\ndays: 30\n"),
            ("templates/_pair.tpl", helper),
            ("templates/a.yaml", manifests),
        ],
    );
    let summary = init(Helm::V3, &workspace, "shop --write -o json").ok().json();
    assert_eq!((&summary["leftAlone"], &summary["stale"]["values"]), (&json!([]), &json!(["keep"])));
    let left = fs::read_to_string(workspace.folder.path().join("shop/templates/_pair.tpl")).unwrap();
    assert!(left.contains("from-another-chart") && !left.contains("$stored") && !left.contains("$pair"), "{left}");
    let (plan, output) = rendered(&workspace, "shop --set days=7");
    assert_eq!(
        [&plan["certificates"][0]["duration"], &plan["certificates"][0]["inject"][0]],
        ["7d", "apiservice/v1.a.example"]
    );
    assert!(!output.contains("caBundle") && !output.contains("tls.key"));
    let own = Helm::V3.run(&workspace, "template a shop --set key=own").ok().stdout;
    assert!(own.contains("tls.key: b3du") && own.contains("caBundle: b3du") && !own.contains("kind: Job"), "{own}");
}

#[test]
fn what_a_plan_cannot_follow_is_left_with_its_reason_and_the_rest_is_converted() {
    let workspace = Workspace::new("convert-left");
    let secret = |name: &str, data: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\nstringData: {{{data}}}\n")
    };
    let shared = "{{- if gt (int .Values.replicas) 1 }}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ b64enc $own }} }}\n{{- end }}";
    let files = [
        ("values.yaml", "replicas: 1\ntls: {enabled: false, generate: false}\n".into()),
        ("templates/letters.yaml", secret("letters", "a: {{ randAlpha 30 }} ")),
        (
            "templates/shared.yaml",
            format!("{{{{ $own := randAlphaNum 30 }}}}\n{}{shared}", secret("shared", "a: '{{ $own }}'")),
        ),
        (
            "templates/hashed.yaml",
            format!(
                "{{{{ $own := randAlphaNum 30 }}}}\n{}",
                secret("hashed", "a: '{{ $own }}', b: '{{ sha256sum $own }}'")
            ),
        ),
        (
            "templates/never.yaml",
            format!(
                "{{{{ if .Capabilities.APIVersions.Has `a/v1` }}}}\n{}{{{{ end }}}}",
                secret("never", "a: {{ uuidv4 }} ")
            ),
        ),
        (
            "templates/hidden.yaml",
            format!(
                "{{{{ if and .Values.tls.enabled .Values.tls.generate }}}}\n{}{{{{ end }}}}",
                secret(
                    "hidden",
                    "a: '{{ randAlphaNum 32 | b64enc }}', b: '{{ randBytes 16 }}', c: '{{ randAlphaNum 9 | sha256sum }}'"
                )
            ),
        ),
    ];
    plain_chart(&workspace, "shop", &files.each_ref().map(|(path, content)| (*path, content.as_str())));
    let summary = init(Helm::V3, &workspace, "shop --write -o json").ok().json();
    assert_eq!(summary["converted"], json!(["the generated secret/hidden (templates/hidden.yaml)"]), "{summary:#}");
    for reason in [
        "(templates/letters.yaml): it uses randAlpha, whose alphabet a plan cannot generate",
        "_shared.yaml has a generated value in configmap/a",
        "the key b of the Secret hashed in _hashed.yaml is new at every rendering",
        "templates/never.yaml: it may generate a Secret",
    ] {
        assert_has(&summary["leftAlone"], reason);
    }
    let expected = "{a: {text: '${value|base64}', with: {value: {random: 32}}}, b: {random: 16, as: base64}, c: {random: 32, as: hex}}";
    assert_eq!(
        rendered(&workspace, "shop --set tls.enabled=true,tls.generate=true").0["secrets"][0]["keys"],
        yaml(&workspace, expected)
    );
}

#[test]
fn a_chart_that_does_not_render_or_a_missing_helm_is_explained() {
    let workspace = Workspace::new("convert-errors");
    plain_chart(&workspace, "shop", &[("templates/a.yaml", r#"{{ required "name the cluster" .Values.cluster }}"#)]);
    init(Helm::V3, &workspace, "shop --write").exits(2).says("name the cluster").says("pass --values");
    init(Helm::V3, &workspace, "shop --values none.yaml")
        .exits(2)
        .says("none.yaml: this file of values cannot be read");
    let mut command = workspace.hookwright_command("init shop");
    crate::support::process::start(command.env("HELM_BIN", "./none"), "")
        .wait()
        .exits(2)
        .says("helm: it cannot be run");
}

#[test]
fn a_bundle_in_one_branch_and_a_target_under_its_own_files_condition_follow_their_switches() {
    let workspace = Workspace::new("convert-branches");
    let server = app::TEMPLATE.replace(
        "    clientConfig: {service: {name: server, namespace: $NS}}",
        "    clientConfig:\n      service: {name: server, namespace: {{ .Release.Namespace }} }\n      \
         caBundle: {{ if not .Values.own -}}{{ b64enc $ca.Cert }}{{- else -}}Cg=={{ end }}",
    );
    let (_, entry) = server.split_once("webhooks:\n").unwrap();
    let server = format!("{server}{}", entry.replace("name: hook.", "name: second."));
    assert_eq!(server.matches("Cg==").count(), 2);
    let server = format!(
        r#"{{{{- $ca := genCA "ca" 3650 }}}}
{{{{- $leaf := genSignedCert "server" nil (list (print "server." .Release.Namespace ".svc")) 3650 $ca }}}}
{server}
{{{{- if not .Values.own }}}}
---
apiVersion: v1
kind: Secret
metadata: {{name: server-tls}}
data:
  ca.crt: {{{{ b64enc $ca.Cert }}}}
  tls.crt: {{{{ b64enc $leaf.Cert }}}}
  tls.key: {{{{ b64enc $leaf.Key }}}}
---
{{{{- if $ca.Cert }}}}
{{{{ tpl (.Files.Get "api.yaml") (merge (dict "bundle" (b64enc $ca.Cert)) .) }}}}
{{{{- else }}}}
{{{{ tpl (.Files.Get "api.yaml") . }}}}
{{{{- end }}}}
{{{{- end }}}}
"#
    );
    let api = "{{- if .Values.api }}\napiVersion: apiregistration.k8s.io/v1\nkind: APIService\nmetadata:\n  name: v1.a.example\nspec:
  service: {name: server, namespace: {{ .Release.Namespace }} }\n  {{- with .bundle }}\n  caBundle: {{ . }}\n  {{- end }}\n{{- end }}\n";
    let values = "own: false\napi: true\ncommonLabels: {}\nglobal: {image: {registry: upstream.example}}\n";
    plain_chart(&workspace, "shop", &[("values.yaml", values), ("templates/server.yaml", &server), ("api.yaml", api)]);
    workspace.tool("cp", "-r shop before").ok();
    init(Helm::V3, &workspace, "shop --write").ok().says("The chart shop is converted");
    let (plan, output) = rendered(&workspace, "shop --set commonLabels.team=a");
    assert!(!output.contains("caBundle") && !output.contains("upstream.example") && output.contains(r#""team": "a""#));
    assert_has(&plan["certificates"][0]["inject"], "apiservice/v1.a.example");
    assert!(!rendered(&workspace, "shop --set api=false").0.to_string().contains("apiservice"));
    assert!(
        rendered(&workspace, "shop --set global.image.registry=mirror.example").1.contains("mirror.example/hookwright")
    );

    let edit = |file: &str, from: &str, to: &str| {
        workspace.tool("cp", "-rT shop wrong").ok();
        let text = fs::read_to_string(workspace.folder.path().join("shop").join(file)).unwrap();
        assert!(text.contains(from), "{text}");
        workspace.file(&format!("wrong/{file}"), &text.replace(from, to));
        prove(&workspace, "before wrong").exits(1)
    };
    edit("templates/hookwright.yaml", "if .Values.api", "if true").says("api=false");
    edit("templates/server.yaml", "{{- if .Values.own }}", "{{- if not .Values.own }}\n      caBundle:\n{{- else }}")
        .says("caBundle");
}
