//! Who owns an object that a stage applies, or once applied. No I/O.
//!
//! [`decide`] is the only place that answers this question, for apply, prune and cleanup alike. Its arms are the rows
//! of the table under "Who owns an object" in `docs/architecture.md`. `evidence` gathers the facts.

/// A manifest's annotation. "true" adopts the object whoever installed it, and "false" never adopts it.
pub const ADOPT: &str = "hookwright/adopt";

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Plan,
    /// The plan adopts the object, because the manifest asks for that.
    PlanOnRequest,
    /// The plan adopts the object, because the chart of this same release no longer renders it.
    PlanAfterChart,
    /// The chart of this same release renders the object.
    Chart,
    /// Another tool, release or plan owns the object. This describes the evidence.
    Other(String),
    /// The chart may or may not render the object. This says why that cannot be determined.
    Unknown(String),
}

impl Owner {
    /// Only these verdicts let a run remove what anyone else may have set.
    pub fn is_the_plan(&self) -> bool {
        matches!(self, Self::Plan | Self::PlanOnRequest | Self::PlanAfterChart)
    }
}

/// How this plan came to have the object, according to the annotations that earlier runs left on it.
#[derive(Debug, PartialEq)]
pub enum Origin {
    Created,
    Adopted,
    /// The object existed already, and no plan has marked it as its own.
    Found,
    /// Another plan owns the object. This holds that plan's ID.
    OtherPlan(String),
}

impl Origin {
    pub fn is_own(&self) -> bool {
        matches!(self, Self::Created | Self::Adopted)
    }
}

/// What the marks of Helm, Argo CD or Flux on the object show.
#[derive(Debug, PartialEq)]
pub enum Claim {
    Nobody,
    /// This release has marked the object, and its chart renders the object.
    Rendered,
    /// This release has marked the object, and its chart no longer renders the object.
    Dropped,
    /// This release has marked the object, and Helm's record cannot be read. This holds the reason.
    CannotTell(String),
    /// Another release has marked the object. This names that release's tool.
    OtherRelease(&'static str),
}

pub struct Facts {
    /// The value of [`ADOPT`], if the object has that annotation.
    pub adopt: Option<bool>,
    pub origin: Origin,
    pub claim: Claim,
    /// In a removal, whether the object's UID differs from the one in the inventory.
    pub is_recreated: bool,
    /// In a removal, whether `kubectl apply` has written the object since the plan adopted it.
    pub is_reapplied_by_kubectl: bool,
}

/// The first row that fits decides.
pub fn decide(facts: &Facts) -> Owner {
    let other = |evidence: &str| Owner::Other(evidence.into());
    match facts {
        Facts { adopt: Some(true), .. } => Owner::PlanOnRequest,
        Facts { is_recreated: true, .. } => other("someone else has recreated it"),
        Facts { origin: Origin::OtherPlan(id), .. } => {
            other(&format!("it is marked as the object of another plan, {id:?}"))
        }
        Facts { claim: Claim::Rendered, .. } => Owner::Chart,
        Facts { adopt: Some(false), origin: Origin::Found, .. } => {
            other(&format!("its annotation {ADOPT} rules adoption out"))
        }
        Facts { claim: Claim::CannotTell(cause), .. } => Owner::Unknown(cause.clone()),
        Facts { claim: Claim::Dropped, adopt: None, .. } => Owner::PlanAfterChart,
        Facts { claim: Claim::OtherRelease(tool), .. } => {
            other(&format!("it is marked as {tool}'s, for another release"))
        }
        Facts { origin: Origin::Found, .. } => other("someone else created it"),
        Facts { is_reapplied_by_kubectl: true, .. } => other("kubectl has applied it since the plan adopted it"),
        _ => Owner::Plan,
    }
}
