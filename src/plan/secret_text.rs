//! The `text` of a Secret's key: `postgres://app:${password}@db`, `${other-secret/key}`, `${key|base64}`.

use std::str::FromStr;

use crate::k8s::{DataKey, Subdomain};

#[derive(Clone, Debug, PartialEq)]
pub enum TextSegment {
    Literal(String),
    /// The filters are applied from left to right.
    Value {
        source: ValueSource,
        filters: Vec<Filter>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ValueSource {
    /// Another Secret in the same namespace. `None` means the Secret that this text belongs to.
    pub secret: Option<Subdomain>,
    pub key: DataKey,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Base64,
    Base64Url,
    UrlEncode,
    Json,
    Sha256,
}

impl Filter {
    pub const ALL: [Self; 5] = [Self::Base64, Self::Base64Url, Self::UrlEncode, Self::Json, Self::Sha256];
}

impl TextSegment {
    pub fn source(&self) -> Option<&ValueSource> {
        if let Self::Value { source, .. } = self { Some(source) } else { None }
    }
}

impl FromStr for ValueSource {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim();
        let (secret, key) = name.split_once('/').map_or((None, name), |(secret, key)| (Some(secret), key));
        match (secret.map(str::parse).transpose(), key.parse()) {
            (Ok(secret), Ok(key)) => Ok(Self { secret, key }),
            _ => Err("a value is named neither as KEY nor as SECRET/KEY"),
        }
    }
}

impl FromStr for Filter {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim() {
            "base64" => Ok(Self::Base64),
            "base64url" => Ok(Self::Base64Url),
            "urlencode" => Ok(Self::UrlEncode),
            "json" => Ok(Self::Json),
            "sha256" => Ok(Self::Sha256),
            _ => Err("the filters are base64, base64url, urlencode, json and sha256"),
        }
    }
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
        let mut words = inside.split('|');
        let source = words.next().unwrap_or_default().parse()?;
        let filters = words.map(str::parse).collect::<Result<_, _>>()?;
        parts.extend([TextSegment::Literal(before.into()), TextSegment::Value { source, filters }]);
        text = after;
    }
    parts.push(TextSegment::Literal(text.into()));
    Ok(parts)
}
