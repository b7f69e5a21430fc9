//! Finds out, before anything is created, whether a run can work.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{ApiError, Cluster, Resource, by_label};
use crate::model::{Bounds, NamespaceRules, Plan};
use crate::observe::quota;

const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

pub const WITHOUT_ATTACH: &str = "--workers needs that right (get and create on pods/attach). \
    Ask for it or, with a framework, use --batch auto instead";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Right {
    verb: &'static str,
    /// The resource, in the form that `kubectl auth can-i` takes.
    resource: &'static str,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)
    }
}

/// The rights needed to store a run that has `--source` or `--env`. A driver needs neither right.
pub const SECRET_RIGHTS: [Right; 2] =
    [Right { verb: "create", resource: "secrets" }, Right { verb: "get", resource: "secrets" }];

/// The rights that a driver needs. The built-in `edit` role has all of them.
pub fn rights(artifacts: bool) -> Vec<Right> {
    let always: [(_, &[_]); 5] = [
        ("jobs.batch", &["create", "get", "list", "watch", "patch", "delete"]),
        ("pods", &["list", "watch", "patch", "delete"]),
        ("pods/log", &["get"]),
        ("configmaps", &["create", "get", "update", "patch"]),
        ("events", &["list"]),
    ];
    let transfer: [(_, &[_]); 2] =
        [("pods/exec", &["get", "create"]), ("pods/attach", &["get", "create"])];
    let needed = always.into_iter().chain(transfer.into_iter().filter(|_| artifacts));
    needed
        .flat_map(|(resource, verbs)| verbs.iter().map(move |verb| Right { verb, resource }))
        .collect()
}

async fn allowed(cluster: &Cluster, right: Right) -> Result<bool, ApiError> {
    let (resource, subresource) = right.resource.split_once('/').unwrap_or((right.resource, ""));
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let review = json!({"spec": {"resourceAttributes": {
        "namespace": cluster.namespace(), "verb": right.verb,
        "group": group, "resource": resource, "subresource": subresource,
    }}});
    let answer: Value =
        cluster.persist(|| cluster.post(Resource::AccessReviews, &review, false)).await?;
    Ok(answer["status"]["allowed"] == true)
}

pub async fn missing_rights(cluster: &Cluster, rights: &[Right]) -> Result<Vec<Right>, ApiError> {
    // Concurrency is limited because each concurrent request opens a connection of its own.
    let questions = stream::iter(rights).map(|&right| allowed(cluster, right));
    let answers: Vec<bool> = questions.buffered(4).try_collect().await?;
    Ok(rights
        .iter()
        .zip(answers)
        .filter(|(_, allowed)| !allowed)
        .map(|(&right, _)| right)
        .collect())
}

pub async fn require_rights(cluster: &Cluster, plan: &Plan) -> anyhow::Result<()> {
    let mut needed = rights(plan.saves_artifacts());
    let attach = ["get", "create"].map(|verb| Right { verb, resource: "pods/attach" });
    let for_workers = plan.settings.workers.is_some() && !plan.saves_artifacts();
    needed.extend(attach.into_iter().filter(|_| for_workers));
    needed.extend(SECRET_RIGHTS.into_iter().filter(|_| plan.settings.secrets_to_store() > 0));
    let missing = missing_rights(cluster, &needed).await?;
    let why = if missing.iter().any(|right| SECRET_RIGHTS.contains(right)) {
        " (--source and the values of --env are stored as Secrets)"
    } else {
        ""
    };
    if for_workers && !missing.is_empty() && missing.iter().all(|it| attach.contains(it)) {
        bail!("in namespace {} you may not attach to pods. {WITHOUT_ATTACH}", cluster.namespace());
    }
    let missing: Vec<String> = missing.iter().map(Right::to_string).collect();
    if !missing.is_empty() {
        bail!(
            "in namespace {} you may not: {}{why}. The built-in role \"edit\" grants all that a run \
             needs: ask an administrator for it, or choose another namespace with -n",
            cluster.namespace(),
            missing.join(", ")
        );
    }
    Ok(())
}

pub async fn require_exec(cluster: &Cluster) -> anyhow::Result<()> {
    let needed = ["get", "create"].map(|verb| Right { verb, resource: "pods/exec" });
    let missing: Vec<String> =
        missing_rights(cluster, &needed).await?.iter().map(Right::to_string).collect();
    if !missing.is_empty() {
        bail!(
            "in namespace {} you may not: {}. The built-in role \"edit\" grants that: ask an administrator for it",
            cluster.namespace(),
            missing.join(", ")
        );
    }
    Ok(())
}

/// Reads the namespace's rules for pods. Rules that the user may not read are treated as absent.
pub async fn namespace_rules(cluster: &Cluster) -> anyhow::Result<NamespaceRules> {
    fn unless_forbidden<T: Default>(result: Result<T, ApiError>) -> Result<T, ApiError> {
        match result {
            Err(error) if error.is_forbidden() => Ok(T::default()),
            result => result,
        }
    }
    let bounds = |mut range: Value| {
        serde_json::from_value::<Vec<Bounds>>(range["spec"]["limits"].take()).ok()
    };
    let namespace =
        unless_forbidden(cluster.get::<Value>(Resource::Namespaces, cluster.namespace()).await)?;
    let ranges =
        unless_forbidden(cluster.list(Resource::LimitRanges, &by_label(""), bounds).await)?;
    let has_range =
        |it: Value| it["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"].is_string();
    Ok(NamespaceRules { assigns_users: namespace.is_some_and(has_range), bounds: ranges.concat() })
}

/// Checks a Job and its pod by server-side dry runs. The pod needs its own check, because Pod
/// Security and a missing service account admit the Job and refuse only the pod. A full quota is
/// not an error, since the Job can wait. Returns the pod as [`try_pod`] does.
pub async fn try_job(cluster: &Cluster, job: &Value) -> anyhow::Result<Option<Value>> {
    match cluster.dry_run(Resource::Jobs, job).await {
        Err(error) if error.code() == Some(http::StatusCode::UNPROCESSABLE_ENTITY) => {
            return Err(crate::model::Exit::BadInput
                .because(format!("the cluster finds the Job invalid: {error}")));
        }
        result => unless_queued(result).context("the cluster refuses the run's Jobs")?,
    };
    try_pod(cluster, job).await
}

/// Checks by a server-side dry run that a record's ConfigMaps would be admitted.
pub async fn try_record(cluster: &Cluster) -> anyhow::Result<()> {
    let labels = json!({testjobs_common::labels::RECORD_PART: "head"});
    let map = json!({"metadata": {"generateName": "testjobs-check-", "labels": labels}});
    let result = cluster.dry_run(Resource::ConfigMaps, &map).await;
    unless_queued(result).map(drop).context("the cluster refuses the run's record")
}

/// Checks by a server-side dry run that a record's Secrets would be admitted.
pub async fn try_secret(cluster: &Cluster) -> anyhow::Result<()> {
    let labels = json!({testjobs_common::labels::RECORD_PART: crate::job::secrets::ENV});
    let secret = json!({"metadata": {"generateName": "testjobs-check-", "labels": labels}});
    let result = cluster.dry_run(Resource::Secrets, &secret).await;
    unless_queued(result).map(drop).context("the cluster refuses the run's Secrets")
}

/// The result of a dry run, or `None` if the object would only have to wait for room in a quota.
pub fn unless_queued(result: Result<Value, ApiError>) -> anyhow::Result<Option<Value>> {
    match result {
        Err(error) if error.is_quota() => {
            quota::never_fits(&error.to_string()).map_or(Ok(None), |why| bail!(why))
        }
        result => Ok(Some(result?)),
    }
}

/// Checks a Job's pod by a server-side dry run, if the user may create pods. Returns the admitted pod,
/// if there is one.
pub async fn try_pod(cluster: &Cluster, job: &Value) -> anyhow::Result<Option<Value>> {
    if !allowed(cluster, Right { verb: "create", resource: "pods" }).await? {
        return Ok(None);
    }
    let mut pod = job["spec"]["template"].clone();
    pod["metadata"]["generateName"] = json!("testjobs-check-");
    // The pod gets an owner, as it would from the Job controller. Otherwise a policy against bare
    // pods would refuse this check and not the real pods.
    let name = job["metadata"]["name"].as_str().unwrap_or("testjobs-check");
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": NO_UID, "controller": true}
    ]);
    // A new namespace gets its default service account a moment after the namespace is created.
    for tries_left in (0..20).rev() {
        match cluster.dry_run(Resource::Pods, &pod).await {
            Err(error)
                if tries_left > 0
                    && error.to_string().contains("serviceaccount \"default\" not found") =>
            {
                sleep(Duration::from_millis(250)).await;
            }
            result => {
                return unless_queued(result).context("the cluster refuses the run's pods");
            }
        }
    }
    Ok(None)
}
