//! The `text` of a Secret's key: `postgres://app:${password}@db`, `${other-secret/key}`, `${key|base64}`.

use crate::k8s::{DataKey, Subdomain};

#[derive(Debug, PartialEq)]
pub enum Part {
    Literal(String),
    Value { source: Source, is_base64: bool },
}

#[derive(Debug, PartialEq)]
pub struct Source {
    /// In the same namespace. `None` is the Secret that the text is for.
    pub secret: Option<Subdomain>,
    pub key: DataKey,
}

/// `$${` stands for `${`. The error quotes nothing, since the text may be a password with a `${` in it.
pub fn parse(mut text: &str) -> Result<Vec<Part>, &'static str> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.push(Part::Literal(format!("{before}${{")));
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
        parts.extend([Part::Literal(before.into()), Part::Value { source: Source { secret, key }, is_base64 }]);
        text = after;
    }
    parts.push(Part::Literal(text.into()));
    Ok(parts)
}
