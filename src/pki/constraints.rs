//! Applies a CA's name constraints as Go does. Constraints on e-mail addresses are ignored.

use std::net::IpAddr;

use x509_parser::extensions::{GeneralName, GeneralSubtree, NameConstraints};

use super::profile::AltName;

#[derive(Default)]
pub struct Constraints {
    permitted: Vec<Subtree>,
    excluded: Vec<Subtree>,
}

enum Subtree {
    Dns(String),
    /// A domain that a URI's host must be in.
    Uri(String),
    /// An IP address, followed by a mask of the same length.
    Ip(Vec<u8>),
}

impl Constraints {
    pub fn read(extension: &NameConstraints) -> Self {
        let read = |subtrees: &Option<Vec<GeneralSubtree>>| {
            let subtree = |subtree: &GeneralSubtree| match subtree.base {
                GeneralName::DNSName(domain) => Some(Subtree::Dns(domain.to_ascii_lowercase())),
                GeneralName::URI(domain) => Some(Subtree::Uri(domain.to_ascii_lowercase())),
                GeneralName::IPAddress(range) => Some(Subtree::Ip(range.into())),
                _ => None,
            };
            subtrees.iter().flatten().filter_map(subtree).collect()
        };
        Self { permitted: read(&extension.permitted_subtrees), excluded: read(&extension.excluded_subtrees) }
    }

    /// Go does not apply a constraint on directory names, and so rejects a CA that makes one critical.
    pub fn are_all_known(extension: &NameConstraints) -> bool {
        use GeneralName::{DNSName, IPAddress, RFC822Name, URI};
        let mut subtrees = extension.permitted_subtrees.iter().chain(&extension.excluded_subtrees).flatten();
        subtrees.all(|subtree| matches!(subtree.base, DNSName(_) | URI(_) | IPAddress(_) | RFC822Name(_)))
    }

    /// Whether the constraints allow the name. Only constraints of the name's own type apply to it.
    pub fn allow(&self, name: &AltName) -> bool {
        let verdicts =
            |subtrees: &[Subtree]| subtrees.iter().filter_map(|subtree| subtree.contains(name)).collect::<Vec<_>>();
        let permitted = verdicts(&self.permitted);
        (permitted.is_empty() || permitted.contains(&true)) && !verdicts(&self.excluded).contains(&true)
    }
}

impl Subtree {
    /// Returns `None` if the name and the constraint are of different types.
    fn contains(&self, name: &AltName) -> Option<bool> {
        Some(match (self, name) {
            (Self::Dns(domain), AltName::Dns(name)) => is_within(name, domain),
            (Self::Uri(domain), AltName::Uri(uri)) => {
                let uri = uri.parse::<http::Uri>();
                uri.is_ok_and(|uri| uri.host().is_some_and(|host| is_within(&host.to_ascii_lowercase(), domain)))
            }
            (Self::Ip(range), AltName::Ip(address)) => {
                let octets = match address {
                    IpAddr::V4(address) => address.octets().to_vec(),
                    IpAddr::V6(address) => address.octets().to_vec(),
                };
                let (network, mask) = range.split_at(range.len() / 2);
                network.len() == octets.len()
                    && octets.iter().zip(network).zip(mask).all(|((a, b), mask)| a & mask == b & mask)
            }
            _ => return None,
        })
    }
}

/// A domain that starts with a dot matches only its subdomains, and not the domain itself.
fn is_within(name: &str, domain: &str) -> bool {
    match name.strip_suffix(domain) {
        Some(_) if domain.is_empty() || domain.starts_with('.') => true,
        Some(before) => before.is_empty() || before.ends_with('.'),
        None => false,
    }
}
