//! The plan of version 2: parts, each with its pod template, and tests that can be tied.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::mirror::mirror;
use super::plan_v1::{Batch, JobBase, Overrides, Settings};
use crate::model;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    version: u32,
    parts: Vec<Part>,
    labels: BTreeMap<String, String>,
    settings: Settings,
    tests: Vec<Test>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Part {
    name: Option<String>,
    image: String,
    container: String,
    command: Vec<String>,
    framework: Option<Framework>,
    artifacts: Option<String>,
    job: JobBase,
    test_timeout: Option<Duration>,
    retries: Option<u32>,
    batch: Option<Batch>,
    template: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Framework {
    name: String,
    binaries: Vec<String>,
    list_args: Vec<String>,
    named: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<String>,
}
mirror!(struct Framework = model::FrameworkConfig { name binaries list_args named report });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Test {
    name: String,
    /// Absent for the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<String>,
    iteration: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overrides: Option<Box<Overrides>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tie: Option<usize>,
}

impl File {
    pub fn new(plan: &model::Plan) -> Self {
        let part = |part: model::Part| Part {
            name: part.name,
            image: part.image,
            container: part.container,
            command: part.command,
            framework: part.framework.map(Into::into),
            artifacts: part.artifacts,
            job: part.job.into(),
            test_timeout: part.pace.test_timeout,
            retries: part.pace.retries,
            batch: part.pace.batch.map(Into::into),
            template: part.template,
        };
        let test = |test: model::Test| Test {
            name: test.name,
            part: Some(test.part.0).filter(|&part| part > 0),
            group: test.group,
            selector: test.selector,
            iteration: test.iteration,
            expected_seconds: test.expected_seconds,
            overrides: test.overrides.map(|own| Box::new((*own).into())),
            tie: test.tie,
        };
        Self {
            version: 2,
            parts: plan.parts.iter().cloned().map(part).collect(),
            labels: plan.labels.clone(),
            settings: plan.settings.clone().into(),
            tests: plan.tests.iter().cloned().map(test).collect(),
        }
    }

    pub fn open(self) -> model::Plan {
        let part = |part: Part| model::Part {
            name: part.name,
            image: part.image,
            container: part.container,
            command: part.command,
            framework: part.framework.map(Into::into),
            artifacts: part.artifacts,
            job: part.job.into(),
            pace: model::Pace {
                test_timeout: part.test_timeout,
                retries: part.retries,
                batch: part.batch.map(Into::into),
            },
            template: part.template,
        };
        let test = |test: Test| model::Test {
            name: test.name,
            part: model::PartId(test.part.unwrap_or_default()),
            group: test.group,
            selector: test.selector,
            iteration: test.iteration,
            expected_seconds: test.expected_seconds,
            overrides: test.overrides.map(|own| Box::new((*own).into())),
            tie: test.tie,
        };
        model::Plan {
            parts: self.parts.into_iter().map(part).collect(),
            labels: self.labels,
            settings: self.settings.into(),
            tests: self.tests.into_iter().map(test).collect(),
        }
    }
}
