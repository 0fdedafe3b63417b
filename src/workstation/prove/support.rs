//! Finds the accounts, roles, policies and files that only the replaced Jobs needed.

use k8s_openapi::api::rbac::v1::Subject;
use kube::core::SelectorExt;

use crate::{
    k8s::{
        kinds,
        view::{pod, rbac},
    },
    workstation::chart::{item::Item, pod::Pod, rendered::Chart},
};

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

/// Whether this is a hook of a kind that only serves a Job, and nothing in the chart uses it.
pub fn is_needless(item: &Item, chart: &Chart) -> bool {
    let accounts: Vec<_> = chart.pods().filter_map(Pod::account).collect();
    let binds_a_pod = rbac::subjects(&item.body).iter().any(|subject| {
        subject.kind != "ServiceAccount" || accounts.iter().any(|account| *account.name == subject.name)
    });
    let is_used = chart.items.iter().any(|user| !user.is_from_hookwright_chart() && uses(user, item));
    // Nothing else can read a ConfigMap that Helm deletes as soon as the hooks have run.
    let is_fleeting = item.is(&kinds::CONFIG_MAP)
        && item.body.annotation("helm.sh/hook-delete-policy").is_some_and(|policy| policy.contains("hook-succeeded"));
    item.hook().is_some() && (is_support_kind(&item.object.resource.kind) || is_fleeting) && !binds_a_pod && !is_used
}

pub fn is_support_kind(kind: &str) -> bool {
    kind == "ServiceAccount"
        || ["Role", "RoleBinding", "NetworkPolicy", "PodSecurityPolicy"].iter().any(|end| kind.ends_with(end))
}

pub fn is_network_policy(item: &Item) -> bool {
    item.object.resource.kind.ends_with("NetworkPolicy")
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
        "ConfigMap" if item.hook().is_some() => {
            Pod::of(user).is_some_and(|pod| pod.mounts_of(&item.object).next().is_some())
        }
        _ => false,
    }
}
