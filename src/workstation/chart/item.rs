//! One object of a release, and where it comes from.

use serde_json::Value;

use crate::{
    input::{ChartFile, FileOrigin},
    k8s::{Fields, Name, Object, ObjectRef, Resource, WebhookClient, kinds, view::pod::PodTemplate},
};

#[derive(derive_more::Display)]
#[display("{} ({origin})", object.short_name())]
pub struct Item {
    pub object: ObjectRef,
    pub body: Object,
    pub origin: ItemOrigin,
    pub pod: Option<PodTemplate>,
    /// The servers that this object makes the API server call.
    pub clients: Vec<WebhookClient>,
}

#[derive(Clone, PartialEq, derive_more::Display)]
pub enum ItemOrigin {
    /// The path of a template, relative to the chart's folder. Without Helm's `# Source:` comment, an input line.
    Template(String),
    /// A file under `crds/`, which Helm installs before anything else and never upgrades.
    #[display("{}{}", _0.prefix(), _0.path)]
    CrdFolder(ChartFile),
    /// The object is one of a plan's `crds`.
    #[display("the plan's crds")]
    PlanCrds,
    /// The object is applied by the plan's stage with this index.
    #[display("the plan's stage {}", _0 + 1)]
    Stage(usize),
}

impl From<FileOrigin> for ItemOrigin {
    fn from(origin: FileOrigin) -> Self {
        match origin {
            FileOrigin::Template(path) => Self::Template(path),
            FileOrigin::CrdFolder(file) => Self::CrdFolder(file),
        }
    }
}

impl Item {
    pub fn new(object: ObjectRef, body: Object, origin: ItemOrigin) -> Self {
        let mut clients = WebhookClient::all(&body);
        // An APIService without a Service is one that the API server itself serves.
        clients.retain(|client| client.service.is_some() || !object.resource.is(&kinds::API_SERVICE));
        Self { pod: PodTemplate::of(&object.resource, &body), clients, object, body, origin }
    }

    /// If this is one of cert-manager's Certificates, returns the Secret that it asks for.
    pub fn requested_secret(&self) -> Option<ObjectRef> {
        let name = self.body["spec"]["secretName"].text().parse::<Name>().ok()?;
        self.is(&kinds::CERTIFICATE).then_some(ObjectRef::new(kinds::SECRET, self.object.namespace.as_ref()?, name))
    }

    pub fn is(&self, resource: &Resource) -> bool {
        self.object.resource.is(resource)
    }

    pub fn is_object(&self, object: &ObjectRef) -> bool {
        self.object == *object
    }

    pub fn hook(&self) -> Option<&str> {
        self.body.annotation("helm.sh/hook")
    }

    /// Whether Helm creates this object as part of the release itself, between the pre hooks and the post hooks.
    pub fn is_release_object(&self) -> bool {
        matches!(self.origin, ItemOrigin::Template(_)) && self.hook().is_none()
    }

    pub fn runs_at(&self, event: &str) -> bool {
        self.hook().is_some_and(|events| events.split(',').any(|listed| listed.trim() == event))
    }

    /// Whether Helm has created this object by the time that the post hooks run.
    pub fn precedes_post(&self) -> bool {
        self.is_release_object() || self.runs_at("pre-install")
    }

    /// Helm runs hooks by weight, and then by name.
    pub fn runs_before(&self, other: &Self) -> bool {
        (self.weight(), &self.object.name) < (other.weight(), &other.object.name)
    }

    pub fn is_in_crd_folder(&self) -> bool {
        matches!(self.origin, ItemOrigin::CrdFolder(_))
    }

    pub fn is_test(&self) -> bool {
        self.hook().is_some_and(|events| events.trim().starts_with("test"))
    }

    /// Whether hookwright's own subchart renders this object.
    pub fn is_from_hookwright_chart(&self) -> bool {
        self.body.label("app.kubernetes.io/name") == Some("hookwright")
    }

    pub fn weight(&self) -> i64 {
        self.numeric_annotation("helm.sh/hook-weight").unwrap_or_default()
    }

    /// The object's Argo CD sync wave. Argo CD uses a Helm hook's weight if the object has no wave annotation.
    pub fn wave(&self) -> i64 {
        self.numeric_annotation("argocd.argoproj.io/sync-wave").unwrap_or_else(|| self.weight())
    }

    /// Whether any string in the object contains this word. The object's metadata and volume names are ignored.
    pub fn mentions(&self, word: &str) -> bool {
        fn contains_word(value: &Value, word: &str) -> bool {
            let is_boundary = |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c);
            let in_volume = |(key, child): (&String, &Value)| key != "name" && contains_word(child, word);
            let in_field = |(key, value): (&String, &Value)| match key.as_str() {
                "metadata" | "volumeMounts" => false,
                "volumes" => value.items().iter().flat_map(Fields::entries).any(in_volume),
                _ => contains_word(value, word),
            };
            value.text().split(is_boundary).any(|token| token == word)
                || value.items().iter().any(|child| contains_word(child, word))
                || value.entries().any(in_field)
        }
        contains_word(&self.body, word)
    }

    fn numeric_annotation(&self, annotation: &str) -> Option<i64> {
        self.body.annotation(annotation)?.trim().parse().ok()
    }
}

/// Cuts the origin from an [`Item`]'s description, since the origin changes when the object moves into a plan.
pub fn without_origin(description: &str) -> &str {
    description.split_once(" (").map_or(description, |(object, _)| object)
}
