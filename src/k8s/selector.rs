//! Label selectors as kubectl spells them. They are parsed here so that a bad one fails before any write.

use std::str::FromStr;

use kube::core::{Expression, Selector, SelectorExt};

use super::{
    Object,
    name::{is_label_key, is_label_value},
};

/// A label selector. It is never empty, because an empty one would select every object.
#[derive(Clone, Debug, derive_more::Display)]
pub struct LabelSelector(Selector);

impl LabelSelector {
    /// Whether the selector tests the label with this key.
    pub fn tests_label(&self, wanted: &str) -> bool {
        use Expression::{DoesNotExist, Equal, Exists, In, NotEqual, NotIn};
        self.0.clone().into_iter().any(
            |(In(key, _) | NotIn(key, _) | Equal(key, _) | NotEqual(key, _) | Exists(key) | DoesNotExist(key))| {
                key == wanted
            },
        )
    }

    pub fn matches(&self, live: &Object) -> bool {
        self.0.matches(&live.labels())
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the selector is empty. For every object, write `all: true` in its place".into());
        }
        let mut is_in_list = false;
        let parts = text.split(|c| {
            is_in_list = c == '(' || is_in_list && c != ')';
            c == ',' && !is_in_list
        });
        let parse = |part: &str| {
            expression(part.trim())
                .ok_or_else(|| format!("`{part}` is not a label test, such as app=web, !app or app in (a, b)"))
        };
        parts.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn expression(text: &str) -> Option<Expression> {
    if let Some((head, list)) = text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        let values = list.split(',').map(value).collect::<Option<_>>()?;
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        }
    } else if let Some((name, text)) = text.split_once("!=") {
        Some(Expression::NotEqual(key(name)?, value(text)?))
    } else if let Some((name, text)) = text.split_once("==").or(text.split_once('=')) {
        Some(Expression::Equal(key(name)?, value(text)?))
    } else if let Some(name) = text.strip_prefix('!') {
        Some(Expression::DoesNotExist(key(name)?))
    } else {
        Some(Expression::Exists(key(text)?))
    }
}

fn key(text: &str) -> Option<String> {
    is_label_key(text.trim()).then(|| text.trim().into())
}

/// Kubernetes allows an empty value, but here it is an unset Helm value, and `app!=` would match nearly everything.
fn value(text: &str) -> Option<String> {
    is_label_value(text.trim()).then(|| text.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_matches_as_kubectls_does_and_nothing_empty_is_a_selector() {
        let live = Object(serde_json::json!({"metadata": {"labels": {"app": "web", "a.example/tier": "1"}}}));
        for (text, expected) in [
            ("app=web", true),
            (" app == web , a.example/tier", true),
            ("app in (db, web),!other", true),
            ("app notin (db,web)", false),
            ("app!=web", false),
            ("other!=web", true),
        ] {
            assert_eq!(text.parse::<LabelSelector>().unwrap().matches(&live), expected, "{text}");
        }
        for text in
            ["", " ", ",", "app=web,", "app=", "app!=", "=web", "app in ()", "a b", "app=a b", "app>1", "{app: web}"]
        {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
