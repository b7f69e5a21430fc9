//! The fields of a Job that the policy reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::decision::Path;

pub(super) const BACKOFF_LIMIT: Path = &["spec", "backoffLimit"];
pub(super) const COMPLETIONS: Path = &["spec", "completions"];
pub(super) const PARALLELISM: Path = &["spec", "parallelism"];
pub(super) const TTL: Path = &["spec", "ttlSecondsAfterFinished"];
pub(super) const DEADLINE: Path = &["spec", "activeDeadlineSeconds"];
pub(super) const RESTART_POLICY: Path = &["spec", "template", "spec", "restartPolicy"];
pub(super) const FAILURE_POLICY: Path = &["spec", "podFailurePolicy"];
pub(super) const JOB_LABELS: Path = &["metadata", "labels"];
pub(super) const POD_LABELS: Path = &["spec", "template", "metadata", "labels"];

type Labels = BTreeMap<String, String>;

/// The fields of a Job that the policy needs. Deserializing skips all other fields without storing
/// them.
#[derive(Debug, Deserialize)]
pub struct Job {
    pub(super) metadata: Option<Metadata>,
    pub(super) spec: Spec,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    name: Option<String>,
    generate_name: Option<String>,
    pub labels: Option<Labels>,
    annotations: Option<Annotations>,
    owner_references: Option<Vec<Owner>>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
struct Annotations {
    #[serde(rename = "argocd.argoproj.io/tracking-id")]
    argo_tracking: Option<IgnoredAny>,
    #[serde(rename = "argocd.argoproj.io/hook")]
    argo_hook: Option<IgnoredAny>,
    #[serde(rename = "helm.sh/hook")]
    helm_hook: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
struct Owner {
    controller: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    pub backoff_limit: Option<i64>,
    pub backoff_limit_per_index: Option<i64>,
    pub completions: Option<i64>,
    pub parallelism: Option<i64>,
    pub ttl_seconds_after_finished: Option<i64>,
    pub active_deadline_seconds: Option<i64>,
    pub template: Template,
    completion_mode: Option<String>,
    pod_failure_policy: Option<FailurePolicy>,
    selector: Option<Selector>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Template {
    pub metadata: Option<Metadata>,
    pub spec: PodSpec,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub restart_policy: Option<String>,
}

#[derive(Debug, Deserialize)]
struct FailurePolicy {
    rules: Option<Vec<FailureRule>>,
}

#[derive(Debug, Deserialize)]
struct FailureRule {
    action: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Requirement>>,
}

#[derive(Debug, Deserialize)]
struct Requirement {
    key: String,
}

impl Job {
    /// The Job's name, or its `generateName` prefix if the Job has no name yet.
    pub fn name(&self) -> Option<&str> {
        let metadata = self.metadata.as_ref()?;
        metadata.name.as_deref().or(metadata.generate_name.as_deref())
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.metadata.as_ref()?.label(key)
    }

    pub(super) fn is_being_deleted(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.deletion_timestamp.is_some())
    }

    /// The GitOps tool that would create this Job again if it disappeared.
    pub(super) fn synced_by(&self) -> Option<&'static str> {
        let metadata = self.metadata.as_ref()?;
        let annotations = metadata.annotations.as_ref();
        // A hook runs once for each sync, and a Job with an owner only inherited the GitOps tool's
        // labels and annotations.
        let hook = annotations.is_some_and(|a| a.argo_hook.is_some() || a.helm_hook.is_some());
        let owned = metadata.owner_references.iter().flatten().any(|o| o.controller == Some(true));
        let has = |key| metadata.label(key).is_some();
        if hook || owned {
            None
        } else if annotations.is_some_and(|a| a.argo_tracking.is_some())
            || has("argocd.argoproj.io/instance")
        {
            Some("Argo CD")
        } else if has("kustomize.toolkit.fluxcd.io/name") || has("helm.toolkit.fluxcd.io/name") {
            Some("Flux")
        } else {
            None
        }
    }
}

impl Metadata {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }
}

impl Spec {
    pub fn is_indexed(&self) -> bool {
        self.completion_mode.as_deref() == Some("Indexed")
    }

    pub fn ignores_some_failures(&self) -> bool {
        let mut rules = self.pod_failure_policy.iter().flat_map(|p| p.rules.iter().flatten());
        rules.any(|rule| rule.action.as_deref() == Some("Ignore"))
    }

    pub fn selects_by(&self, label: &str) -> bool {
        self.selector.as_ref().is_some_and(|selector| {
            selector.match_labels.as_ref().is_some_and(|labels| labels.contains_key(label))
                || selector.match_expressions.iter().flatten().any(|each| each.key == label)
        })
    }
}
