//! Reads the output of `helm template`.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use super::{
    item::{Item, ItemOrigin},
    origins::Origins,
    pod::Pod,
};
use crate::{
    failure::{Failure, Result},
    input::{ParseCache, Source, each_object},
    k8s::{
        Crd, KindQuery, Name, Namespace, Object, ObjectRef, Reference, Resource, ResourceNames, Selection,
        WebhookClient, kinds, ownership,
        view::{rbac, service},
    },
};

pub struct Chart {
    /// The name of the input, for messages.
    pub input: String,
    /// The chart's name, taken from Helm's `# Source:` comments.
    pub name: Option<String>,
    /// The release's namespace.
    pub namespace: Namespace,
    /// True if neither a plan nor the command line states the namespace.
    pub is_namespace_guessed: bool,
    pub items: Vec<Item>,
    /// The text that Helm would keep in its record of the release.
    pub recorded: String,
    /// The kinds that the chart's CRDs define, and a guess for each other unknown kind that the chart uses.
    kinds: Vec<ResourceNames>,
}

impl Chart {
    /// Whether the input is a rendered chart, which starts with a manifest. A plan never starts with one.
    pub fn is_rendered_chart(source: &Source) -> bool {
        let mut documents = source.parts().map_while(|part| part.parse_as_helm().ok()).flatten();
        documents.find(|(document, _)| !is_pull_notice(document)).is_some_and(|(document, _)| is_manifest(&document))
    }

    /// `namespace` is used if the rendered chart does not show which namespace it was rendered for.
    pub fn read(source: &Source, namespace: Option<Namespace>) -> Result<Self> {
        let chart = Self::parse(source, namespace, None)?;
        if chart.items.is_empty() {
            let remedy = "pipe the output of `helm template` in, and check that Helm itself did not fail";
            return Err(Failure::usage(&source.name, "it holds no manifests", remedy));
        }
        Ok(chart)
    }

    /// Like `read`, for output that may rightly be empty.
    pub fn parse(source: &Source, namespace: Option<Namespace>, cache: Option<&ParseCache>) -> Result<Self> {
        let (mut recorded, mut found) = (String::new(), Vec::new());
        let mut origins = Origins::default();
        for part in source.parts() {
            let origin = origins.next(part.text).cloned();
            let documents = cache.map_or_else(|| part.parse_as_helm(), |cache| part.parse_as_helm_with(cache))?;
            if !matches!(origin, Some(ItemOrigin::CrdFolder(_))) {
                recorded += part.text;
            }
            for (document, place) in documents.into_iter().filter(|(document, _)| !is_pull_notice(document)) {
                let origin = origin.clone().unwrap_or_else(|| ItemOrigin::Template(place.to_string()));
                each_object(document, &place, &mut |body, place| {
                    if is_manifest(&body) {
                        found.push((Object(body), origin.clone()));
                    } else if body.as_object().is_none_or(|map| !map.is_empty()) {
                        let remedy = "give the output of `helm template`, with nothing else in it";
                        return Err(place.fail("this is not a manifest: it has no apiVersion and kind", remedy));
                    }
                    Ok(())
                })?;
            }
        }
        // The copy of a leaving object stands for the plan's own, and the checks must not take it for a second one.
        found.retain(|(body, _)| body.annotation(ownership::LEAVING).is_none());
        let bodies = || found.iter().map(|(body, _)| body);
        let of_plan = bodies().find(|body| body.annotation(CHECKSUM).is_some()).and_then(stated_namespace);
        let is_namespace_guessed = of_plan.is_none() && namespace.is_none();
        let namespace = of_plan.or(namespace).or_else(|| commonest_namespace(bodies())).unwrap_or_default();
        let kinds = bodies().filter_map(|body| Crd(body).defined_kind()).collect();
        let (input, name, items) = (source.name.clone(), origins.chart.map(Into::into), Vec::new());
        let mut chart = Self { input, name, namespace, is_namespace_guessed, items, recorded, kinds };
        for (body, origin) in found {
            chart.add(body, origin);
        }
        Ok(chart)
    }

    /// Adds the kinds that a plan's CRDs define, and corrects the address of each item whose kind had been guessed.
    pub fn add_kinds(&mut self, defined: Vec<ResourceNames>) {
        self.kinds.splice(..0, defined);
        for item in std::mem::take(&mut self.items) {
            self.add(item.body, item.origin);
        }
    }

    fn add(&mut self, body: Object, origin: ItemOrigin) {
        let query = KindQuery::of(&body);
        let resource = query.well_known().or_else(|| query.find(&self.kinds)).unwrap_or_else(|| {
            self.kinds.push(ResourceNames { resource: query.guess(), aliases: Vec::new() });
            query.guess()
        });
        let namespace = stated_namespace(&body).unwrap_or_else(|| self.namespace.clone());
        let name = body.name().parse().unwrap_or(Name::fixed("(unnamed)"));
        self.items.push(Item::new(ObjectRef::new(resource, &namespace, name), body, origin));
    }

    /// Resolves a plan's reference to an object, as far as that is possible without a cluster.
    pub fn resolve(&self, reference: &Reference) -> ObjectRef {
        reference.resolve(|query| query.find(&self.kinds).or(query.well_known())).unwrap_or_else(|| reference.guess())
    }

    pub fn selects(&self, selection: &Selection, item: &Item) -> bool {
        let kind = selection.kind.resolve(|query| query.find(&self.kinds).or(query.well_known()));
        let is_here = selection.namespace.as_ref().zip(item.object.namespace.as_ref()).is_none_or(|(a, b)| a == b);
        is_here && kind.is_some_and(|kind| item.is(&kind)) && selection.includes(&item.body)
    }

    pub fn find(&self, object: &ObjectRef) -> Option<&Item> {
        self.items.iter().find(|item| item.is_object(object))
    }

    pub fn items_of_kind<'a>(&'a self, resource: &Resource) -> impl Iterator<Item = &'a Item> + use<'a> {
        let resource = resource.clone();
        self.items.iter().filter(move |item| item.is(&resource))
    }

    /// The pod templates of the chart's workloads, Jobs and hooks. Helm's test pods are left out.
    pub fn pods(&self) -> impl Iterator<Item = Pod<'_>> {
        self.items.iter().filter(|item| !item.is_from_hookwright_chart() && !item.is_test()).filter_map(Pod::of)
    }

    /// The pod templates that this Service of the chart selects.
    pub fn pods_behind(&self, service: &ObjectRef) -> Vec<Pod<'_>> {
        let selector = self.find(service).and_then(|item| service::spec(&item.body).selector).unwrap_or_default();
        let is_behind = |pod: &Pod| {
            pod.owner.is_release_object()
                && pod.owner.object.namespace == service.namespace
                && !selector.is_empty()
                && selector.iter().all(|(key, value)| pod.template.labels.get(key) == Some(value))
        };
        self.pods().filter(is_behind).collect()
    }

    /// The roles that would let one of the chart's own programs change this cluster-wide object.
    pub fn roles_that_write<'a>(&'a self, object: &'a ObjectRef) -> impl Iterator<Item = &'a Item> {
        let allows = |rule: &PolicyRule| {
            rbac::covers(rule.api_groups.as_ref(), &object.resource.group)
                && rbac::covers(rule.resources.as_ref(), &object.resource.plural)
                && ["update", "patch"].iter().any(|verb| rbac::covers(Some(&rule.verbs), verb))
                && (rule.resource_names.iter().all(Vec::is_empty)
                    || rbac::covers(rule.resource_names.as_ref(), &object.name))
        };
        let roles = self.items_of_kind(&kinds::CLUSTER_ROLE).filter(|role| !role.is_from_hookwright_chart());
        roles.filter(move |role| rbac::rules(&role.body).iter().any(allows))
    }
}

/// hookwright's chart puts this annotation on each ConfigMap that holds a plan.
pub const CHECKSUM: &str = "hookwright/checksum";

/// For a chart from an OCI registry, Helm prints `Pulled:` and `Digest:` lines before the manifests.
fn is_pull_notice(document: &Value) -> bool {
    document.get("Pulled").is_some()
}

fn is_manifest(document: &Value) -> bool {
    document["apiVersion"].is_string() && document["kind"].is_string()
}

fn stated_namespace(body: &Object) -> Option<Namespace> {
    body.namespace().parse().ok()
}

/// Guesses the release's namespace. Many charts omit it on their objects, but a reference to a Service or a
/// ServiceAccount must state it. Other kinds are ignored, since they often belong to another namespace.
fn commonest_namespace<'a>(bodies: impl Iterator<Item = &'a Object>) -> Option<Namespace> {
    let mut counts = BTreeMap::<Namespace, usize>::new();
    for body in bodies {
        let services = WebhookClient::all(body).into_iter().filter_map(|client| Some(client.service?.namespace));
        let subjects = rbac::subjects(body).into_iter().filter_map(|subject| subject.namespace);
        let is_at_home = kinds::WORKLOADS.iter().chain([&kinds::SERVICE_ACCOUNT]).any(|kind| kind.describes(body));
        let stated = services.chain(subjects).chain(is_at_home.then(|| body.namespace().into()));
        for namespace in stated.filter_map(|text| text.parse().ok()) {
            *counts.entry(namespace).or_default() += 1;
        }
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(namespace, _)| namespace)
}
