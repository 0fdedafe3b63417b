//! A rendered chart as the input of `validate`, `diff`, `status`, `rbac` and `crds`.

use super::{
    chart::{
        delivery::{self, RenderedPlan},
        rendered::Chart,
    },
    lint,
};
use crate::{
    failure::Result,
    flow,
    input::Source,
    k8s::Namespace,
    plan::{Plan, footprint::Phase, lint::Problem},
    run::Run,
    warning::Warning,
};

pub struct RenderedChart {
    chart: Chart,
    plans: Vec<RenderedPlan>,
}

impl RenderedChart {
    /// `namespace` is used if the rendering does not show which namespace it was made for.
    pub fn read(source: &Source, namespace: Namespace) -> Result<Self> {
        let mut chart = Chart::parse(source, namespace, None)?;
        let plans = delivery::plans(&mut chart)?;
        Ok(Self { chart, plans })
    }

    pub fn namespace(&self) -> &Namespace {
        &self.chart.namespace
    }

    pub fn plans(&mut self) -> Vec<&mut Plan> {
        self.plans.iter_mut().map(|rendered| &mut rendered.plan).collect()
    }

    pub fn problems(&self) -> Vec<Problem> {
        lint::check(&self.chart, &self.plans)
    }

    /// Only the phases with a Job run, and Helm's objects appear before `post`.
    pub async fn preview(&self, run: &Run, phases: &[Phase]) -> Result<()> {
        for phase in phases {
            let due: Vec<_> = self.plans.iter().filter(|plan| plan.job(&self.chart, *phase).is_some()).collect();
            if phase.is_uninstall() && due.is_empty() {
                Warning::PartialView
                    .log(format_args!("the chart renders no Job for {phase}, so that phase does nothing"));
            }
            for rendered in due {
                if *phase == Phase::Post {
                    for (object, manifest) in rendered.objects_read_in_post(&self.chart) {
                        run.cluster.assume_applied_by_helm(&object, manifest).await?;
                    }
                }
                flow::run_phases(run, &rendered.plan, &[*phase]).await?;
            }
        }
        Ok(())
    }
}
