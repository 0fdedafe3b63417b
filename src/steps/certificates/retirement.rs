//! Ends the grace period of a leaked CA as soon as no server can still need that CA.
//!
//! A new leaf in a Secret is not yet in service. So each webhook's server is asked which certificate it serves, and a
//! pod that mounts the Secret, or a server that cannot be reached from here, gets the time that the kubelet may need.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    observed::Observed, reconcile::observe, request::RotationRequest, rotation::MOUNTED_SETTLE, target::InjectionTarget,
};
use crate::{
    cluster::{ApiError, Extent, Fault, RetryPolicy},
    failure::{Finding, Result},
    guards::old_ca::{self, CaChange, ServerVerdict},
    k8s::{
        Name, WebhookClient, kinds,
        view::{
            pod::{self, PodTemplate},
            workload,
        },
    },
    pki::{Bundle, later},
    plan::Plan,
    run::Run,
    warning::Warning,
};

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_secs(2);

impl RotationRequest {
    pub async fn until_servers_have_moved(&self, run: &Run, plan: &Plan) -> Result<()> {
        run.progress().enter("rotate");
        let began = run.cluster.now();
        loop {
            let seen = observe(run, plan).await?;
            let held = seen
                .secrets
                .iter()
                .map(|stored| stored.trust.clone())
                .chain(seen.targets.iter().map(InjectionTarget::all_cas));
            let leaving = held
                .flat_map(|bundle| bundle.to_vec())
                .collect::<Bundle>()
                .filtered(|ca| self.old.contains(&ca.fingerprint));
            if leaving.is_empty() {
                return Ok(());
            }
            let times = self
                .affected(&seen)
                .into_iter()
                .filter_map(|index| Some(seen.secrets[index].state.switch.as_ref()?.at));
            let switched = times.max().unwrap_or(began);
            let mut obstacles = Vec::new();
            let affected = self.affected(&seen);
            let new: Bundle =
                affected.first().and_then(|root| seen.secrets[*root].anchor().cloned()).into_iter().collect();
            let is_settled = run.cluster.now() >= later(switched, MOUNTED_SETTLE);
            for index in affected {
                let secret = &seen.plan[index].secret;
                let mut wait = |cause: String| obstacles.push(Finding::new(secret, cause));
                if seen.secrets[index].pair.as_ref().is_ok_and(|pair| new.anchor_of(&pair.chain()).is_none()) {
                    wait("its writer has not had it signed by the new CA yet".into());
                } else if !seen.has_restarted(index) {
                    wait("its workloads have not finished restarting".into());
                }
                let mut unproven = pod_with_older_copy(run, plan, &seen, index, switched).await?;
                for client in servers(&seen, index) {
                    let change = CaChange { staying: &new, leaving: &leaving, reissued_at: None };
                    match old_ca::ask_server(&run.cluster, client, &change).await? {
                        ServerVerdict::HasMoved | ServerVerdict::NotServing => {}
                        ServerVerdict::NeedsOldCa(_) => {
                            wait("a webhook's server still serves the old certificate".into());
                        }
                        ServerVerdict::CannotTell(_) => {
                            let doubt = "its webhook's server cannot be reached from here, so that server is assumed to reload its certificate";
                            run.report.warn(secret, Warning::AsRequested, doubt);
                            unproven = Some("its webhook's server".into());
                        }
                    }
                }
                if !is_settled && let Some(user) = unproven {
                    wait(format!("{user} may need up to two minutes to get the new certificate"));
                }
            }
            if obstacles.is_empty() {
                return Ok(());
            }
            let remedy = "restart a server that does not reload its certificate, and run this command again, which resumes. The old CA is still trusted";
            run.cluster.pause(PAUSE_BETWEEN_LOOKS, obstacles, remedy).await?;
        }
    }

    /// Makes the plan's next renewal drop the old CAs.
    pub async fn end_grace(&self, run: &Run, plan: &mut Plan) -> Result<()> {
        for index in self.affected(&observe(run, plan).await?) {
            plan.certificates[index].distrusted.clone_from(&self.old);
        }
        Ok(())
    }
}

/// One client for each distinct server that the API server verifies against this leaf.
fn servers<'a>(seen: &'a Observed, index: usize) -> Vec<&'a WebhookClient> {
    if seen.plan[index].profile.is_ca {
        return Vec::new();
    }
    let Ok(leaf) = &seen.secrets[index].pair else { return Vec::new() };
    let slots = seen.trusting_targets(index).flat_map(|target| &target.slots);
    let served = slots.filter(|slot| slot.host.as_ref().is_none_or(|host| leaf.cert.covers(host)));
    let mut clients: Vec<_> = served.filter_map(|slot| slot.client.as_ref()).collect();
    clients.dedup_by(|one, other| one.has_same_server(other));
    clients
}

/// Describes a pod that was running before the switch, and mounts the Secret or a text that may include it.
async fn pod_with_older_copy(
    run: &Run,
    plan: &Plan,
    seen: &Observed<'_>,
    index: usize,
    switched: Timestamp,
) -> Result<Option<String>> {
    let secret = &seen.plan[index].secret;
    let texts = plan.secrets.iter().filter(|text| text.follows_certificate).map(|text| &text.object.name);
    let names: Vec<&Name> = texts.chain([&secret.name]).collect();
    let mut pods =
        run.cluster.with(RetryPolicy::Optional).list(&kinds::POD, Extent::Whole).within(secret.namespace.as_ref());
    loop {
        let live = match pods.next().await {
            Err(ApiError { fault: Fault::Forbidden(_), .. }) => return Ok(Some("a pod that cannot be listed".into())),
            next => next?,
        };
        let Some(live) = live else { return Ok(None) };
        let mounts = PodTemplate::of(&kinds::POD, &live).map(|template| template.mounts).unwrap_or_default();
        let pair = seen.secrets[index].pair.as_ref();
        let is_restarted = pair.is_ok_and(|pair| workload::is_from_restart(&live, secret, &pair.cert.fingerprint));
        let may_be_older = |name: &&Name| !is_restarted || **name != secret.name;
        let has_it = mounts.iter().any(|mount| {
            mount.resource.is(&kinds::SECRET)
                && names.iter().copied().filter(may_be_older).any(|name| **name == *mount.name)
        });
        if has_it && !pod::has_ended(&live) && live.created_at().is_none_or(|created| created <= switched) {
            return Ok(Some(format!("pod/{}", live.name())));
        }
    }
}
