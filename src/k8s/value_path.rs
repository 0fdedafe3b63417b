//! The path of one field of an object, as a plan writes it.

use std::str::FromStr;

use serde_json::Value;

use super::{json::pointer_to, name::is_label_key};

/// A path in kubectl's `jsonpath` syntax, without wildcards or filters: `.spec.ports[0].name`, `.a['b.c/d']`.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{text}")]
pub struct ValuePath {
    text: String,
    steps: Vec<ValueStep>,
}

#[derive(Clone, Debug)]
enum ValueStep {
    Key(String),
    Index(usize),
}

impl ValueStep {
    fn of<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => parent.get(key),
            Self::Index(index) => parent.get(index),
        }
    }

    fn key(&self) -> Option<&str> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }
}

impl ValuePath {
    /// A null counts as missing.
    pub fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.steps.iter().try_fold(object, |value, step| step.of(value)).filter(|value| !value.is_null())
    }

    /// Whether the path starts with these keys.
    pub fn is_under(&self, keys: &[&str]) -> bool {
        keys.len() <= self.steps.len() && self.steps.iter().zip(keys).all(|(step, key)| step.key() == Some(key))
    }

    /// The path's keys, or `None` if the path goes through a list.
    pub fn keys(&self) -> Option<Vec<&str>> {
        self.steps.iter().map(ValueStep::key).collect()
    }

    /// A JSON pointer and the value there, which a JSON patch can test to show that this field has not changed.
    pub fn evidence<'a>(&self, mut value: &'a Value) -> (String, &'a Value) {
        let mut pointer = String::new();
        for step in &self.steps {
            (pointer, value) = match (step, step.of(value)) {
                (ValueStep::Key(key), child) if value.is_object() => {
                    (pointer_to(&pointer, key), child.unwrap_or(&Value::Null))
                }
                (ValueStep::Index(index), Some(item)) => (format!("{pointer}/{index}"), item),
                _ => break,
            };
        }
        (pointer, value)
    }

    /// Removes the field, and returns its value if it had one.
    pub fn remove_from(&self, object: &mut Value) -> Option<Value> {
        self.find(object)?;
        let (pointer, _) = self.evidence(object);
        let parent = object.pointer_mut(pointer.rsplit_once('/')?.0)?;
        match self.steps.last()? {
            ValueStep::Key(key) => parent.as_object_mut()?.remove(key),
            ValueStep::Index(index) => Some(parent.as_array_mut()?.remove(*index)),
        }
    }
}

impl FromStr for ValuePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        let mut rest = text;
        while steps.is_empty() || !rest.is_empty() {
            let examples = ".status.phase, .spec.ports[0].name or .metadata.labels['a.b/c']";
            let (step, after) =
                first_step(rest).ok_or_else(|| format!("`{text}` is not a field, such as {examples}"))?;
            steps.push(step);
            rest = after;
        }
        // No object has such a key, so `exists: false` would hold for every object.
        let keys: Vec<_> = steps.iter().map(ValueStep::key).collect();
        let is_impossible = |keys: &[Option<&str>]| match keys {
            [Some("metadata"), Some("labels" | "annotations"), Some(key)] => !is_label_key(&key.to_ascii_lowercase()),
            _ => false,
        };
        if keys.iter().flatten().any(|key| key.trim().is_empty()) || keys.windows(3).any(is_impossible) {
            return Err(format!("`{text}` has an empty or incomplete key, as an unset Helm value would leave"));
        }
        Ok(Self { text: text.into(), steps })
    }
}

fn first_step(text: &str) -> Option<(ValueStep, &str)> {
    if let Some((inside, rest)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let quoted = ['\'', '"'].into_iter().find_map(|quote| inside.strip_prefix(quote)?.strip_suffix(quote));
        let key = quoted.map(|key| ValueStep::Key(key.into()));
        return Some((key.or(inside.parse().ok().map(ValueStep::Index))?, rest));
    }
    let text = text.strip_prefix('.')?;
    let is_escaped = |at: &usize| text.split_at(*at).0.ends_with('\\');
    let end = text.match_indices(['.', '[']).map(|(at, _)| at).find(|at| !is_escaped(at)).unwrap_or(text.len());
    let (key, rest) = text.split_at(end);
    let key = key.replace("\\.", ".");
    // A key with a slash is a prefixed label key, so its dots must be escaped or the key must be in brackets.
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c) || c == '/' && key.contains('.');
    (!key.is_empty() && key.chars().all(is_plain)).then(|| (ValueStep::Key(key.clone()), rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_with_dots_must_be_quoted_or_escaped() {
        let live = json!({"labels": {"a.b/c": "x"}, "ports": [{"name": "x"}]});
        for text in [".labels['a.b/c']", r#".labels["a.b/c"]"#, r".labels.a\.b/c", ".ports[0].name"] {
            assert_eq!(text.parse::<ValuePath>().unwrap().find(&live), Some(&json!("x")), "{text}");
        }
        for text in ["", ".", "labels", ".labels.a.b/c", ".ports[*].name", ".ports[0", ".a..b", "{.a}", ".a[?(@.b)]"] {
            assert!(text.parse::<ValuePath>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_key_that_an_unset_value_has_left_incomplete_is_refused() {
        for key in ["['']", r#"[""]"#, "[' ']", "['b.c/']", "['/b']", "['b./c']", "['.b/c']", r".b\.c/", "['b-']", "[]"]
        {
            assert!(format!(".metadata.labels{key}").parse::<ValuePath>().is_err(), "{key}");
        }
        assert!(".data['']".parse::<ValuePath>().is_err());
        for text in [".spec.paths['/']", ".data['.dockerconfigjson']", ".metadata.annotations['Example.com/A_b']"] {
            assert!(text.parse::<ValuePath>().is_ok(), "{text}");
        }
    }

    #[test]
    fn the_evidence_for_a_missing_field_is_the_nearest_place_that_a_json_patch_can_test() {
        let live = json!({"a": {"b/c": 1, "list": [2]}});
        for (text, pointer, value) in [
            (".a['b/c']", "/a/b~1c", json!(1)),
            (".a.x.y", "/a/x", Value::Null),
            (".a.list[0]", "/a/list/0", json!(2)),
            (".a.list[1].x", "/a/list", json!([2])),
        ] {
            assert_eq!(text.parse::<ValuePath>().unwrap().evidence(&live), (pointer.into(), &value), "{text}");
        }
    }
}
