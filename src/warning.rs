//! Every reason for which hookwright may warn and still succeed.
//!
//! Exit 0 means that the cluster is as the plan says. Helm shows nobody what a hook has logged, so a run that did not do
//! what the plan asks, or cannot tell, must fail. There are three exceptions, each of which only keeps something:
//!
//! 1. A rollback, because a failed hook leaves the release `pending-rollback`.
//! 2. An uninstall, which only a `refuse` entry may block.
//! 3. An object that is spared because it holds data or is someone else's.
//!
//! A new warning needs a variant that names its exception, or says why nothing is wrong. If neither can be written,
//! return a [`Failure`]. `tests/layers.rs` checks that no other file logs a warning by itself.

use std::fmt::Display;

use crate::failure::{Failure, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warning {
    /// Exception 1. An upgrade would fail here, and a rollback leaves things as they are.
    Rollback,
    /// Exception 2. The uninstall goes on, and leaves something behind.
    Uninstall,
    /// Exception 3. The object is kept, because it holds data or its deletion would take data along.
    HoldsData,
    /// Exception 3. The object is deleted without a cascade, because whatever it owns may hold data.
    DependentsKept,
    /// Exception 3. Someone has marked the object to be kept.
    MarkedToKeep,
    /// Exception 3. The object, or some of its content, belongs to another program, release, plan or person.
    SomeoneElses,
    /// Exception 3. The object has Helm's marks, and so counts as Helm's until Helm's record shows otherwise.
    MarkedByHelm,
    /// Exception 3. A `delete` cannot compare the object, which may therefore be someone else's or hold newer data.
    NotKnownToMatch,

    /// Nothing is wrong: another part of the same plan needs the object, so the plan says that it must exist.
    NeededByThePlan,
    /// Nothing is wrong: the API server does not serve the kind, so the object has no effect. It stays in the inventory.
    KindNotServed,
    /// Nothing is wrong: the plan or a flag has chosen this outcome, as `giveUpAfter`, `onUnsafe` and `--drop-old` do.
    AsRequested,
    /// Nothing is wrong: someone has asked for a new value, by removing the key, emptying the Secret or setting `replace`.
    KeyGeneratedAgain,
    /// Nothing is wrong: the CRD is applied as written and loses no stored value, but its clients may notice the change.
    CrdChange,
    /// Nothing is wrong: the target has no webhook, or its bundle is right although its annotation is damaged.
    BundleNeedsNoChange,
    /// Nothing is wrong: the plan is carried out exactly as written, although its author may have meant something else.
    PlanAdvice,
    /// Nothing is wrong: the API server has accepted the request, and has sent a warning of its own.
    FromApiServer,
    /// Nothing is wrong: a command that writes nothing has less to go on than a Job has, and says what it left out.
    PartialView,
    /// Nothing is wrong with the plan's work: the pod's sidecar did not stop, which shows as a Job that does not end.
    SidecarStillRunning,
    /// No exception is needed: the run is failing anyway, and this adds advice.
    AdviceOnFailure,
}

impl Warning {
    pub fn log(self, text: impl Display) {
        tracing::warn!(reason = ?self, "{text}");
    }
}

/// Returns the failure. With an excuse, which only a rollback or an uninstall has, it logs the failure instead.
pub fn fail_unless_excused(excuse: Option<Warning>, failure: Failure) -> Result<()> {
    let Some(warning) = excuse else { return Err(failure) };
    if warning == Warning::Rollback {
        warning.log(format_args!("a rollback continues, although an upgrade would be refused: {failure}"));
    } else {
        warning.log(format_args!("the uninstall continues, and leaves this as it is: {failure}"));
    }
    Ok(())
}
