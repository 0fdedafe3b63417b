//! What is known about SPIRE's controller manager: its webhook, and the mistakes that the webhook admits.

mod check;
mod data;
mod template;

pub use check::check;
use serde_json::{Value, json};

use crate::k8s::{Name, Object, ObjectRef, WebhookClient, kinds};

/// The name of every probe, SPIRE's or a plan's own.
pub const PROBE_NAME: &str = "hookwright-probe";
pub const CONFIGURATION_SUFFIX: &str = "spire-controller-manager-webhook";
pub const OWNS_ITS_BUNDLE: &str = "SPIRE's controller writes this webhook's caBundle itself, and overwrites any other";

pub fn is_its_webhook(configuration: &Object) -> bool {
    WebhookClient::all(configuration).iter().any(|client| client.name() == "vclusterspiffeid.kb.io")
}

/// An object that the schema accepts and only the webhook denies.
pub fn probe() -> (ObjectRef, Value) {
    let object = ObjectRef::cluster_wide(kinds::CLUSTER_SPIFFE_ID, Name::fixed(PROBE_NAME));
    (object, json!({"spec": {"spiffeIDTemplate": ""}}))
}

#[cfg(test)]
mod tests;
