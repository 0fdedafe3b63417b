//! What each command does.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    env, io,
    path::{Path, PathBuf},
    rc::Rc,
};

use kube::Config;
use serde_json::{Value, json};

use super::args::{CleanupArgs, Command, Common, PlanArgs, RbacArgs, RbacPhase, RunArgs};
use crate::{
    cluster::{Cluster, Mode, RetryPolicy, Transport, config},
    deadline::Deadline,
    failure::{Failure, Result, joined},
    flow,
    input::{Location, Source},
    k8s::{KindQuery, Namespace, Resource},
    plan,
    plan::{Plan, Wait, footprint::Phase},
    progress::Progress,
    rbac,
    rbac::Roles,
    report::{Report, log::Format, output, text},
    run::Run,
    steps::{certificates::certgen, wait},
};

const PLAN_VARIABLE: &str = "HOOKWRIGHT_PLAN";

pub struct Session<'a> {
    common: &'a Common,
    deadline: Deadline,
    progress: Rc<Progress>,
    /// Kept here so that what was done is printed even if the command is cut short.
    run: OnceCell<(Run, Namespace)>,
}

#[derive(Clone, Copy, PartialEq)]
enum WithoutPlan {
    EmbeddedCrds,
    Fail,
}

impl<'a> Session<'a> {
    pub fn new(common: &'a Common, deadline: Deadline, progress: Rc<Progress>) -> Self {
        Self { common, deadline, progress, run: OnceCell::new() }
    }

    pub async fn execute(&self, command: Command) -> Result<()> {
        match command {
            Command::Run(arguments) => self.run(arguments, Mode::Persist).await,
            Command::Diff(arguments) => self.run(arguments, Mode::Preview).await,
            Command::Renew(arguments) => {
                let (plan, run) = self.prepare(arguments, WithoutPlan::Fail, Mode::Persist).await?;
                flow::carry_out(run, &plan, &[Phase::Renew]).await
            }
            Command::Cleanup(arguments) => self.cleanup(arguments).await,
            Command::Wait { targets } => self.wait(&targets).await,
            Command::Create(arguments) => {
                let (run, namespace) = self.connect_for_certgen().await?;
                certgen::create(run, arguments, &namespace).await
            }
            Command::Patch(arguments) => {
                let (run, namespace) = self.connect_for_certgen().await?;
                certgen::patch(run, arguments, &namespace).await
            }
            Command::Rbac(arguments) => self.rbac(arguments).await,
            Command::Validate(arguments) => {
                let plan =
                    self.load(arguments, WithoutPlan::Fail, self.common.namespace.clone().unwrap_or_default()).await?;
                for (phase, job) in [(Phase::Cleanup, "cleanup"), (Phase::PostCleanup, "postCleanup")] {
                    if plan.stages_in(phase).next().is_some() {
                        tracing::warn!(
                            "the stages of phase {job} run only if the chart has jobs.{job}.enabled, which is off by default"
                        );
                    }
                }
                self.print("the plan is valid\n", &json!({"valid": true}));
                Ok(())
            }
            Command::Crds(arguments) => {
                let plan = self.load(arguments, WithoutPlan::EmbeddedCrds, Namespace::default()).await?;
                let in_stages = plan.manifests().filter_map(|manifest| manifest.definition.as_ref());
                self.print_manifests(plan.crds.iter().chain(in_stages).map(|crd| crd.body.value()));
                Ok(())
            }
            Command::Version => {
                let version = env!("CARGO_PKG_VERSION");
                self.print(&format!("hookwright {version}\n"), &json!({"version": version}));
                Ok(())
            }
            Command::Schema => {
                output::print_json(&plan::json_schema());
                Ok(())
            }
        }
    }

    /// Returns whether `diff` found a difference.
    pub fn print_results(&self, failure: Option<(&Failure, &str)>) -> bool {
        match self.run.get() {
            Some((run, home)) => {
                output::results(&run.report.entries(), Some(&run.cluster), home, failure, self.common.output)
            }
            None => failure.is_some() && output::results(&[], None, &Namespace::default(), failure, self.common.output),
        }
    }

    async fn run(&self, arguments: RunArgs, mode: Mode) -> Result<()> {
        let (mut plan, run) = self.prepare(arguments.plan, WithoutPlan::EmbeddedCrds, mode).await?;
        plan.on_unsafe = arguments.on_unsafe.unwrap_or(plan.on_unsafe);
        (plan.release, plan.is_rollback) = (arguments.release, arguments.rollback);
        let result = flow::carry_out(run, &plan, arguments.phase.phases()).await;
        for (object, note) in run.cluster.left_undone() {
            run.report.explain(&object, note);
        }
        result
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
        let (mut plan, run) = self.prepare(arguments.plan, WithoutPlan::Fail, Mode::Persist).await?;
        plan.release = arguments.release;
        flow::carry_out(run, &plan, &[Phase::Cleanup]).await
    }

    async fn wait(&self, targets: &[String]) -> Result<()> {
        let config = self.config().await;
        let namespace = self.namespace(config.as_ref().ok());
        let waits = plan::wait_targets(targets, namespace.clone())?;
        let needs_cluster = waits.iter().any(Wait::needs_cluster);
        let run = self.connect(needs_cluster.then_some(config).transpose()?, namespace, Mode::Persist).await?;
        self.progress.enter("wait");
        wait::all(run, &Vec::from_iter(&waits)).await
    }

    async fn rbac(&self, arguments: RbacArgs) -> Result<()> {
        let RbacArgs { plan, service_account, phase, retired_kind, rollback } = arguments;
        // The plan will run in a pod of that ServiceAccount.
        let namespace = self.common.namespace.clone().unwrap_or_else(|| service_account.namespace.clone());
        let mut plan = self.load(plan, WithoutPlan::EmbeddedCrds, namespace).await?;
        for retired in retired_kind {
            plan.footprint.retire(retired, &plan.scope);
        }
        if rollback {
            plan.footprint.roll_back();
        }
        let resolved = self.resolve_kinds(&plan, rbac::unresolved_kinds(&plan.footprint, phase.phases())).await?;
        let roles = Roles::new(&plan.footprint, phase.phases(), &resolved);
        let suffix = if phase == RbacPhase::All { String::new() } else { format!("-{phase:?}").to_lowercase() };
        let suffix = suffix + if rollback { "-rollback" } else { "" };
        let name = format!("{}-{}{suffix}", service_account.namespace, service_account.name);
        self.print_manifests(roles.manifests(&name, &service_account).into_iter());
        Ok(())
    }

    /// Looks among the CRDs that the stages apply, and asks the cluster only about the rest.
    async fn resolve_kinds(&self, plan: &Plan, kinds: BTreeSet<KindQuery>) -> Result<BTreeMap<KindQuery, Resource>> {
        let staged = || plan.manifests().filter_map(|manifest| Some(&manifest.definition.as_ref()?.defines));
        let mut resolved: BTreeMap<_, _> =
            kinds.iter().filter_map(|kind| Some((kind.clone(), kind.find(staged())?))).collect();
        let others: Vec<_> = kinds.into_iter().filter(|kind| !resolved.contains_key(kind)).collect();
        if others.is_empty() {
            return Ok(resolved);
        }
        let remedy = "point --kubeconfig at a cluster that has the kind, or add its CRD to the plan's `crds`";
        let unknown = |kinds| Failure::usage(kinds, "its resource name and scope are not known", remedy);
        let config = self.config().await.map_err(|_| unknown(joined(&others, ", ")))?;
        let transport = blocking(|| Transport::new(config)).await?;
        let cluster = Cluster::new(Some(transport), self.deadline, self.progress.clone(), Mode::Preview);
        for kind in others {
            let found = cluster.with(RetryPolicy::Brief).discover(&kind).await?;
            resolved.insert(kind.clone(), found.ok_or_else(|| unknown(kind.to_string()))?);
        }
        Ok(resolved)
    }

    /// A bad plan is reported before a bad kubeconfig, and both before any request.
    async fn prepare(&self, arguments: PlanArgs, without: WithoutPlan, mode: Mode) -> Result<(Plan, &Run)> {
        let config = self.config().await;
        let plan = self.load(arguments, without, self.namespace(config.as_ref().ok())).await?;
        // Waits on the network alone need no credentials.
        let config = (!plan.footprint.uses().is_empty()).then_some(config).transpose()?;
        let run = self.connect(config, plan.scope.namespace.clone(), mode).await?;
        Ok((plan, run))
    }

    async fn load(&self, arguments: PlanArgs, without: WithoutPlan, namespace: Namespace) -> Result<Plan> {
        self.progress.enter("plan");
        blocking(move || {
            let here = Path::new("");
            match (arguments.file, env::var_os(PLAN_VARIABLE)) {
                (Some(path), _) if path == Path::new("-") => {
                    plan::load(&Source::read("standard input", io::stdin())?, here, namespace)
                }
                (Some(path), _) => {
                    plan::load(&Location::File(path.clone()).read()?, path.parent().unwrap_or(here), namespace)
                }
                (None, Some(text)) => {
                    plan::load(&Source::read(PLAN_VARIABLE, text.as_encoded_bytes())?, here, namespace)
                }
                (None, None) if without == WithoutPlan::EmbeddedCrds => plan::embedded_only(namespace),
                (None, None) => {
                    Err(Failure::usage("the plan", "none was given", format!("pass -f PLAN, or set {PLAN_VARIABLE}")))
                }
            }
        })
        .await
    }

    async fn config(&self) -> Result<Config> {
        // Charts pass `--kubeconfig=` for "none".
        let path = self.common.kubeconfig.clone().filter(|path| !path.is_empty()).map(PathBuf::from);
        config::find(path, self.common.context.clone()).await
    }

    fn namespace(&self, config: Option<&Config>) -> Namespace {
        self.common.namespace.clone().or_else(|| config?.default_namespace.trim().parse().ok()).unwrap_or_default()
    }

    async fn connect(&self, config: Option<Config>, home: Namespace, mode: Mode) -> Result<&Run> {
        self.progress.enter("connect");
        let transport = blocking(|| config.map(Transport::new).transpose()).await?;
        let cluster = Cluster::new(transport, self.deadline, self.progress.clone(), mode);
        Ok(&self.run.get_or_init(|| (Run { cluster, report: Report::default() }, home)).0)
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

/// Keeps signals and the deadline alive during work that blocks.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let died = |_| Failure::refused("hookwright", "an internal task ended without a result", "report this as a bug");
    tokio::task::spawn_blocking(work).await.map_err(died)?
}
