//! The API server judges what hookwright says of generated pairs of schemas. `E2E_ORACLE_PAIRS` asks for more pairs.

mod coverage;
mod losses;
mod schemas;

/// Each is one field of one CRD, and of its objects.
const PAIRS_PER_CRD: usize = 100;

fn count_of_pairs() -> usize {
    std::env::var("E2E_ORACLE_PAIRS").map_or(400, |it| it.parse().unwrap())
}
