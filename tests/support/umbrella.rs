//! An umbrella chart in `./top`, whose dependency `app` uses hookwright.

use super::{Workspace, helm};

/// `app` renders the plan in its value `plan`, in which ALIAS stands for its alias.
const PLAN: &str = r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" (toJson .Values.plan | replace "ALIAS" .Chart.Name | fromJson)) }}"#;

pub fn write_app(workspace: &Workspace, plan: &str) {
    helm::parent(
        workspace,
        "top/charts/app",
        &[("templates/plan.yaml", PLAN), ("values.yaml", &format!("plan: {plan}"))],
    );
    let metadata = "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: hookwright, version: '*'}]}";
    workspace.file("top/charts/app/Chart.yaml", metadata);
}

pub fn write(workspace: &Workspace, aliases: &[&str], plan: &str) {
    write_app(workspace, plan);
    let dependencies: Vec<_> =
        aliases.iter().map(|alias| format!("{{name: app, version: 1.0.0, alias: {alias}}}")).collect();
    let metadata =
        format!("{{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{}]}}", dependencies.join(", "));
    workspace.file("top/Chart.yaml", &metadata);
}
