//! Checks that every object fits the schema of the version at which a migration is about to store it.

use std::pin::pin;

use futures_util::{TryStreamExt, stream};
use serde_json::{Value, json};

use super::{objects::Objects, survey::Survey};
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, Write},
    concurrency::AT_ONCE,
    failure::{Failure, Result},
    k8s::{Fields, Object, ObjectRef, Resource, contains, schema, schema::Effect},
};

/// A version's name and its schema.
type Version<'a> = (&'a str, &'a Value);

/// What objects would lose at the new storage version, and what they would lack there.
#[derive(Default)]
pub struct Misfits {
    lost: Survey,
    lacking: Survey,
}

impl Misfits {
    /// Examines an object that no webhook converts, so that only its `apiVersion` changes.
    pub fn examine(&mut self, object: &Object, from: Version, to: Version) {
        self.add_losses(object, from, to);
        for field in schema::newly_required(object, from.1, to.1) {
            self.lacking.add(format!("requires {field} {}", label(from, to)), object);
        }
    }

    fn add_losses(&mut self, object: &Object, from: Version, to: Version) {
        for loss in schema::effects(object, from.1, to.1).into_iter().filter(Effect::is_loss) {
            self.lost.add(format!("{loss} {}", label(from, to)), object);
        }
    }

    pub fn into_sentences(self) -> Vec<String> {
        let lost = self.lost.sentences("used by", "; first move or remove that field in those objects");
        let way_on = "; first set that field in those objects. If their version has no such field, save and delete them, and create them again afterwards";
        lost.chain(self.lacking.sentences("missing from", way_on)).collect()
    }
}

fn label((from, _): Version, (to, _): Version) -> String {
    format!("(storing {from} objects as {to})")
}

pub fn may_not_fit(old: &Value, new: &Value) -> bool {
    let comparison = schema::compare(old, new);
    !comparison.losses.is_empty() || !comparison.tightened.is_empty()
}

/// Finds the objects that do not fit version `to`. A webhook must convert each one, which proves that it works.
pub async fn survey(objects: Objects<'_>, to: &str) -> Result<Misfits> {
    let Objects { cluster, resource, live } = objects;
    let mut misfits = Misfits::default();
    for from in live.stored_versions().into_iter().filter(|from| *from != to) {
        let old = (from, live.schema(from));
        let new = (to, live.schema(to));
        if !live.has_webhook() && !may_not_fit(old.1, new.1) {
            continue;
        }
        if !live.is_served(from) {
            let cause = format!("objects may be stored at {from}, which is not served, so they cannot be checked");
            let remedy = "run the `pre` phase first, which serves it";
            return Err(Failure::refused(ObjectRef::definition_of(resource), cause, remedy));
        }
        if live.has_webhook() {
            survey_conversions(objects, old, new, &mut misfits).await?;
        } else {
            let mut list = cluster.list(&resource.at(from), Extent::Whole);
            while let Some(object) = list.next().await? {
                misfits.examine(&object, old, new);
            }
        }
    }
    Ok(misfits)
}

/// Once `to` is the storage version, a dry run takes each object that the webhook changes there and back.
async fn survey_conversions(
    objects: Objects<'_>,
    from: Version<'_>,
    to: Version<'_>,
    misfits: &mut Misfits,
) -> Result<()> {
    let cluster = objects.cluster;
    let resource = objects.resource.at(from.0);
    let list = cluster.list_in_real_run(
        &resource,
        Extent::Whole,
        "conversion is proven only by a run, once its webhook answers",
    );
    let pairs = stream::try_unfold(list, async |mut list| {
        Ok::<_, ApiError>(list.next_converted(to.0).await?.map(|pair| (pair, list)))
    });
    let try_out = async |[object, converted]: [Object; 2]| {
        let conversion = classify_conversion(&object, &converted, to.1);
        let is_changed = !missing_fields(&object, &converted).is_empty();
        if !is_changed || objects.live.storage_version() != to.0 {
            return Ok((object, conversion, Vec::new()));
        }
        match lost_in_round_trip(cluster, &resource, object.clone()).await {
            // The rewrite names each object that admission rejects.
            Err(error) if conversion == Conversion::Carried && error.fault.is_rejection() => {
                Ok((object, conversion, Vec::new()))
            }
            fields => Ok((object, conversion, fields?)),
        }
    };
    let mut results = pin!(pairs.map_ok(try_out).try_buffered(AT_ONCE));
    while let Some((object, conversion, fields)) = results.try_next().await? {
        if conversion == Conversion::Erased {
            misfits.add_losses(&object, from, to);
        }
        for field in fields {
            misfits.lost.add(format!("loses {field} on the way to {} and back {}", to.0, label(from, to)), &object);
        }
    }
    Ok(())
}

/// The fields that an object lacks, or has with another value, after it has been stored and is read again at `resource`.
///
/// A dry run converts its result to the storage version and back, as a real write does, and stores nothing.
async fn lost_in_round_trip(cluster: &Cluster, resource: &Resource, mut live: Object) -> Result<Vec<String>, ApiError> {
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
        for (key, value) in original
            .entries()
            .filter(|(key, _)| !path.is_empty() || !["apiVersion", "metadata"].contains(&key.as_str()))
        {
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
    let mut gone = scalar_values(original, &Value::Null);
    let mut has_gained = false;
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
