//! Remembers on a certificate's Secret which CAs have leaked, so that a second run of `rotate --drop-old` resumes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::observed::Observed;
use crate::{
    cluster::{Action, Precondition, Write},
    failure::{Result, joined},
    k8s::{ObjectRef, ownership},
    run::Run,
};

/// The leaked CAs that an unfinished `rotate --drop-old` has recorded on the root's Secret or on one below it.
pub(super) fn recorded(seen: &Observed, root: usize) -> BTreeSet<String> {
    let lists =
        seen.subtree(root).filter_map(|index| seen.secrets[index].object.as_ref()?.annotation(ownership::LEAKED));
    lists.flat_map(|list| list.split_terminator(',')).map(Into::into).collect()
}

/// This comes before any other write, so that a run which is stopped later can be resumed.
pub(super) async fn record(run: &Run, seen: &Observed<'_>, root: usize, leaked: &BTreeSet<String>) -> Result<()> {
    if recorded(seen, root) == *leaked {
        return Ok(());
    }
    match seen.subtree(root).find(|index| seen.secrets[*index].object.is_some()) {
        Some(index) => annotate(run, &seen.plan[index].secret, &joined(leaked, ",").into()).await,
        None => Ok(()),
    }
}

pub(super) async fn forget(run: &Run, secret: &ObjectRef) -> Result<()> {
    annotate(run, secret, &Value::Null).await
}

async fn annotate(run: &Run, secret: &ObjectRef, value: &Value) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {ownership::LEAKED: value}}});
    run.write(secret, Write::new(Action::Merge(patch), Precondition::None)).await?;
    Ok(())
}
