//! The plan: parsed once, before the first write, into types that cannot be invalid.

mod body;
pub mod certificate;
mod certificate_file;
mod changes;
mod crd_files;
mod crds;
mod definition;
mod dependencies;
pub mod footprint;
mod given;
mod issuers;
pub mod lint;
mod load;
mod loader;
mod manifest;
mod merge;
mod namespaces;
mod recipe;
mod release;
mod rendered_crds;
mod scope;
mod secret_key;
mod secret_template;
mod secret_text;
mod secrets;
mod stage;
mod strict;
mod syntax;
mod target;
mod unset;
mod wait;

pub use body::Compact;
pub use certificate::Certificate;
pub use changes::{Deletion, Patch, Refusal};
pub use crds::{CrdFile, CrdFlags, GivenCrds, OnUnsafe};
pub use definition::{CrdBundles, Definition};
pub use given::Given;
#[cfg(test)]
pub use load::embedded_only;
pub use load::{EMBEDDED_ONLY, Operation, Plan, json_schema, load, load_with_crds, wait_targets};
pub use manifest::Manifest;
pub use merge::NAME_WHAT_TO_REMOVE;
pub use namespaces::NewNamespace;
pub use recipe::{Alphabet, KeyFormat, Recipe};
pub use release::{ReleaseArgs, SecretHistory};
pub use rendered_crds::crd_files_in;
pub use secret_key::{OnDifference, SecretKey};
pub use secret_template::{SecretTemplate, TemplateKeys};
pub use secret_text::{Filter, TextSegment, ValueSource};
pub use secrets::Secret;
pub use stage::Stage;
pub use target::{Target, WhereResult};
pub use wait::{Goal, Probe, Server, Wait};

#[cfg(test)]
pub mod tests;
