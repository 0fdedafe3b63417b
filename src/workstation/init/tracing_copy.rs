//! A copy of the chart whose rendering shows, for each object and each generated value, the place that it comes from.

use std::{collections::BTreeMap, fmt::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::edit::{self, Edit};
use crate::{
    k8s::Fields,
    workstation::{
        helm::ChartFiles,
        prove::with_small_crds,
        template::{CERTIFICATE_FUNCTIONS, ChartSource, Expression, Layout, RANDOM_FUNCTIONS, Scope},
    },
};

/// The field that each object and each webhook gets, with its place in the source.
const PLACE: &str = "hookwrightPlace";
const TOKEN: &str = "hookwrighttrace";

/// A byte in one of the chart's templates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub at: usize,
}

impl Place {
    /// The place of a traced object's `kind`, or of a traced webhook's `sideEffects`.
    pub fn of(traced: &Value) -> Option<Self> {
        let (file, at) = traced[PLACE].text().split_once('/')?;
        Some(Self { file: file.parse().ok()?, at: at.parse().ok()? })
    }
}

/// A call of a function that generates something.
#[derive(Clone, Copy)]
pub struct Generator<'a> {
    pub scope: Scope,
    pub call: &'a Expression,
    /// The call of `sha256sum` around a random value. That digest is as good as random digits.
    pub digest: Option<&'a Expression>,
}

impl Generator<'_> {
    pub fn function(&self) -> &str {
        self.call.call().0
    }

    pub fn makes_certificate(&self) -> bool {
        CERTIFICATE_FUNCTIONS.contains(&self.function())
    }

    pub fn place(&self) -> Place {
        Place { file: self.scope.file, at: self.call.span.start }
    }
}

/// What stands in a traced rendering for the result of the generator with this index.
#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Value(usize),
    Cert(usize),
    Key(usize),
}

pub fn generators(source: &ChartSource) -> Vec<Generator<'_>> {
    let mut generators = Vec::new();
    for (file, template) in source.files.iter().enumerate() {
        for action in &template.actions {
            let generates =
                |part: &&Expression| [&CERTIFICATE_FUNCTIONS[..], &RANDOM_FUNCTIONS].concat().contains(&part.call().0);
            let scope = Scope { file, definition: action.definition };
            for call in action.parts().into_iter().filter(generates) {
                let is_random = call.call().0.starts_with("rand") || call.call().0 == "uuidv4";
                let is_digest = |outer: &&Expression| {
                    is_random && matches!(outer.call(), ("sha256sum", [inner]) if inner.span == call.span)
                };
                generators.push(Generator { scope, call, digest: action.parts().into_iter().find(is_digest) });
            }
        }
    }
    generators
}

pub fn traced(files: &ChartFiles, source: &ChartSource, generators: &[Generator]) -> ChartFiles {
    let mut edits = BTreeMap::<usize, Vec<Edit>>::new();
    let mut definitions = String::new();
    for (index, generator) in generators.iter().enumerate() {
        let name = format!("{TOKEN}.{index}");
        let own = edits.entry(generator.scope.file).or_default();
        if let Some(whole) = generator.digest.or(generator.call.word().map(|_| generator.call)) {
            own.push(Edit::new(whole.span.clone(), format!("(include {name:?} .)")));
        } else {
            let then = if generator.makes_certificate() { " | fromJson" } else { "" };
            own.extend(Edit::redirection(generator.call, &name, "", then));
        }
        // A certificate has its arguments after its token, and so its names and its issuer's token.
        let arguments = r#"{{ regexReplaceAll "[^A-Za-z0-9.*-]" (toString .) " " }}"#;
        let certificate = format!(r#"{{"Cert": "{TOKEN}c{index}x {arguments}", "Key": "{TOKEN}k{index}x"}}"#);
        let result = if generator.makes_certificate() { certificate } else { format!("{TOKEN}v{index}x") };
        let _ = writeln!(definitions, "{{{{ define {name:?} }}}}{result}{{{{ end }}}}");
    }
    let mut copy = with_small_crds(files, files);
    for (index, file) in source.files.iter().enumerate() {
        let layout = Layout::of(file);
        let mut own = edits.remove(&index).unwrap_or_default();
        for document in layout.documents() {
            for field in layout.find(&document.fields, &["webhooks", "sideEffects"]).iter().chain([&document.kind]) {
                let place = format!(" {index}/{}", field.span.start);
                own.push(Edit::sibling(&layout, field, PLACE, [&place; 2].map(String::as_str)));
            }
        }
        copy.put(&file.path, &edit::apply(file, 0..file.text.len(), &own));
    }
    copy.put(&format!("templates/_{TOKEN}.tpl"), &definitions);
    copy
}

/// The tokens in a value, which may be in base64 once more.
pub fn tokens(value: &[u8]) -> Vec<Token> {
    let decoded = BASE64_STANDARD.decode(value).unwrap_or_default();
    let text = String::from_utf8_lossy(&[value, &decoded].concat()).to_lowercase();
    let token = |rest: &str| {
        let (kind, rest) = rest.split_at_checked(1)?;
        let index = rest.split_once('x')?.0.parse().ok()?;
        Some(match kind {
            "c" => Token::Cert(index),
            "k" => Token::Key(index),
            _ => Token::Value(index),
        })
    };
    text.split(TOKEN).skip(1).filter_map(token).collect()
}
