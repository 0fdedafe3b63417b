//! Carries out a history step by step, and shows the model all that happens.

use crate::{
    chart::Content,
    helms_part::{self, HelmsPart, is_all_moved},
    history::{Fault, Feature, Flag, History, Hooks, Layout, Revision, Step},
    model::{HadSecret, Model, Rule, Verdict, Violation, require},
    obstacle::Obstacle,
    owners,
    site::{JobRun, Site, THEIRS},
    snapshot::Snapshot,
    support::{Value, helm::Helm, json, process::Ended, text},
    values,
};

/// Returns a word for each thing that happened, for the tally that shows what the histories cover.
pub fn play(history: &History) -> Result<Vec<&'static str>, Violation> {
    let mut player = Player {
        site: Site::new(history),
        model: Model::default(),
        helms_part: HelmsPart::default(),
        events: Vec::new(),
        log: String::new(),
        backup: None,
    };
    let steps = history.steps.iter().enumerate().try_for_each(|(index, step)| {
        player.log = format!("{}step {}: {step:?}\n", player.log, index + 1);
        player.step(step)
    });
    match steps.and_then(|()| player.finish(&history.last)) {
        Ok(()) => Ok(player.events),
        Err(violation) if std::env::var_os("E2E_HISTORY_LOG").is_some() => {
            Err(Violation { detail: format!("{}\n{}", violation.detail, player.log), ..violation })
        }
        Err(violation) => Err(violation),
    }
}

struct Player {
    site: Site,
    model: Model,
    helms_part: HelmsPart,
    events: Vec<&'static str>,
    /// The output of Helm and of each Job so far.
    log: String,
    /// The password's Secret as it was when it was lost, if the history has a backup.
    backup: Option<Value>,
}

impl Player {
    fn step(&mut self, step: &Step) -> Verdict {
        self.site.create_targets();
        let world = &self.site.world;
        match step {
            Step::Deploy(revision, flag) => return self.deploy(revision, *flag).map(drop),
            Step::Rollback(distance, hooks) => return self.rollback(*distance, *hooks),
            Step::Uninstall { keeps_history, hooks } => return self.uninstall(*keeps_history, *hooks),
            Step::DeployNeighbour(names) => {
                self.model.note_neighbour(names);
                self.events.push("a second release shared objects");
                let arguments = format!("upgrade --install neighbour {}", self.force_conflicts());
                let (ended, _) = self.helm(&arguments, Some(&values::of_neighbour(names)))?;
                return require(ended.code == Some(0), Rule::ReleaseCanBeDeployed, || ended.all());
            }
            Step::UninstallNeighbour => return self.uninstall_another("neighbour"),
            Step::TryNamesake if self.model.has_inventory => {
                self.events.push("a second release had the same plan name");
                self.helm("install namesake", Some(&values::with_uninstall_stages(Some("app"))))?;
                return self.uninstall_another("namesake");
            }
            Step::ApplyRendering { is_server_side } => return self.apply_rendering(*is_server_side),
            Step::AddKey(name) if world.has(&format!("configmaps/{name}")) => {
                world.patch(&format!("configmaps/{name}"), &format!("data: {{{THEIRS}-added: '1'}}"));
            }
            Step::AddListEntry => {
                let mut entries =
                    world.get("serviceaccounts/team")["imagePullSecrets"].as_array().cloned().unwrap_or_default();
                entries.push(json!({"name": format!("{THEIRS}-{}", self.events.len())}));
                world.patch("serviceaccounts/team", &json!({"imagePullSecrets": entries}).to_string());
            }
            Step::ChangeValues(name) => {
                // Only the keys that the release still has are edited, so that its next run repairs the edit.
                for key in self.keys_in_use(name) {
                    world.patch(&format!("configmaps/{name}"), &format!("data: {{'{key}': drifted}}"));
                    self.model.note_edit(name, key);
                }
            }
            Step::Delete(name) => world.delete(&format!("configmaps/{name}")),
            Step::DeleteOtherNamespace => self.site.delete_other_namespace(),
            Step::MistypeAnnotations { in_a_key } => self.mistype_annotations(*in_a_key),
            Step::AttachData { owner, chain } => {
                // Taking a snapshot waits for the garbage collector, which may be about to delete the owner.
                self.site.snapshot();
                if owners::attach(world, owner, chain, self.events.len()) {
                    self.events.push("an object came to own data");
                }
            }
            Step::LoseSecret { has_backup } => {
                let secret = world.get("secrets/db");
                if secret["data"]["password"].is_string() {
                    world.delete("secrets/db");
                    self.backup = has_backup.then_some(secret);
                    self.events.push("the Secret was lost");
                }
            }
            Step::LoseInventory => {
                world.delete(self.site.layout.inventory());
                self.model.note_lost_inventory();
                self.events.push("the inventory was lost");
            }
            Step::Restore { manager } => {
                self.site.restore(*manager);
                self.model.note_restore(&self.site.snapshot());
                self.events.push("a backup was restored");
            }
            Step::TryNamesake | Step::AddKey(_) => {}
        }
        self.events.push("a third party acted");
        Ok(())
    }

    fn keys_in_use(&self, name: &str) -> Vec<&'static str> {
        let Some(record) = self.site.records().pop() else { return Vec::new() };
        let (revision, snapshot) = (&self.model.revisions[record.number], self.site.snapshot());
        let keys = revision.plan.get(name).into_iter().flat_map(|data| data.keys().copied());
        keys.filter(|key| snapshot.get(name).is_some_and(|live| live.data.contains_key(*key))).collect()
    }

    /// Runs Helm, and has the model judge each Job.
    fn helm(&mut self, arguments: &str, content: Option<&Content>) -> Result<(Ended, Vec<JobRun>), Violation> {
        let chart = content.map(|content| self.site.layout.write(&self.site.world, content));
        let (ended, runs) = self.site.helm(&format!("{arguments} {}", chart.unwrap_or_default()));
        self.judge(&runs)?;
        self.log = format!("{}helm {arguments}: {:?} {}\n", self.log, ended.code, ended.stderr);
        Ok((ended, runs))
    }

    fn judge(&mut self, runs: &[JobRun]) -> Verdict {
        for run in runs {
            self.log = format!("{}[{}] {}", self.log, run.events, run.ended.all());
            self.model.judge_job(run)?;
            if run.before.keys().any(|name| !run.after.contains_key(name)) {
                self.events.push("hookwright deleted an object");
            }
            if run.ended.all().contains("not deleted: it owns") {
                self.events.push("an owner of data was spared");
            }
        }
        Ok(())
    }

    /// Returns the revision as it was deployed.
    fn deploy(&mut self, revision: &Revision, flag: Flag) -> Result<Revision, Violation> {
        let mut revision = revision.clone();
        if !self.site.world.has("namespaces/$NS-other") {
            revision.features.remove(&Feature::OtherNamespace);
        }
        if self.site.layout == Layout::Direct {
            revision.features.remove(&Feature::Twin);
        }
        self.leave_pending_state();
        let status = self.site.records().pop().map(|record| record.status);
        let last = self.site.records().pop().filter(|record| record.status == "deployed");
        let follows_plain = last.as_ref().is_some_and(|record| self.model.revisions[record.number].is_plain);
        let is_all_moved = last
            .is_some_and(|record| is_all_moved(&self.model.revisions[record.number], &revision, &self.site.snapshot()));
        let command = match (flag, status.as_deref()) {
            (Flag::Replace, Some("failed" | "uninstalled")) => "install --replace",
            _ => "upgrade --install",
        };
        let flags = match (self.site.helm, flag) {
            (Helm::V3, Flag::Atomic) => "--atomic",
            (Helm::V3, Flag::Force) => "--force",
            (Helm::V3, _) => "",
            (Helm::V4, Flag::Force) => "--force-replace --server-side=false",
            (Helm::V4, Flag::Atomic) => "--server-side=true --force-conflicts --rollback-on-failure",
            (Helm::V4, _) => "--server-side=true --force-conflicts",
        };
        let (hooks, more_flags) = match flag {
            Flag::NoHooks => (Hooks::Skip, "--no-hooks"),
            Flag::ReuseValues => (Hooks::Run, "--reuse-values"),
            _ => (Hooks::Run, ""),
        };
        self.events.push(match (status.as_deref(), revision.fault) {
            (_, Some(_)) if flag == Flag::Atomic => "a deploy failed under --atomic",
            (_, Some(_)) => "a deploy failed",
            _ if flag == Flag::Force => "a deploy used --force",
            _ if flag == Flag::NoHooks => "a deploy used --no-hooks",
            _ if flag == Flag::ReuseValues => "a deploy used --reuse-values",
            _ if revision.is_plain => "a chart without hookwright was installed",
            (None, _) => "an install succeeded",
            (Some("uninstalled"), _) => "an install followed --keep-history",
            _ => "an upgrade succeeded",
        });

        let (number, before) = (self.model.add_revision(revision.clone()), self.site.snapshot());
        self.model.has_passed_pre |= Model::passes_pre(&revision);
        // The manual asks for --take-ownership and --force-conflicts where a chart takes an object back from a plan.
        let arguments = format!("{command} app --take-ownership {flags} {more_flags}");
        let mut content = values::of(&revision, number);
        if flag == Flag::ReuseValues && revision.features.contains(&Feature::Cleanup) {
            // Only another value replaces a `false` that is reused.
            content.values["jobs"]["cleanup"]["enabled"] = true.into();
        }
        let (ended, runs) = self.helm(&arguments, Some(&content))?;
        let after = self.site.snapshot();
        self.model.note_attempt(&revision, ended.code == Some(0) && hooks == Hooks::Run, &after);
        if flag != Flag::Atomic {
            self.helms_part.judge(&revision, &before, &after)?;
        }
        self.helms_part.note(&revision, hooks, ended.code == Some(0));
        if revision.fault.is_none() {
            // An early Job is no hook, and may run after the hook that has failed.
            let last_hook = runs.iter().rfind(|run| !run.events.is_empty());
            let refusal = last_hook.filter(|run| run.ended.code == Some(3));
            if let Some(obstacle) = refusal.and_then(|run| Obstacle::named_in(&run.ended.all()))
                && self.model.has_obstacle(obstacle, &revision, &after)
            {
                self.events.push(obstacle.event());
                self.remedy(obstacle, &mut revision, &after);
                return self.deploy(&revision, flag);
            }
            require(ended.code == Some(0), Rule::ReleaseCanBeDeployed, || account(&ended, &runs))?;
            if hooks == Hooks::Run {
                self.model.judge_success(&revision, &before, &after)?;
                helms_part::judge_twin(&revision, &after)?;
            }
        } else if flag == Flag::Atomic && follows_plain {
            let is_restored = ended.stderr.contains("has been rolled back");
            require(is_restored || !is_all_moved, Rule::ReleaseCanBeRolledBack, || account(&ended, &runs))?;
            self.model.note_attempt(&Revision::default(), is_restored, &after);
        } else if flag == Flag::Atomic && matches!(status.as_deref(), None | Some("uninstalled")) {
            let is_gone = ended.stderr.contains("has been uninstalled");
            require(is_gone, Rule::ReleaseCanBeUninstalled, || account(&ended, &runs))?;
            self.model.note_uninstall();
        } else if runs.iter().any(|run| run.events.contains("rollback")) {
            let restored = self.model.revisions[self.site.records().pop().unwrap().number].clone();
            self.model.has_passed_pre = true;
            self.model.note_attempt(&restored, false, &after);
            if revision.fault == Some(Fault::Pre) && ended.stderr.contains("has been rolled back") {
                self.model.judge_success(&restored, &before, &after)?;
            }
        }
        Ok(revision)
    }

    /// Does what the refusal advises. Afterwards the model no longer accepts that obstacle.
    fn remedy(&mut self, obstacle: Obstacle, revision: &mut Revision, snapshot: &Snapshot) {
        let world = &self.site.world;
        match obstacle {
            Obstacle::LostSecret => {
                if let Some(backup) = &self.backup {
                    self.site.restore_object("secrets", backup, Some("velero"));
                    let mut restored = self.site.snapshot();
                    restored.retain(|name, _| name == "db");
                    return self.model.note_restore(&restored);
                }
                // The second release may have created the Secret again, with only its own key.
                let command = if snapshot.contains_key("db") {
                    "annotate secret db hookwright/keys=password"
                } else {
                    "create secret generic db"
                };
                world.kubectl(command, "").ok();
                self.model.had_secret = HadSecret::No;
            }
            Obstacle::MistypedAnnotation => {
                for (key, (original, _)) in std::mem::take(&mut self.model.mistypings) {
                    world.patch("secrets/ca", &json!({"metadata": {"annotations": {key: original}}}).to_string());
                }
            }
            Obstacle::GivenValueOfUnknownOrigin => revision.features.extend([Feature::ReplaceGiven]),
            Obstacle::UnreadableOwner => revision.features.extend([Feature::ExtraRules]),
        }
    }

    /// A restore drops `managedFields`. Helm 4 then conflicts with "before-first-apply" on every object that it
    /// changes, in any chart, unless it is forced.
    fn force_conflicts(&self) -> &'static str {
        if self.site.helm == Helm::V4 { "--server-side=true --force-conflicts" } else { "" }
    }

    /// Helm refuses to upgrade after a rollback that failed in a hook. This is the manual's way out.
    fn leave_pending_state(&mut self) {
        while let Some(record) = self.site.records().pop().filter(|record| record.status == "pending-rollback") {
            self.site.world.delete(&format!("secrets/sh.helm.release.v1.app.v{}", record.version));
            self.events.push("a pending rollback was cleared");
        }
    }

    fn rollback(&mut self, distance: usize, hooks: Hooks) -> Verdict {
        let records = self.site.records();
        let Some(target) = records.get(records.len().saturating_sub(distance + 1)) else { return Ok(()) };
        let (revision, before) = (self.model.revisions[target.number].clone(), self.site.snapshot());
        let flags = self.force_conflicts();
        let (ended, runs) = self.helm(&format!("rollback app {} {flags} {}", target.version, hooks.flag()), None)?;
        // A hook that could not be created is the only way for a rollback to end before Helm's own apply.
        self.model.has_passed_pre |= !ended.stderr.contains("Hook pre-rollback");
        let after = self.site.snapshot();
        self.model.note_attempt(&revision, ended.code == Some(0) && hooks == Hooks::Run, &after);
        self.helms_part.note(&revision, hooks, false);
        if let [first, second] = &records[..]
            && revision.is_plain
            && second.status == "deployed"
            && is_all_moved(&self.model.revisions[first.number], &self.model.revisions[second.number], &before)
        {
            require(ended.code == Some(0), Rule::ReleaseCanBeRolledBack, || account(&ended, &runs))?;
            self.events.push("a conversion was rolled back");
        }
        // Helm fails some rollbacks for reasons of its own, such as an object that has moved between chart and plan.
        let is_sound = revision.fault.is_some() || runs.iter().all(|run| run.ended.code == Some(0));
        require(is_sound, Rule::ReleaseCanBeDeployed, || account(&ended, &runs))?;
        if ended.code != Some(0) {
            self.events.push("a rollback failed");
            return Ok(());
        }
        self.events.push("a rollback succeeded");
        if hooks == Hooks::Skip { Ok(()) } else { self.model.judge_success(&revision, &before, &after) }
    }

    fn uninstall(&mut self, keeps_history: bool, hooks: Hooks) -> Verdict {
        if self.site.records().pop().is_none_or(|record| record.status == "uninstalled") {
            return Ok(());
        }
        let history = if keeps_history { "--keep-history" } else { "" };
        let (ended, runs) = self.helm(&format!("uninstall app {history} {}", hooks.flag()), None)?;
        self.model.note_uninstall();
        self.events.push("an uninstall succeeded");
        require(ended.code == Some(0), Rule::ReleaseCanBeUninstalled, || account(&ended, &runs))
    }

    fn uninstall_another(&mut self, release: &str) -> Verdict {
        let (ended, runs) = self.helm(&format!("uninstall {release} --ignore-not-found"), None)?;
        require(ended.code == Some(0), Rule::ReleaseCanBeUninstalled, || account(&ended, &runs))
    }

    fn apply_rendering(&mut self, is_server_side: bool) -> Verdict {
        let arguments = if is_server_side { "template plain --dry-run=server" } else { "template plain" };
        let rendering = self.helm(arguments, Some(&values::with_uninstall_stages(None)))?.0.ok().stdout;
        self.site.world.kubectl("apply -f -", &rendering).ok();
        self.events.push("a rendering was applied with kubectl");
        let runs = self.site.run_jobs();
        self.site.world.kubectl("delete --ignore-not-found --wait=false -f -", &rendering).ok();
        self.judge(&runs)
    }

    fn mistype_annotations(&mut self, in_a_key: bool) {
        let secret = self.site.world.get("secrets/ca");
        for (key, value) in secret["metadata"]["annotations"].as_object().into_iter().flatten() {
            let is_mistyped = self.model.mistypings.get(key).is_some_and(|(_, mistyped)| value == mistyped);
            if key.starts_with("hookwright/") && text(value).starts_with('{') && !is_mistyped {
                let mistyped =
                    if in_a_key { text(value).replace("s\":", "\":") } else { text(value).replacen(',', ";", 1) };
                self.site.world.patch("secrets/ca", &json!({"metadata": {"annotations": {key: mistyped}}}).to_string());
                self.model.mistypings.insert(key.clone(), (text(value).into(), mistyped));
                self.events.push("an annotation was mistyped");
            }
        }
    }

    /// From wherever the history has led, the release can be deployed, converges, and can be uninstalled.
    fn finish(&mut self, revision: &Revision) -> Verdict {
        self.log = format!("{}at the end: {revision:?}\n", self.log);
        self.site.create_targets();
        let revision = self.deploy(revision, Flag::None)?;
        let revision = self.deploy(&revision, Flag::None)?;
        let before = self.site.snapshot();
        self.model.judge_convergence(&revision, &before)?;
        self.uninstall(false, Hooks::Run)?;
        self.model.judge_removal(&revision, &before, &self.site.snapshot())
    }
}

/// Helm's error, and the log of each Job that failed.
fn account(helm: &Ended, runs: &[JobRun]) -> String {
    let failed = runs.iter().filter(|run| run.ended.code != Some(0));
    failed.fold(helm.stderr.clone(), |account, run| account + &run.ended.all())
}
