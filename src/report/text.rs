//! Text that is safe to show.

use serde::Serialize;

/// Text from a plan or the cluster, made safe for one line of a log or a terminal.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

pub fn yaml(value: &impl Serialize) -> String {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.compact_list_indent = true;
    // A long line stays one line, so that a diff of it is one line too.
    options.folded_wrap_chars = usize::MAX;
    serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| format!("{:#}\n", serde_json::json!(value)))
}
