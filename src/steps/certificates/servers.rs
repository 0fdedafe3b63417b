//! Asks the webhooks' servers, before a CA is dropped, whether any of them still needs that CA.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    observed::{CaNeed, Observed},
    target::InjectionTarget,
};
use crate::{
    cluster::Cluster,
    failure::{Failure, Result},
    guards::old_ca::{self, CaChange, ServerVerdict},
    k8s::{WebhookClient, view::workload},
    pki::Bundle,
};

/// Returns an answer for each of the CAs with these fingerprints.
pub async fn needs_for(
    cluster: &Cluster,
    seen: &Observed<'_>,
    cas: BTreeSet<String>,
) -> Result<BTreeMap<String, CaNeed>> {
    let mut needs: BTreeMap<_, _> = cas.iter().map(|ca| (ca.clone(), CaNeed::Unneeded)).collect();
    let mut asked: Vec<(&WebhookClient, &Bundle)> = Vec::new();
    for target in &seen.targets {
        for slot in &target.slots {
            let Some(client) = &slot.client else { continue };
            let leaving = slot.bundle.filtered(|ca| cas.contains(&ca.fingerprint));
            let is_asked =
                asked.iter().any(|(other, bundle)| other.has_same_server(client) && bundle.is_same(&slot.bundle));
            if leaving.is_empty() || is_asked {
                continue;
            }
            asked.push((client, &slot.bundle));
            let staying = slot.bundle.union(&seen.cas_required_by(target)).filtered(|ca| !leaving.contains(ca));
            let change = CaChange { staying: &staying, leaving: &leaving, reissued_at: last_reissue(seen, target) };
            let need = need_of(old_ca::ask_server(cluster, client, &change).await?, seen, target);
            for ca in leaving.iter() {
                needs.entry(ca.fingerprint.clone()).and_modify(|known| known.strengthen(&need));
            }
        }
    }
    Ok(needs)
}

fn need_of(verdict: ServerVerdict, seen: &Observed, target: &InjectionTarget) -> CaNeed {
    let object = &target.at.object;
    match verdict {
        ServerVerdict::HasMoved | ServerVerdict::NotServing => CaNeed::Unneeded,
        ServerVerdict::CannotTell(_) if has_restarted_its_servers(seen, target) => CaNeed::Unneeded,
        ServerVerdict::CannotTell(cause) => {
            let cause = format!(
                "an old CA stays trusted, since its server cannot be asked which certificate it serves: {cause}"
            );
            let remedy = "let this run reach that server. Or restart the server, and then run `hookwright renew` as a user who may read its pods";
            CaNeed::Unknown(Failure::refused(object, cause, remedy))
        }
        ServerVerdict::NeedsOldCa(server) => {
            let cause = format!("an old CA stays trusted, since {server} still serves a certificate from it");
            let remedy = "restart that server, and run again. To have that done in the next rotation, list its workload under the certificate's `restart`";
            CaNeed::InUse(Failure::refused(object, cause, remedy))
        }
    }
}

/// Whether each leaf that the target trusts has workloads under `restart`, and all those were restarted for that leaf.
fn has_restarted_its_servers(seen: &Observed, target: &InjectionTarget) -> bool {
    let is_restarted = |index: usize| {
        let Ok(pair) = &seen.secrets[index].pair else { return false };
        let secret = &seen.plan[index].secret;
        let mut workloads = seen.workloads(index).peekable();
        workloads.peek().is_some()
            && workloads.all(|(_, live)| workload::restart_patch(live, secret, &pair.cert.fingerprint).is_none())
            && seen.has_restarted(index)
    };
    let mut leaves = seen.leaves_trusted_by(target).peekable();
    leaves.peek().is_some() && leaves.all(is_restarted)
}

/// The latest time at which a leaf that the target trusts may have been replaced.
fn last_reissue(seen: &Observed, target: &InjectionTarget) -> Option<Timestamp> {
    let time_of = |index: usize| {
        let stored = &seen.secrets[index];
        match &stored.state.switch {
            Some(switch) => Some(switch.at),
            None => stored.object.as_ref()?.managed_fields().last_write(|_| true),
        }
    };
    seen.leaves_trusted_by(target).map(time_of).collect::<Option<Vec<_>>>()?.into_iter().max()
}
