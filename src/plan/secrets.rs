//! The syntax and the checks of `secrets`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    certificate_file::{Algorithm, key_type},
    loader::Loader,
    scope::Scope,
    secret_text::{self, TextSegment, ValueSource},
    syntax::{self, SparseList},
};
use crate::{
    failure::{Failure, Result, joined},
    input::Place,
    k8s::{DataKey, Fields, Namespace, ObjectRef, Subdomain, kinds},
    pki::{Encoding, KeyType},
};

const MOST_RANDOM: usize = 65_536;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretEntry {
    secret: Subdomain,
    namespace: Option<Namespace>,
    /// The type of a new Secret. Default: Opaque.
    #[serde(rename = "type")]
    secret_type: Option<String>,
    /// Each key, with exactly one of random, privateKey, publicKey and text.
    keys: BTreeMap<DataKey, KeyEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct KeyEntry {
    /// Generate this many random characters, or with `as`, this many random bytes.
    random: Option<usize>,
    #[serde(rename = "as")]
    alphabet: Option<Alphabet>,
    private_key: Option<KeyPairEntry>,
    /// Derive a public key from the private key that this Secret has under the given key.
    public_key: Option<DataKey>,
    /// A text in which ${KEY}, ${SECRET/KEY} and ${KEY|base64} are replaced by those values.
    text: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Alphabet {
    #[default]
    Alnum,
    Hex,
    Base64,
    Bytes,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeyPairEntry {
    /// Default: ECDSA, or RSA if `size` is an RSA key size.
    algorithm: Option<KeyAlgorithm>,
    /// 256, 384 or 521 for ECDSA; 2048, 3072 or 4096 for RSA.
    size: Option<usize>,
    encoding: Option<KeyEncoding>,
}

#[derive(Deserialize, JsonSchema)]
enum KeyAlgorithm {
    #[serde(rename = "ECDSA")]
    Ecdsa,
    #[serde(rename = "RSA")]
    Rsa,
    Ed25519,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum KeyEncoding {
    Pkcs8,
    Pkcs1,
    Sec1,
    #[serde(rename = "OpenSSH")]
    OpenSsh,
}

pub struct Secret {
    pub object: ObjectRef,
    pub new_type: Option<String>,
    /// Each key comes after the keys that it is derived from.
    pub keys: Vec<(DataKey, Recipe)>,
    /// Whether a text includes one of the plan's certificates, directly or through another text. Such a text must also
    /// be updated in `post` and after a renewal.
    pub follows_certificate: bool,
}

pub enum Recipe {
    Random(usize, Alphabet),
    PrivateKey(KeyType, KeyFormat),
    PublicKey(DataKey),
    Text(Vec<TextSegment>),
}

#[derive(Clone, Copy)]
pub enum KeyFormat {
    Pem(Encoding),
    OpenSsh,
}

impl Secret {
    /// The other Secrets that this Secret's `text` keys refer to.
    pub fn sources(&self) -> BTreeSet<ObjectRef> {
        let names =
            self.keys.iter().flat_map(|(_, recipe)| recipe.sources()).filter_map(|source| source.secret.clone());
        let objects = names.map(|name| ObjectRef { name: name.into(), ..self.object.clone() });
        objects.filter(|object| *object != self.object).collect()
    }
}

impl Recipe {
    pub fn sources(&self) -> impl Iterator<Item = &ValueSource> {
        let parts = if let Self::Text(parts) = self { parts.as_slice() } else { &[] };
        parts.iter().filter_map(|part| if let TextSegment::Value { source, .. } = part { Some(source) } else { None })
    }
}

/// Runs before the plan's empty values are dropped, because two empty values have a meaning here. `privateKey: {}` is
/// the default key type, and a key without a recipe is a mistake even if it is named like a plan key.
pub fn normalise_keys(plan: &mut Value, root: &Place, is_known_key: fn(&str) -> bool) -> Result<()> {
    let secrets = plan.get_mut("secrets").and_then(Value::as_array_mut);
    for (index, secret) in secrets.into_iter().flatten().enumerate() {
        for (key, entry) in secret.get_mut("keys").and_then(Value::as_object_mut).into_iter().flatten() {
            let place = root.key("secrets").index(index).key("keys").key(key);
            if let Some(private_key) = entry.get_mut("privateKey").filter(|value| **value == json!({})) {
                *private_key = json!({"algorithm": "ECDSA"});
            }
            syntax::normalise(entry, &place, is_known_key)?;
            if entry.is_null() {
                return Err(no_single_recipe(&place));
            }
        }
    }
    Ok(())
}

/// `plan` is the whole plan document, before any checks.
pub fn check(
    loader: &Loader,
    entries: SparseList<SecretEntry>,
    plan: &Value,
    scope: &Scope,
    list: &Place,
) -> Result<Vec<Secret>> {
    let certificates = plan["certificates"].items().iter().map(|entry| entry["secret"].text());
    let mut changing: BTreeSet<_> = certificates.flat_map(|name| [name.to_owned(), format!("{name}-ca")]).collect();
    let mut secrets = Vec::new();
    for (entry, place) in entries.placed(list.clone()) {
        let object = ObjectRef::new(kinds::SECRET, entry.namespace.as_ref().unwrap_or(&scope.namespace), entry.secret);
        loader.check_not_defined_twice(&object, &place)?;
        let keys = keys(entry.keys, &object, &place.key("keys"))?;
        let secret = Secret { object, new_type: entry.secret_type, keys, follows_certificate: false };
        secrets.push((secret.object.clone(), secret));
    }
    let secrets = sort_by_dependencies(secrets, |secret| secret.sources().into_iter().collect()).map_err(|cycle| {
        let cause = format!("the texts of {} refer to each other", joined(cycle, " and "));
        list.fail(cause, "let only one refer to the other")
    })?;
    let follow = |(_, mut secret): (_, Secret)| {
        secret.follows_certificate = secret.sources().iter().any(|source| changing.contains(&*source.name));
        if secret.follows_certificate {
            changing.insert(secret.object.name.to_string());
        }
        secret
    };
    Ok(secrets.into_iter().map(follow).collect())
}

fn keys(entries: BTreeMap<DataKey, KeyEntry>, secret: &ObjectRef, map: &Place) -> Result<Vec<(DataKey, Recipe)>> {
    let mut keys = Vec::new();
    for (key, entry) in entries {
        let recipe = recipe(entry, &map.key(&key))?;
        keys.push((key, recipe));
    }
    let find = |wanted: &DataKey| keys.iter().find(|(key, _)| key == wanted).map(|(_, recipe)| recipe);
    for (key, recipe) in &keys {
        if let Recipe::PublicKey(private) = recipe
            && !matches!(find(private), Some(Recipe::PrivateKey(..)))
        {
            return Err(map.key(key).fail(format!("`{private}` is not a privateKey of this Secret"), "name one"));
        }
        if let Some(source) = recipe.sources().find(|source| source.secret.is_none() && find(&source.key).is_none()) {
            let remedy =
                format!("correct it. For a key that something else puts there, write ${{{}/KEY}}", secret.name);
            let cause = format!("the text refers to `{}`, which is not among these keys", source.key);
            return Err(map.key(key).fail(cause, remedy));
        }
    }
    let needs = |recipe: &Recipe| {
        if let Recipe::PublicKey(private) = recipe {
            vec![private.clone()]
        } else {
            let own =
                recipe.sources().filter(|source| source.secret.as_deref().is_none_or(|name| *name == *secret.name));
            own.map(|source| source.key.clone()).collect()
        }
    };
    sort_by_dependencies(keys, needs)
        .map_err(|cycle| map.fail(format!("the text of {} refers to itself", joined(cycle, " and ")), "correct it"))
}

fn recipe(entry: KeyEntry, place: &Place) -> Result<Recipe> {
    match entry {
        KeyEntry { random: Some(length), alphabet, private_key: None, public_key: None, text: None } => {
            if !(1..=MOST_RANDOM).contains(&length) {
                let remedy = format!("use 1 to {MOST_RANDOM}");
                return Err(place.key("random").fail(format!("{length} is not a length"), remedy));
            }
            Ok(Recipe::Random(length, alphabet.unwrap_or_default()))
        }
        KeyEntry { private_key: Some(key), random: None, alphabet: None, public_key: None, text: None } => {
            private_key(key, &place.key("privateKey"))
        }
        KeyEntry { public_key: Some(key), random: None, alphabet: None, private_key: None, text: None } => {
            Ok(Recipe::PublicKey(key))
        }
        KeyEntry { text: Some(text), random: None, alphabet: None, private_key: None, public_key: None } => {
            let parts = secret_text::parse(&text)
                .map_err(|cause| place.key("text").fail(cause, "correct it; `$${` stands for `${`"));
            parts.map(Recipe::Text)
        }
        _ => Err(no_single_recipe(place)),
    }
}

fn no_single_recipe(place: &Place) -> Failure {
    let cause = "a key has exactly one of random, privateKey, publicKey and text, and `as` goes only with random";
    place.fail(cause, "write, for example, {random: 32} or {privateKey: {algorithm: ECDSA}}")
}

fn private_key(entry: KeyPairEntry, place: &Place) -> Result<Recipe> {
    let kind = match (entry.algorithm, entry.size, &entry.encoding) {
        (Some(KeyAlgorithm::Ed25519), None | Some(256), None | Some(KeyEncoding::Pkcs8 | KeyEncoding::OpenSsh)) => {
            KeyType::Ed25519
        }
        (Some(KeyAlgorithm::Ed25519), ..) => {
            return Err(place.fail("Ed25519 has one size, and is encoded as PKCS8 or OpenSSH", "remove the other"));
        }
        (Some(KeyAlgorithm::Rsa), size, _) => key_type(Some(Algorithm::Rsa), size, place)?,
        (Some(KeyAlgorithm::Ecdsa), size, _) => key_type(Some(Algorithm::Ecdsa), size, place)?,
        (None, size, _) => key_type(None, size, place)?,
    };
    let format = match entry.encoding {
        None | Some(KeyEncoding::Pkcs8) => KeyFormat::Pem(Encoding::Pkcs8),
        Some(KeyEncoding::Pkcs1 | KeyEncoding::Sec1) => KeyFormat::Pem(Encoding::Pkcs1),
        Some(KeyEncoding::OpenSsh) => KeyFormat::OpenSsh,
    };
    Ok(Recipe::PrivateKey(kind, format))
}

/// Sorts the items so that each follows those that it needs. The error has the names that a cycle blocks.
fn sort_by_dependencies<K: Ord + Clone, T>(
    mut items: Vec<(K, T)>,
    needs: impl Fn(&T) -> Vec<K>,
) -> Result<Vec<(K, T)>, BTreeSet<K>> {
    let mut ordered = Vec::new();
    while !items.is_empty() {
        let left: BTreeSet<_> = items.iter().map(|(name, _)| name.clone()).collect();
        ordered.extend(items.extract_if(.., |(_, item)| !needs(item).iter().any(|name| left.contains(name))));
        if items.len() == left.len() {
            return Err(left);
        }
    }
    Ok(ordered)
}
