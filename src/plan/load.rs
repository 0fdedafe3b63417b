//! Every check that needs no cluster, on the way from a file to a [`Plan`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    path::Path,
    sync::Mutex,
};

use serde_json::Value;

use super::{
    Certificate, Definition, Manifest, NewNamespace, Plan, Stage, Wait, certificate_file,
    file::{CrdSettings, NamespaceEntry, PlanFile, StageEntry, WaitEntry},
    manifest::{Loader, each_object},
    syntax::{self, List, Shorthand},
    target::Scope,
};
use crate::{
    failure::{Failure, Result},
    input::{Location, Place, Source},
    object::{Fields, Namespace, ObjectRef, Subdomain, kinds},
    spire,
};

/// Relative paths start from `folder`. `namespace` is used where the plan names none.
pub fn load(source: &Source, folder: &Path, namespace: Namespace) -> Result<Plan> {
    let empty = || Failure::usage(source.name(), "the plan is empty", "add crds, certificates or stages");
    let (document, place) = only_document(source)?.ok_or_else(empty)?;
    if document.get("apiVersion").is_some() && document.get("kind").is_some() {
        return Err(place.fail("this is a Kubernetes manifest, not a plan", "list the file under a stage's `apply`"));
    }
    let file = syntax::parse::<Option<PlanFile>>(document, &place)?.ok_or_else(empty)?;
    if let Some(version) = file.version.filter(|version| *version != 1) {
        let cause = format!("this build reads plans of version 1, not {version}");
        return Err(place.key("version").fail(cause, "set `version: 1`, or use a newer hookwright"));
    }
    if file.prune && file.name.is_none() {
        return Err(place.key("prune").fail("prune needs the plan to have a name", "add `name:` at the top"));
    }

    let files = Files { folder, loader: Loader::default(), names: Mutex::default() };
    let (on_unsafe, migrate) = (file.crds.on_unsafe, file.crds.migrate);
    let crds = files.definitions(file.crds, &place.key("crds"))?;
    let scope = Scope {
        namespace: file.namespace.unwrap_or(namespace),
        kinds: crds.iter().map(|definition| definition.defines.clone()).collect(),
    };
    let inventory = file.name.as_ref().map(|name| inventory(name, &scope, &place.key("name"))).transpose()?;
    let namespaces = files.namespaces(file.create_namespaces, place.key("createNamespaces"))?;
    let certificates = certificate_file::resolve(file.certificates, &scope, place.key("certificates"))?;
    for (certificate, place) in &certificates {
        if certificate.managed().is_some() {
            files.claim(&certificate.secret, place)?;
        }
    }
    let stages = file.stages.placed(place.key("stages")).map(|(stage, place)| files.stage(stage, &scope, &place));
    let stages: Vec<_> = stages.collect::<Result<_>>()?;
    for (certificate, place) in &certificates {
        check_order(certificate, &stages, place)?;
    }
    let plan = Plan {
        stages,
        certificates: certificates.into_iter().map(|(certificate, _)| certificate).collect(),
        namespace: scope.namespace,
        prune: file.prune,
        inventory,
        namespaces,
        crds,
        on_unsafe,
        migrate,
    };
    let is_idle = plan.namespaces.is_empty() && plan.crds.is_empty() && plan.certificates.is_empty();
    if is_idle && plan.stages.is_empty() && !plan.prune { Err(empty()) } else { Ok(plan) }
}

/// The plan that stands in when none is given.
pub fn embedded_only(namespace: Namespace) -> Result<Plan> {
    load(&Source::read("the default plan", &b"crds: {embedded: true}"[..])?, Path::new(""), namespace)
}

/// Targets from the command line. One that starts with `{` is a map, as in a plan.
pub fn wait_targets(arguments: &[String], namespace: Namespace) -> Result<Vec<Wait>> {
    let scope = Scope { namespace, kinds: Vec::new() };
    let parse = |(index, argument): (usize, &String)| {
        let yaml = if argument.starts_with('{') { argument.clone() } else { Value::from(&**argument).to_string() };
        let source = Source::read(&format!("target {}", index + 1), yaml.as_bytes())?;
        let empty = || Failure::usage(source.name(), "it is empty", "write kind/name");
        let (document, place) = only_document(&source)?.ok_or_else(empty)?;
        let entry = syntax::parse::<Option<Shorthand<WaitEntry>>>(document, &place)?.ok_or_else(empty)?;
        Wait::new(entry.0, &scope, &place)
    };
    arguments.iter().enumerate().map(parse).collect()
}

fn only_document(source: &Source) -> Result<Option<(Value, Place<'_>)>> {
    let mut found = None;
    source.for_each_document(|document, place| match found.replace((document, place.clone())) {
        None => Ok(()),
        Some(_) => Err(place.fail("a second document starts here", "keep to one; manifests go under `apply`")),
    })?;
    Ok(found)
}

/// `post` waits for each external Secret, and each target that is not deferred, before its first stage.
/// So no stage can be what makes one.
fn check_order(certificate: &Certificate, stages: &[Stage], place: &Place) -> Result<()> {
    for manifest in stages.iter().flat_map(|stage| &stage.apply) {
        let Some(object) = manifest.selector.known() else { continue };
        if certificate
            .inject
            .iter()
            .any(|target| target.key.is_none() && !target.is_deferred && target.object == *object)
        {
            let cause = format!("{object} is awaited before the stage that applies it");
            let remedy = "give the target `deferred: true`, or let the chart render it; a CRD goes under `crds`";
            return Err(place.key("inject").fail(cause, remedy));
        }
        let is_request = object.resource.kind == "Certificate" && object.namespace == certificate.secret.namespace;
        if is_request && manifest.body.value()["spec"]["secretName"] == *certificate.secret.name {
            place.warn(format!(
                "this Secret is awaited before the stage that applies {object}, which blocks a first install"
            ));
        }
    }
    Ok(())
}

fn inventory(name: &Subdomain, scope: &Scope, place: &Place) -> Result<ObjectRef> {
    let name = format!("{name}-hookwright-inventory").parse::<Subdomain>();
    let name = name.map_err(|_| place.fail("the name is too long for the plan's inventory", "shorten it"))?;
    Ok(ObjectRef::new(kinds::CONFIG_MAP, &scope.namespace, name))
}

/// Follows a plan's paths, and sees that no object is named twice.
struct Files<'a> {
    folder: &'a Path,
    loader: Loader,
    names: Mutex<BTreeSet<String>>,
}

impl Files<'_> {
    fn claim(&self, object: impl Display, place: &Place) -> Result<()> {
        let mut names = self.names.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if names.insert(object.to_string()) {
            return Ok(());
        }
        Err(place.fail(format!("{object} is in the plan twice"), "remove or rename one of the two"))
    }

    fn namespaces(&self, entries: List<Shorthand<NamespaceEntry>>, place: Place) -> Result<Vec<NewNamespace>> {
        let present = |map: BTreeMap<_, Option<_>>| map.into_iter().filter_map(|(k, v)| Some((k, v?))).collect();
        let namespace = |(Shorthand(entry), place): (Shorthand<NamespaceEntry>, Place)| {
            let object = ObjectRef::cluster_wide(kinds::NAMESPACE, entry.name);
            self.claim(&object, &place)?;
            Ok(NewNamespace { object, labels: present(entry.labels), annotations: present(entry.annotations) })
        };
        entries.placed(place).map(namespace).collect()
    }

    fn definitions(&self, settings: CrdSettings, place: &Place) -> Result<Vec<Definition>> {
        let mut files: Vec<_> = Location::embedded_crds().filter(|_| settings.embedded).collect();
        let mut seen = BTreeSet::new();
        for (path, place) in settings.paths.placed(place.key("paths")) {
            files.extend(Location::expand(&self.folder.join(path), &mut seen, &place)?);
        }
        let patches: Value = settings.patches.iter().map(|(name, patch)| (name, Value::from(patch.clone()))).collect();
        if let Some(expression) = place.key("patches").helm_expression_in(&patches) {
            return Err(syntax::unrendered(&expression));
        }
        let definitions = Loader::read(&files, |body, place| {
            let patch = patches[body["metadata"]["name"].text()].as_object();
            let definition = Definition::new(body, patch, place)?;
            self.loader.count(&definition.body, place)?;
            self.claim(&definition.object, place)?;
            Ok(definition)
        })?;
        if definitions.is_empty() && !files.is_empty() {
            return Err(place.key("paths").fail("these files hold no CRD", "correct the paths"));
        }
        match settings.patches.keys().find(|name| !definitions.iter().any(|crd| *crd.object.name == ***name)) {
            Some(name) => {
                let cause = format!("there is a patch for {name}, but no such CRD in the plan");
                Err(place.key("patches").key(name).fail(cause, "correct the name, or add the CRD"))
            }
            None => Ok(definitions),
        }
    }

    fn stage(&self, entry: StageEntry, scope: &Scope, place: &Place) -> Result<Stage> {
        let wait = entry.wait.placed(place.key("wait")).map(|(entry, place)| Wait::new(entry.0, scope, &place));
        let wait = wait.collect::<Result<_>>()?;
        let manifest = |body: Value, place: &Place| {
            let namespace = body["metadata"]["namespace"].as_str().unwrap_or(&scope.namespace).to_owned();
            let checked = (body["apiVersion"].text().starts_with(kinds::SPIRE)).then(|| body.clone());
            let manifest = Manifest::new(body, scope, place)?;
            checked.map_or(Ok(()), |body| spire::check(&body, place))?;
            self.loader.count(&manifest.body, place)?;
            match manifest.selector.known() {
                Some(object) => self.claim(object, place)?,
                None => self.claim(format!("{} -n {namespace}", manifest.selector), place)?,
            }
            Ok(manifest)
        };
        let (mut apply, mut seen) = (Vec::new(), BTreeSet::new());
        for (item, place) in entry.apply.placed(place.key("apply")) {
            match item {
                Value::String(path) if path.contains('\n') => {
                    return Err(place.fail("this is a block of text, not a manifest or a path", "remove the `|`"));
                }
                Value::String(path) if path.is_empty() => {}
                Value::Object(map) if map.is_empty() => {}
                Value::String(path) => {
                    let files = Location::expand(&self.folder.join(path), &mut seen, &place)?;
                    apply.extend(Loader::read(&files, manifest)?);
                }
                inline => each_object(inline, &place, &mut |body, place| manifest(body, place).map(|m| apply.push(m)))?,
            }
        }
        Ok(Stage { wait, apply })
    }
}
