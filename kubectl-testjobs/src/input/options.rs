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
const PACE: &str = "Pace and retries";
const RESULTS: &str = "Results and cleanup";

#[derive(Clone, Debug, Default, clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a suite's keys and values")]
#[command(about = None, long_about = None)]
pub struct Options {
    #[arg(skip)]
    api_version: ApiVersion,

    #[arg(skip)]
    kind: SuiteKind,

    /// What this suite's parts are called in a run of several [default: the file's name]
    #[arg(skip)]
    pub name: Option<String>,

    /// Values for each key. Every combination is a part, in which {key} stands for its value
    #[arg(skip)]
    pub matrix: Option<Matrix>,

    /// The image that holds the tests
    #[arg(long)]
    pub image: Option<String>,

    /// The command that runs a test, in place of the image's entrypoint and arguments. {test}
    /// stands for the test's name, which is also in `$TESTJOBS_TEST`. With a framework, this is its
    /// base command
    #[arg(last = true, value_name = "COMMAND")]
    #[serde(default, deserialize_with = "Words::vec")]
    #[schemars(with = "Option<Words>")]
    pub command: Vec<String>,

    /// The tests, each as a name, or as `name:` with options of its own
    #[arg(skip)]
    #[serde(default, deserialize_with = "TestEntry::list")]
    #[schemars(with = "Option<Vec<yaml::TextOr<TestEntry>>>")]
    pub tests: Option<Vec<TestEntry>>,

    /// Options for the tests whose names match, however they were found. Later rules win
    #[arg(skip)]
    pub overrides: Option<Vec<Rule>>,

    /// A test's name (repeatable). With no source of tests, the command is the one test
    #[arg(long, value_name = "NAME", help_heading = TESTS)]
    #[serde(skip)]
    pub test: Vec<String>,

    /// A file of tests' names, one a line, or - for standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = TESTS)]
    pub tests_from: Option<PathBuf>,

    /// A command that prints a test's name on each line. It runs in the image, perhaps more than
    /// once, split into words with no shell
    #[arg(long, value_name = "CMD", help_heading = TESTS)]
    pub list_command: Option<Words>,

    /// Only the list command's lines that match are tests. The name is the first group in
    /// parentheses, or else the whole line
    #[arg(long, value_name = "REGEX", help_heading = TESTS)]
    pub list_regex: Option<Pattern>,

    /// The test framework, which lists the tests, selects each one and reports on it
    #[arg(long, help_heading = TESTS)]
    pub framework: Option<framework::Name>,

    /// The report that the command writes, which gives each case a verdict. FORMAT is junit or tap.
    /// With no GLOB of files, the report is the output
    #[arg(long, value_name = "FORMAT[:GLOB]", help_heading = TESTS)]
    #[serde(default, deserialize_with = "yaml::parsed_option")]
    #[schemars(with = "Option<String>")]
    pub report: Option<framework::OwnReport>,

    /// An argument for the framework's listing only, such as a folder or a marker (repeatable)
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = TESTS)]
    #[serde(default, alias = "listArgs", deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub list_arg: Vec<String>,

    /// A prebuilt test program in the image (repeatable)
    #[arg(long, value_name = "PATH", help_heading = TESTS)]
    #[serde(default, alias = "binaries", deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub binary: Vec<String>,

    /// Run only the tests whose names match (repeatable: any may match)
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

    /// A folder whose files are laid over the container's working directory, so that an edit needs
    /// no new image. It takes what git would, up to 16 MiB compressed
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = POD)]
    pub source: Option<PathBuf>,

    /// Send only the files of --source that differ from this commit, and remove those deleted since
    #[arg(long, value_name = "REF", help_heading = POD)]
    pub source_since: Option<String>,

    /// Run again whenever --source changes, last failures first, until Ctrl-C
    #[arg(long, value_name = "BOOL", help_heading = POD, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub watch: Option<bool>,

    /// A Job or Pod manifest as the base of every test's pod
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = POD)]
    pub pod_template: Option<TemplateSource>,

    /// Which of the pod template's containers is the test [default: the first]
    #[arg(long, value_name = "NAME", help_heading = POD)]
    pub container: Option<String>,

    /// The test container's working directory [default: the image's]
    #[arg(long, value_name = "PATH", help_heading = POD)]
    pub workdir: Option<String>,

    /// An environment variable for the test (repeatable)
    #[arg(long, value_name = "NAME=VALUE", help_heading = POD)]
    #[serde(default, deserialize_with = "Pair::vec")]
    #[schemars(with = "Option<BTreeMap<String, Option<String>>>")]
    pub env: Vec<Pair<Variable, Text>>,

    /// A Secret whose keys become environment variables (repeatable)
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

    /// A Secret with credentials for the registry (repeatable)
    #[arg(long, value_name = "SECRET", help_heading = POD)]
    #[serde(default, alias = "imagePullSecrets", deserialize_with = "OneOrMany::vec")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    pub image_pull_secret: Vec<String>,

    /// When nodes pull the image
    #[arg(long, value_name = "POLICY", ignore_case = true, help_heading = POD)]
    pub image_pull_policy: Option<PullPolicy>,

    /// A label for the run's Jobs, pods and record (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', help_heading = POD)]
    #[serde(default, alias = "labels", deserialize_with = "Pair::vec")]
    #[schemars(with = "Option<BTreeMap<String, Option<String>>>")]
    pub label: Vec<Label>,

    /// Meet Pod Security's "restricted" profile
    #[arg(long, value_name = "BOOL", help_heading = POD, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub restricted: Option<bool>,

    /// The user id that the pod runs as [default: the image's, or 65534 when restricted]
    #[arg(long, value_name = "UID", help_heading = POD)]
    pub run_as_user: Option<u32>,

    /// Keep up to this many pods alive, and hand each the next tests as it comes free. The image
    /// needs sh, or for pytest only Python
    #[arg(long, value_name = "N", value_parser = positive, help_heading = PACE)]
    pub workers: Option<NonZeroU32>,

    /// How many Jobs are in flight at once, not counting workers [default: 50]
    #[arg(long, value_name = "N", value_parser = positive, help_heading = PACE)]
    pub parallelism: Option<NonZeroU32>,

    /// How many tests share a Job: a number, or auto. Needs a framework [default: 1]
    #[arg(long, value_name = "N|auto", help_heading = PACE)]
    #[serde(default, deserialize_with = "yaml::parsed_option")]
    #[schemars(with = "Option<String>")]
    pub batch: Option<Batch>,

    /// Keep the tests of each file or class in one process, in the order listed. Needs a framework
    #[arg(long, value_name = "WHAT", help_heading = PACE)]
    pub together: Option<framework::Together>,

    /// An earlier run's run.json, by which the longest tests start first
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = PACE)]
    pub timings: Option<PathBuf>,

    /// Keep each test's durations and verdicts in the namespace, over the last 50 runs of this name.
    /// Tests that failed last time or are new then start first, and the longest next
    #[arg(long, value_name = "NAME", help_heading = PACE)]
    pub history: Option<String>,

    /// Use the history and do not add to it, as suits a pull request
    #[arg(long, value_name = "BOOL", help_heading = PACE, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub history_read_only: Option<bool>,

    /// A file of tests or cases, one a line, that run but do not decide the exit code
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = PACE)]
    pub quarantine: Option<PathBuf>,

    /// How long an attempt may run, from its container's start [default: 30m]
    #[arg(long, value_name = "DURATION", help_heading = PACE)]
    pub test_timeout: Option<Period<1>>,

    /// How long a pod may be unable to start. Time in a queue does not count [default: 5m]
    #[arg(long, value_name = "DURATION", help_heading = PACE)]
    pub start_timeout: Option<Period<1>>,

    /// How long the whole run may take [default: no limit]
    #[arg(long, value_name = "DURATION", help_heading = PACE)]
    pub run_timeout: Option<Period<1>>,

    /// Further attempts for a test that fails or times out [default: 0]
    #[arg(long, value_name = "N", help_heading = PACE)]
    pub retries: Option<u32>,

    /// The most retries in the whole run, so that a broken build does not run three times
    #[arg(long, value_name = "N", help_heading = PACE)]
    pub max_retries: Option<u32>,

    /// Further attempts after an eviction, a lost node or a vanished Job [default: 3]
    #[arg(long, value_name = "N", help_heading = PACE)]
    pub infra_retries: Option<u32>,

    /// Stop the run when this many tests have failed
    #[arg(long, value_name = "N", value_parser = positive, help_heading = PACE)]
    pub max_fail: Option<NonZeroU32>,

    /// Fail the run when a test passes only on a retry
    #[arg(long, value_name = "BOOL", help_heading = PACE, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub fail_on_flaky: Option<bool>,

    /// For submit: the image of testjobs itself, to drive the run from a Job in the cluster
    #[arg(long, value_name = "IMAGE", help_heading = PACE)]
    pub driver_image: Option<String>,

    /// The service account of that Job [default: testjobs-driver]
    #[arg(long, value_name = "NAME", help_heading = PACE)]
    pub driver_service_account: Option<String>,

    /// Where run.json, junit.xml, report.html, logs and artifacts go
    /// [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = RESULTS)]
    pub results_dir: Option<PathBuf>,

    /// A folder in the test container to save after each attempt, up to 256 MiB. It starts empty
    #[arg(long, value_name = "PATH", help_heading = RESULTS)]
    pub artifacts: Option<String>,

    /// An image with tar, to hand the artifacts over [default: the tests' image]
    #[arg(long, value_name = "IMAGE", help_heading = RESULTS)]
    pub artifacts_image: Option<String>,

    /// Which finished Jobs stay until their TTL [default: failed]
    #[arg(long, value_name = "WHICH", help_heading = RESULTS)]
    pub keep: Option<Keep>,

    /// How long the pod's other containers may go on after the test ends [default: 30s]
    #[arg(long, value_name = "DURATION", help_heading = RESULTS)]
    pub linger: Option<Period<0>>,

    /// How long a finished Job stays, from 1m to 7d [default: 1h]
    #[arg(long, value_name = "DURATION", help_heading = RESULTS)]
    pub ttl: Option<Period<0>>,

    /// How long the run's record stays after its last activity [default: 24h]
    #[arg(long, value_name = "DURATION", help_heading = RESULTS)]
    pub record_ttl: Option<Period<1>>,

    /// The run's id [default: made from the image's name]
    #[arg(long, value_name = "ID", help_heading = RESULTS)]
    #[schemars(with = "Option<String>")]
    pub run_id: Option<RunId>,

    /// What to do when a run has that id already. Resuming needs the same input [default: fail]
    #[arg(long, value_name = "ACTION", help_heading = RESULTS)]
    pub if_exists: Option<IfExists>,
}

fn positive(text: &str) -> Result<NonZeroU32, &'static str> {
    text.parse().map_err(|_| "expected a whole number, 1 or more")
}

impl Options {
    /// These flags on top of a suite file: a value or a list replaces the file's, and a mapping
    /// adds to it. A source of tests replaces all of the file's sources.
    pub fn over(self, mut file: Self) -> Self {
        if self.list_command.is_some() || self.tests_from.is_some() || !self.test.is_empty() {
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
                driver_image driver_service_account
                infra_retries max_fail fail_on_flaky results_dir artifacts artifacts_image keep
                linger ttl record_ttl run_id if_exists;
            lists: command test list_arg binary filter skip env_from_secret image_pull_secret;
            mappings: env requests limits label;
        }
    }
}
