//! Writes a proposal into a chart's folder, as new files.

use std::{collections::BTreeMap, fmt::Write as _, fs, io::Write, path::Path};

use serde_json::{Value, json};

use super::{
    crds,
    proposal::{MovedCrds, Proposal, ProposedPlan},
};
use crate::{
    failure::{Failure, Result},
    k8s::{Fields, Subdomain, view::webhook::CRD_SERVICE},
    report::text::yaml,
};

const TEMPLATE: &str = "templates/hookwright.yaml";
const RESOURCES: &str = "hookwright/resources.yaml";

/// Returns the paths of the new files. If any of the files exists already, nothing is written.
pub fn write(proposal: &Proposal, chart: &Path) -> Result<Vec<String>> {
    if !chart.join("Chart.yaml").is_file() {
        return Err(Failure::usage(chart.display(), "it has no Chart.yaml", "give --write the chart's own folder"));
    }
    let files = files(proposal)?;
    if let Some(path) = files.keys().map(|path| chart.join(path)).find(|path| path.symlink_metadata().is_ok()) {
        return Err(Failure::usage(path.display(), "it exists, and is not overwritten", "move it away, and run again"));
    }
    for (path, content) in &files {
        let path = chart.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(chart))
            .and_then(|()| fs::File::create_new(&path)?.write_all(content.as_bytes()));
        let remedy = "fix that, remove the files that were written, and run again";
        written.map_err(|error| Failure::refused(path.display(), format!("cannot be written: {error}"), remedy))?;
    }
    Ok(files.into_keys().collect())
}

fn files(proposal: &Proposal) -> Result<BTreeMap<String, String>> {
    let (mut files, Some(mut plan)) = (BTreeMap::new(), proposal.plan.clone()) else { return Ok(BTreeMap::new()) };
    if let Some(moved) = &proposal.moved_crds {
        for crd in &moved.bodies {
            // The CRD's name becomes a file name, so it must not contain a path.
            let name = crd["metadata"]["name"].text().parse::<Subdomain>();
            let name = name.map_err(|error| Failure::usage("a CRD of the chart", error, "correct its name"))?;
            let (extension, text) = match crd.to_string() {
                json if json.len() > crds::LARGEST_FILE => ("json", json + "\n"),
                _ => ("yaml", yaml(crd)),
            };
            files.insert(format!("{}/{name}.{extension}", moved.folder), text);
        }
        if moved.are_in_subchart() {
            let chart = json!({"apiVersion": "v2", "name": crds::SUBCHART, "version": "0.0.0"});
            files.insert(format!("charts/{}/Chart.yaml", crds::SUBCHART), yaml(&chart));
        }
    }
    // Manifests go into files, where Helm does not evaluate their own `{{ }}` expressions.
    if let Some(stage) = plan.stages.iter_mut().find(|stage| !stage.apply.is_empty()) {
        let documents = stage.apply.iter().flat_map(|manifest| ["---\n".into(), yaml(manifest)]);
        files.insert(RESOURCES.into(), documents.collect());
        stage.apply = vec![RESOURCES.into()];
    }
    files.insert(TEMPLATE.into(), template(proposal, plan, files.keys().any(|path| path.starts_with("hookwright/"))));
    Ok(files)
}

fn template(proposal: &Proposal, mut plan: ProposedPlan, has_files: bool) -> String {
    let mut text = String::from("{{- $files := dict }}\n");
    let mut folders: BTreeMap<_, _> =
        proposal.crd_folders.iter().map(|file| (file.prefix(), (&file.subcharts[..], "crds"))).collect();
    if has_files {
        folders.insert("./".into(), (&[][..], "hookwright"));
    }
    let own = [crds::SUBCHART.to_owned()];
    if proposal.moved_crds.as_ref().is_some_and(MovedCrds::are_in_subchart) {
        folders.insert(format!("charts/{}/", crds::SUBCHART), (&own, "files"));
    }
    for (prefix, (subcharts, folder)) in folders {
        let context =
            subcharts.iter().fold("$".to_owned(), |outer, name| format!("(index {outer}.Subcharts {name:?})"));
        let path = if subcharts.is_empty() { "$path".into() } else { format!("(print {prefix:?} $path)") };
        let _ = writeln!(
            text,
            "{{{{- range $path, $content := {context}.Files.Glob \"{folder}/**\" }}}}{{{{ $_ := set $files {path} $content }}}}{{{{ end }}}}"
        );
    }
    NameTemplater(proposal).template_plan(&mut plan);
    let name = format!("{}.hookwright-plan", proposal.chart.as_deref().unwrap_or("chart"));
    let _ = write!(
        text,
        "{{{{- $plan := include {name:?} . | fromYaml }}}}\n\
         {{{{- include \"hookwright.render\" (dict \"context\" .Subcharts.hookwright \"plan\" $plan \"files\" $files) }}}}\n\n\
         {{{{- /* These names follow the release as far as one rendering shows. Your own name helpers will do better. */}}}}\n\
         {{{{- define {name:?} }}}}\n{}{{{{- end }}}}\n",
        yaml(&plan)
    );
    text
}

/// Replaces the release's name and namespace with Helm expressions.
struct NameTemplater<'a>(&'a Proposal);

impl NameTemplater<'_> {
    fn template_plan(&self, plan: &mut ProposedPlan) {
        plan.name.iter_mut().for_each(|name| self.text(name));
        for patch in plan.crds.patches.values_mut() {
            if let Some(service) = patch.pointer_mut(&format!("/{}", CRD_SERVICE.join("/"))) {
                self.value(service);
            }
        }
        for certificate in &mut plan.certificates {
            let names = certificate.service.iter_mut().chain(&mut certificate.restart);
            names.chain([&mut certificate.secret]).for_each(|name| self.text(name));
            let values = certificate.inject.iter_mut().chain(certificate.more.get_mut("commonName"));
            values.for_each(|value| self.value(value));
            certificate.dns_names = certificate.dns_names.iter().map(|name| self.name(name)).collect();
        }
        for stage in &mut plan.stages {
            let patched = stage.patch.iter_mut().filter_map(|patch| patch.get_mut("target"));
            stage.wait.iter_mut().chain(patched).for_each(|value| self.value(value));
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Object(map) => {
                for (key, value) in map {
                    match key.as_str() {
                        "namespace" if *value == *self.0.namespace => *value = NAMESPACE.into(),
                        "namespace" => {}
                        _ => self.value(value),
                    }
                }
            }
            _ => {}
        }
    }

    fn text(&self, text: &mut String) {
        *text = match text.split_once('/') {
            Some(("crd" | "apiservice", _)) => return,
            Some((kind, name)) => format!("{kind}/{}", self.name(name)),
            None => self.name(text),
        };
    }

    /// Rewrites an object name or a host name that contains the release's name or namespace.
    fn name(&self, name: &str) -> String {
        let mut labels: Vec<_> = name.split('.').map(String::from).collect();
        if let [_, namespace, rest @ ..] = &mut labels[..]
            && *namespace == *self.0.namespace
            && rest.first().is_none_or(|label| label == "svc")
        {
            *namespace = NAMESPACE.into();
        }
        let name = labels.join(".");
        match self.0.release.as_ref().and_then(|release| name.strip_prefix(&**release)) {
            Some(rest) if rest.is_empty() || rest.starts_with(['-', '.']) => format!("{{{{ .Release.Name }}}}{rest}"),
            _ => name,
        }
    }
}

const NAMESPACE: &str = "{{ .Release.Namespace }}";
