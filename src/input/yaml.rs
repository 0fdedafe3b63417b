//! YAML and JSON, read as kubectl reads them.

use serde::de::DeserializeOwned;
use serde_saphyr::{Budget, DuplicateKeyPolicy, Error, Options, Spanned, UserMessageFormatter, budget::BudgetBreach};

use super::{dialect, tree};

/// The limit for one document, with aliases expanded. All ten Prometheus CRDs together have 92,000 nodes.
const MAX_NODES: usize = 300_000;
/// The Prometheus CRDs nest 30 levels deep. `serde_json`, which parses the API server's replies, stops at 128.
const MAX_DEPTH: usize = 100;
/// The limit for one document, with aliases expanded. etcd accepts 1.5 MiB for one object.
const MAX_TEXT_MIB: usize = 32;
/// The parser stores anchored values and merged keys as events, and each event takes about 160 bytes.
const MAX_KEPT_EVENTS: usize = 200_000;

/// Whether the text is sure to parse into a small tree. Every key has a `:` or a `,`, and every item a `- ` or a `,`.
pub fn has_few_nodes(text: &str) -> bool {
    let count = |marks: &[u8]| text.bytes().filter(|byte| marks.contains(byte)).count();
    // An alias can repeat any number of nodes, so a text that has an anchor with an alias to it does not count.
    let anchors = text.split('&').skip(1).filter_map(|rest| rest.split([' ', '\n', '\r', '\t']).next());
    let mut anchors = anchors.filter(|name| !name.is_empty());
    count(b":{?") <= 25_000
        && count(b",[\n") <= 100_000
        && count(b"&") <= 100
        && !anchors.any(|name| text.contains(&format!("*{name}")))
}

/// Rewriting takes a second pass over the text, so it is done only for a text that needs it.
pub fn documents<T: DeserializeOwned>(part: &str, duplicates: DuplicateKeyPolicy) -> Result<Vec<Spanned<T>>, Error> {
    if !dialect::may_have_merge_key(part) {
        match parse(part, duplicates) {
            Err(Error::NonFiniteFloat { .. }) => {}
            result => return result,
        }
    }
    parse(&dialect::rewrite(part), duplicates)
}

fn parse<T: DeserializeOwned>(part: &str, duplicates: DuplicateKeyPolicy) -> Result<Vec<Spanned<T>>, Error> {
    let mut budget = Budget::default();
    budget.max_nodes = MAX_NODES;
    budget.max_depth = MAX_DEPTH;
    budget.max_total_scalar_bytes = MAX_TEXT_MIB << 20;
    budget.max_recorded_anchor_events = MAX_KEPT_EVENTS;
    budget.max_recorded_anchor_bytes = 8 << 20;
    // It is normal for a thousand manifests to use one anchor. The limits above already bound alias expansion.
    budget.enforce_alias_anchor_ratio = false;

    let mut options = Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = duplicates;
    options.legacy_octal_numbers = true;
    // The parser limits how many comments in a row it keeps, and a chart's values can have hundreds.
    options.emit_comments = false;
    // Error snippets are off, because they quote the input, which may be a Secret.
    options.with_snippet = false;
    serde_saphyr::from_multiple_with_options(part, options)
}

/// Returns the line of a parse error within its part of the file, the cause, and a remedy.
pub fn explain(error: &Error) -> (u64, String, &'static str) {
    let line = error.location().map_or(1, |location| location.line().max(1));
    let past = |limit: String| (line, format!("is past the limit of {limit}"), "split or simplify it");
    match error {
        Error::AliasError { error, .. } => explain(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            past(format!("{MAX_DEPTH} levels of nesting"))
        }
        // The scanner has its own limit on nested brackets, which it can reach before our depth limit applies.
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => {
            past(format!("{MAX_DEPTH} levels of nesting"))
        }
        Error::Message { msg, .. } if msg == tree::TOO_MANY_MAPS => {
            past(format!("{} maps in one document, with aliases expanded", tree::MAX_MAPS))
        }
        Error::Message { msg, .. } if msg == tree::BAD_MERGE => {
            (line, msg.clone(), "correct its value, or put `<<` in quotes if it is an ordinary key")
        }
        Error::Budget {
            breach: BudgetBreach::RecordedAnchorEvents { .. } | BudgetBreach::RecordedAnchorBytes { .. },
            ..
        } => past("what one document may have under anchors: about 150000 nodes and 8 MiB of text".into()),
        Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            past(format!("{MAX_TEXT_MIB} MiB of text in one document, with aliases expanded"))
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            past(format!("{MAX_NODES} nodes in one document, with aliases expanded"))
        }
        Error::DuplicateMappingKey { key, .. } => {
            (line, format!("duplicate key `{}`", key.as_deref().unwrap_or("?")), "keep one of the two")
        }
        // The parser's messages for these two errors quote the value, which may be secret.
        Error::NonFiniteFloat { .. } | Error::SerdeInvalidType { .. } => {
            (line, "this value has no equivalent in JSON".into(), "put it in quotes")
        }
        _ => {
            let message = error.render_with_formatter(&UserMessageFormatter);
            let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
            (line, format!("invalid YAML: {cause}"), "correct the syntax; indent with spaces, not tabs")
        }
    }
}
