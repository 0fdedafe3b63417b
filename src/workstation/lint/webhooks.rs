//! Checks who writes each `caBundle`, and which requests a webhook would block until it has a bundle.

use super::release::LintContext;
use crate::{
    k8s::{
        Fields, Injector, Labels, ObjectRef, Resource, WebhookClient,
        admission::{self, Intercepts, NamespaceLabels, NewObject},
        kinds,
        view::object::labels_of,
    },
    plan::footprint::Phase,
    plan::lint::{Problem, Severity},
    spire,
    workstation::chart::item::{Item, ItemOrigin},
};

pub fn check(release: LintContext, problems: &mut Vec<Problem>) {
    for item in release.items() {
        let clients = &item.clients;
        if clients.is_empty() {
            continue;
        }
        if release.injected_into(&item.object).next().is_none() {
            problems.extend(check_missing_injection(release, item, clients));
            continue;
        }
        if matches!(item.origin, ItemOrigin::Template(_)) {
            problems.extend(rendered_bundle(item, clients));
        }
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
    if clients.iter().any(|client| client.states_bundle) {
        let cause = "the chart renders a caBundle, which the plan injects too. Helm 4 would conflict on it, and Argo CD would see drift";
        Some(Severity::Error.at(item, cause, "remove `caBundle` from the template, even if it is empty"))
    } else if clients.iter().any(|client| client.skips_verification) {
        let cause = "it has insecureSkipTLSVerify, and the API server rejects a caBundle together with that";
        Some(Severity::Error.at(item, cause, "remove that from the template"))
    } else {
        None
    }
}

fn check_missing_injection(release: LintContext, item: &Item, clients: &[WebhookClient]) -> Option<Problem> {
    // A placeholder, such as `Cg==`, is shorter than any certificate.
    let lacks_bundle = |client: &&WebhookClient| client.ca_bundle.text().len() < 100 && !client.skips_verification;
    let service = clients.iter().filter(lacks_bundle).find_map(WebhookClient::service_ref)?;
    if Injector::of(&item.body).is_some() || spire::is_spire_webhook(&item.body) {
        return None;
    }
    let writer = release.chart.roles_that_write(&item.object).next();
    // If the plan waits for this webhook, its author expects another program to inject the bundle.
    let stages = release.plans.iter().flat_map(|rendered| &rendered.plan.stages);
    let is_awaited = stages.flat_map(|stage| &stage.wait).any(|wait| wait.is_on(&item.object));
    let unless = match writer {
        Some(_) if is_awaited => return None,
        Some(role) => format!(", unless the program that has {} does", role.object.short_name()),
        None => String::new(),
    };
    let cause =
        format!("nobody injects its caBundle{unless}, so the API server cannot verify {}", service.short_name());
    let remedy = "list it under `inject` of that server's certificate";
    Some(Severity::error_if(writer.is_none()).at(item, cause, remedy))
}

/// The post Job injects the bundle, so a webhook that must first admit that Job's pod would never get a bundle.
fn blocks_the_job(release: LintContext, item: &Item, client: &WebhookClient) -> Option<Problem> {
    let job = release.job(Phase::Post)?;
    let pod = (would_intercept(release, client, &kinds::POD, &job.object, &job.pod.as_ref()?.labels), "pod");
    let own = release.chart.items.iter().filter(|other| {
        other.is_object(&job.object) || other.is_from_hookwright_chart() && other.runs_at("post-install")
    });
    let others = own.map(|Item { object, body, .. }| {
        (would_intercept(release, client, &object.resource, object, &body.labels()), &*object.resource.kind)
    });
    let (reach, part) =
        others.chain([pod]).max_by_key(|(reach, _)| *reach).filter(|(reach, _)| *reach != Intercepts::No)?;
    let cause = format!(
        "its webhook {} fails closed, and {} block the post Job's own {part}. That Job is what injects its caBundle",
        client.name(),
        if reach == Intercepts::Yes { "would" } else { "may" },
    );
    Some(Severity::error_if(reach == Intercepts::Yes).at(item, cause, admission::ADD_THE_EXEMPTION))
}

/// Helm creates custom resources last, so they may be sent to a webhook that has no bundle yet.
fn blocks_a_resource(release: LintContext, item: &Item, client: &WebhookClient) -> Option<Problem> {
    let is_blocked = |other: &&Item| {
        other.is_release_object()
            && !other.object.resource.may_be_built_in()
            && would_intercept(release, client, &other.object.resource, &other.object, &other.body.labels())
                != Intercepts::No
    };
    let blocked = release.chart.items.iter().find(is_blocked)?;
    let cause = format!("{} must admit it, and has no caBundle until the post Job has run", item.object.short_name());
    Some(Severity::Warning.at(blocked, cause, "move it to a stage's `apply`, after a `wait` on that webhook"))
}

/// Whether the webhook would intercept a new object of this kind in the namespace of `beside`.
fn would_intercept(
    release: LintContext,
    client: &WebhookClient,
    resource: &Resource,
    beside: &ObjectRef,
    labels: &Labels,
) -> Intercepts {
    let namespace = beside.namespace.as_ref().unwrap_or(&release.chart.namespace);
    let object = ObjectRef::cluster_wide(kinds::NAMESPACE, namespace.clone());
    let mut namespace_labels = release.find(&object).map(|item| item.body.labels()).unwrap_or_default();
    for made in release.plan().namespaces.iter().filter(|namespace| namespace.object == object) {
        namespace_labels.extend(made.labels.clone());
    }
    for patch in release.plan().stages_in(Phase::Pre).flat_map(|(_, stage)| &stage.patch) {
        if let Some(merge) = &patch.body
            && patch.target.selection.single().is_some_and(|target| target.known() == Some(&object))
        {
            namespace_labels.extend(labels_of(merge));
        }
    }
    admission::intercepts(
        client,
        NewObject { resource, labels, namespace, namespace_labels: NamespaceLabels::Planned(namespace_labels) },
    )
}
