//! Finds the YAML documents and fields in a template's source, in block style, flow style or JSON.
//!
//! No YAML parser can read a template, so this goes by indentation and brackets, and treats each action as opaque.

use std::ops::Range;

use super::file::{Keyword, Role, TemplateFile};

/// In the mask, this byte stands for an action that prints something, and the next for any other action.
const PRINTED: u8 = 1;
const SILENT: u8 = 2;

pub struct Layout<'a> {
    pub file: &'a TemplateFile,
    /// The file's text with its actions blanked out.
    mask: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub key: String,
    /// From the key to the end of the value.
    pub span: Range<usize>,
    pub value: Range<usize>,
    /// Whether it is between braces.
    pub is_flow: bool,
}

#[derive(Clone)]
pub struct Document {
    pub span: Range<usize>,
    pub kind: Field,
    pub fields: Vec<Field>,
}

impl Document {
    pub fn field(&self, key: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.key == key)
    }
}

impl<'a> Layout<'a> {
    pub fn of(file: &'a TemplateFile) -> Self {
        let mut mask = file.text.clone().into_bytes();
        for action in &file.actions {
            mask[action.span.clone()].fill(if action.role == Role::Output { PRINTED } else { SILENT });
        }
        Self { file, mask }
    }

    /// Each object, known by its `kind`. That includes the objects inside definitions.
    pub fn documents(&self) -> Vec<Document> {
        let file = self.file;
        let separators = self.lines(0..self.mask.len()).filter(|line| self.content(line).starts_with(b"---"));
        let definitions = file.blocks.iter().filter(|block| block.keyword == Keyword::Define);
        let edges = definitions.flat_map(|block| &block.actions).map(|action| file.actions[*action].span.clone());
        let dashes = separators.map(|line| self.skip_blanks(line.start)..self.skip_blanks(line.start) + 3);
        let mut cuts: Vec<_> = dashes.chain(edges).chain([0..0, self.mask.len()..self.mask.len()]).collect();
        cuts.sort_by_key(|cut| (cut.start, cut.end));

        let mut documents = Vec::new();
        for pair in cuts.windows(2) {
            let segment = pair[0].end..pair[1].start;
            let fields = self.entries(segment.clone(), false);
            let is_at_top =
                |field: &&Field| field.key == "kind" && (field.is_flow || self.column(field.span.start) == 0);
            documents.extend(fields.iter().filter(is_at_top).filter_map(|kind| self.document(&segment, &fields, kind)));
        }
        documents
    }

    /// Two objects may be in two branches with no `---` between them, so an object ends with the branch that has its name.
    fn document(&self, segment: &Range<usize>, all: &[Field], kind: &Field) -> Option<Document> {
        let file = self.file;
        let branches = file.blocks.iter().flat_map(|block| file.branches(block)).map(|(_, content)| content);
        let mut limits: Vec<_> = branches.filter(|content| content.contains(&kind.span.start)).collect();
        limits.insert(0, segment.clone());
        let has_name =
            |limit: &Range<usize>| all.iter().any(|field| field.key == "metadata" && limit.contains(&field.span.start));
        let limit = limits.into_iter().rfind(has_name)?;
        let limit = limit.start.max(segment.start)..limit.end.min(segment.end);
        let fields: Vec<_> = all.iter().filter(|field| limit.contains(&field.span.start)).cloned().collect();
        let mut span = fields.first()?.span.start..fields.last()?.span.end;
        if kind.is_flow {
            let start = limit.start + self.mask[limit.start..span.start].iter().rposition(|byte| *byte == b'{')?;
            span = start..self.skip_value(start, limit.end, false);
        }
        // A block that is open at the first field, and closes inside the object, is a part of the object.
        for block in file.blocks.iter().rev().map(|block| file.span_of(block)) {
            if block.start < span.start && span.contains(&block.end) && block.start >= limit.start {
                span.start = block.start;
            }
        }
        let span = file.balanced(span);
        Some(Document { span: span.start..span.end.min(limit.end), kind: kind.clone(), fields })
    }

    /// The fields of a map, or those of each map in a list.
    pub fn children(&self, parent: &Field) -> Vec<Field> {
        self.entries(parent.value.clone(), parent.is_flow)
    }

    /// Every field at any depth, each before those inside it.
    pub fn all_fields(&self) -> Vec<Field> {
        let mut fields = self.entries(0..self.mask.len(), false);
        let mut done = 0;
        while let Some(children) = fields.get(done).map(|field| self.children(field)) {
            fields.extend(children);
            done += 1;
        }
        fields
    }

    /// The fields at this path. There are several if the template has one in each branch or in each item of a list.
    pub fn find(&self, fields: &[Field], path: &[&str]) -> Vec<Field> {
        let Some((key, rest)) = path.split_first() else { return Vec::new() };
        let named = fields.iter().filter(|field| field.key == *key);
        if rest.is_empty() {
            named.cloned().collect()
        } else {
            named.flat_map(|field| self.find(&self.children(field), rest)).collect()
        }
    }

    /// The source of a value on one line, without its quotation marks or its comment.
    pub fn scalar(&self, field: &Field) -> &'a str {
        let Range { start, mut end } = field.value;
        if let Some(comment) = self.mask[start..end].windows(2).position(|pair| pair == b" #") {
            end = start + comment;
        }
        let text = self.file.slice(&(start..end)).trim();
        ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(text)
    }

    /// The source of each scalar in a list, without its quotation marks.
    pub fn items(&self, list: &Field) -> Vec<Range<usize>> {
        let mut items = Vec::new();
        let is_flow = list.is_flow || self.mask.get(self.skip_blanks(list.value.start)) == Some(&b'[');
        let mut at = list.value.start;
        while let Some((start, _)) = self.next_token(at, list.value.end) {
            at = self.skip_value(start, list.value.end, is_flow).max(start + 1);
            let end = self.trim_end(start, at);
            let is_quoted =
                b"\"'".contains(&self.mask[start]) && end > start + 1 && self.mask[end - 1] == self.mask[start];
            items.push(if is_quoted { start + 1..end - 1 } else { start..end });
        }
        items
    }

    /// Splits the span at each occurrence of a byte outside its actions.
    pub fn split(&self, span: &Range<usize>, separator: u8) -> Vec<Range<usize>> {
        let mut start = span.start;
        let parts = self.mask[span.clone()].split(|byte| *byte == separator);
        parts.map(|part| (start..start + part.len(), start += part.len() + 1).0).collect()
    }

    /// Whether the span has any text outside its actions, apart from comments and `---`.
    pub fn has_text(&self, span: Range<usize>) -> bool {
        self.lines(span).any(|line| {
            let content = self.content(&line);
            !content.starts_with(b"#")
                && content.iter().any(|byte| ![PRINTED, SILENT, b'-'].contains(byte) && !byte.is_ascii_whitespace())
        })
    }

    /// The number of bytes before this place on its line. Actions that print nothing do not count.
    pub fn column(&self, at: usize) -> usize {
        self.mask[..at].iter().rev().take_while(|byte| **byte != b'\n').filter(|byte| **byte != SILENT).count()
    }

    fn entries(&self, span: Range<usize>, is_flow: bool) -> Vec<Field> {
        let mut fields = Vec::new();
        let mut depth = isize::from(is_flow);
        let mut at = span.start;
        while let Some((start, opened)) = self.next_token(at, span.end) {
            depth += opened;
            let is_flow = depth > 0;
            let Some((key, colon)) = self.key_at(start, span.end) else {
                at = self.skip_value(start, span.end, is_flow).max(start + 1);
                continue;
            };
            let end = if is_flow {
                self.skip_value(colon + 1, span.end, true)
            } else {
                self.block_end(start, colon + 1, span.end)
            };
            let whole = self.file.balanced(start..self.trim_end(colon + 1, end));
            let end = whole.end.min(span.end);
            fields.push(Field { key, span: start..end, value: colon + 1..end, is_flow });
            at = end;
        }
        fields
    }

    /// Skips blanks, comments and punctuation. Also returns how many more brackets have opened than closed on the way.
    fn next_token(&self, mut at: usize, end: usize) -> Option<(usize, isize)> {
        let mut opened = 0;
        loop {
            match self.mask.get(at..end)? {
                [] => return None,
                [b'#', ..] => at = self.line_end(at),
                [b'{' | b'[', ..] => opened += 1,
                [b'}' | b']', ..] => opened -= 1,
                [b'-', b' ', ..] | [b',' | SILENT, ..] => {}
                [byte, ..] if byte.is_ascii_whitespace() => {}
                _ => return Some((at, opened)),
            }
            at += 1;
        }
    }

    /// The key that starts here, with the place of its colon.
    fn key_at(&self, start: usize, end: usize) -> Option<(String, usize)> {
        let rest = self.mask.get(start..end.min(self.line_end(start)))?;
        if let quote @ (b'"' | b'\'') = rest.first()? {
            let close = 1 + rest[1..].iter().position(|byte| byte == quote)?;
            return (rest.get(close + 1) == Some(&b':'))
                .then(|| (self.file.slice(&(start + 1..start + close)).into(), start + close + 1));
        }
        let colon = rest.iter().position(|byte| b":,{}[]".contains(byte))?;
        let is_key =
            rest[colon] == b':' && rest.get(colon + 1).is_none_or(|next| next.is_ascii_whitespace() || *next <= SILENT);
        is_key.then(|| (self.file.slice(&(start..start + colon)).into(), start + colon))
    }

    /// The end of a value that is a scalar or is in brackets.
    fn skip_value(&self, start: usize, end: usize, is_flow: bool) -> usize {
        let mut depth = 0;
        let mut quote = None;
        let mut previous = b' ';
        let counts_brackets =
            is_flow || self.mask.get(self.skip_blanks(start)).is_some_and(|byte| b"{[".contains(byte));
        for at in start..end {
            match (self.mask[at], quote) {
                (byte, Some(open)) if byte == open && previous != b'\\' => quote = None,
                (b'\n', _) if depth == 0 && !is_flow => return at,
                (byte @ (b'"' | b'\''), None) if b" :,[{\n".contains(&previous) => quote = Some(byte),
                (b'{' | b'[', None) if counts_brackets => depth += 1,
                (b',' | b'}' | b']', None) if depth == 0 && is_flow => return at,
                (b'}' | b']', None) if depth > 0 => depth -= 1,
                _ => {}
            }
            previous = self.mask[at];
        }
        end
    }

    /// The end of the value of a key in block style.
    fn block_end(&self, key: usize, value: usize, limit: usize) -> usize {
        let file = self.file;
        // The value cannot go on past the end of the branch that its key is in.
        let branches = file.blocks.iter().flat_map(|block| file.branches(block));
        let limit = branches
            .filter(|(_, content)| content.contains(&key))
            .map(|(_, content)| content.end)
            .fold(limit, usize::min);
        let column = self.column(key);
        let mut end = self.skip_value(value, limit.max(value), false);
        let mut is_empty = self.trim_end(value, end) == value;
        let may_be_list = is_empty;
        for line in self.lines(end..limit).skip(1) {
            let own = self.column(self.skip_blanks(line.start).min(line.end));
            let belongs = match self.content(&line) {
                [] | [b'#', ..] => continue,
                content if content.iter().all(|byte| *byte <= SILENT || *byte == b' ') => self
                    .indentation_by(&line)
                    .map_or(own > column || is_empty, |printed| printed > column || printed == column && is_empty),
                content => own > column || own == column && may_be_list && content.starts_with(b"- "),
            };
            if !belongs {
                break;
            }
            end = line.end;
            is_empty = false;
        }
        end
    }

    /// The indentation that an `indent` or `nindent` on this line gives its text.
    fn indentation_by(&self, line: &Range<usize>) -> Option<usize> {
        self.file.actions_in(line).iter().find_map(|action| match action.expression.as_ref()?.call() {
            ("indent" | "nindent", [width, _]) => width.word()?.parse().ok(),
            _ => None,
        })
    }

    fn lines(&self, span: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        if span.start > span.end { Vec::new() } else { self.split(&span, b'\n') }.into_iter()
    }

    fn line_end(&self, at: usize) -> usize {
        memchr::memchr(b'\n', &self.mask[at..]).map_or(self.mask.len(), |offset| at + offset)
    }

    fn content(&self, line: &Range<usize>) -> &[u8] {
        let start = self.skip_blanks(line.start).min(line.end);
        &self.mask[start..self.trim_end(start, line.end)]
    }

    fn skip_blanks(&self, start: usize) -> usize {
        start + self.mask[start..].iter().take_while(|byte| [b' ', b'\t', SILENT].contains(byte)).count()
    }

    fn trim_end(&self, start: usize, end: usize) -> usize {
        end - self.mask[start..end]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_whitespace() || **byte == SILENT)
            .count()
    }
}
