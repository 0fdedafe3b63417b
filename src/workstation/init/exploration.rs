//! Finds variants beyond single flipped values, by reading which values a template mentions.
//!
//! One search looks for values under which a template generates something at all. The other varies the values of
//! a template that does, so that the proof covers a password or a name that a user sets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    helm::in_parallel,
    source::{ChartSource, TemplateFile, unquoted, value_keys},
    survey::{ChartSurvey, TemplateContent},
    variant::{USERS_TEXT, ValueKeys, Variant},
    workspace::ChartCopy,
};
use crate::{failure::Result, k8s::Fields, pki::fingerprint, workstation::chart::item::ItemOrigin};

pub const CERTIFICATE_FUNCTIONS: [&str; 3] = ["genCA", "genSignedCert", "genSelfSignedCert"];
const RANDOM_FUNCTIONS: [&str; 9] = [
    "randAlphaNum",
    "randAlpha",
    "randNumeric",
    "randAscii",
    "randBytes",
    "uuidv4",
    "genPrivateKey",
    "htpasswd",
    "bcrypt",
];
const CONVERTIBLE: [TemplateContent; 4] = [
    TemplateContent::Crd,
    TemplateContent::CertgenJob,
    TemplateContent::GeneratedCertificate,
    TemplateContent::GeneratedSecret,
];
const MOST_GUESSES: usize = 32;
const MOST_VARIED_VALUES: usize = 24;

pub fn extend(workspace: &ChartCopy, survey: &mut ChartSurvey) -> Result<()> {
    for (file, content) in unreached(&workspace.source, survey) {
        if !survey.templates.get(&file.path).is_some_and(|facts| facts.has(content)) {
            let found = search(workspace, file, content)?;
            survey.add(workspace, found.into_iter().collect())?;
        }
    }
    let mut variants = Vec::new();
    for (path, facts) in &survey.templates {
        let firsts = CONVERTIBLE.iter().filter_map(|content| Some((*content, &facts.contents.get(content)?.0)));
        for (content, first) in firsts {
            if *first != workspace.base {
                variants.extend(first.renamed(&workspace.name));
            }
            let Some(file) = workspace.source.file(path) else { continue };
            let mut choices = Vec::from_iter(choices(workspace, file, content != TemplateContent::Crd));
            // The values that are most likely to be a password come first.
            choices.sort_by_key(|(keys, _)| {
                !["pass", "secret", "key", "user"].iter().any(|word| keys.to_string().to_lowercase().contains(word))
            });
            let others = choices.into_iter().filter_map(|(keys, options)| {
                let current = first.setting(&keys).unwrap_or(keys.find(&workspace.values)).clone();
                let is_flipped_already = *first == workspace.base && current.is_boolean();
                Some(first.with(&keys, options.into_iter().find(|option| *option != current && !is_flipped_already)?))
            });
            variants.extend(others.take(MOST_VARIED_VALUES));
        }
    }
    variants.push(with_everything_on(workspace, survey));
    survey.add(workspace, variants)
}

/// Combines the settings that turn on each convertible template, so that the proof also sees those templates together.
fn with_everything_on(workspace: &ChartCopy, survey: &ChartSurvey) -> Variant {
    let contents = survey.templates.values().flat_map(|facts| &facts.contents);
    let firsts = contents.filter(|(content, _)| CONVERTIBLE.contains(content)).map(|(_, (first, _))| first);
    let start = firsts.clone().find(|first| first.file != workspace.base.file).unwrap_or(&workspace.base);
    firsts.flat_map(|first| &first.settings).fold(start.clone(), |all, (keys, value)| all.with(keys, value.clone()))
}

/// The templates whose source promises a content that no rendering has shown.
pub fn unreached<'a>(source: &'a ChartSource, survey: &ChartSurvey) -> Vec<(&'a TemplateFile, TemplateContent)> {
    let mut unreached = Vec::new();
    for file in source.0.iter().filter(|file| file.is_manifest()) {
        let has_kind = |kind: &str| file.text.lines().any(|line| line.trim_end().strip_prefix("kind: ") == Some(kind));
        let calls = |functions: &[&str]| {
            let is_one = |word: &str| {
                functions.contains(&word) || functions == RANDOM_FUNCTIONS && word.contains("passwords.manage")
            };
            source.reachable_from(file).iter().any(|scope| scope.words().any(is_one))
        };
        let promised = [
            (TemplateContent::Crd, has_kind("CustomResourceDefinition")),
            (TemplateContent::CertgenJob, has_kind("Job") && file.text.contains("-secret-name")),
            (TemplateContent::GeneratedCertificate, has_kind("Secret") && calls(&CERTIFICATE_FUNCTIONS)),
            (TemplateContent::GeneratedSecret, has_kind("Secret") && calls(&RANDOM_FUNCTIONS)),
        ];
        let is_seen = |content| survey.templates.get(&file.path).is_some_and(|facts| facts.has(content));
        let missing = promised.into_iter().filter(|(content, is_promised)| *is_promised && !is_seen(*content));
        unreached.extend(missing.map(|(content, _)| (file, content)).take(1));
    }
    unreached
}

/// Tries a fixed series of settings of the values that the template mentions, and then drops each setting that is not needed.
fn search(workspace: &ChartCopy, file: &TemplateFile, content: TemplateContent) -> Result<Option<Variant>> {
    let choices = choices(workspace, file, true);
    let guess = |number: usize| {
        choices.iter().fold(workspace.base.clone(), |variant, (keys, options)| {
            let name = keys.to_string().to_lowercase();
            let dice =
                usize::from_str_radix(fingerprint(format!("{number} {keys}")).get(..4).unwrap_or("0"), 16).unwrap_or(0);
            // Most templates are turned on by true, and turned off by the name of an existing Secret.
            let is_left = name.contains("exist") || name.ends_with("secretname") || name.ends_with("override");
            let index =
                if keys.find(&workspace.values).is_boolean() && dice % 4 > 0 { 0 } else { dice / 4 % options.len() };
            match options.get(index) {
                Some(option) if !is_left => variant.with(keys, option.clone()),
                _ => variant.clone(),
            }
        })
    };
    let shows = |variant: &Variant| -> Result<bool> {
        let own = || -> Result<Vec<Value>> {
            let chart = workspace.render_original(variant)?.ok().and_then(|rendering| rendering.chart().ok());
            let items = chart.into_iter().flat_map(|chart| chart.items);
            Ok(items
                .filter(|item| item.origin == ItemOrigin::Template(file.path.clone()))
                .map(|item| item.body.0)
                .collect())
        };
        let objects = own()?;
        Ok(!objects.is_empty()
            && (matches!(content, TemplateContent::Crd | TemplateContent::CertgenJob) || objects != own()?))
    };
    let guesses: Vec<_> = (0..MOST_GUESSES).map(guess).collect();
    let results =
        in_parallel(&format!("looking for values that turn on {}", file.path), &guesses, shows, |is_shown| *is_shown)?;
    let Some(mut found) = guesses.into_iter().zip(results).find(|(_, is_shown)| *is_shown).map(|(variant, _)| variant)
    else {
        return Ok(None);
    };
    found.settings.retain(|(keys, value)| keys.find(&workspace.values) != value);
    let mut size = found.settings.len().div_ceil(2);
    while size > 0 {
        for dropped in found.settings.clone().chunks(size) {
            let mut shorter = found.clone();
            shorter.settings.retain(|setting| !dropped.contains(setting));
            if shows(&shorter)? {
                found = shorter;
            }
        }
        size /= 2;
    }
    Ok(Some(found))
}

/// The settings that are worth trying for each value that the template mentions.
fn choices(workspace: &ChartCopy, file: &TemplateFile, has_texts: bool) -> BTreeMap<ValueKeys, Vec<Value>> {
    let mut compared = BTreeMap::<ValueKeys, BTreeSet<&str>>::new();
    for call in workspace.source.scopes().flat_map(|scope| ["eq", "ne"].map(|function| scope.calls(function))).flatten()
    {
        if let [one, other] = call.arguments[..]
            && let Some((keys, text)) = value_keys(one).zip(unquoted(other)).or(value_keys(other).zip(unquoted(one)))
        {
            compared.entry(keys).or_default().insert(text);
        }
    }
    let scopes = workspace.source.reachable_from(file);
    let mentioned = scopes.iter().flat_map(|scope| scope.words()).filter_map(value_keys);
    let options = |keys: &ValueKeys| match (keys.find(&workspace.values), compared.get(keys)) {
        (Value::Bool(_), _) => vec![true.into(), false.into()],
        (_, _) if !has_texts => Vec::new(),
        (current @ Value::String(_), Some(texts)) => {
            texts.iter().map(|text| Value::from(*text)).chain([current.clone()]).collect()
        }
        (current @ Value::String(_), None)
            if current.text().is_empty() || keys.to_string().to_lowercase().contains("password") =>
        {
            vec![USERS_TEXT.into(), "".into()]
        }
        _ => Vec::new(),
    };
    mentioned
        .map(|keys| (options(&keys), keys))
        .filter(|(options, _)| !options.is_empty())
        .map(|(options, keys)| (keys, options))
        .collect()
}
