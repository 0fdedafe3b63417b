//! Deletes the code that generates certificates, or keeps them by `lookup`, and all that has no purpose without it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::{
    assumptions::{Assumptions, Residual, negation},
    edit::{self, Edit},
};
use crate::workstation::template::{
    Action, Block, ChartSource, Expression, Field, Guard, Keyword, Layout, Role, Scope, TemplateFile,
};

/// Follows the assumed results of some calls through the variables and the definitions of these scopes.
pub fn follow(source: &ChartSource, scopes: &BTreeSet<Scope>, calls: BTreeMap<(usize, usize), bool>) -> Assumptions {
    let mut assumptions = Assumptions { calls, ..Assumptions::default() };
    loop {
        let count = assumptions.variables.len() + assumptions.definitions.len();
        for scope in scopes.iter().copied() {
            for action in source.actions(scope).filter(|action| action.role == Role::Declare) {
                if let Some(known) = result_of_declaration(source, &assumptions, scope, action) {
                    assumptions.variables.insert((scope.file, action.span.start), known);
                }
            }
            let file = &source.files[scope.file];
            let Some(block) = scope.definition.map(|block| &file.blocks[block]) else { continue };
            let edits = edits(source, &assumptions, scope);
            if !edits.is_empty() && !edit::prints_anything(&edit::apply(file, file.span_of(block), &edits)) {
                assumptions.definitions.insert(scope, assumptions.calls.values().any(|known| *known));
            }
        }
        if count == assumptions.variables.len() + assumptions.definitions.len() {
            return assumptions;
        }
    }
}

/// A variable that starts empty, and gets only known values later, is known too.
fn result_of_declaration(
    source: &ChartSource,
    assumptions: &Assumptions,
    scope: Scope,
    declaration: &Action,
) -> Option<bool> {
    let result = |action: &Action| match assumptions.headers(source, scope.file, action.span.start) {
        None => Some(false),
        Some(_) => {
            if let Residual::Known(known) = assumptions.residual(source, scope, action.expression.as_ref()?) {
                Some(known)
            } else {
                None
            }
        }
    };
    let expression = declaration.expression.as_ref()?;
    if let Residual::Known(known) = assumptions.residual(source, scope, expression) {
        return Some(known);
    }
    let starts_empty = matches!(expression.word(), Some("\"\"" | "dict" | "list"));
    let is_to_it = |action: &&Action| {
        action.role == Role::Assign && variable_of(&source.files[scope.file], action) == Some(declaration.span.start)
    };
    let assignments = source.actions(scope).filter(is_to_it);
    assignments
        .map(result)
        .collect::<Option<Vec<_>>>()
        .filter(|results| starts_empty && !results.is_empty())
        .map(|results| results.contains(&true))
}

/// The edits that remove from a scope all that is known under the assumptions.
pub fn edits(source: &ChartSource, assumptions: &Assumptions, scope: Scope) -> Vec<Edit> {
    let file = &source.files[scope.file];
    let layout = Layout::of(file);
    let mut edits = Vec::new();
    for action in source.actions(scope) {
        let (Role::Output | Role::Declare | Role::Assign, Some(expression)) = (action.role, &action.expression) else {
            continue;
        };
        let is_known_variable =
            variable_of(file, action).is_some_and(|at| assumptions.variables.contains_key(&(scope.file, at)));
        match assumptions.residual(source, scope, expression) {
            Residual::Text(text) if !is_known_variable => edits.extend(replacement(file, expression, text)),
            _ if action.role == Role::Output => {
                let is_its_value = |field: &&_| is_value_of(&layout, field, action);
                let fields = layout.all_fields();
                let removal = fields.iter().find(is_its_value).map(|field| vec![Edit::field_removal(file, field)]);
                let narrowing = || fields.iter().find_map(|field| without_its_branch(&layout, field, action));
                edits.extend(
                    removal.or_else(narrowing).unwrap_or_else(|| vec![Edit::removal(file, action.span.clone())]),
                );
            }
            _ => edits.push(Edit::removal(file, action.span.clone())),
        }
    }
    let own = file.blocks.iter().filter(|block| {
        block.keyword != Keyword::Define && file.actions[block.actions[0]].definition == scope.definition
    });
    for block in own {
        edits.extend(without_dead_branches(source, assumptions, scope, &block.actions));
    }
    edits
}

/// The place of the declaration of the variable that this action declares or assigns.
fn variable_of(file: &TemplateFile, action: &Action) -> Option<usize> {
    let name = action.variables.first()?;
    Some(if action.role == Role::Assign { file.declaration_of(name, action.span.start)? } else { action }.span.start)
}

fn is_value_of(layout: &Layout, field: &Field, action: &Action) -> bool {
    layout.scalar(field) == layout.file.slice(&action.span) && field.value.contains(&action.span.start)
}

/// For a field whose value is one `if` with this action as a branch: the field remains only for the other branch.
fn without_its_branch(layout: &Layout, field: &Field, action: &Action) -> Option<Vec<Edit>> {
    let file = layout.file;
    let is_the_value = |block: &&Block| {
        let span = file.span_of(block);
        block.keyword == Keyword::If && field.value.contains(&span.start) && layout.scalar(field) == file.slice(&span)
    };
    let block = file.blocks.iter().find(is_the_value)?;
    let branches: Vec<_> = file.branches(block).map(|(opening, content)| (&file.actions[opening], content)).collect();
    let is_own = |content: &Range<usize>| {
        content.contains(&action.span.start) && file.slice(content).trim() == file.slice(&action.span)
    };
    let condition = file.slice(&branches.first()?.0.expression.as_ref()?.span);
    let (condition, other) = match &branches[..] {
        [(_, only)] if is_own(only) => return Some(vec![Edit::field_removal(file, field)]),
        [_, (second, _)] if second.expression.is_some() => return None,
        [(_, first), (_, other)] if is_own(first) => (negation(condition), other),
        [(_, other), (_, second)] if is_own(second) => (condition.into(), other),
        _ => return None,
    };
    let value = Edit::new(file.span_of(block), file.slice(other).trim());
    Some([Edit::guarded(file, &field.span, &condition), vec![value]].concat())
}

fn replacement(file: &TemplateFile, expression: &Expression, text: String) -> Option<Edit> {
    (text != file.slice(&expression.span)).then(|| Edit::new(expression.span.clone(), text))
}

/// `actions` are those that open each branch of one block, and its `end`.
fn without_dead_branches(
    source: &ChartSource,
    assumptions: &Assumptions,
    scope: Scope,
    actions: &[usize],
) -> Vec<Edit> {
    let file = &source.files[scope.file];
    let lines = |action: usize| file.whole_lines(file.actions[action].span.clone());
    let mut edits = Vec::new();
    let mut is_open = false;
    let mut is_settled = false;
    for pair in actions.windows(2) {
        let action = &file.actions[pair[0]];
        let rewrite = |clause: String| {
            let [start, end] = [("{{-", "{{"), ("-}}", "}}")]
                .map(|(trimming, plain)| if file.slice(&action.span).contains(trimming) { trimming } else { plain });
            Edit::new(action.span.clone(), format!("{start} {clause} {end}"))
        };
        let header = assumptions.header(source, scope.file, Guard { action: pair[0], is_negated: false });
        let is_changed = |expression: &Expression| {
            assumptions.residual(source, scope, expression) != Residual::Text(file.slice(&expression.span).into())
        };
        match header {
            _ if is_settled => edits.push(Edit::new(lines(pair[0]).start..lines(pair[1]).start, "")),
            Residual::Known(false) => edits.push(Edit::new(lines(pair[0]).start..lines(pair[1]).start, "")),
            Residual::Known(true) => {
                is_settled = true;
                if !is_open {
                    edits.push(Edit::new(lines(pair[0]), ""));
                } else if action.expression.is_some() {
                    edits.push(rewrite("else".into()));
                }
            }
            Residual::Text(clause) => {
                if action.expression.as_ref().is_some_and(is_changed) || is_open != matches!(action.role, Role::Else(_))
                {
                    edits.push(rewrite(if is_open { format!("else {clause}") } else { clause }));
                }
                is_open = true;
            }
        }
    }
    if !is_open && let Some(end) = actions.last() {
        edits.push(Edit::new(lines(*end), ""));
    }
    edits
}
