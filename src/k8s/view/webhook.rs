//! How the API server calls another server: an admission webhook, a CRD's conversion webhook, or an APIService.

use k8s_openapi::api::admissionregistration::v1::{ServiceReference, ValidatingWebhook};
use serde_json::{Value, json};

use super::{
    crd::Crd,
    field_set::{FieldPath, FieldStep},
    parse::typed,
};
use crate::{
    k8s::{Fields, Name, ObjectRef, decode_bytes, encode_bytes, kinds},
    pki::AltName,
};

/// Where a CRD keeps the CA bundle and the Service of its conversion webhook.
pub const CRD_BUNDLE: [&str; 5] = ["spec", "conversion", "webhook", "clientConfig", "caBundle"];
pub const CRD_SERVICE: [&str; 5] = ["spec", "conversion", "webhook", "clientConfig", "service"];

#[derive(Clone, Debug)]
pub struct WebhookClient {
    site: ClientSite,
    /// The rules of an admission webhook. A mutating webhook has the same fields, as far as hookwright reads them.
    pub admission: Option<ValidatingWebhook>,
    pub service: Option<ServiceReference>,
    pub url: Option<String>,
    /// The `caBundle` as it is written, in base64. A chart may render a placeholder that does not decode.
    pub ca_bundle: Value,
    /// Whether a manifest has that key. Even with no value, an installer removes the live bundle.
    pub states_bundle: bool,
    pub skips_verification: bool,
}

#[derive(Clone, Copy, Debug)]
enum ClientSite {
    /// The entry with this index in a webhook configuration.
    Admission(usize),
    Conversion,
    ApiService,
}

impl WebhookClient {
    /// Returns one client for each entry of a webhook configuration, and at most one for any other kind.
    pub fn all(object: &Value) -> Vec<Self> {
        let client = |site, admission, config: &Value| Self {
            site,
            admission,
            service: typed(&config["service"]),
            url: typed(&config["url"]),
            ca_bundle: config["caBundle"].clone(),
            states_bundle: config.get("caBundle").is_some(),
            skips_verification: config["insecureSkipTLSVerify"] == true,
        };
        if kinds::WEBHOOK_CONFIGURATIONS.iter().any(|kind| kind.describes(object)) {
            let entries = object["webhooks"].items().iter().cloned().enumerate().map(|(index, mut entry)| {
                let config = entry.unset(&["clientConfig"]).unwrap_or_default();
                client(ClientSite::Admission(index), Some(typed(&entry)), &config)
            });
            entries.collect()
        } else if kinds::CRD.describes(object) && Crd(object).has_webhook() {
            vec![client(ClientSite::Conversion, None, &object["spec"]["conversion"]["webhook"]["clientConfig"])]
        } else if kinds::API_SERVICE.describes(object) {
            vec![client(ClientSite::ApiService, None, &object["spec"])]
        } else {
            Vec::new()
        }
    }

    /// The name of an admission webhook. It is empty for the other kinds.
    pub fn name(&self) -> &str {
        self.admission.as_ref().map_or("", |webhook| &webhook.name)
    }

    /// Whether this is an admission webhook that makes the API server reject a request when it does not answer.
    pub fn fails_closed(&self) -> bool {
        self.admission.as_ref().is_some_and(|webhook| webhook.failure_policy.as_deref() != Some("Ignore"))
    }

    pub fn has_match_condition(&self, name: &str) -> bool {
        let mut conditions = self.admission.iter().flat_map(|webhook| webhook.match_conditions.iter().flatten());
        conditions.any(|condition| condition.name == name)
    }

    pub fn bundle_pem(&self) -> Vec<u8> {
        decode_bytes(&self.ca_bundle)
    }

    /// The Service that the API server calls. It is `None` if the API server calls a URL.
    pub fn service_ref(&self) -> Option<ObjectRef> {
        let ServiceReference { namespace, name, .. } = self.service.as_ref()?;
        Some(ObjectRef::new(kinds::SERVICE, &namespace.parse().ok()?, name.parse::<Name>().ok()?))
    }

    /// The name or the address that the API server looks for in the server's certificate.
    pub fn host(&self) -> Option<AltName> {
        if let Some(service) = self.service_ref() {
            return Some(service_host(&service));
        }
        let url: http::Uri = self.url.as_ref()?.parse().ok()?;
        url.host()?.trim_matches(['[', ']']).parse().ok()
    }

    /// Whether both reach the same server. Webhooks usually share one, and differ only by their paths.
    pub fn has_same_server(&self, other: &Self) -> bool {
        let server = |client: &Self| {
            let authority = client.url.as_ref().and_then(|url| url.parse::<http::Uri>().ok()?.into_parts().authority);
            (client.service_ref(), client.service.as_ref().map(|service| service.port), authority)
        };
        server(self) == server(other)
    }

    /// The path of the `caBundle`, as `managedFields` names it.
    pub fn bundle_field(&self) -> FieldPath {
        match self.site {
            ClientSite::Admission(_) => {
                let entry = FieldStep::Item(format!("k:{}", json!({"name": self.name()})));
                let inside = FieldPath::of(&["clientConfig", "caBundle"]);
                FieldPath([FieldPath::of(&["webhooks"]).join(entry).0, inside.0].concat())
            }
            ClientSite::Conversion => FieldPath::of(&CRD_BUNDLE),
            ClientSite::ApiService => FieldPath::of(&["spec", "caBundle"]),
        }
    }

    /// The JSON patch that sets the `caBundle`. It fails if another webhook has taken this one's place in the list.
    pub fn bundle_patch(&self, pem: &[u8]) -> Vec<Value> {
        let set = |path: String| json!({"op": "add", "path": path, "value": encode_bytes(pem)});
        match self.site {
            ClientSite::Admission(index) => vec![
                json!({"op": "test", "path": format!("/webhooks/{index}/name"), "value": self.name()}),
                set(format!("/webhooks/{index}/clientConfig/caBundle")),
            ],
            ClientSite::Conversion => vec![set(format!("/{}", CRD_BUNDLE.join("/")))],
            ClientSite::ApiService => vec![set("/spec/caBundle".into())],
        }
    }

    /// The JSON patch operation that makes an admission webhook fail closed, unless it does so already.
    pub fn fail_closed_patch(&self) -> Option<Value> {
        let ClientSite::Admission(index) = self.site else { return None };
        let path = format!("/webhooks/{index}/failurePolicy");
        (!self.fails_closed()).then(|| json!({"op": "add", "path": path, "value": "Fail"}))
    }
}

/// The name that the API server looks for in the certificate when it calls a Service.
pub fn service_host(service: &ObjectRef) -> AltName {
    AltName::Dns(format!("{}.{}.svc", service.name, service.namespace.as_deref().unwrap_or_default()))
}

/// The entries of a webhook configuration. Any other kind has none.
pub fn entries(configuration: &Value) -> &[Value] {
    configuration["webhooks"].items()
}

/// The `failurePolicy` that an entry states.
pub fn stated_policy(entry: &Value) -> Option<&str> {
    entry["failurePolicy"].as_str()
}

pub fn entries_mut(configuration: &mut Value) -> impl Iterator<Item = &mut Value> {
    configuration.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
}

pub fn remove_bundles(object: &mut Value) {
    object.unset(&CRD_BUNDLE);
    object.unset(&["spec", "caBundle"]);
    for entry in entries_mut(object) {
        entry.unset(&["clientConfig", "caBundle"]);
    }
}

pub fn remove_match_conditions(configuration: &mut Value, has_expression: impl Fn(&str) -> bool) {
    for entry in entries_mut(configuration) {
        let others =
            entry["matchConditions"].items().iter().filter(|condition| !has_expression(condition["expression"].text()));
        match others.cloned().collect::<Vec<_>>() {
            others if others.len() == entry["matchConditions"].items().len() => {}
            others if others.is_empty() => drop(entry.unset(&["matchConditions"])),
            others => entry["matchConditions"] = others.into(),
        }
    }
}
