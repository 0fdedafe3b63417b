//! The top level of a plan: its syntax, its checked form, and the start of every check that needs no cluster.
//!
//! The doc comments of the syntax types become the descriptions in `hookwright schema`.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    certificate::{Certificate, Injection},
    certificate_file::CertificateEntry,
    crd_files,
    crds::{CrdPolicy, CrdSettings, GivenCrds},
    definition::Definition,
    footprint::{Footprint, INVENTORY_SUFFIX, Phase, Sources},
    issuers,
    loader::Loader,
    manifest::Manifest,
    namespaces::{self, NamespaceEntry, NewNamespace},
    release::ReleaseArgs,
    scope::Scope,
    secrets::{self, Secret, SecretEntry},
    stage::{Stage, StageEntry},
    syntax::{self, Shorthand, SparseList},
    wait::{Wait, WaitEntry},
};
use crate::{
    failure::{Failure, Result},
    input::{Folder, Place, Source},
    k8s::{Fields, Namespace, ObjectRef, Subdomain, crd_record::Writer, kinds, release::NamespacedName},
    warning::Warning,
};

/// A plan says what hookwright does around a Helm release.
///
/// Every key is optional, but an empty plan is an error. `null`, `""`, `[]` and `{}` mean that a key is absent, except
/// inside a manifest or a patch. Relative paths start from the plan's folder. A duration is written as in Go, such as
/// `1h30m`, or in days, such as `90d`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "hookwright plan")]
struct PlanFile {
    /// The version of the plan's format.
    #[schemars(extend("enum" = [1, null]))]
    version: Option<u32>,
    /// The name of the inventory, which is the ConfigMap `NAME-hookwright-inventory`. Prune and cleanup need a name.
    ///
    /// A second release whose plan has the same name and namespace is refused in `pre`, and its uninstall removes
    /// nothing.
    name: Option<Subdomain>,
    /// The namespace of everything that names none. The chart sets the release's namespace. Without the chart, the
    /// default is that of `-n`, of the pod or of the kubeconfig.
    namespace: Option<Namespace>,
    /// The namespaces to create in `pre`. A namespace that is terminating is waited for and created again.
    create_namespaces: SparseList<Shorthand<NamespaceEntry>>,
    /// The CRDs to install and upgrade in `pre`.
    crds: CrdSettings,
    /// The certificates and CAs to issue, renew and inject.
    certificates: SparseList<CertificateEntry>,
    /// The Secrets whose passwords, keys and texts are generated in `pre`, after the certificates and the CRDs.
    secrets: SparseList<SecretEntry>,
    /// The stages, which run in this order within each phase.
    stages: SparseList<StageEntry>,
    /// Delete the objects that an earlier run applied and that the plan no longer has.
    ///
    /// Prune and cleanup keep an object, and go on listing it in the inventory, in these cases:
    ///
    /// - It is a CRD, a Namespace, a PersistentVolume, or a PersistentVolumeClaim, or its deletion would take one along.
    /// - It has `hookwright/keep: "true"`, Flux's label `prune: disabled`, or a keep annotation that hookwright did not
    ///   set.
    /// - It is a Secret or a ConfigMap with a key that someone else set, or whose origin is unknown.
    /// - Another plan has added to it.
    /// - It has Helm's marks, and Helm's record of the release cannot tell whether the chart renders it.
    /// - Its kind is not served.
    ///
    /// If an object cannot be read or deleted, or what it owns cannot be told, prune keeps it and exits 3. A rollback
    /// and cleanup keep it and warn.
    ///
    /// They keep an object and stop listing it if it has another UID, belongs to another plan or to cert-manager, is
    /// shared, or has been handed back.
    prune: bool,
}

pub struct Plan {
    pub name: Option<Subdomain>,
    pub release: ReleaseArgs,
    /// The ConfigMap that lists what the stages applied. Only a plan with a name has one.
    pub inventory: Option<ObjectRef>,
    pub scope: Scope,
    pub namespaces: Vec<NewNamespace>,
    pub crds: Vec<Definition>,
    pub crd_policy: CrdPolicy,
    /// Each issuer comes before the certificates that it signs.
    pub certificates: Vec<Certificate>,
    /// Each Secret comes after the Secrets that its `text` keys refer to.
    pub secrets: Vec<Secret>,
    pub stages: Vec<Stage>,
    pub operation: Operation,
    pub prune: bool,
    pub footprint: Footprint,
}

/// The Helm operation that this run is part of, as far as the chart's arguments show it.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// An install, an upgrade, a renewal, or any run by hand.
    Ordinary,
    /// Refusals are only warnings, and nothing is patched or deleted.
    Rollback,
    /// Helm may still be applying the release, and the post hook has yet to run.
    Early,
    /// The chart's evidence shows that Helm is uninstalling the release.
    Uninstall,
}

impl Plan {
    pub fn is_rollback(&self) -> bool {
        self.operation == Operation::Rollback
    }

    pub fn is_helm_uninstall(&self) -> bool {
        self.operation == Operation::Uninstall
    }

    /// Who this run records as a CRD's writer. A run with only `--crds` is nobody, since the last may have been for another chart.
    pub fn crd_writer(&self) -> Option<Writer> {
        let plan = self.name.as_ref().map(|name| format!("{}/{name}", self.scope.namespace));
        (!self.crd_policy.is_without_plan).then(|| Writer { plan, release: self.release.id() })
    }

    /// The inventory that the plan had before it was renamed. A plan that has lost its name has none to move it into.
    pub fn former_inventory(&self) -> Option<ObjectRef> {
        self.other_inventory(self.release.former_plan.as_ref()?)
    }

    /// The inventory that the plan had while its name lacked its parents. Other plans may have entries there too.
    pub fn unnested_inventory(&self) -> Option<ObjectRef> {
        self.other_inventory(&self.release.unnested_plan.as_ref()?.parse().ok()?)
    }

    fn other_inventory(&self, NamespacedName { namespace, name }: &NamespacedName) -> Option<ObjectRef> {
        let name = format!("{name}{INVENTORY_SUFFIX}").parse::<Subdomain>().ok()?;
        let other = ObjectRef::new(kinds::CONFIG_MAP, namespace, name);
        (*self.inventory.as_ref()? != other).then_some(other)
    }

    /// The Secret of the topmost issuer above this certificate, or its own if it has none.
    pub fn root_of(&self, secret: &ObjectRef) -> Option<&ObjectRef> {
        let own = self.certificates.iter().find(|own| own.secret == *secret);
        Some(&std::iter::successors(own, |own| self.certificates.get(own.issuer()?)).last()?.secret)
    }

    /// Why this phase may succeed without doing all that the plan asks, if it may.
    pub fn excuse(&self, phase: Phase) -> Option<Warning> {
        if self.is_rollback() {
            Some(Warning::Rollback)
        } else if phase.is_uninstall() {
            Some(Warning::Uninstall)
        } else {
            None
        }
    }

    /// The stages of one phase, each with its index among all the stages.
    pub fn stages_in(&self, phase: Phase) -> impl Iterator<Item = (usize, &Stage)> {
        self.stages.iter().enumerate().filter(move |(_, stage)| stage.phase == phase)
    }

    /// The stages whose waits and applies the early Job runs: those of `post`, up to the first that patches or deletes.
    ///
    /// Waits that no apply follows are left out, because they would only keep an installer waiting for that Job.
    pub fn early_stages(&self) -> impl Iterator<Item = (usize, &Stage)> {
        let stages = || self.stages_in(Phase::Post);
        let end = stages().find(|(_, stage)| stage.has_changes()).map_or(usize::MAX, |(index, _)| index);
        let provides = |stage: &Stage| !stage.apply.is_empty() || self.deferred_targets().next().is_some();
        let last = stages().filter(|(index, stage)| *index <= end && provides(stage)).map(|(index, _)| index).last();
        stages().take_while(move |(index, _)| Some(*index) <= last)
    }

    /// The stages that run before the one at `index`, in the same install, upgrade or rollback.
    pub fn stages_before(&self, phase: Phase, index: usize) -> impl Iterator<Item = &Stage> {
        let in_pre = self.stages_in(Phase::Pre).filter(move |_| phase == Phase::Post);
        in_pre.chain(self.stages_in(phase).take_while(move |(at, _)| *at < index)).map(|(_, stage)| stage)
    }

    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.stages.iter().flat_map(|stage| &stage.apply)
    }

    /// The CRDs under `crds`, and those that the stages apply.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.crds.iter().chain(self.manifests().filter_map(|manifest| manifest.definition.as_ref()))
    }

    /// Each Secret that a `text` refers to and that only a stage provides, which is too late for a first install.
    pub fn late_text_sources(&self) -> impl Iterator<Item = (&Secret, ObjectRef)> {
        let provides = |manifest: &Manifest, source: &ObjectRef| {
            manifest.reference.refers_to(source) || manifest.requested_secret().as_ref() == Some(source)
        };
        let sources =
            self.secrets.iter().flat_map(|secret| secret.sources().into_iter().map(move |source| (secret, source)));
        sources.filter(move |(_, source)| self.manifests().any(|manifest| provides(manifest, source)))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Injection> {
        self.certificates.iter().flat_map(|certificate| &certificate.inject)
    }

    pub fn deferred_targets(&self) -> impl Iterator<Item = &ObjectRef> {
        self.targets().filter(|target| target.is_deferred).map(|target| &target.object)
    }
}

pub fn json_schema() -> Value {
    // Draft 7 is the newest that both Helm and yaml-language-server understand.
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<PlanFile>().to_value()
}

/// Whether this key is valid anywhere in a plan.
fn is_known_key(key: &str) -> bool {
    static SCHEMA: LazyLock<Value> = LazyLock::new(json_schema);
    let mut parts = SCHEMA["definitions"].entries().map(|(_, part)| part).chain([&*SCHEMA]);
    parts.any(|part| part["properties"].get(key).is_some())
}

/// Relative paths start from `folder`. `namespace` is used where the plan names none.
pub fn load(source: &Source, folder: &Folder, namespace: Namespace) -> Result<Plan> {
    load_with_crds(source, folder, namespace, GivenCrds::default())
}

pub fn load_with_crds(source: &Source, folder: &Folder, namespace: Namespace, given: GivenCrds) -> Result<Plan> {
    let remedy = "add crds, certificates, secrets or stages; or if it was piped in, see why that command failed";
    let empty = || Failure::usage(&source.name, "the plan is empty", remedy);
    let (mut document, place) = only_document(source)?.ok_or_else(empty)?;
    super::unset::check(&document, &place)?;
    secrets::normalise_plan(&mut document, &place, is_known_key)?;
    let mut file = syntax::typed::<Option<PlanFile>>(&document, &place)?.ok_or_else(empty)?;
    if let Some(version) = file.version.filter(|version| *version != 1) {
        let cause = format!("this build reads plans of version 1, not {version}");
        return Err(place.key("version").fail(cause, "set `version: 1`, or use a newer hookwright"));
    }
    if file.prune && file.name.is_none() {
        return Err(place.key("prune").fail("prune needs the plan to have a name", "add `name:` at the top"));
    }

    // Manifests can be large, so they are dropped here. The footprint reads them from the checked plan instead.
    for stage in document["stages"].as_array_mut().into_iter().flatten() {
        stage.unset(&["apply"]);
    }

    let loader = Loader::new(folder);
    let crd_policy = CrdPolicy::new(&mut file.crds, &given);
    // The footprint reads this key from the document, and a flag may have set it.
    *document.at(&["crds", "migrate"]) = crd_policy.migrate.into();
    let crds = crd_files::load(&loader, file.crds, given, &crd_policy, &place.key("crds"))?;
    let scope = Scope {
        namespace: file.namespace.unwrap_or(namespace),
        kinds: crds.definitions.iter().map(|definition| definition.defines.clone()).collect(),
        staged_kinds: Vec::new(),
    };
    let inventory = file.name.as_ref().map(|name| inventory(name, &scope, &place.key("name"))).transpose()?;
    let namespaces = namespaces::check(&loader, file.create_namespaces, place.key("createNamespaces"))?;
    let certificates = issuers::resolve(file.certificates, &scope, place.key("certificates"))?;
    for (certificate, place) in &certificates {
        if certificate.managed().is_some() {
            loader.check_not_defined_twice(&certificate.secret, place)?;
        }
    }
    let secrets = secrets::check(&loader, file.secrets, &certificates, &document, &scope, &place.key("secrets"))?;
    let stages = Stage::parse_all(file.stages, &loader, &scope, file.prune, &place.key("stages"))?;
    for (certificate, place) in &certificates {
        check_order(certificate, &stages, place)?;
    }
    let entries = namespaces.len() + crds.definitions.len() + certificates.len() + secrets.len() + stages.len();
    if entries == 0 && !file.prune && crd_policy.exclude.is_empty() && !loader.is_partial() {
        return Err(empty());
    }
    let manifests: Vec<_> = stages.iter().flat_map(|stage| &stage.apply).collect();
    if !crds.is_empty() && !loader.is_partial() {
        let applied = manifests.iter().filter_map(|manifest| Some(&*manifest.definition.as_ref()?.object.name));
        crd_policy.warn_of_idle_entries(crds.names().chain(applied));
    }
    let crds = crds.definitions;
    let probes =
        stages.iter().flat_map(|stage| stage.wait.iter().filter_map(|wait| Some((wait.probe()?, stage.phase))));
    let document = &document;
    let probes = probes.collect();
    let footprint =
        Footprint::of(&Sources { document, scope: &scope, crds: &crds, manifests, probes, secrets: &secrets });
    for stage in &stages {
        stage.check_own_objects_untouched(&footprint, &place.key("stages"))?;
    }
    Ok(Plan {
        operation: Operation::Ordinary,
        footprint,
        secrets,
        certificates: certificates.into_iter().map(|(certificate, _)| certificate).collect(),
        // If some files could not be read, their objects would look as if they had left the plan, so nothing is pruned.
        prune: file.prune && !loader.is_partial(),
        name: file.name,
        release: ReleaseArgs::default(),
        stages,
        scope,
        inventory,
        namespaces,
        crds,
        crd_policy,
    })
}

/// The default plan, which only applies the embedded CRDs.
pub const EMBEDDED_ONLY: &[u8] = b"crds: {embedded: true}";

#[cfg(test)]
pub fn embedded_only(namespace: Namespace) -> Result<Plan> {
    load(&Source::read("the default plan", EMBEDDED_ONLY)?, &Folder::current(), namespace)
}

/// Parses the arguments of `wait`. An argument that starts with `{` is a map, as in a plan file.
pub fn wait_targets(arguments: &[String], namespace: Namespace) -> Result<Vec<Wait>> {
    let scope = Scope { namespace, ..Scope::default() };
    let parse = |(index, argument): (usize, &String)| {
        let yaml = if argument.starts_with('{') { argument.clone() } else { Value::from(&**argument).to_string() };
        let source = Source::read(&format!("target {}", index + 1), yaml.as_bytes())?;
        let empty = || Failure::usage(&source.name, "it is empty", "write kind/name");
        let (mut document, place) = only_document(&source)?.ok_or_else(empty)?;
        super::unset::check_target(&document, &place)?;
        syntax::normalise(&mut document, &place, is_known_key)?;
        let entry = syntax::typed::<Option<Shorthand<WaitEntry>>>(&document, &place)?.ok_or_else(empty)?;
        Wait::new(entry.0, &scope, &place)
    };
    arguments.iter().enumerate().map(parse).collect()
}

fn only_document(source: &Source) -> Result<Option<(Value, Place<'_>)>> {
    let mut found = None;
    source.for_each_document(|document, place| {
        if found.is_some() {
            return Err(place.fail("a second document starts here", "keep to one; manifests go under `apply`"));
        } else if document.get("apiVersion").is_some() && document.get("kind").is_some() {
            let remedy = "list the file under a stage's `apply`. Only the commands that read take a rendered chart";
            return Err(place.fail("this is a Kubernetes manifest, not a plan", remedy));
        }
        found = Some((document, place));
        Ok(())
    })?;
    Ok(found)
}

/// Refuses a stage that applies an `inject` target without `deferred: true`, and warns if one requests a Secret.
/// That would be a deadlock, because `post` waits for both before it runs any stage.
fn check_order(certificate: &Certificate, stages: &[Stage], place: &Place) -> Result<()> {
    for manifest in stages.iter().flat_map(|stage| &stage.apply) {
        let Some(object) = manifest.reference.known() else { continue };
        let is_awaited = |target: &Injection| target.key.is_none() && !target.is_deferred && target.object == *object;
        if certificate.inject.iter().any(is_awaited) {
            let cause = format!("{object} is awaited before the stage that applies it");
            let remedy = "give the target `deferred: true`, or let the chart render it; a CRD goes under `crds`";
            return Err(place.key("inject").fail(cause, remedy));
        }
        if manifest.requested_secret().as_ref() == Some(&certificate.secret) {
            place.warn(
                Warning::PlanAdvice,
                format!("this Secret is awaited before the stage that applies {object}, which blocks a first install"),
            );
        }
    }
    Ok(())
}

fn inventory(name: &Subdomain, scope: &Scope, place: &Place) -> Result<ObjectRef> {
    let name = format!("{name}{INVENTORY_SUFFIX}").parse::<Subdomain>();
    let name = name.map_err(|_| place.fail("the name is too long for the plan's inventory", "shorten it"))?;
    Ok(ObjectRef::new(kinds::CONFIG_MAP, &scope.namespace, name))
}
