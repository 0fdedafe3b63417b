//! The README, the tutorial and the three guides, block by block.

use std::path::Path;

use wildmatch::WildMatch;

use crate::support::{World, helm, process, variable};

const TUTORIAL: &str = include_str!("../../docs/getting-started.md");

/// Follows pages in one folder. Each test has its own word in place of `shop`, because the tests share a cluster.
struct Reader {
    world: World,
    name: &'static str,
}

impl Reader {
    /// The name has as many letters as `shop`, so that tables line up as they do on the page.
    fn new(name: &'static str) -> Self {
        Self { world: World::new(&format!("guide-{name}")), name }
    }

    /// Runs commands, which must exit as their `# exits N` says, or with 0.
    #[track_caller]
    fn run(&self, script: &str) -> String {
        let binary = variable("E2E_FULL_BINARY");
        let path = format!("{}:{}", Path::new(&binary).parent().unwrap().display(), variable("PATH"));
        let code = script.split_once("# exits ").map_or(0, |(_, code)| code.trim().parse().unwrap());
        let mut command = self.world.command("bash", "-e -o pipefail -c");
        command.arg(script.replace("shop", self.name)).env("PATH", path).env("HOOKWRIGHT", env!("CARGO_MANIFEST_DIR"));
        process::start(&mut command, "").wait().exits(code).all()
    }

    /// Each line of a text block must be in the output of the commands before it, where `…` stands for anything.
    /// A YAML block is the file that its first line names, or else values that the chart in `./shop` must accept.
    #[track_caller]
    fn follow(&self, page: &str) -> String {
        let mut output = None;
        for block in page.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", script) => output = Some(self.run(script)),
                ("yaml", file) if file.starts_with("# shop/") => {
                    self.run(&format!(
                        "cat >{} <<'END'\n{file}END",
                        file.lines().next().unwrap().trim_start_matches("# ")
                    ));
                }
                ("yaml", values) => {
                    let rendered = self.run(&format!(
                        "helm template shop ./shop --include-crds -f - <<'END' | tee values-rendered.yaml\n{values}END"
                    ));
                    assert_ne!(rendered, self.run("helm template shop ./shop --include-crds"), "no effect:\n{values}");
                    self.run("hookwright validate -f values-rendered.yaml");
                }
                // `moving::the_readmes_plan_installs` runs this one.
                ("text", plan) if plan.starts_with(r#"{{- define "shop.plan""#) => {}
                ("text", expected) => {
                    let output = output.as_ref().unwrap();
                    for line in expected.lines().filter(|line| !line.is_empty()) {
                        let pattern = WildMatch::new(&line.replace("shop", self.name).replace('…', "*"));
                        assert!(output.lines().any(|it| pattern.matches(it)), "{line:?} is not in:\n{output}");
                    }
                }
                // `the_maintainers_guide_makes_a_password_under_helm_and_under_kubectl` renders these.
                ("gotemplate", _) => {}
                (language, other) => {
                    assert!(language == "mermaid" || other.starts_with("e2e/shell"), "untested:\n{other}");
                }
            }
        }
        output.expect("the page has no commands")
    }

    fn follow_tutorial_until(&self, heading: &str) {
        self.follow(TUTORIAL.split_once(heading).unwrap().0);
    }
}

#[test]
#[ignore = "needs the test cluster"]
fn the_tutorial_works_as_written_and_prints_what_it_shows() {
    Reader::new("shop").follow(TUTORIAL);
}

#[test]
#[ignore = "needs the test cluster"]
fn the_readme_converts_a_chart_and_applies_its_crds() {
    let reader = Reader::new("mart");
    reader.follow_tutorial_until("## 2.");
    reader.follow(include_str!("../../README.md"));
    reader.run("test -f shop/templates/hookwright.yaml; kubectl get crd tenants.shop.example");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_maintainers_guide_makes_a_password_under_helm_and_under_kubectl() {
    let reader = Reader::new("deli");
    reader.follow(include_str!("../../docs/maintainers.md"));
    for namespace in ["shop", "shop-plain"] {
        let password = reader
            .run(&format!("kubectl get secret shop-db -n {namespace} -o jsonpath={{.data.password}} | base64 -d"));
        assert_eq!(password.trim().len(), 32);
    }
    let secret = r#"{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: {{ include "hookwright.generate" (dict "random" 20) }} }}"#;
    let [call, condition] = ["{{- include \"hookwright.renderTemplates", "    matchConditions"]
        .map(|start| helm::snippet("docs/maintainers.md", start));
    let webhook = format!("apiVersion: a/v1\nkind: A\nmetadata: {{name: a}}\nwebhooks:\n  - name: a\n{condition}");
    for (file, text) in
        [("plan.yaml", &*call), ("_secret.yaml", secret), ("_crds.yaml", ""), ("webhook.yaml", &webhook)]
    {
        reader.world.file(&format!("deli/templates/{file}"), text);
    }
    let rendered = reader.run("helm template shop ./shop");
    assert!(rendered.contains(r#""random": 20"#) && rendered.contains("deli-hookwright-(pre|"), "{rendered}");
}

#[test]
#[ignore = "needs the test cluster"]
fn the_consumers_guide_upgrades_the_crds_of_an_unchanged_chart() {
    let reader = Reader::new("cafe");
    reader.follow_tutorial_until("## 2.");
    // The tutorial's Tenant races its webhook, so that chart cannot be installed as it is.
    reader.run("rm shop/templates/tenant.yaml");
    let (wrapping, adjusting) = include_str!("../../docs/consumers.md").split_once("## Adjust").unwrap();
    reader.follow(wrapping);
    reader.run("echo '                team: {type: string}' >>shop/crds/tenants.yaml; helm dependency update wrapper");
    reader.run("helm upgrade shop ./wrapper --namespace shop");
    assert!(reader.run("kubectl get crd tenants.shop.example -o yaml").contains("team:"));
    reader.run("echo '{apiVersion: shop.example/v1, kind: Tenant, metadata: {name: a}, spec: {owner: a}}' | (kubectl delete validatingwebhookconfiguration shop-operator; kubectl apply -n shop -f -)");
    reader.run("sed -i 's/owner:/lead:/' shop/crds/tenants.yaml; helm dependency update wrapper");
    reader.run("helm upgrade shop ./wrapper --namespace shop    # exits 1");
    let (_, flag) = wrapping.split_once("`--set ").unwrap();
    reader.run(&format!("helm upgrade shop ./wrapper --namespace shop --set {}", flag.split('`').next().unwrap()));
    reader.follow(&format!("```sh\nhookwright init shop --write\n```{adjusting}"));
}

#[test]
#[ignore = "needs the test cluster"]
fn the_on_call_guide_replaces_the_ca() {
    let reader = Reader::new("mall");
    reader.follow_tutorial_until("## 5.");
    let bundle =
        || reader.run("kubectl get validatingwebhookconfiguration shop-operator -o jsonpath={..caBundle} | base64 -d");
    let before = bundle();
    let (incidents, backups) =
        include_str!("../../docs/operations.md").split_once("## A stored plan is refused").unwrap();
    let last_output = reader.follow(incidents);
    let (backups, moving) = backups.split_once("## Move a release").unwrap();
    reader.follow(backups);
    let pods = reader.run("kubectl get pods -n shop -l app=operator --sort-by .metadata.creationTimestamp -o name");
    let restarted = pods.lines().last().unwrap();
    assert!(!last_output.contains(&format!("{restarted} may need")), "it waited for a pod that it had restarted");
    assert!(before.contains("CERTIFICATE") && !bundle().contains(before.trim()));
    let ca = |namespace| reader.run(&format!("kubectl get secret shop-tls-ca -n {namespace} -o jsonpath={{.data}}"));
    let original = ca("shop");
    reader.follow(moving);
    assert_eq!(original, ca("shop-moved"));
}
