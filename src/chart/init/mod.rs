//! Gives a plan to a chart that has none. `convert` changes a chart's folder, and proves the result.
//!
//! The other modules propose a plan for one rendering, by following the references between its manifests.

mod certgen;
mod certificates;
mod convert;
mod crds;
mod keys;
mod leftovers;
mod proposal;
mod servers;
mod stages;
mod text;

#[cfg(fuzzing)]
pub use convert::read_as_chart_files;
pub use convert::{ConversionRequest, Dependency, convert};
pub use proposal::Proposal;
use proposal::ProposalBuilder;
pub use text::text;

use super::{delivery, rendered::Chart};
use crate::{
    failure::{Failure, Result},
    k8s::kinds,
};

pub fn propose(chart: &Chart) -> Result<Proposal> {
    if let Some(holder) = chart.items_of_kind(&kinds::CONFIG_MAP).find(|item| delivery::is_plan(&item.body)) {
        return Err(Failure::usage(holder, "this chart has a plan already", "check it with `hookwright validate`"));
    }
    let mut draft = ProposalBuilder::new(chart);
    if chart.is_namespace_guessed {
        draft
            .note_guess(format_args!("the release's namespace is {}. If it is not, pass --namespace", chart.namespace));
    }
    let jobs = certgen::CertgenCalls::read(chart);
    for job in &jobs.jobs {
        draft.replace_job(job);
    }
    certificates::add_to_proposal(&mut draft, &jobs);
    crds::add_to_proposal(&mut draft);
    stages::add_to_proposal(&mut draft, &jobs);
    leftovers::list(&mut draft);
    Ok(draft.finish())
}
