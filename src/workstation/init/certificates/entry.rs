//! Writes a generated certificate's entry in the plan, with the chart's own expressions.

use super::{Conversion, Stored};
use crate::{
    failure::joined,
    workstation::{
        init::{
            assumptions::negation,
            edit::as_argument,
            excerpt::Excerpt,
            part::Part,
            survey::Survey,
            targets::{self, Targets},
            tracing_copy::{Generator, Place},
        },
        template::{Document, Expression, Layout},
    },
};

impl Conversion<'_> {
    /// If a user's key takes the place of the generated one by `default`, the expression for that key.
    pub(super) fn users_key(&self, own: &Stored, layout: &Layout, document: &Document) -> Option<String> {
        let field = self.key_field(own, layout, document)?;
        let (expression, remaining) = self.remaining_value(own.secret.file, &field)?;
        (remaining != layout.file.slice(&expression.span)).then_some(remaining)
    }

    pub(super) fn entry(
        &self,
        own: &Stored,
        part: &mut Part,
        layout: &Layout,
        document: &Document,
        users_key: Option<&str>,
    ) -> Option<String> {
        let survey = self.survey;
        let file = own.secret.file;
        let generator = survey.generators[own.generator];
        let (name_at, name) = targets::name_of(survey, own.secret, "name")?;
        let mut excerpt = Excerpt::new(survey.source, &self.generating);
        excerpt.hold(
            self.key_field(own, layout, document).map_or(own.secret, |field| Place { file, at: field.span.start }),
            "",
        );
        excerpt.hold(generator.place(), "");
        users_key.inspect(|key| excerpt.hold_header(format!("if {}", negation(key))));
        excerpt.line_at(name_at, None, &format!("  - secret: {name}"));
        if let Some((at, namespace)) = targets::name_of(survey, own.secret, "namespace")
            .filter(|(_, text)| !text.ends_with(".Release.Namespace }}"))
        {
            excerpt.line_at(at, None, &format!("    namespace: {namespace}"));
        }
        write_profile(survey, &mut excerpt, generator);
        let first = self
            .group
            .iter()
            .find(|other| other.root == own.root && (other.secret != own.secret || other.generator == own.generator))?;
        if first.secret != own.secret && std::ptr::from_ref(first) < std::ptr::from_ref(own) {
            // If no Secret has the CA's key, all share the implied CA of the first. Their certificates are then adopted as they are.
            let (at, issuer) = targets::name_of(survey, first.secret, "name")?;
            excerpt.line_at(
                at,
                None,
                &format!("    issuer: {issuer}{}", if first.generator == own.root { "" } else { "-ca" }),
            );
        }
        let ca = own.ca.as_deref().unwrap_or(if own.cert == "ca.crt" { "hookwright-ca.crt" } else { "ca.crt" });
        let keys = [("ca", ca, "ca.crt"), ("cert", &own.cert, "tls.crt"), ("key", &own.key, "tls.key")];
        let renamed = joined(
            keys.iter().filter(|(_, name, usual)| name != usual).map(|(role, name, _)| format!("{role}: {name}")),
            ", ",
        );
        if !renamed.is_empty() {
            excerpt.line(format!("    keys: {{{renamed}}}"));
        }
        if own.has_other_keys {
            part.templates.insert(file);
        } else {
            write_metadata(&mut excerpt, file, layout, document, (&*own.cert, &*own.key) == ("tls.crt", "tls.key"));
        }
        self.injected(own, part).write(survey, &mut excerpt, "inject");
        let mut readers = Targets::default();
        own.sightings.iter().for_each(|secret| readers.add_readers(survey, secret, &secret.item.object));
        readers.write(survey, &mut excerpt, "restart");
        Some(excerpt.finish())
    }
}

/// Writes what the call's arguments say of the certificate, and the key and the usages that Helm's functions make.
fn write_profile(survey: &Survey, excerpt: &mut Excerpt, generator: Generator) {
    let text = |argument: &Expression| survey.source.files[generator.scope.file].slice(&argument.span);
    let mut line = |condition: Option<String>, line: String| {
        excerpt.line_at(generator.place(), condition.as_deref(), &format!("    {line}"));
    };
    let (name, lists, days) = match generator.call.call() {
        (_, [name, days]) => (name, Vec::new(), days),
        (_, [name, addresses, hosts, days, ..]) => (name, vec![("dnsNames", hosts), ("ipAddresses", addresses)], days),
        _ => return,
    };
    line(None, if lists.is_empty() { "isCA: true" } else { "usages: [server auth, client auth]" }.into());
    match name.literal() {
        Some(_) => line(None, format!("commonName: {}", text(name).replace('`', "\""))),
        None => line(
            Some(format!("le (len {}) 64", as_argument(text(name)))),
            format!("commonName: {{{{ {} | quote }}}}", text(name)),
        ),
    }
    for (key, list) in lists.into_iter().filter(|(_, list)| !["nil", "list"].contains(&text(list))) {
        // Some charts list this address among the DNS names, where it has no effect and a plan refuses it.
        let loopback = r#""127.0.0.1""#;
        if key == "dnsNames" && survey.source.text_of(generator.scope).contains(loopback) {
            line(None, format!("{key}: {{{{ without {} {loopback} | toJson }}}}", as_argument(text(list))));
        } else {
            line(None, format!("{key}: {{{{ {} | toJson }}}}", text(list)));
        }
    }
    line(
        None,
        if text(days).parse::<u32>().is_ok() {
            format!("duration: {}d", text(days))
        } else {
            format!("duration: {{{{ {} }}}}d", text(days))
        },
    );
    line(None, "privateKey: {algorithm: RSA, encoding: PKCS1}".into());
}

fn write_metadata(excerpt: &mut Excerpt, file: usize, layout: &Layout, document: &Document, has_usual_keys: bool) {
    let implied = if has_usual_keys { "kubernetes.io/tls" } else { "Opaque" };
    match document.field("type") {
        Some(field) if layout.scalar(field) != implied => excerpt.copy(file, field, 4, |_| false),
        None if has_usual_keys => excerpt.line("    type: Opaque"),
        _ => {}
    }
    let fields: Vec<_> = ["labels", "annotations"]
        .into_iter()
        .flat_map(|key| layout.find(&document.fields, &["metadata", key]))
        .collect();
    if !fields.is_empty() {
        excerpt.line("    secretTemplate:");
    }
    for field in &fields {
        excerpt.copy(file, field, 6, |key| key.starts_with("helm.sh/hook") || key == "helm.sh/resource-policy");
    }
}
