//! `secrets`, with OpenSSL and OpenSSH as the judges of its keys.

use crate::support::{
    World, documents, encoded,
    fixtures::{put_secret, ssh_public_key},
    helm::{self, Helm},
    json,
};

#[test]
#[ignore = "needs the test cluster"]
fn values_are_made_once_in_their_alphabets_and_show_in_no_output() {
    let world = World::new("random");
    let plan = |length: usize, more: &str| {
        format!(
            "secrets: [{{secret: s, type: $GROUP/own, keys: {{alnum: {{random: {length}}}, hex: {{random: 5, as: hex}},
               base64: {{random: 6, as: base64}}, bytes: {{random: 3, as: bytes}}, {more}}}}}]"
        )
    };
    let run = world.converge_with("--log-level debug", &plan(40, ""));
    let (before, alnum) = (world.get("secrets/s"), world.secret("s", "alnum"));
    run.never_says(&alnum).never_says(&encoded(&alnum));
    assert!(alnum.len() == 40 && alnum.bytes().all(|it| it.is_ascii_alphanumeric()));
    assert!(u64::from_str_radix(&world.secret("s", "hex"), 16).is_ok() && world.secret("s", "hex").len() == 10);
    assert_eq!((world.secret("s", "base64").len(), before["data"]["bytes"].as_str().unwrap().len()), (8, 4));
    assert_eq!(before["type"], world.fill("$GROUP/own"));

    world.converge(&plan(8, "added: {random: 40}"));
    let mut after = world.get("secrets/s")["data"].take();
    assert_ne!(after.as_object_mut().unwrap().remove("added").unwrap(), before["data"]["alnum"]);
    assert_eq!(after, before["data"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn each_public_key_is_the_one_that_openssl_or_openssh_derives() {
    let world = World::new("pairs");
    for (number, kind) in
        ["algorithm: Ed25519", "size: 256", "size: 384", "size: 521", "algorithm: RSA"].iter().enumerate()
    {
        let name = format!("s{number}");
        let plan = format!(
            "secrets: [{{secret: {name}, keys: {{pem: {{privateKey: {{{kind}}}}}, pem.pub: {{publicKey: pem}},
               ssh: {{privateKey: {{{kind}, encoding: OpenSSH}}}}, ssh.pub: {{publicKey: ssh}}}}}}]"
        );
        world.hookwright("run", &plan).ok();
        let before = world.get(&format!("secrets/{name}"))["data"].take();
        world.file("key", &world.secret(&name, "pem"));
        assert_eq!(world.tool("openssl", "pkey -in key -pubout").ok().stdout, world.secret(&name, "pem.pub"));
        assert_eq!(ssh_public_key(&world, &name, "ssh"), world.secret(&name, "ssh.pub").trim());

        world.patch(&format!("secrets/{name}"), "data: {pem.pub: null, ssh.pub: null}");
        world.converge(&plan);
        assert!(world.get(&format!("secrets/{name}"))["data"] == before, "{kind} was not derived again as it was");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_text_follows_its_sources_until_someone_else_writes_it() {
    let world = World::new("texts");
    let plan = "secrets: [{secret: s, keys: {ours: {text: '${db/password}:$${x}'}, edited: {text: '${db/password|base64}'}, theirs: {text: a}, empty: {random: 4}}}]";
    put_secret(&world, "s", &[("theirs", "mine"), ("empty", ""), ("unlisted", "too")]);
    world.hookwright("run", plan).exits(3).says("db/password").says("does not exist");
    assert!(world.get("secrets/s")["data"]["ours"].is_null());

    put_secret(&world, "db", &[("password", "one")]);
    world.hookwright("run", plan).exits(3).says("the key empty is empty");
    let plan = plan.replace("random: 4", "random: 4, replace: false");
    world.hookwright("run", &plan).exits(3).says("the key theirs does not match");
    let plan = plan.replace("text: a", "text: a, replace: false");
    world.converge(&plan);
    assert_eq!(world.secret("s", "edited"), encoded("one"));
    put_secret(&world, "s", &[("edited", "by hand")]);
    put_secret(&world, "db", &[("password", "two")]);
    world.hookwright("run", &plan).exits(3).says("the key edited does not match");
    world.converge(&plan.replace("base64}'", "base64}', replace: false"));
    let values = ["ours", "edited", "theirs", "empty", "unlisted"].map(|key| world.secret("s", key));
    assert_eq!(values, ["two:${x}", "by hand", "mine", "", "too"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_text_follows_a_certificate_that_is_renewed() {
    let world = World::new("follows");
    let plan = "
certificates: [{secret: tls, service: a}]
secrets:
  - {secret: s, keys: {copy: {text: '${between/copy}'}}}
  - {secret: between, keys: {copy: {text: '${tls/tls.crt}'}}}";
    world.converge(plan);
    let values = json!({"plan": documents(plan)[0], "jobs": {"renew": {"enabled": true}}});
    world.file("values.yaml", &values.to_string());
    let manifests = Helm::V4.template(&world, &format!("app {}/hookwright -f values.yaml", helm::CHARTS));
    assert!(helm::assert_least_rights(&world, &manifests, "").contains("renew"));
    let before = world.secret("s", "copy");
    world.delete("secrets/tls");
    world.act_with_least_rights("renew", plan);
    world.hookwright("renew", plan).ok();
    assert!(world.secret("s", "copy") == world.secret("tls", "tls.crt") && world.secret("s", "copy") != before);
}

#[test]
#[ignore = "needs the test cluster"]
fn an_immutable_secret_is_refused_only_if_it_lacks_a_key() {
    let world = World::new("immutable");
    put_secret(&world, "s", &[("a", "b")]);
    world.patch("secrets/s", "immutable: true");
    world.converge("secrets: [{secret: s, keys: {a: {random: 4}}}]");
    world.hookwright("run", "secrets: [{secret: s, keys: {b: {random: 4}}}]").exits(3).says("it is immutable");
}

#[test]
#[ignore = "needs the test cluster"]
fn what_someone_else_derived_from_a_key_that_is_gone_stops_the_run() {
    let world = World::new("unfitting");
    let plan = "secrets: [{secret: s, keys: {id: {privateKey: {}}, id.pub: {publicKey: id}, a: {random: 8}, url: {text: 'x${a}'}}}]";
    world.hookwright("run", plan).ok();
    let keys = ["id", "id.pub", "a", "url"].map(|key| (key, world.secret("s", key)));
    world.delete("secrets/s");
    put_secret(&world, "s", &keys.each_ref().map(|(key, value)| (*key, value.as_str())));
    world.patch("secrets/s", "data: {id: null, a: null}");
    world.writes();
    world.hookwright("run", plan).exits(3).says("does not match");
    assert_eq!(world.writes(), [""; 0]);
    world.converge(&plan.replace("publicKey: id", "publicKey: id, replace: true").replace("}'}", "}', replace: true}"));
    assert_eq!(world.secret("s", "url"), format!("x{}", world.secret("s", "a")));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_text_from_a_secret_that_the_chart_renders_is_left_for_post() {
    let world = World::new("text-later");
    let plan = "{certificates: [{secret: tls, service: a, create: false}], secrets: [{secret: s, keys: {a: {random: 8}, b: {text: '${tls/tls.crt}'}}}]}";
    world.converge_with("--phase pre", plan);
    assert_eq!(world.secret("s", "a").len(), 8);
    put_secret(&world, "tls", &[]);
    world.converge_with("--phase post", plan);
    assert_eq!(world.secret("s", "b"), world.secret("tls", "tls.crt"));
    world.hookwright("run", &plan.replace("tls.crt", "absent")).exits(3).says("has no such key");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_password_that_is_too_long_for_bcrypt_is_refused_before_any_secret_is_written() {
    let world = World::new("too-long");
    let plan =
        "secrets: [{secret: a, keys: {password: {random: 73}}}, {secret: b, keys: {hash: {bcrypt: a/password}}}]";
    world.hookwright("run", plan).exits(3).says("72 bytes");
    assert_eq!(world.writes(), [""; 0]);
}
