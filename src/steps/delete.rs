//! A stage's `delete`.

use std::{cell::RefCell, collections::BTreeSet};

use crate::{
    cluster::{Extent, Found, Write},
    concurrency::for_each,
    failure::Result,
    k8s::{Object, ObjectRef, kinds, ownership},
    plan::{Deletion, Plan, footprint::Phase},
    report::Outcome,
    run::{Attempt, Run},
};

/// Each entry's objects are gone before the next entry starts, so custom resources can go before their CRDs.
pub async fn delete_targets(run: &Run, plan: &Plan, phase: Phase, deletions: &[Deletion]) -> Result<()> {
    let mut own = BTreeSet::new();
    if !phase.is_uninstall() && !deletions.is_empty() {
        for reference in plan.footprint.written_objects() {
            own.extend(run.cluster.discovery().resolve(&reference).await?);
        }
    }
    for deletion in deletions {
        let extent = if deletion.target.needs_only_metadata() { Extent::Metadata } else { Extent::Whole };
        let (selection, going) = (&deletion.target.selection, RefCell::new(BTreeSet::new()));
        let delete = async |found: Found| {
            let object = found.0.clone();
            let uid = delete_object(run, deletion, &own, extent, found).await?;
            if uid.is_some() && phase == Phase::Pre && object.resource.is(&kinds::STATEFUL_SET) {
                let note = format!(
                    "if Helm creates it with other immutable fields, a rollback fails on those. Before one, run `kubectl delete {object} --cascade=orphan`"
                );
                run.report.explain(&object, note);
            }
            going.borrow_mut().extend(uid);
            Ok(())
        };
        for_each(run.select(selection, extent).await?.into_stream(), delete).await?;
        run.cluster.until_gone_from(selection, &going.into_inner()).await?;
    }
    Ok(())
}

/// Deletes one object if the entry allows that. Returns its UID if the caller must wait for it to disappear.
async fn delete_object(
    run: &Run,
    deletion: &Deletion,
    own: &BTreeSet<ObjectRef>,
    extent: Extent,
    (object, mut live): Found,
) -> Result<Option<String>> {
    let uid = live.uid().to_owned();
    loop {
        match decide(deletion, &object, &live, own.contains(&object)) {
            DeleteDecision::NotMatched => return Ok(None),
            DeleteDecision::Await => return Ok(Some(uid)),
            DeleteDecision::Keep(why) => {
                run.report.record(&object, Outcome::Kept);
                run.report.warn(&object, format_args!("not deleted: {why}"));
                return Ok(None);
            }
            DeleteDecision::Delete => {}
        }
        if let Attempt::Done(_) = run.write(&object, Write::delete(&live, deletion.cascade)).await? {
            return Ok(Some(uid));
        }
        // If the object was recreated with the same name and a new UID, it is a different object and is left alone.
        match run.cluster.select_again(&deletion.target.selection, &object, extent).await? {
            Some(again) if again.uid() == uid => live = again,
            _ => return Ok(None),
        }
    }
}

#[derive(Debug)]
enum DeleteDecision {
    /// The entry's `where` does not hold for the object.
    NotMatched,
    /// The object is already being deleted, so only wait for it.
    Await,
    Keep(String),
    Delete,
}

/// `is_own` is true if the plan itself creates the object and this run is not an uninstall.
fn decide(deletion: &Deletion, object: &ObjectRef, live: &Object, is_own: bool) -> DeleteDecision {
    if !deletion.target.passes(live) {
        DeleteDecision::NotMatched
    } else if live.is_terminating() {
        DeleteDecision::Await
    } else if is_own {
        DeleteDecision::Keep("the plan itself creates it".into())
    } else if object.resource.holds_data() && !deletion.with_data {
        DeleteDecision::Keep("it holds data, and the plan does not set `withData: true`".into())
    } else if let Some(annotation) = ownership::foreign_keep_annotation(live) {
        DeleteDecision::Keep(format!("it has the annotation {annotation}"))
    } else {
        DeleteDecision::Delete
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        k8s::{Name, Namespace},
        plan::tests::parse,
    };

    #[test]
    fn an_object_is_deleted_only_if_it_matches_and_nothing_protects_it() {
        let (old, kept) = (json!({"labels": {"old": "yes"}}), json!({"annotations": {"hookwright/keep": "true"}}));
        let if_old = "where: {field: .metadata.labels.old, exists: true}";
        for (options, kind, metadata, is_own, expected) in [
            ("", kinds::SECRET, json!({}), false, "Delete"),
            (if_old, kinds::SECRET, old, false, "Delete"),
            (if_old, kinds::SECRET, json!({}), false, "NotMatched"),
            ("", kinds::SECRET, json!({"deletionTimestamp": "2027-01-01T00:00:00Z"}), false, "Await"),
            ("", kinds::SECRET, json!({}), true, "Keep"),
            ("", kinds::SECRET, kept, false, "Keep"),
            ("", kinds::VOLUME_CLAIM, json!({}), false, "Keep"),
            ("withData: true", kinds::VOLUME_CLAIM, json!({}), false, "Delete"),
        ] {
            // The plan's kind is unknown, as it is when only the cluster can tell that it holds data.
            let plan =
                parse(&format!("stages: [{{phase: cleanup, delete: [{{target: thing/a, {options}}}]}}]")).unwrap();
            let object = ObjectRef::new(kind, &Namespace::default(), Name::fixed("a"));
            let decision = decide(&plan.stages[0].delete[0], &object, &Object(json!({"metadata": metadata})), is_own);
            assert!(format!("{decision:?}").starts_with(expected), "{options} {object} {metadata}: {decision:?}");
        }
    }
}
