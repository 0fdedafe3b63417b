//! Tells a setting that makes no sense in the old chart either. Such a setting proves nothing about the new one.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    certgen::{self, CertgenCalls},
    keys,
};
use crate::{
    k8s::{Fields, Injector, Namespace, Subdomain, is_service_name, kinds, view::pod},
    pki::{AltName, PrivateKey},
    workstation::{
        chart::{item::Item, pod::Pod, rendered::Chart},
        template::USERS_TEXT,
    },
};

/// Why this rendering could not be installed, or would not work.
pub fn nonsense(chart: &Chart) -> Option<String> {
    let certgen = CertgenCalls::read(chart);
    let cause = |item: &Item| {
        let is_made_by_certgen = |secret| certgen.creates.iter().any(|call| call.secret == secret);
        let is_patched = certgen.patches.iter().any(|call| call.target == item.object);
        if is_patched && Injector::of(&item.body).is_some() || item.requested_secret().is_some_and(is_made_by_certgen) {
            return Some("certgen and another issuer both look after it");
        }
        let is_its_double = |other: &&Item| other.object == item.object && other.hook() == item.hook();
        if item.is(&kinds::SECRET) && chart.items.iter().filter(is_its_double).count() > 1 {
            return Some("two Secrets have its name");
        } else if item.pod.is_some() && item.body.to_string().contains(&format!("map[name:{USERS_TEXT}]")) {
            return Some("a map is printed in the place of a text");
        }
        of_names(item).or_else(|| of_secret(item)).or_else(|| of_job(item))
    };
    chart.items.iter().filter(|item| !item.is_test()).find_map(|item| Some(format!("{item}: {}", cause(item)?)))
}

fn of_names(item: &Item) -> Option<&'static str> {
    let name = item.body.name();
    let namespace = item.body.namespace();
    let is_valid = if item.is(&kinds::SERVICE) {
        is_service_name(name)
    } else {
        !(item.is(&kinds::SECRET) || item.pod.is_some() || !item.clients.is_empty())
            || name.parse::<Subdomain>().is_ok()
            || name.is_empty() && item.pod.is_some()
    };
    (!is_valid || !namespace.is_empty() && namespace.parse::<Namespace>().is_err())
        .then_some("its name or its namespace is not valid")
}

fn of_secret(item: &Item) -> Option<&'static str> {
    if !item.is(&kinds::SECRET) {
        return None;
    }
    let is_encoded = |text: &str| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok();
    let is_text = |value: &serde_json::Value| value.is_string() || value.is_null();
    let mut values = item.body["data"].entries().chain(item.body["stringData"].entries());
    let are_maps = ["data", "stringData"].iter().all(|key| item.body[key].is_object() || item.body[key].is_null());
    if !are_maps
        || !values.all(|(_, value)| is_text(value))
        || !item.body["data"].entries().all(|(_, value)| is_encoded(value.text()))
    {
        return Some("one of its values is not text, or is not in base64");
    }
    let values = keys::values(&item.body);
    let is_pem = |key: &str| values.get(key).map(|value| value.starts_with(b"-----BEGIN"));
    let has_half_a_pair = is_pem("tls.crt").zip(is_pem("tls.key")).is_some_and(|(cert, key)| cert != key);
    let private_keys: Vec<_> = values.values().filter_map(|value| PrivateKey::from_pem(value).ok()).collect();
    let own = values.values().filter_map(|value| keys::first_certificate(value));
    let mut own = own.filter(|cert| private_keys.iter().any(|key| cert.matches(key)));
    let has_bad_name = |name: &AltName| {
        matches!(name, AltName::Dns(host) if AltName::dns(host).is_err()) && !keys::is_misplaced_address(name)
    };
    if has_half_a_pair {
        Some("it has only one half of a certificate and its key")
    } else {
        own.any(|cert| keys::days_of(&cert) < 1 || cert.names.iter().any(has_bad_name))
            .then_some("its certificate has no lifetime, or a name that is not valid")
    }
}

fn of_job(item: &Item) -> Option<&'static str> {
    let job = Pod::of(item).filter(|pod| pod.owner.is(&kinds::JOB))?;
    let scheduling = pod::scheduling(&item.body);
    let has_form = |(field, value): (&String, &serde_json::Value)| match field.as_str() {
        "imagePullSecrets" => {
            value.is_array() && value.items().iter().all(|entry| entry["name"].text().parse::<Subdomain>().is_ok())
        }
        "tolerations" | "topologySpreadConstraints" => {
            value.is_array() && value.items().iter().all(serde_json::Value::is_object)
        }
        "nodeSelector" | "affinity" => value.is_object(),
        "dnsPolicy" => ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"].contains(&value.text()),
        "hostNetwork" => value.is_boolean(),
        _ => value.is_string(),
    };
    if scheduling.entries().all(has_form) { certgen::mistake(job) } else { Some("its pod's scheduling is not valid") }
}
