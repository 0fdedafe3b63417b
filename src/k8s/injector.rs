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
