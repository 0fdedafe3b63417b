//! Finds the RBAC objects that only the replaced Jobs needed, and lists the Jobs that stay.

use k8s_openapi::api::rbac::v1::Subject;
use kube::core::SelectorExt;

use crate::{
    k8s::{
        Fields, kinds,
        view::{pod, rbac},
    },
    workstation::chart::{item::Item, pod::Pod, rendered::Chart},
};

pub fn describe_jobs(chart: &Chart) -> Vec<String> {
    let jobs = chart.pods().filter(|pod| pod.owner.is(&kinds::JOB) || pod.owner.hook().is_some());
    let describe = |pod: Pod| {
        let images: Vec<_> = pod.template.containers.iter().map(|container| container.image.as_str()).collect();
        let when = pod.owner.hook().map(|events| format!(" at {events}")).unwrap_or_default();
        format!("{} runs {}{when}", pod.owner, images.join(" and "))
    };
    jobs.map(describe).collect()
}

/// The objects that have users, and whose users are all among `replaced` or among the result.
pub fn needed_only_by<'a>(chart: &'a Chart, replaced: &[&'a Item]) -> Vec<&'a Item> {
    let mut gone = replaced.to_vec();
    let is_orphaned = |item: &Item, gone: &[&Item]| {
        let is_gone = |item: &Item| gone.iter().any(|other| std::ptr::eq(*other, item));
        let users = || chart.items.iter().filter(|user| uses(user, item));
        // A binding is still needed if it also has a subject from outside the chart.
        !is_gone(item)
            && gone.iter().any(|user| uses(user, item))
            && users().count() >= rbac::subjects(&item.body).len()
            && users().all(is_gone)
    };
    // Removing a Job orphans its ServiceAccount, which orphans a binding, which orphans a role. So this repeats.
    while let Some(item) = chart.items.iter().find(|item| is_orphaned(item, &gone)) {
        gone.push(item);
    }
    gone.split_off(replaced.len())
}

/// Whether this is an account, a role, a binding or a policy that nothing in the chart uses.
pub fn is_needless(item: &Item, chart: &Chart) -> bool {
    let kind = &*item.object.resource.kind;
    let is_support = kind == "ServiceAccount"
        || ["Role", "RoleBinding"].iter().any(|end| kind.ends_with(end))
        || kind.ends_with("Policy") && item.hook().is_some();
    let accounts: Vec<_> = chart.pods().filter_map(Pod::account).collect();
    let binds_a_pod = rbac::subjects(&item.body).iter().any(|subject| {
        subject.kind != "ServiceAccount" || accounts.iter().any(|account| *account.name == subject.name)
    });
    is_support && !binds_a_pod && !chart.items.iter().any(|user| !user.is_from_hookwright_chart() && uses(user, item))
}

fn uses(user: &Item, item: &Item) -> bool {
    let name = &*item.object.name;
    let is_beside = user.object.namespace == item.object.namespace;
    match &*item.object.resource.kind {
        "ServiceAccount" => Pod::of(user).and_then(Pod::account).is_some_and(|account| item.is_object(&account)),
        "RoleBinding" | "ClusterRoleBinding" => {
            let is_the_user = |subject: &Subject| subject.kind == "ServiceAccount" && subject.name == *user.object.name;
            user.is(&kinds::SERVICE_ACCOUNT) && rbac::subjects(&item.body).iter().any(is_the_user)
        }
        kind @ ("Role" | "ClusterRole") => {
            rbac::role_ref(&user.body).kind == kind && rbac::role_ref(&user.body).name == name
        }
        "NetworkPolicy" if item.hook().is_some() => {
            let selector = pod::selector(&item.body, "podSelector").unwrap_or_default();
            is_beside && user.pod.as_ref().is_some_and(|pod| selector.matches(&pod.labels))
        }
        "Issuer" if item.is(&kinds::ISSUER) => {
            let asks = |(key, value): (&String, &serde_json::Value)| key.ends_with("/issuer") && value == name;
            user.body["spec"]["issuerRef"]["name"] == name || user.body["metadata"]["annotations"].entries().any(asks)
        }
        "Certificate" if item.body["spec"]["isCA"] == true => {
            user.mentions(item.body["spec"]["secretName"].text()) && !user.is_object(&item.object)
        }
        _ => false,
    }
}
