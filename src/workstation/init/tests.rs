use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{changes::Changes, read_as_chart_files, schema_edit, source::TemplateFile, yaml_edit};

fn template(text: &str) -> TemplateFile {
    TemplateFile::parse("templates/a.yaml".into(), text.into())
}

#[test]
fn a_call_ends_at_its_pipe_or_its_parenthesis_and_not_inside_a_text_or_a_comment() {
    for (text, expected) in [
        (r#"{{- $ca := genCA "a" 1 -}}"#, &[r#"genCA "a" 1"#][..]),
        (r#"{{ (genCA (print "a|)" `}}`) (int 1)).Cert | quote }}"#, &[r#"genCA (print "a|)" `}}`) (int 1)"#]),
        (r#"{{ 1 | genCA "a\"b"|toJson}}{{genCA "c" 2}}"#, &[r#"genCA "a\"b""#, r#"genCA "c" 2"#]),
        (r#"genCA {{/* genCA }} */}} {{ "genCA" }} {{ .genCA }}"#, &[]),
    ] {
        let file = template(text);
        let calls = file.scopes().flat_map(|scope| scope.calls("genCA"));
        assert_eq!(calls.map(|call| file.slice(call.name.start..call.end)).collect::<Vec<_>>(), expected, "{text}");
    }
}

#[test]
fn a_templates_body_lies_between_its_definitions() {
    let define = |name: &str| format!("{{{{- define {name:?} }}}}a: {{{{ if . }}}}b{{{{ end }}}}{{{{- end }}}}");
    let (a, b, body) = (define("a"), define("b"), "\n{{ if . }}kind: A{{ end }}\n");
    for (text, expected) in [
        (body.to_owned(), Some(body)),
        (format!("{{{{/* licence */}}}}\n{a}\n{b}{body}"), Some(body)),
        (format!("{a}{body}{b}\n"), Some(body)),
        (format!("{body}{a}{body}"), None),
        (format!("{body}{a}\nkind: B\n{b}"), None),
    ] {
        let file = template(&text);
        assert_eq!(file.body().map(|span| file.slice(span)), expected, "{text}");
    }
}

#[test]
fn setting_a_value_changes_only_its_own_line() {
    for (before, after) in [
        ("# top\na:\n  # why\n  b: false # so\n  c: 1\n", "# top\na:\n  # why\n  b: true # so\n  c: 1\n"),
        ("a:\r\n    c: 1\r\n\r\n# next\r\nd: 2", "a:\r\n    c: 1\r\n    b: true\r\n\r\n# next\r\nd: 2"),
        ("a: {c: 1} # so\n", "a: {c: 1, b: true} # so\n"),
        ("a: # so\nb: 1\n", "a: # so\n  b: true\nb: 1\n"),
        ("c:\n  a:\n    b: 1\n# end\n", "c:\n  a:\n    b: 1\n# end\na:\n  b: true\n"),
        ("\"a\":\n  b: |\n    text\n", "\"a\":\n  b: true\n"),
        ("", "a:\n  b: true\n"),
        ("{c: 1} # so", "{c: 1, a: {b: true}} # so"),
    ] {
        assert_eq!(yaml_edit::set("f", before, &["a", "b"], &true.into()).unwrap(), after);
    }
    let refusal =
        yaml_edit::set("values.yaml", "a: &shared {b: 1}\nc: *shared\n", &["a", "b"], &true.into()).unwrap_err();
    assert!(refusal.to_string().contains("values.yaml: it cannot be edited without changing its other values"));
}

#[test]
fn an_item_is_appended_in_the_lists_own_style() {
    for (before, after) in [
        ("a:\n- b: 1 # so\n  c: 2\n# next\nd: 3\n", "a:\n- b: 1 # so\n  c: 2\n- b: 9\n# next\nd: 3\n"),
        ("a:\n    - b: 1\n", "a:\n    - b: 1\n    - b: 9\n"),
        ("a: [{b: 1}] # so\n", "a: [{b: 1}, {b: 9}] # so\n"),
        ("d: 3 # so\n", "d: 3 # so\na:\n- b: 9\n"),
    ] {
        assert_eq!(yaml_edit::append("f", before, "a", &json!({"b": 9})).unwrap(), after);
    }
}

#[test]
fn a_strict_schema_gains_one_property_and_any_other_is_left_alone() {
    let indented = "{\n  \"properties\": {\n    \"z\": {}\n  },\n  \"additionalProperties\": false\n}\n";
    let expected = indented.replace("    \"z\"", "    \"a\": {\"type\": \"object\"},\n    \"z\"");
    assert_eq!(schema_edit::admit(indented, "a"), Some(expected));
    for (schema, pointer) in [
        (json!({"additionalProperties": false}), "/properties/a"),
        (json!({"properties": {}, "unevaluatedProperties": false}), "/properties/a"),
        (json!({"$ref": "#/$defs/v", "$defs": {"v": {"additionalProperties": false}}}), "/$defs/v/properties/a"),
    ] {
        let edited: Value = serde_json::from_str(&schema_edit::admit(&schema.to_string(), "a").unwrap()).unwrap();
        assert_eq!(edited.pointer(pointer), Some(&json!({"type": "object"})), "{schema}");
    }
    for schema in
        ["{}", r#"{"additionalProperties": true}"#, r#"{"properties": {"a": {}}, "additionalProperties": false}"#]
    {
        assert_eq!(schema_edit::admit(schema, "a"), None);
    }
}

#[test]
fn a_write_that_fails_halfway_leaves_the_folder_as_it_was() {
    let [folder, original] = [(); 2].map(|()| {
        let folder = tempfile::TempDir::new().unwrap();
        fs::create_dir_all(folder.path().join("z/in-the-way")).unwrap();
        for file in ["Chart.yaml", "changed", "removed"] {
            fs::write(folder.path().join(file), "before").unwrap();
        }
        folder
    });
    let mut changes = Changes([("removed".into(), None)].into());
    for file in ["changed", "new/deep/file", "z"] {
        changes.put(file, "after");
    }
    let write = |changes: &Changes| changes.write(folder.path(), original.path()).unwrap_err().to_string();
    assert!(write(&changes).contains("The chart is as it was"));
    let mut names: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["Chart.yaml", "changed", "removed", "z"]);
    assert!(["changed", "removed"].iter().all(|file| fs::read(folder.path().join(file)).unwrap() == b"before"));

    fs::write(folder.path().join("changed"), "edited meanwhile").unwrap();
    assert!(write(&changes).contains("it has changed while `init` ran"));
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn no_text_makes_the_editors_panic(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "{{", "}}", "-", " ", "\n", "\r\n", "  ", "define", "end", "if", "genCA", "\"", "`", "'", "\\", "(", ")", "|", "/*", "*/",
            "é", "a:", "b:", "- ", "#", "{", "}", "---", "\u{feff}",
        ]), 0..24)
    ) {
        read_as_chart_files(&pieces.concat());
    }
}
