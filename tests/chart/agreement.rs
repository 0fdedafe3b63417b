//! The chart and the binary, given the same generated plans, grant the same rules or both refuse.

use std::collections::BTreeMap;

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::support::{
    Value, Workspace, documents,
    helm::{self, CHARTS, Helm, Job},
    json,
};

const PLANS: usize = 150;

struct Generator {
    random: TestRng,
    count: usize,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())].clone()
    }

    /// One of the YAML values, in which `#` stands for a number that is used nowhere else.
    fn one_of(&mut self, choices: &[&str]) -> Value {
        self.count += 1;
        serde_saphyr::from_str(&self.pick(choices).replace('#', &self.count.to_string())).unwrap()
    }

    fn some(&mut self, most: usize, make: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.random.random_range(0..=most)).map(|_| make(self)).collect()
    }

    fn namespace(&mut self) -> Value {
        self.one_of(&["null", "null", "''", "other", "made", "staged"])
    }

    fn target(&mut self, choices: &[&str]) -> Value {
        let mut target = self.one_of(choices);
        if self.pick(&[true, false]) {
            target = if target.is_string() { json!({"target": target}) } else { target };
            // An empty namespace is an error in the target of a stage.
            if let Some(namespace) = self.namespace().as_str().filter(|it| !it.is_empty()) {
                target["namespace"] = namespace.into();
            }
        }
        target
    }

    fn certificate(&mut self) -> Value {
        let mut certificate = self.one_of(&[
            "{secret: s#, service: a}",
            "{secret: s#, isCA: true, rotation: 2027, usages: [digital signature]}",
            "{secret: s#, isCA: true, issuer: root}",
            "{secret: s#, service: a, issuer: theirs#, create: true}",
            "{secret: s#, service: a, create: false, privateKey: {encoding: PKCS1}}",
            "{secret: s#, external: true, issuer: '', keys: {}}",
            "{secret: 'no', service: a, duration: 90d}",
            "{secret: no-ca, external: true}",
        ]);
        certificate["namespace"] = self.namespace();
        let bundles = [
            "validatingwebhookconfiguration/t#",
            "MutatingWebhookConfigurations/t#",
            "crd/t#.a.b",
            "apiservice/t#",
            "cm/t#",
            "{target: configmaps.v1./t#, key: k, deferred: true}",
        ];
        certificate["inject"] = self.some(2, |it| it.target(&bundles));
        certificate["restart"] =
            self.some(1, |it| it.target(&["deploy/t#", "statefulsets.apps/t#", "daemonset.v1.apps/t#"]));
        certificate
    }

    fn stage(&mut self) -> Value {
        let waits = [
            "svc/w#",
            "{target: service/w#, for: exists}",
            "{target: services/w#, condition: Ready}",
            "{target: secret/w#, keys: [a]}",
            "clusterspiffeid/w#",
            "cert/w#",
            "role.a.example/w#",
            "rl/w#",
            "'tcp://db:5432'",
            "{target: 'https://example.com', insecure: true}",
            "{target: pod, selector: app=w#, for: absent}",
            "{target: deploy, all: true}",
            "{target: job/w#, for: absent}",
            "{target: cm/w#, where: {field: .data.a, equals: b}}",
            "'https://example.com/#'",
            "{target: 'https://example.com', caSecret: w#}",
            "validatingwebhookconfiguration/w#",
            "validatingwebhookconfiguration/spire-w#",
            "validatingwebhookconfiguration/w#-spire-controller-manager-webhook",
            "{target: mutatingwebhookconfiguration/w#, probe: spire}",
            "{target: mutatingwebhookconfiguration/w#, for: exists}",
            "{target: mutatingwebhookconfiguration/w#, probe: {apiVersion: v1, kind: Pod, metadata: {namespace: other}}}",
        ];
        let mut stage = self.one_of(&[
            "{}",
            "{}",
            "{phase: post, giveUpAfter: 1m}",
            "{phase: pre}",
            "{phase: cleanup}",
            "{phase: postCleanup}",
        ]);
        stage["wait"] = self.some(3, |it| it.target(&waits));
        if stage["phase"].as_str().is_none_or(|phase| phase == "post") {
            stage["apply"] = self.some(3, Self::manifest);
        }
        stage["refuse"] = self.some(1, Self::selection);
        let label = json!({"metadata": {"labels": {"a": "b"}}});
        let consent = self.pick(&[("withData", json!(true)), ("cascade", json!("orphan")), ("withData", json!(false))]);
        if consent == ("withData", json!(true)) && stage["phase"].is_null() {
            stage["phase"] = "post".into();
        }
        for (verb, (key, value)) in [("patch", ("merge", label)), ("delete", consent)] {
            stage[verb] = self.some(1, Self::selection);
            stage[verb].as_array_mut().unwrap().iter_mut().for_each(|entry| entry[key] = value.clone());
        }
        stage
    }

    fn selection(&mut self) -> Value {
        self.target(&[
            "{target: sts/x#, where: [{field: .spec.replicas, not: 0}]}",
            "{target: ns/x#}",
            "{target: namespaces./x#}",
            "{target: flowschema/x#}",
            "{target: vac, all: true}",
            "{target: rl, all: true}",
            "{target: crd/x#.a.b}",
            "{target: pvc, selector: 'app in (a, b),!c'}",
            "{target: clusterspiffeids, all: true}",
            "{target: secrets, all: true, namespace: '*'}",
            "{target: cm/x#, namespace: '*'}",
        ])
    }

    fn secret(&mut self) -> Value {
        let mut secret = self.one_of(&[
            "{secret: r#, keys: {a: {random: 8, as: hex}}}",
            "{secret: r#, restart: [deploy/t#], keys: {a: {random: 8, given: g#}, b: {given: ''}, c: {bcrypt: theirs#/a}, d: {text: ''}}}",
            "{secret: r#, restart: [sts/t#], secretTemplate: {labels: {a: b}}, keys: {a: {text: '${root/a}${b}', with: {b: {bcrypt: theirs#/a}}}}}",
            "{secret: r#, keys: {a: {uuid: {}}}}",
            "{secret: r#, type: a/b, keys: {a: {privateKey: {algorithm: Ed25519}}, b: {publicKey: a}}}",
            "{secret: r#, keys: {a: {text: '${theirs#/a|base64} $${b/c}'}}}",
        ]);
        secret["namespace"] = self.namespace();
        secret
    }

    fn manifest(&mut self) -> Value {
        let mut manifest = self.one_of(&[
            "{apiVersion: v1, kind: ConfigMap, data: {a: '4821e903'}}",
            "{apiVersion: v1, kind: Secret, stringData: {a: b}}",
            "{apiVersion: v1, kind: PersistentVolumeClaim}",
            "{apiVersion: a.example/v1, kind: Role}",
            "{apiVersion: a.example/v1, kind: Namespace}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role}",
            "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, spec: {paramKind: {apiVersion: v1, kind: ConfigMap}}}",
            "{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicy, spec: {paramKind: {apiVersion: a.example/v1, kind: Namespace}}}",
            "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: other, paramRef: {name: p#}}}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: r#}}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: r#}}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: 'system:r#'}}",
        ]);
        manifest["metadata"] = json!({"name": self.one_of(&["m#", "other"]), "namespace": self.namespace()});
        if self.pick(&[true, false, false]) { json!({"kind": "List", "items": [manifest]}) } else { manifest }
    }

    fn plan(&mut self) -> Value {
        let mut plan =
            self.one_of(&["{}", "{name: a}", "{name: a, prune: true}", "{name: a, prune: true, version: 1}"]);
        plan["namespace"] = self.namespace();
        plan["createNamespaces"] = self.one_of(&["null", "[made]", "[{name: made, labels: {a: b}}, '', second]"]);
        plan["crds"] = self.one_of(&["''", "{embedded: true}", "{embedded: true, migrate: true}"]);
        plan["certificates"] = self.some(3, Self::certificate);
        plan["secrets"] = self.some(1, Self::secret);
        plan["stages"] = self.some(2, Self::stage);
        let root = json!({"secret": "root", "isCA": true, "namespace": self.namespace()});
        plan["certificates"].as_array_mut().unwrap().extend(self.pick(&[Some(root), None]));
        // Custom kinds with the names of built-in ones.
        let mut first = vec![definition("Role", "Namespaced"), definition("Namespace", "Cluster")];
        first.extend(
            self.pick(&[Some(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "staged"}})), None]),
        );
        if plan["stages"] != json!([]) {
            plan["stages"].as_array_mut().unwrap().insert(0, json!({"apply": first}));
        }
        plan
    }

    /// Spoils one place in the plan, outside its manifests' bodies.
    fn spoil(&mut self, plan: &mut Value) {
        let mut places = Vec::new();
        list_places(plan, "", &mut places);
        let value = plan.pointer_mut(&self.pick(&places)).unwrap();
        match value {
            Value::Object(map) if self.pick(&[true, false]) => {
                drop(map.insert("misspelt".into(), self.one_of(&["a", "null"])));
            }
            _ => {
                *value = self.one_of(&[
                    "''",
                    "7",
                    "true",
                    "[[a]]",
                    "{a: b}",
                    "'Not A Name'",
                    "secret/",
                    "/a",
                    "gizmo/a",
                    "pod/a",
                    "a/b/c",
                ]);
            }
        }
    }
}

fn definition(kind: &str, scope: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.a.example")},
        "spec": {"group": "a.example", "scope": scope, "names": {"kind": kind, "plural": plural, "shortNames": [format!("{plural:.1}l")]},
                 "versions": [{"name": "v1", "served": true, "storage": true}]},
    })
}

fn list_places(value: &Value, pointer: &str, places: &mut Vec<String>) {
    places.extend(Some(pointer.to_owned()).filter(|it| !it.is_empty()));
    if value.get("kind").is_some() {
        places.extend(
            value
                .pointer("/metadata/name")
                .filter(|_| value["spec"].is_null())
                .map(|_| format!("{pointer}/metadata/name")),
        );
        return;
    }
    for (key, item) in value.as_object().into_iter().flatten() {
        list_places(item, &format!("{pointer}/{key}"), places);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        list_places(item, &format!("{pointer}/{index}"), places);
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    SameRules,
    BothRefuse,
    /// The chart renders the plan, and the first Job of the install refuses it before any write.
    TheJobRefuses,
}

/// With `is_value`, the plan is the chart's own value, which Helm also holds against the schema.
fn compare(helm: Helm, seed: u8, is_value: bool) {
    let workspace = Workspace::new(&format!("agreement-{seed}"));
    helm::parent(
        &workspace,
        "parent",
        &[(
            "templates/plan.yaml",
            r#"{{ include "hookwright.render" (dict "context" .Subcharts.hookwright "plan" .Values.plan) }}"#,
        )],
    );
    let mut generator = Generator { random: TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), count: 0 };
    let mut tally = BTreeMap::<_, usize>::new();
    for number in 0..PLANS {
        let mut plan = generator.plan();
        if number % 2 == 1 {
            generator.spoil(&mut plan);
        }
        let has_hooks = generator.pick(&[true, true, true, false]);
        let mut jobs = json!({"renew": {"enabled": has_hooks}, "postCleanup": {"enabled": has_hooks}});
        jobs["cleanup"] = json!({"enabled": has_hooks && plan["name"] == "a"});
        let (chart, values) = if is_value {
            (format!("{CHARTS}/hookwright"), json!({"plan": plan, "hooks": has_hooks, "jobs": jobs}))
        } else {
            ("parent".into(), json!({"plan": plan, "hookwright": {"hooks": has_hooks, "jobs": jobs}}))
        };
        workspace.file("values.yaml", &values.to_string());
        let rendered = helm.run(&workspace, &format!("template app {chart} -f values.yaml"));
        let printed = workspace.hookwright("rbac --service-account $NS/x", &plan.to_string());
        let account = format!("{plan}\n{}\n{:.600}", printed.stderr, rendered.stderr);
        assert!(!rendered.stderr.contains("executing \""), "a Go template trace: {account}");

        let manifests = documents(&rendered.stdout);
        let agreement = match (printed.code, Job::all(&manifests).first()) {
            (Some(0), _) => {
                assert_eq!(rendered.code, Some(0), "only the chart refuses {account}");
                assert!(!helm::assert_least_rights(&workspace, &manifests, "").is_empty(), "no Job for {account}");
                Agreement::SameRules
            }
            (Some(2), None) if rendered.code != Some(0) || printed.stderr.contains("the plan is empty") => {
                Agreement::BothRefuse
            }
            // Without hooks, no Job ever runs an uninstall stage.
            (Some(2), None) if !has_hooks && plan.to_string().to_lowercase().contains("cleanup") => continue,
            (Some(2), Some(_)) => {
                let jobs = Job::all(&manifests);
                let mut in_order = ["validate", "pre", "all", "post"].iter();
                let first = in_order.find_map(|phase| jobs.iter().find(|job| job.phase() == *phase));
                let first = first.unwrap_or_else(|| panic!("no Job sees the plan at install: {account}"));
                workspace.hookwright("validate", &first.mount(&workspace)).exits(2);
                Agreement::TheJobRefuses
            }
            _ => panic!("the release would succeed with no Job: {account}"),
        };
        *tally.entry(agreement).or_default() += 1;
    }
    eprintln!("{tally:?}");
    assert!(tally[&Agreement::SameRules] > PLANS / 3 && tally[&Agreement::BothRefuse] > PLANS / 5, "{tally:?}");
}

#[test]
fn for_a_rendered_chart_rbac_prints_each_rule_of_its_job_and_lists_what_an_upgrade_may_add() {
    let workspace = Workspace::new("chart-rules");
    workspace
        .file("values.yaml", "plan: {name: app, prune: true, secrets: [{secret: db, keys: {password: {random: 16}}}]}");
    let rendered = Helm::V4.run(&workspace, &format!("template app {CHARTS}/hookwright -f values.yaml")).ok().stdout;
    let manifests = documents(&rendered);
    let print = |flags: &str| workspace.hookwright(&format!("rbac --service-account $NS/x {flags}"), &rendered).ok();
    for job in Job::all(&manifests).iter().filter(|job| !job.is_rollback()) {
        let printed = documents(&print(&format!("--phase {}", job.phase())).stdout);
        let own: std::collections::BTreeSet<_> =
            job.grants().into_iter().filter(|it| !helm::is_for_the_charts_jobs(it)).collect();
        assert_eq!(own, helm::grants(&printed, |_| true), "{}", job.name);
    }
    let deletes = "get, delete on any kind: each listed object";
    print("--phase post").says("get on secrets: Helm's record of this revision").says(deletes).never_says("caBundle");
    print("--phase post --rollback").never_says(deletes);
    print("--phase pre").never_says(deletes);
}

#[test]
fn on_plans_that_are_values() {
    compare(Helm::V3, 1, true);
}

#[test]
fn on_plans_that_a_parent_chart_builds() {
    compare(Helm::V4, 2, false);
}
