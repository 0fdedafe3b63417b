//! An object that a CA bundle is injected into, and the write that changes its bundles.

use serde_json::json;

use crate::{
    cluster::{Action, Precondition, Write},
    k8s::{
        FIELD_MANAGER, FieldPath, Fields, Injector, Object, WebhookClient, ownership, service_host,
        stamp::{self, Stamp},
    },
    pki::{AltName, Bundle},
    plan::certificate::Injection,
};

/// One place that holds a bundle. A webhook configuration has one for each of its webhooks.
#[derive(Clone, Debug)]
pub struct BundleSlot {
    /// This is `None` for the key of a ConfigMap.
    pub client: Option<WebhookClient>,
    pub bundle: Bundle,
    /// The name that the API server verifies, if it calls a Service.
    pub host: Option<AltName>,
}

#[derive(Clone, Debug)]
pub struct InjectionTarget {
    pub at: Injection,
    /// The certificates that are injected here, by index.
    pub owners: Vec<usize>,
    /// The target is deferred and is not due yet, so this run neither waits for it nor creates it.
    pub may_be_missing: bool,
    pub live: Option<Object>,
    pub slots: Vec<BundleSlot>,
}

impl InjectionTarget {
    pub fn new(at: Injection) -> Self {
        Self { at, owners: Vec::new(), may_be_missing: true, live: None, slots: Vec::new() }
    }

    pub fn set_live(&mut self, live: Option<Object>) {
        self.slots = if let Some(key) = &self.at.key {
            let pem = live.as_ref().map_or("", |config_map| config_map["data"][&**key].text());
            vec![BundleSlot { client: None, bundle: Bundle::from_pem(pem.as_bytes()), host: None }]
        } else {
            let slots = live.iter().flat_map(|live| WebhookClient::all(live)).map(|client| BundleSlot {
                bundle: Bundle::from_pem(&client.bundle_pem()),
                host: client.service_ref().as_ref().map(service_host),
                client: Some(client),
            });
            slots.collect()
        };
        self.live = live;
    }

    pub fn injector(&self) -> Option<Injector> {
        Injector::of(self.live.as_ref()?)
    }

    /// Whether another field manager set a bundle, as opposed to an earlier run of some plan.
    pub fn is_edited(&self) -> bool {
        let entries = self.live.as_ref().map(Object::managed_fields).unwrap_or_default();
        let in_config_map = self.at.key.iter().map(|key| FieldPath::of(&["data", key]));
        let in_clients = self.slots.iter().flat_map(|slot| &slot.client).map(WebhookClient::bundle_field);
        let mut owners = in_config_map.chain(in_clients).flat_map(|field| entries.owners(&field));
        owners.any(|entry| entry.manager != FIELD_MANAGER)
    }

    /// Every certificate that any of the target's bundles holds.
    pub fn all_cas(&self) -> Bundle {
        self.slots.iter().flat_map(|slot| slot.bundle.iter().cloned()).collect()
    }

    /// Builds the write that sets each slot's bundle, and the annotation that records which plan needs which CA.
    pub fn write(&self, bundles: &[Bundle], claims: Option<String>) -> Write {
        if let Some(key) = &self.at.key {
            let pem: String = bundles.iter().flat_map(Bundle::to_pem).map(char::from).collect();
            let content = json!({"metadata": {"annotations": {ownership::INJECTED: claims}}, "data": {&**key: pem}});
            return Write::upsert(content, self.live.as_ref());
        }
        // An apply would make us an owner of each webhook, which Helm 4 could then not remove. A JSON patch does not.
        let mut operations = Vec::new();
        for (slot, bundle) in self.slots.iter().zip(bundles).filter(|(slot, bundle)| !slot.bundle.is_same(bundle)) {
            operations.extend(slot.client.iter().flat_map(|client| client.bundle_patch(&bundle.to_pem())));
        }
        let annotate = |key: &str, value: String| json!({"op": "add", "path": format!("/metadata/annotations/{}", key.replace('/', "~1")), "value": value});
        if !operations.is_empty()
            && let Some(stamp) = self.live.as_ref().and_then(Stamp::current)
        {
            operations.push(annotate(stamp::KEY, Stamp { generation: stamp.generation + 1, ..stamp }.text()));
        }
        if let Some(claims) = claims {
            if self.live.as_ref().is_some_and(|live| live["metadata"]["annotations"].is_null()) {
                operations.push(json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
            }
            operations.push(annotate(ownership::INJECTED, claims));
        }
        Write::new(Action::Patch(operations), Precondition::of(self.live.as_ref()))
    }
}
