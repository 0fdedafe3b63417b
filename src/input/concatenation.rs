//! Separates manifests that follow each other with no `---`, as Helm 3's `helm show crds` prints them.

use std::collections::BTreeSet;

use super::{Location, Source};

impl Source {
    /// Starts a new document at each top-level key that the current one already has, and around each JSON document.
    pub fn into_separate_manifests(self) -> Location {
        let (mut lines, mut keys) = (Vec::<&str>::new(), BTreeSet::new());
        for line in self.text.split_inclusive('\n') {
            let start = line.trim_start_matches('\u{feff}');
            let key = start.split_once(':').map(|(key, _)| key.trim_matches(['"', '\'', ' ']));
            let key = key.filter(|_| start.starts_with(|c: char| c.is_ascii_alphabetic() || c == '"' || c == '\''));
            if start.starts_with("---") {
                keys.clear();
            } else if let Some(key) = if start.starts_with('{') { Some(JSON) } else { key } {
                if keys.contains(key) || keys.contains(JSON) || key == JSON && !keys.is_empty() {
                    keys.clear();
                    // Helm puts a blank line between two files. Using that line keeps the line numbers in messages right.
                    lines.pop_if(|last| last.trim().is_empty());
                    lines.push("---\n");
                }
                keys.insert(key);
            }
            lines.push(start);
        }
        Location::Mounted(self.name.clone().into(), lines.concat().into_bytes().into())
    }
}

/// Stands for a JSON document among the keys, since such a document can have nothing beside it.
const JSON: &str = "{";
