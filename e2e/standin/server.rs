//! A webhook server: validation, mutation and conversion over HTTPS. Runs in pods and inside tests.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde_json::{Value, json};

/// A certificate chain and its key, in PEM.
pub type Identity = (Vec<u8>, Vec<u8>);
type Error = Box<dyn std::error::Error>;

/// Asks for the identity on each connection, and closes each after one request, so that every
/// request meets the certificate of the moment. With no identity, connections are dropped.
pub fn serve(listener: &TcpListener, identity: impl Fn() -> Option<Identity>) {
    for stream in listener.incoming().flatten() {
        if let Some(identity) = identity() {
            thread::spawn(move || answer(stream, &identity).is_ok());
        }
    }
}

fn answer(stream: TcpStream, (chain, key): &Identity) -> Result<(), Error> {
    stream.set_nodelay(true)?;
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    // Not `with_single_cert`, which would refuse the bad certificates that tests serve on purpose.
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::from_pem_slice(key)?)?;
    let config = config.with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))));
    let mut tls = BufReader::new(rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::new(config))?, stream));
    let (head, body) = read_message(&mut tls)?;
    let review: Value = serde_json::from_slice(&body).unwrap_or_default();
    let mut response = match head.split([' ', '?']).nth(1).unwrap_or_default() {
        "/mutate" => mutate(&review["request"]["object"]),
        "/stamp" => stamp(&review["request"]),
        "/convert" => convert(&review["request"]),
        _ => validate(&review["request"]["object"]),
    };
    response["uid"] = review["request"]["uid"].clone();
    let body = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    tls.get_mut().write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    Ok(tls.get_mut().flush()?)
}

/// One HTTP/1.1 request: its head, and a body of the stated length.
pub fn read_message(reader: &mut impl BufRead) -> Result<(String, Vec<u8>), Error> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err("the peer hung up".into());
        }
    }
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = Vec::new();
    reader.take(length.unwrap_or(0)).read_to_end(&mut body)?;
    Ok((head, body))
}

fn validate(object: &Value) -> Value {
    let spec = &object["spec"];
    let denial = if spec["spiffeIDTemplate"] == "" {
        "empty SPIFFEID template".into()
    } else if spec["owner"] == "" {
        "an owner is needed".into()
    } else if object["kind"] == "Certificate" && spec["dnsNames"].is_null() && spec["commonName"].is_null() {
        "a certificate needs a name".into()
    } else if object["metadata"]["labels"]["echo"] == "true" {
        format!("I will not have {object}\n12:00:00.000 ERROR forged \u{1b}[31m")
    } else {
        return json!({"allowed": true, "warnings": object["metadata"]["labels"].get("warn").map(|text| [text])});
    };
    json!({"allowed": false, "status": {"code": 403, "message": denial}})
}

fn mutate(object: &Value) -> Value {
    let mut labels = object["metadata"]["labels"].clone();
    labels["mutated"] = "true".into();
    let patch = json!([{"op": "add", "path": "/metadata/labels", "value": labels}]).to_string();
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
}

/// Gives every write a label that no other has.
fn stamp(request: &Value) -> Value {
    let patch = json!([{"op": "add", "path": "/metadata/labels", "value": {"stamp": request["uid"]}}]).to_string();
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
}

/// `spec.user` in v1 is `spec.owner` in v2. `spec.bytes` is `spec.kilobytes`, which loses the remainder.
fn convert(request: &Value) -> Value {
    let wanted = &request["desiredAPIVersion"];
    let (from, to) =
        if wanted.as_str().is_some_and(|it| it.ends_with("/v1")) { ("owner", "user") } else { ("user", "owner") };
    let mut objects = request["objects"].as_array().cloned().unwrap_or_default();
    for object in &mut objects {
        object["apiVersion"] = wanted.clone();
        if let Some(value) = object.get_mut("spec").and_then(|spec| spec.as_object_mut()?.remove(from)) {
            object["spec"][to] = value;
        }
        let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) else { continue };
        if let Some(bytes) = spec.remove("bytes").and_then(|it| it.as_u64()) {
            spec.insert("kilobytes".into(), (bytes / 1000).into());
        } else if let Some(kilobytes) = spec.remove("kilobytes").and_then(|it| it.as_u64()) {
            spec.insert("bytes".into(), (kilobytes * 1000).into());
        }
    }
    json!({"result": {"status": "Success"}, "convertedObjects": objects})
}
