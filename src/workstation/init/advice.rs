//! Names, for each hook Job that stays, the recipes of docs/recipes.md that fit the words of its command.

use std::collections::BTreeSet;

use super::{part::Part, survey::Survey};
use crate::{
    failure::joined,
    workstation::{
        chart::item::Item,
        prove::{CertgenCalls, command_of, is_crd_job, is_hook_job},
    },
};

/// Each recipe's heading, with whether it is for an uninstall, and lists of words of which each must have one in the command.
pub const RECIPES: [(&str, bool, &[&[&str]]); 17] = [
    ("Make a webhook's certificate", false, &[&["openssl", "certgen", "cfssl", "generate-tls"]]),
    ("Label a namespace", false, &[&["label"], &["ns", "namespace"]]),
    (
        "Make a webhook fail closed",
        false,
        &[&["patch"], &["validatingwebhookconfiguration", "mutatingwebhookconfiguration", "failurepolicy"]],
    ),
    ("Recreate a StatefulSet once", false, &[&["delete"], &["statefulset", "sts"]]),
    ("Grow volumes", false, &[&["patch"], &["pvc", "persistentvolumeclaim"]]),
    ("Restart after an injector is up", false, &[&["rollout"], &["restart"]]),
    ("Delete a finished Job", false, &[&["delete"], &["job"]]),
    ("A database password", false, &[&["secret", "password"], &["create", "initial-password", "generate"]]),
    ("Apply a resource once its controller runs", false, &[&["kubectl"], &["apply"]]),
    ("Wait, but not for ever", false, &[&["wait", "sleep", "until", "curl", "check"]]),
    ("Gate an upgrade", false, &[&["pre-upgrade", "preupgrade"]]),
    (
        "Delete webhooks first",
        true,
        &[
            &["delete", "delete-webhooks"],
            &["validatingwebhookconfiguration", "mutatingwebhookconfiguration", "delete-webhooks"],
        ],
    ),
    ("Scale to zero", true, &[&["scale", "scale-deploy"]]),
    ("Delete custom resources, and then their CRDs", true, &[&["delete"], &["crd", "customresourcedefinition"]]),
    ("Remove finalizers that nothing will finish", true, &[&["finalizer"]]),
    ("Refuse while resources remain", true, &[&["get"], &["exit"]]),
    ("Delete what the application made", true, &[&["delete"]]),
];

/// One line for each hook Job that no part deletes, whether or not it is on by default.
pub fn remaining_jobs(survey: &Survey, parts: &[Part]) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let mut lines = Vec::new();
    for job in survey.sightings().filter(|own| is_hook_job(own.item)) {
        let is_deleted = job.place().is_some_and(|place| {
            let mut edits = parts.iter().filter_map(|part| part.edits.get(&place.file)).flatten();
            edits.any(|edit| edit.span.contains(&place.at))
        });
        let is_switched_off = parts
            .iter()
            .filter_map(|part| part.dependency.as_ref())
            .any(|work| work.objects.contains(&job.item.object.short_name()));
        if is_deleted || is_switched_off || !seen.insert((job.template, job.place())) {
            continue;
        }
        let fitting = if is_crd_job(job.chart, job.item) {
            vec!["Install and upgrade CRDs"]
        } else if CertgenCalls::read(job.chart).jobs.iter().any(|own| std::ptr::eq(*own, job.item)) {
            vec![RECIPES[0].0]
        } else {
            recipes_for(job.item)
        };
        let advice = if fitting.is_empty() {
            "No recipe fits its command".into()
        } else {
            format!("See {}", joined(fitting.iter().map(|own| format!("\"{own}\"")), " and "))
        };
        let default = if *job.setting == survey.baseline.base { "" } else { ", off by default" };
        lines.push(format!("{}, at {}{default}. {advice}", job.item, job.item.hook().unwrap_or_default()));
    }
    lines
}

fn recipes_for(job: &Item) -> Vec<&'static str> {
    let command = command_of(job).join(" ").to_lowercase();
    let words: BTreeSet<_> = command
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .map(|word| word.trim_start_matches('-'))
        .collect();
    let has = |word: &&str| words.contains(word) || words.contains(&*format!("{word}s"));
    let is_uninstall = job.runs_at("pre-delete") || job.runs_at("post-delete");
    let fitting =
        RECIPES.iter().filter(|(_, own, lists)| *own == is_uninstall && lists.iter().all(|list| list.iter().any(has)));
    fitting.map(|(heading, ..)| *heading).take(2).collect()
}
