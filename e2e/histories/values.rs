//! What the chart and its plan have in each revision.

use std::collections::BTreeSet;

use crate::{
    chart::Content,
    history::{ChainKind, ConfigMaps, DELETE_TARGET, Fault, Feature, Revision},
    owners::GROUP,
    support::{Value, json},
};

/// The objects of the second alias's plan.
pub const TWINS_OBJECT: &str = "twin-applied";
pub const TWINS_SECRET: &str = "twin-db";
/// The ConfigMaps of a third party that the uninstall stages delete.
pub const CLEANUP_TARGET: &str = "for-cleanup";
pub const POST_CLEANUP_TARGET: &str = "for-post-cleanup";
pub const NEIGHBOURS_KEY: &str = "neighbour";

pub fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn secret(name: &str, key: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {key: "1"}})
}

fn manifests(config_maps: &ConfigMaps) -> Vec<Value> {
    let as_text = |data: &crate::history::Data| data.iter().map(|(key, value)| (*key, value.to_string())).collect();
    config_maps.iter().map(|(name, data)| config_map(name, &as_text(data))).collect()
}

pub fn given_value(revision: &Revision) -> Option<String> {
    (revision.given > 0).then(|| format!("given-{}", revision.given))
}

/// `number` goes into Helm's record and onto each Job, which tells the model the revision that they are of.
pub fn of(revision: &Revision, number: usize) -> Content {
    let has = |feature| revision.features.contains(&feature);
    let (mut rendered, mut applied) = (manifests(&revision.chart), manifests(&revision.plan));
    if revision.is_plain {
        rendered.push(secret("db", "password"));
        return Content { number, objects: rendered, ..Content::default() };
    }
    if !revision.pull_secrets.is_empty() {
        let entries: Value = revision.pull_secrets.iter().map(|name| json!({"name": name})).collect();
        applied.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "team"}, "imagePullSecrets": entries}));
    }
    applied.extend(revision.resources.iter().map(|name| ChainKind::of(name).manifest(name)));
    if has(Feature::StagedSecret) {
        applied.push(secret("staged", "token"));
    }
    if has(Feature::OtherNamespace) {
        applied.push(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "remote", "namespace": "$NS-other"}}),
        );
    }

    let mut stages = vec![json!({"apply": applied})];
    if has(Feature::DeleteStage) {
        stages.push(json!({"delete": [format!("widgets.{GROUP}/{DELETE_TARGET}")]}));
    }
    let refusal = |phase| json!({"phase": phase, "refuse": ["serviceaccount/team"]});
    match revision.fault {
        Some(Fault::Pre) => stages.insert(0, refusal("pre")),
        Some(Fault::PostBeforeApply) => stages.insert(0, refusal("post")),
        Some(Fault::PostAfterApply) => {
            stages.push(json!({"apply": [config_map("invalid", &json!({"not a key": ""}))]}));
        }
        Some(Fault::HelmApply) => {
            rendered.push(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "no-ports"}}));
        }
        None => {}
    }
    for (feature, phase, target) in [
        (Feature::CleanupStage, "cleanup", CLEANUP_TARGET),
        (Feature::PostCleanupStage, "postCleanup", POST_CLEANUP_TARGET),
    ] {
        let mut targets = vec![json!(format!("configmap/{target}"))];
        if has(Feature::OtherNamespace) {
            targets.insert(0, json!({"target": "configmap/absent", "namespace": "$NS-other"}));
        }
        if has(feature) {
            stages.push(json!({"phase": phase, "delete": targets}));
        }
    }

    let mut plan = json!({"name": "app", "prune": true, "stages": stages});
    if has(Feature::Password) {
        let given = given_value(revision).unwrap_or_default();
        let keys = json!({
            "password": {"random": 24}, "id": {"uuid": {}}, "file": {"text": "${key}", "with": {"key": {"random": 8}}},
            "smtp": {"given": given, "replace": has(Feature::ReplaceGiven).then_some(true)},
            "token": {"random": 8, "given": given, "replace": true},
            "url": {"text": "db:${token|urlencode}"}, "hash": {"bcrypt": "password"},
        });
        let template = json!({"labels": {"given": revision.given.to_string()}});
        plan["secrets"] =
            json!([{"secret": "db", "keys": keys, "secretTemplate": template, "restart": ["deployment/absent"]}]);
    }
    if has(Feature::Ca) {
        plan["certificates"] = json!([{"secret": "ca", "isCA": true, "rotation": format!("r{}", revision.rotation)}]);
    }
    let cleanup = json!({"enabled": (!has(Feature::Cleanup)).then_some(false)});
    let read_all = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]});
    let extra_rules = Vec::from_iter(has(Feature::ExtraRules).then_some(read_all));
    let kinds = [("Widget", "widgets", true), ("Tenant", "tenants", false)].map(
        |(kind, resource, namespaced)| json!({"group": GROUP, "kind": kind, "resource": resource, "namespaced": namespaced}),
    );
    let rbac = json!({"kinds": kinds, "extraRules": extra_rules});
    let values = json!({"jobs": {"cleanup": cleanup}, "rbac": rbac, "labels": {"number": number}});
    Content { number, objects: rendered, plan: Some(plan), values, twins_plan: has(Feature::Twin).then(twins_plan) }
}

fn twins_plan() -> Value {
    let secret = json!({"secret": TWINS_SECRET, "keys": {"password": {"random": 24}}});
    let stage = json!({"apply": [config_map(TWINS_OBJECT, &json!({"x": "1"}))]});
    json!({"name": "app", "prune": true, "secrets": [secret], "stages": [stage]})
}

pub fn of_neighbour(config_maps: &BTreeSet<&str>) -> Content {
    let mut applied: Vec<_> = config_maps.iter().map(|name| config_map(name, &json!({NEIGHBOURS_KEY: "1"}))).collect();
    applied.push(secret("db", NEIGHBOURS_KEY));
    let plan = json!({"name": "neighbour", "prune": true, "stages": [{"apply": applied}]});
    Content { plan: Some(plan), ..Content::default() }
}

/// A plan that has both kinds of uninstall stage. With a `name` it also applies an object, and so has an inventory.
pub fn with_uninstall_stages(name: Option<&str>) -> Content {
    let mut stages = vec![
        json!({"phase": "cleanup", "delete": [format!("configmap/{CLEANUP_TARGET}")]}),
        json!({"phase": "postCleanup", "delete": [format!("configmap/{POST_CLEANUP_TARGET}")]}),
    ];
    if name.is_some() {
        stages.push(json!({"apply": [config_map("namesakes", &json!({}))]}));
    }
    Content { plan: Some(json!({"name": name, "prune": name.is_some(), "stages": stages})), ..Content::default() }
}
