//! A generated Secret that has gone is not generated again, unless someone asks for that.

use crate::support::{
    World,
    fixtures::put_secret,
    helm::{CHARTS, Helm},
    process::Ended,
};

const PLAN: &str =
    "{name: app, secrets: [{secret: first, keys: {a: {random: 8}}}, {secret: db, keys: {password: {random: 8}}}]}";

fn deploy(helm: Helm, world: &World, flags: &str) -> Ended {
    world.file("values.yaml", &format!("{{hookLogs: true, plan: {PLAN}}}"));
    helm.run(world, &format!("upgrade --install app {CHARTS}/hookwright -f values.yaml --timeout 100s {flags}"))
}

#[test]
#[ignore = "needs the test cluster"]
fn an_upgrade_stops_for_a_lost_secret_until_that_is_created_empty_and_a_reinstall_works() {
    let world = World::new("lost-release");
    deploy(Helm::V4, &world, "").ok();
    let password = world.secret("db", "password");
    world.delete("secrets/db");
    world.patch("secrets/first", "data: {a: null}");
    // The record must outlive the Events of a run, which last an hour.
    world.delete("events");
    deploy(Helm::V4, &world, "").exits(1).says("has been lost").says("kubectl create secret generic db");
    assert!(!world.has("secrets/db") && world.get("secrets/first")["data"].is_null(), "the refusal came after a write");
    Helm::V4.run(&world, "rollback app 1").ok();
    assert!(!world.has("secrets/db"));

    world.kubectl("create secret generic db", "").ok();
    deploy(Helm::V4, &world, "").ok();
    assert!(world.secret("db", "password").len() == 8 && world.secret("db", "password") != password);

    Helm::V4.run(&world, "uninstall app").ok();
    world.delete("secrets/db");
    deploy(Helm::V4, &world, "").ok();
    assert_eq!(world.secret("db", "password").len(), 8);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_secret_that_an_install_without_hooks_never_made_is_not_lost() {
    let world = World::new("lost-no-hooks");
    deploy(Helm::V3, &world, "--no-hooks").ok();
    deploy(Helm::V3, &world, "").ok();
    assert_eq!(world.secret("db", "password").len(), 8);
}

#[test]
#[ignore = "needs the test cluster"]
fn under_the_printed_roles_a_secret_that_another_program_made_again_is_still_lost() {
    let world = World::new("lost-recreated");
    world.act_with_least_rights("all", PLAN);
    world.converge(PLAN);
    world.delete("secrets/db");
    world.hookwright("run", PLAN).exits(3).says("has been lost");
    put_secret(&world, "db", &[("user", "app")]);
    let log = world.hookwright("run", PLAN).exits(3).says("has been lost").stderr;
    assert_eq!(world.writes(), [""; 0]);

    let command = log.split('`').find_map(|part| part.strip_prefix("kubectl ")).unwrap();
    world.kubectl_anywhere(command, "").ok();
    world.converge(PLAN).says("a new value of password is generated");
    assert_eq!(world.secret("db", "user"), "app");
}

#[test]
#[ignore = "needs the test cluster"]
fn nothing_is_generated_if_the_record_cannot_be_read() {
    let world = World::new("lost-blind");
    world.converge(PLAN);
    world.delete("secrets/db");
    world.act_without_rights_to("events", "all", PLAN);
    world.hookwright("run --timeout 30s", PLAN).exits(3).says("forbidden");
    assert!(!world.has("secrets/db"));
}

#[test]
#[ignore = "needs the test cluster"]
fn neither_renew_nor_rotate_generates_a_key() {
    let world = World::new("lost-renew");
    let plan = "{certificates: [{secret: tls, service: a}], secrets: [{secret: db, keys: {password: {random: 8}, url: {text: '${password}${tls/ca.crt}'}}}]}";
    world.converge(plan);
    world.act_with_least_rights("renew", plan);
    world.patch("secrets/db", "data: {password: null}");
    world.hookwright("renew", plan).exits(3).says("never generate");
    assert!(world.get("secrets/db")["data"]["password"].is_null());
    world.delete("secrets/db");
    for command in ["renew", "rotate secret/tls"] {
        world.hookwright(command, plan).exits(3).says("has been lost");
    }
    assert!(!world.has("secrets/db"));
}

#[test]
#[ignore = "needs the test cluster"]
fn with_roles_that_cannot_read_the_charts_record_only_an_install_generates_a_secret() {
    let world = World::new("lost-own-roles");
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: least-all}}");
    world.act_with_least_rights("all", PLAN);
    let flags = "--set rbac.create=false,serviceAccount.create=false,serviceAccount.name=least-all";
    world.act_as(None);
    deploy(Helm::V3, &world, flags).ok();
    world.delete("secrets/db");
    world.delete("events");
    deploy(Helm::V3, &world, flags).exits(1).says("may have been lost").says("app-hookwright-secrets");
    assert!(!world.has("secrets/db"));
}
