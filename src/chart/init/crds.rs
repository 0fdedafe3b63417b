//! Moves the chart's CRDs into the plan.

use serde_json::{Value, json};

use super::proposal::{Draft, MovedCrds};
use crate::{
    chart::item::{Item, Origin},
    k8s::{
        Crd, Fields, Injector, WebhookClient, kinds,
        view::webhook::{CRD_BUNDLE, CRD_SERVICE},
    },
};

/// Where `init --write` puts the CRDs that it moves.
const FOLDER: &str = "hookwright/crds";
/// The same, for CRDs so large that the release cannot hold them twice. Helm stores no subchart's files in it.
pub const SUBCHART: &str = "hookwright-crds";
/// Of compact JSON. YAML takes about twice the room, and both a ConfigMap and a release hold 1 MiB.
pub const LARGEST_FILE: usize = 450_000;
const LARGEST_SET: usize = 900_000;

pub fn propose(draft: &mut Draft) {
    let chart = draft.chart;
    let mut crds: Vec<_> = chart.all(&kinds::CRD).filter(|it| !it.is_test()).collect();
    // Some charts render a file of crds/ a second time, to have it upgraded. So the template is what their users have.
    let is_outdated = |crd: &Item| {
        crd.is_in_crd_folder()
            && chart
                .all(&kinds::CRD)
                .any(|it| it.object == crd.object && it.body["spec"] != crd.body["spec"] && !it.is_in_crd_folder())
    };
    let outdated: Vec<_> = crds.extract_if(.., |crd| is_outdated(crd)).collect();
    let sizes: Vec<_> = crds.iter().map(|crd| (&crd.origin, crd.body.to_string().len())).collect();
    let size = |is_counted: &dyn Fn(&Origin) -> bool| -> usize {
        sizes.iter().filter(|(origin, _)| is_counted(origin)).map(|(_, size)| size).sum()
    };
    let is_in_subchart = |origin: &Origin| matches!(origin, Origin::CrdFolder(file) if !file.subcharts.is_empty());
    let is_usable = |item: &Item| item.is(&kinds::CRD) && size(&|it| *it == item.origin) <= LARGEST_FILE;
    let is_read_in_place = size(&|it| !is_in_subchart(it)) <= LARGEST_SET
        && outdated.is_empty()
        && chart.items.iter().filter(|it| it.is_in_crd_folder()).all(is_usable);
    let is_large = !is_read_in_place && size(&|_| true) > LARGEST_SET;
    for crd in outdated {
        draft.replace(crd);
    }
    for crd in &crds {
        match &crd.origin {
            Origin::CrdFolder(file) if is_read_in_place => {
                draft.plan.crds.paths.insert(format!("{}crds", file.prefix()));
                draft.proposal.crd_folders.push(file.clone());
            }
            Origin::Template(_) if crds.iter().any(|it| it.object == crd.object && it.is_in_crd_folder()) => {
                draft.replace(crd);
                continue;
            }
            _ => {
                let folder = if is_large { format!("charts/{SUBCHART}/files") } else { FOLDER.into() };
                move_to(draft, crd, folder);
            }
        }
        patch(draft, crd);
    }

    let is_spires = |item: &Item| item.object.resource.group == kinds::SPIRE;
    if chart.items.iter().any(is_spires)
        && !crds.iter().any(|crd| Crd(&crd.body).defined_kind().is_some_and(|kind| kind.resource.group == kinds::SPIRE))
    {
        draft.plan.crds.embedded = true;
        draft.guess(
            "the plan is to install SPIRE's CRDs. If a chart of their own is to go on doing that, drop `embedded`",
        );
    } else if !chart.items.iter().any(Item::is_in_crd_folder) {
        draft.guess("the chart has no crds/ folder. If it has, render it with --include-crds");
    }
}

fn move_to<'a>(draft: &mut Draft<'a>, crd: &'a Item, folder: String) {
    let mut body = crd.body.0.clone();
    strip_helms_marks(&mut body);
    if draft.injected.contains(&crd.object) {
        body.unset(&CRD_BUNDLE);
    }
    if !crd.is_in_crd_folder() {
        draft.guess("the CRDs that were templates are the same whatever the chart's values are");
    }
    draft.replace(crd);
    draft.plan.crds.paths.insert(folder.clone());
    draft.proposal.moved_crds.get_or_insert(MovedCrds { folder, bodies: Vec::new() }).bodies.push(body);
}

/// A file cannot follow the release's name and namespace, so the Service of a conversion goes in the plan.
fn patch(draft: &mut Draft, crd: &Item) {
    let mut patch = json!({});
    if let Some(service) = crd.clients.iter().find_map(WebhookClient::service_ref) {
        let address = json!({"name": service.name, "namespace": service.namespace});
        *patch.at(&CRD_SERVICE) = address;
    }
    if let Some(injector) = Injector::of(&crd.body).filter(|_| draft.injected.contains(&crd.object)) {
        *patch.at(&["metadata", "annotations", injector.annotation]) = Value::Null;
    }
    if patch != json!({}) {
        draft.plan.crds.patches.insert(crd.object.name.to_string(), patch);
    }
}

/// What would go stale in a file, or means nothing outside Helm.
pub fn strip_helms_marks(body: &mut Value) {
    for key in ["helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"] {
        body.unset(&["metadata", "annotations", key]);
    }
    for key in ["helm.sh/chart", "app.kubernetes.io/managed-by", "app.kubernetes.io/version"] {
        body.unset(&["metadata", "labels", key]);
    }
    crate::k8s::strip_server_fields(body);
}
