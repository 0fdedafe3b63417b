//! Targets: `kind/name` as kubectl spells it, and what a wait asks of one.

use std::fmt;

use reqwest::Url;
use serde_json::Value;

use super::{Manifest, file::WaitEntry};
use crate::{
    failure::Result,
    input::Place,
    object::{
        DataKey, Fields, KindQuery, Listing, Name, Namespace, ObjectRef, Resource, Selector, Subdomain, is_label, kinds,
    },
};

/// What turns a plan's words into addresses: its namespace, and the kinds that its CRDs define.
pub struct Scope {
    pub namespace: Namespace,
    pub kinds: Vec<Listing>,
}

impl Scope {
    pub fn select(&self, kind: KindQuery, namespace: Option<Namespace>, name: Name) -> Selector {
        let namespace = namespace.unwrap_or_else(|| self.namespace.clone());
        // As in kubectl, `service` is always Kubernetes's own. Other bare names are the plan's first.
        let well_known = kind.well_known();
        let built_in = well_known.clone().filter(|it| !it.may_be_custom());
        match built_in.or_else(|| kind.find(&self.kinds)).or(well_known) {
            Some(resource) => Selector::Known(ObjectRef::new(resource, &namespace, name)),
            None => Selector::Unresolved { kind, namespace, name },
        }
    }

    pub fn target(&self, text: &str, namespace: Option<Namespace>, place: &Place) -> Result<Selector> {
        let bad = |cause: String| place.fail(cause, "write kind/name as kubectl does, such as deployment/web");
        let (kind, name) = text.split_once('/').ok_or_else(|| bad(format!("`{text}` is not a target")))?;
        let kind = kind_query(kind).ok_or_else(|| bad(format!("`{kind}` is not a kind")))?;
        if name.contains(char::is_whitespace) {
            return Err(bad(format!("`{name}` is not a name: it has a space")));
        }
        let name = name.parse::<Name>().map_err(|error| bad(error.to_string()))?;
        Ok(self.select(kind, namespace, name))
    }
}

/// `kind`, `kind.group` or `kind.version.group`.
fn kind_query(text: &str) -> Option<KindQuery> {
    let text = text.to_ascii_lowercase();
    // kubectl spells the core group as nothing: `services.v1.`
    let trimmed = text.strip_suffix('.').unwrap_or(&text);
    trimmed.parse::<Subdomain>().ok()?;
    let Some((name, rest)) = text.split_once('.') else {
        return Some(KindQuery { name: text, group: None, version: None });
    };
    let is_version = |it: &str| it.strip_prefix('v').is_some_and(|n| n.starts_with(|c: char| c.is_ascii_digit()));
    let (version, group) = match rest.split_once('.') {
        Some((version, group)) if is_version(version) && is_label(version) => (Some(version.into()), group),
        _ => (None, rest),
    };
    Some(KindQuery { name: name.into(), group: Some(group.trim_end_matches('.').into()), version })
}

pub enum Wait {
    Object { selector: Selector, readiness: Readiness },
    Webhook { configuration: ObjectRef, namespace: Namespace, probe: Probe },
    Url { url: Url, ca_secret: Option<ObjectRef> },
}

#[derive(Debug, PartialEq)]
pub enum Readiness {
    Exists,
    Condition(String),
    RolledOut,
    Complete,
    HasEndpoint,
    Served,
    HasData(Vec<DataKey>),
}

pub enum Probe {
    /// SPIRE's if the configuration turns out to be SPIRE's; else a request to each endpoint.
    Automatic,
    Spire,
    Object(Box<Manifest>),
}

impl Wait {
    pub fn is_on(&self, object: &ObjectRef) -> bool {
        match self {
            Self::Object { selector, .. } => selector.known() == Some(object),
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

        let selector = scope.target(&entry.target, Some(namespace.clone()), &place.key("target"))?;
        let is_any = |resources: &[Resource]| resources.iter().any(|resource| selector.is(resource));
        let (readiness, option) = if entry.until.is_some() {
            (Readiness::Exists, "for")
        } else if let Some(condition) = entry.condition {
            (Readiness::Condition(condition), "condition")
        } else if let Some(configuration) = selector.known()
            && is_any(&[kinds::VALIDATING_WEBHOOKS, kinds::MUTATING_WEBHOOKS])
        {
            let probe = match entry.probe {
                None => Probe::Automatic,
                Some(name) if name == "spire" => Probe::Spire,
                Some(object) => Probe::Object(probe(object, scope, &place.key("probe"))?.into()),
            };
            return Ok((Self::Webhook { configuration: configuration.clone(), namespace, probe }, "probe"));
        } else if is_any(&[kinds::SECRET, kinds::CONFIG_MAP]) {
            (Readiness::HasData(entry.keys.values().collect()), "keys")
        } else if is_any(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::DAEMON_SET]) {
            (Readiness::RolledOut, "")
        } else if selector.is(&kinds::JOB) {
            (Readiness::Complete, "")
        } else if selector.is(&kinds::SERVICE) {
            (Readiness::HasEndpoint, "")
        } else if selector.is(&kinds::CRD) {
            (Readiness::Served, "")
        } else {
            (Readiness::Condition(if selector.is(&kinds::API_SERVICE) { "Available" } else { "Ready" }.into()), "")
        };
        Ok((Self::Object { selector, readiness }, option))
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
    Manifest::new(object, scope, place)
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object { selector, .. } => selector.fmt(f),
            Self::Webhook { configuration, .. } => configuration.fmt(f),
            // Neither the password nor the query, which may hold a token.
            Self::Url { url, .. } => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}
