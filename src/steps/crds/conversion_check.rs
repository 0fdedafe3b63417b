//! Checks that every object fits the schema of the version at which a migration is about to store it.

use serde_json::{Value, json};

use super::survey::Survey;
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, Write},
    failure::{Failure, Result},
    k8s::{Crd, Fields, Object, Resource, contains, schema, schema::Effect},
    plan::Definition,
    run::Run,
};

/// Finds what objects would lose at version `to`. A webhook must convert each one, which proves that it works.
///
/// Once `to` is the storage version, a dry run takes each doubtful object there and back, and shows what it would lose.
pub async fn survey(run: &Run, definition: &Definition, live: Crd<'_>, to: &str) -> Result<Survey> {
    let (cluster, resource, has_webhook) = (&run.cluster, &definition.defines.resource, live.has_webhook());
    let mut lost = Survey::default();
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
                    Conversion::Unclear if live.storage_version() == to => {
                        for field in lost_in_round_trip(cluster, &resource.at(from), object.clone()).await? {
                            let effect = format!("loses {field} on the way to {to} and back ({label})");
                            lost.add(effect, &object);
                        }
                    }
                    Conversion::Carried | Conversion::Unclear => {}
                    Conversion::Erased => tally(&mut lost, &object),
                }
            }
        } else {
            let mut objects = cluster.list(&resource.at(from), Extent::Whole);
            while let Some(object) = objects.next().await? {
                tally(&mut lost, &object);
            }
        }
    }
    Ok(lost)
}

/// The fields that an object lacks, or has with another value, after it has been stored and is read again at `resource`.
///
/// A dry run converts its result to the storage version and back, as a real write does, and stores nothing.
async fn lost_in_round_trip(cluster: &Cluster, resource: &Resource, mut live: Object) -> Result<Vec<String>> {
    let Some(object) = live.reference(resource) else { return Ok(Vec::new()) };
    loop {
        match cluster.dry_run(&object, Write::merge(json!({}), &live)).await {
            Err(ApiError { fault: Fault::Conflict, .. }) => {}
            returned => return Ok(missing_fields(&live, &returned?)),
        }
        let Some(again) = cluster.get_served(&object, Extent::Whole).await? else { return Ok(Vec::new()) };
        live = again;
    }
}

fn missing_fields(original: &Object, returned: &Object) -> Vec<String> {
    fn collect(original: &Value, returned: &Value, path: &str, found: &mut Vec<String>) {
        for (key, value) in original.entries().filter(|(key, _)| !path.is_empty() || *key != "metadata") {
            if value.is_object() {
                collect(value, &returned[key], &format!("{path}.{key}"), found);
            } else if !contains(&returned[key], value) {
                found.push(format!("{path}.{key}"));
            }
        }
    }
    let mut found = Vec::new();
    collect(original, returned, "", &mut found);
    found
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
