//! Whether a CRD change would lose or strand data, judged by the objects that exist.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    cluster::{ApiError, Cluster, Extent, RetryPolicy},
    failure::joined,
    k8s::{Object, Resource, crd, ownership, schema, schema::Loss},
};

const MIGRATE: &str = "set `crds.migrate: true`, which moves objects to a newer version";

#[derive(Debug, Default)]
pub struct Verdict {
    /// Any of these makes the change unsafe. Each ends with the way on.
    pub dangers: Vec<String>,
    /// Set if the API server itself would reject the change.
    pub is_impossible: bool,
    pub warnings: Vec<String>,
}

/// Objects that are read at version `from` will be held to the schema `to`.
struct Passage<'a> {
    from: &'a str,
    to: &'a str,
    /// Otherwise the version is only a view through the conversion webhook, and no data rests in it.
    holds_data: bool,
}

fn passages<'a>(live: &'a Value, new: &'a Value) -> Vec<Passage<'a>> {
    let stored = crd::stored(live);
    let kept = crd::versions(live).filter(|name| crd::version(new, name).is_some());
    let same =
        kept.map(|name| Passage { from: name, to: name, holds_data: stored.contains(name) || !crd::has_webhook(live) });
    // With no webhook an object is only relabelled, and then pruned by the version that it has become.
    let is_newly_relabelled = |to: &&str| {
        !crd::has_webhook(new) && (crd::has_webhook(live) || *to == crd::storage(new) && *to != crd::storage(live))
    };
    let pairs =
        crd::versions(new).filter(is_newly_relabelled).flat_map(|to| stored.iter().map(move |from| (*from, to)));
    let moved = pairs.filter(|(from, to)| from != to).map(|(from, to)| Passage { from, to, holds_data: true });
    same.chain(moved).collect()
}

pub async fn assess(cluster: &Cluster, resource: &Resource, live: &Value, new: &Value) -> Verdict {
    // A CRD from before Kubernetes 1.16 may keep every field, whatever its schema lists.
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let old_schema =
        |name| if live["spec"]["preserveUnknownFields"] == true { &anything } else { crd::schema(live, name) };
    let (mut verdict, stored) = (Verdict::default(), crd::stored(live));

    let dropped: Vec<_> = crd::versions(live).filter(|name| crd::version(new, name).is_none()).collect();
    for name in dropped.iter().filter(|name| stored.contains(*name)) {
        verdict.dangers.push(format!("it drops version {name}, at which objects may be stored; {MIGRATE}"));
        verdict.is_impossible = true;
    }
    if !dropped.is_empty() && verdict.dangers.is_empty() {
        let names_dropped = |object: &Object| {
            let names = |name: &&&str| object.managed_fields().iter().any(|entry| ownership::is_at(entry, name));
            dropped.iter().filter(names).map(|name| format!("drops version {name}")).collect()
        };
        let found = survey(cluster, &resource.at(crd::storage(live)), Extent::Metadata, names_dropped).await;
        let harm = format!(" in managedFields, so that applying them would fail; {MIGRATE}");
        verdict.dangers.extend(dangers(found, &format!("drops version {}", dropped.join(", ")), &harm));
    }

    for Passage { from, to, holds_data } in passages(live, new) {
        let (old, new) = (old_schema(from), crd::schema(new, to));
        let comparison = schema::compare(old, new);
        let label = if from == to { from.into() } else { format!("storing {from} objects as {to}") };
        if from == to && !comparison.tightened.is_empty() {
            verdict.warnings.push(format!("{from} validates more strictly: {}", some_of(&comparison.tightened)));
        }
        if comparison.losses.is_empty() {
            continue;
        }
        let change = format!("{} ({label})", some_of(&Vec::from_iter(&comparison.losses)));
        if !holds_data {
            verdict.warnings.push(format!("it {change}; nothing is stored at that version"));
            continue;
        }
        let readable = resource.at(if stored.contains(from) { from } else { crd::storage(live) });
        let used = |object: &Object| labelled(schema::losses(object, old, new), &label);
        let found = survey(cluster, &readable, Extent::Whole, used).await;
        if found.as_ref().is_ok_and(BTreeMap::is_empty) {
            verdict.warnings.push(format!("it {change}, which no object uses"));
        }
        verdict.dangers.extend(dangers(found, &change, "; keep the field, or first remove it from those objects"));
    }
    verdict
}

/// Whether the live CRD already has every version and field of the new one, as after a rollback.
pub fn is_covered(live: &Value, new: &Value) -> bool {
    crd::versions(new).all(|name| {
        crd::version(live, name).is_some()
            && schema::compare(crd::schema(new, name), crd::schema(live, name)).losses.is_empty()
    })
}

pub fn labelled(losses: BTreeSet<Loss>, label: &str) -> Vec<String> {
    losses.into_iter().map(|loss| format!("{loss} ({label})")).collect()
}

/// The objects in which one kind of loss was found: how many, and the first few.
#[derive(Default)]
pub struct Affected {
    count: usize,
    examples: Vec<String>,
}

pub type Survey = BTreeMap<String, Affected>;

pub fn tally(survey: &mut Survey, object: &Object, found: Vec<String>) {
    for loss in found {
        let affected = survey.entry(loss).or_default();
        affected.count += 1;
        if affected.examples.len() < 3 {
            let namespace = object["metadata"]["namespace"].as_str().map(|it| format!("{it}/")).unwrap_or_default();
            affected.examples.push(namespace + object.name());
        }
    }
}

pub fn described(survey: Survey, way_on: &str) -> impl Iterator<Item = String> {
    survey.into_iter().map(move |(loss, Affected { count, examples })| {
        let more = if count > examples.len() { format!(" and {} more", count - examples.len()) } else { String::new() };
        format!("it {loss}, used by {}{more}{way_on}", examples.join(", "))
    })
}

async fn survey(
    cluster: &Cluster,
    resource: &Resource,
    extent: Extent,
    examine: impl Fn(&Object) -> Vec<String>,
) -> Result<Survey, ApiError> {
    let (mut found, mut pages) = (Survey::new(), cluster.with(RetryPolicy::Brief).pages(resource, extent));
    while let Some(objects) = pages.next().await? {
        for object in &objects {
            tally(&mut found, object, examine(object));
        }
    }
    Ok(found)
}

fn dangers(found: Result<Survey, ApiError>, change: &str, way_on: &str) -> Vec<String> {
    match found {
        Ok(found) => described(found, way_on).collect(),
        Err(error) => vec![format!("it {change}, and its objects cannot be read to see if that matters: {error}")],
    }
}

fn some_of(items: &[impl std::fmt::Display]) -> String {
    let more = if items.len() > 5 { format!(" and {} more", items.len() - 5) } else { String::new() };
    joined(items.iter().take(5), ", ") + &more
}
