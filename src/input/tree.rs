//! Builds a document's JSON tree, with a limit on the number of maps. The parser's own limits count all nodes equally,
//! but a map takes twenty times as much memory as any other node.

use std::{cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::dialect::MERGE_KEY;

/// This many maps take about 80 MB. All ten Prometheus CRDs together have a third as many.
pub const MAX_MAPS: usize = 70_000;
pub const TOO_MANY_MAPS: &str = "too many maps";
pub const BAD_MERGE: &str = "the value of `<<` must be a map or a list of maps";

pub struct Tree(pub Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Builder { maps: &Cell::new(0) }.deserialize(deserializer).map(Self)
    }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    maps: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str), visit_string(String));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        if self.maps.replace(self.maps.get() + 1) == MAX_MAPS {
            return Err(A::Error::custom(TOO_MANY_MAPS));
        }
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(self)?;
            if key.starts_with(MERGE_KEY) {
                merge(&mut map, value).map_err(A::Error::custom)?;
            } else {
                map.insert(key, value);
            }
        }
        Ok(map.into())
    }
}

/// Merged keys replace the keys that the map has so far. Within a list of maps, the first map wins.
fn merge(map: &mut Map<String, Value>, merged: Value) -> Result<(), &'static str> {
    let sources = match merged {
        Value::Array(items) => items,
        single => vec![single],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else { return Err(BAD_MERGE) };
        map.extend(source);
    }
    Ok(())
}
