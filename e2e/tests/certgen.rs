//! `create` and `patch`, under the RBAC that charts give kube-webhook-certgen.

use crate::support::{
    World, eventually,
    fixtures::{self, CERTGEN_KEYS, Foreign, HOOK, RESTRICTED, bundle, configuration, verify},
    proxy::{self, Harm},
    webhook::{Traffic, Webhook},
};

const STOCK_RULES: &str = "[{apiGroups: [''], resources: [secrets], verbs: [get, create]},
    {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [get, update]}]";

fn run_job(world: &World, name: &str, user: u32, arguments: &str) {
    let context = RESTRICTED.replace("{runAs", &format!("{{readOnlyRootFilesystem: true, runAsUser: {user}, runAs"));
    let arguments = serde_json::to_string(&arguments.split_whitespace().collect::<Vec<_>>()).unwrap();
    world.apply(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{backoffLimit: 0, template: {{spec: {{
          restartPolicy: Never, serviceAccountName: admission, containers: [{{name: main, image: 'localhost/hookwright:{}', args: {arguments},
          env: [{{name: POD_NAMESPACE, valueFrom: {{fieldRef: {{fieldPath: metadata.namespace}}}}}}], {context}}}]}}}}}}}}",
        env!("CARGO_PKG_VERSION")
    ));
    world.hookwright(&format!("wait job/{name}"), "").ok();
}

#[test]
#[ignore = "needs the test cluster"]
fn the_jobs_of_ingress_nginx_and_kube_prometheus_stack_work_unchanged() {
    let world = World::new("certgen-jobs");
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: admission}}");
    world.grant("admission", STOCK_RULES);
    world.apply(&fixtures::crd("owner: {type: string}"));
    world.apply(&configuration("Validating", "service: {name: hook, namespace: $NS, path: /validate}", "Ignore"));

    run_job(
        &world,
        "create",
        65532,
        "create --host=hook,hook.$(POD_NAMESPACE).svc --namespace=$(POD_NAMESPACE) --secret-name=admission",
    );
    run_job(
        &world,
        "patch",
        65532,
        "patch --webhook-name=$NS --namespace=$(POD_NAMESPACE) --patch-mutating=false --secret-name=admission --patch-failure-policy=Fail",
    );
    assert!(verify(&world, "admission", CERTGEN_KEYS).contains("Not After : "));
    assert!(world.secret("admission", "key").contains("BEGIN EC PRIVATE KEY"));
    assert_eq!(world.get("secrets/admission")["type"], "Opaque");
    assert_eq!(world.get(HOOK)["webhooks"][0]["failurePolicy"], "Fail");
    assert!(!world.has("secrets/admission-ca"));

    // A Go server has to load that key, and the API server has to accept that certificate.
    world.file("cert", &world.secret("admission", "cert"));
    world.file("key", &world.secret("admission", "key"));
    world.kubectl("create secret tls parsed-by-go --cert=cert --key=key --dry-run=client", "").ok();
    let mounted =
        "volumeMounts: [{name: tls, mountPath: /tls}]}], volumes: [{name: tls, secret: {secretName: admission}}]";
    let pod = format!(
        "containers: [{{name: hook, image: 'localhost/standin:test', args: [webhook, /tls/cert, /tls/key], {RESTRICTED}, {mounted}"
    );
    world.apply(&fixtures::workload("Deployment", &pod));
    world.apply("{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: Deployment}, ports: [{port: 443, targetPort: 9443}]}}");
    assert_eq!(Traffic::start(&world).finish(), [""; 0]);

    world.apply(&configuration("Mutating", "service: {name: hook, namespace: $NS}", "Ignore"));
    run_job(&world, "create-kps", 2000, "create --host=operator,operator.$NS.svc --namespace=$NS --secret-name=kps");
    run_job(
        &world,
        "patch-kps",
        2000,
        "patch --webhook-name=$NS --namespace=$NS --secret-name=kps --patch-failure-policy=",
    );
    assert_eq!(bundle(&world, "mutatingwebhookconfigurations/$NS"), world.secret("kps", "ca"));
    assert_eq!(world.get("mutatingwebhookconfigurations/$NS")["webhooks"][0]["failurePolicy"], "Ignore");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wrong_secret_is_explained_without_the_right_to_mend_it_and_mended_with_it() {
    let world = World::new("certgen-mend");
    let theirs = Foreign::new(&world, "ec", "DNS:old.example");
    theirs.store(&world, "admission", CERTGEN_KEYS);
    let create = "create --host=new.example --secret-name=admission --namespace=$NS --log-level=trace";
    world.grant("stock", STOCK_RULES);
    world.act_as(Some("stock"));
    world.hookwright(create, "").exits(1).says("lacks the name new.example").says("verbs: [update]");
    assert_eq!(world.secret("admission", "cert"), theirs.cert);

    world.act_as(None);
    world.hookwright(create, "").ok().says("secret/admission configured");
    assert!(verify(&world, "admission", CERTGEN_KEYS).contains("new.example"));
    assert!(world.secret("admission", "ca").contains(&theirs.ca), "the server may not have the new one yet");
}

#[test]
#[ignore = "needs the test cluster"]
fn every_flag_is_taken_and_a_race_or_a_passing_fault_is_survived() {
    let (world, webhook) = (World::new("certgen-flags"), Webhook::listen());
    webhook.guard_widgets(&world);
    world.apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.api.$GROUP},
          spec: {group: api.$GROUP, version: v1, groupPriorityMinimum: 1, versionPriority: 1}}",
    );
    let create = "create --host 127.0.0.1,a.example --secret-name tls --namespace $NS --cert-name tls.crt --key-name tls.key \
                  --ca-name ca.crt --secret-type kubernetes.io/tls --log-level fatal --log-format text";
    let runs: Vec<_> = (0..10).map(|_| world.start(create, "")).collect();
    let outputs: String = runs.into_iter().map(|run| run.wait().ok().stdout).collect();
    assert_eq!((outputs.matches("created").count(), outputs.matches("unchanged").count()), (1, 9), "{outputs}");

    let (sent, bodies) = std::sync::mpsc::channel();
    let mut faults = 3;
    let live = world.get(HOOK).to_string().replacen('{', r#"{"fromTheFuture":1,"#, 1);
    let via = proxy::start(&world, move |seen| match seen.method.as_str() {
        _ if faults > 0 => {
            faults -= 1;
            Harm::Reply(503, "", String::new())
        }
        "GET" if seen.uri.contains("validating") => Harm::Reply(200, "", live.clone()),
        "PUT" => sent.send(seen.body.clone()).map_or(Harm::Reset, |()| Harm::None),
        _ => Harm::None,
    });
    let patch = "patch --secret-name tls --namespace $NS --ca-name ca.crt --secret-type kubernetes.io/tls";
    world.hookwright(&format!("{patch} --webhook-name $NS --patch-validating --patch-mutating=false --patch-failure-policy Ignore {via}"), "").ok();
    assert!(bodies.recv().unwrap().contains("fromTheFuture"), "a field that we do not know was dropped");
    assert_eq!(bundle(&world, HOOK), world.secret("tls", "ca.crt"));

    world.patch("apiservices/v1.api.$GROUP", "spec: {service: {name: api, namespace: $NS}}");
    world.hookwright(&format!("{patch} --apiservice-name v1.api.$GROUP --patch-mode patch"), "").ok();
    let injected = world.get("apiservices/v1.api.$GROUP")["spec"]["caBundle"].clone();
    world.delete("apiservices/v1.api.$GROUP");
    assert_eq!(injected, world.get("secrets/tls")["data"]["ca.crt"]);
    eventually("the APIService is gone", || !world.has("apiservices/v1.api.$GROUP"));

    world
        .hookwright(&format!("{patch} --webhook-name $NS"), "")
        .exits(1)
        .says("mutatingwebhookconfiguration")
        .says("does not exist");
    world
        .hookwright("patch --secret-name absent --webhook-name $NS --patch-mutating=false", "")
        .exits(1)
        .says("secret/absent");
    world.hookwright(&format!("{patch} --webhook-name $NS --patch-failure-policy Maybe"), "").exits(1).says("Maybe");
}
