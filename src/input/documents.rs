//! Parses a file's YAML documents, and splits a `kind: List` into its objects.

use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::{
    Place, Source,
    cache::{Documents, ParseCache},
    split::split_documents,
    tree::Tree,
    yaml,
};
use crate::failure::Result;

/// The text from one `---` to the next, which is parsed only on request.
pub struct TextPart<'a> {
    source: &'a Source,
    lines_before: u64,
    pub text: &'a str,
}

impl Source {
    pub fn parts(&self) -> impl Iterator<Item = TextPart<'_>> {
        split_documents(&self.text).map(|(lines_before, text)| TextPart { source: self, lines_before, text })
    }

    /// Whether the first document is a manifest, as in a rendered chart. A plan never starts with one.
    pub fn starts_with_manifest(&self) -> bool {
        let mut documents = self.parts().map_while(|part| part.parse_as_helm().ok()).flatten();
        documents.next().is_some_and(|(document, _)| is_manifest(&document))
    }

    /// The first document as Helm reads it, or an empty map.
    pub fn first_document(&self) -> Result<Value> {
        for part in self.parts() {
            if let Some((document, _)) = part.parse_as_helm()?.into_iter().next() {
                return Ok(document);
            }
        }
        Ok(serde_json::json!({}))
    }

    /// Visits each document that is not empty. Only one part of a large file is in memory as a tree at any time.
    pub fn for_each_document<'a>(&'a self, mut visit: impl FnMut(Value, Place<'a>) -> Result<()>) -> Result<()> {
        for part in self.parts() {
            for (document, place) in part.parse(DuplicateKeyPolicy::Error)? {
                visit(document, place)?;
            }
        }
        Ok(())
    }
}

impl<'a> TextPart<'a> {
    /// Whether the text has anything but its `---`, comments and blank lines.
    pub fn has_content(&self) -> bool {
        let mut lines = self.text.strip_prefix("---").unwrap_or(self.text).lines().map(str::trim);
        lines.any(|line| !line.is_empty() && !line.starts_with('#'))
    }

    /// Parses the documents as Helm does, which lets the last of two equal keys win.
    pub fn parse_as_helm(&self) -> Result<Vec<(Value, Place<'a>)>> {
        self.parse(DuplicateKeyPolicy::LastWins)
    }

    /// Like [`Self::parse_as_helm`], but parses no text that the cache has.
    pub fn parse_as_helm_with(&self, cache: &ParseCache) -> Result<Vec<(Value, Place<'a>)>> {
        Ok(self.with_places(cache.get_or_parse(self.text, || self.documents(DuplicateKeyPolicy::LastWins))?))
    }

    fn parse(&self, duplicates: DuplicateKeyPolicy) -> Result<Vec<(Value, Place<'a>)>> {
        Ok(self.with_places(self.documents(duplicates)?))
    }

    fn documents(&self, duplicates: DuplicateKeyPolicy) -> Result<Documents> {
        let documents = yaml::documents::<Tree>(self.text, duplicates).map_err(|error| {
            let (line, cause, remedy) = yaml::explain(&error);
            self.source.fail(self.lines_before + line, cause, remedy)
        })?;
        let filled = documents.into_iter().filter(|document| !document.value.0.is_null());
        Ok(filled.map(|tree| (tree.value.0, tree.referenced.line())).collect())
    }

    fn with_places(&self, documents: Documents) -> Vec<(Value, Place<'a>)> {
        let place = |line| Place::document(self.source, self.lines_before + line);
        documents.into_iter().map(|(document, line)| (document, place(line))).collect()
    }
}

pub fn is_manifest(document: &Value) -> bool {
    document["apiVersion"].is_string() && document["kind"].is_string()
}

/// Calls `visit` for the document itself, or for each of its items if it is a `kind: List`.
pub fn each_object(
    mut document: Value,
    place: &Place,
    visit: &mut impl FnMut(Value, &Place) -> Result<()>,
) -> Result<()> {
    if !document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) || document.get("items").is_none() {
        return visit(document, place);
    }
    let Value::Array(items) = document["items"].take() else { return Ok(()) };
    let mut items = items.into_iter().enumerate().filter(|(_, item)| !item.is_null());
    items.try_for_each(|(index, item)| each_object(item, &place.key("items").index(index), visit))
}
