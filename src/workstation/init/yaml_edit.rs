//! Changes one value in a YAML file, and keeps every other line with its comments.
//!
//! Each result is parsed again, by the parser that reads files as Helm does, so a file is never damaged.

use serde_json::{Value, json};
use yaml_edit::{Document, YamlFile, YamlNode, path::YamlPath};

use crate::{
    failure::{Failure, Result, joined},
    input::Source,
    k8s::Fields,
    report::text::yaml,
};

/// The file's first document, or an empty map.
pub fn parse(name: &str, text: &str) -> Result<Value> {
    Source::read(name, text.as_bytes())?.first_document()
}

pub fn set(name: &str, text: &str, keys: &[&str], value: &Value) -> Result<String> {
    let mut wanted = parse(name, text)?;
    *wanted.at(keys) = value.clone();
    let path = joined(keys.iter().map(|key| key.replace('.', "\\.")), ".");
    edit(name, text, &wanted, |document| document.try_set_path(&path, node(value)?).ok())
}

/// Adds an item to a list at the top of the file.
pub fn append(name: &str, text: &str, key: &str, item: &Value) -> Result<String> {
    let mut wanted = parse(name, text)?;
    if wanted[key].items().is_empty() {
        return set(name, text, &[key], &json!([item]));
    }
    *wanted.at(&[key]) = [wanted[key].items(), std::slice::from_ref(item)].concat().into();
    edit(name, text, &wanted, |document| {
        document.get_sequence(key)?.push(node(item)?);
        Some(())
    })
}

fn node(value: &Value) -> Option<YamlNode> {
    yaml(&json!({"node": value})).parse::<Document>().ok()?.get("node")
}

fn edit(name: &str, text: &str, wanted: &Value, change: impl FnOnce(&Document) -> Option<()>) -> Result<String> {
    if let Ok(file) = text.parse::<YamlFile>()
        && change(&file.ensure_document()).is_some()
        && parse(name, &file.to_string()).is_ok_and(|parsed| parsed == *wanted)
    {
        return Ok(file.to_string());
    }
    let remedy = "write its top level as a block of keys, without anchors, and run again";
    Err(Failure::usage(name, "it cannot be edited without changing its other values", remedy))
}
