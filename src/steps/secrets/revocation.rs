//! A key that was only ever given goes when its value does, as it would from a Secret that Helm renders. No I/O.
//!
//! A value that the plan could also generate always stays, since a database may have been set up with it.

use std::collections::BTreeSet;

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
        let is_given = matches!(key.given, Given::Value(_));
        // A chart that has been put into a wrapper has gained a parent in its ID.
        let is_another = |id: &String| self.0.strip_prefix(id.as_str()).is_none_or(|rest| !rest.starts_with('/'));
        let with_this_plan =
            |givers: BTreeSet<String>| givers.into_iter().filter(is_another).chain([self.0.into()]).collect();
        let givers = match (verdict, marks.givers.remove(&name)) {
            _ if !matches!(key.recipe, Recipe::Empty) => None,
            (KeyVerdict::Write(..), _) if is_given => Some(with_this_plan(BTreeSet::new())),
            (KeyVerdict::Claim(_) | KeyVerdict::Keep, Some(givers)) if is_given && !givers.is_empty() => {
                Some(with_this_plan(givers))
            }
            // The value was generated or adopted before anyone gave it.
            (KeyVerdict::Claim(_), None) if is_given && marks.known.contains(&name) && !was_given => {
                Some(BTreeSet::new())
            }
            (KeyVerdict::Claim(_), None) if is_given => Some(BTreeSet::from([self.0.into()])),
            (KeyVerdict::Keep, None) if is_given && was_given => Some(BTreeSet::from([self.0.into()])),
            (_, recorded) => recorded,
        };
        marks.givers.extend(givers.map(|givers| (name, givers)));
    }

    /// Takes this plan off each key that it no longer gives and that another plan does.
    pub fn leave_shared_keys(self, secret: &Secret, marks: &mut SecretMarks) {
        let gives =
            |name: &str| secret.keys.iter().any(|key| *key.name == *name && !matches!(key.given, Given::Nothing));
        for (_, givers) in marks.givers.iter_mut().filter(|(name, givers)| givers.len() > 1 && !gives(name)) {
            givers.remove(self.0);
        }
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
        marks.givers.get(key).is_some_and(|givers| givers.iter().eq([self.0]))
            && marks.provenance(key) == Some(Provenance::Given)
    }
}
