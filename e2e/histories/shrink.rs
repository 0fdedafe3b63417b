//! Makes a failing history shorter and simpler, for as long as it breaks the same rule.

use crate::{
    history::{FOREIGN, Feature, History, MOVABLE, Revision, Step},
    model::Violation,
    play::play,
};

/// Each attempt plays a whole history, so there are only so many.
pub fn shrink(mut history: History, mut violation: Violation, mut attempts: u64) -> (History, Violation) {
    let mut attempt = |history: &mut History, simplify: &dyn Fn(&mut History)| {
        let mut candidate = history.clone();
        simplify(&mut candidate);
        if attempts == 0 || (&candidate.steps, &candidate.last) == (&history.steps, &history.last) {
            return;
        }
        attempts -= 1;
        if let Some(found) = play(&candidate).err().filter(|found| found.rule == violation.rule) {
            (*history, violation) = (candidate, found);
        }
    };
    for index in (0..history.steps.len()).rev() {
        attempt(&mut history, &|history| drop(history.steps.remove(index)));
    }
    for feature in Feature::ALL {
        attempt(&mut history, &|history| {
            revisions(history).for_each(|revision| revision.features.retain(|kept| *kept != feature));
        });
    }
    for name in MOVABLE.into_iter().chain([FOREIGN]) {
        let remove = |revision: &mut Revision| drop((revision.chart.remove(name), revision.plan.remove(name)));
        attempt(&mut history, &|history| revisions(history).for_each(remove));
    }
    attempt(&mut history, &|history| revisions(history).for_each(|revision| revision.pull_secrets.clear()));
    attempt(&mut history, &|history| revisions(history).for_each(|revision| revision.resources.clear()));
    (history, violation)
}

fn revisions(history: &mut History) -> impl Iterator<Item = &mut Revision> {
    let deployed = history.steps.iter_mut().filter_map(|step| match step {
        Step::Deploy(revision, _) => Some(revision),
        _ => None,
    });
    deployed.chain([&mut history.last])
}
