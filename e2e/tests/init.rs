//! `init`: what it finds in each way that charts come by a certificate, and that its plan works.

use crate::support::{
    Value, World,
    app::{self, Change},
    documents, encoded,
    fixtures::{self, CERTGEN_KEYS, CRD, Foreign, HOOK, crd, crd_of, version, widget},
    helm::Helm,
    json, text,
};

const NO_PLAN: Change = (app::VALUES, "");
const CERTGEN: &str = "
{{- $hook := `annotations: {helm.sh/hook: 'pre-install,post-install'}` }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: certgen, {{ $hook }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: certgen, {{ $hook }}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: certgen, {{ $hook }}},
 roleRef: {kind: Role, name: certgen}, subjects: [{kind: ServiceAccount, name: certgen}]}
{{- range $name, $arguments := dict `create` `'--host=server,server.$(HERE).svc,10.0.0.1'` `patch` `--webhook-name=$NS, --patch-mutating=false, --patch-failure-policy=Fail` }}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: {{ $name }}, {{ $hook }}}, spec: {template: {spec: {serviceAccountName: certgen, containers: [
  {name: a, image: any, env: [{name: HERE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}],
   args: [{{ $name }}, --secret-name, server-tls, --namespace=$(HERE), {{ $arguments }}]}]}}}}
{{- end }}";

fn proposal(world: &World, changes: &[Change]) -> Value {
    app::write(world, &[&[NO_PLAN], changes].concat());
    app::piped(world, "app --include-crds", "init -o json").ok().json()
}

fn yaml(world: &World, text: &str) -> Value {
    documents(&world.fill(text)).remove(0)
}

#[track_caller]
fn assert_has(list: &Value, expected: &str) {
    assert!(list.to_string().contains(expected), "{expected:?} is not in {list:#}");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_chart_with_certgen_crds_and_a_resource_is_converted_and_installs_under_another_name() {
    let world = World::new("init-whole");
    let named = |text: &str| text.replace("server-tls", "{{ $.Release.Name }}-tls");
    let changes =
        [NO_PLAN, ("/tls/tls.crt, /tls/tls.key", "/tls/cert, /tls/key"), ("server-tls", &named("server-tls"))];
    app::write(
        &world,
        &[&changes[..], &[("Service\nmetadata: {", "Service\nmetadata: {labels: {app.kubernetes.io/instance: app}, ")]]
            .concat(),
    );
    let conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
                      clientConfig: {caBundle: Cg==, service: {name: server, namespace: $NS, path: /convert}}}},";
    let fields = "owner: {type: string}";
    world.file("app/templates/certgen.yaml", &named(CERTGEN));
    world.file("app/templates/crd.yaml", &crd_of(&[version("v1", true, fields)], conversion));
    world.file("app/templates/widget.yaml", &widget("own", "owner: '{{ `{{ .Braces }}` }}'"));
    world.file("app/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
    world.file(
        "app/charts/sub/crds/gizmos.yaml",
        &crd("").replace("idget", "izmo").replace("wizmo", "gizmo").replace("Wizmo", "Gizmo"),
    );

    let printed = app::piped(&world, "app --include-crds", "init").ok();
    let proposal = app::piped(&world, "app --include-crds", "init --write app -o json").ok().json();
    assert_eq!(documents(&printed.stdout), [proposal["plan"].clone()]);
    assert_eq!(proposal["remove"], json!(["templates/certgen.yaml", "templates/crd.yaml", "templates/widget.yaml"]));
    assert_eq!([&proposal["edit"], &proposal["jobsNotUnderstood"]], [&json!({}), &json!([])]);
    let expected = "{secret: app-tls, service: server, ipAddresses: [10.0.0.1], keys: {ca: ca, cert: cert, key: key}, restart: [deployment/server]}";
    let mut certificate = proposal["plan"]["certificates"][0].clone();
    let inject = certificate.as_object_mut().unwrap().remove("inject").unwrap();
    assert_eq!(certificate, yaml(&world, expected));
    assert_eq!(inject, yaml(&world, "[crd/widgets.$GROUP, validatingwebhookconfiguration/$NS]"));

    for template in proposal["remove"].as_array().unwrap() {
        world.tool("rm", &format!("app/{}", text(template))).ok();
    }
    assert_eq!(app::piped(&world, "app", "validate").ok().stderr, "");
    Helm::V3.run(&world, "install other app --skip-crds").ok();
    assert!(fixtures::verify(&world, "other-tls", CERTGEN_KEYS).contains(&world.fill("DNS:server.$NS.svc")));
    let ca = world.secret("other-tls", "ca");
    assert_eq!(fixtures::bundle(&world, HOOK), ca);
    assert_eq!(world.get(CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"], encoded(ca));
    assert_eq!(world.get("widgets/own")["spec"]["owner"], "{{ .Braces }}");
    assert!(world.has("customresourcedefinitions/gizmos.$GROUP"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_certificate_from_a_template_is_replaced_and_no_key_is_shown() {
    let world = World::new("init-genca");
    let tls = Foreign::new(&world, "rsa", &world.fill("DNS:server.$NS.svc,DNS:shop.example"));
    let data = json!({"caCert.pem": encoded(&tls.ca), "serverCert.pem": encoded(&tls.cert), "serverKey.pem": encoded(&tls.key)});
    let secret = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: server-tls}}, data: {data}}}");
    let client = format!("clientConfig: {{caBundle: {}, ", encoded(&tls.ca));
    let decoy = ("volumes: [", "volumes: [{name: other, secret: {secretName: webhook-client}}, ");
    let changes = [("", &*secret), ("clientConfig: {", &client), ("/tls/tls.crt, /tls/tls.key", "/tls"), decoy];
    let found = proposal(&world, &changes);
    let expected =
        "{secret: server-tls, service: server, dnsNames: [shop.example], privateKey: {algorithm: RSA, encoding: PKCS1},
                     keys: {ca: caCert.pem, cert: serverCert.pem, key: serverKey.pem},
                     inject: [validatingwebhookconfiguration/$NS], restart: [deployment/server]}";
    assert_eq!(found["plan"]["certificates"], json!([yaml(&world, expected)]));
    let edits =
        "{templates/app.yaml: [take out secret/server-tls, 'in validatingwebhookconfiguration/$NS, remove caBundle']}";
    assert_eq!((&found["edit"], &found["remove"]), (&yaml(&world, edits), &json!([])));
    assert!(!found.to_string().contains("LS0t") && !found.to_string().contains("BEGIN"));

    let shared = secret.replace("data: {", "data: {api-key: YQ==, authentication-key: YQ==, caKey.pem: YQ==, ");
    let found = proposal(&world, &[("", &shared), changes[2]]);
    assert_eq!(found["plan"]["certificates"][0]["keys"]["key"], "serverKey.pem");
    assert_has(&found["edit"], "move api-key, authentication-key to another Secret");

    let holder = widget("own", &format!("pem: {}", encoded(&tls.key)));
    let found = proposal(&world, &[("", &crd("")), ("", &holder)]);
    assert_has(&found["leftAlone"], "it holds a private key");
    assert!(found["plan"]["stages"].is_null());
}

#[test]
#[ignore = "needs the test cluster"]
fn cert_manager_is_replaced_only_where_the_chart_brings_the_issuer() {
    let world = World::new("init-cm");
    let annotated = ("{name: $NS}", "{name: $NS, annotations: {cert-manager.io/inject-ca-from: $NS/a}}");
    let request = "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: a},
                    spec: {secretName: server-tls, dnsNames: [server.$NS.svc], usages: [server auth, client auth], issuerRef: {name: own}}}";
    world.file("app/templates/request.yaml", request);
    let outside = proposal(&world, &[annotated]);
    assert!(outside["plan"].is_null());
    assert_has(&outside["leftAlone"], "an issuer outside the chart");

    world.file(
        "app/templates/issuer.yaml",
        "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: own}, spec: {selfSigned: {}}}",
    );
    let found = proposal(&world, &[annotated]);
    assert_eq!(found["remove"], json!(["templates/issuer.yaml", "templates/request.yaml"]));
    assert_eq!(found["plan"]["certificates"][0]["usages"], json!(["server auth", "client auth"]));
    assert_has(&found["edit"], "remove the annotation cert-manager.io/inject-ca-from");
    world.hookwright("validate", &found["plan"].to_string()).ok();

    let ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: a, annotations: {cert-manager.io/issuer: own}}}";
    world.file("app/templates/request.yaml", &request.replace("server auth, client auth]", "any], duration: 24h"));
    let found = proposal(&world, &[annotated, ("", ingress)]);
    assert_eq!(found["remove"], json!(["templates/request.yaml"]));
    assert_has(&found["guesses"], "can do without its Certificate's duration, usages");
    world.file("app/templates/request.yaml", &request.replace("usages", "keystores: {jks: {create: true}}, usages"));
    assert_has(&proposal(&world, &[annotated])["leftAlone"], "has keystores");
}

#[test]
#[ignore = "needs the test cluster"]
fn it_says_what_it_guessed_what_it_left_and_what_would_block_its_job() {
    let world = World::new("init-guesses");
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: own}, rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]}";
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: tidy, annotations: {helm.sh/hook: pre-delete}},
                spec: {template: {spec: {containers: [{name: a, image: 'kubectl:1', args: [delete, pods, --all]}]}}}}";
    let on_pods = ("[$GROUP], apiVersions: [v1], resources: [widgets]", "[''], apiVersions: [v1], resources: [pods]");
    let found = proposal(&world, &[("", role), ("", job), on_pods]);
    assert_has(&found["guesses"], "deployment/server serves service/server with the Secret server-tls");
    assert_has(&found["guesses"], "clusterrole/own lets it write the caBundle");
    assert_eq!(found["jobsNotUnderstood"], json!(["job/tidy (templates/app.yaml) runs kubectl:1 at pre-delete"]));
    assert_has(&found["edit"], "values: [hookwright]} to the objectSelector of hook.");

    let found = proposal(&world, &[("secret: {secretName: server-tls}", "emptyDir: {}")]);
    assert!(found["plan"].is_null());
    assert_has(&found["leftAlone"], "deployment/server mounts no certificate");

    let decoy = ("volumes: [", "volumes: [{name: other, secret: {secretName: slack-webhook}}, ");
    assert_eq!(proposal(&world, &[decoy])["plan"]["certificates"][0]["secret"], "server-tls");

    let seed = widget("seed, annotations: {helm.sh/hook: post-install}", "");
    let found = proposal(&world, &[("", &seed), ("", &widget("far, namespace: kube-system", ""))]);
    assert_has(&found["leftAlone"], "widget/seed (templates/app.yaml): it is a hook");
    assert_eq!(found["plan"]["stages"][0]["apply"][0]["metadata"], json!({"name": "far", "namespace": "kube-system"}));
    assert_has(&found["guesses"], &world.fill("the release's namespace is $NS"));

    let found = proposal(&world, &[("", &widget("own", ""))]);
    assert_eq!(
        found["values"]["rbac"]["kinds"],
        yaml(&world, "[{group: $GROUP, kind: Widget, resource: widgets, namespaced: true}]")
    );
    assert_eq!(
        found["plan"]["stages"][0]["wait"],
        yaml(&world, "[deployment/server, validatingwebhookconfiguration/$NS]")
    );

    world.file("app/templates/certgen.yaml", CERTGEN);
    let found = proposal(&world, &[("sideEffects:", "failurePolicy: Ignore\n    sideEffects:")]);
    let closed = "[{patch: [{target: validatingwebhookconfiguration/$NS, merge: {webhooks: [{name: hook.$GROUP, failurePolicy: Fail}]}}]}]";
    assert_eq!(found["plan"]["stages"], yaml(&world, closed));
}

#[test]
#[ignore = "needs the test cluster"]
fn crds_that_a_release_cannot_hold_twice_go_into_a_subchart() {
    let fields: Vec<_> =
        (0..4_000).map(|n| format!("f{n}: {{type: string, description: {}}}", "word ".repeat(40))).collect();
    for (name, folder) in [("init-large", "crds"), ("init-large-sub", "charts/sub/crds")] {
        let world = World::new(name);
        app::write(&world, &[NO_PLAN]);
        world.file("app/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
        world.file(&format!("app/{folder}/widgets.yaml"), &crd(&fields.join(", ")));
        let found = app::piped(&world, "app --include-crds", "init --write app -o json").ok().json();
        assert_eq!(found["remove"], json!([format!("{folder}/widgets.yaml")]));
        assert_has(&found["written"], &world.fill("charts/hookwright-crds/files/widgets.$GROUP.json"));
        world.tool("rm", &format!("-r app/{folder}")).ok();
        assert_eq!(app::piped(&world, "app", "validate").ok().stderr, "");
        app::piped(&world, "app", "crds").ok().says("f3999");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn of_a_crd_that_is_both_a_file_and_a_template_the_template_counts() {
    let world = World::new("init-twice");
    world.file("app/crds/widgets.yaml", &crd(""));
    assert_eq!(proposal(&world, &[("", &crd(""))])["plan"]["crds"]["paths"], json!(["crds"]));
    app::write(&world, &[NO_PLAN, ("", &crd("added: {type: string}"))]);
    app::piped(&world, "app --include-crds", "init --write app").ok();
    app::piped(&world, "app", "crds").ok().says("added:");
}

#[test]
#[ignore = "needs the test cluster"]
fn it_writes_nothing_if_a_file_is_in_the_way_or_a_name_is_a_path() {
    let world = World::new("init-files");
    app::write(&world, &[NO_PLAN, ("", &crd(""))]);
    let rendered = Helm::V4.run(&world, "template app app").ok().stdout;
    world
        .hookwright("init --write app", &rendered.replace("{name: widgets.", "{name: ../../widgets."))
        .exits(2)
        .says("not a valid name");
    world.hookwright("init --write app/templates", &rendered).exits(2).says("has no Chart.yaml");
    let mine = world.file("app/templates/hookwright.yaml", "mine");
    world.hookwright("init --write app", &rendered).exits(2).says("is not overwritten");
    assert!(std::fs::read_to_string(mine).unwrap() == "mine" && !world.folder.path().join("app/hookwright").exists());
    world.hookwright("init", "\n").exits(2).says("holds no manifests");
    world.hookwright("init", "certificates: []").exits(2).says("standard input:1: this is not a manifest");
}
