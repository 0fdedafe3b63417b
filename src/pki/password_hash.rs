//! Checks bcrypt hashes, whether they stand alone or inside a text such as an htpasswd line.

use zeroize::Zeroizing;

/// Each step doubles the time of a check, so a stored hash with a higher cost could outlast any deadline.
const HIGHEST_CHECKED_COST: u32 = 16;
const BCRYPT_LENGTH: usize = 60;

/// Returns `None` if `hash` is not a bcrypt hash that can be checked.
pub fn is_bcrypt_of(password: &[u8], hash: &[u8]) -> Option<bool> {
    bcrypt::verify(password, checkable(hash)?).ok()
}

/// The first bcrypt hash of the password anywhere in the text.
pub fn find_bcrypt(password: &[u8], text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    text.windows(BCRYPT_LENGTH).find(|hash| is_bcrypt_of(password, hash) == Some(true)).map(|hash| hash.to_vec().into())
}

pub fn has_bcrypt(text: &[u8]) -> bool {
    text.windows(BCRYPT_LENGTH).any(|hash| checkable(hash).is_some())
}

fn checkable(hash: &[u8]) -> Option<&str> {
    let hash = std::str::from_utf8(hash.trim_ascii()).ok().filter(|hash| hash.starts_with("$2"))?;
    hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| parts.get_cost() <= HIGHEST_CHECKED_COST).then_some(hash)
}
