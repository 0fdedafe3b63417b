//! Names, for each hook Job that stays, the recipes of docs/recipes.md that fit the words of its command.

use std::collections::BTreeSet;

use super::{part::Part, survey::Survey, tracing_copy::Place};
use crate::{
    failure::joined,
    workstation::{
        prove::{CertgenCalls, command_of, is_crd_job, is_hook_job},
        template::{Document, Layout},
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
            recipes_for(&command_of(job.item).join(" "), job.item.hook().unwrap_or_default())
        };
        let default = if *job.setting == survey.baseline.base { "" } else { ", off by default" };
        lines.push(format!("{}, at {}{default}. {}", job.item, job.item.hook().unwrap_or_default(), advice(&fitting)));
    }
    let sighted: BTreeSet<_> = survey.sightings().filter_map(|own| own.place()).collect();
    for file in survey.source.rendered().filter(|file| survey.source.subchart_of(*file).is_local) {
        lines.extend(unrendered_jobs(survey, file, &sighted));
    }
    lines
}

/// A Job that no rendering has had is known only by its source.
fn unrendered_jobs(survey: &Survey, file: usize, sighted: &BTreeSet<Place>) -> Vec<String> {
    let layout = Layout::of(&survey.source.files[file]);
    let describe = |document: Document| {
        let hook = layout.find(&document.fields, &["metadata", "annotations", "helm.sh/hook"]).pop()?;
        let events = layout.scalar(&hook);
        let is_unseen = !sighted.contains(&Place { file, at: document.kind.span.start });
        let words = ["image", "command", "args"]
            .into_iter()
            .flat_map(|key| layout.find(&document.fields, &["spec", "template", "spec", "containers", key]));
        let command = joined(words.map(|field| layout.file.slice(&field.value)), " ");
        (is_unseen && layout.scalar(&document.kind) == "Job" && !events.contains("test")).then(|| {
            format!(
                "a Job in {}, at {events}, off by default. {}",
                survey.path(file),
                advice(&recipes_for(&command, events))
            )
        })
    };
    layout.documents().into_iter().filter_map(describe).collect()
}

fn advice(recipes: &[&str]) -> String {
    if recipes.is_empty() {
        return "No recipe fits its command".into();
    }
    format!("See {}", joined(recipes.iter().map(|own| format!("\"{own}\"")), " and "))
}

fn recipes_for(command: &str, events: &str) -> Vec<&'static str> {
    let command = command.to_lowercase();
    let words: BTreeSet<_> = command
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .map(|word| word.trim_start_matches('-'))
        .collect();
    let has = |word: &&str| words.contains(word) || words.contains(&*format!("{word}s"));
    let is_uninstall = events.contains("delete");
    let fitting =
        RECIPES.iter().filter(|(_, own, lists)| *own == is_uninstall && lists.iter().all(|list| list.iter().any(has)));
    fitting.map(|(heading, ..)| *heading).take(2).collect()
}
