//! An object that a stage applies.

use serde_json::Value;

use super::{
    body::{Compact, identify},
    definition::Definition,
    scope::Scope,
    syntax,
};
use crate::{
    failure::Result,
    input::Place,
    k8s::{Reference, kinds},
};

pub struct Manifest {
    pub reference: Reference,
    /// Without a namespace, which the request's path carries.
    pub body: Compact,
    /// Set for a CRD, which gets the same checks in a stage as under `crds`.
    pub definition: Option<Definition>,
}

impl Manifest {
    pub(super) fn new(mut body: Value, scope: &Scope, place: &Place) -> Result<Self> {
        let (kind, namespace, name) = identify(&mut body, place)?;
        if let Some(expression) = place.helm_expression_in(&body) {
            if kind.group.as_deref() == Some(kinds::SPIRE) {
                return Err(syntax::unrendered(&expression));
            }
            expression.warn("this looks like an unrendered Helm expression; it is applied as written");
        }
        let reference = scope.select(kind, namespace, name);
        let definition = reference.is(&kinds::CRD).then(|| Definition::new(body.clone(), None, place)).transpose()?;
        Ok(Self { reference, body: Compact::new(&body), definition })
    }
}
