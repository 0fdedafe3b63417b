//! The target syntax that all of a stage's verbs share: a name, a `selector` or `all`, and an optional `where`.

use std::{borrow::Cow, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::{
    scope::{Scope, split},
    syntax,
};
use crate::{
    failure::{Result, joined},
    input::Place,
    k8s::{
        FieldTest, Fields, Kind, KindQuery, Name, Namespace, Object, ObjectRef, Operand, Operator, Quoting, Resource,
        Selection, Which,
    },
    warning::Warning,
};

/// Declares the entry type of a stage's verb, with the keys of a target and then the verb's own keys. This is a macro
/// because serde cannot both flatten a struct and refuse unknown keys.
macro_rules! target_entry {
    ($(#[$description:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$description])*
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            /// The object as `kind/name` in kubectl's spelling, or with `selector` or `all`, only the kind.
            ///
            /// A name that could mean two kinds is refused. If the plan defines `nodes.longhorn.io`, write that in
            /// full, or write `nodes.` with a final dot for Kubernetes's own kind.
            target: String,
            /// The namespace, or `"*"` for every namespace. The default is the plan's namespace, and an empty
            /// value is an error. A set of a kind that has no namespaces must not have this key.
            namespace: Option<super::target::Namespaces>,
            /// A label selector, as for `kubectl get -l`.
            #[schemars(extend("x-never-empty" = true, "pattern" = super::target::SELECTOR_PATTERN))]
            #[schemars(extend("x-rule" = "write a label selector, such as app=web"))]
            selector: Option<String>,
            /// Select every object of the kind.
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
                let selection = super::target::selection(target, namespace.as_ref(), selector.as_deref(), *all, scope, place)?;
                Ok(super::target::Target {
                    unqualified_kind: super::target::unqualified_kind(target, &selection.kind, scope),
                    states_namespace: namespace.as_ref().is_some_and(|namespace| namespace.0.is_some()),
                    tests: tests.as_ref().map_or(Ok(Vec::new()), |tests| tests.check(&place.key("where")))?,
                    selection,
                })
            }
        }
    };
}
pub(super) use target_entry;

/// The chart checks selectors with this pattern. It accepts every valid selector, and a few invalid ones.
pub const SELECTOR_PATTERN: &str = r"^( *!? *[-./\w]+ *((==?|!=) *[-.\w]+| (in|notin) *\([-., \w]+\))? *,)* *!? *[-./\w]+ *((==?|!=) *[-.\w]+| (in|notin) *\([-., \w]+\))? *$";

/// The chart checks field paths with this pattern. It accepts every valid path, and a few invalid ones.
pub const FIELD_PATTERN: &str =
    r#"^(\.([^.\[\]/*\s\\]+|[^.\[\]*\s\\]*(\\\.[^.\[\]*\s\\]*)+)|\[(\+?\d+|'[^\]]+'|"[^\]]+")\])+$"#;

pub struct Target {
    pub selection: Selection,
    pub tests: Vec<FieldTest>,
    /// The kind as it was written, if it has no API group and neither Kubernetes nor the plan's `crds` define it.
    pub unqualified_kind: Option<KindQuery>,
    /// Whether the entry names one namespace, as opposed to taking the plan's.
    pub states_namespace: bool,
}

/// What a target's `where` says of one object. The text describes the test that decided.
#[derive(Debug, PartialEq)]
pub enum WhereResult {
    Passes,
    Fails(String),
    CannotCompare(String),
}

impl Target {
    /// A test that fails settles the result, even if another test cannot compare.
    pub fn evaluate(&self, object: &ObjectRef, live: &Object) -> WhereResult {
        let explain = |result| {
            let test = self.tests.iter().find(|test| test.evaluate(live) == result)?;
            Some(test.explain(live, object.resource.is_called_secret()))
        };
        let failure = explain(Some(false)).map(WhereResult::Fails);
        failure.or_else(|| explain(None).map(WhereResult::CannotCompare)).unwrap_or(WhereResult::Passes)
    }

    /// Like [`Self::evaluate`], for a `refuse`. An object that lacks a field does not have the value that `not` demands,
    /// and may be exactly the old object that the entry is meant to stop.
    pub fn evaluate_as_gate(&self, object: &ObjectRef, live: &Object) -> WhereResult {
        let lacks_field =
            |test: &FieldTest| matches!(test.operator, Operator::Not(_)) && test.field.find(live).is_none();
        let is_settled = self.tests.iter().any(|test| !lacks_field(test) && test.evaluate(live) == Some(false));
        match self.tests.iter().find(|test| lacks_field(test)) {
            Some(test) if !is_settled => {
                WhereResult::CannotCompare(format!("{} is missing, so it cannot be compared", test.field))
            }
            _ => self.evaluate(object, live),
        }
    }

    pub fn needs_only_metadata(&self) -> bool {
        self.tests.iter().all(|test| test.field.is_under(&["metadata"]))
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
    let (query, name) = split(target).map_err(|cause| place.key("target").fail(cause, remedy))?;
    let meanings = scope.meanings(&query);
    if meanings.len() > 1 {
        let cause = format!("`{query}` could mean {}", joined(&meanings, " or "));
        let remedy = "write the one that is meant. A core kind ends with a dot, since its API group is empty";
        return Err(place.key("target").fail(cause, remedy));
    }
    let described = scope.kind(query.clone()).resolve(|kind| kind.find(&scope.staged_kinds).or(kind.well_known()));
    let kind = scope.kind(query);
    let selector =
        selector.map(str::parse).transpose().map_err(|cause| place.key("selector").fail(cause, "correct it"))?;
    let which = match (name, selector, all) {
        (Some(name), None, false) => {
            check_no_wildcard(&name, described.as_ref(), &place.key("target"))?;
            Which::Named(name)
        }
        (None, Some(selector), false) => Which::Labelled(selector),
        (None, None, true) => Which::All,
        (None, None, false) => {
            let cause = format!("`{target}` is not a target: it has no name, no `selector` and no `all`");
            return Err(place.key("target").fail(cause, remedy));
        }
        _ => return Err(place.fail("a target has exactly one of a name, `selector` and `all: true`", "keep one")),
    };
    if let Some(resource) = described.filter(|kind| !kind.namespaced && !matches!(which, Which::Named(_)))
        && namespace.is_some_and(|namespace| namespace.0.is_some())
    {
        let cause = format!("a {} is in no namespace, so this would not narrow the target", resource.kind);
        return Err(place.key("namespace").fail(cause, "remove it, and narrow the target with `selector`"));
    }
    let namespace = namespace.map_or(Some(scope.namespace.clone()), |namespace| namespace.0.clone());
    Ok(Selection { kind, namespace, which })
}

/// A name with a `*` matches nothing, so a `refuse` or a wait for absence would always pass.
fn check_no_wildcard(name: &Name, kind: Option<&Resource>, place: &Place) -> Result<()> {
    if !name.contains('*') {
        return Ok(());
    }
    let remedy = "use `all: true`, with a `where` that `matches` .metadata.name";
    if !kind.is_some_and(Resource::allows_any_name) {
        return Err(place.fail(format!("no object can be named `{name}`, and a `*` in a name is no wildcard"), remedy));
    }
    place.warn(Warning::PlanAdvice, format!("a `*` in a name is no wildcard. For a wildcard, {remedy}"));
    Ok(())
}

pub fn unqualified_kind(target: &str, kind: &Kind, scope: &Scope) -> Option<KindQuery> {
    let (query, _) = split(target).ok()?;
    (query.group.is_none() && !kind.is_built_in() && query.find(&scope.kinds).is_none()).then_some(query)
}

/// One test or a list of tests. It is kept as raw JSON until the form is known, so that an error names its line.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Tests(Value);

/// A test holds, fails, or cannot compare. In a list of tests, one that fails settles the result.
///
/// A missing field fails every test but `exists: false`, except that `below` cannot compare it. A map or a list can be
/// compared only by `exists` and `empty`. In a `refuse`, `not` cannot compare a missing field either.
///
/// An object that cannot be compared makes `refuse` and `patch` exit 3, and keeps a wait waiting. A `delete` spares it,
/// and warns. To leave out the objects that lack the field, add `exists: true`. The message names the object and the
/// text, but never a Secret's value.
///
/// An operand with a decimal point must be in quotes, because Helm turns an unquoted `4.10` into `4.1`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TestEntry {
    /// The path of the field, such as `.status.phase`, `.spec.ports[0].name` or `.metadata.labels['helm.sh/chart']`. It
    /// has no wildcards or filters.
    #[schemars(extend("pattern" = FIELD_PATTERN, "x-rule" = "write a path, such as .status.phase or .metadata.labels['a.b/c']"))]
    field: String,
    /// Whether the field is there and is not null.
    exists: Option<bool>,
    /// Whether the field is an empty text, map or list. The field must be there.
    empty: Option<bool>,
    /// The field has this value. `3` equals `"3"`, `true` equals `"True"`, and `1Gi` equals `1024Mi`.
    equals: Option<Value>,
    /// The field is there, and has another value.
    not: Option<Value>,
    /// The field fits this pattern, in which `*` is any text and `?` is one character.
    matches: Option<String>,
    /// The field is a lower version, a smaller quantity or an earlier time than this.
    ///
    /// - A version is found in text such as `db-4.5.9`, `v4.6` or `postgres:16-alpine`. Text without one, such as
    ///   `latest`, `pr-1`, a date or a commit's hash, cannot be compared.
    /// - A version with `alpha`, `beta`, `rc`, `pre`, `preview`, `dev` or `snapshot` is below its release. One with the
    ///   name of an operating system or a runtime, such as `16-alpine`, counts as its release, unlike in Helm's
    ///   `semverCompare`.
    /// - Text that can be read in several ways has a result only if every reading gives the same one. `16-3.4` is below
    ///   17, but cannot be compared with 15. `1.2.3-1` may be a prerelease or a rebuild, and cannot be compared with
    ///   `1.2.3`.
    /// - If the field is a number, or either side has a unit or an exponent, the two are quantities. Other text with a
    ///   dot is a version, so `"1.9"` is below `"1.10"`, and `"0.25"` is not below `"0.5"`.
    /// - A time is written as `2027-01-31` or `2027-01-31T12:00:00Z`.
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
    let is_unset = |key: &str, operand: &Value| {
        operand.is_null()
            || key == "not" && operand.as_str().is_some_and(|text| ["", "null", "[]", "{}"].contains(&text.trim()))
    };
    if let Some((key, _)) = value.entries().find(|(key, operand)| is_unset(key, operand)) {
        let cause = format!("`{key}` is empty, which would widen the target");
        return Err(place.key(key).fail(cause, "fill it in, or remove it"));
    }
    let field = entry.field.parse().map_err(|cause| place.key("field").fail(cause, "correct it"))?;
    let operand = |key, value: Value| match value {
        Value::String(text) => Ok(Operand { text, quoting: Quoting::Quoted }),
        Value::Number(number) if number.is_f64() => {
            let Some(text) = number.as_f64().and_then(large_whole_number) else {
                let cause = format!("`{key}` is the unquoted number {number}, and YAML reads 4.10 as 4.1");
                return Err(place
                    .key(key)
                    .fail(cause, "put it in quotes. In a template, use `quote` on a quoted value"));
            };
            Ok(Operand { text, quoting: Quoting::Bare })
        }
        Value::Number(_) | Value::Bool(_) => Ok(Operand { text: value.to_string(), quoting: Quoting::Bare }),
        _ => {
            Err(place.key(key).fail(format!("`{key}` takes text, a number, or true or false"), "test one field of it"))
        }
    };
    let below =
        |value| operand("below", value)?.text.parse().map_err(|cause| place.key("below").fail(cause, "correct it"));
    let operators = [
        entry.empty.map(Operator::Empty),
        entry.exists.map(Operator::Exists),
        entry.equals.map(|value| operand("equals", value)).transpose()?.map(Operator::Equals),
        entry.not.map(|value| operand("not", value)).transpose()?.map(Operator::Not),
        entry.matches.map(|glob| Operator::Matches(WildMatch::new(&glob))),
        entry.below.map(below).transpose()?.map(Operator::Below),
    ];
    let tests: Vec<_> =
        operators.into_iter().flatten().map(|operator| FieldTest { field: Clone::clone(&field), operator }).collect();
    if tests.is_empty() {
        return Err(
            place.fail("this says nothing of the field", "add one of exists, empty, equals, not, matches and below")
        );
    }
    Ok(tests)
}

/// Helm prints whole numbers from a million upwards with an exponent, such as `1e+06`, which YAML reads as a float.
fn large_whole_number(number: f64) -> Option<String> {
    (number.fract() == 0.0 && number.abs() >= 1e6).then(|| format!("{number:.0}"))
}
