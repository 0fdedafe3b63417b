//! Reads a kubeconfig file that has unfinished entries, such as `kubectl config set-context NAME` leaves.
//!
//! kubectl takes a missing field to be empty, and objects only if the current context needs that entry. kube refuses
//! the whole file. kube's own reading of files is not used either, because it panics on UTF-16 that is cut short.

use std::{fs, io, path::Path};

use kube::config::{Kubeconfig, KubeconfigError};
use serde_json::{Value, json};

use crate::k8s::Fields;

pub fn read(path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    let unreadable = |error| KubeconfigError::ReadConfig(error, path.into());
    let bytes = fs::read(path).map_err(unreadable)?;
    // A byte order mark selects UTF-16.
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors {
        return Err(unreadable(io::Error::other("it is neither UTF-8 nor UTF-16 text")));
    }
    // If completing the entries does not help, kube's error is kept, because it has the line.
    let mut kubeconfig = Kubeconfig::from_yaml(&text).or_else(|error| parse_completed(&text).ok_or(error))?;
    join_paths(&mut kubeconfig, path.parent().unwrap_or(path));
    Ok(kubeconfig)
}

/// A relative path starts at the kubeconfig's folder. A command without a `/` is left to be found on `PATH`.
fn join_paths(kubeconfig: &mut Kubeconfig, folder: &Path) {
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut paths: Vec<_> = clusters.map(|cluster| &mut cluster.certificate_authority).collect();
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        paths.extend([&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        paths.extend(command.filter(|command| command.as_ref().is_some_and(|command| command.contains('/'))));
    }
    for path in paths {
        *path = path.take().filter(|path| !path.is_empty()).map(|path| folder.join(path).to_string_lossy().into());
    }
}

fn parse_completed(text: &str) -> Option<Kubeconfig> {
    let mut file: Value = serde_saphyr::from_str(text).ok()?;
    complete(&mut file, "");
    serde_json::from_value(file).ok()
}

/// Drops empty values, and gives each field that kube requires an empty one.
fn complete(value: &mut Value, key: &str) {
    match value {
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for item in items {
                complete(item, key);
            }
        }
        Value::Object(map) if key != "extension" => {
            map.retain(|key, child| !child.is_null() && (*child != "" || key == "value"));
            map.iter_mut().for_each(|(key, child)| complete(child, key));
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
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_start_at_the_files_folder_in_either_encoding_and_with_an_unfinished_entry() {
        let folder = tempfile::tempdir().unwrap();
        let (file, beside) =
            (folder.path().join("config"), |name| Some(folder.path().join(name).display().to_string()));
        for contexts in ["[]", "[{name: a, context: {}}]"] {
            let text = format!(
                "\u{feff}{{contexts: {contexts}, clusters: [{{name: a, cluster: {{certificate-authority: ca}}}}], users: [
                {{name: a, user: {{client-certificate: /crt, client-key: key, tokenFile: '', exec: {{command: bin/a}}}}}},
                {{name: b, user: {{tokenFile: token, exec: {{command: aws}}}}}}]}}"
            );
            for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
                fs::write(&file, bytes).unwrap();
                let kubeconfig = read(&file).unwrap();
                assert_eq!(kubeconfig.clusters[0].cluster.clone().unwrap().certificate_authority, beside("ca"));
                let [one, other] = [0, 1].map(|index| kubeconfig.auth_infos[index].auth_info.clone().unwrap());
                assert_eq!(
                    [one.client_certificate, one.client_key, one.token_file, one.exec.unwrap().command],
                    [Some("/crt".into()), beside("key"), None, beside("bin/a")]
                );
                assert_eq!([other.token_file, other.exec.unwrap().command], [beside("token"), Some("aws".into())]);
            }
        }
    }
}
