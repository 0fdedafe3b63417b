//! Kubernetes objects: their names, kinds, schemas, readiness and field ownership. No I/O.

pub mod crd;
pub mod kinds;
mod name;
mod object;
pub mod ownership;
pub mod readiness;
mod reference;
pub mod schema;
pub mod stamp;

pub use kinds::{KindQuery, Resource, ResourceNames};
pub use name::{DataKey, Name, Namespace, Subdomain, is_label};
pub use object::{
    FIELD_MANAGER, Fields, Object, contains, decode_bytes, encode_bytes, merge_patch, strip_server_fields,
};
pub use reference::{ObjectRef, Reference};
