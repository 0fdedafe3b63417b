//! The annotations and labels with which Helm, Argo CD, Flux and hookwright claim or protect an object.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    FIELD_MANAGER, FieldPath, Fields, ManagerEntry, Object,
    release::{self, is_tracked_by_argo_cd},
};

/// The annotations that stop Helm, Argo CD and Flux from deleting an object that has left its release.
pub const KEEP: [(&str, &str); 3] = [(HELM_KEEP, "keep"), NO_ARGO_CD_PRUNE, NO_FLUX_PRUNE];
const NO_FLUX_PRUNE: (&str, &str) = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
pub const HELM_KEEP: &str = "helm.sh/resource-policy";
const NO_ARGO_CD_PRUNE: (&str, &str) = ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false");
/// An object that Argo CD tracks but no longer renders needs both annotations. The first prevents its deletion, and the
/// second keeps its Application from staying OutOfSync. Each value is a comma-separated list of options.
pub const ARGO_CD_OPTIONS: [(&str, &str); 2] = [NO_ARGO_CD_PRUNE, NOT_OUT_OF_SYNC];
pub const NOT_OUT_OF_SYNC: (&str, &str) = ("argocd.argoproj.io/compare-options", "IgnoreExtraneous");
/// With label tracking, Argo CD claims every object that has this usual label, whoever has made that object.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The field manager for keep annotations only, so that prune can tell hookwright's annotations from a user's.
pub const KEEP_MANAGER: &str = "hookwright-keep";
/// Lists the keep annotations that hookwright has set, because a restore from a backup loses their field manager.
pub const PROTECTED: &str = "hookwright/protected";
/// The field manager for the keys of `secrets`, so that a stage's apply to the same Secret cannot remove them.
pub const SECRETS_MANAGER: &str = "hookwright-secrets";
/// The annotation with which a user keeps an object whose other keep annotations were set by hookwright.
const OWN_KEEP: &str = "hookwright/keep";
/// This annotation names the inventory, as `NAMESPACE/NAME`, of the plan whose stages applied the object.
pub const INVENTORY: &str = "hookwright/inventory";
/// This annotation on an object that a plan owns records what that plan has put into the object.
pub const CONTENTS: &str = "hookwright/contents";
/// This prefix and a hash of a plan's ID form the annotation that has the same record on a shared object.
pub const SHARED_PREFIX: &str = "hookwright/shared-";
/// This annotation marks an object that a plan has adopted.
pub const ADOPTED: &str = "hookwright/adopted";
/// This annotation on a certificate's Secret records its issuance and the progress of a rotation.
pub const CERTIFICATE_STATE: &str = "hookwright/state";

/// This annotation shows that a certificate of Helm's own form has the default lifetime because its plan asks for none.
pub const DEFAULT_DURATION: &str = "hookwright/default-duration";

/// This annotation on a certificate's Secret lists the fingerprints of leaked CAs, until no bundle trusts any of those.
pub const LEAKED: &str = "hookwright/leaked";
/// This label is on each Secret and ConfigMap in which a run keeps state, so that a backup can select those.
pub const RELEASE_LABEL: &str = "hookwright/release";

/// The chart puts this annotation on an object that it renders once more, while the object moves into the plan.
pub const LEAVING: &str = "hookwright/leaving";

/// This annotation lists a Secret's `text` and `publicKey` keys, which are the only keys that are ever rewritten.
pub const DERIVED: &str = "hookwright/derived";
/// This annotation on an injection target records which plan needs which of the CAs in the target's bundle.
pub const INJECTED: &str = "hookwright/injected";

/// Whether the object needs [`RELEASE_LABEL`] with this value, which is empty in a run that names no release.
///
/// A name is never replaced by another, since two releases may keep state in one Secret.
pub fn lacks_release_label(live: Option<&Object>, value: &str) -> bool {
    live.and_then(|live| live.label(RELEASE_LABEL)).is_none_or(|present| present.is_empty() && !value.is_empty())
}

/// When an object gets the keep annotations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    Always,
    /// Skip an object that only hookwright has applied. No release would delete it, and a user's annotation stands out.
    UnlessOnlyOurs,
    /// Only if a release has marked the object. This is for objects that often belong to nobody, such as a namespace.
    IfClaimed,
}

impl Protection {
    /// The annotations to add to the object, if it needs any.
    pub fn missing_from(self, live: &Object) -> Option<Value> {
        let is_at_risk = match self {
            Self::Always => true,
            Self::UnlessOnlyOurs => claimed_by(live).is_some() || !is_applied_by_us(live),
            Self::IfClaimed => claimed_by(live).is_some(),
        };
        let missing =
            if is_at_risk { missing_keep_annotations(Some(live)) } else { with_argo_cd_options(json!({}), Some(live)) };
        (!live.is_terminating() && missing.entries().next().is_some()).then_some(missing)
    }
}

/// The keep annotations that `live` still lacks, as a map. The map is empty if none is missing.
pub fn missing_keep_annotations(live: Option<&Object>) -> Value {
    let missing = KEEP.into_iter().filter(|(key, _)| live.is_none_or(|live| live.annotation(key).is_none()));
    with_argo_cd_options(missing.collect(), live)
}

fn may_be_pruned_by_argo_cd(live: &Object) -> bool {
    is_tracked_by_argo_cd(live) || live.label(INSTANCE_LABEL).is_some()
}

/// Adds Argo CD's options to the annotations that an object is to get, and lists them all in [`PROTECTED`].
fn with_argo_cd_options(mut missing: Value, live: Option<&Object>) -> Value {
    if live.is_none_or(may_be_pruned_by_argo_cd) {
        for (key, ours) in ARGO_CD_OPTIONS {
            if let Some(options) = with_options(live.and_then(|live| live.annotation(key)).unwrap_or_default(), ours) {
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

/// The value of [`PROTECTED`] that also lists the keep annotations which hookwright has set in an apply.
pub fn own_keep_annotations(live: &Object) -> String {
    let entries = live.managed_fields();
    let is_applied = |key: &&str| entries.apply_by(FIELD_MANAGER).is_some_and(|entry| entry.owns_annotation(key));
    let applied = KEEP.into_iter().map(|(key, _)| key).filter(is_applied);
    Vec::from_iter(protected(live).chain(applied).collect::<BTreeSet<_>>()).join(",")
}

/// The keys of the keep annotations that [`PROTECTED`] lists.
pub fn protected(live: &Object) -> impl Iterator<Item = &str> {
    live.annotation(PROTECTED).into_iter().flat_map(|keys| keys.split(','))
}

/// If a manifest sets its own Argo CD options, appends hookwright's, so that the apply does not remove those.
pub fn keep_argo_cd_options(metadata: &mut Value, live: Option<&Object>) {
    let Some(live) = live else { return };
    // Adoption removes Argo CD's annotation, but Argo CD may still track the object by a label in the manifest.
    let is_due = |(key, ours): &(&str, &str)| {
        may_be_pruned_by_argo_cd(live) || live.annotation(key).is_some_and(|value| value.ends_with(ours))
    };
    for (key, ours) in ARGO_CD_OPTIONS.into_iter().filter(is_due) {
        if let Some(options) = metadata["annotations"][key].as_str().and_then(|theirs| with_options(theirs, ours)) {
            metadata["annotations"][key] = options.into();
        }
    }
}

/// Appends our Argo CD options to the user's, except for one that the user gives another value, as with `Prune=confirm`.
/// Returns `None` if the user sets them all.
///
/// An option that the user has too is repeated, so that [`foreign_keep_annotation`] can still tell the two lists apart.
fn with_options(theirs: &str, ours: &str) -> Option<String> {
    let their_choice =
        |own: &str| theirs.split(',').map(str::trim).find(|option| option.split('=').next() == own.split('=').next());
    if ours.split(',').all(|own| their_choice(own).is_some()) {
        return None;
    }
    let added = ours.split(',').filter(|own| their_choice(own).is_none_or(|option| option == *own));
    Some([theirs].into_iter().filter(|theirs| !theirs.trim().is_empty()).chain(added).collect::<Vec<_>>().join(","))
}

/// Describes the keep annotation or label that someone other than hookwright has put on the object, if there is one.
pub fn foreign_keep_mark(live: &Object) -> Option<String> {
    // Flux also takes its annotation as a label, which hookwright never sets.
    if live.label(NO_FLUX_PRUNE.0).is_some_and(|value| value.eq_ignore_ascii_case(NO_FLUX_PRUNE.1)) {
        return Some(format!("the label {}", NO_FLUX_PRUNE.0));
    }
    foreign_keep_annotation(live).map(|key| format!("the annotation {key}"))
}

/// The keep annotation that someone other than hookwright has put on the object, if there is one.
pub fn foreign_keep_annotation(live: &Object) -> Option<&'static str> {
    let asks = |value: &str, ours: &str| {
        value.split(',').any(|option| ours.split(',').any(|known| known.eq_ignore_ascii_case(option.trim())))
    };
    let is_asked_by_another = |(key, ours): &(&str, &str)| {
        let value = live.annotation(key).unwrap_or_default();
        if *key == OWN_KEEP || !is_our_keep_annotation(live, key) {
            return asks(value, ours);
        }
        // After we append to a list of options we own the whole annotation, but the options before ours are the user's.
        value.strip_suffix(&format!(",{ours}")).is_some_and(|theirs| asks(theirs, ours))
    };
    KEEP.into_iter().chain([(OWN_KEEP, "true")]).find(is_asked_by_another).map(|(key, _)| key)
}

/// Whether hookwright alone has set this keep annotation.
fn is_our_keep_annotation(live: &Object, key: &str) -> bool {
    let is_listed = protected(live).any(|listed| listed == key);
    let is_ours = |entry: &&ManagerEntry| match entry.manager.as_str() {
        KEEP_MANAGER | SECRETS_MANAGER => true,
        // The write that creates a CRD or a Secret has our keep annotations. A stage's write has only the user's.
        FIELD_MANAGER => live.annotation(INVENTORY).is_none() || is_listed && entry.owns_annotation(PROTECTED),
        _ => is_listed && is_restore(entry) || key == HELM_KEEP && is_of_leaving_object(entry),
    };
    let entries = live.managed_fields();
    let owners = entries.owners(&FieldPath::of(&["metadata", "annotations", key]));
    (is_listed || !owners.is_empty()) && owners.iter().all(is_ours)
}

/// Whether the entry comes from a copy of the whole object, as in a restore from a backup.
///
/// Only a copy gives hookwright's own annotations to another field manager. Such an entry owns every field, whoever
/// first set it, so it shows nothing about a field's real owner.
pub fn is_restore(entry: &ManagerEntry) -> bool {
    let is_a_record = |key: &str| {
        [INVENTORY, PROTECTED, CONTENTS, ADOPTED, CERTIFICATE_STATE].contains(&key) || key.starts_with(SHARED_PREFIX)
    };
    let annotations = entry.fields.get(&FieldPath::of(&["metadata", "annotations"]));
    entry.is_foreign()
        && annotations.is_some_and(|set| set.leaves().any(|path| path.last_key().is_some_and(is_a_record)))
}

/// Whether the entry is Helm's, from the revision in which hookwright's chart rendered the object for it.
pub fn is_of_leaving_object(entry: &ManagerEntry) -> bool {
    entry.is_helms() && entry.owns_annotation(LEAVING)
}

/// The tool that has marked the object as part of a release.
pub fn claimed_by(live: &Object) -> Option<&'static str> {
    if live.annotation(release::HELM_NAME).is_some() {
        Some("Helm")
    } else if is_tracked_by_argo_cd(live) {
        Some("Argo CD")
    } else {
        live.label(release::FLUX_KUSTOMIZATION).map(|_| "Flux")
    }
}

/// An object that has only a name has no field manager at all, so its creator cannot be told.
fn is_applied_by_us(live: &Object) -> bool {
    let entries = live.managed_fields();
    let is_ours = |entry: &ManagerEntry| entry.is_apply && entry.manager.starts_with(FIELD_MANAGER);
    entries.is_empty() || entries.iter().any(is_ours) || live.annotation(INVENTORY).is_some()
}

pub const CERT_MANAGER: &str = "cert-manager.io/certificate-name";

/// Whether cert-manager manages this Secret. If so, hookwright never writes to it, whatever the plan says.
pub fn is_managed_by_cert_manager(secret: &Object) -> bool {
    secret.annotation(CERT_MANAGER).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: &str = NO_ARGO_CD_PRUNE.0;

    fn tracked(sync_options: &str, manager: &str) -> Object {
        let owner =
            json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:annotations": {format!("f:{SYNC}"): {}}}}});
        let annotations = json!({"argocd.argoproj.io/tracking-id": "a", SYNC: sync_options});
        Object(json!({"metadata": {"annotations": annotations, "managedFields": [owner]}}))
    }

    #[test]
    fn argo_cds_options_are_added_to_and_never_overruled() {
        for (theirs, expected) in [
            ("", json!("Prune=false,Delete=false")),
            ("Replace=true", json!("Replace=true,Prune=false,Delete=false")),
            ("PruneLast=true", json!("PruneLast=true,Prune=false,Delete=false")),
            ("Replace=true, Prune=confirm", json!("Replace=true, Prune=confirm,Delete=false")),
            ("Delete=confirm", json!("Delete=confirm,Prune=false")),
            ("Prune=false", json!("Prune=false,Prune=false,Delete=false")),
            ("Delete=false, Prune=confirm", Value::Null),
        ] {
            assert_eq!(missing_keep_annotations(Some(&tracked(theirs, "them")))[SYNC], expected, "{theirs}");
        }
    }

    #[test]
    fn a_users_keep_survives_our_adding_to_it_and_ours_is_not_taken_for_theirs() {
        assert_eq!(
            foreign_keep_annotation(&tracked("Delete=false,Prune=false,Delete=false", KEEP_MANAGER)),
            Some(SYNC)
        );
        assert_eq!(foreign_keep_annotation(&tracked("Replace=true,Prune=false,Delete=false", "them")), Some(SYNC));
        assert_eq!(foreign_keep_annotation(&tracked("Replace=true,Prune=false,Delete=false", KEEP_MANAGER)), None);
    }
}
