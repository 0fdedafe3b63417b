//! The `where` of a target, which tests one field of an object. No I/O.

use std::borrow::Cow;

use serde_json::Value;
use wildmatch::WildMatch;

use super::{Fields, Object, ValuePath, bound::Bound, quantity::Quantity};

#[derive(Clone, Debug)]
pub struct FieldTest {
    pub field: ValuePath,
    pub operator: Operator,
}

#[derive(Clone, Debug)]
pub enum Operator {
    Exists(bool),
    Empty(bool),
    Equals(Operand),
    Not(Operand),
    Matches(WildMatch),
    Below(Bound),
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub text: String,
    pub quoting: Quoting,
}

/// Whether YAML may have changed what the plan's author wrote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quoting {
    Quoted,
    /// The operand is a number or a boolean, so the author may have written `2.0` for `2`, or `off` for `false`.
    Bare,
}

impl FieldTest {
    /// Whether the object passes. This is `None` if the field cannot be compared with the plan's value.
    pub fn evaluate(&self, live: &Object) -> Option<bool> {
        let Some(value) = self.field.find(live) else {
            return match self.operator {
                Operator::Below(_) => None,
                ref other => Some(matches!(other, Operator::Exists(false))),
            };
        };
        match &self.operator {
            Operator::Exists(wanted) => Some(*wanted),
            Operator::Empty(wanted) => {
                let has_content = value.entries().next().is_some() || !value.items().is_empty();
                Some(*wanted != (has_content || text_of(value).is_some_and(|text| !text.is_empty())))
            }
            Operator::Equals(wanted) => wanted.equals(value),
            Operator::Not(unwanted) => unwanted.equals(value).map(|is_equal| !is_equal),
            Operator::Matches(glob) => Some(glob.matches(&text_of(value)?)),
            Operator::Below(bound) => bound.is_above(&text_of(value)?, value.is_number()),
        }
    }

    /// Explains why the object does not pass. With `is_secret`, the explanation shows no value but a label's.
    pub fn explain(&self, live: &Object, is_secret: bool) -> String {
        let is_secret = is_secret && !self.field.is_under(&["metadata", "labels"]);
        let wanted = match &self.operator {
            Operator::Exists(true) => "there".into(),
            Operator::Exists(false) => "gone".into(),
            Operator::Empty(true) => "empty".into(),
            Operator::Empty(false) => "filled".into(),
            _ if is_secret => "as the plan asks".into(),
            Operator::Equals(wanted) => wanted.to_plan(),
            Operator::Not(unwanted) => format!("anything but {}", unwanted.to_plan()),
            Operator::Matches(glob) => format!("like {glob}"),
            Operator::Below(bound) => format!("below {bound}"),
        };
        let found = match self.field.find(live).map(text_of) {
            None => "missing".into(),
            Some(None) => "a map or a list".into(),
            Some(Some(_)) if is_secret => "set".into(),
            Some(Some(text)) => format!("{:?}", text.chars().take(200).collect::<String>()),
        };
        match self.evaluate(live) {
            Some(_) => format!("{} is {found}, but should be {wanted}", self.field),
            None => format!("{} is {found}, so it cannot be told whether that is {wanted}", self.field),
        }
    }
}

impl Operand {
    fn equals(&self, value: &Value) -> Option<bool> {
        let text = text_of(value)?;
        let own = self.text.as_str();
        let is_boolean = ["true", "false"].iter().any(|word| [&text, own].iter().all(|t| t.eq_ignore_ascii_case(word)));
        let is_amount = value.is_number() || [&text, own].into_iter().any(Quantity::is_unmistakable);
        let is_same_amount = is_amount && Quantity::parse(own).is_some_and(|own| Quantity::parse(&text) == Some(own));
        let is_equal = text == own || is_boolean || is_same_amount;
        let may_be_meant = value.is_string() && as_bare_yaml(&text).is_some_and(|read| Some(read) == as_bare_yaml(own));
        match self.quoting {
            Quoting::Bare if may_be_meant && !is_equal => None,
            _ => Some(is_equal),
        }
    }

    fn to_plan(&self) -> String {
        let text = &self.text;
        if self.quoting == Quoting::Quoted { format!("{text:?}") } else { format!("the unquoted {text}") }
    }
}

/// The boolean or the number that Helm makes of this text if it has no quotes. Helm holds any number as a float.
fn as_bare_yaml(text: &str) -> Option<Value> {
    let text = text.to_ascii_lowercase().replace('_', "");
    let in_radix = |(prefix, radix)| i32::from_str_radix(text.strip_prefix(prefix)?, radix).ok().map(f64::from);
    match text.as_str() {
        "true" | "yes" | "y" | "on" => Some(true.into()),
        "false" | "no" | "n" | "off" => Some(false.into()),
        _ => {
            let whole = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)].into_iter().find_map(in_radix);
            serde_json::Number::from_f64(whole.or(text.parse().ok())?).map(Value::Number)
        }
    }
}

/// A scalar as text, so that a test treats `3` like `"3"`, and `true` like `"true"`.
fn text_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const YES: Option<bool> = Some(true);
    const NO: Option<bool> = Some(false);

    fn evaluate(value: &Value, operator: Operator) -> Option<bool> {
        FieldTest { field: ".a".parse().unwrap(), operator }.evaluate(&Object(json!({"a": value})))
    }

    #[test]
    fn a_missing_field_has_no_order_and_a_list_cannot_be_compared() {
        let operand = Operand { text: "a".into(), quoting: Quoting::Quoted };
        let tests = [
            Operator::Exists(false),
            Operator::Exists(true),
            Operator::Empty(true),
            Operator::Equals(operand.clone()),
            Operator::Not(operand),
            Operator::Matches(WildMatch::new("*")),
            Operator::Below("9".parse().unwrap()),
        ];
        for (value, expected) in [
            (Value::Null, [YES, NO, NO, NO, NO, NO, None]),
            (json!([]), [NO, YES, YES, None, None, None, None]),
            (json!({"a": ""}), [NO, YES, NO, None, None, None, None]),
            (json!(""), [NO, YES, YES, NO, YES, YES, None]),
            (json!(0), [NO, YES, NO, NO, YES, YES, YES]),
        ] {
            assert_eq!(tests.clone().map(|test| evaluate(&value, test)), expected, "{value}");
        }
    }

    #[test]
    fn quantities_are_equal_by_amount_and_an_unquoted_value_may_have_been_another_text() {
        use Quoting::{Bare, Quoted};
        for (value, text, quoting, expected) in [
            (json!("1Gi"), "1024Mi", Quoted, YES),
            (json!("500m"), "0.5", Quoted, YES),
            (json!(1000), "1k", Quoted, YES),
            (json!(1_000_000), "1e+06", Quoted, YES),
            (json!(2), "2.0", Quoted, YES),
            (json!("1G"), "1Gi", Quoted, NO),
            (json!("1.10"), "1.1", Quoted, NO),
            (json!(true), "true", Quoted, YES),
            (json!("Active"), "active", Quoted, NO),
            (json!("Active"), "1Gi", Quoted, NO),
            (json!("off"), "false", Quoted, NO),
            (json!("True"), "true", Bare, YES),
            (json!("3"), "3", Bare, YES),
            (json!("3.1"), "3", Bare, NO),
            (json!("on"), "false", Bare, NO),
            (json!("off"), "false", Bare, None),
            (json!("2.0"), "2", Bare, None),
            (json!("010"), "8", Bare, None),
        ] {
            let operand = Operand { text: text.into(), quoting };
            assert_eq!(evaluate(&value, Operator::Equals(operand.clone())), expected, "{value} {text}");
            assert_eq!(evaluate(&value, Operator::Not(operand)), expected.map(|is_equal| !is_equal), "{value} {text}");
        }
    }
}
