//! What each command does.

use std::{
    cell::{Cell, OnceCell},
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    rc::Rc,
};

use kube::Config;
use serde_json::{Value, json};

use super::{
    args::{CleanupArgs, Command, Common, PlanArgs, RbacArgs, RbacPhase, RunArgs, StatusArgs},
    given::{Accepts, Input, WithoutPlan},
    offline,
    offline::Answer,
    uninstall,
};
use crate::{
    cluster::{Cluster, Mode, RetryPolicy, Transport, config},
    deadline::Deadline,
    failure::{Class, Failure, Result, joined},
    flow,
    k8s::{KindQuery, Namespace, Resource},
    plan::{self, Operation, Plan, ReleaseArgs, Wait, footprint::Phase},
    progress::Progress,
    rbac::{self, Roles},
    report::{
        Report,
        colour::Palette,
        log::Format,
        output,
        stream::{STDERR, STDOUT},
        text,
    },
    run::Run,
    status::{self, Status, Subjects},
    steps::{certificates::certgen, wait},
};

pub struct Session<'a> {
    common: &'a Common,
    deadline: Deadline,
    progress: Rc<Progress>,
    /// The run is kept here so that its results are printed even if a signal or the deadline stops the command.
    run: OnceCell<(Run, Namespace)>,
    needs_attention: Cell<bool>,
}

impl<'a> Session<'a> {
    pub fn new(common: &'a Common, deadline: Deadline, progress: Rc<Progress>) -> Self {
        Self { common, deadline, progress, run: OnceCell::new(), needs_attention: Cell::new(false) }
    }

    pub async fn execute(&self, command: Command) -> Result<()> {
        let namespace = self.common.namespace.clone();
        match command {
            Command::Run(arguments) => self.run(arguments, Mode::Persist).await?,
            Command::Diff(arguments) => self.run(arguments, Mode::Preview).await?,
            Command::Renew(arguments) => {
                let (given, run) = self.prepare(arguments, WithoutPlan::Fail, Mode::Persist).await?;
                run_input(run, &given, &[Phase::Renew]).await?;
            }
            Command::Cleanup(arguments) => self.cleanup(arguments).await?,
            Command::Wait { targets } => self.wait(&targets).await?,
            Command::Create(arguments) => {
                let (run, namespace) = self.connect_for_certgen().await?;
                certgen::create(run, arguments, &namespace).await?;
            }
            Command::Patch(arguments) => {
                let (run, namespace) = self.connect_for_certgen().await?;
                certgen::patch(run, arguments, &namespace).await?;
            }
            Command::Rbac(arguments) => self.rbac(arguments).await?,
            Command::Validate(arguments) => {
                let given =
                    self.load(arguments, WithoutPlan::Fail, Accepts::PlanOrChart, namespace.unwrap_or_default());
                let given = given.await?;
                self.answer(move || offline::validate(&given)).await?;
            }
            Command::Init(arguments) => {
                self.progress.enter("init");
                self.answer(move || offline::init(&arguments, namespace)).await?;
            }
            Command::Status(arguments) => self.status(arguments).await?,
            Command::Crds(arguments) => {
                let mut given =
                    self.load(arguments, WithoutPlan::EmbeddedCrds, Accepts::PlanOrChart, Namespace::default()).await?;
                let crds = given.plans().into_iter().flat_map(|plan| plan.definitions());
                self.print_manifests(crds.map(|crd| crd.body.value()));
            }
            Command::Completion { shell } => output::print(&offline::completion(shell)),
            Command::Version => {
                let version = env!("CARGO_PKG_VERSION");
                self.print(&format!("hookwright {version}\n"), &json!({"version": version}));
            }
            Command::Schema => output::print_json(&plan::json_schema()),
        }
        Ok(())
    }

    async fn answer(&self, work: impl FnOnce() -> Result<Answer> + Send + 'static) -> Result<()> {
        run_blocking(work).await.map(|Answer { text, json }| self.print(&text, &json))
    }

    /// Returns whether `diff` found a difference, or `status` a problem.
    pub fn print_results(&self, failure: Option<(&Failure, &str)>) -> bool {
        // A pod's log merges stdout and stderr in any order, so there a failed run's results go to stderr first.
        let lines = if failure.is_some() && self.common.termination_log.exists() { &STDERR } else { &STDOUT };
        let format = self.common.output;
        let differs = match self.run.get() {
            Some((run, home)) => {
                output::results(&run.report.entries(), Some(&run.cluster), home, failure, format, lines)
            }
            None => failure.is_some() && output::results(&[], None, &Namespace::default(), failure, format, lines),
        };
        differs || self.needs_attention.get()
    }

    async fn run(&self, arguments: RunArgs, mode: Mode) -> Result<()> {
        let prepared = self.prepare(arguments.plan, WithoutPlan::EmbeddedCrds, mode);
        let Some((mut given, run)) = self.attach_release(&arguments.release, prepared).await? else { return Ok(()) };
        for plan in given.plans() {
            plan.on_unsafe = arguments.on_unsafe.unwrap_or(plan.on_unsafe);
            if arguments.rollback {
                plan.operation = Operation::Rollback;
            }
        }
        let result = run_input(run, &given, arguments.phase.phases()).await;
        for (object, note) in run.cluster.take_preview_notes() {
            run.report.explain(&object, note);
        }
        result
    }

    async fn status(&self, StatusArgs { plan, all_namespaces, expires_within }: StatusArgs) -> Result<()> {
        let config = self.config().await;
        let (namespace, mut subjects) = (self.namespace(config.as_ref().ok()), None);
        if !all_namespaces && Input::is_any(plan.file.as_deref()) {
            let mut given = self.load(plan, WithoutPlan::Fail, Accepts::PlanOrChart, namespace.clone()).await?;
            subjects = Some(Subjects::of(given.plans().into_iter().map(|plan| &*plan)));
        }
        // `status` uses a preview of the cluster, so that it cannot write even by mistake.
        let run = self.open(Some(config?), Mode::Preview).await?;
        self.progress.enter("status");
        let subjects = match subjects {
            Some(subjects) => subjects,
            None => status::search(&run.cluster, (!all_namespaces).then_some(&namespace)).await?,
        };
        let status = Status::read(&run, &subjects, expires_within).await?;
        self.needs_attention.set(status.needs_attention());
        let mut json = json!(status);
        json["needsAttention"] = status.needs_attention().into();
        self.print(&status::text(&status, run.cluster.now(), Palette::of(&io::stdout())), &json);
        Ok(())
    }

    async fn cleanup(&self, arguments: CleanupArgs) -> Result<()> {
        if let Some(file) = &arguments.plan.file
            && arguments.ignore_missing_plan
            && file != Path::new("-")
            && matches!(file.try_exists(), Ok(false))
        {
            tracing::info!("{} does not exist, so there is nothing to clean up", file.display());
            self.print("", &json!({"results": [], "failure": null}));
            return Ok(());
        }
        let prepared = self.prepare(arguments.plan, WithoutPlan::Fail, Mode::Persist);
        let Some((given, run)) = self.attach_release(&arguments.release, prepared).await? else { return Ok(()) };
        run_input(run, &given, &[Phase::Cleanup]).await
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
        tracing::warn!("nothing is removed, and no stage runs: {reason}");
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
        let resolved = self.resolve_kinds(plan, rbac::unresolved_kinds(&plan.footprint, phase.phases())).await?;
        let roles = Roles::new(&plan.footprint, phase.phases(), &resolved);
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

    /// Loads the plan and connects. A bad plan is reported before a bad kubeconfig, and both before any request.
    async fn prepare(&self, arguments: PlanArgs, without: WithoutPlan, mode: Mode) -> Result<(Input, &Run)> {
        let (config, takes) =
            (self.config().await, if mode == Mode::Preview { Accepts::PlanOrChart } else { Accepts::Plan });
        let mut given = self.load(arguments, without, takes, self.namespace(config.as_ref().ok())).await?;
        let plans = given.plans();
        // A plan that only waits for URLs needs no cluster credentials.
        let config = plans.iter().any(|plan| !plan.footprint.uses.is_empty()).then_some(config).transpose()?;
        let home = plans.first().map(|plan| plan.scope.namespace.clone()).unwrap_or_default();
        Ok((given, self.connect(config, home, mode).await?))
    }

    async fn load(&self, plan: PlanArgs, without: WithoutPlan, takes: Accepts, namespace: Namespace) -> Result<Input> {
        self.progress.enter("plan");
        run_blocking(move || Input::load(plan.file.as_deref(), without, takes, namespace)).await
    }

    async fn config(&self) -> Result<Config> {
        // Charts pass an empty `--kubeconfig=` to mean that there is no kubeconfig.
        let path = self.common.kubeconfig.clone().filter(|path| !path.is_empty()).map(PathBuf::from);
        config::find(path, self.common.context.clone()).await
    }

    fn namespace(&self, config: Option<&Config>) -> Namespace {
        self.common.namespace.clone().or_else(|| config?.default_namespace.trim().parse().ok()).unwrap_or_default()
    }

    /// Starts a run whose report is printed as the command's results.
    async fn connect(&self, config: Option<Config>, home: Namespace, mode: Mode) -> Result<&Run> {
        let run = self.open(config, mode).await?;
        Ok(&self.run.get_or_init(|| (run, home)).0)
    }

    async fn open(&self, config: Option<Config>, mode: Mode) -> Result<Run> {
        self.progress.enter("connect");
        let transport = run_blocking(|| config.map(Transport::new).transpose()).await?;
        let cluster = Cluster::new(transport, self.deadline, self.progress.clone(), mode);
        Ok(Run { cluster, report: Report::new(mode) })
    }

    async fn connect_for_certgen(&self) -> Result<(&Run, Namespace)> {
        let config = self.config().await?;
        let namespace = self.namespace(Some(&config));
        Ok((self.connect(Some(config), namespace.clone(), Mode::Persist).await?, namespace))
    }

    fn print(&self, text: &str, json: &Value) {
        match self.common.output {
            Format::Text => output::print(text),
            Format::Json => output::print_json(json),
        }
    }

    fn print_manifests(&self, manifests: impl Iterator<Item = Value>) {
        match self.common.output {
            Format::Text => manifests.for_each(|manifest| output::print(&format!("---\n{}", text::yaml(&manifest)))),
            Format::Json => {
                output::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests.collect::<Value>()}));
            }
        }
    }
}

/// Runs the plans. For a rendered chart, only the phases with a Job run, and Helm's objects appear before `post`.
async fn run_input(run: &Run, given: &Input, phases: &[Phase]) -> Result<()> {
    let (chart, plans) = match given {
        Input::Plan(plan) => return flow::run_phases(run, plan, phases).await,
        Input::Chart(chart, plans) => (chart, plans),
    };
    for phase in phases {
        for delivered in plans.iter().filter(|rendered| rendered.job(chart, *phase).is_some()) {
            for (object, manifest) in delivered.objects_read_in_post(chart).filter(|_| *phase == Phase::Post) {
                run.cluster.assume_applied_by_helm(&object, manifest).await?;
            }
            flow::run_phases(run, &delivered.plan, &[*phase]).await?;
        }
        if phase.is_uninstall() && plans.iter().all(|rendered| rendered.job(chart, *phase).is_none()) {
            tracing::warn!("the chart renders no Job for {phase}, so that phase does nothing");
        }
    }
    Ok(())
}

/// Runs blocking work on another thread, so that signals and the deadline are still handled.
async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let died = |_| Failure::refused("hookwright", "an internal task ended without a result", "report this as a bug");
    tokio::task::spawn_blocking(work).await.map_err(died)?
}
