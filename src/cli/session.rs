//! What every command shares: its input, its connection to the cluster, and its results.

use std::{
    cell::{Cell, OnceCell},
    path::PathBuf,
    rc::Rc,
};

use kube::Config;
use serde_json::{Value, json};

use super::{
    args::{Common, PlanWithCrdsArgs},
    given::{Accepts, Input, WithoutPlan},
    recorder::Recorder,
};
use crate::{
    cluster::{Cluster, Mode, Transport, config},
    deadline::Deadline,
    failure::{Failure, Result},
    flow,
    k8s::{Namespace, ObjectRef},
    plan::{Plan, footprint::Phase},
    progress::Progress,
    report::{
        Report,
        log::Format,
        output::{self, Answer},
        stream::{STDERR, STDOUT},
        text,
    },
    run::Run,
    stored::last_run::RunLog,
    stored::secret_record::SecretRecord,
};

pub struct Session<'a> {
    pub(super) common: &'a Common,
    deadline: Deadline,
    pub(super) progress: Rc<Progress>,
    /// The run is kept here so that its results are printed even if a signal or the deadline stops the command.
    run: OnceCell<(Run, Namespace)>,
    pub(super) needs_attention: Cell<bool>,
    /// Unlike `diff`, a dry run exits 0 if it would change something.
    is_dry_run: Cell<bool>,
    recorder: Recorder,
    run_log: OnceCell<RunLog>,
}

impl<'a> Session<'a> {
    pub fn new(common: &'a Common, deadline: Deadline, progress: Rc<Progress>) -> Self {
        Self {
            common,
            deadline,
            progress,
            run: OnceCell::new(),
            needs_attention: Cell::new(false),
            is_dry_run: Cell::new(false),
            recorder: Recorder::default(),
            run_log: OnceCell::new(),
        }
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
        differs && !self.is_dry_run.get() || self.needs_attention.get()
    }

    pub(super) fn connected(&self) -> Option<&Run> {
        self.run.get().map(|(run, _)| run)
    }

    /// The record that `--record` names.
    pub(super) fn chart_record(&self) -> Option<&RunLog> {
        self.common.record.as_ref().and(self.run_log.get())
    }

    pub(super) fn mode_for(&self, is_dry_run: bool) -> Mode {
        self.is_dry_run.set(is_dry_run);
        if is_dry_run { Mode::Preview } else { Mode::Persist }
    }

    /// Under the chart, this also records a plan that could not be loaded.
    pub async fn record_outcome(&self, failure: Option<(&Failure, &str)>) {
        let (true, Some(run_log)) = (self.recorder.has_begun(), self.run_log.get()) else { return };
        if let Some((run, _)) = self.run.get() {
            self.recorder.record(&run.cluster, run_log, failure).await;
        } else if let Ok(run) = async { self.open(Some(self.config().await?), Mode::Persist).await }.await {
            self.recorder.record(&run.cluster, run_log, failure).await;
        }
    }

    /// From here on, the outcome goes to the ConfigMap that `--record` names, if there is one.
    pub(super) async fn begin_recording(&self, phases: &[Phase]) {
        if let (Some(name), Some(first)) = (&self.common.record, phases.first()) {
            let namespace = self.namespace(self.config().await.ok().as_ref());
            self.run_log.get_or_init(|| RunLog::in_config_map(&namespace, name.clone()));
            self.recorder.begin(*first);
        }
    }

    /// Runs the phases of a plain plan, and notes how far they get.
    pub(super) async fn run_plan(&self, run: &Run, plan: &mut Plan, phases: &[Phase]) -> Result<()> {
        let run_log = match (self.run_log.get(), RunLog::in_events(plan)) {
            (None, Some(own)) if !plan.footprint.uses.is_empty() => Some(self.run_log.get_or_init(|| own)),
            (given, _) => given,
        };
        let record = match run_log {
            Some(run_log) if !plan.secrets.is_empty() && phases.iter().any(|phase| *phase <= Phase::Post) => {
                Some(SecretRecord::read(&run.cluster, run_log, plan).await?)
            }
            _ => None,
        };
        plan.release.secret_history = record.as_ref().map(|record| record.history.clone()).unwrap_or_default();
        let persists = run.cluster.mode() == Mode::Persist;
        for phase in phases {
            if persists {
                self.recorder.begin(*phase);
            }
            flow::run_phases(run, plan, &[*phase]).await?;
            if persists
                && *phase == Phase::Pre
                && let Some(record) = &record
            {
                let existing = plan.secrets.iter().map(|secret| &secret.object).filter(|secret| run.report.has(secret));
                let existing = existing.map(ObjectRef::namespace_and_name).collect();
                record.add(&run.cluster, &existing).await?;
                self.recorder.note_secrets_of_pre(existing);
            }
        }
        Ok(())
    }

    pub(super) async fn run_input(&self, run: &Run, given: &mut Input, phases: &[Phase]) -> Result<()> {
        match given {
            Input::Plan(plan) => self.run_plan(run, plan, phases).await,
            Input::Chart(chart) => chart.preview(run, phases).await,
        }
    }

    /// Loads the plan and connects. A bad plan is reported before a bad kubeconfig, and both before any request.
    pub(super) async fn prepare(
        &self,
        arguments: impl Into<PlanWithCrdsArgs>,
        without: WithoutPlan,
        mode: Mode,
    ) -> Result<(Input, &Run)> {
        let config = self.config().await;
        let takes = if mode == Mode::Preview { Accepts::PlanOrChart } else { Accepts::Plan };
        let mut given = self.load(arguments, without, takes, self.namespace(config.as_ref().ok())).await?;
        let plans = given.plans();
        // A plan that only waits for URLs needs no cluster credentials.
        let config = plans.iter().any(|plan| !plan.footprint.uses.is_empty()).then_some(config).transpose()?;
        let home = plans.first().map(|plan| plan.scope.namespace.clone()).unwrap_or_default();
        Ok((given, self.connect(config, home, mode).await?))
    }

    pub(super) async fn load(
        &self,
        arguments: impl Into<PlanWithCrdsArgs>,
        without: WithoutPlan,
        takes: Accepts,
        namespace: Namespace,
    ) -> Result<Input> {
        self.progress.enter("plan");
        let arguments = arguments.into();
        let digests = self.common.digests.clone();
        run_blocking(move || Input::load(arguments, without, takes, &digests, namespace)).await
    }

    pub(super) async fn config(&self) -> Result<Config> {
        // Charts pass an empty `--kubeconfig=` to mean that there is no kubeconfig.
        let path = self.common.kubeconfig.clone().filter(|path| !path.is_empty()).map(PathBuf::from);
        config::find(path, self.common.context.clone()).await
    }

    pub(super) fn namespace(&self, config: Option<&Config>) -> Namespace {
        self.common.namespace.clone().or_else(|| config?.default_namespace.trim().parse().ok()).unwrap_or_default()
    }

    /// Starts a run whose report is printed as the command's results.
    pub(super) async fn connect(&self, config: Option<Config>, home: Namespace, mode: Mode) -> Result<&Run> {
        let run = self.open(config, mode).await?;
        Ok(&self.run.get_or_init(|| (run, home)).0)
    }

    pub(super) async fn open(&self, config: Option<Config>, mode: Mode) -> Result<Run> {
        self.progress.enter("connect");
        let transport = run_blocking(|| config.map(Transport::new).transpose()).await?;
        let cluster = Cluster::new(transport, self.deadline, self.progress.clone(), mode);
        Ok(Run { cluster, report: Report::new(mode).into() })
    }

    pub(super) async fn connect_without_plan(&self, mode: Mode) -> Result<(&Run, Namespace)> {
        let config = self.config().await?;
        let namespace = self.namespace(Some(&config));
        Ok((self.connect(Some(config), namespace.clone(), mode).await?, namespace))
    }

    pub(super) async fn answer(&self, work: impl FnOnce() -> Result<Answer> + Send + 'static) -> Result<()> {
        run_blocking(work).await.map(|Answer { text, json }| self.print(&text, &json))
    }

    pub(super) fn print(&self, text: &str, json: &Value) {
        match self.common.output {
            Format::Text => output::print(text),
            Format::Json => output::print_json(json),
        }
    }

    pub(super) fn print_manifests(&self, manifests: impl Iterator<Item = Value>) {
        match self.common.output {
            Format::Text => manifests.for_each(|manifest| output::print(&format!("---\n{}", text::yaml(&manifest)))),
            Format::Json => {
                output::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": manifests.collect::<Value>()}));
            }
        }
    }
}

/// Runs blocking work on another thread, so that signals and the deadline are still handled.
pub(super) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let died = |_| Failure::refused("hookwright", "an internal task ended without a result", "report this as a bug");
    tokio::task::spawn_blocking(work).await.map_err(died)?
}
