//! Which keys of a Secret to write. No I/O.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::{values, values::Bytes};
use crate::{
    failure::{Failure, Result, joined},
    k8s::{DataKey, FIELD_MANAGER, Fields, Name, Object, decode_bytes, encode_bytes, ownership, ownership::DERIVED},
    pki::KeyError,
    plan::{KeyFormat, Part, Recipe, Secret, Source},
};

const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Change {
    /// To merge into the Secret. `None` if it has all that it should.
    pub content: Option<Value>,
    pub keys: Vec<String>,
    pub warnings: Vec<String>,
}

/// What becomes of a text that refers to something that is not there.
#[derive(Clone, Copy, PartialEq)]
pub enum IfUnready {
    Fail,
    /// It may be from a certificate that only `post` fills, which then makes the text too.
    LeaveForPost,
}

/// `sources` has those of the other Secrets that exist.
pub fn decide(
    secret: &Secret,
    live: Option<&Object>,
    sources: &BTreeMap<Name, Object>,
    unready: IfUnready,
) -> Result<Change> {
    let stored = live.map_or(&Value::Null, |live| &live["data"]);
    let mut maker = Maker { secret, sources, data: stored.clone() };
    let listed = live.and_then(|live| live.annotation(DERIVED)).unwrap_or_default();
    let (mut derived, mut change): (Vec<_>, _) = (listed.split_terminator(',').collect(), Change::default());
    for (key, recipe) in &secret.keys {
        let is_derived = matches!(recipe, Recipe::PublicKey(_) | Recipe::Text(_));
        let is_ours = derived.contains(&&**key) && live.is_some_and(|live| is_only_ours(live, key));
        match stored.get(&**key) {
            Some(_) if is_derived && is_ours => {}
            Some(value) if *value == "" => {
                change.warnings.push(format!("the key {key} is empty, and stays so. Remove it to have it made"));
                continue;
            }
            Some(value) => {
                // A text that a chart wrote is expected to differ, until something that it is made from changes.
                let should_follow = matches!(recipe, Recipe::PublicKey(_))
                    || derived.contains(&&**key)
                    || recipe.sources().any(|it| it.secret.is_none() && change.keys.contains(&it.key.to_string()));
                if is_derived
                    && should_follow
                    && maker.make(key, recipe).is_ok_and(|made| !is_alike(&made, &decode_bytes(value)))
                {
                    change.warnings.push(format!(
                        "the key {key} does not fit what it is made from, and stays so, since someone else wrote it. Remove it to have it made"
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
            derived.retain(|it| *it != &**key);
            derived.extend(is_derived.then_some(&**key));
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
        content["metadata"] = json!({"annotations": ownership::missing_keeps(None)});
        content["type"] = secret.new_type.as_deref().unwrap_or("Opaque").into();
    }
    if derived.join(",") != listed {
        *content.at(&["metadata", "annotations", DERIVED]) = derived.join(",").into();
    }
    Ok(Change { content: Some(content), ..change })
}

/// A line for `authorized_keys` may end in a comment.
fn is_alike(made: &[u8], stored: &[u8]) -> bool {
    stored.starts_with(made.trim_ascii_end())
}

/// Whoever edits a value becomes its owner. Earlier releases wrote these keys under the general field manager.
fn is_only_ours(live: &Object, key: &str) -> bool {
    let owns = |entry: &&Value| {
        ["f:data", "f:stringData"].iter().any(|map| entry["fieldsV1"][map].get(format!("f:{key}")).is_some())
    };
    let mut owners = live.managed_fields().iter().filter(owns).peekable();
    owners.peek().is_some()
        && owners.all(|entry| [ownership::SECRETS_MANAGER, FIELD_MANAGER].contains(&entry["manager"].text()))
}

fn check_writable(secret: &Secret, live: &Object, keys: &[String]) -> Result<()> {
    let (obstacle, remedy) = if ownership::is_cert_managers(live) {
        ("cert-manager owns it", "put these keys in another Secret")
    } else if live["immutable"] == true {
        ("it is immutable", "make it anew without `immutable`, with the same data")
    } else {
        return Ok(());
    };
    Err(Failure::refused(&secret.object, format!("{obstacle}, so {} cannot be written", joined(keys, ", ")), remedy))
}

struct Maker<'a> {
    secret: &'a Secret,
    sources: &'a BTreeMap<Name, Object>,
    /// The Secret's data, with what has been made so far.
    data: Value,
}

impl Maker<'_> {
    fn make(&self, key: &DataKey, recipe: &Recipe) -> Result<Bytes> {
        let failed = |cause: String, remedy| Failure::refused(&self.secret.object, cause, remedy);
        let unmade = |error: KeyError| failed(format!("the key {key} cannot be made: {error}"), "run again");
        match recipe {
            Recipe::Random(length, alphabet) => values::random(*length, *alphabet).map_err(unmade),
            Recipe::PrivateKey(kind, format) => values::private_key(*kind, *format).map_err(unmade),
            Recipe::PublicKey(private) => {
                let is_for_ssh = |(key, recipe): &(DataKey, Recipe)| {
                    key == private && matches!(recipe, Recipe::PrivateKey(_, KeyFormat::OpenSsh))
                };
                values::public_key(
                    &Bytes::new(decode_bytes(&self.data[&**private])),
                    self.secret.keys.iter().any(is_for_ssh),
                )
                .map_err(|_| {
                    let cause = format!(
                        "the key {private} holds no private key that can be read, so {key} cannot be made from it"
                    );
                    failed(cause, "mend it, or remove it to have a new pair made")
                })
            }
            Recipe::Text(parts) => {
                let mut text = Bytes::default();
                for part in parts {
                    match part {
                        Part::Literal(literal) => text.extend(literal.bytes()),
                        Part::Value { source, is_base64: false } => text.extend(self.value(key, source)?.iter()),
                        Part::Value { source, is_base64: true } => {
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

    fn value(&self, of: &DataKey, Source { secret, key }: &Source) -> Result<Bytes> {
        let name = secret.clone().map_or(self.secret.object.name.clone(), Name::from);
        let data = if name == self.secret.object.name {
            Some(&self.data)
        } else {
            self.sources.get(&name).map(|it| &it["data"])
        };
        data.and_then(|data| data.get(&**key)).map(|value| decode_bytes(value).into()).ok_or_else(|| {
            let lack = if data.is_some() { "has no such key" } else { "does not exist" };
            let remedy = "correct the name, or make that first. `secrets` comes before the chart's own objects";
            Failure::refused(
                &self.secret.object,
                format!("the text of {of} refers to {name}/{key}, and that Secret {lack}"),
                remedy,
            )
        })
    }
}
