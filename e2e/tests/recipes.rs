//! Each block of docs/recipes.md, run by Helm under the roles that the chart renders.

use std::{net::TcpListener, ops::Deref, time::Duration};

use crate::support::{
    Value, World, count_certificates, documents, encoded, eventually,
    fixtures::{self, CRD, HOOK, RESTRICTED, TLS_KEYS, configuration, crd, idle_pod, put_secret, widget},
    helm::{self, Helm},
    items, json,
    process::Ended,
    text,
    webhook::Webhook,
};

const PAGE: &str = include_str!("../../docs/recipes.md");
const NOWHERE: &str = "url: 'https://127.0.0.1:1'";

/// A chart with one recipe in it. The page's `myapp` and `example.com` become the world's own names.
struct Recipe {
    world: World,
    helm: Helm,
    block: String,
}

impl Deref for Recipe {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Recipe {
    fn new(heading: &str) -> Self {
        let (before, section) = PAGE.split_once(&format!("### {heading}\n")).unwrap();
        let number = before.matches("### ").count();
        let (_, block) = section.split("```").nth(1).unwrap().split_once('\n').unwrap();
        let (helm, block) = (Helm::BOTH[number % 2], block.replace("myapp", "$NS").replace("example.com", "$GROUP"));
        let world = World::for_helm(helm, &format!("recipe-{number}"));
        let template = helm::snippet("docs/recipes.md", "{{- define").replace("RECIPE", &block);
        helm::parent(&world, "app", &[("templates/plan.yaml", if block.contains("{{") { "" } else { &template })]);
        Self { world, helm, block }
    }

    fn template(&self, content: &str) {
        self.file("app/templates/own.yaml", content);
    }

    fn try_up(&self) -> Ended {
        self.helm.run(self, "upgrade --install app app --reset-values --timeout 2m")
    }

    #[track_caller]
    fn up(&self) {
        self.try_up().ok();
    }

    fn uninstall(&self) -> Ended {
        self.helm.run(self, "uninstall app --timeout 2m")
    }

    /// Installs and uninstalls. `between` sees that nothing has happened yet.
    #[track_caller]
    fn up_and_down(&self, between: impl FnOnce() -> bool) {
        self.up();
        assert!(between(), "an uninstall stage ran early");
        self.uninstall().ok();
    }

    /// Like `up_and_down`, for a release whose pod is slow to stop. `is_untouched` must hold until that pod is gone.
    #[track_caller]
    fn up_and_down_past_a_slow_pod(&self, is_untouched: impl Fn() -> bool) {
        let metadata = "{name: slow, labels: {app: $NS}, finalizers: [$GROUP/hold]}";
        self.template(&format!("{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {{{}}}}}", idle_pod()));
        eventually("pods can be created", || self.has("serviceaccounts/default"));
        self.up();
        std::thread::scope(|scope| {
            scope.spawn(|| self.uninstall().ok());
            eventually("the Job waits for the pod", || self.logs().all().contains("pod/slow"));
            assert!(is_untouched(), "the stage did not wait for the release's pods");
            self.patch("pods/slow", "metadata: {finalizers: null}");
        });
    }

    fn logs(&self) -> Ended {
        self.kubectl("logs -l app.kubernetes.io/name=hookwright --tail 50", "")
    }

    fn pods(&self) -> Vec<Value> {
        items(&self.get("pods?labelSelector=app=$NS")["items"]).iter().map(|it| it["metadata"]["uid"].clone()).collect()
    }
}

/// A workload called `$NS`, which like its pods has the label `app: $NS`. `more` is further keys of its spec.
fn workload(kind: &str, chart: &str, more: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: $NS, labels: {{app: $NS, helm.sh/chart: app-{chart}}}}},
          spec: {{{more} selector: {{matchLabels: {{app: $NS}}}}, template: {{metadata: {{labels: {{app: $NS}}}},
          spec: {{terminationGracePeriodSeconds: 0, {}}}}}}}}}",
        idle_pod()
    )
}

#[test]
fn every_recipe_has_a_test() {
    let source = include_str!("recipes.rs");
    for heading in PAGE.lines().filter_map(|line| line.strip_prefix("### ")) {
        assert!(source.contains(&format!("Recipe::new({heading:?})")), "{heading}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn crds() {
    let recipe = Recipe::new("Install and upgrade CRDs");
    recipe.template(&recipe.block);
    for fields in ["a: {type: string}", "a: {type: string}, added: {type: string}"] {
        recipe.file("app/definitions/widgets.yaml", &crd(fields));
        recipe.up();
    }
    let live = recipe.get(CRD);
    assert_eq!(live["metadata"]["labels"]["app.kubernetes.io/part-of"], recipe.namespace);
    assert!(live["spec"].to_string().contains("added"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_webhooks_certificate() {
    let recipe = Recipe::new("Make a webhook's certificate");
    recipe.template(&configuration("Validating", "service: {name: $NS, namespace: $NS}", "Ignore"));
    recipe.up();
    assert!(fixtures::verify(&recipe, "$NS-tls", TLS_KEYS).contains(&recipe.fill("$NS.$NS.svc")));
    assert_eq!(fixtures::bundle(&recipe, HOOK), recipe.secret("$NS-tls", "ca.crt"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_resource_after_its_controller() {
    let recipe = Recipe::new("Apply a resource once its controller runs");
    recipe.template(&workload("Deployment", "1.0.0", "minReadySeconds: 4,"));
    recipe.up();
    assert_eq!(recipe.get("deployments/$NS")["status"]["availableReplicas"], 1);
    assert_eq!(recipe.get("configmaps/defaults")["data"]["tier"], "basic");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_namespaces_label() {
    let recipe = Recipe::new("Label a namespace");
    recipe.up();
    let metadata = &recipe.get("namespaces/$NS")["metadata"];
    assert_eq!(metadata["labels"][recipe.fill("$GROUP/admission")], "skip");
    assert!(!metadata.to_string().contains("hookwright"), "{metadata}");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_webhook_that_fails_closed() {
    let recipe = Recipe::new("Make a webhook fail closed");
    recipe.template(&configuration("Validating", NOWHERE, "Ignore"));
    // The upgrade sets the field back, which must not be a conflict.
    for _ in 0..2 {
        recipe.up();
        let entry = &recipe.get(HOOK)["webhooks"][0];
        assert_eq!([&entry["failurePolicy"], &entry["sideEffects"]], ["Fail", "None"]);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_gate() {
    let recipe = Recipe::new("Gate an upgrade");
    let info = |version| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: $NS-info}}, data: {{version: '{version}'}}}}")
    };
    recipe.template(&info("3.1.9"));
    recipe.up();
    recipe.apply(&format!("{}---\n{}", crd("legacy: {type: boolean}"), widget("old", "legacy: false")));
    recipe.template(&info("4.0.0"));
    recipe.try_up().exits(1);
    recipe.logs().says("Upgrade to 3.2 first.").says("Remove spec.legacy").says("/old");
    assert_eq!(recipe.get("configmaps/$NS-info")["data"]["version"], "3.1.9");
    recipe.helm.run(&recipe, "rollback app 1").ok();

    recipe.patch("widgets/old", "spec: {legacy: null}");
    recipe.template(&info("3.10.0"));
    recipe.helm.run(&recipe, "upgrade app app --no-hooks").ok();
    recipe.up();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_stateful_set_made_anew() {
    let recipe = Recipe::new("Recreate a StatefulSet once");
    let release = |chart, policy| {
        recipe.template(&workload("StatefulSet", chart, &format!("serviceName: a, podManagementPolicy: {policy},")));
        recipe.up();
        eventually("it has its pod", || recipe.get("statefulsets/$NS")["status"]["readyReplicas"] == 1);
        (recipe.uid("statefulsets/$NS"), recipe.pods())
    };
    let (old, new) = (release("1.9.0", "OrderedReady"), release("2.0.0", "Parallel"));
    assert!(old.0 != new.0 && old.1 == new.1, "{old:?} {new:?}");
    assert_eq!(release("10.0.0", "Parallel"), new);
}

#[test]
#[ignore = "needs the test cluster"]
fn larger_volumes() {
    let recipe = Recipe::new("Grow volumes");
    let claim = |size| {
        format!("storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}")
    };
    let release = |size| {
        let claims = format!("[{{metadata: {{name: data}}, spec: {{{}}}}}]", claim(size));
        recipe.template(&workload(
            "StatefulSet",
            "1.0.0",
            &format!("replicas: 0, serviceName: a, volumeClaimTemplates: {claims},"),
        ));
        recipe.up();
    };
    release("9Gi");
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: $GROUP/none, allowVolumeExpansion: true}";
    recipe.kubectl("apply -f -", class).ok();
    for (name, size) in [("small", "9Gi"), ("large", "1Ti")] {
        let volume = format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $NS-{name}}},
              spec: {{storageClassName: $NS, capacity: {{storage: {size}}}, accessModes: [ReadWriteOnce], hostPath: {{path: /unused}}}}}}"
        );
        recipe.kubectl("apply -f -", &volume).ok();
        recipe.apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}, labels: {{app: $NS}}}}, spec: {{volumeName: $NS-{name}, {}}}}}",
            claim(size)
        ));
        eventually("it is bound", || {
            recipe.get(&format!("persistentvolumeclaims/{name}"))["status"]["phase"] == "Bound"
        });
    }
    recipe.apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: pending, labels: {{app: $NS}}}}, spec: {{{}}}}}",
        claim("8Gi")
    ));
    release("20Gi");
    let size = |name| {
        recipe.get(&format!("persistentvolumeclaims/{name}"))["spec"]["resources"]["requests"]["storage"].clone()
    };
    assert_eq!(["small", "large", "pending"].map(size), ["20Gi", "1Ti", "8Gi"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_restart_after_an_injector() {
    let (recipe, injector) = (Recipe::new("Restart after an injector is up"), Webhook::listen());
    injector.behind_service(&recipe, "hook");
    recipe.apply(&configuration(
        "Mutating",
        &format!("service: {{name: hook, namespace: $NS, port: {}}}", injector.port),
        "Ignore",
    ));
    recipe
        .hookwright("run", "certificates: [{secret: tls, service: hook, inject: [mutatingwebhookconfiguration/$NS]}]")
        .ok();
    recipe.template(&workload("Deployment", "1.0.0", ""));
    let restarts = || recipe.get("deployments/$NS")["spec"]["template"]["metadata"]["annotations"].is_object();
    std::thread::scope(|scope| {
        scope.spawn(|| recipe.up());
        eventually("the Job waits", || recipe.logs().all().contains("mutatingwebhookconfiguration"));
        assert!(!restarts());
        injector.follow(&recipe, "tls", TLS_KEYS, Duration::ZERO);
    });
    assert!(restarts());
    let template = recipe.get("deployments/$NS")["spec"]["template"].clone();
    recipe.up();
    assert_eq!(recipe.get("deployments/$NS")["spec"]["template"], template);
}

#[test]
#[ignore = "needs the test cluster"]
fn a_finished_job() {
    let recipe = Recipe::new("Delete a finished Job");
    recipe.template(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: $NS-setup}}, spec: {{template: {{metadata: {{labels: {{app: $NS}}}},
          spec: {{restartPolicy: Never, containers: [{{name: a, image: 'localhost/hookwright:{}', args: [version], {RESTRICTED}}}]}}}}}}}}",
        env!("CARGO_PKG_VERSION")
    ));
    recipe.up();
    assert!(!recipe.has("jobs/$NS-setup") && recipe.pods().is_empty());
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wait_that_is_given_up() {
    let recipe = Recipe::new("Wait, but not for ever");
    recipe
        .helm
        .run(&recipe, "install app app --set hookwright.hookLogs=true")
        .ok()
        .says("gave up after 5s")
        .says("image-puller");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_hosts_network() {
    let recipe = Recipe::new("Run before the pod network exists");
    recipe.patch("namespaces/$NS", "metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}");
    let manifests = recipe.helm.template(&recipe, "app app");
    assert!(helm::Job::all(&manifests).iter().all(|job| job.pod["hostNetwork"] == true));
    recipe.up();
    assert!(fixtures::verify(&recipe, "$NS-tls", TLS_KEYS).contains("DNS:relay."));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_password_that_a_chart_used_to_render() {
    let recipe = Recipe::new("A database password");
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: $NS-db}\ndata:\n  password: {{ randAlphaNum 10 | b64enc }}";
    crate::support::conversion::plain_chart(&recipe, "old", &[("templates/secret.yaml", secret)]);
    recipe.helm.run(&recipe, "install app old").ok();
    let (uid, password) = (recipe.uid("secrets/$NS-db"), recipe.secret("$NS-db", "password"));
    for _ in 0..2 {
        recipe.up();
        assert_eq!((&recipe.uid("secrets/$NS-db"), &recipe.secret("$NS-db", "password")), (&uid, &password));
        assert_eq!(recipe.secret("$NS-db", "url"), format!("postgres://app:{password}@db:5432/app"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_key_pair() {
    let recipe = Recipe::new("A key pair");
    recipe.up();
    assert_eq!(
        fixtures::ssh_public_key(&recipe, "$NS-deploy-key", "identity"),
        recipe.secret("$NS-deploy-key", "identity.pub").trim()
    );
}

#[test]
#[ignore = "needs the test cluster"]
fn a_file_from_a_certificate() {
    let recipe = Recipe::new("A file made from a certificate");
    recipe.up();
    let (chain, ca) = (recipe.secret("$NS-client", "chain.pem"), recipe.secret("$NS-tls", "ca.crt"));
    assert!(count_certificates(&chain) == 2 && chain.ends_with(&ca));
    assert_eq!(documents(&recipe.secret("$NS-client", "client.yaml"))[0]["certificate-authority-data"], encoded(ca));
}

#[test]
#[ignore = "needs the test cluster"]
fn an_init_container() {
    let (recipe, api) = (Recipe::new("Wait for a port"), Webhook::listen());
    let stranger = fixtures::Foreign::new(&recipe, "ec", "DNS:elsewhere");
    api.serve(&stranger.cert, &stranger.key);
    api.behind_service(&recipe, "api");
    let block = recipe.block.replace("8443", &api.port.to_string()).replace("db:", "10.244.0.1:").replace('\n', "\n  ");
    recipe.template(&format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: app}}\nspec:\n  automountServiceAccountToken: false\n  {}\n  {block}",
        idle_pod()
    ));
    eventually("pods can be made", || recipe.has("serviceaccounts/default"));
    recipe.up();
    eventually("it waits", || recipe.kubectl("logs app -c wait", "").all().contains("refused"));
    assert_eq!(recipe.get("pods/app")["status"]["phase"], "Pending");
    let _database = TcpListener::bind("10.244.0.1:5432").unwrap();
    eventually("the pod runs", || recipe.get("pods/app")["status"]["phase"] == "Running");
}

#[test]
#[ignore = "needs the test cluster"]
fn a_refused_uninstall() {
    let recipe = Recipe::new("Refuse while resources remain");
    recipe.template(&fixtures::config_map("own"));
    recipe.apply(&format!("{}---\n{}", crd(""), widget("mine", "")));
    recipe.up();
    recipe.uninstall().exits(1);
    recipe.logs().says("Delete these Widgets first.").says("/mine");
    assert!(recipe.has("configmaps/own"));
    recipe.delete("widgets/mine");
    recipe.uninstall().ok();
    assert!(!recipe.has("configmaps/own"));
}

#[test]
#[ignore = "needs the test cluster"]
fn webhooks_first() {
    let recipe = Recipe::new("Delete webhooks first");
    // With the webhook in place, Helm could not delete the chart's own Widget.
    recipe.apply(&crd(""));
    recipe.template(&widget("own", ""));
    recipe.up();
    recipe.apply(&configuration("Validating", NOWHERE, "Fail").replace("CREATE, UPDATE", "DELETE"));
    eventually("it blocks", || recipe.kubectl("delete widgets.$GROUP own --dry-run=server", "").code == Some(1));
    recipe.uninstall().ok();
    assert!(!recipe.has(HOOK) && !recipe.has("widgets/own"));
}

#[test]
#[ignore = "needs the test cluster"]
fn scaling_to_zero() {
    let recipe = Recipe::new("Scale to zero");
    recipe.apply(&workload("Deployment", "1.0.0", ""));
    recipe.apply(&configuration("Validating", NOWHERE, "Ignore"));
    recipe.patch(HOOK, "metadata: {labels: {$GROUP/made-by: $NS}}");
    eventually("it has a pod", || recipe.pods().len() == 1);
    recipe.up_and_down(|| recipe.has(HOOK) && recipe.pods().len() == 1);
    assert!(recipe.pods().is_empty() && !recipe.has(HOOK));
    assert_eq!(recipe.get("deployments/$NS")["spec"]["replicas"], 0);
}

#[test]
#[ignore = "needs the test cluster"]
fn resources_and_then_their_crd() {
    let recipe = Recipe::new("Delete custom resources, and then their CRDs");
    recipe.apply(&format!("{}---\n{}", crd(""), widget("a", "")));
    recipe.patch("widgets/a", "metadata: {finalizers: [$GROUP/cleanup]}");
    std::thread::scope(|scope| {
        scope.spawn(|| recipe.up_and_down(|| recipe.has("widgets/a")));
        eventually("it is being deleted", || recipe.get("widgets/a")["metadata"]["deletionTimestamp"].is_string());
        assert!(recipe.get(CRD)["metadata"]["deletionTimestamp"].is_null());
        recipe.patch("widgets/a", "metadata: {finalizers: null}");
    });
    assert!(!recipe.has(CRD));
}

#[test]
#[ignore = "needs the test cluster"]
fn finalizers() {
    let recipe = Recipe::new("Remove finalizers that nothing will finish");
    recipe.apply(&format!("{}---\n{}", crd(""), widget("a", "")));
    recipe.patch("widgets/a", "metadata: {finalizers: [$GROUP/cleanup, $GROUP/other]}");
    let finalizers = || recipe.get("widgets/a")["metadata"]["finalizers"].clone();
    recipe.up_and_down_past_a_slow_pod(|| items(&finalizers()).len() == 2);
    assert_eq!(finalizers(), json!([recipe.fill("$GROUP/other")]));
}

#[test]
#[ignore = "needs the test cluster"]
fn leftovers() {
    let recipe = Recipe::new("Delete what the application made");
    let lease = "/apis/coordination.k8s.io/v1/namespaces/$NS/leases/leader";
    recipe.kubectl("apply -f -", "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}}").ok();
    for name in ["made", "other"] {
        put_secret(&recipe, name, &[("a", "b")]);
    }
    recipe.patch("secrets/made", "metadata: {labels: {$GROUP/made-by: $NS}}");
    recipe.up_and_down_past_a_slow_pod(|| recipe.has(lease) && recipe.has("secrets/made"));
    assert_eq!([lease, "secrets/made", "secrets/other"].map(|it| recipe.has(it)), [false, false, true]);
    for kind in ["roles", "serviceaccounts", "configmaps", "jobs"] {
        let left = recipe.get(kind);
        assert!(!items(&left["items"]).iter().any(|it| text(&it["metadata"]["name"]).contains("hookwright")), "{left}");
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_cas_key() {
    let recipe = Recipe::new("Remove the CA's key");
    recipe.up_and_down_past_a_slow_pod(|| recipe.has("secrets/$NS-tls-ca"));
    assert!(!recipe.has("secrets/$NS-tls-ca") && !recipe.has("secrets/$NS-tls"));
}

#[test]
#[ignore = "needs the test cluster"]
fn a_fernet_key_is_32_bytes_in_padded_url_safe_base64() {
    let recipe = Recipe::new("A Fernet key");
    recipe.up();
    let key = recipe.secret("$NS-fernet", "key");
    let is_url_safe = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
    assert!(key.len() == 44 && key.strip_suffix('=').unwrap().chars().all(is_url_safe));
}

#[test]
#[ignore = "needs the test cluster"]
fn finalizers_are_removed_although_the_conversion_webhook_is_gone() {
    let recipe = Recipe::new("Remove finalizers when the conversion webhook is gone");
    recipe.apply(&format!("{}---\n{}", crd(""), widget("a", "")));
    recipe.patch("widgets/a", "metadata: {finalizers: [$GROUP/cleanup]}");
    recipe.up();
    let mut versions = recipe.get(CRD)["spec"]["versions"].clone();
    let mut newer = versions[0].clone();
    (newer["name"], versions[0]["storage"]) = (json!("v2"), json!(false));
    let webhook = format!("{{conversionReviewVersions: [v1], clientConfig: {{{NOWHERE}}}}}");
    recipe.patch(
        CRD,
        &format!(
            "spec: {{versions: [{}, {newer}], conversion: {{strategy: Webhook, webhook: {webhook}}}}}",
            versions[0]
        ),
    );
    let finalizers = || recipe.kubectl("get widgets.v2.$GROUP a -o jsonpath={.metadata.finalizers}", "");
    eventually("the Widget cannot be read", || finalizers().all().contains("conversion webhook"));
    recipe.uninstall().ok();
    assert_eq!(finalizers().ok().stdout, "");
}
