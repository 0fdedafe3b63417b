//! The charts that the histories install. As the manual advises, their plans are in templates and not in their values.

use crate::{
    history::Layout,
    support::{Value, World, helm::CHARTS, json},
};

const OBJECTS: &str = r#"{{ range (get (.Files.Get "content.json" | fromJson) .Chart.Name).objects }}
---
{{ toYaml . }}
{{ end }}"#;
const PLAN: &str = r#"{{ with (get (.Files.Get "content.json" | fromJson) .Chart.Name).plan }}
{{ include "hookwright.render" (dict "context" $.Subcharts.hookwright "plan" .) }}
{{ end }}"#;
const UMBRELLA: &str = "{apiVersion: v2, name: top, version: 1.0.0, dependencies: [
  {name: app, version: 1.0.0, alias: main}, {name: app, version: 1.0.0, alias: twin, condition: twin.enabled}]}";

/// One version of the chart, and the values that it is installed with.
#[derive(Default)]
pub struct Content {
    pub number: usize,
    pub objects: Vec<Value>,
    /// Without a plan, the chart does not depend on hookwright.
    pub plan: Option<Value>,
    /// The user's values for hookwright.
    pub values: Value,
    /// Only an umbrella has a second alias.
    pub twins_plan: Option<Value>,
}

impl Layout {
    /// Writes the charts `plain` and `chart`. Helm applies the objects of one kind in the order of their templates' names.
    pub fn create(self, world: &World, is_plan_first: bool) {
        for top in ["plain", "chart"] {
            let (folder, name) = (self.folder(top), if self == Self::Direct { "main" } else { "app" });
            world.file(&format!("{top}/Chart.yaml"), UMBRELLA);
            let dependencies = if top == "chart" { "{name: hookwright, version: '*'}" } else { "" };
            let metadata = format!("{{apiVersion: v2, name: {name}, version: 1.0.0, dependencies: [{dependencies}]}}");
            world.file(&format!("{folder}/Chart.yaml"), &metadata);
            world.file(&format!("{folder}/templates/objects.yaml"), OBJECTS);
        }
        let folder = self.folder("chart");
        world.file(&format!("{folder}/templates/{}.yaml", if is_plan_first { "hooks" } else { "plan" }), PLAN);
        world.file(&format!("{folder}/charts/.keep"), "");
        let subchart = std::env::var("E2E_CHART").unwrap_or_else(|_| format!("{CHARTS}/hookwright"));
        world.tool("cp", &format!("-r {subchart} {folder}/charts/hookwright")).ok();
    }

    /// Puts the content into its chart. Returns Helm's arguments for that chart and its values.
    pub fn write(self, world: &World, content: &Content) -> String {
        let Content { number, objects, plan, values, twins_plan } = content;
        let top = if plan.is_some() { "chart" } else { "plain" };
        let by_alias = json!({"main": {"objects": objects, "plan": plan}, "twin": {"plan": twins_plan}});
        world.file(&format!("{}/content.json", self.folder(top)), &by_alias.to_string());
        let own = if values.is_null() { json!({}) } else { json!({"hookwright": values}) };
        let mut all = match self {
            Self::Direct => own,
            Self::Umbrella => json!({"main": own, "twin": {"enabled": twins_plan.is_some()}}),
        };
        all["number"] = json!(number);
        world.file("values.json", &all.to_string());
        format!("{top} -f values.json")
    }

    pub fn inventory(self) -> &'static str {
        match self {
            Self::Direct => "configmaps/app-hookwright-inventory",
            Self::Umbrella => "configmaps/app.main-hookwright-inventory",
        }
    }

    fn folder(self, top: &str) -> String {
        if self == Self::Direct { top.into() } else { format!("{top}/charts/app") }
    }
}
