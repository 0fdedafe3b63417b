//! Builds the HTTP request for each read and write. No I/O.

use std::fmt::Write as _;

use bytes::Bytes;
use http::{Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::write::{Action, Extent, Precondition, Write, with_identity};
use crate::k8s::{Cascade, Fields, Namespace, Object, ObjectRef, Resource};

const JSON: &str = "application/json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// The verb and the object of a request, as RBAC checks them and as error messages name them.
#[derive(Clone, Default)]
pub struct RequestSubject {
    pub label: String,
    pub verb: &'static str,
    pub name: Option<String>,
    pub namespace: Option<Namespace>,
    /// Whether the request is about a Secret, in which case an error response may quote the Secret's values.
    pub is_secret: bool,
    pub may_be_custom: bool,
    pub holds_data: bool,
}

pub struct Request {
    pub subject: RequestSubject,
    pub method: Method,
    pub uri: String,
    pub content_type: &'static str,
    pub body: Bytes,
    /// The caller knows that the kind is served, so an API server that denies this is lagging, and is asked again.
    pub is_known_served: bool,
    /// The longest response to read, in bytes.
    pub longest_reply: usize,
    accept: &'static str,
}

impl Request {
    pub const APPLY: &str = "application/apply-patch+yaml";
    pub const MERGE: &str = "application/merge-patch+json";
    pub const STRATEGIC: &str = "application/strategic-merge-patch+json";
    pub const JSON_PATCH: &str = "application/json-patch+json";

    pub fn get(object: &ObjectRef, extent: Extent) -> Self {
        let uri = format!("{}/{}", collection(&object.resource, object.namespace.as_ref()), escape(&object.name));
        let subject = RequestSubject {
            label: object.to_string(),
            verb: "get",
            name: Some(object.name.to_string()),
            namespace: object.namespace.clone(),
            is_secret: object.resource.is_called_secret(),
            may_be_custom: object.resource.may_be_custom(),
            holds_data: object.resource.holds_data(),
        };
        let accept = match extent {
            Extent::Whole => JSON,
            Extent::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        };
        Self { subject, accept, ..Self::path(uri) }
    }

    pub fn list(resource: &Resource, namespace: Option<&Namespace>, extent: Extent) -> Self {
        let mut request = Self::path(collection(resource, namespace)).of_served_kind();
        request.subject.label = format!("{}.{}.{}", resource.plural, resource.version, resource.group);
        request.subject.verb = "list";
        request.subject.namespace = namespace.cloned();
        request.subject.is_secret = resource.is_called_secret();
        if extent == Extent::Metadata {
            request.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
        }
        request
    }

    /// A watch that replays one object's changes since `version`. The API server ends it after one second.
    pub fn history(object: &ObjectRef, version: &str) -> Self {
        let mut request = Self::get(object, Extent::Whole);
        request.uri = collection(&object.resource, object.namespace.as_ref());
        request.subject.verb = "watch";
        let request = request.with("watch", "true").with("timeoutSeconds", "1").with("resourceVersion", version);
        request.with("fieldSelector", &format!("metadata.name={}", object.name))
    }

    /// Requests the versions of one API group, or with `version`, the resources of that version.
    pub fn discovery(group: &str, version: Option<&str>) -> Self {
        Self::path(group_path(group, version))
    }

    /// Requests the resources of all API groups at once. This succeeds even if an aggregated API is down.
    pub fn aggregated_discovery() -> Self {
        let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                      application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
        Self { accept, ..Self::path("/apis".into()) }
    }

    fn path(uri: String) -> Self {
        let subject = RequestSubject { label: uri.clone(), verb: "get", ..RequestSubject::default() };
        let method = Method::GET;
        let body = Bytes::new();
        let longest_reply = usize::MAX;
        Self { subject, method, uri, content_type: JSON, body, is_known_served: false, longest_reply, accept: JSON }
    }

    pub fn write(object: &ObjectRef, write: Write, dry_run: bool) -> Self {
        let mut request = Self::get(object, write.reply);
        let expected = match write.precondition {
            Precondition::None => None,
            // No object has version "1", so the apply fails on an existing object and still creates a missing one.
            Precondition::Absent => Some(("resourceVersion", "1".into())),
            Precondition::Version(version) => Some(("resourceVersion", version)),
            Precondition::Uid(uid) => Some(("uid", uid)),
        };
        let guarded = |mut body: Value| {
            if let Some((field, value)) = &expected {
                *body.at(&["metadata", field]) = value.as_str().into();
            }
            body
        };
        let (method, verb, content_type, body) = match write.action {
            Action::Apply(body) => {
                request = request.with("force", "true").with("fieldValidation", "Strict");
                (Method::PATCH, "patch", Self::APPLY, guarded(with_identity(body, object)))
            }
            Action::Merge(patch) => (Method::PATCH, "patch", Self::MERGE, guarded(patch)),
            Action::Strategic(patch) => {
                request = request.with("fieldValidation", "Strict");
                let content_type = if object.resource.may_be_built_in() { Self::STRATEGIC } else { Self::MERGE };
                (Method::PATCH, "patch", content_type, guarded(patch))
            }
            Action::MergeStatus(patch) => {
                request.uri.push_str("/status");
                (Method::PATCH, "patch", Self::MERGE, guarded(patch))
            }
            Action::Patch(mut operations) => {
                // With `replace`, a stale version gives a 409. With `test`, it would give a 422 that names no cause.
                let guard = expected.map(
                    |(field, value)| json!({"op": "replace", "path": format!("/metadata/{field}"), "value": value}),
                );
                operations.extend(guard);
                (Method::PATCH, "patch", Self::JSON_PATCH, operations.into())
            }
            Action::Post(body) => {
                request.uri = collection(&object.resource, object.namespace.as_ref());
                request.subject.name = None;
                (Method::POST, "create", JSON, with_identity(body, object))
            }
            Action::Put(body) => (Method::PUT, "update", JSON, guarded(body)),
        };
        request = request.with("fieldManager", &write.manager);
        if dry_run {
            request = request.with("dryRun", "All");
        }
        request.subject.verb = verb;
        Self { method, content_type, body: encode(&body, content_type), ..request.of_served_kind() }
    }

    /// Deletes the object only if it still has the UID and the `resourceVersion` that were read.
    pub fn delete(object: &ObjectRef, read: &Object, cascade: Cascade) -> Self {
        let preconditions = json!({"uid": read.uid(), "resourceVersion": read.resource_version()});
        let options = json!({"preconditions": preconditions, "propagationPolicy": format!("{cascade:?}")});
        let mut request = Self::get(object, Extent::Whole).of_served_kind();
        request.subject.verb = "delete";
        Self { method: Method::DELETE, body: encode(&options, JSON), ..request }
    }

    /// Marks the kind as one that is known to be served, so that a server that says otherwise is asked again.
    pub fn of_served_kind(self) -> Self {
        Self { is_known_served: true, ..self }
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        let _ = write!(self.uri, "{separator}{key}={}", escape(value));
        self
    }

    pub fn to_http(&self) -> http::Result<http::Request<Bytes>> {
        let builder = http::Request::builder().method(&self.method).uri(&self.uri).header(header::ACCEPT, self.accept);
        builder.header(header::CONTENT_TYPE, self.content_type).body(self.body.clone())
    }
}

/// The API server parses an apply's JSON as YAML, which rejects or changes some characters unless they are escaped.
///
/// The `test` of a JSON patch compares strings as they are encoded, so there the characters that Go escapes are too.
fn encode(body: &Value, content_type: &str) -> Bytes {
    let is_special = |c: char| {
        matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
            || matches!(c, '<' | '>' | '&') && content_type == Request::JSON_PATCH
    };
    let text = serde_json::to_string(body).unwrap_or_default();
    if !text.contains(is_special) {
        return text.into();
    }
    let escape = |c: char| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    text.chars().map(escape).collect::<String>().into()
}

/// Percent-encodes a name as one path segment, so that no name can change the request's path.
fn escape(segment: &str) -> String {
    match segment {
        "." | ".." => segment.replace('.', "%252E"),
        _ => utf8_percent_encode(segment, ESCAPED).to_string(),
    }
}

fn group_path(group: &str, version: Option<&str>) -> String {
    let root = if group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(group)) };
    version.map_or(root.clone(), |version| format!("{root}/{}", escape(version)))
}

fn collection(resource: &Resource, namespace: Option<&Namespace>) -> String {
    let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
    format!("{}{scope}/{}", group_path(&resource.group, Some(&resource.version)), escape(&resource.plural))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::kinds;

    #[test]
    fn no_name_can_alter_the_path_or_add_a_query() {
        let resource = Resource { plural: "../secrets".into(), version: "..".into(), ..kinds::ROLE };
        let name: crate::k8s::Name = "a?watch=1#b c".parse().unwrap();
        let request = Request::get(&ObjectRef::new(resource, &Namespace::default(), name), Extent::Whole);
        assert_eq!(
            request.uri,
            "/apis/rbac.authorization.k8s.io/%252E%252E/namespaces/default/..%2Fsecrets/a%3Fwatch%3D1%23b%20c"
        );
    }
}
