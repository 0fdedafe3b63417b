//! Turns the parts of a conversion into changes of the chart's files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    ops::Range,
};

use serde_json::{Value, json};

use super::{
    changes::Changes,
    exploration::CERTIFICATE_FUNCTIONS,
    parts::{Part, PartKind, Take, TemplateSettings, includes_file},
    schema_edit,
    source::{FunctionCall, TemplateFile, TemplateScope},
    workspace::{ChartCopy, PLAN_TEMPLATE},
    yaml_edit,
};
use crate::{
    failure::{Result, joined},
    k8s::{Fields, Resource},
};

/// The files of hookwright's own chart, by their paths in that chart.
const OWN_CHART: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded_chart.rs"));
pub const OWN_CHART_FOLDER: &str = "charts/hookwright";
/// The templates that take the place of `CERTIFICATE_FUNCTIONS`, in the same order.
const STAND_INS: [&str; 3] = ["hookwright.ca", "hookwright.signed", "hookwright.selfSigned"];

type TextEdits = Vec<(Range<usize>, String)>;

pub fn changes(workspace: &ChartCopy, parts: &[Part]) -> Result<Changes> {
    let mut changes = Changes::default();
    if parts.is_empty() {
        return Ok(changes);
    }
    let templates = merged_settings(parts);
    let name = format!("{}.hookwright", workspace.name);
    changes.put(PLAN_TEMPLATE, plan_template(&name, parts, &templates));
    changes.0.extend(parts.iter().flat_map(|part| &part.removed).map(|path| (path.clone(), None)));

    let source = &workspace.source;
    let wrapped: Vec<_> = source.0.iter().filter(|file| templates.get(&file.path).is_some_and(is_taken)).collect();
    let has_certificates = |file: &&&TemplateFile| templates[&file.path].takes.contains(&Take::Certificates);
    let converted: Vec<_> =
        wrapped.iter().filter(has_certificates).flat_map(|file| source.reachable_from(file)).collect();
    let others = source
        .0
        .iter()
        .filter(|file| file.is_manifest() && !wrapped.iter().filter(has_certificates).any(|own| own.path == file.path));
    let shared: Vec<_> =
        if converted.is_empty() { Vec::new() } else { others.flat_map(|file| source.reachable_from(file)).collect() };
    for file in &source.0 {
        let mut edits = TextEdits::new();
        if let Some(settings) = templates.get(&file.path).filter(|settings| is_taken(settings)) {
            edits.extend(wrap(file, &name, settings));
        }
        for scope in file.scopes() {
            let is_among = |scopes: &[TemplateScope]| scopes.iter().any(|other| other.is(scope));
            if is_among(&converted) && !is_among(&shared) {
                edits.extend(replace_certificate_calls(scope));
            }
            let names_a_wrapped_file =
                |call: &FunctionCall| wrapped.iter().any(|own| includes_file(&call.arguments, &own.path));
            for call in scope.calls("include").into_iter().filter(names_a_wrapped_file) {
                edits.extend(pipe_into(&call, r#"include "hookwright.stableText""#));
            }
        }
        if !edits.is_empty() && !changes.0.contains_key(&file.path) {
            changes.put(&file.path, apply(&file.text, edits));
        }
    }
    if parts.iter().any(|part| part.switch().is_some()) {
        changes.put("values.yaml", values_file(workspace, parts)?);
    }
    if let Some(schema) = workspace.read("values.schema.json")?.and_then(|text| schema_edit::admit(&text, "hookwright"))
    {
        changes.put("values.schema.json", schema);
    }
    add_dependency(workspace, &mut changes)?;
    Ok(changes)
}

pub fn has_dependency(workspace: &ChartCopy) -> bool {
    workspace.values["hookwright"].pointer("/jobs/postCleanup").is_some()
}

fn add_dependency(workspace: &ChartCopy, changes: &mut Changes) -> Result<()> {
    if has_dependency(workspace) {
        return Ok(());
    }
    for (path, content) in OWN_CHART {
        changes.put(&format!("{OWN_CHART_FOLDER}/{path}"), *content);
    }
    let is_old_format = workspace.metadata["apiVersion"] != "v2" || workspace.read("requirements.yaml")?.is_some();
    let file = if is_old_format { "requirements.yaml" } else { "Chart.yaml" };
    let entry = json!({"name": "hookwright", "version": env!("CARGO_PKG_VERSION")});
    changes.put(file, yaml_edit::append(file, &workspace.read(file)?.unwrap_or_default(), "dependencies", &entry)?);
    Ok(())
}

fn is_taken(settings: &TemplateSettings) -> bool {
    *settings != TemplateSettings::default()
}

fn merged_settings(parts: &[Part]) -> BTreeMap<String, TemplateSettings> {
    let mut templates = BTreeMap::<_, TemplateSettings>::new();
    for (path, own) in parts.iter().flat_map(|part| part.templates.clone()) {
        let all = templates.entry(path).or_default();
        all.takes.extend(own.takes);
        all.keys.extend(own.keys);
        all.kinds.extend(own.kinds);
        all.restarts = all.restarts || own.restarts;
        all.switch = all.switch.take().or(own.switch);
    }
    templates
}

/// The conversion's defaults for hookwright's values. They are in its template, which `--reuse-values` cannot drop.
pub fn own_values(parts: &[Part]) -> Value {
    let kinds: BTreeSet<_> =
        parts.iter().flat_map(|part| part.templates.values()).flat_map(|settings| &settings.kinds).collect();
    if kinds.is_empty() {
        return json!({});
    }
    let entry = |kind: &&Resource| json!({"group": kind.group, "kind": kind.kind, "resource": kind.plural, "namespaced": kind.namespaced});
    let retired: Vec<_> = kinds.iter().map(|kind| format!("{}.{}", kind.plural, kind.group)).collect();
    json!({"rbac": {"kinds": kinds.iter().map(entry).collect::<Value>(), "retiredKinds": retired}})
}

fn values_file(workspace: &ChartCopy, parts: &[Part]) -> Result<String> {
    const FILE: &str = "values.yaml";
    let mut text = workspace.read(FILE)?.unwrap_or_default();
    for (keys, switch) in parts.iter().filter_map(Part::switch) {
        text = yaml_edit::set(FILE, &text, &keys.as_strs(), &switch.converted)?;
    }
    Ok(text)
}

fn plan_template(name: &str, parts: &[Part], templates: &BTreeMap<String, TemplateSettings>) -> String {
    if templates.is_empty() {
        return "{{- if .Subcharts.hookwright }}\n{{- include \"hookwright.upgradeCRDs\" . }}\n{{- end }}\n".into();
    }
    let mut text = format!(
        "{{{{- /* Renders the hook Jobs. Their plan is built from the templates that are listed below. */}}}}\n\
         {{{{- if .Subcharts.hookwright }}}}\n{{{{- include \"hookwright.convert\" (list . {name:?}) }}}}\n{{{{- end }}}}\n\n\
         {{{{- define {name:?} }}}}\n"
    );
    if parts.iter().any(|part| part.kind == PartKind::CrdFolders) {
        text += "crdFolders: true\n";
    }
    if let Some(rbac) = own_values(parts).get("rbac") {
        let _ = writeln!(text, "values:\n  rbac: {}", flow(rbac));
    }
    text += "templates:\n";
    for (path, settings) in templates.iter().filter(|(_, settings)| is_taken(settings)) {
        let mut all = json!(settings);
        all["kinds"] = settings.kinds.iter().map(|kind| format!("{}.{}", kind.kind, kind.group)).collect();
        let _ = writeln!(text, "  {}:", scalar(path));
        for (key, value) in
            all.entries().filter(|(_, value)| ![json!([]), json!({}), json!(false), Value::Null].contains(value))
        {
            let lines = value.entries().map(|(name, inner)| format!("\n      {}: {}", scalar(name), flow(inner)));
            let _ = writeln!(
                text,
                "    {key}:{}",
                if value.is_object() { joined(lines, "") } else { format!(" {}", flow(value)) }
            );
        }
    }
    let read = templates
        .iter()
        .filter(|(_, settings)| !is_taken(settings))
        .map(|(path, _)| format!("  {}: {{}}\n", scalar(path)));
    let read = joined(read, "");
    if !read.is_empty() {
        let _ = write!(
            text,
            "  # These are only read, to find the webhooks and the workloads that use each Secret.\n{read}"
        );
    }
    text + "{{- end }}\n"
}

/// One line of YAML for the inside of a template. A map with only `fromValues` becomes an expression for that value.
fn flow(value: &Value) -> String {
    match value {
        Value::Object(_) if value.get("fromValues").is_some() => {
            let keys = joined(value["fromValues"].items(), " ");
            format!("{{{{ index .Values {keys} | default \"\" | toString | toJson }}}} ")
        }
        Value::Object(_) => format!(
            "{{{}}}",
            joined(value.entries().map(|(key, inner)| format!("{}: {}", scalar(key), flow(inner))), ", ")
        ),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(flow), ", ")),
        Value::String(text) => scalar(text),
        _ => value.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./_-".contains(c));
    if text.contains("{{") {
        format!("{{{{ toJson {} }}}}", json!(text))
    } else if is_word && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&&*text.to_lowercase())
    {
        text.into()
    } else {
        json!(text).to_string()
    }
}

/// Puts a template into an `if`, whose `else` prints the objects that stay with Helm. No white space is added to the
/// original's output, so that a checksum of it keeps its value.
fn wrap(file: &TemplateFile, name: &str, settings: &TemplateSettings) -> TextEdits {
    let Some(body) = file.body() else { return Vec::new() };
    let taken = settings.takes.iter().map(|take| match take {
        Take::Crds => "takes over its CRDs",
        Take::Certgen => "replaces kube-webhook-certgen",
        Take::Certificates => "issues its certificates",
        Take::Webhooks => "injects its CA",
    });
    let more = [
        (!settings.keys.is_empty(), "generates its Secrets"),
        (!settings.kinds.is_empty(), "applies its custom resources"),
    ];
    let what = joined(taken.chain(more.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text)), " and ");
    // Without the dependency, Helm must not take these objects for deleted ones. The certgen Jobs have lost their roles.
    let is_only_certgen =
        *settings == TemplateSettings { takes: [Take::Certgen].into(), ..TemplateSettings::default() };
    let has_only_hooks = file.text.matches("helm.sh/hook\"").chain(file.text.matches("helm.sh/hook:")).count()
        >= file.text.matches("\nkind:").count();
    let test = if is_only_certgen && has_only_hooks { "" } else { " (not .Subcharts.hookwright)" };
    let (test, fallback) = if test.is_empty() {
        (".forHookwright".into(), " if .Subcharts.hookwright")
    } else {
        (format!("or .forHookwright{test}"), "")
    };
    let starts_a_line = !file.slice(body.clone()).starts_with(char::is_whitespace);
    let opening = format!(
        "{{{{ if {test} }}}}{{{{/* {PLAN_TEMPLATE} reads this template, and {what}. */{}",
        if starts_a_line { " -}}\n" } else { "}}" }
    );
    let closing =
        format!("{{{{ else{fallback} }}}}{{{{ include \"hookwright.remainder\" (list . {name:?}) }}}}{{{{ end -}}}}\n");
    vec![(body.start..body.start, opening), (body.end..body.end, closing)]
}

fn replace_certificate_calls(scope: TemplateScope) -> TextEdits {
    let mut edits = TextEdits::new();
    for (function, template) in
        CERTIFICATE_FUNCTIONS.into_iter().zip(STAND_INS).chain([("lookup", "hookwright.lookupUnlessCertificate")])
    {
        let makes_a_root = ["genCA", "genSelfSignedCert"].contains(&function);
        for call in scope.calls(function) {
            edits.extend(pipe_into(&call, &format!("include {template:?} | fromJson")));
            let label = format!(" {:?}", scope.file.path.trim_start_matches("templates/"));
            if makes_a_root {
                edits.push((call.name.end..call.name.end, label));
            }
        }
    }
    for call in
        scope.calls("include").into_iter().filter(|call| call.arguments.first() == Some(&"\"common.secrets.lookup\""))
    {
        let (before, _) =
            scope.file.slice(call.name.end..call.end).split_once("common.secrets.lookup").unwrap_or_default();
        let start = call.name.end + before.len();
        edits.push((start..start + "common.secrets.lookup".len(), "hookwright.defaultValue".into()));
    }
    edits
}

/// Turns `function ARGUMENTS` into `list ARGUMENTS | command`, which also works if the last argument is piped in.
fn pipe_into(call: &FunctionCall, command: &str) -> TextEdits {
    vec![(call.name.clone(), "list".into()), (call.end..call.end, format!(" | {command}"))]
}

fn apply(text: &str, mut edits: TextEdits) -> String {
    let mut edited = text.to_owned();
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    for (span, replacement) in edits.into_iter().rev() {
        edited.replace_range(span, &with_line_ends_of(text, &replacement));
    }
    edited
}

fn with_line_ends_of(file: &str, text: &str) -> String {
    if file.contains("\r\n") { text.replace('\n', "\r\n") } else { text.into() }
}
