//! The annotations by which Helm, Argo CD, Flux and hookwright say whose an object is, and whether it may go.

use serde_json::Value;

use super::{FIELD_MANAGER, Fields, Object};

/// What stops each tool from deleting an object that has left its release.
pub const KEEP: [(&str, &str); 3] = [
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
];
/// Writes keep annotations and nothing else, so that prune can tell them from a user's.
pub const KEEP_MANAGER: &str = "hookwright-keep";
/// A user's way to keep an object that already has the other annotations from us.
const OWN_KEEP: &str = "hookwright/keep";
/// On each object that a named plan's stages applied: the namespace and name of that plan's inventory.
pub const INVENTORY: &str = "hookwright/inventory";

/// The keep annotations that `live` lacks, as a map.
pub fn missing_keeps(live: Option<&Object>) -> Value {
    KEEP.into_iter().filter(|(key, _)| live.is_none_or(|live| live.annotation(key).is_none())).collect()
}

/// The annotation by which someone other than hookwright asks for the object to stay.
pub fn kept_by(live: &Object) -> Option<&'static str> {
    let asks = |key: &str, ours: &str| {
        let value = live.annotation(key).unwrap_or_default();
        value.split(',').any(|option| ours.split(',').any(|it| it.eq_ignore_ascii_case(option.trim())))
    };
    let is_ours = |key: &str| {
        let owns = |entry: &&Value| !entry["fieldsV1"]["f:metadata"]["f:annotations"][format!("f:{key}")].is_null();
        let owners: Vec<_> = live.managed_fields().iter().filter(owns).map(|entry| entry["manager"].text()).collect();
        owners == [KEEP_MANAGER]
    };
    KEEP.into_iter().chain([(OWN_KEEP, "true")]).find(|(key, ours)| asks(key, ours) && !is_ours(key)).map(|it| it.0)
}

/// The tool that has marked the object as part of a release.
pub fn claimed_by(live: &Object) -> Option<&'static str> {
    if live.annotation("meta.helm.sh/release-name").is_some() {
        Some("Helm")
    } else if live.annotation("argocd.argoproj.io/tracking-id").is_some()
        || live.managed_fields().iter().any(|entry| entry["manager"] == "argocd-controller")
    {
        Some("Argo CD")
    } else {
        live.label("kustomize.toolkit.fluxcd.io/name").map(|_| "Flux")
    }
}

/// An object with no fields but its name has no field manager at all, whoever made it.
pub fn is_applied_by_us(live: &Object) -> bool {
    let entries = live.managed_fields();
    entries.is_empty() || entries.iter().any(|entry| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply")
}

pub const CERT_MANAGER: &str = "cert-manager.io/certificate-name";

/// Whether cert-manager writes this Secret. We then never do, whatever the plan says.
pub fn is_cert_managers(secret: &Object) -> bool {
    secret.annotation(CERT_MANAGER).is_some()
}
