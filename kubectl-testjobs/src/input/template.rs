//! Reads `--pod-template`: takes from a Job or Pod manifest the fields that can be the base of many
//! Jobs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::file;
use super::manifest::Manifest;
use super::yaml::{self, TextOr};
use crate::job::container;
use crate::model::JobBase;

/// The largest manifest. Each Job holds the whole template, and an object is limited to 1.5 MiB.
const MAX_BYTES: usize = 512 << 10;

/// Prefixes of the labels and annotations by which another controller would claim the Jobs. A
/// manifest that was exported from a cluster or rendered from a chart has them.
const FOREIGN: [&str; 16] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/",
    "testjobs.dev/",
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "helm.sh/hook",
    "meta.helm.sh/",
    // Kueue adds these to workloads that it has admitted. The labels for the queue's name and the
    // priority class are the user's, and stay.
    "kueue.x-k8s.io/workload",
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/managed",
    "kueue.x-k8s.io/role-hash",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/cluster-queue-name",
];

#[derive(Clone, Debug)]
pub enum TemplateSource {
    File(PathBuf),
    /// A file that has already been read.
    Read(PathBuf, Manifest),
    /// A manifest written inside a suite file.
    Inline(Manifest),
}

#[derive(Debug, Default)]
pub struct Template {
    pub job: JobBase,
    /// The TTL that the Job manifest states.
    pub ttl: Option<Duration>,
    /// The pod's `metadata` and `spec`, or null if there is no template.
    pub pod: Value,
}

impl TemplateSource {
    /// Loads and checks the template. `fill` substitutes a matrix combination's values.
    pub fn load(
        self,
        fill: impl FnOnce(&mut Value),
        warnings: &mut Vec<String>,
    ) -> Result<Template> {
        let (name, Manifest(mut manifest)) = match self {
            Self::File(path) => (file::name(&path), yaml::read(&path)?),
            Self::Read(path, manifest) => (file::name(&path), manifest),
            Self::Inline(manifest) => ("podTemplate".into(), manifest),
        };
        fill(&mut manifest);
        Template::new(manifest, warnings).context(name)
    }
}

impl Template {
    fn new(mut manifest: Value, warnings: &mut Vec<String>) -> Result<Self> {
        let size = manifest.to_string().len();
        ensure!(size <= MAX_BYTES, "the manifest is over the limit of {} KiB", MAX_BYTES >> 10);
        let is_job = match manifest["kind"].as_str() {
            Some("Job") => true,
            Some("Pod") => false,
            Some(other) => bail!("expected a Job or a Pod, not a {other}"),
            None => manifest["spec"]["template"].is_object(),
        };
        check_keys(&manifest, &["apiVersion", "kind", "metadata", "spec", "status"])?;
        if manifest["metadata"]["namespace"].is_string() {
            warnings.push("the pod template's namespace is ignored: choose it with -n".into());
        }
        let is_exported = ["uid", "resourceVersion", "creationTimestamp"]
            .iter()
            .any(|key| !manifest["metadata"][key].is_null());
        let mut template = Self::default();
        if is_job {
            (template.job.labels, template.job.annotations) = metadata(&manifest)?;
            let Value::Object(mut spec) = manifest["spec"].take() else {
                bail!("the Job has no spec");
            };
            manifest = spec.remove("template").context("the Job has no spec.template")?;
            check_keys(&manifest, &["metadata", "spec"])?;
            template.take_job_spec(spec, warnings)?;
        }
        let (labels, annotations) = metadata(&manifest)?;
        let mut spec = container::remove(&mut manifest, "spec").unwrap_or_else(|| json!({}));
        check_shape(&spec, "spec", "")?;
        if is_exported && !is_job {
            drop_what_the_cluster_wrote(&mut spec);
        }
        if container::remove(&mut spec, "activeDeadlineSeconds").is_some() {
            warnings.push(DEADLINE_IGNORED.into());
        }
        template.pod =
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
        Ok(template)
    }

    fn take_job_spec(
        &mut self,
        mut spec: Map<String, Value>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        ensure!(
            spec.get("completionMode").is_none_or(|mode| mode != "Indexed"),
            "an Indexed Job cannot be the template, since each test gets a Job with one pod: \
             remove completionMode, and name the shards as tests"
        );
        spec.remove("selector");
        spec.remove("manualSelector");
        if spec.remove("activeDeadlineSeconds").is_some() {
            warnings.push(DEADLINE_IGNORED.into());
        }
        if let Some(ttl) = spec.remove("ttlSecondsAfterFinished") {
            let ttl = ttl.as_u64().context("ttlSecondsAfterFinished must be a whole number")?;
            self.ttl = Some(Duration::from_secs(ttl));
        }
        self.job.spec = spec;
        Ok(())
    }
}

/// Cleans the spec of a pod that was exported from a cluster: removes its node, and the fields that
/// admission added for that one pod.
fn drop_what_the_cluster_wrote(spec: &mut Value) {
    for field in ["nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"] {
        container::remove(spec, field);
    }
    let drop_items = |list: Option<&mut Value>, is_added: fn(&Value) -> bool| {
        list.and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|items| items.retain(|it| !is_added(it)));
    };
    let is_token =
        |it: &Value| it["name"].as_str().is_some_and(|name| name.starts_with("kube-api-access-"));
    drop_items(spec.get_mut("volumes"), is_token);
    for kind in ["initContainers", "containers"] {
        for container in spec.get_mut(kind).into_iter().flat_map(container::list) {
            drop_items(container.get_mut("volumeMounts"), is_token);
        }
    }
    // The API server's default tolerations would keep a test on a dead node for five minutes.
    drop_items(spec.get_mut("tolerations"), |it| {
        it["tolerationSeconds"] == 300
            && it["key"].as_str().is_some_and(|key| key.starts_with("node.kubernetes.io/"))
    });
    drop_items(spec.get_mut("schedulingGates"), |it| {
        it["name"].as_str().is_some_and(|name| name.starts_with("kueue.x-k8s.io/"))
    });
}

const DEADLINE_IGNORED: &str =
    "the pod template's activeDeadlineSeconds is ignored: use --test-timeout";

/// Refuses unknown keys, since a field that is indented one level too little would be silently
/// lost.
fn check_keys(manifest: &Value, known: &[&str]) -> Result<()> {
    let fields = manifest.as_object().context("expected metadata and spec")?;
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => bail!("unknown key {key:?}; a pod's fields go under spec"),
        None => Ok(()),
    }
}

type Strings = BTreeMap<String, String>;

/// The manifest's labels and annotations. The rest of `metadata` describes a single object, and
/// cannot be copied.
fn metadata(manifest: &Value) -> Result<(Strings, Strings)> {
    let read = |field| {
        let given = Option::<Strings>::deserialize(&manifest["metadata"][field])
            .with_context(|| format!("metadata.{field} must be a mapping"))?;
        let own = |(key, _): &(String, String)| !FOREIGN.iter().any(|start| key.starts_with(start));
        anyhow::Ok(given.into_iter().flatten().filter(own).collect())
    };
    Ok((read("labels")?, read("annotations")?))
}

/// Checks the types of the fields that the plugin edits in a pod's spec. The API server checks the
/// other fields.
fn check_shape(value: &Value, path: &str, key: &str) -> Result<()> {
    const MAPPINGS: [&str; 7] = [
        "",
        "securityContext",
        "capabilities",
        "seccompProfile",
        "resources",
        "requests",
        "limits",
    ];
    const LISTS_OF_MAPPINGS: [&str; 8] = [
        "containers",
        "initContainers",
        "env",
        "envFrom",
        "volumes",
        "volumeMounts",
        "tolerations",
        "imagePullSecrets",
    ];
    if MAPPINGS.contains(&key) {
        for (key, value) in
            value.as_object().with_context(|| format!("{path} must be a mapping"))?
        {
            check_shape(value, &format!("{path}.{key}"), key)?;
        }
    } else if LISTS_OF_MAPPINGS.contains(&key) {
        let items = value.as_array().with_context(|| format!("{path} must be a list"))?;
        for (index, item) in items.iter().enumerate() {
            check_shape(item, &format!("{path}[{index}]"), "")?;
        }
    } else if ["command", "args", "drop"].contains(&key) {
        ensure!(value.is_array(), "{path} must be a list");
    }
    Ok(())
}

impl From<OsString> for TemplateSource {
    fn from(path: OsString) -> Self {
        Self::File(path.into())
    }
}

impl<'de> Deserialize<'de> for TemplateSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        TextOr::read(deserializer, |path| Ok(Self::File(path.into())), |m| Ok(Self::Inline(m)))
    }
}

impl JsonSchema for TemplateSource {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "PodTemplate".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        TextOr::<Map<String, Value>>::json_schema(generator)
    }
}
