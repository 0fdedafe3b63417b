//! Moves the chart's CRDs into the plan.

use serde_json::{Value, json};

use super::proposal::ProposalBuilder;
use crate::{
    chart::item::{Item, ItemOrigin},
    k8s::{Crd, Fields, Injector, WebhookClient, kinds, view::webhook::CRD_SERVICE},
};

/// Where the proposed plan expects the CRDs that must move.
const FOLDER: &str = "hookwright/crds";
/// The subchart for CRDs that are too large for `FOLDER`. Helm's release record leaves out a subchart's files.
const SUBCHART: &str = "hookwright-crds";
/// The limit in bytes of compact JSON. YAML is about twice as long, and a ConfigMap or a release holds 1 MiB.
const LARGEST_FILE: usize = 450_000;
const LARGEST_SET: usize = 900_000;

pub fn add_to_proposal(draft: &mut ProposalBuilder) {
    let chart = draft.chart;
    let mut crds: Vec<_> = chart.items_of_kind(&kinds::CRD).filter(|item| !item.is_test()).collect();
    // Some charts also render a `crds/` file as a template, to upgrade it. Users then have the template's version.
    let is_outdated = |crd: &Item| {
        crd.is_in_crd_folder()
            && chart.items_of_kind(&kinds::CRD).any(|other| {
                other.object == crd.object && other.body["spec"] != crd.body["spec"] && !other.is_in_crd_folder()
            })
    };
    let outdated: Vec<_> = crds.extract_if(.., |crd| is_outdated(crd)).collect();
    let sizes: Vec<_> = crds.iter().map(|crd| (&crd.origin, crd.body.to_string().len())).collect();
    let size = |is_counted: &dyn Fn(&ItemOrigin) -> bool| -> usize {
        sizes.iter().filter(|(origin, _)| is_counted(origin)).map(|(_, size)| size).sum()
    };
    let is_in_subchart =
        |origin: &ItemOrigin| matches!(origin, ItemOrigin::CrdFolder(file) if !file.subcharts.is_empty());
    let is_usable = |item: &Item| item.is(&kinds::CRD) && size(&|origin| *origin == item.origin) <= LARGEST_FILE;
    let is_read_in_place = size(&|origin| !is_in_subchart(origin)) <= LARGEST_SET
        && outdated.is_empty()
        && chart.items.iter().filter(|item| item.is_in_crd_folder()).all(is_usable);
    let is_large = !is_read_in_place && size(&|_| true) > LARGEST_SET;
    for crd in outdated {
        draft.replace(crd);
    }
    for crd in &crds {
        match &crd.origin {
            ItemOrigin::CrdFolder(file) if is_read_in_place => {
                draft.plan.crds.paths.insert(format!("{}crds", file.prefix()));
            }
            ItemOrigin::Template(_)
                if crds.iter().any(|other| other.object == crd.object && other.is_in_crd_folder()) =>
            {
                draft.replace(crd);
                continue;
            }
            _ => {
                let folder = if is_large { format!("charts/{SUBCHART}/files") } else { FOLDER.into() };
                move_to(draft, crd, folder);
            }
        }
        patch_conversion_service(draft, crd);
    }

    let is_spires = |item: &Item| item.object.resource.group == kinds::SPIRE;
    if chart.items.iter().any(is_spires)
        && !crds.iter().any(|crd| Crd(&crd.body).defined_kind().is_some_and(|kind| kind.resource.group == kinds::SPIRE))
    {
        draft.plan.crds.embedded = true;
        draft.note_guess("the plan should install SPIRE's CRDs. If a separate chart installs them, drop `embedded`");
    } else if !chart.items.iter().any(Item::is_in_crd_folder) {
        draft.note_guess("the chart has no crds/ folder. If it has, render it with --include-crds");
    }
}

fn move_to<'a>(draft: &mut ProposalBuilder<'a>, crd: &'a Item, folder: String) {
    if !crd.is_in_crd_folder() {
        draft.note_guess("the CRDs that were templates are the same whatever the chart's values are");
    }
    draft.replace(crd);
    draft.plan.crds.paths.insert(folder.clone());
    draft.proposal.moved_crds = Some(folder);
}

/// A CRD file is not a template, so the conversion webhook's Service is set by a patch in the plan.
fn patch_conversion_service(draft: &mut ProposalBuilder, crd: &Item) {
    let mut patch = json!({});
    if let Some(service) = crd.clients.iter().find_map(WebhookClient::service_ref) {
        let address = json!({"name": service.name, "namespace": service.namespace});
        *patch.at(&CRD_SERVICE) = address;
    }
    if let Some(injector) = Injector::of(&crd.body).filter(|_| draft.injected.contains(&crd.object)) {
        let field = format!(".metadata.annotations['{}']", injector.annotation);
        draft.plan.crds.remove.insert(crd.object.name.to_string(), vec![field]);
    }
    if patch != json!({}) {
        draft.plan.crds.patches.insert(crd.object.name.to_string(), patch);
    }
}

/// Removes the labels and annotations that would go stale in a file, or that only Helm uses.
pub fn strip_helms_marks(body: &mut Value) {
    for key in ["helm.sh/hook", "helm.sh/hook-weight", "helm.sh/hook-delete-policy"] {
        body.unset(&["metadata", "annotations", key]);
    }
    for key in ["helm.sh/chart", "app.kubernetes.io/managed-by", "app.kubernetes.io/version"] {
        body.unset(&["metadata", "labels", key]);
    }
    crate::k8s::strip_server_fields(body);
}
