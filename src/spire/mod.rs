//! What is known about SPIRE's controller manager: its webhook, and the mistakes that the webhook admits.

mod template;

use serde_json::{Value, json};
use spiffe::SpiffeId;

use crate::{
    duration::Span,
    failure::Result,
    input::Place,
    object::{Fields, Name, Object, ObjectRef, kinds},
};

use template::{Piece, Template};

/// The name of every probe, SPIRE's or a plan's own.
pub const PROBE_NAME: &str = "hookwright-probe";
pub const CONFIGURATION_SUFFIX: &str = "spire-controller-manager-webhook";
pub const OWNS_ITS_BUNDLE: &str = "SPIRE's controller writes this webhook's caBundle itself, and overwrites any other";

pub fn is_its_webhook(configuration: &Object) -> bool {
    configuration["webhooks"].items().iter().any(|entry| entry["name"] == "vclusterspiffeid.kb.io")
}

/// An object that the schema accepts and only the webhook denies.
pub fn probe() -> (ObjectRef, Value) {
    let object = ObjectRef::cluster_wide(kinds::CLUSTER_SPIFFE_ID, Name::fixed(PROBE_NAME));
    (object, json!({"spec": {"spiffeIDTemplate": ""}}))
}

/// Refuses what can never work, and warns where unsure. What the webhook denies is left to it.
pub fn check(manifest: &Value, place: &Place) -> Result<()> {
    let (spec, place) = (&manifest["spec"], place.key("spec"));
    if spec["className"].text().is_empty() {
        place.warn(format!(
            "{} has no className. A controller from SPIRE's chart ignores it unless it is RELEASE_NAMESPACE-RELEASE_NAME",
            manifest["metadata"]["name"].text()
        ));
    }
    for key in ["ttl", "jwtTtl", "x509SVIDTTL", "jwtSVIDTTL"] {
        if let Some(ttl) = spec.get(key).filter(|ttl| !ttl.is_null() && !Span::is_go(ttl.text())) {
            let remedy = "write it in s, m or h, such as 1h; Go has no days";
            return Err(place.key(key).fail(format!("SPIRE cannot parse {ttl} as a duration"), remedy));
        }
    }
    for (key, may_be_reserved) in [("spiffeID", false), ("parentID", true)] {
        spec[key].as_str().map_or(Ok(()), |id| check_id(id, may_be_reserved, &place.key(key)))?;
    }
    for key in ["dnsNameTemplates", "workloadSelectorTemplates"] {
        for (index, text) in spec[key].items().iter().enumerate() {
            check_template(text.text(), &place.key(key).index(index))?;
        }
    }
    let place = place.key("spiffeIDTemplate");
    let template = check_template(spec["spiffeIDTemplate"].text(), &place)?;
    template.and_then(|template| example_id(&template)).map_or(Ok(()), |id| check_id(&id, false, &place))
}

/// SPIRE parses a template on admission but runs it only later, so a misspelt field is admitted.
fn check_template<'a>(text: &'a str, place: &Place) -> Result<Option<Template<'a>>> {
    const DATA: [&str; 7] =
        ["TrustDomain", "ClusterName", "ClusterDomain", "PodMeta", "PodSpec", "NodeMeta", "NodeSpec"];

    let Some(template) = Template::parse(text) else {
        place.warn("this does not look like a valid Go template");
        return Ok(None);
    };
    if template.pieces.contains(&Piece::Output("")) {
        return Err(place.fail("the template has an empty {{ }}", "put a field between the braces"));
    }
    for field in &template.fields {
        let mut names = field.split('.');
        let first = names.next().unwrap_or_default();
        if !DATA.contains(&first) {
            let cause = format!("SPIRE's templates have no field .{first}, so no workload would get this identity");
            return Err(place.fail(cause, format!("use one of .{}", DATA.join(", ."))));
        }
        if let Some(name) = names.next().filter(|name| name.starts_with(char::is_lowercase)) {
            place.warn(format!(".{first}.{name} is probably not a field: SPIRE uses Go's names, such as .Namespace"));
        }
    }
    Ok(Some(template))
}

/// The output most likely to be a valid ID, or `None` where the template's logic leaves that open.
fn example_id(template: &Template) -> Option<String> {
    const SCHEME: &str = "spiffe://";
    let mut id = String::new();
    for piece in &template.pieces {
        match piece {
            Piece::Text(text) => id.push_str(text),
            Piece::Output(".TrustDomain") => id.push('x'),
            Piece::Logic => return None,
            // It could print the rest of the scheme, or a whole ID.
            Piece::Output(_) if SCHEME.starts_with(&id) && id != SCHEME => return None,
            // It could end the trust domain and start the path.
            Piece::Output(_) => id.push_str("x/x"),
        }
    }
    Some(id).filter(|id| !id.is_empty())
}

fn check_id(id: &str, may_be_reserved: bool, place: &Place) -> Result<()> {
    let parsed = SpiffeId::new(id).map_err(|error| {
        let has_gap = id.ends_with('/') || id.matches("//").count() > 1 || id.contains("///");
        let remedy = if has_gap {
            "fill the empty part. If Helm rendered SPIRE's {{ }} to nothing, keep the template out of tpl and templates/, or escape it"
        } else {
            "write spiffe://TRUST-DOMAIN/PATH, with only letters, digits, `.`, `-` and `_` in each part"
        };
        place.fail(format!("this can never be a valid SPIFFE ID: {error}"), remedy)
    })?;
    match parsed.path().split('/').nth(1) {
        _ if may_be_reserved => Ok(()),
        None => Err(place.fail("a workload's SPIFFE ID needs a path", "add one after the trust domain")),
        Some("spire") => Err(place.fail("the path /spire is reserved for SPIRE itself", "start the path otherwise")),
        Some(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests;
