//! A stage's `wait`, as it is written and as it is checked.

use std::fmt;

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    body::drop_nulls,
    manifest::Manifest,
    scope::Scope,
    syntax::{List, MainKey},
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{DataKey, Fields, Namespace, ObjectRef, Reference, Resource, Subdomain, kinds, readiness::Readiness},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WaitEntry {
    /// `kind/name` as kubectl spells it, or an http or https URL.
    pub target: String,
    pub namespace: Option<Namespace>,
    /// The condition that must be true, in place of the kind's usual test.
    pub condition: Option<String>,
    #[serde(rename = "for")]
    pub until: Option<Until>,
    /// For a Secret or ConfigMap: the keys that must have data.
    #[serde(default)]
    pub keys: List<DataKey>,
    /// For a webhook configuration: an object that it must deny, or `spire` for the built-in one.
    pub probe: Option<Value>,
    /// For an https URL: the Secret whose `ca.crt` to trust.
    pub ca_secret: Option<Subdomain>,
}

impl MainKey for WaitEntry {
    const KEY: &'static str = "target";
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// The object need only exist.
    Exists,
}

pub enum Wait {
    Object { reference: Reference, readiness: Readiness },
    Webhook { configuration: ObjectRef, probe: Probe },
    Url { url: Url, ca_secret: Option<ObjectRef> },
}

pub enum Probe {
    /// SPIRE's if the configuration turns out to be SPIRE's; else a request to each endpoint.
    Automatic,
    Spire,
    Object(Box<Manifest>),
}

impl Wait {
    pub fn probe(&self) -> Option<&Manifest> {
        match self {
            Self::Webhook { probe: Probe::Object(manifest), .. } => Some(manifest),
            _ => None,
        }
    }

    pub fn is_on(&self, object: &ObjectRef) -> bool {
        match self {
            Self::Object { reference, .. } => reference.known() == Some(object),
            Self::Webhook { configuration, .. } => configuration == object,
            Self::Url { .. } => false,
        }
    }

    pub(super) fn new(entry: WaitEntry, scope: &Scope, place: &Place) -> Result<Self> {
        let given = [
            ("condition", entry.condition.is_some()),
            ("for", entry.until.is_some()),
            ("keys", !entry.keys.is_empty()),
            ("probe", entry.probe.is_some()),
            ("caSecret", entry.ca_secret.is_some()),
        ];
        let (wait, option) = Self::with_option(entry, scope, place)?;
        match given.iter().find(|(key, present)| *present && *key != option) {
            Some((key, _)) => Err(place.key(key).fail(format!("`{key}` has no effect on {wait}"), "remove it")),
            None => Ok(wait),
        }
    }

    /// The wait, and the one option that it takes.
    fn with_option(entry: WaitEntry, scope: &Scope, place: &Place) -> Result<(Self, &'static str)> {
        let namespace = entry.namespace.unwrap_or_else(|| scope.namespace.clone());
        if entry.target.contains("://") {
            let url = url(&entry.target).map_err(|cause| place.fail(format!("invalid URL: {cause}"), "correct it"))?;
            let option = if url.scheme() == "https" { "caSecret" } else { "" };
            let ca_secret = entry.ca_secret.map(|name| ObjectRef::new(kinds::SECRET, &namespace, name));
            return Ok((Self::Url { url, ca_secret }, option));
        }

        let reference = scope.target(&entry.target, Some(namespace), &place.key("target"))?;
        let is_any = |resources: &[Resource]| resources.iter().any(|resource| reference.is(resource));
        let (readiness, option) = if entry.until.is_some() {
            (Readiness::Exists, "for")
        } else if let Some(condition) = entry.condition {
            (Readiness::Condition(condition), "condition")
        } else if let Some(configuration) = reference.known()
            && is_any(&[kinds::VALIDATING_WEBHOOKS, kinds::MUTATING_WEBHOOKS])
        {
            let probe = match entry.probe {
                None => Probe::Automatic,
                Some(name) if name == "spire" => Probe::Spire,
                Some(object) => Probe::Object(probe(object, scope, &place.key("probe"))?.into()),
            };
            return Ok((Self::Webhook { configuration: configuration.clone(), probe }, "probe"));
        } else if is_any(&[kinds::SECRET, kinds::CONFIG_MAP]) {
            (Readiness::HasData(entry.keys.values().collect()), "keys")
        } else if is_any(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::DAEMON_SET]) {
            (Readiness::RolledOut, "")
        } else if reference.is(&kinds::JOB) {
            (Readiness::Complete, "")
        } else if reference.is(&kinds::SERVICE) {
            (Readiness::HasEndpoint, "")
        } else if reference.is(&kinds::CRD) {
            (Readiness::Served, "")
        } else {
            (Readiness::Condition(if reference.is(&kinds::API_SERVICE) { "Available" } else { "Ready" }.into()), "")
        };
        Ok((Self::Object { reference, readiness }, option))
    }
}

/// The error does not quote the text, which may hold a password.
fn url(text: &str) -> Result<Url, String> {
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"))
        .ok_or("it must start with http:// or https://")?;
    let authority = rest.split(['/', '\\', '?', '#']).find(|part| !part.is_empty()).unwrap_or_default();
    // This build has no Unicode tables to map a host name with.
    if !authority.rsplit('@').take(1).flat_map(str::bytes).all(|byte| byte.is_ascii_graphic() && byte != b'%') {
        return Err("its host must be in plain ASCII".into());
    }
    text.parse::<Url>().map_err(|error| error.to_string())
}

/// A dry run needs the rights of a real write, so a probe takes a name that nothing real has.
fn probe(mut object: Value, scope: &Scope, place: &Place) -> Result<Manifest> {
    if object.is_object() {
        *object.at(&["metadata", "name"]) = crate::spire::PROBE_NAME.into();
    }
    drop_nulls(&mut object);
    Manifest::new(object, scope, place)
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object { reference, .. } => reference.fmt(f),
            Self::Webhook { configuration, .. } => configuration.fmt(f),
            // Neither the password nor the query, which may hold a token.
            Self::Url { url, .. } => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}
