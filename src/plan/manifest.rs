//! An object that a stage applies.

use serde_json::Value;

use super::{
    body::{Compact, drop_nulls, identify},
    definition::Definition,
    scope::Scope,
    syntax,
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{Fields, Name, ObjectRef, Reference, encode_bytes, kinds},
    warning::Warning,
};

pub struct Manifest {
    pub reference: Reference,
    /// The manifest without its namespace, which goes in the request's path. A custom resource still has its nulls.
    pub body: Compact,
    /// This is set if the manifest is a CRD, which gets the same safety checks in a stage as under `crds`.
    pub definition: Option<Definition>,
}

impl Manifest {
    /// If this is one of cert-manager's Certificates, returns the Secret that it asks for.
    pub fn requested_secret(&self) -> Option<ObjectRef> {
        if !self.reference.is(&kinds::CERTIFICATE) {
            return None;
        }
        let namespace = self.reference.namespace()?;
        let name = self.body.value()["spec"]["secretName"].text().parse::<Name>().ok()?;
        Some(ObjectRef::new(kinds::SECRET, namespace, name))
    }

    pub(super) fn new(mut body: Value, scope: &Scope, place: &Place) -> Result<Self> {
        let (kind, namespace, name) = identify(&mut body, place)?;
        if let Some(expression) = place.helm_expression_in(&body) {
            if kind.group.as_deref() == Some(kinds::SPIRE) {
                return Err(syntax::unrendered(&expression));
            }
            expression
                .warn(Warning::PlanAdvice, "this looks like an unrendered Helm expression; it is applied as written");
        }
        let has_crd_group = kind.group.as_ref().is_some_and(|group| group.contains('.'));
        let reference = scope.reference_to(kind, namespace, name);
        if !has_crd_group || reference.known().is_some_and(|object| !object.resource.may_be_custom()) {
            drop_nulls(&mut body);
        }
        if reference.is(&kinds::SECRET) {
            encode_string_data(&mut body);
        } else if reference.is(&kinds::CLUSTER_ROLE) && body["aggregationRule"].is_object() {
            // A controller fills in an aggregated ClusterRole's rules, so applying `rules` would empty them each time.
            body.unset(&["rules"]);
        }
        let definition = reference.is(&kinds::CRD).then(|| Definition::new(body.clone(), None, place)).transpose()?;
        Ok(Self { reference, body: Compact::new(&body), definition })
    }
}

/// Moves `stringData` to `data`. The API server does so only after it records field ownership, so a key that left the
/// manifest would never be removed. A value that is not a string stays, for the API server to reject.
pub(super) fn encode_string_data(secret: &mut Value) {
    let is_text = secret["stringData"].as_object().is_some_and(|map| map.values().all(Value::is_string));
    if is_text && secret.get("data").is_none_or(Value::is_object) {
        for (key, value) in secret.unset(&["stringData"]).unwrap_or_default().entries() {
            *secret.at(&["data", key]) = encode_bytes(value.text());
        }
    }
}
