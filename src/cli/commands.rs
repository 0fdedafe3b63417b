//! What each command does.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use clap::CommandFactory;
use serde_json::json;

use super::{
    args::{
        Cli, Command, InitArgs, PlanArgs, PlanOfReleaseArgs, ProveArgs, RbacArgs, RbacPhase, RenewArgs, RotateArgs,
        RunArgs, StatusArgs,
    },
    day_two,
    given::{self, Accepts, Input, WithoutPlan},
    session::{Session, run_blocking},
    uninstall,
    validate::validate,
};
use crate::{
    cluster::{Mode, RetryPolicy},
    failure::{Class, Failure, Result, joined},
    flow,
    k8s::{KindQuery, Namespace, Resource},
    k8s::{ObjectRef, kinds},
    plan::{
        self, OnUnsafe, Operation, Plan, ReleaseArgs, Wait,
        footprint::{Phase, release_table},
    },
    rbac::{self, Roles},
    report::{colour::Palette, output},
    run::Run,
    status::{self, Checks, Status, Subjects},
    steps::{
        certificates::{self, Rotation, certgen},
        wait,
    },
    stored::last_run::{self, RunLog},
    warning::Warning,
    workstation,
};

impl Session<'_> {
    pub async fn execute(&self, command: Command) -> Result<()> {
        let namespace = self.common.namespace.clone();
        match command {
            Command::Run(arguments) => self.run(arguments, Mode::Persist).await?,
            Command::Diff(arguments) => self.run(arguments, Mode::Preview).await?,
            Command::Renew(arguments) => self.renew(arguments).await?,
            Command::Early(arguments) => {
                self.begin_recording(&[Phase::Post]).await;
                self.early(arguments).await?;
            }
            Command::Reinject(arguments) => {
                certificates::reinject(self.connect_without_plan(Mode::Persist).await?.0, arguments).await?;
            }
            Command::Rotate(arguments) => self.rotate(arguments).await?,
            Command::Cleanup(arguments) => self.cleanup(arguments).await?,
            Command::Wait { targets } => self.wait(&targets).await?,
            Command::Create(arguments) => {
                let (run, namespace) = self.connect_without_plan(Mode::Persist).await?;
                certgen::create(run, arguments, &namespace).await?;
            }
            Command::Patch(arguments) => {
                let (run, namespace) = self.connect_without_plan(Mode::Persist).await?;
                certgen::patch(run, arguments, &namespace).await?;
            }
            Command::Rbac(arguments) => self.rbac(arguments).await?,
            Command::Validate(arguments) => {
                let given =
                    self.load(arguments, WithoutPlan::Fail, Accepts::PlanOrChart, namespace.unwrap_or_default());
                let given = given.await?;
                self.answer(move || validate(&given)).await?;
            }
            Command::Init(InitArgs { chart, values, write }) => {
                self.progress.enter("init");
                self.answer(move || workstation::init(&chart, &values, namespace.as_ref(), write)).await?;
            }
            Command::Prove(ProveArgs { old, new, values, skip, retired }) => {
                self.progress.enter("prove");
                let work = move || workstation::prove([&old, &new], &values, [&skip, &retired], namespace.as_ref());
                let (answer, differs) = run_blocking(work).await?;
                self.print(&answer.text, &answer.json);
                self.needs_attention.set(differs);
            }
            Command::Status(arguments) => self.status(arguments).await?,
            Command::Crds(arguments) => {
                let mut given =
                    self.load(arguments, WithoutPlan::EmbeddedCrds, Accepts::PlanOrChart, Namespace::default()).await?;
                let crds = given.plans().into_iter().flat_map(|plan| plan.definitions());
                self.print_manifests(crds.map(|crd| crd.body.value()));
            }
            Command::Completion { shell } => output::print(&workstation::completion(shell, Cli::command())?),
            Command::Version => {
                let version = env!("CARGO_PKG_VERSION");
                let commit = Some(env!("HOOKWRIGHT_COMMIT")).filter(|commit| !commit.is_empty());
                let text = format!("hookwright {version}\ncommit {}\n", commit.unwrap_or("unknown"));
                self.print(&text, &json!({"version": version, "commit": commit}));
            }
            Command::Schema => output::print_json(&plan::json_schema()),
        }
        Ok(())
    }

    async fn renew(&self, RenewArgs { plan, all_namespaces, check, dry_run }: RenewArgs) -> Result<()> {
        let mode = self.mode_for(dry_run);
        if all_namespaces || !Input::is_any(plan.file.as_deref()) {
            let (run, namespace) = self.connect_without_plan(mode).await?;
            return day_two::renew_installed(run, (!all_namespaces).then_some(&namespace), check).await;
        }
        if !dry_run {
            self.begin_recording(&[Phase::Renew]).await;
        }
        let (mut plan, run) = self.prepare_renewal(plan, mode).await?;
        self.run_plan(run, &mut plan, &[Phase::Renew]).await?;
        if check { day_two::check(run, &plan).await } else { Ok(()) }
    }

    async fn rotate(&self, RotateArgs { secret, plan, drop_old, dry_run }: RotateArgs) -> Result<()> {
        let mode = self.mode_for(dry_run);
        if !Input::is_any(plan.file.as_deref()) {
            let (run, namespace) = self.connect_without_plan(mode).await?;
            return day_two::rotate_installed(run, ObjectRef::new(kinds::SECRET, &namespace, secret), drop_old).await;
        }
        let (plan, run) = self.prepare_renewal(plan, mode).await?;
        let secret =
            ObjectRef::new(kinds::SECRET, self.common.namespace.as_ref().unwrap_or(&plan.scope.namespace), secret);
        let leaked_root = drop_old.then(|| plan.root_of(&secret).unwrap_or(&secret).clone());
        flow::rotate(run, &mut [plan], &Rotation { secret, leaked_root }).await
    }

    /// Loads the plan and connects. A copy of an installed plan need not have the files that it names beside it.
    async fn prepare_renewal(&self, arguments: PlanArgs, mode: Mode) -> Result<(Plan, &Run)> {
        let config = self.config().await;
        let namespace = self.namespace(config.as_ref().ok());
        self.progress.enter("plan");
        let digests = self.common.digests.clone();
        let home = namespace.clone();
        let (plan, text) = run_blocking(move || given::plan_and_text(&arguments, &digests, home)).await?;
        let (plan, config) = match (plan, config) {
            (Ok(plan), config) => {
                let config = (!plan.footprint.uses.is_empty()).then_some(config).transpose()?;
                (plan, config)
            }
            (Err(failure), Ok(config)) if text.starts_with('{') => {
                let run = self.open(Some(config.clone()), Mode::Preview).await?;
                (
                    day_two::reviewed_plan(&run, &namespace, &text).await.unwrap_or_default().ok_or(failure)?,
                    Some(config),
                )
            }
            (Err(failure), _) => return Err(failure),
        };
        let run = self.connect(config, plan.scope.namespace.clone(), mode).await?;
        Ok((plan, run))
    }

    async fn run(&self, arguments: RunArgs, mode: Mode) -> Result<()> {
        if mode == Mode::Persist {
            self.begin_recording(arguments.phase.phases()).await;
        }
        let prepared = self.prepare(arguments.plan, WithoutPlan::EmbeddedCrds, mode);
        let Some((mut given, run)) = self.attach_release(&arguments.release, prepared).await? else { return Ok(()) };
        for plan in given.plans() {
            plan.crd_policy.on_unsafe = arguments.on_unsafe.unwrap_or(plan.crd_policy.on_unsafe);
            if self.is_repeated(run, plan).await {
                plan.operation = Operation::Rollback;
                plan.crd_policy.on_unsafe = OnUnsafe::Keep;
            } else if arguments.rollback {
                plan.operation = Operation::Rollback;
            }
        }
        let result = self.run_input(run, &mut given, arguments.phase.phases()).await;
        if let (Ok(()), Some(record), Some(revision)) = (&result, self.chart_record(), arguments.release.once_in) {
            record.finish_revision(&run.cluster, revision).await;
        }
        for (object, note) in run.cluster.take_preview_notes() {
            run.report.explain(&object, note);
        }
        result
    }

    async fn status(&self, arguments: StatusArgs) -> Result<()> {
        let StatusArgs { plan, all_namespaces, expires_within, probe, matching } = arguments;
        let sought = matching.as_deref().map(status::Sought::read).transpose()?;
        let config = self.config().await;
        let namespace = self.namespace(config.as_ref().ok());
        let mut subjects = None;
        let mut run_log = None;
        if !all_namespaces && Input::is_any(plan.file.as_deref()) {
            let mut given = self.load(plan, WithoutPlan::Fail, Accepts::PlanOrChart, namespace.clone()).await?;
            run_log = match &given {
                Input::Plan(plan) => {
                    RunLog::in_events(plan).map(|own| (plan.scope.namespace.clone(), Some(own.config_map.name)))
                }
                Input::Chart(chart) => Some((chart.namespace().clone(), None)),
            };
            subjects = Some(Subjects::of(given.plans().into_iter().map(|plan| &*plan)));
        }
        // `status` uses a preview of the cluster, so that it cannot write even by mistake.
        let run = self.open(Some(config?), Mode::Preview).await?;
        self.progress.enter("status");
        let mut subjects = match subjects {
            Some(subjects) => subjects,
            None => status::search(&run.cluster, (!all_namespaces).then_some(&namespace)).await?,
        };
        if let Some((namespace, name)) = run_log {
            subjects.runs = last_run::troubled_runs(&run.cluster, Some(&namespace)).await;
            subjects.runs.retain(|record| name.as_ref().is_none_or(|name| **name == record.name));
        }
        let mut status = Status::read(&run, &subjects, Checks { within: expires_within, probes: probe }).await?;
        if let Some(sought) = sought {
            status = sought.select(status)?;
        }
        self.needs_attention.set(!status.findings().is_empty());
        let mut json = json!(status);
        json["needsAttention"] = self.needs_attention.get().into();
        self.print(&status::text(&status, run.cluster.now(), Palette::of(&io::stdout())), &json);
        Ok(())
    }

    async fn cleanup(&self, arguments: PlanOfReleaseArgs) -> Result<()> {
        self.begin_recording(&[Phase::Cleanup]).await;
        let prepared = self.prepare(arguments.plan, WithoutPlan::Fail, Mode::Persist);
        let Some((mut given, run)) = self.attach_release(&arguments.release, prepared).await? else { return Ok(()) };
        self.run_input(run, &mut given, &[Phase::Cleanup]).await
    }

    /// Adds the release's details to the plans. Returns `None` for an uninstall Job that must do nothing.
    async fn attach_release<'run>(
        &self,
        release: &ReleaseArgs,
        prepared: impl Future<Output = Result<(Input, &'run Run)>>,
    ) -> Result<Option<(Input, &'run Run)>> {
        let evidence = release.uninstall_evidence.as_deref();
        let reason = match evidence.and_then(uninstall::reason_to_do_nothing) {
            Some(reason) => reason,
            None => match prepared.await {
                Ok((mut given, run)) => {
                    for plan in given.plans() {
                        plan.release.add(release);
                        if evidence.is_some() {
                            plan.operation = Operation::Uninstall;
                        }
                    }
                    return Ok(Some((given, run)));
                }
                // Helm runs the hooks of a failed revision too, so an invalid plan must not block an uninstall.
                Err(failure) if evidence.is_some() && failure.class == Class::Usage => failure.to_string(),
                Err(failure) => return Err(failure),
            },
        };
        Warning::Uninstall.log(format_args!("nothing is removed, and no stage runs: {reason}"));
        self.print("", &json!({"results": [], "failure": null}));
        Ok(None)
    }

    async fn wait(&self, targets: &[String]) -> Result<()> {
        let config = self.config().await;
        let namespace = self.namespace(config.as_ref().ok());
        let waits = plan::wait_targets(targets, namespace.clone())?;
        let needs_cluster = waits.iter().any(Wait::needs_cluster);
        let run = self.connect(needs_cluster.then_some(config).transpose()?, namespace, Mode::Persist).await?;
        self.progress.enter("wait");
        wait::until_all_ready(run, &Vec::from_iter(&waits)).await
    }

    async fn rbac(&self, arguments: RbacArgs) -> Result<()> {
        let RbacArgs { plan, service_account, phase, retired_kind, rollback } = arguments;
        // The plan will run in a pod of that ServiceAccount, so the default namespace is the ServiceAccount's.
        let namespace = self.common.namespace.clone().unwrap_or_else(|| service_account.namespace.clone());
        let mut given = self.load(plan, WithoutPlan::EmbeddedCrds, Accepts::PlanOrChart, namespace).await?;
        let is_chart = matches!(given, Input::Chart(..));
        let [plan] = &mut given.plans()[..] else {
            let cause = "it has several plans, and roles are for one";
            return Err(Failure::usage("the chart", cause, "give that plan alone"));
        };
        for retired in retired_kind {
            plan.footprint.add_retired_kind(retired, &plan.scope);
        }
        if rollback {
            plan.footprint.drop_uses_skipped_in_rollback();
        }
        if phase == RbacPhase::Early {
            plan.footprint.keep_only_early_uses();
        }
        let home = if is_chart { &service_account.namespace } else { &plan.scope.namespace };
        plan.footprint.add_run_record(home.clone(), phase.phases());
        let resolved = self.resolve_kinds(plan, rbac::unresolved_kinds(&plan.footprint, phase.phases())).await?;
        let mut roles = Roles::new(&plan.footprint, phase.phases(), &resolved);
        let mut release_rows = release_table::rows();
        release_rows.retain(|row| {
            row.applies_to(&plan.footprint, phase.phases()) && !(rollback && row.is_skipped_in_rollback())
        });
        release_rows.retain(|row| phase != RbacPhase::Early || row.is_early());
        roles.add_release_rows(&release_rows, plan.release.chart_prefix.as_ref());
        let suffix = if phase == RbacPhase::All { String::new() } else { format!("-{phase:?}").to_lowercase() };
        let suffix = suffix + if rollback { "-rollback" } else { "" };
        let name = format!("{}-{}{suffix}", service_account.namespace, service_account.name);
        self.print_manifests(roles.manifests(&name, &service_account).into_iter());
        Ok(())
    }

    /// Resolves kinds from the stages' CRDs and the built-in table, and asks the cluster only about the remaining kinds.
    async fn resolve_kinds(&self, plan: &Plan, kinds: BTreeSet<KindQuery>) -> Result<BTreeMap<KindQuery, Resource>> {
        let staged = || plan.manifests().filter_map(|manifest| Some(&manifest.definition.as_ref()?.defines));
        let mut resolved: BTreeMap<_, _> =
            kinds.iter().filter_map(|kind| Some((kind.clone(), kind.find(staged()).or(kind.well_known())?))).collect();
        let others: Vec<_> = kinds.into_iter().filter(|kind| !resolved.contains_key(kind)).collect();
        if others.is_empty() {
            return Ok(resolved);
        }
        let remedy = "point --kubeconfig at a cluster that has the kind, or add its CRD to the plan's `crds`";
        let unknown = |kinds| Failure::usage(kinds, "its resource name and scope are not known", remedy);
        let config = self.config().await.map_err(|_| unknown(joined(&others, ", ")))?;
        let cluster = self.open(Some(config), Mode::Preview).await?.cluster;
        for kind in others {
            let found = cluster.with(RetryPolicy::Brief).discovery().find(&kind).await?;
            resolved.insert(kind.clone(), found.ok_or_else(|| unknown(kind.to_string()))?);
        }
        Ok(resolved)
    }
}
