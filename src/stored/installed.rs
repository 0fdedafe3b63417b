//! The plans that the chart has stored in the cluster, which `status`, `renew` and `rotate` use without the chart.
//!
//! A stored plan is not trusted, because anyone who can write a ConfigMap could have written it. So no file is ever
//! read for it, but only the texts in its own release's Secret. It is run only if roles vouch for it. The chart puts the plan's digest on the roles that a renewal
//! needs, and the API server lets nobody write a role with permissions that the writer lacks. A plan with such roles
//! therefore comes from someone who could have made the same writes.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::migrate;
use crate::{
    cluster::{ApiError, Cluster, Extent},
    failure::{Failure, Result},
    input::{Files, Folder, Source},
    k8s::{Fields, Name, Namespace, Object, ObjectRef, decode_bytes, kinds, view::rbac},
    pki::fingerprint,
    plan::{
        self, Plan,
        footprint::{INVENTORY_SUFFIX, Phase, UseSubject, Verb},
    },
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
    text: String,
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
        Self { object, text: live["data"][PLAN_KEY].text().into() }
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

    /// Loads only the plan's certificates and Secrets, if it has any. Only a text's path leads anywhere.
    pub async fn load(&self, cluster: &Cluster) -> Result<Option<Plan>> {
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
        plan::load(&source, &Folder::Mounted(PathBuf::new(), texts), self.home()).map(Some)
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

    /// Fails unless a role with this plan's digest has each permission that a renewal of `plan` uses.
    pub async fn check_vouched_for(&self, cluster: &Cluster, plan: &Plan) -> Result<()> {
        // An incidental use only reads a Service's addresses, so it needs no role to vouch for it.
        let uses = plan
            .footprint
            .uses
            .iter()
            .filter(|usage| !usage.purpose.needs().is_incidental)
            .map(|usage| (&usage.subject, usage.purpose.needs().verbs_in(Phase::Renew, &usage.phases)));
        let mut roles = BTreeMap::new();
        for (subject, verbs) in uses.filter(|(_, verbs)| !verbs.is_empty()) {
            let Some(resource) = subject.kind.known() else { return Err(self.refusal(subject, Verb::Get)) };
            let mut unproven = verbs;
            let own_namespace = if resource.namespaced { subject.namespace.clone() } else { None };
            for namespace in [own_namespace, None] {
                if !unproven.is_empty() && !roles.contains_key(&namespace) {
                    roles.insert(namespace.clone(), self.vouching_role(cluster, namespace.as_ref()).await?);
                }
                let role = roles.get(&namespace).and_then(Option::as_ref);
                unproven.retain(|verb| {
                    !role.is_some_and(|role| rbac::allows(role, &verb.to_string(), resource, subject.name.as_ref()))
                });
            }
            if let Some(verb) = unproven.first() {
                return Err(self.refusal(subject, *verb));
            }
        }
        Ok(())
    }

    /// The renewal's Role in this namespace, or its ClusterRole, if that has the digest of this plan.
    async fn vouching_role(&self, cluster: &Cluster, namespace: Option<&Namespace>) -> Result<Option<Object>> {
        let home = self.home();
        let base = self.object.name.strip_suffix("-plan").unwrap_or_default();
        let prefix = if namespace == Some(&home) { String::new() } else { format!("{home}:") };
        let Ok(name) = format!("{prefix}{base}-renew").parse::<Name>() else { return Ok(None) };
        let role = match namespace {
            Some(namespace) => ObjectRef::new(kinds::ROLE, namespace, name),
            None => ObjectRef::cluster_wide(kinds::CLUSTER_ROLE, name),
        };
        let digest = fingerprint(format!("{}\n{}", self.object.namespace_and_name(), self.text.trim()));
        Ok(cluster.get(&role, Extent::Whole).await?.filter(|live| live.annotation(DIGEST) == Some(&digest)))
    }

    fn refusal(&self, UseSubject { kind, name, .. }: &UseSubject, verb: Verb) -> Failure {
        let cause = format!(
            "this plan cannot be trusted, because nothing shows that its author may {verb} {}/{}. Either it has been changed since its release was installed, or that release has `rbac.create: false` or an older chart",
            kind.query(),
            name.as_deref().unwrap_or_default(),
        );
        Failure::refused(
            &self.object,
            cause,
            "upgrade the release. Or read the plan yourself, and if it is right, pass it with -f",
        )
    }
}
