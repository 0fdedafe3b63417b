//! Takes a generated certificate out of its Secret's template.

use super::{Conversion, Stored, data_fields};
use crate::workstation::{
    init::{
        assumptions::negation,
        edit::{self, Edit},
        part::Part,
    },
    template::{Document, Expression, Field, Layout},
};

impl Conversion<'_> {
    /// The opposite of the conditions under which a definition makes this certificate, if those are only about values.
    fn unless_helper_generates(&self, own: &Stored) -> Option<String> {
        let generator = self.survey.generators[own.generator];
        generator.scope.definition?;
        let condition =
            self.generating.condition_between(self.survey.source, generator.scope.file, 0, generator.place().at)?;
        Expression::of(&condition)?.variables().next().is_none().then(|| negation(&condition))
    }

    /// Deletes the Secret, or leaves it to the settings in which the user brings a certificate.
    pub(super) fn retire_secret(&self, own: &Stored, part: &mut Part, layout: &Layout, document: &Document) {
        let file = own.secret.file;
        let erased = part.edits.get(&file).cloned().unwrap_or_default();
        let data = document.fields.iter().filter(|field| ["data", "stringData"].contains(&&*field.key));
        let is_erased = |field: &&Field| {
            erased.iter().any(|edit| {
                edit.text.is_empty() && edit.span.start <= field.span.start && field.span.end <= edit.span.end
            })
        };
        let rest = data.filter(|field| !is_erased(field)).map(|field| {
            let lines = field.value.start
                ..layout.file.whole_lines(layout.file.line_start(field.value.end)..field.value.end).end;
            edit::apply(layout.file, lines, &erased)
        });
        let is_empty = |text: &String| {
            !edit::prints_anything(
                text.trim()
                    .strip_prefix('{')
                    .filter(|rest| !rest.starts_with('{'))
                    .map_or(text, |rest| rest.trim_matches([' ', ',', '}', '\n'])),
            )
        };
        let key = self.key_field(own, layout, document);
        let remaining = |field: &Field| self.remaining_value(file, field).map(|(_, text)| text);
        if own.has_other_keys {
            for field in
                [&own.key, &own.cert].into_iter().chain(&own.ca).flat_map(|key| data_fields(layout, document, key))
            {
                part.edit(
                    file,
                    remaining(&field).into_iter().flat_map(|text| Edit::guarded(layout.file, &field.span, &text)),
                );
            }
        } else if rest.collect::<Vec<_>>().iter().all(is_empty) {
            part.edit(file, [Edit::document_removal(layout.file, document)]);
        } else if let Some(key) = key {
            let unless_generated = || {
                self.generating
                    .condition_between(self.survey.source, file, own.secret.at, key.span.start)
                    .map(|text| negation(&text))
            };
            part.edit(
                file,
                self.unless_helper_generates(own)
                    .or_else(|| remaining(&key))
                    .or_else(unless_generated)
                    .into_iter()
                    .flat_map(|text| Edit::guarded(layout.file, &document.span, &text)),
            );
        }
    }
}
