//! Whether a file may replace a live CRD, which other charts and people may ship too. No I/O.

use std::{cmp::Ordering, collections::BTreeSet};

use super::{advice, survey::list_first_few};
use crate::{
    failure::joined,
    k8s::{
        Crd, FieldPath, ManagerEntry, Object,
        crd_record::{CrdRecord, Writer},
        crd_update,
        edition::{self, ChartVersion},
        release::{self, Identity},
        schema,
    },
    plan::Plan,
    stored::migrate,
};

/// One CRD covers another if it has every served version, field and enum value of the other.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Coverage {
    Mutual,
    FileCoversLive,
    LiveCoversFile,
    Neither,
}

#[derive(Clone, Copy, Debug)]
struct Facts {
    /// This is `Greater` if the file is known to be the later edition, and `Less` if the live CRD is.
    edition: Option<Ordering>,
    coverage: Coverage,
    /// Whether this plan or release wrote the live CRD last.
    is_own: bool,
    moves_storage_forward: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ruling<Reason = String> {
    Apply,
    Keep(Reason),
    Refuse(Reason),
}

/// The table in `docs/crds.md`. The first row that fits decides.
#[allow(clippy::match_same_arms, reason = "each arm is a row of the table")]
fn rule(facts: Facts) -> Ruling<()> {
    use Coverage::{FileCoversLive, LiveCoversFile, Mutual};
    match facts {
        Facts { edition: Some(Ordering::Less), coverage: Mutual | LiveCoversFile, .. } => Ruling::Keep(()),
        Facts { edition: Some(Ordering::Less), .. } => Ruling::Refuse(()),
        Facts { coverage: Mutual | FileCoversLive, .. } => Ruling::Apply,
        Facts { edition: Some(Ordering::Greater), .. } | Facts { is_own: true, .. } => Ruling::Apply,
        Facts { coverage: LiveCoversFile, moves_storage_forward: false, .. } => Ruling::Keep(()),
        _ => Ruling::Refuse(()),
    }
}

/// Gathers the facts for the table, and puts its answer into words.
pub fn decide(plan: &Plan, live: &Object, file: Crd, chart: Option<&ChartVersion>) -> Ruling {
    if plan.crd_policy.take_over {
        return Ruling::Apply;
    }
    let migrates = plan.crd_policy.migrate;
    let superseded = crd_update::superseded_versions(Crd(live), file);
    // Whoever asks for a migration means to leave the older versions behind.
    let only_live = gaps(file, Crd(live), if migrates { &superseded } else { &[] });
    let only_file = gaps(Crd(live), file, &[]);
    let coverage = match (only_live.is_empty(), only_file.is_empty()) {
        (true, true) => Coverage::Mutual,
        (true, false) => Coverage::FileCoversLive,
        (false, true) => Coverage::LiveCoversFile,
        (false, false) => Coverage::Neither,
    };
    let moves_storage_forward = crd_update::moves_storage_forward(Crd(live), file);
    let live_chart = CrdRecord::current(live).and_then(|record| record.chart);
    let editions = edition::compare(&live["metadata"], &file.0["metadata"], live_chart.as_ref().zip(chart));
    let by_storage = (migrates && moves_storage_forward).then_some(Ordering::Greater);
    let edition = editions.as_ref().map(|editions| editions.order).or(by_storage);
    let writer = LastWriter::of(live);
    let ruling = rule(Facts { edition, coverage, is_own: writer.is_own(plan, live), moves_storage_forward });

    for (place, gaps) in [("the cluster", &only_live), ("the file", &only_file)] {
        for gap in gaps {
            tracing::debug!("{}: only {place} has {gap}", live.name());
        }
    }
    let only_live = list_first_few(&only_live);
    let only_file = list_first_few(&only_file);
    let later = editions.filter(|editions| editions.order.is_lt());
    let later = later.map(|editions| format!("the live CRD, from {writer}, is the later edition: {editions}"));
    match (ruling, later) {
        (Ruling::Apply, _) => Ruling::Apply,
        (Ruling::Keep(()), Some(later)) => {
            Ruling::Keep(format!("{later}. It has all that the file has, so it is kept"))
        }
        (Ruling::Keep(()), None) => Ruling::Keep(format!(
            "the live CRD, from {writer}, has all that the file has, and also {only_live}, so it is kept"
        )),
        (Ruling::Refuse(()), Some(later)) => {
            let lost =
                if only_live.is_empty() { String::new() } else { format!(", and it would take away {only_live}") };
            Ruling::Refuse(format!("{later}. But only the file has {only_file}{lost}"))
        }
        (Ruling::Refuse(()), None) => {
            let would_migrate = !migrates && (moves_storage_forward || !superseded.is_empty());
            let hint = would_migrate
                .then(|| format!("; if it is an upgrade, {}", advice::migrate("leaves old versions behind")));
            Ruling::Refuse(format!(
                "the file is not known to be a later edition than the live CRD, from {writer}, and would take away {only_live}{}",
                hint.unwrap_or_default()
            ))
        }
    }
}

/// What `part` serves and `whole` lacks, apart from the `ignored` versions.
fn gaps(whole: Crd, part: Crd, ignored: &[&str]) -> Vec<String> {
    let mut found: Vec<_> = crd_update::withdrawn_versions(part, whole)
        .filter(|version| !ignored.contains(version))
        .map(|version| format!("version {version}"))
        .collect();
    for version in part.served_versions().filter(|version| whole.is_served(version)) {
        let gaps = schema::gaps(whole.schema(version), part.schema(version));
        found.extend(gaps.into_iter().map(|gap| format!("{gap} ({version})")));
    }
    found
}

/// Who gave the live CRD its versions and fields.
#[derive(derive_more::Display)]
pub enum LastWriter {
    Plan(Writer),
    #[display("an earlier `hookwright run --crds`")]
    Flag,
    /// The managers are the owners of `spec.versions`. `name` describes them for a message.
    #[display("{name}")]
    Other {
        managers: Vec<ManagerEntry>,
        name: String,
    },
}

impl LastWriter {
    pub fn of(live: &Object) -> Self {
        if let Some(record) = CrdRecord::current(live) {
            return record.writer.map_or(Self::Flag, Self::Plan);
        }
        if let Some(writer) = migrate::crd_writer(live) {
            return Self::Plan(writer);
        }
        let managers: Vec<_> =
            live.managed_fields().owners(&FieldPath::of(&["spec", "versions"])).into_iter().cloned().collect();
        let names: BTreeSet<_> = managers.iter().map(|entry| entry.manager.as_str()).collect();
        let name = match release::helm_release_of(live) {
            Some(release) if managers.iter().any(ManagerEntry::is_helms) => format!("the Helm release {release}"),
            _ if names.is_empty() => "an unknown writer".into(),
            _ => format!("field manager {}", joined(names, ", ")),
        };
        Self::Other { managers, name }
    }

    fn is_own(&self, plan: &Plan, live: &Object) -> bool {
        match (self, plan.crd_writer()) {
            (Self::Flag, _) | (_, None) => false,
            (Self::Plan(last), Some(own)) => last.is(&own),
            // The release itself has rendered the CRD, before that moved into the plan.
            (Self::Other { managers, .. }, Some(_)) => {
                let release = &plan.release;
                let identity = Identity { release: release.release.clone(), application: release.application.clone() };
                identity.has_marked(live) && managers.iter().any(ManagerEntry::is_deployers)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_combination_of_facts_gets_the_ruling_of_the_documented_table() {
        use Coverage::{FileCoversLive, LiveCoversFile, Mutual, Neither};
        let (live_is_later, file_is_later) = (Some(Ordering::Less), Some(Ordering::Greater));
        // The four letters are for another writer and for this plan, each without and with a later storage version.
        for (editions, coverage, expected) in [
            (&[live_is_later][..], Mutual, "KKKK"),
            (&[live_is_later], LiveCoversFile, "KKKK"),
            (&[live_is_later], FileCoversLive, "RRRR"),
            (&[live_is_later], Neither, "RRRR"),
            (&[file_is_later, Some(Ordering::Equal), None], Mutual, "AAAA"),
            (&[file_is_later, Some(Ordering::Equal), None], FileCoversLive, "AAAA"),
            (&[file_is_later], LiveCoversFile, "AAAA"),
            (&[file_is_later], Neither, "AAAA"),
            (&[Some(Ordering::Equal), None], LiveCoversFile, "KRAA"),
            (&[Some(Ordering::Equal), None], Neither, "RRAA"),
        ] {
            for edition in editions.iter().copied() {
                let letter = |(is_own, moves_storage_forward)| match rule(Facts {
                    edition,
                    coverage,
                    is_own,
                    moves_storage_forward,
                }) {
                    Ruling::Apply => 'A',
                    Ruling::Keep(()) => 'K',
                    Ruling::Refuse(()) => 'R',
                };
                let found = String::from_iter([(false, false), (false, true), (true, false), (true, true)].map(letter));
                assert_eq!(found, expected, "{edition:?} {coverage:?}");
            }
        }
    }
}
