//! Replacements in the text of a template.

use std::ops::Range;

use crate::workstation::template::{Block, Document, Expression, Field, Form, Keyword, Layout, Role, TemplateFile};

#[derive(Clone, PartialEq)]
pub struct Edit {
    pub span: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn new(span: Range<usize>, text: impl Into<String>) -> Self {
        Self { span, text: text.into() }
    }

    pub fn insertion(at: usize, text: impl Into<String>) -> Self {
        Self::new(at..at, text)
    }

    /// Removes the span, with its lines if those have nothing else.
    pub fn removal(file: &TemplateFile, span: Range<usize>) -> Self {
        Self::new(file.whole_lines(span), "")
    }

    pub fn field_removal(file: &TemplateFile, field: &Field) -> Self {
        let [before, after] = [0..field.span.start, field.span.end..file.text.len()].map(|span| file.slice(&span));
        let Range { start, end } = field.span;
        match (before.trim_end().strip_suffix(','), after.trim_start().strip_prefix(',')) {
            (_, Some(rest)) if field.is_flow => Self::new(start..file.text.len() - rest.trim_start().len(), ""),
            (Some(rest), _) if field.is_flow => Self::new(rest.len()..end, ""),
            _ => Self::removal(file, field.span.clone()),
        }
    }

    /// Removes an object with the comments above it, and one of the `---` beside it.
    pub fn document_removal(file: &TemplateFile, document: &Document) -> Self {
        let mut span = file.whole_lines(document.span.clone());
        let line_before = |at: usize| at.checked_sub(1).map(|end| file.line_start(end)..at);
        let is_comment = |line: &Range<usize>| file.slice(line).starts_with('#') && file.actions_in(line).is_empty();
        while let Some(comment) = line_before(span.start).filter(is_comment) {
            span.start = comment.start;
        }
        let is_separator = |line: &Range<usize>| file.slice(line).trim() == "---";
        if let Some(separator) = line_before(span.start).filter(is_separator) {
            span.start = separator.start;
        } else if is_separator(&(span.end..file.line_end(span.end))) {
            span.end = file.line_end(span.end);
        }
        Self::new(span, "")
    }

    /// Adds a field before another one. A `value` with several lines is indented to fit.
    pub fn sibling(layout: &Layout, before: &Field, key: &str, [block, flow]: [&str; 2]) -> Self {
        let indentation = format!("\n{}", " ".repeat(layout.column(before.span.start)));
        let text = if before.is_flow {
            format!("{key}: {flow}, ")
        } else {
            format!("{key}:{block}\n").replace('\n', &indentation)
        };
        Self::insertion(before.span.start, text)
    }

    /// Puts the span under a condition.
    pub fn guarded(file: &TemplateFile, span: &Range<usize>, condition: &str) -> Vec<Self> {
        let has_nothing_else = |block: &&Block| match &file.branches(block).collect::<Vec<_>>()[..] {
            [(_, only)] => {
                block.keyword == Keyword::If
                    && only.contains(&span.start)
                    && file.slice(only).trim() == file.slice(span).trim()
            }
            _ => false,
        };
        let around = file.blocks.iter().find(has_nothing_else).map(|block| &file.actions[block.actions[0]]);
        if let Some(test) =
            around.filter(|action| action.variables.is_empty()).and_then(|action| action.expression.as_ref())
        {
            let earlier = if test.call().0 == "and" {
                file.slice(&test.span).into()
            } else {
                format!("and {}", as_argument(file.slice(&test.span)))
            };
            return vec![Self::new(test.outer.clone(), format!("{earlier} {}", as_argument(condition)))];
        }
        let lines = file.whole_lines(span.clone());
        if lines == *span && !file.slice(span).ends_with('\n') && span.start != file.line_start(span.start) {
            let comma = usize::from(file.slice(&(span.end..file.text.len())).starts_with(','));
            return vec![
                Self::insertion(span.start, format!("{{{{ if {condition} }}}}")),
                Self::insertion(span.end + comma, "{{ end }}"),
            ];
        }
        let indentation = file.slice(&(lines.start..span.start));
        let newline = if file.slice(&lines).ends_with('\n') { "" } else { "\n" };
        vec![
            Self::insertion(lines.start, format!("{indentation}{{{{- if {condition} }}}}\n")),
            Self::insertion(lines.end, format!("{newline}{indentation}{{{{- end }}}}\n")),
        ]
    }

    /// Gives a call's arguments to a named template, as a list. `first` goes before them, and `then` is a further command.
    pub fn redirection(call: &Expression, template: &str, first: &str, then: &str) -> Vec<Self> {
        let Form::Call { name, is_piped, .. } = &call.form else { return Vec::new() };
        let (start, end) = if *is_piped {
            (format!("list{first}"), format!(" | include {template:?}{then}"))
        } else {
            (format!("include {template:?} (list{first}"), format!("){then}"))
        };
        vec![Self::new(name.clone(), start), Self::insertion(call.span.end, end)]
    }
}

/// The text of the span after the edits inside it. An edit that lies within another one's span is dropped.
pub fn apply<'a>(file: &TemplateFile, span: Range<usize>, edits: impl IntoIterator<Item = &'a Edit>) -> String {
    let mut edits: Vec<_> =
        edits.into_iter().filter(|edit| span.start <= edit.span.start && edit.span.end <= span.end).collect();
    edits.sort_by_key(|edit| (edit.span.start, !edit.span.is_empty(), std::cmp::Reverse(edit.span.end)));
    edits.dedup();
    let line_end = if file.text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = String::new();
    let mut done = span.start;
    for edit in edits {
        if edit.span.start >= done {
            text += file.slice(&(done..edit.span.start));
            text += &edit.text.replace("\r\n", "\n").replace('\n', line_end);
        }
        if edit.span.start >= done || edit.text.is_empty() {
            done = done.max(edit.span.end);
        }
    }
    text + file.slice(&(done..span.end))
}

/// Whether the text of a template would print anything but white space, comments and `---`.
pub fn prints_anything(text: &str) -> bool {
    let file = TemplateFile::parse(String::new(), text.into());
    Layout::of(&file).has_text(0..text.len()) || file.actions.iter().any(|action| action.role == Role::Output)
}

/// The expression in parentheses, if it needs those to be an argument.
pub fn as_argument(expression: &str) -> String {
    if Expression::of(expression)
        .is_some_and(|parsed| matches!(parsed.form, Form::Call { .. }) && parsed.outer == parsed.span)
    {
        format!("({expression})")
    } else {
        expression.into()
    }
}
