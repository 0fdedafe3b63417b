//! Waits until CRDs are served. This uses discovery, where one small request covers a whole API group.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::{ANSWERS_IN_A_ROW, Extent, RetryPolicy, WaitStatus},
    failure::Result,
    k8s::{ResourceNames, readiness},
    plan::Definition,
    run::Run,
};

/// The CRD's conditions are read only after this time. Earlier, they may be stale and the large read is wasted.
const CONDITIONS_AFTER: Duration = Duration::from_secs(2);

#[derive(derive_more::Display)]
#[display("{name}/{version}")]
struct Group<'a> {
    name: &'a str,
    version: &'a str,
    crds: Vec<&'a Definition>,
}

/// `is_new` is true if some CRDs were just written, so that some API servers may not serve them yet.
pub async fn wait(run: &Run, definitions: &[&Definition], is_new: bool) -> Result<()> {
    let mut groups: BTreeMap<(&str, &str), Vec<_>> = BTreeMap::new();
    for crd in definitions {
        for version in &crd.served {
            groups.entry((&crd.defines.resource.group, version)).or_default().push(*crd);
        }
    }
    let groups: Vec<_> = groups.into_iter().map(|((name, version), crds)| Group { name, version, crds }).collect();

    let cluster = run.cluster.with(RetryPolicy::Polling);
    let started = Instant::now();
    let answers = if is_new { ANSWERS_IN_A_ROW } else { 1 };
    let is_served = async |group: &Group| {
        let lacking =
            |served: &[_]| group.crds.iter().find(|crd| !served.iter().any(|names| has_names(names, &crd.defines)));
        let unserved = cluster.discovery().check_repeatedly((group.name, group.version), answers, lacking).await?;
        let Some(crd) = unserved else { return Ok(WaitStatus::Ready) };
        let mut cause = String::new();
        if started.elapsed() > CONDITIONS_AFTER
            && let Some(live) = cluster.get(&crd.object, Extent::Whole).await?
        {
            readiness::check_names_accepted(&crd.object, &live)?;
            cause.extend(readiness::why_condition_unmet(&live, "Established").map(|unmet| format!(": {unmet}")));
        }
        Ok(WaitStatus::pending(format_args!("{} is not served yet{cause}", crd.object)))
    };
    cluster.until_ready(&groups, is_served, "look at the CRD's conditions with `kubectl describe`").await
}

/// Discovery lists only the names that the API server accepted, so this also detects a conflict over a short name.
fn has_names(served: &ResourceNames, wanted: &ResourceNames) -> bool {
    served.resource.is(&wanted.resource)
        && served.resource.kind == wanted.resource.kind
        && wanted.aliases.iter().all(|alias| served.aliases.contains(alias))
}
