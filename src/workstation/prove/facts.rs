//! The differences that show only when a trial is seen beside the other settings.

use std::collections::BTreeSet;

use super::{
    difference::Difference,
    trial::{Findings, Trial},
};

/// What the old chart has in any setting.
#[derive(Default)]
pub struct OldFacts {
    pub objects: BTreeSet<String>,
    pub has_crd_job: bool,
}

impl OldFacts {
    /// The trial's differences, with those that show only beside the other settings.
    pub fn differences(&self, trial: &Trial) -> Vec<Difference> {
        let Some(Findings { comparison, has_crd_job, .. }) = trial.findings() else { return Vec::new() };
        let turned_off = comparison.added.iter().filter(|(name, _)| self.objects.contains(name));
        let turned_off =
            turned_off.map(|(_, object)| Difference::new(object, "", "NEW renders it, and OLD has it turned off"));
        let mut differences: Vec<_> = comparison.differences.iter().cloned().chain(turned_off).collect();
        if self.has_crd_job
            && !has_crd_job
            && let Some(crd) = &comparison.newly_upgraded_crd
        {
            differences.push(Difference::new(crd, "", "the plan upgrades it, and OLD has its CRD Job turned off"));
        }
        differences
    }
}
