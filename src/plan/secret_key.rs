//! The syntax and the checks of the `keys` of one entry of `secrets`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    dependencies::sort_by_dependencies,
    given::{Given, GivenEntry},
    loader::Loader,
    recipe::{self, Alphabet, KeyPairEntry, Recipe},
    secret_text::{self, ValueSource},
    syntax::{self, Text},
};
use crate::{
    failure::{Failure, Result, joined},
    input::Place,
    k8s::{DataKey, Fields, Name},
};

/// A key has one of `random`, `uuid`, `privateKey`, `publicKey`, `bcrypt` and `text`, or `given`, or both.
///
/// - A missing key is generated. If the whole Secret is missing, and an earlier run is known to have generated it, the
///   run exits 3.
/// - A random value, a UUID or a private key never changes, even if the plan asks for another length or algorithm.
///   Texts use the stored value, whoever wrote it.
/// - A text, a hash or a public key is written again when its sources change, if hookwright wrote it or it matched the
///   plan before that change.
/// - Any other stored value that differs from the plan's stops the run, unless the key has `replace`. An empty value
///   differs too.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KeyEntry {
    /// Generate this many letters and digits, from 1 to 65,536.
    random: Option<usize>,
    /// Have `random` count bytes, and store them in this form. `{random: 32, as: hex}` has 64 characters.
    #[serde(rename = "as")]
    alphabet: Option<Alphabet>,
    /// Generate a random UUID. Write `uuid: {}`.
    uuid: Option<UuidEntry>,
    /// Generate a private key. `privateKey: {}` takes the defaults.
    private_key: Option<KeyPairEntry>,
    /// The public half of the private key that this Secret has under the given key. It is a line for `authorized_keys`
    /// if the private key is in OpenSSH's encoding, and PEM otherwise.
    public_key: Option<DataKey>,
    /// A bcrypt hash of the value `KEY` or `SECRET/KEY`, which may have up to 72 bytes. A stored hash that matches is
    /// kept.
    bcrypt: Option<Text<ValueSource>>,
    /// A text in which `${KEY}` and `${SECRET/KEY}` are replaced by those values. The text may be empty, and `$${` is a
    /// literal `${`.
    ///
    /// A value is escaped only by filters, as in `${password|urlencode}`. The filters are `base64`, `base64url`,
    /// `urlencode`, `json`, which adds quotation marks, and `sha256`, which writes hexadecimal digits. Filters can be
    /// chained.
    ///
    /// Keys may come in any order, but a cycle is an error. Another Secret must be in the same namespace, and must be
    /// one of the plan's or exist before `pre`. With the Secret's own name, a text reaches a key that something else
    /// put there.
    ///
    /// A text is brought up to date in `pre`. One that contains a part of a certificate, even through another text, is
    /// also brought up to date in `post` and at a renewal. If that certificate is `external` or has `create: false`,
    /// the text is first written in `post`.
    ///
    /// The chart delivers a text in a Secret, as it does a given value. `{file: PATH}` reads the text from a file.
    text: Option<GivenEntry>,
    /// Values that exist only inside the text, and never change. When another value in the text changes, hookwright edits
    /// the stored text in that place. If that place is not certain, the run exits 3 and changes neither.
    with: BTreeMap<DataKey, LocalEntry>,
    /// The user's own value, which is used unless it is empty. Without the chart, write `{file: PATH}`.
    ///
    /// It replaces a stored value that was given too, so a rollback restores the earlier one. If no value is given any
    /// more, a key that has a recipe keeps the stored one. A key that was only ever given is emptied, or is removed if it
    /// has left the plan, unless someone else has edited it. If the given value differs from a stored value that was generated, adopted or edited, or whose
    /// author a restore has erased, see `replace`. A stored value that equals the given one counts as given from then on.
    given: Option<GivenEntry>,
    /// What happens to a stored value that differs from the plan's. By default the run exits 3, and a rollback warns.
    ///
    /// With `true`, the plan's value wins, and a text with `with` gets new values of its own. With `false`, the stored
    /// value always stays, and the run exits 3 only if that would keep a password that the plan changes.
    replace: Option<bool>,
}

/// A value that exists only inside a text.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct LocalEntry {
    /// As for a key of the Secret.
    random: Option<usize>,
    /// As for a key of the Secret.
    #[serde(rename = "as")]
    alphabet: Option<Alphabet>,
    /// As for a key of the Secret.
    uuid: Option<UuidEntry>,
    /// As for a key of the Secret.
    private_key: Option<KeyPairEntry>,
    /// As for a key of the Secret.
    public_key: Option<DataKey>,
    /// As for a key of the Secret.
    bcrypt: Option<Text<ValueSource>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UuidEntry {
    /// There is only version 4.
    #[schemars(extend("enum" = [4, null]))]
    version: Option<u8>,
}

#[derive(Clone, PartialEq)]
pub struct SecretKey {
    pub name: DataKey,
    pub recipe: Recipe,
    pub given: Given,
    pub on_difference: OnDifference,
}

/// A key's `replace`, which says what happens to a stored value that differs from the plan's.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum OnDifference {
    #[default]
    Stop,
    Replace,
    KeepStored,
}

/// Drops a key's empty values, except those with a meaning here: `privateKey: {}`, `uuid: {}`, and a `text` or a
/// `given` that stands alone. A key without a recipe is a mistake, even if that key is named like a plan key.
pub fn normalise(entry: &mut Value, place: &Place, is_known_key: fn(&str) -> bool) -> Result<()> {
    for (name, local) in entry.get_mut("with").and_then(Value::as_object_mut).into_iter().flatten() {
        normalise(local, &place.key("with").key(name), is_known_key)?;
    }
    for (key, default) in [("privateKey", json!({"algorithm": "ECDSA"})), ("uuid", json!({"version": 4}))] {
        if let Some(empty) = entry.get_mut(key).filter(|value| **value == json!({})) {
            *empty = default;
        }
    }
    let had_given = entry.get("given").is_some();
    let had_empty_text = entry["text"] == "";
    syntax::normalise(entry, place, is_known_key)?;
    if entry.entries().all(|(key, _)| ["given", "replace"].contains(&key.as_str())) && had_empty_text {
        *entry.at(&["text"]) = "".into();
    }
    if had_given && entry["given"].is_null() {
        *entry.at(&["given"]) = "".into();
    }
    if entry.is_null() { Err(no_single_recipe(place)) } else { Ok(()) }
}

/// Returns the keys, each after those that it is made from.
pub fn check(
    entries: BTreeMap<DataKey, KeyEntry>,
    secret: &Name,
    loader: &Loader,
    map: &Place,
) -> Result<Vec<SecretKey>> {
    let mut recipes = Vec::new();
    let mut givens = BTreeMap::new();
    for (name, mut entry) in entries {
        let place = map.key(&name);
        let given = entry.given.take().map(|given| given.read(loader, &place.key("given"))).transpose()?;
        let on_difference = match entry.replace {
            None => OnDifference::Stop,
            Some(true) => OnDifference::Replace,
            Some(false) => OnDifference::KeepStored,
        };
        let recipe = recipe_of(entry, secret, loader, &place)?.or(given.as_ref().map(|_| Recipe::Empty));
        recipes.push((name.clone(), recipe.ok_or_else(|| no_single_recipe(&place))?));
        givens.insert(name, (given.unwrap_or_default(), on_difference));
    }
    for (name, recipe) in &recipes {
        let is_unknown = |source: &&ValueSource| source.secret.is_none() && !givens.contains_key(&source.key);
        if let Some(ValueSource { key, .. }) = recipe.sources().into_iter().find(is_unknown) {
            let remedy = format!("correct it. For a key that something else puts there, write {secret}/{key}");
            return Err(map.key(name).fail(format!("this refers to `{key}`, which is not among these keys"), remedy));
        }
        if let Recipe::Document { with, .. } = recipe
            && let Some((local, _)) = with.iter().find(|(local, _)| givens.contains_key(local))
        {
            return Err(map
                .key(name)
                .key("with")
                .fail(format!("`{local}` is also a key of this Secret"), "rename one"));
        }
    }
    let key = |(name, recipe)| {
        let (given, on_difference) = givens.remove(&name).unwrap_or_default();
        SecretKey { name, recipe, given, on_difference }
    };
    Ok(in_order(recipes, secret, map)?.into_iter().map(key).collect())
}

fn in_order(recipes: Vec<(DataKey, Recipe)>, secret: &Name, map: &Place) -> Result<Vec<(DataKey, Recipe)>> {
    for (name, recipe) in &recipes {
        if let Recipe::PublicKey(private) = recipe
            && !recipes.iter().any(|(other, recipe)| other == private && matches!(recipe, Recipe::PrivateKey(..)))
        {
            return Err(map.key(name).fail(format!("`{private}` is not a privateKey of this Secret"), "name one"));
        }
    }
    let needs = |recipe: &Recipe| {
        if let Recipe::PublicKey(private) = recipe {
            return vec![private.clone()];
        }
        let own =
            recipe.sources().into_iter().filter(|source| source.secret.as_deref().is_none_or(|name| *name == **secret));
        own.map(|source| source.key.clone()).collect()
    };
    sort_by_dependencies(recipes, needs)
        .map_err(|cycle| map.fail(format!("the value of {} refers to itself", joined(cycle, " and ")), "correct it"))
}

/// Returns `None` if the entry says nothing of how to make the value.
fn recipe_of(entry: KeyEntry, secret: &Name, loader: &Loader, place: &Place) -> Result<Option<Recipe>> {
    let KeyEntry { random, alphabet, uuid, private_key, public_key, bcrypt, text, with, given: _, replace: _ } = entry;
    if alphabet.is_some() && random.is_none() || !with.is_empty() && text.is_none() {
        return Err(no_single_recipe(place));
    }
    let uuid = uuid.map(|UuidEntry { version }| match version {
        None | Some(4) => Ok(Recipe::Uuid),
        Some(_) => Err(place.key("uuid").fail("only version 4 can be generated", "write `uuid: {}`")),
    });
    let recipes = [
        random.map(|length| recipe::random(length, alphabet, &place.key("random"))),
        uuid,
        private_key.map(|key| recipe::private_key(key, &place.key("privateKey"))),
        public_key.map(|private| Ok(Recipe::PublicKey(private))),
        bcrypt.map(|source| Ok(Recipe::Bcrypt(source.0))),
        text.map(|text| text_recipe(&text.read_text(loader, &place.key("text"))?, with, secret, loader, place)),
    ];
    let mut recipes = recipes.into_iter().flatten();
    let first = recipes.next().transpose();
    if recipes.next().is_some() { Err(no_single_recipe(place)) } else { first }
}

fn text_recipe(
    text: &str,
    locals: BTreeMap<DataKey, LocalEntry>,
    secret: &Name,
    loader: &Loader,
    place: &Place,
) -> Result<Recipe> {
    let text =
        secret_text::parse(text).map_err(|cause| place.key("text").fail(cause, "correct it; `$${` stands for `${`"))?;
    let mut with = Vec::new();
    let map = place.key("with");
    for (name, LocalEntry { random, alphabet, uuid, private_key, public_key, bcrypt }) in locals {
        let entry = KeyEntry { random, alphabet, uuid, private_key, public_key, bcrypt, ..KeyEntry::default() };
        let place = map.key(&name);
        with.push((name, recipe_of(entry, secret, loader, &place)?.ok_or_else(|| no_single_recipe(&place))?));
    }
    Ok(if with.is_empty() {
        Recipe::Text(text)
    } else {
        Recipe::Document { text, with: in_order(with, secret, &map)? }
    })
}

fn no_single_recipe(place: &Place) -> Failure {
    let cause = "a key has exactly one of random, uuid, privateKey, publicKey, bcrypt and text, or only `given`. \
        `as` goes only with random, and `with` only with text";
    place.fail(cause, "write, for example, {random: 32} or {privateKey: {algorithm: ECDSA}}")
}
