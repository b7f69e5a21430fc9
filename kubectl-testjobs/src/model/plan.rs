//! What a run is to do. A plan never changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::past::{Past, Urgency};
use super::settings::{Batch, Settings};

/// Stands for the test's name in a command.
pub const PLACEHOLDER: &str = "{test}";

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// At least one.
    pub parts: Vec<Part>,
    /// The user's labels, for Jobs, pods and the record.
    pub labels: BTreeMap<String, String>,
    pub settings: Settings,
    /// In the order of reports.
    pub tests: Vec<Test>,
}

/// A position in [`Plan::parts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartId(pub usize);

/// What tests share: an image, a pod template and a framework.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    /// Only in a run of several parts.
    pub name: Option<String>,
    pub image: String,
    /// The name of the container that is the test.
    pub container: String,
    /// With `{test}` still in it. Empty for the image's own command, or the framework's default.
    pub command: Vec<String>,
    pub framework: Option<FrameworkConfig>,
    /// The folder in the test container that is saved after each execution.
    pub artifacts: Option<String>,
    pub job: JobBase,
    pub pace: Pace,
    /// A Job's `spec.template`, complete but for what depends on the run's id and on the tests.
    pub template: Value,
}

/// What a part has in place of the run's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub test_timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub batch: Option<Batch>,
}

/// A framework as the user set it up. Its behaviour is in the module `framework`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameworkConfig {
    /// As `--framework` takes it.
    pub name: String,
    /// `--binary`: prebuilt test programs, each a group.
    pub binaries: Vec<String>,
    /// `--list-arg`: chooses what is listed.
    pub list_args: Vec<String>,
    /// Whether the user named the tests, so that no listing vouches for their names.
    pub named: bool,
    /// As `--report` takes it. With one, the command is the user's own and `name` is empty.
    pub report: Option<String>,
}

/// What a Job's manifest, given as the pod template, has outside its pod.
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
    /// Unique within the run, but for iterations. With several parts, it begins with its part's and `::`.
    pub name: String,
    pub part: PartId,
    /// The package or binary.
    pub group: Option<Arc<str>>,
    /// What the framework calls the test, where that is not `name`.
    pub selector: Option<String>,
    /// From 1.
    pub iteration: u32,
    /// From `--timings` or the history. Like the next two, it is only advice.
    pub expected_seconds: Option<f64>,
    pub past: Option<Past>,
    pub urgency: Urgency,
    pub overrides: Option<Box<Overrides>>,
    /// Tests with the same number and iteration always share a process.
    pub tie: Option<usize>,
}

/// What one test does differently from the rest of its run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub test_timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub command: Option<Vec<String>>,
    /// Whether `{test}` in `command` is plain text.
    pub verbatim: bool,
    pub env: BTreeMap<String, String>,
    pub requests: BTreeMap<String, String>,
    pub limits: BTreeMap<String, String>,
}

impl Overrides {
    /// These, with `later` laid over them.
    #[must_use]
    pub fn then(mut self, later: Self) -> Self {
        self.test_timeout = later.test_timeout.or(self.test_timeout);
        self.retries = later.retries.or(self.retries);
        self.command = later.command.or(self.command);
        self.env.extend(later.env);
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
            tie: None,
        }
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
    /// The name that the test has in its own part.
    pub fn own_name<'a>(&self, test: &'a Test) -> &'a str {
        let rest =
            self.name.as_ref().and_then(|part| test.name.strip_prefix(part)?.strip_prefix("::"));
        rest.unwrap_or(&test.name)
    }

    /// Its image, unless no node may pull that.
    pub fn pulled_image(&self) -> Option<&str> {
        let mut containers = self.template["spec"]["containers"].as_array().into_iter().flatten();
        let never =
            containers.any(|it| it["name"] == *self.container && it["imagePullPolicy"] == "Never");
        (!never).then_some(&self.image)
    }

    /// Whether its tests start different programs, so that one which cannot be started says nothing
    /// about the others.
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

    /// The image, if all parts have the same.
    pub fn image(&self) -> Option<&str> {
        let image = self.parts[0].image.as_str();
        (!image.is_empty() && self.parts.iter().all(|part| part.image == image)).then_some(image)
    }

    pub fn saves_artifacts(&self) -> bool {
        self.parts.iter().any(|part| part.artifacts.is_some())
    }

    /// The timeout of a part's tests that have none of their own.
    pub fn part_timeout(&self, id: PartId) -> Duration {
        self.part(id).pace.test_timeout.unwrap_or(self.settings.test_timeout)
    }

    pub fn timeout(&self, id: TestId) -> Duration {
        let own = self.test(id).overrides.as_ref().and_then(|o| o.test_timeout);
        own.unwrap_or_else(|| self.part_timeout(self.test(id).part))
    }

    pub fn retries(&self, id: TestId) -> u32 {
        let own = self.test(id).overrides.as_ref().and_then(|o| o.retries);
        own.or(self.part_of(id).pace.retries).unwrap_or(self.settings.retries)
    }

    pub fn batch(&self, id: TestId) -> Batch {
        self.part_of(id).pace.batch.unwrap_or(self.settings.batch)
    }

    /// Whether two tests are one, or can never be parted.
    pub fn are_tied(&self, a: TestId, b: TestId) -> bool {
        let (first, second) = (self.test(a), self.test(b));
        a == b
            || (first.tie.is_some()
                && (first.tie, first.iteration) == (second.tie, second.iteration))
    }

    /// Whether these tests are as few as can run: one, or some that can never be parted.
    pub fn are_alone(&self, tests: &[TestId]) -> bool {
        tests.iter().all(|&test| self.are_tied(tests[0], test))
    }
}
