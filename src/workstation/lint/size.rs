//! Finds a release or a ConfigMap that is close to Kubernetes's size limit of 1 MiB.

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzEncoder};

use crate::{
    k8s::{Fields, kinds},
    plan::lint::{Problem, Severity},
    workstation::chart::{delivery::RenderedPlan, rendered::Chart},
};

pub const LIMIT: usize = 1 << 20;
/// The warning comes early, because Helm also stores the chart's templates, which the rendered text does not show.
const NEAR: usize = LIMIT * 6 / 10;

pub fn check(chart: &Chart, plans: &[RenderedPlan], problems: &mut Vec<Problem>) {
    for item in chart.items_of_kind(&kinds::CONFIG_MAP) {
        let text: usize = item.body["data"].entries().map(|(_, value)| value.text().len()).sum();
        let bytes: usize = item.body["binaryData"].entries().map(|(_, value)| value.text().len() / 4 * 3).sum();
        if text + bytes > LIMIT {
            let cause = format!("it has {} bytes, and a ConfigMap holds 1 MiB", text + bytes);
            problems.push(Severity::Error.at(item, cause, "split the file, or save it as compact JSON"));
        }
    }
    if chart.recorded.len() < NEAR / 4 {
        return;
    }
    let manifests = stored_size(&serde_json::Value::from(&*chart.recorded).to_string());
    let mounted = plans.iter().flat_map(|rendered| &rendered.files);
    let own = mounted.filter(|(path, _)| !path.iter().any(|component| component == "charts"));
    let files: usize = own.map(|(_, bytes)| stored_size(&BASE64_STANDARD.encode(bytes))).sum();
    if manifests + files > NEAR {
        let share = |bytes| bytes * 100 / LIMIT;
        let more = match share(files) {
            0 => String::new(),
            files => format!(". The plan's files take {files}% more, unless they are a subchart's"),
        };
        let cause = format!(
            "its manifests take {}% of the 1 MiB that Helm can store, and the chart's templates come on top{more}",
            share(manifests)
        );
        let remedy = "keep large files in a subchart, whose files Helm does not store, or put the CRDs in the image";
        problems.push(Severity::error_if(manifests > LIMIT).at("the release", cause, remedy));
    }
}

/// Estimates the size of Helm's release record, which is JSON that is gzipped and then encoded in base64.
pub fn stored_size(json: &str) -> usize {
    let gzipped = io::copy(&mut GzEncoder::new(json.as_bytes(), Compression::best()), &mut io::sink());
    usize::try_from(gzipped.unwrap_or_default()).unwrap_or_default() * 4 / 3
}
