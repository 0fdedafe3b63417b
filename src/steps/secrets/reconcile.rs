//! Reads the Secrets, decides for all of them, and then writes them in the order of their dependencies.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    decision::{self, Circumstances, KeyChanges},
    draft::SecretUpdate,
    loss,
    marks::KNOWN,
    restart::restart_workloads,
    revocation::{self, Giver},
    stored::{self, StoredSecrets},
};
use crate::{
    cluster::{Action, Extent, Precondition, Write},
    failure::Result,
    k8s::{
        Fields, Object, ObjectRef,
        ownership::{self, SECRETS_MANAGER},
    },
    plan::{Plan, Secret, footprint::Phase},
    report::Outcome,
    run::{Attempt, Run},
    warning::{Warning, fail_unless_excused},
};

/// Fails if any of the plan's Secrets is lost, or cannot be made as the plan says. Writes nothing.
pub async fn check<'a>(run: &'a Run, plan: &'a Plan) -> Result<CheckedSecrets<'a>> {
    run.progress().enter("secrets");
    let writer = SecretWriter::new(run, plan, Phase::Pre, plan.secrets.iter().collect());
    let stored = stored::read(&run.cluster, &writer.secrets).await?;
    let updates = writer.decide(&stored, KeyChanges::All)?;
    Ok(CheckedSecrets { writer, stored, updates })
}

/// The plan's Secrets, with the decisions that were made when they were last read.
pub struct CheckedSecrets<'a> {
    writer: SecretWriter<'a>,
    stored: StoredSecrets,
    updates: Vec<SecretUpdate>,
}

impl CheckedSecrets<'_> {
    /// Claims each text that is made from another Secret, before anything changes that Secret. Otherwise a run that is
    /// killed between the two writes could no longer see that the text was right.
    pub async fn claim_texts(&self) -> Result<()> {
        let SecretWriter { run, plan, secrets, .. } = &self.writer;
        let needs_claim = |secret: &&Secret| self.stored.contains_key(&secret.object) && !secret.sources().is_empty();
        let dependent = secrets.iter().copied().filter(needs_claim).collect();
        SecretWriter::new(run, plan, Phase::Pre, dependent).converge(KeyChanges::OnlyClaims, None).await
    }

    pub async fn write(self) -> Result<()> {
        self.writer.converge(KeyChanges::All, Some((self.stored, self.updates))).await
    }
}

/// Makes in `post` the changes that `pre` had to leave out, because Helm rendered a Secret once more.
pub async fn update_leaving(run: &Run, plan: &Plan) -> Result<()> {
    let mut writer = SecretWriter::new(run, plan, Phase::Pre, plan.secrets.iter().collect());
    if writer.leaving.is_empty() {
        return Ok(());
    }
    writer.awaits_helm = false;
    writer.converge(KeyChanges::All, None).await
}

/// Does for `post` and a renewal what [`check`] and [`CheckedSecrets::claim_texts`] do for `pre`.
pub async fn prepare_for_new_certificates(run: &Run, plan: &Plan, phase: Phase) -> Result<()> {
    // Issuing a certificate would create its Secret again, and so hide the loss of the keys that were beside it.
    for secret in plan.secrets.iter().filter(|secret| plan.certificates.iter().any(|own| own.secret == secret.object)) {
        let history = &plan.release.secret_history;
        if (phase == Phase::Renew || history.has_existed(&secret.object))
            && let live = run.cluster.get(&secret.object, Extent::Whole).await?
            && let Err(failure) = loss::refuse_if_lost(secret, live.as_ref(), history)
        {
            fail_unless_excused(plan.excuse(phase), failure)?;
        }
    }
    SecretWriter::of_certificate_texts(run, plan, phase).converge(KeyChanges::OnlyClaims, None).await
}

/// Updates the `text` keys that include a certificate, because that certificate may just have been reissued.
pub async fn update_certificate_texts(run: &Run, plan: &Plan, phase: Phase) -> Result<()> {
    let writer = SecretWriter::of_certificate_texts(run, plan, phase);
    writer.converge(if phase == Phase::Renew { KeyChanges::NoGeneration } else { KeyChanges::All }, None).await?;
    for secret in &writer.secrets {
        restart_workloads(run, secret).await?;
    }
    Ok(())
}

/// Restarts for the values that `pre` has changed. That waits until `post`, because the old pods may yet have to stay.
pub async fn restart_for_changed_values(run: &Run, plan: &Plan) -> Result<()> {
    for secret in plan.secrets.iter().filter(|secret| !secret.follows_certificate) {
        restart_workloads(run, secret).await?;
    }
    Ok(())
}

struct SecretWriter<'a> {
    run: &'a Run,
    plan: &'a Plan,
    phase: Phase,
    secrets: Vec<&'a Secret>,
    leaving: Vec<ObjectRef>,
    awaits_helm: bool,
}

impl<'a> SecretWriter<'a> {
    fn new(run: &'a Run, plan: &'a Plan, phase: Phase, secrets: Vec<&'a Secret>) -> Self {
        let objects = secrets.iter().map(|secret| secret.object.clone());
        let leaving = objects.filter(|object| plan.release.is_leaving(object)).collect();
        // A rollback to this revision restores its values in `pre`, so that Helm finds no conflict.
        Self { run, plan, phase, secrets, leaving, awaits_helm: phase == Phase::Pre && !plan.is_rollback() }
    }

    fn of_certificate_texts(run: &'a Run, plan: &'a Plan, phase: Phase) -> Self {
        Self::new(run, plan, phase, plan.secrets.iter().filter(|secret| secret.follows_certificate).collect())
    }

    fn decide(&self, stored: &StoredSecrets, changes: KeyChanges) -> Result<Vec<SecretUpdate>> {
        let giver = revocation::giver_id(self.plan);
        let terms = Circumstances {
            giver: (self.phase == Phase::Pre).then_some(Giver(&giver)),
            leaving: &self.leaving,
            awaits_helm: self.awaits_helm,
            changes,
            awaits_certificates: self.phase == Phase::Pre,
            history: &self.plan.release.secret_history,
        };
        decision::decide_all(&self.secrets, stored, terms).or_else(|failure| {
            fail_unless_excused(self.plan.excuse(self.phase), failure)?;
            decision::decide_all(&self.secrets, stored, Circumstances { changes: KeyChanges::OnlyNewKeys, ..terms })
        })
    }

    /// If several runs generate values at once, only one write succeeds. The others discard theirs and read again.
    ///
    /// The `earlier` decisions are used if the Secrets are still as they were then, since keys and hashes take time.
    async fn converge(
        &self,
        changes: KeyChanges,
        mut earlier: Option<(StoredSecrets, Vec<SecretUpdate>)>,
    ) -> Result<()> {
        if self.secrets.is_empty() {
            return Ok(());
        }
        self.run.progress().enter("secrets");
        let mut tracked = BTreeSet::new();
        'read: loop {
            let stored = stored::read(&self.run.cluster, &self.secrets).await?;
            let updates = match earlier.take() {
                Some((as_read, updates)) if as_read == stored => updates,
                _ => self.decide(&stored, changes)?,
            };
            for (Secret { object, .. }, update) in self.secrets.iter().zip(updates) {
                let live = stored.get(object);
                if let Some(untracked) = live.filter(|live| update.takes_keys && live.managed_fields().is_empty())
                    && tracked.insert(object)
                {
                    self.start_tracking_owners(object, untracked).await?;
                    continue 'read;
                }
                if let Attempt::Stale = self.write(object, live, update).await? {
                    continue 'read;
                }
            }
            return Ok(());
        }
    }

    /// A restore may leave an object without `managedFields`. The API server then records no owner until the next apply.
    async fn start_tracking_owners(&self, object: &ObjectRef, live: &Object) -> Result<()> {
        let write = Write::new(Action::Apply(json!({})), Precondition::of(Some(live))).with_manager(SECRETS_MANAGER);
        self.run.write(object, write).await?;
        Ok(())
    }

    async fn write(&self, object: &ObjectRef, live: Option<&Object>, update: SecretUpdate) -> Result<Attempt> {
        let report = &self.run.report;
        let mut content = update.content;
        let label = self.plan.release.label();
        if (content.is_some() || live.is_some_and(|live| live.annotation(KNOWN).is_some()))
            && ownership::lacks_release_label(live, label)
        {
            *content.get_or_insert_default().at(&["metadata", "labels", ownership::RELEASE_LABEL]) = label.into();
        }
        let Some(content) = content else {
            if live.is_some() {
                report.record(object, Outcome::Unchanged);
            }
            return Ok(Attempt::Done(None));
        };
        if let Attempt::Stale =
            self.run.write(object, Write::upsert(content, live).with_manager(SECRETS_MANAGER)).await?
        {
            return Ok(Attempt::Stale);
        }
        if !update.removed.is_empty() {
            report.explain(
                object,
                format_args!("removing the keys {}, which are no longer given", update.removed.join(", ")),
            );
        }
        if update.keys.is_empty() {
            report.explain(object, "setting its labels and annotations");
        } else {
            report.explain(object, format_args!("writing the keys {}", update.keys.join(", ")));
        }
        for key in update.generated_again {
            let text = format!(
                "a new value of {key} is generated, because the old one was removed or `replace` is true. Whatever was set up with the old value, such as a database, does not know the new one"
            );
            report.warn(object, Warning::KeyGeneratedAgain, text);
        }
        Ok(Attempt::Done(None))
    }
}
