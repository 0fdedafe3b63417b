//! Proposes stages for the resources that must wait for a CRD or a webhook, and the exemptions that webhooks need.

use serde_json::{Value, json};

use super::{
    certgen::CertgenCalls,
    crds,
    proposal::{ProposalBuilder, ProposedStage, target},
};
use crate::{
    chart::{
        admission::{self, Intercepts, NewObject},
        item::{Item, ItemOrigin},
    },
    k8s::{Crd, Fields, Labels, Resource, WebhookClient, kinds},
    spire,
};

pub fn add_to_proposal(draft: &mut ProposalBuilder, jobs: &CertgenCalls) {
    let (chart, mut stage) = (draft.chart, ProposedStage::default());
    let defined: Vec<_> = chart.items.iter().filter_map(|item| Crd(&item.body).defined_kind()).collect();
    // A webhook that fails open blocks nothing, so resources need not wait for it, just as they did not under Helm.
    let mut gates = Vec::new();
    for item in chart.items.iter().filter(|item| item.is_release_object()) {
        let is_spires = spire::is_spire_webhook(&item.body);
        gates.extend(
            item.clients.iter().filter(|client| is_spires || client.fails_closed()).map(|client| (item, client)),
        );
    }

    for item in chart.items.iter().filter(|item| !item.is_test()) {
        let resource = &item.object.resource;
        let is_custom = resource.may_be_custom() && resource.group.contains('.');
        if !is_custom || resource.is_called_secret() || draft.is_replaced(item) {
            continue;
        }
        let has_crd = defined.iter().any(|known| known.resource.is(resource)) || resource.group == kinds::SPIRE;
        let own_gates: Vec<_> = gates.iter().filter(|(_, client)| admission::has_rule_for(client, resource)).collect();
        if !has_crd && (own_gates.is_empty() || resource.may_be_built_in()) {
            continue;
        }
        if let Some(why) = why_it_cannot_move(item) {
            draft.proposal.left_alone.push(format!("{item}: {why}"));
            continue;
        }
        if !has_crd {
            declare_kind(draft, item);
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
        let applies_identities = stage.apply.iter().any(|manifest| manifest["kind"] == *kinds::CLUSTER_SPIFFE_ID.kind);
        if applies_identities && chart.pods().any(|pod| pod.owner.is_release_object() && pod.uses_spiffe()) {
            *draft.proposal.values.at(&["jobs", "post", "mode"]) = "job".into();
        }
        draft.plan.stages.push(stage);
    }
    make_webhooks_fail_closed(draft, jobs);
    for (item, client) in gates {
        exempt_the_job(draft, item, client);
    }
}

fn why_it_cannot_move(item: &Item) -> Option<&'static str> {
    let text = item.body.to_string();
    if text.contains("PRIVATE KEY") || PRIVATE_IN_BASE64.iter().any(|marker| text.contains(marker)) {
        Some("it holds a private key, which must not go into a plan. Move the key to a Secret, and run `init` again")
    } else if item.hook().is_some_and(|events| !events.contains("post-upgrade")) {
        Some(
            "it is a hook, and a stage would apply it at every upgrade. Check that it runs after its CRD and webhook are ready",
        )
    } else {
        None
    }
}

/// The base64 forms of `PRIVATE KEY`, for each of the three byte offsets at which it can start.
const PRIVATE_IN_BASE64: [&str; 3] = ["UFJJVkFURSBLRV", "BSSVZBVEUgS0VZ", "QUklWQVRFIEtFW"];

fn await_webhook(draft: &ProposalBuilder, configuration: &Item, client: &WebhookClient, waits: &mut Vec<Value>) {
    let (chart, service) = (draft.chart, client.service_ref());
    let servers = service.iter().flat_map(|service| chart.pods_behind(service)).map(|pod| &pod.owner.object);
    let namespace = service.as_ref().and_then(|service| service.namespace.as_ref());
    for object in servers.chain([&configuration.object]) {
        let wait = match namespace.filter(|namespace| **namespace != chart.namespace) {
            Some(namespace) => json!({"target": target(object), "namespace": namespace}),
            None => target(object).into(),
        };
        if !waits.contains(&wait) {
            waits.push(wait);
        }
    }
}

fn name_the_plan(draft: &mut ProposalBuilder) {
    let of_chart = || draft.chart.name.as_ref().map(|name| name.to_lowercase().replace('_', "-"));
    draft.plan.name = draft.proposal.release.as_ref().map(ToString::to_string).or_else(of_chart);
    draft.plan.prune = draft.plan.name.is_some();
    draft.note_guess(
        "the resources under `apply` need no values. To keep them as templates, hand them to `hookwright.manifests`",
    );
}

/// Adds the item's kind to the subchart's values, because the subchart must generate RBAC without a cluster.
fn declare_kind(draft: &mut ProposalBuilder, item: &Item) {
    let Resource { group, kind, plural, .. } = &item.object.resource;
    if item.object.resource.query().well_known().is_some() {
        return;
    }
    let entry = json!({"group": group, "kind": kind, "resource": plural, "namespaced": true});
    let mut known = draft.proposal.values["rbac"]["kinds"].items().to_vec();
    if !known.contains(&entry) {
        known.push(entry);
    }
    *draft.proposal.values.at(&["rbac", "kinds"]) = known.into();
    draft.note_guess(format_args!("{kind}, whose CRD is not in the chart, has namespaces and the plural {plural}"));
}

/// Proposes the equivalent of certgen's `--patch-failure-policy=Fail`.
fn make_webhooks_fail_closed(draft: &mut ProposalBuilder, jobs: &CertgenCalls) {
    let mut stage = ProposedStage::default();
    let closing = jobs.patches.iter().filter(|patch| patch.fails_closed);
    for item in closing.filter_map(|patch| draft.chart.find(&patch.target)) {
        let open = item.clients.iter().filter(|client| client.admission.is_some() && !client.fails_closed());
        let entries: Vec<_> = open.map(|client| json!({"name": client.name(), "failurePolicy": "Fail"})).collect();
        if !entries.is_empty() {
            stage.patch.push(json!({"target": target(&item.object), "merge": {"webhooks": entries}}));
        }
    }
    if !stage.patch.is_empty() {
        draft.plan.stages.push(stage);
    }
}

fn exempt_the_job<'a>(draft: &mut ProposalBuilder<'a>, item: &'a Item, client: &WebhookClient) {
    let (namespace, labels) =
        (&*draft.chart.namespace, &Labels::from([("app.kubernetes.io/name".into(), "hookwright".into())]));
    let reaches = |resource| {
        admission::intercepts(client, NewObject { resource, labels, namespace, namespace_labels: Labels::new() })
            != Intercepts::No
    };
    let is_ours = draft.injected.contains(&item.object) && matches!(item.origin, ItemOrigin::Template(_));
    if is_ours && admission::HOOK_KINDS.iter().any(reaches) {
        let test = "{key: app.kubernetes.io/name, operator: NotIn, values: [hookwright]}";
        draft.suggest_edit(item, format_args!("add {test} to the objectSelector of {}", client.name()));
    }
}
