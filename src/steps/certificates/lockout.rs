//! Stops a release whose new webhook would reject the very pods that are to give it its CA, and then every other pod.

use crate::{
    cluster::{Extent, RetryPolicy},
    failure::{Failure, Result},
    k8s::{
        Injector, Object, ObjectRef, WebhookClient,
        admission::{self, Intercepts, NamespaceLabels, NewObject},
        kinds,
        view::pod::PodTemplate,
    },
    plan::Plan,
    run::Run,
    stored::helm_record::{Record, ReleaseStatus},
};

/// Only Helm's record has the webhook before it exists. If that cannot be read, the release goes ahead.
pub async fn refuse_lockout(run: &Run, plan: &Plan) -> Result<()> {
    let arguments = &plan.release;
    let (Some(release), Some(revision), Some(job), false) =
        (&arguments.release, arguments.revision, &arguments.early_job, plan.is_rollback())
    else {
        return Ok(());
    };
    let Ok(record) = Record::read(&run.cluster, release, revision).await else { return Ok(()) };
    let rendered = |object: &ObjectRef| {
        let is_it = |manifest: &Object| object.resource.describes(manifest) && manifest.name() == &*object.name;
        record.find(&object.name, is_it).unwrap_or_default()
    };
    let home = ObjectRef::cluster_wide(kinds::NAMESPACE, release.namespace.clone());
    let job = rendered(&ObjectRef::new(kinds::JOB, &release.namespace, job.clone()));
    let (Some(pod), Ok(Some(namespace)), ReleaseStatus::Pending) = (
        job.and_then(|job| PodTemplate::of(&kinds::JOB, &job)),
        run.cluster.with(RetryPolicy::Brief).get(&home, Extent::Metadata).await,
        record.status(),
    ) else {
        return Ok(());
    };
    let mut namespace_labels = namespace.labels();
    namespace_labels.extend(rendered(&home).iter().flat_map(Object::labels));
    // Either the early Job or the post Job can inject the CA, and their pods differ only in this label.
    let mut post_labels = pod.labels.clone();
    post_labels.insert("app.kubernetes.io/component".into(), "post".into());
    let blocks_both_pods = |client: &&WebhookClient| {
        let blocks = |labels| {
            let namespace_labels = NamespaceLabels::All(namespace_labels.clone());
            let pod = NewObject { resource: &kinds::POD, labels, namespace: &release.namespace, namespace_labels };
            admission::intercepts(client, pod) == Intercepts::Yes
        };
        client.fails_closed() && client.bundle_pem().is_empty() && blocks(&pod.labels) && blocks(&post_labels)
    };
    for target in plan.targets() {
        if let Some(manifest) = rendered(&target.object).filter(|manifest| Injector::of(manifest).is_none())
            && let Some(client) = WebhookClient::all(&manifest).iter().find(blocks_both_pods)
            && run.cluster.get(&target.object, Extent::Metadata).await?.is_none()
        {
            let cause = format!(
                "its webhook {} fails closed, so it would reject the pod that is to inject its caBundle",
                client.name()
            );
            return Err(Failure::refused(&target.object, cause, admission::ADD_THE_EXEMPTION));
        }
    }
    Ok(())
}
