//! The one guard that keeps `delete`, prune and cleanup from taking data along.
//!
//! A claim whose owner a Job cannot read keeps that Job from deleting any object without a namespace, so these run alone.

use std::thread;

use crate::support::{
    Value, World, api, eventually,
    fixtures::{config_map, crd, widget},
    json,
    process::Ended,
};

const CLAIM: &str = "persistentvolumeclaims/data";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Removal {
    Delete,
    Prune,
    Cleanup,
}

impl Removal {
    /// Runs the test for each removal, in a world of its own.
    fn each(name: &str, test: impl Fn(Self, &World) + Sync) {
        let run = |removal: Self| test(removal, &World::new(&format!("{name}-{removal:?}").to_lowercase()));
        thread::scope(|scope| {
            for removal in [Self::Delete, Self::Prune, Self::Cleanup] {
                scope.spawn(move || run(removal));
            }
        });
    }

    /// The phase and the plan that remove what [`applying`] has applied. `kind` is as `retiredKinds` names it.
    fn of(self, kind: &str, manifest: &str) -> (String, String) {
        match self {
            Self::Delete => ("post".into(), format!("stages: [{{delete: [{kind}/$NS]}}]")),
            Self::Prune => (format!("post --retired-kind {kind}"), "{name: app, prune: true}".into()),
            Self::Cleanup => ("cleanup".into(), applying(manifest)),
        }
    }

    fn run(self, world: &World, plan: &str) -> Ended {
        world.hookwright(if self == Self::Cleanup { "cleanup" } else { "run --phase post" }, plan)
    }

    /// Nothing but a `refuse` may block an uninstall.
    fn exit_for_doubt(self) -> i32 {
        if self == Self::Cleanup { 0 } else { 3 }
    }
}

fn applying(manifest: &str) -> String {
    format!("{{name: app, prune: true, stages: [{{apply: [{manifest}]}}]}}")
}

fn make_owner(world: &World, owner: &str, dependent: &str) {
    let live = world.get(owner);
    let (name, uid) = (&live["metadata"]["name"], &live["metadata"]["uid"]);
    let reference = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "name": name, "uid": uid});
    world.patch(dependent, &json!({"metadata": {"ownerReferences": [reference]}}).to_string());
}

fn create_claim(world: &World) {
    world.apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}");
}

/// Has the plan apply the Widget `$NS`, and returns the phase and the plan that remove it.
fn with_widget(world: &World, removal: Removal) -> (String, String) {
    world.apply(&crd(""));
    world.hookwright("run", &applying(&widget("$NS", ""))).ok();
    create_claim(world);
    removal.of("widgets.$GROUP", &widget("$NS", ""))
}

fn is_alive(world: &World, object: &str) -> bool {
    let live = world.get(object);
    !live.is_null() && live["metadata"]["deletionTimestamp"].is_null()
}

#[test]
#[ignore = "needs the test cluster"]
fn under_the_printed_roles_no_removal_takes_a_claim_that_is_three_owners_down() {
    Removal::each("chain", |removal, world| {
        let (phase, plan) = with_widget(world, removal);
        world.apply(&widget("between", ""));
        world.apply("{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}");
        for [owner, dependent] in ["widgets/$NS", "widgets/between", "statefulsets/db", CLAIM].array_windows() {
            make_owner(world, owner, dependent);
        }
        world.act_with_least_rights(&phase, &plan);
        removal.run(world, &plan).ok().says("it owns persistentvolumeclaim/data");
        assert!(is_alive(world, "widgets/$NS"));

        world.patch(CLAIM, "metadata: {ownerReferences: null}");
        removal.run(world, &plan).ok().never_says("not deleted");
        assert!(!world.has("widgets/$NS"));
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn no_removal_goes_ahead_if_the_claims_or_an_owner_cannot_be_read() {
    Removal::each("blind", |removal, world| {
        let (phase, plan) = with_widget(world, removal);
        world.act_without_rights_to("persistentvolumeclaims", &phase, &plan);
        removal.run(world, &plan).exits(removal.exit_for_doubt()).says("persistentvolumeclaims cannot be listed");

        world.apply("{apiVersion: v1, kind: PodTemplate, metadata: {name: between}, template: {spec: {containers: [{name: a, image: a}]}}}");
        make_owner(world, "podtemplates/between", CLAIM);
        world.act_with_least_rights(&phase, &plan);
        removal.run(world, &plan).exits(removal.exit_for_doubt()).says("cannot be read").says("rbac.extraRules");
        assert!(is_alive(world, "widgets/$NS"));

        world.grant(
            &format!("least-{}", phase.split(' ').next().unwrap()),
            "[{apiGroups: [''], resources: [podtemplates], verbs: [get]}]",
        );
        eventually("the advice has worked", || removal.run(world, &plan).code == Some(0) && !world.has("widgets/$NS"));
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn no_removal_takes_the_namespace_of_a_tenant_whether_or_not_it_may_list_namespaces() {
    Removal::each("tenant", |removal, world| {
        let tenant = "/apis/$GROUP/v1/widgets/$NS";
        world.apply(&crd("").replace("Namespaced", "Cluster"));
        world.hookwright("run", &applying(&widget("$NS", ""))).ok();
        world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-team}}");
        make_owner(world, tenant, "namespaces/$NS-team");

        let (phase, plan) = removal.of("widgets.$GROUP", &widget("$NS", ""));
        world.act_with_least_rights(&phase, &plan);
        removal.run(world, &plan).ok().says(&world.fill("it owns namespace/$NS-team"));
        world.act_without_rights_to("namespaces", &phase, &plan);
        removal.run(world, &plan).exits(removal.exit_for_doubt()).says("namespaces cannot be listed");
        assert!(is_alive(world, tenant) && is_alive(world, "namespaces/$NS-team"));
        world.patch("namespaces/$NS-team", "metadata: {ownerReferences: null}");
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn a_config_map_whose_dependents_cannot_be_read_goes_without_them() {
    Removal::each("orphaning", |removal, world| {
        world.hookwright("run", &applying(&config_map("$NS"))).ok();
        create_claim(world);
        make_owner(world, "configmaps/$NS", CLAIM);
        let (phase, plan) = removal.of("configmaps", &config_map("$NS"));
        world.act_with_least_rights(&phase, &plan);
        removal.run(world, &plan).ok().says("it owns persistentvolumeclaim/data");

        world.act_without_rights_to("persistentvolumeclaims", &phase, &plan);
        removal.run(world, &plan).ok().says("anything that it owns is kept");
        eventually("the ConfigMap is gone", || !world.has("configmaps/$NS"));
        assert!(is_alive(world, CLAIM) && world.get(CLAIM)["metadata"]["ownerReferences"].is_null());
    });
}

#[test]
#[ignore = "needs the test cluster"]
fn a_cycle_of_owners_ends_and_a_reference_to_an_earlier_object_of_the_name_counts_for_nothing() {
    let world = World::new("owner-cycle");
    let (_, plan) = with_widget(&world, Removal::Delete);
    world.apply(&format!("{}\n---\n{}", config_map("one"), config_map("two")));
    make_owner(&world, "configmaps/one", "configmaps/two");
    make_owner(&world, "configmaps/two", "configmaps/one");
    make_owner(&world, "configmaps/one", CLAIM);
    let stale: Value =
        json!({"apiVersion": world.fill("$GROUP/v1"), "kind": "Widget", "name": world.namespace, "uid": "earlier"});
    let patch = json!({"metadata": {"ownerReferences": [stale]}});
    api::must("PATCH", &world.path(CLAIM), "application/strategic-merge-patch+json", &patch);
    world.converge(&plan);
    assert!(!world.has("widgets/$NS") && is_alive(&world, CLAIM));
}
