//! An adopted certificate is replaced if it was generated, and never if someone has supplied it.

use crate::support::{
    World, api, encoded,
    fixtures::{Foreign, TLS_KEYS, verify},
    helm::{CHARTS, Helm},
    json,
};

fn store(world: &World, name: &str, manager: &str, tls: &Foreign) {
    let data = json!({"ca.crt": encoded(&tls.ca), "tls.crt": encoded(&tls.cert), "tls.key": encoded(&tls.key)});
    let (body, query) = (json!({"metadata": {"name": name}, "data": data}), format!("?fieldManager={manager}"));
    if world.has(&format!("secrets/{name}")) {
        api::must("PATCH", &world.path(&format!("secrets/{name}{query}")), api::MERGE, &body);
    } else {
        api::must("POST", &world.path(&format!("secrets{query}")), api::JSON, &body);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_supplied_certificate_stays_until_a_rotation_asks_for_another() {
    let world = World::new("supplied");
    let first = Foreign::new(&world, "ec", "DNS:first");
    for (number, (writers, names, is_supplied)) in [
        (&["helm"][..], "DNS:old.$NS.svc", false),
        (&["kube-webhook-certgen"], "DNS:old,DNS:old.$NS", false),
        (&["helm"], "DNS:shop.example", true),
        (&["helm", "kubectl-edit"], "DNS:old.$NS.svc", true),
        (&["kubectl-create"], "DNS:listed.example", true),
        (&["helm"], "DNS:listed.example", false),
        (&["helm"], "DNS:api.$NS.example", true),
    ]
    .into_iter()
    .enumerate()
    {
        let (name, tls) = (format!("tls-{number}"), Foreign::new(&world, "ec", &world.fill(names)));
        for (index, writer) in writers.iter().enumerate() {
            store(&world, &name, writer, if index + 1 == writers.len() { &tls } else { &first });
        }
        let plan = |more: &str| {
            format!("certificates: [{{secret: {name}, service: new, dnsNames: [listed.example], {more}}}]")
        };
        let run = world.converge(&plan(""));
        assert_eq!(world.secret(&name, "tls.key") == tls.key, is_supplied, "{writers:?} {names}");
        if is_supplied {
            run.says("someone has supplied this certificate");
            world.converge(&plan("rotation: '1'"));
        }
        assert!(verify(&world, &name, TLS_KEYS).contains("DNS:new"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_public_name_under_an_older_ca_counts_as_supplied_and_fails_the_run_once_expired() {
    let world = World::new("supplied-expired");
    let plan = |more: &str| format!("certificates: [{{secret: tls, dnsNames: [shop.example], {more}}}]");
    let mut tls = Foreign::new(&world, "ec", "DNS:shop.example");
    let key = tls.key.clone();
    let mut issue = |start: &str, end: &str| {
        world.file("index.txt", "");
        world.file("ca.conf", "[ca]\ndefault_ca=a\n[a]\ndatabase=index.txt\nrand_serial=yes\nnew_certs_dir=.\ncopy_extensions=copy\npolicy=p\n[p]\ncommonName=supplied\n");
        let sign = "ca -batch -notext -config ca.conf -md sha256 -keyfile ca.key";
        world
            .tool("openssl", "req -new -subj /CN=company -key ca.key -addext basicConstraints=CA:TRUE -out ca.csr")
            .ok();
        let lifetime = "-startdate 20200101000000Z -enddate 20900101000000Z";
        tls.ca = world.tool("openssl", &format!("{sign} -selfsign {lifetime} -in ca.csr")).ok().stdout;
        world.file("company.crt", &tls.ca);
        world
            .tool(
                "openssl",
                "req -new -subj /CN=shop -key leaf.key -addext subjectAltName=DNS:shop.example -out leaf.csr",
            )
            .ok();
        let lifetime = format!("-startdate {start}0101000000Z -enddate {end}0101000000Z");
        tls.cert = world.tool("openssl", &format!("{sign} -cert company.crt {lifetime} -in leaf.csr")).ok().stdout;
        store(&world, "tls", "helm", &tls);
    };
    issue("2021", "2080");
    world.converge(&plan("service: new")).says("its CA was not made with it");
    issue("2021", "2022");
    world
        .hookwright("run", &plan(""))
        .exits(3)
        .says("it expired at 2022")
        .says("someone has supplied this certificate");
    assert_eq!(world.secret("tls", "tls.key"), key);
    world.converge(&plan("rotation: '1'"));
    assert!(verify(&world, "tls", TLS_KEYS).contains("DNS:shop.example"));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_adopted_certificate_of_one_year_gets_a_cron_job_or_is_reissued() {
    let world = World::new("adopted-short");
    let plan = "{certificates: [{secret: tls, dnsNames: [a]}]}";
    world.file("values.yaml", &format!("plan: {plan}"));
    let has_cron_job = || {
        let command = format!("template {CHARTS}/hookwright -f values.yaml --dry-run=server");
        Helm::V4.run(&world, &command).ok().stdout.contains("kind: CronJob")
    };
    let mut tls = Foreign::new(&world, "ec", "DNS:a");
    store(&world, "tls", "helm", &tls);
    assert!(!has_cron_job());
    tls.cert = {
        let extensions = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:a";
        let request = format!("req -x509 -days 365 -subj /CN=a -key leaf.key -CA ca.crt -CAkey ca.key {extensions}");
        world.tool("openssl", &request).ok().stdout
    };
    store(&world, "tls", "helm", &tls);
    assert!(has_cron_job());
    world.converge(plan);
    assert_eq!(world.secret("tls", "tls.crt"), tls.cert);
    world.converge_with("--no-renewal", plan);
    assert!(world.secret("tls", "tls.crt") != tls.cert && !has_cron_job());
}
