//! Turns the API server's errors into messages that have a remedy, and that never quote a Secret's values.

use std::{collections::BTreeSet, fmt};

use http::StatusCode;
use kube::core::Status;
use serde::de::DeserializeOwned;

use super::{
    fault::{self, Fault, lacks_create},
    request::{Request, RequestSubject},
};
use crate::failure::{Class, Failure, Finding, joined};

/// Messages are truncated to this length, because the API server may quote a whole object.
const MAX_MESSAGE: usize = 1_500;

#[derive(Clone, Debug)]
pub struct ApiError {
    pub fault: Fault,
    pub object: String,
    pub cause: String,
}

/// The text without what it has in square brackets.
fn without_items(text: &str) -> String {
    text.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}

impl ApiError {
    pub(super) fn new(request: &Request, fault: Fault, cause: impl fmt::Display) -> Self {
        Self { fault, object: request.subject.label.clone(), cause: cause.to_string() }
    }

    /// Whether the API server says that the kind's schema has no place for a null at this path, such as `spec.a[0].b`.
    pub fn rejects_null_at(&self, path: &str) -> bool {
        match self.fault {
            Fault::Invalid => self.cause.contains(&format!(" {path} in body must be of type ")),
            // This message names the item of a keyed list by its keys, as in `.spec.a[name="x"].b`.
            Fault::UnknownField => {
                without_items(&self.cause).contains(&format!(" .{}: field not declared in schema", without_items(path)))
            }
            _ => false,
        }
    }

    /// Whether the object fails its schema's validation, as opposed to a policy or a webhook.
    pub fn is_schema_violation(&self) -> bool {
        self.fault == Fault::Invalid && self.cause.contains("\" is invalid: ")
    }

    pub(super) fn from_reply(request: &Request, code: StatusCode, body: &[u8]) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let fault = fault::classify(request, code, &status, || Missing::new(&request.subject, &status).rule());
        let message = status.message.as_str();
        let namespace = request.subject.namespace.as_deref().unwrap_or_default();
        let cause = match &fault {
            Fault::Forbidden(_) => Missing::new(&request.subject, &status).to_string(),
            Fault::NoNamespace => format!("namespace {namespace} does not exist"),
            Fault::NamespaceTerminating => format!("namespace {namespace} is being deleted"),
            Fault::Unserved | Fault::Transient if code == StatusCode::NOT_FOUND => {
                "the API server does not serve this kind".into()
            }
            // The API server's message is not shown, because it quotes the field's whole new value.
            Fault::Immutable { .. } => {
                let fields = fault::immutable_causes(&status).map(|cause| cause.field.as_str());
                let fields: BTreeSet<_> = fields.filter(|field| is_path(field)).collect();
                format!("the change is to an immutable field: {}", joined(fields, ", "))
            }
            _ if request.subject.is_secret
                && let Some(webhook) = fault::denying_webhook(message) =>
            {
                format!(
                    "admission webhook {webhook:?} denied the request; its message may quote the Secret and is withheld"
                )
            }
            _ if request.subject.is_secret => without_values(code, &status),
            _ if message.is_empty() => code.to_string(),
            _ => message.chars().take(MAX_MESSAGE).collect(),
        };
        Self::new(request, fault, cause)
    }
}

/// Parses a response. serde's error message is dropped, because it would quote the body.
pub fn decode<T: DeserializeOwned>(request: &Request, body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| {
        let cause = format!("the reply is not the JSON that an API server sends (at column {})", error.column());
        ApiError::new(request, Fault::Untrusted, cause)
    })
}

fn is_path(field: &str) -> bool {
    field.len() < 300 && !field.contains([' ', '"', '{']) && !field.is_empty()
}

/// Describes an error without the API server's message, which may quote the whole Secret that was rejected.
fn without_values(code: StatusCode, status: &Status) -> String {
    let causes = fault::causes(status).iter();
    let mut fields: Vec<_> = causes.map(|cause| cause.field.as_str()).filter(|field| is_path(field)).collect();
    let undeclared = status.message.strip_suffix(": field not declared in schema");
    fields.extend(undeclared.and_then(|message| message.rsplit(' ').next()).filter(|field| is_path(field)));
    let place = if fields.is_empty() { String::new() } else { format!(" at {}", joined(fields, ", ")) };
    let hint = if status.message.contains("illegal base64") { ": a value under data is not base64" } else { "" };
    format!("{code}{place}{hint} (the server's message may quote the Secret and is withheld)")
}

/// The permission that a 403 was about. The verb comes from the API server's message, as an apply may need `create`.
struct Missing<'a> {
    subject: &'a RequestSubject,
    user: &'a str,
    verb: &'a str,
    resource: &'a str,
    group: &'a str,
}

impl<'a> Missing<'a> {
    fn new(subject: &'a RequestSubject, status: &'a Status) -> Self {
        let message = status.message.as_str();
        let details = status.details.as_ref();
        let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
        Self {
            subject,
            user: between("User \"", '"').unwrap_or("this user"),
            verb: between("\" cannot ", ' ').unwrap_or(if lacks_create(message) { "create" } else { subject.verb }),
            resource: between(" resource \"", '"').unwrap_or(details.map_or("", |details| &details.kind)),
            group: between("API group \"", '"').unwrap_or(details.map_or("", |details| &details.group)),
        }
    }

    fn rule(&self) -> String {
        let Self { verb, resource, group, .. } = self;
        let names = self.subject.name.as_ref().map(|name| format!(", resourceNames: [{name:?}]")).unwrap_or_default();
        let role = self.subject.namespace.as_ref().map_or("a ClusterRole".into(), |name| format!("a Role in {name}"));
        format!("{{apiGroups: [{group:?}], resources: [{resource}]{names}, verbs: [{verb}]}} in {role}")
    }
}

impl fmt::Display for Missing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "forbidden: {} may not {} {}", self.user, self.verb, self.resource)?;
        self.subject.name.as_ref().map_or(Ok(()), |name| write!(f, " named {name}"))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        if let Fault::Forbidden(rule) = &self.fault { write!(f, "; the missing rule is {rule}") } else { Ok(()) }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        // A transient fault reaches this point when its retries are over, or at once in a poll.
        let is_late = matches!(error.fault, Fault::Transient | Fault::ConversionFailed | Fault::OutOfTime);
        let class = if is_late { Class::Deadline } else { Class::Refused };
        let remedy = match error.fault {
            Fault::Transient | Fault::ConversionFailed => {
                "fix whatever did not answer or was not ready, and run again".into()
            }
            Fault::OutOfTime => "raise --timeout, and run again; it continues where it stopped".into(),
            Fault::Lagging => "create the missing object or grant the missing permission, before this object".into(),
            Fault::Unserved => "install its CRD, or serve that version".into(),
            Fault::Conflict | Fault::NotFound | Fault::Expired(_) | Fault::TooLong => {
                "run again; something else changed it".into()
            }
            Fault::Immutable { holds_data: true } => {
                "keep that field as it is, or use a new name; deleting this one would delete its data".into()
            }
            Fault::Immutable { holds_data: false } => {
                format!("rename it in the plan, or delete it with `kubectl delete {}` and run again", error.object)
            }
            Fault::NoNamespace => "create the namespace, or list it under `createNamespaces`".into(),
            Fault::NamespaceTerminating => "wait until the namespace is gone, recreate it, and run again".into(),
            Fault::Unauthorized => "renew the credentials in the kubeconfig, or the pod's token".into(),
            Fault::Forbidden(rule) => format!("grant {rule}. `hookwright rbac` prints all that a plan needs"),
            Fault::Denied(webhook) => format!("change the object so that {webhook} admits it"),
            Fault::UnknownField => "correct the field's name or type, or upgrade the CRD that lacks it".into(),
            Fault::Invalid | Fault::UnsupportedPatch => {
                "correct the object in the plan, or the policy that refuses it".into()
            }
            Fault::Untrusted => "correct the server or its certificate authority in the kubeconfig".into(),
        };
        Self::new(class, vec![Finding::new(error.object, error.cause)], remedy)
    }
}

#[cfg(fuzzing)]
pub fn error_from(object: &crate::k8s::ObjectRef, code: StatusCode, body: &[u8]) -> ApiError {
    ApiError::from_reply(&Request::get(object, super::Extent::Whole), code, body)
}
