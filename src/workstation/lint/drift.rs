//! Finds patches of fields that the chart renders. Helm, Argo CD and Flux all put the chart's value back.

use serde_json::Value;

use super::release::LintContext;
use crate::{
    k8s::Fields,
    plan::WhereResult,
    plan::lint::{Problem, Severity},
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    let stages = release.plan().stages.iter().filter(|stage| !stage.phase.is_uninstall());
    for (patch, body) in stages.flat_map(|stage| &stage.patch).filter_map(|patch| Some((patch, patch.body.as_ref()?))) {
        let target = &patch.target;
        for item in
            release.items().filter(|item| item.is_release_object() && release.chart.selects(&target.selection, item))
        {
            // A test of the status says nothing about the rendered object, which has none.
            let is_ruled_out = matches!(target.evaluate(&item.object, &item.body), WhereResult::Fails(_))
                && !target.tests.iter().any(|test| test.field.is_under(&["status"]));
            if !is_ruled_out && let Some(field) = overridden_field(body, &item.body) {
                let cause = format!(
                    "a patch changes {field}, which the chart renders. Argo CD's self-heal and Flux's drift correction undo that"
                );
                let remedy = "render the final value, or have your users ignore the field as docs/gitops.md shows";
                problems.push(Severity::Warning.at(item, cause, remedy));
            }
        }
    }
}

/// The first field that is rendered with one value and patched to another. List items with a name are matched by it.
fn overridden_field(patch: &Value, rendered: &Value) -> Option<String> {
    match (patch, rendered) {
        (_, Value::Null) => None,
        (Value::Object(_), Value::Object(_)) => {
            patch.entries().find_map(|(key, child)| Some(format!(".{key}{}", overridden_field(child, &rendered[key])?)))
        }
        (Value::Array(items), Value::Array(others)) if items.iter().all(|item| item["name"].is_string()) => {
            items.iter().find_map(|item| {
                let other = others.iter().find(|other| other["name"] == item["name"])?;
                Some(format!("[{}]{}", item["name"].text(), overridden_field(item, other)?))
            })
        }
        _ => (patch != rendered).then(String::new),
    }
}
