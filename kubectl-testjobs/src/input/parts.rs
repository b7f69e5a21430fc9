//! Turns the flags and any number of suites into the parts of one run.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::budget::Budget;
use super::filters::Filters;
use super::keys::TestEntry;
use super::matrix::{Combination, MAX_PARTS};
use super::options::Options;
use super::part::{self, PartRequest};
use super::template::{Template, TemplateSource};
use super::values::Pair;
use super::{file, names, run_wide, selection, suite};
use crate::model::{EnvPacker, Overrides, PartOverrides, Settings};

/// The options of one part: one matrix combination of one suite, overlaid with the flags.
pub struct Draft {
    pub name: String,
    pub options: Options,
    combination: Combination,
    /// The overrides of the suite's `tests:` entries, which apply even when flags choose the tests.
    own: BTreeMap<String, Overrides>,
    pub filters: Filters,
    /// The position of the part's suite among the `-f` flags.
    suite: usize,
}

/// The parts of a run, and the settings and labels that they share.
pub struct Parts {
    pub requests: Vec<PartRequest>,
    pub settings: Settings,
    pub labels: BTreeMap<String, String>,
}

/// Returns at least one draft. All drafts have the same run-wide options.
pub fn drafts(files: &[PathBuf], flags: &Options, budget: &Budget) -> Result<Vec<Draft>> {
    let piped = |path: &&PathBuf| file::is_stdin(path);
    let one_pipe = |count: usize| {
        ensure!(
            count <= 1,
            "only one file can be read from standard input: give the others as paths"
        );
        Ok(())
    };
    one_pipe(files.iter().filter(piped).count())?;
    let read = |path: &PathBuf| Ok((Some(path.clone()), suite::read(path)?));
    let mut suites: Vec<_> = files.iter().map(read).collect::<Result<_>>()?;
    suites.extend(files.is_empty().then(|| (None, Options::default())));

    let merged = |(path, suite): &(Option<PathBuf>, Options)| {
        (
            path.as_deref().map(file::name).unwrap_or_default(),
            flags.clone().overlay_on(suite.clone()),
        )
    };
    let mut merged: Vec<_> = suites.iter().map(merged).collect();
    run_wide::share(&mut merged)?;

    let mut drafts = Vec::new();
    for (position, ((path, suite), (label, mut options))) in suites.iter().zip(merged).enumerate() {
        let name = options.name.clone().unwrap_or_else(|| default_name(path.as_deref()));
        let matrix = options.matrix.take().unwrap_or_default();
        let combinations = matrix.combinations(budget).context(label)?;
        let filters = Filters::take(&mut options, flags, combinations.len());
        // An inline template is counted here, before it is copied for each part. Loading the
        // template counts its strings too, but only after all the copies exist.
        if let Some(TemplateSource::Inline(manifest)) = &options.pod_template {
            budget.spend(combinations.len(), manifest.0.to_string().len())?;
        }
        budget.spend(combinations.len(), name.len())?;
        let has_options = |entry: &&TestEntry| entry.overrides() != Overrides::default();
        let with_options: Vec<_> =
            suite.tests.iter().flatten().filter(has_options).cloned().collect();
        for combination in combinations {
            ensure!(
                drafts.len() < MAX_PARTS,
                "a run is limited to {MAX_PARTS} parts: split the suites into several runs"
            );
            let (mut options, mut own) = (options.clone(), Options::default());
            own.tests = Some(with_options.clone());
            combination.apply(&mut options, budget)?;
            combination.apply(&mut own, budget)?;
            let own = selection::own_options(own.tests.as_deref().unwrap_or_default());
            drafts.push(Draft {
                name: combination.name(&name),
                options,
                combination,
                own,
                filters: filters.clone(),
                suite: position,
            });
        }
    }
    let all = || drafts.iter().map(|draft| &draft.options);
    let templates = all().filter_map(|options| match &options.pod_template {
        Some(TemplateSource::File(path) | TemplateSource::Read(path, _)) => Some(path),
        _ => None,
    });
    // All parts share one read of the list of tests, and of the timings and quarantine files.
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
            "two parts are called {name:?}: give each suite its own `name`, and list each matrix value once"
        );
        ensure!(
            !name.is_empty() && !name.contains('\0'),
            "{name:?} cannot be a part's name: give the suite another `name`"
        );
    }
    Ok(drafts)
}

fn default_name(path: Option<&Path>) -> String {
    let stem = path.filter(|path| !file::is_stdin(path)).and_then(Path::file_stem);
    stem.map_or("suite".into(), |stem| stem.to_string_lossy().into_owned())
}

pub fn build(mut drafts: Vec<Draft>, budget: &Budget, warnings: &mut Vec<String>) -> Result<Parts> {
    let several = drafts.len() > 1;
    let within = |name: &str, error: anyhow::Error| {
        if several { error.context(format!("part {name}")) } else { error }
    };
    let mut templates = Vec::new();
    for draft in &mut drafts {
        let template = part::check(&draft.options).and_then(|()| draft.template(budget, warnings));
        templates.push(template.map_err(|error| within(&draft.name, error))?);
    }
    let share_names = |a: &Draft, b: &Draft| a.filters.flags_name_tests || a.suite == b.suite;
    let mut lists = HashMap::new();
    for group in drafts.chunk_by_mut(share_names) {
        distribute_names(group, &mut lists, budget)?;
    }
    let mut settings =
        run_wide::settings(&drafts[0].options, templates.iter().filter_map(|it| it.ttl).max());
    if several {
        let Settings { test_timeout, retries, batch, .. } = Settings::default();
        settings = Settings { test_timeout, retries, batch, ..settings };
    }
    let all_labels: Vec<_> = drafts.iter().map(|draft| Pair::map(&draft.options.label)).collect();
    let mut labels = all_labels[0].clone();
    labels.retain(|key, value| all_labels.iter().all(|other| other.get(key) == Some(value)));

    let (mut requests, mut packer) = (Vec::new(), EnvPacker::default());
    for ((draft, mut template), own_labels) in drafts.into_iter().zip(templates).zip(all_labels) {
        for (key, value) in own_labels.into_iter().filter(|(key, _)| !labels.contains_key(key)) {
            template.pod["metadata"]["labels"][&key] = json!(value);
            template.job.labels.insert(key, value);
        }
        let Draft { name, options, own, filters, .. } = draft;
        let overrides =
            if several { run_wide::overrides(&options) } else { PartOverrides::default() };
        let request = PartRequest::new(options, own, filters, template, &mut settings, warnings);
        let mut request = request.map_err(|error| within(&name, error))?;
        (request.part.name, request.part.overrides) = (several.then_some(name), overrides);
        request.pack_env(&mut packer)?;
        requests.push(request);
    }
    settings.env_secrets = packer.finish();
    Ok(Parts { requests, settings, labels })
}

impl Draft {
    fn template(&mut self, budget: &Budget, warnings: &mut Vec<String>) -> Result<Template> {
        let fill = |manifest: &mut _| self.combination.fill_json(manifest, budget);
        let template = self.options.pod_template.take().map(|source| source.load(fill, warnings));
        budget.check()?;
        Ok(template.transpose()?.unwrap_or_default())
    }
}

/// Reads `--tests-from`, and leaves each part only the names that are meant for that part. `lists`
/// caches the files by path, since a file may be a pipe that can be read only once.
fn distribute_names(
    drafts: &mut [Draft],
    lists: &mut HashMap<PathBuf, Vec<String>>,
    budget: &Budget,
) -> Result<()> {
    let parts = drafts.iter().filter(|_| drafts.len() > 1);
    let parts: HashSet<String> = parts.map(|draft| draft.name.clone()).collect();
    let bytes = |name: &str| size_of::<String>() + name.len();
    let is_for_all = |name: &str| !names_a_part(name, &parts);
    // For each file, the size of the names that every part gets. All copies are counted before any
    // copy is made.
    let mut shared: HashMap<&Path, usize> = HashMap::new();
    for path in drafts.iter().filter_map(|draft| draft.options.tests_from.as_deref()) {
        if !lists.contains_key(path) {
            let names = names::from_lines(&file::name(path), &file::read(path)?, None)?;
            budget.spend(1, names.iter().map(|name| bytes(name)).sum())?;
            lists.insert(path.to_owned(), names);
        }
        let for_all = || lists[path].iter().filter(|it| is_for_all(it)).map(|it| bytes(it)).sum();
        budget.spend(1, *shared.entry(path).or_insert_with(for_all))?;
    }
    for Draft { name: part, options, .. } in drafts {
        let listed = options.tests_from.take().map(|path| &lists[&path]);
        if listed.is_some() || !options.test.is_empty() {
            // An empty list means zero tests, not that the tests should be found another way.
            options.tests.get_or_insert_default();
        }
        let own = |name: &String| {
            let rest = name.strip_prefix(&**part).and_then(|rest| rest.strip_prefix("::"));
            let rest = rest.filter(|_| !parts.is_empty());
            rest.or_else(|| is_for_all(name).then_some(name)).map(str::to_owned)
        };
        options.test =
            options.test.iter().chain(listed.into_iter().flatten()).filter_map(own).collect();
    }
    Ok(())
}

/// Whether `name` starts with a part's name and `::`, as `discover` prints names. Such a name
/// selects a test of that part only. Any other name applies to every part.
fn names_a_part(name: &str, parts: &HashSet<String>) -> bool {
    let mut colons = memchr::memchr_iter(b':', name.as_bytes());
    !parts.is_empty()
        && colons.any(|at| name[at..].starts_with("::") && parts.contains(&name[..at]))
}
