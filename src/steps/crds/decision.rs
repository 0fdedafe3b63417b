//! What to do about one CRD, given what has been read of it. No I/O.

use serde_json::Value;

use super::{advice::Objections, handover, safety::SafetyVerdict};
use crate::{
    cluster::{Action, Precondition, Write},
    k8s::{
        Fields, Object, contains,
        crd_record::{self, CrdRecord, Writer},
        crd_update,
        edition::ChartVersion,
        ownership, stamp,
        stamp::Stamp,
    },
    pki::fingerprint,
    plan::{Compact, Definition, OnUnsafe},
};

pub enum CrdDecision {
    Unchanged,
    /// The CRD is up to date, but hookwright has yet to give up its fields.
    HandOver,
    /// The live CRD stays, although the plan's differs.
    Keep,
    Refuse(Objections),
    Create,
    /// The new CRD is held as compact text to save memory, because every CRD is decided before any is written.
    Update {
        precondition: Precondition,
        /// A merge patch that first removes what an apply would leave.
        leftovers: Option<Compact>,
        body: Compact,
    },
}

impl CrdDecision {
    fn up_to_date(live: &Object) -> Self {
        if handover::entries_after(live).is_some() { Self::HandOver } else { Self::Unchanged }
    }

    pub fn writes(&self) -> bool {
        matches!(self, Self::HandOver | Self::Create | Self::Update { .. })
    }
}

/// Decides from the live CRD's metadata alone. Returns `None` if the whole CRD must be read.
pub fn from_metadata(definition: &Definition, live: &Object, writer: Option<&Writer>) -> Option<CrdDecision> {
    let mut wanted = definition.metadata.clone();
    ownership::keep_argo_cd_options(&mut wanted, Some(live));
    let is_as_stamped = Stamp::current(live).is_some_and(|stamp| stamp.hash == definition.hash)
        && ["labels", "annotations"].iter().all(|key| contains(&live["metadata"][key], &wanted[key]))
        && ownership::missing_keep_annotations(Some(live)).entries().next().is_none()
        && has_record(live, writer, definition.chart.as_ref())
        && !live.is_terminating();
    is_as_stamped.then(|| CrdDecision::up_to_date(live))
}

/// A record that names nobody gets this run's plan or chart. Any other stays, or two writers would take turns forever.
fn has_record(live: &Object, writer: Option<&Writer>, chart: Option<&ChartVersion>) -> bool {
    let says_enough =
        |record: CrdRecord| record.writer.is_some() || writer.is_none() && (record.chart.is_some() || chart.is_none());
    CrdRecord::of(live).is_some_and(says_enough)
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

/// What a run adds to each CRD that it writes.
#[derive(Clone, Copy)]
pub struct Additions<'a> {
    pub writer: Option<&'a Writer>,
    pub chart: Option<&'a ChartVersion>,
    /// The CA bundle for the CRD's conversion webhook.
    pub bundle: Option<&'a [u8]>,
}

/// The manifest that creates a CRD.
pub fn new_crd(definition: &Definition, Additions { writer, chart, bundle }: Additions) -> Value {
    let file = definition.body.value();
    let record = CrdRecord::new(&file, writer, chart);
    let body = crd_update::with_preserved_fields(file, None, bundle);
    with_marks(body, &Stamp { hash: definition.hash.clone(), generation: 1 }, &record)
}

/// A change to a live CRD. A dry run may still show that it changes nothing.
pub struct Candidate<'a> {
    live: &'a Object,
    hash: String,
    record: CrdRecord,
    body: Value,
    leftovers: Option<Value>,
}

impl<'a> Candidate<'a> {
    pub fn new(live: &'a Object, wanted: Value, Additions { writer, chart, bundle }: Additions) -> Self {
        let hash = fingerprint(Compact::new(&wanted).text());
        let record = CrdRecord::new(&wanted, writer, chart);
        let mut body = crd_update::with_preserved_fields(wanted, Some(live), bundle);
        for key in [stamp::KEY, crd_record::KEY] {
            if let Some(mark) = live.annotation(key) {
                *body.at(&["metadata", "annotations", key]) = mark.into();
            }
        }
        let mut leftovers = crd_update::removal_of_leftovers(live, &body);
        if let Some(patch) = &mut leftovers {
            // This patch also removes the stamp, so that the next run still applies the CRD if this run is killed first.
            *patch.at(&["metadata", "annotations", stamp::KEY]) = Value::Null;
        }
        Self { live, hash, record, body, leftovers }
    }

    /// The write that a refused `diff` shows.
    pub fn into_apply(self) -> Write {
        Write::new(Action::Apply(self.body), Precondition::None)
    }

    /// The write to try as a dry run.
    pub fn first_write(&self) -> Write {
        let action = self.leftovers.clone().map_or_else(|| Action::Apply(self.body.clone()), Action::Merge);
        Write::new(action, Precondition::of(Some(self.live)))
    }

    /// Decides whether to write the CRD. `predicted` is the result of a dry run of [`Self::first_write`].
    pub fn decide(self, predicted: &Object) -> CrdDecision {
        let Self { live, hash, record, body, leftovers } = self;
        // A stamp whose generation is old only because someone wrote the `caBundle` does not justify a write.
        let is_stamped = Stamp::of(live).is_some_and(|stamp| stamp.hash == hash)
            && has_record(live, record.writer.as_ref(), record.chart.as_ref());
        if is_stamped && leftovers.is_none() && predicted.content() == live.content() {
            return CrdDecision::up_to_date(live);
        }
        let generation = live.generation() + i64::from(predicted["spec"] != live["spec"]);
        CrdDecision::Update {
            precondition: Precondition::of(Some(live)),
            leftovers: leftovers.as_ref().map(Compact::new),
            body: Compact::new(&with_marks(body, &Stamp { hash, generation }, &record)),
        }
    }
}

fn with_marks(mut crd: Value, stamp: &Stamp, record: &CrdRecord) -> Value {
    *crd.at(&["metadata", "annotations", stamp::KEY]) = stamp.text().into();
    *crd.at(&["metadata", "annotations", crd_record::KEY]) = record.text().into();
    crd
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{k8s::Namespace, plan::embedded_only};

    const NOTHING: Additions = Additions { writer: None, chart: None, bundle: None };

    /// A CRD of the plan, and that CRD as the server would hold it after `changes`.
    fn installed(changes: &Value) -> (Definition, Object) {
        let definition = embedded_only(Namespace::default()).unwrap().crds.remove(0);
        let mut live = new_crd(&definition, NOTHING);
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
            (json!({"annotations": {crd_record::KEY: "damaged"}}), false),
            (json!({"annotations": {"helm.sh/resource-policy": null}}), false),
            (json!({"deletionTimestamp": "2027-01-01T00:00:00Z"}), false),
        ] {
            let (definition, live) = installed(&json!({"metadata": changes}));
            assert_eq!(
                matches!(from_metadata(&definition, &live, None), Some(CrdDecision::Unchanged)),
                is_proven,
                "{changes}"
            );
            assert!(from_metadata(&definition, &live, Some(&Writer::default())).is_none(), "a plan must add its name");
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
            match (Candidate::new(&live, definition.body.value(), NOTHING).decide(&predicted), expected) {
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
