//! Checks that the pre Job may write each of the plan's CRDs. The chart cannot read the names in a compressed file.

use super::release::LintContext;
use crate::{
    failure::joined,
    k8s::{kinds, view::rbac},
    plan::footprint::Phase,
    plan::lint::{Problem, Severity},
    workstation::chart::{item::Item, pod::Pod},
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    let Some(account) = release.job(Phase::Pre).and_then(Pod::of).and_then(Pod::account) else {
        return;
    };
    let bindings =
        release.chart.items_of_kind(&kinds::CLUSTER_ROLE_BINDING).filter(|binding| binding.is_from_hookwright_chart());
    let ours =
        bindings.filter(|binding| rbac::subjects(&binding.body).iter().any(|subject| subject.name == *account.name));
    let role_names: Vec<_> = ours.map(|binding| rbac::role_ref(&binding.body).name).collect();
    let is_bound = |role: &&Item| role_names.iter().any(|name| *name == *role.object.name);
    let bound = release.chart.items_of_kind(&kinds::CLUSTER_ROLE).filter(is_bound);
    let mut rules: Vec<_> = bound.flat_map(|role| rbac::rules(&role.body)).collect();
    rules.retain(|rule| {
        rbac::covers(rule.resources.as_ref(), &kinds::CRD.plural) && rule.verbs.contains(&"create".into())
    });
    let rules: Vec<_> = rules.into_iter().map(|rule| rule.resource_names.unwrap_or_default()).collect();
    let names = || release.plan().crds.iter().map(|crd| &*crd.object.name);
    let remedy = format!("set rbac.crdNames to [{}]", joined(names(), ", "));
    if rules.is_empty() || rules.iter().any(Vec::is_empty) {
        // The user provides the roles, or has added a rule for every CRD.
    } else if let Some(name) = names().find(|name| !rules.iter().flatten().any(|granted| granted == name)) {
        let cause = format!("it has no permission to write the CRD {name}");
        problems.push(Severity::Error.at("the pre Job", cause, remedy));
    }
}
