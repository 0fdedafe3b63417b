//! Just enough of Go's `text/template` to find a template's literal text and top-level fields.

#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// An action that prints its value.
    Output(&'a str),
    /// An action that steers the output, such as `if`.
    Logic,
}

#[derive(Debug, Default)]
pub struct Template<'a> {
    pub pieces: Vec<Piece<'a>>,
    /// Each chain, such as `PodMeta.Name`, that is certain to start from the template's data.
    pub fields: Vec<&'a str>,
    /// For each open block, whether it gives the dot another meaning.
    blocks: Vec<bool>,
    /// Set once `$` may mean something other than the data.
    root_is_unsure: bool,
}

impl<'a> Template<'a> {
    /// `None` if the braces, quotes or blocks do not pair up.
    pub fn parse(mut rest: &'a str) -> Option<Self> {
        let mut template = Self::default();
        while let Some((text, after)) = rest.split_once("{{") {
            let trimmed = after.strip_prefix('-').filter(|after| after.starts_with(char::is_whitespace));
            template.pieces.push(Piece::Text(if trimmed.is_some() { text.trim_end() } else { text }));
            let (action, after) = split_action(trimmed.unwrap_or(after))?;
            let trimmed = action.strip_suffix('-').filter(|action| action.ends_with(char::is_whitespace));
            template.action(trimmed.unwrap_or(action).trim())?;
            rest = if trimmed.is_some() { after.trim_start() } else { after };
        }
        template.pieces.push(Piece::Text(rest));
        template.blocks.is_empty().then_some(template)
    }

    fn action(&mut self, action: &'a str) -> Option<()> {
        if action.starts_with("/*") {
            return Some(());
        }
        let words = || action.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let keyword = words().next().filter(|word| action.starts_with(word)).unwrap_or_default();
        self.root_is_unsure |= matches!(keyword, "define" | "block")
            || action.split('$').skip(1).any(|after| after.trim_start().starts_with([':', '=', ',']));
        self.collect_fields(action);
        match keyword {
            "if" => self.blocks.push(false),
            "with" | "range" | "define" | "block" => self.blocks.push(true),
            "else" => *self.blocks.last_mut()? |= words().nth(1) == Some("with"),
            "end" => drop(self.blocks.pop()?),
            "template" | "break" | "continue" => {}
            _ if action.starts_with('$') && action.contains('=') => {}
            _ => {
                self.pieces.push(Piece::Output(action));
                return Some(());
            }
        }
        self.pieces.push(Piece::Logic);
        Some(())
    }

    fn collect_fields(&mut self, action: &'a str) {
        let mut previous = ' ';
        for (at, character) in unquoted(action) {
            let from_dot = (previous.is_whitespace() || "(|=,".contains(previous)) && !self.blocks.contains(&true);
            let from_root = previous == '$' && !self.root_is_unsure;
            let after = action.split_at(at + character.len_utf8()).1;
            if character == '.' && (from_dot || from_root) && after.starts_with(char::is_alphabetic) {
                self.fields.extend(after.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').next());
            }
            previous = character;
        }
    }
}

/// Splits at the `}}` that ends the action, which is not one inside a string or a comment.
fn split_action(text: &str) -> Option<(&str, &str)> {
    let end = if text.trim_start().starts_with("/*") {
        let close = text.find("*/")?;
        close + text.split_at(close).1.find("}}")?
    } else {
        unquoted(text).find(|(at, _)| text.split_at(*at).1.starts_with("}}"))?.0
    };
    let (action, rest) = text.split_at(end);
    Some((action, rest.strip_prefix("}}")?))
}

/// The characters outside string and character literals, with their offsets.
fn unquoted(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut quote, mut escaped) = (None, false);
    text.char_indices().filter(move |&(_, character)| {
        match quote {
            None if matches!(character, '"' | '`' | '\'') => quote = Some(character),
            None => return true,
            Some(_) if escaped => escaped = false,
            Some(open) if character == open => quote = None,
            Some(open) => escaped = character == '\\' && open != '`',
        }
        false
    })
}
