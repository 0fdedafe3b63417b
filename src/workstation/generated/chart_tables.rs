//! Generates what the chart knows of plans: `_tables.tpl`, the plan's part of `values.schema.json`, and `edition`.
//!
//! The test fails if the checked-in files differ. `UPDATE_GENERATED=1 cargo test --lib generated` writes them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    failure::joined,
    input,
    k8s::admission,
    k8s::{Fields, Namespace, Resource, kinds, ownership},
    pki::{Profile, fingerprint},
    plan,
    plan::footprint::{
        Phase,
        release_table::{self, ReleaseRow, ReleaseSubject},
        row::{Each, OnRollback, Row},
        table,
        table::Purpose,
    },
    spire,
    stored::installed,
    workstation::chart::exemption,
};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/chart-snippets/hookwright");

#[test]
fn the_generated_tables_and_schema_of_the_chart_are_current() {
    let plan = Shape::of(&plan::json_schema(), &plan::json_schema());
    let mut schema: Value =
        serde_json::from_str(&fs::read_to_string(format!("{CHART}/values.schema.json")).unwrap()).unwrap();
    schema["properties"]["plan"] = plan.values_schema();
    let edition = edition(&plan);
    let files = [
        ("templates/_tables.tpl", tables(&plan, &edition)),
        ("values.schema.json", format!("{schema:#}\n")),
        ("edition", edition + "\n"),
    ];
    for (file, wanted) in files {
        super::check_generated(&format!("chart-snippets/hookwright/{file}"), &wanted);
    }
}

#[test]
fn every_field_in_the_table_is_a_key_of_the_plan() {
    let plan = json!(Shape::of(&plan::json_schema(), &plan::json_schema()));
    let at = |path: &str| {
        let keys = path.split('.').filter(|key| !key.is_empty());
        keys.fold(&plan, |shape, key| shape["keys"][key].get("items").unwrap_or(&shape["keys"][key]))
    };
    for row in table::rows() {
        let list = if let Each::Item { path, .. } = row.each { Some(path) } else { None };
        assert!(list.is_none_or(|path| at(path).is_object()), "{list:?}");
        for text in json!([row.when, row.subject]).to_string().split('"') {
            let path = match (text.split_once('.'), list) {
                (Some(("plan", rest)), _) => rest.to_owned(),
                (Some(("entry", rest)), Some(list)) => format!("{list}.{rest}"),
                (Some(("parent", rest)), Some(list)) => format!("{}.{rest}", list.rsplit_once('.').unwrap().0),
                _ => continue,
            };
            assert!(at(&path).is_object(), "{:?} reads {path}", row.purpose);
        }
    }
}

#[test]
fn every_verb_of_a_stage_has_a_row_in_the_table_and_a_heading_in_the_manual() {
    let plan = Shape::of(&plan::json_schema(), &plan::json_schema());
    let manual = fs::read_to_string(format!("{CHART}/../../docs/stages.md")).unwrap();
    let verbs = target_verbs(&plan);
    assert!(verbs.contains(&"wait"), "{verbs:?}");
    for verb in verbs {
        let is_about_it =
            |row: &Row<Purpose>| matches!(row.each, Each::Item { path, .. } if path == format!("stages.{verb}"));
        assert!(
            table::rows().iter().any(is_about_it),
            "no row of the footprint's table grants permissions for `{verb}`"
        );
        let is_its_heading = |line: &str| line.starts_with('#') && line.to_lowercase().contains(verb);
        assert!(manual.lines().any(is_its_heading), "the manual has no heading for `{verb}`");
    }
}

#[test]
fn the_templates_use_every_release_row_and_grant_no_verb_of_their_own() {
    let paths = fs::read_dir(format!("{CHART}/templates")).unwrap().map(|entry| entry.unwrap().path());
    let written = paths.filter(|path| !path.ends_with("_tables.tpl"));
    let text: String = written.map(|path| fs::read_to_string(path).unwrap()).collect();
    for row in release_table::rows() {
        let is_unconditional = matches!(row.subject, ReleaseSubject::Events | ReleaseSubject::Record(_));
        assert!(is_unconditional || text.contains(&format!("{:?}", row.purpose)), "{:?} is never used", row.purpose);
    }
    for verb in ["get", "list", "watch", "create", "update", "patch", "delete", "bind", "escalate", "*"] {
        assert!(!text.contains(&format!("(list \"{verb}\"")), "a template has a list of verbs that starts with {verb}");
    }
    assert_eq!(text.matches("verbs: ").count(), 1, "only hookwright.rules may write a rule");
}

/// A digest of the templates. Copies of the chart can share a release only if theirs are the same.
fn edition(plan: &Shape) -> String {
    let paths = fs::read_dir(format!("{CHART}/templates")).unwrap().map(|entry| entry.unwrap().path());
    let written: BTreeSet<_> = paths.filter(|path| !path.ends_with("_tables.tpl")).collect();
    fingerprint(written.iter().fold(tables(plan, ""), |text, path| text + &fs::read_to_string(path).unwrap()))
}

/// The keys of a stage whose entries have a `target`.
fn target_verbs(plan: &Shape) -> Vec<&str> {
    let stage = plan.keys["stages"].items.as_ref().unwrap();
    let has_target = |list: &Shape| list.items.as_ref().is_some_and(|entry| entry.keys.contains_key("target"));
    stage.keys.iter().filter(|(_, list)| has_target(list)).map(|(verb, _)| verb.as_str()).collect()
}

/// Formats the tables as JSON with one row, kind or key on each line, so that a change is easy to review.
fn tables(plan: &Shape, edition: &str) -> String {
    let kinds = |is_add_on: bool| {
        let kinds = kinds::well_known().filter(|(resource, _)| resource.may_be_custom() == is_add_on);
        lines(kinds.map(|(resource, short_names)| {
            let mut kind = resource_table(resource);
            json_patch::merge(&mut kind, &json!({"kind": resource.kind, "shortNames": short_names}));
            kind
        }))
    };
    let embedded = plan::embedded_only(Namespace::default()).unwrap();
    let values: Value = serde_saphyr::from_str(&fs::read_to_string(format!("{CHART}/values.yaml")).unwrap()).unwrap();
    let parts = [
        ("edition", json!(edition).to_string()),
        ("listedValues", values.to_string()),
        ("rows", lines(table::rows().iter().map(row_table))),
        ("phases", json!(Phase::value_variants()).to_string()),
        (
            "uninstallPhases",
            json!(Phase::value_variants().iter().filter(|phase| phase.is_uninstall()).collect::<Vec<_>>()).to_string(),
        ),
        ("targetVerbs", json!(target_verbs(plan)).to_string()),
        ("retiredKindRows", lines(table::retired_kind_rows().iter().map(row_table))),
        ("releaseRows", format!("{{\n  {}\n}}", joined(release_table::rows().iter().map(release_row_table), ",\n  "))),
        ("holdData", kinds::HOLD_DATA.iter().map(resource_table).collect::<Value>().to_string()),
        ("builtInKinds", kinds(false)),
        ("addOnKinds", kinds(true)),
        ("embeddedCrds", embedded.crds.iter().map(|crd| json!(crd.object.name)).collect::<Value>().to_string()),
        ("inventorySuffix", json!(table::INVENTORY_SUFFIX).to_string()),
        ("leavingAnnotation", json!(ownership::LEAVING).to_string()),
        ("exemption", json!({"name": admission::EXEMPTION, "expression": exemption::EXEMPTION_TEST}).to_string()),
        ("saltFile", json!(input::SALT_FILE).to_string()),
        ("textFolder", json!(installed::TEXT_FOLDER).to_string()),
        ("defaultLifetimeSeconds", Profile::default().duration().0.as_secs().to_string()),
        ("probeName", json!(spire::PROBE_NAME).to_string()),
        ("plan", format!("{:#}", json!(plan))),
    ];
    let body = joined(parts.map(|(key, value)| format!("{key:?}: {value}")), ",\n");
    let heading = "{{/* Generated from src/plan by `UPDATE_GENERATED=1 cargo test --lib generated`. Do not edit. */}}";
    format!("{heading}\n{{{{- define \"hookwright.tables\" }}}}\n{{\n{body}\n}}\n{{{{- end }}}}\n")
}

fn lines(items: impl Iterator<Item = Value>) -> String {
    format!("[\n  {}\n]", joined(items, ",\n  "))
}

fn resource_table(resource: &Resource) -> Value {
    json!({"group": resource.group, "resource": resource.plural, "namespaced": resource.namespaced})
}

fn row_table(row: &Row<Purpose>) -> Value {
    let needs = row.purpose.needs();
    let in_each = |phases| {
        let verbs = Phase::value_variants().iter().map(|phase| (phase, needs.verbs_in(*phase, phases)));
        json!(verbs.filter(|(_, verbs)| !verbs.is_empty()).collect::<BTreeMap<_, _>>())
    };
    let verbs = row.phases.map_or_else(|| json!({"stage": needs.verbs}), in_each);
    let each = match row.each {
        Each::Plan => "plan",
        Each::Item { path, .. } => path,
        Each::Crd => "crd",
        Each::Manifest => "manifest",
        Each::Probe => "probe",
        Each::SecretSource => "secretSource",
        Each::FollowerRestart => "followerRestart",
        Each::PolicyParameter => "policyParameter",
    };
    let mut table = json!({"each": each, "when": row.when, "subject": row.subject, "purpose": format!("{:?}", row.purpose), "verbs": verbs, "onRollback": needs.on_rollback});
    let flags = [
        ("isNeverClusterWide", needs.is_never_cluster_wide),
        ("isIncidental", needs.is_incidental),
        ("isSpared", needs.is_spared),
        ("isEarly", row.purpose.is_early()),
    ];
    for (flag, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
        table[flag] = true.into();
    }
    shorten_resources(&mut table);
    table
}

/// The row as one key of a JSON map, in the form that the templates give to any other row.
fn release_row_table(row: &ReleaseRow) -> String {
    let purpose = format!("{:?}", row.purpose);
    let mut table = json!({
        "purpose": purpose,
        "verbs": row.phases.iter().map(|phase| (phase, &row.verbs)).collect::<BTreeMap<_, _>>(),
        "onRollback": if row.is_skipped_in_rollback() { OnRollback::Skipped } else { OnRollback::Same },
        "isNeverClusterWide": true,
        "isEarly": row.is_early(),
    });
    let subject = match &row.subject {
        ReleaseSubject::Events => json!({"kind": resource_table(&kinds::EVENT), "isUnconditional": true}),
        ReleaseSubject::Record(suffix) => json!({
            "kind": resource_table(&kinds::CONFIG_MAP),
            "suffix": suffix,
            "isUnconditional": true,
            "needsSecrets": row.only_with == [Purpose::MakeSecret],
        }),
        ReleaseSubject::Named(resource) => json!({"kind": resource_table(resource)}),
        ReleaseSubject::Own(_) => json!({}),
        // A cleanup Job that keeps the applied objects gets no row whose `each` is the plan.
        ReleaseSubject::Listed => json!({"each": "plan", "isInLiveNamespace": true}),
        ReleaseSubject::Used => {
            json!({"usedFor": row.only_with.iter().map(|own| format!("{own:?}")).collect::<Vec<_>>()})
        }
    };
    json_patch::merge(&mut table, &subject);
    format!("{purpose:?}: {table}")
}

fn shorten_resources(value: &mut Value) {
    if let Ok(resource) = serde_json::from_value::<Resource>(value.clone()) {
        *value = resource_table(&resource);
    } else if let Some(map) = value.as_object_mut() {
        map.values_mut().for_each(shorten_resources);
    } else if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(shorten_resources);
    }
}

/// A JSON Schema with its references resolved and its alternatives merged, so that a template can walk it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    /// The JSON types that are allowed. An empty string allows any type.
    #[serde(skip_serializing_if = "String::is_empty")]
    types: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    keys: BTreeMap<String, Shape>,
    /// The shape of a list's items, or of the values of a map whose keys the user chooses.
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Shape>>,
    /// Copied from the schema: `enum`, `pattern`, `required` and the like.
    #[serde(flatten)]
    limits: Map<String, Value>,
    #[serde(skip)]
    description: Option<String>,
}

impl Shape {
    fn of(schema: &Value, root: &Value) -> Self {
        // If one alternative is a string and another is a map, the string is the short form of the map.
        let mut parts = ["anyOf", "allOf"].iter().flat_map(|key| schema[key].items());
        let inner = match schema["$ref"].as_str() {
            Some(path) => root.pointer(path.trim_start_matches('#')),
            None => parts.rfind(|part| part["type"] != "null"),
        };
        let mut shape = inner.map(|inner| Self::of(inner, root)).unwrap_or_default();
        let types: Vec<_> =
            schema["type"].as_str().into_iter().chain(schema["type"].items().iter().map(Fields::text)).collect();
        if !types.is_empty() {
            shape.types = joined(types.into_iter().filter(|name| *name != "null"), " ");
        }
        shape.keys.extend(schema["properties"].entries().map(|(key, child)| (key.clone(), Self::of(child, root))));
        let patterned = schema["patternProperties"].entries().next().map(|(_, child)| child);
        if let Some(items) =
            schema.get("items").or(schema.get("additionalProperties").filter(|child| **child != false)).or(patterned)
        {
            shape.items = Some(Self::of(items, root).into());
        }
        for key in ["pattern", "maxLength", "required", "x-main-key", "x-rule", "x-never-empty", "x-or-one"] {
            shape.limits.extend(schema.get(key).map(|value| (key.to_owned(), value.clone())));
        }
        let variants = schema["oneOf"]
            .items()
            .iter()
            .flat_map(|variant| variant["enum"].items().iter().chain(variant.get("const")));
        let values = schema["enum"].items().iter().chain(variants);
        let values: Vec<_> = values.filter(|value| !value.is_null()).cloned().collect();
        if !values.is_empty() {
            shape.types = if values[0].is_string() { "string" } else { "integer" }.into();
            shape.limits.insert("enum".into(), values.into());
        }
        shape.description = schema["description"].as_str().map(Into::into).or(shape.description);
        shape
    }

    /// The schema for Helm's check of the values. No key is required, because an empty value means an absent one.
    fn values_schema(&self) -> Value {
        let limits = self.limits.iter().filter(|(key, _)| ["pattern", "maxLength", "enum"].contains(&key.as_str()));
        let mut schema: Value = Value::Object(limits.map(|(key, value)| (key.clone(), value.clone())).collect());
        let short_form = self.limits.contains_key("x-main-key").then_some("string");
        let short_form = short_form.or(self.limits.contains_key("x-or-one").then_some("object"));
        let types: Vec<_> = self.types.split_whitespace().chain(short_form).collect();
        if !types.is_empty() {
            schema["type"] = if types.len() == 1 { types[0].into() } else { types.into() };
        }
        if !self.keys.is_empty() {
            schema["properties"] = self.keys.iter().map(|(key, shape)| (key, shape.values_schema())).collect();
            schema["additionalProperties"] = false.into();
        }
        if let Some(items) = &self.items {
            schema[if self.types == "array" { "items" } else { "additionalProperties" }] = items.values_schema();
        }
        let mut optional = json!({"if": {"$ref": "#/definitions/empty"}, "else": schema});
        if let Some(description) = &self.description {
            optional["description"] = description.split("\n\n").next().map(|summary| summary.replace('\n', " ")).into();
        }
        optional
    }
}
