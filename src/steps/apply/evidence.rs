//! Gathers the facts from which `owner` decides who owns an object. No I/O.

use serde_json::Value;

use super::{
    helm_record::Rendering,
    owner::{ADOPT, Claim, Facts, Origin},
};
use crate::{
    k8s::{FIELD_MANAGER, Fields, Object, ownership, release::Identity, writers},
    stored::{
        inventory::{HelmClaim, InventoryEntry},
        signature::{self, Signature},
    },
};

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

pub struct Evidence<'a> {
    /// The object, after `stored::migrate` has brought its marks into today's form.
    pub live: &'a Object,
    pub intent: Intent<'a>,
    pub signature: &'a Signature,
    pub identity: &'a Identity,
    /// The object's entry in the inventory.
    pub entry: Option<&'a InventoryEntry>,
}

impl Evidence<'_> {
    /// `rendering` is the answer of Helm's record, which must be given if [`Self::needs_helm_record`].
    pub fn facts(&self, rendering: Option<&Rendering>) -> Facts {
        let origin = self.origin();
        let is_removal = !matches!(self.intent, Intent::Apply { .. });
        let is_reapplied = origin == Origin::Adopted && writers::has_kubectl_applied_since_adoption(self.live);
        Facts {
            adopt: self.adopt(),
            claim: self.claim(&origin, rendering),
            origin,
            is_recreated: is_removal && self.listed_uid().is_some_and(|uid| uid != self.live.uid()),
            is_reapplied_by_kubectl: is_removal && is_reapplied,
        }
    }

    pub fn needs_helm_record(&self) -> bool {
        !matches!(self.intent, Intent::Uninstall)
            && self.identity.is_helm_release_of(self.live)
            && self.is_marked_by_own_release(&self.origin())
    }

    fn listed_uid(&self) -> Option<&str> {
        self.entry?.uid.as_deref()
    }

    fn adopt(&self) -> Option<bool> {
        if let Intent::Apply { manifest, .. } = self.intent {
            return manifest["metadata"]["annotations"][ADOPT].as_str().map(|value| value == "true");
        }
        // `adopt: "true"` lapses when the manifest leaves the plan, but `adopt: "false"` still protects the object.
        match self.live.annotation(ADOPT) {
            None | Some("true") => None,
            Some(_) => Some(false),
        }
    }

    pub fn origin(&self) -> Origin {
        let own = if self.live.annotation(ownership::ADOPTED).is_some() { Origin::Adopted } else { Origin::Created };
        if let Some(id) = signature::owning_plan(self.live) {
            return if self.signature.is_own(&id) { own } else { Origin::OtherPlan(id) };
        }
        // The object has no plan's mark, so either a plan with neither a name nor a release applied it, or no plan did.
        let Intent::Apply { manifest, is_inject_target } = self.intent else { return Origin::Found };
        let entries = self.live.managed_fields();
        let Some(applied) = entries.apply_by(FIELD_MANAGER) else {
            // An apply that sets no field leaves no trace, and repeating it can remove nothing.
            return if self.signature.is_anonymous() && sets_no_field(manifest) { own } else { Origin::Found };
        };
        if writers::is_generator_write(applied) {
            return if is_inject_target { own } else { Origin::Found };
        }
        let loses_nothing =
            applied.fields.paths().iter().all(|path| path.is_under(&["metadata"]) || path.value_in(manifest).is_some());
        if loses_nothing || !self.signature.has_inventory { own } else { Origin::OtherPlan("one with no name".into()) }
    }

    /// The arms are the rows of the second table under "Who owns an object" in `docs/architecture.md`.
    #[allow(clippy::match_same_arms, reason = "each arm is a row of the table")]
    fn claim(&self, origin: &Origin, rendering: Option<&Rendering>) -> Claim {
        if !self.is_marked_by_own_release(origin) {
            return self.claim_of_another_release();
        }
        match (rendering, self.intent) {
            (Some(Rendering::Renders(_)), _) => Claim::Rendered,
            (Some(Rendering::Dropped), _) => Claim::Dropped,
            (Some(Rendering::Unreadable(cause)), _) => Claim::CannotTell(cause.clone()),
            // An uninstall has no record to read, so it goes by what the last run found.
            (None, Intent::Uninstall)
                if origin.is_own() && !self.was_rendered() && !self.is_written_by_application() =>
            {
                Claim::Nobody
            }
            // Argo CD and Flux's kustomize-controller keep no record that a Job could read. But adoption removes their
            // marks, and they put the marks back on any object that they still render.
            (None, Intent::Apply { .. }) if !self.is_marked_again_since_adoption(origin) => Claim::Dropped,
            (None, _) => Claim::Rendered,
        }
    }

    /// An operator may copy a release's marks to the objects that it controls, so there they count only on our own.
    fn is_marked_by_own_release(&self, origin: &Origin) -> bool {
        self.identity.has_marked(self.live) || origin.is_own() && self.identity.is_helm_release_of(self.live)
    }

    fn is_marked_again_since_adoption(&self, origin: &Origin) -> bool {
        // A restore from a backup clears the listed UIDs, but not what the last run found.
        let has_stayed_in_plan = self.listed_uid().is_some() || self.was_rendered();
        *origin == Origin::Adopted && has_stayed_in_plan && self.is_written_by_application()
    }

    fn was_rendered(&self) -> bool {
        self.entry.is_some_and(|entry| entry.helm == Some(HelmClaim::Rendered))
    }

    fn is_written_by_application(&self) -> bool {
        !self.identity.is_helm_release_of(self.live) && self.live.managed_fields().iter().any(writers::is_release_tool)
    }

    /// Marks that the plan's own manifest sets are ignored, except in a prune, where every mark counts.
    fn claim_of_another_release(&self) -> Claim {
        let is_set_by_others = self.live.managed_fields().iter().any(writers::owns_an_installers_mark);
        match ownership::claimed_by(self.live) {
            Some(tool) if is_set_by_others || matches!(self.intent, Intent::Prune) => Claim::OtherRelease(tool),
            _ => Claim::Nobody,
        }
    }
}

fn sets_no_field(manifest: &Value) -> bool {
    manifest.entries().all(|(key, value)| match key.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => value.entries().all(|(key, _)| key == "name"),
        _ => false,
    })
}
