//! Reads the Secrets that another Secret's values are made from.

use super::generator::SourceSecrets;
use crate::{
    cluster::{ApiError, Cluster, Extent},
    plan::Secret,
};

pub async fn read_sources(cluster: &Cluster, secret: &Secret) -> Result<SourceSecrets, ApiError> {
    let mut sources = SourceSecrets::new();
    for source in secret.sources() {
        sources.extend(cluster.get(&source, Extent::Whole).await?.map(|live| (source.name, live)));
    }
    Ok(sources)
}
