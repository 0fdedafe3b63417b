//! Just enough of Go's `text/template` to tell what a template prints, and which of its fields do not exist.

use std::{collections::BTreeMap, iter::Peekable, ops::Range};

use super::data::{ROOT, Type};
use crate::input::go_template::{self, Action};

/// Parentheses that are nested deeper than this are not analysed.
const MAX_DEPTH: usize = 32;

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// An action that prints a value, or a whole block such as `if`, whose type is unknown.
    Value(Type),
}

/// A field that the template reads, although the value's type has no such field.
#[derive(Debug, PartialEq)]
pub struct BadField<'a> {
    pub name: &'a str,
    pub of: Type,
}

#[derive(Debug, Default)]
pub struct Template<'a> {
    /// The text and the values that the template prints outside any block.
    pub pieces: Vec<Piece<'a>>,
    pub bad_fields: Vec<BadField<'a>>,
    pub has_empty_action: bool,
    /// The type of `.` in each block that is currently open.
    dots: Vec<Type>,
    variables: BTreeMap<&'a str, Type>,
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

impl<'a> Template<'a> {
    /// Returns `None` if the braces, quotes or blocks are unbalanced.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut template = Self { variables: BTreeMap::from([("$", ROOT)]), ..Self::default() };
        let mut at = 0;
        for action in go_template::actions(text) {
            let before = text.get(at..action.span.start)?;
            template.print(Piece::Text(if action.trims_before { before.trim_end() } else { before }));
            if !action.is_closed {
                return None;
            }
            if !action.is_comment {
                template.action(&tokens(text, &action))?;
            }
            let after = text.get(action.span.end..)?;
            at = text.len() - if action.trims_after { after.trim_start().len() } else { after.len() };
        }
        template.print(Piece::Text(text.get(at..)?));
        template.dots.is_empty().then_some(template)
    }

    fn print(&mut self, piece: Piece<'a>) {
        if self.dots.is_empty() && piece != Piece::Text("") {
            self.pieces.push(piece);
        }
    }

    fn dot(&self) -> Type {
        self.dots.last().copied().unwrap_or(ROOT)
    }

    fn action(&mut self, tokens: &[&'a str]) -> Option<()> {
        match tokens {
            [] => self.has_empty_action = true,
            ["end"] => drop(self.dots.pop()?),
            ["else"] => {
                self.dots.pop()?;
                self.dots.push(self.dot());
            }
            ["else", keyword, pipeline @ ..] => {
                self.dots.pop()?;
                self.open(keyword, pipeline);
            }
            [keyword @ ("if" | "with" | "range" | "define" | "block"), pipeline @ ..] => self.open(keyword, pipeline),
            [variable, ":=" | "=", pipeline @ ..] => {
                let value = self.type_of(pipeline);
                self.assign(variable, value);
            }
            pipeline => {
                let value = self.type_of(pipeline);
                self.print(Piece::Value(value));
            }
        }
        Some(())
    }

    fn open(&mut self, keyword: &str, tokens: &[&'a str]) {
        let (variables, pipeline) = match tokens.iter().position(|token| matches!(*token, ":=" | "=")) {
            Some(at) => (&tokens[..at], &tokens[at + 1..]),
            None => (&[][..], tokens),
        };
        let value = self.type_of(pipeline);
        let value = if keyword == "range" { element_of(value) } else { value };
        // In `range $index, $element := …`, only the last variable gets the element's type.
        for (position, variable) in variables.iter().enumerate() {
            self.assign(variable, if position + 1 == variables.len() { value } else { Type::Unknown });
        }
        let dot = match keyword {
            "if" => self.dot(),
            "with" | "range" => value,
            _ => {
                // Inside a named template, `$` is that template's own argument, whose type is unknown.
                self.assign("$", Type::Unknown);
                Type::Unknown
            }
        };
        self.print(Piece::Value(Type::Unknown));
        self.dots.push(dot);
    }

    /// Variable scopes are not tracked, so a variable that is assigned two different types gets an unknown type.
    fn assign(&mut self, variable: &'a str, value: Type) {
        let known = self.variables.entry(variable).or_insert(value);
        if *known != value {
            *known = Type::Unknown;
        }
    }

    fn type_of(&mut self, pipeline: &[&'a str]) -> Type {
        self.pipeline(&mut Vec::from(pipeline).into_iter().peekable(), 0)
    }

    /// Parses a pipeline up to its closing parenthesis or the end of the action, and returns its type.
    fn pipeline(&mut self, tokens: &mut Tokens<'a>, depth: usize) -> Type {
        let is_index = tokens.next_if_eq(&"index").is_some();
        let mut operands = Vec::new();
        while let Some(token) = tokens.next_if(|token| !token.starts_with(')')) {
            operands.push(match token {
                "(" if depth == MAX_DEPTH => {
                    tokens.for_each(drop);
                    Type::Unknown
                }
                "(" => {
                    let inner = self.pipeline(tokens, depth + 1);
                    self.follow(inner, tokens.next().unwrap_or_default().trim_start_matches(')'))
                }
                _ => self.operand(token),
            });
        }
        match operands[..] {
            [collection, _] if is_index => element_of(collection),
            [value] if !is_index => value,
            _ => Type::Unknown,
        }
    }

    fn operand(&mut self, token: &'a str) -> Type {
        let (start, fields) = token.split_at(token.find('.').unwrap_or(token.len()));
        let is_number = fields.trim_start_matches('.').starts_with(|first: char| first.is_ascii_digit());
        match self.variables.get(start) {
            Some(variable) => self.follow(*variable, fields),
            None if start.is_empty() && !is_number => self.follow(self.dot(), fields),
            None => Type::Unknown,
        }
    }

    /// The type at the end of a chain such as `.PodMeta.Name`.
    fn follow(&mut self, start: Type, fields: &'a str) -> Type {
        fields.split('.').filter(|name| !name.is_empty()).fold(start, |of, name| {
            let found = match of {
                Type::Struct(known) => known.members().find(|(member, _)| *member == name).map(|(_, kind)| kind),
                Type::Map => Some(Type::Text),
                Type::Unknown => Some(Type::Unknown),
                Type::List(_) | Type::Word | Type::Text => None,
            };
            found.unwrap_or_else(|| {
                self.bad_fields.push(BadField { name, of });
                Type::Unknown
            })
        })
    }
}

fn element_of(collection: Type) -> Type {
    match collection {
        Type::List(element) => *element,
        Type::Map => Type::Text,
        _ => Type::Unknown,
    }
}

/// The action's tokens without its commas. A `)` keeps the fields that follow it, as in `).Name`.
fn tokens<'a>(text: &'a str, action: &Action) -> Vec<&'a str> {
    let word = |span: &Range<usize>| text.get(span.clone()).unwrap_or_default();
    let mut spans: Vec<Range<usize>> = Vec::new();
    for span in action.tokens.iter().filter(|span| word(span) != ",") {
        match spans.last_mut() {
            Some(last) if word(last) == ")" && last.end == span.start && word(span).starts_with('.') => {
                last.end = span.end;
            }
            _ => spans.push(span.clone()),
        }
    }
    spans.iter().map(word).collect()
}
