use std::{collections::BTreeSet, time::Duration};

use proptest::prelude::*;

use super::{EPOCH, ca, secret};
use crate::{
    k8s::Object,
    pki::{issue, later},
    plan::{Certificate, tests::parse},
    steps::certificates::{observed::Times, reissue::ReissueCase, stored::StoredSecret},
};

const DAY: u64 = 86_400;

fn leaf(names: &BTreeSet<String>, days: u64) -> Certificate {
    let plan =
        parse(&format!("certificates: [{{secret: a, dnsNames: {:?}, duration: {days}d}}]", Vec::from_iter(names)));
    plan.unwrap().certificates.remove(1)
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn a_leaf_is_reissued_exactly_when_it_lacks_a_name_or_is_in_its_last_third(
        has in prop::collection::btree_set("[a-c]", 1..4),
        wants in prop::collection::btree_set("[a-cA-C]", 1..3),
        days in 1..400_u64,
        percent in 0..120_u64,
    ) {
        let (issuer, wanted) = (ca("ca"), leaf(&wants, days));
        let pair = issue(&leaf(&has, days).profile, "a", Some(&issuer), EPOCH).unwrap();
        let stored = StoredSecret::read(Some(Object(secret(&pair, &issuer))), &wanted.keys);
        let now = later(EPOCH, Duration::from_secs(days * DAY * percent / 100));
        let case = ReissueCase { must_last: false, wanted: &wanted, stored: &stored, pair: &pair, issuer_end: Some(issuer.end()), times: Times { started: now, now } };
        let reason = case.reason(false).map(|it| it.to_string()).unwrap_or_default();

        let expected = match percent {
            100.. => "it expired",
            _ if !wants.iter().all(|name| has.contains(&name.to_lowercase())) => "it lacks the name",
            67.. => "it is due",
            _ => "",
        };
        prop_assert!(reason.starts_with(expected) && reason.is_empty() == expected.is_empty(), "{reason}");
    }
}

#[test]
fn each_change_of_plan_has_its_reason_and_only_our_own_certificate_loses_what_is_withdrawn() {
    let wanted = |more: &str| parse(&format!("certificates: [{{secret: a, {more}}}]")).unwrap().certificates.remove(1);
    let (issuer, as_issued) =
        (ca("ca"), "dnsNames: ['*.a.example'], usages: [server auth, client auth], subject: {organizations: [x, y2]}");
    let pair = issue(&wanted(as_issued).profile, "a", Some(&issuer), EPOCH).unwrap();
    for (from, to, if_ours, if_adopted) in [
        ("", "", "None", "None"),
        ("'*.a", "b.a.example, '*.a", "None", "None"),
        ("'*.a", "c.b.a.example, '*.a", "LacksNames", "LacksNames"),
        ("'*.a", "'b.a", "WithdrawnName", "None"),
        ("client auth", "client auth, code signing", "LacksUsage", "LacksUsage"),
        (", client auth", "", "WithdrawnUsage", "None"),
        ("y2", "y2, z", "OtherSubject", "OtherSubject"),
        (", y2", "", "OtherSubject", "None"),
        ("dnsNames", "commonName: other, dnsNames", "OtherCommonName", "OtherCommonName"),
        ("dnsNames", "privateKey: {algorithm: RSA}, dnsNames", "OtherKeyType", "OtherKeyType"),
        ("dnsNames", "duration: 1d, dnsNames", "TooLong", "None"),
        ("dnsNames", "rotation: a, dnsNames", "Rotation", "Rotation"),
    ] {
        let wanted = wanted(&as_issued.replacen(from, to, 1));
        let stored = StoredSecret::read(Some(Object(secret(&pair, &issuer))), &wanted.keys);
        let case = ReissueCase {
            must_last: false,
            wanted: &wanted,
            stored: &stored,
            pair: &pair,
            issuer_end: None,
            times: Times { started: EPOCH, now: EPOCH },
        };
        for (is_ours, expected) in [(true, if_ours), (false, if_adopted)] {
            let reason = format!("{:?}", case.reason(is_ours));
            assert!(reason.trim_start_matches("Some(").starts_with(expected), "{to}: {reason}");
        }
    }
}
