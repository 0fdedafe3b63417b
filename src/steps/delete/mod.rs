//! A stage's `delete`.

mod volumes;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use tokio::sync::OnceCell;

use self::volumes::DataByOwner;

use crate::{
    cluster::{Extent, Found, RetryPolicy},
    concurrency::for_each,
    failure::Result,
    k8s::{Cascade, Object, ObjectRef, Which, kinds, memory_of, ownership, view::workload},
    plan::{Deletion, Plan, footprint::Phase},
    report::Outcome,
    run::{Attempt, Run},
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
        let deleter = Deleter { run, deletion, needed: &needed, home, extent, data_by_owner: OnceCell::new() };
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
    /// This is read only once an object is about to be deleted.
    data_by_owner: OnceCell<DataByOwner>,
}

impl Deleter<'_> {
    /// Deletes one object if the entry allows that. Returns its UID if the caller must wait for it to disappear.
    async fn delete_object(&self, (object, mut live): Found) -> Result<Option<String>> {
        let (Self { run, deletion, .. }, uid) = (self, live.uid().to_owned());
        while run.passes(&deletion.target, &object, &live) {
            if live.is_terminating() {
                return Ok(Some(uid));
            } else if let Some(why) = self.why_kept(&object, &live).await? {
                run.report.record(&object, Outcome::Kept);
                run.report.warn(&object, format_args!("not deleted: {why}"));
                return Ok(None);
            } else if let Attempt::Done(_) =
                run.delete(RetryPolicy::UntilDeadline, &object, &live, deletion.cascade).await?
            {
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

    async fn why_kept(&self, object: &ObjectRef, live: &Object) -> Result<Option<String>> {
        let needed = self.needed.get(object).map(String::as_str);
        let needed = needed.or((self.home == Some(object)).then_some("it is the release's own namespace"));
        let reason = protection(self.deletion, object, live, needed);
        let may_own_volumes = object.resource.may_be_custom() || object.resource.is_any(&kinds::HAVE_PODS);
        if reason.is_some() || !may_own_volumes || !guards_dependents(self.deletion) {
            return Ok(reason);
        }
        let search = || volumes::find(&self.run.cluster, &object.resource, &self.deletion.target.selection);
        let data = self.data_by_owner.get_or_try_init(search).await?.get(live.uid());
        Ok(data.map(|data| format!("it owns {data}, {LACKS_CONSENT}")))
    }
}

const LACKS_CONSENT: &str = "and the plan does not set `withData: true`";

/// Whether the delete would cascade to objects with data, without the plan's consent.
fn guards_dependents(deletion: &Deletion) -> bool {
    !deletion.with_data && !matches!(deletion.cascade, Cascade::Orphan)
}

/// Why a matching object must be kept, as far as the object itself shows. `needed` is why the run needs it, if so.
fn protection(deletion: &Deletion, object: &ObjectRef, live: &Object, needed: Option<&str>) -> Option<String> {
    if let Some(reason) = needed {
        Some(reason.into())
    } else if object.resource.holds_data() && !deletion.with_data {
        Some(format!("it holds data, {LACKS_CONSENT}"))
    } else if guards_dependents(deletion) && workload::takes_its_claims(&object.resource, live) {
        Some(format!("its claims would be deleted with it, {LACKS_CONSENT} or `cascade: orphan`"))
    } else {
        ownership::foreign_keep_mark(live).map(|mark| format!("it has {mark}"))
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
    fn an_object_is_kept_if_the_plan_needs_it_or_it_has_data_or_a_keep_mark() {
        let marked = |map: &str, key: &str, value: &str| json!({"metadata": {map: {key: value}}});
        let flux = |value| marked("labels", "kustomize.toolkit.fluxcd.io/prune", value);
        let set = |policy: &str, templates: &[&str]| json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}, "volumeClaimTemplates": templates}});
        for (options, kind, live, needed, expected) in [
            ("", kinds::SECRET, json!({}), None, None),
            ("", kinds::SECRET, json!({}), Some("it is needed"), Some("it is needed")),
            ("", kinds::SECRET, marked("annotations", "hookwright/keep", "true"), None, Some("it has the annotation")),
            ("withData: true", kinds::SECRET, flux("Disabled"), None, Some("it has the label")),
            ("", kinds::SECRET, flux("enabled"), None, None),
            ("", kinds::VOLUME_CLAIM, json!({}), None, Some("it holds data")),
            ("withData: true", kinds::VOLUME_CLAIM, json!({}), None, None),
            ("", kinds::STATEFUL_SET, set("Delete", &["data"]), None, Some("its claims")),
            ("cascade: foreground", kinds::STATEFUL_SET, set("Delete", &["data"]), None, Some("its claims")),
            ("cascade: orphan", kinds::STATEFUL_SET, set("Delete", &["data"]), None, None),
            ("withData: true", kinds::STATEFUL_SET, set("Delete", &["data"]), None, None),
            ("", kinds::STATEFUL_SET, set("Retain", &["data"]), None, None),
            ("", kinds::STATEFUL_SET, set("Delete", &[]), None, None),
        ] {
            // The plan's kind is unknown, as it is when only the cluster can tell that it holds data.
            let plan =
                parse(&format!("stages: [{{phase: cleanup, delete: [{{target: thing/a, {options}}}]}}]")).unwrap();
            let object = ObjectRef::new(kind, &Namespace::default(), Name::fixed("a"));
            let reason = protection(&plan.stages[0].delete[0], &object, &Object(live.clone()), needed);
            assert_eq!(reason.is_some(), expected.is_some(), "{options} {live}: {reason:?}");
            assert!(reason.unwrap_or_default().starts_with(expected.unwrap_or_default()), "{options} {live}");
        }
    }
}
