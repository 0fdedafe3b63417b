//! Judges the new chart's rendering of one setting against the old chart's.
//!
//! Each old object must be rendered the same, or be in the plan with the same content, or be a hook that the plan replaces.

use serde_json::Value;

use super::{
    certificates::CertificateComparison,
    difference::{Difference, Judgement, annotations, first_differing_field, require},
    hooks::{self, GoneHooks, Unproven},
    plans,
    release::Release,
    secrets::SecretComparison,
};
use crate::{
    k8s::{Fields, Object, ObjectRef, kinds, strip_server_fields, view::webhook},
    plan::Plan,
    workstation::chart::{
        exemption,
        item::{Item, ItemOrigin},
    },
};

#[derive(Default)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    pub unproven: Vec<Unproven>,
    /// The kind and name of each object that only the new chart renders, with its description.
    pub added: Vec<(String, String)>,
    /// One of the CRDs under `crds/` that only the new plan upgrades, if no Job of the old chart has made way for that.
    pub newly_upgraded_crd: Option<String>,
}

pub fn compare(old: &Release, new: &Release, is_upgrade: bool) -> Comparison {
    let mut objects =
        ObjectComparison { old, new, rendered: new.twins(), planned: new.planned().collect(), upgraded_crd: None };
    let mut judgements = Vec::new();
    let mut gone = Vec::new();
    for item in old.planned() {
        judgements.push(objects.check_formerly_planned(item));
    }
    for (item, twin) in old.twins() {
        match objects.check(item, twin) {
            Some(judgement) => judgements.push(judgement),
            None => gone.push((item, twin)),
        }
    }

    let hooks = GoneHooks::among(old, new, &gone);
    let mut certificates = CertificateComparison::new(old, new);
    let mut secrets = SecretComparison::new(old, new);
    for (item, twin) in gone.into_iter().filter(|(item, _)| !hooks.includes(item)) {
        judgements.push(if item.is(&kinds::SECRET) {
            certificates.check_secret(item).and_then(|()| secrets.check(item, twin))
        } else {
            require(is_created_by_the_plan(item, new), item, "", "NEW neither renders it nor has it in a plan")
        });
    }
    judgements.extend(hooks.check(&mut certificates));
    judgements.extend([certificates.check_trust(), secrets.check_independence()]);
    judgements.extend(plans::check(old, new, &hooks));

    // A Job that is not understood may have made any of these. And a chart may render a Secret only in an install.
    if !hooks.has_unproven_work(false) {
        let mut extra: Vec<_> = objects.planned.iter().map(ToString::to_string).collect();
        if !is_upgrade {
            extra.extend(certificates.unmatched().chain(secrets.unmatched()).map(ObjectRef::short_name));
        }
        judgements.extend(
            extra.into_iter().map(|object| Err(Difference::new(object, "", "the plan has it, and OLD does not"))),
        );
    }
    let had_crd_job = hooks.jobs.iter().any(|job| hooks::is_crd_job(&old.chart, job));
    Comparison {
        differences: judgements.into_iter().filter_map(Result::err).collect(),
        unproven: hooks.unproven(),
        added: objects.rendered.iter().map(|(item, _)| (item.object.short_name(), item.to_string())).collect(),
        newly_upgraded_crd: if had_crd_job { None } else { objects.upgraded_crd },
    }
}

struct ObjectComparison<'a> {
    old: &'a Release,
    new: &'a Release,
    /// The new chart's objects that no old one has matched yet.
    rendered: Vec<(&'a Item, &'a Item)>,
    planned: Vec<&'a Item>,
    upgraded_crd: Option<String>,
}

impl<'a> ObjectComparison<'a> {
    /// Returns `None` if the new chart neither renders nor applies the object.
    fn check(&mut self, item: &'a Item, twin: &Item) -> Option<Judgement> {
        let namespace = &*self.old.chart.namespace;
        let is_the_same = |other: &Item| is_same_object(item, other, namespace, item.body.name() != twin.body.name());
        let is_alike = |other: &Item| is_the_same(other) && other.is_in_crd_folder() == item.is_in_crd_folder();
        // A chart may render two hooks of one name for different events.
        let best = |(other, _): &(&Item, &Item)| is_alike(other) && other.hook() == item.hook();
        let at =
            self.rendered.iter().position(best).or_else(|| self.rendered.iter().position(|(other, _)| is_alike(other)));
        let rendered = at.map(|at| self.rendered.remove(at)).map(|new| self.check_rendered([item, twin], new.into()));

        let is_templated_too =
            || self.old.twins().iter().any(|(other, _)| is_the_same(other) && !other.is_in_crd_folder());
        let may_be_planned = if item.is_in_crd_folder() { !is_templated_too() } else { rendered.is_none() };
        let at = self.planned.iter().position(|other| may_be_planned && is_the_same(other));
        let planned = at.map(|at| self.planned.remove(at)).map(|new| self.check_planned(item, new));
        if planned.is_some() && item.is_in_crd_folder() {
            self.upgraded_crd = Some(item.to_string());
        }
        [rendered, planned].into_iter().flatten().reduce(Result::and)
    }

    fn check_formerly_planned(&mut self, item: &Item) -> Judgement {
        let is_the_same = |other: &Item| is_same_object(item, other, &self.old.chart.namespace, false);
        if let Some(at) = self.planned.iter().position(|other| is_the_same(other)) {
            let new = self.planned.remove(at);
            self.check_content(item, new)
        } else if let Some(at) =
            self.rendered.iter().position(|(other, _)| is_the_same(other) && other.is_release_object())
        {
            let (new, _) = self.rendered.remove(at);
            self.check_content(item, new)
        } else {
            Err(Difference::new(item, "", "NEW neither renders it nor has it in a plan"))
        }
    }

    fn check_planned(&self, old: &Item, new: &Item) -> Judgement {
        if let Err(difference) = self.check_content(old, new) {
            // A Job that has applied its own version of such a file is what the plan is compared with.
            let mut applied = self.old.chart.items.iter().flat_map(hooks::crds_in);
            let is_superseded = old.is_in_crd_folder() && applied.any(|crd| crd["metadata"]["name"] == old.body.name());
            return if is_superseded { Ok(()) } else { Err(difference) };
        }
        let mut plans =
            self.new.plans.iter().filter(|rendered| rendered.items.iter().any(|own| std::ptr::eq(own, new)));
        let is_pruned = plans.any(|rendered| rendered.plan.prune);
        let needs_prune = matches!(new.origin, ItemOrigin::Stage(_)) && old.is_release_object() && !old.is(&kinds::CRD);
        require(
            is_pruned || !needs_prune,
            old,
            "",
            "Helm removed it when it was no longer rendered, but the plan has no `prune`",
        )
    }

    fn check_content(&self, old: &Item, new: &Item) -> Judgement {
        let [mut before, mut after] = [old, new].map(|item| item.body.0.clone());
        for body in [&mut before, &mut after] {
            strip_server_fields(body);
            body.unset(&["metadata", "namespace"]);
            for key in ["helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"] {
                body.unset(&["metadata", "annotations", key]);
            }
            if self.new.injects(&old.object) {
                webhook::remove_bundles(body);
            }
        }
        let field = first_differing_field([&before; 2], [&after; 2]);
        field.map_or(Ok(()), |field| Err(Difference::new(old, field, "it is different in the plan")))
    }

    fn check_rendered(&self, old: [&Item; 2], new: [&Item; 2]) -> Judgement {
        let item = old[0];
        if item.body == new[0].body {
            return Ok(());
        }
        let [mut before, mut after] = [old, new].map(|both| both.map(|item| item.body.0.clone()));
        if self.new.injects(&item.object) && new[0].clients.iter().all(|client| !client.states_bundle) {
            before.iter_mut().for_each(webhook::remove_bundles);
        }
        for body in before.iter_mut().chain(&mut after) {
            webhook::remove_match_conditions(body, |expression| {
                exemption::is_exemption(expression, &self.old.chart.namespace)
            });
        }
        // A checksum restarts the pods when another template changes. It may go if the plan now restarts them.
        for path in annotations(&item.body) {
            let [was, was_again] = old.map(|item| at(&item.body, &path));
            let [now, again] = new.map(|item| at(&item.body, &path));
            let is_kept = is_digest(now) && (now == again || was != was_again);
            if is_digest(was) && (is_kept || now.is_null() && self.new.restarts(item)) {
                for body in before.iter_mut().chain(&mut after) {
                    body.unset(&path);
                }
            }
        }
        match first_differing_field(before.each_ref(), after.each_ref()) {
            Some(field) => Err(Difference::new(item, field, "it is rendered differently")),
            None => SecretComparison::check_still_generated(old, new[0]),
        }
    }
}

/// The two charts may guess a custom kind's scope differently, so this compares what the manifests state.
fn is_same_object(one: &Item, other: &Item, home: &str, has_random_name: bool) -> bool {
    let namespace =
        |body: &Object| Some(body.namespace().to_owned()).filter(|stated| !stated.is_empty() && stated != home);
    let [kind, other_kind] = [one, other].map(|item| (&item.object.resource.group, &item.object.resource.kind));
    let has_same_name = if has_random_name { one.origin == other.origin } else { one.body.name() == other.body.name() };
    kind == other_kind && has_same_name && namespace(&one.body) == namespace(&other.body)
}

fn at<'a>(body: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(body, |value, key| &value[key])
}

fn is_digest(value: &Value) -> bool {
    value.text().len() >= 32 && value.text().bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether this is a namespace that the plan creates alike, or a ConfigMap that has only a CA which the plan injects.
fn is_created_by_the_plan(item: &Item, new: &Release) -> bool {
    let plans = || new.plans.iter().map(|rendered| &rendered.plan);
    let mut namespaces = plans().flat_map(|plan| &plan.namespaces);
    let injected: Vec<_> = plans()
        .flat_map(Plan::targets)
        .filter(|target| target.object == item.object)
        .filter_map(|target| target.key.as_deref())
        .collect();
    namespaces.any(|own| own.object == item.object && own.labels == item.body.labels())
        || !injected.is_empty() && item.body["data"].entries().all(|(key, _)| injected.contains(&&**key))
}
