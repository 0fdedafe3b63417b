//! Runs `helm template`, which contacts no cluster.

use std::{
    collections::HashSet,
    env,
    io::Write,
    num::NonZero,
    path::Path,
    process::{Command, Stdio},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use serde_json::Value;

use super::variant::Variant;
use crate::{
    failure::{Failure, Result},
    input::{FileOrigin, split_documents},
    input::{ParseCache, Source},
    k8s::Namespace,
    report::log::clipped,
    workstation::chart::rendered::Chart,
};

/// Some builds of Helm assume a version of Kubernetes that most charts refuse.
const KUBERNETES_VERSION: &str = "1.34.0";
const MOST_THREADS: usize = 8;
/// Helm lives for a fraction of a second, so rarer garbage collections save a sixth of its time for some 30 MB.
const GARBAGE_PERCENT: &str = "800";
const LARGE_PIECE: usize = 10_000;

/// Helm's output, in pieces that start at each `---`. Renderings share the pieces that they have in common.
#[derive(Clone)]
pub struct ChartRendering {
    pieces: Vec<Arc<str>>,
    namespace: Namespace,
    parsed: Arc<ParseCache>,
}

/// The reason for which Helm does not render a chart with certain values.
#[derive(derive_more::Display)]
pub struct HelmError(String);

impl ChartRendering {
    pub fn pieces(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().map(|piece| &**piece)
    }

    /// Keeps the piece's own separators, which differ for the first and the last piece.
    pub fn replace_piece(&mut self, index: usize, content: &str) {
        if let Some(own) = self.pieces.get_mut(index) {
            *own = own.replacen(trimmed(own), content, 1).into();
        }
    }

    /// Leaves out each large CRD template that `other` has too. Such a CRD is known to be the same, and is slow to parse.
    pub fn without_crds_of(&self, other: &Self) -> Self {
        let is_shared_crd = |piece: &Arc<str>| {
            piece.len() > LARGE_PIECE
                && is_from_template(piece)
                && piece.contains("\nkind: CustomResourceDefinition")
                && other.pieces.iter().any(|own| Arc::ptr_eq(own, piece))
        };
        let pieces = self.pieces.iter().filter(|piece| !is_shared_crd(piece)).cloned().collect();
        Self { pieces, ..self.clone() }
    }

    pub fn chart(&self) -> Result<Chart> {
        let source = Source::read("Helm's output", self.pieces.concat().as_bytes())?;
        Chart::parse(&source, self.namespace.clone(), Some(&self.parsed))
    }
}

/// A piece without the separators around it.
pub fn trimmed(piece: &str) -> &str {
    piece.trim_matches(['-', '\n'])
}

/// The path in a piece's `# Source:` comment, relative to the chart's folder.
pub fn source_of(piece: &str) -> Option<&str> {
    let heading = trimmed(piece).lines().next()?;
    Some(heading.strip_prefix("# Source: ")?.split_once('/')?.1)
}

pub fn is_from_template(piece: &str) -> bool {
    source_of(piece).is_some_and(|path| matches!(FileOrigin::of(path), FileOrigin::Template(_)))
}

#[derive(Default)]
pub struct Renderer {
    pieces: Mutex<HashSet<Arc<str>>>,
    parsed: Arc<ParseCache>,
}

impl Renderer {
    /// The outer error means that Helm cannot be run at all.
    pub fn render(&self, chart: &Path, variant: &Variant, values: &Value) -> Result<Result<ChartRendering, HelmError>> {
        self.render_with(chart, variant, values, &[])
    }

    pub fn render_with(
        &self,
        chart: &Path,
        variant: &Variant,
        values: &Value,
        flags: &[&str],
    ) -> Result<Result<ChartRendering, HelmError>> {
        let mut helm = Command::new(env::var_os("HELM_BIN").unwrap_or("helm".into()));
        helm.args(["template", &variant.release]).arg(chart).args(flags);
        helm.args(["--namespace", &variant.namespace, "--kube-version", KUBERNETES_VERSION]);
        helm.args(variant.is_upgrade.then_some("--is-upgrade"));
        helm.args(variant.has_crd_folders.then_some("--include-crds"));
        if let Some(file) = &variant.file {
            helm.arg("--values").arg(file);
        }
        helm.args(["--values", "-"]).env_remove("HELM_DEBUG");
        helm.env("GOGC", GARBAGE_PERCENT);
        let output =
            helm.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().and_then(|mut child| {
                // Helm may fail before it reads its input, and then says why.
                let _ = child.stdin.take().map(|mut input| input.write_all(values.to_string().as_bytes()));
                child.wait_with_output()
            });
        let remedy = "install Helm 3 or 4, or name the program in HELM_BIN";
        let output = output.map_err(|error| Failure::usage("helm", format!("it cannot be run: {error}"), remedy))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let error = said.split_once("Error: ").map_or(&*said, |(_, error)| error);
            let words: Vec<_> = error.split("Use --debug").take(1).flat_map(str::split_whitespace).collect();
            return Ok(Err(HelmError(clipped(&words.join(" ")))));
        }
        let mut known = self.pieces.lock().unwrap_or_else(PoisonError::into_inner);
        let mut share = |piece: &str| {
            let shared = known.get(piece).cloned().unwrap_or_else(|| piece.into());
            known.insert(shared.clone());
            shared
        };
        let pieces = split_documents(&String::from_utf8_lossy(&output.stdout)).map(|(_, piece)| share(piece)).collect();
        Ok(Ok(ChartRendering { pieces, namespace: variant.namespace.clone(), parsed: self.parsed.clone() }))
    }
}

/// Does the work for each item, on every core. No further item is begun once a result `is_final`.
pub fn in_parallel<T: Sync, R: Send>(
    activity: &str,
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
    is_final: impl Fn(&R) -> bool + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::new());
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return };
            if index.is_multiple_of(25) {
                tracing::info!("{activity}: {} of {}", index + 1, items.len());
            }
            // Loading a plan logs its warnings, which would be repeated for each rendering.
            let result = tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || work(item));
            if result.as_ref().map_or(true, &is_final) {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS) {
            // If no thread can be started, this one does all the work.
            let _ = thread::Builder::new().stack_size(crate::PARSER_STACK).spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
