//! `init -f`: what it proposes for each way in which charts come by a certificate.

use crate::support::{
    Value, Workspace,
    app::{self, Change},
    conversion::{CERTGEN, NO_PLAN, assert_has, yaml},
    encoded,
    helm::{self, Helm},
    json,
    manifests::{crd, widget},
    text,
};

fn proposal(workspace: &Workspace, changes: &[Change]) -> Value {
    app::write(workspace, &[&[NO_PLAN], changes].concat());
    app::piped(workspace, "app --include-crds", "init -o json").ok().json()
}

#[test]
fn a_proposal_keeps_the_old_jobs_scheduling_and_says_that_it_is_frozen() {
    let workspace = Workspace::new("init-certgen");
    workspace.file("app/templates/certgen.yaml", CERTGEN);
    app::write(&workspace, &[(app::VALUES, "tolerations: [{key: infra}]")]);
    let found = app::piped(&workspace, "app", "init -o json").ok().json();
    assert_eq!(found["values"], json!({"tolerations": [{"key": "infra"}]}));
    assert_eq!([&found["remove"], &found["written"]], [&json!(["templates/certgen.yaml"]), &json!([])]);
    let printed = app::piped(&workspace, "app", "init").ok().says("It is frozen at the names and values");
    assert_eq!(crate::support::documents(&printed.stdout), [found["plan"].clone()]);

    workspace.file("app/templates/certgen.yaml", &CERTGEN.replace("--patch-mutating=false", "--crds=widgets"));
    assert_has(&app::piped(&workspace, "app", "init -o json").ok().json()["jobsNotUnderstood"], "job/patch");
}

#[test]
fn a_proposal_names_every_server_of_a_secret_and_takes_no_optional_one() {
    let workspace = Workspace::new("init-servers");
    let service = "{apiVersion: v1, kind: Service, metadata: {name: core}, spec: {selector: {app: server}}}";
    let unused = "{apiVersion: v1, kind: Secret, metadata: {name: other}, data: {a: YQ==}}";
    let found = proposal(&workspace, &[("", service), ("", unused)]);
    assert_has(&found["plan"]["certificates"][0]["dnsNames"], &workspace.fill("core.$NS.svc"));
    assert_has(&found["leftAlone"], "secret/other (templates/app.yaml): the chart may generate its values");
    assert!(
        proposal(&workspace, &[("secretName: server-tls", "secretName: server-tls, optional: true")])["plan"].is_null()
    );
}

#[test]
fn a_certificate_from_a_template_is_replaced_and_no_key_is_shown() {
    let workspace = Workspace::new("init-genca");
    let generator = "{{- $ca := genCA `ca` 9 }}{{ $leaf := genSignedCert `server` nil (list `server.$NS.svc` `shop.example`) 9 $ca }}
        {{- dict `ca` $ca.Cert `cert` $leaf.Cert `key` $leaf.Key | toJson }}";
    helm::parent(&workspace, "generator", &[("templates/a.yaml", generator)]);
    let made = Helm::V3.template(&workspace, "generator").remove(0);
    let [ca, cert, key] = ["ca", "cert", "key"].map(|part| encoded(text(&made[part])));
    let data = json!({"caCert.pem": ca, "serverCert.pem": cert, "serverKey.pem": key});
    let secret = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: server-tls}}, data: {data}}}");
    let client = format!("clientConfig: {{caBundle: {ca}, ");
    let decoy = ("volumes: [", "volumes: [{name: other, secret: {secretName: webhook-client}}, ");
    let changes = [("", &*secret), ("clientConfig: {", &client), ("/tls/tls.crt, /tls/tls.key", "/tls"), decoy];
    let found = proposal(&workspace, &changes);
    let expected =
        "{secret: server-tls, service: server, dnsNames: [shop.example], privateKey: {algorithm: RSA, encoding: PKCS1},
                     keys: {ca: caCert.pem, cert: serverCert.pem, key: serverKey.pem},
                     inject: [validatingwebhookconfiguration/$NS], restart: [deployment/server]}";
    assert_eq!(found["plan"]["certificates"], json!([yaml(&workspace, expected)]));
    let edits =
        "{templates/app.yaml: [take out secret/server-tls, 'in validatingwebhookconfiguration/$NS, remove caBundle']}";
    assert_eq!((&found["edit"], &found["remove"]), (&yaml(&workspace, edits), &json!([])));
    assert!(!found.to_string().contains("LS0t") && !found.to_string().contains("BEGIN"));

    let shared = secret.replace("data: {", "data: {api-key: YQ==, authentication-key: YQ==, caKey.pem: YQ==, ");
    let found = proposal(&workspace, &[("", &shared), changes[2]]);
    assert_eq!(found["plan"]["certificates"][0]["keys"]["key"], "serverKey.pem");
    assert_has(&found["edit"], "move api-key, authentication-key to another Secret");

    let holder = widget("own", &format!("pem: {key}"));
    let found = proposal(&workspace, &[("", &crd("")), ("", &holder)]);
    assert_has(&found["leftAlone"], "it holds a private key");
    assert!(found["plan"]["stages"].is_null());
}

#[test]
fn cert_manager_is_replaced_only_where_the_chart_brings_the_issuer() {
    let workspace = Workspace::new("init-cm");
    let annotated = ("{name: $NS}", "{name: $NS, annotations: {cert-manager.io/inject-ca-from: $NS/a}}");
    let request = "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: a},
                    spec: {secretName: server-tls, dnsNames: [server.$NS.svc], usages: [server auth, client auth], issuerRef: {name: own}}}";
    workspace.file("app/templates/request.yaml", request);
    let outside = proposal(&workspace, &[annotated]);
    assert!(outside["plan"].is_null());
    assert_has(&outside["leftAlone"], "an issuer outside the chart");

    workspace.file(
        "app/templates/issuer.yaml",
        "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: own}, spec: {selfSigned: {}}}",
    );
    let found = proposal(&workspace, &[annotated]);
    assert_eq!(found["remove"], json!(["templates/issuer.yaml", "templates/request.yaml"]));
    assert_eq!(found["plan"]["certificates"][0]["usages"], json!(["server auth", "client auth"]));
    assert_has(&found["edit"], "remove the annotation cert-manager.io/inject-ca-from");
    workspace.hookwright("validate", &found["plan"].to_string()).ok();

    let ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a, annotations: {cert-manager.io/issuer: own}}}";
    workspace.file("app/templates/request.yaml", &request.replace("server auth, client auth]", "any], duration: 24h"));
    let found = proposal(&workspace, &[annotated, ("", ingress)]);
    assert_eq!(found["remove"], json!(["templates/request.yaml"]));
    assert_has(&found["guesses"], "does not need its Certificate's duration, usages");
    workspace
        .file("app/templates/request.yaml", &request.replace("usages", "keystores: {jks: {create: true}}, usages"));
    assert_has(&proposal(&workspace, &[annotated])["leftAlone"], "has keystores");
}

#[test]
fn it_says_what_it_guessed_what_it_left_and_what_would_block_its_job() {
    let workspace = Workspace::new("init-guesses");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: own}, rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]}";
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: tidy, annotations: {helm.sh/hook: pre-delete}},
                spec: {template: {spec: {containers: [{name: a, image: 'kubectl:1', args: [delete, pods, --all]}]}}}}";
    let on_pods = ("[$GROUP], apiVersions: [v1], resources: [widgets]", "[''], apiVersions: [v1], resources: [pods]");
    let found = proposal(&workspace, &[("", role), ("", job), on_pods]);
    assert_has(&found["guesses"], "deployment/server serves service/server with the Secret server-tls");
    assert_has(&found["guesses"], "clusterrole/own lets it write the caBundle");
    assert_eq!(found["jobsNotUnderstood"], json!(["job/tidy (templates/app.yaml) runs kubectl:1 at pre-delete"]));
    assert_has(&found["edit"], "values: [hookwright]} to the objectSelector of hook.");

    let found = proposal(&workspace, &[("secret: {secretName: server-tls}", "emptyDir: {}")]);
    assert!(found["plan"].is_null());
    assert_has(&found["leftAlone"], "deployment/server mounts no certificate");

    let decoy = ("volumes: [", "volumes: [{name: other, secret: {secretName: slack-webhook}}, ");
    assert_eq!(proposal(&workspace, &[decoy])["plan"]["certificates"][0]["secret"], "server-tls");

    let seed = widget("seed, annotations: {helm.sh/hook: post-install}", "");
    let found = proposal(&workspace, &[("", &seed), ("", &widget("far, namespace: kube-system", ""))]);
    assert_has(&found["leftAlone"], "widget/seed (templates/app.yaml): it is a hook");
    assert_eq!(found["plan"]["stages"][0]["apply"][0]["metadata"], json!({"name": "far", "namespace": "kube-system"}));
    assert_has(&found["guesses"], &workspace.fill("the release's namespace is $NS"));

    let found = proposal(&workspace, &[("", &widget("own", ""))]);
    assert_eq!(
        found["values"]["rbac"]["kinds"],
        yaml(&workspace, "[{group: $GROUP, kind: Widget, resource: widgets, namespaced: true}]")
    );
    assert_eq!(
        found["plan"]["stages"][0]["wait"],
        yaml(&workspace, "[deployment/server, validatingwebhookconfiguration/$NS]")
    );

    workspace.file("app/templates/certgen.yaml", CERTGEN);
    let found = proposal(&workspace, &[("sideEffects:", "failurePolicy: Ignore\n    sideEffects:")]);
    let closed = "[{patch: [{target: validatingwebhookconfiguration/$NS, merge: {webhooks: [{name: hook.$GROUP, failurePolicy: Fail}]}}]}]";
    assert_eq!(found["plan"]["stages"], yaml(&workspace, closed));
}

#[test]
fn crds_that_a_release_cannot_hold_twice_go_into_a_subchart() {
    let fields: Vec<_> =
        (0..4_000).map(|n| format!("f{n}: {{type: string, description: {}}}", "word ".repeat(40))).collect();
    for (name, folder) in [("init-large", "crds"), ("init-large-sub", "charts/sub/crds")] {
        let workspace = Workspace::new(name);
        app::write(&workspace, &[NO_PLAN]);
        workspace.file("app/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
        workspace.file(&format!("app/{folder}/widgets.yaml"), &crd(&fields.join(", ")));
        let found = app::piped(&workspace, "app --include-crds", "init -o json").ok().json();
        assert_eq!(found["remove"], json!([format!("{folder}/widgets.yaml")]));
        assert_eq!(found["plan"]["crds"]["paths"], json!(["charts/hookwright-crds/files"]));
    }
}

#[test]
fn of_a_crd_that_is_both_a_file_and_a_template_the_template_counts() {
    let workspace = Workspace::new("init-twice");
    workspace.file("app/crds/widgets.yaml", &crd(""));
    assert_eq!(proposal(&workspace, &[("", &crd(""))])["plan"]["crds"]["paths"], json!(["crds"]));
    app::write(&workspace, &[NO_PLAN, ("", &crd("added: {type: string}"))]);
    crate::support::conversion::init(Helm::V4, &workspace, "app --write").ok();
    app::piped(&workspace, "app", "crds").ok().says("added:");
}

#[test]
fn it_writes_nothing_if_a_file_is_in_the_way() {
    let workspace = Workspace::new("init-files");
    app::write(&workspace, &[NO_PLAN, ("", &crd(""))]);
    let rendered = Helm::V4.run(&workspace, "template app app").ok().stdout;
    workspace.hookwright("init --write app/templates", &rendered).exits(2).says("has no Chart.yaml");
    let mine = workspace.file("app/templates/hookwright.yaml", "mine");
    workspace.hookwright("init --write app", &rendered).exits(2).says("is not overwritten");
    assert!(
        std::fs::read_to_string(mine).unwrap() == "mine" && !workspace.folder.path().join("app/hookwright").exists()
    );
    workspace.hookwright("init", "\n").exits(2).says("holds no manifests");
    workspace.hookwright("init", "certificates: []").exits(2).says("standard input:1: this is not a manifest");
}
