//! Tells from Helm's `# Source:` comments which file each document of a rendered chart comes from.
//!
//! Helm writes one comment for each document of a template, but copies a file under `crds/` whole after one comment.
//! If such a file was itself made by `helm template`, it has comments of its own.

#[derive(Clone)]
pub enum FileOrigin {
    /// The path of a template, relative to the chart's folder.
    Template(String),
    /// A file under `crds/`, which Helm installs before anything else and never upgrades.
    CrdFolder(ChartFile),
}

#[derive(Clone, PartialEq)]
pub struct ChartFile {
    /// The subcharts that contain the file, outermost first.
    pub subcharts: Vec<String>,
    /// The path is relative to the folder of the innermost subchart.
    pub path: String,
}

impl FileOrigin {
    /// `source` is what follows the chart's own name in Helm's `# Source:` comment.
    pub fn of(source: &str) -> Self {
        let mut subcharts = Vec::new();
        let mut path = source;
        while let Some((subchart, rest)) = path.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
            subcharts.push(subchart.to_owned());
            path = rest;
        }
        if path.starts_with("crds/") {
            Self::CrdFolder(ChartFile { subcharts, path: path.into() })
        } else {
            Self::Template(source.into())
        }
    }
}

impl ChartFile {
    /// The folder of the subchart that has the file, with a final `/`. It is empty for the top-level chart.
    pub fn prefix(&self) -> String {
        self.subcharts.iter().flat_map(|name| ["charts/", name, "/"]).collect()
    }
}

#[derive(Default)]
pub struct Origins<'a> {
    /// The name of the chart, from the first comment.
    pub chart: Option<&'a str>,
    current: Option<FileOrigin>,
    /// Whether the current file under `crds/` has shown a comment of its own.
    has_own_comments: bool,
    previous: &'a str,
}

impl<'a> Origins<'a> {
    /// Takes the text from one `---` to the next, and returns its origin if that is known.
    pub fn next(&mut self, text: &'a str) -> Option<&FileOrigin> {
        let previous = std::mem::replace(&mut self.previous, text);
        let is_in_crd_file = matches!(self.current, Some(FileOrigin::CrdFolder(_)));
        let mut sources = header(text).filter_map(|comment| comment.strip_prefix("# Source: ")?.trim().split_once('/'));
        let Some((chart, path)) = sources.next() else {
            if !is_in_crd_file {
                self.current = None;
            }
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
            self.current = Some(FileOrigin::of(path));
            self.has_own_comments = sources.next().is_some();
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
