//! Sets of certificates, and the paths that lead into them.

use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{key::armour, x509::Cert};

/// A chain whose certificates all sign each other would otherwise have too many paths to try.
const MAX_PATHS: usize = 100;

/// Certificates in order, each once.
#[derive(Clone, Debug, Default)]
pub struct Bundle(Vec<Cert>);

impl Bundle {
    /// Like Go, passes over whatever is not a certificate.
    pub fn from_pem(pem: &[u8]) -> Self {
        CertificateDer::pem_slice_iter(pem).flatten().filter_map(|der| Cert::from_der(&der)).collect()
    }

    pub fn to_pem(&self) -> Vec<u8> {
        self.iter().flat_map(|cert| armour("CERTIFICATE", &cert.der).as_bytes().to_vec()).collect()
    }

    pub fn and(&self, more: &[Cert]) -> Self {
        self.iter().chain(more).cloned().collect()
    }

    pub fn only(&self, keep: impl Fn(&Cert) -> bool) -> Self {
        self.iter().filter(|cert| keep(cert)).cloned().collect()
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|cert| self.contains(cert))
    }

    /// Order makes no difference to trust.
    pub fn is_same(&self, other: &Self) -> bool {
        self.covers(other) && other.covers(self)
    }

    /// The same certificates, with the anchor of `chain` first.
    ///
    /// cert-manager's CA Issuer appends only the first certificate of `ca.crt` to its chain, and signs
    /// nothing if that one does not fit.
    pub fn anchor_first(&self, chain: &[Cert]) -> Self {
        self.anchor_of(chain).into_iter().chain(self.iter()).cloned().collect()
    }

    /// The member of this bundle that a served chain, leaf first, leads to. This goes by signatures alone.
    pub fn anchor_of(&self, chain: &[Cert]) -> Option<&Cert> {
        let longest = self.paths(chain).into_iter().rev().max_by_key(Vec::len)?;
        self.iter().find(|anchor| longest.last() == Some(anchor))
    }

    /// Every way from the chain's first certificate, through its others in any order, to a member of this bundle.
    pub fn paths(&self, chain: &[Cert]) -> Vec<Vec<Cert>> {
        let Some((leaf, intermediates)) = chain.split_first() else { return Vec::new() };
        if self.contains(leaf) {
            return vec![vec![leaf.clone()]];
        }
        let (mut found, mut open) = (Vec::new(), vec![vec![leaf.clone()]]);
        for _ in 0..MAX_PATHS {
            let Some(path) = open.pop() else { break };
            let extended = |issuer: &Cert| {
                let is_next = !path.contains(issuer) && path.last().is_some_and(|last| last.is_issued_by(issuer));
                is_next.then(|| [&path[..], std::slice::from_ref(issuer)].concat())
            };
            found.extend(self.iter().filter_map(extended));
            open.extend(intermediates.iter().filter_map(extended));
        }
        found
    }
}

impl FromIterator<Cert> for Bundle {
    fn from_iter<I: IntoIterator<Item = Cert>>(certs: I) -> Self {
        let mut bundle = Vec::new();
        for cert in certs {
            if !bundle.contains(&cert) {
                bundle.push(cert);
            }
        }
        Self(bundle)
    }
}

impl std::ops::Deref for Bundle {
    type Target = [Cert];

    fn deref(&self) -> &[Cert] {
        &self.0
    }
}
