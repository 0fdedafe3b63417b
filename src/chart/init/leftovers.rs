//! Finds the RBAC objects that only the replaced Jobs needed, and lists the Jobs that stay.

use k8s_openapi::api::rbac::v1::Subject;
use kube::core::SelectorExt;

use super::proposal::ProposalBuilder;
use crate::{
    chart::{item::Item, pod::Pod},
    k8s::{
        Fields, kinds,
        view::{pod, rbac},
    },
};

pub fn list(draft: &mut ProposalBuilder) {
    let chart = draft.chart;
    // Removing a Job orphans its ServiceAccount, which orphans a binding, which orphans a role. So this repeats.
    while let Some(item) = chart.items.iter().find(|item| !draft.is_replaced(item) && is_orphaned(draft, item)) {
        draft.replace(item);
    }
    for pod in chart.pods().filter(|pod| pod.owner.is(&kinds::JOB) || pod.owner.hook().is_some()) {
        if !draft.is_replaced(pod.owner) {
            let images: Vec<_> = pod.template.containers.iter().map(|container| container.image.as_str()).collect();
            let when = pod.owner.hook().map(|events| format!(" at {events}")).unwrap_or_default();
            draft.proposal.jobs_not_understood.push(format!("{} runs {}{when}", pod.owner, images.join(" and ")));
        }
    }
}

/// Whether the item has users, and every one of those users is being replaced.
fn is_orphaned(draft: &ProposalBuilder, item: &Item) -> bool {
    let users: Vec<_> = draft.chart.items.iter().filter(|user| uses(user, item)).collect();
    // A binding is still needed if it also has a subject from outside the chart.
    !users.is_empty()
        && users.len() >= rbac::subjects(&item.body).len()
        && users.iter().all(|user| draft.is_replaced(user))
}

fn uses(user: &Item, item: &Item) -> bool {
    let (name, is_beside) = (&*item.object.name, user.object.namespace == item.object.namespace);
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
