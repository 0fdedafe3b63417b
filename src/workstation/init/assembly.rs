//! Turns the parts of a conversion into changes of the chart's files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
};

use serde_json::json;

use super::{
    changes::{Changes, OWN_CHART_FOLDER},
    edit::{self, Edit},
    part::Part,
    plan_template::{self, PLAN_TEMPLATE, included_name},
    schema_edit, tidy, yaml_edit,
};
use crate::{
    failure::{Failure, Result},
    workstation::{
        prove::Baseline,
        template::{ChartSource, Layout, Scope, TemplateFile},
    },
};

/// The files of hookwright's own chart, by their paths in that chart.
const OWN_CHART: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded_chart.rs"));
/// This file gets the changed copies of dependencies' definitions.
const COPIES: &str = "templates/_hookwright.tpl";

pub fn changes(folder: &Path, baseline: &Baseline, parts: &[Part]) -> Result<Changes> {
    let mut changes = Changes::default();
    if parts.is_empty() {
        return Ok(changes);
    }
    let mut templates = edited_templates(baseline, parts);
    templates.insert(PLAN_TEMPLATE.into(), plan_template::text(baseline, parts));
    drop_unused_definitions(baseline, &mut templates);
    let own = baseline.source.files.iter().map(|file| (&file.path, &file.text)).collect::<BTreeMap<_, _>>();
    for path in own.keys().copied().chain(templates.keys()).collect::<BTreeSet<_>>() {
        changes.set(path, own.get(path).copied(), templates.get(path));
    }

    let read = |path: &str| match fs::read_to_string(folder.join(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read
            .map(Some)
            .map_err(|error| Failure::usage(path, format!("it cannot be read: {error}"), "save it as UTF-8")),
    };
    let mut change = |path: &str, edit: &dyn Fn(&str) -> Result<Option<String>>| {
        let before = read(path)?;
        edit(before.as_deref().unwrap_or_default())?.inspect(|after| changes.set(path, before.as_ref(), Some(after)));
        Ok::<_, Failure>(())
    };
    change("values.yaml", &|text| {
        let mut switches = parts.iter().filter_map(|part| part.switch.as_ref());
        switches.try_fold(None, |done: Option<String>, switch| {
            yaml_edit::set("values.yaml", done.as_deref().unwrap_or(text), &switch.keys().as_strs(), &switch.converted)
                .map(Some)
        })
    })?;
    change("values.schema.json", &|text| Ok(schema_edit::admit(text, "hookwright")))?;
    let is_old_format =
        baseline.files.document("Chart.yaml")?["apiVersion"] != "v2" || read("requirements.yaml")?.is_some();
    let list = if is_old_format { "requirements.yaml" } else { "Chart.yaml" };
    change(list, &|text| {
        let is_listed = yaml_edit::parse(list, text)?["dependencies"]
            .as_array()
            .is_some_and(|all| all.iter().any(|entry| entry["name"] == "hookwright"));
        let entry = json!({"name": "hookwright", "version": env!("CARGO_PKG_VERSION")});
        if is_listed { Ok(None) } else { yaml_edit::append(list, text, "dependencies", &entry).map(Some) }
    })?;
    if !has_dependency(baseline) {
        for (path, content) in OWN_CHART {
            changes.set(&format!("{OWN_CHART_FOLDER}/{path}"), None, Some(&(*content).into()));
        }
    }
    Ok(changes)
}

pub fn has_dependency(baseline: &Baseline) -> bool {
    baseline.source.subcharts.iter().any(|subchart| subchart.is_hookwright && subchart.keys.0.len() == 1)
}

/// The text of every template of the converted chart, by its path.
fn edited_templates(baseline: &Baseline, parts: &[Part]) -> BTreeMap<String, String> {
    let source = &baseline.source;
    let mut edits = BTreeMap::<usize, Vec<Edit>>::new();
    for (file, own) in parts.iter().flat_map(|part| &part.edits) {
        edits.entry(*file).or_default().extend(own.iter().cloned());
    }
    let copied: BTreeSet<_> = parts.iter().flat_map(|part| &part.copied).copied().collect();
    let moved: BTreeSet<_> =
        parts.iter().filter(|part| part.switch.is_none()).flat_map(|part| &part.templates).copied().collect();
    let marked: BTreeSet<_> = parts.iter().flat_map(|part| &part.marked).copied().collect();
    let edited = |edits: &BTreeMap<usize, Vec<Edit>>, index: usize| {
        let file = &source.files[index];
        match edits.get(&index).filter(|own| !own.is_empty() && !copied.iter().any(|scope| scope.file == index)) {
            Some(own) => {
                Some(tidy::tidied(file, edit::apply(file, 0..file.text.len(), own))).filter(|text| has_content(text))
            }
            None => Some(file.text.clone()),
        }
    };
    let removed: BTreeSet<_> = edits.keys().copied().filter(|index| edited(&edits, *index).is_none()).collect();
    for index in (0..source.files.len()).filter(|index| source.subchart_of(*index).folder.is_empty()) {
        edits.entry(index).or_default().extend(references(source, index, &moved, &marked, &removed));
    }

    let mut templates = BTreeMap::<_, String>::new();
    for (index, file) in source.files.iter().enumerate() {
        let path = if moved.contains(&index) {
            format!("templates/{}", included_name(source, index, true))
        } else {
            file.path.clone()
        };
        templates.extend(edited(&edits, index).map(|text| (path, text)));
    }
    for scope in copied {
        let file = &source.files[scope.file];
        let copy = edit::apply(file, source.span_of(scope), edits.get(&scope.file).into_iter().flatten());
        let origin = format!("{{{{- /* A copy from {}, in which hookwright generates the values. */}}}}\n", file.path);
        if scope.definition.is_some() {
            templates.entry(COPIES.into()).or_default().extend([&*origin, &copy, "\n\n"]);
        } else {
            templates.insert(format!("templates/{}", included_name(source, scope.file, true)), origin + &copy);
        }
    }
    templates
}

fn has_content(text: &str) -> bool {
    edit::prints_anything(text) || TemplateFile::parse(String::new(), text.into()).definitions().next().is_some()
}

/// The edits to a file that names a template which has moved or gone, as a checksum does.
fn references(
    source: &ChartSource,
    index: usize,
    moved: &BTreeSet<usize>,
    marked: &BTreeSet<Scope>,
    removed: &BTreeSet<usize>,
) -> Vec<Edit> {
    let file = &source.files[index];
    let mut edits = Vec::new();
    for action in &file.actions {
        for name in action.parts() {
            let Some(named) = name.literal().and_then(|text| source.named_by(index, text)) else { continue };
            let is_file = named.definition.is_none();
            if is_file && removed.contains(&named.file) {
                let field =
                    Layout::of(file).all_fields().into_iter().rfind(|field| field.value.contains(&action.span.start));
                edits.extend(field.map(|field| Edit::field_removal(file, &field)));
            } else if is_file && moved.contains(&named.file) {
                edits.push(Edit::insertion(name.span.end - 1 - source.files[named.file].name().len(), "_"));
            }
            let is_checksum = is_file || action.parts().iter().any(|part| part.call().0.ends_with("sum"));
            let mut calls = action
                .parts()
                .into_iter()
                .filter(|call| call.call().0 == "include" && call.span.contains(&name.span.start));
            if is_checksum
                && marked.contains(&named)
                && let Some(call) = calls.next_back()
            {
                edits.extend(Edit::redirection(call, "hookwright.checksumText", " $", ""));
            }
        }
    }
    edits
}

/// Removes each of the chart's own definitions whose last user has gone.
fn drop_unused_definitions(baseline: &Baseline, templates: &mut BTreeMap<String, String>) {
    let source = &baseline.source;
    let values = baseline.files.0.iter().filter(|(path, _)| !path.contains("templates/")).map(|(_, content)| content);
    let is_named_elsewhere =
        |name: &str| values.clone().any(|content| memchr::memmem::find(content, name.as_bytes()).is_some());
    let local =
        source.files.iter().enumerate().filter(|(index, _)| source.subchart_of(*index).is_local).map(|(_, file)| file);
    let mut used: Vec<_> = local.flat_map(|file| file.definitions().map(move |(name, _)| (file, name))).collect();
    used.retain(|(_, name)| {
        source.files.iter().map(|file| file.text.matches(&format!("{name:?}")).count()).sum::<usize>() > 1
    });
    let is_unused = |templates: &BTreeMap<String, String>, name: &str| {
        templates.values().map(|text| text.matches(&format!("{name:?}")).count()).sum::<usize>() == 1
            && !is_named_elsewhere(name)
    };
    while let Some(at) = used.iter().position(|(_, name)| is_unused(templates, name)) {
        let (original, name) = used.remove(at);
        let Some(text) = templates.remove(&original.path) else { continue };
        let file = TemplateFile::parse(String::new(), text);
        let block = file.definitions().find(|(own, _)| *own == name).map(|(_, block)| block);
        let text = block.map_or(file.text.clone(), |block| tidy::without_definition(&file, block));
        templates.extend(has_content(&text).then(|| (original.path.clone(), text)));
    }
}
