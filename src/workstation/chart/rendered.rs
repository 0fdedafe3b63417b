//! Reads the output of `helm template`.

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::{
    item::{Item, ItemOrigin},
    pod::Pod,
};
use crate::{
    failure::Result,
    input::is_manifest,
    input::{Origins, ParseCache, Source, each_object},
    k8s::{
        Crd, KindQuery, Name, Namespace, Object, ObjectRef, Reference, Resource, ResourceNames, Selection, kinds,
        ownership,
        view::{rbac, service},
    },
    stored::installed::CHECKSUM,
};

pub struct Chart {
    /// The name of the input, for messages.
    pub input: String,
    /// The release's namespace.
    pub namespace: Namespace,
    pub items: Vec<Item>,
    /// The text that Helm would keep in its record of the release.
    pub recorded: String,
    /// The kinds that the chart's CRDs define, and a guess for each other unknown kind that the chart uses.
    kinds: Vec<ResourceNames>,
}

impl Chart {
    /// `namespace` is used if no plan in the rendering shows which namespace it was rendered for.
    pub fn parse(source: &Source, namespace: Namespace, cache: Option<&ParseCache>) -> Result<Self> {
        let mut recorded = String::new();
        let mut found = Vec::new();
        let mut origins = Origins::default();
        for part in source.parts() {
            let origin = origins.next(part.text).cloned().map(ItemOrigin::from);
            let documents = cache.map_or_else(|| part.parse_as_helm(), |cache| part.parse_as_helm_with(cache))?;
            if !matches!(origin, Some(ItemOrigin::CrdFolder(_))) {
                recorded += part.text;
            }
            for (document, place) in documents {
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
        let namespace = of_plan.unwrap_or(namespace);
        let kinds = bodies().filter_map(|body| Crd(body).defined_kind()).collect();
        let mut chart = Self { input: source.name.clone(), namespace, items: Vec::new(), recorded, kinds };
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

fn stated_namespace(body: &Object) -> Option<Namespace> {
    body.namespace().parse().ok()
}
