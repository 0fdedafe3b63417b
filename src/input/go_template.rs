//! Splits a Go template, as Helm and SPIRE use them, into its actions and their tokens.

use std::ops::Range;

/// The text from `{{` to `}}`. Every range is one of the whole template.
#[allow(clippy::struct_excessive_bools, reason = "these four facts are independent")]
pub struct Action {
    pub span: Range<usize>,
    /// The words, the literals, and each of `(`, `)`, `|`, `,`, `:=` and `=`. A comment is no token.
    pub tokens: Vec<Range<usize>>,
    pub is_comment: bool,
    /// Whether a `-` removes the white space before the action, and after it.
    pub trims_before: bool,
    pub trims_after: bool,
    /// This is false if the template ends before the `}}`.
    pub is_closed: bool,
}

pub fn actions(text: &str) -> impl Iterator<Item = Action> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let action = action_at(text.as_bytes(), at + text.get(at..)?.find("{{")?);
        at = action.span.end;
        Some(action)
    })
}

/// Whether the text has a template action of Helm's, as opposed to one of SPIRE, Prometheus or Alertmanager.
pub fn has_helm_expression(text: &str) -> bool {
    const STARTS: [&str; 5] = [".Values.", ".Release.", ".Chart.", ".Capabilities.", ".Files."];
    // Helm's objects are at the root of the context. The `.Values` in `.GroupLabels.Values` is another program's.
    actions(text).flat_map(|action| action.tokens).filter_map(|token| text.get(token)).any(|word| {
        let after_variable = word.strip_prefix('$').map_or(word, |rest| rest.trim_start_matches(|c: char| c != '.'));
        ["include", "toYaml"].contains(&word) || STARTS.iter().any(|start| after_variable.starts_with(start))
    })
}

fn action_at(text: &[u8], start: usize) -> Action {
    let trims_before = matches!(text.get(start + 2..), Some([b'-', next, ..]) if next.is_ascii_whitespace());
    let mut action = Action {
        span: start..text.len(),
        tokens: Vec::new(),
        is_comment: false,
        trims_before,
        trims_after: false,
        is_closed: false,
    };
    let mut at = start + 2 + usize::from(trims_before);
    while let Some(rest @ [first, after @ ..]) = text.get(at..) {
        action.trims_after = first.is_ascii_whitespace() && after.starts_with(b"-}}");
        if action.trims_after || rest.starts_with(b"}}") {
            action.span.end = at + if action.trims_after { 4 } else { 2 };
            action.is_closed = true;
            break;
        }
        let length = token_length(rest);
        if rest.starts_with(b"/*") {
            action.is_comment = true;
        } else if !first.is_ascii_whitespace() {
            action.tokens.push(at..at + length);
        }
        at += length;
    }
    action
}

/// The length of the token, the comment or the one space at the start of the text.
fn token_length(text: &[u8]) -> usize {
    let through = |end: &[u8], from: usize| {
        memchr::memmem::find(&text[from..], end).map_or(text.len(), |offset| from + offset + end.len())
    };
    match text {
        [b'/', b'*', ..] => through(b"*/", 2),
        [b'`', ..] => through(b"`", 1),
        [quote @ (b'"' | b'\''), ..] => {
            let mut at = 1;
            while text.get(at).is_some_and(|byte| byte != quote) {
                at += if text[at] == b'\\' { 2 } else { 1 };
            }
            text.len().min(at + 1)
        }
        [b':', b'=', ..] => 2,
        _ => {
            let ends_a_word = |byte: &u8| byte.is_ascii_whitespace() || b"()|,:=}\"`".contains(byte);
            text.iter().position(ends_a_word).unwrap_or(text.len()).max(1)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_ends_only_at_braces_outside_its_literals_and_comments() {
        for (text, expected) in [
            ("a {{- $a,$b:=f (.c).d|g -1 -}} b", "$a·,·$b·:=·f·(·.c·)·.d·|·g·-1"),
            (r#"{{ "}}\"" `\` '}' }}{{é}}"#, r#""}}\""·`\`·'}'·é"#),
            ("{{/* }} {{ a */}}{{-3}}", "-3"),
            (r#"{{ "a\"#, r#""a\"#),
        ] {
            let tokens: Vec<_> = actions(text).flat_map(|action| action.tokens).filter_map(|at| text.get(at)).collect();
            assert_eq!(tokens.join("·"), expected, "{text}");
        }
        assert!(has_helm_expression("{{ $root.Values.a }}") && !has_helm_expression("{{ $a.Labels.Values.b }}"));
        let flags = |text| actions(text).map(|one| (one.trims_before, one.trims_after, one.is_closed)).next();
        assert_eq!(flags("{{- a }}"), Some((true, false, true)));
        assert_eq!(flags("{{-3 -}}"), Some((false, true, true)));
        assert_eq!(flags("{{ a }"), Some((false, false, false)));
    }
}
