//! Follows a template through its branches and definitions, and notes each value that it mentions.

use std::{collections::BTreeMap, ops::Range};

use serde_json::Value;

use super::{
    expression::{Expression, Form},
    file::{Action, Keyword, Role},
    solver::{Frame, Subject, constant},
    source::{ChartSource, Scope},
};
use crate::workstation::helm::{Assignments, ValueKeys};

/// How often one template's reading enters the same definition, with other arguments or conditions each time.
const MOST_VISITS: usize = 4;
const COMPARISONS: [&str; 10] = ["eq", "ne", "gt", "ge", "lt", "le", "has", "contains", "hasPrefix", "hasSuffix"];

#[derive(Default)]
pub struct Reading {
    pub mentions: Vec<Mention>,
    /// Each branch's file and content, with the values that must be set to reach it. An inner one follows its outer ones.
    branches: Vec<(usize, Range<usize>, Assignments)>,
}

#[derive(Clone)]
pub struct Mention {
    pub keys: ValueKeys,
    pub usage: Usage,
    /// The file and the byte at which it is written. The condition of a dependency has none.
    pub place: Option<(usize, usize)>,
    /// The values that must be set to reach the mention.
    pub context: Assignments,
    /// The literals that the value is compared with.
    pub literals: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// It is in a condition, or is only given another name.
    Tested,
    Used,
}

impl Mention {
    /// Whether this mentions the value, a part of it, or a map that contains it and is used as a whole.
    pub fn may_read(&self, keys: &ValueKeys) -> bool {
        self.keys.is_within(keys) || self.usage == Usage::Used && keys.is_within(&self.keys) && !self.keys.0.is_empty()
    }
}

impl Reading {
    pub fn of(source: &ChartSource, file: usize) -> Self {
        let subchart = source.subchart_of(file);
        let is_off = |keys: &&ValueKeys| *keys.find(&source.values) == false;
        let context: Assignments =
            subchart.conditions.iter().filter(is_off).map(|keys| (keys.clone(), true.into())).collect();
        let mut reader = Reader { reading: Self::default(), visits: BTreeMap::new() };
        let frame = Frame {
            source,
            chart: subchart.keys.clone(),
            dot: Subject::Unknown,
            variables: BTreeMap::new(),
            context,
            depth: 0,
        };
        for keys in &subchart.conditions {
            reader.mention(&frame, None, keys.clone(), Usage::Tested, &[]);
        }
        reader.visit(Scope::top(file), Frame { depth: 0, ..frame.called_with(Subject::Chart(subchart.keys.clone())) });
        reader.reading
    }

    /// The values that must be set to reach a place in the template, or in a definition that the template uses.
    pub fn context_at(&self, file: usize, at: usize) -> Assignments {
        let around = self.branches.iter().filter(|(own, content, _)| *own == file && content.contains(&at));
        around
            .min_by_key(|(_, content, context)| (content.len(), context.len()))
            .map(|(.., context)| context.clone())
            .unwrap_or_default()
    }

    /// The content of each branch of this file that the reading has met, and the values that must be set to reach it.
    pub fn branches_in(&self, file: usize) -> impl Iterator<Item = (&Range<usize>, &Assignments)> {
        self.branches.iter().filter(move |(own, ..)| *own == file).map(|(_, content, context)| (content, context))
    }
}

struct Reader {
    reading: Reading,
    visits: BTreeMap<Scope, Vec<(Subject, Assignments)>>,
}

impl Reader {
    fn visit(&mut self, scope: Scope, mut frame: Frame) {
        let visits = self.visits.entry(scope).or_default();
        let visit = (frame.dot.clone(), frame.context.clone());
        if visits.len() == MOST_VISITS || visits.contains(&visit) {
            return;
        }
        visits.push(visit);
        self.reading.branches.push((scope.file, frame.source.span_of(scope), frame.context.clone()));

        // For each open block: the frame after it, the frame for its next branch, and its open branch's index in `branches`.
        let mut open = Vec::<(Frame, Frame, usize)>::new();
        for action in frame.source.actions(scope) {
            if let (Role::Else(_) | Role::End, Some((.., branch))) = (action.role, open.last()) {
                self.reading.branches[*branch].1.end = action.span.start;
            }
            let start = action.span.end;
            match action.role {
                Role::Comment | Role::Open(Keyword::Define) => {}
                Role::Output | Role::Declare | Role::Assign => {
                    if let Some((.., branch)) = open.last() {
                        let required = required_values(&frame, action);
                        self.reading.branches[*branch].2.extend(required.clone());
                        frame.context.extend(required);
                    }
                    self.read_statement(scope, action, &mut frame);
                }
                Role::End => frame = open.pop().map_or(frame, |(after, ..)| after),
                Role::Open(_) | Role::Else(_) => {
                    let continued = if matches!(action.role, Role::Else(_)) { open.pop() } else { None };
                    let (after, mut next) = continued.map_or((frame.clone(), frame), |(after, next, _)| (after, next));
                    frame = self.enter_branch(scope, action, &mut next);
                    open.push((after, next, self.reading.branches.len()));
                    self.reading.branches.push((scope.file, start..start, frame.context.clone()));
                }
            }
        }
    }

    fn read_statement(&mut self, scope: Scope, action: &Action, frame: &mut Frame) {
        let Some(expression) = &action.expression else { return };
        let is_alias = action.role != Role::Output && expression.word().is_some();
        self.read(scope, frame, expression, if is_alias { Usage::Tested } else { Usage::Used }, &[]);
        if let [name] = &action.variables[..] {
            frame.variables.insert(name.clone(), frame.binding(expression));
        }
    }

    /// Returns the frame inside the branch, and changes `outer` into the frame for the block's later branches.
    fn enter_branch<'a>(&mut self, scope: Scope, action: &Action, outer: &mut Frame<'a>) -> Frame<'a> {
        let mut inner = outer.clone();
        let Some(condition) = &action.expression else { return inner };
        let keyword = match action.role {
            Role::Open(keyword) | Role::Else(Some(keyword)) => keyword,
            _ => Keyword::If,
        };
        inner.context.extend(outer.solve(condition, true).unwrap_or_default());
        // Each value is varied on its own, and also while the condition's other values make it hold.
        for frame in [&*outer, &inner] {
            self.read(
                scope,
                frame,
                condition,
                if keyword == Keyword::Range { Usage::Used } else { Usage::Tested },
                &[],
            );
        }
        let subject = if keyword == Keyword::Range { Subject::Unknown } else { outer.subject(condition) };
        inner.variables.extend(action.variables.iter().map(|name| (name.clone(), subject.clone())));
        if keyword != Keyword::If {
            inner.dot = subject;
        }
        outer.context.extend(outer.solve(condition, false).unwrap_or_default());
        inner
    }

    fn read(&mut self, scope: Scope, frame: &Frame, expression: &Expression, usage: Usage, literals: &[Value]) {
        let (function, arguments) = expression.call();
        let subject = frame.subject(expression);
        let is_path = !matches!(expression.form, Form::Call { .. }) || ["index", "get", "dig"].contains(&function);
        if let (Subject::Value(keys), true) = (subject, is_path) {
            return self.mention(frame, Some((scope.file, expression.span.start)), keys, usage, literals);
        } else if let Some(text) = expression.literal() {
            return self.read_literal((scope.file, expression.span.start), frame, text);
        } else if let Form::Fields(inner, _) = &expression.form {
            return self.read(scope, frame, inner, usage, literals);
        }
        let mut arguments = arguments;
        if let Some((name, argument)) = expression.included() {
            arguments = &arguments[1..];
            if let Some(definition) = frame.source.definition(name) {
                let inner = frame.called_with(argument.map_or(Subject::Unknown, |argument| frame.subject(argument)));
                self.visit(definition, Frame { depth: 0, ..inner });
            }
        }
        let compared: Vec<_> = if COMPARISONS.contains(&function) {
            expression.parts().into_iter().filter_map(constant).collect()
        } else {
            literals.into()
        };
        for argument in arguments {
            self.read(scope, frame, argument, usage, &compared);
        }
    }

    /// A text may name a template, a file for `tpl`, or a value as Bitnami's library does with `"auth.password"`.
    fn read_literal(&mut self, place @ (file, _): (usize, usize), frame: &Frame, text: &str) {
        let keys = ValueKeys([&frame.chart.0[..], &ValueKeys::parse(text).0].concat());
        if let Some(named) = frame.source.named_by(file, text) {
            let chart = &frame.source.subchart_of(named.file).keys;
            let chart = if named.definition.is_some() || chart.0.is_empty() { &frame.chart } else { chart };
            self.visit(named, Frame { depth: 0, ..frame.called_with(Subject::Chart(chart.clone())) });
        } else if let Some(evaluated) = frame.source.evaluated_by(file, text) {
            let words = evaluated.actions.iter().flat_map(Action::parts).filter_map(Expression::word);
            for path in words.filter_map(|word| word.trim_start_matches('$').strip_prefix(".Values.")) {
                let keys = ValueKeys([&frame.chart.0[..], &ValueKeys::parse(path).0].concat());
                self.mention(frame, Some(place), keys, Usage::Used, &[]);
            }
        } else if text.contains('.') && !keys.find(&frame.source.values).is_null() {
            self.mention(frame, Some(place), keys, Usage::Used, &[]);
        }
    }

    fn mention(
        &mut self,
        frame: &Frame,
        place: Option<(usize, usize)>,
        keys: ValueKeys,
        usage: Usage,
        literals: &[Value],
    ) {
        self.reading.mentions.push(Mention {
            keys,
            usage,
            place,
            context: frame.context.clone(),
            literals: literals.into(),
        });
    }
}

/// The values to set so that no `required` in the action fails.
fn required_values(frame: &Frame, action: &Action) -> Assignments {
    let needed =
        |part: &Expression| if let ("required", [_, value]) = part.call() { frame.solve(value, true) } else { None };
    action.parts().into_iter().filter_map(needed).flatten().collect()
}
