//! The API groups whose names no test can choose, so that tests must take turns with them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{World, eventually, items, text};

pub static SPIRE: Shared = Shared(Mutex::new(()), "spire.spiffe.io");
pub static CERT_MANAGER: Shared = Shared(Mutex::new(()), "cert-manager.io");
pub static OPERATOR: Shared = Shared(Mutex::new(()), "operator.example.com");

/// An API group whose name no test can choose, so that tests must take turns with it.
pub struct Shared(Mutex<()>, &'static str);

impl Shared {
    /// Waits for its turn, then removes the group's CRDs and webhooks.
    pub fn take(&self, world: &World) -> MutexGuard<'_, ()> {
        let turn = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        self.clear(world);
        turn
    }

    pub fn clear(&self, world: &World) {
        for kind in ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"] {
            for found in items(&world.get(kind)["items"])
                .iter()
                .filter(|it| it["webhooks"][0]["rules"][0]["apiGroups"][0] == self.1)
            {
                world.delete(&format!("{kind}/{}", text(&found["metadata"]["name"])));
            }
        }
        for plural in [
            "clusterspiffeids",
            "clusterstaticentries",
            "clusterfederatedtrustdomains",
            "issuers",
            "certificates",
            "tenants",
        ] {
            let crd = format!("customresourcedefinitions/{plural}.{}", self.1);
            if world.has(&crd) {
                world.patch(&crd, "spec: {conversion: {strategy: None, webhook: null}}");
                world.delete(&crd);
                eventually("the CRD is gone", || !world.has(&crd));
            }
        }
    }
}
