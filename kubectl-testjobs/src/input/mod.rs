//! From flags and files to a [`Plan`]. Reads local files, and never the cluster.

mod destination;
mod file;
mod keys;
mod manifest;
mod names;
mod options;
mod pod;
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

use anyhow::{Error, Result, ensure};
use serde_json::Value;
use testjobs_common::naming::RunId;

pub use self::destination::Destination;
use self::options::Options;
use self::selection::Selection;
use self::template::{Template, TemplateSource};
use self::timings::Timings;
use self::values::Pair;
use crate::framework;
use crate::job::container;
use crate::model::{Batch, FrameworkConfig, Keep, Overrides, Part, Plan, Settings, Test};

/// A listing may have to compile the tests, however quick each of them is.
const MIN_LISTING_TIMEOUT: Duration = Duration::from_mins(10);

/// A listing's record is of use only to the client that made it.
const LISTING_TTL: Duration = Duration::from_mins(10);

/// The options of `run`, `submit` and `discover`.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct InputArgs {
    /// A suite file, or - for standard input. It holds these options in camelCase, and flags
    /// override it
    #[arg(short, long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    filename: Option<PathBuf>,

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
    /// Without tests.
    base: Plan,
    /// The pod that lists the tests, which saves no artifacts.
    discovery_template: Value,
    selection: Selection,
}

impl InputArgs {
    /// Every error is bad input.
    pub fn resolve(self) -> Result<Request> {
        let suite = self.filename.as_deref().map(suite::read).transpose()?.unwrap_or_default();
        let own = selection::own_options(suite.tests.as_deref().unwrap_or_default());
        let mut options = self.options.over(suite);
        check(&options, self.filename.as_ref())?;

        let mut warnings = Vec::new();
        let template = options.pod_template.take().map(|source| source.load(&mut warnings));
        let mut base = base(&options, template.transpose()?.unwrap_or_default(), &mut warnings)?;
        let part = &mut base.parts[0];
        let mut discovery_template = part.template.clone();
        pod::drop_artifacts(&mut discovery_template);
        if part.artifacts.is_some() {
            pod::add_artifacts(part, options.artifacts_image.as_deref());
        } else {
            part.template.clone_from(&discovery_template);
        }
        let timings = read_timings(&options, &mut warnings)?;

        let mut seen = HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(Request {
            run_id: options.run_id.take().unwrap_or_else(|| generate_id(&base.parts[0].image)),
            if_exists: options.if_exists.unwrap_or(IfExists::Fail),
            results_dir: options.results_dir.take(),
            parallelism_stated: options.parallelism.is_some(),
            warnings,
            selection: Selection::new(options, &base.parts[0], own, timings)?,
            base,
            discovery_template,
        })
    }
}

impl Request {
    /// A run whose "tests" are the commands that list the real ones, if any are needed.
    pub fn discovery(&self) -> Option<Arc<Plan>> {
        let commands = self.selection.listings(self.part());
        let several = commands.len() > 1;
        let test = |(index, command): (usize, Vec<String>)| {
            let title = selection::title(framework::without_launch(&command));
            let name = if several { format!("{}: {title}", index + 1) } else { title };
            let overrides =
                Overrides { command: Some(command), verbatim: true, ..Overrides::default() };
            Test { overrides: Some(Box::new(overrides)), ..Test::named(name) }
        };
        let (plan, mut template) = (self.base.clone(), self.discovery_template.clone());
        let part = self.part();
        let settings = Settings {
            test_timeout: plan.settings.test_timeout.max(MIN_LISTING_TIMEOUT),
            retries: 0,
            max_fail: None,
            batch: Batch::NONE,
            keep: Keep::None,
            linger: Duration::ZERO,
            ttl: plan.settings.ttl.min(LISTING_TTL),
            record_ttl: plan.settings.record_ttl.min(LISTING_TTL),
            ..plan.settings.clone()
        };
        if let Some(bundle) = part.framework.as_ref().and_then(|f| f.bundle(settings.test_timeout))
        {
            container::mount(&mut template, &part.container, bundle);
        }
        let tests: Vec<Test> = commands.into_iter().enumerate().map(test).collect();
        let part = Part {
            command: Vec::new(),
            framework: None,
            artifacts: None,
            template,
            ..part.clone()
        };
        (!tests.is_empty()).then(|| Arc::new(Plan { parts: vec![part], settings, tests, ..plan }))
    }

    fn part(&self) -> &Part {
        &self.base.parts[0]
    }

    pub fn has_list_command(&self) -> bool {
        self.selection.has_list_command()
    }

    /// Whether the listings say how many tests they have in all, so that none can be lost unseen.
    pub fn lists_are_counted(&self) -> bool {
        !self.has_list_command()
            && self.part().framework.as_ref().is_some_and(FrameworkConfig::counts_its_list)
    }

    /// Whether a listing's non-zero exit code only means that there are no tests.
    pub fn means_no_tests(&self, exit_code: i32) -> bool {
        let framework = self.part().framework.as_ref();
        !self.selection.has_list_command() && framework.is_some_and(|f| f.means_no_tests(exit_code))
    }

    /// The run, given the log of each test of [`Self::discovery`]. It may have no tests.
    pub fn plan(&self, listings: &[String]) -> Result<Arc<Plan>> {
        let tests = self.selection.tests(self.part(), listings)?;
        Ok(Arc::new(Plan { tests, ..self.base.clone() }))
    }
}

/// Refuses options that make no sense together.
fn check(options: &Options, suite: Option<&PathBuf>) -> Result<()> {
    ensure!(
        options.framework.is_none() || options.report.is_none(),
        "give either --framework, which knows its own report, or --report"
    );
    if options.framework.is_none() {
        ensure!(
            options.batch.is_none_or(|batch| batch == Batch::NONE),
            "--batch needs --framework, whose report gives each test of a batch its own verdict"
        );
        ensure!(options.together.is_none(), "--together needs --framework");
        ensure!(options.binary.is_empty(), "--binary needs --framework");
        ensure!(options.list_arg.is_empty(), "--list-arg needs --framework");
    }
    ensure!(
        options.run_id.is_some() || options.if_exists.is_none_or(|then| then == IfExists::Fail),
        "--if-exists needs --run-id"
    );
    ensure!(
        options.command.first().is_none_or(|program| !program.trim().is_empty()),
        "the command is empty"
    );
    ensure!(
        options.restricted != Some(true) || options.run_as_user != Some(0),
        "--restricted does not allow --run-as-user 0"
    );
    let template = match &options.pod_template {
        Some(TemplateSource::File(path)) => Some(path),
        _ => None,
    };
    let files = [suite, template, options.tests_from.as_ref(), options.timings.as_ref()];
    let piped = files.into_iter().flatten().filter(|path| file::is_stdin(path)).count();
    ensure!(piped <= 1, "only one file can be read from standard input");
    Ok(())
}

fn base(options: &Options, template: Template, warnings: &mut Vec<String>) -> Result<Plan> {
    let names_given = options.tests.is_some()
        || options.tests_from.is_some()
        || options.list_command.is_some()
        || !options.test.is_empty();
    let framework = options.framework.map(|name| FrameworkConfig {
        name: name.0.into(),
        binaries: options.binary.clone(),
        list_args: options.list_arg.clone(),
        named: names_given,
        report: None,
    });
    let framework = framework.or_else(|| options.report.as_ref().map(Into::into));
    if let Some(framework) = &framework {
        framework.check(&options.command).map_err(Error::msg)?;
    }
    let (container, image) = pod::test_container(&template.pod, options)?;
    let mut settings = settings(options, template.ttl);
    let mut part = Part {
        name: None,
        image,
        container,
        command: options.command.clone(),
        framework,
        artifacts: pod::artifacts_path(options)?,
        job: template.job,
        template: Value::Null,
    };
    let mut pod = template.pod;
    pod::build(&mut pod, options, &part, settings.linger, warnings);
    part.template = pod;
    for warning in crate::job::admit(&mut part, &mut settings.ttl)? {
        // The policy names itself for the sake of other clients' users.
        warnings.push(warning.to_string().trim_start_matches("testjobs: ").to_owned());
    }
    Ok(Plan { parts: vec![part], labels: Pair::map(&options.label), settings, tests: Vec::new() })
}

fn settings(options: &Options, template_ttl: Option<Duration>) -> Settings {
    let default = Settings::default();
    Settings {
        parallelism: options.parallelism.unwrap_or(default.parallelism),
        test_timeout: options.test_timeout.map_or(default.test_timeout, |period| period.0),
        start_timeout: options.start_timeout.map_or(default.start_timeout, |period| period.0),
        run_timeout: options.run_timeout.map(|period| period.0),
        retries: options.retries.unwrap_or(default.retries),
        infra_retries: options.infra_retries.unwrap_or(default.infra_retries),
        max_fail: options.max_fail,
        fail_on_flaky: options.fail_on_flaky.unwrap_or(default.fail_on_flaky),
        batch: options.batch.unwrap_or(default.batch),
        keep: options.keep.unwrap_or(default.keep),
        linger: options.linger.map_or(default.linger, |period| period.0),
        ttl: options.ttl.map(|period| period.0).or(template_ttl).unwrap_or(default.ttl),
        record_ttl: options.record_ttl.map_or(default.record_ttl, |period| period.0),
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
