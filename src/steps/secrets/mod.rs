//! The step for `secrets`. Random values and private keys are generated once, and other keys are derived from them.

mod decision;
mod values;

use std::collections::BTreeMap;

use decision::IfUnready;

use crate::{
    cluster::{Extent, Write},
    failure::Result,
    k8s::ownership::SECRETS_MANAGER,
    plan::{Plan, Secret},
    report::Outcome,
    run::{Attempt, Run},
};

pub async fn generate_secrets(run: &Run, plan: &Plan) -> Result<()> {
    for secret in &plan.secrets {
        ensure(run, secret, if secret.follows_certificate { IfUnready::LeaveForPost } else { IfUnready::Fail }).await?;
    }
    Ok(())
}

/// Updates the `text` keys that include a certificate, because that certificate may just have been reissued.
pub async fn update_certificate_texts(run: &Run, plan: &Plan) -> Result<()> {
    for secret in plan.secrets.iter().filter(|secret| secret.follows_certificate) {
        ensure(run, secret, IfUnready::Fail).await?;
    }
    Ok(())
}

/// If several runs generate values at once, only one write succeeds. The others discard theirs and read again.
async fn ensure(run: &Run, secret: &Secret, unready: IfUnready) -> Result<()> {
    run.progress().enter("secrets");
    let object = &secret.object;
    loop {
        let live = run.cluster.get_unless_terminating(object).await?;
        let mut sources = BTreeMap::new();
        for source in secret.sources() {
            sources.extend(run.cluster.get(&source, Extent::Whole).await?.map(|live| (source.name, live)));
        }
        let change = decision::decide(secret, live.as_ref(), &sources, unready)?;
        change.warnings.iter().for_each(|warning| run.report.warn(object, warning));
        let Some(content) = change.content else {
            if live.is_some() {
                run.report.record(object, Outcome::Unchanged);
            }
            return Ok(());
        };
        let write = Write::upsert(content, live.as_ref()).with_manager(SECRETS_MANAGER);
        if let Attempt::Done(_) = run.write(object, write).await? {
            run.report.explain(object, format_args!("writing the keys {}", change.keys.join(", ")));
            return Ok(());
        }
    }
}
