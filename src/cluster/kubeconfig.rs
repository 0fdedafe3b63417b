//! Reads a kubeconfig file that has unfinished entries, such as `kubectl config set-context NAME` leaves.
//!
//! kubectl takes a missing field to be empty, and objects only if the current context needs that entry. kube refuses
//! the whole file.

use std::{fs, path::Path};

use kube::config::{Kubeconfig, KubeconfigError};
use serde_json::{Value, json};

use crate::k8s::Fields;

pub fn read(path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    // If completing the entries does not help, kube's error is kept, because it has the line.
    Kubeconfig::read_from(path).or_else(|error| read_completed(path).ok_or(error))
}

fn read_completed(path: &Path) -> Option<Kubeconfig> {
    let mut file: Value = serde_saphyr::from_str(&fs::read_to_string(path).ok()?).ok()?;
    complete(&mut file, "", path.parent()?);
    serde_json::from_value(file).ok()
}

/// Drops empty values, gives each field that kube requires an empty one, and joins paths to `folder` as kube does.
fn complete(value: &mut Value, key: &str, folder: &Path) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for item in items {
                complete(item, key, folder);
            }
        }
        Value::Object(map) if key != "extension" => {
            map.retain(|key, child| !child.is_null() && (*child != "" || key == "value"));
            map.iter_mut().for_each(|(key, child)| complete(child, key, folder));
            let required = match key {
                "clusters" | "users" | "contexts" | "auth-provider" => json!({"name": ""}),
                "extensions" => json!({"name": "", "extension": {}}),
                "context" => json!({"cluster": ""}),
                _ => Value::Null,
            };
            for (key, empty) in required.entries() {
                map.entry(key).or_insert(empty.clone());
            }
        }
        Value::Number(number) => *value = number.to_string().into(),
        Value::String(text) => {
            let is_file = ["certificate-authority", "client-certificate", "client-key", "tokenFile"].contains(&key);
            if is_file || key == "command" && text.contains('/') {
                *text = folder.join(&text).to_string_lossy().into();
            }
        }
        _ => {}
    }
}
