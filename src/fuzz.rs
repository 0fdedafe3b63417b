//! Entry points for `fuzz/run`. They are compiled only into the fuzzer's build.

use serde_json::{Value, json};

use crate::{
    chart,
    chart::Chart,
    cluster,
    duration::GoDuration,
    failure::Failure,
    input::{Folder, Source},
    k8s::{Fields, Name, Namespace, ObjectRef, kinds},
    plan,
    report::text::printable,
};

/// Feeds `data` to the named parser, and panics if it misbehaves.
pub fn run(parser: &str, data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    match parser {
        "plan" => load(data),
        "chart" => {
            let chart = Source::read("chart", data).and_then(|source| Chart::read(&source, None));
            if let Ok(mut chart) = chart {
                let _ = chart::init::propose(&chart).map(|proposal| chart::init::text(&proposal));
                let _ = chart::plans(&mut chart).map(|plans| chart::lint::check(&chart, &plans));
            }
        }
        "source" => chart::init::read_as_chart_files(&text),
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
