//! The input of each lint check.

use crate::{
    k8s::{ObjectRef, kinds},
    plan::{Certificate, Plan, footprint::Phase},
    workstation::chart::{delivery::RenderedPlan, item::Item, rendered::Chart},
};

/// One plan, together with the chart and the other plans that are released with it.
#[derive(Clone, Copy)]
pub struct LintContext<'a> {
    pub chart: &'a Chart,
    pub own: &'a RenderedPlan,
    /// Every plan of the release, including this one.
    pub plans: &'a [RenderedPlan],
}

impl<'a> LintContext<'a> {
    pub fn plan(self) -> &'a Plan {
        &self.own.plan
    }

    /// The Job that runs this phase of the plan.
    pub fn job(self, phase: Phase) -> Option<&'a Item> {
        self.own.job(self.chart, phase)
    }

    /// The objects that the chart renders or the plans apply, except for hookwright's own objects and Helm's tests.
    pub fn items(self) -> impl Iterator<Item = &'a Item> {
        let rendered = self.chart.items.iter().filter(|item| !item.is_from_hookwright_chart() && !item.is_test());
        self.plans.iter().flat_map(|rendered| &rendered.items).chain(rendered)
    }

    pub fn find(self, object: &ObjectRef) -> Option<&'a Item> {
        self.items().find(|item| item.is_object(object))
    }

    /// The object's item, if Helm creates the object as part of the release and not as a hook.
    pub fn release_object(self, object: &ObjectRef) -> Option<&'a Item> {
        self.chart.items.iter().find(|item| item.is_object(object) && item.is_release_object())
    }

    /// Every object that is known to exist once the release is installed.
    pub fn objects(self) -> Vec<ObjectRef> {
        let mut objects = vec![ObjectRef::cluster_wide(kinds::NAMESPACE, self.chart.namespace.clone())];
        for item in self.items() {
            objects.extend(item.requested_secret().into_iter().chain([item.object.clone()]));
        }
        for RenderedPlan { plan, .. } in self.plans {
            objects.extend(plan.footprint.created().map(|reference| self.chart.resolve(&reference)));
            objects.extend(plan.deferred_targets().cloned());
        }
        objects
    }

    /// The certificates, from any plan of the release, whose CA is injected into this object.
    pub fn injected_into(self, object: &ObjectRef) -> impl Iterator<Item = &'a Certificate> {
        let certificates = self.plans.iter().flat_map(|rendered| &rendered.plan.certificates);
        certificates.filter(|certificate| certificate.inject.iter().any(|target| target.object == *object))
    }
}
