//! What must hold during and after a history. The model knows the history's steps, and nothing of how hookwright works.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::{
    history::{ChainKind, ConfigMaps, DELETE_TARGET, FOREIGN, Fault, Feature, MOVABLE, RESOURCES, Revision, TENANT},
    obstacle::Obstacle,
    owners::CHAIN_PREFIX,
    site::{JobRun, THEIRS},
    snapshot::{Snapshot, owns_data},
    support::encoded,
    values::{CLEANUP_TARGET, NEIGHBOURS_KEY, POST_CLEANUP_TARGET, TWINS_OBJECT, given_value},
};

/// The promise that a history broke. A shrunk history must break the same one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    DataStays,
    RenderedContentStays,
    PlannedContentIsThere,
    OtherPeoplesContentStays,
    GeneratedValuesStay,
    OnlyWhatWasDroppedIsDeleted,
    UninstallStagesRunOnlyInAnUninstall,
    ReleaseCanBeDeployed,
    ReleaseCanBeRolledBack,
    ReleaseCanBeUninstalled,
    WhatWasDroppedIsRemoved,
}

#[derive(Clone)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "broke {:?}: {}", self.rule, self.detail)
    }
}

pub type Verdict = Result<(), Violation>;

pub fn require(holds: bool, rule: Rule, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(Violation { rule, detail: detail() }) }
}

/// An object's name, and one of its keys.
type Key = (String, String);

/// Whether the release is known to have had the password's Secret.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum HadSecret {
    /// A missing Secret must be generated.
    #[default]
    No,
    /// A revision that adds or drops the Secret has failed somewhere on the way.
    Perhaps,
    /// A missing Secret must not be generated.
    Yes,
}

#[derive(Default)]
pub struct Model {
    pub had_secret: HadSecret,
    /// For each annotation that has been mistyped, its text before and after.
    pub mistypings: BTreeMap<String, (String, String)>,
    /// Whether no run has looked at the given value since a restore erased the record of its author.
    is_given_value_in_doubt: bool,
    /// Each revision that has been tried. Its index is its number.
    pub revisions: Vec<Revision>,
    /// Whether the release has got through `pre` since it was last uninstalled.
    pub has_passed_pre: bool,
    /// Whether a run has recorded the release in the inventory, and that inventory has not gone since.
    pub has_inventory: bool,
    /// The objects that the plan has ever tried to apply. No other object may be pruned.
    ever_planned: BTreeSet<&'static str>,
    /// The objects that hookwright has applied, and has been able to keep track of. These must be pruned.
    tracked: BTreeSet<&'static str>,
    /// The keys that a chart has ever rendered. Helm itself leaves some of them behind after a failure.
    ever_rendered: BTreeSet<Key>,
    /// The keys that existed when a restore erased the record of who had set them.
    unattributed: BTreeSet<Key>,
    /// The keys of the plan whose values a third party has changed.
    edited: BTreeSet<Key>,
    /// The objects that the second release has added to.
    neighbours: BTreeSet<&'static str>,
    /// The `rotation` values that the CA's present key, or an earlier one, was made for.
    rotations: BTreeSet<u8>,
}

fn value<'a>(snapshot: &'a Snapshot, name: &str, key: &str) -> Option<&'a str> {
    Some(snapshot.get(name)?.data.get(key)?)
}

/// What a key of the Secret `db` holds once this revision's given value has been written, in base64.
fn expected_given(revision: &Revision, key: &str) -> Option<String> {
    let given = given_value(revision).filter(|_| revision.features.contains(&Feature::Password))?;
    Some(encoded(if key == "url" { format!("db:{given}") } else { given }))
}

fn planned_objects(revision: &Revision) -> impl Iterator<Item = &'static str> {
    let staged = revision.features.contains(&Feature::StagedSecret).then_some("staged");
    revision
        .plan
        .keys()
        .copied()
        .filter(|name| *name != FOREIGN)
        .chain(staged)
        .chain(revision.resources.iter().copied())
}

/// Whether the Jobs may lack the permission to find out what this custom resource owns.
fn may_have_unreadable_dependents(name: &str, revision: &Revision, snapshot: &Snapshot) -> bool {
    let mut links = snapshot.iter().filter(|(name, _)| name.starts_with(CHAIN_PREFIX));
    let has_other_kinds = links.any(|(_, link)| matches!(link.kind, Some(ChainKind::ConfigMap | ChainKind::Gadget)));
    // An owner of any other kind is at the top of a chain.
    let is_other_owner = |name: &&str| snapshot.get(*name).is_some_and(|owner| owns_data(snapshot, owner));
    // A Tenant may own anything in the cluster, where other histories have their own chains.
    !revision.features.contains(&Feature::ExtraRules)
        && (name == TENANT || has_other_kinds || MOVABLE.iter().any(is_other_owner))
}

impl Model {
    /// Returns the revision's number.
    pub fn add_revision(&mut self, revision: Revision) -> usize {
        self.ever_planned.extend(planned_objects(&revision));
        for (name, data) in &revision.chart {
            self.ever_rendered.extend(data.keys().map(|key| ((*name).into(), (*key).into())));
        }
        self.revisions.push(revision);
        self.revisions.len() - 1
    }

    pub fn note_neighbour(&mut self, names: &BTreeSet<&'static str>) {
        self.neighbours.extend(names);
    }

    pub fn note_lost_inventory(&mut self) {
        self.has_inventory = false;
        self.tracked.clear();
    }

    /// After Helm has tried to deploy the revision, by an upgrade or a rollback.
    pub fn note_attempt(&mut self, revision: &Revision, has_succeeded: bool, snapshot: &Snapshot) {
        let has_password = value(snapshot, "db", "password").is_some();
        self.had_secret = match (revision.features.contains(&Feature::Password), has_succeeded, self.had_secret) {
            (true, _, HadSecret::Yes) => HadSecret::Yes,
            (true, true, _) if has_password => HadSecret::Yes,
            (false, true, _) | (false, _, HadSecret::No) => HadSecret::No,
            _ => HadSecret::Perhaps,
        };
    }

    pub fn note_uninstall(&mut self) {
        self.has_passed_pre = false;
        self.had_secret = HadSecret::No;
    }

    /// Whether hookwright may refuse this revision for this reason.
    pub fn has_obstacle(&self, obstacle: Obstacle, revision: &Revision, snapshot: &Snapshot) -> bool {
        let has = |feature| revision.features.contains(&feature);
        let dropped =
            RESOURCES.into_iter().filter(|name| self.ever_planned.contains(name) && !revision.resources.contains(name));
        match obstacle {
            Obstacle::LostSecret => {
                has(Feature::Password)
                    && self.had_secret != HadSecret::No
                    && value(snapshot, "db", "password").is_none()
            }
            Obstacle::GivenValueOfUnknownOrigin => {
                let is_restored = self.is_restored("db", "smtp");
                let differs = |given: String| value(snapshot, "db", "smtp").is_some_and(|stored| stored != given);
                is_restored && !has(Feature::ReplaceGiven) && expected_given(revision, "smtp").is_some_and(differs)
            }
            Obstacle::MistypedAnnotation => has(Feature::Ca) && !self.mistypings.is_empty(),
            Obstacle::UnreadableOwner => dropped
                .chain(has(Feature::DeleteStage).then_some(DELETE_TARGET))
                .any(|name| snapshot.contains_key(name) && may_have_unreadable_dependents(name, revision, snapshot)),
        }
    }

    fn is_restored(&self, name: &str, key: &str) -> bool {
        self.unattributed.contains(&(name.into(), key.into()))
    }

    pub fn note_restore(&mut self, snapshot: &Snapshot) {
        self.is_given_value_in_doubt |= value(snapshot, "db", "smtp").is_some_and(|given| !given.is_empty());
        for (name, content) in snapshot {
            self.unattributed.extend(content.data.keys().map(|key| (name.clone(), key.clone())));
        }
    }

    /// A key that a third party has edited may be that party's from then on.
    pub fn note_edit(&mut self, name: &str, key: &str) {
        self.edited.insert((name.into(), key.into()));
    }

    /// Judges one run of hookwright by what it removed or changed, and then takes note of that run.
    pub fn judge_job(&mut self, run: &JobRun) -> Verdict {
        let revision = run.number.map(|number| self.revisions[number].clone());
        let is_uninstall = run.events.contains("-delete");
        let account =
            |what: String| format!("{what}, in the {} Job of {}:\n{}", run.events, run.release, run.ended.all());

        for (name, before) in &run.before {
            let is_deleted = run.after.get(name).is_none_or(|after| after.uid != before.uid);
            let target_of = |event| run.events == event && revision.is_some() && self.has_passed_pre;
            match name.as_str() {
                CLEANUP_TARGET | POST_CLEANUP_TARGET => {
                    let is_asked_for = target_of(if name == CLEANUP_TARGET { "pre-delete" } else { "post-delete" });
                    let rule = Rule::UninstallStagesRunOnlyInAnUninstall;
                    require(!is_deleted || is_asked_for, rule, || account(format!("{name} was deleted")))?;
                    continue;
                }
                _ if !is_deleted => {}
                _ if name.starts_with(CHAIN_PREFIX) => {
                    require(
                        !owns_data(&run.before, before) && !before.kind.is_some_and(ChainKind::holds_data),
                        Rule::DataStays,
                        || account(format!("{name} was deleted with its owner")),
                    )?;
                    continue;
                }
                _ => {
                    let (is_allowed, rule) = self.may_delete(name, revision.as_ref(), is_uninstall);
                    require(is_allowed, rule, || account(format!("{name} was deleted")))?;
                }
            }
            for (key, old) in &before.data {
                let new = value(&run.after, name, key);
                if let Some(rule) = self.protection(name, key, run, revision.as_ref()) {
                    let is_repair = rule == Rule::RenderedContentStays && new.is_some();
                    require(new == Some(old) || is_repair, rule, || account(format!("{name} lost its {key}")))?;
                }
            }
        }
        let is_generated =
            value(&run.before, "db", "password").is_none() && value(&run.after, "db", "password").is_some();
        require(!is_generated || self.had_secret != HadSecret::Yes, Rule::GeneratedValuesStay, || {
            account("the lost password was generated again".into())
        })?;
        let Some(revision) = revision else { return Ok(()) };
        self.note_job(run, &revision);
        if run.ended.code == Some(0) && run.events.contains("-upgrade") && !run.events.contains("rollback") {
            self.judge_exit_0(run, &revision).map_err(|it| Violation { detail: account(it.detail), ..it })?;
        }
        Ok(())
    }

    /// After a Job of an install or an upgrade has succeeded, the cluster is as that Job's part of the plan says.
    fn judge_exit_0(&self, run: &JobRun, revision: &Revision) -> Verdict {
        let (has, after) = (|feature| revision.features.contains(&feature), &run.after);
        if run.events.contains("pre-") {
            let passwords =
                ["password", "id", "file", "token", "url", "hash"].map(|key| (Feature::Password, "db", key));
            for (feature, name, key) in passwords.into_iter().chain([(Feature::Ca, "ca", "tls.key")]) {
                let is_there = !has(feature) || value(after, name, key).is_some();
                require(is_there, Rule::PlannedContentIsThere, || format!("{name} lacks {key}"))?;
            }
            // While the Secret leaves a chart, Helm would undo a change in `pre`.
            if self.revisions.iter().any(|revision| revision.is_plain) {
                return Ok(());
            }
            let is_revoked = revision.given == 0 && has(Feature::Password) && !self.is_restored("db", "smtp");
            let is_gone = !is_revoked || value(after, "db", "smtp").is_none_or(str::is_empty);
            require(is_gone, Rule::WhatWasDroppedIsRemoved, || "db still has a given value that was removed".into())?;
            return Self::judge_given_values(revision, after);
        }
        Self::judge_applied(revision, after)?;
        let rule = Rule::WhatWasDroppedIsRemoved;
        require(
            !has(Feature::DeleteStage) || after.get(DELETE_TARGET).is_none_or(|target| owns_data(after, target)),
            rule,
            || format!("{DELETE_TARGET} is still there"),
        )?;
        let planned: BTreeSet<_> = planned_objects(revision).collect();
        for name in self.tracked.iter().filter(|name| !planned.contains(*name) && !revision.chart.contains_key(*name)) {
            let is_settled = !after.contains_key(*name) || self.must_be_kept(name, after);
            require(is_settled, rule, || format!("{name} has left the plan, and is still {:?}", after[*name]))?;
        }
        Ok(())
    }

    /// Whether a Job of this revision may delete the object, and the rule that says so.
    fn may_delete(&self, name: &str, revision: Option<&Revision>, is_uninstall: bool) -> (bool, Rule) {
        let Some(revision) = revision else {
            let is_twins = name == TWINS_OBJECT && is_uninstall;
            return (name == "db" || self.neighbours.contains(name) || is_twins, Rule::OnlyWhatWasDroppedIsDeleted);
        };
        if name == DELETE_TARGET {
            return (revision.features.contains(&Feature::DeleteStage), Rule::OnlyWhatWasDroppedIsDeleted);
        }
        // Helm is about to delete what the chart renders, so in an uninstall that loses nothing.
        if revision.chart.contains_key(name) && !is_uninstall {
            return (false, Rule::RenderedContentStays);
        }
        let is_dropped = is_uninstall || planned_objects(revision).all(|planned| planned != name);
        (self.ever_planned.contains(name) && is_dropped, Rule::OnlyWhatWasDroppedIsDeleted)
    }

    /// The rule that forbids this run to remove or change the key, if there is one.
    fn protection(&self, name: &str, key: &str, run: &JobRun, revision: Option<&Revision>) -> Option<Rule> {
        let may_rotate = revision.is_some_and(|revision| !self.rotations.contains(&revision.rotation));
        let is_rendered = revision.is_some_and(|it| it.chart.get(name).is_some_and(|data| data.contains_key(key)));
        match (name, key) {
            ("db", "password" | "id" | "file" | "hash") => Some(Rule::GeneratedValuesStay),
            ("db", "smtp")
                if self.is_given_value_in_doubt
                    && revision.is_none_or(|revision| !revision.features.contains(&Feature::ReplaceGiven)) =>
            {
                Some(Rule::GeneratedValuesStay)
            }
            // These may change only to the value that the Job's own revision gives, and never to a generated one.
            ("db", "smtp" | "token" | "url") => {
                let given = revision.and_then(|revision| expected_given(revision, key));
                let is_revoked = key == "smtp" && revision.is_some();
                let wanted = given.as_deref().or(is_revoked.then_some(""));
                (wanted != value(&run.after, name, key)).then_some(Rule::GeneratedValuesStay)
            }
            ("ca", "tls.key") if !may_rotate && !run.before[name].data.keys().any(|key| key.contains("next")) => {
                Some(Rule::GeneratedValuesStay)
            }
            ("ca", _) => None,
            _ if key.starts_with(THEIRS) => Some(Rule::OtherPeoplesContentStays),
            // Each release has only its own keys to remove.
            _ if (key == NEIGHBOURS_KEY) != (run.release == "neighbour") => Some(Rule::OtherPeoplesContentStays),
            _ if is_rendered && !run.events.contains("-delete") => Some(Rule::RenderedContentStays),
            _ => None,
        }
    }

    fn note_job(&mut self, run: &JobRun, revision: &Revision) {
        let has_succeeded = run.ended.code == Some(0);
        if run.after.get("ca") != run.before.get("ca") && revision.features.contains(&Feature::Ca) {
            self.rotations.insert(revision.rotation);
        }
        if run.events.contains("post-") && !run.events.contains("-delete") && has_succeeded {
            self.tracked.extend(planned_objects(revision));
            self.has_inventory |= !revision.plan.is_empty();
        }
        // A run that finds the value which it would give may take it for its own.
        if expected_given(revision, "smtp").as_deref() == value(&run.after, "db", "smtp") {
            self.is_given_value_in_doubt = false;
        }
        if run.events == "pre-delete" {
            self.note_lost_inventory();
        }
        self.tracked.retain(|name| run.after.contains_key(*name));
    }

    fn judge_config_maps(config_maps: &ConfigMaps, after: &Snapshot, rule: Rule) -> Verdict {
        for (name, data) in config_maps {
            let has = |(key, wanted): (&&str, &u8)| value(after, name, key) == Some(&wanted.to_string());
            let is_there = after.contains_key(*name) && data.iter().all(has);
            require(is_there, rule, || format!("{name} should have {data:?}, and is {:?}", after.get(*name)))?;
        }
        Ok(())
    }

    fn judge_given_values(revision: &Revision, after: &Snapshot) -> Verdict {
        for key in ["smtp", "token", "url"] {
            let is_given = expected_given(revision, key).is_none_or(|given| value(after, "db", key) == Some(&given));
            require(is_given, Rule::PlannedContentIsThere, || {
                format!("db lacks the given {key}: {:?}", after.get("db"))
            })?;
        }
        Ok(())
    }

    fn judge_applied(revision: &Revision, after: &Snapshot) -> Verdict {
        let rule = Rule::PlannedContentIsThere;
        Self::judge_config_maps(&revision.plan, after, rule)?;
        for name in planned_objects(revision) {
            require(after.contains_key(name), rule, || format!("{name} does not exist"))?;
        }
        for entry in &revision.pull_secrets {
            require(value(after, "team", entry).is_some(), rule, || format!("team lacks {entry}"))?;
        }
        Ok(())
    }

    /// After Helm has reported that it deployed the revision. A rollback keeps the values that an upgrade would stop for.
    pub fn judge_success(&self, revision: &Revision, before: &Snapshot, after: &Snapshot) -> Verdict {
        Self::judge_config_maps(&revision.chart, after, Rule::RenderedContentStays)?;
        Self::judge_applied(revision, after)?;
        let obstacles = [Obstacle::LostSecret, Obstacle::GivenValueOfUnknownOrigin];
        if !obstacles.into_iter().any(|obstacle| self.has_obstacle(obstacle, revision, after)) {
            Self::judge_given_values(revision, after)?;
        }
        for name in revision.plan.keys().filter(|name| before.contains_key(**name)) {
            let is_the_same = before[*name].uid == after[*name].uid;
            require(is_the_same, Rule::OnlyWhatWasDroppedIsDeleted, || {
                format!("{name} was deleted and created again")
            })?;
        }
        Ok(())
    }

    /// Whether the object has content that hookwright must not destroy, or cannot attribute to the release.
    fn must_be_kept(&self, name: &str, snapshot: &Snapshot) -> bool {
        let is_of_unknown_origin = |key: &String| {
            let key = (name.to_owned(), key.clone());
            self.edited.contains(&key) || self.unattributed.contains(&key) && self.ever_rendered.contains(&key)
        };
        self.neighbours.contains(name)
            || owns_data(snapshot, &snapshot[name])
            || snapshot[name].data.keys().any(|key| key.starts_with(THEIRS) || is_of_unknown_origin(key))
    }

    /// After two good upgrades, the release is as a fresh install would be, apart from what must be kept.
    pub fn judge_convergence(&self, revision: &Revision, snapshot: &Snapshot) -> Verdict {
        let rule = Rule::WhatWasDroppedIsRemoved;
        let no_keys = BTreeMap::new();
        for (name, data) in revision.plan.iter().filter(|(name, _)| MOVABLE.contains(name)) {
            let rendered = revision.chart.get(name);
            for key in snapshot[*name].data.keys() {
                let is_wanted = data.contains_key(&**key) || rendered.unwrap_or(&no_keys).contains_key(&**key);
                let is_others = key.starts_with(THEIRS) || key == NEIGHBOURS_KEY;
                let key = ((*name).to_owned(), key.clone());
                let is_shared = rendered.is_some() || self.neighbours.contains(name);
                let is_excused = self.unattributed.contains(&key)
                    || self.edited.contains(&key)
                    || is_shared && self.ever_rendered.contains(&key);
                require(is_wanted || is_others || is_excused, rule, || {
                    format!("{key:?} has left the plan, and is still there")
                })?;
            }
        }
        for entry in snapshot["team"].data.keys().filter(|_| !revision.pull_secrets.is_empty()) {
            let is_wanted = entry.starts_with(THEIRS) || revision.pull_secrets.contains(&**entry);
            require(is_wanted, rule, || format!("team still has the entry {entry}"))?;
        }
        Ok(())
    }

    /// After the uninstall of a release whose revision was deployed.
    pub fn judge_removal(&self, revision: &Revision, before: &Snapshot, snapshot: &Snapshot) -> Verdict {
        let has = |feature| revision.features.contains(&feature);
        let mut doomed = Vec::new();
        if has(Feature::Cleanup) {
            doomed.extend(
                planned_objects(revision)
                    .filter(|name| snapshot.contains_key(*name) && !self.must_be_kept(name, snapshot))
                    .filter(|name| before.get(*name).is_some_and(|owner| !owns_data(before, owner))),
            );
            doomed.retain(|name| !RESOURCES.contains(name) || !may_have_unreadable_dependents(name, revision, before));
            doomed.extend(has(Feature::CleanupStage).then_some(CLEANUP_TARGET));
        }
        doomed.extend(has(Feature::PostCleanupStage).then_some(POST_CLEANUP_TARGET));
        doomed.retain(|name| snapshot.contains_key(*name));
        require(doomed.is_empty(), Rule::WhatWasDroppedIsRemoved, || format!("the uninstall left {doomed:?}"))
    }

    /// Whether Helm gets as far as its own objects with this revision.
    pub fn passes_pre(revision: &Revision) -> bool {
        revision.fault != Some(Fault::Pre) && !revision.is_plain
    }
}
