use std::{fs, io::Write, os::unix::fs::symlink};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{go_template::has_helm_expression, *};

fn read(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let mut documents = Vec::new();
    let all = || Source::read("in.yaml", bytes);
    let result = all().and_then(|source| {
        source.for_each_document(|document, _| {
            documents.push(document);
            Ok(())
        })
    });
    result.map(|()| documents).map_err(|failure| failure.to_string())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_way_of_saving_a_file_reads_the_same() {
    let text = "a: \u{e9}\u{1f600}\nb: |\n  one\n  two\n";
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let forms = [
        windows.clone().into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        gzip(text.as_bytes()),
        format!("---\n# Source: empty.yaml\n---\n\u{feff}{text}...\n---\n").into_bytes(),
        b"{\n\t\"a\": \"\\u00e9\\ud83d\\ude00\",\n\t\"b\": \"one\\ntwo\\n\"\n}".to_vec(),
    ];
    for form in forms {
        assert_eq!(read(&form).unwrap(), [json!({"a": "\u{e9}\u{1f600}", "b": "one\ntwo\n"})], "{form:?}");
    }
}

#[test]
fn any_number_of_comments_may_follow_a_key() {
    let text = format!("a:\n{}b: 1\n", "#  an example\n".repeat(1_000));
    assert_eq!(read(text.as_bytes()), Ok(vec![json!({"a": null, "b": 1})]));
}

#[test]
fn a_number_that_is_too_large_for_a_float_is_text() {
    let text = "é: &a 4821e903\nb: [*a, -1e400, 1_0e999, .5e999, 4821e03, inf]\n1e999: |\n  4821e903\n";
    let list = json!(["4821e903", "-1e400", "1_0e999", ".5e999", 4_821_000.0, "inf"]);
    assert_eq!(read(text.as_bytes()), Ok(vec![json!({"é": "4821e903", "b": list, "1e999": "4821e903\n"})]));
    assert!(read(b"a: 1e999\nb: .inf").unwrap_err().starts_with("in.yaml:2: this value has no equivalent in JSON"));
}

#[test]
fn a_merge_key_replaces_the_keys_above_it_and_not_those_below() {
    for (text, expected) in [
        ("a: own\n<<: {a: merged, b: merged}\nb: own", json!({"a": "merged", "b": "own"})),
        ("<<: [{a: one}, {a: two, b: two}]", json!({"a": "one", "b": "two"})),
        ("<<: {a: one}\n<< : {a: two}", json!({"a": "two"})),
        ("x: &x {a: 1, <<: {a: 2}}\nz: {<<: *x}", json!({"x": {"a": 2}, "z": {"a": 2}})),
        ("'<<': {a: one}\nb: <<\nc: |\n  <<: d\n", json!({"<<": {"a": "one"}, "b": "<<", "c": "<<: d\n"})),
    ] {
        assert_eq!(read(text.as_bytes()), Ok(vec![expected]), "{text}");
    }
    assert!(read(b"a: 1\nb:\n  <<: text\n").unwrap_err().starts_with("in.yaml:3: the value of `<<` must be a map"));
    assert!(read(b"<<: {a: 1}\nb: 1\nb: 2\n").unwrap_err().starts_with("in.yaml:3: duplicate key `b`"));
}

#[test]
fn bad_input_is_refused_with_its_line_and_cause() {
    let cases: [(&[u8], &str); 8] = [
        (b"a: 1\nb: 2\na: 3\n", "in.yaml:3: duplicate key `a`"),
        (b"a: 1\n---\nb: {{ .Values.b }}\n", "in.yaml:3: this line has an unrendered Helm expression"),
        (
            b"a:\xc2\xa01\nb: 2\n",
            "in.yaml:2: invalid YAML: mapping values are not allowed in this context. What to do: replace the no-break",
        ),
        (b"a:\n\tb: 1\n", "in.yaml:2: invalid YAML"),
        (b"a: 1\nb: caf\xe9\n", "in.yaml:2: is neither UTF-8 nor UTF-16"),
        (b"a\0:\0 \x001\0", "in.yaml:1: is neither UTF-8 nor UTF-16"),
        (b"\xff\xfea\0\n\0\0\xd8", "in.yaml:2: is neither UTF-8 nor UTF-16"),
        (&gzip(b"a: 1")[..12], "in.yaml: cannot be read"),
    ];
    for (input, expected) in cases {
        let message = read(input).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_place_in_a_later_document_has_its_line_in_the_file() {
    let source = Source::read("in.yaml", &b"a: |\n  ---\n---- : 1\n--- # second\n\nb:\n  - c\n  - d\n"[..]).unwrap();
    let mut places = Vec::new();
    let visit = |_, place: Place| {
        places.push(place.key("b").index(1).to_string());
        Ok(())
    };
    source.for_each_document(visit).unwrap();
    assert_eq!(places, ["in.yaml:1", "in.yaml:8"]);
}

#[test]
fn a_mounted_config_map_gives_each_manifest_once_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir_all(at("..2027_01_01/nested")).unwrap();
    symlink("..2027_01_01", at("..data")).unwrap();
    for name in ["b.YML", "a.json.gz", "nested/c.yaml", "README.md", "kustomization.yaml", "a.yaml~"] {
        fs::write(at(&format!("..2027_01_01/{name}")), "").unwrap();
        let top = name.split('/').next().unwrap();
        symlink(format!("..data/{top}"), at(top)).unwrap();
    }
    symlink("b.YML", at("same.yaml")).unwrap();
    symlink(".", at("loop")).unwrap();
    assert_eq!(listing::manifests_in(folder.path()).unwrap(), ["a.json.gz", "b.YML", "nested/c.yaml"].map(at));
}

#[test]
fn a_place_in_a_later_piece_of_a_large_file_has_its_line_in_the_file() {
    let text = format!("a: {0}\n---\nb: {0}\n---\nc: 1\nc: 2\n", "x".repeat(3 << 20));
    let (file, mut pieces) = (Location::Mounted("in.yaml".into(), text.as_bytes().into()), Vec::new());
    let failure = file.for_each_piece(|piece| {
        pieces.push(piece.text.clone());
        piece.for_each_document(|_, _| Ok(()))
    });
    let failure = failure.unwrap_err();
    assert_eq!((pieces.len(), pieces.concat()), (3, text));
    assert!(failure.to_string().starts_with("in.yaml:6: duplicate key"), "{failure}");
}

#[test]
fn only_helms_own_template_actions_count_as_unrendered() {
    for (text, expected) in [
        ("{{ .Values.name }}", true),
        ("a-{{$.Release.Name}}", true),
        ("{{- (.Values.a).b | quote }}", true),
        (r#"{{ include "name" . }}"#, true),
        ("{{ .labels | toYaml }}", true),
        ("{{ .GroupLabels.Values }}", false),
        (r#"{{ .CommonLabels.SortedPairs.Values | join " " }}"#, false),
        ("{{ with .GroupLabels }}{{ .Values }}{{ end }}", false),
        ("{{ .PodMeta.Labels.Chart.name }} and .Values.name", false),
    ] {
        assert_eq!(has_helm_expression(text), expected, "{text}");
    }
}
