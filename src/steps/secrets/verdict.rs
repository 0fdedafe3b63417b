//! What to do with one key of a Secret. No I/O.

use memchr::memmem;

use super::{
    document::Document,
    generator::KeyGenerator,
    marks::{self, Provenance, SecretMarks},
    values::{self, SecretBytes},
};
use crate::{
    failure::Result,
    k8s::Object,
    pki::password_hash,
    plan::{Filter, Given, OnDifference, Recipe, SecretKey, ValueSource},
};

pub enum KeyVerdict {
    Keep,
    /// The recipe makes a new value, because the key is absent or `replace` is true.
    Generate,
    Write(SecretBytes, Option<Provenance>),
    /// The stored value is exactly what the plan asks for, so nothing is lost if hookwright takes the key over.
    Claim(Option<Provenance>),
    /// The stored value is not what the plan asks for, and may be stored nowhere else.
    Conflict(Conflict),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conflict {
    GivenDiffers,
    /// The Secret is leaving a chart that gave the key a value, and the plan gives it none.
    NoLongerGiven,
    DerivedDiffers,
    Empty,
    /// The key has `replace: false`, and would go on holding a value that this run replaces.
    KeepsOldValue,
    /// The text has `with`, and the place of a changed value in it is not certain.
    CannotFollow,
}

pub struct KeyCase<'a> {
    pub key: &'a SecretKey,
    pub live: Option<&'a Object>,
    pub marks: &'a SecretMarks,
    /// The values as they are stored.
    pub before: &'a KeyGenerator<'a>,
    /// The values as they will be. Every key that this one is made from has been decided.
    pub after: &'a KeyGenerator<'a>,
}

impl KeyCase<'_> {
    pub fn verdict(&self) -> Result<KeyVerdict> {
        let SecretKey { name, recipe, given, .. } = self.key;
        let is_given = self.provenance() == Some(Provenance::Given);
        Ok(match (given, self.before.get(name)) {
            (Given::Value(value), None) => KeyVerdict::Write(value.clone(), Some(Provenance::Given)),
            (Given::Value(value), Some(stored)) => self.with_given(value, &stored),
            (Given::Unknown, None) => KeyVerdict::Keep,
            (Given::Nothing, None) => KeyVerdict::Generate,
            // A text that was given once may have a password in it that the plan now changes.
            (Given::Nothing, Some(stored))
                if is_given && self.replaced_sources().flatten().any(|old| holds(&stored, &old)) =>
            {
                self.differs(&stored, Conflict::DerivedDiffers)
            }
            (_, Some(_)) if is_given => KeyVerdict::Keep,
            (_, Some(stored)) => match recipe {
                Recipe::Text(_) | Recipe::PublicKey(_) | Recipe::Bcrypt(_) => self.derived(&stored)?,
                Recipe::Document { text, with } => self.document(&Document { name, text, with }, &stored)?,
                Recipe::Random(..) | Recipe::Uuid | Recipe::PrivateKey(..) if stored.is_empty() => {
                    self.as_replace_says(Conflict::Empty)
                }
                Recipe::Random(..) | Recipe::Uuid | Recipe::PrivateKey(..) | Recipe::Empty => KeyVerdict::Keep,
            },
        })
    }

    fn with_given(&self, value: &SecretBytes, stored: &[u8]) -> KeyVerdict {
        if stored == **value {
            return self.claim(Some(Provenance::Given));
        }
        // A value that hookwright took from a plan, or derived, can be written again from that plan.
        let is_expendable = stored.is_empty() || self.provenance().is_some() && self.is_written_by_hookwright();
        match self.key.on_difference {
            OnDifference::KeepStored => KeyVerdict::Keep,
            OnDifference::Stop if !is_expendable => KeyVerdict::Conflict(Conflict::GivenDiffers),
            OnDifference::Stop | OnDifference::Replace => KeyVerdict::Write(value.clone(), Some(Provenance::Given)),
        }
    }

    /// Judges a text, a public key or a hash, each of which can be made again from other values.
    fn derived(&self, stored: &[u8]) -> Result<KeyVerdict> {
        let SecretKey { name, recipe, .. } = self.key;
        let provenance = Provenance::of_generated(recipe);
        let is_ours = self.is_written_by_hookwright()
            && self.provenance() == provenance
            && (provenance.is_some() || password_hash::has_bcrypt(stored));
        match self.compare(self.after, stored)? {
            Likeness::Same => return Ok(self.claim(provenance)),
            Likeness::Equivalent if !is_ours => return Ok(KeyVerdict::Keep),
            Likeness::Equivalent | Likeness::Different => {}
        }
        let was_right = || self.compare(self.before, stored).is_ok_and(|likeness| likeness != Likeness::Different);
        if self.key.on_difference != OnDifference::KeepStored && (is_ours || self.has_changed_source() && was_right()) {
            return Ok(KeyVerdict::Write(self.after.make(name, recipe)?, provenance));
        }
        Ok(self.differs(stored, Conflict::DerivedDiffers))
    }

    fn document(&self, document: &Document, stored: &[u8]) -> Result<KeyVerdict> {
        let was_right = self.has_changed_source() && document.fits(stored, self.before).unwrap_or(false);
        if !was_right && document.fits(stored, self.after)? {
            return Ok(self.claim(None));
        }
        if self.key.on_difference == OnDifference::KeepStored || !(was_right || self.is_written_by_hookwright()) {
            return Ok(self.differs(stored, Conflict::DerivedDiffers));
        }
        // After a change of the layout, the place of a shared value may hold one of the text's own values.
        let has_same_places = was_right || self.marks.has_layout_of(self.key);
        let edited = document.follow(stored, was_right.then_some(self.before), self.after)?;
        Ok(match edited {
            Some(edited) if has_same_places => KeyVerdict::Write(edited, None),
            // The plan had a text without `with` here before, so the stored text has no values of its own to lose.
            _ if self.provenance() == Some(Provenance::Derived) && self.is_written_by_hookwright() => {
                KeyVerdict::Generate
            }
            _ if was_right => self.differs(stored, Conflict::CannotFollow),
            _ => self.differs(stored, Conflict::DerivedDiffers),
        })
    }

    fn compare(&self, values: &KeyGenerator, stored: &[u8]) -> Result<Likeness> {
        let SecretKey { name, recipe, .. } = self.key;
        if let Recipe::Bcrypt(source) = recipe {
            let password = values.value(name, source)?;
            // bcrypt ignores the end of a longer password, so its hash would fit other passwords too.
            let fits = password.len() <= values::MOST_BCRYPT_BYTES
                && password_hash::is_bcrypt_of(&password, stored) == Some(true);
            return Ok(if fits { Likeness::Same } else { Likeness::Different });
        }
        let made = values.make(name, recipe)?;
        let Some(rest) = stored.strip_prefix(made.trim_ascii_end()) else { return Ok(Likeness::Different) };
        let is_a_comment = matches!(recipe, Recipe::PublicKey(_)) && rest.starts_with(b" ");
        Ok(if *made == stored {
            Likeness::Same
        } else if rest.trim_ascii().is_empty() || is_a_comment {
            Likeness::Equivalent
        } else {
            Likeness::Different
        })
    }

    /// The verdict on a derived value that differs from the plan's, and that hookwright cannot simply write again.
    fn differs(&self, stored: &[u8], conflict: Conflict) -> KeyVerdict {
        let may_hold_old_value = |old: Option<SecretBytes>| old.is_none_or(|old| holds(stored, &old));
        if self.key.on_difference == OnDifference::KeepStored && self.replaced_sources().any(may_hold_old_value) {
            return KeyVerdict::Conflict(Conflict::KeepsOldValue);
        }
        self.as_replace_says(if stored.is_empty() { Conflict::Empty } else { conflict })
    }

    fn as_replace_says(&self, conflict: Conflict) -> KeyVerdict {
        match self.key.on_difference {
            OnDifference::Stop => KeyVerdict::Conflict(conflict),
            OnDifference::Replace => KeyVerdict::Generate,
            OnDifference::KeepStored => KeyVerdict::Keep,
        }
    }

    /// The old value of each source that this run changes, or `None` for a source whose old value is gone.
    fn replaced_sources(&self) -> impl Iterator<Item = Option<SecretBytes>> {
        let SecretKey { name, recipe, .. } = self.key;
        let mut sources: Vec<_> = recipe.sources().into_iter().cloned().collect();
        if let Recipe::PublicKey(private) = recipe {
            sources.push(ValueSource { secret: None, key: private.clone() });
        }
        sources.into_iter().filter_map(move |source| {
            let old = self.before.value(name, &source).ok();
            (old != self.after.value(name, &source).ok()).then_some(old)
        })
    }

    fn has_changed_source(&self) -> bool {
        self.replaced_sources().next().is_some()
    }

    /// A key that hookwright shares with another writer is not claimed again, since the two would take turns for ever.
    fn claim(&self, provenance: Option<Provenance>) -> KeyVerdict {
        let is_an_owner = self.live.is_some_and(|live| marks::is_an_owner(live, &self.key.name));
        if is_an_owner && self.provenance() == provenance && self.marks.has_layout_of(self.key) {
            KeyVerdict::Keep
        } else {
            KeyVerdict::Claim(provenance)
        }
    }

    fn provenance(&self) -> Option<Provenance> {
        self.marks.provenance(&self.key.name)
    }

    fn is_written_by_hookwright(&self) -> bool {
        self.live.is_some_and(|live| marks::is_the_only_owner(live, &self.key.name))
    }
}

#[derive(PartialEq)]
enum Likeness {
    Same,
    /// The two differ only in white space at the end, or in the comment of an `authorized_keys` line.
    Equivalent,
    Different,
}

/// Whether the text has the value as it is, through one filter, or as a bcrypt hash.
fn holds(text: &[u8], value: &SecretBytes) -> bool {
    let filtered = Filter::ALL.into_iter().filter_map(|filter| values::filter(filter, value));
    let mut forms = filtered.chain([value.clone()]);
    !value.is_empty() && forms.any(|form| memmem::find(text, &form).is_some())
        || password_hash::find_bcrypt(value, text).is_some()
}
