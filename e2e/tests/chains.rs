//! hookwright and the API server must give every chain the same verdict.

use crate::support::{
    World, api, documents, encoded, eventually,
    fixtures::{self, configuration, put_secret},
    webhook::Webhook,
};

const HOST: &str = "subjectAltName=DNS:hook.$NS.svc";

/// The links, from the root down, and the words that hookwright refuses them with. A good chain has none.
///
/// A link is OpenSSL's extension lines and some words of [`Maker::link`], with `;` between them. `CA` and `HOST` are
/// short for the usual lines.
const CHAINS: &[(&[&str], &str)] = &[
    (&["CA", "HOST"], ""),
    (&["CA", "CA", "HOST"], ""),
    (&["CA", "CA", "CA", "HOST"], ""),
    (&["HOST"], ""),
    (&["CA;HOST"], ""),
    (&["CA", "CA;HOST"], ""),
    (&["CA;unlisted", "CA;listed", "HOST"], ""),
    (&["CA;unlisted", "HOST"], "does not chain"),
    (&["CA", "CA;unsent", "HOST"], "does not chain"),
    // Names
    (&["CA", "subjectAltName=DNS:*.$NS.svc"], ""),
    (&["CA", "subjectAltName=DNS:HOOK.$NS.SVC"], ""),
    (&["CA", "subjectAltName=DNS:*.svc"], "the name"),
    (&["CA", "subjectAltName=DNS:h*.$NS.svc"], "the name"),
    (&["CA", "subjectAltName=DNS:hook.$NS"], "the name"),
    (&["CA", "basicConstraints=CA:FALSE"], "the name"),
    // Lives
    (&["CA", "HOST;expired"], "expired"),
    (&["CA", "HOST;future"], "not valid"),
    (&["CA", "CA;expired", "HOST"], "expired"),
    (&["CA;expired", "HOST"], "expired"),
    (&["CA;future", "HOST"], "not valid"),
    // Who may sign
    (&["CA", "basicConstraints=CA:FALSE", "HOST"], "chain|not a CA"),
    (&["basicConstraints=CA:FALSE", "HOST"], "chain|not a CA"),
    (&["CA", "CA;keyUsage=digitalSignature", "HOST"], "chain|not a CA"),
    (&["basicConstraints=CA:TRUE,pathlen:0", "HOST"], ""),
    (&["basicConstraints=CA:TRUE,pathlen:1", "CA", "HOST"], ""),
    (&["basicConstraints=CA:TRUE,pathlen:0", "CA", "HOST"], "path length"),
    (&["CA", "basicConstraints=CA:TRUE,pathlen:0", "CA", "HOST"], "path length"),
    // Usages
    (&["CA", "HOST;extendedKeyUsage=serverAuth"], ""),
    (&["CA", "HOST;extendedKeyUsage=anyExtendedKeyUsage"], ""),
    (&["CA", "HOST;keyUsage=critical,cRLSign"], ""),
    (&["CA", "CA;extendedKeyUsage=serverAuth", "HOST"], ""),
    (&["CA", "HOST;extendedKeyUsage=clientAuth"], "usage"),
    (&["CA", "CA;extendedKeyUsage=clientAuth", "HOST;extendedKeyUsage=serverAuth"], "usage"),
    (&["CA;extendedKeyUsage=codeSigning", "HOST"], "usage"),
    // Name constraints
    (&["CA;nameConstraints=critical,permitted;DNS:svc", "HOST"], ""),
    (&["CA;nameConstraints=critical,permitted;DNS:.$NS.svc", "HOST"], ""),
    (&["CA;nameConstraints=critical,permitted;IP:10.0.0.0/255.0.0.0", "HOST"], ""),
    (&["CA;nameConstraints=critical,permitted;DNS:corp.example", "HOST"], "name constraints"),
    (&["CA;nameConstraints=permitted;DNS:vc", "HOST"], "name constraints"),
    (&["CA", "CA;nameConstraints=excluded;DNS:$NS.svc", "HOST"], "name constraints"),
    (&["CA;nameConstraints=permitted;DNS:svc", "HOST,DNS:hook"], "name constraints"),
    (&["CA;nameConstraints=permitted;IP:10.0.0.0/255.0.0.0", "HOST,IP:127.0.0.1"], "name constraints"),
    // What Go will not read
    (&["CA", "HOST;1.2.3.4=ASN1:NULL"], ""),
    (&["CA", "HOST;1.2.3.4=critical,ASN1:NULL"], "critical extension"),
    (&["CA", "CA;1.2.3.4=critical,ASN1:NULL", "HOST"], "critical extension"),
    (&["CA;sha1", "HOST"], ""),
    (&["CA", "HOST;sha1"], "chain|SHA-1"),
];

#[derive(Default)]
struct Maker {
    roots: String,
    served: String,
    key: String,
}

impl Maker {
    fn make(world: &World, links: &[&str]) -> Self {
        let mut made = Self::default();
        for (depth, link) in links.iter().enumerate() {
            made.link(world, depth, link, depth + 1 == links.len());
        }
        made
    }

    fn link(&mut self, world: &World, depth: usize, link: &str, is_leaf: bool) {
        let has = |word| link.split(';').any(|it| it == word);
        let lines = link.replace(";DNS:", "|DNS:").replace(";IP:", "|IP:").replace("HOST", HOST);
        let lines = lines.split(';').map(|it| if it == "CA" { "basicConstraints=critical,CA:TRUE" } else { it });
        world.file("extensions", &lines.filter(|it| it.contains('=')).collect::<Vec<_>>().join("\n").replace('|', ";"));
        world.file("index", "");
        world
            .file("ca.cnf", "[ca]\ndefault_ca=it\n[it]\ndatabase=index\nserial=serial\npolicy=any\n[any]\nCN=supplied");
        let name = if is_leaf { "hook.$NS.svc".into() } else { format!("ca{depth}") };
        let request =
            format!("req -new -newkey ec -pkeyopt group:P-256 -noenc -keyout {depth}.key -subj /CN={name} -out csr");
        let signer = depth
            .checked_sub(1)
            .map_or("-selfsign -keyfile 0.key".into(), |it| format!("-cert {it}.crt -keyfile {it}.key"));
        let sign = format!(
            "ca -batch -notext -config ca.cnf -outdir . -rand_serial -in csr -out {depth}.crt -extfile extensions {signer} \
             -md {} -startdate {}0101000000Z -enddate {}0101000000Z",
            if has("sha1") { "sha1" } else { "sha256" },
            if has("future") { 2098 } else { 2020 },
            if has("expired") { 2021 } else { 2099 },
        );
        world.tool("openssl", &request).ok();
        world.tool("openssl", &sign).ok();
        let read = |end| std::fs::read_to_string(world.folder.path().join(format!("{depth}.{end}"))).unwrap();
        if has("listed") || depth == 0 {
            // With its root unlisted, the bundle has a stranger.
            self.roots = if has("unlisted") { fixtures::Foreign::new(world, "ec", "DNS:x").ca } else { read("crt") };
        }
        if is_leaf || depth > 0 && !has("unsent") {
            self.served.insert_str(0, &read("crt"));
        }
        self.key = read("key");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_chain_is_proven_and_adopted_exactly_when_the_api_server_takes_it() {
    let (world, webhook) = (World::new("verdicts"), Webhook::listen());
    world.apply(&fixtures::crd("owner: {type: string}"));
    webhook.behind_service(&world, "hook");
    let path = world.path("widgets/probe?fieldManager=tests&dryRun=All");
    let probe = documents(&world.fill(&fixtures::widget("probe", "owner: ''"))).remove(0);

    let mut disagreements = Vec::new();
    for (number, (links, refusal)) in CHAINS.iter().enumerate() {
        let Maker { roots, served, key } = Maker::make(&world, links);
        webhook.serve(&served, &key);
        put_secret(&world, "tls", &[("ca.crt", &roots), ("tls.crt", &served), ("tls.key", &key)]);
        let client =
            format!("service: {{name: hook, namespace: $NS, port: {}}}, caBundle: {}", webhook.port, encoded(&roots));
        // The entry's name is in each reply, and shows that the API server has this bundle.
        let entry = format!("chain{number}.");
        world.apply(&configuration("Validating", &client, "Fail").replace("name: hook.", &format!("name: {entry}")));
        let mut reply = String::new();
        eventually("the API server judges the chain", || {
            reply = api::send("PATCH", &path, api::APPLY, &probe).1["message"].to_string();
            reply.contains(&entry) && (reply.contains("an owner is needed") || reply.contains("x509"))
        });
        assert_eq!(reply.contains("an owner is needed"), refusal.is_empty(), "{links:?}: {reply}");

        let adoption = "certificates: [{secret: tls, external: true, dnsNames: [hook.$NS.svc], usages: [server auth]}]";
        for (command, plan) in [("wait validatingwebhookconfiguration/$NS", ""), ("run --phase post", adoption)] {
            let mut run = world.start(&format!("{command} --timeout 20s"), plan);
            let is_refused = |log: String| !refusal.is_empty() && refusal.split('|').any(|words| log.contains(words));
            eventually("hookwright judges the chain", || !run.is_running() || is_refused(run.log()));
            if run.is_running() {
                run.kill();
            } else if let ended = run.wait()
                && (ended.code != Some(0) || !refusal.is_empty())
            {
                disagreements.push(format!("{links:?}, {command}: {}", ended.all()));
            }
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
