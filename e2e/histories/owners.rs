//! Custom resources, and chains of owner references that lead down to data. Kubernetes's garbage collector acts on them.

use crate::{
    history::{ChainKind, TENANT},
    support::{Value, World, api, eventually, json},
};

pub const GROUP: &str = "histories.example";
/// The names of the objects in a chain start with this.
pub const CHAIN_PREFIX: &str = "chain-";

impl ChainKind {
    pub const ALL: [Self; 6] =
        [Self::ConfigMap, Self::Widget, Self::Gadget, Self::Tenant, Self::Claim, Self::Namespace];

    /// The kind of an object that a plan applies or deletes.
    pub fn of(name: &str) -> Self {
        match name {
            TENANT => Self::Tenant,
            _ if name.len() == 1 => Self::ConfigMap,
            _ => Self::Widget,
        }
    }

    pub fn holds_data(self) -> bool {
        matches!(self, Self::Claim | Self::Namespace)
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Tenant | Self::Namespace)
    }

    fn is_custom(self) -> bool {
        matches!(self, Self::Widget | Self::Gadget | Self::Tenant)
    }

    fn kind(self) -> String {
        if self == Self::Claim { "PersistentVolumeClaim".into() } else { format!("{self:?}") }
    }

    fn plural(self) -> String {
        self.kind().to_lowercase() + "s"
    }

    pub fn collection(self) -> String {
        let api = if self.is_custom() { format!("/apis/{GROUP}/v1") } else { "/api/v1".into() };
        format!("{api}{}/{}", if self.is_namespaced() { "/namespaces/$NS" } else { "" }, self.plural())
    }

    /// An object without a namespace has its history's namespace in its name, and in the label `history`.
    pub fn manifest(self, name: &str) -> Value {
        let version = if self.is_custom() { format!("{GROUP}/v1") } else { "v1".into() };
        let mut manifest = json!({"apiVersion": version, "kind": self.kind(), "metadata": {"name": name}});
        if !self.is_namespaced() {
            manifest["metadata"] = json!({"name": format!("$NS-{name}"), "labels": {"history": "$NS"}});
        }
        if self == Self::Claim {
            manifest["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
        }
        manifest
    }

    /// Returns the reply, which is an error if the object exists.
    pub fn create(self, world: &World, name: &str, owner: Option<&Value>) -> Value {
        let mut manifest: Value = serde_json::from_str(&world.fill(&self.manifest(name).to_string())).unwrap();
        if let Some(owner) = owner {
            let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
            manifest["metadata"]["ownerReferences"] =
                json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}]);
        }
        api::send("POST", &world.path(&self.collection()), api::JSON, &manifest).1
    }

    fn get(self, world: &World, name: &str) -> Value {
        world.get(&format!("{}/{}{name}", self.collection(), if self.is_namespaced() { "" } else { "$NS-" }))
    }
}

/// Installs the CRDs, and waits until the garbage collector watches their kinds, which may take half a minute.
pub fn install_crds() {
    let world = World::new("history-crds");
    let kinds = || ChainKind::ALL.into_iter().filter(|kind| kind.is_custom());
    for kind in kinds() {
        let (plural, scope) = (kind.plural(), if kind.is_namespaced() { "Namespaced" } else { "Cluster" });
        world.apply(&format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{GROUP}}},
              spec: {{group: {GROUP}, scope: {scope}, names: {{kind: {kind:?}, plural: {plural}}},
                      versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]}}}}"
        ));
    }
    let absent_owner =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "absent", "uid": "absent"}});
    for kind in kinds() {
        eventually("the kind is served", || kind.create(&world, "garbage", Some(&absent_owner))["kind"] == kind.kind());
        eventually("the garbage collector knows the kind", || kind.get(&world, "garbage").is_null());
    }
}

/// Creates the chain below the owner. Returns whether that owner exists.
pub fn attach(world: &World, owner: &str, chain: &[ChainKind], number: usize) -> bool {
    let mut owner = ChainKind::of(owner).get(world, owner);
    if owner.is_null() {
        return false;
    }
    for (depth, kind) in chain.iter().enumerate() {
        owner = kind.create(world, &format!("{CHAIN_PREFIX}{number}-{depth}"), Some(&owner));
        assert_eq!(owner["kind"], kind.kind(), "{owner}");
    }
    true
}
