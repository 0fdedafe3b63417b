//! Stand-ins for the servers that the test cluster cannot have. Each listens on port 9443 once it is ready.
//!
//! - `spire CONFIGURATION HOST SECONDS [BUNDLE]`: checks its upstream CA, starts late, mints its own certificate
//!   and writes its own `caBundle`
//! - `await-identity NAME`: is ready only once that ClusterSPIFFEID exists
//! - `webhook CERT KEY`: serves the files' certificate, as it was at start
//! - `cert-manager CONFIGURATION HOST`: has a webhook like SPIRE's, and serves CA Issuers and their Certificates

mod server;

use std::{env, fs, net::TcpListener, thread, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const TICK: Duration = Duration::from_millis(250);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["webhook", cert, key] => {
            listen(Some((fs::read(cert)?, fs::read(key)?)))?;
            std::future::pending().await
        }
        ["await-identity", name] => {
            let (api, path) = (Api::new()?, format!("/apis/spire.spiffe.io/v1alpha1/clusterspiffeids/{name}"));
            while api.send("GET", &path, &Value::Null).await.is_err() {
                tokio::time::sleep(TICK).await;
            }
            listen(None)?;
            std::future::pending().await
        }
        ["spire", configuration, host, seconds, ref bundle @ ..] => {
            let read = |file: &str| fs::read(format!("/upstream-ca/{file}"));
            read("tls.key")?;
            // Without a bundle, SPIRE takes only a root.
            check_chain(&read("tls.crt")?, &read(bundle.first().unwrap_or(&"tls.crt"))?)?;
            tokio::time::sleep(Duration::from_secs(seconds.parse()?)).await;
            control(configuration, host, false).await
        }
        ["cert-manager", configuration, host] => control(configuration, host, true).await,
        _ => Err("unknown arguments; see the top of e2e/standin/main.rs".into()),
    }
}

fn listen(identity: Option<server::Identity>) -> Result {
    let listener = TcpListener::bind("0.0.0.0:9443")?;
    thread::spawn(move || server::serve(&listener, || identity.clone()));
    Ok(())
}

/// A controller retries for ever, so its errors are only a reason to go round again.
async fn control(configuration: &str, host: &str, issues: bool) -> Result {
    let (api, minted) = (Api::new()?, rcgen::generate_simple_self_signed([host.to_owned()])?);
    let certificate = armour("CERTIFICATE", minted.cert.der());
    listen(Some((certificate.clone(), armour("PRIVATE KEY", minted.signing_key.serialized_der()))))?;
    loop {
        let _ = api.set_bundle(configuration, &BASE64_STANDARD.encode(&certificate)).await;
        if issues {
            let _ = api.issue_all().await;
        }
        tokio::time::sleep(TICK).await;
    }
}

/// Fails unless the first certificate of `roots` signed the last one of `chain`.
fn check_chain(chain: &[u8], roots: &[u8]) -> Result {
    let (chain, root) = (pem::parse_many(chain)?, pem::parse(roots)?);
    let (_, top) = x509_parser::parse_x509_certificate(chain.last().ok_or("no certificate")?.contents())?;
    let (_, root) = x509_parser::parse_x509_certificate(root.contents())?;
    Ok(top.verify_signature(Some(root.public_key()))?)
}

fn armour(label: &str, der: &[u8]) -> Vec<u8> {
    pem::encode(&pem::Pem::new(label, der)).into()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

struct Api(kube::Client);

impl Api {
    fn new() -> Result<Self> {
        Ok(Self(kube::Config::incluster()?.try_into()?))
    }

    async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", "application/json");
        Ok(self.0.request(request.body(if body.is_null() { Vec::new() } else { body.to_string().into() })?).await?)
    }

    async fn set_bundle(&self, configuration: &str, bundle: &str) -> Result {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{configuration}");
        let live = self.send("GET", &path, &Value::Null).await?;
        let mut wanted = live.clone();
        for entry in wanted["webhooks"].as_array_mut().into_iter().flatten() {
            entry["clientConfig"]["caBundle"] = bundle.into();
        }
        if wanted != live {
            self.send("PUT", &path, &wanted).await?;
        }
        Ok(())
    }

    async fn issue_all(&self) -> Result {
        let list = async |plural: &str| -> Result<Vec<Value>> {
            let list = self.send("GET", &format!("/apis/cert-manager.io/v1/{plural}"), &Value::Null).await?;
            Ok(list["items"].as_array().cloned().unwrap_or_default())
        };
        let certificates = list("certificates").await?;
        for issuer in list("issuers").await? {
            let metadata = &issuer["metadata"];
            let secrets = format!("/api/v1/namespaces/{}/secrets", text(&metadata["namespace"]));
            let ca = format!("{secrets}/{}", text(&issuer["spec"]["ca"]["secretName"]));
            let ca = self.send("GET", &ca, &Value::Null).await?;
            self.mark_ready("issuers", &issuer).await?;
            let is_its = |it: &&Value| {
                it["metadata"]["namespace"] == metadata["namespace"]
                    && it["spec"]["issuerRef"]["name"] == metadata["name"]
            };
            for certificate in certificates.iter().filter(is_its).filter(|it| it["status"].is_null()) {
                // The Secret may be left from an earlier Certificate.
                let _ = self.send("POST", &secrets, &issue(certificate, &ca)?).await;
                self.mark_ready("certificates", certificate).await?;
            }
        }
        Ok(())
    }

    async fn mark_ready(&self, plural: &str, object: &Value) -> Result {
        let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        let mut ready = object.clone();
        ready["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        if ready != *object {
            self.send(
                "PUT",
                &format!("/apis/cert-manager.io/v1/namespaces/{namespace}/{plural}/{name}/status"),
                &ready,
            )
            .await?;
        }
        Ok(())
    }
}

fn issue(certificate: &Value, ca: &Value) -> Result<Value> {
    let [roots, ca_cert, ca_key] =
        ["ca.crt", "tls.crt", "tls.key"].map(|key| BASE64_STANDARD.decode(text(&ca["data"][key])));
    // cert-manager appends only the first certificate of `ca.crt` to the chain, and gives up if that breaks it.
    let ca_cert = ca_cert?;
    check_chain(&ca_cert, &roots?)?;
    let ca_key = KeyPair::try_from(&PrivateKeyDer::from_pem_slice(&ca_key?)?)?;
    let issuer = Issuer::from_ca_cert_der(&CertificateDer::from_pem_slice(&ca_cert)?, ca_key)?;
    let (spec, key) = (&certificate["spec"], KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?);
    let names: Vec<String> = serde_json::from_value(spec["dnsNames"].clone())?;
    let mut params = CertificateParams::new(names.clone())?;
    params.distinguished_name.push(DnType::CommonName, names.first().ok_or("no name")?);
    if spec["isCA"] == true {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    let encoded = |label, der: &[u8]| BASE64_STANDARD.encode(armour(label, der));
    Ok(json!({
        "metadata": {"name": spec["secretName"], "annotations": {"cert-manager.io/certificate-name": certificate["metadata"]["name"]}},
        "type": "kubernetes.io/tls",
        "data": {
            "ca.crt": ca["data"]["tls.crt"],
            "tls.crt": encoded("CERTIFICATE", params.signed_by(&key, &issuer)?.der()),
            "tls.key": encoded("PRIVATE KEY", key.serialized_der()),
        },
    }))
}
