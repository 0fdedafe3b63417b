//! One object of a release, and where it comes from.

use std::fmt;

use serde_json::Value;

use crate::k8s::{Fields, Name, Object, ObjectRef, Resource, WebhookClient, kinds, view::pod::PodTemplate};

pub struct Item {
    pub object: ObjectRef,
    pub body: Object,
    pub origin: Origin,
    pub pod: Option<PodTemplate>,
    /// The servers that this object makes the API server call.
    pub clients: Vec<WebhookClient>,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    /// A template, by its path from the chart's folder. If Helm's comment is missing, a line of the input.
    Template(String),
    /// A file under `crds/`, which Helm installs before anything else and never upgrades.
    CrdFolder(ChartFile),
    /// A plan's `crds`.
    PlanCrds,
    /// The `apply` of the plan's stage with this index.
    Stage(usize),
}

#[derive(Clone, PartialEq)]
pub struct ChartFile {
    /// The subcharts that lead to it, outermost first.
    pub subcharts: Vec<String>,
    /// From the folder of the last of those.
    pub path: String,
}

impl Origin {
    /// `source` is what follows the chart's own name in Helm's `# Source:` comment.
    pub fn of(source: &str) -> Self {
        let (mut subcharts, mut path) = (Vec::new(), source);
        while let Some((subchart, rest)) = path.strip_prefix("charts/").and_then(|it| it.split_once('/')) {
            subcharts.push(subchart.to_owned());
            path = rest;
        }
        if path.starts_with("crds/") {
            Self::CrdFolder(ChartFile { subcharts, path: path.into() })
        } else {
            Self::Template(source.into())
        }
    }
}

impl ChartFile {
    /// The folder of its chart, with a final `/` unless that is the outermost one.
    pub fn prefix(&self) -> String {
        self.subcharts.iter().flat_map(|name| ["charts/", name, "/"]).collect()
    }
}

impl Item {
    pub fn new(object: ObjectRef, body: Object, origin: Origin) -> Self {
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

    pub fn is_at(&self, object: &ObjectRef) -> bool {
        self.object == *object
    }

    pub fn hook(&self) -> Option<&str> {
        self.body.annotation("helm.sh/hook")
    }

    /// Whether Helm makes it between the pre hooks and the post hooks.
    pub fn is_ordinary(&self) -> bool {
        matches!(self.origin, Origin::Template(_)) && self.hook().is_none()
    }

    pub fn runs_at(&self, event: &str) -> bool {
        self.hook().is_some_and(|events| events.split(',').any(|it| it.trim() == event))
    }

    /// Whether Helm has made it by the time of the post hooks.
    pub fn precedes_post(&self) -> bool {
        self.is_ordinary() || self.runs_at("pre-install")
    }

    /// Helm runs hooks by weight, and then by name.
    pub fn runs_before(&self, other: &Self) -> bool {
        (self.weight(), &self.object.name) < (other.weight(), &other.object.name)
    }

    pub fn is_in_crd_folder(&self) -> bool {
        matches!(self.origin, Origin::CrdFolder(_))
    }

    pub fn is_test(&self) -> bool {
        self.hook().is_some_and(|events| events.trim().starts_with("test"))
    }

    /// Whether hookwright's own chart renders it.
    pub fn is_hookwrights(&self) -> bool {
        self.body.label("app.kubernetes.io/name") == Some("hookwright")
    }

    pub fn weight(&self) -> i64 {
        self.number("helm.sh/hook-weight").unwrap_or_default()
    }

    /// Argo CD takes a hook's weight for its wave, unless a wave is given.
    pub fn wave(&self) -> i64 {
        self.number("argocd.argoproj.io/sync-wave").unwrap_or_else(|| self.weight())
    }

    /// Whether any text in it has this word. Its own metadata and the names of its volumes do not count.
    pub fn mentions(&self, word: &str) -> bool {
        fn has(value: &Value, word: &str) -> bool {
            let is_boundary = |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c);
            let in_field = |(key, value): (&String, &Value)| match key.as_str() {
                "metadata" | "volumeMounts" => false,
                "volumes" => {
                    value.items().iter().flat_map(Fields::entries).any(|(key, it)| key != "name" && has(it, word))
                }
                _ => has(value, word),
            };
            value.text().split(is_boundary).any(|it| it == word)
                || value.items().iter().any(|it| has(it, word))
                || value.entries().any(in_field)
        }
        has(&self.body, word)
    }

    fn number(&self, annotation: &str) -> Option<i64> {
        self.body.annotation(annotation)?.trim().parse().ok()
    }
}

/// `kind/name`, without the API group that a message has no need of.
pub fn short(object: &ObjectRef) -> String {
    format!("{}/{}", object.resource.kind.to_ascii_lowercase(), object.name)
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", short(&self.object), self.origin)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template(path) => f.write_str(path),
            Self::CrdFolder(file) => write!(f, "{}{}", file.prefix(), file.path),
            Self::PlanCrds => f.write_str("the plan's crds"),
            Self::Stage(index) => write!(f, "the plan's stage {}", index + 1),
        }
    }
}
