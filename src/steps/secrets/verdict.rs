//! What to do with one key of a Secret. No I/O.

use super::{
    generator::KeyGenerator,
    marks::{self, Author, Provenance, SecretMarks},
    values::SecretBytes,
};
use crate::{
    failure::Result,
    k8s::{Object, decode_bytes},
    pki::password_hash,
    plan::{Given, Recipe, SecretKey, TextSegment},
};

pub enum KeyVerdict {
    Keep,
    /// Keep the value, and warn of it. A value that `is_stale` no longer fits the values that it was made from.
    Warn {
        concern: String,
        is_stale: bool,
    },
    /// The key is absent, and its recipe makes its first value.
    Generate,
    Write(SecretBytes, Option<Provenance>),
    /// The stored value is exactly what the plan would write, so nothing is lost if hookwright takes the key over.
    Claim(Provenance),
    /// The given value differs from a stored one that may be stored nowhere else.
    Conflict,
}

pub struct KeyCase<'a> {
    pub key: &'a SecretKey,
    pub live: Option<&'a Object>,
    pub marks: &'a SecretMarks,
    pub generator: &'a KeyGenerator<'a>,
    /// Whether this run is changing a key that this one is made from.
    pub has_new_source: bool,
}

impl KeyCase<'_> {
    pub fn verdict(&self) -> Result<KeyVerdict> {
        let SecretKey { name, recipe, given, .. } = self.key;
        let stored = self.generator.data.get(&**name).map(|value| SecretBytes::new(decode_bytes(value)));
        Ok(match (given, stored) {
            (Given::Value(value), stored) => self.with_given(value, stored.as_deref().map(Vec::as_slice)),
            (Given::Unknown, None) => KeyVerdict::Keep,
            (Given::Nothing, None) => KeyVerdict::Generate,
            (_, Some(_)) if self.marks.provenance(name) == Some(Provenance::Given) => KeyVerdict::Keep,
            (_, Some(stored)) => match recipe {
                Recipe::Text(_) | Recipe::PublicKey(_) => self.derived(&stored)?,
                Recipe::Bcrypt(source) => {
                    match password_hash::is_bcrypt_of(&self.generator.value(name, source)?, &stored) {
                        Some(true) => KeyVerdict::Keep,
                        None if !stored.is_empty() => self.stale("is not a bcrypt hash that can be checked"),
                        _ => KeyVerdict::Write(self.generator.make(name, recipe)?, None),
                    }
                }
                _ if stored.is_empty() && recipe.is_irreplaceable() => self.left_empty(),
                _ => KeyVerdict::Keep,
            },
        })
    }

    fn with_given(&self, value: &SecretBytes, stored: Option<&[u8]>) -> KeyVerdict {
        let write = KeyVerdict::Write(value.clone(), Some(Provenance::Given));
        let Some(stored) = stored else { return write };
        let is_expendable = match self.marks.provenance(&self.key.name) {
            Some(Provenance::Given) => self.author() != Author::Other,
            Some(Provenance::Derived) => self.is_our_derivation(stored),
            None => false,
        };
        if stored == **value {
            self.claim(Provenance::Given)
        } else if is_expendable || stored.is_empty() || self.key.replaces {
            write
        } else {
            KeyVerdict::Conflict
        }
    }

    fn derived(&self, stored: &[u8]) -> Result<KeyVerdict> {
        let SecretKey { name, recipe, .. } = self.key;
        let is_listed = self.marks.provenance(name) == Some(Provenance::Derived);
        let is_ours = is_listed && self.is_our_derivation(stored);
        Ok(match self.generator.make(name, recipe) {
            Ok(made) if *made == stored => self.claim(Provenance::Derived),
            Ok(made) if self.author() != Author::Hookwright && is_equivalent(recipe, &made, stored) => KeyVerdict::Keep,
            made if is_ours => KeyVerdict::Write(made?, Some(Provenance::Derived)),
            _ if stored.is_empty() => self.left_empty(),
            // An adopted text may differ from the plan's on purpose, so it is reported only when a source changes.
            Ok(_) if is_listed || self.has_new_source || matches!(recipe, Recipe::PublicKey(_)) => {
                self.stale("does not match the values that it is derived from")
            }
            _ => KeyVerdict::Keep,
        })
    }

    /// Whether hookwright derived the stored value of a key that the marks list as derived, and nobody has edited it.
    fn is_our_derivation(&self, stored: &[u8]) -> bool {
        match (self.author(), &self.key.recipe) {
            (Author::Unknown, Recipe::Text(text)) => has_the_form_of(text, stored),
            (Author::Unknown, recipe) => matches!(recipe, Recipe::PublicKey(_)),
            (author, _) => author == Author::Hookwright,
        }
    }

    /// A key that hookwright shares with another writer is not claimed again, since the two would take turns for ever.
    fn claim(&self, provenance: Provenance) -> KeyVerdict {
        let entries = self.live.map(Object::managed_fields).unwrap_or_default();
        // The API server takes no `managedFields` from an update of an object that has none.
        let is_an_owner =
            entries.is_empty() || entries.owners_of_key(&self.key.name).into_iter().any(marks::is_our_entry);
        let is_claimed = is_an_owner && self.marks.provenance(&self.key.name) == Some(provenance);
        if is_claimed { KeyVerdict::Keep } else { KeyVerdict::Claim(provenance) }
    }

    fn author(&self) -> Author {
        self.live.map_or(Author::Other, |live| marks::author(live, &self.key.name))
    }

    fn stale(&self, defect: &str) -> KeyVerdict {
        let concern = format!(
            "the key {} {defect}, and is left unchanged, since someone else wrote it. It may hold the only copy of a secret, so compare it with the plan and edit it by hand",
            self.key.name
        );
        KeyVerdict::Warn { concern, is_stale: true }
    }

    fn left_empty(&self) -> KeyVerdict {
        let concern = format!("the key {} is empty, and is left empty. Remove it to have it generated", self.key.name);
        KeyVerdict::Warn { concern, is_stale: false }
    }
}

/// Whether the two differ only in white space at the end, or in the comment of an `authorized_keys` line.
fn is_equivalent(recipe: &Recipe, made: &[u8], stored: &[u8]) -> bool {
    stored.strip_prefix(made.trim_ascii_end()).is_some_and(|rest| {
        rest.trim_ascii().is_empty() || matches!(recipe, Recipe::PublicKey(_)) && rest.starts_with(b" ")
    })
}

/// Whether the stored text has exactly the literal parts of this one, with any values between them.
fn has_the_form_of(text: &[TextSegment], stored: &[u8]) -> bool {
    let literal =
        |segment: &TextSegment| if let TextSegment::Literal(part) = segment { part.clone() } else { "\0".into() };
    let pattern: String = text.iter().map(literal).collect();
    wildmatch::WildMatchPattern::<'\0', '\u{1}'>::new(&pattern).matches(&String::from_utf8_lossy(stored))
}
