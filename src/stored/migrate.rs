//! Turns what earlier releases stored into today's form. No other Rust code knows the older forms. No I/O.
//!
//! `e2e/tests/compatibility.rs` runs on the output of each release that is named here.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::signature::{self, Contents, Signature};
use crate::{
    k8s::{
        FIELD_MANAGER, FieldPath, Fields, ManagerEntry, Object, Resource,
        crd_record::{self, Writer},
        managed, ownership,
        release::Identity,
        stamp, writers,
    },
    pki::{Cert, DEFAULT_DURATION, Profile},
};

/// 69eef30 put this annotation on an object that a plan only added fields to.
const SHARED: &str = "hookwright/shared";
/// The chart of 5dde9dd listed a release's Secrets in this annotation of `NAME-last-run`.
const SECRETS: &str = "hookwright/secrets";

/// The merge patch that gives an object of a stage today's marks, or `None` if the object needs none.
///
/// 1e27c09 and 69eef30 added to someone else's object under the owner's field manager, and with the owner's mark.
pub fn stage_object(resource: &Resource, live: &Object, own: &Signature, identity: &Identity) -> Option<Value> {
    let is_shared = live.annotation(SHARED).is_some();
    if live.annotation(ownership::ADOPTED).is_some() || !is_shared && !existed_before_the_plan(live) {
        return None;
    }
    match signature::owning_plan(live) {
        Some(id) if !own.is_own(&id) => None,
        // 1e27c09 took over an object that had left the chart, and did not record that.
        Some(_) if !is_shared && identity.is_helm_release_of(live) => {
            Some(json!({"metadata": {"annotations": {ownership::ADOPTED: "true"}}}))
        }
        None if own.has_inventory => as_shared(resource, live, &Signature::new(None, None, None)),
        _ => as_shared(resource, live, own),
    }
}

/// Whether a chart that 5dde9dd converted has issued this certificate. Such a chart gave each one the default lifetime.
///
/// The chart's next conversion states the lifetime, which must not replace the certificate before that is due.
pub fn is_stretched(secret: &Object, cert: &Cert, wanted: &Profile) -> bool {
    // An issuer that was made in the same run may have cut off a few seconds.
    let days = cert.not_after.duration_since(cert.not_before).as_secs().unsigned_abs().saturating_add(3_600) / 86_400;
    wanted.is_like_helms()
        && days == DEFAULT_DURATION.0.as_secs() / 86_400
        && secret.annotation(ownership::DEFAULT_DURATION).is_none()
}

/// 1e27c09 and 69eef30 gave the keep annotations only to an object that they had found, and did not list them.
///
/// `--force-replace` also erases that list, from a leaving object that keeps Helm's annotation. Those releases had no such objects.
fn existed_before_the_plan(live: &Object) -> bool {
    let entries = live.managed_fields();
    let is_unlisted = |key: &str| {
        let is_ours = |entry: &ManagerEntry| entry.manager == ownership::KEEP_MANAGER && entry.owns_annotation(key);
        entries.iter().any(is_ours) && !ownership::protected(live).any(|listed| listed == key)
    };
    [ownership::CONTENTS, ownership::LEAVING].iter().all(|key| live.annotation(key).is_none())
        && ownership::KEEP.iter().any(|(key, _)| is_unlisted(key))
        && entries.iter().any(ManagerEntry::is_foreign)
}

/// Moves the fields of a stage's apply to the field manager and the annotation with which `plan` shares an object.
fn as_shared(resource: &Resource, live: &Object, plan: &Signature) -> Option<Value> {
    let is_of_stage = |entry: &ManagerEntry| entry.is_apply_by(FIELD_MANAGER) && !writers::is_generator_write(entry);
    let manager = plan.id.sharing_manager();
    let moved = managed::transfer_fields(live, &manager, Vec::new(), |entry, fields| {
        let is_moved = is_of_stage(entry);
        managed::map_string_data_paths(resource, fields.split_off(|_| is_moved))
    });
    let marks = [ownership::INVENTORY, ownership::CONTENTS, SHARED];
    if moved.is_none() && marks.iter().all(|key| live.annotation(key).is_none()) {
        return None;
    }

    // A list counts as the plan's only if nobody else has written it.
    let mut applied = json!({});
    let list = signature::mergeable_list(resource).map(|list| FieldPath::of(&[list]));
    if let Some(entries) = &moved {
        for path in entries.apply_by(&manager).iter().flat_map(|entry| entry.fields.leaves()) {
            if list.as_ref() != Some(&path) || entries.owners(&path).len() == 1 {
                path.copy_value(live, &mut applied);
            }
        }
    }
    let mut patch = moved.map_or(json!({}), |entries| entries.to_patch());
    for key in marks {
        *patch.at(&["metadata", "annotations", key]) = Value::Null;
    }
    plan.sign_as_sharer(&mut patch, Contents::of(resource, &applied));
    Some(patch)
}

/// The owners of a generated Secret's key. 69eef30 wrote such keys under the field manager `hookwright`.
pub fn owners_of_generated_key(live: &Object, key: &str) -> Vec<ManagerEntry> {
    let mut owners: Vec<_> = live.managed_fields().owners_of_key(key).into_iter().cloned().collect();
    for entry in owners.iter_mut().filter(|entry| entry.manager == FIELD_MANAGER) {
        entry.manager = ownership::SECRETS_MANAGER.into();
    }
    owners
}

/// Up to 5dde9dd, a CRD had a stamp and no record, and hookwright kept its fields. Its writer counts as a nameless plan.
pub fn crd_writer(live: &Object) -> Option<Writer> {
    let entries = live.managed_fields();
    let owners = entries.owners(&FieldPath::of(&["spec", "versions"]));
    let has_only_stamp = live.annotation(stamp::KEY).is_some() && live.annotation(crd_record::KEY).is_none();
    (has_only_stamp && owners.iter().any(|entry| entry.manager == FIELD_MANAGER)).then(Writer::default)
}

/// The Secrets that the chart of 5dde9dd has listed on `NAME-last-run`. They count as part of the record of `pre`.
pub fn secrets_of_last_pre(config_map: &Object) -> BTreeSet<String> {
    config_map.annotation(SECRETS).unwrap_or_default().split_terminator(',').map(Into::into).collect()
}

/// Replaces the second spellings that a plan which 5dde9dd stored may have.
pub fn stored_plan(plan: &mut Value) {
    let Some(Value::Array(certificates)) = plan.get_mut("certificates") else { return };
    for certificate in certificates {
        if let Some(encoding) = certificate.pointer_mut("/privateKey/encoding")
            && *encoding == "SEC1"
        {
            *encoding = "PKCS1".into();
        }
        if let Some(Value::Array(usages)) = certificate.get_mut("usages") {
            for usage in usages.iter_mut().filter(|usage| **usage == "signing") {
                *usage = "digital signature".into();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_plan_with_the_second_spellings_still_loads() {
        let mut plan = json!({"certificates": [null, {"secret": "a", "service": "a", "usages": ["signing"], "privateKey": {"encoding": "SEC1"}}]});
        assert!(crate::plan::tests::parse(&plan.to_string()).is_err());
        stored_plan(&mut plan);
        assert_eq!(crate::plan::tests::parse(&plan.to_string()).err(), None);
    }
}
