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

/// What one entry deletes is gone before the next begins, so that custom resources go before their CRDs.
pub async fn all(run: &Run, plan: &Plan, phase: Phase, deletions: &[Deletion]) -> Result<()> {
    let mut own = BTreeSet::new();
    if !phase.is_uninstall() && !deletions.is_empty() {
        for reference in plan.footprint.made() {
            own.extend(run.cluster.discovery().resolve(reference).await?);
        }
    }
    for deletion in deletions {
        let extent = if deletion.target.needs_only_metadata() { Extent::Metadata } else { Extent::Whole };
        let (selection, going) = (&deletion.target.selection, RefCell::new(BTreeSet::new()));
        let delete = async |found: Found| {
            let object = found.0.clone();
            let uid = one(run, deletion, &own, extent, found).await?;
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

/// Returns the object's UID if it is on its way out.
async fn one(
    run: &Run,
    deletion: &Deletion,
    own: &BTreeSet<ObjectRef>,
    extent: Extent,
    (object, mut live): Found,
) -> Result<Option<String>> {
    let uid = live.uid().to_owned();
    loop {
        match decide(deletion, &object, &live, own.contains(&object)) {
            Decision::NotMatched => return Ok(None),
            Decision::Await => return Ok(Some(uid)),
            Decision::Keep(why) => {
                run.report.record(&object, Outcome::Kept);
                run.report.warn(&object, format_args!("not deleted: {why}"));
                return Ok(None);
            }
            Decision::Delete => {}
        }
        if let Attempt::Done(_) = run.write(&object, Write::delete(&live, deletion.cascade)).await? {
            return Ok(Some(uid));
        }
        // An object that has been made anew under the name is not the one that was meant.
        match run.cluster.select_again(&deletion.target.selection, &object, extent).await? {
            Some(again) if again.uid() == uid => live = again,
            _ => return Ok(None),
        }
    }
}

#[derive(Debug)]
enum Decision {
    /// The entry's `where` does not hold for the object.
    NotMatched,
    /// It is already being deleted.
    Await,
    Keep(String),
    Delete,
}

/// `is_own`: the plan makes the object, and this is no uninstall.
fn decide(deletion: &Deletion, object: &ObjectRef, live: &Object, is_own: bool) -> Decision {
    if !deletion.target.passes(live) {
        Decision::NotMatched
    } else if live.is_terminating() {
        Decision::Await
    } else if is_own {
        Decision::Keep("the plan itself makes it".into())
    } else if object.resource.holds_data() && !deletion.with_data {
        Decision::Keep("it holds data, and the plan does not say `withData: true`".into())
    } else if let Some(annotation) = ownership::kept_by(live) {
        Decision::Keep(format!("it has the annotation {annotation}"))
    } else {
        Decision::Delete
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
