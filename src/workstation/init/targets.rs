//! Names the objects around a certificate in the chart's own words: the webhooks that trust it, and the pods that use it.

use std::collections::BTreeMap;

use super::{
    assumptions::negation,
    edit::{Edit, as_argument},
    excerpt::Excerpt,
    part::Part,
    survey::{Sighting, Survey},
    tracing_copy::Place,
};
use crate::{
    k8s::admission::{self, Intercepts, NamespaceLabels, NewObject},
    k8s::{Labels, ObjectRef, kinds, view::webhook},
    workstation::{
        chart::{exemption::HOOK_KINDS, pod::Pod},
        template::{Action, Role},
    },
};

/// Objects by their place and their kind. One without a place of its own is listed by its name too.
#[derive(Default)]
pub struct Targets(BTreeMap<(Place, String), Option<FromFile>>);

#[derive(Clone)]
struct FromFile {
    target: String,
    /// The condition that the file itself has around the object.
    condition: Option<String>,
}

impl Targets {
    pub fn add(&mut self, survey: &Survey, sighting: &Sighting) {
        let kind = sighting.item.object.resource.kind.to_lowercase();
        let is_in_template = |place: &Place| Some(place.file) == sighting.template;
        if let Some(place) = sighting.place().filter(is_in_template) {
            self.0.insert((place, kind), None);
        } else if let Some(file) = sighting.template {
            // The template gets the object from a file or from a definition, in its first action that prints either.
            let actions = survey.source.files[file].actions.iter().filter(|action| action.role == Role::Output);
            let printing = actions.filter(|action| {
                action.parts().iter().any(|part| part.call().0 == "tpl" || part.call().0.contains(".Files"))
            });
            let name = &sighting.item.object.name;
            let with_its_file = |action: &Action| {
                let mut files =
                    action.parts().into_iter().filter_map(|part| survey.source.evaluated_by(file, part.literal()?));
                let (own, at) = files.find_map(|own| Some((own, own.text.find(&format!("name: {name}"))?)))?;
                let conditions = own.guards_at(at).into_iter().filter_map(|guard| {
                    let text = own.slice(&own.actions[guard.action].expression.as_ref()?.span);
                    Some(as_argument(&if guard.is_negated { negation(text) } else { text.into() }))
                });
                let condition = conditions.reduce(|all, next| format!("(and {all} {next})"));
                Some((action.span.start, condition))
            };
            let first = printing.clone().next().map_or(0, |action| action.span.start);
            let (at, condition) = printing.clone().find_map(with_its_file).unwrap_or((first, None));
            self.0.insert(
                (Place { file, at }, sighting.item.object.short_name()),
                Some(FromFile { target: format!("{kind}/{name}"), condition }),
            );
        }
    }

    /// Adds the workloads whose pods use a Secret in this rendering.
    pub fn add_readers(&mut self, survey: &Survey, beside: &Sighting, secret: &ObjectRef) {
        let is_reader = |own: &Sighting| {
            let uses = |pod: Pod| pod.required_objects().contains(secret) || pod.mounts_of(secret).next().is_some();
            kinds::WORKLOADS.iter().any(|kind| own.item.is(kind))
                && own.item.is_release_object()
                && Pod::of(own.item).is_some_and(uses)
        };
        let chart_of = |own: &Sighting| own.template.map(|file| &survey.source.subchart_of(file).keys);
        for reader in survey
            .sightings_in(beside.setting, beside.chart)
            .filter(is_reader)
            .filter(|own| chart_of(own) == chart_of(beside))
        {
            self.add(survey, &reader);
        }
    }

    /// Writes a key of a certificate with these objects as its list.
    pub fn write(&self, survey: &Survey, excerpt: &mut Excerpt, key: &str) {
        if !self.0.is_empty() {
            excerpt.line(format!("    {key}:"));
        }
        for ((place, kind), literal) in &self.0 {
            let named = || Some(format!("{kind}/{}", name_of(survey, *place, "name")?.1));
            if let Some(target) = literal.as_ref().map(|own| own.target.clone()).or_else(named) {
                let at = name_of(survey, *place, "name").map_or(*place, |(own, _)| own);
                let condition = literal.as_ref().and_then(|own| own.condition.as_deref());
                excerpt.line_at(at, condition, &format!("      - {target}"));
            }
        }
    }
}

/// The source of an object's `name` or `namespace`, with its place.
pub fn name_of(survey: &Survey, object: Place, key: &str) -> Option<(Place, String)> {
    let (layout, document) = survey.document(object)?;
    let field = layout.find(&document.fields, &["metadata", key]).into_iter().next()?;
    // Inside a longer text, the quotation marks of a name would be a part of it.
    let text = layout
        .scalar(&field)
        .replace(" | quote", "")
        .replace("{{ quote ", "{{ ")
        .replace("{{- ", "{{ ")
        .replace(" -}}", " }}");
    Some((Place { file: object.file, at: field.span.start }, text))
}

/// Keeps each webhook of this configuration from blocking the Job that injects its CA.
pub fn exempt_hooks(survey: &Survey, part: &mut Part, target: &Sighting) {
    let Some((layout, document)) =
        target.place().filter(|place| survey.is_own(place.file)).and_then(|place| survey.document(place))
    else {
        return;
    };
    let policies = layout.find(&document.fields, &["webhooks", "failurePolicy"]);
    let may_change_policy = policies.iter().any(|field| layout.scalar(field).contains("{{"));
    let labels = &Labels::from([("app.kubernetes.io/name".into(), "hookwright".into())]);
    for (client, entry) in target.item.clients.iter().zip(webhook::entries(&target.item.body)) {
        let intercepts = |resource| {
            let object = NewObject {
                resource,
                labels,
                namespace: &target.chart.namespace,
                namespace_labels: NamespaceLabels::Planned(Labels::new()),
            };
            admission::intercepts(client, object) != Intercepts::No
        };
        let may_block_a_hook = (client.fails_closed() || may_change_policy) && HOOK_KINDS.iter().any(intercepts);
        if !may_block_a_hook {
            continue;
        }
        let Some(place) = Place::of(entry) else { continue };
        let anchors = layout.find(&document.fields, &["webhooks", "sideEffects"]);
        let call = r#"{{ include "hookwright.exemption" $ }}"#;
        let edits = anchors.iter().filter(|field| field.span.start == place.at);
        part.edit(
            place.file,
            edits.map(|field| {
                Edit::sibling(&layout, field, "matchConditions", [&format!("\n  - {call}"), &format!("[{call} ]")])
            }),
        );
        let note = format!(
            "The webhook {} skips the objects that have the names of hookwright's hooks, so that it cannot block them",
            client.name()
        );
        if !part.notes.contains(&note) {
            part.notes.push(note);
        }
    }
}
