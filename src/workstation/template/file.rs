//! One template's actions, and the blocks that those make.

use std::ops::Range;

use super::expression::Expression;
use crate::input::go_template;

pub struct TemplateFile {
    /// The path from the top chart's folder.
    pub path: String,
    pub text: String,
    pub actions: Vec<Action>,
    pub blocks: Vec<Block>,
}

/// The text from `{{` to `}}`.
pub struct Action {
    pub span: Range<usize>,
    pub role: Role,
    /// The variables that it declares or assigns.
    pub variables: Vec<String>,
    pub expression: Option<Expression>,
    /// All that follows its keywords.
    pub clause: Range<usize>,
    /// The index of the `define` block that it is part of.
    pub definition: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Comment,
    Output,
    Declare,
    Assign,
    Open(Keyword),
    /// A plain `else`, or one such as `else if`.
    Else(Option<Keyword>),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum Keyword {
    If,
    With,
    Range,
    Define,
}

pub struct Block {
    pub keyword: Keyword,
    /// The index of the action that opens each branch, and last that of the `end`.
    pub actions: Vec<usize>,
}

/// A condition under which some part of a template runs.
#[derive(Clone, Copy, PartialEq)]
pub struct Guard {
    /// The index of the action that has the condition.
    pub action: usize,
    /// Whether the part is in a later branch, so that the condition must not hold.
    pub is_negated: bool,
}

impl TemplateFile {
    pub fn parse(path: String, text: String) -> Self {
        let mut actions = Vec::<Action>::new();
        let mut blocks = Vec::<Block>::new();
        let mut open = Vec::new();
        for lexed in go_template::actions(&text).filter(|action| action.is_closed) {
            let mut action = Action::parse(&text, &lexed);
            if let Role::Open(keyword) = action.role {
                open.push(blocks.len());
                blocks.push(Block { keyword, actions: Vec::new() });
            }
            action.definition = open.first().copied().filter(|block| blocks[*block].keyword == Keyword::Define);
            if let (Role::Open(_) | Role::Else(_) | Role::End, Some(block)) = (action.role, open.last()) {
                blocks[*block].actions.push(actions.len());
            }
            if action.role == Role::End {
                open.pop();
            }
            actions.push(action);
        }
        Self { path, text, actions, blocks }
    }

    pub fn slice(&self, span: &Range<usize>) -> &str {
        self.text.get(span.clone()).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether Helm runs this file by itself.
    pub fn is_rendered(&self) -> bool {
        !self.name().starts_with('_')
    }

    /// From the start of the block's first action to the end of its last.
    pub fn span_of(&self, block: &Block) -> Range<usize> {
        let action = |index: Option<&usize>| index.map_or(0..0, |index| self.actions[*index].span.clone());
        action(block.actions.first()).start..action(block.actions.last()).end
    }

    /// The action that opens each branch of the block, with the branch's content.
    pub fn branches<'a>(&'a self, block: &'a Block) -> impl Iterator<Item = (usize, Range<usize>)> + 'a {
        block.actions.windows(2).map(|pair| (pair[0], self.actions[pair[0]].span.end..self.actions[pair[1]].span.start))
    }

    /// The name of each `define`, with the index of its block.
    pub fn definitions(&self) -> impl Iterator<Item = (&str, usize)> {
        let defining = self.blocks.iter().enumerate().filter(|(_, block)| block.keyword == Keyword::Define);
        defining.filter_map(|(index, block)| {
            Some((self.actions[*block.actions.first()?].expression.as_ref()?.literal()?, index))
        })
    }

    /// The index of the `define` block that has this place.
    pub fn definition_at(&self, at: usize) -> Option<usize> {
        self.definitions().map(|(_, index)| index).find(|index| self.span_of(&self.blocks[*index]).contains(&at))
    }

    /// The conditions under which this place is reached within its file or its `define`, outermost first.
    pub fn guards_at(&self, at: usize) -> Vec<Guard> {
        let mut guards = Vec::new();
        for block in self.blocks.iter().filter(|block| block.keyword != Keyword::Define) {
            let Some(own) = self.branches(block).position(|(_, content)| content.contains(&at)) else { continue };
            let tests = block.actions.iter().take(own + 1).enumerate();
            let tests = tests.filter(|(_, action)| self.actions[**action].expression.is_some());
            guards.extend(tests.map(|(branch, action)| Guard { action: *action, is_negated: branch < own }));
        }
        guards
    }

    /// The action that declares the variable which has this name at this place.
    pub fn declaration_of(&self, name: &str, at: usize) -> Option<&Action> {
        let guards = self.guards_at(at);
        let definition = self.definition_at(at);
        let declares = |action: &&Action| {
            action.role != Role::Assign
                && action.variables.iter().any(|own| own == name)
                && action.definition == definition
        };
        let earlier = self.actions_in(&(0..at)).iter().rev().filter(|action| action.span.end <= at);
        earlier.filter(declares).find(|action| guards.starts_with(&self.guards_at(action.span.end)))
    }

    pub fn actions_in(&self, span: &Range<usize>) -> &[Action] {
        let start = self.actions.partition_point(|action| action.span.start < span.start);
        &self.actions[start..self.actions.partition_point(|action| action.span.start < span.end).max(start)]
    }

    /// Moves the span's end past the `end` of each block that starts inside it.
    pub fn balanced(&self, mut span: Range<usize>) -> Range<usize> {
        for block in self.blocks.iter().map(|block| self.span_of(block)) {
            if span.contains(&block.start) {
                span.end = span.end.max(block.end);
            }
        }
        span
    }

    pub fn line_start(&self, at: usize) -> usize {
        self.slice(&(0..at)).rfind('\n').map_or(0, |end| end + 1)
    }

    /// The place after the line's `\n`.
    pub fn line_end(&self, at: usize) -> usize {
        self.slice(&(at..self.text.len())).find('\n').map_or(self.text.len(), |end| at + end + 1)
    }

    /// Widens the span to whole lines if those have nothing else.
    pub fn whole_lines(&self, span: Range<usize>) -> Range<usize> {
        let lines = self.line_start(span.start)..self.line_end(span.end);
        let is_alone =
            [lines.start..span.start, span.end..lines.end].iter().all(|rest| self.slice(rest).trim().is_empty());
        if is_alone { lines } else { span }
    }
}

impl Action {
    fn parse(text: &str, lexed: &go_template::Action) -> Self {
        let words: Vec<_> = lexed.tokens.iter().map(|span| text.get(span.clone()).unwrap_or_default()).collect();
        let keyword = |word: &str| match word {
            "if" => Some(Keyword::If),
            "with" => Some(Keyword::With),
            "range" => Some(Keyword::Range),
            "define" | "block" => Some(Keyword::Define),
            _ => None,
        };
        let operator = words.iter().position(|word| [":=", "="].contains(word));
        let (role, keywords) = match words[..] {
            [] => (Role::Comment, 0),
            ["end", ..] => (Role::End, 1),
            ["else"] => (Role::Else(None), 1),
            ["else", word, ..] => (Role::Else(keyword(word)), 2),
            [word, ..] if let Some(keyword) = keyword(word) => (Role::Open(keyword), 1),
            [_, ":=", ..] => (Role::Declare, 0),
            [_, "=", ..] => (Role::Assign, 0),
            _ => (Role::Output, 0),
        };
        let variables = words.iter().take(operator.unwrap_or(0)).filter(|word| word.starts_with('$'));
        let clause = lexed.tokens.get(keywords).zip(lexed.tokens.last()).map(|(first, last)| first.start..last.end);
        Self {
            span: lexed.span.clone(),
            role,
            variables: variables.map(|word| (*word).into()).collect(),
            expression: lexed
                .tokens
                .get(operator.map_or(keywords, |at| at + 1)..)
                .and_then(|rest| Expression::parse(text, rest)),
            clause: clause.unwrap_or_default(),
            definition: None,
        }
    }

    /// Every part of its expression.
    pub fn parts(&self) -> Vec<&Expression> {
        self.expression.iter().flat_map(Expression::parts).collect()
    }
}
