//! Checks that every object fits the schema of the version at which a migration is about to store it.

use serde_json::Value;

use super::survey::Survey;
use crate::{
    cluster::Extent,
    failure::{Failure, Result},
    k8s::{Crd, Fields, Object, schema, schema::Effect},
    plan::Definition,
    run::Run,
};

#[derive(Default)]
pub struct Findings {
    /// The fields that would be erased.
    pub lost: Survey,
    /// The fields that the conversion webhook may or may not have preserved.
    pub doubtful: Survey,
}

/// Finds what objects would lose at version `to`. A webhook must convert each one, which proves that it works.
pub async fn survey(run: &Run, definition: &Definition, live: Crd<'_>, to: &str) -> Result<Findings> {
    let (cluster, resource, has_webhook) = (&run.cluster, &definition.defines.resource, live.has_webhook());
    let mut findings = Findings::default();
    for from in live.stored_versions().into_iter().filter(|from| *from != to) {
        let (old, new) = (live.schema(from), live.schema(to));
        if !has_webhook && schema::compare(old, new).losses.is_empty() {
            continue;
        }
        if !live.is_served(from) {
            let cause = format!("objects may be stored at {from}, which is not served, so they cannot be checked");
            return Err(Failure::refused(&definition.object, cause, "run the `pre` phase first, which serves it"));
        }
        let label = format!("storing {from} objects as {to}");
        let tally = |survey: &mut Survey, object: &Object| {
            for loss in schema::effects(object, old, new).into_iter().filter(Effect::is_loss) {
                survey.add(format!("{loss} ({label})"), object);
            }
        };
        if has_webhook {
            let mut objects = cluster.list_for_conversion(&resource.at(from));
            while let Some([object, converted]) = objects.next_converted(to).await? {
                match classify_conversion(&object, &converted, new) {
                    Conversion::Carried => {}
                    Conversion::Unclear => tally(&mut findings.doubtful, &object),
                    Conversion::Erased => tally(&mut findings.lost, &object),
                }
            }
        } else {
            let mut objects = cluster.list(&resource.at(from), Extent::Whole);
            while let Some(object) = objects.next().await? {
                tally(&mut findings.lost, &object);
            }
        }
    }
    Ok(findings)
}

/// What a conversion webhook did with the fields that the new schema does not have.
#[derive(Debug, PartialEq)]
enum Conversion {
    Carried,
    /// Some values disappeared and new values appeared, as when a number of seconds becomes a duration string.
    Unclear,
    /// Values disappeared, and no new value appeared in their place.
    Erased,
}

/// Compares the values of the two objects, because the API server prunes the webhook's output before we see it.
fn classify_conversion(original: &Object, converted: &Object, schema: &Value) -> Conversion {
    let mut after = scalar_values(converted, schema);
    // A webhook may keep fields in a label or an annotation, often as JSON.
    for map in ["labels", "annotations"] {
        for (key, text) in converted["metadata"][map].entries() {
            if original["metadata"][map][key] != *text {
                collect_scalars(&serde_json::from_str(text.text()).unwrap_or(text.clone()), &Value::Null, &mut after);
            }
        }
    }
    let (mut gone, mut has_gained) = (scalar_values(original, &Value::Null), false);
    for (value, is_default) in after {
        match gone.iter().position(|(old, _)| *old == value) {
            Some(index) => drop(gone.swap_remove(index)),
            None => has_gained |= !is_default,
        }
    }
    if gone.is_empty() {
        Conversion::Carried
    } else if has_gained {
        Conversion::Unclear
    } else {
        Conversion::Erased
    }
}

/// Each scalar value outside the metadata, with whether that value is its field's default.
fn scalar_values(object: &Object, schema: &Value) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    for (key, value) in object.entries().filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
    {
        collect_scalars(value, &schema["properties"][key], &mut found);
    }
    found
}

fn collect_scalars(value: &Value, schema: &Value, into: &mut Vec<(String, bool)>) {
    match value {
        Value::Null => {}
        Value::Object(map) => {
            map.iter().for_each(|(key, child)| collect_scalars(child, &schema["properties"][key], into));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_scalars(item, &schema["items"], into)),
        _ => into.push((value.as_str().map_or_else(|| value.to_string(), Into::into), schema["default"] == *value)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_conversion_is_judged_by_the_values_that_survive_it() {
        let object = |spec: Value, note: Value| {
            Object(json!({"metadata": {"generation": 1, "annotations": note}, "spec": spec}))
        };
        let original = object(json!({"replicas": 1, "size": 1, "seconds": 90}), Value::Null);
        let schema = json!({"properties": {"spec": {"properties": {"mode": {"default": "auto"}}}}});
        let outcome = |spec, note| classify_conversion(&original, &object(spec, note), &schema);

        assert_eq!(outcome(json!({"count": 1, "size": 1, "wait": "90"}), Value::Null), Conversion::Carried);
        let kept = json!({"kept": r#"{"replicas": 1}"#});
        assert_eq!(outcome(json!({"size": 1, "seconds": 90}), kept), Conversion::Carried);
        assert_eq!(outcome(json!({"size": 1, "seconds": 90, "image": "app:v1"}), Value::Null), Conversion::Unclear);
        assert_eq!(outcome(json!({"count": 1, "size": 1, "wait": "1m30s"}), Value::Null), Conversion::Unclear);
        assert_eq!(outcome(json!({"size": 1, "seconds": 90, "mode": "auto"}), Value::Null), Conversion::Erased);
    }
}
