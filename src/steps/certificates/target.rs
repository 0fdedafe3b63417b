//! Where each kind of target keeps its CA bundles, and the writes that change them.

use serde_json::{Value, json};

use crate::{
    cluster::{Action, Precondition, Write},
    k8s::{FIELD_MANAGER, Fields, Injector, Object, decode_bytes, encode_bytes, kinds, ownership, stamp, stamp::Stamp},
    pki::{AltName, Bundle},
    plan::certificate::Injection,
};

/// One place for a bundle. A webhook configuration has one for each entry.
#[derive(Clone, Debug)]
pub struct Slot {
    pointer: String,
    /// A JSON patch `test` that the entry is still the one that was read.
    test: Option<Value>,
    pub bundle: Bundle,
    /// The name that the API server verifies, if it calls a Service.
    pub host: Option<AltName>,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub at: Injection,
    /// The certificates that are injected here, by index.
    pub owners: Vec<usize>,
    /// Deferred, and not yet due: this run neither waits for it nor makes it.
    pub may_be_missing: bool,
    pub live: Option<Object>,
    pub slots: Vec<Slot>,
}

impl Target {
    pub fn new(at: Injection) -> Self {
        Self { at, owners: Vec::new(), may_be_missing: true, live: None, slots: Vec::new() }
    }

    pub fn absorb(&mut self, live: Option<Object>) {
        self.live = live;
        let object = self.live.as_ref().map_or(&Value::Null, |live| &live.0);
        let slot = |pointer: String, test| {
            let bundle = Bundle::from_pem(&object.pointer(&pointer).map(decode_bytes).unwrap_or_default());
            let service = object.pointer(&pointer.replace("caBundle", "service")).filter(|it| it.is_object());
            let host = service.map(|it| AltName::Dns(format!("{}.{}.svc", it["name"].text(), it["namespace"].text())));
            Slot { pointer, test, bundle, host }
        };
        let resource = &self.at.object.resource;
        self.slots = if let Some(key) = &self.at.key {
            let bundle = Bundle::from_pem(object["data"][&**key].text().as_bytes());
            vec![Slot { pointer: String::new(), test: None, bundle, host: None }]
        } else if resource.is(&kinds::CRD) {
            let has_webhook = object["spec"]["conversion"]["webhook"]["clientConfig"].is_object();
            Vec::from_iter(has_webhook.then(|| slot("/spec/conversion/webhook/clientConfig/caBundle".into(), None)))
        } else if resource.is(&kinds::API_SERVICE) {
            Vec::from_iter(self.live.is_some().then(|| slot("/spec/caBundle".into(), None)))
        } else {
            let entry = |(index, entry): (usize, &Value)| {
                let test = json!({"op": "test", "path": format!("/webhooks/{index}/name"), "value": entry["name"]});
                slot(format!("/webhooks/{index}/clientConfig/caBundle"), Some(test))
            };
            object["webhooks"].items().iter().enumerate().map(entry).collect()
        };
    }

    pub fn injector(&self) -> Option<Injector> {
        Injector::of(self.live.as_ref()?)
    }

    /// Whether another field manager set a bundle, as opposed to an earlier run of some plan.
    pub fn is_edited(&self) -> bool {
        let field = format!("\"f:{}\"", self.at.key.as_deref().unwrap_or("caBundle"));
        let entries = self.live.iter().flat_map(Object::managed_fields);
        entries
            .filter(|entry| entry["manager"] != FIELD_MANAGER)
            .any(|entry| entry["fieldsV1"].to_string().contains(&field))
    }

    /// Every certificate that any of its slots holds.
    pub fn held(&self) -> Bundle {
        self.slots.iter().flat_map(|slot| slot.bundle.iter().cloned()).collect()
    }

    /// Sets each slot to its bundle, and the annotation that says whose the CAs are.
    pub fn write(&self, bundles: &[Bundle], claims: Option<String>) -> Write {
        if let Some(key) = &self.at.key {
            let pem: String = bundles.iter().flat_map(Bundle::to_pem).map(char::from).collect();
            let content = json!({"metadata": {"annotations": {ownership::INJECTED: claims}}, "data": {&**key: pem}});
            return Write::upsert(content, self.live.as_ref());
        }
        // Not an apply. That would make us an owner of each webhook entry, and Helm 4 could then not drop one.
        let mut operations = Vec::new();
        for (slot, bundle) in self.slots.iter().zip(bundles).filter(|(slot, bundle)| !slot.bundle.is_same(bundle)) {
            operations.extend(slot.test.clone());
            operations.push(json!({"op": "add", "path": slot.pointer, "value": encode_bytes(bundle.to_pem())}));
        }
        let annotate = |key: &str, value: String| json!({"op": "add", "path": format!("/metadata/annotations/{}", key.replace('/', "~1")), "value": value});
        if let Some(stamp) = self.live.as_ref().and_then(Stamp::current).filter(|_| !operations.is_empty()) {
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
