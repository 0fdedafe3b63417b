//! The checks of a target that only the cluster can make, because only the cluster knows the target's kind.

use crate::{
    failure::{Failure, Result, joined},
    k8s::{Kind, Which},
    plan::Target,
    run::Run,
};

/// Refuses a target that could reach other objects than its author meant. Nothing is written.
pub async fn check<'a>(run: &Run, targets: impl Iterator<Item = &'a Target>) -> Result<()> {
    let discovery = run.cluster.discovery();
    for Target { selection, unqualified_kind, states_namespace, .. } in targets {
        if let Some(kind) = unqualified_kind {
            let mut groups = discovery.groups_with(kind).await?;
            groups.extend(selection.kind.known().map(|resource| resource.group.to_string()));
            if groups.len() > 1 {
                let cause = format!("several API groups have this kind: {}", joined(groups, ", "));
                return Err(Failure::refused(selection, cause, format!("write {kind}.GROUP")));
            }
        }
        if *states_namespace
            && !matches!(selection.which, Which::Named(_))
            && let Kind::Unresolved(kind) = &selection.kind
            && let Some(resource) = discovery.find_at_any_version(kind).await?.filter(|resource| !resource.namespaced)
        {
            let cause = format!("a {} is in no namespace, so `namespace` would not narrow the target", resource.kind);
            return Err(Failure::refused(selection, cause, "remove it, and narrow the target with `selector`"));
        }
    }
    Ok(())
}
