//! The upgrade in which objects move from a chart's templates into a plan that is written by hand.

use crate::support::{
    Value, World, conversion, documents, encoded, eventually,
    fixtures::{self, CRD, Foreign, HOOK, configuration, crd, widget},
    helm::{self, Helm},
    json,
    process::Ended,
    values::WITH_FILES,
};

const ACCOUNT: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, imagePullSecrets: [{name: a}]}";
const PLAN: &str = "{name: app, prune: true, createNamespaces: [$NS-own], crds: {paths: [files]},
    certificates: [{secret: tls, service: hook, settle: 1s, inject: [validatingwebhookconfiguration/$NS]}],
    secrets: [{secret: db, keys: {password: {random: 16}, user: {given: old, replace: true}, url: {text: '${user}:${password}'}, id: {uuid: {}}}}],
    stages: [{apply: [ACCOUNT]}]}";
const OBJECTS: [&str; 6] =
    [CRD, "widgets/users", "secrets/db", "secrets/tls", "serviceaccounts/robot", "namespaces/$NS-own"];
/// No node has this label, so `--wait` runs out.
const SLOW: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: $NS}, spec: {selector: {matchLabels: {a: a}}, template: {
    metadata: {labels: {a: a}}, spec: {nodeSelector: {a: a}, containers: [{name: a, image: none}]}}}}";

/// A release of the chart `old`, which renders everything. The chart `new` has it all in its plan.
struct Move {
    world: World,
    helm: Helm,
    tls: Foreign,
    uids: [String; 6],
}

impl Move {
    fn new(helm: Helm, name: &str) -> Self {
        let world = World::for_helm(helm, name);
        let names = "DNS:hook,DNS:hook.$NS,DNS:hook.$NS.svc,DNS:hook.$NS.svc.cluster.local";
        let tls = Foreign::new(&world, "ec", &world.fill(names));
        let [ca, cert, key] = [&tls.ca, &tls.cert, &tls.key].map(encoded);
        let webhook = |bundle: &str| {
            configuration("Validating", &format!("{bundle} service: {{name: hook, namespace: $NS}}"), "Ignore")
        };
        let old = [
            crd("a: {type: string}"),
            format!("{{apiVersion: v1, kind: Secret, metadata: {{name: tls}}, data: {{ca.crt: {ca}, tls.crt: {cert}, tls.key: {key}}}}}"),
            "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: kept, user: old, url: 'old:kept'}}".into(),
            "{apiVersion: v1, kind: Namespace, metadata: {name: $NS-own}}".into(),
            ACCOUNT.into(),
            webhook(&format!("caBundle: {ca},")),
        ];
        conversion::plain_chart(&world, "old", &[("templates/all.yaml", &old.join("\n---\n").replace("}}", "} }"))]);
        let values = format!("plan: {}", PLAN.replace("ACCOUNT", ACCOUNT));
        let new_crd = crd("a: {type: string}, b: {type: string}");
        let files = [
            ("values.yaml", &*values),
            ("templates/plan.yaml", WITH_FILES),
            ("templates/hook.yaml", &webhook("")),
            ("files/crd.yaml", &new_crd),
        ];
        helm::parent(&world, "new", &files);
        helm.run(&world, "install app old --wait").ok();
        world.apply(&widget("users", "a: data"));
        world.patch("secrets/db", "stringData: {theirs: '1'}");
        Self { uids: OBJECTS.map(|object| world.uid(object)), world, helm, tls }
    }

    fn helm(&self, arguments: &str) -> Ended {
        self.helm.run(&self.world, arguments)
    }

    #[track_caller]
    fn assert_all_kept(&self) {
        let world = &self.world;
        assert_eq!(OBJECTS.map(|object| world.uid(object)), self.uids);
        assert!(OBJECTS.iter().all(|object| world.get(object)["metadata"]["deletionTimestamp"].is_null()));
        assert_eq!(["password", "theirs"].map(|key| world.secret("db", key)), ["kept", "1"]);
        assert_eq!(world.secret("tls", "tls.key"), self.tls.key);
        assert_eq!(world.get("serviceaccounts/robot")["imagePullSecrets"], json!([{"name": "a"}]));
        eventually("the webhook has its CA", || fixtures::bundle(world, HOOK) == self.tls.ca);
    }

    fn has_new_field(&self) -> bool {
        self.world.get(CRD)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["b"]
            .is_object()
    }

    fn renders_a_copy(&self) -> bool {
        let is_a_copy = |manifest: &Value| manifest["metadata"]["annotations"]["hookwright/leaving"].is_string();
        documents(&self.helm("get manifest app").ok().stdout).iter().any(is_a_copy)
    }
}

fn without_hooks(helm: Helm, flags: &str) {
    let release = Move::new(helm, if flags.contains("no-hooks") { "no-hooks" } else { "hooks-off" });
    release.helm(&format!("upgrade app new {flags} --wait --wait-for-jobs")).ok();
    release.assert_all_kept();
    assert!(release.renders_a_copy() && release.has_new_field());
    release.helm(&format!("upgrade app new {flags} --wait --wait-for-jobs")).ok();
    release.assert_all_kept();
    assert!(!release.renders_a_copy());
}

#[test]
#[ignore = "needs the test cluster"]
fn nothing_is_lost_without_hooks_under_helm_3() {
    without_hooks(Helm::V3, "--no-hooks");
}

#[test]
#[ignore = "needs the test cluster"]
fn nothing_is_lost_without_hooks_under_helm_4() {
    without_hooks(Helm::V4, "--no-hooks");
    without_hooks(Helm::V4, "--set hookwright.hooks=false");
}

fn there_and_back(helm: Helm, atomic: &str) {
    let release = Move::new(helm, "there-and-back");
    let world = &release.world;
    world.file("new/templates/rejected.yaml", "{apiVersion: v1, kind: Service, metadata: {name: no-ports}}");
    release.helm(&format!("upgrade app new {atomic}")).exits(1).says("has been rolled back");
    release.assert_all_kept();

    world.file("new/templates/rejected.yaml", "");
    release.helm("upgrade app new").ok();
    assert!(release.has_new_field() && world.secret("db", "id").len() == 36);
    release.helm("rollback app 1").ok();
    release.assert_all_kept();
    assert!(!release.has_new_field());

    // This time the upgrade changes a value too, and Helm and the Jobs must not undo each other's writes.
    world.file(
        "new/values.yaml",
        &format!("plan: {}", PLAN.replace("ACCOUNT", ACCOUNT).replace("given: old", "given: new")),
    );
    for has_copies in [true, false] {
        release.helm("upgrade app new").ok();
        release.assert_all_kept();
        assert_eq!((&*world.secret("db", "url"), release.renders_a_copy()), ("new:kept", has_copies));
    }
    release.helm("uninstall app").ok();
    assert!(!world.has("serviceaccounts/robot") && world.has("widgets/users") && world.has("secrets/db"));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_move_can_be_rolled_back_under_helm_3() {
    there_and_back(Helm::V3, "--atomic");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_move_can_be_rolled_back_under_helm_4() {
    there_and_back(Helm::V4, "--rollback-on-failure");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_webhook_keeps_its_ca_while_helm_waits_for_a_pod() {
    for helm in Helm::BOTH {
        let release = Move::new(helm, "slow-pod");
        let world = &release.world;
        world.file("new/templates/slow.yaml", &SLOW.replace("}}", "} }"));
        std::thread::scope(|scope| {
            let upgrade = scope.spawn(|| release.helm("upgrade app new --wait"));
            let has_ended = |job: &Value| {
                job["status"]["succeeded"] == 1 && job["metadata"]["name"].to_string().contains("bundles")
            };
            eventually("the Job beside the release has ended", || {
                // Only Helm 3 removes a field that someone else owns too.
                assert!(helm == Helm::V3 || fixtures::bundle(world, HOOK) == release.tls.ca);
                crate::support::items(&world.get("jobs")["items"]).iter().any(has_ended)
            });
            let binding = world.get("clusterrolebindings/$NS:app-hookwright-bundles");
            assert!(
                binding["roleRef"].is_object() && binding["subjects"].is_null(),
                "the Job has kept its permissions"
            );
            assert!(!upgrade.is_finished() && fixtures::bundle(world, HOOK) == release.tls.ca);
            world.patch("deployments/$NS", "spec: {replicas: 0}");
            upgrade.join().unwrap().ok();
        });
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_crd_is_checked_before_helm_applies_it_and_a_patched_one_is_updated_in_post() {
    let release = Move::new(Helm::V4, "moving-crd");
    let world = &release.world;
    world.file("new/files/crd.yaml", &crd("b: {type: string}"));
    release.helm("upgrade app new").exits(1);
    world.kubectl("logs job/app-hookwright-pre", "").ok().says("unsafe");
    assert_eq!(world.get("widgets/users")["spec"]["a"], "data");

    world.file("new/files/crd.yaml", &crd("a: {type: string}, b: {type: string}"));
    world.file(
        "patches.yaml",
        "hookwright: {overrides: {crds: {patches: {widgets.$GROUP: {spec: {names: {shortNames: [wid]}}}}}}}",
    );
    release.helm("upgrade app new -f patches.yaml").ok();
    release.assert_all_kept();
    assert!(release.has_new_field() && world.get(CRD)["spec"]["names"]["shortNames"] == json!(["wid"]));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_value_that_is_removed_in_the_same_upgrade_goes_only_if_replace_says_so() {
    let release = Move::new(Helm::V4, "moving-token");
    let world = &release.world;
    let upgrade = |user: &str| {
        let plan = PLAN.replace("ACCOUNT", ACCOUNT).replace("{given: old, replace: true}", user);
        world.file("new/values.yaml", &format!("plan: {plan}"));
        release.helm("upgrade app new")
    };
    upgrade("{given: ''}").exits(1);
    world.kubectl("logs job/app-hookwright-pre", "").ok().says("may be a revoked token");
    assert_eq!(world.secret("db", "user"), "old");
    upgrade("{given: '', replace: true}").ok();
    assert_eq!(["user", "url"].map(|key| world.secret("db", key)), ["", ":kept"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_converted_webhook_keeps_its_ca_under_helm_3() {
    let world = World::new("converted-bundle");
    conversion::generating_chart(&world);
    let deploy = |chart: &str| Helm::V3.run(&world, &format!("upgrade --install mine {chart} --wait")).ok();
    world.tool("cp", "-r shop old").ok();
    conversion::init(Helm::V4, &world, "shop --write").ok();
    deploy("old");
    let ca = fixtures::bundle(&world, HOOK);
    deploy("shop");
    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| deploy("shop"));
        while !upgrade.is_finished() {
            assert_eq!(fixtures::bundle(&world, HOOK), ca);
            crate::support::pause(20);
        }
    });
}
