//! A stage's `patch`, which changes existing objects and leaves no annotation or field manager on them.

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

/// This field manager is removed after each patch. Otherwise Helm 4's next apply of the field would conflict.
const MANAGER: &str = "hookwright-patch";

pub async fn patch_targets(run: &Run, patches: &[Patch]) -> Result<()> {
    for patch in patches {
        let is_in_metadata = patch.merge.is_none() && patch.target.needs_only_metadata();
        let extent = if is_in_metadata { Extent::Metadata } else { Extent::Whole };
        let objects = run.select(&patch.target.selection, extent).await?.into_stream();
        for_each(objects, async |found| patch_object(run, patch, extent, found).await.map_err(to_failure)).await?;
    }
    Ok(())
}

/// The usual advice for an immutable field is to recreate the object, but a patch's object is not the plan's.
fn to_failure(error: ApiError) -> Failure {
    match error.fault {
        Fault::Immutable { .. } => Failure::refused(error.object, error.cause, "take that field out of `merge`"),
        _ => error.into(),
    }
}

async fn patch_object(run: &Run, patch: &Patch, extent: Extent, (object, mut live): Found) -> Result<(), ApiError> {
    loop {
        match try_patch(run, patch, &object, live).await {
            Ok(Attempt::Done(_)) => return Ok(()),
            Ok(Attempt::Stale) | Err(ApiError { fault: Fault::Conflict, .. }) => {}
            Err(error) => return Err(error),
        }
        let Some(again) = run.cluster.select_again(&patch.target.selection, &object, extent).await? else {
            return Ok(());
        };
        live = again;
    }
}

/// Patches the object as it was read. Each write requires the version on which `where` was tested.
async fn try_patch(run: &Run, patch: &Patch, object: &ObjectRef, mut live: Object) -> Result<Attempt, ApiError> {
    let write = |action, live: &Object| Write::new(action, Precondition::of(Some(live))).with_manager(MANAGER);
    let mut actions = Vec::new();
    if patch.target.passes(&live) {
        run.report.record(object, Outcome::Unchanged);
        if let Some(merge) = patch.merge.as_ref().filter(|merge| may_change(&live, merge)) {
            let action = Action::Strategic(merge.clone());
            let predicted = run.cluster.predict(object, Some(&live), write(action.clone(), &live)).await?;
            if !live.is_unchanged_by(merge, &predicted) {
                actions.push(action);
            }
        }
        actions.extend(without_finalizers(&live, &patch.finalizers).map(Action::Merge));
    }
    for action in actions {
        let Attempt::Done(Some(stored)) = run.write(object, write(action, &live)).await? else {
            return Ok(Attempt::Stale);
        };
        live = stored;
    }
    // Clean up even if `where` is false now: the patch may have made it so, in a run that was killed before this.
    match without_our_entry(&live) {
        Some(patch) => run.write(object, write(Action::Merge(patch), &live)).await,
        None => Ok(Attempt::Done(Some(live))),
    }
}

/// Returns false if the object clearly has every value of the patch already, which saves a dry run.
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
