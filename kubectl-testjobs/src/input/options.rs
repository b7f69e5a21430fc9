//! The options of a run. One definition gives the flags, the suite file's keys and its schema.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::ValueHint;
use schemars::JsonSchema;
use serde::Deserialize;
use testjobs_common::naming::RunId;

use super::IfExists;
use super::keys::Matrix;
use super::keys::{ApiVersion, Rule, SuiteKind, TestEntry};
use super::template::TemplateSource;
use super::values::{
    Label, Pair, Pattern, Period, PullPolicy, Quantity, Resource, Text, Variable, Words,
};
use super::yaml::{self, OneOrMany};
use crate::framework;
use crate::model::{Batch, Keep};

const TESTS: &str = "Finding tests";
const POD: &str = "The pod";
const RUNNING: &str = "Scheduling, timeouts and retries";
const RESULTS: &str = "Results and cleanup";

#[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a suite's keys and values")]
#[command(about = None, long_about = None)]
pub struct Options {
    #[arg(skip)]
    api_version: ApiVersion,

    #[arg(skip)]
    kind: SuiteKind,

    /// The name of this suite in a run of several suites [default: the file's name]
    #[arg(skip)]
    pub name: Option<String>,

    /// A list of values for each key. The suite runs once for every combination of values, with
    /// each {key} replaced by its value
    #[arg(skip)]
    pub matrix: Option<Matrix>,

    /// The container image that holds the tests
    #[arg(long)]
    pub image: Option<String>,

    /// The command that runs one test, in place of the image's entrypoint and arguments. {test} is
    /// replaced by the test's name, which is also in `$TESTJOBS_TEST`. With --framework, this is
    /// the command that starts the framework
    #[arg(last = true, value_name = "COMMAND")]
    #[serde(default, deserialize_with = "Words::vec")]
    #[schemars(with = "Option<Words>")]
    pub command: Vec<String>,

    /// The tests to run. Each entry is a name, or `name:` with options for that test
    #[arg(skip)]
    #[serde(default, deserialize_with = "TestEntry::list")]
    #[schemars(with = "Option<Vec<yaml::TextOr<TestEntry>>>")]
    pub tests: Option<Vec<TestEntry>>,

    /// Rules that set options for the tests whose names match, however the tests were found. Later
    /// rules win
    #[arg(skip)]
    pub overrides: Option<Vec<Rule>>,

    /// The name of a test to run (repeatable). If nothing names or lists any tests, the command
    /// runs once as a single test
    #[arg(long, value_name = "NAME", help_heading = TESTS)]
    #[serde(skip)]
    pub test: Vec<String>,

    /// Read test names from this file, one on each line, or from standard input for -
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = TESTS)]
    pub tests_from: Option<PathBuf>,

    /// A command that prints one test name on each line. It runs in the image, possibly more than
    /// once, and without a shell
    #[arg(long, value_name = "CMD", help_heading = TESTS)]
    pub list_command: Option<Words>,

    /// Use only the lines of --list-command that match. The test's name is the first group in
    /// parentheses, or else the whole line
    #[arg(long, value_name = "REGEX", help_heading = TESTS)]
    pub list_regex: Option<Pattern>,

    /// The test framework, which is used to find the tests, run them and read their results
    #[arg(long, help_heading = TESTS)]
    pub framework: Option<framework::Name>,

    /// Read the result of each test case from a report that the command writes. FORMAT is junit or
    /// tap. GLOB names the report files; without it, the command's output is the report
    #[arg(long, value_name = "FORMAT[:GLOB]", help_heading = TESTS)]
    #[serde(default, deserialize_with = "yaml::parsed_option")]
    #[schemars(with = "Option<String>")]
    pub report: Option<framework::OwnReport>,

    /// An argument to pass to the framework only when it lists tests, such as a folder or a marker
    /// (repeatable)
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = TESTS)]
    #[serde(default, alias = "listArgs", deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub list_arg: Vec<String>,

    /// The path of a prebuilt test program in the image (repeatable)
    #[arg(long, value_name = "PATH", help_heading = TESTS)]
    #[serde(default, alias = "binaries", deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub binary: Vec<String>,

    /// Run only the tests whose names match (repeatable: one match is enough)
    #[arg(long, value_name = "REGEX", help_heading = TESTS)]
    #[serde(default, deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<Pattern>>")]
    pub filter: Vec<Pattern>,

    /// Leave out the tests whose names match (repeatable)
    #[arg(long, value_name = "REGEX", help_heading = TESTS)]
    #[serde(default, deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<Pattern>>")]
    pub skip: Vec<Pattern>,

    /// Run every test this many times, each with its own verdict [default: 1]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = TESTS)]
    pub repeat: Option<NonZeroU32>,

    /// Make the container's working directory a copy of this local folder, so that an edit needs no
    /// new image. Files that git ignores are neither sent nor removed. The rest is stored in
    /// Secrets, up to 16 MiB compressed
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = POD)]
    pub source: Option<PathBuf>,

    /// Upload only the files of --source that differ from this git commit, and remove the files
    /// deleted since then
    #[arg(long, value_name = "REF", help_heading = POD)]
    pub source_since: Option<String>,

    /// A shell command that runs once in each pod, after --source is in place and before anything
    /// is listed or run. Variables that it exports hold for the tests
    #[arg(long, value_name = "CMD", help_heading = POD)]
    pub setup: Option<String>,

    /// Run the tests again whenever a file in --source changes, until Ctrl-C. Tests that just
    /// failed go first
    #[arg(long, value_name = "BOOL", help_heading = POD, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub watch: Option<bool>,

    /// A Job or Pod manifest to use as the base of every test's pod
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = POD)]
    pub pod_template: Option<TemplateSource>,

    /// The container of the pod template that runs the test [default: the first]
    #[arg(long, value_name = "NAME", help_heading = POD)]
    pub container: Option<String>,

    /// The test container's working directory [default: the image's]
    #[arg(long, value_name = "PATH", help_heading = POD)]
    pub workdir: Option<String>,

    /// Set an environment variable for the tests (repeatable). The value is stored in a Secret
    #[arg(long, value_name = "NAME=VALUE", help_heading = POD)]
    #[serde(default, deserialize_with = "Pair::vec")]
    #[schemars(with = "Option<BTreeMap<String, Option<String>>>")]
    pub env: Vec<Pair<Variable, Text>>,

    /// Set an environment variable for each key of this existing Secret (repeatable)
    #[arg(long, value_name = "SECRET", help_heading = POD)]
    #[serde(default, deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub env_from_secret: Vec<String>,

    /// The test container's resource requests, such as cpu=500m,memory=1Gi
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', help_heading = POD)]
    #[serde(default, deserialize_with = "Pair::vec")]
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub requests: Vec<Pair<Resource, Quantity>>,

    /// The test container's resource limits, such as memory=2Gi
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', help_heading = POD)]
    #[serde(default, deserialize_with = "Pair::vec")]
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    pub limits: Vec<Pair<Resource, Quantity>>,

    /// The service account that the pods run as
    #[arg(long, value_name = "NAME", help_heading = POD)]
    pub service_account: Option<String>,

    /// A Secret with credentials for pulling the image (repeatable)
    #[arg(long, value_name = "SECRET", help_heading = POD)]
    #[serde(default, alias = "imagePullSecrets", deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub image_pull_secret: Vec<String>,

    /// When nodes pull the image. If no policy is set, a tag in a named registry is pulled anew
    /// before the tests start
    #[arg(long, value_name = "POLICY", ignore_case = true, help_heading = POD)]
    pub image_pull_policy: Option<PullPolicy>,

    /// Add a label to the run's Jobs, pods and stored record (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', help_heading = POD)]
    #[serde(default, alias = "labels", deserialize_with = "Pair::vec")]
    #[schemars(with = "Option<BTreeMap<String, Option<String>>>")]
    pub label: Vec<Label>,

    /// Give the pods the settings that Pod Security's "restricted" profile requires
    #[arg(long, value_name = "BOOL", help_heading = POD, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub restricted: Option<bool>,

    /// The user id that the pods run as [default: the image's, or 65534 with --restricted]
    #[arg(long, value_name = "UID", help_heading = POD)]
    pub run_as_user: Option<u32>,

    /// Run the tests on up to this many long-lived pods, instead of starting a pod for each test.
    /// The image needs sh, or only Python for pytest
    #[arg(long, value_name = "N", value_parser = positive, help_heading = RUNNING)]
    pub workers: Option<NonZeroU32>,

    /// The most Jobs to run at once, not counting workers [default: 50]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = RUNNING)]
    pub parallelism: Option<NonZeroU32>,

    /// How many tests to run in each Job: a number, or auto. Needs --framework [default: 1]
    #[arg(long, value_name = "N|auto", help_heading = RUNNING)]
    #[serde(default, deserialize_with = "yaml::parsed_option")]
    #[schemars(with = "Option<String>")]
    pub batch: Option<Batch>,

    /// Run the tests of each file or class in one process, in the order listed. Needs --framework
    #[arg(long, value_name = "WHAT", help_heading = RUNNING)]
    pub together: Option<framework::Together>,

    /// The run.json of an earlier run, used to start the longest tests first. A missing, empty or
    /// truncated file gives only a warning
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = RUNNING)]
    pub timings: Option<PathBuf>,

    /// Store each test's durations and verdicts in the namespace under this name, for the last 50
    /// runs. Tests that failed last time or are new then start first, followed by the longest
    #[arg(long, value_name = "NAME", help_heading = RUNNING)]
    pub history: Option<String>,

    /// Use --history without adding this run to it, as suits a pull request
    #[arg(long, value_name = "BOOL", help_heading = RUNNING, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub history_read_only: Option<bool>,

    /// A file that names tests or cases, one on each line, whose failures do not fail the run. They
    /// still run
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = RUNNING)]
    pub quarantine: Option<PathBuf>,

    /// How long each attempt of a test may run, also in a batch or on a worker [default: 30m]
    #[arg(long, value_name = "DURATION", help_heading = RUNNING)]
    pub test_timeout: Option<Period<1>>,

    /// How long --setup may take in one pod [default: 15m]
    #[arg(long, value_name = "DURATION", help_heading = RUNNING)]
    pub setup_timeout: Option<Period<1>>,

    /// How long to wait for a pod that cannot start. Time spent in a queue does not count [default:
    /// 5m]
    #[arg(long, value_name = "DURATION", help_heading = RUNNING)]
    pub start_timeout: Option<Period<1>>,

    /// How long the whole run may take [default: no limit]
    #[arg(long, value_name = "DURATION", help_heading = RUNNING)]
    pub run_timeout: Option<Period<1>>,

    /// How many times to retry a test that fails or times out [default: 0]
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub retries: Option<u32>,

    /// The most retries in the whole run, so that a broken build does not retry every test
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub max_retries: Option<u32>,

    /// How many times to retry a test after an eviction, a lost node or a deleted Job [default: 3]
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub infra_retries: Option<u32>,

    /// Stop the run when this many tests have failed
    #[arg(long, value_name = "N", value_parser = positive, help_heading = RUNNING)]
    pub max_fail: Option<NonZeroU32>,

    /// Fail the run if a test is flaky, which means that it failed and then passed
    #[arg(long, value_name = "BOOL", help_heading = RUNNING, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub fail_on_flaky: Option<bool>,

    /// For submit: drive the run from a Job in the cluster, which uses this image of testjobs
    /// itself
    #[arg(long, value_name = "IMAGE", help_heading = RUNNING)]
    pub driver_image: Option<String>,

    /// The service account of the Job that --driver-image starts [default: testjobs-driver]
    #[arg(long, value_name = "NAME", help_heading = RUNNING)]
    pub driver_service_account: Option<String>,

    /// The folder for run.json, junit.xml, report.html, logs and artifacts [default:
    /// testjobs-results/RUN]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = RESULTS)]
    pub results_dir: Option<PathBuf>,

    /// A folder in the test container to download after each attempt, up to 256 MiB. The folder
    /// starts empty
    #[arg(long, value_name = "PATH", help_heading = RESULTS)]
    pub artifacts: Option<String>,

    /// An image that has tar, used to download --artifacts [default: the tests' image]
    #[arg(long, value_name = "IMAGE", help_heading = RESULTS)]
    pub artifacts_image: Option<String>,

    /// Which finished Jobs to keep until --ttl has passed [default: failed]
    #[arg(long, value_name = "WHICH", help_heading = RESULTS)]
    pub keep: Option<Keep>,

    /// How long the pod's other containers may keep running after the test ends [default: 30s]
    #[arg(long, value_name = "DURATION", help_heading = RESULTS)]
    pub linger: Option<Period<0>>,

    /// How long a finished Job stays in the cluster, from 1m to 7d [default: 1h]
    #[arg(long, value_name = "DURATION", help_heading = RESULTS)]
    pub ttl: Option<Period<0>>,

    /// How long the run's stored record, which status and rerun read, stays in the cluster after
    /// its last activity [default: 24h]
    #[arg(long, value_name = "DURATION", help_heading = RESULTS)]
    pub record_ttl: Option<Period<1>>,

    /// The run's id [default: the image's name with a random suffix]
    #[arg(long, value_name = "ID", help_heading = RESULTS)]
    #[schemars(with = "Option<String>")]
    pub run_id: Option<RunId>,

    /// What to do if a run with this --run-id already exists. To resume, give the same input and
    /// image [default: fail]
    #[arg(long, value_name = "ACTION", help_heading = RESULTS)]
    pub if_exists: Option<IfExists>,
}

fn positive(text: &str) -> Result<NonZeroU32, &'static str> {
    text.parse().map_err(|_| "expected a whole number, 1 or more")
}

impl Options {
    /// Whether `--test` or `--tests-from` is given.
    pub fn names_tests(&self) -> bool {
        !self.test.is_empty() || self.tests_from.is_some()
    }

    /// Overlays these flags on a suite file's options. A value or a list replaces the file's, and a
    /// mapping adds to the file's. A flag that names or lists tests replaces every key of the file
    /// that does so.
    pub fn overlay_on(self, mut file: Self) -> Self {
        if self.list_command.is_some() || self.names_tests() {
            (file.tests_from, file.list_command) = (None, None);
            file.list_regex.take_if(|_| self.list_command.is_none());
            file.tests = None;
        }
        macro_rules! merge {
            (values: $($value:ident)*; lists: $($list:ident)*; mappings: $($map:ident)*;) => {
                Self {
                    api_version: file.api_version,
                    kind: file.kind,
                    $($value: self.$value.or(file.$value),)*
                    $($list: if self.$list.is_empty() { file.$list } else { self.$list },)*
                    $($map: file.$map.into_iter().chain(self.$map).collect(),)*
                }
            };
        }
        merge! {
            values: name matrix image tests overrides tests_from list_command list_regex framework report repeat
                pod_template container workdir service_account image_pull_policy restricted
                run_as_user workers parallelism batch together timings test_timeout start_timeout run_timeout retries
                history history_read_only quarantine max_retries source source_since watch
                setup setup_timeout
                driver_image driver_service_account
                infra_retries max_fail fail_on_flaky results_dir artifacts artifacts_image keep
                linger ttl record_ttl run_id if_exists;
            lists: command test list_arg binary filter skip env_from_secret image_pull_secret;
            mappings: env requests limits label;
        }
    }
}
