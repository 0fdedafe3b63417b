//! What a run learns from a webhook's server, and from the name by which the API server calls that server.

use crate::support::{
    World, count_certificates,
    fixtures::{self, HOOK, bundle},
    pause,
    webhook::{Traffic, Webhook},
};

fn plan(service: &str, rotation: &str, grace: &str) -> String {
    format!(
        "certificates: [{{secret: ca, isCA: true, rotation: {rotation}, settle: 0s, grace: {grace}}},
           {{secret: tls, issuer: ca, service: {service}, grace: {grace}, inject: [validatingwebhookconfiguration/$NS]}}]"
    )
}

fn serve_the_secret(world: &World, webhook: &Webhook) {
    webhook.serve(&world.secret("tls", "tls.crt"), &world.secret("tls", "tls.key"));
}

/// A webhook behind the Service `hook`.
fn behind_a_service(name: &str) -> (World, Webhook) {
    let (world, webhook) = (World::new(name), Webhook::listen());
    webhook.behind_service(&world, "hook");
    world.apply(&fixtures::crd("owner: {type: string}"));
    let client = format!("service: {{name: hook, namespace: $NS, port: {}, path: /validate}}", webhook.port);
    world.apply(&fixtures::configuration("Validating", &client, "Fail"));
    (world, webhook)
}

/// Rotates the CA, while the server goes on with its old certificate. Returns a plan for which the grace period is over.
fn rotate_without_the_server(world: &World, webhook: &Webhook) -> String {
    world.converge(&plan("hook", "a", "1h"));
    serve_the_secret(world, webhook);
    world.converge(&plan("hook", "b", "1h"));
    pause(1_100);
    plan("hook", "b", "1s")
}

#[test]
#[ignore = "needs the test cluster"]
fn under_the_printed_roles_the_old_ca_stays_for_as_long_as_the_server_needs_it() {
    for (phase, command) in [("post", "run --phase post"), ("renew", "renew")] {
        let (world, webhook) = behind_a_service(&format!("old-ca-{phase}"));
        let plan = rotate_without_the_server(&world, &webhook);
        let traffic = Traffic::start(&world);
        world.act_with_least_rights(phase, &plan);
        world.hookwright(command, &plan).exits(3).says("old CA").says("restart");
        assert_eq!(count_certificates(&bundle(&world, HOOK)), 2);

        serve_the_secret(&world, &webhook);
        world.hookwright(command, &plan).ok().says("the old CA is dropped");
        assert_eq!(bundle(&world, HOOK), world.secret("ca", "tls.crt"));
        assert_eq!(traffic.finish(), [""; 0]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_old_ca_stays_if_the_server_cannot_be_found() {
    let (world, webhook) = behind_a_service("old-ca-blind");
    let plan = rotate_without_the_server(&world, &webhook);
    serve_the_secret(&world, &webhook);
    for resource in ["services", "endpointslices"] {
        world.act_without_rights_to(resource, "renew", &plan);
        world.hookwright("renew", &plan).exits(3).says("forbidden");
        assert_eq!(count_certificates(&bundle(&world, HOOK)), 2);
    }
    world.act_as(None);
    world.delete("endpointslices/hook");
    world.hookwright("renew", &plan).ok().says("the old CA is dropped");
}

#[test]
#[ignore = "needs the test cluster"]
fn post_fails_for_a_certificate_that_the_api_server_will_reject() {
    let (world, webhook) = behind_a_service("wrong-name");
    let mistaken = plan("other", "a", "1h");
    world.act_with_least_rights("all", &mistaken);
    world.hookwright("run --phase pre", &mistaken).ok();
    let name = world.fill("hook.$NS.svc");
    world.hookwright("run --phase post", &mistaken).exits(3).says("will reject").says(&name);
    world.hookwright("run --phase post --rollback", &mistaken).ok().says("will reject");
    serve_the_secret(&world, &webhook);
    world.kubectl("apply -f -", &fixtures::widget("a", "owner: a")).exits(1).says(&format!("not {name}"));

    world.converge(&plan("hook", "a", "1h"));
    serve_the_secret(&world, &webhook);
    assert_eq!(Traffic::start(&world).finish(), [""; 0]);
}

#[test]
#[ignore = "needs the test cluster"]
fn dropping_one_leaked_ca_does_not_drop_another_that_a_server_still_needs() {
    let (world, webhook) = behind_a_service("old-ca-beside");
    let plan = rotate_without_the_server(&world, &webhook);
    let both = plan.replace("certificates: [", "certificates: [{secret: leaked, isCA: true, settle: 0s}, ");
    world.hookwright("run", &both).exits(3);
    world.hookwright("rotate secret/leaked --drop-old", &both).exits(3).says("an old CA stays trusted");
    assert_eq!(count_certificates(&bundle(&world, HOOK)), 2);
}

#[test]
#[ignore = "needs the test cluster"]
fn an_injected_ca_may_serve_an_unlisted_server_but_a_listed_leaf_must_fit_a_webhook() {
    let (world, _webhook) = behind_a_service("unlisted-leaf");
    let mut configuration = world.get(HOOK);
    let mut second = configuration["webhooks"][0].clone();
    (second["name"], second["clientConfig"]["service"]["name"]) = ("second.example.com".into(), "second".into());
    configuration["webhooks"].as_array_mut().unwrap().push(second);
    world.patch(HOOK, &format!("webhooks: {}", configuration["webhooks"]));
    let plan = |more: &str| {
        format!(
            "certificates: [{{secret: ca, isCA: true, inject: [validatingwebhookconfiguration/$NS]}},
               {{secret: tls, issuer: ca, service: hook}}, {more}]"
        )
    };
    world.converge(&plan(""));
    world.hookwright("run", &plan("{secret: two, issuer: ca, service: secnod}")).exits(3).says("it calls second.");
    world.converge(&plan("{secret: two, issuer: ca, service: second}"));
}
