//! Works out which value an expression stands for, and which values would make a condition hold.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    expression::{Expression, Form},
    file::Role,
    samples::{USERS_TEXT, emptied, is_truthy, samples},
    source::{ChartSource, Scope},
};
use crate::workstation::helm::{Assignments, ValueKeys};

/// How many definitions deep a condition is followed.
const DEEPEST: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// The context of the chart whose values have these keys.
    Chart(ValueKeys),
    Subcharts(ValueKeys),
    Value(ValueKeys),
    /// The result of a test, with the values that would make it true and those that would make it false.
    Test([Option<Assignments>; 2]),
    Unknown,
}

/// What is known at one place in a template.
#[derive(Clone)]
pub struct Frame<'a> {
    pub source: &'a ChartSource,
    /// The keys of the values of the chart that is being rendered.
    pub chart: ValueKeys,
    pub dot: Subject,
    pub variables: BTreeMap<String, Subject>,
    /// The values that must be set for this place to be reached.
    pub context: Assignments,
    pub depth: usize,
}

impl Frame<'_> {
    /// The frame at the start of a definition that gets this argument.
    pub fn called_with(&self, argument: Subject) -> Self {
        let variables = [("$".into(), argument.clone())].into();
        let chart = if let Subject::Chart(keys) = &argument { keys } else { &self.chart };
        Self { chart: chart.clone(), dot: argument, variables, depth: self.depth + 1, ..self.clone() }
    }

    pub fn current(&self, keys: &ValueKeys) -> &Value {
        self.context.get(keys).unwrap_or(keys.find(&self.source.values))
    }

    pub fn subject(&self, expression: &Expression) -> Subject {
        let along = |start: Subject, fields: &str| {
            fields.split('.').filter(|field| !field.is_empty()).fold(start, |subject, field| self.field(subject, field))
        };
        let keyed = |map: &Expression, keys: &[Expression]| {
            keys.iter().try_fold(self.subject(map), |subject, key| Some(self.field(subject, key.literal()?)))
        };
        match (&expression.form, expression.call()) {
            (Form::Word(word), _) if word.starts_with('.') => along(self.dot.clone(), word),
            (Form::Word(word), _) if word.starts_with('$') => {
                let (name, fields) = word.split_once('.').unwrap_or((word, ""));
                along(self.variables.get(name).cloned().unwrap_or(Subject::Unknown), fields)
            }
            (Form::Fields(inner, fields), _) => along(self.subject(inner), fields),
            (_, ("index" | "get", [map, keys @ ..]) | ("dig", [keys @ .., _, map])) => {
                keyed(map, keys).unwrap_or(Subject::Unknown)
            }
            (_, ("coalesce" | "merge" | "mergeOverwrite" | "mustMerge" | "mustMergeOverwrite", arguments)) => arguments
                .iter()
                .map(|argument| self.subject(argument))
                .find(|subject| *subject != Subject::Unknown)
                .unwrap_or(Subject::Unknown),
            (
                _,
                ("default" | "required" | "int" | "int64" | "float64" | "toString" | "deepCopy" | "lower", [.., last]),
            ) => self.subject(last),
            _ => Subject::Unknown,
        }
    }

    fn field(&self, subject: Subject, field: &str) -> Subject {
        match (subject, field) {
            (Subject::Chart(keys), "Values") | (Subject::Value(keys), "AsMap") => Subject::Value(keys),
            (Subject::Chart(keys), "Subcharts") => Subject::Subcharts(keys),
            (Subject::Subcharts(keys), _) => Subject::Chart(keys.join(field)),
            // A definition often gets the chart's context inside a dict.
            (Subject::Unknown, "Values") => Subject::Value(self.chart.clone()),
            (Subject::Value(keys), "global") if keys == self.chart => Subject::Value(ValueKeys::parse(field)),
            (Subject::Value(keys), _) => Subject::Value(keys.join(field)),
            _ => Subject::Unknown,
        }
    }

    /// What a variable stands for once it has been given this expression.
    pub fn binding(&self, expression: &Expression) -> Subject {
        match expression.call().0 {
            "and" | "or" | "not" | "eq" | "ne" | "empty" => {
                Subject::Test([true, false].map(|wanted| self.solve(expression, wanted)))
            }
            _ => self.subject(expression),
        }
    }

    /// The values to set so that the condition has the wanted result. They are none if it has that result already.
    pub fn solve(&self, condition: &Expression, wanted: bool) -> Option<Assignments> {
        match condition.call() {
            ("not" | "empty", [inner]) => self.solve(inner, !wanted),
            ("and", terms) if wanted => self.solve_all(terms, wanted),
            ("or" | "coalesce", terms) if !wanted => self.solve_all(terms, wanted),
            ("and" | "or" | "coalesce", terms) => {
                terms.iter().rev().filter_map(|term| self.solve(term, wanted)).min_by_key(Assignments::len)
            }
            ("eq", [one, other, ..]) => self.solve_equality(one, other, wanted),
            ("ne", [one, other]) => self.solve_equality(one, other, !wanted),
            (test @ ("gt" | "ge" | "lt" | "le"), [value, bound]) => self.solve_order(test, value, bound, wanted),
            ("len", [inner]) => self.solve(inner, wanted),
            // A chart tests a host's name with a pattern to see whether that is an address.
            ("regexMatch", [pattern, tested]) if wanted && pattern.literal()?.contains("[0-9]") => {
                match self.subject(tested) {
                    Subject::Value(keys) => Some([(keys, "10.0.0.1".into())].into()),
                    _ => None,
                }
            }
            ("hasKey", [map, key]) => self.solve_subject(self.field(self.subject(map), key.literal()?), wanted),
            _ if let Some((name, argument)) = condition.included() => {
                self.solve_output(self.source.definition(name)?, argument, wanted)
            }
            _ => self.solve_subject(self.subject(condition), wanted),
        }
    }

    fn solve_subject(&self, subject: Subject, wanted: bool) -> Option<Assignments> {
        let keys = match subject {
            Subject::Value(keys) if !keys.0.is_empty() => keys,
            Subject::Test([when_true, when_false]) => return if wanted { when_true } else { when_false },
            _ => return None,
        };
        let current = self.current(&keys);
        let value = match (is_truthy(current), wanted) {
            (true, false) => emptied(current),
            (false, true) => samples(&keys, current).into_iter().next()?,
            _ => return Some(Assignments::new()),
        };
        Some([(keys, value)].into())
    }

    fn solve_all(&self, terms: &[Expression], wanted: bool) -> Option<Assignments> {
        let solutions = terms.iter().filter_map(|term| self.solve(term, wanted));
        solutions.reduce(|all, more| all.into_iter().chain(more).collect())
    }

    fn solve_equality(&self, one: &Expression, other: &Expression, wanted: bool) -> Option<Assignments> {
        let (literal, tested) =
            constant(other).map(|literal| (literal, one)).or(constant(one).map(|literal| (literal, other)))?;
        let Subject::Value(keys) = self.subject(tested) else {
            return self.solve(tested, wanted == (is_truthy(&literal) && literal != "false"));
        };
        let current = self.current(&keys);
        let value = match (*current == literal || literal.as_str() == Some(&current.to_string()), wanted) {
            (false, true) => match literal.as_str() {
                Some(text) if current.is_boolean() => (text == "true").into(),
                _ => literal.clone(),
            },
            (true, false) => samples(&keys, current).into_iter().next().unwrap_or(USERS_TEXT.into()),
            _ => return Some(Assignments::new()),
        };
        Some([(keys, value)].into())
    }

    fn solve_order(&self, test: &str, value: &Expression, bound: &Expression, wanted: bool) -> Option<Assignments> {
        let bound = constant(bound)?.as_i64()?;
        let is_above = wanted == test.starts_with('g');
        let Subject::Value(keys) = self.subject(value) else { return self.solve(value, is_above) };
        let holds = |number: &i64| {
            wanted
                == match test {
                    "gt" => *number > bound,
                    "ge" => *number >= bound,
                    "lt" => *number < bound,
                    _ => *number <= bound,
                }
        };
        if self.current(&keys).as_i64().as_ref().is_some_and(holds) {
            return Some(Assignments::new());
        }
        let number = [bound, bound.saturating_add(1), bound.saturating_sub(1)].into_iter().find(holds)?;
        Some([(keys, number.into())].into())
    }

    /// A definition that is used as a condition prints something only if its first `if` holds.
    fn solve_output(&self, scope: Scope, argument: Option<&Expression>, wanted: bool) -> Option<Assignments> {
        if self.depth >= DEEPEST {
            return None;
        }
        let inner = self.called_with(argument.map_or(Subject::Unknown, |argument| self.subject(argument)));
        let first =
            self.source.actions(scope).skip(1).find(|action| matches!(action.role, Role::Open(_) | Role::Output))?;
        inner.solve(first.expression.as_ref()?, wanted)
    }
}

/// The value of a literal.
pub fn constant(expression: &Expression) -> Option<Value> {
    let unquoted = || serde_json::from_str::<Value>(expression.word()?).ok();
    expression.literal().map(Value::from).or_else(unquoted)
}
