//! Turns what Helm prints into YAML documents. Helm 3's `helm show crds` puts no `---` between two files.

use std::collections::BTreeSet;

use super::{Location, Source, split::starts_a_document};

impl Source {
    /// Blanks the lines that some versions of Helm print first for a chart from a registry.
    pub fn without_pull_notice(mut self) -> Self {
        let is_notice = |line: &str| ["Pulled: ", "Digest: "].iter().any(|start| line.starts_with(start));
        let is_in_head = |line: &&str| is_notice(line) || line.trim().is_empty() || line.starts_with('#');
        let head: Vec<_> = self.text.split_inclusive('\n').take_while(is_in_head).collect();
        let blanked: String = head.iter().map(|line| if is_notice(line) { "\n" } else { line }).collect();
        let length: usize = head.iter().map(|line| line.len()).sum();
        self.text.replace_range(..length, &blanked);
        self
    }

    /// Starts a new document at each top-level key that the current one already has, and around each JSON document.
    pub fn into_separate_manifests(self) -> Location {
        let mut lines = Vec::<&str>::new();
        let mut keys = BTreeSet::new();
        for line in self.text.split_inclusive('\n') {
            let start = line.trim_start_matches('\u{feff}');
            if starts_a_document(start.as_bytes()) {
                keys.clear();
            } else if let Some(key) = top_level_key(start) {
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

fn top_level_key(line: &str) -> Option<&str> {
    match line.chars().next()? {
        '{' => Some(JSON),
        'a'..='z' | 'A'..='Z' | '"' | '\'' => Some(line.split_once(':')?.0.trim_matches(['"', '\'', ' '])),
        _ => None,
    }
}

/// Stands for a JSON document among the keys, since such a document can have nothing beside it.
const JSON: &str = "{";
