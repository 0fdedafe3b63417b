//! A kubeconfig works with hookwright exactly when it works with kubectl.

use std::{
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use crate::support::{Value, World, encoded, json, process::start, variable};

#[test]
#[ignore = "needs the test cluster"]
fn what_kubectl_takes_works_and_what_it_does_not_trust_is_refused() {
    let (world, folder) = (World::new("kubeconfigs"), variable("E2E_DIR"));
    let read = |path: String| std::fs::read_to_string(world.folder.path().join(path)).unwrap();
    let [ca, served, token] = ["ca.crt", "api.crt", "token"].map(|name| read(format!("{folder}/{name}")));
    for arguments in [
        "ecparam -genkey -name prime256v1 -out ec.key".into(),
        "genrsa -traditional -out rsa.key".into(),
        "req -x509 -key ec.key -subj /CN=test-cluster -out other.crt".into(),
        "req -new -key rsa.key -subj /O=system:masters/CN=me -out rsa.csr".into(),
        "req -new -key ec.key -subj /O=system:masters/CN=me -out ec.csr".into(),
        format!("x509 -req -in rsa.csr -CA {folder}/ca.crt -CAkey {folder}/ca.key -set_serial 1 -out rsa.crt"),
        format!("x509 -req -in ec.csr -CA {folder}/ca.crt -CAkey {folder}/ca.key -set_serial 2 -out ec.crt"),
    ] {
        world.tool("openssl", &arguments).ok();
    }
    world.file("ca.crt", &ca);
    world.file("token", &format!("{token}\n"));
    let wrapped = |pem: &str| {
        let lines: Vec<_> =
            encoded(pem).as_bytes().chunks(76).map(|line| String::from_utf8_lossy(line).into_owned()).collect();
        lines.join("\r\n") + "\n"
    };
    let authority = |pem: &str| json!({"certificate-authority-data": encoded(pem)});
    let [cert, key] = ["rsa.crt", "rsa.key"].map(|name| read(name.into()));
    let plugin = |status: Value| {
        let credential =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        let arguments = json!(["%s", credential.to_string()]);
        json!({"token": null, "exec": {"apiVersion": credential["apiVersion"], "command": "printf", "args": arguments, "interactiveMode": "Never"}})
    };
    let none = || json!({});
    let cases = [
        ("wrapped base64", json!({"certificate-authority-data": wrapped(&ca)}), none(), ""),
        ("the server's own certificate", authority(&served), none(), ""),
        (
            "a bundle with text in it",
            authority(&format!("# old\n{}subject=x\n{ca}", read("other.crt".into()))),
            none(),
            "",
        ),
        ("a relative path", json!({"certificate-authority-data": "", "certificate-authority": "ca.crt"}), none(), ""),
        ("no scheme", json!({"server": "10.244.0.1:6443"}), none(), "does not start with https://"),
        ("a trailing slash", json!({"server": "https://10.244.0.1:6443/"}), none(), ""),
        ("another name", json!({"server": "https://localhost:6443", "tls-server-name": "10.96.0.1"}), none(), ""),
        ("no verification", json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}), none(), ""),
        (
            "empty values",
            json!({"proxy-url": "", "tls-server-name": "", "certificate-authority": ""}),
            json!({"as": "", "username": "", "password": "", "client-certificate": "", "client-key-data": "", "tokenFile": ""}),
            "",
        ),
        ("a token file", none(), json!({"token": "stale", "tokenFile": "token"}), ""),
        (
            "a client certificate",
            none(),
            json!({"token": "", "client-certificate-data": wrapped(&cert), "client-key-data": wrapped(&key)}),
            "",
        ),
        (
            "a key after its parameters",
            none(),
            json!({"token": null, "client-certificate": "ec.crt", "client-key": "ec.key"}),
            "",
        ),
        ("a plugin", none(), plugin(json!({"token": token})), ""),
        ("another authority", authority(&read("other.crt".into())), none(), "does not chain"),
        ("a wrong name", json!({"server": "https://localhost:6443"}), none(), "not valid for the name localhost"),
        (
            "a pin under a wrong name",
            json!({"certificate-authority-data": encoded(&served), "tls-server-name": "a.example"}),
            none(),
            "not valid for the name",
        ),
        ("an authority that is none", authority("nothing"), none(), "holds no PEM certificate"),
        ("an authority and no verification", json!({"insecure-skip-tls-verify": true}), none(), "has both"),
        ("a certificate without its key", none(), json!({"client-certificate": "ec.crt"}), "no client-key"),
    ];
    for (name, cluster, user, refusal) in cases {
        let mut parts = json!({"cluster": authority(&ca), "user": {"token": token}});
        json_patch::merge(&mut parts, &json!({"cluster": {"server": "https://10.244.0.1:6443"}}));
        json_patch::merge(&mut parts, &json!({"cluster": cluster, "user": user}));
        let config = json!({
            "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": ""}}],
            "clusters": [{"name": "a", "cluster": parts["cluster"]}], "users": [{"name": "a", "user": parts["user"]}],
        });
        let flag = format!("--kubeconfig {}", world.file("config", &config.to_string()).display());
        let theirs = world.kubectl(&format!("get namespace default {flag}"), "");
        assert_eq!(theirs.code == Some(0), refusal.is_empty(), "{name}: {}", theirs.all());
        let mut command = world.hookwright_command(&format!("wait --timeout 20s {flag}"));
        let ours = start(command.arg("{target: namespace/default, for: exists}"), "").wait();
        assert_eq!(ours.code == Some(0), refusal.is_empty(), "{name}: {}", ours.all());
        ours.says(refusal).never_says(&token);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn an_unfinished_entry_that_the_context_does_not_use_is_ignored_as_by_kubectl() {
    let world = World::new("unfinished");
    let read = |path| std::fs::read_to_string(path).unwrap();
    let mut whole: Value = serde_json::from_str(&read(world.folder.path().join("kubeconfig"))).unwrap();
    world.file("ca.crt", &read(format!("{}/ca.crt", variable("E2E_DIR")).into()));
    whole["clusters"][0]["cluster"]["certificate-authority"] = "ca.crt".into();
    for (list, entry) in [
        ("contexts", json!({"name": "b", "context": {"cluster": null, "user": ""}})),
        ("contexts", json!({"name": "b", "context": {"namespace": "a"}})),
        ("contexts", json!({"context": {}})),
        ("clusters", json!({"name": "b", "cluster": {"server": "", "extensions": [{"name": "a"}]}})),
        ("users", json!({"name": "b", "user": {"auth-provider": {}, "exec": {"args": null}}})),
        ("users", json!({"user": null})),
    ] {
        let mut config = whole.clone();
        config[list].as_array_mut().unwrap().push(entry.clone());
        let flag = format!("--kubeconfig {}", world.file("nested/../config", &config.to_string()).display());
        world.kubectl(&format!("get namespace default {flag}"), "").ok();
        let ours = world.hookwright(&format!("run {flag}"), "stages: [{refuse: [cm/absent]}]");
        assert_eq!(ours.code, Some(0), "{entry}: {}", ours.all());
    }
}

fn with_changes(world: &World, changes: &Value) -> String {
    let text = std::fs::read_to_string(world.folder.path().join("kubeconfig")).unwrap();
    let mut config: Value = serde_json::from_str(&text).unwrap();
    json_patch::merge(&mut config["clusters"][0]["cluster"], &changes["cluster"]);
    json_patch::merge(&mut config["users"][0]["user"], &changes["user"]);
    format!("--kubeconfig {}", world.file("changed", &config.to_string()).display())
}

const WAIT: &str = "{target: namespace/default, for: exists}";

/// Notes each connection, and closes it.
fn count_connections() -> (String, Arc<AtomicUsize>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, counter) = (listener.local_addr().unwrap().to_string(), count.clone());
    std::thread::spawn(move || {
        for _ in listener.incoming() {
            counter.fetch_add(1, Ordering::SeqCst);
        }
    });
    (address, count)
}

#[test]
#[ignore = "needs the test cluster"]
fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let world = World::new("proxies");
    let (by_address, by_name) = ("https://10.244.0.1:6443", "https://api.shop.invalid:6443");
    let no_proxy = |server, list: &str| (server, "", format!("HTTPS_PROXY=http://PROXY;NO_PROXY={list}"));
    let mut set_ups = vec![
        ("https://127.0.0.1:6443", "", "HTTPS_PROXY=http://PROXY".into()),
        ("https://localhost:6443", "", "HTTPS_PROXY=http://PROXY".into()),
        (by_address, "", "https_proxy=PROXY".into()),
        (by_address, "", "HTTPS_PROXY=socks5://PROXY".into()),
        (by_address, "", "HTTP_PROXY=http://PROXY;ALL_PROXY=http://PROXY".into()),
        (by_address, "", "HTTPS_PROXY=;https_proxy=http://PROXY;NO_PROXY=;no_proxy=other".into()),
        (by_address, "http://PROXY", "NO_PROXY=10.0.0.0/8".into()),
        ("https://127.0.0.1:6443", "socks5://PROXY", "NO_PROXY=*".into()),
    ];
    let addresses =
        ["*", "a, *", "10.244.0.1,", "10.244.0.1:6443", "10.244.0.1:443", "10.0.0.0/8", "10.0.0.0/16", "::1,a"];
    set_ups.extend(addresses.map(|list| no_proxy(by_address, list)));
    let names = [
        "SHOP.invalid",
        ".shop.invalid",
        "*.shop.invalid",
        ".api.shop.invalid",
        "hop.invalid",
        "shop.invalid:6443",
        "shop.invalid:1",
    ];
    set_ups.extend(names.map(|list| no_proxy(by_name, list)));
    let mut proxied = 0;
    for (server, proxy_url, variables) in &set_ups {
        let [theirs, ours] = [true, false].map(|is_kubectl| {
            let (proxy, connections) = count_connections();
            let cluster = json!({"server": server, "proxy-url": proxy_url.replace("PROXY", &proxy)});
            let flag = with_changes(&world, &json!({"cluster": cluster, "user": {}}));
            let mut command = if is_kubectl {
                world.command("kubectl", &format!("get --raw /version --request-timeout 1s {flag}"))
            } else {
                let mut command = world.hookwright_command(&format!("wait --timeout 2s {flag}"));
                command.arg(WAIT);
                command
            };
            let settings = variables.split(';').map(|setting| setting.split_once('=').unwrap());
            start(command.envs(settings.map(|(name, value)| (name, value.replace("PROXY", &proxy)))), "").wait();
            connections.load(Ordering::SeqCst) > 0
        });
        assert_eq!(ours, theirs, "{server} {proxy_url} {variables}");
        proxied += usize::from(ours);
    }
    assert!(proxied >= 8 && set_ups.len() - proxied >= 8, "{proxied}");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_credential_plugin_runs_once_and_its_trouble_is_shown() {
    let world = World::new("plugins");
    let token = std::fs::read_to_string(format!("{}/token", variable("E2E_DIR"))).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let run = |command: &str, script: &str| {
        let exec = json!({"apiVersion": version, "command": command, "args": ["-c", script], "interactiveMode": "Never", "installHint": "ask your administrator"});
        let flag = with_changes(&world, &json!({"cluster": {}, "user": {"token": null, "exec": exec}}));
        start(world.hookwright_command(&format!("wait --timeout 20s {flag}")).arg(WAIT), "").wait()
    };
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    run("sh", &format!("echo ran >>runs; echo '{credential}'")).ok();
    assert_eq!(std::fs::read_to_string(world.folder.path().join("runs")).unwrap(), "ran\n");
    run("sh", &format!("echo '{credential}'; echo log in first >&2; exit 1"))
        .exits(2)
        .says("log in first")
        .never_says(&token);
    run("no-such-plugin", "").exits(2).says("no-such-plugin").says("ask your administrator");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_name_is_resolved_without_the_modules_that_nsswitch_lists() {
    let world = World::new("nsswitch");
    world.file("module.c", "#include <stdlib.h>\n__attribute__((constructor)) static void loaded(void) { abort(); }");
    world.tool("cc", "-shared -fPIC -o libnss_extra.so.2 module.c").ok();
    world.file("nsswitch.conf", "hosts: extra files\n");
    world.file("hosts", "10.244.0.1 api.shop.test\n");
    let cluster = json!({"server": "https://api.shop.test:6443", "tls-server-name": "10.96.0.1"});
    let flag = with_changes(&world, &json!({"cluster": cluster, "user": {}}));
    let script =
        "for file in hosts nsswitch.conf; do mount --bind $file /etc/$file; done; LD_LIBRARY_PATH=. exec \"$@\"";
    world.file("under.sh", script);
    let mut command =
        world.command("unshare", &format!("--mount sh -e under.sh {} wait {flag}", variable("E2E_BINARY")));
    start(command.arg(WAIT), "").wait().ok();
}
