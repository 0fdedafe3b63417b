//! Reads the chart's kube-webhook-certgen Jobs, which are recognized by their arguments and not by their image.

use std::collections::BTreeMap;

use crate::{
    k8s::{Name, ObjectRef, kinds, view::pod::Container},
    pki::AltName,
    workstation::chart::{
        item::Item,
        pod::{Pod, flag},
        rendered::Chart,
    },
};

/// A Job with any other flag is from a fork that does more, so it is not replaced.
const KNOWN_FLAGS: &str = "host namespace secret-name ca-name cert-name key-name webhook-name apiservice-name \
    patch-validating patch-mutating patch-failure-policy log-level log-format kubeconfig";

/// What a key of a certificate's Secret holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyRole {
    Ca,
    Cert,
    Key,
}

#[derive(Default)]
pub struct CertgenCalls<'a> {
    /// The Jobs that do nothing but run certgen.
    pub jobs: Vec<&'a Item>,
    pub creates: Vec<CreateCall>,
    pub patches: Vec<PatchCall>,
}

pub struct CreateCall {
    pub secret: ObjectRef,
    pub hosts: Vec<AltName>,
    pub keys: BTreeMap<KeyRole, String>,
}

pub struct PatchCall {
    pub secret: ObjectRef,
    pub target: ObjectRef,
    /// What it sets the `failurePolicy` of each webhook to.
    pub policy: Option<String>,
}

impl<'a> CertgenCalls<'a> {
    pub fn read(chart: &'a Chart) -> Self {
        let mut all = Self::default();
        let jobs = || chart.pods().filter(|pod| pod.owner.is(&kinds::JOB));
        let containers = jobs().flat_map(|pod| pod.template.containers.iter().map(move |container| (pod, container)));
        let made: Vec<_> = containers.filter_map(|(pod, container)| create(pod, container)).collect();
        for pod in jobs() {
            let mut own = Self::default();
            let is_understood = pod.template.containers.iter().all(|container| {
                // The Job stays if no `create` makes the Secret that its `patch` reads, since its source is unknown.
                let patches =
                    patch(pod, container).filter(|patch| made.iter().any(|made| made.secret == patch[0].secret));
                let create = create(pod, container);
                let is_known = create.is_some() || patches.is_some();
                own.creates.extend(create);
                own.patches.extend(patches.into_iter().flatten());
                is_known
            });
            if is_understood && !(own.creates.is_empty() && own.patches.is_empty()) {
                all.jobs.push(pod.owner);
                all.creates.append(&mut own.creates);
                all.patches.append(&mut own.patches);
            }
        }
        all
    }
}

/// Why certgen would fail in this Job. A Job that is not certgen's has no such reason.
pub fn mistake(pod: Pod) -> Option<&'static str> {
    pod.template.containers.iter().find_map(|container| {
        let arguments = pod.arguments(container);
        flag(&arguments, "secret-name")?;
        let runs =
            |command: &str| has_only_known_flags(&arguments) && arguments.iter().take(2).any(|word| word == command);
        if runs("create") && create(pod, container).is_none() || runs("patch") && patch(pod, container).is_none() {
            Some("certgen gets no target, or a name that is not valid")
        } else {
            let policy = flag(&arguments, "patch-failure-policy").unwrap_or_default();
            (runs("patch") && !["", "Ignore", "Fail"].contains(&policy))
                .then_some("certgen does not know its failure policy")
        }
    })
}

fn has_only_known_flags(arguments: &[String]) -> bool {
    let mut flags =
        arguments.iter().filter_map(|argument| argument.strip_prefix('-')?.trim_start_matches('-').split('=').next());
    flags.all(|name| KNOWN_FLAGS.split_whitespace().any(|known| known == name))
}

/// The container's arguments and the Secret that they name, if the container runs this certgen command.
fn parse_call(pod: Pod, container: &Container, command: &str) -> Option<(Vec<String>, ObjectRef)> {
    let arguments = pod.arguments(container);
    arguments.iter().take(2).find(|argument| *argument == command)?;
    has_only_known_flags(&arguments).then_some(())?;
    let stated = flag(&arguments, "namespace").map(str::parse).transpose().ok()?;
    let name = flag(&arguments, "secret-name")?.parse::<Name>().ok()?;
    let secret = ObjectRef::new(kinds::SECRET, stated.as_ref().or(pod.owner.object.namespace.as_ref())?, name);
    Some((arguments, secret))
}

fn create(pod: Pod, container: &Container) -> Option<CreateCall> {
    let (arguments, secret) = parse_call(pod, container, "create")?;
    let hosts = flag(&arguments, "host")?.split(',').map(str::trim).filter(|host| !host.is_empty());
    let key = |(part, name)| (part, flag(&arguments, &format!("{name}-name")).unwrap_or(name).to_owned());
    Some(CreateCall {
        hosts: hosts.map(str::parse).collect::<Result<_, _>>().ok()?,
        keys: [(KeyRole::Ca, "ca"), (KeyRole::Cert, "cert"), (KeyRole::Key, "key")].map(key).into(),
        secret,
    })
}

/// One entry for each object that the container's `patch` injects into. The list is never empty.
fn patch(pod: Pod, container: &Container) -> Option<Vec<PatchCall>> {
    let (arguments, secret) = parse_call(pod, container, "patch")?;
    let is_on =
        |switch| !flag(&arguments, switch).is_some_and(|value| ["false", "f", "0"].contains(&&*value.to_lowercase()));
    let named = [
        (kinds::VALIDATING_WEBHOOKS, "webhook-name", is_on("patch-validating")),
        (kinds::MUTATING_WEBHOOKS, "webhook-name", is_on("patch-mutating")),
        (kinds::API_SERVICE, "apiservice-name", true),
    ];
    let policy = flag(&arguments, "patch-failure-policy").filter(|policy| !policy.is_empty());
    let mut patches = Vec::new();
    for (resource, key, _) in named.into_iter().filter(|(.., is_on)| *is_on) {
        if let Some(name) = flag(&arguments, key).and_then(|value| value.parse::<Name>().ok()) {
            let target = ObjectRef::cluster_wide(resource, name);
            patches.push(PatchCall { secret: secret.clone(), target, policy: policy.map(Into::into) });
        }
    }
    (!patches.is_empty()).then_some(patches)
}
