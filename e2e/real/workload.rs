//! A pod that asks SPIRE's agent for its identity.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    site::{Site, expect, until},
    support::{Value, decoded, documents, items, text},
};

pub const DEFAULT_ID: &str = "spiffe://example.org/ns/shop/sa/default";
const AGENT: &str = "/opt/spire/bin/spire-agent";

/// SPIRE's server claims a volume, and the test cluster has no provisioner.
pub fn provide_volume(site: &Site) {
    let path = site.file("volume/.keep", "").with_file_name("");
    site.tool("chmod", "777 volume").ok();
    site.k_apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: spire}},
          spec: {{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], hostPath: {{path: '{}'}}}}}}",
        path.display()
    ));
}

/// The PEM under a key of a Secret in the server's namespace.
pub fn pem(site: &Site, secret: &str, key: &str) -> String {
    decoded(&site.find(&format!("secret {secret} -n spire-server"))["data"][key])
}

/// Runs SPIRE's own command line in its server's pod.
pub fn spire_server(site: &Site, arguments: &str) -> Value {
    let pods = site.find("pods -n spire-server -l app.kubernetes.io/component=server");
    let pod = text(&pods["items"][0]["metadata"]["name"]);
    let command = format!("exec -n spire-server {pod} -c spire-server -- /opt/spire/bin/spire-server");
    documents(&site.k(&format!("{command} {arguments} -output json"))).remove(0)
}

pub struct Workload<'a>(&'a Site);

pub struct Svid {
    pub id: String,
    /// In PEM, leaf first.
    pub chain: String,
    /// The roots that the agent tells workloads to trust.
    pub bundle: String,
}

impl<'a> Workload<'a> {
    /// Starts the pod `shop/sample`, from the agent's own image.
    pub fn start(site: &'a Site) -> Self {
        let agents = site.find("daemonsets -A -l app.kubernetes.io/name=agent");
        let image = &agents["items"][0]["spec"]["template"]["spec"]["containers"][0]["image"];
        site.k("create namespace shop");
        site.k("wait --for create serviceaccount/default -n shop");
        site.k_apply(&format!(
            "apiVersion: v1
kind: Pod
metadata:
  name: sample
  namespace: shop
  labels: {{app.kubernetes.io/name: sample, sample: a}}
  annotations: {{id: 'spiffe://example.org/annotated', path: /annotated, selector: 'k8s:ns:shop'}}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{{name: agent, csi: {{driver: csi.spiffe.io, readOnly: true}}}}]
  containers:
    - name: app
      image: {image}
      command: [{AGENT}, api, watch, -socketPath, /agent/spire-agent.sock]
      volumeMounts: [{{name: agent, mountPath: /agent, readOnly: true}}]"
        ));
        site.k("wait --for condition=Ready pod/sample -n shop --timeout 3m");
        Self(site)
    }

    pub fn fetch(&self) -> Result<Svid, String> {
        let command = format!("exec -n shop sample -- {AGENT} api fetch x509 -socketPath /agent/spire-agent.sock");
        let answer = self.0.kubectl_anywhere(&format!("{command} -timeout 20s -output json"), "");
        expect(answer.code == Some(0), answer.all())?;
        let answer = answer.json();
        let svid = &items(&answer["svids"])[0];
        Ok(Svid {
            id: text(&svid["spiffe_id"]).into(),
            chain: to_pem(&svid["x509_svid"]),
            bundle: to_pem(&svid["bundle"]),
        })
    }

    /// Waits until the workload has this ID, and OpenSSL finds that it chains to `root`.
    #[track_caller]
    pub fn await_svid(&self, id: &str, root: &str) -> Svid {
        until(&format!("the workload is {id}, under the expected CA"), || {
            let svid = self.fetch()?;
            expect(svid.id == id, &svid.id)?;
            self.verify(&svid, root).map(|()| svid)
        })
    }

    pub fn verify(&self, svid: &Svid, roots: &str) -> Result<(), String> {
        self.0.file("svid.pem", &svid.chain);
        self.0.file("roots.pem", roots);
        let arguments = "verify -no-CApath -no-CAstore -CAfile roots.pem -untrusted svid.pem svid.pem";
        let verdict = self.0.tool("openssl", arguments);
        expect(verdict.code == Some(0), verdict.all())
    }
}

/// The Workload API gives certificates as DER, one after another.
fn to_pem(certificates: &Value) -> String {
    let der = BASE64_STANDARD.decode(text(certificates)).unwrap();
    let (mut rest, mut all) = (&der[..], String::new());
    while !rest.is_empty() {
        let after = x509_parser::parse_x509_certificate(rest).unwrap().0;
        all += &pem::encode(&pem::Pem::new("CERTIFICATE", &rest[..rest.len() - after.len()]));
        rest = after;
    }
    all
}
