//! Formats text from a plan or a cluster so that it is safe to print.

use serde::Serialize;

/// Escapes control characters, so that the text cannot forge a log line or send commands to a terminal.
pub fn printable(text: &str) -> String {
    escape_unsafe(text, |character| character.escape_default().to_string())
}

/// Replaces each control character, and each character that changes the direction of text, with its `escape`.
pub fn escape_unsafe(text: &str, escape: impl Fn(char) -> String) -> String {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_unsafe(c) { safe += &escape(c) } else { safe.push(c) });
    safe
}

pub fn yaml(value: &impl Serialize) -> String {
    let mut options = serde_saphyr::SerializerOptions::default();
    options.compact_list_indent = true;
    // Long strings are not wrapped, so that a change to one shows as a single line in a diff.
    options.folded_wrap_chars = usize::MAX;
    serde_saphyr::to_string_with_options(value, options).unwrap_or_else(|_| format!("{:#}\n", serde_json::json!(value)))
}
