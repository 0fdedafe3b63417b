//! Where one YAML document ends and the next one starts. No other code looks for `---`.

/// Whether the text starts with a line that kubectl takes for the start of a document.
pub fn starts_a_document(text: &[u8]) -> bool {
    text.strip_prefix(b"---")
        .is_some_and(|rest| rest.first().is_none_or(|next| next.is_ascii_whitespace() || *next == b'#'))
}

/// Cuts the text before each such line. Each part comes with the number of lines before it.
///
/// The parser can stream documents from a reader, but it is quicker on a string.
pub fn split_documents(mut rest: &str) -> impl Iterator<Item = (u64, &str)> {
    let mut lines = 0;
    std::iter::from_fn(move || {
        let mut line_starts = memchr::memchr_iter(b'\n', rest.as_bytes()).map(|at| at + 1);
        let end = line_starts.find(|at| starts_a_document(rest.split_at(*at).1.as_bytes())).unwrap_or(rest.len());
        let (part, after) = rest.split_at(end);
        let lines_before = lines;
        rest = after;
        lines += part.matches('\n').count() as u64;
        // YAML itself wants a space between `---` and a comment.
        let part = part.strip_prefix("---").filter(|comment| comment.starts_with('#')).unwrap_or(part);
        (!part.is_empty()).then_some((lines_before, part))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_may_follow_the_dashes_without_a_space() {
        let parts: Vec<_> = split_documents("a: 1\n---# b\nb: 1\n---c: 1\n--- # d\n").collect();
        assert_eq!(parts, [(0, "a: 1\n"), (1, "# b\nb: 1\n---c: 1\n"), (4, "--- # d\n")]);
    }
}
