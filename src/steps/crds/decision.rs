//! What to do about one CRD, given what has been read of it. No I/O.

use serde_json::{Value, json};

use super::safety::SafetyVerdict;
use crate::{
    cluster::{Action, Precondition, Write},
    failure::{Class, Failure, Finding},
    k8s::{Fields, Object, contains, crd_update, merge_patch, ownership, stamp, stamp::Stamp},
    pki::fingerprint,
    plan::{Compact, Definition, OnUnsafe},
};

pub enum CrdDecision {
    Unchanged,
    /// The live CRD stays, although the plan's differs.
    Keep,
    Refuse(Vec<String>),
    Create,
    /// The new CRD is held as compact text to save memory, because every CRD is decided before any is written.
    Update {
        precondition: Precondition,
        /// A merge patch that first removes what an earlier installer left in the spec.
        leftovers: Option<Compact>,
        body: Compact,
    },
}

/// Decides from the live CRD's metadata alone. Returns `None` if the whole CRD must be read.
pub fn from_metadata(definition: &Definition, metadata: Option<&Object>) -> Option<CrdDecision> {
    let Some(live) = metadata else { return Some(CrdDecision::Create) };
    let mut wanted = definition.metadata.clone();
    ownership::keep_argo_cd_options(&mut wanted, metadata);
    let is_as_stamped = Stamp::current(live).is_some_and(|stamp| stamp.hash == definition.hash)
        && ["labels", "annotations"].iter().all(|key| contains(&live["metadata"][key], &wanted[key]))
        && ownership::missing_keep_annotations(metadata).entries().next().is_none()
        && !live.is_terminating();
    is_as_stamped.then_some(CrdDecision::Unchanged)
}

/// What to do with a CRD change that would lose data. The text in a variant is the start of each warning.
#[derive(Debug, PartialEq)]
pub enum Unsafe {
    Refused,
    Kept(&'static str),
    Applied(&'static str),
}

pub fn handle_unsafe_change(verdict: &SafetyVerdict, policy: OnUnsafe) -> Unsafe {
    match policy {
        OnUnsafe::Apply if !verdict.is_impossible => Unsafe::Applied("unsafe, but applied as asked"),
        OnUnsafe::Keep => Unsafe::Kept("the live CRD is kept, since the plan's is unsafe"),
        OnUnsafe::Apply | OnUnsafe::Refuse => Unsafe::Refused,
    }
}

pub fn refusal(findings: Vec<Finding>) -> Failure {
    let remedy = "follow that advice; or pass --on-unsafe keep to leave the live CRD, or --on-unsafe apply to accept the loss of a field. In a plan, that is crds.onUnsafe";
    Failure::new(Class::Refused, findings, remedy)
}

/// The manifest that creates a CRD. `bundle` is the CA bundle for the CRD's conversion webhook.
pub fn new_crd(definition: &Definition, bundle: Option<&[u8]>) -> Value {
    let body = crd_update::with_preserved_fields(definition.body.value(), None, bundle);
    with_stamp(body, &Stamp { hash: definition.hash.clone(), generation: 1 })
}

/// A change to a live CRD that is known to be safe. A dry run may still show that it changes nothing.
pub struct Candidate<'a> {
    live: &'a Object,
    hash: String,
    body: Value,
    leftovers: Option<Value>,
}

impl<'a> Candidate<'a> {
    pub fn new(live: &'a Object, wanted: Value, bundle: Option<&[u8]>) -> Self {
        let hash = fingerprint(Compact::new(&wanted).text());
        let mut body = crd_update::with_preserved_fields(wanted, Some(live), bundle);
        if let Some(stamp) = live.annotation(stamp::KEY) {
            *body.at(&["metadata", "annotations", stamp::KEY]) = stamp.into();
        }
        // This patch also removes the stamp, so that the next run still applies the CRD if this run is killed first.
        let unstamped = json!({"annotations": {stamp::KEY: null}});
        let leftovers = crd_update::spec_without_leftovers(live, &body)
            .map(|spec| json!({"metadata": unstamped, "spec": merge_patch(&live["spec"], &spec)}));
        Self { live, hash, body, leftovers }
    }

    /// The write to try as a dry run.
    pub fn first_write(&self) -> Write {
        let action = self.leftovers.clone().map_or_else(|| Action::Apply(self.body.clone()), Action::Merge);
        Write::new(action, Precondition::of(Some(self.live)))
    }

    /// Decides whether to write the CRD. `predicted` is the result of a dry run of [`Self::first_write`].
    pub fn decide(self, predicted: &Object) -> CrdDecision {
        let Self { live, hash, body, leftovers } = self;
        // A stamp whose generation is old only because someone wrote the `caBundle` does not justify a write.
        let is_stamped = Stamp::of(live).is_some_and(|stamp| stamp.hash == hash);
        if is_stamped && leftovers.is_none() && predicted.content() == live.content() {
            return CrdDecision::Unchanged;
        }
        let generation = live.generation() + i64::from(predicted["spec"] != live["spec"]);
        CrdDecision::Update {
            precondition: Precondition::of(Some(live)),
            leftovers: leftovers.as_ref().map(Compact::new),
            body: Compact::new(&with_stamp(body, &Stamp { hash, generation })),
        }
    }
}

fn with_stamp(mut crd: Value, stamp: &Stamp) -> Value {
    *crd.at(&["metadata", "annotations", stamp::KEY]) = stamp.text().into();
    crd
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{k8s::Namespace, plan::embedded_only};

    /// A CRD of the plan, and that CRD as the server would hold it after `changes`.
    fn installed(changes: &Value) -> (Definition, Object) {
        let definition = embedded_only(Namespace::default()).unwrap().crds.remove(0);
        let mut live = new_crd(&definition, None);
        json_patch::merge(&mut live, &json!({"metadata": {"generation": 1}}));
        json_patch::merge(&mut live, changes);
        (definition, Object(live))
    }

    #[test]
    fn metadata_proves_a_crd_unchanged_only_if_nothing_has_touched_it() {
        for (changes, is_proven) in [
            (json!({}), true),
            (json!({"labels": {"someone": "else"}}), true),
            (json!({"generation": 2}), false),
            (json!({"annotations": {stamp::KEY: "other@1"}}), false),
            (json!({"annotations": {stamp::KEY: null}}), false),
            (json!({"annotations": {"helm.sh/resource-policy": null}}), false),
            (json!({"deletionTimestamp": "2027-01-01T00:00:00Z"}), false),
        ] {
            let (definition, live) = installed(&json!({"metadata": changes}));
            assert_eq!(
                matches!(from_metadata(&definition, Some(&live)), Some(CrdDecision::Unchanged)),
                is_proven,
                "{changes}"
            );
            assert!(matches!(from_metadata(&definition, None), Some(CrdDecision::Create)));
        }
    }

    #[test]
    fn an_unsafe_change_is_applied_only_when_asked_and_possible() {
        for (policy, is_impossible, expected) in [
            (OnUnsafe::Refuse, false, "Refused"),
            (OnUnsafe::Refuse, true, "Refused"),
            (OnUnsafe::Keep, true, "Kept"),
            (OnUnsafe::Apply, false, "Applied"),
            (OnUnsafe::Apply, true, "Refused"),
        ] {
            let outcome = handle_unsafe_change(&SafetyVerdict { is_impossible, ..SafetyVerdict::default() }, policy);
            assert!(format!("{outcome:?}").starts_with(expected), "{policy:?} {is_impossible}");
        }
    }

    #[test]
    fn an_update_is_stamped_with_the_generation_that_it_will_have() {
        let renamed = json!({"spec": {"names": {"listKind": "Other"}}});
        for (changes, prediction, expected) in [
            (json!({"metadata": {"generation": 5}}), json!({}), None),
            (json!({"metadata": {"annotations": {stamp::KEY: null}}}), json!({}), Some(("@1", false))),
            (json!({}), renamed.clone(), Some(("@2", false))),
            (json!({"spec": {"names": {"shortNames": ["old"]}}}), renamed, Some(("@2", true))),
        ] {
            let (definition, live) = installed(&changes);
            let mut predicted = live.clone();
            json_patch::merge(&mut predicted.0, &prediction);
            match (Candidate::new(&live, definition.body.value(), None).decide(&predicted), expected) {
                (CrdDecision::Unchanged, None) => {}
                (CrdDecision::Update { leftovers, body, .. }, Some((generation, has_leftovers))) => {
                    assert!(
                        body.value()["metadata"]["annotations"][stamp::KEY].text().ends_with(generation),
                        "{changes}"
                    );
                    assert_eq!(leftovers.is_some(), has_leftovers, "{changes}");
                }
                _ => panic!("the wrong decision for {changes}"),
            }
        }
    }
}
