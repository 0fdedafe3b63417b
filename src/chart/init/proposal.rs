//! What `init` proposes: a plan, and what the chart's maintainer has to do and to check.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use serde::Serialize;
use serde_json::Value;

use crate::{
    chart::{
        item::{Item, short_name},
        rendered::Chart,
    },
    k8s::{Fields, Namespace, ObjectRef, Subdomain, view::pod},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    pub chart: Option<String>,
    pub release: Option<Subdomain>,
    pub namespace: Namespace,
    /// `None` if there is nothing for a plan to do.
    pub plan: Option<ProposedPlan>,
    /// The other values that hookwright's subchart needs.
    pub values: Value,
    /// The templates that the plan replaces whole.
    pub remove: BTreeSet<String>,
    /// What to change in each template that stays.
    pub edit: BTreeMap<String, Vec<String>>,
    pub jobs_not_understood: Vec<String>,
    /// Each object that needs a plan but could not be converted, with the reason.
    pub left_alone: Vec<String>,
    pub guesses: Vec<String>,
    /// The folder in which the plan expects the CRDs that are now templates.
    #[serde(skip)]
    pub moved_crds: Option<String>,
}

/// The proposed plan. Its fields are in the order in which they are printed.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct ProposedPlan {
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub prune: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub crds: Crds,
    #[serde(skip_serializing_if = "is_default")]
    pub certificates: Vec<ProposedCertificate>,
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Vec<ProposedStage>,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Crds {
    #[serde(skip_serializing_if = "is_default")]
    pub embedded: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub paths: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub patches: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub remove: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProposedCertificate {
    pub secret: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub service: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub dns_names: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub ip_addresses: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub keys: BTreeMap<KeyRole, String>,
    /// Further keys, which a plan spells as cert-manager does. They are copied from a Certificate, or inferred.
    #[serde(flatten)]
    pub more: BTreeMap<&'static str, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub inject: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub restart: Vec<String>,
}

/// What a key of a certificate's Secret holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyRole {
    Ca,
    Cert,
    Key,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct ProposedStage {
    #[serde(skip_serializing_if = "is_default")]
    pub wait: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub apply: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub patch: Vec<Value>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A proposal that is still being built.
pub struct ProposalBuilder<'a> {
    pub chart: &'a Chart,
    pub plan: ProposedPlan,
    pub proposal: Proposal,
    /// The objects whose CA the plan injects.
    pub injected: Vec<ObjectRef>,
    replaced: Vec<&'a Item>,
    edits: Vec<(&'a Item, String)>,
}

impl<'a> ProposalBuilder<'a> {
    pub fn new(chart: &'a Chart) -> Self {
        let instances = chart.items.iter().filter_map(|item| item.body.label("app.kubernetes.io/instance"));
        let proposal = Proposal {
            chart: chart.name.clone(),
            release: instances.min_by_key(|name| name.len()).and_then(|name| name.parse().ok()),
            namespace: chart.namespace.clone(),
            ..Proposal::default()
        };
        let (plan, injected, replaced, edits) = Default::default();
        Self { chart, plan, proposal, injected, replaced, edits }
    }

    /// Records that the plan replaces this object, so the chart must stop rendering it.
    pub fn replace(&mut self, item: &'a Item) {
        if !self.is_replaced(item) {
            self.replaced.push(item);
        }
    }

    /// The Jobs that take a Job's place must be able to start wherever it could, so they get its scheduling.
    pub fn replace_job(&mut self, job: &'a Item) {
        for (field, value) in pod::scheduling(&job.body).entries() {
            *self.proposal.values.at(&[field]) = value.clone();
        }
        self.replace(job);
    }

    pub fn is_replaced(&self, item: &Item) -> bool {
        self.replaced.iter().any(|replaced| std::ptr::eq(*replaced, item))
    }

    pub fn suggest_edit(&mut self, item: &'a Item, change: impl Display) {
        self.edits.push((item, change.to_string()));
    }

    pub fn note_guess(&mut self, guess: impl Display) {
        let guess = guess.to_string();
        if !self.proposal.guesses.contains(&guess) {
            self.proposal.guesses.push(guess);
        }
    }

    pub fn finish(mut self) -> Proposal {
        let (mut remove, mut edit) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
        for item in &self.replaced {
            let path = item.origin.to_string();
            if self.chart.items.iter().filter(|other| other.origin == item.origin).all(|other| self.is_replaced(other))
            {
                remove.insert(path);
            } else {
                edit.entry(path).or_default().push(format!("take out {}", short_name(&item.object)));
            }
        }
        for (item, change) in self.edits.iter().filter(|(item, _)| !self.is_replaced(item)) {
            let changes = edit.entry(item.origin.to_string()).or_default();
            let change = format!("in {}, {change}", short_name(&item.object));
            if !changes.contains(&change) {
                changes.push(change);
            }
        }
        (self.proposal.remove, self.proposal.edit) = (remove, edit);
        self.proposal.plan = (!is_default(&self.plan)).then_some(self.plan);
        self.proposal
    }
}

/// Formats an object as a plan's `target` value.
pub fn target(object: &ObjectRef) -> String {
    short_name(object).replace("customresourcedefinition/", "crd/")
}
