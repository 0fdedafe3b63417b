//! Rewrites the two constructs that kubectl and Helm read otherwise than our parser does. Line numbers stay the same.
//!
//! - A plain value such as `4821e903` is too large for a float. kubectl reads it as text, so it is put in quotes.
//! - kubectl applies `<<` where it stands, so the merged keys replace the keys above it. The YAML specification lets
//!   the map's own keys win. Each `<<` is therefore renamed, and `tree` merges its value in order.

use std::{fmt::Write, ops::Range};

use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

/// The start of the name that a merge key is given. No Kubernetes object has a key with a NUL character.
pub const MERGE_KEY: &str = "\0<<";

pub fn may_have_merge_key(text: &str) -> bool {
    text.split("<<").skip(1).any(starts_with_colon)
}

/// If the text has a syntax error, the rest is left as it is, and the parser then reports that error.
pub fn rewrite(text: &str) -> String {
    let mut options = Options::default();
    options.emit_comments = false;
    let mut rewritten = String::new();
    let mut copied = 0;
    for (event, span) in Parser::new_from_str_with_options(text, options).map_while(Result::ok) {
        let Event::Scalar(value, ScalarStyle::Plain, _, None) = event else { continue };
        let Some(Range { start, end }) = span.byte_range() else { continue };
        let replacement = if value == "<<" && text.get(end..).is_some_and(starts_with_colon) {
            format!("\\0<<{start}")
        } else if overflows_a_float(&value) {
            value.into_owned()
        } else {
            continue;
        };
        let _ = write!(rewritten, "{}\"{replacement}\"", text.get(copied..start).unwrap_or_default());
        copied = end;
    }
    rewritten + text.get(copied..).unwrap_or_default()
}

fn starts_with_colon(text: &str) -> bool {
    text.trim_start_matches([' ', '\t']).starts_with(':')
}

fn overflows_a_float(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value.replace('_', "").parse::<f64>().is_ok_and(f64::is_infinite)
}
