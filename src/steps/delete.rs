//! A stage's `delete`.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    cluster::{Extent, Found, RetryPolicy},
    concurrency::for_each,
    failure::Result,
    guards::data::{self, DataGuard, DataVerdict},
    k8s::{Cascade, Object, ObjectRef, Which, kinds, memory_of, ownership},
    plan::{Deletion, Plan, WhereResult, footprint::Phase},
    report::Outcome,
    run::{Attempt, Run},
    warning::{Warning, fail_unless_excused},
};

/// Each entry's objects are gone before the next entry starts, so custom resources can go before their CRDs.
pub async fn delete_targets(run: &Run, plan: &Plan, phase: Phase, deletions: &[Deletion]) -> Result<()> {
    let mut needed = BTreeMap::new();
    if !phase.is_uninstall() && !deletions.is_empty() {
        for (reference, reason) in plan.footprint.indispensable() {
            needed.extend(run.cluster.discovery().resolve(&reference).await?.map(|object| (object, reason)));
        }
    }
    let home = plan
        .release
        .release
        .as_ref()
        .map(|release| ObjectRef::cluster_wide(kinds::NAMESPACE, release.namespace.clone()));
    for deletion in deletions {
        let selection = &deletion.target.selection;
        let is_in_metadata = deletion.target.needs_only_metadata() && !selection.kind.is(&kinds::STATEFUL_SET);
        let extent = if is_in_metadata { Extent::Metadata } else { Extent::Whole };
        let home = if let Which::Named(_) = selection.which { None } else { home.as_ref() };
        let guard = DataGuard::new(&run.cluster);
        let deleter = Deleter { run, deletion, needed: &needed, home, extent, guard, excuse: plan.excuse(phase) };
        let going = RefCell::new(BTreeSet::new());
        let delete = async |found: Found| {
            let object = found.0.clone();
            let uid = deleter.delete_object(found).await?;
            if uid.is_some() && phase == Phase::Pre && object.resource.is(&kinds::STATEFUL_SET) {
                let note = format!(
                    "if Helm creates it with other immutable fields, a rollback fails on those. Before one, run `kubectl delete {object} --cascade=orphan`"
                );
                run.report.explain(&object, note);
            }
            going.borrow_mut().extend(uid);
            Ok(())
        };
        for_each(run.select(selection, extent).await?.into_stream(), |(_, live)| memory_of(live), delete).await?;
        run.cluster.until_gone_from(selection, &going.into_inner()).await?;
    }
    Ok(())
}

struct Deleter<'a> {
    run: &'a Run,
    deletion: &'a Deletion,
    /// The objects that the plan needs, each with the reason. This is empty in an uninstall.
    needed: &'a BTreeMap<ObjectRef, String>,
    /// The release's namespace, in which this Job runs. Only a target that names it may delete it.
    home: Option<&'a ObjectRef>,
    extent: Extent,
    guard: DataGuard<'a>,
    excuse: Option<Warning>,
}

impl Deleter<'_> {
    /// Deletes one object if the entry allows that. Returns its UID if the caller must wait for it to disappear.
    async fn delete_object(&self, (object, mut live): Found) -> Result<Option<String>> {
        let Self { run, deletion, .. } = self;
        let uid = live.uid().to_owned();
        while self.selects(&object, &live) {
            if live.is_terminating() {
                return Ok(Some(uid));
            }
            let Some(cascade) = self.allowed_cascade(&object, &live).await? else {
                run.report.record(&object, Outcome::Kept);
                return Ok(None);
            };
            if let Attempt::Done(_) = run.delete(RetryPolicy::UntilDeadline, &object, &live, cascade).await? {
                return Ok(Some(uid));
            }
            // If the object was recreated with the same name and a new UID, it is a different object and is left alone.
            match run.cluster.select_again(&deletion.target.selection, &object, self.extent).await? {
                Some(again) if again.uid() == uid => live = again,
                _ => break,
            }
        }
        Ok(None)
    }

    /// How the object may be deleted. If it must be kept, this warns and returns `None`.
    async fn allowed_cascade(&self, object: &ObjectRef, live: &Object) -> Result<Option<Cascade>> {
        let keep = |warning, why: &str| {
            self.run.report.warn(object, warning, format_args!("not deleted: {why}"));
            Ok(None)
        };
        let Deletion { cascade, with_data, .. } = *self.deletion;
        if let Some(why) = self.needed.get(object) {
            return keep(Warning::NeededByThePlan, why);
        }
        if self.home == Some(object) {
            return keep(Warning::HoldsData, "it is the release's own namespace");
        }
        if let Some(mark) = ownership::foreign_keep_mark(live) {
            return keep(Warning::MarkedToKeep, &format!("it has {mark}"));
        }
        if with_data {
            return Ok(Some(cascade));
        }
        match self.guard.check(object, live, cascade).await? {
            DataVerdict::Safe => Ok(Some(cascade)),
            DataVerdict::SafeIfOrphaning(cause) => {
                data::warn_of_kept_dependents(&self.run.report, object, &cause);
                Ok(Some(Cascade::Orphan))
            }
            DataVerdict::TakesData(what) => {
                keep(Warning::HoldsData, &format!("{what}, and the plan does not set `withData: true`"))
            }
            DataVerdict::CannotTell(cause) => {
                fail_unless_excused(self.excuse, data::cannot_tell(object, &cause))?;
                Ok(None)
            }
        }
    }

    fn selects(&self, object: &ObjectRef, live: &Object) -> bool {
        let result = self.deletion.target.evaluate(object, live);
        if let WhereResult::CannotCompare(cause) = &result {
            self.run.report.record(object, Outcome::Kept);
            self.run.report.warn(object, Warning::NotKnownToMatch, format_args!("not deleted: {cause}"));
        }
        matches!(result, WhereResult::Passes)
    }
}
