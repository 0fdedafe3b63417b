//! Judges what Helm itself does to the plan's objects, which matters most when no Job runs.

use std::collections::BTreeSet;

use crate::{
    history::{Feature, Hooks, Revision},
    model::{Rule, Verdict, require},
    snapshot::Snapshot,
    values::{TWINS_OBJECT, TWINS_SECRET},
};

#[derive(Default)]
pub struct HelmsPart {
    /// The objects that the chart and the plan have both had since the last good upgrade with hooks.
    ///
    /// Only a Job can see that, so nothing stops Helm from deleting such an object once its chart drops it.
    unseen: BTreeSet<&'static str>,
}

impl HelmsPart {
    /// After Helm has tried to deploy a revision.
    pub fn note(&mut self, revision: &Revision, hooks: Hooks, has_succeeded: bool) {
        if hooks == Hooks::Run && has_succeeded {
            self.unseen.clear();
        } else {
            self.unseen.extend(revision.plan.keys().filter(|name| revision.chart.contains_key(*name)));
        }
    }

    /// After an upgrade, whether or not its hooks have run, and whether or not it has succeeded.
    pub fn judge(&self, revision: &Revision, before: &Snapshot, after: &Snapshot) -> Verdict {
        let password = |snapshot: &Snapshot, name: &str| {
            let secret = snapshot.get(name)?;
            Some((secret.uid.clone(), secret.data.get("password")?.clone()))
        };
        for name in revision.features.contains(&Feature::Password).then_some("db").into_iter().chain([TWINS_SECRET]) {
            let stays = password(before, name).is_none() || password(before, name) == password(after, name);
            require(stays, Rule::GeneratedValuesStay, || format!("the upgrade lost the password in {name}"))?;
        }
        // If the plan sets none of an object's keys, that object has been dropped as far as its content goes.
        let has_content = |name: &&str| {
            let keys = &revision.plan[name];
            before.get(*name).is_some_and(|live| keys.keys().any(|key| live.data.contains_key(*key)))
        };
        let planned = revision.plan.keys().copied().filter(|name| !self.unseen.contains(name)).filter(has_content);
        for name in planned.chain([TWINS_OBJECT]) {
            let stays = before.get(name).is_none_or(|old| after.get(name).is_some_and(|new| new.uid == old.uid));
            require(stays, Rule::OnlyWhatWasDroppedIsDeleted, || format!("the upgrade deleted {name}"))?;
        }
        Ok(())
    }
}

/// After Helm has deployed a revision of an umbrella with its hooks, the second alias's plan has run too.
pub fn judge_twin(revision: &Revision, after: &Snapshot) -> Verdict {
    let has_run = [TWINS_OBJECT, TWINS_SECRET].iter().all(|name| after.contains_key(*name));
    require(has_run || !revision.features.contains(&Feature::Twin), Rule::PlannedContentIsThere, || {
        "the second alias's plan has not run".into()
    })
}

/// Whether every object of a chart without hookwright is still in the next chart, or is in its plan with the same keys.
pub fn is_all_moved(plain: &Revision, next: &Revision, snapshot: &Snapshot) -> bool {
    let is_planned =
        |name: &str| next.plan.get(name).is_some_and(|data| data.keys().any(|key| plain.chart[name].contains_key(key)));
    let is_kept = |name: &&str| next.chart.contains_key(name) || is_planned(name) && snapshot.contains_key(*name);
    next.features.contains(&Feature::Password) && plain.chart.keys().all(is_kept)
}
