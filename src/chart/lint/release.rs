//! What each check looks at, and what it reports.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::{
    chart::{delivery::Delivered, item::Item, rendered::Chart},
    k8s::{ObjectRef, kinds},
    plan::{Certificate, Plan},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(PartialEq, Serialize)]
pub struct Problem {
    #[serde(skip)]
    pub severity: Severity,
    pub object: String,
    pub cause: String,
    pub remedy: String,
}

impl Severity {
    pub fn error_if(is_certain: bool) -> Self {
        if is_certain { Self::Error } else { Self::Warning }
    }

    pub fn at(self, object: impl Display, cause: impl Display, remedy: impl Display) -> Problem {
        Problem { severity: self, object: object.to_string(), cause: cause.to_string(), remedy: remedy.to_string() }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}. What to do: {}", self.object, self.cause, self.remedy)
    }
}

/// One plan, among all that is released with it.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub chart: &'a Chart,
    pub own: &'a Delivered,
    /// Its own too.
    pub plans: &'a [Delivered],
}

impl<'a> Release<'a> {
    pub fn plan(self) -> &'a Plan {
        &self.own.plan
    }

    /// What the chart renders and the plans apply, less the Jobs that carry those out and Helm's tests.
    pub fn items(self) -> impl Iterator<Item = &'a Item> {
        let rendered = self.chart.items.iter().filter(|item| !item.is_hookwrights() && !item.is_test());
        self.plans.iter().flat_map(|it| &it.items).chain(rendered)
    }

    pub fn find(self, object: &ObjectRef) -> Option<&'a Item> {
        self.items().find(|item| item.is_at(object))
    }

    /// The object, if Helm makes it between the hooks.
    pub fn ordinary(self, object: &ObjectRef) -> Option<&'a Item> {
        self.chart.items.iter().find(|item| item.is_at(object) && item.is_ordinary())
    }

    /// Every object that is known to exist in the end.
    pub fn objects(self) -> Vec<ObjectRef> {
        let mut objects = vec![ObjectRef::cluster_wide(kinds::NAMESPACE, self.chart.namespace.clone())];
        for item in self.items() {
            objects.extend(item.requested_secret().into_iter().chain([item.object.clone()]));
        }
        for Delivered { plan, .. } in self.plans {
            objects.extend(plan.footprint.created().map(|reference| self.chart.resolve(reference)));
            objects.extend(plan.deferred_targets().cloned());
        }
        objects
    }

    /// The certificates, of any of the plans, whose CA goes into this object.
    pub fn injected_into(self, object: &ObjectRef) -> impl Iterator<Item = &'a Certificate> {
        let certificates = self.plans.iter().flat_map(|it| &it.plan.certificates);
        certificates.filter(|it| it.inject.iter().any(|target| target.object == *object))
    }
}
