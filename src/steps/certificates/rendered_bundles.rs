//! Keeps a webhook's CA bundle in the upgrade in which the chart stops rendering it, and so Helm removes it.

use std::{collections::BTreeSet, str::FromStr, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    cluster::{Action, Extent, Precondition, Write},
    failure::Result,
    k8s::{FieldPath, ManagerEntry, Name, Object, ObjectRef, WebhookClient, kinds, managed},
    plan::Plan,
    run::{Attempt, Run},
};

/// Helm applies webhooks last, so in a large release that may be long after it has created this Job.
const TIME_FOR_HELM: Duration = Duration::from_mins(1);
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Becomes an owner of each such bundle. A server-side apply removes only the fields that nobody else owns.
pub async fn share_rendered_bundles(run: &Run, plan: &Plan) -> Result<()> {
    for target in plan.targets().filter(|target| target.key.is_none() && plan.release.is_leaving(&target.object)) {
        while let Some(live) = run.cluster.get(&target.object, Extent::Whole).await?
            && let Some(entries) = managed::share_fields(&live, helms_bundles(&live))
            && let Attempt::Stale = run.write(&target.object, Write::merge(entries.to_patch(), &live)).await?
        {}
    }
    Ok(())
}

/// Doc comments here are the help text.
#[derive(clap::Args)]
pub struct ReinjectArgs {
    /// A bundle as it was before the upgrade, in base64. For an APIService, WEBHOOK is empty. Repeat it for several
    #[arg(long, value_name = "KIND/NAME/WEBHOOK=BUNDLE")]
    bundle: Vec<FormerBundle>,
    /// The cluster role binding of the Job itself, from which it removes its account at the end
    #[arg(long, value_name = "NAME")]
    own_binding: Option<Name>,
}

#[derive(Clone)]
struct FormerBundle {
    object: ObjectRef,
    webhook: String,
    pem: Vec<u8>,
}

impl FromStr for FormerBundle {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (place, bundle) = text.split_once('=')?;
            let [kind, name, webhook] = place.split('/').collect::<Vec<_>>()[..] else { return None };
            let resource = kinds::HAVE_CA_BUNDLE.into_iter().find(|known| known.kind.eq_ignore_ascii_case(kind))?;
            let object = ObjectRef::cluster_wide(resource, name.parse::<Name>().ok()?);
            Some(Self { object, webhook: webhook.into(), pem: BASE64_STANDARD.decode(bundle).ok()? })
        };
        parse().ok_or("write KIND/NAME/WEBHOOK=BUNDLE")
    }
}

/// Puts back each bundle as soon as Helm has removed it, and ends once Helm owns none.
pub async fn reinject(run: &Run, ReinjectArgs { bundle, own_binding }: ReinjectArgs) -> Result<()> {
    run.progress().enter("certificates");
    let end = Instant::now() + TIME_FOR_HELM.min(run.cluster.deadline().remaining() / 2);
    let mut pending: BTreeSet<_> = bundle.iter().map(|former| &former.object).collect();
    while !pending.is_empty() && Instant::now() < end {
        for object in pending.clone() {
            if put_back(run, object, &bundle).await? {
                pending.remove(object);
            }
        }
        run.cluster.deadline().pause(CHECK_EVERY).await;
    }
    // The binding itself must stay, because Helm 4's `--wait` waits for every object of the release to exist.
    if let Some(binding) = own_binding.map(|name| ObjectRef::cluster_wide(kinds::CLUSTER_ROLE_BINDING, name)) {
        run.write(&binding, Write::new(Action::Merge(json!({"subjects": null})), Precondition::None)).await?;
    }
    Ok(())
}

/// Fills the object's empty bundles. Returns whether the object needs nothing more.
async fn put_back(run: &Run, object: &ObjectRef, bundles: &[FormerBundle]) -> Result<bool> {
    let Some(live) = run.cluster.get(object, Extent::Whole).await? else { return Ok(false) };
    let mut operations = Vec::new();
    for client in WebhookClient::all(&live).iter().filter(|client| client.bundle_pem().is_empty()) {
        let is_its_own = |former: &&FormerBundle| {
            former.object == *object && (former.webhook.is_empty() || former.webhook == client.name())
        };
        operations
            .extend(bundles.iter().find(is_its_own).into_iter().flat_map(|former| client.bundle_patch(&former.pem)));
    }
    if operations.is_empty() {
        return Ok(helms_bundles(&live).is_empty());
    }
    run.write(object, Write::new(Action::Patch(operations), Precondition::of(Some(&live)))).await?;
    Ok(false)
}

fn helms_bundles(live: &Object) -> Vec<FieldPath> {
    let entries = live.managed_fields();
    let fields = WebhookClient::all(live).into_iter().map(|client| client.bundle_field());
    fields.filter(|field| entries.owners(field).into_iter().any(ManagerEntry::is_helms)).collect()
}
