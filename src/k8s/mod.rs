//! Kubernetes objects: their names, kinds, schemas, readiness and field ownership. No I/O.

pub mod crd;
mod field_set;
mod field_test;
mod injector;
pub mod kinds;
pub mod managed;
mod name;
mod object;
pub mod ownership;
pub mod pod;
mod quantity;
pub mod readiness;
mod reference;
pub mod release;
pub mod schema;
mod selection;
mod selector;
pub mod stamp;
mod version;

pub use field_set::{FieldPath, FieldSet, field_path, is_under};
pub use field_test::{FieldTest, Operator};
pub use injector::Injector;
pub use kinds::{Kind, KindQuery, Resource, ResourceNames};
pub use name::{DataKey, Name, Namespace, Subdomain, is_label};
pub use object::{
    FIELD_MANAGER, Fields, Object, contains, decode_bytes, encode_bytes, merge_patch, strip_server_fields,
};
pub use reference::{ObjectRef, Reference};
pub use selection::{Cascade, Selection, Which};
pub use selector::LabelSelector;
