//! The stored form of a plan in version 1. Later versions reuse its types for the settings, the
//! overrides and the base of a Job.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::env::Env;
use super::mirror::mirror;
use crate::model;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    /// Only drivers of version 1 used this field.
    #[serde(rename = "templateDigest")]
    _template_digest: String,
    pub plan: Plan,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    image: String,
    container: String,
    command: Vec<String>,
    framework: Option<Framework>,
    artifacts: Option<String>,
    labels: BTreeMap<String, String>,
    #[serde(default)]
    job: JobBase,
    settings: Settings,
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Framework {
    kind: String,
    binaries: Vec<String>,
    list_args: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Test {
    name: String,
    group: Option<String>,
    selector: Option<String>,
    iteration: u32,
    expected_seconds: Option<f64>,
    overrides: Option<Box<Overrides>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobBase {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    spec: Map<String, Value>,
}
mirror!(struct JobBase = model::JobBase { labels annotations spec });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    parallelism: NonZeroU32,
    test_timeout: Duration,
    start_timeout: Duration,
    run_timeout: Option<Duration>,
    retries: u32,
    infra_retries: u32,
    max_fail: Option<NonZeroU32>,
    fail_on_flaky: bool,
    batch: Batch,
    keep: Keep,
    linger: Duration,
    ttl: Duration,
    record_ttl: Duration,
}
mirror!(struct Settings = model::Settings {
    parallelism test_timeout start_timeout run_timeout retries infra_retries max_fail fail_on_flaky
    batch keep linger ttl record_ttl ..
});

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Batch {
    Fixed(NonZeroU32),
    Auto,
}
mirror!(enum Batch = model::Batch { Fixed(size) Auto });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Keep {
    Failed,
    All,
    None,
}
mirror!(enum Keep = model::Keep { Failed All None });

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Overrides {
    test_timeout: Option<Duration>,
    retries: Option<u32>,
    command: Option<Vec<String>>,
    verbatim: bool,
    env: Env,
    requests: BTreeMap<String, String>,
    limits: BTreeMap<String, String>,
}
mirror!(struct Overrides = model::Overrides { test_timeout retries command verbatim env requests limits .. });

impl Plan {
    pub fn open(self, template: Value) -> model::Plan {
        let Self { image, container, command, framework, artifacts, labels, job, settings, tests } =
            self;
        let framework = framework.map(|Framework { kind, binaries, list_args }| {
            model::FrameworkConfig { binaries, list_args, ..model::FrameworkConfig::new(&kind) }
        });
        let test = |test: Test| model::Test {
            group: test.group.map(Into::into),
            selector: test.selector,
            iteration: test.iteration,
            expected_seconds: test.expected_seconds,
            overrides: test.overrides.map(|own| Box::new((*own).into())),
            ..model::Test::named(test.name)
        };
        let job = job.into();
        let part = model::Part {
            name: None,
            overrides: model::PartOverrides::default(),
            env: model::Env::default(),
            setup: None,
            image,
            container,
            command,
            framework,
            artifacts,
            job,
            template,
        };
        let tests = tests.into_iter().map(test).collect();
        model::Plan { parts: vec![part], labels, settings: settings.into(), tests }
    }
}
