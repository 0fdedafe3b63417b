//! Runs hookwright and kubectl in turn on the test cluster, and prints medians. `e2e/bench` starts it.

#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, clippy::print_stderr, reason = "test code")]

mod growth;
mod measure;
mod release;
#[path = "../standin/server.rs"]
mod server;
#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fmt::Write,
    fs,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Instant,
};

use measure::{ROUNDS, Sample, hookwright, kubectl, median, quiet, row};
use support::{
    Value, World, api, encoded,
    fixtures::{self, Foreign},
    groups::SPIRE,
    items, pause, text,
    webhook::Webhook,
};

const CRDS: &str = "crds: {paths: [crds]}";

fn main() {
    let world = World::new("bench");
    let (flags, folders): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|it| it.starts_with("--"));
    match folders.first() {
        Some(folder) => drop(world.tool("cp", &format!("-rL --no-preserve=mode {folder} crds")).ok()),
        None => generate_crds(&world),
    }
    match flags.first().map(String::as_str) {
        Some("--growth") => return growth::all(&world),
        Some("--migrate") => return growth::many_migrations(),
        Some("--large") => return growth::large_input(),
        Some("--helm") => return release::all(&world),
        _ => {}
    }
    println!("| Work | hookwright | Peak memory | kubectl | Peak memory | Times faster |\n|---|---|---|---|---|---|");
    spire(&world);
    certgen(&world);
    large_crds(&world);
    reaction(&world);
    growth::many_migrations();
    let size = world.tool("sh", world.file("size.sh", "gzip -c <\"$E2E_DIR/image.tar\" | wc -c").to_str().unwrap());
    println!("Compressed image, on scratch: {:.2} MB", size.ok().stdout.trim().parse::<f64>().unwrap() / 1e6);
}

/// Ten CRDs of the Prometheus operator's sizes: 4.5 MB of YAML in about 92,000 nodes.
fn generate_crds(world: &World) {
    for (index, groups) in [27, 21, 3, 3, 24, 28, 1, 24, 3, 20].into_iter().enumerate() {
        let mut text = format!(
            "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: k{index}s.bench.example.com\nspec:\n  \
             group: bench.example.com\n  scope: Namespaced\n  names: {{kind: K{index}, plural: k{index}s}}\n  versions:\n  - name: v1\n    \
             served: true\n    storage: true\n    schema:\n      openAPIV3Schema:\n        type: object\n        properties:\n"
        );
        for group in 0..groups {
            writeln!(text, "          group{group}:\n            type: object\n            properties:").unwrap();
            for field in 0..100 {
                let line = format!(
                    "                  Field {field} of group {group}, described at the length that real ones are.\n"
                );
                write!(
                    text,
                    "              field{field}:\n                type: string\n                description: |-\n{}",
                    line.repeat(2)
                )
                .unwrap();
            }
        }
        world.file(&format!("crds/k{index}.yaml"), &text);
    }
}

fn crd_names(world: &World) -> Vec<String> {
    let listed = world.kubectl("get crds -o name", "").ok().stdout;
    listed.lines().filter_map(|line| Some(line.split_once('/')?.1.to_owned())).collect()
}

fn remove_crds(world: &World) {
    let names = crd_names(world);
    for name in &names {
        world.delete(&format!("customresourcedefinitions/{name}"));
    }
    support::eventually("the CRDs are gone", || crd_names(world).is_empty());
    quiet();
}

/// As hooks do it today: apply, then wait for each CRD by name.
fn kubectl_install(world: &World, path: &str) -> Sample {
    let (applied, output) = kubectl(world, &format!("apply --server-side -o name -f {path}"));
    applied.then(kubectl(world, &format!("wait --for condition=Established {output}")).0)
}

fn large_crds(world: &World) {
    let [mut first, mut again, mut their_first, mut their_again, mut floor] = <[Vec<Sample>; 5]>::default();
    let crds = world.hookwright("crds -o json", CRDS).ok().json();
    for _ in 0..ROUNDS {
        remove_crds(world);
        floor.push(bare_install(items(&crds["items"])));
        remove_crds(world);
        first.push(hookwright(world, "run", CRDS));
        quiet();
        again.push(hookwright(world, "run", CRDS));
        remove_crds(world);
        their_first.push(kubectl_install(world, "crds"));
        quiet();
        their_again.push(kubectl(world, "apply --server-side -f crds").0);
    }
    row("The large CRDs, first install until served", &first, &their_first);
    row("The same, unchanged", &again, &their_again);
    row("Their first install, beside bare requests in kubectl's place", &first, &floor);
    remove_crds(world);
}

/// The least that any client must do: send each CRD as ready-made JSON, four at a time, and ask until all are served.
fn bare_install(crds: &[Value]) -> Sample {
    let bodies: Vec<_> = crds.iter().map(|crd| (text(&crd["metadata"]["name"]), crd.to_string())).collect();
    let (next, started) = (AtomicUsize::new(0), Instant::now());
    let lane = || {
        while let Some((name, body)) = bodies.get(next.fetch_add(1, Ordering::Relaxed)) {
            let path = format!(
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}?fieldManager=bare&fieldValidation=Strict"
            );
            let request = http::Request::patch(path).header("Content-Type", api::APPLY).body(body.clone().into_bytes());
            assert_eq!(api::exchange(request.unwrap()).unwrap().status(), 201);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(lane))));
    for crd in crds {
        let spec = &crd["spec"];
        let path = format!("/apis/{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
        while !items(&api::send("GET", &path, api::JSON, &Value::Null).1["resources"])
            .iter()
            .any(|it| it["name"] == spec["names"]["plural"])
        {
            pause(20);
        }
    }
    Sample { seconds: started.elapsed().as_secs_f64(), megabytes: 0.0 }
}

/// A webhook with the entry name and the rule that SPIRE's has.
fn spire_webhook(world: &World) -> (Webhook, Foreign) {
    let (webhook, tls) = (Webhook::listen(), Foreign::new(world, "ec", "IP:127.0.0.1"));
    let client = format!("{}, caBundle: {}", webhook.client("validate"), encoded(&tls.ca));
    let configuration =
        fixtures::configuration("Validating", &client, "Fail").replace("hook.$GROUP", "vclusterspiffeid.kb.io");
    world.apply(&configuration.replace("$GROUP", "spire.spiffe.io").replace("widgets", "clusterspiffeids"));
    (webhook, tls)
}

fn identities(count: usize, path: &str) -> String {
    let mut plan = String::from("name: spire\nstages:\n- wait: [validatingwebhookconfiguration/$NS]\n  apply:\n");
    for n in 0..count {
        let spec = format!("{{className: a, spiffeIDTemplate: 'spiffe://{{{{ .TrustDomain }}}}/{path}'}}");
        writeln!(plan, "  - {{apiVersion: spire.spiffe.io/v1alpha1, kind: ClusterSPIFFEID, metadata: {{name: id{n}}}, spec: {spec}}}").unwrap();
    }
    plan
}

fn spire(world: &World) {
    let plan = format!("crds: {{embedded: true}}\ncertificates: [{{secret: ca, isCA: true}}]\n{}", identities(3, "a"));
    world.file("spire.yaml", &world.hookwright("crds", "").ok().stdout);
    let [mut first, mut again, mut their_first, mut their_again] = <[Vec<Sample>; 4]>::default();
    for _ in 0..ROUNDS {
        SPIRE.clear(world);
        world.delete("secrets/ca");
        world.delete("configmaps/spire-hookwright-inventory");
        let (webhook, tls) = spire_webhook(world);
        webhook.serve(&tls.cert, &tls.key);
        quiet();
        first.push(hookwright(world, "run", &plan));
        quiet();
        again.push(hookwright(world, "run", &plan));
        SPIRE.clear(world);
        quiet();
        their_first.push(kubectl_install(world, "spire.yaml"));
        their_again.push(kubectl_install(world, "spire.yaml"));
    }
    row("The SPIRE plan, server ready (kubectl: its CRDs alone)", &first, &their_first);
    row("The same, unchanged", &again, &their_again);
}

fn certgen(world: &World) {
    let (mut create, mut patch) = (Vec::new(), Vec::new());
    world.apply(&fixtures::configuration("Mutating", "url: 'https://127.0.0.1:1'", "Fail"));
    quiet();
    for round in 0..ROUNDS * 3 {
        create.push(hookwright(world, &format!("create --host a,a.b.svc --secret-name s{round}"), ""));
        patch.push(hookwright(
            world,
            &format!("patch --webhook-name $NS --patch-validating=false --secret-name s{round}"),
            "",
        ));
    }
    row("`create`", &create, &[]);
    row("`patch`", &patch, &[]);
}

/// From the moment that the webhook can answer until the process has applied its resource and exited.
fn reaction(world: &World) {
    world.hookwright("run", "").ok();
    let (mut delays, mut rates) = (Vec::new(), Vec::new());
    for waited in [3_000, 3_020, 3_040, 3_060, 3_080, 3_100, 3_120, 3_140, 30_000] {
        let (webhook, tls) = spire_webhook(world);
        pause(300);
        let run = world.start("run --log-level trace", &identities(1, &waited.to_string()));
        pause(1_000);
        let (before, since) = (run.log().matches(" TRACE ").count(), Instant::now());
        pause(waited - 1_000);
        rates.push(
            f64::from(u32::try_from(run.log().matches(" TRACE ").count() - before).unwrap())
                / since.elapsed().as_secs_f64(),
        );
        let answered = Instant::now();
        webhook.serve(&tls.cert, &tls.key);
        run.wait().ok().says("clusterspiffeid");
        delays.push(answered.elapsed().as_secs_f64());
    }
    let (longest, worst) = (delays[delays.len() - 1], delays.iter().copied().fold(0.0, f64::max));
    println!(
        "\nFrom a webhook's first answer to the resource applied: median {:.2} s, worst {worst:.2} s, after a 30 s wait {longest:.2} s",
        median(delays)
    );
    println!("Requests a second during that 30 s wait: {:.1}", rates[rates.len() - 1]);
}

/// The folder's CRDs ten times over, each copy in a group of its own.
fn tenfold(world: &World) {
    let printed = world.hookwright("crds -o json", CRDS).ok().json();
    let group = text(&items(&printed["items"])[0]["spec"]["group"]);
    for file in fs::read_dir(world.folder.path().join("crds")).unwrap().map(Result::unwrap) {
        let content = fs::read_to_string(file.path()).unwrap();
        for copy in 0..10 {
            world.file(
                &format!("tenfold/{copy}-{}", file.file_name().display()),
                &content.replace(group, &format!("c{copy}.{group}")),
            );
        }
    }
}
