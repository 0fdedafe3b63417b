//! Refuses SPIRE resources that SPIRE's webhook admits, but that can never give a workload an identity.
//!
//! The webhook parses templates without running them, and ClusterStaticEntry has no webhook at all. Mistakes that the
//! webhook does catch are not checked again here.

use std::collections::BTreeSet;

use serde_json::Value;
use spiffe::{SpiffeId, TrustDomain};

use super::{
    data::Type,
    template::{BadField, Piece, Template},
};
use crate::{
    duration::GoDuration,
    failure::{Result, joined},
    input::Place,
    k8s::Fields,
    warning::Warning,
};

const SCHEME: &str = "spiffe://";
const MAX_HINT_BYTES: usize = 1024;

pub fn check(manifest: &Value, place: &Place) -> Result<()> {
    let spec = &manifest["spec"];
    let place = place.key("spec");
    if spec["className"].text().is_empty() {
        place.warn(Warning::PlanAdvice, format!(
            "{} has no className. A controller from SPIRE's chart ignores it unless it is RELEASE_NAMESPACE-RELEASE_NAME",
            manifest["metadata"]["name"].text()
        ));
    }
    for key in ["ttl", "jwtTtl", "x509SVIDTTL", "jwtSVIDTTL"] {
        check_ttl(&spec[key], &place.key(key))?;
    }
    if spec["hint"].text().len() > MAX_HINT_BYTES {
        let cause = format!("SPIRE takes at most {MAX_HINT_BYTES} bytes of hint");
        return Err(place.key("hint").fail(cause, "shorten it"));
    }
    match manifest["kind"].text() {
        "ClusterSPIFFEID" => check_templates(spec, &place),
        "ClusterStaticEntry" => check_static_entry(spec, &place),
        _ => Ok(()),
    }
}

fn check_ttl(ttl: &Value, place: &Place) -> Result<()> {
    if ttl.is_null() {
        Ok(())
    } else if !GoDuration::is_go(ttl.text()) {
        let remedy = "write it in s, m or h, such as 1h; Go has no days";
        Err(place.fail(format!("SPIRE cannot parse {ttl} as a duration"), remedy))
    } else if ttl.text().strip_prefix('-').and_then(|text| text.parse().ok()) >= Some(GoDuration::seconds(1)) {
        Err(place.fail("SPIRE stores no entry with a negative TTL", "remove the minus sign"))
    } else {
        Ok(())
    }
}

/// Each string of the list under `key`, with its place.
fn strings<'a>(spec: &'a Value, key: &str, place: &Place<'a>) -> impl Iterator<Item = (&'a str, Place<'a>)> + use<'a> {
    let list = place.key(key);
    spec[key].items().iter().enumerate().filter_map(move |(index, item)| Some((item.as_str()?, list.index(index))))
}

fn check_static_entry(spec: &Value, place: &Place) -> Result<()> {
    let id = workload_id(spec["spiffeID"].text(), &place.key("spiffeID"))?;
    let parent = member_id(spec["parentID"].text(), &place.key("parentID"))?;
    if id.trust_domain() != parent.trust_domain() {
        let cause = "spiffeID and parentID are in different trust domains, and a SPIRE server has only one";
        return Err(place.key("parentID").fail(cause, "use the server's trust domain in both"));
    }
    let mut types = Vec::new();
    for (selector, place) in strings(spec, "selectors", place) {
        types.push(selector_type(selector, &place)?);
    }
    check_no_repeat(spec, "selectors", place)?;
    if types.is_empty() {
        return Err(place.key("selectors").fail("an entry needs a selector", "add one, such as k8s:ns:default"));
    }
    if spec["storeSVID"] == true && types.iter().any(|other| Some(other) != types.first()) {
        let cause = "with storeSVID, all selectors must be of one type";
        return Err(place.key("selectors").fail(cause, "keep only those of the SVID store"));
    }
    strings(spec, "dnsNames", place).try_for_each(|(name, place)| check_dns_name(name, &place))?;
    strings(spec, "federatesWith", place).try_for_each(|(name, place)| check_trust_domain(name, &place))
}

fn check_templates(spec: &Value, place: &Place) -> Result<()> {
    for (text, place) in strings(spec, "dnsNameTemplates", place) {
        if let Some(pieces) = pieces(text, &place)? {
            // The sample "x" is valid both as a whole DNS label and as part of one.
            check_dns_name(&example(&pieces, "x"), &place)?;
        }
    }
    for (text, place) in strings(spec, "workloadSelectorTemplates", place) {
        if let Some(pieces) = pieces(text, &place)? {
            selector_type(&example(&pieces, "x:x"), &place)?;
        }
    }
    check_no_repeat(spec, "workloadSelectorTemplates", place)?;
    let place = place.key("spiffeIDTemplate");
    match pieces(spec["spiffeIDTemplate"].text(), &place)?.as_deref().and_then(example_id) {
        Some(id) => workload_id(&id, &place).map(drop),
        None => Ok(()),
    }
}

/// The pieces that the template prints. Returns `None` for a syntax error, which SPIRE's webhook reports itself.
fn pieces<'a>(text: &'a str, place: &Place) -> Result<Option<Vec<Piece<'a>>>> {
    let Some(template) = Template::parse(text) else {
        place.warn(Warning::PlanAdvice, "this does not look like a valid Go template");
        return Ok(None);
    };
    if template.has_empty_action {
        return Err(place.fail("the template has an empty {{ }}", "put a field between the braces"));
    }
    match template.bad_fields.first() {
        None => Ok(Some(template.pieces)),
        Some(BadField { name, of }) => {
            let (owner, remedy) = match of {
                Type::Struct(known) => {
                    let mut members: Vec<_> = known.members().map(|(member, _)| member).collect();
                    members.sort_by_key(|member| {
                        strsim::damerau_levenshtein(&member.to_lowercase(), &name.to_lowercase())
                    });
                    (known.name, format!("use Go's names; the nearest are .{}", joined(members.iter().take(3), ", .")))
                }
                Type::List(_) => ("a list", "pick an item first, as in (index .PodSpec.Containers 0).Name".into()),
                _ => ("a string, number or boolean", "remove it".into()),
            };
            Err(place.fail(format!("{owner} has no field .{name}, so no workload would get this identity"), remedy))
        }
    }
}

/// A sample output of the template, in which `text` stands for each value that is not known.
fn example(pieces: &[Piece], text: &str) -> String {
    let printed = pieces.iter().map(|piece| match piece {
        Piece::Text(literal) => literal,
        Piece::Value(Type::Word) => "x",
        Piece::Value(Type::Text | Type::Unknown) => text,
        // Go prints a list as `[x]` and a map as `map[x:x]`.
        Piece::Value(Type::List(_)) => "[x]",
        Piece::Value(Type::Map) => "map[x:x]",
        Piece::Value(Type::Struct(_)) => "&Struct{x:x}",
    });
    printed.collect()
}

/// The sample output that is most likely to be a valid SPIFFE ID, or `None` if no sample would be reliable.
fn example_id(pieces: &[Piece]) -> Option<String> {
    let is_open = |piece: &Piece| matches!(piece, Piece::Value(Type::Text | Type::Unknown));
    let (fixed, rest) = pieces.split_at(pieces.iter().position(is_open).unwrap_or(pieces.len()));
    // A template value could contain a slash, and so end the trust domain and start the path.
    let start = example(fixed, "x/x");
    let rest = example(rest, "x/x");
    if start == SCHEME || !SCHEME.starts_with(&start) {
        Some(start + &rest)
    } else if rest.is_empty() {
        Some(start).filter(|start| !start.is_empty())
    } else if rest.contains(':') || rest.contains("//") {
        None
    } else {
        // A value occurs before the end of `spiffe://`. Assume that it prints the scheme, since the later text does not.
        Some(format!("{SCHEME}{rest}"))
    }
}

/// Parses a SPIFFE ID that is valid as a parent ID.
fn member_id(id: &str, place: &Place) -> Result<SpiffeId> {
    let invalid = |why: &dyn std::fmt::Display| {
        let has_gap = id.ends_with('/') || id.matches("//").count() > 1 || id.contains("///");
        let remedy = if has_gap {
            "fill the empty part. If Helm rendered SPIRE's {{ }} to nothing, keep the template out of tpl and templates/, or escape it"
        } else {
            "write spiffe://TRUST-DOMAIN/PATH, with only letters, digits, `.`, `-` and `_` in each part"
        };
        place.fail(format!("this can never be a valid SPIFFE ID: {why}"), remedy)
    };
    let parsed = SpiffeId::new(id).map_err(|error| invalid(&error))?;
    // The `spiffe` crate converts an upper-case scheme or trust domain to lower case, but SPIRE rejects such an ID.
    if parsed.to_string() != id {
        return Err(invalid(&"its scheme and trust domain must be in lower case"));
    }
    if parsed.path().is_empty() {
        return Err(place.fail("this SPIFFE ID needs a path", "add one after the trust domain"));
    }
    Ok(parsed)
}

fn workload_id(id: &str, place: &Place) -> Result<SpiffeId> {
    let parsed = member_id(id, place)?;
    if parsed.path().split('/').nth(1) == Some("spire") {
        return Err(place.fail("the path /spire is reserved for SPIRE itself", "start the path otherwise"));
    }
    Ok(parsed)
}

fn selector_type<'a>(selector: &'a str, place: &Place) -> Result<&'a str> {
    match selector.split_once(':') {
        Some((kind, value)) if !kind.is_empty() && !value.is_empty() => Ok(kind),
        _ => Err(place.fail("this can never be a selector", "write TYPE:VALUE, such as k8s:container-name:app")),
    }
}

fn check_no_repeat(spec: &Value, key: &str, place: &Place) -> Result<()> {
    let mut seen = BTreeSet::new();
    match strings(spec, key, place).find(|(selector, _)| !seen.insert(*selector)) {
        Some((_, place)) => Err(place.fail("SPIRE stores no entry that has the same selector twice", "remove one")),
        None => Ok(()),
    }
}

fn check_dns_name(name: &str, place: &Place) -> Result<()> {
    let host = name.strip_prefix("*.").unwrap_or(name).trim();
    // SPIRE checks the length of each DNS label, but allows almost any character.
    let is_label = |label: &str| (1..=63).contains(&label.len()) && !label.starts_with('-') && !label.ends_with('-');
    if host.is_ascii() && !host.contains('*') && host.len() <= 253 && host.split('.').all(is_label) {
        return Ok(());
    }
    let remedy = "write it in ASCII, with no final dot, no empty part, and no `-` at the end of a part; only `*.` may come first";
    Err(place.fail("this can never be a DNS name that SPIRE accepts", remedy))
}

fn check_trust_domain(name: &str, place: &Place) -> Result<()> {
    // SPIRE also accepts a whole SPIFFE ID here, and uses its trust domain.
    let domain = name.strip_prefix(SCHEME).map_or(name, |id| id.split('/').next().unwrap_or_default());
    if TrustDomain::new(domain).is_ok_and(|parsed| parsed.to_string() == domain) {
        return Ok(());
    }
    Err(place.fail("this is not a trust domain", "use only lower-case letters, digits, `.`, `-` and `_`"))
}
