use serde_json::json;

use super::{ChartSource, Layout, Reading, TemplateFile};
use crate::workstation::helm::ChartFiles;

fn template(text: &str) -> TemplateFile {
    TemplateFile::parse("templates/a.yaml".into(), text.into())
}

#[test]
fn a_call_ends_at_its_pipe_or_its_parenthesis_and_not_inside_a_text_or_a_comment() {
    for (text, expected) in [
        (r#"{{- $ca := genCA "a" 1 -}}"#, &[r#""a"·1"#][..]),
        (r#"{{ (genCA (print "a|)" `}}`) (int 1)).Cert | quote }}"#, &[r#"print "a|)" `}}`·int 1"#]),
        (r#"{{ 1 | genCA "a\"b"|toJson}}{{if $a := genCA "c" 2}}{{end}}"#, &[r#""a\"b"·1"#, r#""c"·2"#]),
        (r#"genCA {{/* genCA }} */}} {{ "genCA" }} {{ .genCA }}"#, &[]),
    ] {
        let file = template(text);
        let calls = file.actions.iter().flat_map(super::Action::parts).map(super::Expression::call);
        let arguments = calls.filter(|(function, _)| *function == "genCA").map(|(_, arguments)| {
            arguments.iter().map(|argument| file.slice(&argument.span)).collect::<Vec<_>>().join("·")
        });
        assert_eq!(arguments.collect::<Vec<_>>(), expected, "{text}");
    }
}

#[test]
fn a_field_is_found_in_each_style_and_ends_where_its_value_does() {
    let block = "kind: Job\nmetadata:\n  name: a\nspec:\n  {{- with .a }}\n  list:\n{{ toYaml . | indent 4 }}\n  {{- end }}\n  b: 1";
    for (text, expected) in [
        (block, "list:\n{{ toYaml . | indent 4 }}"),
        (
            "kind: Job\nmetadata: {}\nspec:\n  list:\n  - a\n  {{- if .b }}\n  - b\n  {{- end }}\n  {{- include `x` . | nindent 2 }}",
            "list:\n  - a\n  {{- if .b }}\n  - b\n  {{- end }}",
        ),
        (
            "kind: Job\r\nmetadata: {}\r\nspec:\r\n  list: [a,\r\n    b] \r\n  # list: c\r\n  d: 1\r\n",
            "list: [a,\r\n    b]",
        ),
        (
            "{{ if . }}{kind: Job, metadata: {}, spec: {a: 'b, list: c', list: {{ toJson . }}, d: 1}}{{ end }}",
            "list: {{ toJson . }}",
        ),
        (r#"{"kind": "Job", "metadata": {}, "spec": {"list":[{"a": "]"}]}}"#, r#""list":[{"a": "]"}]"#),
    ] {
        let file = template(text);
        let layout = Layout::of(&file);
        let [document] = &layout.documents()[..] else { panic!("{text}") };
        let found = layout.find(&document.fields, &["spec", "list"]);
        assert_eq!(found.iter().map(|field| file.slice(&field.span)).collect::<Vec<_>>(), [expected]);
    }
}

#[test]
fn an_object_has_its_own_conditions_but_not_those_around_it() {
    let one = "{{ if .v1 }}\napiVersion: v1\n{{ else }}\napiVersion: v2\n{{ end }}\nkind: A\nmetadata:\n  a: b\n{{ with .c }}\nc: d\n{{ end }}";
    let other = "kind: B\nmetadata:\n  kind: C";
    let file = template(&format!("{{{{ if .a }}}}\n{one}\n{{{{ else }}}}\n{other}\n{{{{ end }}}}\n---\n{other}\n"));
    let texts: Vec<_> = Layout::of(&file).documents().iter().map(|document| file.slice(&document.span)).collect();
    assert_eq!(texts, [one, other, other]);
}

#[test]
fn a_value_is_mentioned_with_the_settings_that_reach_it() {
    let helpers = r#"{{ define "isOn" }}{{ if and .Values.a .Values.b }}true{{ end }}{{ end }}{{ define "of" }}{{ .x }}{{ end }}"#;
    for (text, context) in [
        ("{{ .Values.map.x }}", json!({})),
        ("{{ if and .Values.a (not .Values.on) }}{{ $.Values.map.x }}{{ end }}", json!({"a": true, "on": false})),
        (
            "{{ if .Values.on }}{{ else if gt (int .Values.n) 4 }}{{ (.Values.map).x }}{{ end }}",
            json!({"on": false, "n": 5}),
        ),
        (r#"{{ $m := .Values.map }}{{ if eq .Values.mode "b" }}{{ $m.x }}{{ end }}"#, json!({"mode": "b"})),
        (r#"{{ if include "isOn" . }}{{ with .Values.map }}{{ .x }}{{ end }}{{ end }}"#, json!({"a": true, "b": true})),
        (r#"{{ $off := not .Values.on }}{{ if $off }}{{ include "of" .Values.map }}{{ end }}"#, json!({"on": false})),
        (
            r#"{{ if .Values.a }}{{ required "" .Values.host }}{{ .Values.map.x }}{{ end }}"#,
            json!({"a": true, "host": "set-by-the-user"}),
        ),
        (r#"{{ if or .Values.on .Values.a }}{{ index .Values "map" "x" }}{{ end }}"#, json!({})),
    ] {
        let mut files = ChartFiles::default();
        files.put("values.yaml", r#"{a: false, b: false, "on": true, "n": 1, mode: a, map: {x: 1}}"#);
        files.put("templates/_helpers.tpl", helpers);
        files.put("templates/a.yaml", text);
        let source = ChartSource::of(&files).unwrap();
        let reading = Reading::of(&source, source.index_of("templates/a.yaml").unwrap());
        let mention = reading.mentions.iter().find(|mention| mention.keys.to_string() == "map.x").expect(text);
        let found: serde_json::Value =
            mention.context.iter().map(|(keys, value)| (keys.to_string(), value.clone())).collect();
        assert_eq!(found, context, "{text}");
    }
}
