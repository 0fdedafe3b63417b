//! Keeps parsed documents, for a caller that reads many texts with most of their documents in common.

use std::{
    collections::HashMap,
    sync::{PoisonError, RwLock},
};

use serde_json::Value;

use crate::failure::Result;

/// A tree can take ten times the memory of its text. The texts that come first are kept, and later ones are not.
const MOST_TEXT_BYTES: usize = 8 << 20;

/// The documents of one text, each with the line of that text on which it starts.
pub(super) type Documents = Vec<(Value, u64)>;

#[derive(Default)]
pub struct ParseCache(RwLock<Parsed>);

#[derive(Default)]
struct Parsed {
    by_text: HashMap<String, Documents>,
    text_bytes: usize,
}

impl ParseCache {
    pub(super) fn get_or_parse(&self, text: &str, parse: impl FnOnce() -> Result<Documents>) -> Result<Documents> {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).by_text.get(text) {
            return Ok(known.clone());
        }
        let documents = parse()?;
        let mut parsed = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if parsed.text_bytes + text.len() <= MOST_TEXT_BYTES {
            parsed.text_bytes += text.len();
            parsed.by_text.insert(text.into(), documents.clone());
        }
        Ok(documents)
    }
}
