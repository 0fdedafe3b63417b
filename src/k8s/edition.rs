//! Tells from their labels, annotations and charts which of two CRDs is the later edition.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fields, version::Version};

const APPLICATION: &str = "app.kubernetes.io/version";
const GENERATOR: &str = "controller-gen.kubebuilder.io/version";

/// The chart from whose rendering a CRD's file comes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartVersion {
    /// For a dependency, this starts with the names of its parents.
    pub name: String,
    pub version: String,
}

/// The order of two editions, and the key whose values show it.
#[derive(Debug, PartialEq, derive_more::Display)]
#[display("{key} is {live} in the cluster and {file} in the file")]
pub struct Editions<'a> {
    /// This is `Greater` if the file is the later edition.
    pub order: Ordering,
    key: &'a str,
    live: &'a str,
    file: &'a str,
}

/// Takes the `metadata` of each CRD, and their charts if both are known. Returns `None` if they do not show an order.
pub fn compare<'a>(
    live: &'a Value,
    file: &'a Value,
    charts: Option<(&'a ChartVersion, &'a ChartVersion)>,
) -> Option<Editions<'a>> {
    let shared = || {
        let maps = ["labels", "annotations"];
        let in_live = move |key: &str| maps.iter().find_map(|map| live[map][key].as_str());
        let entries = maps.into_iter().flat_map(|map| file[map].entries());
        entries.filter_map(move |(key, value)| Some((key.as_str(), in_live(key)?, value.as_str()?)))
    };
    let differs = |is_it: fn(&str) -> bool| shared().any(|(key, live, file)| is_it(key) && live != file);
    let under = |is_it: &dyn Fn(&str) -> bool| -> Vec<_> {
        let editions = |(key, live, file)| Some(Editions { order: order(file, live)?, key, live, file });
        shared().filter(|(key, ..)| is_it(key)).filter_map(editions).collect()
    };
    // Each chart that bundles a CRD may put its own version on it, so a key that is the CRD's own counts first.
    let is_own =
        |key: &str| ![APPLICATION, GENERATOR].contains(&key) && ["version", "bundle-version"].contains(&name(key));
    let is_one_application = !differs(|key| ["app.kubernetes.io/name", "app.kubernetes.io/part-of"].contains(&key));
    let mut found = under(&is_own);
    if found.is_empty() && is_one_application {
        found = under(&|key| key == APPLICATION);
    }
    if let Some((live, file)) = charts.filter(|(live, file)| found.is_empty() && live.name == file.name) {
        let key = "the chart's version";
        let live = &*live.version;
        let file = &*file.version;
        found.extend(order(file, live).map(|order| Editions { order, key, live, file }));
    }
    if found.is_empty() {
        // A chart may generate an old CRD with a new tool, so this cannot show that the file is the later one.
        return under(&|key| key == GENERATOR).pop().filter(|editions| editions.order.is_lt());
    }
    found.sort_by_key(|editions| editions.order.is_eq());
    let mut first = found.remove(0);
    let mut others = found.into_iter().map(|editions| editions.order);
    let is_contradicted = others.any(|order| order.is_ne() && order != first.order);
    // A later edition of Gateway API's standard channel is no successor of an earlier experimental one.
    if first.order.is_gt() && differs(|key| name(key) == "channel") {
        first.order = Ordering::Equal;
    }
    (!is_contradicted).then_some(first)
}

/// A label's or an annotation's key without its prefix.
fn name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

fn order(one: &str, other: &str) -> Option<Ordering> {
    let is_below = |text, bound| Version::is_text_below(text, &Version::of_bound(bound)?);
    match (is_below(one, other)?, is_below(other, one)?) {
        (true, true) => None,
        (is_earlier, is_later) => Some(is_later.cmp(&is_earlier)),
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering::{Equal, Greater, Less};

    use serde_json::json;

    use super::*;

    #[test]
    fn an_edition_is_told_only_from_a_version_that_both_carry_under_one_key() {
        const BUNDLE: &str = "example.com/bundle-version";
        // Each entry is a key, its value in the cluster, and its value in the file.
        let cases: [(&[[&str; 3]], _); 16] = [
            (&[], None),
            (&[[APPLICATION, "1.9.0", "1.10.0"]], Some(Greater)),
            (&[[BUNDLE, "v1.4.1", "v1.2.1"]], Some(Less)),
            (&[["operator.example.com/version", "0.80.0", "v0.80.0"]], Some(Equal)),
            (&[[BUNDLE, "v1.5.0-rc.1", "v1.5.0"]], Some(Greater)),
            (&[[APPLICATION, "1.0.0", ""], [BUNDLE, "", "2.0.0"]], None),
            (&[[APPLICATION, "main", "1.0.0"]], None),
            (&[[BUNDLE, "1.4.0", "1.2.0"], [APPLICATION, "1.0.0", "3.0.0"]], Some(Less)),
            (&[[BUNDLE, "1.4.0", "1.2.0"], ["example.com/version", "1.0.0", "3.0.0"]], None),
            (&[[BUNDLE, "1.2.0", "1.2.0"], ["example.com/version", "1.0.0", "3.0.0"]], Some(Greater)),
            (&[[APPLICATION, "0.80.0", "3.0.0"], ["app.kubernetes.io/name", "operator", "logs"]], None),
            (&[[BUNDLE, "1.2.0", "1.4.0"], ["example.com/channel", "experimental", "standard"]], Some(Equal)),
            (&[[BUNDLE, "1.4.0", "1.2.0"], ["example.com/channel", "experimental", "standard"]], Some(Less)),
            (&[[GENERATOR, "v0.16.0", "v0.9.2"]], Some(Less)),
            (&[[GENERATOR, "v0.9.2", "v0.16.0"]], None),
            (&[[GENERATOR, "v0.16.0", "v0.9.2"], [APPLICATION, "1.0.0", "1.1.0"]], Some(Greater)),
        ];
        for (entries, expected) in cases {
            let side = |at: usize| {
                entries
                    .iter()
                    .filter(|entry| !entry[at].is_empty())
                    .map(|entry| (entry[0], entry[at]))
                    .collect::<Value>()
            };
            let (live, file) = (json!({"labels": side(1)}), json!({"annotations": side(2)}));
            assert_eq!(compare(&live, &file, None).map(|editions| editions.order), expected, "{entries:?}");
        }
    }

    #[test]
    fn two_versions_of_one_chart_count_unless_the_crds_have_their_own() {
        let chart = |name: &str, version: &str| ChartVersion { name: name.into(), version: version.into() };
        let (live, marked) = (chart("shop", "1.9.0"), |key: &str, version: &str| json!({"labels": {key: version}}));
        for (key, file, expected) in [
            ("other", chart("shop", "1.10.0"), Some(Greater)),
            ("other", chart("shop", "1.8.0"), Some(Less)),
            ("other", chart("logs", "3.0.0"), None),
            (GENERATOR, chart("shop", "1.10.0"), Some(Greater)),
            (APPLICATION, chart("shop", "1.10.0"), Some(Less)),
        ] {
            let (old, new) = (marked(key, "2.0.0"), marked(key, "1.0.0"));
            assert_eq!(
                compare(&old, &new, Some((&live, &file))).map(|editions| editions.order),
                expected,
                "{key} {file:?}"
            );
        }
    }
}
