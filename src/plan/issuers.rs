//! Finds each certificate's issuer, adds the issuers that the plan only implies, and sorts issuers first.

use std::collections::BTreeMap;

use super::{
    certificate::{Certificate, CertificateRole, Creation, Managed, SecretKeys, Signer},
    certificate_file::{CertificateEntry, UnresolvedCertificate},
    scope::Scope,
    syntax::SparseList,
};
use crate::{
    duration::GoDuration,
    failure::{Result, joined},
    input::Place,
    k8s::{Name, Namespace, ObjectRef, Subdomain},
    pki::Profile,
    warning::Warning,
};

type Placed<'a> = Vec<(Certificate, Place<'a>)>;

/// Returns the certificates and their implied issuers, sorted so that each certificate follows its issuer.
pub fn resolve<'a>(entries: SparseList<CertificateEntry>, scope: &Scope, place: Place<'a>) -> Result<Placed<'a>> {
    let mut drafts = UnresolvedCertificates { all: Vec::new(), by_name: BTreeMap::new() };
    for (entry, place) in entries.placed(place) {
        let draft = UnresolvedCertificate::new(entry, scope, place)?;
        let secret = &draft.certificate.secret;
        if drafts.find(secret).is_some() {
            return Err(draft.place.fail(format!("{secret} is in the plan twice"), "remove or rename one of the two"));
        }
        drafts.by_name.entry(secret.name.clone()).or_default().insert(secret.namespace.clone(), drafts.all.len());
        drafts.all.push(draft);
    }
    let mut ordered = Ordered { all: Vec::new(), indexes: BTreeMap::new() };
    for draft in &drafts.all {
        add(draft, &drafts, &mut Vec::new(), &mut ordered)?;
    }
    Ok(ordered.all)
}

/// The certificates in the order in which the plan lists them.
struct UnresolvedCertificates<'a> {
    all: Vec<UnresolvedCertificate<'a>>,
    by_name: BTreeMap<Name, BTreeMap<Option<Namespace>, usize>>,
}

impl<'a> UnresolvedCertificates<'a> {
    fn find(&self, secret: &ObjectRef) -> Option<&UnresolvedCertificate<'a>> {
        self.all.get(*self.by_name.get(&secret.name)?.get(&secret.namespace)?)
    }

    /// The certificates whose Secret has this name, in any namespace.
    fn with_secret_name(&self, name: &Name) -> impl Iterator<Item = &UnresolvedCertificate<'a>> {
        self.by_name.get(name).into_iter().flat_map(BTreeMap::values).filter_map(|index| self.all.get(*index))
    }
}

struct Ordered<'a> {
    all: Placed<'a>,
    indexes: BTreeMap<ObjectRef, usize>,
}

/// Adds `draft` to `ordered` after its issuers, and returns its index. `below` has its descendants, to find cycles.
fn add<'a>(
    draft: &UnresolvedCertificate<'a>,
    drafts: &UnresolvedCertificates<'a>,
    below: &mut Vec<ObjectRef>,
    ordered: &mut Ordered<'a>,
) -> Result<usize> {
    let secret = &draft.certificate.secret;
    if let Some(index) = ordered.indexes.get(secret) {
        return Ok(*index);
    }
    let is_cycle = below.contains(secret);
    below.push(secret.clone());
    if is_cycle {
        let cause = format!("issuer cycle: {}", joined(below.iter().map(|secret| &secret.name), " is issued by "));
        return Err(draft.place.key("issuer").fail(cause, "leave `issuer` out of the root CA"));
    }
    let mut certificate = draft.certificate.clone();
    match &mut certificate.role {
        CertificateRole::Managed(managed) if draft.issuer.is_some() || !certificate.profile.is_ca => {
            let issuer = add(&draft.find_issuer(drafts, managed.settle)?, drafts, below, ordered)?;
            check_usages(&certificate.profile, issuer, &ordered.all, &draft.place)?;
            managed.signer = Signer::Issuer(issuer);
        }
        CertificateRole::External { issuer } if draft.issuer.is_some() => {
            let found = draft.find_issuer(drafts, None)?;
            if drafts.find(&found.certificate.secret).is_some() {
                *issuer = Some(add(&found, drafts, below, ordered)?);
            } else {
                let concern = "on an external Secret, `issuer` has no effect unless the plan lists that CA";
                draft.place.key("issuer").warn(Warning::PlanAdvice, concern);
            }
        }
        _ => {}
    }
    ordered.indexes.insert(secret.clone(), ordered.all.len());
    ordered.all.push((certificate, draft.place.clone()));
    Ok(ordered.all.len() - 1)
}

/// If a CA lists extended key usages, no certificate below that CA may have any other usage.
fn check_usages(profile: &Profile, issuer: usize, ordered: &[(Certificate, Place)], place: &Place) -> Result<()> {
    for (ca, _) in std::iter::successors(ordered.get(issuer), |(child, _)| ordered.get(child.issuer()?)) {
        let allowed = if ca.profile.is_ca { ca.profile.extended_usages() } else { Vec::new() };
        let is_refused = |usage: &_| !allowed.is_empty() && !allowed.contains(usage);
        if let Some(usage) = profile.extended_usages().into_iter().find(is_refused) {
            let cause =
                format!("the `usages` of {} do not allow {usage:?} below it, so this would not verify", ca.secret.name);
            return Err(place.fail(cause, "add the usage to that CA, or give the CA no `usages`"));
        }
    }
    Ok(())
}

impl<'a> UnresolvedCertificate<'a> {
    /// Finds the issuer: a Secret of that name in the plan, preferably in the same namespace, or else an implied CA.
    fn find_issuer(&self, drafts: &UnresolvedCertificates<'a>, settle: Option<GoDuration>) -> Result<Self> {
        let secret = &self.certificate.secret;
        let place = self.place.key("issuer");
        let implied = || format!("{}-ca", secret.name).parse::<Subdomain>();
        let name = self.issuer.clone().map_or_else(implied, Ok);
        let name = name.map_err(|_| place.fail("the name is too long to add `-ca` to", "name an `issuer`"))?;
        let beside = ObjectRef { name: name.into(), ..secret.clone() };

        let mut listed = Vec::from_iter(drafts.find(&beside));
        if listed.is_empty() && self.issuer.is_some() {
            listed.extend(drafts.with_secret_name(&beside.name).take(2));
        }
        match listed[..] {
            [] => {}
            [issuer] if issuer.certificate.profile.is_ca || issuer.certificate.managed().is_none() => {
                return Ok(issuer.clone());
            }
            [_] => return Err(place.fail(format!("the issuer {} is not a CA", beside.name), "give it `isCA: true`")),
            _ => return Err(place.fail(format!("several namespaces have a {}", beside.name), "rename one of them")),
        }

        let namesake = beside.name.strip_suffix("-ca").and_then(|name| name.parse().ok());
        let namesake = namesake.and_then(|name| drafts.find(&ObjectRef { name, ..beside.clone() }));
        let needs_a_ca = |draft: &Self| {
            draft.issuer.is_none() && !draft.certificate.profile.is_ca && draft.certificate.managed().is_some()
        };
        let role = if namesake.is_some_and(needs_a_ca) {
            let secret_type = SecretKeys::default().secret_type().into();
            CertificateRole::Managed(Managed {
                creation: Creation::OnDemand,
                secret_type,
                settle,
                ..Managed::default()
            })
        } else {
            CertificateRole::Borrowed
        };
        let leaf = &self.certificate.profile;
        let profile = Profile {
            is_ca: true,
            // A leaf cannot outlive its issuer, so the implied CA lasts at least as long as the leaf.
            duration: leaf.duration.filter(|duration| *duration > Profile::default().duration()),
            key_type: if self.issuer.is_none() { leaf.key_type } else { None },
            ..Profile::default()
        };
        let certificate = Certificate { profile, grace: self.certificate.grace, ..Certificate::new(beside, role) };
        Ok(Self { certificate, issuer: None, place })
    }
}
