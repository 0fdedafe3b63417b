//! Finds the objects that trust a generated certificate's CA, and prepares them for a Job that injects that CA.

use super::{Conversion, Stored};
use crate::{
    k8s::{
        Labels,
        admission::{self, Intercepts, NamespaceLabels, NewObject},
    },
    workstation::{
        init::{
            crds,
            edit::Edit,
            part::Part,
            survey::{Sighting, Survey},
            targets::{self, Targets},
            tracing_copy::{self, Token},
        },
        prove::secret_values,
    },
};

impl Conversion<'_> {
    /// The objects that have this certificate's CA as their `caBundle`. Those lose that field, and must let the Jobs pass.
    pub(super) fn injected(&self, own: &Stored, part: &mut Part) -> Targets {
        let survey = self.survey;
        let mut found = Targets::default();
        for secret in &own.sightings {
            let family = self.group.iter().filter(|other| other.root == own.root);
            let beside: Vec<_> = family
                .filter_map(|other| {
                    Some((other, other.sightings.iter().find(|one| std::ptr::eq(one.chart, secret.chart))?))
                })
                .collect();
            for target in survey.sightings_in(secret.setting, secret.chart) {
                let mut trusting = target
                    .item
                    .clients
                    .iter()
                    .filter(|client| tracing_copy::tokens(&client.bundle_pem()).contains(&Token::Cert(own.root)));
                let Some(host) =
                    trusting.next().map(|client| client.host().map(|host| host.to_string()).unwrap_or_default())
                else {
                    continue;
                };
                let has_host = |(other, seen): &&(&Stored, &Sighting)| {
                    String::from_utf8_lossy(&secret_values(&seen.item.body)[&other.cert])
                        .split(' ')
                        .any(|name| name == host)
                };
                if beside.iter().find(has_host).or(beside.last()).is_some_and(|(server, _)| std::ptr::eq(*server, own))
                {
                    found.add(survey, &target);
                    targets::exempt_hooks(survey, part, &target);
                    self.guard_bundles(part, &target);
                    stage_admitted_resources(survey, part, &target);
                }
            }
        }
        found
    }

    /// A `caBundle` whose expression remains has the user's own CA, and must go while there is none.
    fn guard_bundles(&self, part: &mut Part, target: &Sighting) {
        let Some((place, (layout, document))) =
            target.place().and_then(|place| Some((place, self.survey.document(place)?)))
        else {
            return;
        };
        for field in layout
            .all_fields()
            .iter()
            .filter(|field| field.key == "caBundle" && document.span.contains(&field.span.start))
        {
            if let Some((expression, remaining)) = self.remaining_value(place.file, field)
                && (expression.variables().next().is_some()
                    || expression.parts().iter().any(|part| part.included().is_some()))
            {
                part.edit(place.file, Edit::guarded(layout.file, &field.span, &remaining));
            }
        }
    }
}

/// A webhook has no CA until the post Job has run, so a stage applies the custom resources that it must admit.
fn stage_admitted_resources(survey: &Survey, part: &mut Part, gate: &Sighting) {
    for resource in survey.sightings_in(gate.setting, gate.chart).filter(|own| own.item.is_release_object()) {
        let kind = &resource.item.object.resource;
        let labels = &resource.item.body.labels();
        let object = || NewObject {
            resource: kind,
            labels,
            namespace: &gate.chart.namespace,
            namespace_labels: NamespaceLabels::Planned(Labels::new()),
        };
        let mut gates = gate.item.clients.iter().filter(|client| client.fails_closed());
        if !kind.may_be_built_in() && gates.any(|client| admission::intercepts(client, object()) != Intercepts::No) {
            crds::stage(survey, part, &resource);
        }
    }
}
