//! The stored form of a plan since version 2, which added parts, each with its own pod template,
//! and units of tests that share a process (the field `tie`).
//!
//! Version 3 moves the source and the values of `--env` into Secrets. That version only adds
//! fields, so one reader serves both versions.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::env::Env;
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
    history: Option<HistoryUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<SourceArchive>,
    #[serde(rename = "envSecrets", skip_serializing_if = "Option::is_none")]
    env_secrets: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    driver: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    digests: BTreeMap<String, String>,
    #[serde(rename = "pullPolicies", default, skip_serializing_if = "BTreeMap::is_empty")]
    pull_policies: BTreeMap<String, PullPolicy>,
    tests: model::Results<Test>,
}

#[derive(Serialize, Deserialize)]
enum PullPolicy {
    Always,
    IfNotPresent,
}
mirror!(enum PullPolicy = model::PullPolicy { Always IfNotPresent });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct HistoryUse {
    name: String,
    read_only: bool,
}
mirror!(struct HistoryUse = model::HistoryUse { name read_only });

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceArchive {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<Setup>,
    artifacts: Option<String>,
    job: JobBase,
    test_timeout: Option<Duration>,
    retries: Option<u32>,
    batch: Option<Batch>,
    #[serde(default, skip_serializing_if = "Env::is_empty")]
    env: Env,
    template: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Setup {
    command: String,
    timeout: Duration,
}
mirror!(struct Setup = model::Setup { command timeout });

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Framework {
    name: String,
    binaries: Vec<String>,
    list_args: Vec<String>,
    named: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keeps_order: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    whole_suite: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<String>,
}
mirror!(struct Framework = model::FrameworkConfig { name binaries list_args named keeps_order whole_suite report });

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Test {
    name: String,
    /// Absent for the first part.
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
    /// The number of earlier runs of the test, and how many of those runs were failures and flaky
    /// passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    past: Option<[u8; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    urgency: Option<Urgency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load_error: Option<Box<LoadError>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LoadError {
    line: Option<NonZeroU32>,
    message: String,
    details: String,
}
mirror!(struct LoadError = model::LoadError { line message details });

impl File {
    pub fn new(plan: &Arc<model::Plan>) -> Self {
        let part = |part: model::Part| Part {
            name: part.name,
            image: part.image,
            container: part.container,
            command: part.command,
            framework: part.framework.map(Into::into),
            setup: part.setup.map(Into::into),
            artifacts: part.artifacts,
            job: part.job.into(),
            test_timeout: part.overrides.test_timeout,
            retries: part.overrides.retries,
            batch: part.overrides.batch.map(Into::into),
            env: part.env.into(),
            template: part.template,
        };
        let test = |test: model::Test| Test {
            load_error: test.load_error().map(|it| Box::new(it.clone().into())),
            name: test.name,
            part: Some(test.part.0).filter(|&part| part > 0),
            group: test.group,
            selector: test.selector,
            iteration: test.iteration,
            expected_seconds: test.expected_seconds,
            overrides: test.overrides.map(|own| Box::new((*own).into())),
            tie: test.unit,
            past: test.past.map(|past| [past.runs, past.failed, past.flaky]),
            urgency: (test.urgency != model::Urgency::Usual).then(|| test.urgency.into()),
        };
        Self {
            version: 3,
            parts: plan.parts.iter().cloned().map(part).collect(),
            labels: plan.labels.clone(),
            settings: plan.settings.clone().into(),
            workers: plan.settings.workers,
            driver: plan.settings.driven_in_cluster,
            digests: plan.settings.digests.0.clone(),
            pull_policies: (plan.settings.pull_policies.iter())
                .map(|(image, &policy)| (image.clone(), policy.into()))
                .collect(),
            max_retries: plan.settings.max_retries,
            quarantine: plan.settings.quarantine.0.clone(),
            history: plan.settings.history.clone().map(Into::into),
            source: plan.settings.source.clone().map(
                |model::Source { summary, chunks, .. }| SourceArchive {
                    digest: summary.digest,
                    files: summary.files,
                    bytes: summary.bytes,
                    chunks,
                },
            ),
            env_secrets: Some(plan.settings.env_secrets.count).filter(|&count| count > 0),
            tests: model::Results::made_by(plan.tests.len(), {
                let plan = Arc::clone(plan);
                move |position| test(plan.tests[position].clone())
            }),
        }
    }

    pub fn open(self) -> model::Plan {
        let part = |part: Part| model::Part {
            name: part.name,
            image: part.image,
            container: part.container,
            command: part.command,
            framework: part.framework.map(Into::into),
            setup: part.setup.map(Into::into),
            artifacts: part.artifacts,
            job: part.job.into(),
            overrides: model::PartOverrides {
                test_timeout: part.test_timeout,
                retries: part.retries,
                batch: part.batch.map(Into::into),
            },
            env: part.env.into(),
            template: part.template,
        };
        let test = |test: Test| model::Test {
            name: test.name,
            part: model::PartId(test.part.unwrap_or_default()),
            group: test.group,
            selector: test.selector,
            iteration: test.iteration,
            expected_seconds: test.expected_seconds,
            overrides: test.overrides.map(|own| {
                let load_error = test.load_error.map(|it| (*it).into());
                Box::new(model::Overrides { load_error, ..(*own).into() })
            }),
            unit: test.tie,
            bytes: 0,
            past: test.past.map(|[runs, failed, flaky]| model::Past { runs, failed, flaky }),
            urgency: test.urgency.map_or(model::Urgency::Usual, Into::into),
        };
        let store = match self.version {
            2 => model::SourceStore::ConfigMaps,
            _ => model::SourceStore::Secrets,
        };
        model::Plan {
            parts: self.parts.into_iter().map(part).collect(),
            labels: self.labels,
            settings: model::Settings {
                workers: self.workers,
                driven_in_cluster: self.driver,
                digests: model::Digests(self.digests),
                pull_policies: (self.pull_policies.into_iter())
                    .map(|(image, policy)| (image, policy.into()))
                    .collect(),
                max_retries: self.max_retries,
                quarantine: model::Quarantine(self.quarantine),
                history: self.history.map(Into::into),
                source: self.source.map(|SourceArchive { digest, files, bytes, chunks }| {
                    model::Source {
                        summary: model::SourceSummary { digest, files, bytes },
                        chunks,
                        store,
                        archive: None,
                    }
                }),
                env_secrets: model::EnvSecrets {
                    count: self.env_secrets.unwrap_or(0),
                    values: None,
                },
                ..self.settings.into()
            },
            tests: self.tests.into_vec().into_iter().map(test).collect(),
        }
    }
}
