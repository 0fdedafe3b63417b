//! A kubeconfig works with hookwright exactly when it works with kubectl.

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
