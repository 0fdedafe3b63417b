//! Whether a generated Secret has been lost, and what to do then. No I/O.

use super::marks::{KNOWN, SecretMarks};
use crate::{
    failure::{Failure, Result, joined},
    k8s::{Fields, Object, ownership},
    plan::{Given, Secret, SecretHistory, SecretKey},
};

/// For a Secret that may have existed, fails if it is gone and the plan cannot write all of its values again as they were.
pub fn refuse_if_lost(secret: &Secret, live: Option<&Object>, history: &SecretHistory) -> Result<()> {
    let is_generated = |key: &&SecretKey| key.recipe.is_irreplaceable() && matches!(key.given, Given::Nothing);
    let keys: Vec<_> = secret.keys.iter().filter(is_generated).map(|key| &key.name).collect();
    if keys.is_empty() || live.is_some_and(|live| !is_recreated_by_others(secret, live, history)) {
        return Ok(());
    }
    let finding = match &history.gap {
        Some(cause) if !history.has_existed(&secret.object) => {
            format!("may have been lost, and the record that would show that cannot be read: {cause}")
        }
        _ => "has been lost".into(),
    };
    let cause = format!(
        "this Secret {finding}. Whatever was set up with it, such as a database, would not know a new value of {}",
        joined(&keys, ", ")
    );
    let name = format!("{} -n {}", secret.object.name, secret.object.namespace.as_deref().unwrap_or_default());
    let way_to_new_values = match (live, secret.new_type.as_deref()) {
        (Some(live), _) => {
            let mut known = SecretMarks::read(Some(live)).known;
            known.extend(keys.iter().map(ToString::to_string));
            format!("run `kubectl annotate --overwrite secret {name} {KNOWN}={}`", joined(known, ","))
        }
        // The API server does not accept an empty Secret of one of its own types.
        (None, Some(kind)) if kind.starts_with("kubernetes.io/") => {
            format!("create it with values of your own for the keys that the type {kind} requires")
        }
        (None, Some(kind)) => format!("create it empty with `kubectl create secret generic {name} --type {kind}`"),
        (None, None) => format!("create it empty with `kubectl create secret generic {name}`"),
    };
    let remedy =
        format!("restore it from a backup. Or, to get new values, {way_to_new_values}, and run the upgrade again");
    Err(Failure::refused(&secret.object, cause, remedy))
}

/// Whether a program such as Argo CD, or another plan, has created the Secret again without this plan's keys.
fn is_recreated_by_others(secret: &Secret, live: &Object, history: &SecretHistory) -> bool {
    let known = SecretMarks::read(Some(live)).known;
    let has_had = |key: &SecretKey| known.contains(&*key.name) || !live["data"][&*key.name].is_null();
    let is_emptied_by_hand = live["data"].entries().next().is_none() && ownership::claimed_by(live).is_none();
    // Marks of other keys come either from an earlier version of this plan, or from another plan in a newer Secret.
    let is_newer = live.created_at().zip(history.recorded_at).is_some_and(|(created, recorded)| created > recorded);
    !secret.keys.iter().any(has_had) && !is_emptied_by_hand && (known.is_empty() || is_newer)
}
