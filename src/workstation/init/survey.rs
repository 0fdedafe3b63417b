//! Renders the traced copy of the chart in each setting that turns on something which a plan might take over.

use std::{cell::OnceCell, collections::BTreeSet};

use super::tracing_copy::{self, Generator, Place, Token};
use crate::{
    failure::{Failure, Result},
    k8s::{Crd, Resource, kinds},
    stored::installed::is_plan,
    workstation::{
        chart::{item::Item, rendered::Chart},
        helm::{Assignments, ChartFolder, Setting, in_parallel},
        prove::{Baseline, CertgenCalls, is_support_kind, secret_values},
        template::{ChartSource, Document, Layout, Reading},
    },
};

pub struct Survey<'a> {
    pub baseline: &'a Baseline,
    pub source: &'a ChartSource,
    pub generators: Vec<Generator<'a>>,
    /// The base setting comes first.
    pub renderings: Vec<(Setting, Chart)>,
    pub folder: ChartFolder,
    readings: Vec<OnceCell<Reading>>,
}

/// An object in one of the traced renderings.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub setting: &'a Setting,
    pub chart: &'a Chart,
    pub item: &'a Item,
    /// The template that Helm has run for it. A file under `crds/` is none.
    pub template: Option<usize>,
}

impl Sighting<'_> {
    /// The place of its `kind`. An object that a template reads from elsewhere has none.
    pub fn place(&self) -> Option<Place> {
        Place::of(&self.item.body)
    }

    /// The tokens in each key of a Secret that has any.
    pub fn tokens(&self) -> Vec<(String, Vec<Token>)> {
        let values = (self.item.is(&kinds::SECRET) && !self.item.is_test()).then(|| secret_values(&self.item.body));
        let tokens = values.into_iter().flatten().map(|(key, value)| (key, tracing_copy::tokens(&value)));
        tokens.filter(|(_, tokens)| !tokens.is_empty()).collect()
    }
}

impl<'a> Survey<'a> {
    pub fn of(baseline: &'a Baseline) -> Result<Self> {
        let source = &baseline.source;
        let generators = tracing_copy::generators(source);
        let folder = tracing_copy::traced(&baseline.files, source, &generators).write()?;
        let base = baseline.renderer.render(folder.path(), &baseline.base)?.map_err(|error| {
            let cause = format!("its templates cannot be traced: {}", baseline.redacted(&error.0));
            Failure::refused(&baseline.name, cause, "write the plan by hand, and check it with `hookwright prove`")
        })?;
        let is_own = |item: &&Item| {
            is_plan(&item.body)
                && !item.origin.to_string().trim_start_matches("charts/hookwright").starts_with("charts/")
        };
        if let Some(holder) = base.items_of_kind(&kinds::CONFIG_MAP).find(is_own) {
            return Err(Failure::usage(holder, "this chart has a plan already", "check it with `hookwright validate`"));
        }
        let readings = source.files.iter().map(|_| OnceCell::new()).collect();
        let mut survey =
            Self { baseline, source, generators, renderings: vec![(baseline.base.clone(), base)], folder, readings };
        survey.render(survey.settings_for_sources())?;
        survey.render(survey.settings_for_users())?;
        Ok(survey)
    }

    fn render(&mut self, settings: Vec<Setting>) -> Result<()> {
        let mut due = Vec::new();
        for setting in settings {
            if !due.contains(&setting) && self.renderings.iter().all(|(known, _)| *known != setting) {
                due.push(setting);
            }
        }
        let renderer = &self.baseline.renderer;
        let folder = self.folder.path();
        let charts = in_parallel("reading the chart", &due, |setting| renderer.render(folder, setting))?;
        self.renderings.extend(due.into_iter().zip(charts).filter_map(|(setting, chart)| Some((setting, chart.ok()?))));
        Ok(())
    }

    /// The settings that reach each hook, each CRD and each generated value.
    fn settings_for_sources(&self) -> Vec<Setting> {
        let mut contexts = Vec::new();
        for file in self.source.rendered().filter(|file| self.source.subchart_of(*file).is_local) {
            let text = &self.source.files[file].text;
            let has_hooks = text.contains("helm.sh/hook") || text.contains("Job");
            contexts.extend(self.contexts_of(file, |kind| {
                kind == "CustomResourceDefinition" || has_hooks && (kind == "Job" || is_support_kind(kind))
            }));
            let reached = self.source.reachable_from(file);
            let generators: Vec<_> = self.generators.iter().filter(|own| reached.contains(&own.scope)).collect();
            let secrets = self.contexts_of(file, |kind| kind == "Secret");
            if !generators.is_empty() && !secrets.is_empty()
                || text.contains(".Files") && text.to_lowercase().contains("crd")
            {
                contexts.extend(self.reading(file).branches_in(file).map(|(_, context)| context.clone()));
            }
            for Place { file: own, at } in generators.iter().map(|own| own.place()) {
                let call = self.reading(file).context_at(own, at);
                contexts.extend(secrets.iter().map(|secret| secret.clone().into_iter().chain(call.clone()).collect()));
            }
        }
        let has_generators = self.generators.iter().any(|own| self.is_own(own.scope.file));
        let examples = if has_generators { &self.baseline.examples[..] } else { &[] };
        contexts
            .iter()
            .map(|context| self.baseline.base.with(context))
            .chain(self.baseline.given.iter().chain(examples).cloned())
            .collect()
    }

    /// The settings that reach each webhook, workload and custom resource beside a certificate or a templated CRD.
    fn settings_for_users(&self) -> Vec<Setting> {
        let mut starts = Vec::new();
        let mut seen = BTreeSet::new();
        for (setting, chart) in &self.renderings {
            let certgen = CertgenCalls::read(chart);
            let is_source = |own: &Sighting| {
                let has_certificate = own.tokens().iter().any(|(_, tokens)| matches!(tokens[0], Token::Key(_)));
                has_certificate
                    || own.item.is(&kinds::CRD) && own.template.is_some()
                    || certgen.jobs.iter().any(|job| std::ptr::eq(*job, own.item))
            };
            let templates: Vec<_> =
                self.sightings_in(setting, chart).filter(is_source).map(|own| own.template).collect();
            if templates.iter().any(|template| !seen.contains(template)) {
                starts.push(setting);
            }
            seen.extend(templates);
        }
        let may_stage = self.generators.iter().any(|own| own.makes_certificate() && self.is_own(own.scope.file))
            || self.sightings().any(|own| own.item.is(&kinds::CRD) && own.template.is_some());
        let custom: BTreeSet<_> = self.defined_kinds().into_iter().map(|kind| kind.kind.to_string()).collect();
        let is_user = |kind: &str| {
            kind.ends_with("WebhookConfiguration")
                || ["APIService", "Deployment", "StatefulSet", "DaemonSet"].contains(&kind)
                || (may_stage && custom.contains(kind))
        };
        let own = self.source.rendered().filter(|file| self.is_own(*file));
        let contexts: Vec<_> = own.flat_map(|file| self.contexts_of(file, is_user)).collect();
        starts.into_iter().flat_map(|start| contexts.iter().map(|context| start.with(context))).collect()
    }

    /// The values that must be set to reach each of the template's objects of such a kind.
    fn contexts_of(&self, file: usize, has_kind: impl Fn(&str) -> bool) -> Vec<Assignments> {
        let layout = Layout::of(&self.source.files[file]);
        let documents = layout.documents().into_iter().filter(|document| has_kind(layout.scalar(&document.kind)));
        documents.map(|document| self.reading(file).context_at(file, document.kind.span.start)).collect()
    }

    fn reading(&self, file: usize) -> &Reading {
        self.readings[file].get_or_init(|| Reading::of(self.source, file))
    }

    /// Whether the template is the chart's own, and not a dependency's.
    pub fn is_own(&self, file: usize) -> bool {
        self.source.subchart_of(file).folder.is_empty()
    }

    pub fn sightings(&self) -> impl Iterator<Item = Sighting<'_>> {
        self.renderings.iter().flat_map(|(setting, chart)| self.sightings_in(setting, chart))
    }

    pub fn sightings_in<'b>(&'b self, setting: &'b Setting, chart: &'b Chart) -> impl Iterator<Item = Sighting<'b>> {
        chart.items.iter().map(move |item| Sighting {
            setting,
            chart,
            item,
            template: self.source.rendered_as(&item.origin.to_string()),
        })
    }

    pub fn defined_kinds(&self) -> BTreeSet<Resource> {
        self.sightings().filter_map(|own| Some(Crd(&own.item.body).defined_kind()?.resource)).collect()
    }

    /// The source of the object whose `kind` is at this place.
    pub fn document(&self, place: Place) -> Option<(Layout<'a>, Document)> {
        let layout = Layout::of(&self.source.files[place.file]);
        let document = layout.documents().into_iter().find(|document| document.kind.span.start == place.at)?;
        Some((layout, document))
    }

    pub fn path(&self, file: usize) -> &'a str {
        &self.source.files[file].path
    }
}
