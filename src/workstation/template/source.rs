//! The templates of a chart and of its dependencies, and which of them use which.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use serde_json::Value;

use super::{
    expression::Expression,
    file::{Action, TemplateFile},
};
use crate::{
    failure::Result,
    workstation::helm::{ChartFiles, Subchart},
};

pub const CERTIFICATE_FUNCTIONS: [&str; 3] = ["genCA", "genSignedCert", "genSelfSignedCert"];
/// The functions with which a chart makes a password, a key or a salted hash.
pub const RANDOM_FUNCTIONS: [&str; 9] = [
    "randAlphaNum",
    "randAlpha",
    "randNumeric",
    "randAscii",
    "randBytes",
    "uuidv4",
    "genPrivateKey",
    "htpasswd",
    "bcrypt",
];
/// The other functions whose result differs between two renderings.
const UNSTEADY_FUNCTIONS: [&str; 8] = [
    "genCAWithKey",
    "genSignedCertWithKey",
    "genSelfSignedCertWithKey",
    "randInt",
    "shuffle",
    "encryptAES",
    "now",
    "ago",
];

/// One `define` of a file, or all that the file has outside its definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pub file: usize,
    /// The index of the `define` among the file's blocks.
    pub definition: Option<usize>,
}

impl Scope {
    pub fn top(file: usize) -> Self {
        Self { file, definition: None }
    }
}

/// hookwright's own chart is left out of all this.
pub struct ChartSource {
    pub files: Vec<TemplateFile>,
    pub subcharts: Vec<Subchart>,
    /// The values on which each setting builds.
    pub values: Value,
    /// The files outside `templates/` that a template passes to `tpl`, by their paths.
    evaluated: BTreeMap<String, TemplateFile>,
    definitions: BTreeMap<String, Scope>,
    rendered_paths: BTreeMap<String, usize>,
    /// The scopes that each scope names.
    named: BTreeMap<Scope, BTreeSet<Scope>>,
}

impl ChartSource {
    pub fn of(chart: &ChartFiles) -> Result<Self> {
        let subcharts = chart.subcharts()?;
        let is_template = |path: &str| {
            let has = |subchart: &Subchart| {
                path.strip_prefix(&subchart.folder).is_some_and(|rest| rest.starts_with("templates/"))
            };
            subcharts.iter().any(|subchart| !subchart.is_hookwright && has(subchart))
        };
        let templates = chart.0.iter().filter(|(path, _)| is_template(path));
        let mut files: Vec<_> = templates
            .filter_map(|(path, bytes)| Some(TemplateFile::parse(path.clone(), str::from_utf8(bytes).ok()?.into())))
            .collect();
        // Of two definitions with one name, Helm uses the one that is nearer to the top.
        files.sort_by_key(|file| file.path.matches('/').count());
        let mut definitions = BTreeMap::new();
        for (index, file) in files.iter().enumerate().rev() {
            definitions.extend(
                file.definitions().map(|(name, block)| (name.into(), Scope { file: index, definition: Some(block) })),
            );
        }
        let mut source = Self {
            values: chart.values(&subcharts)?,
            files,
            subcharts,
            definitions,
            evaluated: BTreeMap::new(),
            named: BTreeMap::new(),
            rendered_paths: BTreeMap::new(),
        };
        let mut named = BTreeMap::<_, BTreeSet<_>>::new();
        let mut evaluated = BTreeMap::new();
        for (file, template) in source.files.iter().enumerate() {
            for action in &template.actions {
                let in_tpl =
                    action.parts().into_iter().filter(|part| part.call().0 == "tpl").flat_map(Expression::parts);
                for path in in_tpl.filter_map(|part| Some(source.subchart_of(file).folder.clone() + part.literal()?)) {
                    if let Some(text) = chart.0.get(&path).and_then(|bytes| str::from_utf8(bytes).ok()) {
                        evaluated.entry(path.clone()).or_insert_with(|| TemplateFile::parse(path, text.into()));
                    }
                }
                let others = action.parts().into_iter().filter_map(|part| source.named_by(file, part.literal()?));
                named.entry(Scope { file, definition: action.definition }).or_default().extend(others);
            }
        }
        source.named = named;
        source.evaluated = evaluated;
        source.rendered_paths = source.rendered().map(|file| (source.rendered_path(file), file)).collect();
        Ok(source)
    }

    pub fn index_of(&self, path: &str) -> Option<usize> {
        self.files.iter().position(|file| file.path == path)
    }

    /// The files that Helm runs by themselves.
    pub fn rendered(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.files.len()).filter(|index| self.files[*index].is_rendered())
    }

    pub fn subchart_of(&self, file: usize) -> &Subchart {
        let has = |subchart: &&Subchart| {
            self.files[file].path.strip_prefix(&subchart.folder).is_some_and(|rest| rest.starts_with("templates/"))
        };
        self.subcharts.iter().find(has).unwrap_or(&self.subcharts[0])
    }

    /// The file's path in Helm's `# Source:` comments, which have each dependency's alias.
    pub fn rendered_path(&self, file: usize) -> String {
        let subchart = self.subchart_of(file);
        let folders = subchart.keys.0.iter().flat_map(|alias| ["charts/", alias, "/"]);
        folders.chain(self.files[file].path.strip_prefix(&subchart.folder)).collect()
    }

    /// The file that has this path in Helm's comments.
    pub fn rendered_as(&self, path: &str) -> Option<usize> {
        self.rendered_paths.get(path).copied()
    }

    pub fn definition(&self, name: &str) -> Option<Scope> {
        self.definitions.get(name).copied()
    }

    pub fn name_of(&self, scope: Scope) -> Option<&str> {
        self.files[scope.file].definitions().find(|(_, block)| Some(*block) == scope.definition).map(|(name, _)| name)
    }

    /// The definition or the template that a text in this file names, as in `print $.Template.BasePath "/secret.yaml"`.
    pub fn named_by(&self, file: usize, text: &str) -> Option<Scope> {
        self.definition(text).or_else(|| {
            let end = text.trim_start_matches("%s").trim_start_matches(['/', '.']).trim_start_matches("templates/");
            let is_file_name =
                [".yaml", ".yml", ".tpl", ".txt", ".json"].iter().any(|extension| end.ends_with(extension));
            let paths =
                is_file_name.then(|| [format!("{}templates/{end}", self.subchart_of(file).folder), end.into()])?;
            paths.iter().find_map(|path| self.index_of(path)).map(Scope::top)
        })
    }

    /// The file that a text in this template names, if some template passes that file to `tpl`.
    pub fn evaluated_by(&self, file: usize, text: &str) -> Option<&TemplateFile> {
        self.evaluated.get(&(self.subchart_of(file).folder.clone() + text))
    }

    pub fn actions(&self, scope: Scope) -> impl Iterator<Item = &Action> {
        self.files[scope.file].actions.iter().filter(move |action| action.definition == scope.definition)
    }

    /// Every part of every expression in the scope.
    pub fn parts(&self, scope: Scope) -> impl Iterator<Item = &Expression> {
        self.actions(scope).flat_map(Action::parts)
    }

    /// The place of a definition, or the whole file.
    pub fn span_of(&self, scope: Scope) -> Range<usize> {
        let file = &self.files[scope.file];
        scope.definition.map_or(0..file.text.len(), |block| file.span_of(&file.blocks[block]))
    }

    pub fn text_of(&self, scope: Scope) -> &str {
        self.files[scope.file].slice(&self.span_of(scope))
    }

    /// The definition with the same name in another version of the chart, or the file with the same path.
    pub fn counterpart(&self, scope: Scope, other: &Self) -> Option<Scope> {
        match self.name_of(scope) {
            Some(name) => other.definition(name),
            None => other.index_of(&self.files[scope.file].path).map(Scope::top),
        }
    }

    /// The file's own code, and all that it names directly or through other definitions.
    pub fn reachable_from(&self, file: usize) -> BTreeSet<Scope> {
        self.reachable_from_scope(Scope::top(file))
    }

    pub fn reachable_from_scope(&self, start: Scope) -> BTreeSet<Scope> {
        let mut found = BTreeSet::new();
        let mut due = vec![start];
        while let Some(scope) = due.pop() {
            if found.insert(scope) {
                due.extend(self.named.get(&scope).into_iter().flatten());
            }
        }
        found
    }

    /// Whether any expression that the file can reach passes the test.
    pub fn reaches(&self, file: usize, test: impl Fn(&Expression) -> bool) -> bool {
        self.reachable_from(file).into_iter().any(|scope| self.parts(scope).any(&test))
    }

    /// Whether two renderings of the file may differ.
    pub fn may_be_random(&self, file: usize) -> bool {
        let is_unsteady = |name: &str| {
            [&CERTIFICATE_FUNCTIONS[..], &RANDOM_FUNCTIONS, &UNSTEADY_FUNCTIONS].iter().any(|list| list.contains(&name))
        };
        self.reaches(file, |part| is_unsteady(part.call().0))
    }
}
