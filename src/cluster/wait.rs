//! The waits that steps use. A preview never waits, because the release would usually install what is awaited.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    fmt::Display,
    time::Duration,
};

use jiff::Timestamp;

use super::{Cluster, Extent, Mode, Precondition, RetryPolicy, WaitStatus, poll};
use crate::{
    failure::{Class, Failure, Finding, Result, joined},
    k8s::{Object, ObjectRef, Reference, Selection},
};

pub const UNSERVED: &str = "the API server does not serve this kind; check its spelling, and that its CRD is installed";
const FINALIZER_REMEDY: &str = "check that the controller behind each finalizer is running; \
                                hookwright removes only a finalizer that an uninstall stage names";
/// A long sleep is split into parts of this length, so that the log shows that the run is alive.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// An object whose deletion has been requested.
#[derive(derive_more::Display)]
#[display("{object}")]
pub struct Deleting {
    pub object: ObjectRef,
    pub uid: String,
}

/// An object that someone else has to create or fix before the run can continue.
#[derive(derive_more::Display)]
#[display("{object}")]
pub struct Awaited {
    pub object: ObjectRef,
    /// The object's version when it was last read.
    pub read: Precondition,
    pub cause: String,
}

impl Cluster {
    /// Returns when `check` has found every target ready. At the deadline, it fails and lists those that are not.
    pub async fn until_ready<T: Display>(
        &self,
        targets: &[T],
        check: impl AsyncFn(&T) -> Result<WaitStatus>,
        remedy: &str,
    ) -> Result<()> {
        match self.mode() {
            Mode::Persist => poll::until_ready(self.deadline(), self.progress(), targets, check, remedy).await,
            Mode::Preview => Ok(()),
        }
    }

    /// Waits until the kind is served, as another chart may be installing it. A preview guesses the kind instead.
    pub async fn resolve_when_served(&self, reference: &Reference) -> Result<ObjectRef> {
        loop {
            if let Some(object) = self.discovery().resolve(reference).await? {
                return Ok(object);
            }
            if self.mode() == Mode::Preview {
                return Ok(reference.guess());
            }
            let is_served = async |reference: &&Reference| {
                let found = self.with(RetryPolicy::Polling).discovery().resolve(reference).await?;
                Ok(found.map_or(WaitStatus::pending(UNSERVED), |_| WaitStatus::Ready))
            };
            self.until_ready(&[reference], is_served, "correct its apiVersion and kind, or install its CRD").await?;
        }
    }

    /// Waits until the objects are deleted. A finalizer that blocks a deletion is reported, and is never removed.
    pub async fn until_gone(&self, objects: &[Deleting]) -> Result<()> {
        self.until_gone_unless(objects, |_| false).await.map(drop)
    }

    /// Like [`Self::until_gone`], but stops waiting for an object once it `may_stay`. Returns the objects that stay.
    pub async fn until_gone_unless<'a>(
        &self,
        objects: &'a [Deleting],
        may_stay: impl Fn(&Object) -> bool,
    ) -> Result<Vec<&'a Deleting>> {
        let cluster = self.with(RetryPolicy::Polling);
        let staying = RefCell::new(BTreeSet::new());
        let is_settled = async |deleting: &Deleting| {
            let live = cluster.get(&deleting.object, Extent::Metadata).await?;
            let Some(live) = live.filter(|live| live.uid() == deleting.uid) else { return Ok(WaitStatus::Ready) };
            if !may_stay(&live) {
                return Ok(WaitStatus::Pending(why_still_there(&live)));
            }
            staying.borrow_mut().insert(deleting.uid.clone());
            Ok(WaitStatus::Cancelled)
        };
        self.until_ready(objects, is_settled, FINALIZER_REMEDY).await?;
        let staying = staying.into_inner();
        Ok(objects.iter().filter(|deleting| staying.contains(&deleting.uid)).collect())
    }

    /// Waits until the objects with these UIDs are gone. An object that is recreated has a new UID, and is ignored.
    pub async fn until_gone_from(&self, selection: &Selection, uids: &BTreeSet<String>) -> Result<()> {
        let is_gone = async |selection: &&Selection| {
            let mut matches = self.with(RetryPolicy::Polling).select(selection, Extent::Metadata).await?;
            while let Some((object, live)) = matches.next().await? {
                if uids.contains(live.uid()) {
                    let which = if selection.single().is_some() { String::new() } else { format!("{object}: ") };
                    return Ok(WaitStatus::Pending(which + &why_still_there(&live)));
                }
            }
            Ok(WaitStatus::Ready)
        };
        if uids.is_empty() { Ok(()) } else { self.until_ready(&[selection], is_gone, FINALIZER_REMEDY).await }
    }

    /// Reads an object before a write. If the object is terminating, this waits, since the write would be lost with it.
    pub async fn get_unless_terminating(&self, object: &ObjectRef) -> Result<Option<Object>> {
        loop {
            match self.get(object, Extent::Whole).await? {
                Some(live) if live.is_terminating() && self.mode() == Mode::Persist => {
                    self.until_gone(&[Deleting { object: object.clone(), uid: live.uid().into() }]).await?;
                }
                live => return Ok(live),
            }
        }
    }

    pub async fn has_changed(&self, object: &ObjectRef, read: &Precondition) -> Result<bool> {
        let live = self.with(RetryPolicy::Polling).get(object, Extent::Metadata).await?;
        Ok(Precondition::of(live.as_ref()) != *read)
    }

    /// Waits until any of the objects changes, and returns whether one did.
    pub async fn until_any_changes(&self, awaited: &[Awaited], remedy: &str) -> Result<bool> {
        if let Some(preview) = &self.preview {
            for Awaited { object, cause, .. } in awaited {
                preview.add_note(object.clone(), format!("a run would wait: {cause}"));
            }
        }
        let has_changed = Cell::new(false);
        let check = async |awaited: &Awaited| {
            if !has_changed.get() && self.has_changed(&awaited.object, &awaited.read).await? {
                has_changed.set(true);
            }
            Ok(if has_changed.get() { WaitStatus::Cancelled } else { WaitStatus::pending(&awaited.cause) })
        };
        self.until_ready(awaited, check, remedy).await?;
        Ok(has_changed.get())
    }

    /// The current time. In a preview, this includes the time that [`Self::pause`] has skipped.
    pub fn now(&self) -> Timestamp {
        let skipped = self.preview.as_ref().map(|preview| preview.skipped_time.get()).unwrap_or_default();
        Timestamp::now().checked_add(skipped).unwrap_or(Timestamp::MAX)
    }

    /// Sleeps for `duration`, but at most for [`LONGEST_PAUSE`]. Fails at once if `duration` would pass the deadline.
    pub async fn pause(&self, duration: Duration, reasons: Vec<Finding>, remedy: &str) -> Result<()> {
        if let Some(preview) = &self.preview {
            preview.skipped_time.update(|skipped| skipped + duration);
            return Ok(());
        }
        if duration >= self.deadline().remaining() {
            return Err(Failure::new(Class::Deadline, reasons, remedy));
        }
        for Finding { object, cause } in &reasons {
            self.progress().expect_wait(object, cause);
        }
        self.deadline().pause(duration.min(LONGEST_PAUSE)).await;
        for Finding { object, .. } in &reasons {
            self.progress().stop_waiting(object);
        }
        Ok(())
    }
}

pub fn why_still_there(live: &Object) -> String {
    match live.finalizers() {
        _ if !live.is_terminating() => "it is still there".into(),
        [] => "it is still being deleted".into(),
        finalizers => format!("its deletion is held by finalizer {}", joined(finalizers, ", ")),
    }
}
