//! Recognizes other programs that inject a `caBundle`, such as cert-manager.

use super::Object;

/// Another program that injects a target's CA bundle, and the annotation that requests the injection.
#[derive(Clone, Copy)]
pub struct Injector {
    pub name: &'static str,
    pub annotation: &'static str,
}

const INJECTORS: [Injector; 5] = [
    Injector { name: "cert-manager", annotation: "cert-manager.io/inject-ca-from" },
    Injector { name: "cert-manager", annotation: "cert-manager.io/inject-ca-from-secret" },
    Injector { name: "cert-manager", annotation: "cert-manager.io/inject-apiserver-ca" },
    Injector { name: "OpenShift's service CA", annotation: "service.beta.openshift.io/inject-cabundle" },
    Injector { name: "OpenShift's service CA", annotation: "service.alpha.openshift.io/inject-cabundle" },
];

impl Injector {
    pub fn of(target: &Object) -> Option<Self> {
        let is_asked = |injector: &Self| {
            // cert-manager ignores a reference that is not `NAMESPACE/NAME`, so some charts write `none` there.
            let is_a_reference = injector.annotation.contains("inject-ca-from");
            let asks = |value: &str| if is_a_reference { value.contains('/') } else { !["", "false"].contains(&value) };
            target.annotation(injector.annotation).is_some_and(asks)
        };
        INJECTORS.into_iter().find(is_asked)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_annotation_that_its_program_acts_on_names_an_injector() {
        for (annotation, value, is_injected) in [
            ("cert-manager.io/inject-ca-from", "shop/tls", true),
            ("cert-manager.io/inject-ca-from", "none", false),
            ("cert-manager.io/inject-ca-from-secret", "", false),
            ("cert-manager.io/inject-apiserver-ca", "true", true),
            ("service.beta.openshift.io/inject-cabundle", "false", false),
        ] {
            let target = Object(json!({"metadata": {"annotations": {annotation: value}}}));
            assert_eq!(Injector::of(&target).is_some(), is_injected, "{annotation}: {value}");
        }
    }
}
