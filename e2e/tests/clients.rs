//! A CRD stops serving a version only once no Helm release needs that version.

use crate::shared_crds::piped;
use crate::support::{
    World, conversion,
    fixtures::{CRD, WITH_CRD, crd_of, version, widget},
    helm::{self, Helm},
    items,
    values::WITH_FILES,
};

const A: &str = "a: {type: string}";

fn definition(serves_old: bool) -> String {
    let old = version("v1beta1", false, A).replace("served: true", &format!("served: {serves_old}"));
    crd_of(&[version("v1", true, A), old], "")
}

fn serves_old(world: &World) -> bool {
    items(&world.get(CRD)["spec"]["versions"]).iter().any(|it| it["name"] == "v1beta1" && it["served"] == true)
}

fn template(name: &str, version: &str) -> String {
    widget(name, "a: b").replace("/v1", &format!("/{version}")).replace("}}", "} }")
}

fn deploy_client(helm: Helm, world: &World, version: &str) {
    conversion::plain_chart(world, "client", &[("templates/widget.yaml", &template("theirs", version))]);
    helm.run(world, "upgrade --install client client").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_version_is_served_until_each_release_that_uses_it_has_moved_on() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "client");
        world.file("crd.yaml", &definition(true));
        world.converge(WITH_CRD);
        deploy_client(helm, &world, "v1beta1");
        world.apply(&template("stale", "v1beta1"));
        let kept = template("left, annotations: {helm.sh/resource-policy: keep}", "v1beta1");
        conversion::plain_chart(&world, "gone", &[("templates/widget.yaml", &kept)]);
        helm.run(&world, "install gone gone").ok();
        helm.run(&world, "uninstall gone").ok();

        world.file("crd.yaml", &definition(false));
        for command in ["diff", "run", "run --migrate --phase pre", "run --migrate --phase post"] {
            let refused =
                world.hookwright(command, WITH_CRD).exits(3).says(&world.fill("release $NS/client still uses"));
            refused.says(&world.fill("renders each Widget as $GROUP/v1")).never_says("/gone");
        }
        assert!(serves_old(&world));

        deploy_client(helm, &world, "v1");
        if helm == Helm::V3 {
            // Helm 3 has written nothing to the object, so only the release's record shows the move.
            world.act_with_least_rights("pre", WITH_CRD);
            world.hookwright("run", WITH_CRD).exits(3).says("may not list Secrets");
            world.act_as(None);
        }
        world.converge(WITH_CRD);
        assert!(!serves_old(&world));
        helm.run(&world, "uninstall client").ok();
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_charts_jobs_read_only_the_records_that_they_need_and_its_own_objects_move_with_a_migration() {
    let world = World::new("client-of-chart");
    let files = [
        ("values.yaml", "plan: {crds: {paths: [files]}}"),
        ("templates/plan.yaml", WITH_FILES),
        ("files/crd.yaml", &definition(true)),
    ];
    helm::parent(&world, "operator", &files);
    let deploy = |flags: &str| Helm::V3.run(&world, &format!("upgrade --install operator operator {flags}"));
    let refusal = || world.kubectl("logs job/operator-hookwright-pre", "").ok();
    let reads_records = || Helm::V3.run(&world, "get hooks operator").ok().stdout.contains("sh.helm.release");
    deploy("").ok();
    world.file("operator/templates/widget.yaml", &template("own", "v1beta1"));
    deploy("").ok();
    deploy_client(Helm::V3, &world, "v1beta1");
    assert!(!reads_records());

    world.file("operator/files/crd.yaml", &definition(false));
    world.file("operator/templates/widget.yaml", &template("own", "v1"));
    deploy("").exits(1);
    refusal()
        .says(&world.fill("$NS/client still uses"))
        .says(&world.fill("$NS/operator still uses"))
        .says("overrides.crds.migrate");

    deploy_client(Helm::V3, &world, "v1");
    deploy("--set hookwright.overrides.crds.migrate=true").ok();
    assert!(!serves_old(&world) && reads_records());
    deploy("").ok();
    assert!(!reads_records());
}

#[test]
#[ignore = "needs the test cluster"]
fn by_hand_a_release_can_move_to_a_version_that_only_the_new_crd_has() {
    let world = World::new("client-by-hand");
    world.apply(&crd_of(&[version("v1beta1", true, A)], ""));
    deploy_client(Helm::V4, &world, "v1beta1");
    let file = crd_of(&[version("v1", true, A)], "");
    let refusal = piped(&world, "run --migrate", &file).exits(3).stderr;
    let advised = refusal.split("`hookwright run --crds PATH").nth(1).unwrap().split('`').next().unwrap();
    piped(&world, &format!("run {advised}"), &file).ok();
    deploy_client(Helm::V4, &world, "v1");
    piped(&world, "run --migrate", &file).ok();
    assert!(!serves_old(&world) && world.get("widgets/theirs")["spec"]["a"] == "b");
}
