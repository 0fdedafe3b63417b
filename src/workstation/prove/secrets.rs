//! Judges the plan's Secrets against those that the old chart renders.

use aws_lc_rs::digest::{self, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use memchr::memmem;
use zeroize::Zeroizing;

use super::{
    difference::{Difference, Judgement, annotations, require},
    keys,
    recipes::OldValues,
    release::Release,
};
use crate::{
    failure::joined,
    k8s::{Fields, ObjectRef, kinds},
    plan::{Certificate, Given, OnDifference, Recipe, Secret, SecretTemplate},
    workstation::chart::item::Item,
};

pub struct SecretComparison<'a> {
    old: &'a Release,
    new: &'a Release,
    /// The plan's Secrets that have a counterpart in the old chart, and those that their keys are made from.
    matched: Vec<ObjectRef>,
    /// The old value of each key that the plan generates by itself, with its Secret and its key.
    generated: Vec<(&'a Item, String, Zeroizing<Vec<u8>>)>,
}

impl<'a> SecretComparison<'a> {
    pub fn new(old: &'a Release, new: &'a Release) -> Self {
        Self { old, new, matched: old.secrets().map(|own| own.object.clone()).collect(), generated: Vec::new() }
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &'a ObjectRef> + '_ {
        self.new.secrets().map(|own| &own.object).filter(|object| !self.matched.contains(object))
    }

    /// Checks a Secret that the new chart no longer renders.
    pub fn check(&mut self, old: &'a Item, twin: &Item) -> Judgement {
        let certificate = self.new.certificates().map(|(_, own)| own).find(|own| own.secret == old.object);
        let secret = self.new.secrets().find(|own| own.object == old.object);
        self.matched.extend(secret.into_iter().flat_map(Secret::sources).chain([old.object.clone()]));
        let managed =
            certificate.and_then(Certificate::managed).map(|managed| (&managed.template, Some(&managed.secret_type)));
        let Some((template, new_type)) = managed.or(secret.map(|own| (&own.template, own.new_type.as_ref()))) else {
            return Err(Difference::new(old, "", "NEW neither renders it nor has it in a plan"));
        };
        check_metadata(old, template)?;
        require(!old.body.is_immutable(), old, ".immutable", "a plan's Secret cannot be immutable")?;
        let has_type = new_type.map_or("Opaque", String::as_str) == old.body["type"].as_str().unwrap_or("Opaque");
        require(has_type, old, ".type", "it is different in the plan")?;

        let [values, again] = [old, twin].map(|item| keys::values(&item.body));
        for (key, value) in values.iter().filter(|(key, _)| !certificate.is_some_and(|own| own.keys.contains(key))) {
            let field = format!(".data.{key}");
            let planned = secret.and_then(|own| Some((own, own.keys.iter().find(|planned| *planned.name == **key)?)));
            let (secret, planned) = planned.ok_or_else(|| Difference::new(old, &field, "the plan lacks this key"))?;
            let second = again.get(key).unwrap_or(value);
            let could_make =
                || OldValues { old: self.old, new: self.new, secret }.could_make(&planned.recipe, [value, second]);
            let is_right = match (&planned.given, second == value) {
                (Given::Value(given), true) => given == value && planned.on_difference != OnDifference::KeepStored,
                (Given::Nothing, true) if planned.recipe == Recipe::Empty => value.is_empty(),
                (Given::Nothing, true) => matches!(planned.recipe, Recipe::Text(_)) && could_make(),
                (Given::Nothing, false) => could_make(),
                _ => false,
            };
            require(is_right, old, field, "the plan would not make a like value")?;
            if second != value && planned.recipe.is_irreplaceable() {
                self.generated.push((old, key.clone(), value.clone()));
            }
        }
        // A hash may have a key of its own, for a text to refer to.
        let mut own =
            secret.into_iter().flat_map(|own| &own.keys).filter(|planned| !matches!(planned.recipe, Recipe::Bcrypt(_)));
        match own.find(|planned| !values.contains_key(&*planned.name)) {
            Some(extra) => {
                Err(Difference::new(old, format!(".data.{}", extra.name), "the plan has this key, and OLD does not"))
            }
            None => Ok(()),
        }
    }

    /// Checks the values of a Secret that both charts generate while they are rendered.
    pub fn check_still_generated([old, twin]: [&Item; 2], new: &Item) -> Judgement {
        let [again, now] = [twin, new].map(|item| keys::values(&item.body));
        keys::generated_values(old, twin).into_iter().try_for_each(|(key, value)| {
            let has_form = |values: &std::collections::BTreeMap<String, Zeroizing<Vec<u8>>>| {
                values.get(&key).is_some_and(|other| keys::form_of(other) == keys::form_of(&value))
            };
            require(!has_form(&again) || has_form(&now), old, format!(".data.{key}"), "it is generated differently")
        })
    }

    /// A generated value may occur elsewhere only in a text of the plan, because nothing else can follow the plan's value.
    pub fn check_independence(&self) -> Judgement {
        for (holder, key, value) in &self.generated {
            let forms = forms_of(value);
            for (item, twin) in self.old.twins().into_iter().filter(|(item, twin)| item.body != twin.body) {
                let is_derived = |name: &str| {
                    let mut planned =
                        self.new.secrets().filter(|own| own.object == item.object).flat_map(|own| &own.keys);
                    planned.any(|planned| *planned.name == *name && !planned.recipe.sources().is_empty())
                };
                let texts = if item.is(&kinds::SECRET) {
                    let others = keys::generated_values(item, twin).into_iter();
                    others
                        .filter(|(name, _)| !(is_derived(name) || item.object == holder.object && name == key))
                        .map(|(_, other)| other)
                        .collect()
                } else {
                    let mut body = item.body.0.clone();
                    // The comparison of the rendered objects judges each checksum.
                    for path in annotations(&item.body) {
                        body.unset(&path);
                    }
                    vec![Zeroizing::new(body.to_string().into_bytes())]
                };
                let is_used = texts.iter().any(|text| forms.iter().any(|form| memmem::find(text, form).is_some()));
                require(
                    !is_used,
                    holder,
                    format!(".data.{key}"),
                    format!("OLD also uses this value in {}, where the plan's would not be", item.origin),
                )?;
            }
        }
        Ok(())
    }
}

fn check_metadata(old: &Item, template: &SecretTemplate) -> Judgement {
    for (field, planned) in [("labels", &template.labels), ("annotations", &template.annotations)] {
        let rendered = &old.body["metadata"][field];
        let keys = rendered.entries().map(|(key, _)| key).chain(planned.keys());
        for key in keys.filter(|key| !key.starts_with("helm.sh/hook") && *key != "helm.sh/resource-policy") {
            let is_same = planned.get(key).cloned().flatten().unwrap_or_default() == rendered[key].text();
            require(is_same, old, format!(".metadata.{field}.{key}"), "it is different in the plan")?;
        }
    }
    Ok(())
}

/// The value as it is, in base64 and as a digest. A form that is short enough to occur by chance is left out.
fn forms_of(value: &[u8]) -> Vec<Vec<u8>> {
    let hex =
        |algorithm| joined(digest(algorithm, value).as_ref().iter().take(8).map(|byte| format!("{byte:02x}")), "");
    let digests = [&digest::SHA1_FOR_LEGACY_USE_ONLY, &digest::SHA256, &digest::SHA512].map(hex);
    // In base64, a value's form depends on its offset, and its first and last characters depend on its neighbours.
    let encoded =
        (0..3).filter_map(|skip| Some(BASE64_STANDARD.encode(value.get(skip..)?.get(..(value.len() - skip) / 3 * 3)?)));
    encoded.chain(digests).map(String::into_bytes).chain([value.to_vec()]).filter(|form| form.len() >= 6).collect()
}
