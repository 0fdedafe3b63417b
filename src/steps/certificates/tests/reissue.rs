use std::{collections::BTreeSet, time::Duration};

use proptest::prelude::*;

use super::{EPOCH, ca, secret};
use crate::{
    k8s::Object,
    pki::{issue, later},
    plan::{Certificate, tests::parse},
    steps::certificates::{
        reissue::{Times, reissue_reason},
        stored::Stored,
    },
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
        let stored = Stored::read(Some(Object(secret(&pair, &issuer))), &wanted.keys);
        let now = later(EPOCH, Duration::from_secs(days * DAY * percent / 100));
        let reason = reissue_reason(&wanted, &stored, Some(issuer.end()), Times { started: now, now }).unwrap_or_default();

        let expected = match percent {
            100.. => "it expired",
            _ if !wants.iter().all(|name| has.contains(&name.to_lowercase())) => "it lacks the name",
            67.. => "it is due",
            _ => "",
        };
        prop_assert!(reason.starts_with(expected) && reason.is_empty() == expected.is_empty(), "{reason}");
    }
}
