use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{changes::Changes, edit, erasure, read_as_chart_files, schema_edit, tidy, yaml_edit};
use crate::workstation::{
    helm::ChartFiles,
    template::{ChartSource, Scope},
};

#[test]
fn erasing_a_call_takes_along_all_that_has_no_purpose_without_it() {
    for (before, after) in [
        ("{{ $n := 1 }}\n{{ $ca := genCA $n }}\na: {{ $ca.Cert | b64enc }}\nb: 1\n", "b: 1\n"),
        ("{{ $ca := genCA 1 }}\n{a: {{ $ca.Cert }}, b: {c: 1, d: {{ $ca.Key }} }}\n", "{b: {c: 1 }}\n"),
        ("{{ $ca := genCA 1 }}\na: {{ .own | default $ca.Key | b64enc }}\n", "a: {{ .own | b64enc }}\n"),
        (
            "{{ if .own }}\na: 1\n{{ else }}\n{{ $ca := genCA 1 }}\na: {{ $ca.Key }}\n{{ end }}\n",
            "{{ if .own }}\na: 1\n{{ end }}\n",
        ),
        (
            "{{ if .made }}\n{{ $ca := genCA 1 }}\n{{ else }}\na: 1\n{{ end }}\n",
            "{{ if not .made }}\na: 1\n{{ end }}\n",
        ),
        (
            "{{ $s := lookup 1 }}\n{{- if and .keep $s }}\na: 1\n{{- else if or $s .b }}\na: 2\n{{- end }}\n",
            "{{- if .b }}\na: 2\n{{- end }}\n",
        ),
        ("{{ $s := lookup 1 }}\n{{ if not $s.data }}\na: 1\n{{ else }}\na: 2\n{{ end }}\n", "a: 1\n"),
        (
            "{{ if .a }}\n{{ $c := genCA 1 }}\na: {{ $c.Key }}\n{{ end }}\n{{ $c := .own }}\nb: {{ $c }}\n",
            "{{ $c := .own }}\nb: {{ $c }}\n",
        ),
        ("{{ $key := \"\" }}\n{{ if .a }}\n{{ $key = (genCA 1).Key }}\n{{ end }}\na: {{ $key }}\nb: 1\n", "b: 1\n"),
    ] {
        let mut files = ChartFiles::default();
        files.put("templates/a.yaml", before);
        let source = ChartSource::of(&files).unwrap();
        let (file, scope) = (&source.files[0], Scope::top(0));
        let calls = source.parts(scope).filter(|part| ["genCA", "lookup"].contains(&part.call().0));
        let assumptions =
            erasure::follow(&source, &[scope].into(), calls.map(|call| ((0, call.span.end), false)).collect());
        let erased = edit::apply(file, 0..before.len(), &erasure::edits(&source, &assumptions, scope));
        assert_eq!(tidy::tidied(file, erased), after, "{before}");
    }
}

#[test]
fn each_recipe_that_the_summary_can_name_is_in_the_manual() {
    for (heading, ..) in super::advice::RECIPES {
        assert!(include_str!("../../../docs/recipes.md").contains(&format!("# {heading}\n")), "{heading}");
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
fn a_write_that_fails_leaves_the_folder_as_it_was() {
    let folder = tempfile::TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("templates/z/in-the-way")).unwrap();
    let before = String::from("before");
    let mut changes = Changes::default();
    for (file, after) in [("Chart.yaml", Some("after".into())), ("templates/removed", None)] {
        fs::write(folder.path().join(file), &before).unwrap();
        changes.set(file, Some(&before), after.as_ref());
    }
    for file in ["charts/hookwright/new", "templates/z"] {
        changes.set(file, None, Some(&before));
    }
    let write = || changes.write(folder.path()).unwrap_err().to_string();
    assert!(write().contains("The chart is as it was"));
    let mut names: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["Chart.yaml", "templates"]);
    assert!(
        ["Chart.yaml", "templates/removed"].iter().all(|file| fs::read(folder.path().join(file)).unwrap() == b"before")
    );

    fs::write(folder.path().join("Chart.yaml"), "edited meanwhile").unwrap();
    assert!(write().contains("it has changed while `init` ran"));
}

proptest! {
    #![proptest_config(crate::seeded(3_000))]

    #[test]
    fn no_text_makes_the_editors_panic(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "{{", "}}", "-", " ", "\n", "\r\n", "  ", "define", "end", "if", "genCA", "\"", "`", "'", "\\", "(", ")", "|", "/*", "*/",
            "{{ if . }}", "{{ else }}", "{{ end }}", "{{ $a := . }}", "{{ $a }}", "{{ define \"a\" }}", "kind: ", "metadata: ", "[", "]", ",",
            "é", "a:", "b:", "- ", "#", "{", "}", "---", "\u{feff}",
        ]), 0..24)
    ) {
        read_as_chart_files(&pieces.concat());
    }
}
