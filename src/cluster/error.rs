//! Sorts the API server's errors into transient faults and refusals, and words them without Secrets.

use std::fmt;

use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::request::{Request, Subject};
use crate::{
    failure::{Class, Failure, Finding, joined},
    k8s::Fields,
};

/// A server's message can hold a whole object.
const MAX_MESSAGE: usize = 1_500;

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// No answer, a 429 or a 5xx. An unreachable webhook is one of these.
    Transient,
    /// The object is not as it was read. Read it and decide again.
    Conflict,
    NotFound,
    NoNamespace,
    NamespaceTerminating,
    /// A list's continue token is too old. The server may offer one to go on with.
    Expired(Option<String>),
    Unauthorized,
    /// With the RBAC rule that is missing.
    Forbidden(String),
    /// With the name of the webhook.
    Denied(String),
    UnknownField,
    Invalid,
    Untrusted,
}

#[derive(Clone, Debug)]
pub struct ApiError {
    pub fault: Fault,
    pub object: String,
    pub cause: String,
}

impl ApiError {
    pub(super) fn new(request: &Request, fault: Fault, cause: impl fmt::Display) -> Self {
        Self { fault, object: request.subject.label.clone(), cause: cause.to_string() }
    }

    pub(super) fn from_reply(request: &Request, code: StatusCode, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let fault = classify(request, code, &status);
        let message = status["message"].text();
        let namespace = request.subject.namespace.as_deref().unwrap_or_default();
        let cause = match &fault {
            Fault::Forbidden(_) => Missing::new(&request.subject, &status).to_string(),
            Fault::NoNamespace => format!("namespace {namespace} does not exist"),
            Fault::NamespaceTerminating => format!("namespace {namespace} is being deleted"),
            Fault::Denied(webhook) if request.subject.is_secret => {
                format!(
                    "admission webhook \"{webhook}\" denied the request; its message may quote the Secret and is withheld"
                )
            }
            Fault::Transient if code == StatusCode::NOT_FOUND => "the API server does not serve this kind".into(),
            _ if request.subject.is_secret => without_values(code, &status),
            _ if message.is_empty() => code.to_string(),
            _ => message.chars().take(MAX_MESSAGE).collect(),
        };
        Self::new(request, fault, cause)
    }
}

/// serde's own message would quote the body.
pub fn decode<T: DeserializeOwned>(request: &Request, body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| {
        let cause = format!("the reply is not the JSON that an API server sends (at byte {})", error.column());
        ApiError::new(request, Fault::Untrusted, cause)
    })
}

fn classify(request: &Request, code: StatusCode, status: &Value) -> Fault {
    let (message, details) = (status["message"].text(), &status["details"]);
    let has_cause = |reason: &str| details["causes"].items().iter().any(|cause| cause["reason"] == reason);
    // A webhook chooses its own status code, so its denial is known by the server's wording.
    if let Some((before, after)) = message.split_once("admission webhook \"")
        && let Some((webhook, verdict)) = after.split_once('"')
        && verdict.starts_with(" denied the request")
        && !before.contains('{')
    {
        return Fault::Denied(webhook.into());
    }
    match code.as_u16() {
        401 => Fault::Unauthorized,
        403 if has_cause("NamespaceTerminating") => Fault::NamespaceTerminating,
        403 if message.contains(" cannot ") && message.contains(" resource \"") || lacks_create(message) => {
            Fault::Forbidden(Missing::new(&request.subject, status).rule())
        }
        404 if request.method == Method::GET || request.method == Method::DELETE => Fault::NotFound,
        404 if details["kind"] == "namespaces" && request.subject.namespace.is_some() => Fault::NoNamespace,
        // An apply makes what is absent, so it is the kind that is not there yet.
        404 if request.content_type == Request::APPLY => Fault::Transient,
        404 | 409 => Fault::Conflict,
        410 => Fault::Expired(status["metadata"]["continue"].as_str().map(Into::into)),
        // A failed `test` operation has neither a kind nor causes.
        422 if request.content_type == Request::JSON_PATCH && details["causes"].items().is_empty() => Fault::Conflict,
        // An apply reports a field that is not in the schema as a 500.
        400 | 500 if message.contains("failed to create typed patch object") => Fault::UnknownField,
        400 if message.contains("unknown field") => Fault::UnknownField,
        500 if message.contains("request is too large") || message.contains("larger than max") => Fault::Invalid,
        500 if message.contains("unable to convert unstructured object") => Fault::Invalid,
        408 | 429 | 500.. => Fault::Transient,
        _ => Fault::Invalid,
    }
}

/// Kubernetes 1.29 gives no reason at all when an apply may patch but not create.
fn lacks_create(message: &str) -> bool {
    message.ends_with(" is forbidden: ")
}

/// A rejected write of a Secret can come back with the whole Secret in its message.
fn without_values(code: StatusCode, status: &Value) -> String {
    let is_path = |field: &&str| field.len() < 300 && !field.contains([' ', '"', '{']) && !field.is_empty();
    let causes = status["details"]["causes"].items().iter();
    let mut fields: Vec<_> = causes.map(|cause| cause["field"].text()).filter(is_path).collect();
    let undeclared = status["message"].text().strip_suffix(": field not declared in schema");
    fields.extend(undeclared.and_then(|message| message.rsplit(' ').next()).filter(is_path));
    let place = if fields.is_empty() { String::new() } else { format!(" at {}", joined(fields, ", ")) };
    let hint =
        if status["message"].text().contains("illegal base64") { ": a value under data is not base64" } else { "" };
    format!("{code}{place}{hint} (the server's message may quote the Secret and is withheld)")
}

/// The right that a 403 was about. The server's word for it counts, since an apply may need `create`.
struct Missing<'a> {
    subject: &'a Subject,
    user: &'a str,
    verb: &'a str,
    resource: &'a str,
    group: &'a str,
}

impl<'a> Missing<'a> {
    fn new(subject: &'a Subject, status: &'a Value) -> Self {
        let (message, details) = (status["message"].text(), &status["details"]);
        let between = |start, end| Some(message.split_once(start)?.1.split_once(end)?.0);
        Self {
            subject,
            user: between("User \"", '"').unwrap_or("this user"),
            verb: between("\" cannot ", ' ').unwrap_or(if lacks_create(message) { "create" } else { subject.verb }),
            resource: between(" resource \"", '"').unwrap_or(details["kind"].text()),
            group: between("API group \"", '"').unwrap_or(details["group"].text()),
        }
    }

    fn rule(&self) -> String {
        let Self { verb, resource, group, .. } = self;
        let names = self.subject.name.as_ref().map(|name| format!(", resourceNames: [{name:?}]")).unwrap_or_default();
        let role = self.subject.namespace.as_ref().map_or("a ClusterRole".into(), |it| format!("a Role in {it}"));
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
        // A transient fault gets this far only when the time to retry it has run out.
        let class = if error.fault == Fault::Transient { Class::Deadline } else { Class::Refused };
        let remedy = match error.fault {
            Fault::Transient => "mend what did not answer, or raise --timeout, and run again".into(),
            Fault::Conflict | Fault::NotFound | Fault::Expired(_) => "run again; something else changed it".into(),
            Fault::NoNamespace => "create the namespace, or list it under `createNamespaces`".into(),
            Fault::NamespaceTerminating => "wait until the namespace is gone, make it anew, and run again".into(),
            Fault::Unauthorized => "renew the credentials in the kubeconfig, or the pod's token".into(),
            Fault::Forbidden(rule) => format!("grant {rule}. `hookwright rbac` prints all that a plan needs"),
            Fault::Denied(webhook) => format!("change the object so that {webhook} admits it"),
            Fault::UnknownField => "correct the field's name or type, or upgrade the CRD that lacks it".into(),
            Fault::Invalid => "correct the object in the plan, or the policy that refuses it".into(),
            Fault::Untrusted => "correct the server or its certificate authority in the kubeconfig".into(),
        };
        Self::new(class, vec![Finding::new(error.object, error.cause)], remedy)
    }
}
