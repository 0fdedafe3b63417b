//! Names that are safe to put in a request path.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not a valid {what}: {rule}")]
pub struct BadName {
    text: String,
    what: &'static str,
    rule: &'static str,
}

macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:literal, $most:literal, $pattern:literal, $valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[derive(derive_more::Deref, derive_more::Display)]
        #[deref(forward)]
        #[serde(try_from = "String")]
        // The JSON schema's pattern allows the empty string, which a plan treats as an absent value.
        #[schemars(extend("pattern" = $pattern, "maxLength" = $most, "x-rule" = $rule))]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = BadName;

            fn try_from(text: String) -> Result<Self, BadName> {
                if (1..=$most).contains(&text.len()) && $valid(&text) { Ok(Self(text)) } else { Err(BadName { text, what: $what, rule: $rule }) }
            }
        }

        impl $name {
            /// Skips validation, so use this only for a constant in this crate's source.
            #[allow(dead_code, reason = "not every type of name has constants")]
            pub fn fixed(text: &'static str) -> Self {
                Self(text.into())
            }
        }

impl FromStr for $name {
            type Err = BadName;

            fn from_str(text: &str) -> Result<Self, BadName> {
                text.to_owned().try_into()
            }
        }


    };
}

checked_string!(
    /// The name of an object of any kind. The API server applies each kind's own, stricter rule.
    #[derive(derive_more::From)]
    #[from(Subdomain, Namespace)]
    Name,
    "name",
    "use 1 to 253 characters, with no `/`, `%` or control character",
    253,
    "^[^/%]*$",
    |text: &str| !matches!(text, "." | "..")
        && !text.contains(|c: char| matches!(c, '/' | '%') || c.is_control())
);

checked_string!(
    /// A DNS subdomain: the rule for Secrets, ConfigMaps, CRDs, API groups and most other names.
    #[derive(derive_more::Into)]
    Subdomain,
    "name",
    "use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end",
    253,
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$",
    |text: &str| text.split('.').all(is_label)
);

checked_string!(
    /// The name of a namespace.
    #[derive(derive_more::Into)]
    Namespace,
    "namespace",
    "use at most 63 lower-case letters, digits and `-`, with a letter or digit at each end",
    63,
    "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$",
    is_label
);

checked_string!(
    /// A key of a Secret or ConfigMap.
    DataKey,
    "key",
    "use letters, digits, `-`, `_` and `.`",
    253,
    "^[-._a-zA-Z0-9]*$",
    |text: &str| text != "."
        && !text.starts_with("..")
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
);

pub fn is_label(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

/// A Service's name follows the rule for a namespace's.
pub fn is_service_name(text: &str) -> bool {
    text.parse::<Namespace>().is_ok()
}

/// Whether the text can be the key of a label: a name, with an optional DNS subdomain and `/` before it.
pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    prefix.parse::<Subdomain>().is_ok() && is_label_value(name)
}

/// Kubernetes also allows an empty value, which this does not.
pub fn is_label_value(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}

impl Default for Namespace {
    fn default() -> Self {
        Self("default".into())
    }
}
