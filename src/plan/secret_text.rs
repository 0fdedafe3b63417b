//! The `text` of a Secret's key: `postgres://app:${password}@db`, `${other-secret/key}`, `${key|base64}`.

use crate::k8s::{DataKey, Subdomain};

#[derive(Debug, PartialEq)]
pub enum TextSegment {
    Literal(String),
    Value { source: ValueSource, is_base64: bool },
}

#[derive(Debug, PartialEq)]
pub struct ValueSource {
    /// Another Secret in the same namespace. `None` means the Secret that this text belongs to.
    pub secret: Option<Subdomain>,
    pub key: DataKey,
}

/// `$${` is an escaped `${`. The error never quotes the text, which may be a password that contains `${`.
pub fn parse(mut text: &str) -> Result<Vec<TextSegment>, &'static str> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.push(TextSegment::Literal(format!("{before}${{")));
            text = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or("it has a `${` with no `}`")?;
        let (name, is_base64) = match inside.split_once('|') {
            None => (inside.trim(), false),
            Some((name, filter)) if filter.trim() == "base64" => (name.trim(), true),
            Some(_) => return Err("the only filter is `|base64`"),
        };
        let (secret, key) = name.split_once('/').map_or((None, name), |(secret, key)| (Some(secret), key));
        let (Ok(secret), Ok(key)) = (secret.map(str::parse).transpose(), key.parse()) else {
            return Err("what is in `${…}` is neither KEY nor SECRET/KEY");
        };
        parts.extend([
            TextSegment::Literal(before.into()),
            TextSegment::Value { source: ValueSource { secret, key }, is_base64 },
        ]);
        text = after;
    }
    parts.push(TextSegment::Literal(text.into()));
    Ok(parts)
}
