//! The plan: the tests of a run, and how to run them. A plan never changes once its run is created.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::env::Env;
use super::origin::LoadError;
use super::past::{Past, Urgency};
use super::settings::{Batch, Settings};

/// The text in a command that is replaced with the test's name.
pub const PLACEHOLDER: &str = "{test}";

/// Everything that a driver needs in order to carry out a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// There is always at least one part.
    pub parts: Vec<Part>,
    /// The user's labels, for Jobs, pods and the record.
    pub labels: BTreeMap<String, String>,
    pub settings: Settings,
    /// The tests in the order in which reports show them.
    pub tests: Vec<Test>,
}

/// A position in [`Plan::parts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartId(pub usize);

/// The image, pod template and framework that a set of tests share. A run of several suites, or of
/// a matrix, has several parts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    /// Set only in a run of several parts.
    pub name: Option<String>,
    pub image: String,
    /// The name of the container that runs the tests.
    pub container: String,
    /// The command, with `{test}` not yet replaced. Empty means the image's own command or the
    /// framework's default.
    pub command: Vec<String>,
    pub framework: Option<FrameworkConfig>,
    pub setup: Option<Setup>,
    /// The folder in the test container that is saved after each execution.
    pub artifacts: Option<String>,
    pub job: JobBase,
    pub overrides: PartOverrides,
    /// The variables of `--env`. The template has only their names, which fix their positions in
    /// its `env` list.
    pub env: Env,
    /// A Job's `spec.template`, complete except for what depends on the run's id and on the tests.
    pub template: Value,
}

/// A shell command that runs once in each pod, before anything is listed or run.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub command: String,
    pub timeout: Duration,
}

/// The settings in which a part differs from its run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PartOverrides {
    pub test_timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub batch: Option<Batch>,
}

/// A framework as the user configured it. Its behaviour is in the module `framework`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameworkConfig {
    /// The value of `--framework`.
    pub name: String,
    /// The prebuilt test programs from `--binary`. The tests of each program form a
    /// [`Test::group`].
    pub binaries: Vec<String>,
    /// The values of `--list-arg`, which choose the tests that are listed.
    pub list_args: Vec<String>,
    /// Whether the user named the tests, so that no listing has confirmed that they exist.
    pub named: bool,
    /// Whether a plugin or a hook has chosen the order of the listed tests. Each process then runs
    /// its tests in that order.
    pub keeps_order: bool,
    /// Whether the plan has every test that the framework lists, so that a coverage floor applies.
    pub whole_suite: bool,
    /// The value of `--report`. If this is set, the command is the user's own and `name` is empty.
    pub report: Option<String>,
}

/// The fields outside the pod template, when the user gives a whole Job's manifest as the template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobBase {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub spec: Map<String, Value>,
}

/// A position in [`Plan::tests`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestId(pub usize);

/// One iteration of one test: the smallest thing that can be selected, and that gets a verdict.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    /// Unique within the run, except among iterations. With several parts, the name begins with the
    /// part's name and `::`.
    pub name: String,
    pub part: PartId,
    /// The package or binary that contains the test.
    pub group: Option<Arc<str>>,
    /// The framework's name for the test, if that differs from `name`.
    pub selector: Option<String>,
    /// Which repetition of the test this is, counting from 1.
    pub iteration: u32,
    /// The expected duration, from `--timings` or the history. Like `past` and `urgency`, this
    /// never affects a verdict.
    pub expected_seconds: Option<f64>,
    pub past: Option<Past>,
    pub urgency: Urgency,
    pub overrides: Option<Box<Overrides>>,
    /// The number of the test's unit. Tests with the same number and iteration always share a
    /// process.
    pub unit: Option<usize>,
    /// The size of the test's file, if larger files should start sooner when nothing is timed, and
    /// otherwise 0. This is not stored.
    pub bytes: u32,
}

/// What one test does differently from the rest of its run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub test_timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub command: Option<Vec<String>>,
    /// Whether `{test}` in `command` is left as it is.
    pub verbatim: bool,
    pub env: Env,
    pub requests: BTreeMap<String, String>,
    pub limits: BTreeMap<String, String>,
    /// Set if the test is a file that did not load while the tests were listed. It never runs.
    pub load_error: Option<LoadError>,
}

impl Overrides {
    /// Merges two sets of overrides. Where both have a value, `later` wins.
    #[must_use]
    pub fn then(mut self, later: Self) -> Self {
        self.test_timeout = later.test_timeout.or(self.test_timeout);
        self.retries = later.retries.or(self.retries);
        self.command = later.command.or(self.command);
        self.env.0.extend(later.env.0);
        self.requests.extend(later.requests);
        self.limits.extend(later.limits);
        self
    }
}

impl Test {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            part: PartId::default(),
            group: None,
            selector: None,
            iteration: 1,
            expected_seconds: None,
            past: None,
            urgency: Urgency::Usual,
            overrides: None,
            unit: None,
            bytes: 0,
        }
    }

    pub fn load_error(&self) -> Option<&LoadError> {
        self.overrides.as_ref()?.load_error.as_ref()
    }

    pub fn selector(&self) -> &str {
        self.selector.as_deref().unwrap_or(&self.name)
    }
}

impl FrameworkConfig {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Part {
    /// The test's name without the prefix of its part.
    pub fn own_name<'a>(&self, test: &'a Test) -> &'a str {
        let rest =
            self.name.as_ref().and_then(|part| test.name.strip_prefix(part)?.strip_prefix("::"));
        rest.unwrap_or(&test.name)
    }

    /// The policy that the user has set for the test's container.
    pub fn pull_policy(&self) -> Option<&str> {
        let mut containers = self.template["spec"]["containers"].as_array().into_iter().flatten();
        containers.find(|it| it["name"] == *self.container)?["imagePullPolicy"].as_str()
    }

    /// The part's image, unless the pull policy is `Never`.
    pub fn pulled_image(&self) -> Option<&str> {
        (self.pull_policy() != Some("Never")).then_some(&self.image)
    }

    /// Whether the part's tests start different programs. One program that cannot start then says
    /// nothing about the others.
    pub fn program_varies(&self) -> bool {
        self.command.first().is_some_and(|program| program.contains(PLACEHOLDER))
            || self.framework.as_ref().is_some_and(|f| f.binaries.len() > 1)
    }
}

impl Plan {
    /// A plan of one part with default settings, that runs the image's own command.
    pub fn new(image: impl Into<String>, tests: Vec<Test>) -> Self {
        let part = Part { image: image.into(), container: "test".into(), ..Part::default() };
        Self { parts: vec![part], labels: BTreeMap::new(), settings: Settings::default(), tests }
    }

    pub fn without_tests(&self) -> Self {
        let Self { parts, labels, settings, .. } = self;
        let (parts, labels, settings) = (parts.clone(), labels.clone(), settings.clone());
        Self { parts, labels, settings, tests: Vec::new() }
    }

    pub fn test(&self, id: TestId) -> &Test {
        &self.tests[id.0]
    }

    pub fn ids(&self) -> impl Iterator<Item = TestId> + use<> {
        (0..self.tests.len()).map(TestId)
    }

    pub fn part(&self, id: PartId) -> &Part {
        &self.parts[id.0]
    }

    pub fn part_of(&self, id: TestId) -> &Part {
        self.part(self.test(id).part)
    }

    /// The image, if all parts use the same image.
    pub fn image(&self) -> Option<&str> {
        let image = self.parts[0].image.as_str();
        (!image.is_empty() && self.parts.iter().all(|part| part.image == image)).then_some(image)
    }

    pub fn saves_artifacts(&self) -> bool {
        self.parts.iter().any(|part| part.artifacts.is_some())
    }

    /// The timeout of a part's tests that have none of their own.
    pub fn part_timeout(&self, id: PartId) -> Duration {
        self.part(id).overrides.test_timeout.unwrap_or(self.settings.test_timeout)
    }

    pub fn timeout(&self, id: TestId) -> Duration {
        let own = self.test(id).overrides.as_ref().and_then(|o| o.test_timeout);
        own.unwrap_or_else(|| self.part_timeout(self.test(id).part))
    }

    pub fn retries(&self, id: TestId) -> u32 {
        let own = self.test(id).overrides.as_ref().and_then(|o| o.retries);
        own.or(self.part_of(id).overrides.retries).unwrap_or(self.settings.retries)
    }

    pub fn batch(&self, id: TestId) -> Batch {
        self.part_of(id).overrides.batch.unwrap_or(self.settings.batch)
    }

    /// Whether two tests are the same test, or must always share a process.
    pub fn same_unit(&self, a: TestId, b: TestId) -> bool {
        let (first, second) = (self.test(a), self.test(b));
        a == b
            || (first.unit.is_some()
                && (first.unit, first.iteration) == (second.unit, second.iteration))
    }
}
