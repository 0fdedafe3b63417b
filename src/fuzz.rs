//! Entry points for `fuzz/run`. They are compiled only into the fuzzer's build.

use std::fs;

use serde_json::{Value, json};

use crate::{
    cluster,
    duration::GoDuration,
    failure::Failure,
    input::{Folder, Source},
    k8s::{Bound, Fields, LabelSelector, Name, Namespace, Object, ObjectRef, ValuePath, kinds},
    pki::password_hash,
    plan,
    report::text::printable,
    steps::secrets::SecretMarks,
    stored::{last_run, signature::Signature},
    workstation::{self, RenderedChart},
};

/// Feeds `data` to the named parser, and panics if it misbehaves.
pub fn run(parser: &str, data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    match parser {
        "plan" | "changes" => load(data),
        "chart" => {
            let chart =
                Source::read("chart", data).and_then(|source| RenderedChart::read(&source, Namespace::default()));
            drop(chart.map(|chart| chart.problems()));
        }
        "source" => workstation::read_as_chart_files(&text),
        "crds" => drop(Source::read("crds", data).map(|source| source.into_separate_manifests().read())),
        "target" => drop(plan::wait_targets(&[text.into()], Namespace::default()).map(|waits| waits[0].to_string())),
        "duration" => {
            if let Ok(span) = text.parse::<GoDuration>() {
                assert_eq!(span.to_string().parse().ok(), Some(span));
            }
        }
        "template" => {
            let spec = json!({"spiffeIDTemplate": text, "className": "a"});
            let identity = json!({"apiVersion": "spire.spiffe.io/v1alpha1", "kind": "ClusterSPIFFEID", "metadata": {"name": "a"}, "spec": spec});
            load(json!({"stages": [{"apply": [identity]}]}).to_string().as_bytes());
        }
        "secret" => {
            for key in [json!({"text": text}), json!({"text": text, "with": {"d": {"uuid": {}}}})] {
                let keys = json!({"a": {"random": 8}, "b": key});
                load(json!({"secrets": [{"secret": "a", "keys": keys}]}).to_string().as_bytes());
            }
        }
        "condition" => compare(&text),
        "stored" => drop(serde_json::from_slice(data).map(|body| read_stored(&Object(body)))),
        "kubeconfig" => {
            let file = tempfile::NamedTempFile::new().and_then(|file| fs::write(&file, data).map(|()| file));
            drop(cluster::read_kubeconfig(file.expect("a temporary file").path()));
        }
        "reply" => {
            let object = ObjectRef::new(kinds::SECRET, &Namespace::default(), Name::fixed("a"));
            for code in [http::StatusCode::FORBIDDEN, http::StatusCode::INTERNAL_SERVER_ERROR] {
                for body in [data, json!({"message": text}).to_string().as_bytes()] {
                    let line = printable(&Failure::from(cluster::error_from(&object, code, body)).to_string());
                    assert!(!line.contains(char::is_control));
                }
            }
        }
        other => panic!("no parser is called {other}"),
    }
}

/// The first line is taken for a field's value, and each other line for a bound, a path and a label selector.
fn compare(text: &str) {
    let (value, operands) = text.split_once('\n').unwrap_or_default();
    let live = Object(json!({"metadata": {"labels": {"a": value}}, "a": [{"b": value}]}));
    for operand in operands.lines() {
        if let Ok(bound) = operand.parse::<Bound>() {
            let _ = (bound.is_above(value, false), bound.is_above(value, true));
            assert_ne!(bound.is_above(operand, false), Some(true), "a bound is below itself");
        }
        if let Ok(path) = operand.parse::<ValuePath>() {
            assert_eq!(path.remove_from(&mut live.0.clone()).as_ref(), path.find(&live));
        }
        let _ = operand.parse::<LabelSelector>().map(|selector| selector.matches(&live));
    }
}

/// Reads what the API server and earlier runs have recorded on an object.
fn read_stored(live: &Object) {
    drop(live.managed_fields().to_patch());
    let marks = SecretMarks::read(Some(live));
    assert_eq!(marks.changes_since(&marks), json!({}));
    drop(Signature::new(Some("a/b".into()), None, None).others_contents(live));
    drop(last_run::records_in(live));
    let _ = password_hash::has_bcrypt(live["hash"].text().as_bytes());
}

fn load(data: &[u8]) {
    let Ok(source) = Source::read("plan", data) else { return };
    // A plan with a path would make the fuzzer read local files.
    let mut has_path = false;
    let _ = source.for_each_document(|document, _| {
        let mut applied = document["stages"].items().iter().flat_map(|stage| stage["apply"].items());
        has_path |= !document["crds"]["paths"].is_null() || applied.any(Value::is_string);
        Ok(())
    });
    if !has_path {
        let _ = plan::load(&source, &Folder::current(), Namespace::default());
    }
}
