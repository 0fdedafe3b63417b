//! The plans that the chart has stored in the cluster, which `status`, `renew` and `rotate` use without the chart.
//!
//! A stored plan is not trusted, because anyone who can write a ConfigMap could have written it. So no file is ever read
//! for it, but only the texts in its own release's Secret. Every command uses it only if roles vouch for it. The chart puts
//! the plan's digest on the roles that a renewal needs, and the API server lets nobody write a role with permissions that
//! the writer lacks. A plan with such roles therefore comes from someone who could have made the same requests.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::migrate;
use crate::{
    cluster::{ApiError, Cluster, Extent, Fault, RetryPolicy},
    failure::{Failure, Result},
    input::{Files, Folder, Source},
    k8s::{Fields, Name, Namespace, Object, ObjectRef, Resource, decode_bytes, kinds, release, view::rbac},
    pki::fingerprint,
    plan::{
        self, Plan,
        footprint::{INVENTORY_SUFFIX, Phase, UseSubject, Verb},
    },
    warning::Warning,
};

/// hookwright's chart puts this annotation on each ConfigMap that holds a plan.
pub const CHECKSUM: &str = "hookwright/checksum";
pub const PLAN_KEY: &str = "plan.yaml";
/// The annotation with which a role vouches for a plan.
const DIGEST: &str = "hookwright/plan-digest";

/// The folder, beside a plan, of the files that the chart makes of its `text` keys.
pub const TEXT_FOLDER: &str = "text-values";

pub struct InstalledPlan {
    pub object: ObjectRef,
    /// The Helm release, as `NAMESPACE/NAME`, that the ConfigMap says it is from.
    pub release: Option<String>,
    text: String,
}

/// Why a stored plan is not used.
#[derive(derive_more::From)]
pub enum Unused {
    /// No role has any digest for it, as under `rbac.create: false`.
    #[from(skip)]
    WithoutRoles(Failure),
    /// It cannot be read, or is not the plan that its roles were rendered for.
    #[from(Failure, ApiError)]
    Faulty(Failure),
}

impl From<Unused> for Failure {
    fn from(unused: Unused) -> Self {
        let (Unused::WithoutRoles(failure) | Unused::Faulty(failure)) = unused;
        failure
    }
}

/// Whether this is the ConfigMap in which a release keeps its plan. Hooks have copies of their own.
pub fn is_plan(config_map: &Object) -> bool {
    config_map.annotation(CHECKSUM).is_some() && config_map.annotation("helm.sh/hook").is_none()
}

/// With no namespace, every namespace is searched.
pub async fn find(cluster: &Cluster, namespace: Option<&Namespace>) -> Result<Vec<InstalledPlan>, ApiError> {
    let mut list = cluster.list(&kinds::CONFIG_MAP, Extent::Metadata).within(namespace);
    let mut found = Vec::new();
    while let Some(live) = list.next().await? {
        if is_plan(&live)
            && let Some(object) = live.reference(&kinds::CONFIG_MAP)
        {
            found.extend(cluster.get(&object, Extent::Whole).await?.map(|live| InstalledPlan::new(object, &live)));
        }
    }
    Ok(found)
}

impl InstalledPlan {
    pub fn new(object: ObjectRef, live: &Object) -> Self {
        let name = live.annotation(release::HELM_NAME).or(live.label("app.kubernetes.io/instance"));
        let release = name.map(|name| format!("{}/{name}", live.namespace()));
        Self { object, release, text: live["data"][PLAN_KEY].text().into() }
    }

    pub fn has_text(&self, text: &str) -> bool {
        self.text.trim() == text.replace("\r\n", "\n").trim()
    }

    /// Whether the plan could have a certificate with this name. An implied CA appears only by its leaf's name.
    pub fn mentions(&self, secret: &str) -> bool {
        self.text.contains(secret.strip_suffix("-ca").unwrap_or(secret))
    }

    fn document(&self) -> Result<Value> {
        serde_json::from_str(&self.text).map_err(|error| {
            let cause = format!("its {} cannot be parsed at line {}", PLAN_KEY, error.line());
            Failure::refused(
                &self.object,
                cause,
                "upgrade its release, which writes the plan again; or pass a plan with -f",
            )
        })
    }

    fn home(&self) -> Namespace {
        self.object.namespace.clone().unwrap_or_default()
    }

    /// The inventory that must exist, because the plan has objects to apply.
    pub fn inventory(&self) -> Option<ObjectRef> {
        let whole = self.document().ok()?;
        let applies =
            whole["stages"].items().iter().flat_map(|stage| stage["apply"].items()).any(|manifest| !manifest.is_null());
        let name = whole["name"].as_str().filter(|name| applies && !name.is_empty())?;
        let namespace = whole["namespace"].text().parse().unwrap_or_else(|_| self.home());
        Some(ObjectRef::new(kinds::CONFIG_MAP, &namespace, format!("{name}{INVENTORY_SUFFIX}").parse::<Name>().ok()?))
    }

    /// Loads only the plan's certificates and Secrets, if it has any, and takes its author on trust.
    pub async fn load_unchecked(&self, cluster: &Cluster) -> Result<Option<Plan>> {
        let mut whole = self.document()?;
        migrate::stored_plan(&mut whole);
        let entries = ["certificates", "secrets"].into_iter().flat_map(|key| whole[key].items());
        if entries.map(|entry| entry["secret"].text()).all(str::is_empty) {
            return Ok(None);
        }
        let part: Value =
            ["name", "namespace", "certificates", "secrets"].into_iter().map(|key| (key, whole[key].clone())).collect();
        let source = Source::read(&self.object.to_string(), part.to_string().as_bytes())?;
        let texts = self.texts(cluster, &whole).await?;
        let mut plan = plan::load(&source, &Folder::Mounted(PathBuf::new(), texts), self.home())?;
        plan.release.is_installed = true;
        Ok(Some(plan))
    }

    /// The files that the chart has made of the plan's texts, from the Secret that delivers them.
    async fn texts(&self, cluster: &Cluster, plan: &Value) -> Result<Files> {
        let keys = plan["secrets"].items().iter().flat_map(|secret| secret["keys"].entries());
        let paths = keys.filter_map(|(_, key)| key["text"]["file"].as_str());
        let paths: Vec<_> = paths.filter(|path| Path::new(path).starts_with(TEXT_FOLDER)).collect();
        if paths.is_empty() {
            return Ok(Files::new());
        }
        let name = self.object.name.strip_suffix("-plan").and_then(|base| format!("{base}-files").parse::<Name>().ok());
        let Some(name) = name else { return Ok(Files::new()) };
        let secret = cluster.get(&ObjectRef::new(kinds::SECRET, &self.home(), name), Extent::Whole).await?;
        let file = |path: &str| {
            let value = secret.as_ref()?["data"].get(format!("file-{:.8}", fingerprint(path)))?;
            Some((path.into(), decode_bytes(value).into()))
        };
        Ok(paths.into_iter().filter_map(file).collect())
    }

    /// Loads the plan if roles with its digest have each permission that a renewal uses.
    ///
    /// A renewal does not read every generated Secret, so those in another namespace are left out unless a role allows that.
    pub async fn load(&self, cluster: &Cluster) -> Result<Option<Plan>, Unused> {
        let Some(mut plan) = self.load_unchecked(cluster).await? else { return Ok(None) };
        let mut roles = VouchingRoles { plan: self, cluster, read: BTreeMap::new() };
        // An incidental use only reads a Service's addresses, so it needs no role to vouch for it.
        for usage in plan.footprint.uses.iter().filter(|usage| !usage.purpose.needs().is_incidental) {
            let UseSubject { kind, namespace, name, .. } = &usage.subject;
            for verb in usage.purpose.needs().verbs_in(Phase::Renew, &usage.phases) {
                let Some(resource) = kind.known() else { return Err(roles.refusal(&usage.subject, verb)) };
                if !roles.allow(verb, resource, namespace.as_ref(), name.as_ref()).await? {
                    return Err(roles.refusal(&usage.subject, verb));
                }
            }
        }
        for secret in std::mem::take(&mut plan.secrets) {
            let ObjectRef { resource, namespace, name } = &secret.object;
            if *namespace == self.object.namespace
                || roles.allow(Verb::Get, resource, namespace.as_ref(), Some(name)).await?
            {
                plan.secrets.push(secret);
            } else {
                let cause = "is checked only with -f, since nothing shows that the plan's author may read it";
                Warning::PartialView.log(format_args!("{} of {} {cause}", secret.object, self.object));
            }
        }
        Ok(Some(plan))
    }
}

/// The roles that the chart renders for the renewal of one plan.
struct VouchingRoles<'a> {
    plan: &'a InstalledPlan,
    cluster: &'a Cluster,
    /// The Role in each namespace, and the ClusterRole, as far as those have been needed.
    read: BTreeMap<Option<Namespace>, Option<Object>>,
}

impl VouchingRoles<'_> {
    async fn allow(
        &mut self,
        verb: Verb,
        resource: &Resource,
        namespace: Option<&Namespace>,
        name: Option<&Name>,
    ) -> Result<bool> {
        let InstalledPlan { object, text, .. } = self.plan;
        let digest = fingerprint(format!("{}\n{}", object.namespace_and_name(), text.trim()));
        let narrowest = if resource.namespaced { namespace.cloned() } else { None };
        for namespace in [narrowest, None] {
            if !self.read.contains_key(&namespace) {
                self.read.insert(namespace.clone(), self.get(namespace.as_ref()).await?);
            }
            let role = self
                .read
                .get(&namespace)
                .and_then(Option::as_ref)
                .filter(|role| role.annotation(DIGEST) == Some(&digest));
            if role.is_some_and(|role| rbac::allows(role, &verb.to_string(), resource, name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A role that the user may not read vouches for nothing.
    async fn get(&self, namespace: Option<&Namespace>) -> Result<Option<Object>, ApiError> {
        let home = self.plan.home();
        let base = self.plan.object.name.strip_suffix("-plan").unwrap_or_default();
        let prefix = if namespace == Some(&home) { String::new() } else { format!("{home}:") };
        let Ok(name) = format!("{prefix}{base}-renew").parse::<Name>() else { return Ok(None) };
        let role = match namespace {
            Some(namespace) => ObjectRef::new(kinds::ROLE, namespace, name),
            None => ObjectRef::cluster_wide(kinds::CLUSTER_ROLE, name),
        };
        match self.cluster.with(RetryPolicy::Optional).get(&role, Extent::Whole).await {
            Err(ApiError { fault: Fault::Forbidden(_), .. }) => Ok(None),
            read => read,
        }
    }

    fn refusal(&self, UseSubject { kind, name, .. }: &UseSubject, verb: Verb) -> Unused {
        let object = &self.plan.object;
        let has_roles = self.read.values().flatten().any(|role| role.annotation(DIGEST).is_some());
        let reason = if has_roles {
            "It is not the plan that its release's roles were rendered for, or you may not read one of those"
        } else {
            "Its release has `rbac.create: false` or an older chart, or you may not read its roles, or no release has written it"
        };
        let request = format!("{verb} {}/{}", kind.query(), name.as_deref().unwrap_or_default());
        let cause =
            format!("this plan cannot be trusted, because nothing shows that its author may {request}. {reason}");
        let remedy = format!(
            "save it with `kubectl get {object} -o jsonpath='{{.data.plan\\.yaml}}' >plan.yaml` and read it. If it is right, add `-f plan.yaml` to `renew` or `rotate`"
        );
        let failure = Failure::refused(object, cause, remedy);
        if has_roles { Unused::Faulty(failure) } else { Unused::WithoutRoles(failure) }
    }
}
