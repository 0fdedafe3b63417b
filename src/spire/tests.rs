use serde_json::json;

use crate::plan::tests::parse;

fn check(spec: &serde_json::Value) -> Result<(), String> {
    let identity = json!({"apiVersion": "spire.spiffe.io/v1alpha1", "kind": "ClusterSPIFFEID", "metadata": {"name": "a"}, "spec": spec});
    parse(&format!("{:#}", json!({"stages": [{"apply": [identity]}]}))).map(drop)
}

#[test]
fn a_template_that_can_work_is_never_rejected() {
    for template in [
        "spiffe://{{ .TrustDomain }}/ns/{{ .PodMeta.Namespace }}/sa/{{ .PodSpec.ServiceAccountName }}",
        "spiffe://{{.TrustDomain}}/{{ index .PodMeta.Labels \"app.kubernetes.io/name\" }}",
        "spiffe://{{ .TrustDomain }}/{{ printf \"%s}} .Nope\" .ClusterName | urlquery }}",
        "spiffe://example.org/{{ with .PodMeta }}{{ .Name }}{{ $.ClusterName }}{{ end }}",
        "spiffe://example.org{{ range $i, $c := .PodSpec.Containers }}/{{ .Name }}{{ $c.Image }}{{ end }}",
        "spiffe://example.org/{{ if .NodeSpec.ProviderID }}a{{ else }}b{{ end }}",
        "spiffe://example.org/{{ (index .PodSpec.Containers 0).Name }}",
        "  {{- /* a }} comment .Nope */ -}} spiffe://example.org/a {{- \"\" -}}\n",
        "{{ index .PodMeta.Annotations `id` }}",
        "{{ define \"x\" }}{{ $.Name }}{{ end }}spiffe://example.org/{{ template \"x\" .PodMeta }}",
        "spiffe://example.org{{ .PodMeta.Annotations.path }}",
        "spiffe://example.org/spire-server/Upper_Case",
        "spiffe://example.org/spire{{ .ClusterName }}",
        // The webhook denies these two itself, in SPIRE's own words.
        "",
        "spiffe://{{ .TrustDomain",
    ] {
        assert_eq!(check(&json!({"spiffeIDTemplate": template})), Ok(()), "{template}");
    }
}

#[test]
fn what_the_webhook_admits_and_can_never_work_is_refused() {
    let id = |template: &str| json!({"spiffeIDTemplate": template});
    for (spec, expected) in [
        (id("spiffe://{{ .Trustdomain }}/a"), "no field .Trustdomain"),
        (id("spiffe://td/{{ if true }}{{ .Pod.Name }}{{ end }}"), "no field .Pod"),
        (id("spiffe://td/{{ with .PodMeta }}{{ $.Name }}{{ end }}"), "no field .Name"),
        (id("spiffe:///ns//sa/"), "If Helm rendered"),
        (id("spiffe://td/{{ }}"), "an empty {{ }}"),
        (id("https://{{ .TrustDomain }}/a"), "can never be a valid SPIFFE ID"),
        (id("spiffe://{{ .TrustDomain }}/a b"), "can never be a valid SPIFFE ID"),
        (id("spiffe://{{ .TrustDomain }}/a\n"), "can never be a valid SPIFFE ID"),
        (id("spiffe://{{ .TrustDomain }}"), "needs a path"),
        (id("spiffe://{{ .TrustDomain }}/spire/{{ .ClusterName }}"), "/spire is reserved"),
        (id("spiffe://{{ .Values.domain }}/a"), "unrendered Helm expression"),
        (json!({"ttl": "1d"}), "cannot parse \"1d\""),
        (json!({"jwtTtl": 300}), "cannot parse 300"),
        (json!({"dnsNameTemplates": ["{{ .Namespace }}.svc"]}), "no field .Namespace"),
    ] {
        let message = check(&spec).expect_err(expected);
        assert!(message.starts_with("plan.yaml:") && message.contains(expected), "{message}");
    }
}
