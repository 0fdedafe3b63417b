//! Whose an object is: the marks of Helm, Argo CD, Flux and hookwright.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    FIELD_MANAGER, Fields, ManagerEntry, Object,
    release::{self, is_argo_cds},
};

/// What stops each tool from deleting an object that has left its release.
pub const KEEP: [(&str, &str); 3] =
    [(HELM_KEEP, "keep"), NO_ARGO_CD_PRUNE, ("kustomize.toolkit.fluxcd.io/prune", "disabled")];
pub const HELM_KEEP: &str = "helm.sh/resource-policy";
const NO_ARGO_CD_PRUNE: (&str, &str) = ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false");
/// An object that Argo CD tracks and no longer renders needs both: the first so that it is not deleted,
/// and the second so that its Application is not OutOfSync for ever. Each is a list of options.
pub const ARGO_CD_OPTIONS: [(&str, &str); 2] =
    [NO_ARGO_CD_PRUNE, ("argocd.argoproj.io/compare-options", "IgnoreExtraneous")];
/// Writes keep annotations and nothing else, so that prune can tell them from a user's.
pub const KEEP_MANAGER: &str = "hookwright-keep";
/// The keep annotations that hookwright has set, joined by commas. A restore from a backup loses their field manager.
pub const PROTECTED: &str = "hookwright/protected";
/// Writes the keys of `secrets`, so that no stage's apply to the same Secret can remove them.
pub const SECRETS_MANAGER: &str = "hookwright-secrets";
/// A user's way to keep an object that already has the other annotations from us.
const OWN_KEEP: &str = "hookwright/keep";
/// On each object that a named plan's stages applied: the namespace and name of that plan's inventory.
pub const INVENTORY: &str = "hookwright/inventory";

/// On a Secret from `secrets`: the keys that were written as a text or a public key. Only those are ever written again.
pub const DERIVED: &str = "hookwright/derived";
/// On an inject target: which plan needs which of the CAs in its bundle.
pub const INJECTED: &str = "hookwright/injected";

/// When an object gets the keep annotations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    Always,
    /// No release would delete an object that only we have applied. Leaving it bare lets a user's
    /// own keep annotation be told from ours.
    UnlessOnlyOurs,
    /// For what often exists already and belongs to no release, such as the namespace `default`.
    IfClaimed,
}

impl Protection {
    pub fn is_due(self, live: &Object) -> bool {
        let is_at_risk = match self {
            Self::Always => true,
            Self::UnlessOnlyOurs => claimed_by(live).is_some() || !is_applied_by_us(live),
            Self::IfClaimed => claimed_by(live).is_some(),
        };
        is_at_risk && !live.is_terminating() && missing_keeps(Some(live)).entries().next().is_some()
    }
}

/// The annotations to set on `live` so that no tool deletes it, as a map. Empty if it has them.
pub fn missing_keeps(live: Option<&Object>) -> Value {
    let mut missing: Value =
        KEEP.into_iter().filter(|(key, _)| live.is_none_or(|it| it.annotation(key).is_none())).collect();
    if let Some(live) = live.filter(|live| is_argo_cds(live)) {
        for (key, ours) in ARGO_CD_OPTIONS {
            if let Some(options) = with_options(live.annotation(key).unwrap_or_default(), ours) {
                missing[key] = options.into();
            }
        }
    }
    if missing.entries().next().is_some() {
        let added = missing.entries().map(|(key, _)| key.as_str());
        missing[PROTECTED] =
            Vec::from_iter(live.into_iter().flat_map(protected).chain(added).collect::<BTreeSet<_>>()).join(",").into();
    }
    missing
}

fn protected(live: &Object) -> impl Iterator<Item = &str> {
    live.annotation(PROTECTED).into_iter().flat_map(|keys| keys.split(','))
}

/// Where a manifest's `metadata` has Argo CD options of its own, adds ours, so that applying it does not undo them.
pub fn keep_argo_cd_options(metadata: &mut Value, live: Option<&Object>) {
    let Some(live) = live else { return };
    // Adoption removes Argo CD's own marks, but it may go on tracking the object by a label of the manifest's.
    let is_due =
        |(key, ours): &(&str, &str)| is_argo_cds(live) || live.annotation(key).is_some_and(|it| it.ends_with(ours));
    for (key, ours) in ARGO_CD_OPTIONS.into_iter().filter(is_due) {
        if let Some(options) = metadata["annotations"][key].as_str().and_then(|theirs| with_options(theirs, ours)) {
            metadata["annotations"][key] = options.into();
        }
    }
}

/// Their options followed by ours, or `None` if theirs already decide what our first one does, as `Prune=confirm` does.
fn with_options(theirs: &str, ours: &str) -> Option<String> {
    fn name(options: &str) -> Option<&str> {
        options.trim().split(['=', ',']).next()
    }
    if theirs.split(',').any(|option| name(option) == name(ours)) {
        None
    } else if theirs.trim().is_empty() {
        Some(ours.into())
    } else {
        Some(format!("{theirs},{ours}"))
    }
}

/// The annotation by which someone other than hookwright asks for the object to stay.
pub fn kept_by(live: &Object) -> Option<&'static str> {
    // A CRD or a Secret gets ours in the write that makes it. In a stage's object, that write has the user's.
    let is_our_manager = |manager: &str| {
        [KEEP_MANAGER, SECRETS_MANAGER].contains(&manager)
            || manager == FIELD_MANAGER && live.annotation(INVENTORY).is_none()
    };
    let asks = |value: &str, ours: &str| {
        value.split(',').any(|option| ours.split(',').any(|it| it.eq_ignore_ascii_case(option.trim())))
    };
    let entries = live.managed_fields();
    let managers_of = |key: &str| -> Vec<&str> {
        entries.iter().filter(|entry| entry.owns_annotation(key)).map(|entry| entry.manager.as_str()).collect()
    };
    let is_ours = |key: &str| {
        // Whoever has restored the object owns our annotations together with our list of them.
        let (managers, restorers) = (managers_of(key), managers_of(PROTECTED));
        let is_listed = protected(live).any(|listed| listed == key);
        let is_ours_or_restorer = |manager: &&str| is_our_manager(manager) || is_listed && restorers.contains(manager);
        key != OWN_KEEP && (is_listed || !managers.is_empty()) && managers.iter().all(is_ours_or_restorer)
    };
    let is_asked_by_another = |(key, ours): &(&str, &str)| {
        let value = live.annotation(key).unwrap_or_default();
        // Once we have added to a list of options we own all of it, but its start is still theirs.
        match value.strip_suffix(&format!(",{ours}")).filter(|_| is_ours(key)) {
            Some(theirs) => asks(theirs, ours),
            None => asks(value, ours) && !is_ours(key),
        }
    };
    KEEP.into_iter().chain([(OWN_KEEP, "true")]).find(is_asked_by_another).map(|(key, _)| key)
}

/// The tool that has marked the object as part of a release.
pub fn claimed_by(live: &Object) -> Option<&'static str> {
    if live.annotation(release::HELM_NAME).is_some() {
        Some("Helm")
    } else if is_argo_cds(live) {
        Some("Argo CD")
    } else {
        live.label(release::FLUX_KUSTOMIZATION).map(|_| "Flux")
    }
}

/// An object with no fields but its name has no field manager at all, whoever made it.
fn is_applied_by_us(live: &Object) -> bool {
    let entries = live.managed_fields();
    let is_ours = |entry: &ManagerEntry| entry.is_apply && entry.manager.starts_with(FIELD_MANAGER);
    entries.is_empty() || entries.iter().any(is_ours) || live.annotation(INVENTORY).is_some()
}

pub const CERT_MANAGER: &str = "cert-manager.io/certificate-name";

/// Whether cert-manager writes this Secret. We then never do, whatever the plan says.
pub fn is_cert_managers(secret: &Object) -> bool {
    secret.annotation(CERT_MANAGER).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SYNC: &str = NO_ARGO_CD_PRUNE.0;

    fn tracked(sync_options: &str, manager: &str) -> Object {
        let owner =
            json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:annotations": {format!("f:{SYNC}"): {}}}}});
        let annotations = json!({"argocd.argoproj.io/tracking-id": "a", SYNC: sync_options});
        Object(json!({"metadata": {"annotations": annotations, "managedFields": [owner]}}))
    }

    #[test]
    fn argo_cds_options_are_added_to_unless_they_already_decide_on_pruning() {
        for (theirs, expected) in [
            ("", json!("Prune=false,Delete=false")),
            ("Replace=true", json!("Replace=true,Prune=false,Delete=false")),
            ("PruneLast=true", json!("PruneLast=true,Prune=false,Delete=false")),
            ("Replace=true, Prune=confirm", Value::Null),
        ] {
            assert_eq!(missing_keeps(Some(&tracked(theirs, "them")))[SYNC], expected, "{theirs}");
        }
    }

    #[test]
    fn a_users_keep_survives_our_adding_to_it_and_ours_is_not_taken_for_theirs() {
        assert_eq!(kept_by(&tracked("Delete=false,Prune=false,Delete=false", KEEP_MANAGER)), Some(SYNC));
        assert_eq!(kept_by(&tracked("Replace=true,Prune=false,Delete=false", "them")), Some(SYNC));
        assert_eq!(kept_by(&tracked("Replace=true,Prune=false,Delete=false", KEEP_MANAGER)), None);
    }
}
