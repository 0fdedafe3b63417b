//! Reads plans and manifests from YAML or JSON files, which may be compressed, and enforces the size limits.

mod cache;
mod concatenation;
mod dialect;
mod documents;
mod folder;
pub mod go_template;
mod listing;
mod location;
mod origins;
mod outline;
mod pinned;
mod place;
mod source;
mod split;
mod text;
mod tree;
mod yaml;

pub use cache::ParseCache;
pub use documents::{each_object, is_manifest};
pub use folder::{Files, Folder};
pub use location::Location;
pub use origins::{ChartFile, FileOrigin, Origins};
pub use pinned::Digests;
#[cfg(test)]
pub use pinned::SALT_FILE;
pub use place::Place;
pub use source::Source;

#[cfg(test)]
mod tests;
