//! What `-f` gives: a plan, or a rendered chart with the plans that it delivers.

use std::{env, io, path::Path};

use crate::{
    chart,
    chart::{Chart, Delivered},
    failure::{Failure, Result},
    input::{Folder, Location, Source},
    k8s::Namespace,
    plan,
    plan::Plan,
};

const PLAN_VARIABLE: &str = "HOOKWRIGHT_PLAN";

pub enum Given {
    Plan(Box<Plan>),
    Chart(Chart, Vec<Delivered>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum WithoutPlan {
    EmbeddedCrds,
    Fail,
}

/// A command that writes takes only a plan, so that nobody runs a chart's hooks by mistake.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Plan,
    PlanOrChart,
}

impl Given {
    pub fn is_any(file: Option<&Path>) -> bool {
        file.is_some() || env::var_os(PLAN_VARIABLE).is_some()
    }

    /// `namespace` is used where the plan names none.
    pub fn load(file: Option<&Path>, without: WithoutPlan, takes: Takes, namespace: Namespace) -> Result<Self> {
        let source = match (file, env::var_os(PLAN_VARIABLE)) {
            (Some(path), _) => read(path)?,
            (None, Some(text)) => Source::read(PLAN_VARIABLE, text.as_encoded_bytes())?,
            (None, None) if without == WithoutPlan::EmbeddedCrds => {
                return plan::embedded_only(namespace).map(|plan| Self::Plan(plan.into()));
            }
            (None, None) => {
                return Err(Failure::usage(
                    "the plan",
                    "none was given",
                    format!("pass -f PLAN, or set {PLAN_VARIABLE}"),
                ));
            }
        };
        let folder = file.and_then(Path::parent).map_or(Folder::current(), |folder| Folder::Disk(folder.into()));
        // A chart fails as a plan at its first document. Asking first would parse every plan twice.
        match plan::load(&source, &folder, namespace.clone()) {
            Err(_) if takes == Takes::PlanOrChart && Chart::is_in(&source) => {
                let mut chart = Chart::read(&source, Some(namespace))?;
                chart::plans(&mut chart).map(|plans| Self::Chart(chart, plans))
            }
            loaded => loaded.map(|plan| Self::Plan(plan.into())),
        }
    }

    pub fn plans(&mut self) -> Vec<&mut Plan> {
        match self {
            Self::Plan(plan) => vec![plan],
            Self::Chart(_, delivered) => delivered.iter_mut().map(|it| &mut it.plan).collect(),
        }
    }
}

pub fn read(path: &Path) -> Result<Source> {
    if path == Path::new("-") {
        Source::read("standard input", io::stdin())
    } else {
        Location::File(path.into()).read()
    }
}
