use super::Bound;

const YES: Option<bool> = Some(true);
const NO: Option<bool> = Some(false);

fn is_below(text: &str, bound: &str) -> Option<bool> {
    bound.parse::<Bound>().unwrap().is_above(text, false)
}

fn check(cases: &[(&str, &str, Option<bool>)]) {
    let wrong: Vec<_> = cases.iter().filter(|(text, bound, expected)| is_below(text, bound) != *expected).collect();
    assert!(wrong.is_empty(), "these expectations failed: {wrong:?}");
}

#[test]
fn a_version_is_found_after_a_name_and_before_a_variant() {
    check(&[
        ("pulsar-4.5.9", "4.6.0", YES),
        ("pulsar-4.10.0", "4.6.0", NO),
        ("k8s-monitoring-2-9.0.0", "v8.1", NO),
        ("v4.6", "4.6.0", NO),
        ("1.9", "1.10", YES),
        ("app-4.6.0_build.1", "4.6.0", NO),
        ("10.0.0.1:5000/db:17.1@sha256:1a", "17.2", YES),
        ("db:16-alpine", "17", YES),
        ("db:16-alpine", "16", NO),
        ("db:16-alpine3.20", "15", NO),
        ("redis:7.2.4-debian-12-r3", "7.2.4", NO),
        ("nvidia/app:24.1-cuda-12.2", "20", NO),
        ("app-v2\n", "3", YES),
    ]);
}

#[test]
fn a_prerelease_is_below_its_release() {
    check(&[
        ("4.6.0-rc.2", "4.6.0-rc.10", YES),
        ("app-4.6.0-rc.1", "4.6", YES),
        ("3.13.0rc1", "3.13", YES),
        ("1.0.0-SNAPSHOT", "1", YES),
        ("4.6.0", "4.6.0-rc.1", NO),
        ("4.6.0-rc10", "4.6.0-rc2", None),
    ]);
}

#[test]
fn a_text_with_several_readings_has_an_answer_only_if_they_agree() {
    check(&[
        ("postgis/postgis:16-3.4", "15", None),
        ("postgis/postgis:16-3.4", "17", YES),
        ("postgis/postgis:16-3.4", "3", NO),
        ("2048-game-1.2.3", "2", None),
        ("v1.30.0-eks-036c24b", "1.30", None),
        ("v1.30.0-eks-036c24b", "1.29", NO),
        ("1.2.3-1", "1.2.3", None),
    ]);
}

#[test]
fn a_text_without_a_version_cannot_be_compared() {
    let texts = "latest app:pr-1 app:3f2a1bc app:1234567 app:20240615 app-2024-06-15 s3-proxy 1.x main-1.2 \
        registry:5000/app example.com/app-1.2 app@sha256:1a 2026-03-04T05:06:07Z 99999999999999999999.1";
    for text in texts.split_whitespace().chain([""]) {
        assert_eq!(is_below(text, "2.0"), None, "{text}");
    }
}

#[test]
fn times_and_quantities_are_compared_only_with_their_own_kind() {
    check(&[
        ("2026-03-04T05:06:07Z", "2020-01-01", NO),
        ("2026-03-04T05:06:07Z", "2026-03-05", YES),
        ("2026-03-04T05:06:07Z", "9999", None),
        ("1.2.3", "2026-03-05T00:00:00Z", None),
        ("900Mi", "1Gi", YES),
        ("2Gi", "1024Mi", NO),
        ("1000000", "1Mi", YES),
        ("1e+06", "2000000", YES),
        ("2M", "1.048576e+06", NO),
        ("-1", "0", YES),
        ("1.2.3", "1Gi", None),
    ]);
}

#[test]
fn a_number_is_an_amount_unless_the_bound_can_only_be_a_version() {
    for (number, bound, expected) in [("0.5", "0.25", NO), ("14", "15.0.0", YES), ("15", "v15", NO)] {
        assert_eq!(bound.parse::<Bound>().unwrap().is_above(number, true), expected, "{number} {bound}");
    }
}

/// Each text is compared with bounds just below, at and above its labelled version, and with some far from it.
#[test]
fn no_tag_or_label_of_a_public_chart_gets_a_wrong_answer() {
    let rows = include_str!("public_versions.txt").lines().filter(|line| !line.starts_with('#'));
    let (mut texts, mut unreadable, mut asked, mut unanswered) = (0, 0, 0, 0);
    for (text, label) in rows.map(|row| row.split_once(' ').unwrap()) {
        texts += 1;
        let Ok(version) = semver::Version::parse(label.trim()) else {
            assert_eq!(label.trim(), "none");
            assert_eq!(["0.1.0", "2.0", "15", "9999.0"].map(|bound| is_below(text, bound)), [None; 4], "{text}");
            unreadable += 1;
            continue;
        };
        let (major, minor, patch) = (version.major, version.minor, version.patch);
        let near =
            [(major, minor, patch), (major, minor, patch + 1), (major, minor + 1, 0), (major + 1, 0, 0), (major, 0, 0)];
        for (major, minor, patch) in near.into_iter().chain([(0, 1, 0), (2, 0, 0), (15, 0, 0)]) {
            let bound = semver::Version::new(major, minor, patch);
            let answer = is_below(text, &bound.to_string());
            assert!(answer.is_none_or(|answer| answer == (version < bound)), "{text} below {bound}: {answer:?}");
            (asked, unanswered) = (asked + 1, unanswered + usize::from(answer.is_none()));
        }
    }
    assert_eq!((unreadable, texts), (23, 152), "how many of the texts have no version");
    assert_eq!((unanswered, asked), (47, 1_032), "how many comparisons of the other texts have no answer");
}
