//! Who owns an object that a stage applies, or once applied. No I/O.
//!
//! [`decide`] is the only place that answers this question, for apply, prune and cleanup alike. Only
//! [`Owner::Plan`] and [`Owner::Adoptable`] let a run remove what anyone else may have set.

use serde_json::Value;

use super::{
    helm_record::Rendering,
    inventory::{HelmClaim, InventoryEntry},
    managers::{self, ADOPTED, LEGACY_SHARED},
    signature::{self, Signature},
};
use crate::k8s::{FIELD_MANAGER, Fields, Object, ownership, release, release::Identity};

/// A manifest's annotation. "true" adopts the object whoever installed it, and "false" never adopts it.
pub const ADOPT: &str = "hookwright/adopt";

#[derive(Debug, PartialEq)]
pub enum Owner {
    Plan,
    /// The plan may take over the fields of whatever installed the object.
    Adoptable(Grounds),
    /// The chart of this same release renders it.
    Chart,
    /// Another tool, release or plan owns the object. This describes the evidence.
    Other(String),
    /// The chart may or may not render the object. This says why that cannot be determined.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grounds {
    /// The manifest sets the annotation [`ADOPT`] to "true".
    Requested,
    /// The object has left the chart of this same release.
    LeftTheChart,
}

/// What the run would do with an object that is the plan's.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    Apply {
        manifest: &'a Value,
        is_inject_target: bool,
    },
    Prune,
    /// Delete the object together with the rest of the release.
    Uninstall,
}

/// How this plan came to have the object, according to the annotations that earlier runs left on it.
#[derive(Debug, PartialEq)]
pub enum Origin {
    Made,
    Adopted,
    /// The object existed already, and no plan has marked it as its own.
    Found,
    /// Another plan owns the object. This holds that plan's ID.
    OtherPlan(String),
}

impl Origin {
    pub fn is_own(&self) -> bool {
        matches!(self, Self::Made | Self::Adopted)
    }
}

pub struct Evidence<'a> {
    pub live: &'a Object,
    pub intent: Intent<'a>,
    pub signature: &'a Signature,
    pub identity: &'a Identity,
    /// The object's entry in the inventory.
    pub entry: Option<&'a InventoryEntry>,
}

/// Decides who owns the object. `rendering` is Helm's answer, given if [`Evidence::needs_helm_release_record`].
pub fn decide(evidence: &Evidence, rendering: Option<&Rendering>) -> Owner {
    let (Evidence { live, intent, identity, .. }, origin) = (evidence, evidence.origin());
    let is_removal = !matches!(intent, Intent::Apply { .. });
    let request = match intent {
        Intent::Apply { manifest, .. } => manifest["metadata"]["annotations"][ADOPT].as_str(),
        // `adopt: "true"` lapses when the manifest leaves the plan, but `adopt: "false"` still protects the object.
        Intent::Prune | Intent::Uninstall => live.annotation(ADOPT).filter(|value| *value != "true"),
    };
    let listed_uid = evidence.entry.and_then(|entry| entry.uid.as_deref());

    if request == Some("true") {
        Owner::Adoptable(Grounds::Requested)
    } else if is_removal && listed_uid.is_some_and(|uid| uid != live.uid()) {
        Owner::Other("someone else has recreated it".into())
    } else if let Origin::OtherPlan(id) = &origin {
        Owner::Other(format!("it is marked as the object of another plan, {id:?}"))
    } else if matches!(rendering, Some(Rendering::Renders(_))) {
        Owner::Chart
    } else if request.is_some() && !origin.is_own() {
        Owner::Other(format!("its annotation {ADOPT} rules adoption out"))
    } else if let Some(rendering) = rendering {
        owner_by_record(evidence, &origin, rendering, request.is_some())
    } else if identity.has_marked(live) || origin.is_own() && identity.is_helm_release_of(live) {
        owner_by_annotations(evidence, &origin, request.is_some())
    } else if let Some(tool) = ownership::claimed_by(live).filter(|_| evidence.do_marks_count()) {
        Owner::Other(format!("it is marked as {tool}'s, for another release"))
    } else if !origin.is_own() {
        Owner::Other("someone else created it".into())
    } else if is_removal && origin == Origin::Adopted && managers::has_kubectl_applied_since_adoption(live) {
        Owner::Other("kubectl has applied it since the plan adopted it".into())
    } else {
        Owner::Plan
    }
}

/// Decides the owner of an object that has this Helm release's marks, using Helm's record of the release.
fn owner_by_record(evidence: &Evidence, origin: &Origin, rendering: &Rendering, declines_adoption: bool) -> Owner {
    let is_apply = matches!(evidence.intent, Intent::Apply { .. });
    match rendering {
        Rendering::Renders(_) => Owner::Chart,
        Rendering::Dropped if declines_adoption => Owner::Plan,
        Rendering::Dropped => Owner::Adoptable(Grounds::LeftTheChart),
        // Older roles cannot read the record. An earlier run adopted the object, and Helm has not written since.
        Rendering::NoAccess(_) if is_apply && *origin == Origin::Adopted && !has_helm_written(evidence.live) => {
            Owner::Plan
        }
        Rendering::NoAccess(cause) | Rendering::Unreadable(cause) => Owner::Unknown(cause.clone()),
    }
}

/// Decides the owner of an object with this release's marks, in an uninstall or when no Helm record exists.
///
/// Argo CD and Flux's kustomize-controller keep no record that a Job could read. But adoption removes their marks, and
/// they put the marks back on any object that they still render.
fn owner_by_annotations(evidence: &Evidence, origin: &Origin, declines_adoption: bool) -> Owner {
    let Evidence { live, entry, signature, .. } = evidence;
    match evidence.intent {
        Intent::Prune => Owner::Chart,
        Intent::Uninstall => {
            let is_rendered = entry.is_some_and(|entry| entry.helm == Some(HelmClaim::Rendered));
            // Earlier versions did not record adoption, and marked every object that the plan applied.
            let has_our_mark = signature::owning_plan(live).is_some_and(|id| signature.is_own(&id));
            let is_ours = origin.is_own() || has_our_mark && live.annotation(LEGACY_SHARED).is_none();
            if is_ours && !is_rendered { Owner::Plan } else { Owner::Chart }
        }
        Intent::Apply { .. } if declines_adoption => Owner::Plan,
        Intent::Apply { .. } => {
            let has_stayed_in_the_plan = *origin == Origin::Adopted && entry.is_some_and(|entry| entry.uid.is_some());
            if has_stayed_in_the_plan && live.managed_fields().iter().any(managers::is_release_tool) {
                Owner::Chart
            } else {
                Owner::Adoptable(Grounds::LeftTheChart)
            }
        }
    }
}

/// Adoption leaves Helm owning only its marks, so any other field of Helm's shows a later write.
fn has_helm_written(live: &Object) -> bool {
    let entries = live.managed_fields().0.into_iter().filter(managers::is_release_tool);
    entries.flat_map(|entry| entry.fields.paths()).any(|path| !release::leads_to_helm_mark(&path))
}

impl Evidence<'_> {
    pub fn needs_helm_release_record(&self) -> bool {
        // An operator may copy the release's marks from its own resource to the objects that it controls.
        let counts = self.identity.has_marked(self.live) || self.origin().is_own();
        counts && self.identity.is_helm_release_of(self.live) && !matches!(self.intent, Intent::Uninstall)
    }

    pub fn origin(&self) -> Origin {
        let (live, entries) = (self.live, self.live.managed_fields());
        let own = match live.annotation(ADOPTED) {
            Some(_) => Origin::Adopted,
            None if live.annotation(LEGACY_SHARED).is_some() || predates_the_plan(live) => return Origin::Found,
            None => Origin::Made,
        };
        if let Some(id) = signature::owning_plan(live) {
            return if self.signature.is_own(&id) { own } else { Origin::OtherPlan(id) };
        }
        // The object has no plan's mark, so either a plan without a name applied it, or no plan did.
        let applied = entries.apply_by(FIELD_MANAGER);
        let Intent::Apply { manifest, is_inject_target } = self.intent else { return Origin::Found };
        let Some(applied) = applied else {
            // An apply that sets no field leaves no trace, and repeating it can remove nothing.
            return if self.signature.is_anonymous() && sets_no_field(manifest) { own } else { Origin::Found };
        };
        if managers::is_generator_write(applied) {
            return if is_inject_target { own } else { Origin::Found };
        }
        let loses_nothing =
            applied.fields.paths().iter().all(|path| path.is_under(&["metadata"]) || path.value_in(manifest).is_some());
        if loses_nothing || !self.signature.has_inventory { own } else { Origin::OtherPlan("one with no name".into()) }
    }

    /// Marks that the plan's own manifest sets are ignored, except in a prune, where every mark counts.
    fn do_marks_count(&self) -> bool {
        matches!(self.intent, Intent::Prune) || self.live.managed_fields().iter().any(managers::owns_an_installers_mark)
    }
}

/// In earlier versions, only objects that existed before the plan applied them got the keep annotations.
fn predates_the_plan(live: &Object) -> bool {
    let entries = live.managed_fields();
    live.annotation(signature::CONTENTS).is_none()
        && entries.iter().any(|entry| entry.manager == ownership::KEEP_MANAGER)
        && entries.iter().any(managers::is_foreign)
}

fn sets_no_field(manifest: &Value) -> bool {
    manifest.entries().all(|(key, value)| match key.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => value.entries().all(|(key, _)| key == "name"),
        _ => false,
    })
}
