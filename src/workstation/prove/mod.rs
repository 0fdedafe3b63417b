//! Proves that a new chart does all that an old one did, by rendering both with Helm under many settings.
//!
//! `change` finds the templates that differ, and cuts both charts down to those. `exploration` chooses the settings from
//! the values that the code in `focus` mentions. `trial` renders one setting, and `comparison` judges it. `verdict` puts the
//! trials together, and confirms each difference on the whole charts.

mod baseline;
mod certgen;
mod certificates;
mod change;
mod comparison;
mod difference;
mod exploration;
mod facts;
mod focus;
mod hooks;
mod keys;
mod plans;
mod recipes;
mod release;
mod report;
mod secrets;
mod sense;
mod steps;
mod support;
mod trial;
mod verdict;

use std::path::{Path, PathBuf};

use serde_json::json;

pub use baseline::Baseline;
pub use certgen::CertgenCalls;
pub use change::with_small_crds;
pub use difference::annotations;
pub use exploration::Exclusions;
pub use hooks::{command_of, is_crd_job, is_hook_job};
pub use keys::values as secret_values;
pub use report::{Report, section};
pub use support::{is_support_kind, needed_only_by};
pub use verdict::{Search, compare, recheck};

use super::helm::ChartFiles;
use crate::{failure::Result, k8s::Namespace, report::output::Answer};

/// Also returns whether the charts differ.
pub fn prove(
    [old, new]: [&Path; 2],
    values: &[PathBuf],
    [skipped, retired]: [&[String]; 2],
    namespace: Option<&Namespace>,
) -> Result<(Answer, bool)> {
    let exclusions = Exclusions::parse(skipped, retired)?;
    let new = ChartFiles::load(new)?;
    let report = compare(&Baseline::open(old, values, namespace)?, &new, &exclusions, Search::AllDifferences)?;
    Ok((Answer { text: report.text(), json: json!(report) }, !report.is_proven))
}
