//! Changes one value in a YAML file, and keeps every other line with its comments.
//!
//! Each result is parsed again, so a file in a style that is not understood here is never damaged.

use std::ops::Range;

use serde_json::{Value, json};

use crate::{
    failure::{Failure, Result},
    input::Source,
    k8s::Fields,
    report::text::yaml,
};

/// The file's first document, or an empty map.
pub fn parse(name: &str, text: &str) -> Result<Value> {
    let source = Source::read(name, text.as_bytes())?;
    for part in source.parts() {
        if let Some((document, _)) = part.parse_as_helm()?.into_iter().next() {
            return Ok(document);
        }
    }
    Ok(json!({}))
}

pub fn set(name: &str, text: &str, keys: &[&str], value: &Value) -> Result<String> {
    let mut wanted = parse(name, text)?;
    *wanted.at(keys) = value.clone();
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    let (mut block, mut indent) = (0..lines.len(), 0);
    for (depth, key) in keys.iter().enumerate() {
        let rest = |from: usize| keys.iter().skip(from).rev().fold(value.clone(), |inner, key| json!({*key: inner}));
        let Some((at, inline)) = find_key(&lines, block.clone(), key) else {
            let end = content_end(&lines, block.clone());
            let indent = lines.get(block).into_iter().flatten().find_map(|line| indentation(line)).unwrap_or(indent);
            lines.splice(end..end, indented(&rest(depth), indent));
            break;
        };
        (block, indent) = (children(&lines, at), indentation(&lines[at]).unwrap_or(0) + 2);
        if depth + 1 == keys.len() || !inline.is_empty() {
            let whole = keys.iter().take(depth + 1).fold(&wanted, |value, key| &value[key]);
            lines[at].replace_range(inline, &format!(" {whole}"));
            lines.drain(block.start..content_end(&lines, block));
            break;
        }
    }
    checked(name, text, &lines, &wanted)
}

/// Adds an item to a list at the top of the file.
pub fn append(name: &str, text: &str, key: &str, item: &Value) -> Result<String> {
    let (mut wanted, mut lines) = (parse(name, text)?, text.lines().map(String::from).collect::<Vec<_>>());
    let list = Value::from([wanted[key].items(), std::slice::from_ref(item)].concat());
    let block = find_key(&lines, 0..lines.len(), key).map(|(at, _)| children(&lines, at)).unwrap_or_default();
    let Some(indent) = lines.get(block.clone()).into_iter().flatten().find_map(|line| indentation(line)) else {
        return set(name, text, &[key], &list);
    };
    let end = content_end(&lines, block);
    lines.splice(end..end, indented(&json!([item]), indent));
    *wanted.at(&[key]) = list;
    checked(name, text, &lines, &wanted)
}

fn checked(name: &str, text: &str, lines: &[String], wanted: &Value) -> Result<String> {
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let edited = lines.join(ending) + ending;
    if parse(name, &edited).is_ok_and(|parsed| parsed == *wanted) {
        Ok(edited)
    } else if !text.contains(['#', '&']) {
        Ok(yaml(wanted))
    } else {
        let cause = "it cannot be edited without losing its comments or anchors";
        Err(Failure::usage(name, cause, "write its top level as a block of keys, and run again"))
    }
}

/// This is `None` for a blank line, a comment and the start of the document.
fn indentation(line: &str) -> Option<usize> {
    let content = line.trim_start();
    (!content.is_empty() && !content.starts_with('#') && line.trim_end() != "---").then(|| line.len() - content.len())
}

/// The line of a key in a block, and the span of whatever follows its colon up to any comment.
fn find_key(lines: &[String], block: Range<usize>, key: &str) -> Option<(usize, Range<usize>)> {
    let indent = lines.get(block.clone())?.iter().find_map(|line| indentation(line))?;
    block.rev().filter(|at| indentation(&lines[*at]) == Some(indent)).find_map(|at| {
        let line = &lines[at];
        let (name, rest) = line.split_once(':')?;
        let inline = rest.split(" #").next()?.trim_end();
        (name.trim().trim_matches(['"', '\'', '\u{feff}']) == key)
            .then(|| (at, name.len() + 1..name.len() + 1 + inline.len()))
    })
}

/// The lines that belong to the key on this line. A list's items may be as far to the left as their key.
fn children(lines: &[String], at: usize) -> Range<usize> {
    let own = indentation(&lines[at]).unwrap_or(0);
    let is_outside = |line: &String| {
        indentation(line).is_some_and(|indent| indent < own || indent == own && !line.trim_start().starts_with("- "))
    };
    at + 1..lines.iter().skip(at + 1).position(is_outside).map_or(lines.len(), |offset| at + 1 + offset)
}

/// The end of a block without the comments after it, which belong to the next key.
fn content_end(lines: &[String], block: Range<usize>) -> usize {
    let is_whole_file = block == (0..lines.len());
    let last = block.clone().rfind(|at| indentation(&lines[*at]).is_some());
    if is_whole_file { block.end } else { last.map_or(block.start, |at| at + 1) }
}

fn indented(value: &Value, indent: usize) -> Vec<String> {
    yaml(value).lines().map(|line| format!("{:indent$}{line}", "")).collect()
}
