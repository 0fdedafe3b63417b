//! Runs `helm`.

use std::{
    env,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use super::setting::Setting;
use crate::{
    failure::{Failure, Result},
    input::{ParseCache, Source},
    report::log::clipped,
    workstation::chart::rendered::Chart,
};

/// Some builds of Helm assume a version of Kubernetes that most charts refuse.
const KUBERNETES_VERSION: &str = "1.34.0";
/// Helm lives for a fraction of a second, so it collects garbage only if it grows this large.
const GO_RUNTIME: [(&str, &str); 2] = [("GOGC", "off"), ("GOMEMLIMIT", "400MiB")];

/// The reason for which Helm refuses a chart, or for which its output cannot be read.
#[derive(Clone, derive_more::Display)]
pub struct HelmError(pub String);

/// Renderings have most of their documents in common, so each of those is parsed only once.
#[derive(Default)]
pub struct Renderer(ParseCache);

impl Renderer {
    /// The outer error means that Helm cannot be run at all.
    pub fn render(&self, chart: &Path, setting: &Setting) -> Result<Result<Chart, HelmError>> {
        let mut helm = helm();
        helm.args(["template", &setting.release]).arg(chart).arg("--include-crds");
        helm.args(["--namespace", &setting.namespace, "--kube-version", KUBERNETES_VERSION]);
        helm.args(setting.is_upgrade.then_some("--is-upgrade"));
        if let Some(file) = &setting.file {
            helm.arg("--values").arg(file);
        }
        let output = run(helm.args(["--values", "-"]), &setting.values().to_string())?;
        Ok(output.and_then(|text| {
            let source = Source::of_text("Helm's output", text);
            Chart::parse(&source, setting.namespace.clone(), Some(&self.0)).map_err(HelmError::from)
        }))
    }
}

impl From<Failure> for HelmError {
    fn from(failure: Failure) -> Self {
        Self(crate::failure::joined(failure.findings, "; "))
    }
}

/// Packs a chart's folder into another folder, with exactly the files that Helm would load.
pub(super) fn package(chart: &Path, destination: &Path) -> Result<Result<(), HelmError>> {
    Ok(run(helm().arg("package").arg("--destination").arg(destination).arg("--").arg(chart), "")?.map(drop))
}

fn helm() -> Command {
    let mut helm = Command::new(env::var_os("HELM_BIN").unwrap_or("helm".into()));
    helm.env_remove("HELM_DEBUG").envs(GO_RUNTIME);
    helm
}

fn run(helm: &mut Command, input: &str) -> Result<Result<String, HelmError>> {
    let child = helm.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let output = child.and_then(|mut child| {
        // Helm may fail before it reads its input, and then says why.
        let _ = child.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
        child.wait_with_output()
    });
    let remedy = "install Helm 3 or 4, or name the program in HELM_BIN";
    let output = output.map_err(|error| Failure::usage("helm", format!("it cannot be run: {error}"), remedy))?;
    if output.status.success() {
        return Ok(Ok(String::from_utf8_lossy(&output.stdout).into()));
    } else if output.status.code().is_none() {
        return Err(Failure::refused("helm", format!("it ended with {}", output.status), "check the free memory"));
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let error = said.split_once("Error: ").map_or(&*said, |(_, error)| error);
    let words: Vec<_> = error.split("Use --debug").take(1).flat_map(str::split_whitespace).collect();
    Ok(Err(HelmError(clipped(&words.join(" ")))))
}
