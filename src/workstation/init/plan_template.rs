//! Writes `templates/hookwright.yaml`.

use std::{collections::BTreeSet, fmt::Write};

use serde_json::{Value, json};

use super::{
    assumptions::Assumptions,
    edit::as_argument,
    excerpt::Excerpt,
    part::{CrdSwitch, Part},
};
use crate::{
    failure::joined,
    k8s::Fields,
    workstation::{prove::Baseline, template::ChartSource},
};

pub const PLAN_TEMPLATE: &str = "templates/hookwright.yaml";

pub fn text(baseline: &Baseline, parts: &[Part]) -> String {
    let source = &baseline.source;
    let name = |wanted: &str| {
        let name = format!("{}.{wanted}", baseline.name);
        if source.definition(&name).is_some() { format!("{}.hookwright.{wanted}", baseline.name) } else { name }
    };
    let mut text = String::new();
    let mut define = |name: String, comment: &str, body: &str| {
        let _ = writeln!(text, "{{{{- /* {comment} */}}}}\n{{{{- define {name:?} }}}}\n{body}{{{{- end }}}}\n");
        format!("(include {name:?} . | fromYaml)")
    };
    let mut arguments = Vec::new();
    let lists = [
        ("certificates", joined(parts.iter().map(|part| &part.certificates), "")),
        ("stages", joined(parts.iter().map(|part| &part.stages), "")),
    ];
    let plan = joined(
        lists.iter().filter(|(_, entries)| !entries.is_empty()).map(|(key, entries)| format!("{key}:\n{entries}")),
        "",
    );
    if !plan.is_empty() {
        arguments.push((
            "plan",
            define(name("plan"), "What hookwright's Jobs do before and after each install and upgrade.", &plan),
        ));
    }
    let comment = "Defaults for hookwright's values. A user's own, under `hookwright`, win.";
    let numbered = |(index, body): (usize, &String)| {
        define(
            name(&format!("jobValues{}", if index == 0 { String::new() } else { (index + 1).to_string() })),
            comment,
            body,
        )
    };
    match &job_values(source, parts).iter().enumerate().map(numbered).collect::<Vec<_>>()[..] {
        [] => {}
        [only] => arguments.push(("values", only.clone())),
        several => arguments.push(("values", format!("(list {})", several.join(" ")))),
    }
    text + &call(source, parts, arguments)
}

/// The call of the simplest template that can render these parts.
fn call(source: &ChartSource, parts: &[Part], mut arguments: Vec<(&str, String)>) -> String {
    let crd_switch = parts.iter().find_map(|part| part.crd_folders.as_ref());
    let has_templates = parts.iter().any(|part| !part.templates.is_empty());
    let mut before = String::new();
    if let (None, false, Some((_, plan))) = (crd_switch, has_templates, arguments.first_mut()) {
        before = format!("{{{{- $plan := {} }}}}\n{{{{- if $plan.certificates }}}}\n", plan.trim_matches(['(', ')']));
        *plan = "$plan".into();
        arguments.insert(0, ("context", ".Subcharts.hookwright".into()));
        return format!("{before}{}{{{{- end }}}}\n", included("hookwright.render", &arguments));
    }
    arguments.insert(0, ("root", ".".into()));
    match crd_switch {
        Some(CrdSwitch::Expression(condition)) if condition == "true" && !has_templates => {
            return included("hookwright.upgradeCRDs", &arguments);
        }
        Some(CrdSwitch::Expression(condition)) => arguments.push(("upgradeCRDs", as_argument(condition))),
        Some(CrdSwitch::Statements(statements)) => {
            before = format!("{{{{- $upgradesCRDs := false }}}}\n{statements}");
            arguments.push(("upgradeCRDs", "$upgradesCRDs".into()));
        }
        None => {}
    }
    let own: BTreeSet<_> = parts
        .iter()
        .filter(|part| part.switch.is_none())
        .flat_map(|part| &part.templates)
        .map(|file| included_name(source, *file, true))
        .collect();
    let of_dependencies = joined(parts.iter().map(|part| dependency_templates(source, part)), "");
    if !of_dependencies.is_empty() {
        let _ = write!(before, "{{{{- $templates := {} }}}}\n{of_dependencies}", list(&own));
        arguments.push(("templates", "$templates".into()));
    } else if has_templates {
        arguments.push(("templates", list(&own)));
    }
    let keys: BTreeSet<_> = parts.iter().flat_map(|part| &part.generated_keys).cloned().collect();
    let kinds: BTreeSet<_> =
        parts.iter().flat_map(|part| &part.staged_kinds).map(|kind| format!("{}.{}", kind.kind, kind.group)).collect();
    arguments.extend(
        [("generatedKeys", keys), ("stagedKinds", kinds)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(key, names)| (key, list(&names))),
    );
    before + &included("hookwright.renderTemplates", &arguments)
}

fn included(template: &str, arguments: &[(&str, String)]) -> String {
    format!(
        "{{{{- include {template:?} (dict\n{}) }}}}\n",
        joined(arguments.iter().map(|(key, value)| format!("  {key:?} {value}\n")), "")
    )
}

fn list(names: &BTreeSet<String>) -> String {
    let on_one_line = joined(names.iter().map(|name| format!(" {name:?}")), "");
    if on_one_line.len() < 100 {
        format!("(list{on_one_line})")
    } else {
        format!("(list{}\n  )", on_one_line.replace(" \"", "\n    \""))
    }
}

/// The path below `templates/` by which the plan includes a template. Helm does not render a file with such a name by itself.
pub fn included_name(source: &ChartSource, file: usize, is_in_chart: bool) -> String {
    let template = &source.files[file];
    let subchart = source.subchart_of(file);
    let folder = template.path.strip_prefix("templates/").and_then(|path| path.strip_suffix(template.name()));
    match folder {
        Some(folder) => format!("{folder}_{}", template.name()),
        None if is_in_chart => format!("_{}-{}", subchart.keys.0.join("-"), template.name()),
        None => format!("../{}", source.rendered_path(file)),
    }
}

/// Actions that add a dependency's templates to `$templates`, for as long as its switch leaves those to the plan.
fn dependency_templates(source: &ChartSource, part: &Part) -> String {
    let (Some(switch), Some(first)) = (&part.switch, part.templates.first()) else { return String::new() };
    let assumptions = Assumptions::default();
    let mut excerpt = Excerpt::new(source, &assumptions);
    excerpt.enter_chart_of(*first);
    excerpt.hold_header(switch.header());
    let values =
        switch.value.0.iter().rev().fold(switch.original.to_string(), |value, key| format!("(dict {key:?} {value})"));
    for name in part.templates.iter().map(|file| included_name(source, *file, !part.copied.is_empty())) {
        excerpt.line(format!(
            r#"{{{{- $templates = append $templates (dict "name" {name:?} "dependency" . "values" {values}) }}}}"#
        ));
    }
    excerpt.finish()
}

/// The body of each definition with defaults for hookwright's values.
fn job_values(source: &ChartSource, parts: &[Part]) -> Vec<String> {
    let mut of_jobs = Vec::new();
    for values in parts.iter().flat_map(|part| &part.job_values) {
        if of_jobs.iter().all(|(plain, _)| *plain != &values.plain) {
            of_jobs.push((&values.plain, &values.guarded));
        }
    }
    let mut bodies: Vec<String> = match of_jobs[..] {
        // With no Job to take after, the plan's Jobs may run wherever the chart's own pods do.
        [] => {
            let has_form = |key: &&str| {
                if *key == "nodeSelector" { source.values[key].is_object() } else { source.values[key].is_array() }
            };
            let keys = ["imagePullSecrets", "nodeSelector", "tolerations"].into_iter().filter(has_form);
            vec![joined(keys.map(|key| format!("{key}: {{{{ toJson .Values.{key} }}}}\n")), "")]
        }
        [(plain, _)] => vec![plain.clone()],
        _ => of_jobs.iter().map(|(_, guarded)| (*guarded).clone()).collect(),
    };
    if let Some(first) = bodies.first_mut() {
        *first += &chart_wide_values(source);
    }
    if let (Some(rbac), Some(first)) = (own_values(parts).get("rbac"), bodies.first_mut()) {
        let kinds = rbac["kinds"].items().iter().map(|kind| {
            format!("    - {}\n", kind.to_string().replace("\":", ": ").replace(",\"", ", ").replace('"', ""))
        });
        let retired = joined(rbac["retiredKinds"].items().iter().map(Fields::text), ", ");
        let _ = write!(first, "rbac:\n  kinds:\n{}  retiredKinds: [{retired}]\n", joined(kinds, ""));
    }
    bodies.retain(|body| !body.is_empty());
    bodies
}

/// What the chart's values say of all its pods, under the names that most charts use.
fn chart_wide_values(source: &ChartSource) -> String {
    let mut text = String::new();
    if source.values["commonLabels"].is_object() {
        text += "labels: {{ toJson .Values.commonLabels }}\npodLabels: {{ toJson .Values.commonLabels }}\n";
    }
    if let Some(registry) = source.values["global"]["image"]["registry"].as_str().filter(|own| !own.is_empty()) {
        let _ = writeln!(text, "image: {{ignoredGlobalRegistry: {registry:?}}}");
    }
    text
}

/// The chart must know each kind that a stage applies, even in an upgrade that removes its last object.
pub fn own_values(parts: &[Part]) -> Value {
    let kinds: BTreeSet<_> = parts.iter().flat_map(|part| &part.staged_kinds).collect();
    if kinds.is_empty() {
        return json!({});
    }
    let entries = kinds.iter().map(
        |kind| json!({"group": kind.group, "kind": kind.kind, "resource": kind.plural, "namespaced": kind.namespaced}),
    );
    let retired: Vec<_> = kinds.iter().map(|kind| format!("{}.{}", kind.plural, kind.group)).collect();
    json!({"rbac": {"kinds": entries.collect::<Value>(), "retiredKinds": retired}})
}
