//! Kubernetes objects: their names, kinds, schemas, readiness and field ownership. No I/O.

pub mod admission;
mod bound;
pub mod crd_record;
pub mod crd_update;
pub mod edition;
mod field_test;
mod injector;
mod json;
pub mod kinds;
pub mod managed;
mod name;
pub mod ownership;
pub mod pod_diagnosis;
mod quantity;
pub mod readiness;
mod reference;
pub mod release;
pub mod schema;
mod selection;
mod selector;
pub mod stamp;
mod value_path;
mod version;
pub mod view;
pub mod writers;

#[cfg(fuzzing)]
pub use bound::Bound;
pub use field_test::{FieldTest, Operand, Operator, Quoting};
pub use injector::Injector;
pub use json::{BYTES_PER_MAP, Fields, contains, decode_bytes, encode_bytes, memory_of, merge_patch, pointer_to};
pub use kinds::{Kind, KindQuery, Resource, ResourceNames};
pub use name::{DataKey, Name, Namespace, Subdomain, is_label, is_service_name};
pub use reference::{ObjectRef, Reference};
pub use selection::{Cascade, Selection, Which};
pub use selector::LabelSelector;
pub use value_path::ValuePath;
pub use view::{
    crd::Crd,
    field_set::{FieldPath, FieldSet, FieldStep},
    managed_fields::{FIELD_MANAGER, ManagedFields, ManagerEntry},
    object::{Labels, Object, strip_server_fields},
    webhook::{WebhookClient, service_host},
};
