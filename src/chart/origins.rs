//! Tells from Helm's `# Source:` comments which file each document of a rendered chart comes from.
//!
//! Helm writes one comment for each document of a template, but copies a file under `crds/` whole after one comment.
//! If such a file was itself made by `helm template`, it has comments of its own.

use super::item::ItemOrigin;

#[derive(Default)]
pub struct Origins<'a> {
    /// The name of the chart, from the first comment.
    pub chart: Option<&'a str>,
    current: Option<ItemOrigin>,
    /// Whether the current file under `crds/` has shown a comment of its own.
    has_own_comments: bool,
    previous: &'a str,
}

impl<'a> Origins<'a> {
    /// Takes the text from one `---` to the next, and returns its origin if that is known.
    pub fn next(&mut self, text: &'a str) -> Option<&ItemOrigin> {
        let previous = std::mem::replace(&mut self.previous, text);
        let is_in_crd_file = matches!(self.current, Some(ItemOrigin::CrdFolder(_)));
        let mut sources = header(text).filter_map(|comment| comment.strip_prefix("# Source: ")?.trim().split_once('/'));
        let Some((chart, path)) = sources.next() else {
            self.current = self.current.take().filter(|_| is_in_crd_file);
            return self.current.as_ref();
        };
        // Helm adds a line break after each file, so a file that has not ended has no blank line before the `---`.
        let has_ended = previous.ends_with("\n\n") || previous.ends_with("\n\r\n");
        let is_file_empty_so_far = header(previous).count() == previous.lines().count();
        let is_foreign = *self.chart.get_or_insert(chart) != chart;
        if is_in_crd_file
            && (is_foreign || !has_ended && (is_file_empty_so_far || self.has_own_comments && is_crd(text)))
        {
            self.has_own_comments = true;
        } else {
            (self.current, self.has_own_comments) = (Some(ItemOrigin::of(path)), sources.next().is_some());
        }
        self.current.as_ref()
    }
}

/// The `---`, the comments and the blank lines before a document's content.
fn header(text: &str) -> impl Iterator<Item = &str> {
    text.lines().take_while(|line| line.trim().is_empty() || line.starts_with(['#', '-']))
}

fn is_crd(text: &str) -> bool {
    text.contains("CustomResourceDefinition")
}
