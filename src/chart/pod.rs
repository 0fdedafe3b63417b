//! What the pods of a workload, a Job or a hook are given.

use serde_json::Value;

use super::item::Item;
use crate::k8s::{Fields, Name, ObjectRef, Resource, kinds};

#[derive(Clone, Copy)]
pub struct Pod<'a> {
    pub owner: &'a Item,
    pub labels: &'a Value,
    pub spec: &'a Value,
}

/// A Secret or ConfigMap in one of a pod's volumes.
pub struct Mount<'a> {
    pub object: ObjectRef,
    pub is_optional: bool,
    /// Each `key`, with its `path`. If there are none, each key is a file of its own name.
    pub items: &'a [Value],
    /// The containers' `volumeMounts` for it.
    pub places: Vec<&'a Value>,
}

impl<'a> Pod<'a> {
    pub fn of(owner: &'a Item) -> Option<Self> {
        let template = match (&*owner.object.resource.group, &*owner.object.resource.kind) {
            ("", "Pod") => &owner.body.0,
            ("batch", "CronJob") => &owner.body["spec"]["jobTemplate"]["spec"]["template"],
            ("apps" | "batch", _) => owner.body["spec"].get("template")?,
            _ => return None,
        };
        Some(Self { owner, labels: &template["metadata"]["labels"], spec: &template["spec"] })
    }

    pub fn containers(self) -> impl Iterator<Item = &'a Value> {
        self.spec["containers"].items().iter().chain(self.spec["initContainers"].items())
    }

    pub fn account(self) -> Option<ObjectRef> {
        self.beside(kinds::SERVICE_ACCOUNT, &self.spec["serviceAccountName"])
    }

    pub fn mounts(self) -> Vec<Mount<'a>> {
        let mut mounts = Vec::new();
        for volume in self.spec["volumes"].items() {
            for source in volume["projected"]["sources"].items().iter().chain([volume]) {
                for (resource, key) in [(kinds::SECRET, "secret"), (kinds::CONFIG_MAP, "configMap")] {
                    let source = &source[key];
                    let places = self.containers().flat_map(|container| container["volumeMounts"].items());
                    mounts.extend(self.beside(resource, source.get("secretName").unwrap_or(&source["name"])).map(
                        |object| Mount {
                            object,
                            is_optional: source["optional"] == true,
                            items: source["items"].items(),
                            places: places.filter(|place| place["name"] == volume["name"]).collect(),
                        },
                    ));
                }
            }
        }
        mounts
    }

    /// The objects without which it cannot start.
    pub fn needs(self) -> Vec<ObjectRef> {
        let mut needs: Vec<_> = self.mounts().into_iter().filter(|it| !it.is_optional).map(|it| it.object).collect();
        for container in self.containers() {
            for source in container["env"].items().iter().map(|it| &it["valueFrom"]).chain(container["envFrom"].items())
            {
                for (key, reference) in source.entries().filter(|(_, it)| it["optional"] != true) {
                    needs.extend(match key.as_str() {
                        "secretKeyRef" | "secretRef" => self.beside(kinds::SECRET, &reference["name"]),
                        "configMapKeyRef" | "configMapRef" => self.beside(kinds::CONFIG_MAP, &reference["name"]),
                        _ => None,
                    });
                }
            }
        }
        let claims = self.spec["volumes"].items().iter().map(|it| &it["persistentVolumeClaim"]["claimName"]);
        needs.extend(claims.filter_map(|name| self.beside(kinds::VOLUME_CLAIM, name)).chain(self.account()));
        needs
    }

    /// The keys of a mounted object that the pod asks for: in the volume, by `subPath`, or by a path in its arguments.
    pub fn keys_read(self, mount: &Mount<'a>) -> Vec<&'a str> {
        if !mount.items.is_empty() {
            return mount.items.iter().map(|item| item["key"].text()).collect();
        }
        let texts = self.containers().flat_map(|it| {
            let values = it["env"].items().iter().map(|variable| &variable["value"]);
            it["command"].items().iter().chain(it["args"].items()).chain(values)
        });
        let words: Vec<_> =
            texts.flat_map(|it| it.text().split(|c: char| c.is_whitespace() || "=,;'\"".contains(c))).collect();
        let mut keys = Vec::new();
        for place in &mount.places {
            let folder = place["mountPath"].text().trim_end_matches('/');
            match place["subPath"].as_str() {
                Some(key) => keys.push(key),
                None => keys.extend(words.iter().filter_map(|word| word.strip_prefix(folder)?.strip_prefix('/'))),
            }
        }
        keys.retain(|key| !key.is_empty() && !key.contains(['/', '$']));
        keys
    }

    pub fn uses_spiffe(self) -> bool {
        self.spec["volumes"].items().iter().any(|volume| volume["csi"]["driver"] == "csi.spiffe.io")
    }

    fn beside(self, resource: Resource, name: &Value) -> Option<ObjectRef> {
        Some(ObjectRef::new(resource, self.owner.object.namespace.as_ref()?, name.text().parse::<Name>().ok()?))
    }
}

/// The value of `--name=value` or `--name value`. Go's programs also take one dash, and the last of two.
pub fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    let value = |(at, argument): (usize, &'a String)| {
        let rest = argument.strip_prefix("--").or(argument.strip_prefix('-'))?.strip_prefix(name)?;
        if rest.is_empty() { Some(arguments.get(at + 1).map_or("", String::as_str)) } else { rest.strip_prefix('=') }
    };
    arguments.iter().enumerate().rev().find_map(value)
}

/// A container's command and arguments, with each `$(NAME)` filled in as the kubelet would, where the manifest tells.
pub fn arguments(pod: Pod, container: &Value) -> Vec<String> {
    let expand = |argument: &Value| {
        container["env"].items().iter().rev().fold(argument.text().to_owned(), |text, variable| {
            let is_namespace = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
            match if is_namespace { pod.owner.object.namespace.as_deref() } else { variable["value"].as_str() } {
                // The limit keeps variables that refer to each other from growing without bound.
                Some(value) if text.len() + value.len() < 4_096 => {
                    text.replace(&format!("$({})", variable["name"].text()), value)
                }
                _ => text,
            }
        })
    };
    container["command"].items().iter().chain(container["args"].items()).map(expand).collect()
}
