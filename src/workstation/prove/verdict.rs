//! Tries every setting on the slices of both charts, and confirms on the whole charts what those trials have found.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    baseline::Baseline,
    change::Side,
    difference::Difference,
    exploration::{Exclusions, Exploration, Group, Variation},
    facts::OldFacts,
    report::{Located, Report, SettingCounts},
    trial::{Candidate, Candidates, Findings, Outline, Trial},
};
use crate::{
    failure::Result,
    workstation::{
        helm::{ChartFiles, Setting, ValueKeys, in_parallel},
        template::{ChartSource, Layout, Reading, Usage},
    },
};

/// A report with more differences than this would not be read, and each takes whole renderings to confirm.
const MOST_DIFFERENCES: usize = 20;

/// How many settings are tried before a search for one difference looks at their results.
const BATCH: usize = 24;

#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    AllDifferences,
    /// The report is complete only if there is no difference.
    UntilFirstDifference,
}

pub fn compare(baseline: &Baseline, new: &ChartFiles, exclusions: &Exclusions, search: Search) -> Result<Report> {
    let new = with_version_of(new, &baseline.files)?;
    let mut new_source = ChartSource::of(&new)?;
    new_source.values = baseline.values_with_base(new_source.values)?;
    let sides = Side::both([(&baseline.files, &baseline.source), (&new, &new_source)]);
    let exploration = Exploration::of(baseline, &sides);

    let [old_side, new_side] = &sides;
    let slice = |side: &Side, kept: BTreeSet<usize>, other: &Side| {
        Candidate::slice(&side.slice(&kept, other.files), kept.iter().any(|file| side.source.may_be_random(*file)))
    };
    let whole = whole_charts(baseline, &new, &new_source)?;
    let slices = Candidates {
        baseline,
        charts: [slice(old_side, old_side.kept(), new_side)?, slice(new_side, new_side.kept(), old_side)?],
    };
    // A template may need another in a way that its source does not show.
    let can_slice =
        matches!(slices.try_setting(&baseline.base)?, Trial::Compared(findings) if findings.new_fingerprint.is_some());
    let mut proof = Proof {
        baseline,
        exclusions,
        whole: &whole,
        slices: if can_slice { &slices } else { &whole },
        trials: HashMap::new(),
        order: Vec::new(),
        skipped: HashSet::new(),
        outlines: HashMap::new(),
    };

    let everything = exploration.with_everything_on(&baseline.base);
    let on_whole = [&baseline.base, &everything]
        .into_iter()
        .chain(&baseline.given)
        .map(|setting| (setting.clone(), Extent::Whole));
    let first: Vec<_> =
        on_whole.chain(exploration.settings(baseline).into_iter().map(|setting| (setting, Extent::Slice))).collect();
    for batch in first.chunks(if search == Search::AllDifferences { usize::MAX } else { BATCH }) {
        proof.run(batch.iter().cloned())?;
        if search == Search::UntilFirstDifference {
            let facts = proof.facts();
            let differences = proof.confirmed_differences(&facts, 1)?;
            if !differences.is_empty() {
                return Ok(Report { differences, facts, ..Report::default() });
            }
        }
    }
    let deleted = slice(old_side, old_side.deleted(new_side), new_side)?;
    proof.try_dropped_values(if can_slice { &deleted } else { &whole.charts[0] }, &exploration.variations)?;
    let mut settings = baseline.base.renamed(&baseline.name);
    for group in proof.merged(&exploration.groups) {
        settings.extend(group.setting.renamed(&baseline.name));
        settings.extend(proof.pairs(&group, &exploration.variations));
    }
    proof.run(settings.into_iter().map(|setting| (setting, Extent::Slice)))?;
    proof.report(&exploration, &sides, search)
}

/// Tries one setting of an earlier report on another edit of the same old chart.
pub fn recheck(baseline: &Baseline, new: &ChartFiles, earlier: &Report) -> Result<Option<Located>> {
    let whole = whole_charts(baseline, new, &ChartSource::of(new)?)?;
    let mut settings: Vec<_> = earlier.differences.iter().map(|found| &found.setting).collect();
    settings.dedup();
    let first_difference = |setting: &&Setting| {
        let first = earlier.facts.differences(&whole.try_setting(setting)?).into_iter().next();
        Ok(first.map(|difference| Located { setting: (*setting).clone(), difference }))
    };
    Ok(in_parallel("finding the part that differs", &settings, first_difference)?.into_iter().flatten().next())
}

/// An edit usually raises the chart's version, which would change a label on every object.
fn with_version_of(new: &ChartFiles, old: &ChartFiles) -> Result<ChartFiles> {
    let [mut metadata, old_metadata] = [new.document("Chart.yaml")?, old.document("Chart.yaml")?];
    let mut files = new.clone();
    if metadata["version"].to_string().trim_matches('"') != old_metadata["version"].to_string().trim_matches('"')
        && metadata.is_object()
    {
        metadata["version"] = old_metadata["version"].clone();
        files.put("Chart.yaml", &metadata.to_string());
    }
    Ok(files)
}

fn whole_charts<'a>(baseline: &'a Baseline, new: &ChartFiles, new_source: &ChartSource) -> Result<Candidates<'a>> {
    let whole =
        |files, source: &ChartSource| Candidate::whole(files, source.rendered().any(|file| source.may_be_random(file)));
    Ok(Candidates { baseline, charts: [whole(&baseline.files, &baseline.source)?, whole(new, new_source)?] })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Extent {
    Whole,
    Slice,
}

struct Proof<'a> {
    baseline: &'a Baseline,
    exclusions: &'a Exclusions,
    whole: &'a Candidates<'a>,
    slices: &'a Candidates<'a>,
    trials: HashMap<(Setting, Extent), Trial>,
    /// The keys of `trials`, so that a report is the same each time.
    order: Vec<(Setting, Extent)>,
    skipped: HashSet<Setting>,
    /// What the deleted templates render, for the values that nothing else mentions.
    outlines: HashMap<Setting, Outline>,
}

impl Proof<'_> {
    fn run(&mut self, settings: impl Iterator<Item = (Setting, Extent)>) -> Result<()> {
        let mut due = Vec::new();
        for key in settings {
            if self.exclusions.covers(&key.0, &self.baseline.values_of(&key.0)) {
                self.skipped.insert(key.0);
            } else if !self.trials.contains_key(&key) && !due.contains(&key) {
                due.push(key);
            }
        }
        let work = |(setting, extent): &(Setting, Extent)| {
            if *extent == Extent::Whole { self.whole } else { self.slices }.try_setting(setting)
        };
        let trials = in_parallel("comparing the charts", &due, work)?;
        self.trials.extend(due.iter().cloned().zip(trials));
        self.order.extend(due);
        Ok(())
    }

    fn findings(&self, setting: &Setting) -> Option<&Findings> {
        self.trials.get(&(setting.clone(), Extent::Slice))?.findings()
    }

    /// Such a value is tried on both charts only among the pairs, unless it turns an object on or off.
    fn try_dropped_values(&mut self, deleted: &Candidate, variations: &[Variation]) -> Result<()> {
        let dropped = || variations.iter().filter(|own| own.is_dropped);
        let mut settings = Vec::new();
        for setting in dropped().flat_map(|own| [&own.before, &own.after]) {
            if !settings.contains(&setting) && !self.exclusions.covers(setting, &self.baseline.values_of(setting)) {
                settings.push(setting);
            }
        }
        let baseline = self.baseline;
        let outlines =
            in_parallel("trying the values of the deleted templates", &settings, |own| deleted.outline(baseline, own))?;
        self.outlines
            .extend(settings.into_iter().zip(outlines).filter_map(|(own, outline)| Some((own.clone(), outline?))));
        let is_switch =
            |own: &&Variation| self.outlines_of(own).is_some_and(|[one, other]| one.objects != other.objects);
        let switches: Vec<_> = dropped().filter(is_switch).flat_map(|own| [&own.before, &own.after]).collect();
        self.run(switches.into_iter().map(|setting| (setting.clone(), Extent::Slice)))
    }

    /// What the old chart renders before and after, if both make sense.
    fn outlines_of(&self, variation: &Variation) -> Option<[&Outline; 2]> {
        let of = |setting| {
            if variation.is_dropped { self.outlines.get(setting) } else { Some(&self.findings(setting)?.old) }
        };
        Some([of(&variation.before)?, of(&variation.after)?])
    }

    /// Joins each group to one in whose setting the old chart has all of its objects too.
    fn merged(&self, groups: &[Group]) -> Vec<Group> {
        let mut groups: Vec<_> =
            groups.iter().filter_map(|own| Some((own, &self.findings(&own.setting)?.old.objects))).collect();
        groups.sort_by_key(|(_, objects)| std::cmp::Reverse(objects.len()));
        let mut merged = Vec::<(Group, &BTreeSet<String>)>::new();
        for (group, objects) in groups {
            match merged.iter_mut().find(|(_, more)| objects.is_subset(more)) {
                Some((larger, _)) => larger.values.extend(group.values.iter().cloned()),
                None => merged.push((group.clone(), objects)),
            }
        }
        merged.into_iter().map(|(group, _)| group).collect()
    }

    /// A value that turns a template off would hide the other values in its row, so it has no part in the pairs.
    fn pairs(&self, group: &Group, variations: &[Variation]) -> Vec<Setting> {
        let mut assignments = BTreeMap::new();
        for variation @ Variation { keys, .. } in variations.iter().filter(|own| group.values.contains(&own.keys)) {
            if let Some(value) = variation.after.assignments.get(keys)
                && self.outlines_of(variation).is_some_and(|[one, other]| other.objects.len() >= one.objects.len())
                && !group.setting.assignments.contains_key(keys)
            {
                assignments.entry(keys.clone()).or_insert(value.clone());
            }
        }
        group.pairs(&Vec::from_iter(assignments))
    }

    fn facts(&self) -> OldFacts {
        let mut facts = OldFacts::default();
        for findings in self.trials.values().filter_map(Trial::findings) {
            facts.objects.extend(findings.old.objects.iter().cloned());
            facts.has_crd_job |= findings.has_crd_job;
        }
        facts
    }

    fn report(mut self, exploration: &Exploration, sides: &[Side; 2], search: Search) -> Result<Report> {
        let facts = self.facts();
        let senseless: HashSet<_> = self
            .trials
            .iter()
            .filter(|(_, trial)| trial.findings().is_none())
            .map(|((setting, _), _)| setting)
            .collect();
        let compared: HashSet<_> =
            self.order.iter().map(|(setting, _)| setting).filter(|setting| !senseless.contains(setting)).collect();
        let settings =
            SettingCounts { compared: compared.len(), senseless: senseless.len(), skipped: self.skipped.len() };
        let plan = self
            .order
            .first()
            .and_then(|key| self.trials[key].findings())
            .map(|own| own.plan.clone())
            .unwrap_or_default();
        let mut report = Report { settings, plan, ..Report::default() };
        let mut seen = BTreeSet::new();
        for findings in self.order.iter().filter_map(|key| self.trials.get(key)?.findings()) {
            report.add_unproven(&findings.comparison.unproven);
            report.add_objects(
                findings
                    .comparison
                    .added
                    .iter()
                    .filter(|(name, _)| !facts.objects.contains(name))
                    .map(|(_, object)| object),
            );
            seen.extend(&findings.templates);
        }
        report.never_rendered = never_rendered(&sides[0], &seen);
        report.lost_values = self.lost_values(exploration, &sides[1])?;
        report.differences =
            self.confirmed_differences(&facts, if search == Search::AllDifferences { MOST_DIFFERENCES } else { 1 })?;
        report.is_proven = report.differences.is_empty() && report.lost_values.is_empty();
        Ok(Report { facts, ..report })
    }

    /// A slice lacks the templates that refuse a senseless setting, so only the whole charts can confirm a difference.
    fn confirmed_differences(&mut self, facts: &OldFacts, most: usize) -> Result<Vec<Located>> {
        let mut order = self.order.clone();
        order.sort_by_key(|(setting, _)| setting.assignments.len());
        let mut found = Vec::<Located>::new();
        for key @ (setting, _) in &order {
            let is_new = |difference: &Difference| !found.iter().any(|known| known.difference.is_like(difference));
            if found.len() >= most || !facts.differences(&self.trials[key]).iter().any(is_new) {
                continue;
            }
            let setting = if self.trials.contains_key(&(setting.clone(), Extent::Whole)) {
                setting.clone()
            } else {
                self.shortened(setting, |trial| facts.differences(trial).iter().any(is_new))?
            };
            self.run([(setting.clone(), Extent::Whole)].into_iter())?;
            let confirmed = self.trials.get(&(setting.clone(), Extent::Whole)).map(|trial| facts.differences(trial));
            for difference in confirmed.into_iter().flatten() {
                if found.len() < MOST_DIFFERENCES && !found.iter().any(|known| known.difference.is_like(&difference)) {
                    found.push(Located { setting: setting.clone(), difference });
                }
            }
        }
        Ok(found)
    }

    /// Drops each assignment without which the setting still fails.
    fn shortened(&self, setting: &Setting, fails: impl Fn(&Trial) -> bool) -> Result<Setting> {
        let mut setting = setting.clone();
        let mut size = if setting.assignments.len() > 2 { setting.assignments.len() / 2 } else { 0 };
        while size > 0 {
            for dropped in setting.assignments.keys().cloned().collect::<Vec<_>>().chunks(size) {
                let mut shorter = setting.clone();
                shorter.assignments.retain(|keys, _| !dropped.contains(keys));
                if !self.exclusions.covers(&shorter, &self.baseline.values_of(&shorter))
                    && fails(&self.slices.try_setting(&shorter)?)
                {
                    setting = shorter;
                }
            }
            size /= 2;
        }
        Ok(setting)
    }

    /// The values that change what the old chart renders, and change nothing in the new one.
    fn lost_values(&self, exploration: &Exploration, new: &Side) -> Result<Vec<ValueKeys>> {
        let changes_old =
            |own: &&Variation| self.outlines_of(own).is_some_and(|[one, other]| one.fingerprint != other.fingerprint);
        let changes_new = |own: &Variation| {
            let prints = [&own.before, &own.after].map(|setting| Some(self.findings(setting)?.new_fingerprint));
            matches!(prints, [Some(one), Some(other)] if one != other)
        };
        let variations = &exploration.variations;
        let mut lost = BTreeMap::new();
        lost.extend(variations.iter().rev().filter(changes_old).map(|own| (&own.keys, own)));
        lost.retain(|keys, _| !variations.iter().any(|own| own.keys == **keys && changes_new(own)));
        if lost.is_empty() {
            return Ok(Vec::new());
        }
        // The slice lacks the other templates, which may use the value, or a map that contains the value.
        let kept = new.kept();
        let others = new.source.rendered().filter(|file| !kept.contains(file));
        let mentions: Vec<_> = others
            .flat_map(|file| Reading::of(new.source, file).mentions)
            .chain(exploration.unvaried.clone())
            .collect();
        lost.retain(|keys, _| !mentions.iter().any(|mention| mention.keys.is_within(keys)));
        let wholes: BTreeSet<_> =
            mentions.iter().filter(|mention| mention.usage == Usage::Used).map(|mention| &mention.keys).collect();
        let doubtful: Vec<_> =
            lost.values().copied().filter(|own| wholes.iter().any(|whole| own.keys.is_within(whole))).collect();
        for keys in self.with_effect_on_whole(&doubtful)? {
            lost.remove(&keys);
        }
        Ok(lost.into_keys().cloned().collect())
    }

    /// Tries the variations together, and halves them only if that changes the new chart.
    fn with_effect_on_whole(&self, variations: &[&Variation]) -> Result<Vec<ValueKeys>> {
        let Some(first) = variations.first() else { return Ok(Vec::new()) };
        let before = variations.iter().fold(first.before.clone(), |all, own| all.with(&own.before.assignments));
        let mut after = before.clone();
        for own in variations {
            after.assignments.remove(&own.keys);
            after
                .assignments
                .extend(own.after.assignments.get(&own.keys).map(|value| (own.keys.clone(), value.clone())));
        }
        let prints = in_parallel("checking which values have lost their effect", &[before, after], |setting| {
            self.whole.new_fingerprint(setting)
        })?;
        if prints[0] == prints[1] && prints[0].is_some() {
            return Ok(Vec::new());
        } else if variations.len() == 1 {
            return Ok(vec![first.keys.clone()]);
        }
        let (one, other) = variations.split_at(variations.len() / 2);
        Ok([self.with_effect_on_whole(one)?, self.with_effect_on_whole(other)?].concat())
    }
}

/// The touched templates of the old chart that have objects, and have rendered none in any setting.
fn never_rendered(old: &Side, seen: &BTreeSet<&String>) -> Vec<String> {
    let has_objects = |file: &&usize| !Layout::of(&old.source.files[**file]).documents().is_empty();
    let paths = old.touched.iter().filter(has_objects).map(|file| old.source.rendered_path(*file));
    paths.filter(|path| !seen.contains(path)).collect()
}
