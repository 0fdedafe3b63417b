//! Who writes each `caBundle`, and what a webhook turns away until it has one.

use super::release::{Problem, Release, Severity};
use crate::{
    chart::{
        admission::{self, Intercepts, NewObject},
        item::{Item, Origin, short},
    },
    k8s::{Fields, Injector, Labels, ObjectRef, Resource, WebhookClient, kinds, view::object::labels_of},
    plan::footprint::Phase,
    spire,
};

pub fn check(release: Release, problems: &mut Vec<Problem>) {
    for item in release.items() {
        let clients = &item.clients;
        if clients.is_empty() {
            continue;
        }
        if release.injected_into(&item.object).next().is_none() {
            problems.extend(uninjected(release, item, clients));
            continue;
        }
        let is_rendered = matches!(item.origin, Origin::Template(_));
        problems.extend(rendered_bundle(item, clients).filter(|_| is_rendered));
        if let Some(Injector { name, annotation }) = Injector::of(&item.body) {
            let cause = format!("the plan injects it, but its annotation {annotation} leaves that to {name}");
            problems.push(Severity::Warning.at(item, cause, "remove the annotation, or the `inject` entry"));
        } else if item.precedes_post() {
            for client in clients.iter().filter(|client| client.fails_closed()) {
                problems.extend(blocks_the_job(release, item, client));
                problems.extend(blocks_a_resource(release, item, client));
            }
        }
    }
}

fn rendered_bundle(item: &Item, clients: &[WebhookClient]) -> Option<Problem> {
    let (cause, remedy) = if clients.iter().any(|it| !it.ca_bundle.is_null()) {
        (
            "the chart renders a caBundle, which the plan injects too. Helm 4 would conflict on it, and Argo CD would see drift",
            "remove `caBundle` from the template, even if it is empty",
        )
    } else if clients.iter().any(|it| it.skips_verification) {
        ("it has insecureSkipTLSVerify, beside which the API server takes no caBundle", "remove that from the template")
    } else {
        return None;
    };
    Some(Severity::Error.at(item, cause, remedy))
}

fn uninjected(release: Release, item: &Item, clients: &[WebhookClient]) -> Option<Problem> {
    // A placeholder, such as `Cg==`, is shorter than any certificate.
    let lacks_bundle = |it: &&WebhookClient| it.ca_bundle.text().len() < 100 && !it.skips_verification;
    let service = clients.iter().filter(lacks_bundle).find_map(WebhookClient::service_ref)?;
    if Injector::of(&item.body).is_some() || spire::is_its_webhook(&item.body) {
        return None;
    }
    let writer = release.chart.roles_that_write(&item.object).next();
    // A plan that waits for its bundle is counting on that writer.
    let is_awaited =
        release.plans.iter().flat_map(|it| &it.plan.stages).flat_map(|it| &it.wait).any(|it| it.is_on(&item.object));
    let unless = match writer {
        Some(_) if is_awaited => return None,
        Some(role) => format!(", unless the program that has {} does", short(&role.object)),
        None => String::new(),
    };
    let cause = format!("nobody injects its caBundle{unless}, so the API server cannot verify {}", short(&service));
    let remedy = "list it under `inject` of that server's certificate";
    Some(Severity::error_if(writer.is_none()).at(item, cause, remedy))
}

/// The post Job is what injects the bundle, so a webhook that must admit it never gets one.
fn blocks_the_job(release: Release, item: &Item, client: &WebhookClient) -> Option<Problem> {
    let job = release.own.job(release.chart, Phase::Post)?;
    let pod = (reach(release, client, &kinds::POD, &job.object, &job.pod.as_ref()?.labels), "pod");
    let own = release
        .chart
        .items
        .iter()
        .filter(|it| it.is_at(&job.object) || it.is_hookwrights() && it.runs_at("post-install"));
    let others = own.map(|it| {
        (reach(release, client, &it.object.resource, &it.object, &it.body.labels()), &*it.object.resource.kind)
    });
    let (reach, part) =
        others.chain([pod]).max_by_key(|(reach, _)| *reach).filter(|(reach, _)| *reach != Intercepts::No)?;
    let cause = format!(
        "its webhook {} fails closed, and {} block the post Job's own {part}. That Job is what injects its caBundle",
        client.name(),
        if reach == Intercepts::Yes { "would" } else { "may" },
    );
    let remedy =
        "give that webhook an objectSelector with {key: app.kubernetes.io/name, operator: NotIn, values: [hookwright]}";
    Some(Severity::error_if(reach == Intercepts::Yes).at(item, cause, remedy))
}

/// Helm makes the kinds that it does not know last, and so perhaps after the webhook.
fn blocks_a_resource(release: Release, item: &Item, client: &WebhookClient) -> Option<Problem> {
    let is_blocked = |it: &&Item| {
        it.is_ordinary()
            && !it.object.resource.may_be_built_in()
            && reach(release, client, &it.object.resource, &it.object, &it.body.labels()) != Intercepts::No
    };
    let blocked = release.chart.items.iter().find(is_blocked)?;
    let cause = format!("{} must admit it, and has no caBundle until the post Job has run", short(&item.object));
    Some(Severity::Warning.at(blocked, cause, "move it to a stage's `apply`, after a `wait` on that webhook"))
}

/// `beside` is an object in the same namespace.
fn reach(
    release: Release,
    client: &WebhookClient,
    resource: &Resource,
    beside: &ObjectRef,
    labels: &Labels,
) -> Intercepts {
    let namespace = beside.namespace.as_ref().unwrap_or(&release.chart.namespace);
    let object = ObjectRef::cluster_wide(kinds::NAMESPACE, namespace.clone());
    let mut namespace_labels = release.find(&object).map(|item| item.body.labels()).unwrap_or_default();
    for made in release.plan().namespaces.iter().filter(|it| it.object == object) {
        namespace_labels.extend(made.labels.clone());
    }
    for patch in release.plan().stages_in(Phase::Pre).flat_map(|(_, stage)| &stage.patch) {
        if let Some(merge) = &patch.merge
            && patch.target.selection.single().is_some_and(|it| it.known() == Some(&object))
        {
            namespace_labels.extend(labels_of(merge));
        }
    }
    admission::intercepts(client, NewObject { resource, labels, namespace, namespace_labels })
}
