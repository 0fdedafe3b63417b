//! Finds the templates that an edit can affect, and cuts a chart down to those. Such a slice renders several times faster.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::focus::Focus;
use crate::workstation::{
    helm::{ChartFiles, ValueKeys},
    template::{ChartSource, Expression, Layout, Reading, Scope},
};

/// A file of CRDs that is larger than this loses its schemas in a slice.
const LARGE_FILE: usize = 20_000;
/// A plan's work can depend on objects of these kinds, although their templates have not changed.
const RELATED_KINDS: [&str; 5] =
    ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService", "Certificate", "Job"];

/// The real definition would take half of a slice's time, and only makes a checksum.
const QUICK_DIGEST: &str = r#"{{ define "hookwright.slowDigest" }}{{ toJson . | sha256sum }}{{ end }}"#;

/// One of the two charts, with the indexes of its templates that matter.
pub struct Side<'a> {
    pub files: &'a ChartFiles,
    pub source: &'a ChartSource,
    /// The templates that may render differently from the other chart's.
    pub touched: BTreeSet<usize>,
    /// The templates that are the same in both charts, but are needed to judge the touched ones.
    pub related: BTreeSet<usize>,
    pub focus: Focus<'a>,
}

impl<'a> Side<'a> {
    pub fn both([old, new]: [(&'a ChartFiles, &'a ChartSource); 2]) -> [Self; 2] {
        let mut changed_values = Vec::new();
        differing_values(&ValueKeys::default(), [&old.1.values, &new.1.values], &mut changed_values);
        let is_data = |path: &&String| {
            let name = path.rsplit('/').next().unwrap_or_default();
            !path.contains("templates/")
                && !path.contains("charts/hookwright/")
                && !name.starts_with("Chart.")
                && !name.starts_with("values.")
        };
        let has_other_files =
            old.0.0.keys().chain(new.0.0.keys()).filter(is_data).any(|path| old.0.0.get(path) != new.0.0.get(path));
        let inputs = |source: &ChartSource, file: usize| {
            let mut places = mentions_of(source, file, &changed_values);
            if !has_other_files {
                return places;
            }
            for scope in source.reachable_from(file) {
                places.extend(
                    source.parts(scope).filter(|part| reads_files(part)).map(|part| (scope.file, part.span.start)),
                );
            }
            places
        };
        let mut paths = BTreeSet::new();
        // A template that sets a value can change what any other renders.
        let mut touches_all = false;
        for (own, other) in [(old.1, new.1), (new.1, old.1)] {
            for file in
                own.rendered().filter(|file| has_other_code(own, other, *file) || !inputs(own, *file).is_empty())
            {
                paths.insert(&*own.files[file].path);
                touches_all |= sets_a_value(own, file);
            }
        }
        [(old, new.1), (new, old.1)].map(|((files, source), other)| {
            let touched: BTreeSet<_> =
                source.rendered().filter(|file| touches_all || paths.contains(&*source.files[*file].path)).collect();
            let related =
                source.rendered().filter(|file| !touched.contains(file) && is_related(source, *file)).collect();
            let inputs: Vec<_> = touched.iter().flat_map(|file| inputs(source, *file)).collect();
            Self { files, source, focus: Focus::of(source, other, &touched, &inputs), touched, related }
        })
    }

    pub fn kept(&self) -> BTreeSet<usize> {
        &self.touched | &self.related
    }

    /// The touched templates that the other chart has nothing of.
    pub fn deleted(&self, other: &Self) -> BTreeSet<usize> {
        self.touched
            .iter()
            .copied()
            .filter(|file| other.source.index_of(&self.source.files[*file].path).is_none())
            .collect()
    }

    /// The chart with only these templates.
    pub fn slice(&self, kept: &BTreeSet<usize>, other: &ChartFiles) -> ChartFiles {
        let source = self.source;
        let reached: BTreeSet<_> = kept.iter().flat_map(|file| source.reachable_from(*file)).collect();
        let needs_files = kept.iter().any(|file| source.reaches(*file, reads_files));
        let mut slice = ChartFiles::default();
        for (path, content) in with_small_crds(self.files, other).0 {
            let subchart = source.subcharts.iter().rfind(|subchart| path.starts_with(&subchart.folder));
            let own_path = subchart.and_then(|subchart| path.strip_prefix(&subchart.folder)).unwrap_or(&path);
            let kept_path = match source.index_of(&path).map(|index| (index, &source.files[index])) {
                Some((index, file)) if !file.is_rendered() || reached.contains(&Scope::top(index)) => Some(path),
                // Helm reads the definitions of a file whose name starts with an underscore, but does not run that file.
                Some((_, file)) if file.definitions().next().is_some() => {
                    path.strip_suffix(file.name()).map(|folder| format!("{folder}_{}.defs", file.name()))
                }
                Some(_) => None,
                None if own_path == "values.schema.json" && subchart.is_some_and(|own| own.is_hookwright) => None,
                None if needs_files || subchart.is_some_and(|subchart| subchart.is_hookwright) => Some(path),
                None => ["Chart.", "requirements.", "values.", "crds/"]
                    .iter()
                    .any(|start| own_path.starts_with(start))
                    .then_some(path),
            };
            slice.0.extend(kept_path.map(|path| (path, content)));
        }
        slice.put("templates/_hookwright-slice.tpl", QUICK_DIGEST);
        slice
    }
}

/// Removes the schemas from each large file of CRDs that the other chart has too, under any path.
pub fn with_small_crds(files: &ChartFiles, other: &ChartFiles) -> ChartFiles {
    let shared: HashSet<_> = other.0.values().filter(|content| content.len() > LARGE_FILE).collect();
    let shrink = |(path, content): (&String, &Arc<[u8]>)| {
        let is_candidate = content.len() > LARGE_FILE && !path.contains("templates/") && shared.contains(content);
        let small = is_candidate.then(|| without_schemas(content)).flatten();
        (path.clone(), small.map_or(content.clone(), |text| text.into_bytes().into()))
    };
    ChartFiles(files.0.iter().map(shrink).collect())
}

/// Generators write a CRD's schemas last in each version, and deeper than anything else, so no parser has to read them.
fn without_schemas(content: &[u8]) -> Option<String> {
    let text = str::from_utf8(content).ok().filter(|text| text.contains("\nkind: CustomResourceDefinition"))?;
    let mut small = String::new();
    let mut schema_column = None;
    for line in text.split_inclusive('\n') {
        let column = line.len() - line.trim_start_matches(' ').len();
        if schema_column.is_some_and(|schema| column > schema || line.trim().is_empty()) {
            continue;
        }
        schema_column = (line.trim() == "openAPIV3Schema:").then_some(column);
        small.extend(if schema_column.is_some() { [line.trim_end(), " {type: object}\n"] } else { [line, ""] });
    }
    Some(small)
}

fn differing_values(keys: &ValueKeys, values: [&Value; 2], found: &mut Vec<ValueKeys>) {
    match values {
        [one, other] if one == other => {}
        [Value::Object(one), Value::Object(other)] => {
            for key in one.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
                differing_values(&keys.join(key), values.map(|map| &map[key]), found);
            }
        }
        _ => found.push(keys.clone()),
    }
}

fn has_other_code(own: &ChartSource, other: &ChartSource, file: usize) -> bool {
    let differs = |scope| {
        own.counterpart(scope, other).is_none_or(|counterpart| other.text_of(counterpart) != own.text_of(scope))
    };
    own.reachable_from(file).into_iter().any(differs)
}

fn reads_files(part: &Expression) -> bool {
    part.call().0.contains(".Files")
}

/// The places at which the template mentions one of the changed values.
fn mentions_of(source: &ChartSource, file: usize, changed: &[ValueKeys]) -> Vec<(usize, usize)> {
    // A conversion adds hookwright's own values, which none of these templates reads.
    let changed: Vec<_> = changed.iter().filter(|keys| keys.last() != "hookwright").collect();
    if changed.is_empty() {
        return Vec::new();
    }
    let overlaps = |keys: &ValueKeys| {
        changed.iter().any(|other| keys.is_within(other) || other.is_within(keys) && !keys.0.is_empty())
    };
    let mentions = Reading::of(source, file).mentions.into_iter().filter(|mention| overlaps(&mention.keys));
    mentions.map(|mention| mention.place.unwrap_or((file, 0))).collect()
}

fn sets_a_value(source: &ChartSource, file: usize) -> bool {
    source.reaches(file, |part| matches!(part.call(), ("set", [map, ..]) if map.call().0.contains(".Values")))
}

fn is_related(source: &ChartSource, file: usize) -> bool {
    let has_kind = |scope: Scope| {
        let layout = Layout::of(&source.files[scope.file]);
        let mut documents = layout.documents().into_iter();
        documents.any(|document| {
            layout.file.definition_at(document.span.start) == scope.definition
                && RELATED_KINDS.contains(&layout.scalar(&document.kind))
        })
    };
    let may_have_kind = |scope: &Scope| {
        source.text_of(*scope).contains("kind")
            && RELATED_KINDS.iter().any(|kind| source.text_of(*scope).contains(kind))
    };
    source.reachable_from(file).into_iter().filter(may_have_kind).any(has_kind)
        || source.reaches(file, |part| part.literal().is_some_and(|name| name.starts_with("hookwright.")))
}
