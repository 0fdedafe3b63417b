//! The commands `create` and `patch` of kube-webhook-certgen, implemented as plans with one certificate.

use jiff::Timestamp;

use super::{
    reconcile::as_certgen,
    stored::{CENTURY, StoredSecret},
};
use crate::{
    cluster::{Action, Extent, Precondition, Write},
    duration::GoDuration,
    failure::{Class, Failure, Result},
    k8s::{DataKey, Name, Namespace, ObjectRef, Subdomain, WebhookClient, kinds},
    pki::{self, AltName, Encoding, Profile, Usage},
    plan::certificate::{Certificate, CertificateRole, Injection, Managed, SecretKeys, Signer},
    run::{Attempt, Run},
    warning::Warning,
};

#[derive(clap::Args)]
pub struct SecretArgs {
    /// The Secret that holds the certificate
    #[arg(long)]
    secret_name: Subdomain,
    /// The Secret's key for the CA certificate
    #[arg(long, default_value = "ca")]
    ca_name: DataKey,
    /// The type of a new Secret
    #[arg(long, default_value = "Opaque")]
    secret_type: String,
}

#[derive(clap::Args)]
pub struct CreateArgs {
    /// Host names and IP addresses, separated by commas
    #[arg(long)]
    host: String,
    #[command(flatten)]
    secret: SecretArgs,
    /// The Secret's key for the certificate
    #[arg(long, default_value = "cert")]
    cert_name: DataKey,
    /// The Secret's key for the private key
    #[arg(long, default_value = "key")]
    key_name: DataKey,
}

#[derive(clap::Args)]
pub struct PatchArgs {
    #[command(flatten)]
    secret: SecretArgs,
    /// The name of the validating and the mutating webhook configuration
    #[arg(long, default_value = "", hide_default_value = true)]
    webhook_name: String,
    /// The name of an APIService
    #[arg(long, default_value = "", hide_default_value = true)]
    apiservice_name: String,
    /// Patch the validating webhook configuration
    #[arg(long, default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true",
          action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    patch_validating: bool,
    /// Patch the mutating webhook configuration
    #[arg(long, default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true",
          action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    patch_mutating: bool,
    /// `Fail` sets that failure policy. As in certgen, `Ignore` leaves it as it is
    #[arg(long, default_value = "", hide_default_value = true, hide_possible_values = true)]
    patch_failure_policy: FailurePolicy,
    /// The RBAC verb to write with
    #[arg(long, default_value = "update")]
    patch_mode: PatchMode,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailurePolicy {
    #[value(name = "Ignore", alias = "")]
    Leave,
    #[value(name = "Fail")]
    Fail,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum PatchMode {
    Update,
    Patch,
}

pub async fn create(run: &Run, arguments: CreateArgs, namespace: &Namespace) -> Result<()> {
    let CreateArgs { host, secret, cert_name, key_name } = arguments;
    let bad_host = |cause: String| Failure::usage("--host", cause, "list names and addresses, separated by commas");
    let hosts = host.split(',').map(str::trim).filter(|host| !host.is_empty());
    let names = hosts.map(str::parse::<AltName>).collect::<Result<_, _>>().map_err(bad_host)?;
    let mut profile = Profile { names, duration: Some(CENTURY), ..Profile::default() };
    if profile.names.is_empty() {
        return Err(bad_host("it names no host".into()));
    }
    let keys = SecretKeys { ca: secret.ca_name, cert: cert_name, key: key_name };
    if !keys.are_distinct() {
        return Err(Failure::usage("--ca-name, --cert-name and --key-name", "they must differ", "rename one"));
    }
    let object = ObjectRef::new(kinds::SECRET, namespace, secret.secret_name);
    let exists = run.cluster.get(&object, Extent::Metadata).await?.is_some();
    profile.encoding = (!exists).then_some(Encoding::Pkcs1);
    let managed = Managed { signer: Signer::Throwaway, secret_type: secret.secret_type, ..Managed::default() };
    let certificate = Certificate { keys, profile, ..Certificate::new(object, CertificateRole::Managed(managed)) };
    match as_certgen(run, &certificate, true).await {
        // certgen never inspects an existing Secret, so one that works must not fail an install here.
        Err(mut failure @ Failure { class: Class::Refused, .. }) if exists => {
            failure.remedy += ", or delete the Secret";
            let live = run.cluster.get(&certificate.secret, Extent::Whole).await?;
            if !can_serve_a_webhook(&StoredSecret::read(live, &certificate.keys), &certificate, run.cluster.now()) {
                return Err(failure);
            }
            Warning::SomeoneElses.log(format_args!("the Secret works, and is left as it is: {failure}"));
            Ok(())
        }
        result => result,
    }
}

/// The API server calls a Service only as `NAME.NAMESPACE.svc`, so other names matter only if there is no such name.
fn can_serve_a_webhook(stored: &StoredSecret, wanted: &Certificate, now: Timestamp) -> bool {
    let mut names: Vec<_> = wanted.profile.names.iter().cloned().collect();
    let is_a_service = |name: &AltName| name.to_string().rsplit('.').next() == Some("svc");
    if names.iter().any(is_a_service) {
        names.retain(is_a_service);
    }
    let Ok(pair) = &stored.pair else { return false };
    pki::verify(&pair.chain(), &stored.trust, &names, &[Usage::ServerAuth], now).is_ok()
}

pub async fn patch(run: &Run, arguments: PatchArgs, namespace: &Namespace) -> Result<()> {
    let named = [
        (kinds::VALIDATING_WEBHOOKS, &arguments.webhook_name, arguments.patch_validating),
        (kinds::MUTATING_WEBHOOKS, &arguments.webhook_name, arguments.patch_mutating),
        (kinds::API_SERVICE, &arguments.apiservice_name, true),
    ];
    let mut inject = Vec::new();
    for (resource, name, _) in named.into_iter().filter(|(_, name, is_on)| *is_on && !name.is_empty()) {
        let name: Name = name.parse().map_err(|error| Failure::usage(&resource.kind, error, "correct the name"))?;
        inject.push(Injection { object: ObjectRef::cluster_wide(resource, name), key: None, is_deferred: false });
    }
    if inject.is_empty() {
        let remedy = "pass --webhook-name with --patch-validating or --patch-mutating, or --apiservice-name";
        return Err(Failure::usage("patch", "there is nothing to patch", remedy));
    }
    let secret = ObjectRef::new(kinds::SECRET, namespace, arguments.secret.secret_name);
    // The newest certgen fork falls back to the Secret key that older versions wrote, so this does the same.
    let mut ca = arguments.secret.ca_name;
    let first_name = DataKey::fixed("ca");
    if ca != first_name
        && let Some(live) = run.cluster.get(&secret, Extent::Whole).await?
        && live.secret_value(&ca).is_empty()
        && !live.secret_value(&first_name).is_empty()
    {
        ca = first_name;
    }
    // `patch` gets no flags for the leaf's key names, and needs only the CA.
    let keys = SecretKeys { ca, cert: DataKey::fixed("unused.crt"), key: DataKey::fixed("unused.key") };
    // There is no grace period, so the bundle becomes exactly the Secret's CA, as with certgen.
    let grace = GoDuration::seconds(0);
    let role = CertificateRole::External { issuer: None };
    let certificate = Certificate { keys, inject, grace, ..Certificate::new(secret, role) };
    let avoids_patch = arguments.patch_mode == PatchMode::Update;
    as_certgen(run, &certificate, avoids_patch).await?;
    if arguments.patch_failure_policy == FailurePolicy::Fail {
        for target in &certificate.inject {
            fail_closed(run, &target.object, avoids_patch).await?;
        }
    }
    Ok(())
}

async fn fail_closed(run: &Run, object: &ObjectRef, avoids_patch: bool) -> Result<()> {
    while let Some(live) = run.cluster.get(object, Extent::Whole).await? {
        let operations: Vec<_> =
            WebhookClient::all(&live).iter().filter_map(WebhookClient::fail_closed_patch).collect();
        if operations.is_empty() {
            break;
        }
        let write = Write::new(Action::Patch(operations), Precondition::of(Some(&live)));
        let write = if avoids_patch { write.without_patch(object, Some(&live)) } else { write };
        if let Attempt::Done(_) = run.write(object, write).await? {
            break;
        }
    }
    Ok(())
}
