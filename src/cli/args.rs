//! The command line. Doc comments here are the help text.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use tracing::level_filters::LevelFilter;

use crate::{
    duration::GoDuration,
    input::Digests,
    k8s::{Name, Namespace, release::NamespacedName},
    plan::{
        CrdFlags, OnUnsafe, ReleaseArgs,
        footprint::{Phase, RetiredKind},
    },
    report::log::Format,
    steps::certificates::{ReinjectArgs, certgen},
    workstation,
};

/// One Helm hook for CRDs, certificates, webhook readiness and the resources that depend on them.
#[derive(Parser)]
#[command(name = "hookwright", version, args_override_self = true, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    pub common: Common,
}

const EXIT_CODES: &str = "\
Exit codes:
  0    done; for diff, no difference
  1    diff found differences; status found a problem; any failure of create or patch
  2    bad usage or a bad plan; nothing was written
  3    refused: denied, forbidden, invalid, unsafe, failed or matched by `refuse`; or standard output cannot be written
  4    the deadline passed
  143  stopped by SIGTERM or SIGINT";

#[derive(Subcommand)]
pub enum Command {
    /// Run a plan. Without a plan, apply the embedded CRDs
    #[command(after_long_help = include_str!("help/run.txt"))]
    Run(RunArgs),
    /// Show what `run`, or the hooks of a rendered chart, would change, without writing
    #[command(after_long_help = include_str!("help/diff.txt"))]
    Diff(RunArgs),
    /// Check a plan or a rendered chart, without a cluster
    #[command(after_long_help = include_str!("help/validate.txt"))]
    Validate(PlanWithCrdsArgs),
    /// Convert a chart so that a plan does the work of its CRD templates, certgen Jobs and generated Secrets
    #[command(after_long_help = include_str!("help/init.txt"))]
    Init(InitArgs),
    /// Check that a new version of a chart does all that the old one did. Exits 1 if the two differ
    #[command(after_long_help = include_str!("help/prove.txt"))]
    Prove(ProveArgs),
    /// Show each certificate and whether its targets trust it, each generated Secret and inventory, and how the last runs ended
    #[command(after_long_help = include_str!("help/status.txt"))]
    Status(StatusArgs),
    /// Wait until targets are ready
    Wait {
        /// `kind/name`, an http, https or tcp URL, or a map such as '{target: secret/tls, keys: [ca.crt]}'
        #[arg(required = true)]
        targets: Vec<String>,
    },
    /// Renew and inject certificates, and update the `text` keys that include one. Without a plan, use the installed ones
    Renew(RenewArgs),
    /// Do the part of `post` that pods may need in order to start. The chart runs this beside the release
    #[command(after_long_help = include_str!("help/early.txt"))]
    Early(PlanOfReleaseArgs),
    /// Put back the CA bundles that Helm removes when a chart stops rendering them. The chart runs this beside the release
    Reinject(ReinjectArgs),
    /// Replace the key of one certificate now, with no outage
    Rotate(RotateArgs),
    /// Remove what a plan's stages applied, last stage first, and run its cleanup stages
    Cleanup(PlanOfReleaseArgs),
    /// Print the smallest roles and bindings that a plan needs
    #[command(after_long_help = include_str!("help/rbac.txt"))]
    Rbac(RbacArgs),
    /// Print the CRDs that would be applied
    Crds(PlanArgs),
    /// Create a certificate Secret, as kube-webhook-certgen does
    #[command(after_long_help = include_str!("help/certgen.txt"))]
    Create(certgen::CreateArgs),
    /// Inject a Secret's CA, as kube-webhook-certgen does
    Patch(certgen::PatchArgs),
    /// Print the version, and the commit that it was built from
    Version,
    /// Print the plan's JSON Schema
    Schema,
    /// Print a script that completes commands and flags in a shell
    Completion {
        /// The shell. In bash, load the script with `source <(hookwright completion bash)`
        shell: workstation::Shell,
    },
}

#[derive(Args)]
pub struct PlanArgs {
    /// The plan file, or `-` for standard input. Read-only commands also accept the output of `helm template`. By
    /// default, the plan is the text in the environment variable HOOKWRIGHT_PLAN
    #[arg(short, long, value_name = "PLAN")]
    #[allow(clippy::doc_markdown)]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub struct PlanWithCrdsArgs {
    #[command(flatten)]
    pub plan: PlanArgs,
    /// A file or folder of CRDs to add to the plan, or `-` for standard input. With this, no plan file is needed. Other
    /// kinds are left out. From the output of `helm template --include-crds`, only the files under `crds/` are used
    #[arg(long, value_name = "PATH")]
    pub crds: Vec<PathBuf>,
    #[command(flatten)]
    pub crd_flags: CrdFlags,
}

impl From<PlanArgs> for PlanWithCrdsArgs {
    fn from(plan: PlanArgs) -> Self {
        Self { plan, crds: Vec::new(), crd_flags: CrdFlags::default() }
    }
}

#[derive(Args)]
pub struct InitArgs {
    /// The chart's folder. This runs `helm template` many times, to prove the conversion
    pub chart: PathBuf,
    /// A file of values under which the conversion must hold too. Repeat it for several
    #[arg(long, value_name = "FILE")]
    pub values: Vec<PathBuf>,
    /// Change the chart's files
    #[arg(long)]
    pub write: bool,
}

#[derive(Args)]
pub struct ProveArgs {
    /// The folder or the package of the chart before the edit
    pub old: PathBuf,
    /// The folder or the package of the chart after the edit
    pub new: PathBuf,
    /// A file of values under which the two must agree too. Repeat it for several
    #[arg(long, value_name = "FILE")]
    pub values: Vec<PathBuf>,
    /// Leave out each setting in which all of these hold. Repeat it for several
    #[arg(long, value_name = "KEY=VALUE[,KEY=VALUE]")]
    pub skip: Vec<String>,
    /// A value that is meant to lose its effect, or a map of such values. Repeat it for several
    #[arg(long, value_name = "KEY")]
    pub retired: Vec<String>,
}

#[derive(Args)]
pub struct StatusArgs {
    #[command(flatten)]
    pub plan: PlanArgs,
    /// Search every namespace
    #[arg(short = 'A', long, conflicts_with = "file")]
    pub all_namespaces: bool,
    /// Report a certificate that expires within this time. By default, report it once it is due for renewal
    #[arg(long, value_name = "DURATION")]
    pub expires_within: Option<GoDuration>,
    /// Ask each webhook's server which certificate it serves
    #[arg(long)]
    pub probe: bool,
    /// Show only the certificates that have the private key or the certificate in this PEM file
    #[arg(long = "match", value_name = "FILE")]
    pub matching: Option<PathBuf>,
}

#[derive(Args)]
pub struct RenewArgs {
    #[command(flatten)]
    pub plan: PlanArgs,
    /// Renew from the plans that are installed in every namespace
    #[arg(short = 'A', long, conflicts_with = "file")]
    pub all_namespaces: bool,
    /// After renewing, fail if `status` would need attention
    #[arg(long)]
    pub check: bool,
    /// Show what would be replaced and restarted, without writing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct RotateArgs {
    /// The Secret of the certificate or the CA
    #[arg(value_name = "secret/NAME", value_parser = secret_name)]
    pub secret: Name,
    #[command(flatten)]
    pub plan: PlanArgs,
    /// For a key that has leaked: replace the root CA above it, and stop trusting that CA as soon as every server has its
    /// new certificate. This exits 0 only if a search of the cluster finds no bundle with the old CA
    #[arg(long)]
    pub drop_old: bool,
    /// Show what would be replaced and restarted, without writing
    #[arg(long)]
    pub dry_run: bool,
}

fn secret_name(text: &str) -> Result<Name, String> {
    match text.split_once('/') {
        Some((kind, name)) if ["secret", "secrets"].contains(&&*kind.to_lowercase()) => {
            name.parse().map_err(|error| format!("{error}"))
        }
        _ => Err("write secret/NAME".into()),
    }
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub plan: PlanWithCrdsArgs,
    /// The phase of the plan to run
    #[arg(long, default_value = "all")]
    pub phase: RunPhase,
    /// What to do about a CRD change that would lose data, in place of the plan's `crds.onUnsafe`
    #[arg(long)]
    pub on_unsafe: Option<OnUnsafe>,
    /// Turn refusals into warnings, and skip patches and deletes
    #[arg(long)]
    pub rollback: bool,
    #[command(flatten)]
    pub release: ReleaseArgs,
}

#[derive(Args)]
pub struct PlanOfReleaseArgs {
    #[command(flatten)]
    pub plan: PlanArgs,
    #[command(flatten)]
    pub release: ReleaseArgs,
}

#[derive(Args)]
pub struct RbacArgs {
    #[command(flatten)]
    pub plan: PlanWithCrdsArgs,
    /// The ServiceAccount that gets the permissions
    #[arg(long, value_name = "NS/NAME")]
    pub service_account: NamespacedName,
    /// The phase or command that the permissions are for
    #[arg(long, default_value = "all")]
    pub phase: RbacPhase,
    /// A kind that the stages no longer apply and that prune must still delete. Repeat it for several
    #[arg(long, value_name = "[NS/]KIND")]
    pub retired_kind: Vec<RetiredKind>,
    /// Print the permissions for a run with --rollback, which neither patches nor deletes
    #[arg(long)]
    pub rollback: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RunPhase {
    /// Before the chart's own objects: protection, namespaces, certificates, CRDs, secrets, stages
    Pre,
    /// After the chart's own objects: certificates, CA injection, storage migration, stages, prune
    Post,
    /// `pre`, then `post`
    All,
    /// Before an uninstall: remove what the stages applied, and then run the cleanup stages
    Cleanup,
    /// After an uninstall
    #[value(name = "postCleanup")]
    PostCleanup,
}

impl RunPhase {
    pub fn phases(self) -> &'static [Phase] {
        match self {
            Self::Pre => &[Phase::Pre],
            Self::Post => &[Phase::Post],
            Self::All => &[Phase::Pre, Phase::Post],
            Self::Cleanup => &[Phase::Cleanup],
            Self::PostCleanup => &[Phase::PostCleanup],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum RbacPhase {
    Pre,
    /// The part of `post` that the chart's early Job does
    Early,
    Post,
    /// `pre` and `post`
    All,
    Renew,
    Cleanup,
    #[value(name = "postCleanup")]
    PostCleanup,
}

impl RbacPhase {
    pub fn phases(self) -> &'static [Phase] {
        match self {
            Self::Pre => RunPhase::Pre.phases(),
            Self::Early | Self::Post => RunPhase::Post.phases(),
            Self::All => RunPhase::All.phases(),
            Self::Renew => &[Phase::Renew],
            Self::Cleanup => RunPhase::Cleanup.phases(),
            Self::PostCleanup => RunPhase::PostCleanup.phases(),
        }
    }
}

#[derive(Args)]
pub struct Common {
    /// The kubeconfig file. The default is $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount
    #[arg(long, global = true, value_name = "FILE", value_parser = clap::builder::OsStringValueParser::new())]
    pub kubeconfig: Option<std::ffi::OsString>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The namespace for a plan that names none. The default is the pod's or the kubeconfig's namespace
    #[arg(short, long, global = true)]
    pub namespace: Option<Namespace>,
    /// The deadline for the whole run [default: 4m; 10m for rotate; 60m for init]
    #[arg(long, global = true, value_parser = timeout)]
    pub timeout: Option<GoDuration>,
    /// An existing ConfigMap in the namespace, which keeps the run's warnings and its failure for `status`
    #[arg(long, global = true, value_name = "CONFIGMAP")]
    pub record: Option<Name>,
    #[command(flatten)]
    pub digests: Digests,
    /// How much to log
    #[arg(long, global = true, default_value = "info", ignore_case = true)]
    pub log_level: LogLevel,
    /// The format of the log on standard error [default: text; json for create and patch]
    #[arg(long, global = true)]
    pub log_format: Option<Format>,
    /// The format of the results on standard output
    #[arg(short, long, global = true, default_value = "text")]
    pub output: Format,
    /// On exit, ask this sidecar to stop, so that the Job can finish
    #[arg(long, global = true, value_name = "SIDECAR", value_delimiter = ',')]
    pub shutdown_sidecar: Vec<Sidecar>,
    /// The file that gets the description of a failure, if that file exists
    #[arg(long, global = true, value_name = "FILE", default_value = TERMINATION_LOG)]
    pub termination_log: PathBuf,
}

pub const TERMINATION_LOG: &str = "/dev/termination-log";

fn timeout(text: &str) -> Result<GoDuration, Box<dyn std::error::Error + Send + Sync>> {
    let span: GoDuration = text.parse()?;
    if span.0.is_zero() { Err("the deadline must be later than now".into()) } else { Ok(span) }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    #[value(aliases = ["fatal", "panic"])]
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

impl From<LogLevel> for LevelFilter {
    fn from(level: LogLevel) -> Self {
        [Self::ERROR, Self::WARN, Self::INFO, Self::DEBUG, Self::TRACE][level as usize]
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Sidecar {
    Istio,
    Linkerd,
}
