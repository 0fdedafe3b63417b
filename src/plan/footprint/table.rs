//! The table of the objects that each part of a plan touches, and of the permissions that each purpose needs.
//!
//! After a change here, run `UPDATE_GENERATED=1 cargo test --lib generated` to generate the chart's copy.

use serde_json::Value;

use super::row::{
    Each::{self, Crd, Manifest, Plan, Probe, SecretSource},
    Field, Naming, Needs, OnRollback,
    Phase::{self, Cleanup, Post, PostCleanup, Pre, Renew},
    Row,
    Select::{self, DefinedKind, Every, Nothing, Ownable, Target, TargetsKind},
    Test::{self, BuiltIn, Equals, Kind, Listed, NameContains, NameEndsWith, Set, Single, Url},
    Verb::{self, Bind, Create, Delete, Escalate, Get, List, Patch, Watch},
};
use crate::{
    k8s::{
        Resource, kinds,
        ownership::Protection::{Always, IfClaimed, UnlessOnlyOurs},
    },
    spire,
};

pub const INVENTORY_SUFFIX: &str = "-hookwright-inventory";
type Phases = &'static [Phase];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    CreateNamespace,
    InstallCrd,
    CheckCrdSafety,
    /// Optional. Without this permission, an object that is invalid at the new version may be found only in `post`.
    TryRewrite,
    MigrateCrd,
    TrimStoredVersions,
    RewriteObjects,
    Issue,
    /// Like `Issue`, but into a Secret that the chart renders.
    Fill,
    ReadCertificate,
    /// Signing with a CA that the plan does not list.
    BorrowIssuer,
    Inject,
    /// Like `Inject`, but into a ConfigMap, which is created if it is absent.
    Publish,
    Restart,
    /// Finding a webhook's server, to ask it which certificate it serves before an old CA is dropped.
    FindServersService,
    FindServersEndpoints,
    MakeSecret,
    /// Reading a Secret for a text that refers to it.
    Compose,
    /// Reading a set of objects for a wait.
    Select,
    ReadToRefuse,
    SelectToRefuse,
    ReadToChange,
    SelectToChange,
    Patch,
    /// Like `Escalate`, but for a patch of a Role or a ClusterRole.
    PatchRole,
    Delete,
    /// Listing the objects with data that a removal might take along. See `guards::data`.
    FindData(Removal),
    /// Reading the objects that stand between such data and the object to remove.
    FollowOwners(Removal),
    Await,
    /// Optional. Without this permission, the message for a failed wait has less detail.
    ExplainWait,
    /// Optional. Without this permission, a wait misses a Job that is deleted as soon as it finishes.
    RecallJob,
    FindService,
    FindEndpoints,
    /// A dry run of an apply, which needs the same permissions as a real apply.
    Probe,
    Apply,
    /// Without `escalate` and `bind`, nobody may grant permissions that they lack. The API server checks that on every
    /// write to a role or a binding, even on one that only adds a keep annotation.
    Escalate,
    Bind,
    /// The API server lets only a reader of its parameters write an admission policy or a binding.
    ReadParameter,
    SelectParameters,
    /// Refusing a second release with the same plan name before that release changes anything.
    CheckInventory,
    RecordInventory,
    UpdateInventory,
    RemoveInventory,
    Remove,
    /// Cleanup never deletes an object that holds data. It only checks whether that object still exists.
    CheckKept,
    Prune,
    /// Optional. Without this permission, a run's warnings and its failure are only in its log.
    RecordRun,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removal {
    Delete,
    Prune,
    Cleanup,
}

impl Removal {
    /// The guard's reads last as long, and reach as far, as the permission to remove.
    fn guard_needs(self, verbs: &'static [Verb]) -> Needs {
        Needs {
            verbs,
            why_broad: "an object is not deleted if it owns a volume, a namespace or a CRD",
            is_never_cluster_wide: self == Self::Prune,
            on_rollback: if self == Self::Delete { OnRollback::Skipped } else { OnRollback::Same },
            ..Needs::default()
        }
    }
}

impl Purpose {
    pub fn makes(self) -> bool {
        self.needs().verbs.contains(&Create) && self != Self::Probe || self == Self::Fill
    }

    /// Whether the early Job does this too. That Job removes nothing, and changes nothing but the plan's own objects.
    #[rustfmt::skip]
    pub fn is_early(self) -> bool {
        use Purpose::{
            Apply, Await, Bind, BorrowIssuer, CheckCrdSafety, Escalate, ExplainWait, Fill, FindEndpoints, FindService,
            Inject, Issue, Probe, Publish, ReadCertificate, ReadParameter, ReadToRefuse, RecallJob, RecordInventory,
            RecordRun, Restart, Select, SelectParameters, SelectToRefuse,
        };
        matches!(self,
            Issue | Fill | ReadCertificate | BorrowIssuer | Inject | Publish | Restart | ReadToRefuse | SelectToRefuse
            | Await | Select | ExplainWait | RecallJob | FindService | FindEndpoints | Probe
            | Apply | Escalate | Bind | ReadParameter | SelectParameters | CheckCrdSafety | RecordInventory | RecordRun)
    }

    pub fn needs(self) -> Needs {
        let verbs = |verbs| Needs { verbs, ..Needs::default() };
        let spared = |needs| Needs { is_spared: true, ..needs };
        let kept = |protection| Needs { protection: Some(protection), ..verbs(&[Get, Create, Patch]) };
        let broad = |why_broad, needs| Needs { why_broad, ..needs };
        let on_set = |verb| broad("the plan's target is a selector or `all`, which RBAC cannot express", verbs(verb));
        let change = |verb| Needs { on_rollback: OnRollback::Skipped, ..on_set(verb) };
        let lenient = |needs| Needs { on_rollback: OnRollback::Lenient, ..needs };
        match self {
            Self::Select => on_set(&[List]),
            Self::ReadToRefuse => lenient(verbs(&[Get])),
            Self::SelectToRefuse => lenient(on_set(&[List])),
            Self::MigrateCrd | Self::UpdateInventory => lenient(verbs(&[Get, Patch])),
            Self::ReadToChange => change(&[Get]),
            Self::SelectToChange => change(&[List]),
            Self::Patch => change(&[Patch]),
            Self::PatchRole => change(&[Escalate]),
            Self::Delete => change(&[Delete]),
            Self::FindData(removal) => removal.guard_needs(&[List]),
            Self::FollowOwners(removal) => removal.guard_needs(&[Get]),
            Self::SelectParameters => broad("a policy's binding selects its parameters by label", verbs(&[List])),
            Self::CreateNamespace | Self::Publish => spared(kept(IfClaimed)),
            Self::InstallCrd => spared(kept(Always)),
            Self::Issue | Self::MakeSecret => lenient(spared(kept(Always))),
            Self::Apply => lenient(kept(UnlessOnlyOurs)),
            Self::Fill | Self::Inject => lenient(spared(verbs(&[Get, Patch]))),
            Self::FindServersService => {
                Needs { is_incidental: true, is_never_cluster_wide: true, ..Self::FindService.needs() }
            }
            Self::FindServersEndpoints => {
                Needs { is_incidental: true, is_never_cluster_wide: true, ..Self::FindEndpoints.needs() }
            }
            Self::BorrowIssuer => Needs { protection: Some(IfClaimed), ..spared(verbs(&[Get])) },
            Self::ReadCertificate | Self::Compose => spared(verbs(&[Get])),
            Self::Await | Self::CheckKept | Self::ReadParameter => verbs(&[Get]),
            Self::CheckInventory => Needs { on_rollback: OnRollback::Skipped, is_incidental: true, ..verbs(&[Get]) },
            Self::Restart => verbs(&[Get, Patch]),
            Self::TrimStoredVersions => verbs(&[Patch]),
            Self::Probe => verbs(&[Create, Patch]),
            Self::Escalate => verbs(&[Escalate]),
            Self::Bind => verbs(&[Bind]),
            Self::RecordInventory => verbs(&[Get, Create, Patch]),
            Self::RemoveInventory => verbs(&[Get, Patch, Delete]),
            Self::Remove => verbs(&[Get, Delete]),
            Self::CheckCrdSafety => {
                lenient(broad("a CRD change is checked against every object of its kind", verbs(&[List])))
            }
            Self::TryRewrite => Needs {
                on_rollback: OnRollback::Skipped,
                is_incidental: true,
                ..broad(
                    "a dry run shows before the upgrade whether a migration can rewrite each object; this rule may be left out",
                    verbs(&[Patch]),
                )
            },
            Self::RewriteObjects => broad("a migration rewrites every object of its kind", verbs(&[Get, List, Patch])),
            Self::RecallJob => verbs(&[Watch]),
            Self::ExplainWait => Needs {
                is_never_cluster_wide: true,
                ..broad("a wait says which pod holds it up, and why; this rule may be left out", verbs(&[List]))
            },
            Self::RecordRun => Needs {
                is_never_cluster_wide: true,
                ..broad(
                    "a run keeps its warnings and its failure in an Event; this rule may be left out",
                    verbs(&[Get, Create, Patch]),
                )
            },
            Self::FindService => broad("only the live webhook names its Service", verbs(&[Get])),
            Self::FindEndpoints => broad("a Service's EndpointSlices have generated names", verbs(&[List])),
            Self::Prune => Needs {
                is_never_cluster_wide: true,
                ..broad("what is to be pruned is no longer named by the plan", verbs(&[Get, Delete]))
            },
        }
    }
}

const NAMESPACE: Each = Each::Item { path: "createNamespaces", main_key: "name" };
const CERTIFICATE: Each = Each::Item { path: "certificates", main_key: "secret" };
const INJECT: Each = Each::Item { path: "certificates.inject", main_key: "target" };
const RESTART: Each = Each::Item { path: "certificates.restart", main_key: "target" };
const WAIT: Each = Each::Item { path: "stages.wait", main_key: "target" };
const SECRET: Each = Each::Item { path: "secrets", main_key: "secret" };
const SECRET_RESTART: Each = Each::Item { path: "secrets.restart", main_key: "target" };
const REFUSE: Each = Each::Item { path: "stages.refuse", main_key: "target" };
const PATCH: Each = Each::Item { path: "stages.patch", main_key: "target" };
const DELETE: Each = Each::Item { path: "stages.delete", main_key: "target" };

pub fn rows() -> Vec<Row<Purpose>> {
    let parts = [
        crd_rows,
        certificate_rows,
        secret_rows,
        namespace_rows,
        wait_rows,
        change_rows,
        manifest_rows,
        data_guard_rows,
    ];
    parts.into_iter().flat_map(|rows| rows()).chain(inventory_rows()).collect()
}

fn namespace_rows() -> Vec<Row<Purpose>> {
    vec![row(NAMESPACE, [], named(kinds::NAMESPACE, "entry.name"), Purpose::CreateNamespace, &[Pre])]
}

#[rustfmt::skip]
fn crd_rows() -> Vec<Row<Purpose>> {
    let migrates = || [Set("plan.crds.migrate")];
    let status = Resource { plural: format!("{}/status", kinds::CRD.plural).into(), ..kinds::CRD };
    vec![
        row(Crd, [], Target, Purpose::InstallCrd, &[Pre]),
        row(Crd, [], DefinedKind, Purpose::CheckCrdSafety, &[Pre]),
        row(Crd, migrates(), DefinedKind, Purpose::TryRewrite, &[Pre]),
        row(Crd, migrates(), Target, Purpose::MigrateCrd, &[Post]),
        row(Crd, migrates(), named(status, "entry.metadata.name"), Purpose::TrimStoredVersions, &[Post]),
        row(Crd, migrates(), DefinedKind, Purpose::RewriteObjects, &[Post]),
    ]
}

#[rustfmt::skip]
fn certificate_rows() -> Vec<Row<Purpose>> {
    const ALWAYS: &[Phase] = &[Pre, Post, Renew];
    let secret = |name| Select::Named { resource: kinds::SECRET, name };
let own = field("entry.secret");
let issuer = field("entry.issuer");
    let implied = Naming { suffix: "-ca", ..own };
let managed = || not(Set("entry.external"));
let rendered = || Equals("entry.create", Value::Bool(false));
    let implies_ca = [managed(), not(Set("entry.isCA")), not(Set("entry.issuer")), not(Listed { name: implied, anywhere: false })];
    let borrows_ca = [managed(), Set("entry.issuer"), not(Listed { name: issuer, anywhere: true })];
    let has_bundle = || Kind(kinds::HAVE_CA_BUNDLE.to_vec());
    let workload = Kind(kinds::WORKLOADS.to_vec());
    vec![
        row(CERTIFICATE, implies_ca, secret(implied), Purpose::Issue, ALWAYS),
        row(CERTIFICATE, borrows_ca, secret(issuer), Purpose::BorrowIssuer, ALWAYS),
        row(CERTIFICATE, [managed(), not(rendered())], secret(own), Purpose::Issue, ALWAYS),
        row(CERTIFICATE, [managed(), rendered()], secret(own), Purpose::Fill, ALWAYS),
        row(CERTIFICATE, [Set("entry.external")], secret(own), Purpose::ReadCertificate, ALWAYS),
        row(INJECT, [has_bundle()], Target, Purpose::Inject, ALWAYS),
        row(INJECT, [has_bundle()], Every(kinds::SERVICE), Purpose::FindServersService, &[Post, Renew]),
        row(INJECT, [has_bundle()], Every(kinds::ENDPOINT_SLICE), Purpose::FindServersEndpoints, &[Post, Renew]),
        row(INJECT, [Kind(vec![kinds::CONFIG_MAP])], Target, Purpose::Publish, ALWAYS),
        row(RESTART, [not(Set("parent.external")), workload], Target, Purpose::Restart, ALWAYS),
        row(RESTART, [Set("parent.external")], Nothing, Purpose::Restart, ALWAYS),
    ]
}

#[rustfmt::skip]
fn secret_rows() -> Vec<Row<Purpose>> {
let own = || named(kinds::SECRET, "entry.secret");
let source = || named(kinds::SECRET, "entry.source");
let follows = || [Set("entry.followsCertificate")];
    vec![
        row(SECRET, [], own(), Purpose::MakeSecret, &[Pre]),
        row(SecretSource, [], source(), Purpose::Compose, &[Pre]),
        row(SecretSource, follows(), own(), Purpose::MakeSecret, &[Post, Renew]),
        row(SecretSource, follows(), source(), Purpose::Compose, &[Post, Renew]),
        row(SECRET, [Set("entry.restart")], own(), Purpose::Restart, &[Post]),
        row(SECRET_RESTART, [Kind(kinds::WORKLOADS.to_vec())], Target, Purpose::Restart, &[Post]),
        row(Each::FollowerRestart, [], Target, Purpose::Restart, &[Renew]),
    ]
}

#[rustfmt::skip]
fn wait_rows() -> Vec<Row<Purpose>> {
    let ready = |kinds: &[Resource], more: &[Test]| {
        [&[Kind(kinds.to_vec()), not(Set("entry.for")), not(Set("entry.where"))], more].concat()
    };
    let usual = |kinds, more: &[Test]| ready(kinds, &[&[Single(true), not(Set("entry.condition"))], more].concat());
let service = [kinds::SERVICE];
let webhook = kinds::WEBHOOK_CONFIGURATIONS;
    let has_pods = ready(&kinds::HAVE_PODS, &[not(Equals("entry.namespace", "*".into()))]);
    // Without a cluster, only the name of a webhook configuration hints at whether it is SPIRE's.
    let may_be_spires = usual(&webhook, &[not(Set("entry.probe")), NameContains("spire")]);
    let may_be_called = usual(&webhook, &[not(Set("entry.probe")), not(NameEndsWith(spire::CONFIGURATION_SUFFIX))]);
    let spires_probe = Select::Named { resource: kinds::CLUSTER_SPIFFE_ID, name: Naming { field: None, suffix: spire::PROBE_NAME } };
    vec![
        stage_row(WAIT, [Url(true)], Nothing, Purpose::Await),
        stage_row(WAIT, [Url(true), Set("entry.caSecret")], named(kinds::SECRET, "entry.caSecret"), Purpose::Await),
        stage_row(WAIT, [Url(false), Single(true)], Target, Purpose::Await),
        stage_row(WAIT, [Url(false), Single(false)], Target, Purpose::Select),
        stage_row(WAIT, has_pods.clone(), Every(kinds::POD), Purpose::ExplainWait),
        stage_row(WAIT, has_pods, Every(kinds::EVENT), Purpose::ExplainWait),
        stage_row(WAIT, ready(&[kinds::JOB], &[Single(true)]), Target, Purpose::RecallJob),
        stage_row(WAIT, usual(&service, &[]), Every(kinds::ENDPOINT_SLICE), Purpose::FindEndpoints),
        stage_row(WAIT, may_be_called.clone(), Every(kinds::SERVICE), Purpose::FindService),
        stage_row(WAIT, may_be_called, Every(kinds::ENDPOINT_SLICE), Purpose::FindEndpoints),
        stage_row(WAIT, may_be_spires, spires_probe.clone(), Purpose::Probe),
        stage_row(WAIT, [Equals("entry.probe", "spire".into())], spires_probe, Purpose::Probe),
        stage_row(Probe, [], Target, Purpose::Probe),
    ]
}

#[rustfmt::skip]
fn change_rows() -> Vec<Row<Purpose>> {
    let role = || Kind(vec![kinds::ROLE, kinds::CLUSTER_ROLE]);
    vec![
        stage_row(REFUSE, [Single(true)], Target, Purpose::ReadToRefuse),
        stage_row(REFUSE, [Single(false)], Target, Purpose::SelectToRefuse),
        stage_row(PATCH, [Single(true)], Target, Purpose::ReadToChange),
        stage_row(PATCH, [Single(false)], Target, Purpose::SelectToChange),
        stage_row(PATCH, [], Target, Purpose::Patch),
        stage_row(PATCH, [role(), Set("entry.merge")], Target, Purpose::PatchRole),
        stage_row(PATCH, [role(), Set("entry.remove")], Target, Purpose::PatchRole),
        stage_row(DELETE, [Single(true)], Target, Purpose::ReadToChange),
        stage_row(DELETE, [Single(false)], Target, Purpose::SelectToChange),
        stage_row(DELETE, [], Target, Purpose::Delete),
    ]
}

#[rustfmt::skip]
fn manifest_rows() -> Vec<Row<Purpose>> {
    let holds_data = || Kind(kinds::HOLD_DATA.to_vec());
    let binds = |binding, role: &str| [Kind(vec![binding]), Set("entry.roleRef.name"), Equals("entry.roleRef.kind", role.into())];
    let role = |resource| named(resource, "entry.roleRef.name");
    // For a RoleBinding to a ClusterRole, the API server checks `bind` in the RoleBinding's namespace.
    let cluster_role_here = Resource { namespaced: true, ..kinds::CLUSTER_ROLE };
    vec![
        row(Manifest, [], Target, Purpose::Apply, &[Post]),
        row(Manifest, [Kind(vec![kinds::CRD])], DefinedKind, Purpose::CheckCrdSafety, &[Post]),
        row(Manifest, [Kind(vec![kinds::ROLE, kinds::CLUSTER_ROLE])], Target, Purpose::Escalate, &[Pre, Post]),
        row(Manifest, binds(kinds::ROLE_BINDING, "Role"), role(kinds::ROLE), Purpose::Bind, &[Pre, Post]),
        row(Manifest, binds(kinds::ROLE_BINDING, "ClusterRole"), role(cluster_role_here), Purpose::Bind, &[Pre, Post]),
        row(Manifest, binds(kinds::CLUSTER_ROLE_BINDING, "ClusterRole"), role(kinds::CLUSTER_ROLE), Purpose::Bind, &[Pre, Post]),
        row(Each::PolicyParameter, [Set("entry.name")], Target, Purpose::ReadParameter, &[Pre, Post]),
        row(Each::PolicyParameter, [not(Set("entry.name"))], Target, Purpose::SelectParameters, &[Pre, Post]),
        row(Manifest, [not(holds_data()), Set("plan.name")], Target, Purpose::Remove, &[Cleanup]),
        row(Manifest, [holds_data(), Set("plan.name")], Target, Purpose::CheckKept, &[Cleanup]),
        row(Manifest, [not(holds_data()), Set("plan.prune")], TargetsKind, Purpose::Prune, PRUNING),
    ]
}

/// Cleanup prunes too, because a `post` that failed may have left objects unpruned.
const PRUNING: &[Phase] = &[Post, Cleanup];

/// The rows for a kind that earlier plans applied. They take an entry that has only that kind and a namespace.
pub fn retired_kind_rows() -> Vec<Row<Purpose>> {
    let mut rows = vec![row(Plan, [], TargetsKind, Purpose::Prune, PRUNING)];
    rows.extend(guard_rows(Removal::Prune, Plan, &[], Some(PRUNING)));
    rows
}

fn data_guard_rows() -> Vec<Row<Purpose>> {
    let is_removable = || not(Kind(kinds::HOLD_DATA.to_vec()));
    let cascades = [not(Set("entry.withData")), not(Equals("entry.cascade", "orphan".into()))];
    let mut rows = guard_rows(Removal::Delete, DELETE, &cascades, None);
    rows.extend(guard_rows(Removal::Prune, Manifest, &[is_removable(), Set("plan.prune")], Some(PRUNING)));
    rows.extend(guard_rows(Removal::Cleanup, Manifest, &[is_removable(), Set("plan.name")], Some(&[Cleanup])));
    rows
}

/// The reads of `guards::data`. The owners between data and a target can be of any kind, and no role may read them all.
/// These rows cover the usual two: a StatefulSet, and another custom resource of the target's own kind.
fn guard_rows(removal: Removal, each: Each, when: &[Test], phases: Option<Phases>) -> Vec<Row<Purpose>> {
    let guard_row = |subject, purpose| Row { each, when: when.to_vec(), subject, purpose, phases };
    let mut rows = Vec::from(kinds::HOLD_DATA.map(|kind| guard_row(Ownable(kind), Purpose::FindData(removal))));
    rows.push(guard_row(Ownable(kinds::STATEFUL_SET), Purpose::FollowOwners(removal)));
    let mut own_kind = guard_row(TargetsKind, Purpose::FollowOwners(removal));
    own_kind.when.push(BuiltIn(false));
    rows.push(own_kind);
    rows
}

fn inventory_rows() -> Vec<Row<Purpose>> {
    let name = Naming { suffix: INVENTORY_SUFFIX, ..field("plan.name") };
    let inventory = || Select::Named { resource: kinds::CONFIG_MAP, name };
    vec![
        row(Manifest, [Set("plan.name")], inventory(), Purpose::CheckInventory, &[Pre]),
        row(Plan, [Set("plan.name")], inventory(), Purpose::CheckInventory, &[PostCleanup]),
        row(Manifest, [Set("plan.name")], inventory(), Purpose::RecordInventory, &[Post]),
        row(Plan, [Set("plan.prune")], inventory(), Purpose::UpdateInventory, &[Post]),
        row(Plan, [Set("plan.name")], inventory(), Purpose::RemoveInventory, &[Cleanup]),
    ]
}

fn row(each: Each, when: impl Into<Vec<Test>>, subject: Select, purpose: Purpose, phases: Phases) -> Row<Purpose> {
    Row { each, when: when.into(), subject, purpose, phases: Some(phases) }
}

/// Builds a row that applies in the phase of the stage that contains the entry.
fn stage_row(each: Each, when: impl Into<Vec<Test>>, subject: Select, purpose: Purpose) -> Row<Purpose> {
    Row { phases: None, ..row(each, when, subject, purpose, &[]) }
}

fn not(test: Test) -> Test {
    Test::Not(Box::new(test))
}

fn field(field: Field) -> Naming {
    Naming { field: Some(field), suffix: "" }
}

fn named(resource: Resource, name: Field) -> Select {
    Select::Named { resource, name: field(name) }
}
