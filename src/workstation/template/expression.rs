//! The pipeline of one action, as a tree.

use std::ops::Range;

use crate::input::go_template;

const DEEPEST: usize = 100;

#[derive(Clone, Debug)]
pub struct Expression {
    /// Its place in the file, without the parentheses around it.
    pub span: Range<usize>,
    /// The same with those parentheses.
    pub outer: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// A field, a variable, a literal, or a function without arguments.
    Word(String),
    /// If the call `is_piped` into, what it gets from the pipe is its last argument.
    Call { function: String, name: Range<usize>, arguments: Vec<Expression>, is_piped: bool },
    /// Fields of an expression in parentheses, such as `.data` in `(lookup …).data`.
    Fields(Box<Expression>, String),
}

impl Expression {
    pub(super) fn parse(text: &str, tokens: &[Range<usize>]) -> Option<Self> {
        Parser { text, tokens }.pipeline(0)
    }

    /// Parses a text that is one expression, without braces.
    pub fn of(text: &str) -> Option<Self> {
        let tokens = go_template::actions(&format!("{{{{{text} }}}}")).next()?.tokens;
        Self::parse(text, &tokens.into_iter().map(|token| token.start - 2..token.end - 2).collect::<Vec<_>>())
    }

    pub fn word(&self) -> Option<&str> {
        if let Form::Word(word) = &self.form { Some(word) } else { None }
    }

    /// The content of a string literal.
    pub fn literal(&self) -> Option<&str> {
        self.word().and_then(unquoted)
    }

    /// The function and its arguments. A word counts as a function without any.
    pub fn call(&self) -> (&str, &[Self]) {
        match &self.form {
            Form::Word(word) => (word, &[]),
            Form::Call { function, arguments, .. } => (function, arguments),
            Form::Fields(..) => ("", &[]),
        }
    }

    /// The name of the template that this includes, and the argument for it.
    pub fn included(&self) -> Option<(&str, Option<&Self>)> {
        match self.call() {
            ("include" | "template", [name, rest @ ..]) => Some((name.literal()?, rest.first())),
            _ => None,
        }
    }

    /// This expression, and each one inside it.
    pub fn parts(&self) -> Vec<&Self> {
        let inner = match &self.form {
            Form::Word(_) => &[],
            Form::Call { arguments, .. } => &arguments[..],
            Form::Fields(inner, _) => std::slice::from_ref(&**inner),
        };
        [self].into_iter().chain(inner.iter().flat_map(Self::parts)).collect()
    }

    /// The variable that a word such as `$ca.Cert` starts with. `$` itself does not count.
    pub fn variable(&self) -> Option<&str> {
        self.call().0.split('.').next().filter(|name| name.len() > 1 && name.starts_with('$'))
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.parts().into_iter().filter_map(Self::variable)
    }
}

fn unquoted(word: &str) -> Option<&str> {
    word.strip_prefix(['"', '`'])?.strip_suffix(['"', '`'])
}

struct Parser<'a> {
    text: &'a str,
    tokens: &'a [Range<usize>],
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<&'a str> {
        self.text.get(self.tokens.first()?.clone())
    }

    fn take(&mut self) -> Option<Range<usize>> {
        self.tokens.split_off_first().cloned()
    }

    fn pipeline(&mut self, mut depth: usize) -> Option<Expression> {
        let mut value = self.command(None, depth)?;
        while self.peek() == Some("|") {
            self.take();
            depth += 1;
            value = self.command(Some(value), depth)?;
        }
        Some(value)
    }

    fn command(&mut self, piped: Option<Expression>, depth: usize) -> Option<Expression> {
        let first = self.operand(depth)?;
        let mut arguments = Vec::new();
        while !matches!(self.peek(), None | Some("|" | ")")) {
            arguments.push(self.operand(depth)?);
        }
        if arguments.is_empty() && piped.is_none() {
            return Some(first);
        }
        let span = piped.as_ref().unwrap_or(&first).outer.start..arguments.last().unwrap_or(&first).outer.end;
        let is_piped = piped.is_some();
        arguments.extend(piped);
        let function = first.word().unwrap_or_default().to_owned();
        if function.is_empty() {
            arguments.insert(0, first.clone());
        }
        Some(Expression {
            outer: span.clone(),
            span,
            form: Form::Call { function, name: first.span, arguments, is_piped },
        })
    }

    fn operand(&mut self, depth: usize) -> Option<Expression> {
        let word = self.peek().filter(|word| depth < DEEPEST && !["|", ")"].contains(word))?;
        let start = self.take()?;
        if word != "(" {
            return Some(Expression { span: start.clone(), outer: start, form: Form::Word(word.into()) });
        }
        let mut inner = self.pipeline(depth + 1)?;
        inner.outer = start.start..self.take()?.end;
        let is_attached = self.tokens.first().is_some_and(|next| next.start == inner.outer.end);
        match self.peek() {
            Some(fields) if is_attached && fields.starts_with('.') => {
                let span = start.start..self.take()?.end;
                Some(Expression { outer: span.clone(), span, form: Form::Fields(inner.into(), fields.into()) })
            }
            _ => Some(inner),
        }
    }
}
