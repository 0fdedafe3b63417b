//! Classifies the API server's errors by what the caller can do about them.

use http::{Method, StatusCode};
use kube::core::{Status, response::StatusCause};

use super::request::Request;

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// No response, a 429, a 5xx, an unreachable admission webhook, or a refusal by a component that is starting.
    Transient,
    /// A CRD's conversion webhook did not answer, so the objects of that kind cannot be read.
    ConversionFailed,
    /// The deadline passed, although no request had failed.
    OutOfTime,
    /// The request refers to an object that the API server does not see, perhaps because the object is very new.
    Lagging,
    /// The object changed after it was read. The caller must read it again and make a new decision.
    Conflict,
    NotFound,
    /// The API server does not serve the kind at that version. The object may exist all the same.
    Unserved,
    NoNamespace,
    NamespaceTerminating,
    /// A list's continue token has expired. The API server may offer a new token to continue with.
    Expired(Option<String>),
    /// The reply is longer than the request allowed.
    TooLong,
    Unauthorized,
    /// RBAC forbids the request. This holds a description of the missing rule.
    Forbidden(String),
    /// An admission webhook denied the request. This holds the webhook's name.
    Denied(String),
    UnknownField,
    /// The kind does not take this type of patch.
    UnsupportedPatch,
    /// The request changes a field that cannot change after the object is created.
    Immutable {
        holds_data: bool,
    },
    Invalid,
    Untrusted,
}

impl Fault {
    /// Whether the API server or a webhook has objected to the content of the object.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Invalid | Self::UnknownField | Self::Denied(_) | Self::Immutable { .. })
    }
}

/// Messages of admission plugins whose cache or controller has not caught up yet. These errors always clear.
const STARTING: [&str; 5] = [
    "not yet ready to handle request",
    "not yet synced to use for admission",
    "status unknown for quota",
    "because there was an error enforcing limit ranges",
    "serviceaccount \"default\" not found",
];

/// Messages of admission plugins about a missing object, which may be either very new or misspelt.
const UNSEEN: [&str; 10] = [
    "error looking up service account",
    "no PriorityClass with name",
    "pod rejected: RuntimeClass",
    "PodGroup rejected: Workload",
    "is forbidden: node \"",
    "failed to find resource referenced by paramKind",
    "no params found for policy binding",
    "cannot find RESTMapping",
    "failed to get default priority class",
    "attempting to grant RBAC permissions not currently held",
];

/// Messages about immutable fields. The API server has no reason code for those, and each kind has its own wording.
const IMMUTABLE: [&str; 6] = [
    "immutable",
    "may not change once set",
    "cannot change roleRef",
    "updates to statefulset spec",
    "pod updates may not change",
    "may not be changed in an update",
];

/// Messages with which the API server answers 500 to a request that is too large or malformed, and never will succeed.
const MALFORMED: [&str; 8] = [
    "request is too large",
    "larger than max",
    "unable to convert unstructured object",
    "list element types are not identical",
    "does not contain declared merge key",
    "cannot merge a list of lists",
    "unknown patch type",
    "invalid patch format",
];

/// `missing_rule` describes the permission that is missing, and is called only for a 403.
pub fn classify(request: &Request, code: StatusCode, status: &Status, missing_rule: impl Fn() -> String) -> Fault {
    let message = status.message.as_str();
    let details = status.details.as_ref();
    let names_object = details.is_some_and(|details| !details.name.is_empty());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match (code.as_u16(), denying_webhook(message)) {
        // A webhook chooses its own status code. With these codes, the webhook is failing and not rejecting the object.
        (429 | 500.., Some(_)) => return Fault::Transient,
        (_, Some(webhook)) => return Fault::Denied(webhook.into()),
        _ => {}
    }
    match code.as_u16() {
        401 => Fault::Unauthorized,
        403 if causes(status).iter().any(|cause| cause.reason == "NamespaceTerminating") => Fault::NamespaceTerminating,
        403 | 422 if says(&STARTING) => Fault::Transient,
        403 | 422 if says(&UNSEEN) => Fault::Lagging,
        403 if message.contains(" cannot ") && message.contains(" resource \"") || lacks_create(message) => {
            Fault::Forbidden(missing_rule())
        }
        404 if !names_object && request.content_type == Request::APPLY => Fault::Transient,
        404 if !names_object => Fault::Unserved,
        404 if request.method == Method::GET || request.method == Method::DELETE => Fault::NotFound,
        404 if details.is_some_and(|own| own.kind == "namespaces") && request.subject.namespace.is_some() => {
            Fault::NoNamespace
        }
        // An apply creates a missing object, so this 404 is about another one, such as a binding's role.
        404 if request.content_type == Request::APPLY => Fault::Lagging,
        404 | 409 => Fault::Conflict,
        415 => Fault::UnsupportedPatch,
        410 => Fault::Expired(status.metadata.clone().and_then(|metadata| metadata.continue_)),
        // A JSON patch whose `test` operation fails gets a 422 with no kind and no causes.
        422 if request.content_type == Request::JSON_PATCH && causes(status).is_empty() => Fault::Conflict,
        422 if causes(status).iter().any(|cause| cause.field == "metadata.uid") => Fault::Conflict,
        422 if immutable_causes(status).next().is_some() => Fault::Immutable { holds_data: request.subject.holds_data },
        // An apply reports a field that is not in the schema as a 500.
        400 | 500 if message.contains("failed to create typed patch object") => Fault::UnknownField,
        400 | 422 if message.contains("unknown field") => Fault::UnknownField,
        500 if says(&MALFORMED) => Fault::Invalid,
        408 | 429 | 500.. if message.contains("conversion webhook") => Fault::ConversionFailed,
        408 | 429 | 500.. => Fault::Transient,
        _ => Fault::Invalid,
    }
}

/// The name of the webhook that denied a request. The API server reports that only in the message's text.
pub fn denying_webhook(message: &str) -> Option<&str> {
    let (before, after) = message.split_once("admission webhook \"")?;
    let (webhook, verdict) = after.split_once('"')?;
    (verdict.starts_with(" denied the request") && !before.contains('{')).then_some(webhook)
}

pub fn causes(status: &Status) -> &[StatusCause] {
    status.details.as_ref().map_or(&[], |details| &details.causes)
}

pub fn immutable_causes(status: &Status) -> impl Iterator<Item = &StatusCause> {
    causes(status).iter().filter(|StatusCause { reason, message, .. }| {
        // Only the text after the rejected value is searched, because the value itself may contain one of the phrases.
        let reason =
            if reason == "FieldValueForbidden" { message } else { message.rsplit(": ").next().unwrap_or_default() };
        IMMUTABLE.iter().any(|phrase| reason.contains(phrase))
    })
}

/// Recognizes an apply that may patch but may not create, for which Kubernetes 1.29 gives no reason in its message.
pub fn lacks_create(message: &str) -> bool {
    message.ends_with(" is forbidden: ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        cluster::{Action, Extent, Precondition, Write},
        k8s::{Name, Namespace, ObjectRef, kinds},
    };

    #[test]
    fn each_reply_is_sorted_by_what_can_be_done_about_it() {
        let object = ObjectRef::new(kinds::CONFIG_MAP, &Namespace::default(), Name::fixed("a"));
        let writing = |action| Request::write(&object, Write::new(action, Precondition::None), false);
        let (get, apply) = (&Request::get(&object, Extent::Whole), &writing(Action::Apply(json!({}))));
        let (merge, patch) = (&writing(Action::Merge(json!({}))), &writing(Action::Patch(Vec::new())));
        let says = |message: &str| json!({"message": message});
        let about = |kind: &str| json!({"details": {"kind": kind, "name": "a"}});
        let cause =
            |reason: &str, message: &str| json!({"details": {"causes": [{"reason": reason, "message": message}]}});
        let denial = says(r#"admission webhook "a.example" denied the request: no"#);
        for (request, code, status, expected) in [
            (apply, 400, denial.clone(), Fault::Denied("a.example".into())),
            (apply, 500, denial, Fault::Transient),
            (apply, 422, says(r#"Invalid value: {admission webhook "a" denied the request}"#), Fault::Invalid),
            (get, 401, Value::Null, Fault::Unauthorized),
            (get, 403, says(r#"User "a" cannot get resource "configmaps""#), Fault::Forbidden("rule".into())),
            (apply, 403, says(r#"configmaps "a" is forbidden: "#), Fault::Forbidden("rule".into())),
            (apply, 403, says("exceeded quota"), Fault::Invalid),
            (apply, 403, says("status unknown for quota"), Fault::Transient),
            (apply, 403, says("no PriorityClass with name high"), Fault::Lagging),
            (apply, 403, cause("NamespaceTerminating", ""), Fault::NamespaceTerminating),
            (get, 404, about("configmaps"), Fault::NotFound),
            (get, 404, Value::Null, Fault::Unserved),
            (apply, 404, Value::Null, Fault::Transient),
            (apply, 404, about("namespaces"), Fault::NoNamespace),
            (apply, 404, about("roles"), Fault::Lagging),
            (merge, 404, about("configmaps"), Fault::Conflict),
            (merge, 409, Value::Null, Fault::Conflict),
            (get, 410, json!({"metadata": {"continue": "token"}}), Fault::Expired(Some("token".into()))),
            (merge, 415, Value::Null, Fault::UnsupportedPatch),
            (patch, 422, Value::Null, Fault::Conflict),
            (patch, 422, cause("FieldValueInvalid", "too long"), Fault::Invalid),
            (
                apply,
                422,
                cause("FieldValueInvalid", "\"a\": field is immutable"),
                Fault::Immutable { holds_data: false },
            ),
            (apply, 422, cause("FieldValueInvalid", "\"immutable\": too long"), Fault::Invalid),
            (apply, 500, says("failed to create typed patch object"), Fault::UnknownField),
            (apply, 500, says("etcdserver: request is too large"), Fault::Invalid),
            (get, 500, says("conversion webhook for a/v1 failed"), Fault::ConversionFailed),
            (get, 503, Value::Null, Fault::Transient),
        ] {
            let parsed = serde_json::from_value(status.clone()).unwrap_or_default();
            let fault = classify(request, code.try_into().unwrap(), &parsed, || "rule".into());
            assert_eq!(fault, expected, "{code} {status}");
        }
    }
}
