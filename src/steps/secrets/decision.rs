//! Decides for all of a plan's Secrets at once, so that a refusal comes before the first write. No I/O.

use serde_json::json;

use super::{
    draft::{SecretDraft, SecretUpdate},
    generator::KeyGenerator,
    loss,
    marks::Provenance,
    pattern::{PatternPiece, TextMatch},
    revocation::Giver,
    stored::StoredSecrets,
    values::SecretBytes,
    verdict::{Conflict, KeyCase, KeyVerdict},
};
use crate::{
    failure::{Failure, Result},
    k8s::{DataKey, Fields, Object, ObjectRef},
    pki::password_hash,
    plan::{Given, OnDifference, Recipe, Secret, SecretHistory, SecretKey, TextSegment},
};

/// Which changes a run may make to the keys.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyChanges {
    /// No value changes. Each text that still fits its sources is claimed, so that it can follow when they change.
    OnlyClaims,
    /// Only keys that have never had a value are added. A rollback falls back on this where an upgrade is refused.
    OnlyNewKeys,
    /// Anything but generating a value that cannot be made again. This is for `renew` and `rotate`.
    NoGeneration,
    All,
}

#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub changes: KeyChanges,
    /// Whether a certificate that a text refers to may have yet to be issued. Such a text is then left for later.
    pub awaits_certificates: bool,
    pub history: &'a SecretHistory,
    /// The plan, if this run has all of its given values. Only such a run can tell that one has been removed.
    pub giver: Option<Giver<'a>>,
    /// The Secrets that Helm renders once more in this revision. Helm stays the owner of their keys.
    pub leaving: &'a [ObjectRef],
    /// Whether Helm has yet to do that, and would undo a change to any value or label that they have now.
    pub awaits_helm: bool,
}

/// Returns one update for each Secret. Each Secret must come after those that it refers to.
pub fn decide_all(secrets: &[&Secret], stored: &StoredSecrets, terms: Circumstances) -> Result<Vec<SecretUpdate>> {
    let mut decided = stored.clone();
    let mut updates = Vec::new();
    for secret in secrets {
        let update = decide(secret, secrets, stored, &decided, terms)?;
        for (key, value) in update.content.iter().flat_map(|content| content["data"].entries()) {
            *decided.entry(secret.object.clone()).or_insert(Object(json!({}))).0.at(&["data", key]) = value.clone();
        }
        updates.push(update);
    }
    Ok(updates)
}

fn decide(
    secret: &Secret,
    secrets: &[&Secret],
    stored: &StoredSecrets,
    decided: &StoredSecrets,
    terms: Circumstances,
) -> Result<SecretUpdate> {
    let live = stored.get(&secret.object);
    let has_existed = terms.history.has_existed(&secret.object);
    let forgives_errors = matches!(terms.changes, KeyChanges::OnlyClaims | KeyChanges::OnlyNewKeys);
    let is_in_doubt = terms.history.gap.is_some() && live.is_none();
    if (has_existed || is_in_doubt || terms.changes == KeyChanges::NoGeneration)
        && let Err(failure) = loss::refuse_if_lost(secret, live, terms.history)
    {
        return if forgives_errors { Ok(SecretUpdate::default()) } else { Err(failure) };
    }
    let mut before = KeyGenerator::new(secret, stored);
    let mut draft = SecretDraft::new(KeyGenerator::new(secret, decided), live, has_existed);
    let is_leaving = live.is_some() && terms.leaving.contains(&secret.object);
    let is_held = is_leaving && terms.awaits_helm;
    let revoker = if terms.changes == KeyChanges::All && !is_held { terms.giver.zip(live) } else { None };
    if let Some((giver, _)) = revoker {
        giver.leave_shared_keys(secret, &mut draft.marks);
    }
    for name in
        revoker.iter().flat_map(|(giver, live)| giver.dropped_keys(secret, live, &draft.marks)).collect::<Vec<_>>()
    {
        if !is_a_source(secret, &name, secrets) {
            draft.remove(name);
        }
    }
    for key in &secret.keys {
        if revoker.is_some_and(|(giver, live)| giver.has_withdrawn(key, live, &draft.marks)) {
            draft.write(key, &[], None);
            draft.marks.givers.remove(&*key.name);
            continue;
        }
        if let Some(hash) = hash_inside_a_text(key, &before, &draft.values) {
            before.set(&key.name, &hash);
            draft.adopt(key, &hash);
        }
        let lacks_a_source = key.recipe.sources().iter().any(|source| draft.values.value(&key.name, source).is_err());
        if lacks_a_source
            && terms.awaits_certificates
            && secret.follows_certificate
            && !matches!(key.given, Given::Value(_))
        {
            continue;
        }
        let verdict = KeyCase { key, live, marks: &draft.marks, before: &before, after: &draft.values }.verdict();
        let carried_out = verdict.and_then(|verdict| {
            if let Some(giver) = terms.giver {
                giver.note(&mut draft.marks, key, &verdict);
            }
            let verdict = match draft.values.get(&key.name) {
                Some(stored) if is_held => {
                    held(key, !stored.is_empty() && draft.marks.provenance(&key.name).is_none(), verdict)
                }
                _ => verdict,
            };
            carry_out(&mut draft, key, verdict, terms.changes)
        });
        match carried_out {
            Err(_) if forgives_errors => {}
            result => result?,
        }
    }
    if is_leaving {
        draft.leave_to_helm(is_held);
    }
    match draft.finish() {
        Err(_) if forgives_errors => Ok(SecretUpdate::default()),
        result => result,
    }
}

/// Whether a text or a hash in any of the plan's Secrets refers to this key.
fn is_a_source(secret: &Secret, name: &str, secrets: &[&Secret]) -> bool {
    let mut sources = secrets.iter().flat_map(|other| &other.keys).flat_map(|key| key.recipe.sources());
    sources.any(|source| *source.key == *name && source.secret.as_deref() == Some(&*secret.object.name))
}

/// The verdict on an existing key that Helm is about to write. The chart renders a given value with `replace: true`.
fn held(key: &SecretKey, has_charts_value: bool, verdict: KeyVerdict) -> KeyVerdict {
    let has_no_value = matches!((&key.recipe, &key.given), (Recipe::Empty, Given::Nothing));
    match verdict {
        KeyVerdict::Keep if has_no_value && has_charts_value && key.on_difference == OnDifference::Stop => {
            KeyVerdict::Conflict(Conflict::NoLongerGiven)
        }
        KeyVerdict::Write(_, given @ Some(Provenance::Given)) if key.on_difference == OnDifference::Replace => {
            KeyVerdict::Claim(given)
        }
        KeyVerdict::Write(..) | KeyVerdict::Generate => KeyVerdict::Keep,
        KeyVerdict::Keep | KeyVerdict::Claim(_) | KeyVerdict::Conflict(_) => verdict,
    }
}

fn carry_out<'a>(
    draft: &mut SecretDraft<'a>,
    key: &'a SecretKey,
    verdict: KeyVerdict,
    changes: KeyChanges,
) -> Result<()> {
    let secret = draft.values.secret;
    match (verdict, changes) {
        (KeyVerdict::Claim(provenance), _) => draft.claim(key, provenance),
        (KeyVerdict::Keep, _) | (_, KeyChanges::OnlyClaims) => {}
        (_, KeyChanges::OnlyNewKeys) if draft.has_had_a_value(key) => {}
        (KeyVerdict::Conflict(conflict), _) => return Err(refusal(secret, &key.name, conflict)),
        (KeyVerdict::Generate, KeyChanges::NoGeneration) if key.recipe.is_irreplaceable() => {
            let cause = format!("the key {} needs a new value, and `renew` and `rotate` never generate one", key.name);
            let remedy = "restore that key from a backup. To get a new value, upgrade the release";
            return Err(Failure::refused(&secret.object, cause, remedy));
        }
        (KeyVerdict::Generate, _) => draft.generate(key)?,
        (KeyVerdict::Write(value, provenance), _) => draft.write(key, &value, provenance),
    }
    Ok(())
}

fn refusal(secret: &Secret, key: &DataKey, conflict: Conflict) -> Failure {
    let choice = "set `replace` on the key: `true` to have the plan's value, or `false` to keep the stored one";
    let (cause, remedy) = match conflict {
        Conflict::GivenDiffers => (
            format!(
                "the given value of the key {key} differs from the stored one, which was generated, adopted, edited or restored. A database may still need the stored value"
            ),
            format!("give the stored value or none. Or {choice}"),
        ),
        Conflict::NoLongerGiven => (
            format!(
                "the chart has rendered a value for the key {key}, and the plan gives none. That may be a revoked token, or the only copy of a password"
            ),
            format!("give the stored value. Or {choice}"),
        ),
        Conflict::DerivedDiffers => (
            format!("the key {key} does not match what the plan makes of it, and may hold the only copy of a secret"),
            format!("edit it by hand to match the plan. Or {choice}"),
        ),
        Conflict::Empty => {
            (format!("the key {key} is empty"), format!("remove the key to have it generated. Or {choice}"))
        }
        Conflict::KeepsOldValue => (
            format!("the key {key} has `replace: false`, and would keep the old form of a value that the plan changes"),
            "put the new value into both keys by hand, or remove `replace: false`".into(),
        ),
        Conflict::CannotFollow => (
            format!(
                "the key {key} cannot follow a value that the plan changes, because that cannot be told apart from the text's own values"
            ),
            "put the new value into both keys by hand".into(),
        ),
    };
    Failure::refused(&secret.object, cause, remedy)
}

/// For an absent `bcrypt` key, the hash that a stored text has in that key's place, as in an htpasswd line from Helm.
///
/// Taking that hash keeps the text equal to the plan's, so that the text follows the password from then on.
fn hash_inside_a_text(key: &SecretKey, stored: &KeyGenerator, decided: &KeyGenerator) -> Option<SecretBytes> {
    let (Recipe::Bcrypt(source), Given::Nothing, None) = (&key.recipe, &key.given, stored.get(&key.name)) else {
        return None;
    };
    // A chart may have kept only the hash, so that the password is stored for the first time in this run.
    let password = stored.value(&key.name, source).or_else(|_| decided.value(&key.name, source)).ok()?;
    let is_the_hash =
        |segment: &TextSegment| segment.source().is_some_and(|used| stored.is_own(used) && used.key == key.name);
    stored.secret.keys.iter().find_map(|other| {
        let (Recipe::Text(text) | Recipe::Document { text, .. }) = &other.recipe else { return None };
        let index = text.iter().position(is_the_hash)?;
        let value = stored.get(&other.name)?;
        // White space at the end of a literal is left out, because a stored text may lack its last line break.
        let piece = |segment: &TextSegment| match segment {
            TextSegment::Literal(literal) => PatternPiece::Known(literal.trim_end().as_bytes().to_vec().into()),
            TextSegment::Value { .. } => PatternPiece::Any,
        };
        let pieces: Vec<_> = text.iter().map(piece).chain([PatternPiece::Any]).collect();
        let range = TextMatch::find(&pieces, &value)?.widest_range(index)?;
        password_hash::find_bcrypt(&password, value.get(range)?)
    })
}
