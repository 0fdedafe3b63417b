//! Installs and upgrades CRDs: checks them all, writes those that differ, and waits until they are served.

mod fit;
mod migrate;
mod rewrite;
mod safety;
pub mod schema;
mod served;
mod spec;
pub mod stamp;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    cluster::{Action, ApiError, Extent, Fault, Guard, Write},
    failure::{Class, Failure, Finding, Result, joined},
    object::{Fields, Object, ObjectRef, contains, fingerprint, marks, merge_patch},
    plan::{Compact, Definition, OnUnsafe, Plan},
    protect::{self, Cover, Seen},
    rbac::{Rights, Verb},
    report::Outcome,
    run::{Attempt, Run, each},
};

pub use migrate::{migrate, migration_rights};
use stamp::Stamp;

/// A CRD can be a megabyte, and costs the API server far more than it costs us.
const AT_ONCE: usize = 4;

/// The CA bundle, in PEM, for each CRD that a certificate is injected into.
pub type Bundles = BTreeMap<ObjectRef, Vec<u8>>;

/// Returns whether any CRD was written.
pub async fn install(run: &Run, plan: &Plan, seen: Seen, bundles: &Bundles) -> Result<bool> {
    run.clock().enter("crds");
    let installer = Installer { run, on_unsafe: plan.on_unsafe, defers_to_migration: plan.migrate, bundles };
    installer.install(plan.crds.iter().collect(), seen).await
}

pub async fn install_in_stage(run: &Run, plan: &Plan, definitions: &[&Definition]) -> Result<()> {
    let installer = Installer { run, on_unsafe: plan.on_unsafe, defers_to_migration: false, bundles: &Bundles::new() };
    installer.install(definitions.to_vec(), Seen::new()).await.map(drop)
}

pub fn install_rights<'a>(definitions: impl IntoIterator<Item = &'a Definition>, rights: &mut Rights) {
    for definition in definitions {
        rights.on(&definition.object, Verb::APPLY);
        rights.on_kind(&definition.defines.resource, None, &[Verb::List]);
    }
}

struct Installer<'a> {
    run: &'a Run,
    on_unsafe: OnUnsafe,
    /// Leaves a change of storage, and the dropping of old versions, to `post`.
    defers_to_migration: bool,
    bundles: &'a Bundles,
}

enum Decision {
    Unchanged,
    Keep,
    Refuse(Vec<String>),
    Create,
    /// Held as text, since every CRD is decided before any is written.
    Update {
        guard: Guard,
        shed: Option<Compact>,
        body: Compact,
    },
}

impl Installer<'_> {
    async fn install(&self, mut pending: Vec<&Definition>, mut seen: Seen) -> Result<bool> {
        self.run.report.reserve(pending.iter().map(|crd| &crd.object));
        let (mut to_serve, mut has_written) = (Vec::new(), false);
        while !pending.is_empty() {
            let decide = async |crd: &Definition| self.decide(crd, seen.get(&crd.object)).await;
            let decisions = each(pending.iter().copied(), AT_ONCE, decide).await?;
            seen.clear();
            refuse_if_unsafe(&pending, &decisions)?;

            let carry_out = async |(crd, decision)| self.carry_out(crd, decision).await;
            let attempts = each(pending.iter().copied().zip(&decisions), AT_ONCE, carry_out).await?;
            let mut stale = Vec::new();
            for ((crd, decision), is_done) in pending.into_iter().zip(&decisions).zip(attempts) {
                has_written |= matches!(decision, Decision::Create | Decision::Update { .. });
                match decision {
                    _ if !is_done => stale.push(crd),
                    Decision::Keep => {}
                    _ => to_serve.push(crd),
                }
            }
            pending = stale;
        }
        served::wait(self.run, &to_serve).await?;
        Ok(has_written)
    }

    async fn decide(&self, crd: &Definition, seen: Option<&Option<Object>>) -> Result<Decision> {
        let cluster = &self.run.cluster;
        let metadata = match seen {
            Some(metadata) => metadata.clone(),
            None => cluster.get(&crd.object, Extent::Metadata).await?,
        };
        if metadata.as_ref().is_none_or(|metadata| is_as_stamped(crd, metadata)) {
            return Ok(if metadata.is_some() { Decision::Unchanged } else { Decision::Create });
        }
        loop {
            let Some(live) = cluster.get(&crd.object, Extent::Whole).await? else { return Ok(Decision::Create) };
            if live.is_terminating() {
                let remedy = "wait until it is gone, then run again. Finalizers on its objects may be holding it";
                return Err(Failure::refused(&crd.object, "it is being deleted, with all its objects", remedy));
            }
            match self.decide_update(crd, &live).await {
                Err(ApiError { fault: Fault::Conflict, .. }) => {}
                decision => return Ok(decision?),
            }
        }
    }

    async fn decide_update(&self, crd: &Definition, live: &Object) -> Result<Decision, ApiError> {
        let (Run { cluster, report }, object) = (self.run, &crd.object);
        let mut wanted = crd.body.value();
        if self.defers_to_migration && spec::migrates(live, &wanted) {
            wanted = spec::interim(live, wanted);
        }
        let verdict = safety::assess(cluster, &crd.defines.resource, live, &wanted).await;
        if !verdict.dangers.is_empty() {
            let lead = match self.on_unsafe {
                OnUnsafe::Apply if verdict.is_impossible => return Ok(Decision::Refuse(verdict.dangers)),
                OnUnsafe::Apply => "unsafe, but applied as asked",
                OnUnsafe::Keep => "the live CRD is kept, since the plan's is unsafe",
                OnUnsafe::Refuse if safety::is_covered(live, &wanted) => {
                    "the live CRD is kept, since it has all that the plan's has, and the plan's is unsafe"
                }
                OnUnsafe::Refuse => return Ok(Decision::Refuse(verdict.dangers)),
            };
            verdict.dangers.iter().for_each(|danger| report.warn(object, format_args!("{lead}: {danger}")));
            if self.on_unsafe != OnUnsafe::Apply {
                return Ok(Decision::Keep);
            }
        }

        let hash = fingerprint(Compact::new(&wanted).text());
        let mut body = spec::complete(wanted, Some(live), self.bundles.get(object).map(Vec::as_slice));
        if let Some(stamp) = live.annotation(stamp::KEY) {
            *body.at(&["metadata", "annotations", stamp::KEY]) = stamp.into();
        }
        // The stamp goes with the leftovers, so that the apply is still due if it does not follow at once.
        let unstamped = json!({"annotations": {stamp::KEY: null}});
        let shed = spec::if_leftovers(live, &body);
        let shed = shed.map(|spec| json!({"metadata": unstamped, "spec": merge_patch(&live["spec"], &spec)}));
        let first = shed.clone().map_or_else(|| Action::Apply(body.clone()), Action::Merge);
        let predicted = cluster.predict(object, Some(live), Write::new(first, Guard::of(Some(live)))).await?;
        // A stamp that is merely behind, after another party wrote the `caBundle`, is not worth a write.
        let is_stamped = Stamp::of(live).is_some_and(|stamp| stamp.hash == hash);
        if is_stamped && shed.is_none() && predicted.content() == live.content() {
            return Ok(Decision::Unchanged);
        }

        verdict.warnings.iter().for_each(|warning| report.warn(object, warning));
        let others = spec::other_installers(live);
        if !others.is_empty() {
            report.explain(object, format_args!("taking over from field manager {}", joined(others, ", ")));
        }
        let generation = live.generation() + i64::from(predicted["spec"] != live["spec"]);
        let body = Compact::new(&stamped(body, &Stamp { hash, generation }));
        Ok(Decision::Update { guard: Guard::of(Some(live)), shed: shed.as_ref().map(Compact::new), body })
    }

    /// Returns false if the CRD changed after the decision.
    async fn carry_out(&self, crd: &Definition, decision: &Decision) -> Result<bool> {
        let write = async |action, guard| {
            self.run.write(&crd.object, Write::new(action, guard).replying(Extent::Metadata)).await
        };
        let attempt = match decision {
            Decision::Unchanged => {
                self.run.report.record(&crd.object, Outcome::Unchanged);
                return Ok(true);
            }
            Decision::Keep | Decision::Refuse(_) => {
                self.run.report.record(&crd.object, Outcome::Kept);
                return Ok(true);
            }
            Decision::Create => {
                let body = spec::complete(crd.body.value(), None, self.bundles.get(&crd.object).map(Vec::as_slice));
                write(Action::Apply(stamped(body, &Stamp { hash: crd.hash.clone(), generation: 1 })), Guard::Absent)
                    .await?
            }
            Decision::Update { guard, shed: None, body } => write(Action::Apply(body.value()), guard.clone()).await?,
            Decision::Update { guard, shed: Some(shed), body } => {
                match write(Action::Merge(shed.value()), guard.clone()).await? {
                    Attempt::Done(shed) => write(Action::Apply(body.value()), Guard::of(shed.as_ref())).await?,
                    Attempt::Stale => Attempt::Stale,
                }
            }
        };
        let Attempt::Done(written) = attempt else { return Ok(false) };
        // The apply may have removed a keep annotation that an earlier manifest set to its own value.
        protect::one(self.run, &crd.object, written, Cover::Always).await?;
        Ok(true)
    }
}

fn is_as_stamped(crd: &Definition, metadata: &Object) -> bool {
    let mut wanted = crd.metadata.clone();
    marks::keep_argo_cd_options(&mut wanted, Some(metadata));
    Stamp::current(metadata).is_some_and(|stamp| stamp.hash == crd.hash)
        && ["labels", "annotations"].iter().all(|key| contains(&metadata["metadata"][key], &wanted[key]))
        && marks::missing_keeps(Some(metadata)).entries().next().is_none()
        && !metadata.is_terminating()
}

fn stamped(mut crd: Value, stamp: &Stamp) -> Value {
    *crd.at(&["metadata", "annotations", stamp::KEY]) = stamp.text().into();
    crd
}

fn refuse_if_unsafe(definitions: &[&Definition], decisions: &[Decision]) -> Result<()> {
    let mut findings = Vec::new();
    for (crd, decision) in definitions.iter().zip(decisions) {
        if let Decision::Refuse(dangers) = decision {
            findings.extend(dangers.iter().map(|danger| Finding::new(&crd.object, format!("unsafe: {danger}"))));
        }
    }
    if findings.is_empty() { Ok(()) } else { Err(unsafe_change(findings)) }
}

fn unsafe_change(findings: Vec<Finding>) -> Failure {
    let remedy = "do as that says; or pass --on-unsafe keep to leave the live CRD, or --on-unsafe apply to accept the loss of a field";
    Failure::new(Class::Refused, findings, remedy)
}
