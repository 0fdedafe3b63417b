//! The promises, through a proxy that does harm.

use std::{
    collections::BTreeSet,
    net::TcpListener,
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use crate::support::{
    Value, World, count_certificates, encoded,
    fixtures::{self, CRD, Foreign, HOOK, TLS_KEYS, bundle, config_map, crd, crd_of, put_secret, version, widget},
    items, json, pause,
    process::start,
    proxy::{self, Harm},
    text,
    webhook::{Traffic, Webhook},
};

const SIMPLE: &str = "certificates: [{secret: tls, service: hook}]";

/// A live install, and the plan of an upgrade that uses every feature.
fn upgrade(name: &str) -> (World, Webhook, String) {
    let (world, webhook, owner) = (World::new(name), Webhook::listen(), "owner: {type: string}");
    webhook.guard_widgets(&world);
    webhook.follow(&world, "tls", TLS_KEYS, Duration::from_secs(1));
    world.patch(CRD, "spec: {names: {shortNames: [leftover]}}");
    world.apply(
        &fixtures::workload("Deployment", &fixtures::idle_pod())
            .replace("spec: {selector", "spec: {replicas: 0, selector"),
    );
    world.apply(&config_map("from-a-chart"));
    let certificates = |rotation: &str, more: &str| {
        format!(
            "certificates: [{{secret: ca, isCA: true, settle: 1s, rotation: {rotation}}}, {more}
              {{secret: tls, issuer: ca, settle: 1s, ipAddresses: [127.0.0.1], inject: [validatingwebhookconfiguration/$NS, cm/roots], restart: [deploy/$NS]}}]\n"
        )
    };
    world
        .hookwright(
            "run",
            &format!(
                "name: app\n{}stages: [{{apply: [{}, {}]}}]",
                certificates("a", ""),
                widget("old", "owner: x"),
                config_map("dropped")
            ),
        )
        .ok();

    world.file("crd.yaml", &crd_of(&[version("v1", false, owner), version("v2", true, owner)], ""));
    world.file("new.yaml", &crd("").replace("widgets", "gadgets").replace("Widget", "Gadget"));
    let plan = format!(
        "name: app\nprune: true\ncreateNamespaces: [$NS-new]\ncrds: {{paths: [crd.yaml, new.yaml], migrate: true}}\n{}
stages: [{{wait: [validatingwebhookconfiguration/$NS], apply: [{}, {}]}}, {{apply: [{}]}}]",
        certificates("b", "{secret: fresh, service: hook},"),
        widget("old", "owner: z"),
        widget("new", "owner: x"),
        config_map("from-a-chart"),
    );
    (world, webhook, plan)
}

/// Everything about the outcome that does not depend on a name, a time or a random number.
fn end_state(world: &World) -> Value {
    let names = |kind| {
        items(&world.get(kind)["items"]).iter().map(|it| json!([it["metadata"]["name"], it["spec"]])).collect::<Value>()
    };
    let live = world.get(CRD);
    let inventory = text(&world.get("configmaps/app-hookwright-inventory")["data"]["inventory.json"]).to_owned();
    fixtures::verify(world, "tls", TLS_KEYS);
    json!({
        "objects": [names("secrets"), names("configmaps"), names("widgets")],
        "crd": [live["spec"]["names"], live["spec"]["versions"], live["status"]["storedVersions"]],
        "made": [world.has("namespaces/$NS-new"), world.has("customresourcedefinitions/gadgets.$GROUP")],
        "cas": [count_certificates(&bundle(world, HOOK)), count_certificates(text(&world.get("configmaps/roots")["data"]["ca.crt"]))],
        "keys": world.get("secrets/ca")["data"].as_object().unwrap().keys().collect::<Vec<_>>(),
        "restarts": world.get("deployments/$NS")["metadata"]["generation"],
        "inventory": [inventory.matches("\"name\"").count(), inventory.matches("\"uid\"").count()],
        "protected": world.get("configmaps/from-a-chart")["metadata"]["annotations"]["helm.sh/resource-policy"],
    })
}

fn undisturbed_end_state(name: &str) -> Value {
    let (world, _webhook, plan) = upgrade(name);
    world.converge(&plan);
    end_state(&world)
}

/// Each run is killed just after its first new write, so a fresh run takes over from every state in turn.
#[test]
#[ignore = "needs the test cluster"]
fn a_kill_after_each_write_leads_to_the_same_end_with_the_webhook_trusted_throughout() {
    let (world, _webhook, plan) = upgrade("kill");
    let traffic = Traffic::start(&world);
    let (made, mut kills) = (Arc::new(Mutex::new(BTreeSet::new())), 0);
    loop {
        let (wrote, has_written) = mpsc::channel();
        let (made, mut is_doomed) = (made.clone(), false);
        let via = proxy::start(&world, move |seen| {
            // A migration's passes repeat the same empty patch, and that is not a new state.
            let is_repeat =
                seen.uri.contains("/widgets/") && seen.is_write() && !made.lock().unwrap().insert(seen.body.clone());
            if is_doomed {
                return Harm::Reset;
            }
            is_doomed = seen.is_write() && !is_repeat;
            let wrote = wrote.clone();
            if is_doomed { Harm::AfterWrite(Box::new(move || wrote.send(()).unwrap())) } else { Harm::None }
        });
        let mut run = world.start(&format!("run {via}"), &plan);
        while run.is_running() && has_written.recv_timeout(Duration::from_millis(20)).is_err() {}
        if !run.is_running() {
            run.wait().ok();
            break;
        }
        run.kill();
        kills += 1;
        assert!(kills < 60, "it does not converge");
    }
    assert!(kills >= 20, "only {kills} writes were seen");
    assert_eq!(traffic.finish(), [""; 0]);
    world.converge(&plan).never_says("configured");
    assert_eq!(end_state(&world), undisturbed_end_state("kill-control"));
}

#[test]
#[ignore = "needs the test cluster"]
fn losing_every_first_reply_leads_to_the_same_end() {
    let (world, _webhook, plan) = upgrade("lose");
    let mut sent = BTreeSet::new();
    let via = proxy::start(&world, move |seen| {
        if sent.insert([&seen.method, &seen.uri, &seen.body].map(String::clone)) { Harm::LoseReply } else { Harm::None }
    });
    world.hookwright(&format!("run {via}"), &plan).ok();
    world.converge(&plan).never_says("configured");
    assert_eq!(end_state(&world), undisturbed_end_state("lose-control"));
}

#[test]
#[ignore = "needs the test cluster"]
fn errors_resets_and_a_reply_that_never_ends_are_ridden_out() {
    let world = World::new("passing");
    let mut count = 0;
    let via = proxy::start(&world, move |_| {
        count += 1;
        match count % 9 {
            _ if count == 6 => Harm::Stall,
            1 => Harm::Reply(500, "", "{}".into()),
            2 => Harm::Reply(502, "", "<html>bad gateway</html>".into()),
            4 => Harm::Reset,
            5 => Harm::Reply(503, "", String::new()),
            7 => Harm::Reply(504, "", String::new()),
            _ => Harm::None,
        }
    });
    world.hookwright(&format!("run {via}"), SIMPLE).ok().says("did not answer within");
    fixtures::verify(&world, "tls", TLS_KEYS);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_429_holds_every_request_back_for_as_long_as_it_asks() {
    let (world, (seen_at, times)) = (World::new("throttled"), mpsc::channel());
    let mut is_first = true;
    let via = proxy::start(&world, move |_| {
        seen_at.send(Instant::now()).unwrap();
        if std::mem::take(&mut is_first) { Harm::Reply(429, "Retry-After: 2\r\n", String::new()) } else { Harm::None }
    });
    world.hookwright(&format!("run --phase post {via}"), SIMPLE).ok();
    let (refused, next) = (times.recv().unwrap(), times.recv().unwrap());
    assert!(next - refused >= Duration::from_secs(2));
}

#[test]
#[ignore = "needs the test cluster"]
fn thirty_seconds_of_refused_connections_are_waited_out() {
    let world = World::new("refused");
    // Not on 127.0.0.1, where another test could be given the port meanwhile.
    let via = world.via("http://127.0.0.77:7443");
    world.times_out(&format!("run {via}"), SIMPLE, "127.0.0.77:7443").says("Connection refused");
    let run = world.start(&format!("run {via}"), SIMPLE);
    pause(30_000);
    proxy::start_on(TcpListener::bind("127.0.0.77:7443").unwrap(), |_| Harm::None);
    run.wait().ok().says("secret/tls created");
}

#[test]
#[ignore = "needs the test cluster"]
fn rbac_that_arrives_late_is_waited_for() {
    let world = World::new("late-rbac");
    world.act_as(Some("late"));
    let mut run = world.start("run", SIMPLE);
    run.await_log("may not get secrets");
    world.grant("late", "[{apiGroups: [''], resources: [secrets], verbs: [get, create, patch]}]");
    run.wait().ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_terminating_namespace_is_reported_or_if_the_plan_makes_it_waited_out() {
    let world = World::new("terminating");
    world.apply(&config_map("held, finalizers: [example.com/hold]"));
    world.delete("namespaces/$NS");
    world.hookwright("run", SIMPLE).exits(3).says(&world.fill("namespace $NS is being deleted"));
    let mut run = world.start("run --timeout 4m", &format!("createNamespaces: [$NS]\n{SIMPLE}"));
    run.await_log("still being deleted");
    world.patch("configmaps/held", "metadata: {finalizers: null}");
    run.wait().ok().says("secret/tls created");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_api_server_is_reached_over_ipv6_and_by_a_proxy_unless_exempt() {
    let world = World::new("routes");
    world.hookwright(&format!("run {}", world.via("https://[::1]:6443")), SIMPLE).ok().says("created");

    let (port, asked) = proxy::tunnel();
    let run = |no_proxy: &str| {
        let mut command = world.hookwright_command("run -f -");
        command.env("HTTPS_PROXY", format!("http://user:hunter2@127.0.0.1:{port}")).env("NO_PROXY", no_proxy);
        start(&mut command, SIMPLE).wait().ok().never_says("hunter2");
        std::mem::take(&mut *asked.lock().unwrap()).concat()
    };
    let through = run("example.com");
    assert!(through.contains("CONNECT 10.244.0.1:6443") && through.contains(&encoded("user:hunter2")), "{through}");
    assert_eq!(run("example.com,10.244.0.0/24"), "");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_server_that_the_kubeconfig_does_not_trust_is_refused_at_once() {
    let (world, impostor) = (World::new("untrusted"), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    impostor.serve(&tls.cert, &tls.key);
    let via = world.via(&format!("https://127.0.0.1:{}", impostor.port));
    world.hookwright(&format!("run {via}"), SIMPLE).exits(3).says("invalid peer certificate");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_sidecar_is_asked_to_stop_and_never_changes_the_exit_code() {
    let world = World::new("sidecar");
    world.hookwright("version --shutdown-sidecar istio", "").ok().says("could not be asked to stop");
    let (asked, requests) = mpsc::channel();
    for (port, status) in [(15020, 200), (4191, 500)] {
        let asked = asked.clone();
        proxy::start_on(TcpListener::bind(("127.0.0.1", port)).unwrap(), move |seen| {
            asked.send(format!("{} {}", seen.method, seen.uri)).unwrap();
            Harm::Reply(status, "", String::new())
        });
    }
    world
        .hookwright("wait secret/never --timeout 1s --shutdown-sidecar istio,linkerd", "")
        .exits(4)
        .says("answered 500");
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), ["POST /quitquitquit", "POST /shutdown"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn no_failure_path_shows_a_secrets_value_at_trace_level() {
    const MARKER: &str = "MARKER-7f3a9c-VALUE";
    let (world, webhook) = (World::new("markers"), Webhook::listen());
    let tls = Foreign::new(&world, "ec", "IP:127.0.0.1");
    let secret = |name: &str, more: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{a: {MARKER}}}, {more}}}")
    };
    let stage = |manifest: String| format!("stages: [{{apply: [{manifest}]}}]");
    put_secret(&world, "junk", &TLS_KEYS.map(|key| (key, MARKER)));
    world.kubectl("apply -f -", &format!("---\n{}", secret("frozen", "immutable: true"))).ok();
    world.kubectl("apply -f -", &format!("---\n{}", secret("plain", ""))).ok();
    webhook.serve(&tls.cert, &tls.key);
    let on_secrets = fixtures::configuration(
        "Validating",
        &format!("{}, caBundle: {}", webhook.client("validate"), encoded(&tls.ca)),
        "Fail",
    )
    .replace("apiGroups: [$GROUP]", "apiGroups: ['']")
    .replace("[widgets]", "[secrets]")
    .replace("rules:", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, rules:");
    world.apply(&on_secrets);
    let echoed = "---\n{apiVersion: v1, kind: Secret, metadata: {name: probe, labels: {echo: 'true'}}}";
    let is_denied = || world.kubectl("create --dry-run=server -f -", echoed).all().contains("denied the request");
    crate::support::eventually("the webhook denies Secrets", is_denied);

    let echo = json!({"message": format!("{MARKER} {}", encoded(MARKER)), "reason": MARKER, "details": {"causes": [{"message": MARKER, "field": "data"}]}});
    let replying = |status, body: String| {
        let warning = "Warning: 299 - \"MARKER-7f3a9c-VALUE\"\r\n";
        // Only a reply about a Secret can quote that Secret.
        proxy::start(&world, move |seen| {
            if seen.uri.contains("/events/") { Harm::None } else { Harm::Reply(status, warning, body.clone()) }
        })
    };
    let mut cases = vec![
        (String::new(), "certificates: [{secret: junk, isCA: true}]".into(), "unreadable"),
        (String::new(), "certificates: [{secret: tls, issuer: junk, service: a}]".into(), "cannot issue"),
        (String::new(), "certificates: [{secret: junk, external: true}]".into(), "no CA certificate"),
        (String::new(), "certificates: [{secret: frozen, service: a}]".into(), "secret/frozen"),
        (
            String::new(),
            "stages: [{wait: [{target: secret/junk, keys: [b]}, {target: 'https://127.0.0.1:1', caSecret: junk}]}]"
                .into(),
            "no data under b",
        ),
        (String::new(), stage(secret("frozen", "").replace("{a:", "{b:")), "422"),
        (String::new(), stage(secret("plain", "type: kubernetes.io/tls")), "422"),
        (String::new(), stage(secret("plain", "").replace("{a:", "{b:")), "secret/plain"),
        (String::new(), stage(secret("b", &format!("data: {{b: {MARKER}}}"))), "secret/b"),
        (String::new(), stage(secret("c", &format!("dta: {MARKER}"))), ".dta"),
        (String::new(), stage(secret("d", &format!("data: [{MARKER}]"))), "secret/d"),
        (String::new(), stage(secret("e, labels: {echo: 'true'}", "")), "denied the request"),
        (String::new(), stage(secret("f", &format!("data: {{b: \"{MARKER}}}"))), "invalid YAML"),
        (String::new(), MARKER.into(), "must be a map"),
        (replying(200, format!("{{\"data\": \"{MARKER}")), SIMPLE.into(), "not the JSON"),
    ];
    cases.extend([400, 409, 422, 500].map(|status| (replying(status, echo.to_string()), SIMPLE.into(), "withheld")));
    for (via, plan, expected) in cases {
        world.file("termination-log", "");
        let flags = format!("--log-level trace --timeout 3s --termination-log termination-log {via}");
        let outputs = ["diff", "run -o json --log-format json"]
            .map(|command| world.hookwright(&format!("{command} {flags}"), &plan).all());
        let all = outputs.concat() + &std::fs::read_to_string(world.folder.path().join("termination-log")).unwrap();
        assert!(all.contains(expected), "{plan}: expected {expected}:\n{all}");
        assert!(!all.contains(MARKER) && !all.contains(&encoded(MARKER)), "{plan}:\n{all}");
    }
}
