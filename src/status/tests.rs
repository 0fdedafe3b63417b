use jiff::{SignedDuration, Timestamp};

use super::{Status, Subjects, text};
use crate::{
    k8s::{Name, Namespace},
    plan::{footprint::Phase, tests::parse},
    report::colour::Palette,
    steps::{
        apply::health::{InventoryHealth, ListedObject, ObjectState},
        certificates::health::{CertificateHealth, RotationProgress},
        secrets::health::SecretHealth,
    },
    stored::last_run::{RunOutcome, RunRecord},
};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// One of each thing, with nothing that needs attention.
fn healthy() -> Status {
    let namespace = Some(Namespace::default());
    let certificate = CertificateHealth {
        namespace: namespace.clone(),
        secret: Name::fixed("tls"),
        is_ca: false,
        names: Vec::new(),
        not_before: None,
        not_after: None,
        issuer: None,
        fingerprint: None,
        renews_at: None,
        release: None,
        left_behind: false,
        certificates: Vec::new(),
        rotation: RotationProgress::Steady,
        targets: Vec::new(),
        problems: Vec::new(),
    };
    let secret = SecretHealth {
        namespace: namespace.clone(),
        secret: Name::fixed("db"),
        keys: Vec::new(),
        problems: Vec::new(),
    };
    let objects = vec![ListedObject { object: "configmap/a".into(), state: ObjectState::Unknown }];
    let inventory = InventoryHealth {
        namespace,
        plan: "app".into(),
        release: None,
        left_behind: false,
        objects,
        problems: Vec::new(),
    };
    let outcome = RunOutcome { warnings: vec!["it was kept".into()], ..RunOutcome::default() };
    let run = RunRecord {
        namespace: Namespace::default(),
        name: "app-last-run".into(),
        phase: Phase::Post,
        time: NOW,
        outcome,
    };
    Status {
        certificates: vec![certificate],
        secrets: vec![secret],
        inventories: vec![inventory],
        runs: vec![run],
        ..Status::default()
    }
}

fn printed(status: &Status) -> String {
    text(status, NOW, Palette::of(&tempfile::tempfile().unwrap()))
}

#[test]
fn a_warning_or_an_unreadable_object_is_shown_but_needs_no_attention() {
    assert!(healthy().findings().is_empty());
    let text = printed(&healthy());
    assert!(text.contains("warning: it was kept") && text.contains("1 (1 not readable)"), "{text}");
}

#[test]
fn a_problem_in_any_part_needs_attention_and_is_printed() {
    type Damage = fn(&mut Status, String);
    let damages: [(Damage, &str); 5] = [
        (|status, cause| status.certificates[0].problems.push(cause), "secret/tls"),
        (|status, cause| status.secrets[0].problems.push(cause), "secret/db"),
        (|status, cause| status.inventories[0].problems.push(cause), "the inventory of app"),
        (|status, cause| status.runs[0].outcome.failure = Some(cause), "app-last-run"),
        (|status, cause| status.problems.push(cause), "status"),
    ];
    for (damage, object) in damages {
        let mut status = healthy();
        damage(&mut status, "it is broken".into());
        let findings: Vec<_> = status.findings().iter().map(ToString::to_string).collect();
        assert_eq!(findings, [format!("{object}: it is broken")]);
        assert!(printed(&status).contains("it is broken"), "{object}");
    }
}

#[test]
fn the_time_left_is_never_rounded_up() {
    for (minutes, expected) in [(-1, "-"), (119, "119m"), (120, "2h"), (2_879, "47h"), (2_880, "2d")] {
        let mut status = healthy();
        status.certificates[0].not_after = Some(NOW + SignedDuration::from_mins(minutes));
        assert_eq!(printed(&status).lines().nth(1).unwrap().split_whitespace().nth(4), Some(expected));
    }
}

#[test]
fn a_certificate_of_two_plans_is_examined_once_with_the_targets_of_both() {
    let issuing = parse("certificates: [{secret: ca, isCA: true, inject: [configmap/a]}]").unwrap();
    let reading = parse("certificates: [{secret: ca, external: true, inject: [configmap/a, configmap/b]}]").unwrap();
    let subjects = Subjects::of([&issuing, &reading]);
    let [certificate] = &subjects.certificates[..] else { panic!("{:?}", subjects.certificates) };
    assert!(certificate.managed().is_some());
    assert_eq!(certificate.inject.iter().map(|target| &*target.object.name).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn only_a_plan_that_applies_something_must_have_an_inventory() {
    let applying = "stages: [{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}]";
    for (rest, expected) in [("prune: true", 0), (applying, 1)] {
        assert_eq!(Subjects::of([&parse(&format!("name: app\n{rest}")).unwrap()]).inventories.len(), expected);
    }
}
