//! Whether every object fits the schema that a migration is about to store it under.

use serde_json::Value;

use super::survey::Survey;
use crate::{
    cluster::Extent,
    failure::{Failure, Result},
    k8s::{Fields, Object, crd, schema, schema::Effect},
    plan::Definition,
    run::Run,
};

#[derive(Default)]
pub struct Findings {
    /// The fields that would be erased.
    pub lost: Survey,
    /// Those that a webhook may or may not have carried over.
    pub doubtful: Survey,
}

/// Reading every object at the version `to` is also what proves a conversion webhook.
pub async fn survey(run: &Run, definition: &Definition, live: &Object, to: &str) -> Result<Findings> {
    let (cluster, resource, has_webhook) = (&run.cluster, &definition.defines.resource, crd::has_webhook(live));
    let mut findings = Findings::default();
    for from in crd::stored(live).into_iter().filter(|from| *from != to) {
        let (old, new) = (crd::schema(live, from), crd::schema(live, to));
        if !has_webhook && schema::compare(old, new).losses.is_empty() {
            continue;
        }
        if !crd::is_served(live, from) {
            let cause = format!("objects may be stored at {from}, which is not served, so they cannot be checked");
            return Err(Failure::refused(&definition.object, cause, "run the `pre` phase first, which serves it"));
        }
        let label = format!("storing {from} objects as {to}");
        let tally = |survey: &mut Survey, object: &Object| {
            for loss in schema::effects(object, old, new).into_iter().filter(Effect::is_loss) {
                survey.add(format!("{loss} ({label})"), object);
            }
        };
        let mut objects = cluster.list(&resource.at(from), Extent::Whole);
        if has_webhook {
            while let Some([object, converted]) = objects.next_converted(to).await? {
                match conversion(&object, &converted, new) {
                    Conversion::Carried => {}
                    Conversion::Unclear => tally(&mut findings.doubtful, &object),
                    Conversion::Erased => tally(&mut findings.lost, &object),
                }
            }
        } else {
            while let Some(object) = objects.next().await? {
                tally(&mut findings.lost, &object);
            }
        }
    }
    Ok(findings)
}

/// What a webhook did with the fields that the new schema has no place for.
#[derive(Debug, PartialEq)]
enum Conversion {
    Carried,
    /// Some values are gone and others are new, as when seconds become a duration.
    Unclear,
    /// Values are gone, and nothing came in their place.
    Erased,
}

/// The server prunes a converted object before anyone sees it, so this goes by the values in each.
fn conversion(original: &Object, converted: &Object, schema: &Value) -> Conversion {
    let (mut gone, mut gained) = (values(original, &Value::Null), Vec::new());
    for (value, is_default) in values(converted, schema) {
        match gone.iter().position(|(old, _)| *old == value) {
            Some(index) => drop(gone.swap_remove(index)),
            None => gained.extend((!is_default).then_some(value)),
        }
    }
    // A webhook may park fields in an annotation, in either direction. One that goes away is no loss.
    for map in ["labels", "annotations"] {
        let added =
            converted["metadata"][map].entries().filter(|(key, value)| original["metadata"][map][key] != **value);
        gained.extend(added.map(|(_, value)| value.text().to_owned()));
    }
    if gone.iter().all(|(old, _)| gained.iter().any(|new| new.contains(old))) {
        Conversion::Carried
    } else if gained.is_empty() {
        Conversion::Erased
    } else {
        Conversion::Unclear
    }
}

/// Each scalar outside the metadata, and whether it is its field's default.
fn values(object: &Object, schema: &Value) -> Vec<(String, bool)> {
    fn collect(value: &Value, schema: &Value, into: &mut Vec<(String, bool)>) {
        match value {
            Value::Null => {}
            Value::Object(map) => map.iter().for_each(|(key, it)| collect(it, &schema["properties"][key], into)),
            Value::Array(items) => items.iter().for_each(|it| collect(it, &schema["items"], into)),
            _ => into.push((value.as_str().map_or_else(|| value.to_string(), Into::into), schema["default"] == *value)),
        }
    }

    let mut found = Vec::new();
    for (key, value) in object.entries().filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
    {
        collect(value, &schema["properties"][key], &mut found);
    }
    found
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
        let outcome = |spec, note| conversion(&original, &object(spec, note), &schema);

        assert_eq!(outcome(json!({"count": 1, "size": 1, "wait": "90s"}), Value::Null), Conversion::Carried);
        assert_eq!(outcome(json!({"size": 1, "seconds": 90}), json!({"kept": "{replicas: 1}"})), Conversion::Carried);
        assert_eq!(outcome(json!({"count": 1, "size": 1, "wait": "1m30s"}), Value::Null), Conversion::Unclear);
        assert_eq!(outcome(json!({"size": 1, "seconds": 90, "mode": "auto"}), Value::Null), Conversion::Erased);
    }
}
