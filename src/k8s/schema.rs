//! Compares two structural schemas, by themselves and for one object. No I/O.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::k8s::{Fields, Object, contains};

/// How a schema treats one field.
#[derive(Clone, Copy)]
enum Slot<'a> {
    Pruned,
    /// Kept whatever it holds.
    Free,
    Typed(&'a Value),
}

/// The server keeps these at the top of every object, and of every embedded one, whatever the schema says.
const ALWAYS_KEPT: [&str; 3] = ["apiVersion", "kind", "metadata"];
/// Stands for the keys that a schema does not list.
const ANY_KEY: &str = "*";

impl<'a> Slot<'a> {
    fn field(self, key: &str, is_root: bool) -> Self {
        let Self::Typed(schema) = self else { return self };
        let is_resource = is_root || schema["x-kubernetes-embedded-resource"] == true;
        if is_resource && ALWAYS_KEPT.contains(&key) {
            Self::Free
        } else if let Some(child) = schema["properties"].get(key) {
            Self::Typed(child)
        } else if schema["additionalProperties"].is_object() || schema["additionalProperties"] == true {
            // `true` acts as an empty schema: any value stays, but a map in it loses its keys.
            Self::Typed(&schema["additionalProperties"])
        } else if schema["x-kubernetes-preserve-unknown-fields"] == true {
            Self::Free
        } else {
            Self::Pruned
        }
    }

    fn item(self) -> Self {
        match self {
            Self::Typed(schema) if schema["items"].is_object() => Self::Typed(&schema["items"]),
            Self::Typed(schema) if schema["x-kubernetes-preserve-unknown-fields"] == true => Self::Free,
            other => other,
        }
    }

    fn schema(self) -> &'a Value {
        if let Self::Typed(schema) = self { schema } else { &Value::Null }
    }

    fn accepts(self, kind: Kind) -> bool {
        let schema = self.schema();
        match (kind, schema["type"].text()) {
            _ if matches!(self, Self::Pruned) => false,
            (Kind::Null, _) => schema["nullable"] == true || matches!(self, Self::Free),
            _ if schema["x-kubernetes-int-or-string"] == true => matches!(kind, Kind::Integer | Kind::String),
            (_, "") | (Kind::Integer, "number") => true,
            (_, name) => name == kind.name(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    const ALL: [Self; 7] =
        [Self::Null, Self::Boolean, Self::Integer, Self::Number, Self::String, Self::Array, Self::Object];

    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() == 0.0) => Self::Integer,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }

    fn name(self) -> &'static str {
        ["null", "boolean", "integer", "number", "string", "array", "object"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Dropped(String),
    Retyped(String),
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dropped(path) => write!(f, "drops {path}"),
            Self::Retyped(path) => write!(f, "retypes {path}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// What an object could lose. If there is nothing, no object need be read.
    pub losses: BTreeSet<Loss>,
    /// Validation that an object may have passed before and fail now.
    pub tightened: Vec<String>,
}

pub fn compare(old: &Value, new: &Value) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.visit(Slot::Typed(old), Slot::Typed(new), "");
    comparison
}

impl Comparison {
    fn visit(&mut self, old: Slot, new: Slot, path: &str) {
        match (old, new) {
            (Slot::Pruned, _) | (_, Slot::Free) => return,
            (_, Slot::Pruned) => {
                self.losses.insert(Loss::Dropped(path.into()));
                return;
            }
            _ => {}
        }
        if Kind::ALL.iter().any(|kind| old.accepts(*kind) && !new.accepts(*kind)) {
            self.losses.insert(Loss::Retyped(path.into()));
        }
        let shown = if path.is_empty() { "the object" } else { path };
        self.tightened.extend(tightenings(old.schema(), new.schema()).map(|what| format!("{shown}: {what}")));
        if old.accepts(Kind::Object) && new.accepts(Kind::Object) {
            let listed = [old, new].into_iter().flat_map(|slot| slot.schema()["properties"].entries());
            for key in listed.map(|(key, _)| key.as_str()).chain([ANY_KEY]).collect::<BTreeSet<_>>() {
                let is_root = path.is_empty();
                self.visit(old.field(key, is_root), new.field(key, is_root), &format!("{path}.{key}"));
            }
            // An embedded resource keeps these without listing them.
            for key in ALWAYS_KEPT.iter().filter(|_| old.schema()["x-kubernetes-embedded-resource"] == true) {
                self.visit(Slot::Free, new.field(key, path.is_empty()), &format!("{path}.{key}"));
            }
        }
        let has_items = [old, new].iter().any(|slot| slot.schema()["items"].is_object());
        if has_items && old.accepts(Kind::Array) && new.accepts(Kind::Array) {
            self.visit(old.item(), new.item(), &format!("{path}[]"));
        }
    }
}

fn tightenings<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = String> + 'a {
    let required = new["required"].items().iter().filter(|key| !old["required"].items().contains(key));
    let required = required.filter(|key| new["properties"][key.text()]["default"].is_null());
    let has_rule = |rule: &Value| old["x-kubernetes-validations"].items().iter().any(|it| it["rule"] == rule["rule"]);
    let rules = new["x-kubernetes-validations"].items().iter().filter(move |rule| !has_rule(rule));
    let keywords = new.entries().filter(|(key, value)| {
        let (was, bounds) = (&old[key], old[key].as_f64().zip(value.as_f64()));
        match key.as_str() {
            "minimum" | "minLength" | "minItems" | "minProperties" => bounds.is_none_or(|(was, is)| is > was),
            "maximum" | "maxLength" | "maxItems" | "maxProperties" => bounds.is_none_or(|(was, is)| is < was),
            "enum" => was.is_null() || was.items().iter().any(|it| !value.items().contains(it)),
            "exclusiveMinimum" | "exclusiveMaximum" => **value == true && *was != true,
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

/// What `object`, read under `old`, would lose under `new`.
pub fn losses(object: &Object, old: &Value, new: &Value) -> BTreeSet<Loss> {
    let owners: Vec<_> = object.managed_fields().iter().map(|entry| &entry["fieldsV1"]).collect();
    let mut found = BTreeSet::new();
    walk(object, Slot::Typed(old), Slot::Typed(new), &Ownership::Partly(owners), "", &mut found);
    found
}

fn walk(value: &Value, old: Slot, new: Slot, ownership: &Ownership, path: &str, found: &mut BTreeSet<Loss>) {
    if matches!(new, Slot::Free) || matches!(old, Slot::Pruned) {
        return;
    }
    if !new.accepts(Kind::of(value)) {
        let is_unused = ownership.is_nobodys() && is_default(value, old);
        // A value that the old schema did not accept either is not this change's doing.
        if !is_unused && old.accepts(Kind::of(value)) {
            found.insert(if matches!(new, Slot::Pruned) {
                Loss::Dropped(path.into())
            } else {
                Loss::Retyped(path.into())
            });
        }
        return;
    }
    for (key, child) in value.entries() {
        let is_listed = [old, new].iter().any(|slot| slot.schema()["properties"].get(key).is_some());
        let below = format!("{path}.{}", if is_listed { key } else { ANY_KEY });
        let is_root = path.is_empty();
        walk(child, old.field(key, is_root), new.field(key, is_root), &ownership.field(key), &below, found);
    }
    for item in value.items() {
        walk(item, old.item(), new.item(), &ownership.item(item), &format!("{path}[]"), found);
    }
}

/// Whether defaulting alone could have produced the value.
fn is_default(value: &Value, slot: Slot) -> bool {
    slot.schema().get("default").is_some_and(|default| {
        let is_filled_in =
            |(key, child): (&String, &Value)| default[key] == *child || is_default(child, slot.field(key, false));
        default == value || value.is_object() && contains(value, default) && value.entries().all(is_filled_in)
    })
}

/// Who owns a field, by `managedFields`.
enum Ownership<'a> {
    /// It is inside something that is owned as a whole, so a default there cannot be told from a choice.
    Wholly,
    /// The owners' field sets, from this field down.
    Partly(Vec<&'a Value>),
}

impl Ownership<'_> {
    fn is_nobodys(&self) -> bool {
        matches!(self, Self::Partly(owners) if owners.is_empty())
    }

    fn field(&self, key: &str) -> Self {
        self.below(|name| name.strip_prefix("f:") == Some(key))
    }

    fn item(&self, item: &Value) -> Self {
        let keys = |name: &str| serde_json::from_str(name.strip_prefix("k:")?).ok();
        self.below(|name| keys(name).is_some_and(|keys: Value| contains(item, &keys)) || name.starts_with("v:"))
    }

    fn below(&self, is_child: impl Fn(&str) -> bool) -> Self {
        match self {
            Self::Partly(owners) if owners.iter().all(|set| set.entries().next().is_some()) => {
                let children = owners.iter().flat_map(|set| set.entries()).filter(|(name, _)| is_child(name));
                Self::Partly(children.map(|(_, set)| set).collect())
            }
            _ => Self::Wholly,
        }
    }
}

#[cfg(test)]
mod tests;
