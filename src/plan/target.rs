//! The target syntax that all of a stage's verbs share: a name, a `selector` or `all`, and an optional `where`.

use std::{borrow::Cow, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::{scope::Scope, syntax};
use crate::{
    failure::Result,
    input::Place,
    k8s::{FieldTest, Fields, Namespace, Object, Operator, Selection, Which},
};

/// Declares the entry type of a stage's verb, with the keys of a target and then the verb's own keys. This is a macro
/// because serde cannot both flatten a struct and refuse unknown keys.
macro_rules! target_entry {
    ($name:ident { $($own:tt)* }) => {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            /// `kind/name` as kubectl spells it, or with `selector` or `all`, only the kind. A wait also takes a URL.
            target: String,
            namespace: Option<super::target::Namespaces>,
            /// A label selector, such as `app=web`.
            #[schemars(extend("x-never-empty" = true, "pattern" = super::target::SELECTOR_PATTERN))]
            #[schemars(extend("x-rule" = "write a label selector, such as app=web"))]
            selector: Option<String>,
            /// Every object of the kind.
            #[serde(default)]
            all: bool,
            /// A test of one of the object's fields, or a list of tests that must all hold.
            #[serde(rename = "where")]
            tests: Option<super::target::Tests>,
            $($own)*
        }

        impl super::syntax::MainKey for $name {
            const KEY: &'static str = "target";
        }

        impl $name {
            fn check_target(&self, scope: &super::scope::Scope, place: &Place) -> Result<super::target::Target> {
                let Self { target, namespace, selector, all, tests, .. } = self;
                Ok(super::target::Target {
                    selection: super::target::selection(target, namespace.as_ref(), selector.as_deref(), *all, scope, place)?,
                    tests: tests.as_ref().map_or(Ok(Vec::new()), |tests| tests.check(&place.key("where")))?,
                })
            }
        }
    };
}
pub(super) use target_entry;

/// The chart checks selectors with this pattern. It accepts every valid selector, and a few invalid ones.
pub const SELECTOR_PATTERN: &str = r"^( *!? *[-./\w]+ *((==?|!=) *[-.\w]+| (in|notin) *\([-., \w]+\))? *,)* *!? *[-./\w]+ *((==?|!=) *[-.\w]+| (in|notin) *\([-., \w]+\))? *$";

/// The chart checks field paths with this pattern. It accepts every valid path, and a few invalid ones.
const FIELD_PATTERN: &str =
    r#"^(\.([^.\[\]/*\s\\]+|[^.\[\]*\s\\]*(\\\.[^.\[\]*\s\\]*)+)|\[(\+?\d+|'[^\]]*'|"[^\]]*")\])+$"#;

pub struct Target {
    pub selection: Selection,
    pub tests: Vec<FieldTest>,
}

impl Target {
    pub fn passes(&self, live: &Object) -> bool {
        self.tests.iter().all(|test| test.passes(live))
    }

    pub fn needs_only_metadata(&self) -> bool {
        self.tests.iter().all(|test| test.field.is_in_metadata())
    }
}

/// One namespace, or "*" for all of them.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = r"^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)?$", "maxLength" = 63))]
#[schemars(extend("x-rule" = "use at most 63 lower-case letters, digits and `-`, or \"*\" for every namespace"))]
pub struct Namespaces(pub Option<Namespace>);

impl TryFrom<String> for Namespaces {
    type Error = <Namespace as FromStr>::Err;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(if text == "*" { None } else { Some(text.parse()?) }))
    }
}

pub fn selection(
    target: &str,
    namespace: Option<&Namespaces>,
    selector: Option<&str>,
    all: bool,
    scope: &Scope,
    place: &Place,
) -> Result<Selection> {
    let remedy = "write kind/name as kubectl does, such as deployment/web";
    let (kind, name) = scope.split(target).map_err(|cause| place.key("target").fail(cause, remedy))?;
    let selector =
        selector.map(str::parse).transpose().map_err(|cause| place.key("selector").fail(cause, "correct it"))?;
    let which = match (name, selector, all) {
        (Some(name), None, false) => Which::Named(name),
        (None, Some(selector), false) => Which::Labelled(selector),
        (None, None, true) => Which::All,
        (None, None, false) => {
            let cause = format!("`{target}` is not a target: it has no name, no `selector` and no `all`");
            return Err(place.key("target").fail(cause, remedy));
        }
        _ => return Err(place.fail("a target has exactly one of a name, `selector` and `all: true`", "keep one")),
    };
    if let Some(resource) = kind.known().filter(|kind| !kind.namespaced && !matches!(which, Which::Named(_)))
        && namespace.is_some_and(|namespace| namespace.0.is_some())
    {
        let cause = format!("a {} is in no namespace, so this would not narrow the target", resource.kind);
        return Err(place.key("namespace").fail(cause, "remove it, and narrow the target with `selector`"));
    }
    let namespace = namespace.map_or(Some(scope.namespace.clone()), |namespace| namespace.0.clone());
    Ok(Selection { kind, namespace, which })
}

/// One test or a list of tests. It is kept as raw JSON until the form is known, so that an error names its line.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Tests(Value);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TestEntry {
    /// The path of the field, such as `.status.phase`, `.spec.ports[0].name` or `.metadata.labels['helm.sh/chart']`.
    #[schemars(extend("pattern" = FIELD_PATTERN, "x-rule" = "write a path, such as .status.phase or .metadata.labels['a.b/c']"))]
    field: String,
    exists: Option<bool>,
    equals: Option<Value>,
    not: Option<Value>,
    /// A glob, with `*` and `?`.
    matches: Option<String>,
    /// The field must be lower than this version, quantity (such as 20Gi) or time.
    below: Option<Value>,
}

impl JsonSchema for Tests {
    fn schema_name() -> Cow<'static, str> {
        "Where".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<TestEntry>();
        json_schema!({"anyOf": [one, {"type": "array", "items": one}], "x-never-empty": true, "x-or-one": true})
    }
}

impl Tests {
    pub fn check(&self, place: &Place) -> Result<Vec<FieldTest>> {
        if let Some(expression) = place.helm_expression_in(&self.0) {
            return Err(syntax::unrendered(&expression));
        }
        let tests = match &self.0 {
            Value::Array(items) => {
                items.iter().enumerate().map(|(at, item)| tests_of(item, &place.index(at))).collect()
            }
            Value::Object(map) if !map.is_empty() => vec![tests_of(&self.0, place)],
            _ => Vec::new(),
        };
        if tests.is_empty() {
            let cause = "`where` has no test, and would let everything pass";
            return Err(place.fail(cause, "add a test, or remove the key"));
        }
        Ok(tests.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

fn tests_of(value: &Value, place: &Place) -> Result<Vec<FieldTest>> {
    let entry: TestEntry = syntax::typed(value, place)?;
    if let Some((key, _)) = value.entries().find(|(key, operand)| operand.is_null() || *key == "not" && *operand == "")
    {
        let cause = format!("`{key}` is empty, which would widen the target");
        return Err(place.key(key).fail(cause, "fill it in, or remove it"));
    }
    let field = entry.field.parse().map_err(|cause| place.key("field").fail(cause, "correct it"))?;
    let text = |key, value: Value| match value {
        Value::String(text) => Ok(text),
        Value::Number(number) if number.is_f64() => {
            place.key(key).warn(format!("this is read as the number {number}. Quote a version, or 4.10 becomes 4.1"));
            Ok(number.to_string())
        }
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => {
            Err(place.key(key).fail(format!("`{key}` takes text, a number, or true or false"), "test one field of it"))
        }
    };
    let below = |value| text("below", value)?.parse().map_err(|cause| place.key("below").fail(cause, "correct it"));
    let operators = [
        entry.exists.map(Operator::Exists),
        entry.equals.map(|value| text("equals", value)).transpose()?.map(Operator::Equals),
        entry.not.map(|value| text("not", value)).transpose()?.map(Operator::Not),
        entry.matches.map(|glob| Operator::Matches(WildMatch::new(&glob))),
        entry.below.map(below).transpose()?.map(Operator::Below),
    ];
    let tests: Vec<_> =
        operators.into_iter().flatten().map(|operator| FieldTest { field: Clone::clone(&field), operator }).collect();
    if tests.is_empty() {
        return Err(place.fail("this says nothing of the field", "add one of exists, equals, not, matches and below"));
    }
    Ok(tests)
}
