//! CA bundles, and the search for a path from a certificate chain to a CA in a bundle.

use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{key::pem_encode, x509::Cert};

/// The search is limited, because certificates that all sign each other would give too many paths to try.
const MAX_PATHS: usize = 100;

/// An ordered list of certificates without duplicates.
#[derive(Clone, Debug, Default, derive_more::Deref)]
pub struct Bundle(Vec<Cert>);

impl Bundle {
    /// As in Go, PEM blocks that are not valid certificates are ignored.
    pub fn from_pem(pem: &[u8]) -> Self {
        CertificateDer::pem_slice_iter(pem).flatten().filter_map(|der| Cert::from_der(&der)).collect()
    }

    pub fn to_pem(&self) -> Vec<u8> {
        self.iter().flat_map(|cert| pem_encode("CERTIFICATE", &cert.der).as_bytes().to_vec()).collect()
    }

    pub fn union(&self, more: &[Cert]) -> Self {
        self.iter().chain(more).cloned().collect()
    }

    pub fn filtered(&self, keep: impl Fn(&Cert) -> bool) -> Self {
        self.iter().filter(|cert| keep(cert)).cloned().collect()
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|cert| self.contains(cert))
    }

    /// Whether both bundles have the same certificates, in any order.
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

    /// The CA in this bundle that a chain, leaf first, leads to. Only signatures are checked.
    pub fn anchor_of(&self, chain: &[Cert]) -> Option<&Cert> {
        let longest = self.paths(chain).into_iter().rev().max_by_key(Vec::len)?;
        self.iter().find(|anchor| longest.last() == Some(anchor))
    }

    /// Every path from the chain's first certificate to a CA in this bundle, using the chain's others in any order.
    pub fn paths(&self, chain: &[Cert]) -> Vec<Vec<Cert>> {
        let Some((leaf, intermediates)) = chain.split_first() else { return Vec::new() };
        if self.contains(leaf) {
            return vec![vec![leaf.clone()]];
        }
        let mut found = Vec::new();
        let mut open = vec![vec![leaf.clone()]];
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
