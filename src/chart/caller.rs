//! The places from which the API server calls a server: a webhook's entry, a CRD's conversion, an APIService.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::item::Item;
use crate::{
    k8s::{Fields, Name, ObjectRef, Resource, crd, kinds},
    pki::AltName,
};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// Null for anything but an admission webhook.
    pub entry: &'a Value,
    /// What has the `service` and the `caBundle`.
    pub client: &'a Value,
}

/// Whether a webhook is asked about an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    No,
    /// It depends on a CEL expression, or on labels that a namespace may have been given elsewhere.
    Perhaps,
    Yes,
}

/// An object that is about to be made.
pub struct Request<'a> {
    pub resource: &'a Resource,
    pub labels: &'a Value,
    pub namespace: &'a str,
    /// Those that are known.
    pub namespace_labels: &'a Value,
}

impl<'a> Caller<'a> {
    pub fn all(item: &'a Item) -> Vec<Self> {
        let only = |client| vec![Self { entry: &Value::Null, client }];
        let spec = &item.body["spec"];
        if item.is(&kinds::VALIDATING_WEBHOOKS) || item.is(&kinds::MUTATING_WEBHOOKS) {
            item.body["webhooks"].items().iter().map(|entry| Self { entry, client: &entry["clientConfig"] }).collect()
        } else if item.is(&kinds::CRD) && crd::has_webhook(&item.body) {
            only(&spec["conversion"]["webhook"]["clientConfig"])
        } else if item.is(&kinds::API_SERVICE) && spec["service"].is_object() {
            only(spec)
        } else {
            Vec::new()
        }
    }

    /// `None` for a URL.
    pub fn service(self) -> Option<ObjectRef> {
        let service = &self.client["service"];
        let name = service["name"].text().parse::<Name>().ok()?;
        Some(ObjectRef::new(kinds::SERVICE, &service["namespace"].text().parse().ok()?, name))
    }

    pub fn skips_verification(self) -> bool {
        self.client["insecureSkipTLSVerify"] == true
    }

    pub fn fails_closed(self) -> bool {
        self.entry.is_object() && self.entry["failurePolicy"] != "Ignore"
    }

    /// Whether its rules have the making of an object of this kind.
    pub fn has_rule_for(self, resource: &Resource) -> bool {
        self.entry["rules"].items().iter().any(|rule| {
            let has =
                |key: &str, word: &str| rule[key].items().iter().any(|it| [word, "*", "*/*"].contains(&it.text()));
            let other_scope = if resource.namespaced { "Cluster" } else { "Namespaced" };
            has("operations", "CREATE")
                && has("apiGroups", &resource.group)
                && has("resources", &resource.plural)
                && rule["scope"] != other_scope
        })
    }

    pub fn reach(self, request: &Request) -> Reach {
        let mut namespace_labels = request.namespace_labels.clone();
        *namespace_labels.at(&[NAMESPACE_NAME]) = request.namespace.into();
        let by_namespace = if request.resource.namespaced { &self.entry["namespaceSelector"] } else { &Value::Null };
        let can_be_left = |test: &Value| test["key"] != NAMESPACE_NAME && test["key"] != "name";
        if !self.has_rule_for(request.resource)
            || !selects(&self.entry["objectSelector"], request.labels)
            || !selects(by_namespace, &namespace_labels)
        {
            Reach::No
        } else if by_namespace["matchExpressions"].items().iter().any(can_be_left)
            || !self.entry["matchConditions"].items().is_empty()
        {
            Reach::Perhaps
        } else {
            Reach::Yes
        }
    }
}

/// The name that the API server verifies when it calls a Service.
pub fn host(service: &ObjectRef) -> AltName {
    AltName::Dns(format!("{}.{}.svc", service.name, service.namespace.as_deref().unwrap_or_default()))
}

/// No selector selects everything. One that the API server would refuse selects nothing.
pub fn selects(selector: &Value, labels: &Value) -> bool {
    let labels = labels.entries().map(|(key, value)| (key.clone(), value.text().to_owned())).collect();
    let selector = Option::<LabelSelector>::deserialize(selector).ok().map(Option::unwrap_or_default);
    selector.and_then(|it| Selector::try_from(it).ok()).is_some_and(|selector| selector.matches(&labels))
}
