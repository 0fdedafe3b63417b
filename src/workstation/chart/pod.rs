//! The Secrets, ConfigMaps and arguments that the pods of a workload, a Job or a hook use.

use super::item::Item;
use crate::k8s::{
    Name, ObjectRef, Resource, kinds,
    view::pod::{Container, Mount, PodTemplate},
};

#[derive(Clone, Copy)]
pub struct Pod<'a> {
    pub owner: &'a Item,
    pub template: &'a PodTemplate,
}

impl<'a> Pod<'a> {
    pub fn of(owner: &'a Item) -> Option<Self> {
        Some(Self { owner, template: owner.pod.as_ref()? })
    }

    pub fn account(self) -> Option<ObjectRef> {
        self.in_own_namespace(kinds::SERVICE_ACCOUNT, &self.template.service_account)
    }

    /// Each Secret and ConfigMap in the pod's volumes.
    pub fn mounts(self) -> impl DoubleEndedIterator<Item = (ObjectRef, &'a Mount)> {
        let mounts = self.template.mounts.iter();
        mounts.filter_map(move |mount| Some((self.in_own_namespace(mount.resource.clone(), &mount.name)?, mount)))
    }

    pub fn mounts_of(self, wanted: &ObjectRef) -> impl Iterator<Item = &'a Mount> {
        self.mounts().filter(move |(object, _)| object == wanted).map(|(_, mount)| mount)
    }

    /// The objects without which the pod cannot start.
    pub fn required_objects(self) -> Vec<ObjectRef> {
        let mounted = self.mounts().filter(|(_, mount)| !mount.is_optional).map(|(object, _)| object);
        let variables = self.template.containers.iter().flat_map(|container| &container.env_sources);
        let named =
            variables.filter(|source| !source.is_optional).map(|source| (source.resource.clone(), &source.name));
        let named = named.chain(self.template.volume_claims.iter().map(|name| (kinds::VOLUME_CLAIM, name)));
        let named = named.filter_map(|(resource, name)| self.in_own_namespace(resource, name));
        let classes = [
            (kinds::PRIORITY_CLASS, &self.template.priority_class),
            (kinds::RUNTIME_CLASS, &self.template.runtime_class),
        ];
        let classes = classes.into_iter().filter_map(|(resource, name)| self.in_own_namespace(resource, name));
        mounted.chain(named).chain(self.account()).chain(classes).collect()
    }

    pub fn pull_secrets(self) -> impl Iterator<Item = ObjectRef> {
        self.template.pull_secrets.iter().filter_map(move |name| self.in_own_namespace(kinds::SECRET, name))
    }

    /// The keys of a mounted object that the pod names: in the volume, in a `subPath`, or in a path in its arguments.
    pub fn keys_read(self, mount: &'a Mount) -> Vec<&'a str> {
        if !mount.items.is_empty() {
            return mount.items.iter().map(|item| item.key.as_str()).collect();
        }
        let texts = self.template.containers.iter().flat_map(|container| {
            container.arguments.iter().chain(container.env.iter().flat_map(|variable| &variable.value))
        });
        let words: Vec<_> =
            texts.flat_map(|text| text.split(|c: char| c.is_whitespace() || "=,;'\"".contains(c))).collect();
        let mut keys = Vec::new();
        for place in &mount.places {
            let folder = place.mount_path.trim_end_matches('/');
            match place.sub_path.as_deref() {
                Some(key) => keys.push(key),
                None => keys.extend(words.iter().filter_map(|word| word.strip_prefix(folder)?.strip_prefix('/'))),
            }
        }
        keys.retain(|key| !key.is_empty() && !key.contains(['/', '$']));
        keys
    }

    pub fn uses_spiffe(self) -> bool {
        self.template.csi_drivers.iter().any(|driver| driver == "csi.spiffe.io")
    }

    /// A container's command and arguments, with each `$(NAME)` whose value is known replaced as the kubelet would.
    pub fn arguments(self, container: &Container) -> Vec<String> {
        let mut arguments = container.arguments.clone();
        for variable in container.env.iter().rev() {
            let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
            let is_namespace = field.is_some_and(|field| field.field_path == "metadata.namespace");
            let value = if is_namespace { self.owner.object.namespace.as_deref() } else { variable.value.as_deref() };
            let Some(value) = value else { continue };
            // The limit keeps variables that refer to each other from growing without bound.
            for argument in arguments.iter_mut().filter(|argument| argument.len() + value.len() < 4_096) {
                *argument = argument.replace(&format!("$({})", variable.name), value);
            }
        }
        arguments
    }

    fn in_own_namespace(self, resource: Resource, name: &str) -> Option<ObjectRef> {
        Some(ObjectRef::new(resource, self.owner.object.namespace.as_ref()?, name.parse::<Name>().ok()?))
    }
}

/// The value of `--name=value` or `--name value`. As in Go, one dash also works, and the last occurrence wins.
pub fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let value = |(at, argument): (usize, &'a String)| {
        let rest = argument.strip_prefix("--").or(argument.strip_prefix('-'))?.strip_prefix(name)?;
        if rest.is_empty() { Some(arguments.get(at + 1).map_or("", String::as_str)) } else { rest.strip_prefix('=') }
    };
    arguments.iter().enumerate().rev().find_map(value)
}
