//! The rules that apply to a whole plan file: an empty value means an absent one, and every error names a line.

use std::{borrow::Cow, fmt, marker::PhantomData, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::strict::StrictValue;
use crate::{
    failure::{Failure, Result},
    input::Place,
};

/// The values of these keys are Kubernetes content, in which an empty value may be deliberate and is kept.
const VERBATIM: [&str; 6] = ["apply", "patches", "probe", "labels", "annotations", "merge"];
/// These keys narrow a target. An empty one is kept and then refused, since dropping it would widen the target.
const NARROWING: [&str; 2] = ["selector", "where"];

pub fn typed<'de, T: Deserialize<'de>>(value: &'de Value, place: &Place) -> Result<T> {
    serde_path_to_error::deserialize(StrictValue(value)).map_err(|error| explain(&error, place))
}

/// Drops the empty values that Helm renders for unset ones. An empty list item becomes null, to keep the indexes.
pub fn normalise(value: &mut Value, place: &Place, is_known_key: fn(&str) -> bool) -> Result<()> {
    let is_empty = match value {
        Value::Object(map) => {
            let has_target = map.contains_key("target");
            for (key, item) in map.iter_mut() {
                if has_target && NARROWING.contains(&key.as_str()) {
                    if item.is_null() {
                        *item = "".into();
                    }
                } else if !VERBATIM.contains(&key.as_str()) || is_blank(item) {
                    normalise(item, &place.key(key), is_known_key)?;
                }
            }
            // An unknown key is kept even if its value is empty, so that the typo is reported.
            map.retain(|key, item| !item.is_null() || !is_known_key(key));
            map.is_empty()
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                normalise(item, &place.index(index), is_known_key)?;
            }
            items.iter().all(Value::is_null)
        }
        _ if place.helm_expression_in(value).is_some() => return Err(unrendered(place)),
        _ => *value == "",
    };
    if is_empty {
        *value = Value::Null;
    }
    Ok(())
}

pub fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == "" || *value == json!([]) || *value == json!({})
}

pub fn unrendered(place: &Place) -> Failure {
    place.fail("the value still has its braces", "render the Helm expression first")
}

fn explain(error: &serde_path_to_error::Error<serde_json::Error>, root: &Place) -> Failure {
    let place = error.path().iter().fold(root.clone(), |place, segment| match segment {
        Segment::Seq { index } => place.index(*index),
        Segment::Map { key } => place.key(key),
        Segment::Enum { .. } | Segment::Unknown => place,
    });
    let message = error.inner().to_string();
    let subject = if error.path().iter().len() == 0 { "the document".into() } else { error.path().to_string() };

    if let Some((unknown, known)) = message.strip_prefix("unknown field `").and_then(|m| m.rsplit_once("`, expected")) {
        let known: Vec<_> = known.split('`').skip(1).step_by(2).collect();
        let distance = |key: &&&str| strsim::damerau_levenshtein(&key.to_lowercase(), &unknown.to_lowercase());
        let nearest = known.iter().min_by_key(distance).unwrap_or(&"");
        let cause = format!("unknown key `{unknown}`; the nearest known key is `{nearest}`");
        return place.fail(cause, format!("use one of: {}", known.join(", ")));
    }
    if let Some((found, expected)) = message.strip_prefix("invalid type: ").and_then(|m| m.rsplit_once(", expected ")) {
        // serde's message quotes the value. That is cut off, since a wrong file passed as the plan may hold a token.
        let found = found.split(['"', '`']).next().unwrap_or_default().trim().replace("sequence", "list");
        let expected =
            if expected.starts_with("struct ") { "a map".into() } else { expected.replace("sequence", "list") };
        if found == "list" && expected == "a map" {
            let remedy = "write `key: value` there, with no `-` before it and no square brackets around it";
            return place.fail(format!("{subject} must be a map, but is a list"), remedy);
        }
        let remedy = "check the indentation, and quote any text that YAML would read as a number or as yes or no";
        return place.fail(format!("{subject} must be {expected}, but is of type {found}"), remedy);
    }
    let message = message.replace("missing field", "missing key").replace("unknown variant", "unknown value");
    place.fail(format!("{subject}: {message}"), "correct it; `hookwright schema` describes every key")
}

/// A list in a plan file, in which empty items are skipped.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct SparseList<T>(Vec<Option<T>>);

impl<T> Default for SparseList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> SparseList<T> {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn values(self) -> impl Iterator<Item = T> {
        self.0.into_iter().flatten()
    }

    /// Each item with its index in the plan file, which counts the empty items too.
    pub fn indexed(self) -> impl Iterator<Item = (usize, T)> {
        self.0.into_iter().enumerate().filter_map(|(index, item)| Some((index, item?)))
    }

    /// Each item with its location in the plan file. `list` is the location of the list itself.
    pub fn placed(self, list: Place<'_>) -> impl Iterator<Item = (T, Place<'_>)> {
        self.indexed().map(move |(index, item)| (item, list.index(index)))
    }
}

impl<E> SparseList<Shorthand<E>> {
    pub fn check_each<T>(self, list: Place, check: impl Fn(E, &Place) -> Result<T>) -> Result<Vec<T>> {
        self.placed(list).map(|(entry, place)| check(entry.0, &place)).collect()
    }
}

/// A map with one main key, which may also be written as just that key's value.
pub struct Shorthand<T>(pub T);

pub trait MainKey {
    const KEY: &'static str;
}

impl<'de, T: Deserialize<'de> + MainKey> Deserialize<'de> for Shorthand<T> {
    // This is written by hand because an untagged enum would lose the path and the cause of an error in the map.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + MainKey> de::Visitor<'de> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "a string, or a map with `{}`", T::KEY)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
                T::deserialize(de::value::MapDeserializer::new(std::iter::once((T::KEY, text))))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema + MainKey> JsonSchema for Shorthand<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}OrString", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<T>()], "x-main-key": T::KEY})
    }
}

/// A value that is parsed from a string. A number is accepted as its digits, as in `rotation: 2027` or `grace: 0`.
#[derive(JsonSchema)]
#[schemars(inline, bound = "", rename = "Text", description = "", extend("type" = ["string", "number"]))]
pub struct Text<T>(#[schemars(with = "Value")] pub T);

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::Number(number) => number.to_string(),
            other => String::deserialize(other).map_err(de::Error::custom)?,
        };
        text.parse().map(Self).map_err(de::Error::custom)
    }
}
