//! Finds the hookwright plans in a rendered chart, and loads each plan as its Job would.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    item::{Item, ItemOrigin},
    pod::{Pod, flag},
    rendered::Chart,
};
use crate::{
    failure::{Failure, Result},
    input::{Files, Folder, Source},
    k8s::{Fields, Object, ObjectRef, decode_bytes, kinds},
    plan::{self, Manifest, Plan, ReleaseArgs, footprint::Phase},
    stored::installed::{PLAN_KEY, is_plan},
};

/// One plan in a rendered chart. A release has one for each use of hookwright's subchart.
pub struct RenderedPlan {
    pub plan: Plan,
    /// The plan as it is written.
    pub document: Value,
    /// The CRDs and the manifests that the plan applies.
    pub items: Vec<Item>,
    /// The files that the plan's first Job mounts.
    pub files: Files,
    jobs: Vec<(Phase, ObjectRef)>,
    pub early_job: Option<ObjectRef>,
}

impl RenderedPlan {
    /// A plan that does nothing, with which `validate` finds the problems that a chart has by itself.
    pub fn without_work(chart: &Chart) -> Result<Self> {
        let source = Source::read("an empty plan", &b"{name: none, prune: true}"[..])?;
        let plan = plan::load(&source, &Folder::current(), chart.namespace.clone())?;
        Ok(Self {
            plan,
            document: Value::Null,
            items: Vec::new(),
            files: Files::new(),
            jobs: Vec::new(),
            early_job: None,
        })
    }

    /// The chart's objects that `post` reads or changes. `diff` must see them as Helm will have left them.
    pub fn objects_read_in_post<'a>(&'a self, chart: &'a Chart) -> impl Iterator<Item = (ObjectRef, &'a Object)> {
        let plan = &self.plan;
        let mut named: Vec<_> = plan.targets().map(|target| &target.object).collect();
        for certificate in &plan.certificates {
            named.push(&certificate.secret);
            named.extend(certificate.managed().into_iter().flat_map(|managed| &managed.restart));
        }
        named.extend(plan.secrets.iter().flat_map(|secret| &secret.restart));
        let selections: Vec<_> = plan
            .stages_in(Phase::Post)
            .flat_map(|(_, stage)| stage.targets())
            .map(|target| &target.selection)
            .collect();
        chart.items.iter().filter(|item| item.precedes_post()).filter_map(move |item| {
            let is_met =
                named.contains(&&item.object) || selections.iter().any(|selection| chart.selects(selection, item));
            is_met.then(|| (item.object.clone(), &item.body))
        })
    }

    /// The Job that runs this phase of an install, an upgrade or an uninstall.
    pub fn job<'a>(&self, chart: &'a Chart, phase: Phase) -> Option<&'a Item> {
        self.jobs.iter().find(|(of, _)| *of == phase).and_then(|(_, job)| chart.find(job))
    }
}

pub fn plans(chart: &mut Chart) -> Result<Vec<RenderedPlan>> {
    let holders = chart.items_of_kind(&kinds::CONFIG_MAP).filter(|item| is_plan(&item.body));
    let mut plans = holders.map(|holder| load(chart, holder)).collect::<Result<Vec<_>>>()?;
    if plans.is_empty() {
        let cause = "this is a Kubernetes manifest, not a plan, and no plan is rendered with it";
        let remedy =
            "for a chart, `hookwright init CHART` writes one. To apply the file, list it under a stage's `apply`";
        return Err(Failure::usage(&chart.input, cause, remedy));
    }
    let definitions = plans.iter().flat_map(|rendered| rendered.plan.definitions());
    chart.add_kinds(definitions.map(|definition| definition.defines.clone()).collect());
    for rendered in &mut plans {
        rendered.items = applied_items(chart, &rendered.plan);
    }
    Ok(plans)
}

fn load(chart: &Chart, holder: &Item) -> Result<RenderedPlan> {
    let set = holder.object.name.strip_suffix("-plan").unwrap_or_default();
    let is_of_set = |pod: &Pod| {
        let suffix = pod.template.labels.get("hookwright/set").and_then(|label| label.strip_prefix(set));
        suffix.is_some_and(|suffix| ["", "-pre", "-cleanup", "-post-cleanup"].contains(&suffix))
    };
    let mut jobs = Vec::new();
    let mut early_job = None;
    for pod in chart.items_of_kind(&kinds::JOB).filter_map(Pod::of).filter(is_of_set) {
        let arguments = pod.template.containers.first().map(|container| pod.arguments(container)).unwrap_or_default();
        if arguments.first().is_some_and(|command| command == "early") {
            early_job = Some(pod.owner.object.clone());
        }
        jobs.extend(phases(&arguments).iter().map(|phase| (*phase, pod, arguments.clone())));
    }
    jobs.sort_by_key(|(phase, ..)| *phase);

    // Only the first Job has the whole plan. Later Jobs may lack the CRDs, and uninstall Jobs get only their stages.
    let (text, folder, files) = match jobs.iter().find(|(phase, ..)| !phase.is_uninstall()) {
        Some((_, pod, arguments)) => {
            let files = mounted_files(chart, *pod);
            let path = Path::new(flag(arguments, "file").unwrap_or_default());
            let missing = || Failure::usage(pod.owner, "its plan is not rendered with it", WHOLE_CHART);
            let text = files.get(path).ok_or_else(missing)?.to_vec();
            (text, path.parent().unwrap_or(path).into(), files)
        }
        None => (holder.body["data"][PLAN_KEY].text().into(), PathBuf::new(), Files::new()),
    };
    let source = Source::read(&format!("{PLAN_KEY} of configmap/{}", holder.object.name), text.as_slice())?;
    let mut plan = plan::load(&source, &Folder::Mounted(folder, files.clone()), chart.namespace.clone())?;

    let has_job = |phase| jobs.iter().any(|(of, ..)| *of == phase);
    let has_work = |phase| {
        plan.footprint.uses.iter().any(|used| used.phases.contains(&phase) && !used.purpose.needs().is_incidental)
    };
    if let Some(phase) = [Phase::Pre, Phase::Post].into_iter().find(|phase| has_work(*phase) && !has_job(*phase)) {
        return Err(Failure::usage(holder, format!("the plan's {phase} Job is not rendered with it"), WHOLE_CHART));
    }
    if let Some((.., arguments)) = jobs.iter().find(|(.., arguments)| flag(arguments, "release").is_some()) {
        let ordinary = chart.items.iter().filter(|item| item.is_release_object());
        plan.release = ReleaseArgs {
            release: flag(arguments, "release").and_then(|value| value.parse().ok()),
            application: flag(arguments, "application").map(Into::into),
            subchart: flag(arguments, "subchart").map(Into::into),
            unnested_plan: jobs.iter().find_map(|(.., arguments)| flag(arguments, "unnested-plan")).map(Into::into),
            rendered: Some(ordinary.map(|item| item.body.clone()).collect()),
            ..ReleaseArgs::default()
        };
    }
    plan.release.chart_prefix = format!("{}/{set}", chart.namespace).parse().ok();
    let jobs = jobs.into_iter().map(|(phase, pod, _)| (phase, pod.owner.object.clone())).collect();
    Ok(RenderedPlan { items: Vec::new(), document: source.first_document()?, plan, files, jobs, early_job })
}

const WHOLE_CHART: &str = "render the whole chart, without --no-hooks or --show-only";

/// The phases that a Job's arguments run. Rollback Jobs, `early`, `validate` and `reinject` count as running none.
fn phases(arguments: &[String]) -> &'static [Phase] {
    match (arguments.first().map(String::as_str), flag(arguments, "phase")) {
        _ if arguments.iter().any(|argument| argument == "--rollback") => &[],
        (Some("early" | "validate" | "reinject"), _) => &[],
        (Some("cleanup"), _) => &[Phase::Cleanup],
        (_, Some("pre")) => &[Phase::Pre],
        (_, Some("post")) => &[Phase::Post],
        (_, Some("postCleanup")) => &[Phase::PostCleanup],
        _ => &[Phase::Pre, Phase::Post],
    }
}

/// The files that the chart's ConfigMaps and Secrets become in a pod.
fn mounted_files(chart: &Chart, pod: Pod) -> Files {
    let mut files = Files::new();
    for (object, mount) in pod.mounts() {
        let Some(holder) = chart.find(&object) else { continue };
        let (plain, encoded) = if holder.is(&kinds::SECRET) { ("stringData", "data") } else { ("data", "binaryData") };
        let plain = holder.body[plain].entries().map(|(key, value)| (key, value.text().into()));
        for (key, bytes) in plain.chain(holder.body[encoded].entries().map(|(key, value)| (key, decode_bytes(value)))) {
            let listed = mount.items.iter().find(|item| item.key == *key).map(|item| item.path.as_str());
            let Some(path) = listed.or(mount.items.is_empty().then_some(key)) else { continue };
            for place in &mount.places {
                if let Ok(below) = Path::new(path).strip_prefix(place.sub_path.as_deref().unwrap_or_default()) {
                    let file = Path::new(&place.mount_path).components().chain(below.components());
                    files.insert(file.collect(), Vec::as_slice(&bytes).into());
                }
            }
        }
    }
    files
}

fn applied_items(chart: &Chart, plan: &Plan) -> Vec<Item> {
    let crds = plan.crds.iter().map(|crd| (crd.object.clone(), crd.body.value(), ItemOrigin::PlanCrds));
    let staged = plan.stages.iter().enumerate().flat_map(|(index, stage)| {
        let item =
            move |staged: &Manifest| (chart.resolve(&staged.reference), staged.body.value(), ItemOrigin::Stage(index));
        stage.apply.iter().map(item)
    });
    crds.chain(staged).map(|(object, body, origin)| Item::new(object, Object(body), origin)).collect()
}
