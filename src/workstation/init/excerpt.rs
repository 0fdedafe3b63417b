//! Writes lines of the plan's template under the conditions, and with the variables, that they have in the chart's own.

use std::{collections::BTreeSet, ops::Range};

use super::{
    assumptions::{Assumptions, Residual},
    edit::{self, Edit, as_argument},
    tracing_copy::Place,
};
use crate::{
    failure::joined,
    input::go_template,
    workstation::template::{Action, ChartSource, Expression, Field, Layout, Role, Scope},
};

/// This gives `$` the context of a dependency.
const REBINDING: &str = "$ := .";

pub struct Excerpt<'a> {
    source: &'a ChartSource,
    assumptions: &'a Assumptions,
    lines: Vec<Line>,
    /// The open branches. The first stands for the text outside any.
    levels: Vec<Level>,
    /// How many of those stay open until the end.
    held: usize,
    /// The conditions that are left out, because it does no harm if the lines are there without them.
    assumed: Vec<String>,
}

#[derive(PartialEq)]
enum Line {
    Text(String),
    /// The clause of an action that opens a branch.
    Open(String),
    Statement(String),
    End,
}

#[derive(Default)]
struct Level {
    header: String,
    /// The statements that have been copied here.
    statements: BTreeSet<Place>,
}

impl<'a> Excerpt<'a> {
    pub fn new(source: &'a ChartSource, assumptions: &'a Assumptions) -> Self {
        Self { source, assumptions, lines: Vec::new(), levels: vec![Level::default()], held: 1, assumed: Vec::new() }
    }

    /// Has all further lines rendered in the context of the chart that has this file.
    pub fn enter_chart_of(&mut self, file: usize) {
        let keys = &self.source.subchart_of(file).keys.0;
        for name in keys {
            let is_a_field = name.chars().all(|c| c.is_ascii_alphanumeric());
            self.hold_header(if is_a_field {
                format!("with .Subcharts.{name}")
            } else {
                format!("with index .Subcharts {name:?}")
            });
        }
        if !keys.is_empty() {
            self.lines.push(Line::Statement(REBINDING.into()));
        }
    }

    pub fn hold_header(&mut self, header: String) {
        self.open(&[header]);
        self.held = self.levels.len();
    }

    /// Puts all further lines under the conditions of this place. `uses` is text whose variables must be declared by then.
    pub fn hold(&mut self, place: Place, uses: &str) {
        self.reach(place, uses);
        self.held = self.levels.len();
    }

    pub fn assume(&mut self, place: Place) {
        let headers = self.assumptions.headers(self.source, place.file, place.at).unwrap_or_default();
        self.assumed.extend(headers.into_iter().filter(|header| header.starts_with("if ")));
    }

    pub fn line(&mut self, text: impl Into<String>) {
        self.open(&[]);
        self.lines.push(Line::Text(text.into()));
    }

    /// Adds a line under the conditions of this place, and under a further one if that is given.
    pub fn line_at(&mut self, place: Place, condition: Option<&str>, text: &str) {
        if self.reach(place, &format!("{text} {{{{ {} }}}}", condition.unwrap_or_default())) {
            self.lines.extend(condition.map(|condition| Line::Open(format!("if {condition}"))));
            self.lines.push(Line::Text(text.into()));
            self.lines.extend(condition.map(|_| Line::End));
        }
    }

    /// Copies a field to another indentation, without those of its own fields that `omitted` names.
    pub fn copy(&mut self, file: usize, field: &Field, indentation: usize, omitted: impl Fn(&str) -> bool) {
        let template = &self.source.files[file];
        let layout = Layout::of(template);
        let column = layout.column(field.span.start);
        let children = layout.children(field).into_iter().filter(|child| omitted(&child.key));
        let mut edits: Vec<_> = children.map(|child| Edit::field_removal(template, &child)).collect();
        let end = edits.iter().map(|edit| edit.span.end).fold(field.span.end, usize::max);
        for part in template.actions_in(&field.span).iter().flat_map(Action::parts) {
            if let ("indent" | "nindent", [width, _]) = part.call()
                && let Some(number) = width.word().and_then(|word| word.parse::<usize>().ok())
            {
                edits.push(Edit::new(width.span.clone(), (number + indentation).saturating_sub(column).to_string()));
            }
        }
        let text = edit::apply(template, field.span.start..end, &edits);
        let shifted = text.trim_end().lines().enumerate().map(|(index, line)| {
            let own = line.len() - line.trim_start_matches(' ').len();
            let width = match index {
                0 => indentation,
                _ if field.is_flow => indentation + 2,
                // What an action prints at the start of a line has an indentation of its own.
                _ if own == 0 => 0,
                _ => (own + indentation).saturating_sub(column),
            };
            format!("{:width$}{}", "", line.trim_start_matches(' '))
        });
        self.line_at(Place { file, at: field.span.start }, None, &shifted.collect::<Vec<_>>().join("\n"));
    }

    pub fn finish(mut self) -> String {
        self.held = 1;
        self.open(&[]);
        let has_root = |line: &Line| {
            let text = match line {
                Line::Text(text) => text.clone(),
                Line::Open(clause) | Line::Statement(clause) if clause != REBINDING => format!("{{{{ {clause} }}}}"),
                _ => String::new(),
            };
            let mut words =
                go_template::actions(&text).flat_map(|action| action.tokens).filter_map(|token| text.get(token));
            words.any(|word| word == "$" || word.starts_with("$."))
        };
        if !self.lines.iter().any(has_root) {
            self.lines.retain(|line| *line != Line::Statement(REBINDING.into()));
        }
        if !self.lines.iter().any(|line| matches!(line, Line::Text(_))) {
            return String::new();
        }

        // An action has the indentation of the next line of text, and an `end` that of the action which it closes.
        let mut open = Vec::new();
        let mut text = String::new();
        for (index, line) in self.lines.iter().enumerate() {
            let next =
                self.lines[index..].iter().find_map(|line| if let Line::Text(text) = line { Some(text) } else { None });
            let next = next.map_or(0, |text| text.len() - text.trim_start_matches(' ').len());
            let action = |width: usize, clause: &str| format!("{:width$}{{{{- {clause} }}}}\n", "");
            let written = match line {
                Line::Text(own) => format!("{own}\n"),
                Line::Statement(clause) => action(next, clause),
                Line::Open(clause) => {
                    open.push(next);
                    action(next, clause)
                }
                Line::End => action(open.pop().unwrap_or_default(), "end"),
            };
            text += &written;
        }
        text
    }

    /// Opens the branches that lead to the place, and declares the variables of `text` on the way. This fails if the place
    /// is never reached.
    fn reach(&mut self, place: Place, text: &str) -> bool {
        let Some(headers) = self.assumptions.headers(self.source, place.file, place.at) else { return false };
        let template = &self.source.files[place.file];
        for statement in self.statements_for(
            place,
            [text.into()].into_iter().chain(headers.iter().map(|own| format!("{{{{ {own} }}}}"))),
        ) {
            let own = Place { file: place.file, at: statement.span.start };
            let is_copied = self.levels.iter().any(|level| level.statements.contains(&own));
            if is_copied {
                continue;
            }
            let Some(headers) = self.assumptions.headers(self.source, own.file, own.at) else { continue };
            self.open(&headers);
            self.lines.push(Line::Statement(template.slice(&statement.clause).into()));
            let level = if statement.role == Role::Declare && statement.variables != ["$_"] {
                self.levels.len()
            } else {
                self.held
            };
            self.levels[level - 1].statements.insert(own);
        }
        self.open(&headers);
        true
    }

    /// The statements before the place that give the variables in these texts their values.
    fn statements_for(&self, place: Place, texts: impl Iterator<Item = String>) -> Vec<&'a Action> {
        let template = &self.source.files[place.file];
        let scope = Scope { file: place.file, definition: template.definition_at(place.at) };
        let mut needed: BTreeSet<_> = texts.flat_map(|text| variables_in(&text)).collect();
        let guards = template.guards_at(place.at);
        let mut statements = Vec::new();
        for action in
            template.actions_in(&(0..place.at)).iter().rev().filter(|action| action.definition == scope.definition)
        {
            let (Role::Declare | Role::Assign, Some(expression)) = (action.role, &action.expression) else { continue };
            let changed = match expression.call() {
                ("set" | "unset" | "merge" | "mergeOverwrite", [map, ..]) if action.variables == ["$_"] => {
                    map.variable()
                }
                _ => action.variables.first().map(String::as_str),
            };
            let is_known = matches!(self.assumptions.residual(self.source, scope, expression), Residual::Known(_));
            let Some(variable) = changed.filter(|variable| needed.contains(*variable) && !is_known) else { continue };
            let own_guards = template.guards_at(action.span.start);
            if action.role == Role::Declare && action.variables != ["$_"] && guards.starts_with(&own_guards) {
                needed.remove(variable);
            }
            let conditions = own_guards.iter().filter_map(|guard| template.actions[guard.action].expression.as_ref());
            needed.extend(conditions.chain([expression]).flat_map(Expression::variables).map(String::from));
            statements.insert(0, action);
        }
        statements
    }

    fn open(&mut self, headers: &[String]) {
        let is_new = |header: &&String| self.levels[..self.held].iter().all(|level| level.header != **header);
        // A term that is known to hold is left out, for as long as the dot stays the same.
        let held = self.levels[..self.held]
            .iter()
            .rev()
            .map(|level| &level.header)
            .take_while(|header| header.starts_with("if "));
        let mut known: Vec<_> = held.chain(&self.assumed).flat_map(|header| terms(header)).collect();
        let mut wanted = Vec::new();
        for header in headers.iter().filter(|header| !self.assumed.contains(header)).filter(is_new) {
            let all = terms(header);
            let unknown: Vec<_> = all.iter().copied().filter(|term| !known.contains(term)).collect();
            match unknown[..] {
                _ if all.is_empty() => {
                    known.clear();
                    wanted.push(header.clone());
                }
                _ if unknown == all => wanted.push(header.clone()),
                [] => {}
                [only] => wanted.push(format!("if {only}")),
                _ => wanted.push(format!("if and {}", joined(unknown.iter().map(|term| as_argument(term)), " "))),
            }
            known.extend(all);
        }
        let shared =
            self.levels[self.held..].iter().zip(&wanted).take_while(|(level, header)| level.header == **header).count();
        while self.levels.len() > self.held + shared {
            self.levels.pop();
            self.lines.push(Line::End);
        }
        for header in wanted.into_iter().skip(shared) {
            self.lines.push(Line::Open(header.clone()));
            self.levels.push(Level { header, statements: BTreeSet::new() });
        }
    }
}

/// The conditions that must all hold under the header of an `if`. Any other header has none.
fn terms(header: &str) -> Vec<&str> {
    let Some(condition) = header.strip_prefix("if ").filter(|condition| !condition.contains(":=")) else {
        return Vec::new();
    };
    let Some(parsed) = Expression::of(condition) else { return vec![condition] };
    let mut due = vec![&parsed];
    let mut terms = Vec::new();
    while let Some(expression) = due.pop() {
        match expression.call() {
            ("and", inner) => due.extend(inner.iter().rev()),
            _ => terms.extend(condition.get(expression.span.clone())),
        }
    }
    terms
}

fn variables_in(text: &str) -> Vec<String> {
    let words =
        go_template::actions(text).flat_map(|action| action.tokens).filter_map(|token: Range<usize>| text.get(token));
    words
        .filter_map(|word| word.split('.').next())
        .filter(|name| name.len() > 1 && name.starts_with('$'))
        .map(Into::into)
        .collect()
}
