//! Compares two CRD schemas without reading any object, to find out whether the objects need to be checked.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    effects::Effect,
    slot::{JsonType, Slot},
};
use crate::k8s::Fields;

#[derive(Debug, Default)]
pub struct Comparison {
    /// The fields that an object could lose, or that could become invalid.
    pub losses: BTreeSet<Effect>,
    pub changed_defaults: BTreeSet<Effect>,
    /// The validation rules that have become stricter, so that an existing object may now fail them.
    pub tightened: Vec<String>,
}

pub fn compare(old: &Value, new: &Value) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.visit(Slot::root(old), Slot::root(new), "", false);
    comparison
}

impl Comparison {
    fn visit(&mut self, old: Slot, new: Slot, path: &str, is_item: bool) {
        match (old, new) {
            (Slot::Pruned, _) | (Slot::Free | Slot::Bare, Slot::Free) | (Slot::Bare, Slot::Bare) => return,
            (_, Slot::Pruned) | (Slot::Free, Slot::Bare) => {
                self.losses.insert(Effect::Dropped(path.into()));
                return;
            }
            _ => {}
        }
        let is_narrower = |kind: &JsonType| {
            old.accepts(*kind) && !new.accepts(*kind) || old.keeps(*kind, is_item) && !new.keeps(*kind, is_item)
        };
        if JsonType::ALL.iter().any(is_narrower) {
            self.losses.insert(Effect::Retyped(path.into()));
        }
        if old.default() != new.default() && !is_item {
            self.changed_defaults.insert(Effect::DefaultChanged(path.into()));
        }
        let shown = if path.is_empty() { "the object" } else { path };
        self.tightened.extend(tightenings(old.schema(), new.schema()).map(|what| format!("{shown}: {what}")));

        // Children are compared whatever `type` says, since an object may hold a map or a list from an earlier schema.
        for key in old.listed_keys().chain(new.listed_keys()).collect::<BTreeSet<_>>() {
            self.visit(old.field(Some(key)), new.field(Some(key)), &format!("{path}.{key}"), false);
        }
        let known = self.losses.len();
        self.visit(old.field(None), new.field(None), &format!("{path}.*"), false);
        if self.losses.len() == known || [old, new].iter().any(|slot| slot.schema()["items"].is_object()) {
            self.visit(old.item(), new.item(), &format!("{path}[]"), true);
        }
    }
}

fn tightenings<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = String> + 'a {
    let required = new["required"].items().iter().filter(|key| !old["required"].items().contains(key));
    let required = required.filter(|key| new["properties"][key.text()]["default"].is_null());
    let has_rule =
        |rule: &Value| old["x-kubernetes-validations"].items().iter().any(|earlier| earlier["rule"] == rule["rule"]);
    let rules = new["x-kubernetes-validations"].items().iter().filter(move |rule| !has_rule(rule));
    let keywords = new.entries().filter(|(key, value)| {
        let was = &old[key];
        let bounds = old[key].as_f64().zip(value.as_f64());
        match key.as_str() {
            "minimum" | "minLength" | "minItems" | "minProperties" => bounds.is_none_or(|(was, is)| is > was),
            "maximum" | "maxLength" | "maxItems" | "maxProperties" => bounds.is_none_or(|(was, is)| is < was),
            "enum" => was.is_null() || was.items().iter().any(|allowed| !value.items().contains(allowed)),
            "exclusiveMinimum" | "exclusiveMaximum" => **value == true && *was != true,
            "additionalProperties" => **value == false && *was != false,
            "x-kubernetes-list-type" => was != *value && **value != "atomic",
            "pattern" | "format" | "multipleOf" | "allOf" | "anyOf" | "oneOf" | "not" => was != *value,
            _ => false,
        }
    });
    let required = required.map(|key| format!("{} is now required", key.text()));
    required
        .chain(rules.map(|rule| format!("new rule {}", rule["rule"])))
        .chain(keywords.map(|(key, _)| format!("stricter {key}")))
}
