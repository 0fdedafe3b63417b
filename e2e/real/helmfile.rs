//! A release under helmfile, which upgrades only if helm-diff sees a change.

use crate::{
    site::Site,
    support::{
        helm::{CHARTS, Helm},
        process,
    },
};

const RELEASES: &str = "
releases:
  - name: app
    namespace: $NS
    chart: CHART
    values:
      - plan:
          name: app
          prune: true
          certificates: [{secret: tls, service: a}]
          secrets: [{secret: db, keys: {password: {random: 20}}}]
          stages: [{apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}}]}]
";

#[test]
#[ignore = "needs the real systems"]
fn a_release_with_an_uninstall_job_comes_to_rest() {
    let site = Site::with(&[]);
    site.file("helmfile.yaml", &RELEASES.replace("CHART", &format!("{CHARTS}/hookwright")));
    for helm in Helm::BOTH {
        let helmfile = |arguments: &str| {
            let program = Site::published("helmfile", "helmfile");
            let mut command =
                site.command(program.to_str().unwrap(), &format!("--helm-binary {} {arguments}", helm.program()));
            process::start(command.env("HELM_PLUGINS", Site::published("helmfile", "plugins")), "").wait()
        };
        helmfile("apply").ok();
        // Only an install's Jobs may read Helm's record, so the next revision differs in that.
        helmfile("apply").ok();
        helmfile("diff --detailed-exitcode").ok();
        helmfile("destroy").ok();
        assert!(site.find("configmap settings -n default").is_null());
    }
}
