//! Results on standard output.

use std::io;

use serde_json::{Value, json};

use super::{
    colour::{Colour, Palette},
    diff,
    entries::{Outcome, ReportEntry},
    log::Format,
    stream::{STDOUT, Stream},
    text::printable,
};
use crate::{
    cluster::{Cluster, Mode},
    failure::Failure,
    k8s::Namespace,
};

/// A command's result, as text and as JSON.
pub struct Answer {
    pub text: String,
    pub json: serde_json::Value,
}

/// A write error is reported later, when [`STDOUT`] is flushed.
pub fn print(text: &str) {
    STDOUT.write(text.into());
}

pub fn print_json(value: &Value) {
    // Escaping control characters is safe, because in JSON text they can only occur inside strings.
    let escape = |c: char| if c == '\n' { c.into() } else { format!("\\u{:04x}", u32::from(c)) };
    print(&super::text::escape_unsafe(&format!("{value:#}\n"), escape));
}

/// Prints a run's results or a preview's diffs. Text goes to `lines`. Returns whether a preview found a difference.
pub fn results(
    entries: &[ReportEntry],
    cluster: Option<&Cluster>,
    home: &Namespace,
    failure: Option<(&Failure, &str)>,
    format: Format,
    lines: &Stream,
) -> bool {
    let is_preview = cluster.is_some_and(|cluster| cluster.mode() == Mode::Preview);
    let palette = Palette::of(&io::stdout());
    let mut differs = false;
    let mut results = Vec::new();
    for entry in entries {
        let ReportEntry { object, outcome, notes } = entry;
        let change = cluster.and_then(|cluster| cluster.previewed(object));
        let diff = change.map(|change| diff::unified(object, &change)).filter(|diff| !diff.is_empty());
        differs |= diff.is_some();
        let name = if object.namespace.as_ref() == Some(home) { object.kind_and_name() } else { object.to_string() };
        let line = format!("{} {}", printable(&name), palette.paint(colour_of(*outcome), &outcome.to_string()));
        match format {
            Format::Json => {
                let mut result = json!({
                    "apiVersion": object.resource.api_version(), "kind": object.resource.kind,
                    "namespace": object.namespace, "name": object.name, "outcome": outcome, "notes": notes,
                });
                if is_preview {
                    result["diff"] = diff.into();
                }
                results.push(result);
            }
            Format::Text if !is_preview => lines.write(line + "\n"),
            Format::Text if *outcome == Outcome::Unchanged && notes.is_empty() => {}
            Format::Text => {
                let comments = std::iter::once(line + " (dry run)").chain(notes.iter().map(|note| printable(note)));
                print(&comments.map(|comment| format!("# {comment}\n")).collect::<Vec<_>>().concat());
                print(&diff.map(|diff| diff::coloured(&diff, palette)).unwrap_or_default());
            }
        }
    }
    if format == Format::Json {
        let failure = failure.map(|(failure, step)| {
            json!({"class": failure.class, "step": step, "findings": failure.findings, "remedy": failure.remedy})
        });
        print_json(&json!({"results": results, "failure": failure}));
    }
    differs
}

fn colour_of(outcome: Outcome) -> Colour {
    match outcome {
        Outcome::Unchanged => Colour::Plain,
        Outcome::Created => Colour::Green,
        Outcome::Configured => Colour::Cyan,
        Outcome::Kept => Colour::Yellow,
        Outcome::Deleted => Colour::Red,
    }
}
