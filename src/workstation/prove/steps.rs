//! What the plans of a rendering do, as a flat list.

use serde_json::{Value, json};

use super::release::Release;
use crate::{
    failure::joined,
    k8s::{Fields, kinds},
    plan::footprint::Phase,
};

/// One entry of a stage, in its long form.
#[derive(PartialEq)]
pub struct Step {
    pub phase: Phase,
    pub verb: &'static str,
    pub entry: Value,
}

impl Step {
    pub fn name(&self) -> String {
        format!("the plan's `{}` {}", self.verb, self.entry["target"].text()).trim_end().into()
    }
}

pub fn steps(release: &Release) -> Vec<Step> {
    let mut steps = Vec::new();
    for rendered in &release.plans {
        for stage in &rendered.plan.stages {
            let written = &rendered.document["stages"][stage.position];
            for verb in ["refuse", "wait", "apply", "patch", "delete"] {
                // The manifests are compared as objects, so only the place of an `apply` among the steps counts here.
                let applies = Vec::from_iter((!stage.apply.is_empty()).then(|| json!({})));
                for entry in if verb == "apply" { &applies } else { written[verb].items() }
                    .iter()
                    .filter(|entry| !entry.is_null())
                {
                    let mut entry = if entry.is_string() { json!({"target": entry}) } else { entry.clone() };
                    if let Some(limit) = written.get("giveUpAfter") {
                        *entry.at(&["giveUpAfter"]) = limit.clone();
                    }
                    steps.push(Step { phase: stage.phase, verb, entry });
                }
            }
        }
    }
    steps
}

/// One line for each thing that the plans do in an uninstall, or else in an install.
pub fn describe(release: &Release, is_uninstall: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut list = |what: &str, names: Vec<String>| {
        lines.extend((!names.is_empty()).then(|| format!("{what}: {}", joined(names, ", "))));
    };
    let plans = || release.plans.iter().map(|rendered| &rendered.plan);
    let names = |is_crd: bool| {
        release
            .planned()
            .filter(|item| item.is(&kinds::CRD) == is_crd)
            .map(|item| item.object.short_name())
            .collect::<Vec<_>>()
    };
    if !is_uninstall {
        list(
            "createNamespaces",
            plans().flat_map(|plan| &plan.namespaces).map(|own| own.object.name.to_string()).collect(),
        );
        list(
            "crds",
            Vec::from_iter(Some(names(true).len()).filter(|count| *count > 0).map(|count| format!("{count} of them"))),
        );
        list("certificates", release.certificates().map(|(_, own)| own.secret.name.to_string()).collect());
        list("secrets", release.secrets().map(|own| own.object.name.to_string()).collect());
        list("apply", names(false));
    } else if plans().any(|plan| plan.prune) {
        list("remove what was applied", names(false));
    }
    let own =
        steps(release).into_iter().filter(|step| step.phase.is_uninstall() == is_uninstall && step.verb != "apply");
    lines.extend(own.map(|step| format!("{} {}: {}", step.phase, step.verb, step.entry)));
    lines
}
