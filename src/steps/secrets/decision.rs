//! Which keys of a Secret to write. No I/O.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::{values, values::SecretBytes};
use crate::{
    failure::{Failure, Result, joined},
    k8s::{DataKey, FIELD_MANAGER, Fields, Name, Object, decode_bytes, encode_bytes, ownership, ownership::DERIVED},
    pki::KeyError,
    plan::{KeyFormat, Recipe, Secret, TextSegment, ValueSource},
};

const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct SecretUpdate {
    /// The patch to merge into the Secret. This is `None` if the Secret needs no change.
    pub content: Option<Value>,
    pub keys: Vec<String>,
    pub warnings: Vec<String>,
}

/// What to do with a `text` that refers to a Secret or a key that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub enum IfUnready {
    Fail,
    /// Skip the text, because it may refer to a certificate that `post` issues. `post` then writes the text.
    LeaveForPost,
}

/// `sources` has the other Secrets that this Secret's `text` keys refer to, except for those that do not exist.
pub fn decide(
    secret: &Secret,
    live: Option<&Object>,
    sources: &BTreeMap<Name, Object>,
    unready: IfUnready,
) -> Result<SecretUpdate> {
    let stored = live.map_or(&Value::Null, |live| &live["data"]);
    let mut maker = KeyGenerator { secret, sources, data: stored.clone() };
    let listed = live.and_then(|live| live.annotation(DERIVED)).unwrap_or_default();
    let (mut derived, mut change): (Vec<_>, _) = (listed.split_terminator(',').collect(), SecretUpdate::default());
    for (key, recipe) in &secret.keys {
        let is_derived = matches!(recipe, Recipe::PublicKey(_) | Recipe::Text(_));
        let is_ours = derived.contains(&&**key) && live.is_some_and(|live| is_only_ours(live, key));
        match stored.get(&**key) {
            Some(_) if is_derived && is_ours => {}
            Some(value) if *value == "" => {
                let warning = format!("the key {key} is empty, and is left empty. Remove it to have it generated");
                change.warnings.push(warning);
                continue;
            }
            Some(value) => {
                // An adopted text may differ from the plan's, so it is reported only when one of its values changes.
                let is_new =
                    |source: &ValueSource| source.secret.is_none() && change.keys.contains(&source.key.to_string());
                let should_follow =
                    matches!(recipe, Recipe::PublicKey(_)) || derived.contains(&&**key) || recipe.sources().any(is_new);
                if is_derived
                    && should_follow
                    && maker.make(key, recipe).is_ok_and(|made| !matches_stored(&made, &decode_bytes(value)))
                {
                    change.warnings.push(format!(
                        "the key {key} does not match the values that it is derived from, and is left unchanged, since someone else wrote it. Remove it to have it generated"
                    ));
                }
                continue;
            }
            None => {}
        }
        let value = match maker.make(key, recipe) {
            Err(_) if unready == IfUnready::LeaveForPost && matches!(recipe, Recipe::Text(_)) => continue,
            made => encode_bytes(made?),
        };
        if stored[&**key] != value {
            *maker.data.at(&[key]) = value;
            derived.retain(|name| *name != &**key);
            if is_derived {
                derived.push(&**key);
            }
            change.keys.push(key.to_string());
        }
    }
    if change.keys.is_empty() {
        return Ok(change);
    }
    if let Some(live) = live {
        check_writable(secret, live, &change.keys)?;
    }
    derived.sort_unstable();
    let data: Value = change.keys.iter().map(|key| (key, maker.data[key].take())).collect();
    let mut content = json!({"data": data});
    if live.is_none() {
        content["metadata"] = json!({"annotations": ownership::missing_keep_annotations(None)});
        content["type"] = secret.new_type.as_deref().unwrap_or("Opaque").into();
    }
    if derived.join(",") != listed {
        *content.at(&["metadata", "annotations", DERIVED]) = derived.join(",").into();
    }
    Ok(SecretUpdate { content: Some(content), ..change })
}

/// Compares a derived value with the stored one. A stored `authorized_keys` line may have an extra comment.
fn matches_stored(made: &[u8], stored: &[u8]) -> bool {
    stored.starts_with(made.trim_ascii_end())
}

/// Whether only hookwright owns this key, so nobody has edited it. Earlier versions used another field manager.
fn is_only_ours(live: &Object, key: &str) -> bool {
    let entries = live.managed_fields();
    let owners = entries.owners_of_key(key);
    !owners.is_empty()
        && owners.iter().all(|entry| [ownership::SECRETS_MANAGER, FIELD_MANAGER].contains(&&*entry.manager))
}

fn check_writable(secret: &Secret, live: &Object, keys: &[String]) -> Result<()> {
    let (obstacle, remedy) = if ownership::is_managed_by_cert_manager(live) {
        ("cert-manager owns it", "put these keys in another Secret")
    } else if live.is_immutable() {
        ("it is immutable", "recreate it without `immutable`, with the same data")
    } else {
        return Ok(());
    };
    Err(Failure::refused(&secret.object, format!("{obstacle}, so {} cannot be written", joined(keys, ", ")), remedy))
}

struct KeyGenerator<'a> {
    secret: &'a Secret,
    sources: &'a BTreeMap<Name, Object>,
    /// The Secret's data, including the values that have been generated so far.
    data: Value,
}

impl KeyGenerator<'_> {
    fn make(&self, key: &DataKey, recipe: &Recipe) -> Result<SecretBytes> {
        let failed = |cause: String, remedy| Failure::refused(&self.secret.object, cause, remedy);
        let unmade = |error: KeyError| failed(format!("the key {key} cannot be generated: {error}"), "run again");
        match recipe {
            Recipe::Random(length, alphabet) => values::random(*length, *alphabet).map_err(unmade),
            Recipe::PrivateKey(kind, format) => values::private_key(*kind, *format).map_err(unmade),
            Recipe::PublicKey(private) => {
                let is_for_ssh = |(key, recipe): &(DataKey, Recipe)| {
                    key == private && matches!(recipe, Recipe::PrivateKey(_, KeyFormat::OpenSsh))
                };
                let cause = format!(
                    "the key {private} holds no private key that can be read, so {key} cannot be derived from it"
                );
                let pem = SecretBytes::new(decode_bytes(&self.data[&**private]));
                values::public_key(&pem, self.secret.keys.iter().any(is_for_ssh))
                    .map_err(|_| failed(cause, "fix it, or remove it to have a new pair generated"))
            }
            Recipe::Text(parts) => {
                let mut text = SecretBytes::default();
                for part in parts {
                    match part {
                        TextSegment::Literal(literal) => text.extend(literal.bytes()),
                        TextSegment::Value { source, is_base64: false } => text.extend(self.value(key, source)?.iter()),
                        TextSegment::Value { source, is_base64: true } => {
                            text.extend(Zeroizing::new(BASE64_STANDARD.encode(&*self.value(key, source)?)).bytes());
                        }
                    }
                    if text.len() > MOST_BYTES {
                        return Err(failed(format!("the text of {key} is more than a Secret can hold"), "shorten it"));
                    }
                }
                Ok(text)
            }
        }
    }

    fn value(&self, of: &DataKey, ValueSource { secret, key }: &ValueSource) -> Result<SecretBytes> {
        let name = secret.clone().map_or(self.secret.object.name.clone(), Name::from);
        let data = if name == self.secret.object.name {
            Some(&self.data)
        } else {
            self.sources.get(&name).map(|secret| &secret["data"])
        };
        data.and_then(|data| data.get(&**key)).map(|value| decode_bytes(value).into()).ok_or_else(|| {
            let lack = if data.is_some() { "has no such key" } else { "does not exist" };
            let remedy =
                "correct the name, or create that Secret first. `secrets` comes before the chart's own objects";
            let cause = format!("the text of {of} refers to {name}/{key}, and that Secret {lack}");
            Failure::refused(&self.secret.object, cause, remedy)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::parse;

    const PLAN: &str = "secrets: [{secret: db, keys: {password: {random: 8}, url: {text: 'db:${password}'}}}]";
    const OURS: &str = ownership::SECRETS_MANAGER;

    /// Each key comes with its value and its field manager. `url` is marked as derived if `is_marked`.
    fn stored(keys: &[(&str, &str, &str)], is_marked: bool) -> Object {
        let data: Value = keys.iter().map(|(key, value, _)| (*key, encode_bytes(value))).collect();
        let entry = |(key, _, manager): &(&str, &str, &str)| json!({"manager": manager, "fieldsV1": {"f:data": {format!("f:{key}"): {}}}});
        let (entries, marks): (Value, _) = (keys.iter().map(entry).collect(), if is_marked { "url" } else { "" });
        Object(json!({"metadata": {"annotations": {DERIVED: marks}, "managedFields": entries}, "data": data}))
    }

    fn decide_for(plan: &str, live: Option<&Object>, unready: IfUnready) -> Result<SecretUpdate> {
        decide(&parse(plan).unwrap().secrets[0], live, &BTreeMap::new(), unready)
    }

    #[test]
    fn a_key_is_written_only_if_it_is_absent_or_is_a_text_that_hookwright_alone_wrote() {
        let (password, stale) = (("password", "new", "admin"), |manager| ("url", "db:old", manager));
        for (live, written, warning) in [
            (stored(&[], false), "password url", ""),
            (stored(&[password], false), "url", ""),
            (stored(&[password, ("url", "db:new", OURS)], true), "", ""),
            (stored(&[password, stale(OURS)], true), "url", ""),
            (stored(&[password, stale(FIELD_MANAGER)], true), "url", ""),
            (stored(&[password, stale("admin")], true), "", "someone else wrote it"),
            (stored(&[password, ("url", "db:new", "admin")], true), "", ""),
            (stored(&[password, stale(OURS), stale("admin")], true), "", "someone else wrote it"),
            (stored(&[password, stale(OURS)], false), "", ""),
            (stored(&[stale("helm")], false), "password", "someone else wrote it"),
            (stored(&[("password", "", "helm"), stale("helm")], false), "", "is empty"),
        ] {
            let change = decide_for(PLAN, Some(&live), IfUnready::Fail).unwrap();
            assert_eq!(change.keys.join(" "), written, "{}", live.0);
            let warnings = change.warnings.concat();
            assert!(warnings.contains(warning) && warnings.is_empty() == warning.is_empty(), "{}: {warnings}", live.0);
            let content = change.content.unwrap_or_default();
            assert_eq!(content["data"].entries().count(), change.keys.len());
            assert!(content["type"].is_null(), "the type of an existing Secret cannot change");
        }
    }

    #[test]
    fn a_new_secret_is_protected_and_lists_its_derived_keys() {
        let content = Object(decide_for(PLAN, None, IfUnready::Fail).unwrap().content.unwrap());
        assert_eq!(
            [content.annotation(DERIVED), content.annotation(ownership::HELM_KEEP)],
            [Some("url"), Some("keep")]
        );
        assert_eq!(content.secret_value("url"), [b"db:".to_vec(), content.secret_value("password")].concat());
    }

    #[test]
    fn what_cannot_be_written_or_made_is_refused_with_its_cause() {
        let refers = "secrets: [{secret: db, keys: {url: {text: '${other/key}'}}}]";
        let issued = json!({"metadata": {"annotations": {ownership::CERT_MANAGER: "a"}}});
        for (plan, live, expected) in [
            (PLAN, json!({"immutable": true}), "it is immutable"),
            (PLAN, issued, "cert-manager owns it"),
            (refers, json!({}), "that Secret does not exist"),
        ] {
            let failure = decide_for(plan, Some(&Object(live)), IfUnready::Fail).err().unwrap();
            assert!(failure.to_string().contains(expected), "{failure}");
        }
        assert!(decide_for(refers, None, IfUnready::LeaveForPost).unwrap().content.is_none());
    }
}
