//! The real decisions and real certificates, through a series of releases whose plans differ.
//!
//! One webhook calls one server. A release may move either, may be killed, and may stop after `pre`, as one does
//! that is rolled back. [`super::simulation`] has the runs that race each other.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use proptest::{
    prelude::*,
    test_runner::{Config, TestCaseResult, TestError, TestRunner},
};
use serde_json::json;

use super::{EPOCH, SERVER_LAG, WATCH_LAG, in_use, secret, webhook_configuration};
use crate::{
    failure::Result,
    k8s::{Fields, Object, ObjectRef, decode_bytes},
    pki::{AltName, Bundle, Cert, Profile, Usage, issue, later, verify},
    plan::{Certificate, tests::parse},
    steps::certificates::{
        observed::{AllowedChanges, DueTargets, Observed, Times},
        rotation::decide,
        stored::{StoredSecret, cas_with_keys},
    },
};

/// A rule that the simulation is to do without.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Without {
    Nothing,
    PreOnlyAdding,
    Settling,
    Grace,
    Restarts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Server {
    /// It follows its mounted Secret, late.
    Reloads,
    /// It reads its Secret only at start.
    Restarts,
    /// It reloads, and another program issues its certificate under the plan's CA.
    External,
}

/// What a release is free to change. Each number picks a name.
#[derive(Clone, Copy, Debug, Default)]
struct Values {
    service: u8,
    target: u8,
    issuer: u8,
    secret: u8,
    keys: u8,
    ca_keys: u8,
    namespace: u8,
    rotation: u8,
}

#[derive(Clone, Debug)]
enum Event {
    /// Changes these values. The hooks are killed after so many writes.
    Release {
        edits: Vec<u8>,
        is_applied: bool,
        writes: usize,
    },
    /// A release that leaves out a CA's `isCA`.
    Mistake,
    Pass {
        seconds: u64,
    },
    /// The server's pods are replaced if that was asked for, or the other program renews its certificate.
    CatchUp,
}

impl Values {
    fn edit(&mut self, which: u8) {
        match which {
            0 => self.service ^= 1,
            1 => self.target ^= 1,
            2 => self.issuer = (self.issuer + 1) % 3,
            3 => self.secret ^= 1,
            4 => self.keys ^= 1,
            5 => self.ca_keys ^= 1,
            6 => self.namespace ^= 1,
            _ => self.rotation += 1,
        }
    }

    fn host(self) -> AltName {
        AltName::Dns(format!("s{}.n{}.svc", self.service, self.namespace))
    }

    /// The served leaf comes last.
    fn plan(self, server: Server, without: Without) -> Vec<Certificate> {
        let Self { service, target, secret, namespace, rotation, .. } = self;
        let keys = |which| if which == 0 { "keys: {}" } else { "keys: {cert: cert, key: key}" };
        let place = format!("namespace: n{namespace}{}", if without == Without::Grace { ", grace: 0s" } else { "" });
        let own = format!("{place}{}", if without == Without::Settling { ", settle: 0s" } else { "" });
        let root =
            |name| format!("{{secret: {name}, isCA: true, rotation: r{rotation}, {}, {own}}}", keys(self.ca_keys));
        let (cas, issuer) = match self.issuer {
            0 => (root("one"), "one"),
            1 => (root("two"), "two"),
            _ => (format!("{}, {{secret: mid, isCA: true, issuer: one, {own}}}", root("one")), "mid"),
        };
        let role = match server {
            Server::External => format!("external: true, {place}"),
            Server::Restarts if without != Without::Restarts => format!("restart: [deployment/server], {own}"),
            _ => own.clone(),
        };
        let leaf = format!("secret: tls{secret}, issuer: {issuer}, service: s{service}, {}", keys(self.keys));
        let inject = format!("inject: [validatingwebhookconfiguration/t{target}]");
        parse(&format!("certificates: [{cas}, {{{leaf}, {inject}, {role}}}]")).unwrap().certificates
    }
}

struct World {
    server: Server,
    without: Without,
    objects: BTreeMap<ObjectRef, Object>,
    now: Timestamp,
    inventory: Option<ObjectRef>,
    /// The release that is live, and its plan.
    values: Values,
    plan: Vec<Certificate>,
    /// Each chain that the server has loaded and each bundle that its caller has had, and since when.
    leaves: Vec<(Timestamp, Vec<Cert>)>,
    bundles: Vec<(Timestamp, Bundle)>,
    was_trusted: bool,
    /// For each Secret, how many roots' keys it has given up.
    rotated: BTreeMap<ObjectRef, u8>,
}

impl World {
    fn leaf(&self) -> &Certificate {
        self.plan.last().unwrap()
    }

    fn store(&mut self, at: &ObjectRef, mut object: Object, manager: &str) -> TestCaseResult {
        *object.0.at(&["metadata", "managedFields"]) = json!([{"manager": manager, "time": self.now}]);
        if *at == self.leaf().inject[0].object {
            let bundle = Bundle::from_pem(&decode_bytes(&object["webhooks"][0]["clientConfig"]["caBundle"]));
            self.bundles.push((self.now, bundle));
        }
        if self.objects.get(at).is_some_and(|old| old["spec"]["template"] != object["spec"]["template"]) {
            object.0["status"] = json!({});
        }
        self.objects.insert(at.clone(), object);
        if *at == self.leaf().secret && self.server != Server::Restarts {
            self.load();
        }
        self.check()
    }

    fn load(&mut self) {
        let secret = self.objects.get(&self.leaf().secret);
        let chain = secret.map(|it| Bundle::from_pem(&decode_bytes(&it["data"][&*self.leaf().keys.cert])).to_vec());
        self.leaves.extend(chain.filter(|it| !it.is_empty()).map(|chain| (self.now, chain)));
    }

    /// Once the caller trusts whatever the server may present, that never stops being so.
    fn check(&mut self) -> TestCaseResult {
        let verifies = |leaf: &Vec<Cert>| {
            in_use(&self.bundles, WATCH_LAG, self.now)
                .all(|roots| verify(leaf, roots, &[self.values.host()], &[Usage::ServerAuth], self.now).is_ok())
        };
        let is_trusted = !self.leaves.is_empty()
            && !self.bundles.is_empty()
            && in_use(&self.leaves, SERVER_LAG, self.now).all(verifies);
        prop_assert!(is_trusted || !self.was_trusted, "an outage at {} in {:?}", self.now, self.values);
        self.was_trusted = is_trusted;
        Ok(())
    }

    fn pass(&mut self, time: Duration) -> TestCaseResult {
        self.check()?;
        self.now = later(self.now, time);
        self.check()
    }

    /// One hook. It says whether it got to its end, or gives the refusal.
    fn run(
        &mut self,
        plan: &[Certificate],
        pass: AllowedChanges,
        rotation: u8,
        mut writes: usize,
    ) -> Result<Result<bool>, TestCaseError> {
        let inventory = self.inventory.clone();
        let (mut seen, started) = (Observed::new(plan, inventory.as_ref(), pass, DueTargets::All), self.now);
        for _ in 0..100 {
            for object in seen.read_order().into_iter().flatten() {
                seen.record_object(&object, self.objects.get(&object), self.now);
            }
            let round = match decide(&seen, Times { started, now: self.now }) {
                Ok(round) if round.changes.is_empty() && round.settling.is_empty() => return Ok(Ok(true)),
                Ok(round) => round,
                Err(refusal) => return Ok(Err(refusal)),
            };
            if round.changes.is_empty() {
                self.pass(Duration::from_secs(3))?;
            }
            let prepared: Vec<_> = round.changes.into_iter().map(|it| it.prepare(&seen, self.now).unwrap()).collect();
            for (at, write, _) in prepared {
                let Some(left) = writes.checked_sub(1) else { return Ok(Ok(false)) };
                writes = left;
                let written = write.estimate(&at, self.objects.get(&at));
                self.check_keys(&at, &written, rotation)?;
                self.store(&at, written, &write.manager)?;
                seen.record_own_write(&at, self.objects.get(&at), self.now);
            }
        }
        Err(TestCaseError::fail("a run does not end"))
    }

    /// Each new `rotation` value may cost one root's key, and nothing else may.
    fn check_keys(&mut self, at: &ObjectRef, written: &Object, rotation: u8) -> TestCaseResult {
        let (before, after) =
            (self.objects.get(at).map(|it| cas_with_keys(it)).unwrap_or_default(), cas_with_keys(written));
        if before.iter().any(|ca| ca.is_self_signed() && !after.contains(ca)) {
            let lost = self.rotated.entry(at.clone()).or_default();
            *lost += 1;
            prop_assert!(*lost <= rotation, "{at} lost a CA's key");
        }
        Ok(())
    }

    /// What Helm does between the hooks.
    fn apply(&mut self, values: Values) -> TestCaseResult {
        self.pass(WATCH_LAG * 2)?;
        let old = std::mem::replace(&mut self.values, values);
        let old_leaf = std::mem::replace(&mut self.plan, values.plan(self.server, self.without)).pop().unwrap();
        if old.target != values.target {
            self.objects.remove(&old_leaf.inject[0].object);
        }
        if (old.target, old.host()) != (values.target, values.host()) || self.leaves.is_empty() {
            // Another caller or another server, so nothing is yet to be lost.
            (self.leaves, self.was_trusted) = (Vec::new(), false);
        }
        let target = self.leaf().inject[0].object.clone();
        if !self.objects.contains_key(&target) {
            self.bundles.clear();
            self.store(&target, Object(webhook_configuration()), "helm")?;
        }
        let mount = |it: Values| (it.namespace, it.secret, it.keys);
        if self.server == Server::External && (self.leaves.is_empty() || mount(old) != mount(values)) {
            self.catch_up()?;
        }
        if self.leaves.is_empty() || mount(old) != mount(values) {
            self.load();
        }
        for workload in self.leaf().managed().into_iter().flat_map(|it| it.restart.clone()).collect::<Vec<_>>() {
            self.objects.entry(workload).or_insert_with(|| Object(json!({"spec": {"replicas": 1}})));
        }
        self.check()
    }

    fn is_under_its_issuer(&self) -> bool {
        let issuer = &self.plan[self.leaf().issuer().unwrap()];
        let signer = StoredSecret::read(self.objects.get(&issuer.secret).cloned(), &issuer.keys).pair.unwrap();
        self.leaves.last().unwrap().1[0].is_issued_by(&signer.cert)
    }

    fn catch_up(&mut self) -> TestCaseResult {
        let leaf = self.leaf().clone();
        if self.server == Server::External {
            let issuer = &self.plan[leaf.issuer().unwrap()];
            let issuer = StoredSecret::read(self.objects.get(&issuer.secret).cloned(), &issuer.keys);
            let signer = issuer.pair.as_ref().unwrap();
            let made = secret(&issue(&leaf.profile, "tls", Some(signer), self.now).unwrap(), signer);
            let root = Bundle::from_iter(issuer.anchor().cloned()).to_pem();
            let (cert, key) = (&made["data"]["tls.crt"], &made["data"]["tls.key"]);
            let data = json!({"ca.crt": crate::k8s::encode_bytes(root), &*leaf.keys.cert: cert, &*leaf.keys.key: key});
            return self.store(&leaf.secret, Object(json!({"data": data})), "cert-manager");
        }
        for workload in &leaf.managed().unwrap().restart {
            let status = &mut self.objects.get_mut(workload).unwrap().0["status"];
            if status["replicas"].is_null() {
                *status = json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
                self.load();
            }
        }
        self.check()
    }

    fn release(&mut self, values: Values, is_applied: bool, writes: usize) -> TestCaseResult {
        let plan = values.plan(self.server, self.without);
        let pre = if self.without == Without::PreOnlyAdding { AllowedChanges::Post } else { AllowedChanges::Pre };
        self.run(&plan, AllowedChanges::Repair, values.rotation, writes)?.unwrap();
        if self.run(&plan, pre, values.rotation, writes)?.unwrap() && is_applied {
            self.apply(values)?;
            self.run(&plan, AllowedChanges::Post, values.rotation, writes)?.unwrap();
        }
        Ok(())
    }
}

fn simulate(server: Server, is_foreign: bool, events: &[Event], without: Without) -> TestCaseResult {
    let values = Values::default();
    let mut world = World {
        server,
        without,
        objects: BTreeMap::new(),
        now: EPOCH,
        inventory: parse("{name: release, prune: true, certificates: [{secret: a, isCA: true}]}").unwrap().inventory,
        values,
        plan: values.plan(server, without),
        leaves: Vec::new(),
        bundles: Vec::new(),
        was_trusted: false,
        rotated: BTreeMap::new(),
    };
    if is_foreign {
        // The user's own root, in the last third of its life.
        let born = EPOCH - Duration::from_hours(8 * 365 * 24);
        let root = issue(&Profile { is_ca: true, ..Profile::default() }, "theirs", None, born).unwrap();
        let mut theirs = secret(&root, &root);
        *theirs.at(&["metadata", "annotations", "hookwright/state"]) = r#"{"rotations": ["r0"]}"#.into();
        world.objects.insert(world.plan[0].secret.clone(), Object(theirs));
    }
    world.release(values, true, usize::MAX)?;
    world.catch_up()?;
    world.pass(SERVER_LAG * 2)?;
    prop_assert!(world.was_trusted);

    let mut rotation = 0;
    for event in events {
        match event {
            Event::Release { edits, is_applied, writes } => {
                let mut values = Values { rotation, ..world.values };
                for which in edits {
                    values.edit(*which);
                }
                // Other keys for the user's own root would rightly be refused.
                values.ca_keys *= u8::from(!is_foreign);
                rotation = values.rotation;
                world.release(values, *is_applied, *writes)?;
            }
            Event::Mistake => {
                let ca = &world.plan[0].secret;
                let plan = format!(
                    "certificates: [{{secret: {}, namespace: n{}, service: x}}]",
                    ca.name, world.values.namespace
                );
                prop_assert!(
                    world.run(&parse(&plan).unwrap().certificates, AllowedChanges::Post, 0, usize::MAX)?.is_err()
                );
            }
            Event::Pass { seconds } => world.pass(Duration::from_secs(*seconds))?,
            Event::CatchUp => world.catch_up()?,
        }
    }

    // Left alone, it ends trusted, and on one CA.
    for _ in 0..4 {
        world.release(Values { rotation, ..world.values }, true, usize::MAX)?;
        if server != Server::External || world.bundles.last().unwrap().1.len() > 1 && !world.is_under_its_issuer() {
            world.catch_up()?;
        }
        world.pass(Duration::from_hours(2))?;
    }
    prop_assert!(world.was_trusted);
    prop_assert_eq!(world.bundles.last().unwrap().1.len(), 1);
    Ok(())
}

fn outcome(without: Without) -> Result<(), String> {
    let writes = prop_oneof![4 => Just(usize::MAX), 1 => 0..6_usize];
    let release = (prop::collection::vec(0..9_u8, 0..3), prop::bool::weighted(0.7), writes);
    let event = prop_oneof![
        8 => release.prop_map(|(edits, is_applied, writes)| Event::Release { edits, is_applied, writes }),
        1 => Just(Event::Mistake),
        4 => prop_oneof![Just(10), Just(3_700)].prop_map(|seconds| Event::Pass { seconds }),
        2 => Just(Event::CatchUp),
    ];
    let server = prop_oneof![Just(Server::Reloads), Just(Server::Restarts), Just(Server::External)];
    let max_shrink_iters = if without == Without::Nothing { 400 } else { 0 };
    TestRunner::new(Config { max_shrink_iters, ..crate::seeded(150) })
        .run(&(server, any::<bool>(), prop::collection::vec(event, 4..14)), |(server, is_foreign, events)| {
            simulate(server, is_foreign, &events, without)
        })
        .map_err(|error: TestError<_>| error.to_string())
}

#[test]
fn no_change_of_plan_makes_a_served_leaf_untrusted_or_loses_a_key() {
    outcome(Without::Nothing).unwrap_or_else(|found| panic!("{found}"));
}

#[test]
fn there_is_an_outage_when_any_one_rule_is_taken_out() {
    for without in [Without::PreOnlyAdding, Without::Settling, Without::Grace, Without::Restarts] {
        let found = outcome(without).expect_err(&format!("{without:?} is not needed"));
        assert!(found.contains("an outage"), "{without:?}: {found}");
    }
}
