//! `prove OLD NEW` on edits by hand.

use std::fs;

use crate::support::{
    Workspace,
    conversion::{assert_has, certgen_chart, plain_chart, prove},
    helm::{CHARTS, Helm},
    json,
};

const RENDER: &str = r#"
{{- define "shop.hookwright" }}
PLAN
{{- end }}
{{- $all := include "shop.hookwright" . | fromYaml }}
{{- with $all.plan }}{{ include "hookwright.render" (dict "context" $.Subcharts.hookwright "plan" . "values" (omit $all "plan")) }}{{ end }}"#;

/// Copies `old` to `name`, with a plan in the place of some templates.
fn edit(workspace: &Workspace, name: &str, removed: &str, plan: &str) {
    workspace.tool("cp", &format!("-r old {name}")).ok();
    for path in removed.split_whitespace() {
        workspace.tool("rm", &format!("-r {name}/templates/{path}")).ok();
    }
    workspace.file(&format!("{name}/charts/.keep"), "");
    workspace.tool("cp", &format!("-r {CHARTS}/hookwright {name}/charts")).ok();
    workspace.file(&format!("{name}/templates/plan.yaml"), &RENDER.replace("PLAN", plan));
    workspace.tool("sed", &format!("-i s/1.0.0/2.0.0/ {name}/Chart.yaml")).ok();
}

#[test]
fn a_plan_by_hand_must_keep_the_jobs_tolerations_and_name_each_value_that_it_retires() {
    let workspace = Workspace::new("prove-certgen");
    certgen_chart(&workspace, "old");
    let plan = "{{- if .Values.certgen }}
plan:
  certificates:
    - {secret: {{ .Release.Name }}-tls, service: server, ipAddresses: [10.0.0.1], keys: {ca: ca, cert: cert, key: key}, inject: [validatingwebhookconfiguration/$NS]}
  stages:
    - patch: [{target: validatingwebhookconfiguration/$NS, merge: {webhooks: [{name: NAME, failurePolicy: Fail}]}}]
{{- end }}";
    let rendered = crate::support::documents(&Helm::V3.run(&workspace, "template a old").ok().stdout);
    let plan = plan.replace("NAME", rendered.iter().find_map(|own| own["webhooks"][0]["name"].as_str()).unwrap());
    edit(&workspace, "careless", "certgen.yaml rbac", &plan);
    let report = prove(&workspace, "old careless -o json").exits(1).json();
    let difference = json!({
        "setting": "release-name -n default",
        "object": "job/create (templates/certgen.yaml)",
        "field": ".spec.template.spec.tolerations",
        "cause": "the plan's Job lacks this",
    });
    assert!(report["differences"].as_array().unwrap().contains(&difference), "{report:#}");
    assert_eq!(report["lostValues"], json!(["certgenImage", "tolerations"]));

    edit(
        &workspace,
        "right",
        "certgen.yaml rbac",
        &format!("{plan}\ntolerations: {{{{ toJson .Values.tolerations }}}}"),
    );
    Helm::V3.run(&workspace, "package right").ok();
    prove(&workspace, "old old-2.0.0.tgz --retired certgenImage").ok().says("NEW does all that OLD did");
}

#[test]
fn another_job_is_shown_beside_the_plan_without_a_password_and_its_switch_must_stay() {
    let workspace = Workspace::new("prove-other-job");
    let job = "{{- if .Values.tidy }}
{apiVersion: batch/v1, kind: Job, metadata: {name: tidy, annotations: {helm.sh/hook: pre-delete}}, spec: {template: {spec: {
  containers: [{name: a, image: kubectl, args: [delete, configmap/lock, '--token={{ .Values.adminToken }}']}]}}}}
{{- end }}";
    plain_chart(
        &workspace,
        "old",
        &[("values.yaml", "tidy: true\nadminToken: made-up-token\n"), ("templates/job.yaml", job)],
    );
    let plan = "plan: {stages: [{phase: cleanup, delete: [configmap/lock]}]}";
    edit(&workspace, "right", "job.yaml", &format!("{{{{- if .Values.tidy }}}}\n{plan}\n{{{{- end }}}}"));
    let shown =
        prove(&workspace, "old right --retired adminToken").ok().says("are not proven").never_says("made-up-token");
    shown.says("kubectl: delete configmap/lock --token=***").says(r#"cleanup delete: {"target":"configmap/lock"}"#);

    edit(&workspace, "always", "job.yaml", plan);
    prove(&workspace, "old always --retired adminToken")
        .exits(1)
        .says("--set tidy=false`:\n  - the plan's `delete` configmap/lock: OLD does nothing");
    prove(&workspace, "old always --retired adminToken --skip tidy=false").ok().says("Left out as asked: ");
    edit(&workspace, "dropped", "job.yaml", "{}");
    prove(&workspace, "old dropped").exits(1).says("no plan does anything in its place");

    // The next edit is compared with the plan.
    workspace.tool("cp", "-r right next").ok();
    workspace.tool("sed", "-i s/cleanup/postCleanup/ next/templates/plan.yaml").ok();
    prove(&workspace, "right right").ok();
    prove(&workspace, "right next").exits(1).says("NEW has it in another phase");
}

#[test]
fn a_difference_is_found_behind_a_number_a_text_or_a_pair_of_values() {
    let workspace = Workspace::new("prove-values");
    let data = [
        ("number", "{{ if gt (int .Values.replicas) 9 }}x{{ end }}", "--set replicas=10`"),
        ("text", r#"{{ if eq .Values.mode "ha" }}x{{ end }}"#, "--set mode=ha`"),
        ("pair", "{{ mul .Values.one .Values.other | min 1 | replace `0` `` }}", "--set one=1 --set other=1`"),
    ];
    let chart = |name: &str, text: &str| {
        let manifest = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{a: 'a{}', b: '{{{{ .Values.one }}}}{{{{ .Values.other }}}}'}}}}",
            text.replace("| replace", "| toString | replace")
        );
        let refusal = "{{ if eq .Values.mode `never` }}{{ fail `no such mode` }}{{ end }}";
        plain_chart(
            &workspace,
            name,
            &[
                ("values.yaml", "{replicas: 1, mode: plain, one: 0, other: 0}"),
                ("templates/a.yaml", &manifest),
                ("templates/check.yaml", refusal),
            ],
        );
    };
    chart("old", "");
    for (name, text, setting) in data {
        chart(name, text);
        prove(&workspace, &format!("old {name}"))
            .exits(1)
            .says(setting)
            .says("configmap/a (templates/a.yaml) .data.a: it is rendered differently");
    }
    // Another template, which has not changed, refuses this setting.
    chart("senseless", "{{ if eq .Values.mode `never` }}x{{ end }}");
    prove(&workspace, "old senseless").ok();
}

#[test]
fn in_a_long_template_only_the_values_around_an_edit_are_varied_and_a_deleted_one_loses_its_own() {
    let workspace = Workspace::new("prove-focus");
    let numbered = |line: &str| (0..30).map(|index| line.replace('N', &index.to_string())).collect::<String>();
    let values = numbered("vN: a\n")
        + "{outer: false, inner: plain, image: a, gone: true}".trim_matches(['{', '}']).replace(", ", "\n").as_str();
    let chart = |name: &str, text: &str, job: &str| {
        let helper =
            format!(r#"{{{{ define "deep" }}}}{{{{ if eq .Values.inner "odd" }}}}{text}{{{{ end }}}}{{{{ end }}}}"#);
        let lines = numbered("  vN: {{ .Values.vN }}\n");
        let manifest = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n{lines}{{{{- if .Values.outer }}}}\n  b: b{{{{ include `deep` . }}}}\n{{{{- end }}}}\n"
        );
        let files = [
            ("values.yaml", &*values),
            ("templates/_deep.tpl", &helper),
            ("templates/a.yaml", &manifest),
            ("templates/gone.yaml", job),
        ];
        plain_chart(&workspace, name, &files[..if job.is_empty() { 3 } else { 4 }]);
    };
    chart(
        "old",
        "x",
        "{{ if .Values.gone }}{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {helm.sh/hook: pre-install}}, spec: {containers: [{image: {{ .Values.image }} }]}}{{ end }}",
    );
    chart("new", "y", "");
    let report = prove(&workspace, "old new -o json").exits(1).json();
    assert_has(&report["differences"], "--set inner=odd --set outer=true");
    assert_eq!(report["lostValues"], json!(["gone", "image"]));
    assert!(report["settings"]["compared"].as_u64() < Some(30), "{report:#}");
}

#[test]
fn bad_usage_exits_2_and_names_its_cause() {
    let workspace = Workspace::new("prove-usage");
    plain_chart(&workspace, "old", &[]);
    fs::write(workspace.folder.path().join("broken.tgz"), "no archive").unwrap();
    for (arguments, expected) in [
        ("old none", "none: it cannot be read as a chart"),
        ("old broken.tgz", "broken.tgz: it cannot be read as a chart"),
        ("old old/templates", "it has no Chart.yaml"),
        ("old old --skip a", "a key has no value"),
        ("old old --retired a=b", "its key is not the path of a value"),
        ("old old --values none.yaml", "none.yaml: this file of values cannot be read"),
    ] {
        prove(&workspace, arguments).exits(2).says(expected);
    }
}
