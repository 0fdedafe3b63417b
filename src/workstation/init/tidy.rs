//! Removes what an edit has left without a purpose: empty branches, unused variables and unused definitions.

use std::ops::Range;

use super::{
    assumptions::negation,
    edit::{self, Edit},
};
use crate::workstation::template::{Action, Expression, Keyword, Role, TemplateFile};

/// `text` is what the edits have made of the file.
pub fn tidied(original: &TemplateFile, mut text: String) -> String {
    loop {
        let file = TemplateFile::parse(String::new(), text);
        let edits = [empty_branch(&file), unused_variable(&file, original), needless_separator(&file)];
        let Some(edits) = edits.into_iter().flatten().next() else { return file.text };
        text = edit::apply(&file, 0..file.text.len(), &edits);
        if text == file.text {
            return text;
        }
    }
}

fn empty_branch(file: &TemplateFile) -> Option<Vec<Edit>> {
    let is_blank = |content: &Range<usize>| {
        let comments: Vec<_> = file
            .actions_in(content)
            .iter()
            .filter(|action| action.role == Role::Comment)
            .map(|action| Edit::new(action.span.clone(), ""))
            .collect();
        file.slice(content).contains('\n') && edit::apply(file, content.clone(), &comments).trim().is_empty()
    };
    let lines = |action: usize| file.whole_lines(file.actions[action].span.clone());
    file.blocks.iter().filter(|block| block.keyword != Keyword::Define).find_map(|block| {
        let branches: Vec<_> = file.branches(block).collect();
        match (&branches[..], block.actions.last()) {
            ([(_, only)], _) if is_blank(only) => Some(vec![Edit::removal(file, file.span_of(block))]),
            ([_, .., (action, last)], Some(end)) if is_blank(last) => {
                Some(vec![Edit::new(lines(*action).start..lines(*end).start, "")])
            }
            ([(first, content), (second, _)], _)
                if is_blank(content)
                    && file.actions[*second].role == Role::Else(None)
                    && block.keyword == Keyword::If =>
            {
                let clause = &file.actions[*first].clause;
                Some(vec![
                    Edit::new(clause.clone(), negation(file.slice(clause))),
                    Edit::new(lines(*first).end..lines(*second).end, ""),
                ])
            }
            _ => None,
        }
    })
}

fn unused_variable(file: &TemplateFile, original: &TemplateFile) -> Option<Vec<Edit>> {
    let uses =
        |action: &Action, name: &str| action.expression.iter().flat_map(Expression::variables).any(|own| own == name);
    let sees = |action: &Action, declaration: &Action| {
        let found = declaration.variables.first().and_then(|name| file.declaration_of(name, action.span.start));
        found.is_some_and(|own| own.span == declaration.span)
    };
    let reassigns = |action: &Action, declaration: &Action| {
        action.role == Role::Assign && action.variables == declaration.variables && sees(action, declaration)
    };
    let is_needless = |declaration: &&Action| {
        let (Role::Declare, [name]) = (declaration.role, &declaration.variables[..]) else { return false };
        let has_effect =
            declaration.parts().iter().any(|part| ["fail", "required", "set", "unset"].contains(&part.call().0));
        let needs_it =
            |action: &Action| uses(action, name) && sees(action, declaration) && !reassigns(action, declaration);
        !has_effect && !file.actions.iter().any(needs_it) && original.actions.iter().any(|action| uses(action, name))
    };
    let declaration = file.actions.iter().rev().find(is_needless)?;
    let assignments = file.actions.iter().filter(|action| reassigns(action, declaration));
    Some(assignments.chain([declaration]).map(|action| Edit::removal(file, action.span.clone())).collect())
}

fn needless_separator(file: &TemplateFile) -> Option<Vec<Edit>> {
    let mut starts = file.text.match_indices("---").map(|(at, _)| at).filter(|at| file.line_start(*at) == *at);
    starts.find_map(|start| {
        let line = start..file.line_end(start);
        let rest = file.slice(&(line.end..file.text.len())).trim_start();
        (file.slice(&line).trim() == "---" && (rest.is_empty() || rest.starts_with("---")))
            .then(|| vec![Edit::new(line, "")])
    })
}

/// The text without this definition, and without the comment above it.
pub fn without_definition(file: &TemplateFile, block: usize) -> String {
    let mut span = file.whole_lines(file.span_of(&file.blocks[block]));
    let before = file.actions_in(&(0..span.start)).last();
    if let Some(comment) = before.filter(|own| {
        own.role == Role::Comment && file.slice(&(own.span.end..span.start)).trim().is_empty() && own.span.start > 0
    }) {
        span.start = file.whole_lines(comment.span.clone()).start;
    }
    if file.slice(&(0..span.start)).trim_end_matches(['\r', '\n']).len() + 1 < span.start {
        span.start = file.line_start(span.start - 1);
    }
    edit::apply(file, 0..file.text.len(), [&Edit::new(span, "")])
}
