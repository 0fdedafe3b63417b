//! Proposes a plan for a chart that has none. It goes by what the manifests refer to, and knows no chart by name.

mod certgen;
mod certificates;
mod crds;
mod files;
mod keys;
mod leftovers;
mod proposal;
mod servers;
mod stages;
mod text;

pub use files::write;
use proposal::Draft;
pub use proposal::Proposal;
pub use text::text;

use super::{delivery, rendered::Chart};
use crate::{
    failure::{Failure, Result},
    k8s::kinds,
};

pub fn propose(chart: &Chart) -> Result<Proposal> {
    if let Some(holder) = chart.all(&kinds::CONFIG_MAP).find(|item| delivery::is_plan(&item.body)) {
        return Err(Failure::usage(holder, "this chart has a plan already", "check it with `hookwright validate`"));
    }
    let mut draft = Draft::new(chart);
    if chart.is_namespace_guessed {
        draft.guess(format_args!("the release's namespace is {}. If it is not, pass --namespace", chart.namespace));
    }
    let jobs = certgen::Jobs::read(&mut draft);
    certificates::propose(&mut draft, &jobs);
    crds::propose(&mut draft);
    stages::propose(&mut draft, &jobs);
    leftovers::list(&mut draft);
    Ok(draft.finish())
}
