//! A key that was only ever given goes when its value does, as it would from a Secret that Helm renders. No I/O.
//!
//! A value that the plan could also generate always stays, since a database may have been set up with it.

use super::{
    marks::{self, Provenance, SecretMarks},
    verdict::KeyVerdict,
};
use crate::{
    k8s::Object,
    plan::{Given, OnDifference, Plan, Recipe, Secret, SecretKey},
};

/// The plan that gives values. Two plans may share a Secret, and neither may revoke the other's keys.
#[derive(Clone, Copy)]
pub struct Giver<'a>(pub &'a str);

/// Plans that have neither a release nor a name cannot be told apart.
const ANONYMOUS: &str = "anonymous";

pub fn giver_id(plan: &Plan) -> String {
    let name = || plan.name.as_ref().map(|name| format!("{}/{name}", plan.scope.namespace));
    plan.release.id().or_else(name).unwrap_or(ANONYMOUS.into())
}

impl Giver<'_> {
    /// Records who gives the key. This must come before the verdict is carried out, which changes the other marks.
    pub fn note(self, marks: &mut SecretMarks, key: &SecretKey, verdict: &KeyVerdict) {
        let name = key.name.to_string();
        let was_given = marks.provenance(&name) == Some(Provenance::Given);
        // A chart that has been put into a wrapper has gained a parent in its ID.
        let is_own_earlier_id =
            |id: &String| !id.is_empty() && self.0.strip_prefix(id.as_str()).is_some_and(|rest| rest.starts_with('/'));
        let recorded = marks.givers.remove(&name).map(|id| if is_own_earlier_id(&id) { self.0.into() } else { id });
        let giver = match verdict {
            _ if !matches!(key.recipe, Recipe::Empty) => None,
            _ if !matches!(key.given, Given::Value(_)) => recorded,
            KeyVerdict::Write(..) => Some(self.0.into()),
            // The value was generated or adopted before anyone gave it.
            KeyVerdict::Claim(_) if marks.known.contains(&name) && !was_given => recorded.or(Some(String::new())),
            KeyVerdict::Claim(_) => recorded.or(Some(self.0.into())),
            KeyVerdict::Keep if was_given => recorded.or(Some(self.0.into())),
            KeyVerdict::Keep | KeyVerdict::Generate | KeyVerdict::Conflict(_) => recorded,
        };
        marks.givers.extend(giver.map(|giver| (name, giver)));
    }

    /// Whether the plan still has the key, and no longer gives it a value.
    pub fn has_withdrawn(self, key: &SecretKey, live: &Object, marks: &SecretMarks) -> bool {
        let may_go = match key.on_difference {
            OnDifference::Stop => marks::is_the_only_owner(live, &key.name),
            OnDifference::Replace => true,
            OnDifference::KeepStored => false,
        };
        matches!((&key.recipe, &key.given), (Recipe::Empty, Given::Nothing))
            && self.has_given(&key.name, marks)
            && may_go
    }

    /// The keys that this plan has given, and that have left it.
    pub fn dropped_keys(self, secret: &Secret, live: &Object, marks: &SecretMarks) -> Vec<String> {
        let has_left = |name: &&String| self.0 != ANONYMOUS && secret.keys.iter().all(|key| *key.name != **name);
        let is_ours = |name: &&String| self.has_given(name, marks) && marks::is_the_only_owner(live, name);
        marks.givers.keys().filter(has_left).filter(is_ours).cloned().collect()
    }

    fn has_given(self, key: &str, marks: &SecretMarks) -> bool {
        marks.givers.get(key).is_some_and(|giver| giver == self.0) && marks.provenance(key) == Some(Provenance::Given)
    }
}
