//! `init CHART`: the converted chart follows its values, and the proof leaves out whatever would not.

use std::fs;

use crate::support::{
    Value, Workspace,
    conversion::{CERTGEN, GENERATED_SECRET, assert_has, certgen_chart, generating_chart, init, plain_chart, yaml},
    helm::{self, CHARTS, Helm, Job},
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
    let summary = init(Helm::V4, &workspace, "shop --write -o json").ok().says("comparing the converted chart");
    assert!(!summary.all().contains("first-admin") && !summary.all().contains("BEGIN"));
    let summary = summary.json();
    assert_eq!((&summary["leftAlone"], items(&summary["converted"]).len()), (&json!([]), 3), "{summary:#}");
    assert!(summary["proof"]["compared"].as_u64() > Some(8));
    assert_has(&summary["guesses"], "cannot block the Job that injects their CA");
    let file = |path: &str| fs::read_to_string(workspace.folder.path().join("shop").join(path)).unwrap();
    assert!(file("values.yaml").starts_with("# Who logs in.") && file("Chart.yaml").contains("# a comment"));
    assert!(!file("templates/_helpers.tpl").contains("genCA"));
    Helm::V4.run(&workspace, "lint shop").ok();

    let (plan, output) = rendered(&workspace, "shop --set fullnameOverride=db,withWidget=true,owner=the-user");
    assert_eq!(output, rendered(&workspace, "shop --set fullnameOverride=db,withWidget=true,owner=the-user").1);
    assert!(!output.contains("caBundle") && !output.contains("the-maintainer"));
    assert_eq!(plan["stages"][0]["apply"][0]["spec"]["owner"], "the-user");
    let certificate = &plan["certificates"][0];
    assert_eq!([&certificate["secret"], &certificate["restart"][0]], ["db-tls", "deployment/server"]);
    assert_eq!(certificate["dnsNames"], yaml(&workspace, "[server.$NS.svc]"));
    let keys = &plan["secrets"][0]["keys"];
    assert_eq!([&keys["password"], &keys["id"]], [&json!({"random": 20}), &json!({"uuid": {}})]);
    assert_eq!(keys["url"]["text"], "${db-parts/url.0}${password}${db-parts/url.2}");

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
    workspace.tool("cp", "-r shop before").ok();
    init(Helm::V3, &workspace, "shop").ok().says("Nothing is changed without --write").says("compared in");
    unchanged(&workspace, "shop");

    let summary = init(Helm::V3, &workspace, "--write shop -o json").ok().json();
    assert_eq!(summary["removed"], json!(["templates/rbac/binding.yaml", "templates/rbac/role.yaml"]));
    assert_eq!([&summary["jobsNotUnderstood"], &summary["remove"]], [&json!([]), &json!([])]);
    let (plan, output) = rendered(&workspace, "shop --set tolerations[0].key=the-users");
    let expected = "{secret: other-tls, namespace: $NS, keys: {ca: ca, cert: cert, key: key}, dnsNames: [server, server.$NS.svc],
                     ipAddresses: [10.0.0.1], inject: [validatingwebhookconfiguration/$NS], restart: [deployment/server]}";
    assert_eq!(plan["certificates"], json!([yaml(&workspace, expected)]));
    assert_eq!(plan["stages"][0]["patch"][0]["merge"]["webhooks"][0]["failurePolicy"], "Fail");
    let manifests = crate::support::documents(&output);
    assert!(helm::Job::all(&manifests).iter().all(|job| job.pod["tolerations"] == json!([{"key": "the-users"}])));
    assert!(!output.contains("name: certgen"));
    let path = workspace.folder.path().join("shop/templates/hookwright.yaml");
    let shortened =
        fs::read_to_string(&path).unwrap().replace("\ntemplates:", "\ncertificates: {duration: 90d}\ntemplates:");
    fs::write(path, shortened).unwrap();
    assert_eq!(rendered(&workspace, "shop").0["certificates"][0]["duration"], "90d");
    let off = Helm::V4.run(&workspace, "template other shop --set certgen=false,hookwright.skipCRDs=true").ok();
    assert!(!off.stdout.contains("hookwright"), "{}", off.stdout);
}

#[test]
fn a_release_name_under_which_the_original_could_not_be_installed_does_not_stop_a_conversion() {
    let workspace = Workspace::new("convert-long-name");
    let name = "{{ $.Release.Name }}-with-a-suffix-that-only-a-short-name-has-room-for";
    let service = format!("apiVersion: v1\nkind: Service\nmetadata:\n  name: {name}\n");
    let jobs = CERTGEN.replace(
        "`'--host=server,server.$(HERE).svc,10.0.0.1'`",
        "(print `--host=` .Release.Name `-with-a-suffix-that-only-a-short-name-has-room-for`)",
    );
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
    Helm::V3.run(&workspace, "template a shop --set key=own").exits(1).says("must have one generated key");
    let own = Helm::V3.run(&workspace, "template a shop --set key=own,cert=own").ok().stdout;
    assert!(own.contains("tls.key: b3du") && !own.contains("kind: Job"), "{own}");
}

#[test]
fn a_webhook_is_converted_only_if_its_annotation_does_not_ask_cert_manager_for_the_ca() {
    for (reference, expected) in
        [("none", "The plan takes over:\n  - the certgen"), ("a/b", "leave its caBundle to cert-manager")]
    {
        let workspace = Workspace::new("convert-annotated");
        certgen_chart(&workspace, "shop");
        let path = workspace.folder.path().join("shop/templates/server.yaml");
        let annotated =
            format!("Configuration\nmetadata: {{annotations: {{cert-manager.io/inject-ca-from: {reference}}}, ");
        fs::write(&path, fs::read_to_string(&path).unwrap().replace("Configuration\nmetadata: {", &annotated)).unwrap();
        init(Helm::V3, &workspace, "shop").ok().says(expected);
    }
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
    assert_eq!(rendered(&workspace, "shop --set own=true").0["secrets"][3]["keys"]["password"], json!({"random": 30}));
    let keys = rendered(&workspace, "shop").0["secrets"][1]["keys"].clone();
    assert_eq!(keys["password"], json!({"text": "${db/db-password}"}));
    assert_eq!(keys["uri"], json!({"text": "${binding-parts/uri.0}${db/db-password}"}));
}

#[test]
fn a_password_in_a_dependency_hides_neither_the_values_without_effect_nor_a_copy_of_that_password() {
    let secret = r#"{{ if not .Values.existingSecret }}{{ $_ := set .Values "made" (randAlphaNum 20) }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-db}
stringData:
  password: "{{ .Values.made }}"
{{ end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {secret: '{{ tpl .Values.existingSecret . | default (print .Release.Name "-db") }}'}}"#;
    let convert = |copied: &str| {
        let workspace = Workspace::new("convert-dependency");
        let own = "{{ if .Values.prints }}{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: 'a{{ COPIED }}'}}{{ end }}";
        let values = ("values.yaml", "{prints: false, idle: false, unused: true}");
        workspace.file("shop/crds/a.yaml", &format!("# A comment\n---\n{}", crd("")));
        plain_chart(&workspace, "shop", &[values, ("templates/a.yaml", &own.replace("COPIED", copied))]);
        plain_chart(
            &workspace,
            "shop/charts/db",
            &[("values.yaml", "existingSecret: ''"), ("templates/a.yaml", secret)],
        );
        init(Helm::V3, &workspace, "shop -o json").ok().json()
    };
    let summary = convert(".Chart.Name");
    assert_has(&summary["converted"], "secret/release-name-db");
    // These are the two booleans and the three overrides of names.
    assert_eq!(summary["proof"]["withoutEffect"], 5, "{summary:#}");
    assert_has(&convert(".Values.db.made")["leftAlone"], "its generated key password is also used in configmap/a");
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
fn two_cas_with_one_name_stay_apart_or_are_left() {
    let authority = |name: &str| {
        format!(
            "{{{{- if .Values.{name} }}}}{{{{ $ca := genCA `same` 365 }}}}\n---\napiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}
data: {{tls.crt: {{{{ b64enc $ca.Cert }}}}, tls.key: {{{{ b64enc $ca.Key }}}} }}\n{{{{- end }}}}\n"
        )
    };
    let (workspace, values) = (Workspace::new("convert-two-cas"), ("values.yaml", "one: false\ntwo: false\n"));
    plain_chart(
        &workspace,
        "apart",
        &[values, ("templates/one.yaml", &authority("one")), ("templates/two.yaml", &authority("two"))],
    );
    init(Helm::V3, &workspace, "apart --write").ok();
    let certificates = rendered(&workspace, "apart --set one=true,two=true").0["certificates"].clone();
    assert_eq!(items(&certificates).iter().map(|entry| &entry["issuer"]).collect::<Vec<_>>(), [&Value::Null; 2]);

    // One helper makes both, so they have one label. Only a rendering with both shows that they differ.
    let helper = format!(
        "{{{{ define `authority` }}}}{}{{{{ end }}}}",
        authority("one").replace(".Values.one", "true").replace("name: one", "name: {{ . }} ")
    );
    let call = |name: &str| format!("{{{{ if .Values.{name} }}}}{{{{ include `authority` `{name}` }}}}{{{{ end }}}}");
    let [helper, one, two] = [helper, call("one"), call("two")].map(|text| text.replace('`', "\""));
    plain_chart(
        &workspace,
        "alike",
        &[values, ("templates/_ca.tpl", &helper), ("templates/one.yaml", &one), ("templates/two.yaml", &two)],
    );
    init(Helm::V3, &workspace, "alike").ok().says("would not have the same relation of trust");
}

#[test]
fn what_a_plan_cannot_follow_is_left_with_its_reason_and_the_rest_is_converted() {
    let workspace = Workspace::new("convert-left");
    let secret = |name: &str, data: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\nstringData: {{{data}}}\n")
    };
    let shared = "{{- if .Values.shares }}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ b64enc $own }} }}\n{{- end }}";
    let files = [
        ("values.yaml", "shares: false\ntls: {enabled: false, generate: false}\n".into()),
        ("templates/letters.yaml", secret("letters", "a: {{ randAlpha 30 }} ")),
        ("templates/text.yaml", secret("text", "a: 'key={{ randAlphaNum 30 }}' ")),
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
            format!("{{{{ if .Values.unknown }}}}\n{}{{{{ end }}}}", secret("never", "a: {{ uuidv4 }} ")),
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
        "(templates/letters.yaml): its key a has an alphabet that a plan cannot generate",
        "(templates/text.yaml): its key a has generated values inside a text",
        "--set shares=true`: secret/shared (templates/shared.yaml): its generated key a is also used in configmap/a",
        "its generated key a is also used in secret/hashed",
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

/// Each fault is put into the chart's own copy of hookwright's templates, which the proof must not trust.
#[test]
fn the_proof_finds_each_fault_in_the_conversion() {
    for (file, from, to, expected) in [
        (
            "_convert_certgen.tpl",
            r#"list "tolerations" "nodeSelector""#,
            r#"list "nodeSelector""#,
            "lacks its tolerations",
        ),
        (
            "_convert_certgen.tpl",
            r#"| splitList "," | compact"#,
            r#"| splitList "," | rest"#,
            "does not make the certificate",
        ),
        ("_convert_certgen.tpl", "with $patches", "with list", "certgen makes it fail closed"),
        (
            "_crds.tpl",
            "{{- $text := .text }}",
            r#"{{- $text := replace "owner" "other" .text }}"#,
            "the plan has another .spec.versions[0]",
        ),
        (
            "_convert_secrets.tpl",
            r#""given" $value"#,
            r#""given" (upper $value)"#,
            "would not make a like value for its key",
        ),
        (
            "_convert_secrets.tpl",
            r#""secretTemplate" .template"#,
            r#""secretTemplate" dict"#,
            "lacks app among its labels",
        ),
    ] {
        let workspace = Workspace::new("convert-faulty");
        if file == "_convert_secrets.tpl" {
            let values = ("values.yaml", "user: shop\nadminPassword: first-admin");
            plain_chart(
                &workspace,
                "shop",
                &[values, ("templates/secret.yaml", &GENERATED_SECRET.replace("htpasswd .Values.user", "print"))],
            );
        } else {
            certgen_chart(&workspace, "shop");
            workspace.tool("rm", if file == "_crds.tpl" { "-r shop/templates" } else { "-r shop/crds" }).ok();
        }
        workspace.file("shop/charts/.keep", "");
        workspace.tool("cp", &format!("-r {CHARTS}/hookwright shop/charts")).ok();
        let path = workspace.folder.path().join("shop/charts/hookwright/templates").join(file);
        let template = fs::read_to_string(&path).unwrap();
        assert!(template.contains(from), "{from}");
        fs::write(path, template.replace(from, to)).unwrap();
        workspace.tool("cp", "-r shop before").ok();
        init(Helm::V3, &workspace, "shop --write").ok().says("Nothing in shop is converted").says(expected);
        unchanged(&workspace, "shop");
    }
}

#[test]
fn a_chart_that_does_not_render_or_a_missing_helm_is_explained() {
    let workspace = Workspace::new("convert-errors");
    plain_chart(&workspace, "shop", &[("templates/a.yaml", r#"{{ required "name the cluster" .Values.cluster }}"#)]);
    init(Helm::V3, &workspace, "shop --write").exits(2).says("name the cluster").says("pass --values");
    init(Helm::V3, &workspace, "shop --values none.yaml").exits(2).says("none.yaml: there is no such file");
    let mut command = workspace.hookwright_command("init shop");
    crate::support::process::start(command.env("HELM_BIN", "./none"), "")
        .wait()
        .exits(2)
        .says("helm: it cannot be run");
}
