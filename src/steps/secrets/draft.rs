//! Collects the decisions on one Secret's keys, and turns them into one write. No I/O.

use serde_json::{Value, json};

use super::{
    generator::KeyGenerator,
    marks::{Provenance, SecretMarks},
    values,
};
use crate::{
    failure::{Failure, Result, joined},
    k8s::{FieldPath, Fields, ManagerEntry, Object, managed, ownership},
    plan::{Alphabet, Given, Secret, SecretKey},
};

#[derive(Default)]
pub struct SecretUpdate {
    /// The patch to merge into the Secret. This is `None` if the Secret needs no change.
    pub content: Option<Value>,
    /// The keys whose values are written.
    pub keys: Vec<String>,
    /// The keys that are removed, because they were only ever given and have left the plan.
    pub removed: Vec<String>,
    /// The keys that have had a value, and get a new one that nothing else knows.
    pub generated_again: Vec<String>,
    /// Whether hookwright writes or takes over a key, which needs the API server to track who owns the Secret's fields.
    pub takes_keys: bool,
}

/// A Secret's next state, as far as its keys have been judged.
pub struct SecretDraft<'a> {
    pub values: KeyGenerator<'a>,
    pub marks: SecretMarks,
    live: Option<&'a Object>,
    /// Whether the Secret has been lost, and someone has created it empty in order to get new values.
    is_emptied: bool,
    claimed: Vec<&'a str>,
    /// Whether a value that pods may already have read is replaced.
    has_changed: bool,
    has_template: bool,
    update: SecretUpdate,
}

impl<'a> SecretDraft<'a> {
    pub fn new(values: KeyGenerator<'a>, live: Option<&'a Object>, has_existed: bool) -> Self {
        Self {
            is_emptied: has_existed && live.is_some() && values.data.entries().next().is_none(),
            values,
            marks: SecretMarks::read(live),
            live,
            claimed: Vec::new(),
            has_changed: false,
            has_template: true,
            update: SecretUpdate::default(),
        }
    }

    pub fn has_had_a_value(&self, key: &SecretKey) -> bool {
        self.is_emptied || self.values.get(&key.name).is_some() || self.marks.known.contains(&*key.name)
    }

    pub fn claim(&mut self, key: &'a SecretKey, provenance: Option<Provenance>) {
        self.marks.set_provenance(key, provenance);
        self.claimed.push(&key.name);
    }

    /// Stores a value that the Secret already has elsewhere, so no pod needs a restart for it.
    pub fn adopt(&mut self, key: &SecretKey, value: &[u8]) {
        self.values.set(&key.name, value);
        self.update.keys.push(key.name.to_string());
    }

    pub fn generate(&mut self, key: &SecretKey) -> Result<()> {
        let value = self.values.make(&key.name, &key.recipe)?;
        if key.recipe.is_irreplaceable() && self.has_had_a_value(key) {
            self.update.generated_again.push(key.name.to_string());
        }
        self.write(key, &value, Provenance::of_generated(&key.recipe));
        Ok(())
    }

    pub fn write(&mut self, key: &SecretKey, value: &[u8], provenance: Option<Provenance>) {
        self.has_changed |= self.has_had_a_value(key);
        self.values.set(&key.name, value);
        self.marks.set_provenance(key, provenance);
        if !self.update.keys.iter().any(|written| **written == *key.name) {
            self.update.keys.push(key.name.to_string());
        }
    }

    pub fn remove(&mut self, name: String) {
        self.has_changed = true;
        self.marks.forget(&name);
        self.update.removed.push(name);
    }

    /// For a Secret that Helm renders once more. Taking a key from Helm would make its rollback conflict.
    ///
    /// A derived key that is not Helm's is still claimed, or `post` could not make it follow a value that Helm changes.
    pub fn leave_to_helm(&mut self, awaits_helm: bool) {
        let entries = self.live.map(Object::managed_fields).unwrap_or_default();
        let is_derived = |name: &str| {
            let is_it = |key: &SecretKey| *key.name == *name && !matches!(key.given, Given::Value(_));
            self.values.secret.keys.iter().any(|key| is_it(key) && !key.recipe.sources().is_empty())
        };
        self.claimed
            .retain(|name| is_derived(name) && !entries.owners_of_key(name).into_iter().any(ManagerEntry::is_helms));
        self.has_template = !awaits_helm;
    }

    pub fn finish(self) -> Result<SecretUpdate> {
        let Self { live, values: KeyGenerator { secret, data, .. }, mut marks, update, .. } = self;
        match live {
            Some(live) if !update.keys.is_empty() || !update.removed.is_empty() => {
                check_writable(secret, live, &[&*update.keys, &*update.removed].concat())?;
            }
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
        for key in &update.removed {
            *content.at(&["data", key]) = Value::Null;
        }
        let present = secret.keys.iter().filter(|key| data.get(&*key.name).is_some());
        marks.known.extend(present.map(|key| key.name.to_string()));
        if self.has_changed && !secret.restart.is_empty() {
            let marker = values::random(16, Alphabet::Alnum)
                .map_err(|error| Failure::refused(&secret.object, error, "run again"))?;
            marks.restart = Some(String::from_utf8_lossy(&marker).into());
        }
        let metadata = live.map_or(&Value::Null, |live| &live["metadata"]);
        let template = if self.has_template { marks.apply_template(secret, metadata) } else { Value::Null };
        let marked = json!({"annotations": marks.changes_since(&SecretMarks::read(live))});
        for (field, values) in template.entries().chain(marked.entries()) {
            values.entries().for_each(|(key, value)| *content.at(&["metadata", field, key]) = value.clone());
        }
        let content = (content != json!({"metadata": {}})).then_some(content);
        Ok(SecretUpdate { content, takes_keys: !self.claimed.is_empty() || !update.keys.is_empty(), ..update })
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
