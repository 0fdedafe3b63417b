//! Each Job has the rights that it uses, and no others, and a hook's end with it.

use std::collections::BTreeSet;

use crate::support::{
    Value, World, api, documents, eventually,
    fixtures::{
        Foreign, RESTRICTED, TLS_KEYS, config_map, configuration, crd, crd_of, idle_pod, put_secret, version, widget,
        workload,
    },
    helm::{self, CHARTS, Grant, Helm, Job},
    items, json, text,
    webhook::Webhook,
};

const GUARDS_READS: [[&str; 2]; 3] = [["statefulsets", "get"], ["services", "get"], ["endpointslices", "list"]];

/// One phase, run under exactly the roles that `rbac` prints, with a record of which grants its requests used.
struct Audit<'a> {
    world: &'a World,
    phase: &'a str,
    unused: BTreeSet<Grant>,
    granted: BTreeSet<Grant>,
}

impl<'a> Audit<'a> {
    fn new(world: &'a World, phase: &'a str, plan: &str) -> Self {
        world.act_as(None);
        let printed = world.hookwright(&format!("rbac --service-account $NS/any --phase {phase}"), plan).ok();
        let granted = helm::grants(&documents(&printed.stdout), |_| true);
        world.act_with_least_rights(phase, plan);
        // New roles take a moment to count, and a refusal in that moment would look like a missing right.
        for [namespace, group, resource, name, verb] in granted.iter().filter(|it| !it[2].contains('/')) {
            let attributes =
                json!({"namespace": namespace, "group": group, "resource": resource, "name": name, "verb": verb});
            eventually("the roles count", || is_allowed(world, &format!("least-{phase}").to_lowercase(), &attributes));
        }
        Self { world, phase, unused: granted.clone(), granted }
    }

    #[track_caller]
    fn run(&mut self, flags: &str, plan: &str) {
        let command = if ["pre", "post", "postCleanup"].contains(&self.phase) {
            format!("run --phase {}", self.phase)
        } else {
            self.phase.into()
        };
        self.world.requests();
        self.world.hookwright(&format!("{command} {flags}"), plan).ok();
        for event in self.world.requests().iter().filter(|it| it["objectRef"].is_object()) {
            let (object, code) = (&event["objectRef"], &event["responseStatus"]["code"]);
            let resource = [&object["resource"], &object["subresource"]].map(text).join("/");
            // An apply that makes its object is authorised as a create too. So is a probe that reaches its webhook.
            let creates = *code == 201 || object["name"] == "hookwright-probe";
            // The log gives a namespace as being in itself.
            let namespace = if object["resource"] == "namespaces" { "" } else { text(&object["namespace"]) };
            for verb in [text(&event["verb"])].into_iter().chain(creates.then_some("create")) {
                let request =
                    [namespace, text(&object["apiGroup"]), resource.trim_end_matches('/'), text(&object["name"]), verb];
                let allows = |grant: &Grant| {
                    (0..5).all(|it| grant[it] == request[it] || [0, 3].contains(&it) && grant[it].is_empty())
                };
                assert!(self.granted.iter().any(allows), "{request:?} is outside the footprint of {}", self.phase);
                self.unused.retain(|grant| !allows(grant));
            }
        }
    }

    /// The audit log does not show `bind` and `escalate`. They have a test of their own, as has the record of a run.
    /// So have the reads that only a chain of owners or an old CA calls for, in `alone::data_guard` and `servers`.
    #[track_caller]
    fn assert_all_used(self) {
        let unused: Vec<_> = self
            .unused
            .iter()
            .filter(|it| !["bind", "escalate"].contains(&&*it[4]))
            .filter(|it| it[2] != "events" || it[4] == "list")
            .filter(|it| !(it[3].is_empty() && GUARDS_READS.contains(&[&*it[2], &*it[4]])))
            .collect();
        assert!(!self.granted.is_empty() && unused.is_empty(), "{} never used {unused:?}", self.phase);
        self.world.act_as(None);
    }
}

fn is_allowed(world: &World, account: &str, attributes: &Value) -> bool {
    let user = world.fill(&format!("system:serviceaccount:$NS:{account}"));
    let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    api::must("POST", path, api::JSON, &review)["status"]["allowed"] == true
}

#[test]
#[ignore = "needs the test cluster"]
fn certificates_use_every_right_that_each_phase_is_given() {
    let plan = "
certificates:
  - {secret: tls, service: a, ipAddresses: [127.0.0.1], inject: [validatingwebhookconfiguration/$NS, configmap/roots], restart: [deployment/$NS]}
  - {secret: rendered, service: a, create: false, issuer: theirs}
  - {secret: external, external: true}";
    for phase in ["pre", "post", "renew"] {
        let world = World::new(&format!("rights-{phase}"));
        world
            .hookwright(
                "run",
                "certificates: [{secret: theirs, isCA: true}, {secret: external, service: a, issuer: theirs}]",
            )
            .ok();
        world.patch(
            "secrets/theirs",
            "metadata: {annotations: {meta.helm.sh/release-name: a, helm.sh/resource-policy: null}}",
        );
        put_secret(&world, "rendered", &[]);
        world.apply(&configuration("Validating", "url: 'https://127.0.0.1:1'", "Ignore"));
        world.apply(&workload("Deployment", &idle_pod()));
        let mut audit = Audit::new(&world, phase, plan);
        audit.run("", plan);
        audit.assert_all_used();
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn crds_and_their_migration_use_every_right_that_they_are_given() {
    const PLAN: &str = "{createNamespaces: [$NS-new], crds: {paths: [crd.yaml], migrate: true}}";
    let world = World::new("rights-crds");
    world.file("crd.yaml", &crd("a: {type: string}, b: {type: string}, user: {type: string}"));
    let mut pre = Audit::new(&world, "pre", PLAN);
    pre.run("", PLAN);
    world.apply(&widget("a", "a: b"));
    world.file("crd.yaml", &crd("a: {type: string}, user: {type: string}"));
    pre.run("", PLAN);
    // Only a version that validates more strictly calls for a dry run of each rewrite.
    world.file("crd.yaml", &crd_of(&[version("v2", true, "a: {type: string, maxLength: 9}")], ""));
    pre.run("", PLAN);
    // An object is read by name only after a conflict, or to see what a webhook makes of its fields.
    let webhook = Webhook::listen();
    let conversion = webhook.conversion(&Foreign::new(&world, "ec", "IP:127.0.0.1"));
    world.file("crd.yaml", &crd_of(&[version("v2", true, "a: {type: string}")], &conversion));
    pre.run("", PLAN);
    pre.assert_all_used();

    let mut post = Audit::new(&world, "post", PLAN);
    post.run("", PLAN);
    post.assert_all_used();
    world.patch("customresourcedefinitions/widgets.$GROUP", "spec: {conversion: {strategy: None, webhook: null}}");
}

#[test]
#[ignore = "needs the test cluster"]
fn waits_stages_prune_and_cleanup_use_every_right_that_they_are_given() {
    let (world, webhook) = (World::new("rights-stages"), Webhook::listen());
    webhook.guard_widgets(&world);
    webhook.follow(&world, "tls", TLS_KEYS, std::time::Duration::ZERO);
    world.apply(&configuration(
        "Mutating",
        &format!("service: {{name: hook, namespace: $NS, port: {}}}", webhook.port),
        "Ignore",
    ));
    webhook.behind_service(&world, "hook");
    let inject = "inject: [validatingwebhookconfiguration/$NS, mutatingwebhookconfiguration/$NS]";
    world
        .hookwright(
            "run",
            &format!("certificates: [{{secret: tls, service: hook, ipAddresses: [127.0.0.1], {inject}}}]"),
        )
        .ok();

    let plan = |more: &str| {
        format!(
            "name: app
prune: true
stages:
  - wait:
      - service/hook
      - secret/tls
      - mutatingwebhookconfiguration/$NS
      - {{target: validatingwebhookconfiguration/$NS, probe: {{apiVersion: $GROUP/v1, kind: Widget, spec: {{owner: ''}}}}}}
    apply:
      - {{apiVersion: v1, kind: Namespace, metadata: {{name: $NS-staged}}}}
      - {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: a, namespace: $NS-staged}}}}
      - {}
      {more}",
            config_map("a")
        )
    };
    let (before, after) = (plan(&format!("- {}", config_map("b"))), plan(""));
    let mut post = Audit::new(&world, "post", &before);
    post.run("", &before);
    post.run("", &after);
    post.assert_all_used();

    let mut cleanup = Audit::new(&world, "cleanup", &after);
    cleanup.run("", &after);
    cleanup.assert_all_used();

    // `pre` writes to a stage's object only to keep it from a release.
    let moved = format!("stages: [{{apply: [{}]}}]", config_map("moved"));
    world.apply(&config_map("moved"));
    let mut pre = Audit::new(&world, "pre", &moved);
    pre.run("", &moved);
    pre.assert_all_used();
}

#[test]
#[ignore = "needs the test cluster"]
fn refusals_patches_deletes_and_secrets_use_every_right_that_they_are_given() {
    for phase in ["pre", "post", "cleanup", "postCleanup"] {
        let world = World::new(&format!("rights-verbs-{}", phase.to_lowercase()));
        world.apply(&[config_map("patched"), config_map("deleted")].join("\n---\n"));
        world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: a, labels: {set: $NS}}}");
        put_secret(&world, "theirs", &[("a", "b")]);
        let plan = format!(
            "secrets: [{{secret: own, keys: {{a: {{text: '${{theirs/a}}'}}}}}}]
stages:
  - phase: {phase}
    refuse: [deploy/absent, {{target: job, all: true}}]
    wait: [{{target: pod, selector: a=b, for: absent}}]
    patch: [{{target: cm/patched, merge: {{data: {{a: c}}}}}}]
    delete: [cm/deleted, {{target: sa, selector: set=$NS, namespace: '*'}}]"
        );
        let mut audit = Audit::new(&world, phase, &plan);
        let is_limited = |it: &Grant| !["configmaps", "secrets", "deployments"].contains(&&*it[2]) || !it[3].is_empty();
        assert!(audit.granted.iter().all(is_limited), "{:?}", audit.granted);
        audit.run("", &plan);
        audit.assert_all_used();
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn a_wait_on_a_job_uses_every_right_that_it_is_given() {
    let world = World::new("rights-job");
    let pod = format!(
        "containers: [{{name: main, image: 'localhost/hookwright:{}', args: [version], {RESTRICTED}}}]",
        env!("CARGO_PKG_VERSION")
    );
    let plan = format!(
        "stages: [{{apply: [{{apiVersion: batch/v1, kind: Job, metadata: {{name: j}},
                    spec: {{ttlSecondsAfterFinished: 0, template: {{spec: {{restartPolicy: Never, {pod}}}}}}}}}]}},
                  {{wait: [job/j]}}, {{wait: [secret/go]}}, {{wait: [job/j]}}]"
    );
    let mut audit = Audit::new(&world, "post", &plan);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the Job is made", || world.has("jobs/j"));
            eventually("the Job is gone", || !world.has("jobs/j"));
            put_secret(&world, "go", &[("a", "1")]);
        });
        audit.run("", &plan);
    });
    audit.assert_all_used();
}

#[test]
#[ignore = "needs the test cluster"]
fn a_role_and_its_binding_cannot_be_applied_without_escalate_and_bind() {
    let world = World::new("rights-roles");
    let plan = "stages: [{apply: [
        {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]},
        {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, subjects: [{kind: User, name: a}],
         roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}]}]";
    for (verb, refused) in [("escalate", "role.rbac"), ("bind", "rolebinding.rbac")] {
        let printed =
            world.hookwright(&format!("rbac --service-account $NS/no-{verb} --phase post -o json"), plan).ok();
        world.kubectl_anywhere("apply -f -", &printed.stdout.replace(&format!("\"{verb}\""), "\"watch\"")).ok();
        world.act_as(Some(&format!("no-{verb}")));
        world.hookwright("run --phase post", plan).exits(3).says(refused).says("not currently held");
    }
    world.delete("roles/a");
    let mut audit = Audit::new(&world, "post", plan);
    audit.run("", plan);
    audit.assert_all_used();
}

const WITH_EVERYTHING: &str = "
jobs: {cleanup: {enabled: true}, renew: {enabled: true}}
plan:
  name: app
  prune: true
  createNamespaces: [$NS-new]
  certificates: [{secret: ca, isCA: true, namespace: $NS-new}]
  stages:
    - apply:
        - {apiVersion: v1, kind: Secret, metadata: {name: a}}
        - {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: $NS-new}}
        - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}}";

#[test]
#[ignore = "needs the test cluster"]
fn after_a_release_only_the_cron_jobs_few_rights_stand() {
    for helm in Helm::BOTH {
        let world = World::for_helm(helm, "rights-standing");
        world.file("values.yaml", WITH_EVERYTHING);
        let chart = format!("app {CHARTS}/hookwright -f values.yaml");
        let manifests = helm.template(&world, &chart);
        let jobs = Job::all(&manifests);
        assert_eq!(jobs.iter().map(Job::account).collect::<BTreeSet<_>>().len(), 7, "each Job has its own account");

        helm.run(&world, &format!("install {chart}")).ok();
        for job in &jobs {
            for grant @ [namespace, group, resource, name, verb] in &job.grants() {
                let attributes =
                    json!({"namespace": namespace, "group": group, "resource": resource, "name": name, "verb": verb});
                let stands = job.phase() == "renew";
                eventually(&format!("{} has {grant:?}: {stands}", job.name), || {
                    is_allowed(&world, job.account(), &attributes) == stands
                });
                let is_its_record =
                    *namespace == world.namespace && (resource == "events" || name.ends_with("-last-run"));
                assert!(
                    !stands
                        || is_its_record
                        || [&**namespace, resource, name] == [&world.fill("$NS-new"), "secrets", "ca"],
                    "{grant:?}"
                );
                let finds_a_namespace =
                    job.phase() == "cleanup" && [resource, verb] == ["namespaces", "get"] && !name.is_empty();
                let may_be_wide = job.phase() == "pre" || finds_a_namespace || helm::is_for_the_charts_jobs(grant);
                assert!(may_be_wide || !namespace.is_empty(), "{} has {grant:?} in every namespace", job.name);
            }
        }
        helm.run(&world, "uninstall app").ok();
        assert!(!world.has("secrets/a") && !world.has("/api/v1/namespaces/$NS-new/secrets/a"));
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn accounts_that_a_user_has_named_or_bound_have_two_fixed_names() {
    let world = World::new("rights-named");
    world.file("values.yaml", WITH_EVERYTHING);
    for (flags, shared) in [("rbac.create=false", "app-hookwright"), ("serviceAccount.name=mine", "mine")] {
        let manifests = Helm::V4.template(&world, &format!("app {CHARTS}/hookwright -f values.yaml --set {flags}"));
        for job in Job::all(&manifests) {
            assert_eq!(
                job.account(),
                format!("{shared}{}", if ["pre", "cleanup"].contains(&job.phase()) { "-pre" } else { "" })
            );
        }
        let standing = manifests.iter().filter(|it| it["kind"] == "ServiceAccount" && !helm::is_hook(it));
        assert_eq!(standing.map(|it| text(&it["metadata"]["name"])).collect::<Vec<_>>(), [shared]);
    }
    Helm::V3
        .run(&world, &format!("install app {CHARTS}/hookwright -f values.yaml --set serviceAccount.name=mine"))
        .ok();
    Helm::V3.run(&world, "uninstall app").ok();
    assert!(!world.has("secrets/a") && !world.has("serviceaccounts/mine"));
}

#[test]
#[ignore = "needs the test cluster"]
fn without_lookup_the_last_object_of_a_kind_is_pruned_once_that_kind_is_listed_as_retired() {
    let world = World::new("rights-retired");
    world.hookwright("run", &format!("{{name: app, stages: [{{apply: [{}]}}]}}", config_map("a"))).ok();
    // Like Argo CD, `helm template` cannot look up the inventory.
    world.file("values.yaml", "{hooks: false, plan: {name: app, prune: true}}");
    let rendering =
        Helm::V4.run(&world, &format!("template app {CHARTS}/hookwright -f values.yaml --set fullnameOverride=plain"));
    world.kubectl("apply -f -", &rendering.ok().stdout).ok();
    world.kubectl("wait job --all --for condition=failed --timeout 2m", "").ok();
    world
        .kubectl("logs -l hookwright/set=plain", "")
        .ok()
        .says(&world.fill("add `$NS/configmaps` to the chart's rbac.retiredKinds"));
    assert!(world.has("configmaps/a"));
    let flags = "--set fullnameOverride=listed,rbac.retiredKinds={$NS/configmaps}";
    let rendering = Helm::V4.run(&world, &format!("template app {CHARTS}/hookwright -f values.yaml {flags}"));
    world.kubectl("delete job --all", "").ok();
    world.kubectl("apply -f -", &rendering.ok().stdout).ok();
    world.kubectl("wait job --all --for condition=complete --timeout 2m", "").ok();
    assert!(!world.has("configmaps/a"));

    let printed = world
        .hookwright("rbac --service-account $NS/a --retired-kind cm -o json", "{name: app, prune: true}")
        .ok()
        .json();
    let marks = &items(&printed["items"])[0]["metadata"]["annotations"]["hookwright/broad-rules"];
    let marks: Vec<_> = text(marks).lines().filter(|line| line.contains("on all configmaps")).collect();
    assert_eq!(marks, ["get, delete on all configmaps: what is to be pruned is no longer named by the plan"]);
}

#[test]
#[ignore = "needs the test cluster"]
fn an_image_with_other_crds_is_not_given_spires() {
    let world = World::new("rights-embedded");
    let flags = "--set plan.crds.embedded=true,rbac.embeddedCrdNames={gizmos.a.example}";
    let manifests = Helm::V4.template(&world, &format!("{CHARTS}/hookwright {flags}"));
    let mut grants = helm::grants(&manifests, |_| true);
    grants.retain(|[_, _, resource, name, _]| resource != "events" && !name.ends_with("-last-run"));
    assert!(
        grants.iter().all(|it| it[3] == "gizmos.a.example" || it[2] == "gizmos") && grants.len() == 4,
        "{grants:?}"
    );
}
