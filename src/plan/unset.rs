//! Refuses what an unset Helm value leaves in a stage, where the plan's usual defaults would select other objects.
//!
//! This sees the plan as it was written, before its empty values are dropped.

use serde_json::Value;

use super::syntax::is_blank;
use crate::{failure::Result, input::Place, k8s::Fields};

pub fn check(plan: &Value, root: &Place) -> Result<()> {
    for (index, stage) in plan["stages"].items().iter().enumerate() {
        let place = root.key("stages").index(index);
        for verb in ["refuse", "wait", "patch", "delete"] {
            for (index, entry) in stage[verb].items().iter().enumerate().filter(|(_, entry)| !is_blank(entry)) {
                let at = place.key(verb).index(index);
                check_target(entry, &at)?;
                if verb == "patch" || verb == "delete" {
                    refuse_blank(stage, "phase", &place, "the stage would run at every install and upgrade")?;
                    refuse_blank(entry, "cascade", &at, "the objects that the target owns would be deleted too")?;
                }
                if verb == "delete" && entry["withData"] == true && stage.get("phase").is_none() {
                    let cause = "this stage has no `phase`, so this would delete data at every install and upgrade";
                    let remedy =
                        "state the stage's `phase`: cleanup or postCleanup for an uninstall, or else pre or post";
                    return Err(at.key("withData").fail(cause, remedy));
                }
            }
        }
    }
    Ok(())
}

/// Checks one entry of `refuse`, `wait`, `patch` or `delete`.
pub fn check_target(entry: &Value, place: &Place) -> Result<()> {
    check_placeholders(entry, place)?;
    refuse_blank(entry, "namespace", place, "the target would be looked for in the plan's own namespace")
}

fn refuse_blank(map: &Value, key: &str, place: &Place, effect: &str) -> Result<()> {
    if map.get(key).is_some_and(is_blank) {
        return Err(place.key(key).fail(format!("`{key}` is empty, so {effect}"), "fill it in, or remove the key"));
    }
    Ok(())
}

fn check_placeholders(value: &Value, place: &Place) -> Result<()> {
    // The message does not quote the text, which may be a Secret's value.
    let refusal =
        |place: &Place| Err(place.fail("this holds what Helm prints for a value that is not set", "set that value"));
    if is_placeholder(value.text()) {
        return refusal(place);
    }
    for (key, child) in value.entries().filter(|(key, _)| !["message", "probe"].contains(&key.as_str())) {
        if key.trim().is_empty() || is_placeholder(key) {
            return refusal(&place.key(key));
        }
        check_placeholders(child, &place.key(key))?;
    }
    value.items().iter().enumerate().try_for_each(|(index, item)| check_placeholders(item, &place.index(index)))
}

/// Whether the text has what Go prints for a nil, an empty map, or a `printf` whose argument is missing or mistyped.
///
/// A text of several lines is a whole file, which may hold anything.
pub fn is_placeholder(text: &str) -> bool {
    let is_bad_verb = |rest: &str| rest.chars().take(2).any(|c| c == '(');
    let has_mark = ["<no value>", "<nil>", "map[]"].iter().any(|mark| text.contains(mark));
    !text.contains('\n') && (has_mark || text.split("%!").skip(1).any(is_bad_verb))
}
