//! Finds two objects of one name in a rendering. Helm 3 fails on them, and Helm 4 silently keeps only the last.

use std::collections::BTreeMap;

use crate::{
    plan::lint::{Problem, Severity},
    workstation::chart::{item::Item, rendered::Chart},
};

pub fn check(chart: &Chart, problems: &mut Vec<Problem>) {
    let mut seen = BTreeMap::<_, Vec<&Item>>::new();
    // Helm skips a file under `crds/` whose object exists. An object with `generateName` has no name yet.
    for item in chart.items.iter().filter(|item| !item.is_in_crd_folder() && !item.body.name().is_empty()) {
        let earlier = seen.entry(&item.object).or_default();
        if let Some(twin) = earlier.iter().find(|twin| are_created_together(twin, item)) {
            let cause = format!("{} renders an object of the same name", twin.origin);
            let remedy = "remove one of the two. If they are hookwright's, render each plan once, and give each copy of its chart another fullnameOverride or none";
            problems.push(Severity::Error.at(item, cause, remedy));
        }
        earlier.push(item);
    }
}

/// A hook may have the name of an ordinary object, or of a hook for other events, since it replaces that one on purpose.
fn are_created_together(one: &Item, other: &Item) -> bool {
    match one.hook() {
        Some(events) => events.split(',').any(|event| other.runs_at(event.trim())),
        None => other.hook().is_none(),
    }
}
