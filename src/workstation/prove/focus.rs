//! The code that an edit has changed, and the code that decides whether that runs and what it gets.
//!
//! A value that is mentioned only elsewhere does the same in both charts, so a long template need not have all of its varied.

use std::{collections::BTreeSet, ops::Range};

use similar::{DiffTag, TextDiff};

use crate::workstation::template::{Action, ChartSource, Expression, Keyword, Layout, Mention, Role, Scope};

pub struct Focus<'a> {
    source: &'a ChartSource,
    /// The scopes of the touched templates.
    scopes: BTreeSet<Scope>,
    /// The file, the start and the end of each piece of code in focus.
    spans: BTreeSet<(usize, usize, usize)>,
    /// The scopes whose result may have changed.
    changed: BTreeSet<Scope>,
}

impl<'a> Focus<'a> {
    /// `inputs` are the places that read a file or a default value which has changed.
    pub fn of(
        source: &'a ChartSource,
        other: &ChartSource,
        touched: &BTreeSet<usize>,
        inputs: &[(usize, usize)],
    ) -> Self {
        let scopes: BTreeSet<_> = touched.iter().flat_map(|file| source.reachable_from(*file)).collect();
        let mut focus = Self { source, scopes: scopes.clone(), spans: BTreeSet::new(), changed: BTreeSet::new() };
        for scope in scopes {
            let whole = source.span_of(scope);
            let spans = match source.counterpart(scope, other) {
                Some(counterpart) => changed_lines(source.text_of(scope), other.text_of(counterpart), whole.start),
                None => vec![whole],
            };
            for span in spans {
                focus.add_change(scope, span, Depth::WithDefinitions);
            }
            let has_input =
                |action: &&Action| inputs.iter().any(|(file, at)| *file == scope.file && action.span.contains(at));
            for action in source.actions(scope).filter(has_input) {
                focus.add_change(scope, action.span.clone(), Depth::WithDefinitions);
            }
        }
        // A plan's work may depend on whether any of these objects exists.
        for file in touched {
            for document in Layout::of(&source.files[*file]).documents() {
                focus.add(Scope::top(*file), document.kind.span, Depth::WithDefinitions);
            }
        }
        focus
    }

    pub fn has(&self, mention: &Mention) -> bool {
        mention.place.is_none_or(|(file, at)| self.overlaps(file, &(at..at + 1)))
    }

    pub fn overlaps(&self, file: usize, span: &Range<usize>) -> bool {
        self.spans.range((file, 0, 0)..(file, span.end, 0)).any(|(_, _, end)| *end > span.start)
    }

    /// Adds code whose result may have changed, and all that this result flows into.
    fn add_change(&mut self, scope: Scope, span: Range<usize>, depth: Depth) {
        let source = self.source;
        let binds = |action: &Action| match action.role {
            Role::Open(keyword) | Role::Else(Some(keyword)) => matches!(keyword, Keyword::With | Keyword::Range),
            role => matches!(role, Role::Declare | Role::Assign),
        };
        if source.files[scope.file].actions_in(&span).iter().any(binds) {
            self.add(scope, source.span_of(scope), Depth::WithDefinitions);
        }
        self.add(scope, span, depth);
        if self.changed.insert(scope) {
            for caller in self.scopes.clone() {
                for action in source
                    .actions(caller)
                    .filter(|action| self.named(caller, action).contains(&scope))
                    .collect::<Vec<_>>()
                {
                    self.add_change(caller, action.span.clone(), Depth::Own);
                }
            }
        }
    }

    /// Adds code, and the conditions, variables and definitions that it depends on.
    fn add(&mut self, scope: Scope, span: Range<usize>, depth: Depth) {
        let source = self.source;
        let file = &source.files[scope.file];
        let actions = file.actions_in(&span);
        if depth == Depth::WithDefinitions {
            let named: Vec<_> = actions.iter().flat_map(|action| self.named(scope, action)).collect();
            for inner in named.into_iter().flat_map(|own| source.reachable_from_scope(own)) {
                self.spans.insert((inner.file, source.span_of(inner).start, source.span_of(inner).end));
            }
        }
        if !self.spans.insert((scope.file, span.start, span.end)) {
            return;
        }
        let variables = |action: &'a Action| action.expression.iter().flat_map(Expression::variables);
        let used: BTreeSet<_> = actions.iter().flat_map(variables).collect();
        let feeds = |action: &&'a Action| {
            action
                .variables
                .iter()
                .any(|name| used.contains(&**name) || name == "$_" && variables(action).any(|own| used.contains(own)))
        };
        let guards = [span.start, span.end]
            .into_iter()
            .flat_map(|at| file.guards_at(at))
            .map(|guard| &file.actions[guard.action]);
        for action in guards.chain(source.actions(scope).filter(feeds)) {
            self.add(scope, action.span.clone(), Depth::WithDefinitions);
        }
    }

    fn named(&self, scope: Scope, action: &Action) -> Vec<Scope> {
        action.parts().into_iter().filter_map(|part| self.source.named_by(scope.file, part.literal()?)).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    /// Of a definition that is included here, only its own changes matter.
    Own,
    WithDefinitions,
}

/// The lines that the other text lacks, with one more on each side, as spans of the file in which the text starts at `offset`.
fn changed_lines(text: &str, other: &str, offset: usize) -> Vec<Range<usize>> {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let other_lines: Vec<_> = other.split_inclusive('\n').collect();
    let start = |line: usize| offset + lines.iter().take(line).map(|own| own.len()).sum::<usize>();
    let diff = TextDiff::from_slices(&lines, &other_lines);
    let changes = diff.ops().iter().filter(|change| change.tag() != DiffTag::Equal).map(similar::DiffOp::old_range);
    changes.map(|own| start(own.start.saturating_sub(1))..start(own.end + 1)).collect()
}
