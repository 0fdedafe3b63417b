//! CRDs in a compressed file, which the chart cannot read, and so cannot grant rights for by itself.

use super::release::{Problem, Release, Severity};
use crate::{
    chart::pod::Pod,
    failure::joined,
    k8s::{Fields, kinds},
    plan::footprint::Phase,
};

pub fn check(release: Release, problems: &mut Vec<Problem>) {
    let Some(account) = release.own.job(release.chart, Phase::Pre).and_then(Pod::of).and_then(Pod::account) else {
        return;
    };
    let bindings = release.chart.all(&kinds::CLUSTER_ROLE_BINDING).filter(|it| it.is_hookwrights());
    let ours: Vec<_> = bindings
        .filter(|it| it.body["subjects"][0]["name"] == *account.name)
        .map(|it| it.body["roleRef"]["name"].text())
        .collect();
    let bound = release.chart.all(&kinds::CLUSTER_ROLE).filter(|role| ours.contains(&&*role.object.name));
    let rules: Vec<_> = bound
        .flat_map(|role| role.body["rules"].items())
        .filter(|rule| rule["resources"][0] == *kinds::CRD.plural && rule["verbs"].items().contains(&"create".into()))
        .map(|rule| rule["resourceNames"].items())
        .collect();
    let names = || release.plan().crds.iter().map(|crd| &*crd.object.name);
    let remedy = format!("set rbac.crdNames to [{}]", joined(names(), ", "));
    if names().next().is_none() || rules.is_empty() {
        // There are no CRDs, or the user brings the roles.
    } else if rules.iter().any(|names| names.is_empty()) {
        let cause = "it may write any CRD, and cannot check a change against the objects of these";
        problems.push(Severity::Warning.at("the pre Job", cause, remedy));
    } else if let Some(name) = names().find(|name| !rules.iter().copied().flatten().any(|it| it == name)) {
        problems.push(Severity::Error.at("the pre Job", format!("it has no right to write the CRD {name}"), remedy));
    }
}
