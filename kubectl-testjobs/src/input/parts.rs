//! From flags and any number of suites to the parts of one run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::matrix::{Combination, MAX_PARTS};
use super::options::Options;
use super::part::{self, PartRequest};
use super::selection::{Chooser, Choosers};
use super::template::{Template, TemplateSource};
use super::values::Pair;
use super::{file, names, run_wide, selection, suite};
use crate::model::{Overrides, Pace, Settings};

/// One combination of one suite, with the flags laid over it.
pub struct Draft {
    name: String,
    pub options: Options,
    combination: Combination,
    /// The options of the suite's `tests:`, which hold even when flags choose the tests.
    own: HashMap<String, Overrides>,
    choosers: Choosers,
    /// The position of its suite.
    suite: usize,
}

/// The parts, and what they share.
pub struct Parts {
    pub requests: Vec<PartRequest>,
    pub settings: Settings,
    pub labels: BTreeMap<String, String>,
}

/// At least one. All have the same run-wide options.
pub fn drafts(files: &[PathBuf], flags: &Options) -> Result<Vec<Draft>> {
    let piped = |path: &&PathBuf| file::is_stdin(path);
    let one_pipe = |count: usize| {
        ensure!(count <= 1, "only one file can be read from standard input");
        Ok(())
    };
    one_pipe(files.iter().filter(piped).count())?;
    let read = |path: &PathBuf| Ok((Some(path.clone()), suite::read(path)?));
    let mut suites: Vec<_> = files.iter().map(read).collect::<Result<_>>()?;
    suites.extend(files.is_empty().then(|| (None, Options::default())));

    let merged = |(path, suite): &(Option<PathBuf>, Options)| {
        (path.as_deref().map(file::name).unwrap_or_default(), flags.clone().over(suite.clone()))
    };
    let mut merged: Vec<_> = suites.iter().map(merged).collect();
    run_wide::share(&mut merged)?;

    let mut drafts = Vec::new();
    for (position, ((path, suite), (label, options))) in suites.iter().zip(merged).enumerate() {
        let name = options.name.clone().unwrap_or_else(|| default_name(path.as_deref()));
        let matrix = options.matrix.clone().unwrap_or_default();
        let combinations = matrix.combinations().context(label)?;
        let choosers = Choosers::new(flags, combinations.len());
        for combination in combinations {
            ensure!(drafts.len() < MAX_PARTS, "a run is limited to {MAX_PARTS} parts");
            let (mut options, mut own) = (options.clone(), Options::default());
            own.tests.clone_from(&suite.tests);
            combination.apply(&mut options).and_then(|()| combination.apply(&mut own))?;
            let own = selection::own_options(own.tests.as_deref().unwrap_or_default());
            drafts.push(Draft {
                name: combination.name(&name),
                options,
                combination,
                own,
                choosers,
                suite: position,
            });
        }
    }
    let all = || drafts.iter().map(|draft| &draft.options);
    let templates = all().filter_map(|options| match &options.pod_template {
        Some(TemplateSource::File(path)) => Some(path),
        _ => None,
    });
    // These two are read once for all parts.
    let list = all().filter_map(|options| options.tests_from.as_ref()).find(piped);
    one_pipe(
        files
            .iter()
            .chain(templates)
            .chain(list)
            .chain(&drafts[0].options.timings)
            .chain(&drafts[0].options.quarantine)
            .filter(piped)
            .count(),
    )?;
    let mut seen = HashSet::new();
    for Draft { name, .. } in &drafts {
        ensure!(
            seen.insert(name),
            "two parts are called {name:?}: give each suite its own `name`, and each value once"
        );
        ensure!(!name.is_empty() && !name.contains('\0'), "{name:?} cannot be a part's name");
    }
    Ok(drafts)
}

fn default_name(path: Option<&Path>) -> String {
    let stem = path.filter(|path| !file::is_stdin(path)).and_then(Path::file_stem);
    stem.map_or("suite".into(), |stem| stem.to_string_lossy().into_owned())
}

pub fn build(mut drafts: Vec<Draft>, warnings: &mut Vec<String>) -> Result<Parts> {
    let several = drafts.len() > 1;
    let within = |name: &str, error: anyhow::Error| {
        if several { error.context(format!("part {name}")) } else { error }
    };
    let mut templates = Vec::new();
    for draft in &mut drafts {
        let template = part::check(&draft.options).and_then(|()| draft.template(warnings));
        templates.push(template.map_err(|error| within(&draft.name, error))?);
    }
    read_lists(&mut drafts)?;
    let mut settings =
        run_wide::settings(&drafts[0].options, templates.iter().filter_map(|it| it.ttl).max());
    if several {
        let are_one_group =
            |a: &Draft, b: &Draft| a.choosers.names == Chooser::Flag || a.suite == b.suite;
        drafts.chunk_by_mut(are_one_group).filter(|group| group.len() > 1).for_each(route_names);
        let Settings { test_timeout, retries, batch, .. } = Settings::default();
        settings = Settings { test_timeout, retries, batch, ..settings };
    }
    let all_labels: Vec<_> = drafts.iter().map(|draft| Pair::map(&draft.options.label)).collect();
    let mut labels = all_labels[0].clone();
    labels.retain(|key, value| all_labels.iter().all(|other| other.get(key) == Some(value)));

    let mut requests = Vec::new();
    for ((draft, mut template), own_labels) in drafts.into_iter().zip(templates).zip(all_labels) {
        for (key, value) in own_labels.into_iter().filter(|(key, _)| !labels.contains_key(key)) {
            template.pod["metadata"]["labels"][&key] = json!(value);
            template.job.labels.insert(key, value);
        }
        let Draft { name, options, own, choosers, .. } = draft;
        let pace = if several { run_wide::pace(&options) } else { Pace::default() };
        let request = PartRequest::new(options, own, choosers, template, &mut settings, warnings);
        let mut request = request.map_err(|error| within(&name, error))?;
        (request.part.name, request.part.pace) = (several.then_some(name), pace);
        requests.push(request);
    }
    Ok(Parts { requests, settings, labels })
}

impl Draft {
    fn template(&mut self, warnings: &mut Vec<String>) -> Result<Template> {
        let fill = |manifest: &mut _| self.combination.fill_json(manifest);
        let template = self.options.pod_template.take().map(|source| source.load(fill, warnings));
        Ok(template.transpose()?.unwrap_or_default())
    }
}

/// Turns each `--tests-from` into names. A file is read once, since it may be a pipe.
fn read_lists(drafts: &mut [Draft]) -> Result<()> {
    let mut lists: HashMap<PathBuf, Vec<String>> = HashMap::new();
    for Draft { options, .. } in drafts {
        let Some(path) = options.tests_from.take() else { continue };
        if !lists.contains_key(&path) {
            lists.insert(
                path.clone(),
                names::from_lines(&file::name(&path), &file::read(&path)?, None)?,
            );
        }
        options.test.extend_from_slice(&lists[&path]);
        // An empty list is a source of tests too.
        options.tests.get_or_insert_default();
    }
    Ok(())
}

/// A name as `discover` prints it chooses a test of one of these parts. Any other is for each.
fn route_names(drafts: &mut [Draft]) {
    let prefixes: Vec<String> = drafts.iter().map(|draft| format!("{}::", draft.name)).collect();
    for (Draft { options, .. }, own) in drafts.iter_mut().zip(&prefixes) {
        if !options.test.is_empty() {
            options.tests.get_or_insert_default();
        }
        let routed = |name: String| match name.strip_prefix(own) {
            Some(rest) => Some(rest.to_owned()),
            None => (!prefixes.iter().any(|other| name.starts_with(other))).then_some(name),
        };
        options.test = std::mem::take(&mut options.test).into_iter().filter_map(routed).collect();
    }
}
