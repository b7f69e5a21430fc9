//! From flags and files to a [`Plan`]. Reads local files, and never the cluster.

mod destination;
mod file;
mod keys;
mod manifest;
mod matrix;
mod names;
mod options;
mod part;
mod parts;
mod pod;
mod quarantine;
mod run_wide;
mod selection;
mod suite;
mod template;
#[cfg(test)]
mod tests;
mod ties;
mod timings;
mod values;
mod yaml;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use testjobs_common::naming::RunId;

pub use self::destination::Destination;
use self::options::Options;
use self::part::PartRequest;
use self::parts::Parts;
pub use self::selection::EmptyPart;
use self::selection::MAX_TESTS;
use self::timings::Timings;
use crate::framework;
use crate::job::container;
use crate::model::{
    Batch, DriverPod, FrameworkConfig, History, Keep, NamespaceRules, Overrides, Pace, Part,
    PartId, Plan, Quarantine, Settings, Source, Test, Track,
};
use crate::source::{Folder, Snapshot};

/// A listing may have to compile the tests, however quick each of them is.
const MIN_LISTING_TIMEOUT: Duration = Duration::from_mins(10);

/// A listing's record is of use only to the client that made it.
const LISTING_TTL: Duration = Duration::from_mins(10);

/// How long the last round of a `--watch` that has gone away stays.
const ROUND_TTL: Duration = Duration::from_mins(30);

/// The options of `run`, `submit` and `discover`.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct InputArgs {
    /// A suite file, or - for standard input. It holds these options in camelCase, and flags
    /// override it. Given several times, the suites are the parts of one run
    #[arg(short, long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    filename: Vec<PathBuf>,

    #[command(flatten)]
    options: Options,
}

/// What to do when a run with the given id exists.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum IfExists {
    Fail,
    Resume,
    Replace,
}

/// Flags and suite file, merged and checked.
#[derive(Debug)]
pub struct Request {
    /// The user's, or generated from the image's name.
    pub run_id: RunId,
    pub if_exists: IfExists,
    pub results_dir: Option<PathBuf>,
    pub parallelism_stated: bool,
    /// For the user, once each.
    pub warnings: Vec<String>,
    /// What earlier runs say of the tests, once it has been read.
    pub history: Option<History>,
    /// `--source`, and what it held.
    pub source: Option<(Folder, Snapshot)>,
    pub watch: bool,
    pub driver: Option<DriverPod>,
    /// Without tests.
    base: Plan,
    parts: Vec<PartRequest>,
    timings: Timings,
}

impl InputArgs {
    /// Every error is bad input.
    pub fn resolve(self) -> Result<Request> {
        let drafts = parts::drafts(&self.filename, &self.options)?;
        let mut warnings = Vec::new();
        let shared = &drafts[0].options;
        let (run_id, results_dir) = (shared.run_id.clone(), shared.results_dir.clone());
        let (if_exists, parallelism_stated) = (shared.if_exists, shared.parallelism.is_some());
        let timings = read_timings(shared, &mut warnings)?;
        let driver = run_wide::driver(shared)?;
        let quarantine = shared.quarantine.as_deref().map(quarantine::read).transpose()?;
        let open = |path: &PathBuf| {
            Folder::open(path, shared.source_since.as_deref(), results_dir.as_deref())
        };
        let (folder, watch) =
            (shared.source.as_ref().map(open).transpose()?, shared.watch == Some(true));
        let Parts { requests, mut settings, labels } = parts::build(drafts, &mut warnings)?;
        let source = folder.map(|folder| folder.snapshot().map(|it| (folder, it))).transpose()?;
        settings.source = source.as_ref().map(|(_, snapshot)| snapshot.source.clone());
        settings.quarantine = quarantine.unwrap_or_default();
        let parts = requests.iter().map(|request| request.part.clone()).collect();
        let base = Plan { parts, labels, settings, tests: Vec::new() };
        driver.iter().try_for_each(|driver| run_wide::check_accounts(driver, &base.parts))?;

        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(Request {
            run_id: run_id.unwrap_or_else(|| generate_id(&base.parts[0].image)),
            if_exists: if_exists.unwrap_or(IfExists::Fail),
            results_dir,
            parallelism_stated,
            warnings,
            history: None,
            source,
            watch,
            driver,
            base,
            parts: requests,
            timings,
        })
    }
}

impl Request {
    /// A run whose "tests" are the commands that list the real ones, if any are needed.
    pub fn discovery(&self) -> Option<Arc<Plan>> {
        let base = &self.base.settings;
        let timeouts = self.base.parts.iter().filter_map(|part| part.pace.test_timeout);
        let settings = Settings {
            test_timeout: timeouts.fold(base.test_timeout.max(MIN_LISTING_TIMEOUT), Ord::max),
            workers: None,
            retries: 0,
            max_fail: None,
            quarantine: Quarantine::default(),
            history: None,
            batch: Batch::NONE,
            keep: Keep::None,
            linger: Duration::ZERO,
            ttl: base.ttl.min(LISTING_TTL),
            record_ttl: base.record_ttl.min(LISTING_TTL),
            ..base.clone()
        };
        let (mut parts, mut tests) = (Vec::new(), Vec::new());
        for PartRequest { part, discovery_template, selection, .. } in &self.parts {
            let commands = selection.listings(part);
            let several = commands.len() > 1;
            for (number, command) in (1..).zip(commands) {
                let title = selection::title(framework::without_launch(&command));
                let name = if several { format!("{number}: {title}") } else { title };
                let overrides =
                    Overrides { command: Some(command), verbatim: true, ..Overrides::default() };
                let test = Test::named(selection::full_name(part, name));
                tests.push(Test {
                    part: PartId(parts.len()),
                    overrides: Some(Box::new(overrides)),
                    ..test
                });
            }
            let mut template = discovery_template.clone();
            if let Some(bundle) =
                part.framework.as_ref().and_then(|it| it.bundle(settings.test_timeout))
            {
                container::mount(&mut template, &part.container, bundle);
            }
            let (command, pace) = (Vec::new(), Pace::default());
            parts.push(Part {
                command,
                framework: None,
                artifacts: None,
                pace,
                template,
                ..part.clone()
            });
        }
        let labels = self.base.labels.clone();
        (!tests.is_empty()).then(|| Arc::new(Plan { parts, labels, settings, tests }))
    }

    /// The plan without its tests, if its workers can list them: each is one process of the
    /// framework's, which collects them anyway.
    pub fn listed_by_workers(&self) -> Option<Arc<Plan>> {
        let [PartRequest { part, selection, .. }] = &self.parts[..] else { return None };
        let can = self.base.settings.workers.is_some()
            && part.framework.as_ref().is_some_and(FrameworkConfig::has_resident)
            && !selection.has_list_command()
            && !selection.listings(part).is_empty();
        can.then(|| self.without_tests())
    }

    /// Whether its pods hold a choice of ours that a namespace may refuse.
    pub fn can_be_fitted(&self) -> bool {
        self.driver.is_some() || self.parts.iter().any(PartRequest::can_be_fitted)
    }

    pub fn fit(&mut self, rules: &NamespaceRules) {
        for (request, part) in self.parts.iter_mut().zip(&mut self.base.parts) {
            request.fit(rules);
            part.clone_from(&request.part);
        }
        if let Some(driver) = &mut self.driver {
            driver.bounds.clone_from(&rules.bounds);
        }
    }

    pub fn without_tests(&self) -> Arc<Plan> {
        Arc::new(self.base.clone())
    }

    /// Makes it the request of a round of `--watch`.
    pub fn begin_round(&mut self, source: Source) {
        let settings = &mut self.base.settings;
        settings.source = Some(source);
        // Half-written code says nothing of how flaky a test is.
        settings.history.iter_mut().for_each(|history| history.read_only = true);
        settings.record_ttl = settings.record_ttl.min(ROUND_TTL);
    }

    pub fn history_name(&self) -> Option<&str> {
        Some(&self.base.settings.history.as_ref()?.name)
    }

    /// With what the timings and the history say of it.
    fn advised(&self, test: Test) -> Test {
        let history = self.history.as_ref();
        let track = history.and_then(|history| history.tests.get(&test.name));
        Test {
            expected_seconds: self
                .timings
                .get(&test.name)
                .copied()
                .or_else(|| track?.median_seconds()),
            past: history.map(|_| track.map(Track::past).unwrap_or_default()),
            urgency: history.map(|history| history.urgency(&test.name)).unwrap_or_default(),
            ..test
        }
    }

    pub fn has_list_command(&self) -> bool {
        self.parts.iter().any(|request| request.selection.has_list_command())
    }

    /// Whether the listings say how many tests they have in all, so that none can be lost unseen.
    pub fn lists_are_counted(&self) -> bool {
        let is_counted = |PartRequest { part, selection, .. }: &PartRequest| {
            part.framework.as_ref().is_some_and(FrameworkConfig::counts_its_list)
                || selection.listings(part).is_empty()
        };
        !self.has_list_command() && self.parts.iter().all(is_counted)
    }

    /// Whether the non-zero exit code of a listing of this part only means that it has no tests.
    pub fn means_no_tests(&self, part: Option<&str>, exit_code: i32) -> bool {
        self.parts.iter().filter(|it| it.part.name.as_deref() == part).any(|it| {
            !it.selection.has_list_command()
                && it.part.framework.as_ref().is_some_and(|it| it.means_no_tests(exit_code))
        })
    }

    /// The run, given the log of each test of [`Self::discovery`]. It may have no tests.
    pub fn plan(&self, mut listings: &[String]) -> Result<Arc<Plan>> {
        let mut tests: Vec<Test> = Vec::new();
        for (position, PartRequest { part, selection, .. }) in self.parts.iter().enumerate() {
            let own;
            (own, listings) = listings.split_at(selection.listings(part).len().min(listings.len()));
            let found = selection.tests(part, own).map_err(|error| match &part.name {
                Some(name) => error.context(format!("part {name}")),
                None => error,
            })?;
            let (earlier, total) = (tests.len(), tests.len() + found.len());
            ensure!(total <= MAX_TESTS, "{total} tests are over the limit of {MAX_TESTS} in a run");
            let place = |test: Test| Test {
                part: PartId(position),
                tie: test.tie.map(|tie| earlier + tie),
                ..self.advised(test)
            };
            let mut found: Vec<Test> = found.into_iter().map(place).collect();
            if tests.is_empty() { tests = found } else { tests.append(&mut found) }
        }
        Ok(Arc::new(Plan { tests, ..self.base.clone() }))
    }
}

fn read_timings(options: &Options, warnings: &mut Vec<String>) -> Result<Timings> {
    let Some(path) = &options.timings else { return Ok(Timings::new()) };
    Ok(timings::read(path)?.unwrap_or_else(|| {
        warnings.push(format!("--timings: there is no {}, so this run has none", path.display()));
        Timings::new()
    }))
}

/// `shop-7k2xq` for `registry.example/team/shop:42`.
fn generate_id(image: &str) -> RunId {
    let name = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
    RunId::generate(name.unwrap_or_default(), rand::random())
}
