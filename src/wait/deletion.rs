//! Waits for deletions to finish. A finalizer that holds one up is named, and never removed.

use std::fmt;

use crate::{
    cluster::{Extent, Patience},
    failure::{Result, joined},
    object::{Fields, Object, ObjectRef},
    poll::{Status, until_ready},
    run::Run,
};

pub struct Doomed {
    pub object: ObjectRef,
    pub uid: String,
}

impl fmt::Display for Doomed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.fmt(f)
    }
}

pub async fn gone(run: &Run, doomed: &[Doomed]) -> Result<()> {
    let cluster = run.cluster.with(Patience::Polling);
    let is_gone = async |doomed: &Doomed| {
        let live = cluster.get(&doomed.object, Extent::Metadata).await?;
        let Some(live) = live.filter(|live| live.uid() == doomed.uid) else { return Ok(Status::Ready) };
        Ok(match live["metadata"]["finalizers"].items() {
            [] => Status::pending("it is still being deleted"),
            finalizers => {
                Status::pending(format_args!("its deletion is held by finalizer {}", joined(finalizers, ", ")))
            }
        })
    };
    let remedy = "see that the controller behind each finalizer is running; hookwright never removes a finalizer";
    until_ready(run.clock(), doomed, is_gone, remedy).await
}

/// Reads an object that is about to be written. One that is being deleted would take the write with it.
pub async fn past_deletion(run: &Run, object: &ObjectRef) -> Result<Option<Object>> {
    loop {
        match run.cluster.get(object, Extent::Whole).await? {
            Some(live) if live.is_terminating() && !run.cluster.is_preview() => {
                gone(run, &[Doomed { object: object.clone(), uid: live.uid().into() }]).await?;
            }
            live => return Ok(live),
        }
    }
}
