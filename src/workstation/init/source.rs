//! Reads Go templates just far enough to find their definitions, their calls and the values that they mention.

use std::{collections::BTreeSet, ops::Range};

use super::variant::ValueKeys;
use crate::input::go_template::{self, Action};

pub struct TemplateFile {
    /// The path in the chart, which starts with `templates/`.
    pub path: String,
    pub text: String,
    actions: Vec<TemplateAction>,
}

/// The text from `{{` to `}}`.
struct TemplateAction {
    span: Range<usize>,
    tokens: Vec<Range<usize>>,
    /// The name of the `define` that this action opens, closes or is in.
    definition: Option<String>,
}

/// One `define` of a file, or all that the file has outside its definitions.
#[derive(Clone, Copy)]
pub struct TemplateScope<'a> {
    pub file: &'a TemplateFile,
    pub definition: Option<&'a str>,
}

/// A function's name and its arguments, up to the end of the parentheses or the next `|`.
pub struct FunctionCall<'a> {
    pub name: Range<usize>,
    pub arguments: Vec<&'a str>,
    pub end: usize,
}

impl TemplateFile {
    pub fn parse(path: String, text: String) -> Self {
        let mut actions = Vec::new();
        let mut depth = 0_usize;
        let mut definition = None;
        for Action { span, tokens, .. } in go_template::actions(&text) {
            let word = |index: usize| tokens.get(index).and_then(|span| text.get(span.clone())).unwrap_or_default();
            if word(0) == "define" {
                definition = Some(unquoted(word(1)).unwrap_or_default().to_owned());
            }
            depth = match word(0) {
                "if" | "with" | "range" | "block" | "define" => depth + 1,
                "end" => depth.saturating_sub(1),
                _ => depth,
            };
            actions.push(TemplateAction { span, tokens, definition: definition.clone() });
            if depth == 0 {
                definition = None;
            }
        }
        Self { path, text, actions }
    }

    /// Whether Helm takes this file's output for manifests.
    pub fn is_manifest(&self) -> bool {
        !self.path.rsplit('/').next().is_some_and(|name| name.starts_with('_') || name == "NOTES.txt")
    }

    /// The part of the file between its leading and its trailing definitions. A definition cannot be inside an `if`,
    /// so this is `None` if the file has one in the middle.
    pub fn body(&self) -> Option<Range<usize>> {
        let is_blank = |span: Range<usize>| {
            let outside = |(at, c): &(usize, char)| {
                let is_inert = |action: &TemplateAction| action.definition.is_some() || action.tokens.is_empty();
                let before = self.actions.partition_point(|action| action.span.start <= span.start + at);
                let last = before.checked_sub(1).and_then(|index| self.actions.get(index));
                let is_open = |action: &TemplateAction| {
                    self.actions
                        .get(before)
                        .is_some_and(|next| action.definition.is_some() && next.definition == action.definition)
                };
                !c.is_whitespace()
                    && !last
                        .is_some_and(|last| is_inert(last) && last.span.contains(&(span.start + at)) || is_open(last))
            };
            !self.slice(span.clone()).char_indices().any(|found| outside(&found))
        };
        let defining: Vec<_> = self.actions.iter().filter(|action| action.definition.is_some()).collect();
        let start = defining.iter().map(|action| action.span.end).take_while(|end| is_blank(0..*end)).last();
        let start = start.unwrap_or(0);
        let end = defining.iter().map(|action| action.span.start).find(|at| *at >= start).unwrap_or(self.text.len());
        is_blank(end..self.text.len()).then_some(start..end)
    }

    pub fn slice(&self, span: Range<usize>) -> &str {
        self.text.get(span).unwrap_or_default()
    }

    pub fn scopes(&self) -> impl Iterator<Item = TemplateScope<'_>> {
        let names: BTreeSet<_> = self.actions.iter().map(|action| action.definition.as_deref()).chain([None]).collect();
        names.into_iter().map(|definition| TemplateScope { file: self, definition })
    }
}

impl<'a> TemplateScope<'a> {
    fn actions(self) -> impl Iterator<Item = &'a TemplateAction> {
        self.file.actions.iter().filter(move |action| action.definition.as_deref() == self.definition)
    }

    pub fn words(self) -> impl Iterator<Item = &'a str> {
        self.actions().flat_map(|action| &action.tokens).map(move |span| self.file.slice(span.clone()))
    }

    pub fn calls(self, function: &str) -> Vec<FunctionCall<'a>> {
        let mut calls = Vec::new();
        for TemplateAction { tokens, .. } in self.actions() {
            for (index, name) in
                tokens.iter().enumerate().filter(|(_, span)| self.file.slice((*span).clone()) == function)
            {
                let mut call = FunctionCall { name: name.clone(), arguments: Vec::new(), end: name.end };
                let mut depth = 0;
                for span in tokens.iter().skip(index + 1) {
                    let word = self.file.slice(span.clone());
                    match word {
                        ")" | "|" if depth == 0 => break,
                        ")" => depth -= 1,
                        "(" => depth += 1,
                        _ => {}
                    }
                    call.arguments.push(word);
                    call.end = span.end;
                }
                calls.push(call);
            }
        }
        calls
    }

    pub fn is(self, other: Self) -> bool {
        self.file.path == other.file.path && self.definition == other.definition
    }
}

/// The templates of the chart itself, without those of its dependencies.
pub struct ChartSource(pub Vec<TemplateFile>);

impl ChartSource {
    pub fn file(&self, path: &str) -> Option<&TemplateFile> {
        self.0.iter().find(|file| file.path == path)
    }

    pub fn scopes(&self) -> impl Iterator<Item = TemplateScope<'_>> {
        self.0.iter().flat_map(TemplateFile::scopes)
    }

    /// The file's own code, and each definition that the file names directly or through other definitions.
    pub fn reachable_from<'a>(&'a self, file: &'a TemplateFile) -> Vec<TemplateScope<'a>> {
        let definitions: Vec<_> = self.scopes().filter(|scope| scope.definition.is_some()).collect();
        let mut found = vec![TemplateScope { file, definition: None }];
        let mut done = 0;
        while let Some(scope) = found.get(done).copied() {
            let names: BTreeSet<_> = scope.words().filter_map(unquoted).collect();
            let is_new = |other: &&TemplateScope| {
                other.definition.is_some_and(|name| names.contains(name))
                    && !found.iter().any(|known| known.is(**other))
            };
            let new: Vec<_> = definitions.iter().filter(is_new).copied().collect();
            found.extend(new);
            done += 1;
        }
        found
    }
}

pub fn unquoted(word: &str) -> Option<&str> {
    word.strip_prefix(['"', '`'])?.strip_suffix(['"', '`'])
}

/// The value that a word such as `$.Values.tls.enabled` names.
pub fn value_keys(word: &str) -> Option<ValueKeys> {
    if unquoted(word).is_some() {
        return None;
    }
    Some(ValueKeys(word.split_once(".Values.")?.1.split('.').map(Into::into).collect()))
}
