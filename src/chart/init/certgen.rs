//! Reads the arguments of kube-webhook-certgen's Jobs. They are known by those, whatever their image is called.

use std::collections::BTreeMap;

use super::proposal::{Draft, Part};
use crate::{
    chart::pod::{Pod, flag},
    k8s::{Name, ObjectRef, kinds, view::pod::Container},
    pki::AltName,
};

#[derive(Default)]
pub struct Jobs {
    pub creates: Vec<Create>,
    pub patches: Vec<Patch>,
}

pub struct Create {
    pub secret: ObjectRef,
    pub hosts: Vec<AltName>,
    pub keys: BTreeMap<Part, String>,
}

pub struct Patch {
    pub secret: ObjectRef,
    pub target: ObjectRef,
    pub fails_closed: bool,
}

impl Jobs {
    /// Marks each Job that does nothing else as replaced.
    pub fn read(draft: &mut Draft) -> Self {
        let (mut all, chart) = (Self::default(), draft.chart);
        let jobs = || chart.pods().filter(|pod| pod.owner.is(&kinds::JOB));
        let made: Vec<_> =
            jobs().flat_map(|pod| pod.template.containers.iter().filter_map(move |it| create(pod, it))).collect();
        for pod in jobs() {
            let mut own = Self::default();
            let is_understood = pod.template.containers.iter().all(|container| {
                // A `patch` of a Secret that no `create` makes has some other source, which is not known.
                let patches = patch(pod, container).filter(|it| made.iter().any(|made| made.secret == it[0].secret));
                let create = create(pod, container);
                let is_known = create.is_some() || patches.is_some();
                own.creates.extend(create);
                own.patches.extend(patches.into_iter().flatten());
                is_known
            });
            if is_understood && !(own.creates.is_empty() && own.patches.is_empty()) {
                draft.replace(pod.owner);
                all.creates.append(&mut own.creates);
                all.patches.append(&mut own.patches);
            }
        }
        all
    }
}

/// The container's arguments and its Secret, if it runs this command.
fn call(pod: Pod, container: &Container, command: &str) -> Option<(Vec<String>, ObjectRef)> {
    let arguments = pod.arguments(container);
    arguments.iter().take(2).find(|it| *it == command)?;
    let stated = flag(&arguments, "namespace").map(str::parse).transpose().ok()?;
    let name = flag(&arguments, "secret-name")?.parse::<Name>().ok()?;
    let secret = ObjectRef::new(kinds::SECRET, stated.as_ref().or(pod.owner.object.namespace.as_ref())?, name);
    Some((arguments, secret))
}

fn create(pod: Pod, container: &Container) -> Option<Create> {
    let (arguments, secret) = call(pod, container, "create")?;
    let hosts = flag(&arguments, "host")?.split(',').map(str::trim).filter(|host| !host.is_empty());
    let key = |(part, name)| (part, flag(&arguments, &format!("{name}-name")).unwrap_or(name).to_owned());
    Some(Create {
        hosts: hosts.map(str::parse).collect::<Result<_, _>>().ok()?,
        keys: [(Part::Ca, "ca"), (Part::Cert, "cert"), (Part::Key, "key")].map(key).into(),
        secret,
    })
}

/// Never empty.
fn patch(pod: Pod, container: &Container) -> Option<Vec<Patch>> {
    let (arguments, secret) = call(pod, container, "patch")?;
    let is_on = |switch| !flag(&arguments, switch).is_some_and(|it| ["false", "f", "0"].contains(&&*it.to_lowercase()));
    let named = [
        (kinds::VALIDATING_WEBHOOKS, "webhook-name", is_on("patch-validating")),
        (kinds::MUTATING_WEBHOOKS, "webhook-name", is_on("patch-mutating")),
        (kinds::API_SERVICE, "apiservice-name", true),
    ];
    let fails_closed = flag(&arguments, "patch-failure-policy") == Some("Fail");
    let mut patches = Vec::new();
    for (resource, key, _) in named.into_iter().filter(|(.., is_on)| *is_on) {
        if let Some(name) = flag(&arguments, key).and_then(|it| it.parse::<Name>().ok()) {
            patches.push(Patch {
                secret: secret.clone(),
                target: ObjectRef::cluster_wide(resource, name),
                fails_closed,
            });
        }
    }
    (!patches.is_empty()).then_some(patches)
}
