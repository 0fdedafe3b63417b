//! Orders things that are made from each other.

use std::collections::BTreeSet;

/// Sorts the items so that each follows those that it needs. The error has the names that a cycle blocks.
pub fn sort_by_dependencies<K: Ord + Clone, T>(
    mut items: Vec<(K, T)>,
    needs: impl Fn(&T) -> Vec<K>,
) -> Result<Vec<(K, T)>, BTreeSet<K>> {
    let mut ordered = Vec::new();
    while !items.is_empty() {
        let left: BTreeSet<_> = items.iter().map(|(name, _)| name.clone()).collect();
        ordered.extend(items.extract_if(.., |(_, item)| !needs(item).iter().any(|name| left.contains(name))));
        if items.len() == left.len() {
            return Err(left);
        }
    }
    Ok(ordered)
}
