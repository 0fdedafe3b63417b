//! The input of `-f`: either a plan, or a rendered chart together with its plans.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use super::args::{PlanArgs, PlanWithCrdsArgs};
use crate::{
    failure::{Failure, Result},
    input::{Digests, Folder, Location, Source},
    k8s::Namespace,
    plan::{self, CrdFile, GivenCrds, Plan},
    workstation::RenderedChart,
};

const PLAN_VARIABLE: &str = "HOOKWRIGHT_PLAN";

pub enum Input {
    Plan(Box<Plan>),
    Chart(Box<RenderedChart>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum WithoutPlan {
    EmbeddedCrds,
    Fail,
}

/// The input that a command accepts. Commands that write accept only a plan, so nobody runs a chart by mistake.
#[derive(Clone, Copy, PartialEq)]
pub enum Accepts {
    Plan,
    PlanOrChart,
}

impl Input {
    pub fn is_any(file: Option<&Path>) -> bool {
        file.is_some() || env::var_os(PLAN_VARIABLE).is_some()
    }

    /// `namespace` is used where the plan names none.
    pub fn load(
        PlanWithCrdsArgs { plan, crds, crd_flags }: PlanWithCrdsArgs,
        without: WithoutPlan,
        takes: Accepts,
        digests: &Digests,
        namespace: Namespace,
    ) -> Result<Self> {
        let file = plan.file.as_deref();
        if crds.iter().map(PathBuf::as_path).chain(file).filter(|path| *path == Path::new("-")).count() > 1 {
            return Err(Failure::usage("standard input", "it is named twice", "give `-` to only one flag"));
        }
        let (source, folder) = match read_plan(file, digests)? {
            (Some(source), folder) => (source, folder),
            (None, folder) if !crds.is_empty() => (Source::read("--crds", &b"version: 1"[..])?, folder),
            (None, folder) if without == WithoutPlan::EmbeddedCrds => {
                (Source::read("the default plan", plan::EMBEDDED_ONLY)?, folder)
            }
            (None, _) => return Err(no_plan()),
        };
        let has_crd_flags = crd_flags.is_any_set();
        let is_without_plan = !crds.is_empty() && !Self::is_any(file);
        let paths = crds.iter().map(|path| name_of(path)).collect();
        let given = GivenCrds { paths, files: crd_files(&crds)?, flags: crd_flags, is_without_plan };
        // The input is tried as a plan first, because checking for a chart beforehand would parse every plan twice.
        let failure = match plan::load_with_crds(&source, &folder, namespace.clone(), given) {
            Ok(plan) => return Ok(Self::Plan(plan.into())),
            Err(failure) => failure,
        };
        let source = source.without_pull_notice();
        if takes == Accepts::Plan || !crds.is_empty() || !source.starts_with_manifest() {
            return Err(failure);
        }
        if has_crd_flags {
            let cause = "a rendered chart's Jobs would not get --exclude-crds, --migrate or --take-over";
            return Err(Failure::usage(&source.name, cause, "render it with those keys under `overrides.crds`"));
        }
        Ok(Self::Chart(RenderedChart::read(&source, namespace)?.into()))
    }

    pub fn plans(&mut self) -> Vec<&mut Plan> {
        match self {
            Self::Plan(plan) => vec![plan],
            Self::Chart(chart) => chart.plans(),
        }
    }
}

/// The plan or the reason why it cannot be loaded, with its text.
pub fn plan_and_text(arguments: &PlanArgs, digests: &Digests, namespace: Namespace) -> Result<(Result<Plan>, String)> {
    let (source, folder) = read_plan(arguments.file.as_deref(), digests)?;
    let source = source.ok_or_else(no_plan)?;
    Ok((plan::load(&source, &folder, namespace), source.text().into()))
}

/// The text of the plan, if one is given, and the folder from which its paths start.
fn read_plan(file: Option<&Path>, digests: &Digests) -> Result<(Option<Source>, Folder)> {
    let base = file.and_then(Path::parent).unwrap_or(Path::new(""));
    let checked = digests.read(base, file)?;
    let source = match (file, env::var_os(PLAN_VARIABLE)) {
        (Some(path), _) if let Some(bytes) = checked.get(path) => {
            Some(Location::Mounted(path.into(), bytes.clone()).read()?)
        }
        (Some(path), _) => Some(read(path)?),
        (None, Some(text)) => Some(Source::read(PLAN_VARIABLE, text.as_encoded_bytes())?),
        (None, None) => None,
    };
    Ok((source, Folder::Disk(base.into(), checked)))
}

fn no_plan() -> Failure {
    Failure::usage("the plan", "none was given", format!("pass -f PLAN, or set {PLAN_VARIABLE}"))
}

fn crd_files(paths: &[PathBuf]) -> Result<Vec<CrdFile>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            files.extend(Location::in_folder(path)?.into_iter().map(|file| (file, None)));
        } else {
            files.extend(plan::crd_files_in(read(path)?, path == Path::new("-")));
        }
    }
    Ok(files)
}

fn read(path: &Path) -> Result<Source> {
    if path == Path::new("-") { Source::read(&name_of(path), io::stdin()) } else { Location::File(path.into()).read() }
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}
