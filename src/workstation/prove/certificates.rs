//! Judges the plan's certificates against those that the old chart generated, or had certgen make.

use std::collections::BTreeSet;

use super::{
    certgen::{CreateCall, KeyRole, PatchCall},
    difference::{Difference, Judgement, require},
    keys,
    release::Release,
};
use crate::{
    k8s::{Fields, ObjectRef, view::webhook},
    pki::{AltName, Bundle, Cert, PrivateKey, Usage},
    plan::{
        Certificate, Plan,
        certificate::{CertificateRole, Creation},
        footprint::Phase,
    },
    workstation::chart::item::Item,
};

/// X.509 allows no longer common name, although Helm writes one.
const LONGEST_COMMON_NAME: usize = 64;

pub struct CertificateComparison<'a> {
    old: &'a Release,
    new: &'a Release,
    /// The Secrets of the plan's certificates that have a counterpart in the old chart.
    matched: BTreeSet<&'a ObjectRef>,
    generated: Vec<OldCertificate<'a>>,
}

struct OldCertificate<'a> {
    planned: (&'a Plan, &'a Certificate),
    cert: Cert,
    /// The CA that its Secret has, or the certificate itself if that is a CA.
    trusted: Option<Cert>,
}

impl<'a> CertificateComparison<'a> {
    pub fn new(old: &'a Release, new: &'a Release) -> Self {
        Self { old, new, matched: old.certificates().map(|(_, own)| &own.secret).collect(), generated: Vec::new() }
    }

    /// The certificate that the plan issues into this Secret. Its issuers count as matched with it.
    fn take(&mut self, secret: &ObjectRef) -> Option<(&'a Plan, &'a Certificate)> {
        let is_issued = |own: &Certificate| own.managed().is_some_and(|managed| managed.creation != Creation::Never);
        let planned = self.new.certificates().find(|(_, own)| own.secret == *secret && is_issued(own))?;
        self.matched.extend(chain(planned).filter(|own| own.managed().is_some()).map(|own| &own.secret));
        Some(planned)
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &'a ObjectRef> + '_ {
        let is_implied =
            |own: &Certificate| own.managed().is_some_and(|managed| managed.creation == Creation::OnDemand);
        let listed = self.new.certificates().filter(move |(_, own)| !is_implied(own)).map(|(_, own)| &own.secret);
        listed.filter(|secret| !self.matched.contains(secret))
    }

    /// Checks the certificate in a Secret that the new chart no longer renders, if the plan has one there.
    pub fn check_secret(&mut self, old: &Item) -> Judgement {
        let Some(planned @ (_, own)) = self.take(&old.object) else { return Ok(()) };
        let values = keys::values(&old.body);
        let first = |key: &str| keys::first_certificate(values.get(key)?);
        let key = values.get(&*own.keys.key).and_then(|pem| PrivateKey::from_pem(pem).ok());
        let Some((cert, key)) = first(&own.keys.cert).zip(key).filter(|(cert, key)| cert.matches(key)) else {
            return Err(Difference::new(
                old,
                ".keys",
                "OLD has no generated certificate and key under the names that the plan uses",
            ));
        };
        let profile = &own.profile;
        let differs = |holds, field| require(holds, old, field, "the plan's certificate is different");
        let names = cert.names.iter().filter(|name| !keys::is_misplaced_address(name)).cloned().collect();
        differs(has_names(own, &names), ".dnsNames")?;
        differs(profile.is_ca == cert.is_ca, ".isCA")?;
        let is_too_long = cert.common_name.as_ref().is_some_and(|name| name.len() > LONGEST_COMMON_NAME);
        differs(profile.common_name == cert.common_name || is_too_long, ".commonName")?;
        differs(profile.key_type == Some(key.kind) && profile.encoding == Some(key.encoding), ".privateKey")?;
        differs(i64::try_from(profile.duration().0.as_secs() / 86_400) == Ok(keys::days_of(&cert)), ".duration")?;
        let is_allowed =
            |usage: &Usage| cert.is_ca || !cert.usages.contains(usage) || profile.extended_usages().contains(usage);
        differs(Usage::EXTENDED.iter().all(is_allowed), ".usages")?;

        let trusted = first(&own.keys.ca).or(cert.is_ca.then(|| cert.clone()));
        let is_pinned = !cert.is_ca && cert.is_self_signed() && trusted.is_none() && own.inject.is_empty();
        require(
            !is_pinned,
            old,
            "",
            "its certificate is self-signed, so clients may trust exactly that one. A plan's has a CA",
        )?;
        self.generated.push(OldCertificate { planned, cert, trusted });
        Ok(())
    }

    pub fn check_certgen(&mut self, call: &CreateCall, patches: &[PatchCall]) -> Judgement {
        let object = format!("{} (made by certgen)", call.secret.short_name());
        let (_, own) =
            self.take(&call.secret).ok_or_else(|| Difference::new(&object, "", "the plan does not issue it"))?;
        let differs = |holds, field| require(holds, &object, field, "the plan's certificate is different");
        differs(has_names(own, &call.hosts.iter().cloned().collect()), ".dnsNames")?;
        let names = [(KeyRole::Ca, &own.keys.ca), (KeyRole::Cert, &own.keys.cert), (KeyRole::Key, &own.keys.key)];
        differs(names.iter().all(|(role, name)| call.keys.get(role).is_some_and(|old| **old == ***name)), ".keys")?;
        differs(!own.profile.is_ca && own.profile.extended_usages().contains(&Usage::ServerAuth), ".usages")?;

        let patches: Vec<_> = patches.iter().filter(|patch| patch.secret == call.secret).collect();
        for target in own.inject.iter().map(|target| &target.object) {
            require(
                patches.iter().any(|patch| patch.target == *target),
                target.short_name(),
                "caBundle",
                "the plan injects it, and certgen does not",
            )?;
        }
        patches.into_iter().try_for_each(|patch| {
            let is_injected = own.inject.iter().any(|target| target.object == patch.target);
            require(is_injected, patch.target.short_name(), "caBundle", "certgen injects it, and the plan does not")?;
            self.check_failure_policy(patch)
        })
    }

    fn check_failure_policy(&self, call: &PatchCall) -> Judgement {
        let stages = self.new.plans.iter().flat_map(|rendered| rendered.plan.stages_in(Phase::Post));
        let patches = stages.flat_map(|(_, stage)| &stage.patch);
        let own = patches
            .filter(|patch| patch.target.selection.single().is_some_and(|target| target.refers_to(&call.target)));
        let entries: Vec<_> = own.flat_map(|patch| webhook::entries(&patch.merge)).collect();
        let Some(target) = self.new.chart.find(&call.target) else { return Ok(()) };
        let is_known = |name: &str| target.clients.iter().any(|client| client.name() == name);
        require(
            entries.iter().all(|entry| is_known(entry["name"].text())),
            target,
            ".webhooks",
            "the plan patches a webhook that it does not have",
        )?;
        for client in target.clients.iter().filter(|client| client.admission.is_some()) {
            let fails_closed = |policy: Option<&str>| policy.map_or(client.fails_closed(), |policy| policy == "Fail");
            let planned = entries
                .iter()
                .rfind(|entry| entry["name"] == client.name())
                .and_then(|entry| webhook::stated_policy(entry));
            let field = format!(".webhooks[{}].failurePolicy", client.name());
            require(
                fails_closed(planned) == fails_closed(call.policy.as_deref()),
                target,
                field,
                "certgen leaves it with another policy than the plan does",
            )?;
        }
        Ok(())
    }

    /// Checks that no two certificates, and no certificate and webhook, have lost or gained their trust in each other.
    pub fn check_trust(&self) -> Judgement {
        let root = |planned| chain(planned).last().map(|own| &own.secret);
        for one in &self.generated {
            let secret = one.planned.1.secret.short_name();
            let is_borrowed = chain(one.planned).any(|own| matches!(own.role, CertificateRole::Borrowed));
            require(!is_borrowed, &secret, ".issuer", "the plan does not make its issuer")?;
            let is_trusted_by = |ca: &Cert| one.cert.fingerprint == ca.fingerprint || one.cert.is_issued_by(ca);
            for other in &self.generated {
                let is_same = other
                    .trusted
                    .as_ref()
                    .is_none_or(|ca| is_trusted_by(ca) == (root(one.planned) == root(other.planned)));
                require(
                    is_same,
                    &secret,
                    ".issuer",
                    "it would not have the same relation of trust with another of the chart's certificates",
                )?;
            }
            for target in &one.planned.1.inject {
                let bundles = self.old.chart.find(&target.object).map(|item| match &target.key {
                    Some(key) => vec![item.body["data"][&**key].text().into()],
                    None => item.clients.iter().map(crate::k8s::WebhookClient::bundle_pem).collect(),
                });
                let trusts = bundles
                    .is_some_and(|bundles| bundles.iter().all(|pem| Bundle::from_pem(pem).iter().any(is_trusted_by)));
                require(
                    trusts,
                    target.object.short_name(),
                    "caBundle",
                    "the plan injects a CA that OLD does not give it",
                )?;
            }
        }
        Ok(())
    }
}

/// The certificate, and each issuer above it.
fn chain<'a>((plan, certificate): (&'a Plan, &'a Certificate)) -> impl Iterator<Item = &'a Certificate> {
    std::iter::successors(Some(certificate), |own| plan.certificates.get(own.issuer()?))
}

/// A certificate may have the further names that `service` implies.
fn has_names(planned: &Certificate, names: &BTreeSet<AltName>) -> bool {
    let profile = &planned.profile;
    names.is_subset(&profile.names) && profile.names.difference(names).all(|name| profile.spare_names.contains(name))
}
