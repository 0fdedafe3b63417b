//! Turns part of an object into one of k8s-openapi's types.
//!
//! Whatever the API server sends fits those types. If a rendered chart does not, the API server would reject it.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::k8s::Fields;

/// A value that is absent, or does not fit the type, reads as the type's default.
pub fn typed<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

/// An item that does not fit the type is left out, such as the null that a Helm template leaves for an unset value.
pub fn typed_items<T: DeserializeOwned>(list: &Value) -> Vec<T> {
    list.items().iter().filter_map(|item| T::deserialize(item).ok()).collect()
}
