//! A stage's `patch`. It changes objects that exist, and leaves no mark on them.

use serde_json::{Value, json};

use crate::{
    cluster::{Action, ApiError, Extent, Fault, Found, Precondition, Write},
    concurrency::for_each,
    failure::{Failure, Result},
    k8s::{Object, ObjectRef},
    plan::Patch,
    report::Outcome,
    run::{Attempt, Run},
};

/// It owns a field only for a moment. Were it to stay, Helm 4's next apply of that field would be a conflict.
const MANAGER: &str = "hookwright-patch";

pub async fn all(run: &Run, patches: &[Patch]) -> Result<()> {
    for patch in patches {
        let is_in_metadata = patch.merge.is_none() && patch.target.needs_only_metadata();
        let extent = if is_in_metadata { Extent::Metadata } else { Extent::Whole };
        let objects = run.select(&patch.target.selection, extent).await?.into_stream();
        for_each(objects, async |found| one(run, patch, extent, found).await.map_err(explain)).await?;
    }
    Ok(())
}

/// The usual way past an immutable field is to make the object anew, but this one is not the plan's to make.
fn explain(error: ApiError) -> Failure {
    match error.fault {
        Fault::Immutable { .. } => Failure::refused(error.object, error.cause, "take that field out of `merge`"),
        _ => error.into(),
    }
}

async fn one(run: &Run, patch: &Patch, extent: Extent, (object, mut live): Found) -> Result<(), ApiError> {
    loop {
        match attempt(run, patch, &object, live).await {
            Ok(true) => return Ok(()),
            Ok(false) | Err(ApiError { fault: Fault::Conflict, .. }) => {}
            Err(error) => return Err(error),
        }
        let Some(again) = run.cluster.select_again(&patch.target.selection, &object, extent).await? else {
            return Ok(());
        };
        live = again;
    }
}

/// Returns false if the object changed after it was read. Each write carries the version that was judged.
async fn attempt(run: &Run, patch: &Patch, object: &ObjectRef, mut live: Object) -> Result<bool, ApiError> {
    let write = |action, live: &Object| Write::new(action, Precondition::of(Some(live))).by(MANAGER);
    let mut actions = Vec::new();
    if patch.target.passes(&live) {
        run.report.record(object, Outcome::Unchanged);
        if let Some(merge) = patch.merge.as_ref().filter(|merge| may_change(&live, merge)) {
            let action = Action::Strategic(merge.clone());
            let predicted = run.cluster.predict(object, Some(&live), write(action.clone(), &live)).await?;
            actions.extend((!live.is_unchanged_by(merge, &predicted)).then_some(action));
        }
        actions.extend(without_finalizers(&live, &patch.finalizers).map(Action::Merge));
    }
    for action in actions {
        let Attempt::Done(Some(stored)) = run.write(object, write(action, &live)).await? else { return Ok(false) };
        live = stored;
    }
    // Whether or not `where` holds: the patch may have made it false, and a run may have been killed just after.
    match without_our_entry(&live) {
        Some(patch) => Ok(matches!(run.write(object, write(Action::Merge(patch), &live)).await?, Attempt::Done(_))),
        None => Ok(true),
    }
}

/// False if the object plainly has all of the patch, which saves a dry run.
fn may_change(live: &Object, merge: &Value) -> bool {
    let mut patched = live.0.clone();
    json_patch::merge(&mut patched, merge);
    patched != live.0
}

fn without_finalizers(live: &Object, names: &[String]) -> Option<Value> {
    let all = live.finalizers();
    let left: Vec<_> = all.iter().filter(|finalizer| !names.iter().any(|name| *finalizer == name)).collect();
    (left.len() < all.len()).then(|| json!({"metadata": {"finalizers": left}}))
}

fn without_our_entry(live: &Object) -> Option<Value> {
    let mut entries = live.managed_fields();
    let had_entry = entries.0.extract_if(.., |entry| entry.manager == MANAGER).count() > 0;
    (had_entry && !live.is_terminating()).then(|| entries.to_patch())
}
