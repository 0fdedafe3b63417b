//! The resources that must wait for a CRD or a webhook, and what a webhook must let through.

use serde_json::{Value, json};

use super::{
    certgen::Jobs,
    crds,
    proposal::{Draft, Stage, target},
};
use crate::{
    chart::{
        admission::{self, Intercepts, NewObject},
        item::{Item, Origin},
    },
    k8s::{Crd, Fields, Labels, Resource, WebhookClient, kinds},
    spire,
};

pub fn propose(draft: &mut Draft, jobs: &Jobs) {
    let (chart, mut stage) = (draft.chart, Stage::default());
    let defined: Vec<_> = chart.items.iter().filter_map(|it| Crd(&it.body).defined_kind()).collect();
    // What a webhook that fails open would miss, it has been missing under Helm too.
    let gates: Vec<_> = chart
        .items
        .iter()
        .filter(|it| it.is_ordinary())
        .flat_map(|item| {
            let is_spires = spire::is_its_webhook(&item.body);
            item.clients.iter().filter(move |it| is_spires || it.fails_closed()).map(move |client| (item, client))
        })
        .collect();

    for item in chart.items.iter().filter(|it| !it.is_test()) {
        let resource = &item.object.resource;
        if !resource.may_be_custom()
            || !resource.group.contains('.')
            || resource.is_called_secret()
            || draft.is_replaced(item)
        {
            continue;
        }
        let has_crd = defined.iter().any(|it| it.resource.is(resource)) || resource.group == kinds::SPIRE;
        let own_gates: Vec<_> = gates.iter().filter(|(_, client)| admission::has_rule_for(client, resource)).collect();
        if !has_crd && (own_gates.is_empty() || resource.may_be_built_in()) {
            continue;
        }
        if let Some(why) = why_it_stays(item) {
            draft.proposal.left_alone.push(format!("{item}: {why}"));
            continue;
        }
        if !has_crd {
            teach_kind(draft, item);
        }
        for (configuration, client) in own_gates {
            await_webhook(draft, configuration, client, &mut stage.wait);
        }
        let mut body = item.body.0.clone();
        crds::strip_helms_marks(&mut body);
        if body["metadata"]["namespace"] == *chart.namespace {
            body.unset(&["metadata", "namespace"]);
        }
        stage.apply.push(body);
        draft.replace(item);
    }
    if !stage.apply.is_empty() {
        name_the_plan(draft);
        let applies_identities = stage.apply.iter().any(|it| it["kind"] == *kinds::CLUSTER_SPIFFE_ID.kind);
        if applies_identities && chart.pods().any(|pod| pod.owner.is_ordinary() && pod.uses_spiffe()) {
            *draft.proposal.values.at(&["jobs", "post", "mode"]) = "job".into();
        }
        draft.plan.stages.push(stage);
    }
    close_webhooks(draft, jobs);
    for (item, client) in gates {
        exempt_the_job(draft, item, client);
    }
}

fn why_it_stays(item: &Item) -> Option<&'static str> {
    let text = item.body.to_string();
    if text.contains("PRIVATE KEY") || PRIVATE_IN_BASE64.iter().any(|it| text.contains(it)) {
        Some("it holds a private key, which must not go into a plan. Move the key to a Secret, and run `init` again")
    } else if item.hook().is_some_and(|events| !events.contains("post-upgrade")) {
        Some(
            "it is a hook, and a stage would apply it at every upgrade. See that it runs after its CRD and webhook are ready",
        )
    } else {
        None
    }
}

/// `PRIVATE KEY`, at each of the three offsets that it can have.
const PRIVATE_IN_BASE64: [&str; 3] = ["UFJJVkFURSBLRV", "BSSVZBVEUgS0VZ", "QUklWQVRFIEtFW"];

fn await_webhook(draft: &Draft, configuration: &Item, client: &WebhookClient, waits: &mut Vec<Value>) {
    let (chart, service) = (draft.chart, client.service_ref());
    let servers = service.iter().flat_map(|service| chart.servers(service)).map(|pod| &pod.owner.object);
    for object in servers.chain([&configuration.object]) {
        let wait = match service.as_ref().and_then(|it| it.namespace.as_ref()).filter(|it| **it != chart.namespace) {
            Some(namespace) => json!({"target": target(object), "namespace": namespace}),
            None => target(object).into(),
        };
        waits.extend((!waits.contains(&wait)).then_some(wait));
    }
}

fn name_the_plan(draft: &mut Draft) {
    let of_chart = || draft.chart.name.as_ref().map(|name| name.to_lowercase().replace('_', "-"));
    draft.plan.name = draft.proposal.release.as_ref().map(ToString::to_string).or_else(of_chart);
    draft.plan.prune = draft.plan.name.is_some();
    draft.guess(
        "the resources under `apply` need no values. To keep them as templates, hand them to `hookwright.manifests`",
    );
}

/// hookwright's chart works out rights without a cluster.
fn teach_kind(draft: &mut Draft, item: &Item) {
    let Resource { group, kind, plural, .. } = &item.object.resource;
    if item.object.resource.query().well_known().is_some() {
        return;
    }
    let entry = json!({"group": group, "kind": kind, "resource": plural, "namespaced": true});
    let mut known = draft.proposal.values["rbac"]["kinds"].items().to_vec();
    known.extend((!known.contains(&entry)).then_some(entry));
    *draft.proposal.values.at(&["rbac", "kinds"]) = known.into();
    draft.guess(format_args!("{kind}, whose CRD is not in the chart, has namespaces and the plural {plural}"));
}

/// certgen's `--patch-failure-policy=Fail`.
fn close_webhooks(draft: &mut Draft, jobs: &Jobs) {
    let mut stage = Stage::default();
    for item in jobs.patches.iter().filter(|it| it.fails_closed).filter_map(|it| draft.chart.find(&it.target)) {
        let open = item.clients.iter().filter(|client| client.admission.is_some() && !client.fails_closed());
        let entries: Vec<_> = open.map(|client| json!({"name": client.name(), "failurePolicy": "Fail"})).collect();
        if !entries.is_empty() {
            stage.patch.push(json!({"target": target(&item.object), "merge": {"webhooks": entries}}));
        }
    }
    draft.plan.stages.extend((!stage.patch.is_empty()).then_some(stage));
}

fn exempt_the_job<'a>(draft: &mut Draft<'a>, item: &'a Item, client: &WebhookClient) {
    let (namespace, labels) =
        (&*draft.chart.namespace, &Labels::from([("app.kubernetes.io/name".into(), "hookwright".into())]));
    let parts = [kinds::POD, kinds::JOB, kinds::SERVICE_ACCOUNT, kinds::ROLE, kinds::ROLE_BINDING, kinds::CLUSTER_ROLE];
    let reaches = |resource| {
        admission::intercepts(client, NewObject { resource, labels, namespace, namespace_labels: Labels::new() })
            != Intercepts::No
    };
    let is_ours = draft.injected.contains(&item.object) && matches!(item.origin, Origin::Template(_));
    if is_ours && parts.iter().any(reaches) {
        let test = "{key: app.kubernetes.io/name, operator: NotIn, values: [hookwright]}";
        draft.edit(item, format_args!("add {test} to the objectSelector of {}", client.name()));
    }
}
