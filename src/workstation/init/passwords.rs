//! Has the plan include each template that generates passwords, and puts markers in the place of the calls that do so.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    edit::{Edit, as_argument},
    part::{Choice, DependencyWork, Part, WorkKind},
    survey::Survey,
    tracing_copy::{Generator, Token},
};
use crate::{
    failure::joined,
    workstation::template::{Expression, Form, Scope},
};

/// What one template generates.
#[derive(Default)]
struct Generated {
    generators: BTreeSet<usize>,
    keys: BTreeSet<String>,
    /// The first name of each Secret, by its place.
    secrets: BTreeMap<Option<usize>, String>,
}

pub fn draft(survey: &Survey, choice: &mut Choice) {
    let mut templates = BTreeMap::<usize, Generated>::new();
    for sighting in survey.sightings() {
        let mut values = sighting.tokens();
        values.retain(|(_, tokens)| tokens.iter().all(|token| matches!(token, Token::Value(_))));
        let (Some(file), Some((first, _))) = (sighting.template, values.first()) else { continue };
        let own = templates.entry(file).or_default();
        own.secrets.entry(sighting.place().map(|place| place.at)).or_insert(sighting.item.object.short_name());
        let index = |token: &Token| if let Token::Value(index) = token { Some(*index) } else { None };
        own.generators.extend(values.iter().flat_map(|(_, tokens)| tokens).filter_map(index));

        // A text or a hash can be made again from other keys, so only a key with a value of its own is guarded.
        let all = crate::workstation::prove::secret_values(&sighting.item.body);
        let is_bare = |key: &String| all[key].iter().all(u8::is_ascii_alphanumeric);
        let is_hash = |token: &Token| {
            index(token).is_some_and(|index| ["htpasswd", "bcrypt"].contains(&survey.generators[index].function()))
        };
        let has_home = |token: &Token| values.iter().any(|(key, tokens)| is_bare(key) && tokens.contains(token));
        let is_guarded = |(key, tokens): &&(String, Vec<Token>)| {
            tokens.iter().any(|token| !is_hash(token) && (is_bare(key) || !has_home(token)))
        };
        let guarded: Vec<_> = values.iter().filter(is_guarded).map(|(key, _)| key).collect();
        // One listed key keeps the Secret in the plan while the user gives every value.
        own.keys.extend(if guarded.is_empty() { vec![first] } else { guarded }.into_iter().cloned());
    }
    for (file, generated) in templates {
        let description = format!("the generated {} ({})", joined(generated.secrets.values(), ", "), survey.path(file));
        // A Secret may have a certificate and passwords, and the plan can take only both.
        let mut part = match choice
            .parts
            .iter()
            .position(|part| part.templates.contains(&file) && !part.certificates.is_empty())
        {
            Some(at) => choice.parts.remove(at),
            None => Part::named(description),
        };
        let draft = convert(survey, &mut part, file, &generated);
        if !survey.is_own(file) {
            part.dependency = Some(DependencyWork {
                file,
                objects: generated.secrets.into_values().collect(),
                kind: WorkKind::Secrets,
            });
        }
        choice.offer(part, draft);
    }
}

fn convert(survey: &Survey, part: &mut Part, file: usize, generated: &Generated) -> Result<(), String> {
    let source = survey.source;
    let reached = source.reachable_from(file);
    let mut changed = BTreeSet::new();
    for generator in generated.generators.iter().map(|index| survey.generators[*index]) {
        marker(survey, generator)?;
        changed.insert(generator.scope);
    }
    // A call that no rendering has reached gets its marker too, or its setting would fail to render.
    let is_beside =
        |own: &&Generator| !own.makes_certificate() && (changed.contains(&own.scope) || own.scope == Scope::top(file));
    for generator in survey.generators.iter().filter(is_beside).collect::<Vec<_>>() {
        let Ok(marker) = marker(survey, *generator) else { continue };
        let call = source.files[generator.scope.file].slice(&marker.span);
        // A certificate in the same Secret may have had the expression around this call rewritten.
        let edits = part.edits.entry(generator.scope.file).or_default();
        for outer in
            edits.iter_mut().filter(|own| own.span.start <= marker.span.start && marker.span.end <= own.span.end)
        {
            outer.text = outer.text.replace(call, &marker.text);
        }
        edits.push(marker);
    }
    for scope in &reached {
        let may_find_secret = |call: &&Expression| matches!(call.call(), ("lookup", [_, kind, ..]) if kind.literal().is_none_or(|kind| kind == "Secret"));
        for lookup in source.parts(*scope).filter(may_find_secret) {
            part.edit(scope.file, Edit::redirection(lookup, "hookwright.lookup", "", " | fromJson"));
            changed.insert(*scope);
        }
    }
    // A dependency is never edited. The chart gets a copy of each piece of it that changes, or that leads to such a piece.
    let named =
        |scope: Scope| source.parts(scope).filter_map(move |part| Some((part, source.definition(part.literal()?)?)));
    let is_foreign = |scope: &Scope| !survey.is_own(scope.file);
    while let Some(scope) = reached
        .iter()
        .find(|scope| !changed.contains(*scope) && named(**scope).any(|(_, other)| changed.contains(&other)))
    {
        changed.insert(*scope);
    }
    part.copied.extend(changed.iter().copied().filter(is_foreign));
    part.marked.extend(changed.iter().copied().filter(|scope| !is_foreign(scope)));
    for scope in &changed {
        let copies = named(*scope).filter(|(_, other)| is_foreign(other) && changed.contains(other));
        let renamed =
            copies.map(|(name, _)| Edit::insertion(name.span.start + 1, format!("{}.", survey.baseline.name)));
        part.edit(scope.file, renamed.collect::<Vec<_>>());
    }
    part.templates.insert(file);
    part.generated_keys.extend(generated.keys.iter().cloned());
    part.notes.push("A Secret with a generated password stays when the release is uninstalled".into());
    part.notes.push("An upgrade fails if the user's password differs from one that was generated, since a database may still need that one".into());
    Ok(())
}

/// The edit that replaces a call by a marker with the call's arguments.
fn marker(survey: &Survey, generator: Generator) -> Result<Edit, String> {
    let file = &survey.source.files[generator.scope.file];
    let argument = |expression: &Expression| as_argument(file.slice(&expression.span));
    let generate = |recipe: &str| format!(r#"include "hookwright.generate" (dict {recipe})"#);
    let text = match generator.call.call() {
        _ if generator.digest.is_some() => generate(r#""random" 32 "as" "hex""#),
        // Letters and digits are a part of the alphabet of randAscii.
        ("randAlphaNum" | "randAscii", [length]) => generate(&format!(r#""random" {}"#, argument(length))),
        ("randBytes", [length]) => generate(&format!(r#""random" {} "as" "base64""#, argument(length))),
        ("uuidv4", []) => generate(r#""uuid" dict"#),
        ("bcrypt", [password]) => generate(&format!(r#""bcrypt" {}"#, argument(password))),
        ("htpasswd", [user, password]) => format!(
            r#"printf "%s:%s" {} ({})"#,
            argument(user),
            generate(&format!(r#""bcrypt" {}"#, argument(password)))
        ),
        ("genPrivateKey", [kind]) => generate(match kind.literal() {
            Some("rsa") => r#""privateKey" (dict "algorithm" "RSA" "size" 4096 "encoding" "PKCS1")"#,
            Some("ecdsa") => r#""privateKey" (dict "algorithm" "ECDSA" "encoding" "PKCS1")"#,
            Some("ed25519") => r#""privateKey" (dict "algorithm" "Ed25519")"#,
            _ => return Err("it has a kind of private key that a plan cannot generate".into()),
        }),
        (function, _) => return Err(format!("it uses {function}, whose alphabet a plan cannot generate")),
    };
    let call = generator.digest.unwrap_or(generator.call);
    let is_bare_word = matches!(call.form, Form::Word(_)) && call.outer == call.span;
    Ok(Edit::new(call.span.clone(), if is_bare_word { format!("({text})") } else { text }))
}
