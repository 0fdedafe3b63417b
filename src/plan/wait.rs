//! The syntax and the checks of a stage's `wait`.

use std::fmt;

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    body::drop_nulls,
    manifest::Manifest,
    scope::Scope,
    syntax::SparseList,
    target::{Target, target_entry},
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{DataKey, Fields, ObjectRef, Reference, Resource, Subdomain, kinds, readiness::Readiness},
};

target_entry!(
/// A wait ends when its target is ready. A stage goes on only when all its targets are ready at the same time.
///
/// - A Deployment, StatefulSet or DaemonSet is ready when its current generation is rolled out and available.
/// - A Job is ready when it is complete, or was when it was deleted.
/// - A Service is ready when it has a ready endpoint, or is of type `ExternalName`.
/// - A CRD is ready when it is established and served, and an APIService when it is available.
/// - A Secret or a ConfigMap is ready when it has data.
/// - A webhook configuration is ready when each of its webhooks has a `caBundle` and is proven to answer.
/// - Any other kind is ready when its condition `Ready` is true, and `Reconciling` is not.
/// - A target may be `http://…` or `https://…` with an ASCII host, which must answer 2xx, or `tcp://HOST:PORT`,
///   which must accept a connection. These need no token, unless they have a `caSecret`.
///
/// A set must have at least one object, and each must be ready. Tests under `where` replace the kind's own rule,
/// though a `condition` still counts. A set of Services or webhook configurations needs `for`, `where` or
/// `condition`. A pod that has completed, failed or been evicted counts only for `for: exists`, or if it passes a
/// test of `.status.phase` or `.status.reason`. An object that is being deleted counts only for `for: absent`.
///
/// The run exits 3 at once if the current generation has failed: a failed Job or pod, a Deployment with
/// `ProgressDeadlineExceeded`, or any object that is `Stalled`.
WaitEntry {
    /// The condition that must be true, in place of the kind's usual rule. It counts only if each `observedGeneration`,
    /// its own and the status's, is the current one.
    condition: Option<String>,
    /// Wait for existence or for absence, in place of readiness. With `where`, `absent` means that no object passes the
    /// tests. A kind that is not served has no objects.
    #[serde(rename = "for")]
    until: Option<Until>,
    /// For a Secret or ConfigMap: the keys that must have data.
    #[serde(default)]
    keys: SparseList<DataKey>,
    /// For a webhook configuration: an object that the webhook must deny, or `spire` for the built-in one.
    ///
    /// The API server must return that webhook's denial for a dry run of the object, which is named `hookwright-probe`,
    /// four times in a row. This works from outside the cluster and behind a NetworkPolicy. SPIRE's probe is the
    /// default if the configuration is SPIRE's, but the permissions for it are granted only if its name has `spire` in
    /// it or this key is set.
    ///
    /// Without a probe, every ready endpoint must answer over HTTPS with a certificate that the `caBundle` and the
    /// Service's name verify. That needs a route to the pods, or to the host of an ExternalName Service. If the Service
    /// is in another namespace than the plan, give that as the target's `namespace`.
    probe: Option<Value>,
    /// For an https URL: the Secret whose `ca.crt` to trust.
    ca_secret: Option<Subdomain>,
    /// For an https URL: accept any certificate.
    #[serde(default)]
    insecure: bool,
});

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// The object need only exist.
    Exists,
    /// No such object may exist.
    Absent,
}

pub enum Wait {
    Object {
        reference: Reference,
        readiness: Readiness,
    },
    /// A wait on a set of objects, on the value of a field, or for objects to be absent.
    Selected {
        target: Target,
        goal: Goal,
    },
    Webhook {
        configuration: ObjectRef,
        probe: Probe,
    },
    Url {
        url: Url,
        server: Server,
    },
    /// A TCP address, as `host:port`.
    Tcp(String),
}

pub enum Goal {
    /// No object passes the target's tests.
    Absent,
    /// At least one object passes the target's tests.
    Exists,
    /// At least one object is selected, and every selected object passes the tests and is ready.
    Each(Readiness),
}

/// Which certificate an https server must have.
pub enum Server {
    TrustedBySystem,
    TrustedBy(ObjectRef),
    Unverified,
}

pub enum Probe {
    /// Use SPIRE's probe if the configuration is SPIRE's, and otherwise send a request to each endpoint.
    Automatic,
    Spire,
    Object(Box<Manifest>),
}

impl Wait {
    pub fn probe(&self) -> Option<&Manifest> {
        if let Self::Webhook { probe: Probe::Object(manifest), .. } = self { Some(manifest) } else { None }
    }

    pub fn is_on(&self, object: &ObjectRef) -> bool {
        match self {
            Self::Object { reference, .. } => reference.known() == Some(object),
            Self::Selected { goal: Goal::Absent, .. } | Self::Url { .. } | Self::Tcp(_) => false,
            Self::Selected { target, .. } => {
                target.selection.single().is_some_and(|target| target.known() == Some(object))
            }
            Self::Webhook { configuration, .. } => configuration == object,
        }
    }

    /// Whether the wait could depend on an earlier patch or delete, which is so for absence and for a field's value.
    pub fn may_await_a_change(&self) -> bool {
        matches!(self, Self::Selected { target, goal } if matches!(goal, Goal::Absent) || !target.tests.is_empty())
    }

    pub fn needs_cluster(&self) -> bool {
        !matches!(self, Self::Tcp(_) | Self::Url { server: Server::TrustedBySystem | Server::Unverified, .. })
    }

    pub(super) fn new(entry: WaitEntry, scope: &Scope, place: &Place) -> Result<Self> {
        let is_url = entry.target.contains("://");
        let given = [
            ("condition", entry.condition.is_some()),
            ("for", entry.until.is_some()),
            ("keys", !entry.keys.is_empty()),
            ("probe", entry.probe.is_some()),
            ("caSecret", entry.ca_secret.is_some()),
            ("insecure", entry.insecure),
            ("selector", is_url && entry.selector.is_some()),
            ("all", is_url && entry.all),
            ("where", is_url && entry.tests.is_some()),
        ];
        let (wait, option) =
            if is_url { Self::on_url(entry, scope, place) } else { Self::on_objects(entry, scope, place) }?;
        match given.iter().find(|(key, present)| *present && *key != option) {
            Some((key, _)) => Err(place.key(key).fail(format!("`{key}` has no effect on {wait}"), "remove it")),
            None => Ok(wait),
        }
    }

    /// Parses a wait on a URL. Also returns the name of the one option that this type of wait accepts.
    fn on_url(entry: WaitEntry, scope: &Scope, place: &Place) -> Result<(Self, &'static str)> {
        let invalid = |cause: &str| place.fail(format!("invalid URL: {cause}"), "correct it");
        let url = url(&entry.target).map_err(|cause| invalid(&cause))?;
        let (server, option) = match (url.scheme(), entry.ca_secret) {
            ("tcp", _) => {
                let parts = url.host_str().zip(url.port().filter(|port| *port > 0));
                let address = parts.map(|(host, port)| format!("{host}:{port}"));
                let address =
                    address.filter(|address| url.as_str().trim_end_matches('/') == format!("tcp://{address}"));
                return Ok((Self::Tcp(address.ok_or_else(|| invalid("write tcp://HOST:PORT"))?), ""));
            }
            ("https", Some(name)) => {
                let namespace = entry.namespace.map_or(Some(scope.namespace.clone()), |namespace| namespace.0);
                let namespace =
                    namespace.ok_or_else(|| place.key("namespace").fail("a Secret is in one namespace", "name it"))?;
                (Server::TrustedBy(ObjectRef::new(kinds::SECRET, &namespace, name)), "caSecret")
            }
            ("https", None) if entry.insecure => (Server::Unverified, "insecure"),
            _ => (Server::TrustedBySystem, ""),
        };
        Ok((Self::Url { url, server }, option))
    }

    /// Parses a wait on objects. Also returns the name of the one option that this type of wait accepts.
    fn on_objects(entry: WaitEntry, scope: &Scope, place: &Place) -> Result<(Self, &'static str)> {
        let target = entry.check_target(scope, place)?;
        let kind = &target.selection.kind;
        let single = if target.tests.is_empty() { target.selection.single() } else { None };
        let is_any = |resources: &[Resource]| resources.iter().any(|resource| kind.is(resource));
        let is_webhook = is_any(&kinds::WEBHOOK_CONFIGURATIONS);
        let (readiness, option) = match (entry.until, entry.condition) {
            (Some(Until::Absent), _) => return Ok((Self::Selected { target, goal: Goal::Absent }, "for")),
            (Some(Until::Exists), _) if single.is_none() => {
                return Ok((Self::Selected { target, goal: Goal::Exists }, "for"));
            }
            (Some(Until::Exists), _) => (Readiness::Exists, "for"),
            (None, Some(condition)) => (Readiness::Condition(condition), "condition"),
            _ if !target.tests.is_empty() => (Readiness::Exists, ""),
            _ if is_webhook && let Some(configuration) = single.as_ref().and_then(Reference::known) => {
                let probe = match entry.probe {
                    None => Probe::Automatic,
                    Some(name) if name == "spire" => Probe::Spire,
                    Some(object) => Probe::Object(probe(object, scope, &place.key("probe"))?.into()),
                };
                return Ok((Self::Webhook { configuration: configuration.clone(), probe }, "probe"));
            }
            _ if single.is_none() && (is_webhook || kind.is(&kinds::SERVICE)) => {
                let cause = "a Service or a webhook is proven only one at a time";
                let remedy = "name it and its namespace, or say what to wait for with `for` or `where`";
                return Err(place.fail(cause, remedy));
            }
            _ if is_any(&[kinds::SECRET, kinds::CONFIG_MAP]) => {
                (Readiness::HasData(entry.keys.values().collect()), "keys")
            }
            _ if is_any(&kinds::WORKLOADS) => (Readiness::RolledOut, ""),
            _ if kind.is(&kinds::JOB) => (Readiness::Complete, ""),
            _ if kind.is(&kinds::SERVICE) => (Readiness::HasEndpoint, ""),
            _ if kind.is(&kinds::CRD) => (Readiness::Served, ""),
            _ => (Readiness::Condition(if kind.is(&kinds::API_SERVICE) { "Available" } else { "Ready" }.into()), ""),
        };
        Ok(match single {
            Some(reference) => (Self::Object { reference, readiness }, option),
            None => (Self::Selected { target, goal: Goal::Each(readiness) }, option),
        })
    }
}

/// The error does not quote the text, which may hold a password.
fn url(text: &str) -> Result<Url, String> {
    let rest = ["https://", "http://", "tcp://"].iter().find_map(|scheme| text.strip_prefix(scheme));
    let rest = rest.ok_or("it must start with http://, https:// or tcp://")?;
    let authority = rest.split(['/', '\\', '?', '#']).find(|part| !part.is_empty()).unwrap_or_default();
    // Non-ASCII host names are refused, because this build leaves out the Unicode tables for IDNA.
    if !authority.rsplit('@').take(1).flat_map(str::bytes).all(|byte| byte.is_ascii_graphic() && byte != b'%') {
        return Err("its host must be in plain ASCII".into());
    }
    text.parse::<Url>().map_err(|error| error.to_string())
}

/// A dry run needs the permissions of a real write, so a probe gets a fixed name that no real object has.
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
            Self::Selected { target, goal: Goal::Absent } => write!(f, "the absence of {}", target.selection),
            Self::Selected { target, .. } => target.selection.fmt(f),
            Self::Tcp(address) => write!(f, "tcp://{address}"),
            Self::Webhook { configuration, .. } => configuration.fmt(f),
            // The URL's password and query are left out, because they may hold a token.
            Self::Url { url, .. } => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}
