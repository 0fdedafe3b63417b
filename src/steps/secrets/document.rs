//! A text with `with`, whose own values are stored nowhere else. No I/O.
//!
//! Such a text cannot be made again. To follow a password, it is edited in place, and only where that place is certain.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{
    generator::KeyGenerator,
    pattern::{PatternPiece, TextMatch},
    values::{self, SecretBytes},
};
use crate::{
    failure::Result,
    k8s::DataKey,
    pki::password_hash,
    plan::{Filter, Recipe, TextSegment, ValueSource},
};

pub struct Document<'a> {
    pub name: &'a DataKey,
    pub text: &'a [TextSegment],
    pub with: &'a [(DataKey, Recipe)],
}

enum DocumentPart<'a> {
    Literal(&'a str),
    /// One of the text's own values, which never changes.
    Own,
    /// A value that is stored under a key of some Secret.
    Shared(&'a ValueSource, &'a [Filter]),
    /// One of the text's own values, which is a hash of a shared one.
    Hash {
        local: &'a DataKey,
        password: &'a ValueSource,
        filters: &'a [Filter],
    },
}

impl<'a> Document<'a> {
    fn parts(&self) -> impl Iterator<Item = DocumentPart<'a>> {
        let local =
            |source: &ValueSource| self.with.iter().find(|(name, _)| source.secret.is_none() && *name == source.key);
        self.text.iter().map(move |segment| match segment {
            TextSegment::Literal(literal) => DocumentPart::Literal(literal),
            TextSegment::Value { source, filters } => match local(source) {
                None => DocumentPart::Shared(source, filters),
                Some((name, Recipe::Bcrypt(password))) if local(password).is_none() => {
                    DocumentPart::Hash { local: name, password, filters }
                }
                Some(_) => DocumentPart::Own,
            },
        })
    }

    /// Matches the stored text. `known` gives the values that a shared value is looked up in, or `None` for any value.
    fn find<'g>(
        &self,
        stored: &[u8],
        known: impl Fn(&ValueSource) -> Option<&'g KeyGenerator<'g>>,
    ) -> Result<Option<TextMatch>> {
        let mut pieces = Vec::new();
        for part in self.parts() {
            pieces.push(match part {
                DocumentPart::Literal(literal) => PatternPiece::Known(literal.as_bytes().to_vec().into()),
                DocumentPart::Shared(source, filters) if let Some(values) = known(source) => {
                    PatternPiece::Known(values.filtered(self.name, values.value(self.name, source)?, filters)?)
                }
                _ => PatternPiece::Any,
            });
        }
        Ok(if stored.is_empty() { None } else { TextMatch::find(&pieces, stored) })
    }

    /// Whether the stored text is the plan's text with these shared values, and with any values of its own.
    pub fn fits(&self, stored: &[u8], values: &KeyGenerator) -> Result<bool> {
        let Some(found) = self.find(stored, |_| Some(values))? else { return Ok(false) };
        for (index, part) in self.parts().enumerate() {
            if let DocumentPart::Hash { password, filters, .. } = part {
                let text = found.widest_range(index).and_then(|range| stored.get(range)).unwrap_or_default();
                if !has_hash_of(&values.value(self.name, password)?, text, filters) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The stored text with the shared values of `after`. Returns `None` if their places in it are not certain.
    ///
    /// `before` has the values that the text is known to have now. Those of other Secrets are not relied on, because they
    /// are written first, and a run that follows a kill would no longer know them.
    pub fn follow(
        &self,
        stored: &[u8],
        before: Option<&KeyGenerator>,
        after: &KeyGenerator,
    ) -> Result<Option<SecretBytes>> {
        let known = |source: &ValueSource| if after.is_own(source) { before } else { None };
        let Some(found) = self.find(stored, known)? else { return Ok(None) };
        let mut hashes = BTreeMap::new();
        let mut edited = SecretBytes::default();
        let mut copied = 0;
        for (index, part) in self.parts().enumerate() {
            let (value, filters) = match part {
                DocumentPart::Literal(_) | DocumentPart::Own => continue,
                DocumentPart::Shared(source, filters) => (after.value(self.name, source)?, filters),
                DocumentPart::Hash { local, password, filters } => {
                    let text = found.widest_range(index).and_then(|range| stored.get(range)).unwrap_or_default();
                    if has_hash_of(&after.value(self.name, password)?, text, filters) {
                        continue;
                    }
                    let hash = match hashes.entry(local) {
                        Entry::Occupied(made) => made.into_mut(),
                        Entry::Vacant(new) => new.insert(after.make(self.name, &Recipe::Bcrypt(password.clone()))?),
                    };
                    (hash.clone(), filters)
                }
            };
            let Some(range) = found.certain_range(index) else { return Ok(None) };
            edited.extend(stored.get(copied..range.start).unwrap_or_default());
            edited.extend(after.filtered(self.name, value, filters)?.iter());
            copied = range.end;
        }
        edited.extend(stored.get(copied..).unwrap_or_default());
        Ok(Some(edited))
    }
}

fn has_hash_of(password: &[u8], text: &[u8], filters: &[Filter]) -> bool {
    let undo = |text: SecretBytes, filter: &Filter| values::undo_filter(*filter, &text);
    let plain = filters.iter().rev().try_fold(SecretBytes::new(text.to_vec()), undo);
    plain.is_some_and(|plain| password_hash::find_bcrypt(password, &plain).is_some())
}
