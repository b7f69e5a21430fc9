//! The plan of version 2: parts, each with its pod template, and tests that can be tied.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::Arc;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    workers: Option<NonZeroU32>,
    #[serde(rename = "maxRetries", skip_serializing_if = "Option::is_none")]
    max_retries: Option<u32>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    quarantine: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<History>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    driver: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    digests: BTreeMap<String, String>,
    tests: model::Results<Test>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct History {
    name: String,
    read_only: bool,
}
mirror!(struct History = model::HistoryUse { name read_only });

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    digest: String,
    files: usize,
    bytes: u64,
    chunks: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Urgency {
    FailedLast,
    New,
    Usual,
}
mirror!(enum Urgency = model::Urgency { FailedLast New Usual });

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

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Test {
    name: String,
    /// Absent for the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selector: Option<String>,
    iteration: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    overrides: Option<Box<Overrides>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tie: Option<usize>,
    /// Runs, and of those how many failed and how many were flaky.
    #[serde(skip_serializing_if = "Option::is_none")]
    past: Option<[u8; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    urgency: Option<Urgency>,
}

impl File {
    pub fn new(plan: &Arc<model::Plan>) -> Self {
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
            past: test.past.map(|past| [past.runs, past.failed, past.flaky]),
            urgency: (test.urgency != model::Urgency::Usual).then(|| test.urgency.into()),
        };
        Self {
            version: 2,
            parts: plan.parts.iter().cloned().map(part).collect(),
            labels: plan.labels.clone(),
            settings: plan.settings.clone().into(),
            workers: plan.settings.workers,
            driver: plan.settings.driven_in_cluster,
            digests: plan.settings.digests.0.clone(),
            max_retries: plan.settings.max_retries,
            quarantine: plan.settings.quarantine.0.clone(),
            history: plan.settings.history.clone().map(Into::into),
            source: plan.settings.source.clone().map(
                |model::Source { summary, chunks, .. }| Source {
                    digest: summary.digest,
                    files: summary.files,
                    bytes: summary.bytes,
                    chunks,
                },
            ),
            tests: model::Results::made_by(plan.tests.len(), {
                let plan = Arc::clone(plan);
                move |position| test(plan.tests[position].clone())
            }),
        }
    }

    pub fn open(mut self) -> model::Plan {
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
            past: test.past.map(|[runs, failed, flaky]| model::Past { runs, failed, flaky }),
            urgency: test.urgency.map_or(model::Urgency::Usual, Into::into),
        };
        model::Plan {
            parts: self.parts.into_iter().map(part).collect(),
            labels: self.labels,
            settings: model::Settings {
                workers: self.workers,
                driven_in_cluster: self.driver,
                digests: model::Digests(self.digests),
                max_retries: self.max_retries,
                quarantine: model::Quarantine(self.quarantine),
                history: self.history.map(Into::into),
                source: self.source.map(|Source { digest, files, bytes, chunks }| model::Source {
                    summary: model::SourceSummary { digest, files, bytes },
                    chunks,
                    archive: None,
                }),
                ..self.settings.into()
            },
            tests: std::mem::take(&mut *self.tests).into_iter().map(test).collect(),
        }
    }
}
