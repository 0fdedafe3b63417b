//! The permissions that the chart adds for its own objects, or for what it finds in the cluster during an upgrade.
//!
//! A plan's text does not name these objects. The templates supply the names, and take everything else from these rows.

use std::collections::BTreeSet;

use super::{
    row::{
        Phase::{self, Cleanup, Post, PostCleanup, Pre, Renew},
        Verb::{self, Create, Delete, Get, List, Patch},
    },
    table::Purpose,
    uses::Footprint,
};
use crate::k8s::{Resource, kinds};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReleasePurpose {
    RecordEvent,
    RecordLastRun,
    RecordSecrets,
    ReadSecretRecord,
    ReadFormerRecord,
    ReadHelmRecord,
    ReadClientRecord,
    TakeOverEntries,
    TakeOverInventory,
    ReadListed,
    PruneListed,
    GuardListed,
    ConfirmNamespaceGone,
    FinishObject,
    FinishCrd,
    FinishSecret,
    ReadNewWebhooks,
    ReadNamespaceLabels,
    RestartEarlyJob,
    RevokeEarlyRole,
    MakeWayForEarly,
    RestoreBundle,
    EndOwnBinding,
    CheckHealth,
    RemoveReceipt,
    RemoveOwnBinding,
    FindNamespace,
}

#[derive(derive_more::Display)]
pub enum ReleaseSubject {
    /// Every Event in the release's namespace. Each Job has this rule.
    #[display("events")]
    Events,
    /// The chart's ConfigMap with this suffix. Each Job has this rule.
    #[display("configmaps")]
    Record(&'static str),
    /// Objects of one kind, which the chart names.
    #[display("{}", _0.plural)]
    Named(Resource),
    /// The chart's own objects of several kinds, which this lists in words.
    #[display("{_0}")]
    Own(&'static str),
    /// An object of any kind that the inventory lists and the plan no longer applies. That object is gone by the time
    /// of a rollback.
    #[display("any kind")]
    Listed,
    /// Those of the plan's own objects that it uses for the row's `only_with` purposes.
    #[display("the plan's own objects")]
    Used,
}

pub struct ReleaseRow {
    pub purpose: ReleasePurpose,
    pub verbs: BTreeSet<Verb>,
    pub subject: ReleaseSubject,
    pub phases: &'static [Phase],
    /// The row applies only to a plan with one of these purposes, or to any plan if there are none.
    pub only_with: &'static [Purpose],
    /// For the output of `hookwright rbac`: the objects, and the case in which a Job gets the rule.
    pub description: &'static str,
}

impl ReleaseRow {
    pub fn applies_to(&self, footprint: &Footprint, phases: &[Phase]) -> bool {
        let has_purpose = footprint.uses.iter().any(|usage| self.only_with.contains(&usage.purpose));
        self.phases.iter().any(|phase| phases.contains(phase)) && (has_purpose || self.only_with.is_empty())
    }

    /// Whether the early Job gets this row too.
    pub fn is_early(&self) -> bool {
        use ReleasePurpose::{RecordEvent, RecordLastRun, RevokeEarlyRole};
        [RecordEvent, RecordLastRun, RevokeEarlyRole].contains(&self.purpose)
    }

    /// A rollback may come at any later time, when the namespace of such an object no longer exists.
    pub fn is_skipped_in_rollback(&self) -> bool {
        use ReleasePurpose::{ReadClientRecord, ReadNamespaceLabels, ReadNewWebhooks};
        matches!(self.subject, ReleaseSubject::Listed)
            || [ReadClientRecord, ReadNewWebhooks, ReadNamespaceLabels].contains(&self.purpose)
    }
}

#[rustfmt::skip]
pub fn rows() -> Vec<ReleaseRow> {
    use ReleasePurpose as For;
    use ReleaseSubject::{Events, Listed, Named, Own, Record, Used};
    const EVERY: &[Phase] = &[Pre, Post, Renew, Cleanup, PostCleanup];
    const PRUNING: &[Phase] = &[Post, Cleanup];
    const UNINSTALL: &[Phase] = &[Cleanup, PostCleanup];
    const SECRETS: &[Purpose] = &[Purpose::MakeSecret];
    const PRUNE: &[Purpose] = &[Purpose::UpdateInventory];
    const NAME: &[Purpose] = &[Purpose::RemoveInventory];
    const EARLY: &[Purpose] = &[Purpose::Apply, Purpose::Inject, Purpose::Publish, Purpose::Fill];
    const CHECKED: &[Purpose] = &[Purpose::MakeSecret, Purpose::Compose, Purpose::RecordInventory, Purpose::Apply];
    let row = |purpose, verbs: &[Verb], subject, phases, only_with, description| {
        ReleaseRow { purpose, verbs: verbs.iter().copied().collect(), subject, phases, only_with, description }
    };
    // `post` does to a leaving object what `pre` otherwise does, and so needs the same verbs.
    let as_in_pre = |purpose, only_with: &'static [Purpose], description| {
        let verbs: Vec<_> = only_with.iter().flat_map(|own| own.needs().verbs_in(Pre, &[Pre])).collect();
        row(purpose, &verbs, Used, &[Post], only_with, description)
    };
    vec![
        row(For::RecordEvent, Purpose::RecordRun.needs().verbs, Events, EVERY, &[],
            "all in the release's namespace"),
        row(For::RecordLastRun, &[Get, Patch], Record("-last-run"), EVERY, &[],
            "NAME-last-run"),
        row(For::RecordSecrets, &[Get, Create, Patch], Record("-secrets"), &[Pre], SECRETS,
            "NAME-secrets"),
        row(For::ReadSecretRecord, &[Get], Record("-secrets"), &[Post], SECRETS,
            "NAME-secrets"),
        row(For::ReadFormerRecord, &[Get], Named(kinds::CONFIG_MAP), &[Pre], SECRETS,
            "OLDNAME-last-run and OLDNAME-secrets, once the chart has become a dependency of another"),
        row(For::ReadHelmRecord, &[Get], Named(kinds::SECRET), &[Post], &[],
            "Helm's record of this revision, if an object may be moving between the chart and the plan"),
        row(For::ReadClientRecord, &[Get], Named(kinds::SECRET), &[Pre, Post], &[Purpose::InstallCrd],
            "Helm's current records of each release that has objects of a CRD, if that CRD stops serving a version"),
        row(For::TakeOverEntries, &[Get, Patch, Delete], Named(kinds::CONFIG_MAP), &[Post], NAME,
            "the plan's former inventory, once the chart has become a dependency of another"),
        row(For::TakeOverInventory, &[Get, Delete], Named(kinds::CONFIG_MAP), &[Post], NAME,
            "the plan's former inventory, once the plan has been renamed"),
        row(For::ReadListed, &[Get], Listed, PRUNING, PRUNE,
            "each object that the inventory lists and that the plan no longer applies"),
        row(For::PruneListed, &[Get, Delete], Listed, PRUNING, PRUNE,
            "each listed object that the plan no longer applies, if that object has the plan's mark"),
        row(For::GuardListed, &[Get, List], Listed, PRUNING, PRUNE,
            "the kinds that prune reads to find the data which a dropped object owns"),
        row(For::ConfirmNamespaceGone, &[Get], Named(kinds::NAMESPACE), PRUNING, PRUNE,
            "the namespace of a dropped object, if that namespace is gone"),
        as_in_pre(For::FinishObject, &[Purpose::CreateNamespace, Purpose::Issue, Purpose::Publish],
            "a Namespace, a certificate's Secret or an injected ConfigMap of the plan, while that object leaves the chart"),
        as_in_pre(For::FinishCrd, &[Purpose::InstallCrd, Purpose::CheckCrdSafety],
            "the plan's CRDs, and only `list` on their objects, while one of those CRDs leaves the chart"),
        as_in_pre(For::FinishSecret, &[Purpose::MakeSecret, Purpose::Compose],
            "the plan's generated Secrets, and only `get` on their sources, while one of those Secrets leaves the chart"),
        row(For::ReadNewWebhooks, &[Get], Named(kinds::SECRET), &[Pre], &[Purpose::Inject],
            "Helm's record of this revision, if a webhook configuration that the plan injects does not exist yet"),
        row(For::ReadNamespaceLabels, &[Get], Named(kinds::NAMESPACE), &[Pre], &[Purpose::Inject],
            "the release's namespace, in the same case"),
        row(For::RestartEarlyJob, &[Get, Delete], Named(kinds::JOB), &[Pre], EARLY,
            "the early Job, so that Helm creates it again"),
        row(For::MakeWayForEarly, &[Get, Delete], Own("serviceaccounts and bindings"), &[Pre], EARLY,
            "those of the early Job, in a rollback, so that Helm creates them again"),
        row(For::RevokeEarlyRole, &[Get, Delete], Own("roles and clusterroles"), &[Post], EARLY,
            "the early Job's own roles, which that Job or the post Job deletes"),
        row(For::RestoreBundle, &[Get, Patch], Used, &[Post], &[Purpose::Inject],
            "an injection target, for a separate Job, if the chart stops rendering that target's caBundle"),
        row(For::EndOwnBinding, &[Patch], Named(kinds::CLUSTER_ROLE_BINDING), &[Post], &[Purpose::Inject],
            "the binding of the Job that restores a caBundle, which that Job empties when it ends"),
        row(For::CheckHealth, &[Get], Used, &[Renew], CHECKED,
            "the plan's generated Secrets, their sources, its inventory and its applied objects, with jobs.renew.check"),
        row(For::RemoveReceipt, &[Get, Delete], Named(kinds::CONFIG_MAP), UNINSTALL, &[],
            "NAME-passed-pre, for the last Job of an uninstall"),
        row(For::RemoveOwnBinding, &[Get, Delete], Named(kinds::ROLE_BINDING), UNINSTALL, &[],
            "the Job's own bindings in other namespaces than the release's"),
        row(For::FindNamespace, &[Get], Named(kinds::NAMESPACE), UNINSTALL, &[],
            "each other namespace in which the Job has a role"),
    ]
}
