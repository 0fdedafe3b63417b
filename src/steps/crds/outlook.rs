//! Finds in `pre` what would stop the migration in `post`, when Helm has already rolled out the new release.
//!
//! Nothing can be known that early of a CRD with a conversion webhook, since the new release brings that webhook.

use super::{
    advice,
    conversion_check::{self, Misfits},
    objects::{Objects, unreadable},
};
use crate::{
    cluster::{ApiError, Cluster, Extent, List},
    failure::{Finding, Result},
    k8s::{Crd, Object, crd_update, schema},
    plan::Definition,
};

/// What the objects would lose at the storage version of `file`, and why they would be invalid there.
pub async fn dangers(objects: Objects<'_>, file: Crd<'_>) -> Result<Vec<String>, ApiError> {
    let Objects { cluster, resource, live } = objects;
    let to = file.storage_version();
    if live.has_webhook() || file.has_webhook() {
        return Ok(Vec::new());
    }
    let mut misfits = Misfits::default();
    let new = file.schema(to);
    for from in live.stored_versions().into_iter().filter(|from| *from != to) {
        let old = live.schema(from);
        if conversion_check::may_not_fit(old, new) {
            let examine = |object: &Object| misfits.examine(object, (from, old), (to, new));
            if let Some(cause) = objects.read_all(objects.version_to_read_at(from), Extent::Whole, examine).await? {
                return Ok(vec![unreadable(&format!("moves {from} objects to {to}"), &cause)]);
            }
        }
    }
    let found = misfits.into_sentences();
    let is_validated_alike = || !is_stricter(live.schema(to), new) && !is_stricter(new, live.schema(to));
    if found.is_empty() && may_reject(live, to) && is_validated_alike() {
        return Ok(rejections(cluster, cluster.list(&resource.at(to), Extent::Metadata), to).await);
    }
    Ok(found)
}

/// Has the API server judge the objects at the versions that `pre` has just added or changed.
pub async fn check_new_versions(cluster: &Cluster, updated: &[&Definition]) -> Result<()> {
    let mut findings = Vec::new();
    for definition in updated {
        let Some(live) = cluster.get(&definition.object, Extent::Whole).await? else { continue };
        let live = Crd(&live);
        let file = definition.body.value();
        let to = Crd(&file).storage_version();
        if crd_update::needs_migration(live, Crd(&file)) && !live.has_webhook() && may_reject(live, to) {
            let note = "only a run can have the API server validate each object at the new version";
            let objects = cluster.list_in_real_run(&definition.defines.resource.at(to), Extent::Metadata, note);
            let finding = |danger| Finding::new(&definition.object, format!("unsafe: {danger}"));
            findings.extend(rejections(cluster, objects, to).await.into_iter().map(finding));
        }
    }
    if findings.is_empty() { Ok(()) } else { Err(advice::unsafe_change(findings)) }
}

fn may_reject(live: Crd, to: &str) -> bool {
    live.is_served(to) && live.stored_versions().iter().any(|from| is_stricter(live.schema(to), live.schema(from)))
}

fn is_stricter(schema: &serde_json::Value, than: &serde_json::Value) -> bool {
    !schema::compare(than, schema).tightened.is_empty()
}

async fn rejections(cluster: &Cluster, objects: List, to: &str) -> Vec<String> {
    let describe = |Finding { object, cause }| {
        format!("{object} cannot be rewritten at {to}: {cause}; first correct or delete that object")
    };
    cluster.invalid_objects(objects).await.into_iter().map(describe).collect()
}
