//! Judges the hook Jobs that the new chart no longer has, and whether the plan's Jobs can start wherever those could.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    baseline::redacted,
    certgen::CertgenCalls,
    certificates::CertificateComparison,
    difference::{Difference, Judgement, differing_field, require},
    keys,
    release::Release,
    steps, support,
};
use crate::{
    input::Source,
    k8s::{
        Fields, kinds, pointer_to,
        view::{pod, rbac},
    },
    plan::footprint::Phase,
    workstation::chart::{item::Item, pod::Pod, rendered::Chart},
};

/// A Job has gone whose command nothing here can interpret.
#[derive(Clone, Serialize)]
pub struct Unproven {
    pub job: String,
    pub events: String,
    pub commands: Vec<String>,
    /// What the plan does at the same moment of a release.
    pub plan: Vec<String>,
}

pub struct GoneHooks<'a> {
    old: &'a Release,
    new: &'a Release,
    pub jobs: Vec<&'a Item>,
    /// Their accounts, roles, policies and files.
    support: Vec<&'a Item>,
    pub certgen: CertgenCalls<'a>,
}

impl<'a> GoneHooks<'a> {
    pub fn among(old: &'a Release, new: &'a Release, gone: &[(&'a Item, &'a Item)]) -> Self {
        let mut certgen = CertgenCalls::read(&old.chart);
        let gone = || gone.iter().map(|(item, _)| *item);
        let jobs: Vec<_> = gone().filter(|item| is_hook_job(item) || has(&certgen.jobs, item)).collect();
        if !jobs.iter().any(|job| has(&certgen.jobs, job)) {
            certgen = CertgenCalls::default();
        }
        let orphans = support::needed_only_by(&old.chart, &jobs);
        let support = gone().filter(|item| has(&orphans, item) || support::is_needless(item, &new.chart)).collect();
        Self { old, new, jobs, support, certgen }
    }

    pub fn includes(&self, item: &Item) -> bool {
        has(&self.jobs, item) || has(&self.support, item)
    }

    fn others(&self) -> impl Iterator<Item = &'a Item> + '_ {
        self.jobs.iter().copied().filter(|job| !has(&self.certgen.jobs, job))
    }

    /// Whether a Job has gone that may have done anything in an uninstall, or else in an install or an upgrade.
    pub fn has_unproven_work(&self, is_uninstall: bool) -> bool {
        self.others().any(|job| phase_of(job).is_uninstall() == is_uninstall && !self.only_applied_crd_folders(job))
    }

    fn only_applied_crd_folders(&self, job: &Item) -> bool {
        is_crd_job(&self.old.chart, job) && self.old.chart.items.iter().any(Item::is_in_crd_folder)
    }

    pub fn check(&self, certificates: &mut CertificateComparison<'a>) -> Vec<Judgement> {
        let mut judgements: Vec<_> =
            self.certgen.creates.iter().map(|call| certificates.check_certgen(call, &self.certgen.patches)).collect();
        for job in &self.jobs {
            let phase = phase_of(job);
            let is_replaced = !steps::describe(self.new, phase.is_uninstall()).is_empty();
            judgements.push(
                require(is_replaced, job, "", "NEW lacks this Job, and no plan does anything in its place")
                    .and_then(|()| self.check_scheduling(job, phase)),
            );
        }
        for job in self.others().filter(|job| is_crd_job(&self.old.chart, job)) {
            judgements.push(self.check_crds(job));
        }
        let kept = self.new.chart.pods().map(|pod| pod.owner).find(|job| is_crd_job(&self.new.chart, job));
        let is_newly_planned =
            |crd: &Item| crd.is(&kinds::CRD) && !self.old.planned().any(|own| own.object == crd.object);
        let is_from_folder =
            |crd: &Item| self.new.chart.items.iter().any(|own| own.is_in_crd_folder() && own.object == crd.object);
        if let Some(job) = kept
            && self.new.planned().any(|crd| is_newly_planned(crd) && is_from_folder(crd))
        {
            judgements.push(Err(Difference::new(job, "", "it applies the CRDs, and now the plan does too")));
        }
        if !self.jobs.is_empty()
            && let Some(policy) = self.support.iter().find(|item| support::is_network_policy(item))
        {
            let has_own = self
                .new
                .chart
                .items
                .iter()
                .any(|item| item.is_from_hookwright_chart() && support::is_network_policy(item));
            judgements.push(require(
                has_own,
                policy,
                "",
                "it let its Job reach the API server, and the new Jobs have no such policy",
            ));
        }
        judgements
    }

    /// The Job may have applied the chart's `crds/`, or CRDs from a ConfigMap.
    fn check_crds(&self, job: &Item) -> Judgement {
        let planned = |name: &str| self.new.planned().find(|own| own.is(&kinds::CRD) && own.body.name() == name);
        let in_folders = self.old.chart.items.iter().filter(|item| item.is_in_crd_folder() && item.is(&kinds::CRD));
        let is_mounted = |item: &&Item| Pod::of(job).is_some_and(|pod| pod.mounts_of(&item.object).next().is_some());
        let files: Vec<_> = self.support.iter().copied().filter(is_mounted).flat_map(crds_in).collect();
        for crd in in_folders.map(|item| &item.body.0).chain(&files) {
            let name = crd["metadata"]["name"].text();
            let Some(own) = planned(name) else {
                return Err(Difference::new(job, "", format!("it applied the CRD {name}, and the plan does not")));
            };
            if files.contains(crd)
                && let Some(field) = differing_field(&essence(crd), &essence(&own.body))
            {
                return Err(Difference::new(own, field, "the old Job applied it with another value"));
            }
        }
        require(self.new.planned().any(|own| own.is(&kinds::CRD)), job, "", "it applied CRDs, and the plan has none")
    }

    /// The work of a Job may have moved to another phase, so if the plan has no Job for its own, any other stands for that.
    fn check_scheduling(&self, job: &Item, phase: Phase) -> Judgement {
        let jobs_in =
            |phase: Phase| self.new.plans.iter().filter_map(move |rendered| rendered.job(&self.new.chart, phase));
        let mut successors: Vec<_> = jobs_in(phase).collect();
        if successors.is_empty() {
            let phases =
                if phase.is_uninstall() { [Phase::Cleanup, Phase::PostCleanup] } else { [Phase::Pre, Phase::Post] };
            successors = phases.into_iter().flat_map(jobs_in).collect();
        }
        let rivals: Vec<_> = self.jobs.iter().map(|job| pod::scheduling(&job.body)).collect();
        let mut lacking = successors.iter().map(|successor| lacking_scheduling(job, successor, &rivals));
        match lacking.clone().all(|field| field.is_some()).then(|| lacking.next()) {
            Some(Some(Some(field))) => {
                Err(Difference::new(job, format!(".spec.template.spec.{field}"), "the plan's Job lacks this"))
            }
            Some(None) => {
                Err(Difference::new(job, "", "NEW lacks this Job, and renders none of hookwright's in its place"))
            }
            _ => Ok(()),
        }
    }

    pub fn unproven(&self) -> Vec<Unproven> {
        let secrets =
            self.old.chart.items_of_kind(&kinds::SECRET).flat_map(|item| keys::values(&item.body).into_values());
        let secrets: Vec<_> = secrets.map(|value| String::from_utf8_lossy(&value).into_owned()).collect();
        let describe = |job: &Item| Unproven {
            job: job.to_string(),
            events: job.hook().unwrap_or_default().into(),
            commands: command_of(job)
                .iter()
                .map(|command| redacted(command, secrets.iter().map(String::as_str)))
                .collect(),
            plan: steps::describe(self.new, phase_of(job).is_uninstall()),
        };
        self.others().map(describe).collect()
    }
}

/// The first field with which the old Job could start and the new one may not. `rivals` are the other replaced Jobs' fields.
pub fn lacking_scheduling(old: &Item, new: &Item, rivals: &[Value]) -> Option<String> {
    let kept = pod::scheduling(&new.body);
    let is_kept = |(field, wanted): &(&String, &Value)| {
        // One pod cannot have two priority classes, so it may have that of any Job that it replaces.
        let is_like_a_job = |pointer: &str| {
            rivals
                .iter()
                .chain([&pod::scheduling(&old.body)])
                .any(|job| job.pointer(pointer).is_some_and(|own| Some(own) == kept.pointer(pointer)))
        };
        match wanted {
            Value::Array(items) => items.iter().all(|item| kept[field].items().contains(item)),
            Value::Object(labels) if *field == "nodeSelector" => {
                labels.keys().all(|key| is_like_a_job(&pointer_to("/nodeSelector", key)))
            }
            _ => is_like_a_job(&format!("/{field}")),
        }
    };
    pod::scheduling(&old.body).entries().find(|entry| !is_kept(entry)).map(|(field, _)| field.clone())
}

/// A CRD without the labels and annotations that only say which release it is from.
fn essence(crd: &Value) -> Value {
    let is_own =
        |key: &str| !["helm.sh/", "meta.helm.sh/", "app.kubernetes.io/"].iter().any(|start| key.starts_with(start));
    let own = |map: &str| {
        crd["metadata"][map]
            .entries()
            .filter(|(key, _)| is_own(key))
            .map(|(key, value)| (key, value.clone()))
            .collect::<Value>()
    };
    json!({"metadata": {"labels": own("labels"), "annotations": own("annotations")}, "spec": crd["spec"]})
}

/// The CRDs that a ConfigMap brings to a hook Job.
pub fn crds_in(item: &Item) -> Vec<Value> {
    if !item.is(&kinds::CONFIG_MAP) || item.hook().is_none() {
        return Vec::new();
    }
    let texts = item.body["data"].entries().map(|(_, text)| Source::of_text("", text.text().into()));
    texts.filter_map(|source| source.first_document().ok()).filter(|file| kinds::CRD.describes(file)).collect()
}

pub fn is_hook_job(item: &Item) -> bool {
    item.pod.is_some() && item.hook().is_some() && !item.is_test() && (item.is(&kinds::JOB) || item.is(&kinds::POD))
}

/// Whether the Job's words, or its permissions, show that it applies CRDs before an install or an upgrade.
pub fn is_crd_job(chart: &Chart, job: &Item) -> bool {
    if !is_hook_job(job) || phase_of(job) != Phase::Pre {
        return false;
    }
    let command = command_of(job).join(" ").to_lowercase();
    let applies =
        command.split(|c: char| !c.is_ascii_alphabetic()).any(|word| ["apply", "replace", "install"].contains(&word));
    let may_write_crds = || {
        support::needed_only_by(chart, &[job]).iter().any(|role| rbac::allows(&role.body, "patch", &kinds::CRD, None))
    };
    applies && (command.contains("crd") || job.object.name.contains("crd") || may_write_crds())
}

/// The image and the arguments of each container, in the order in which they run.
pub fn command_of(job: &Item) -> Vec<String> {
    let containers = job.pod.iter().flat_map(pod::PodTemplate::containers_in_order);
    containers.map(|container| format!("{}: {}", container.image, container.arguments.join(" ").trim())).collect()
}

fn phase_of(job: &Item) -> Phase {
    let first_event = [
        ("pre-install", Phase::Pre),
        ("pre-upgrade", Phase::Pre),
        ("post-install", Phase::Post),
        ("post-upgrade", Phase::Post),
        ("pre-delete", Phase::Cleanup),
        ("post-delete", Phase::PostCleanup),
    ];
    first_event.into_iter().find(|(event, _)| job.runs_at(event)).map_or(Phase::Pre, |(_, phase)| phase)
}

fn has(items: &[&Item], item: &Item) -> bool {
    items.iter().any(|other| std::ptr::eq(*other, item))
}
