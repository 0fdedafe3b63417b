//! The remedies for a refused CRD. Whoever reads one may be unable to edit the chart, so each names a flag and a value.

use std::fmt::Display;

use crate::failure::{Class, Failure, Finding};

const MIGRATE: Setting = Setting { flag: "--migrate", key: "migrate: true" };
const TAKE_OVER: Setting = Setting { flag: "--take-over", key: "takeOver: true" };
const EXCLUDE: Setting = Setting { flag: "--exclude-crds NAME", key: "exclude: [NAME]" };
const APPLY: Setting = Setting { flag: "--on-unsafe apply", key: "onUnsafe: apply" };
const KEEP: Setting = Setting { flag: "--on-unsafe keep", key: "onUnsafe: keep" };
const WHERE: &str = "In a chart, `overrides` is among hookwright's values; in a plan, leave that prefix out";

#[derive(derive_more::Display)]
#[display("{flag} (overrides.crds.{key})")]
struct Setting {
    flag: &'static str,
    key: &'static str,
}

pub fn migrate(purpose: &str) -> String {
    format!("pass {MIGRATE}, which {purpose}")
}

/// Why one CRD is not applied.
#[derive(Default)]
pub struct Objections {
    /// What the file would take away from a CRD that someone else has written.
    pub downgrade: Option<String>,
    /// What the change would lose or strand. Each message ends with advice of its own.
    pub dangers: Vec<String>,
}

/// The failure for these CRDs, or `None` if there are none.
pub fn refusal<'a, T: Display>(refused: impl IntoIterator<Item = (T, &'a Objections)>) -> Option<Failure> {
    let mut findings = Vec::new();
    let mut has_downgrade = false;
    let mut has_danger = false;
    for (crd, Objections { downgrade, dangers }) in refused {
        findings.extend(downgrade.iter().map(|cause| Finding::new(&crd, cause)));
        findings.extend(dangers.iter().map(|danger| Finding::new(&crd, format!("unsafe: {danger}"))));
        has_downgrade |= downgrade.is_some();
        has_danger |= !dangers.is_empty();
    }
    let remedy = match (has_downgrade, has_danger) {
        (false, false) => return None,
        (false, true) => return Some(unsafe_change(findings)),
        (true, false) => format!("pass {EXCLUDE} to leave the live CRD alone, or {TAKE_OVER} to apply the file"),
        (true, true) => format!(
            "pass {EXCLUDE} to leave the live CRD alone. To apply the file, pass {TAKE_OVER}, and either follow the advice on what is unsafe or accept that with {APPLY}"
        ),
    };
    Some(Failure::new(Class::Refused, findings, format!("{remedy}. {WHERE}")))
}

pub fn unsafe_change(findings: Vec<Finding>) -> Failure {
    let remedy =
        format!("follow that advice; or pass {KEEP} to leave the live CRD, or {APPLY} to accept the harm. {WHERE}");
    Failure::new(Class::Refused, findings, remedy)
}

pub fn kept_but_left_to_helm(crd: impl Display) -> Failure {
    let cause = "it must be kept as it is, but Helm would apply the chart's version while it moves into the plan";
    Failure::refused(crd, cause, format!("set overrides.crds.{} in hookwright's values for this upgrade", KEEP.key))
}
