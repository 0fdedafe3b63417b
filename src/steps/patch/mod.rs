//! A stage's `patch`, which changes existing objects and leaves no annotation or field manager on them.

mod decision;

use serde_json::Value;

use self::decision::Operations;
use crate::{
    cluster::{Action, ApiError, Extent, Fault, Found, Precondition, Write},
    concurrency::for_each,
    failure::{Failure, Result},
    k8s::{ManagedFields, Object, ObjectRef, Selection, Which, memory_of, view::object::labels_of},
    plan::{NAME_WHAT_TO_REMOVE, Patch, WhereResult},
    report::Outcome,
    run::{Attempt, Run},
    warning::{Warning, fail_unless_excused},
};

/// This field manager is removed after each patch. Otherwise Helm 4's next apply of the field would conflict.
const MANAGER: &str = "hookwright-patch";

pub async fn patch_targets(run: &Run, patches: &[Patch], excuse: Option<Warning>) -> Result<()> {
    for patch in patches {
        let selection = &patch.target.selection;
        let is_in_metadata = patch.body.is_none() && patch.target.needs_only_metadata();
        let worker =
            Patcher { run, patch, excuse, extent: if is_in_metadata { Extent::Metadata } else { Extent::Whole } };
        let objects = run.select(selection, worker.extent).await?.into_stream();
        for_each(objects, |(_, live)| memory_of(live), async |found| worker.patch_object(found).await).await?;

        // If the patch takes objects out of its own selector, a run that was killed may have left its manager on one.
        if let Which::Labelled(selector) = &selection.which
            && patch.body.iter().flat_map(labels_of).any(|(key, _)| selector.tests_label(&key))
        {
            let whole_kind = without_selector(selection);
            let objects = run.cluster.select(&whole_kind, Extent::Metadata).await?.into_stream();
            for_each(objects, |(_, live)| memory_of(live), async |found| worker.remove_manager(found).await).await?;
        }
    }
    Ok(())
}

fn without_selector(selection: &Selection) -> Selection {
    let which = if let Which::Labelled(_) = selection.which { Which::All } else { selection.which.clone() };
    Selection { which, ..selection.clone() }
}

/// What a write requires of the object, so that it never lands on one that has stopped matching.
#[derive(Clone, Copy)]
enum Requirement {
    SameVersion,
    /// Only the fields that selected the object must be unchanged, so a controller may keep writing the others.
    SameFields,
}

struct Patcher<'a> {
    run: &'a Run,
    patch: &'a Patch,
    excuse: Option<Warning>,
    extent: Extent,
}

impl Patcher<'_> {
    async fn patch_object(&self, (object, mut live): Found) -> Result<()> {
        // The two take turns, because the API server may encode a tested value otherwise than it was read.
        for requirement in [Requirement::SameVersion, Requirement::SameFields].into_iter().cycle() {
            if let Attempt::Done(Some(stored)) = self.try_patch(&object, live, requirement).await? {
                return self.remove_manager((object, stored)).await;
            }
            match self.run.cluster.select_again(&self.patch.target.selection, &object, self.extent).await? {
                Some(again) => live = again,
                None => break,
            }
        }
        Ok(())
    }

    async fn try_patch(&self, object: &ObjectRef, mut live: Object, requirement: Requirement) -> Result<Attempt> {
        let Self { run, patch, .. } = self;
        match patch.target.evaluate(object, &live) {
            WhereResult::Passes => {}
            WhereResult::Fails(_) => return Ok(Attempt::Done(Some(live))),
            WhereResult::CannotCompare(cause) => {
                let remedy = "change the object by hand, or add a test that leaves it out, such as `exists: true`";
                fail_unless_excused(self.excuse, Failure::refused(object, cause, remedy))?;
                return Ok(Attempt::Done(Some(live)));
            }
        }
        run.report.record(object, Outcome::Unchanged);
        let (precondition, tests) = match requirement {
            Requirement::SameVersion => (Precondition::of(Some(&live)), Vec::new()),
            Requirement::SameFields => (Precondition::None, decision::still_selected(&patch.target, &live)),
        };
        let mut operations = Operations::default();
        operations.remove_finalizers(&live, &patch.finalizers);
        let is_merge_alone = operations.changes.is_empty();
        if let Some(body) = &patch.body {
            if !patch.merge.is_null()
                && let Some(field) = decision::wiped_field(&patch.merge, &live)
            {
                let cause = format!("`merge` would remove all of {field}, as an unset Helm value there would");
                return Err(Failure::refused(object, cause, NAME_WHAT_TO_REMOVE));
            }
            let named = decision::named_fields(body);
            decision::trim(&mut live, &named);
            if let Some(named) = named.as_object()
                && may_change(&live, body)
            {
                let dry_run = Write::new(Action::Strategic(body.clone()), Precondition::None).with_manager(MANAGER);
                match run.cluster.predict(object, Some(&live), dry_run).await {
                    Err(ApiError { fault: Fault::Conflict, .. }) => return Ok(Attempt::Stale),
                    predicted => operations.add(named, &live, &predicted.map_err(to_failure)?.0, ""),
                }
            }
        }
        if operations.changes.is_empty() {
            return Ok(Attempt::Done(Some(live)));
        }
        let action = match (requirement, &patch.body) {
            (Requirement::SameVersion, Some(body)) if is_merge_alone => Action::Strategic(body.clone()),
            (Requirement::SameVersion, _) => Action::Patch(operations.changes),
            (Requirement::SameFields, _) => Action::Patch([tests, operations.tests, operations.changes].concat()),
        };
        let write = Write::new(action, precondition);
        run.write(object, write.with_manager(MANAGER).with_reply(Extent::Metadata)).await.map_err(to_failure)
    }

    /// This also runs where `where` is false, since the patch may have made it so in a run that was killed before this.
    async fn remove_manager(&self, (object, mut live): Found) -> Result<()> {
        let selection = without_selector(&self.patch.target.selection);
        while let Some(write) = manager_removal(&live) {
            let stored = match self.run.write(&object, write.with_manager(MANAGER).with_reply(Extent::Metadata)).await?
            {
                Attempt::Done(stored) => stored,
                Attempt::Stale => self.run.cluster.select_again(&selection, &object, Extent::Metadata).await?,
            };
            let Some(stored) = stored else { break };
            live = stored;
        }
        Ok(())
    }
}

fn manager_removal(live: &Object) -> Option<Write> {
    let entries = live.managed_fields();
    match entries.removal_of(MANAGER)? {
        _ if live.is_terminating() => None,
        // The API server ignores a patch that leaves the list empty.
        _ if entries.len() == 1 => Some(Write::merge(ManagedFields::default().to_patch(), live)),
        operations => Some(Write::new(Action::Patch(operations), Precondition::None)),
    }
}

/// The usual advice for an immutable field is to recreate the object, but a patch's object is not the plan's.
fn to_failure(error: ApiError) -> Failure {
    match error.fault {
        Fault::Immutable { .. } => Failure::refused(error.object, error.cause, "take that field out of `merge`"),
        _ => error.into(),
    }
}

/// Returns false if the object clearly has every value of the patch already, which saves a dry run.
fn may_change(live: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(map) if live.is_object() => map.iter().any(|(key, child)| may_change(&live[key], child)),
        _ => live != patch,
    }
}
