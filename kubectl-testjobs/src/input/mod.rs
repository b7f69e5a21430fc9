//! Turns flags and suite files into a [`Plan`]. This module reads local files, and never the
//! cluster.

mod added_flags;
mod budget;
mod default_suite;
mod destination;
mod file;
mod filters;
mod keys;
mod local_path;
mod manifest;
mod matrix;
mod names;
mod options;
mod part;
mod parts;
mod paths;
mod pod;
mod quarantine;
mod run_wide;
mod selection;
mod suite;
mod template;
mod test_path;
#[cfg(test)]
mod tests;

mod timings;
mod units;
mod values;
mod yaml;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use testjobs_common::naming::RunId;

pub use self::added_flags::add_flags;
use self::budget::Budget;
pub use self::default_suite::DEFAULT_SUITE;
pub use self::destination::Destination;
use self::options::Options;
use self::part::PartRequest;
use self::parts::Parts;
pub use self::selection::EmptyPart;
use self::selection::Selected;
use self::timings::Timings;
use crate::framework;
use crate::job::container;
use crate::model::{
    Batch, DriverPod, FrameworkConfig, History, Keep, NamespaceRules, Overrides, Part, PartId,
    PartOverrides, Plan, Quarantine, Settings, Source, Test, Track,
};
use crate::source::{Folder, Snapshot};

/// The least timeout for listing tests. A listing may have to compile the tests, however quick each
/// test is.
const MIN_LISTING_TIMEOUT: Duration = Duration::from_mins(10);

/// The longest TTL of a listing's record, which only the client that created it needs.
const LISTING_TTL: Duration = Duration::from_mins(10);

/// How long the last round's record stays after a `--watch` client has gone away.
const ROUND_TTL: Duration = Duration::from_mins(30);

/// The options of `run`, `submit` and `discover`.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct InputArgs {
    /// Run only these tests, given as the framework takes them: a file, a folder, a package or a
    /// pattern. They replace the suite's own paths
    #[arg(value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<String>,

    /// A suite file, or - for standard input. Its keys are these options in camelCase, and flags
    /// override them. Repeat the flag to combine several suites in one run [default: testjobs.yaml,
    /// if no image is given]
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

/// The values of `--source` and `--source-since`.
#[derive(Debug)]
pub struct SourceOptions {
    pub folder: PathBuf,
    pub since: Option<String>,
}

/// How workers list the tests that they are about to run.
#[derive(Clone, Debug)]
pub enum WorkerListing {
    /// Each worker is one long-lived process of the framework, which collects the tests anyway.
    Resident,
    /// Each worker runs this command first. A Job for the listing would repeat the set-up.
    Command(Vec<String>),
}

impl WorkerListing {
    /// Makes the worker in `job` list the tests.
    pub fn add_to(&self, job: &mut serde_json::Value, part: &Part) {
        if let Self::Command(command) = self {
            crate::job::list_first(job, part, command);
        }
    }
}

/// The run that the user asks for: the flags and suite files, merged and checked.
#[derive(Debug)]
pub struct Request {
    /// The value of `--run-id`, or an id generated from the image's name.
    pub run_id: RunId,
    pub if_exists: IfExists,
    pub results_dir: Option<PathBuf>,
    pub parallelism_stated: bool,
    /// Warnings to show to the user, without duplicates.
    pub warnings: Vec<String>,
    /// The tests' results in earlier runs. `None` until the caller has read `--history`.
    pub history: Option<History>,
    /// The folder of `--source`, and a snapshot of its files.
    pub source: Option<(Folder, Snapshot)>,
    pub source_options: Option<SourceOptions>,
    pub watch: bool,
    pub driver: Option<DriverPod>,
    /// The plan, without its tests.
    base: Plan,
    parts: Vec<PartRequest>,
    timings: Timings,
}

impl InputArgs {
    /// Reads the files that the flags name, and checks the result. Every error means bad input.
    pub fn resolve(mut self) -> Result<Request> {
        if self.filename.is_empty() {
            self.filename.extend(default_suite::find(Path::new(""), &mut self.options)?);
        }
        let request = self.request();
        if self.filename.is_empty() {
            request.map_err(default_suite::suggest_init)
        } else {
            request
        }
    }

    fn request(&self) -> Result<Request> {
        let budget = Budget::for_parts();
        let mut drafts = parts::drafts(&self.filename, &self.options, &budget)?;
        paths::choose(&mut drafts, &self.paths, &self.options, Path::new("."))?;
        let mut warnings = Vec::new();
        let shared = &drafts[0].options;
        let (run_id, results_dir) = (shared.run_id.clone(), shared.results_dir.clone());
        let (if_exists, parallelism_stated) = (shared.if_exists, shared.parallelism.is_some());
        let timings = shared.timings.as_ref().map(|path| timings::read(path, &mut warnings));
        let timings = timings.transpose()?.unwrap_or_default();
        let driver = run_wide::driver(shared)?;
        let quarantine = shared.quarantine.as_deref().map(quarantine::read).transpose()?;
        let since = shared.source_since.clone();
        let source_options = shared.source.clone().map(|folder| SourceOptions { folder, since });
        let open = |path: &PathBuf| {
            Folder::open(path, shared.source_since.as_deref(), results_dir.as_deref())
        };
        let (mut folder, watch) =
            (shared.source.as_ref().map(open).transpose()?, shared.watch == Some(true));
        let Parts { requests, mut settings, labels } =
            parts::build(drafts, &budget, &mut warnings)?;
        if let Some(folder) = &mut folder {
            let setups = requests.iter().filter_map(|it| it.part.setup.as_ref());
            setups.for_each(|setup| folder.note_setup(&setup.command));
        }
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
            source_options,
            watch,
            driver,
            base,
            parts: requests,
            timings,
        })
    }
}

impl Request {
    /// A plan whose "tests" are the commands that list the real tests, or `None` if no listing is
    /// needed.
    pub fn discovery(&self) -> Option<Arc<Plan>> {
        let base = &self.base.settings;
        let timeouts = self.base.parts.iter().filter_map(|part| part.overrides.test_timeout);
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
                let test = Test::named(filters::full_name(part, name));
                tests.push(Test {
                    part: PartId(parts.len()),
                    overrides: Some(Box::new(overrides)),
                    ..test
                });
            }
            let mut template = discovery_template.clone();
            if let Some(bundle) = part
                .framework
                .as_ref()
                .and_then(|it| it.bundle(&part.command, settings.test_timeout))
            {
                container::mount(&mut template, &part.container, bundle);
            }
            let (command, overrides) = (Vec::new(), PartOverrides::default());
            parts.push(Part {
                command,
                framework: None,
                artifacts: None,
                overrides,
                template,
                ..part.clone()
            });
        }
        let labels = self.base.labels.clone();
        (!tests.is_empty()).then(|| Arc::new(Plan { parts, labels, settings, tests }))
    }

    /// How the run's workers list the tests, if they can.
    pub fn listing_on_workers(&self) -> Option<WorkerListing> {
        let [PartRequest { part, selection, .. }] = &self.parts[..] else { return None };
        let mut commands = selection.listings(part);
        self.base.settings.workers.filter(|_| !commands.is_empty())?;
        if part.framework.as_ref().is_some_and(FrameworkConfig::has_resident) {
            return (!selection.has_list_command()).then_some(WorkerListing::Resident);
        }
        // A Job's listing is surer to arrive whole, so workers list only where one more start is dear.
        let starts_slowly = part.framework.as_ref().is_some_and(FrameworkConfig::starts_slowly);
        ((part.setup.is_some() || starts_slowly) && commands.len() == 1)
            .then(|| WorkerListing::Command(commands.remove(0)))
    }

    /// Whether the pods have a user id or resources that the plugin chose, and that the namespace's
    /// rules may refuse.
    pub fn can_be_fitted(&self) -> bool {
        self.driver.is_some() || self.parts.iter().any(PartRequest::can_be_fitted)
    }

    /// Adapts the plugin's own choices in the pods to the namespace's rules.
    pub fn fit(&mut self, rules: &NamespaceRules) {
        for (request, part) in self.parts.iter_mut().zip(&mut self.base.parts) {
            request.fit(rules);
            part.clone_from(&request.part);
        }
        if let Some(driver) = &mut self.driver {
            driver.bounds.clone_from(&rules.bounds);
        }
    }

    /// States the working directory of the part at this position.
    pub fn set_workdir(&mut self, position: usize, workdir: &str) {
        let PartRequest { part, discovery_template, .. } = &mut self.parts[position];
        for pod in [&mut part.template, discovery_template] {
            container::named(&mut pod["spec"]["containers"], &part.container)["workingDir"] =
                workdir.into();
        }
        self.base.parts[position].clone_from(part);
    }

    /// The plan without tests, from which every plan of this request is derived.
    pub fn base_mut(&mut self) -> &mut Plan {
        &mut self.base
    }

    pub fn without_tests(&self) -> Arc<Plan> {
        Arc::new(self.base.clone())
    }

    /// Prepares the request for a round of `--watch` with the given source.
    pub fn begin_round(&mut self, source: Source) {
        let settings = &mut self.base.settings;
        settings.source = Some(source);
        // Failures of half-written code say nothing about how flaky a test is.
        settings.history.iter_mut().for_each(|history| history.read_only = true);
        settings.record_ttl = settings.record_ttl.min(ROUND_TTL);
    }

    pub fn history_name(&self) -> Option<&str> {
        Some(&self.base.settings.history.as_ref()?.name)
    }

    /// Adds the test's expected duration, past results and urgency from `--timings` and
    /// `--history`.
    fn with_past_results(&self, test: Test) -> Test {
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

    /// Whether every listing states its total number of tests, so that a truncated list would be
    /// noticed.
    pub fn lists_are_counted(&self) -> bool {
        let is_counted = |PartRequest { part, selection, .. }: &PartRequest| {
            part.framework.as_ref().is_some_and(FrameworkConfig::counts_its_list)
                || selection.listings(part).is_empty()
        };
        !self.has_list_command() && self.parts.iter().all(is_counted)
    }

    /// Whether this non-zero exit code of the part's listing only means that the part has no tests.
    pub fn means_no_tests(&self, part: Option<&str>, exit_code: i32) -> bool {
        self.parts.iter().filter(|it| it.part.name.as_deref() == part).any(|it| {
            !it.selection.has_list_command()
                && it.part.framework.as_ref().is_some_and(|it| it.means_no_tests(exit_code))
        })
    }

    /// Whether a listing of the part has failed for a test file that does not load.
    pub fn has_unloadable(&self, part: Option<&str>, log: &str) -> bool {
        let parts = self.parts.iter().filter(|it| it.part.name.as_deref() == part);
        parts
            .filter_map(|it| it.part.framework.as_ref())
            .any(|it| !it.unloadable(&[log]).is_empty())
    }

    /// Builds the run's plan from the log of each listing in [`Self::discovery`]. The plan may have
    /// no tests.
    pub fn plan(&self, mut listings: &[String]) -> Result<Arc<Plan>> {
        let (mut tests, budget) = (Vec::<Test>::new(), Budget::for_tests());
        let mut plan = self.base.clone();
        for (position, PartRequest { part, selection, .. }) in self.parts.iter().enumerate() {
            let own;
            (own, listings) = listings.split_at(selection.listings(part).len().min(listings.len()));
            let earlier = tests.len();
            let Selected { tests: found, is_whole } =
                selection.tests(part, own, earlier, &budget).map_err(|error| match &part.name {
                    Some(name) => error.context(format!("part {name}")),
                    None => error,
                })?;
            if let Some(framework) = &mut plan.parts[position].framework {
                framework.keeps_order |= framework.is_ordered(own);
                framework.whole_suite = is_whole;
            }
            let place = |test: Test| Test {
                part: PartId(position),
                unit: test.unit.map(|unit| earlier + unit),
                ..self.with_past_results(test)
            };
            let mut found: Vec<Test> = found.into_iter().map(place).collect();
            if tests.is_empty() { tests = found } else { tests.append(&mut found) }
        }
        Ok(Arc::new(Plan { tests, ..plan }))
    }
}

/// Generates a run id such as `shop-7k2xq` for the image `registry.example/team/shop:42`.
fn generate_id(image: &str) -> RunId {
    let name = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
    RunId::generate(name.unwrap_or_default(), rand::random())
}
