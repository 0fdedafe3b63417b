//! Parses targets in kubectl's `kind/name` syntax.

use std::collections::BTreeSet;

use crate::{
    failure::Result,
    input::Place,
    k8s::{Kind, KindQuery, Name, Namespace, Reference, ResourceNames, Subdomain, is_label},
};

/// The context for resolving a plan's targets: the default namespace, and the kinds that the plan's CRDs define.
#[derive(Clone, Default)]
pub struct Scope {
    pub namespace: Namespace,
    pub kinds: Vec<ResourceNames>,
    /// The kinds that the stages' CRDs define. The cluster resolves these, once their stage has run.
    pub staged_kinds: Vec<ResourceNames>,
}

impl Scope {
    pub fn reference_to(&self, kind: KindQuery, namespace: Option<Namespace>, name: Name) -> Reference {
        Reference::new(self.kind(kind), namespace.unwrap_or_else(|| self.namespace.clone()), name)
    }

    pub fn kind(&self, kind: KindQuery) -> Kind {
        let well_known = kind.well_known();
        match well_known.clone().filter(|resource| !resource.may_be_custom()) {
            Some(built_in) if built_in.has_unsettled_version() && kind.version.is_none() => {
                Kind::Unresolved(KindQuery { version: None, ..built_in.query() })
            }
            built_in => {
                built_in.or_else(|| kind.find(&self.kinds)).or(well_known).map_or(Kind::Unresolved(kind), Kind::Known)
            }
        }
    }

    /// Each kind that the name could mean, spelt in full: the one that it resolves to, and those of the plan's CRDs.
    pub fn meanings(&self, kind: &KindQuery) -> BTreeSet<String> {
        let own = self.kinds.iter().chain(&self.staged_kinds).filter_map(|names| kind.find([names]));
        let resolved = self.kind(kind.clone()).resolve(KindQuery::well_known);
        own.chain(resolved).map(|resource| format!("{}.{}", resource.plural, resource.group)).collect()
    }

    pub fn target(&self, text: &str, namespace: Option<Namespace>, place: &Place) -> Result<Reference> {
        let fail = |cause| place.fail(cause, "write kind/name as kubectl does, such as deployment/web");
        let (kind, name) = split(text).map_err(fail)?;
        let name = name.ok_or_else(|| fail(format!("`{text}` is not a target")))?;
        Ok(self.reference_to(kind, namespace, name))
    }
}

/// Parses `kind/name`, or a `kind` without a name.
pub fn split(text: &str) -> Result<(KindQuery, Option<Name>), String> {
    let (kind, name) = text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name)));
    let kind = kind_query(kind).ok_or_else(|| format!("`{kind}` is not a kind"))?;
    if let Some(name) = name.filter(|name| name.contains(char::is_whitespace)) {
        return Err(format!("`{name}` is not a name: it has a space"));
    }
    Ok((kind, name.map(str::parse::<Name>).transpose().map_err(|error| error.to_string())?))
}

/// Parses `kind`, `kind.group` or `kind.version.group`.
pub fn kind_query(text: &str) -> Option<KindQuery> {
    let text = text.to_ascii_lowercase();
    // kubectl writes the core API group as an empty string, as in `services.v1.`
    let trimmed = text.strip_suffix('.').unwrap_or(&text);
    trimmed.parse::<Subdomain>().ok()?;
    let Some((name, rest)) = text.split_once('.') else {
        return Some(KindQuery { name: text, group: None, version: None });
    };
    let is_version = |word: &str| word.strip_prefix('v').is_some_and(|n| n.starts_with(|c: char| c.is_ascii_digit()));
    let (version, group) = match rest.split_once('.') {
        Some((version, group)) if is_version(version) && is_label(version) => (Some(version.into()), group),
        _ => (None, rest),
    };
    Some(KindQuery { name: name.into(), group: Some(group.trim_end_matches('.').into()), version })
}
