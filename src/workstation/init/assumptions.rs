//! What is left of an expression once some of its parts are known to be true or to be empty.

use std::collections::BTreeMap;

use super::edit::{self, Edit, as_argument};
use crate::{
    failure::joined,
    workstation::template::{ChartSource, Expression, Form, Guard, Keyword, Role, Scope, TemplateFile},
};

#[derive(Clone, Default)]
pub struct Assumptions {
    /// The result of each call, by its file and the place where the call ends.
    pub calls: BTreeMap<(usize, usize), bool>,
    /// The result of each variable, by its file and the place where its declaration starts.
    pub variables: BTreeMap<(usize, usize), bool>,
    pub definitions: BTreeMap<Scope, bool>,
    /// The end of a word, such as `.Values.certgen.enabled`, with its result.
    pub value: Option<(String, bool)>,
}

#[derive(Clone, PartialEq)]
pub enum Residual {
    Known(bool),
    Text(String),
}

impl Assumptions {
    pub fn residual(&self, source: &ChartSource, scope: Scope, expression: &Expression) -> Residual {
        let file = &source.files[scope.file];
        if let Some(known) = self.of_whole(source, scope, expression) {
            return Residual::Known(known);
        }
        let (function, arguments) = match &expression.form {
            Form::Fields(inner, _) => ("", std::slice::from_ref(&**inner)),
            _ => expression.call(),
        };
        let residuals: Vec<_> = arguments.iter().map(|argument| self.residual(source, scope, argument)).collect();
        let has = |known| residuals.contains(&Residual::Known(known));
        let unknown = || {
            let texts = arguments.iter().zip(&residuals);
            texts.filter_map(
                |(argument, residual)| if let Residual::Text(text) = residual { Some((argument, text)) } else { None },
            )
        };
        if !has(true) && !has(false) {
            let edits: Vec<_> = unknown().map(|(argument, text)| Edit::new(argument.span.clone(), text)).collect();
            return Residual::Text(edit::apply(file, expression.span.clone(), &edits));
        }
        // This result of one term settles the whole.
        let decisive = match function {
            "and" => false,
            "or" | "coalesce" | "default" => true,
            "not" | "empty" => return Residual::Known(has(false)),
            _ => return Residual::Known(has(true)),
        };
        match &unknown().collect::<Vec<_>>()[..] {
            _ if has(decisive) => Residual::Known(decisive),
            [] => Residual::Known(!decisive),
            [(_, only)] => Residual::Text((*only).clone()),
            terms => {
                Residual::Text(format!("{function} {}", joined(terms.iter().map(|(_, text)| as_argument(text)), " ")))
            }
        }
    }

    fn of_whole(&self, source: &ChartSource, scope: Scope, expression: &Expression) -> Option<bool> {
        let of_value = || {
            self.value
                .as_ref()
                .filter(|(end, _)| expression.word().is_some_and(|word| word.ends_with(end)))
                .map(|(_, known)| known)
        };
        let of_call = || match expression.form {
            Form::Call { .. } => self.calls.get(&(scope.file, expression.span.end)),
            _ => None,
        };
        let of_variable = || {
            let declaration = source.files[scope.file].declaration_of(expression.variable()?, expression.span.start)?;
            self.variables.get(&(scope.file, declaration.span.start))
        };
        let of_definition = || self.definitions.get(&source.definition(expression.included()?.0)?);
        of_call().or_else(of_variable).or_else(of_definition).or_else(of_value).copied()
    }

    /// The clause of an action that opens a branch for the guard, such as `if not $a`.
    pub fn header(&self, source: &ChartSource, file: usize, guard: Guard) -> Residual {
        let template: &TemplateFile = &source.files[file];
        let action = &template.actions[guard.action];
        let Some(expression) = &action.expression else { return Residual::Known(true) };
        let scope = Scope { file, definition: action.definition };
        match (self.residual(source, scope, expression), action.role) {
            (Residual::Known(known), _) => Residual::Known(known != guard.is_negated),
            (Residual::Text(text), _) if guard.is_negated => Residual::Text(format!("if {}", negation(&text))),
            (Residual::Text(text), Role::Open(keyword) | Role::Else(Some(keyword))) => {
                let variables = template.slice(&(action.clause.start..expression.outer.start));
                let text = if keyword == Keyword::If && expression.outer != expression.span && variables.is_empty() {
                    text
                } else {
                    format!("{variables}{text}")
                };
                Residual::Text(format!("{keyword} {text}"))
            }
            _ => Residual::Known(true),
        }
    }

    /// The headers of the branches that lead to this place, or `None` if the place is never reached.
    pub fn headers(&self, source: &ChartSource, file: usize, at: usize) -> Option<Vec<String>> {
        let mut headers = Vec::new();
        for guard in source.files[file].guards_at(at) {
            match self.header(source, file, guard) {
                Residual::Known(true) => {}
                Residual::Known(false) => return None,
                Residual::Text(header) => headers.push(header),
            }
        }
        Some(headers)
    }

    /// One expression for the conditions that lead to the inner place, and not yet to the outer one.
    pub fn condition_between(&self, source: &ChartSource, file: usize, outer: usize, inner: usize) -> Option<String> {
        let known = self.headers(source, file, outer)?;
        let headers = self.headers(source, file, inner)?;
        let terms: Vec<_> = headers
            .iter()
            .filter(|header| !known.contains(header))
            .filter_map(|header| Some(header.split_once(' ')?.1))
            .collect();
        match terms[..] {
            [] => None,
            [only] => Some(only.into()),
            _ => Some(format!("and {}", joined(terms.into_iter().map(as_argument), " "))),
        }
    }
}

pub fn negation(expression: &str) -> String {
    let parsed = Expression::of(expression);
    match parsed.as_ref().map(Expression::call) {
        Some(("not", [inner])) => expression.get(inner.span.clone()).unwrap_or_default().into(),
        _ => format!("not {}", as_argument(expression)),
    }
}
