//! The real decisions and real certificates, against a cluster in memory.
//!
//! Three runs take turns one read or one write at a time, so each acts on reads of any staleness.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::json;

use super::{EPOCH, SERVER_LAG, WATCH_LAG, ca, in_use, secret, webhook_configuration};
use crate::{
    cluster::{Precondition, Write},
    k8s::{Fields, Object, ObjectRef, decode_bytes},
    pki::{Bundle, Cert, issue, later},
    plan::{Certificate, tests::parse},
    steps::certificates::{
        observed::{AllowedChanges, DueTargets, Observed, Times},
        rotation::decide,
    },
};

const DEADLINE: Duration = Duration::from_mins(4);
const ROTATIONS: usize = 4;

#[derive(Clone, Debug)]
enum Event {
    Steps {
        run: usize,
        count: usize,
    },
    Kill {
        run: usize,
    },
    Pass {
        seconds: u64,
    },
    /// Later runs get the next `rotation` value for the CA. Those under way keep theirs.
    Rotate,
    Delete {
        secret: usize,
    },
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        24 => (0..3_usize, 1..14_usize).prop_map(|(run, count)| Event::Steps { run, count }),
        2 => (0..3_usize).prop_map(|run| Event::Kill { run }),
        6 => prop_oneof![4 => 1..7_u64, 1 => Just(3_700)].prop_map(|seconds| Event::Pass { seconds }),
        2 => Just(Event::Rotate),
        1 => (0..3_usize).prop_map(|secret| Event::Delete { secret }),
    ];
    prop::collection::vec(event, 30..120)
}

/// The served leaf is the last certificate of each. Its target is on the leaf, or on the CA.
fn plan(shape: usize, rotation: usize) -> Vec<Certificate> {
    let (root, inject) =
        (format!("secret: ca, isCA: true, rotation: r{rotation}"), "inject: [validatingwebhookconfiguration/a]");
    let certificates = match shape {
        0 => format!(
            "{{{root}}}, {{secret: other, issuer: ca, service: b}}, {{secret: tls, issuer: ca, service: a, {inject}}}"
        ),
        1 => format!(
            "{{{root}}}, {{secret: mid, isCA: true, issuer: ca}}, {{secret: tls, issuer: mid, service: a, {inject}}}"
        ),
        2 => format!("{{{root}, {inject}}}, {{secret: tls, issuer: ca, service: a}}"),
        _ => format!(
            "{{secret: tls, service: a, {inject}, rotation: {}}}",
            if rotation > 0 { format!("r{rotation}") } else { "null".into() }
        ),
    };
    parse(&format!("certificates: [{certificates}]")).unwrap().certificates
}

struct Cluster {
    objects: BTreeMap<ObjectRef, Object>,
    versions: u64,
    now: Timestamp,
    leaf: ObjectRef,
    target: ObjectRef,
    /// Each value that the leaf and the target's bundle have had, and since when.
    leaves: Vec<(Timestamp, Vec<Cert>)>,
    bundles: Vec<(Timestamp, Bundle)>,
    was_trusted: bool,
}

impl Cluster {
    fn new(plan: &[Certificate], is_adopted: bool) -> Self {
        let leaf = plan.last().unwrap();
        let target = plan.iter().flat_map(|it| &it.inject).next().unwrap().object.clone();
        let (objects, leaves, bundles) = Default::default();
        let mut cluster = Self {
            objects,
            versions: 1,
            now: EPOCH,
            leaf: leaf.secret.clone(),
            target,
            leaves,
            bundles,
            was_trusted: false,
        };
        let mut configuration = webhook_configuration();
        if is_adopted {
            let old = ca("old");
            let adopted = secret(&issue(&leaf.profile, "tls", Some(&old), EPOCH).unwrap(), &old);
            configuration["webhooks"][0]["clientConfig"]["caBundle"] = adopted["data"]["ca.crt"].clone();
            cluster.store(&leaf.secret, Object(adopted));
        }
        cluster.store(&cluster.target.clone(), Object(configuration));
        cluster
    }

    fn store(&mut self, at: &ObjectRef, mut object: Object) -> Object {
        self.versions += 1;
        *object.0.at(&["metadata", "resourceVersion"]) = self.versions.to_string().into();
        let pem = |field| Bundle::from_pem(&decode_bytes(field));
        if *at == self.leaf {
            self.leaves.push((self.now, pem(&object["data"]["tls.crt"]).to_vec()));
        } else if *at == self.target {
            self.bundles.push((self.now, pem(&object["webhooks"][0]["clientConfig"]["caBundle"])));
        }
        let (listed, chain) = (pem(&object["data"]["ca.crt"]), pem(&object["data"]["tls.crt"]));
        assert_eq!(listed.anchor_of(&chain), listed.first(), "cert-manager reads only the first of {at}'s ca.crt");
        self.objects.insert(at.clone(), object.clone());
        self.assert_still_trusted();
        object
    }

    /// `None` on a conflict.
    fn write(&mut self, at: &ObjectRef, write: &Write) -> Option<Object> {
        let live = self.objects.get(at);
        let mut written = (write.precondition == Precondition::of(live)).then(|| write.estimate(at, live))?;
        *written.0.at(&["metadata", "managedFields"]) = json!([{"manager": write.manager, "time": self.now}]);
        Some(self.store(at, written))
    }

    /// Once every reader trusts every leaf that may be served, that never stops being so.
    fn assert_still_trusted(&mut self) {
        let is_trusted =
            |leaf: &Vec<Cert>| in_use(&self.bundles, WATCH_LAG, self.now).all(|it| it.anchor_of(leaf).is_some());
        let is_trusted = !self.leaves.is_empty()
            && !self.bundles.is_empty()
            && in_use(&self.leaves, SERVER_LAG, self.now).all(is_trusted);
        assert!(is_trusted || !self.was_trusted, "an outage at {}: {:?} {:?}", self.now, self.leaves, self.bundles);
        self.was_trusted = is_trusted;
    }
}

struct Run<'a> {
    seen: Observed<'a>,
    started: Timestamp,
    reads: VecDeque<ObjectRef>,
    writes: Vec<(ObjectRef, Write)>,
    is_stale: bool,
    is_done: bool,
}

impl<'a> Run<'a> {
    fn start(plan: &'a [Certificate], now: Timestamp) -> Self {
        let seen = Observed::new(plan, None, AllowedChanges::Post, DueTargets::All);
        Self { seen, started: now, reads: VecDeque::new(), writes: Vec::new(), is_stale: true, is_done: false }
    }

    /// The reconciler's loop, cut at each request.
    fn step(&mut self, cluster: &mut Cluster) {
        let now = cluster.now;
        if let Some((object, write)) = self.writes.pop() {
            match cluster.write(&object, &write) {
                Some(stored) => self.seen.record_own_write(&object, Some(&stored), now),
                None => self.is_stale = true,
            }
        } else if std::mem::take(&mut self.is_stale) {
            self.reads = self.seen.read_order().into_iter().flatten().collect();
        } else if let Some(object) = self.reads.pop_front() {
            self.seen.record_object(&object, cluster.objects.get(&object), now);
        } else {
            let round = decide(&self.seen, Times { started: self.started, now }).unwrap();
            self.is_stale = round.changes.is_empty();
            self.is_done = round.changes.is_empty() && round.settling.is_empty();
            let prepared = round.changes.into_iter().map(|change| change.prepare(&self.seen, now).unwrap());
            self.writes = prepared.map(|(object, write, _)| (object, write)).collect();
        }
    }

    fn finish(mut self, cluster: &mut Cluster) {
        for _ in 0..2_000 {
            self.step(cluster);
            if self.is_done {
                return;
            }
            cluster.now = later(cluster.now, Duration::from_millis(200));
        }
        panic!("a run on its own does not end");
    }
}

fn simulate(shape: usize, is_adopted: bool, events: &[Event]) {
    let plans: Vec<_> = (0..=ROTATIONS).map(|rotation| plan(shape, rotation)).collect();
    let (mut cluster, mut newest) = (Cluster::new(&plans[0], is_adopted), 0);
    let mut runs: [Option<Run>; 3] = [None, None, None];
    for event in events {
        match *event {
            Event::Steps { run, count } => {
                for _ in 0..count {
                    runs[run].take_if(|it| it.is_done || later(it.started, DEADLINE) < cluster.now);
                    runs[run].get_or_insert_with(|| Run::start(&plans[newest], cluster.now)).step(&mut cluster);
                }
            }
            Event::Kill { run } => runs[run] = None,
            Event::Pass { seconds } => cluster.now = later(cluster.now, Duration::from_secs(seconds)),
            Event::Rotate => newest = ROTATIONS.min(newest + 1),
            Event::Delete { secret } => drop(cluster.objects.remove(&plans[0][secret % plans[0].len()].secret)),
        }
        cluster.assert_still_trusted();
    }

    // Left alone, it ends on one CA, and then has nothing more to write.
    for _ in 0..3 {
        Run::start(&plans[newest], cluster.now).finish(&mut cluster);
        cluster.now = later(cluster.now, Duration::from_hours(2));
        cluster.assert_still_trusted();
    }
    let versions = cluster.versions;
    Run::start(&plans[newest], cluster.now).finish(&mut cluster);
    assert!(cluster.was_trusted);
    assert_eq!((cluster.versions, cluster.bundles.last().unwrap().1.len()), (versions, 1));
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn no_kill_or_stale_read_makes_a_served_leaf_untrusted(shape in 0..4_usize, is_adopted: bool, events in events()) {
        simulate(shape, is_adopted, &events);
    }
}
