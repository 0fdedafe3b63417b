//! Chooses the settings to try, from the values that the touched templates mention.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{baseline::Baseline, change::Side};
use crate::{
    failure::{Failure, Result},
    k8s::Fields,
    workstation::{
        helm::{Assignments, Setting, ValueKeys},
        template::{ChartSource, Layout, Mention, Reading, Usage, emptied, samples},
    },
};

/// If the touched templates mention no more values than this, there is time to try each one on both charts.
const FEW_VALUES: usize = 25;
/// Under how many different conditions one value is varied.
const MOST_CONTEXTS: usize = 3;
/// How many parts of a map are varied if a template passes that map on as a whole.
const MOST_PARTS: usize = 40;
/// Up to this many values are tried pair by pair, and more of them in rows that cover each pair.
const MOST_FOR_PLAIN_PAIRS: usize = 4;

/// What `--skip` and `--retired` leave out.
#[derive(Default)]
pub struct Exclusions {
    skipped: Vec<Vec<(ValueKeys, String)>>,
    pub retired: Vec<ValueKeys>,
}

impl Exclusions {
    pub fn parse(skipped: &[String], retired: &[String]) -> Result<Self> {
        let keys = |flag: &str, dotted: &str| {
            let keys = ValueKeys::parse(dotted);
            let is_valid = keys.0.iter().all(|key| !key.is_empty() && !key.contains(['=', ',']));
            let invalid =
                || Failure::usage(flag, "its key is not the path of a value", "write a path such as webhook.enabled");
            is_valid.then_some(keys).ok_or_else(invalid)
        };
        let pair = |text: &str| {
            let missing = || {
                Failure::usage("--skip", "a key has no value", "write KEY=VALUE, or several of those joined by commas")
            };
            let (key, value) = text.split_once('=').ok_or_else(missing)?;
            Ok((keys("--skip", key)?, value.trim().to_owned()))
        };
        Ok(Self {
            skipped: skipped.iter().map(|text| text.split(',').map(pair).collect()).collect::<Result<_>>()?,
            retired: retired.iter().map(|text| keys("--retired", text)).collect::<Result<_>>()?,
        })
    }

    pub fn retiring(retired: Vec<ValueKeys>) -> Self {
        Self { skipped: Vec::new(), retired }
    }

    /// `values` are those on which the setting builds.
    pub fn covers(&self, setting: &Setting, values: &Value) -> bool {
        let assigned = setting.values();
        let holds = |(keys, wanted): &(ValueKeys, String)| {
            let is_assigned = setting.assignments.keys().any(|own| keys.is_within(own));
            let value = keys.find(if is_assigned { &assigned } else { values });
            value.as_str().map_or_else(|| value.to_string(), Into::into) == *wanted
        };
        self.skipped.iter().any(|combination| combination.iter().all(holds))
            || setting.assignments.keys().any(|keys| self.is_retired(keys))
    }

    pub fn is_retired(&self, keys: &ValueKeys) -> bool {
        self.retired.iter().any(|retired| keys.is_within(retired))
    }
}

/// One value is changed in a setting that reaches a mention of it.
pub struct Variation {
    pub keys: ValueKeys,
    pub before: Setting,
    pub after: Setting,
    /// Whether only templates that have been deleted mention the value. Those alone then show its effect.
    pub is_dropped: bool,
}

/// The templates that the same values turn on, and the values that those templates mention.
#[derive(Clone)]
pub struct Group {
    pub setting: Setting,
    pub values: BTreeSet<ValueKeys>,
}

pub struct Exploration {
    pub variations: Vec<Variation>,
    pub groups: Vec<Group>,
    /// The settings that reach each branch of the touched templates.
    branches: Vec<Setting>,
    /// The mentions in the new chart that no variation has been chosen for.
    pub unvaried: Vec<Mention>,
}

#[derive(Default)]
struct Choices {
    contexts: Vec<Assignments>,
    options: Vec<Value>,
    is_in_kept_template: bool,
}

impl Exploration {
    pub fn of(baseline: &Baseline, sides @ [old, new]: &[Side; 2]) -> Self {
        let readings: Vec<_> = sides
            .iter()
            .flat_map(|side| side.kept().into_iter().map(move |file| (side, file, Reading::of(side.source, file))))
            .collect();
        let touched = readings.iter().filter(|(side, file, _)| side.touched.contains(file));
        let mentioned: BTreeSet<_> = touched.flat_map(|(.., reading)| &reading.mentions).map(|own| &own.keys).collect();
        let are_few = mentioned.len() <= FEW_VALUES;
        let deleted = old.deleted(new);

        let mut choices = BTreeMap::<ValueKeys, Choices>::new();
        let mut exploration =
            Self { variations: Vec::new(), groups: Vec::new(), branches: Vec::new(), unvaried: Vec::new() };
        let current = |keys: &ValueKeys| {
            let mut defaults = sides.iter().map(|side| keys.find(&side.source.values));
            defaults.find(|value| !value.is_null()).unwrap_or(&Value::Null)
        };
        for (side, file, reading) in &readings {
            let (mentions, unvaried) = if side.touched.contains(file) {
                exploration.read_touched(&baseline.base, side, *file, reading, are_few)
            } else {
                exploration.read_related(&baseline.base, side, *file, reading)
            };
            let is_old = std::ptr::eq(*side, old);
            if !is_old {
                exploration.unvaried.extend(unvaried);
            }
            for mention in mentions {
                let own = choices.entry(mention.keys.clone()).or_default();
                for option in options(&mention, current(&mention.keys)) {
                    push_new(&mut own.options, option);
                }
                push_new(&mut own.contexts, mention.context);
                own.is_in_kept_template |= !(is_old && deleted.contains(file));
            }
        }

        let in_new: Vec<_> =
            readings.iter().filter(|(side, ..)| std::ptr::eq(*side, new)).flat_map(|(.., own)| &own.mentions).collect();
        // A conversion adds hookwright's own values, which the old chart cannot be compared under.
        choices.retain(|keys, _| {
            !keys.0.iter().any(|key| key == "hookwright") || !keys.find(&old.source.values).is_null()
        });
        for (keys, choices) in choices {
            // hookwright's own chart reads the global values.
            let is_read =
                keys.0.iter().any(|key| key == "global") || in_new.iter().any(|mention| mention.may_read(&keys));
            let is_dropped = !(are_few || choices.is_in_kept_template || is_read);
            exploration.variations.extend(choices.variations(&baseline.base, &keys, is_dropped));
        }
        let dropped: BTreeSet<_> =
            exploration.variations.iter().filter(|own| own.is_dropped).map(|own| &own.keys).collect();
        exploration.branches.retain(|branch| branch.assignments.keys().all(|keys| !dropped.contains(keys)));
        exploration
    }

    /// Returns the mentions to vary, and the others.
    fn read_touched(
        &mut self,
        base: &Setting,
        side: &Side,
        file: usize,
        reading: &Reading,
        takes_all: bool,
    ) -> (Vec<Mention>, Vec<Mention>) {
        let (mentions, others) = reading.mentions.iter().cloned().partition(|own| takes_all || side.focus.has(own));
        let mentions = with_parts_of_maps(side.source, file, mentions);
        let branches = reading.branches_in(file).filter(|(content, _)| takes_all || side.focus.overlaps(file, content));
        self.branches.extend(branches.map(|(_, context)| base.with(context)));
        let mut contexts = contexts_of_objects(side.source, file, reading);
        if contexts.is_empty() {
            contexts.push(reading.context_at(file, 0));
        }
        for context in &contexts {
            self.add_to_group(base.with(context), mentions.iter().map(|mention| mention.keys.clone()));
        }
        (mentions, others)
    }

    /// Of a related template, only the values that decide whether its objects exist are varied.
    fn read_related(
        &mut self,
        base: &Setting,
        side: &Side,
        file: usize,
        reading: &Reading,
    ) -> (Vec<Mention>, Vec<Mention>) {
        self.branches.extend(contexts_of_objects(side.source, file, reading).iter().map(|context| base.with(context)));
        let switches = switches_of(side.source, file);
        let is_switch = |own: &Mention| {
            switches.iter().any(|word| word.ends_with(own.keys.last()))
                && own.keys.find(&side.source.values).is_boolean()
        };
        let mentions = with_parts_of_maps(side.source, file, reading.mentions.clone());
        (mentions.into_iter().filter(is_switch).collect(), reading.mentions.clone())
    }

    fn add_to_group(&mut self, setting: Setting, values: impl Iterator<Item = ValueKeys>) {
        match self.groups.iter_mut().find(|group| group.setting == setting) {
            Some(group) => group.values.extend(values),
            None => self.groups.push(Group { setting, values: values.collect() }),
        }
    }

    /// The settings that come before the pairs and the other names, which depend on what these show.
    pub fn settings(&self, baseline: &Baseline) -> Vec<Setting> {
        let starts = [&baseline.base].into_iter().chain(self.groups.iter().map(|group| &group.setting));
        let varied = self.variations.iter().filter(|own| !own.is_dropped).flat_map(|own| [&own.before, &own.after]);
        starts.chain(&self.branches).chain(varied).chain(&baseline.examples).cloned().collect()
    }

    /// The setting in which as many of the touched templates as possible are on together.
    pub fn with_everything_on(&self, base: &Setting) -> Setting {
        self.groups.iter().rev().fold(base.clone(), |all, group| all.with(&group.setting.assignments))
    }
}

impl Choices {
    fn variations(mut self, base: &Setting, keys: &ValueKeys, is_dropped: bool) -> Vec<Variation> {
        self.contexts.sort_by_key(Assignments::len);
        let mut variations = Vec::new();
        for before in self.contexts.iter().take(MOST_CONTEXTS).map(|context| base.with(context)) {
            for option in &self.options {
                let mut after = before.with_value(keys, option.clone());
                // A condition may have set this value itself, and then its default is the other choice.
                if after == before {
                    after.assignments.remove(keys);
                }
                variations.push(Variation { keys: keys.clone(), before: before.clone(), after, is_dropped });
            }
        }
        variations
    }
}

impl Group {
    /// Settings in which each two of these assignments occur together.
    pub fn pairs(&self, assignments: &[(ValueKeys, Value)]) -> Vec<Setting> {
        let chosen =
            |row: Vec<usize>| self.setting.with(&row.into_iter().map(|index| assignments[index].clone()).collect());
        covering_rows(assignments.len()).into_iter().map(chosen).collect()
    }
}

/// Sets of the numbers below `count`, such that each two numbers are together in some set.
///
/// For many numbers, each gets a pattern of bits, one for each set. Patterns with equally many bits, in more than half of
/// the places, always share a bit. And neither contains the other, so each number also occurs without any given other.
fn covering_rows(count: usize) -> Vec<Vec<usize>> {
    if count == 1 {
        return vec![vec![0]];
    } else if count <= MOST_FOR_PLAIN_PAIRS {
        return (0..count).flat_map(|one| (0..one).map(move |other| vec![other, one])).collect();
    }
    let patterns = |width: u32| (0..1_u32 << width).filter(move |bits| bits.count_ones() == width / 2 + 1);
    let width = (6..20).find(|width| patterns(*width).count() >= count).unwrap_or(20);
    let row = |bit: u32| {
        patterns(width)
            .take(count)
            .enumerate()
            .filter(|(_, bits)| bits >> bit & 1 == 1)
            .map(|(index, _)| index)
            .collect()
    };
    (0..width).map(row).collect()
}

/// The values that must be set to reach each of the template's objects.
fn contexts_of_objects(source: &ChartSource, file: usize, reading: &Reading) -> Vec<Assignments> {
    let documents = Layout::of(&source.files[file]).documents();
    documents.iter().map(|document| reading.context_at(file, document.kind.span.start)).collect()
}

/// The words in the conditions around the template's objects.
fn switches_of(source: &ChartSource, file: usize) -> Vec<&str> {
    let file = &source.files[file];
    let guards = Layout::of(file).documents().into_iter().flat_map(|document| file.guards_at(document.kind.span.start));
    guards.flat_map(|guard| file.actions[guard.action].parts()).filter_map(|part| part.word()).collect()
}

/// A map that is passed on as a whole stands for each of its parts whose keys the template has as fields.
fn with_parts_of_maps(source: &ChartSource, file: usize, mentions: Vec<Mention>) -> Vec<Mention> {
    let words =
        source.reachable_from(file).into_iter().flat_map(|scope| source.parts(scope)).filter_map(|part| part.word());
    let fields: BTreeSet<_> = words.flat_map(|word| word.trim_matches('"').split('.')).collect();
    let all: BTreeSet<_> = mentions.iter().map(|mention| mention.keys.clone()).collect();
    let mut expanded = Vec::new();
    for mention in mentions {
        let depth = mention.keys.0.len();
        let is_named =
            |keys: &ValueKeys| keys.0.len() > depth && keys.0.iter().skip(depth).all(|key| fields.contains(&**key));
        let mut parts: Vec<_> =
            mention.keys.leaves(&source.values).into_iter().map(|(keys, _)| keys).filter(is_named).collect();
        parts.truncate(if mention.usage == Usage::Used { MOST_PARTS } else { 0 });
        let has_parts =
            !parts.is_empty() || all.iter().any(|other| other.0.len() > depth && other.is_within(&mention.keys));
        expanded.extend(parts.into_iter().map(|keys| Mention { keys, ..mention.clone() }));
        if !has_parts && !source.subcharts.iter().any(|subchart| subchart.keys == mention.keys) {
            expanded.push(mention);
        }
    }
    expanded
}

fn options(mention: &Mention, current: &Value) -> Vec<Value> {
    let mut options = samples(&mention.keys, current);
    for literal in &mention.literals {
        match (literal, current) {
            (Value::Number(_), Value::Number(_) | Value::Null) => {
                options.extend([-1, 0, 1].map(|step| literal.number().saturating_add(step).max(0).into()));
            }
            (Value::String(_), Value::String(_) | Value::Null) => options.push(literal.clone()),
            _ => {}
        }
    }
    options.extend((mention.usage == Usage::Tested).then(|| emptied(current)).filter(|empty| !empty.is_null()));
    options.retain(|option| option != current);
    options
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_two_values_are_together_in_a_row_and_few_rows_do() {
        for count in [0, 1, 2, 6, 7, 40, 300] {
            let rows = covering_rows(count);
            assert!(rows.len() <= 15, "{count}");
            for (one, other) in (0..count).flat_map(|one| (0..one).map(move |other| (one, other))) {
                assert!(rows.iter().any(|row| row.contains(&one) && row.contains(&other)), "{one} {other} of {count}");
            }
        }
    }
}
