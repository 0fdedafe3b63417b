//! Recognizes a Helm expression that was never rendered.

/// Whether the text has a template action of Helm's, as opposed to one of SPIRE, Prometheus or Alertmanager.
pub fn has_helm_expression(text: &str) -> bool {
    const STARTS: [&str; 5] = [".Values.", ".Release.", ".Chart.", ".Capabilities.", ".Files."];
    let actions = text.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
    // Helm's objects are at the root of the context. The `.Values` in `.GroupLabels.Values` is another program's.
    actions.flat_map(|action| action.split(|c: char| c.is_whitespace() || "(|".contains(c))).any(|word| {
        ["include", "toYaml"].contains(&word)
            || STARTS.iter().any(|start| word.trim_start_matches('$').starts_with(start))
    })
}
