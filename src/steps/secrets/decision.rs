//! Turns the verdicts on a Secret's keys into one write. No I/O.

use serde_json::{Value, json};

use super::{
    generator::{KeyGenerator, SourceSecrets},
    marks::{Provenance, SecretMarks},
    values,
    verdict::{KeyCase, KeyVerdict},
};
use crate::{
    failure::{Failure, Result, joined},
    k8s::{FieldPath, Fields, Object, encode_bytes, managed, ownership},
    plan::{Alphabet, Recipe, Secret, SecretKey},
};

#[derive(Default)]
pub struct SecretUpdate {
    /// The patch to merge into the Secret. This is `None` if the Secret needs no change.
    pub content: Option<Value>,
    /// The keys whose values are written.
    pub keys: Vec<String>,
    pub warnings: Vec<String>,
}

/// How far one look at a Secret goes.
#[derive(Clone, Copy, PartialEq)]
pub enum SecretPass {
    /// No value changes. This finds the conflicts, and claims each text while it can still be seen to fit its sources.
    Survey,
    /// A value whose source does not exist is skipped, since that may be a certificate which `post` issues.
    Provisional,
    Complete,
}

#[derive(Clone, Copy)]
pub struct Circumstances {
    pub pass: SecretPass,
    /// A rollback must not fail, so it keeps a value that conflicts with the given one.
    pub is_rollback: bool,
    /// Whether an earlier run is known to have left this Secret in place.
    pub has_existed: bool,
}

pub fn decide(
    secret: &Secret,
    live: Option<&Object>,
    sources: &SourceSecrets,
    terms: Circumstances,
) -> Result<SecretUpdate> {
    let data = live.map(|live| live["data"].clone()).unwrap_or_default();
    let (generator, marks) = (KeyGenerator { secret, sources, data }, SecretMarks::read(live));
    let mut draft = SecretDraft {
        live,
        terms,
        generator,
        marks,
        claimed: Vec::new(),
        has_changed: false,
        update: SecretUpdate::default(),
    };
    for key in &secret.keys {
        let is_new = |name: &str| draft.update.keys.iter().any(|written| written == name);
        let has_new_source = key.recipe.sources().iter().any(|source| source.secret.is_none() && is_new(&source.key));
        let verdict = KeyCase { key, live, marks: &draft.marks, generator: &draft.generator, has_new_source }.verdict();
        let may_be_unready = terms.pass != SecretPass::Complete && !key.recipe.sources().is_empty();
        match verdict {
            Ok(KeyVerdict::Conflict) if terms.pass == SecretPass::Survey && !terms.is_rollback => {
                return Err(conflict(secret, key));
            }
            verdict => match verdict.and_then(|verdict| draft.carry_out(key, verdict)) {
                Err(_) if may_be_unready || terms.pass == SecretPass::Survey => {}
                result => result?,
            },
        }
    }
    draft.finish()
}

fn conflict(secret: &Secret, key: &SecretKey) -> Failure {
    let cause = format!(
        "the given value of the key {} differs from the stored one, which was generated or adopted. A database may still need the stored value",
        key.name
    );
    let remedy =
        "give the stored value or none. Or change the value wherever it is in use, and set `replace: true` on the key";
    Failure::refused(&secret.object, cause, remedy)
}

/// A Secret's next state, as far as its keys have been judged.
struct SecretDraft<'a> {
    live: Option<&'a Object>,
    terms: Circumstances,
    generator: KeyGenerator<'a>,
    marks: SecretMarks,
    claimed: Vec<&'a str>,
    /// Whether a value that pods may already have read is replaced.
    has_changed: bool,
    update: SecretUpdate,
}

impl<'a> SecretDraft<'a> {
    fn carry_out(&mut self, key: &'a SecretKey, verdict: KeyVerdict) -> Result<()> {
        let (SecretKey { name, recipe, .. }, is_survey) = (key, self.terms.pass == SecretPass::Survey);
        match verdict {
            KeyVerdict::Claim(provenance) => {
                self.marks.set_provenance(name, Some(provenance));
                self.claimed.push(name);
            }
            KeyVerdict::Generate if is_survey => {
                if let Recipe::Bcrypt(source) = recipe
                    && let Some(hash) = self.generator.existing_hash(&self.generator.value(name, source)?)
                {
                    self.write(key, &hash, None);
                }
            }
            KeyVerdict::Keep => {}
            _ if is_survey => {}
            KeyVerdict::Generate => {
                let is_derived = matches!(recipe, Recipe::Text(_) | Recipe::PublicKey(_));
                self.write(key, &self.generator.make(name, recipe)?, is_derived.then_some(Provenance::Derived));
                let is_lost =
                    if self.live.is_some() { self.marks.known.contains(&**name) } else { self.terms.has_existed };
                // A value that waits for a certificate may never have been made before.
                let may_be_first =
                    self.live.is_none() && self.generator.secret.follows_certificate && !recipe.sources().is_empty();
                if is_lost && recipe.is_irreplaceable() && !may_be_first {
                    let gone = if self.live.is_some() { "that key" } else { "the Secret" };
                    self.update.warnings.push(format!(
                        "a new value of {name} is generated, because {gone} has been lost or removed. Whatever was set up with the old value, such as a database, does not know the new one. If that is not meant, restore the old value from a backup"
                    ));
                }
            }
            KeyVerdict::Write(value, provenance) => self.write(key, &value, provenance),
            KeyVerdict::Warn { concern, .. } => self.update.warnings.push(concern),
            KeyVerdict::Conflict => self
                .update
                .warnings
                .push(format!("the key {name} keeps its stored value, which differs from the given one")),
        }
        Ok(())
    }

    fn write(&mut self, SecretKey { name, .. }: &SecretKey, value: &[u8], provenance: Option<Provenance>) {
        self.has_changed |= self.generator.data.get(&**name).is_some() || self.marks.known.contains(&**name);
        *self.generator.data.at(&[name]) = encode_bytes(value);
        self.marks.set_provenance(name, provenance);
        self.update.keys.push(name.to_string());
    }

    fn finish(self) -> Result<SecretUpdate> {
        let Self { live, generator: KeyGenerator { secret, data, .. }, mut marks, update, .. } = self;
        match live {
            Some(live) if !update.keys.is_empty() => check_writable(secret, live, &update.keys)?,
            Some(live) if !ownership::is_managed_by_cert_manager(live) => {}
            _ if update.keys.is_empty() => return Ok(update),
            _ => {}
        }
        let mut content = match live {
            Some(live) => json!({"metadata": claim(live, &self.claimed)}),
            None => json!({
                "metadata": {"annotations": ownership::missing_keep_annotations(None)},
                "type": secret.new_type.as_deref().unwrap_or("Opaque"),
            }),
        };
        if !update.keys.is_empty() {
            content["data"] = update.keys.iter().map(|key| (key, data[key].clone())).collect();
        }
        if !update.keys.is_empty() || !secret.restart.is_empty() {
            let present = secret.keys.iter().filter(|key| data.get(&*key.name).is_some());
            marks.known.extend(present.map(|key| key.name.to_string()));
        }
        if self.has_changed && !secret.restart.is_empty() {
            let marker = values::random(16, Alphabet::Alnum)
                .map_err(|error| Failure::refused(&secret.object, error, "run again"))?;
            marks.restart = Some(String::from_utf8_lossy(&marker).into());
        }
        let template = marks.apply_template(secret, live.map_or(&Value::Null, |live| &live["metadata"]));
        let marked = json!({"annotations": marks.changes_since(&SecretMarks::read(live))});
        for (field, values) in template.entries().chain(marked.entries()) {
            values.entries().for_each(|(key, value)| *content.at(&["metadata", field, key]) = value.clone());
        }
        Ok(SecretUpdate { content: (content != json!({"metadata": {}})).then_some(content), ..update })
    }
}

/// The patch of the metadata that makes hookwright the only owner of these keys, so that a later edit of one shows.
fn claim(live: &Object, keys: &[&str]) -> Value {
    let paths = |map| keys.iter().map(move |key| FieldPath::of(&[map, key]));
    let entries = managed::transfer_fields(live, ownership::SECRETS_MANAGER, paths("data").collect(), |_, fields| {
        fields.split_off(|path| paths("data").chain(paths("stringData")).any(|claimed| claimed == *path));
        Vec::new()
    });
    entries.map_or(json!({}), |entries| entries.to_patch()["metadata"].take())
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
