//! The plan: parsed once, before the first write, into types that cannot be invalid.

mod body;
pub mod certificate;
mod certificate_file;
mod changes;
mod crds;
mod definition;
pub mod footprint;
mod issuers;
mod load;
mod loader;
mod manifest;
mod merge;
mod namespaces;
mod release;
mod scope;
mod secret_text;
mod secrets;
mod stage;
mod syntax;
mod target;
mod unset;
mod wait;

pub use body::Compact;
pub use certificate::Certificate;
pub use changes::{Deletion, Patch, Refusal};
pub use crds::OnUnsafe;
pub use definition::{CrdBundles, Definition};
pub use load::{Operation, Plan, embedded_only, json_schema, load, wait_targets};
pub use manifest::Manifest;
pub use merge::NAME_WHAT_TO_REMOVE;
pub use namespaces::NewNamespace;
pub use release::ReleaseArgs;
pub use secret_text::{TextSegment, ValueSource};
pub use secrets::{Alphabet, KeyFormat, Recipe, Secret};
pub use stage::Stage;
pub use target::{Target, WhereResult};
pub use wait::{Goal, Probe, Server, Wait};

#[cfg(test)]
pub mod tests;
