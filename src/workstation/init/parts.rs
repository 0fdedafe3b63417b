//! Groups what the survey has found into parts, each of which is converted whole or left as it is.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::{
    exploration::{self, CERTIFICATE_FUNCTIONS},
    recipes,
    source::{ChartSource, TemplateScope},
    survey::{ChartSurvey, TemplateContent, TemplateFacts},
    variant::ValueKeys,
    workspace::ChartCopy,
};
use crate::{failure::joined, k8s::Resource};

/// The settings of one template in a conversion. `_convert.tpl` describes them.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct TemplateSettings {
    pub takes: BTreeSet<Take>,
    pub keys: BTreeMap<String, Value>,
    pub restarts: bool,
    #[serde(skip)]
    pub kinds: BTreeSet<Resource>,
    pub switch: Option<DependencySwitch>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Take {
    Crds,
    Certgen,
    Certificates,
    Webhooks,
}

/// The value of a dependency that stops the dependency from rendering what the plan takes over.
#[derive(Clone, PartialEq, Serialize)]
pub struct DependencySwitch {
    /// The keys within the dependency's own values.
    pub value: ValueKeys,
    pub original: Value,
    pub converted: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PartKind {
    Generated,
    Certgen,
    TemplatedCrds,
    CrdFolders,
}

#[derive(Clone)]
pub struct Part {
    pub kind: PartKind,
    pub description: String,
    /// The dependencies that contain the part, outermost first.
    pub subcharts: Vec<String>,
    pub templates: BTreeMap<String, TemplateSettings>,
    pub removed: BTreeSet<String>,
}

impl Part {
    fn new(kind: PartKind, subcharts: &[String], description: String) -> Self {
        Self { kind, description, subcharts: subcharts.into(), templates: BTreeMap::new(), removed: BTreeSet::new() }
    }

    fn settings(&mut self, path: &str) -> &mut TemplateSettings {
        self.templates.entry(path.into()).or_default()
    }

    /// The templates that lose objects to the plan or are edited, unlike those that are only read.
    pub fn taken(&self) -> impl Iterator<Item = (&String, &TemplateSettings)> {
        self.templates.iter().filter(|(_, settings)| **settings != TemplateSettings::default())
    }

    /// The switch, with its keys from the top of the values.
    pub fn switch(&self) -> Option<(ValueKeys, &DependencySwitch)> {
        let switch = self.templates.values().find_map(|settings| settings.switch.as_ref())?;
        Some((ValueKeys([&self.subcharts[..], &switch.value.0].concat()), switch))
    }
}

#[derive(Default)]
pub struct Choice {
    /// A part comes after those that it may need.
    pub parts: Vec<Part>,
    /// What is not converted, each with its reason.
    pub left: Vec<String>,
}

impl Choice {
    pub fn leave(&mut self, part: &Part, reason: impl std::fmt::Display) {
        self.left.push(format!("{}: {reason}", part.description));
    }

    fn offer(&mut self, source: &ChartSource, part: Part, obstacle: Option<String>) {
        let cannot_wrap = |path: &&String| {
            part.subcharts.is_empty()
                && !source.file(path).is_some_and(|file| file.is_manifest() && file.body().is_some())
        };
        let unwrappable = part.taken().map(|(path, _)| path).find(cannot_wrap);
        let unwrappable =
            unwrappable.map(|path| format!("{path} is not a plain template. Move any `define` in it to its start"));
        match obstacle.or(unwrappable) {
            Some(reason) => self.leave(&part, reason),
            None => self.parts.push(part),
        }
    }
}

type Templates<'a> = Vec<(&'a String, &'a TemplateFacts)>;

pub fn choose(workspace: &ChartCopy, survey: &ChartSurvey) -> Choice {
    let mut choice = Choice::default();
    let source = &workspace.source;
    let mut by_chart = BTreeMap::<_, Templates>::new();
    for (path, facts) in &survey.templates {
        by_chart.entry(subcharts_of(path)).or_default().push((path, facts));
    }
    for (subcharts, templates) in &by_chart {
        for group in generating_groups(source, templates, subcharts.is_empty()) {
            let (part, obstacle) = generated(workspace, survey, subcharts, templates, &group);
            choice.offer(source, part, obstacle);
        }
        for part in
            [certgen(source, subcharts, templates), templated_crds(survey, subcharts, templates)].into_iter().flatten()
        {
            choice.offer(source, part, None);
        }
    }
    if !survey.crd_folders.is_empty() {
        let folders = joined(survey.crd_folders.iter().map(|prefix| format!("{prefix}crds/")), ", ");
        choice.parts.push(Part::new(PartKind::CrdFolders, &[], format!("the CRDs under {folders}")));
    }
    for (file, _) in exploration::unreached(source, survey) {
        if !choice.parts.iter().any(|part| part.taken().any(|(path, _)| *path == file.path)) {
            let reason = "it may generate a Secret, a CRD or a certgen Job, but did so in no rendering. Pass --values that turn it on";
            choice.left.push(format!("{}: {reason}", file.path));
        }
    }
    choice
}

fn subcharts_of(path: &str) -> Vec<String> {
    let names: Vec<_> = path.split('/').collect();
    names.chunks_exact(2).take_while(|pair| pair[0] == "charts").map(|pair| pair[1].into()).collect()
}

pub fn makes_certificates(scope: TemplateScope) -> bool {
    scope.words().any(|word| CERTIFICATE_FUNCTIONS.contains(&word))
}

/// Each template that generates a Secret, together with all templates that reach the same calls of `genCA` and its like.
fn generating_groups(source: &ChartSource, templates: &Templates, is_own: bool) -> Vec<BTreeSet<String>> {
    let mut users: Vec<(TemplateScope, BTreeSet<String>)> = Vec::new();
    for file in source.0.iter().filter(|file| is_own && (file.is_manifest() || file.path.ends_with("/NOTES.txt"))) {
        for scope in source.reachable_from(file).into_iter().filter(|scope| makes_certificates(*scope)) {
            match users.iter_mut().find(|(known, _)| known.is(scope)) {
                Some((_, paths)) => drop(paths.insert(file.path.clone())),
                None => users.push((scope, [file.path.clone()].into())),
            }
        }
    }
    let generating = templates.iter().filter(|(_, facts)| facts.has(TemplateContent::GeneratedSecret));
    let mut groups: Vec<BTreeSet<String>> = generating.map(|(path, _)| [(*path).clone()].into()).collect();
    let seeds: BTreeSet<String> = groups.iter().flatten().cloned().collect();
    for (_, paths) in users {
        let joined = groups.extract_if(.., |group| !group.is_disjoint(&paths)).flatten().collect::<BTreeSet<_>>();
        groups.push(&joined | &paths);
    }
    groups.retain(|group| !group.is_disjoint(&seeds));
    groups
}

fn generated(
    workspace: &ChartCopy,
    survey: &ChartSurvey,
    subcharts: &[String],
    templates: &Templates,
    group: &BTreeSet<String>,
) -> (Part, Option<String>) {
    let members = || templates.iter().filter(|(path, _)| group.contains(*path));
    let named = members().filter_map(|(path, facts)| {
        Some(format!("{} ({path})", facts.contents.get(&TemplateContent::GeneratedSecret)?.1))
    });
    let mut part = Part::new(PartKind::Generated, subcharts, format!("the generated {}", joined(named, ", ")));
    let source = &workspace.source;
    let reaches_a_call = |path: &str| {
        source.file(path).is_some_and(|file| source.reachable_from(file).into_iter().any(makes_certificates))
    };
    let mut obstacle = None;
    for path in group.iter().filter(|path| reaches_a_call(path)) {
        part.settings(path).takes.insert(Take::Certificates);
    }
    let has_certificates = !part.templates.is_empty();
    for (path, facts) in members() {
        if facts.has(TemplateContent::GeneratedCertificate) && !reaches_a_call(path) {
            obstacle = Some("its certificate is not made by genCA, genSignedCert or genSelfSignedCert in this chart's own templates".into());
        }
        if has_certificates && facts.has(TemplateContent::WebhookToEdit) {
            part.settings(path).takes.insert(Take::Webhooks);
        }
        for (key, samples) in &facts.keys {
            let first = facts.contents.get(&TemplateContent::GeneratedSecret).map(|(variant, _)| variant.values());
            let mut values = workspace.values.clone();
            json_patch::merge(&mut values, &first.unwrap_or(serde_json::json!({})));
            match recipes::infer(samples, &values, subcharts) {
                Ok(recipe) => drop(part.settings(path).keys.insert(key.clone(), recipe)),
                Err(defect) => obstacle = Some(format!("its key {key} {defect}")),
            }
        }
        part.settings(path).restarts =
            !facts.keys.is_empty() && (!subcharts.is_empty() || is_hashed_indirectly(source, path));
    }
    if has_certificates || part.templates.values().any(|settings| settings.restarts) {
        read_all(&mut part, templates, TemplateContent::Workload);
    }
    for (path, facts) in templates.iter().filter(|(_, facts)| has_certificates && !facts.admitted_kinds.is_empty()) {
        let defined =
            |kind: &Resource| survey.defined_kinds.keys().find(|known| known.is(kind)).unwrap_or(kind).clone();
        part.settings(path).kinds.extend(facts.admitted_kinds.iter().map(defined));
    }
    (part, obstacle)
}

/// Whether some template names this one other than in an `include`, as a library's checksum helper is given a path.
fn is_hashed_indirectly(source: &ChartSource, path: &str) -> bool {
    source.scopes().any(|scope| {
        let included = scope.calls("include").into_iter().filter(|call| includes_file(&call.arguments, path)).count();
        scope.words().filter(|word| names_file(word, path)).count() > included
    })
}

/// Whether these are the arguments of `include (print $.Template.BasePath "/FILE") .`, or their like.
pub fn includes_file(arguments: &[&str], path: &str) -> bool {
    arguments.first() == Some(&"(")
        && arguments.iter().take_while(|word| **word != ")").any(|word| names_file(word, path))
}

fn names_file(word: &str, path: &str) -> bool {
    let file = path.strip_prefix("templates").unwrap_or(path);
    super::source::unquoted(word).is_some_and(|text| text.trim_start_matches("%s") == file || text.ends_with(path))
}

fn read_all(part: &mut Part, templates: &Templates, content: TemplateContent) {
    for (path, _) in templates.iter().filter(|(_, facts)| facts.has(content)) {
        part.settings(path);
    }
}

fn certgen(source: &ChartSource, subcharts: &[String], templates: &Templates) -> Option<Part> {
    let jobs: Vec<_> =
        templates.iter().filter(|(_, facts)| facts.has(TemplateContent::CertgenJob)).map(|(path, _)| *path).collect();
    if jobs.is_empty() {
        return None;
    }
    let mut part = Part::new(PartKind::Certgen, subcharts, format!("the certgen Jobs in {}", joined(&jobs, ", ")));
    for (path, facts) in templates {
        // With other values, a role may be rendered without its Job, so that it does not look like that Job's.
        let is_only_rbac = facts
            .contents
            .keys()
            .all(|content| [TemplateContent::CertgenRbac, TemplateContent::Other].contains(content));
        let is_removable = source.file(path).is_some_and(|file| {
            let kinds = file.text.lines().filter_map(|line| line.strip_prefix("kind:"));
            kinds.count() == 1
                && file.scopes().count() == 1
                && !source.scopes().any(|scope| scope.words().any(|word| names_file(word, path)))
        });
        if facts.has(TemplateContent::CertgenRbac) && is_only_rbac && is_removable {
            part.removed.insert((*path).clone());
        } else if [TemplateContent::CertgenJob, TemplateContent::CertgenRbac, TemplateContent::CertgenNetworkPolicy]
            .into_iter()
            .any(|content| facts.has(content))
        {
            part.settings(path).takes.insert(Take::Certgen);
        }
        if facts.has(TemplateContent::WebhookToEdit) && subcharts.is_empty() {
            part.settings(path).takes.insert(Take::Webhooks);
        }
    }
    read_all(&mut part, templates, TemplateContent::Webhook);
    read_all(&mut part, templates, TemplateContent::Workload);
    Some(part)
}

fn templated_crds(survey: &ChartSurvey, subcharts: &[String], templates: &Templates) -> Option<Part> {
    let paths: Vec<_> =
        templates.iter().filter(|(_, facts)| facts.has(TemplateContent::Crd)).map(|(path, _)| *path).collect();
    let more = match paths.len() {
        0 => return None,
        1 => String::new(),
        count => format!(" and {} more templates", count - 1),
    };
    let mut part = Part::new(PartKind::TemplatedCrds, subcharts, format!("the CRDs in {}{more}", paths.first()?));
    for path in paths {
        part.settings(path).takes.insert(Take::Crds);
    }
    for (path, facts) in templates {
        let own_kinds = survey.defined_kinds.iter().filter(|(_, is_template)| **is_template).map(|(kind, _)| kind);
        for kind in own_kinds.filter(|kind| facts.custom_kinds.iter().any(|used| used.is(kind))) {
            part.settings(path).kinds.insert(kind.clone());
        }
    }
    Some(part)
}
