//! Certificates and keys that many tests need, and OpenSSL's verdict on them.

pub use super::manifests::*;
use super::{World, encoded};

/// Certificates made by OpenSSL, as another tool would have left them.
pub struct Foreign {
    pub ca: String,
    pub ca_key: String,
    pub cert: String,
    pub key: String,
}

impl Foreign {
    /// `key` is `ec` or `rsa`. Both keys are in the traditional encoding: SEC1 or PKCS#1.
    pub fn new(world: &World, key: &str, names: &str) -> Self {
        let generate = if key == "ec" { "ecparam -genkey -name prime256v1 -out" } else { "genrsa -traditional -out" };
        let ca =
            "req -x509 -days 36500 -subj /O=elsewhere/CN=old-ca -key ca.key -out ca.crt -addext keyUsage=keyCertSign";
        let leaf = format!(
            "req -x509 -days 36500 -subj /CN=old-leaf -key leaf.key -out leaf.crt -CA ca.crt -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName={names}"
        );
        for arguments in [&format!("{generate} ca.key"), &format!("{generate} leaf.key"), ca, &leaf] {
            world.tool("openssl", arguments).ok();
        }
        let read = |name: &str| std::fs::read_to_string(world.folder.path().join(name)).unwrap();
        Self { ca: read("ca.crt"), ca_key: read("ca.key"), cert: read("leaf.crt"), key: read("leaf.key") }
    }

    pub fn store(&self, world: &World, name: &str, [ca, cert, key]: [&str; 3]) {
        put_secret(world, name, &[(ca, &self.ca), (cert, &self.cert), (key, &self.key)]);
    }
}

pub const TLS_KEYS: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];
pub const CERTGEN_KEYS: [&str; 3] = ["ca", "cert", "key"];

pub fn put_secret(world: &World, name: &str, data: &[(&str, &str)]) {
    let data: super::Value = data.iter().map(|(key, value)| (*key, encoded(value))).collect();
    if world.has(&format!("secrets/{name}")) {
        world.patch(&format!("secrets/{name}"), &format!("data: {data}"));
    } else {
        world.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, data: {data}}}"));
    }
}

/// The first entry's bundle.
pub fn bundle(world: &World, configuration: &str) -> String {
    super::decoded(&world.get(configuration)["webhooks"][0]["clientConfig"]["caBundle"])
}

/// Has OpenSSL verify a Secret's chain strictly, and that its key is the certificate's. Returns the certificate as text.
#[track_caller]
pub fn verify(world: &World, secret: &str, [ca, cert, key]: [&str; 3]) -> String {
    for (file, key) in [("v-ca", ca), ("v-cert", cert), ("v-key", key)] {
        world.file(file, &world.secret(secret, key));
    }
    world
        .tool(
            "openssl",
            "verify -x509_strict -check_ss_sig -no-CApath -no-CAstore -CAfile v-ca -untrusted v-cert v-cert",
        )
        .ok();
    let public = world.tool("openssl", "pkey -in v-key -pubout").ok().stdout;
    assert_eq!(world.tool("openssl", "x509 -in v-cert -noout -pubkey").ok().stdout, public);
    world.tool("openssl", "x509 -in v-cert -noout -text").ok().stdout
}

/// The public key that OpenSSH derives from a private one in a Secret, once it has signed with it and checked that.
pub fn ssh_public_key(world: &World, secret: &str, key: &str) -> String {
    world.tool("rm", "-f identity message.sig").ok();
    world.file("identity", &world.secret(secret, key));
    world.file("message", "");
    world.tool("chmod", "600 identity").ok();
    world.tool("ssh-keygen", "-Y sign -n test -f identity message").ok();
    world.tool("ssh-keygen", "-Y check-novalidate -n test -s message.sig").ok();
    world.tool("ssh-keygen", "-y -f identity").ok().stdout.trim().into()
}

pub fn bzip2(text: &str) -> Vec<u8> {
    let mut packed = Vec::new();
    std::io::copy(&mut bzip2::read::BzEncoder::new(text.as_bytes(), bzip2::Compression::best()), &mut packed).unwrap();
    packed
}
