//! The attributes of a certificate's subject, other than its common name.

use std::collections::BTreeSet;

use x509_parser::x509::X509Name;
use yasna::models::ObjectIdentifier;

/// Each variant's value is the last number of the attribute's OID, under 2.5.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attribute {
    Country = 6,
    Locality = 7,
    Province = 8,
    StreetAddress = 9,
    Organization = 10,
    OrganizationalUnit = 11,
    PostalCode = 17,
    SerialNumber = 5,
}

const COMMON_NAME: u64 = 3;

impl Attribute {
    /// The attributes, in the order in which they appear in a subject.
    const ALL: [Self; 8] = {
        use Attribute::{
            Country, Locality, Organization, OrganizationalUnit, PostalCode, Province, SerialNumber, StreetAddress,
        };
        [Country, Province, Locality, StreetAddress, PostalCode, Organization, OrganizationalUnit, SerialNumber]
    };

    /// Whether X.509 restricts this attribute to the characters of a `PrintableString`.
    fn is_printable(self) -> bool {
        matches!(self, Self::Country | Self::SerialNumber)
    }

    pub fn allows(self, value: &str) -> bool {
        !self.is_printable()
            || value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte))
    }
}

/// An attribute may have several values. For example, a client certificate has one organization for each group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject(pub BTreeSet<(Attribute, String)>);

impl Subject {
    pub fn read(name: &X509Name) -> Self {
        let known = name.iter_attributes().filter_map(|parsed| {
            let oid = parsed.attr_type().to_id_string();
            let attribute = Attribute::ALL.into_iter().find(|known| oid == format!("2.5.4.{}", *known as u64))?;
            Some((attribute, parsed.as_str().ok()?.to_owned()))
        });
        Self(known.collect())
    }

    /// Encodes the subject as an X.509 name.
    pub fn to_der(&self, common_name: &str) -> Vec<u8> {
        let values =
            Attribute::ALL.into_iter().flat_map(|attribute| self.0.iter().filter(move |(own, _)| *own == attribute));
        let values = values.map(|(attribute, value)| (*attribute as u64, attribute.is_printable(), value.as_str()));
        yasna::construct_der(|name| {
            name.write_sequence(|name| {
                for (number, is_printable, value) in values.chain([(COMMON_NAME, false, common_name)]) {
                    let tag = if is_printable { yasna::tags::TAG_PRINTABLESTRING } else { yasna::tags::TAG_UTF8STRING };
                    name.next().write_set(|set| {
                        set.next().write_sequence(|pair| {
                            pair.next().write_oid(&ObjectIdentifier::from_slice(&[2, 5, 4, number]));
                            pair.next().write_tagged_implicit(tag, |text| text.write_bytes(value.as_bytes()));
                        });
                    });
                }
            });
        })
    }
}
