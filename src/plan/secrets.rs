//! The syntax and the checks of `secrets`.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    certificate::{Certificate, Creation},
    certificate_file::{TargetEntry, workload},
    dependencies::sort_by_dependencies,
    loader::Loader,
    scope::Scope,
    secret_key::{self, KeyEntry, SecretKey},
    secret_template::SecretTemplate,
    syntax::{self, Shorthand, SparseList},
};
use crate::{
    failure::{Result, joined},
    input::Place,
    k8s::{DataKey, Fields, Namespace, ObjectRef, Subdomain, kinds},
};

/// An entry may add keys to the Secret of a certificate. The certificate's entry then has the `type`, `secretTemplate`
/// and `restart`. If several runs create a Secret at once, all use the values of the first. A run exits 3 if it must
/// write to a Secret that is immutable or is cert-manager's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SecretEntry {
    /// The name of the Secret.
    secret: Subdomain,
    /// The namespace of the Secret.
    namespace: Option<Namespace>,
    /// The type of a new Secret. The default is `Opaque`.
    #[serde(rename = "type")]
    secret_type: Option<String>,
    /// The Secret's keys, each with the way in which its value is made. Keys that are not listed are left alone.
    keys: BTreeMap<DataKey, KeyEntry>,
    /// Labels and annotations for the Secret.
    #[serde(default)]
    secret_template: SecretTemplate,
    /// The Deployments, StatefulSets and DaemonSets to restart in `post` when a value has changed. Nothing is restarted
    /// when the Secret is first created or adopted. The pod template gets a random marker, which reveals nothing about
    /// a password.
    #[serde(default)]
    restart: SparseList<Shorthand<TargetEntry>>,
}

#[derive(Clone)]
pub struct Secret {
    pub object: ObjectRef,
    pub new_type: Option<String>,
    /// Each key comes after the keys that it is derived from.
    pub keys: Vec<SecretKey>,
    pub template: SecretTemplate,
    pub restart: Vec<ObjectRef>,
    /// Whether a text includes one of the plan's certificates, directly or through another text. Such a text must also
    /// be updated in `post` and after a renewal.
    pub follows_certificate: bool,
}

impl Secret {
    /// The other Secrets that this Secret's texts and hashes refer to.
    pub fn sources(&self) -> BTreeSet<ObjectRef> {
        let names = self.keys.iter().flat_map(|key| key.recipe.sources()).filter_map(|source| source.secret.clone());
        let objects = names.map(|name| ObjectRef { name: name.into(), ..self.object.clone() });
        objects.filter(|object| *object != self.object).collect()
    }
}

/// Drops the plan's empty values. The keys of `secrets` are set aside meanwhile, because they have rules of their own.
pub fn normalise_plan(plan: &mut Value, root: &Place, is_known_key: fn(&str) -> bool) -> Result<()> {
    let mut set_aside = Vec::new();
    for (index, secret) in plan.get_mut("secrets").and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
        let Some(keys) = secret.get_mut("keys").filter(|keys| keys.entries().next().is_some()) else { continue };
        for (key, entry) in keys.as_object_mut().into_iter().flatten() {
            secret_key::normalise(entry, &root.key("secrets").index(index).key("keys").key(key), is_known_key)?;
        }
        set_aside.push((format!("/secrets/{index}/keys"), std::mem::replace(keys, true.into())));
    }
    syntax::normalise(plan, root, is_known_key)?;
    for (pointer, keys) in set_aside {
        if let Some(place) = plan.pointer_mut(&pointer) {
            *place = keys;
        }
    }
    Ok(())
}

/// `plan` is the whole plan document, before any checks.
pub fn check(
    loader: &Loader,
    entries: SparseList<SecretEntry>,
    certificates: &[(Certificate, Place)],
    plan: &Value,
    scope: &Scope,
    list: &Place,
) -> Result<Vec<Secret>> {
    let names = plan["certificates"].items().iter().map(|entry| entry["secret"].text());
    let mut changing: BTreeSet<_> = names.flat_map(|name| [name.to_owned(), format!("{name}-ca")]).collect();
    let mut secrets = Vec::new();
    for (entry, place) in entries.placed(list.clone()) {
        let scope = Scope { namespace: entry.namespace.unwrap_or(scope.namespace.clone()), ..Scope::default() };
        let object = ObjectRef::new(kinds::SECRET, &scope.namespace, entry.secret);
        let secret = Secret {
            keys: secret_key::check(entry.keys, &object.name, loader, &place.key("keys"))?,
            template: entry.secret_template.checked(&place.key("secretTemplate"))?,
            restart: entry.restart.check_each(place.key("restart"), |entry, place| workload(entry, &scope, place))?,
            new_type: entry.secret_type,
            follows_certificate: false,
            object,
        };
        match certificates.iter().find(|(own, _)| own.secret == secret.object && own.managed().is_some()) {
            Some((certificate, _)) => {
                check_beside(&secret, certificate, &place)?;
                loader.check_not_defined_twice(format_args!("the keys of {}", secret.object), &place)?;
            }
            None => loader.check_not_defined_twice(&secret.object, &place)?,
        }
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

/// A certificate's Secret may have further keys. The certificate's entry then decides everything else about that Secret.
fn check_beside(secret: &Secret, certificate: &Certificate, place: &Place) -> Result<()> {
    let has_settings = secret.new_type.is_some()
        || !secret.restart.is_empty()
        || !(secret.template.labels.is_empty() && secret.template.annotations.is_empty());
    let is_certificates =
        |key: &SecretKey| certificate.keys.contains(&key.name) || key.name.starts_with("hookwright-next");
    let is_made_in_pre = certificate.managed().is_some_and(|managed| managed.creation == Creation::Always);
    if has_settings || !is_made_in_pre || secret.keys.iter().any(is_certificates) {
        let remedy = "remove one of the two. Beside a certificate, an entry of `secrets` may only add other keys";
        return Err(place.fail(format!("{} is in the plan twice", secret.object), remedy));
    }
    Ok(())
}
