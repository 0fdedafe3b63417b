//! The other programs that write a `caBundle`.

use super::Object;

/// Something else that writes a target's bundle, and the annotation that asks it to.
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
        let is_asked =
            |it: &Self| target.annotation(it.annotation).is_some_and(|value| !["", "false"].contains(&value));
        INJECTORS.into_iter().find(is_asked)
    }
}
