//! The `doctor` command. Every check works with the `edit` role alone, and creates nothing.

mod finding;
mod platforms;

use std::time::Duration;

use http::header;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::ResourceExt;
use serde_json::{Value, json};
use testjobs_common::labels;

use self::finding::{Finding, Level};
use self::platforms::Signs;
use crate::console::print;
use crate::job::platforms::fit_service_meshes;
use crate::k8s::preflight::{self, Right};
use crate::k8s::{ApiError, Cluster, Resource};
use crate::model::{Exit, Settings};
use crate::observe::is_webhook_failure;
use crate::runner::Session;
use crate::store::room;

const OLDEST_MINOR: u32 = 30;

/// The deadline is short because `doctor` should report an outage, where a run would wait it out.
const RETRY_DEADLINE: Duration = Duration::from_secs(2);

/// Check the cluster, your rights, the quota and the webhook, and say how to fix what is wrong
#[derive(Debug, clap::Args)]
#[command(after_help = "Exits 3 if a check fails.\n\nExamples:\n  kubectl testjobs doctor -n ci")]
pub struct DoctorArgs {
    /// Fail unless the webhook or the admission policy is in force in this namespace. The plugin itself does not
    /// need the webhook
    #[arg(long)]
    require_webhook: bool,
}

impl DoctorArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let cluster = session.cluster()?.with_retry_deadline(RETRY_DEADLINE);
        let mut failed = false;
        let mut report = |subject, finding: Finding| {
            failed |= finding.level == Level::Failed;
            print(|out| finding.write(subject, out))
        };
        let server = cluster.fetch("/version").await?;
        report("version", version(&server))?;
        report("rights", rights(&cluster).await?)?;
        report("quota", quota(&cluster).await)?;
        // These checks run concurrently, since a webhook that does not answer delays each of them.
        let ((pods, pod), mut webhook, record) =
            tokio::join!(pods(&cluster), webhook(&cluster), preflight::try_record(&cluster));
        report("pods", pods)?;
        if let Some(finding) = record.err().and_then(|error| by_webhook(&format!("{error:#}"))) {
            report("record", finding)?;
        }
        if self.require_webhook && webhook.level == Level::Warning {
            webhook.level = Level::Failed;
        }
        report("webhook", webhook)?;
        // A cluster may hide its list of APIs, and a run does not need that list.
        let apis = cluster.fetch("/apis").await.unwrap_or_default();
        for finding in (Signs { address: cluster.address(), server, apis, pod }).findings() {
            report("platform", finding)?;
        }
        Ok(if failed { Exit::Incomplete } else { Exit::Success })
    }
}

fn version(server: &Value) -> Finding {
    let name = format!("Kubernetes {}", server["gitVersion"].as_str().unwrap_or_default());
    // Hosted clusters report a minor version such as "30+".
    let minor = server["minor"].as_str().and_then(|minor| minor.trim_end_matches('+').parse().ok());
    if minor.is_some_and(|minor: u32| minor < OLDEST_MINOR) {
        return Finding::failed(
            format!("{name} is too old"),
            format!("Use 1.{OLDEST_MINOR} or later."),
        );
    }
    Finding::ok(name)
}

async fn rights(cluster: &Cluster) -> Result<Finding, ApiError> {
    let namespace = cluster.namespace();
    let all = [&preflight::rights(true)[..], &preflight::SECRET_RIGHTS].concat();
    let missing = preflight::missing_rights(cluster, &all).await?;
    let names = missing.iter().map(Right::to_string).collect::<Vec<_>>().join(", ");
    let fact = format!("in namespace {namespace} you may not: {names}");
    let remedy = format!(
        "Ask for: kubectl create rolebinding testjobs -n {namespace} --clusterrole=edit --user=YOU"
    );
    Ok(if missing.is_empty() {
        Finding::ok(format!("you have all that a run needs in namespace {namespace}"))
    } else if preflight::rights(false).iter().any(|needed| missing.contains(needed)) {
        Finding::failed(fact, remedy)
    } else {
        let for_secrets = |right| preflight::SECRET_RIGHTS.contains(right);
        let users = if missing.iter().all(for_secrets) {
            "--source and --env need"
        } else if missing.iter().any(for_secrets) {
            "--artifacts, --source and --env need"
        } else {
            "--artifacts needs"
        };
        Finding::warning(fact, format!("Only {users} these. {remedy}"))
    })
}

async fn quota(cluster: &Cluster) -> Finding {
    match room::quotas(cluster).await {
        Ok(quotas) => match room::lack_for_run(cluster, None, &Settings::default()).await {
            Some(lack) => {
                Finding::failed(usage(&quotas).fact, format!("No run can start: {lack}."))
            }
            None => usage(&quotas),
        },
        Err(error) => Finding::warning(
            format!("not checked: {error}"),
            "A run does not need to read the quota.",
        ),
    }
}

fn usage(quotas: &[ResourceQuota]) -> Finding {
    let (mut all, mut full) = (Vec::new(), Vec::new());
    for quota in quotas {
        let status = quota.status.clone().unwrap_or_default();
        let used = status.used.unwrap_or_default();
        for (resource, hard) in status.hard.iter().flatten().filter(|(name, _)| runs_use(name)) {
            let (used, hard) = (used.get(resource).map_or("0", |used| &used.0), &hard.0);
            let line = format!("{resource} {used}/{hard} ({})", quota.name_any());
            // The server formats equal quantities identically. A count can exceed a quota that was
            // lowered.
            let counts = used.parse::<u64>().ok().zip(hard.parse::<u64>().ok());
            if used == hard || counts.is_some_and(|(used, hard)| used > hard) {
                full.push(line.clone());
            }
            all.push(line);
        }
    }
    if !full.is_empty() {
        let remedy =
            "A run waits for room. Raise the quota, or free some with kubectl testjobs delete.";
        return Finding::warning(format!("used up: {}", full.join(", ")), remedy);
    }
    Finding::ok(if all.is_empty() { "no quota limits a run".into() } else { all.join(", ") })
}

fn runs_use(resource: &str) -> bool {
    let prefixes = ["count/", "requests.", "limits."];
    let name = prefixes.iter().find_map(|prefix| resource.strip_prefix(prefix)).unwrap_or(resource);
    ["jobs.batch", "pods", "configmaps", "secrets", "cpu", "memory", "ephemeral-storage"]
        .contains(&name)
}

/// A Job that sets none of the fields that the webhook's policy would set.
fn probe(labels: &Value) -> Value {
    json!({
        "metadata": {"generateName": "testjobs-doctor-", "labels": labels},
        "spec": {"template": {"spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "test", "image": "testjobs-doctor"}],
        }}},
    })
}

/// Also returns the pod as the cluster would admit it, or null.
async fn pods(cluster: &Cluster) -> (Finding, Value) {
    // The Job opts out of the webhook, so that this check does not depend on the webhook's state.
    let mut job = probe(&json!({labels::TEST_JOB: "false"}));
    fit_service_meshes(&mut job["spec"]["template"]);
    match preflight::try_job(cluster, &job).await {
        Ok(pod) => {
            (Finding::ok("a dry run of a plain test is not refused"), pod.unwrap_or_default())
        }
        Err(error) => (refused_pod(format!("{error:#}")), Value::Null),
    }
}

fn refused_pod(fact: String) -> Finding {
    if let Some(finding) = by_webhook(&fact) {
        finding
    } else if fact.contains("can never fit") {
        Finding::failed(fact, "Try your own suite with kubectl testjobs run --dry-run=server.")
    } else if fact.contains("violates PodSecurity") {
        Finding::warning(fact, "Run with --restricted.")
    } else if fact.contains("must specify") {
        Finding::warning(fact, "Run with --requests and --limits.")
    } else if fact.contains("namespaces \"") && fact.contains("not found") {
        Finding::failed(fact, "Create the namespace, or choose another with --namespace.")
    } else {
        Finding::warning(fact, "Try your own suite with kubectl testjobs run --dry-run=server.")
    }
}

/// The finding for a refusal, if an admission webhook caused it.
fn by_webhook(refusal: &str) -> Option<Finding> {
    let remedy = if is_webhook_failure(refusal) {
        "To find it: kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations"
    } else if refusal.contains("admission webhook") && refusal.contains("denied the request") {
        "The webhook may still admit your own suite: try kubectl testjobs run --dry-run=server."
    } else {
        return None;
    };
    Some(Finding::failed(refusal, remedy))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Treatment {
    /// The webhook, or else the admission policy of `manifests/policy`, has mutated the Job.
    Mutated(&'static str),
    Warned,
    Untouched,
}

async fn webhook(cluster: &Cluster) -> Finding {
    let treat = async |labels| cluster.persist(|| treatment(cluster, probe(&labels))).await;
    match treat(json!({labels::TEST_JOB: "true"})).await {
        Ok(Treatment::Mutated(by))
            if matches!(treat(json!({})).await, Ok(Treatment::Mutated(_))) =>
        {
            Finding::ok(format!("{by} mutates every Job in this namespace"))
        }
        Ok(Treatment::Mutated(by)) => {
            Finding::ok(format!("{by} mutates Jobs labelled {}=true", labels::TEST_JOB))
        }
        Ok(Treatment::Warned) => Finding::warning(
            "it only warns, and changes no Job",
            "Set \"mode: enforce\" in its policy.yaml, and apply the manifests again.",
        ),
        Ok(Treatment::Untouched) => Finding::warning(
            "it does not mutate test Jobs here: it is not installed, or the namespace is exempt",
            "The plugin works without it. For other clients' Jobs: kubectl apply -k manifests",
        ),
        Err(error) => outage(&error.to_string()),
    }
}

/// Finds out what the webhook does to `job`. Its `warn` mode shows only in the response's headers.
async fn treatment(cluster: &Cluster, job: Value) -> Result<Treatment, ApiError> {
    let response = cluster.open(cluster.creation(Resource::Jobs, &job, true)?).await?;
    let mut warnings = response.headers().get_all(header::WARNING).iter();
    let warned = warnings.any(|text| text.as_bytes().starts_with(b"299 - \"testjobs: "));
    let job: Value = cluster.decode(response).await?;
    let pod_label = &job["spec"]["template"]["metadata"]["labels"][labels::TEST_JOB];
    Ok(if job["spec"]["backoffLimit"] == 0 && pod_label == "true" {
        let by_policy = job["metadata"]["labels"]["testjobs.dev/admitted-by"] == "policy";
        Treatment::Mutated(if by_policy { "an admission policy, with no server," } else { "it" })
    } else if warned {
        Treatment::Warned
    } else {
        Treatment::Untouched
    })
}

fn outage(message: &str) -> Finding {
    const PODS: &str = "-n testjobs-system -l app.kubernetes.io/name=testjobs-webhook";
    if !(is_webhook_failure(message) && message.contains(".testjobs.dev\"")) {
        return by_webhook(message).unwrap_or_else(|| {
            Finding::warning(
                format!("not checked: {message}"),
                "Fix that error, and run doctor again.",
            )
        });
    }
    let remedy = if message.contains("x509") {
        format!("Its certificate is not trusted. For the cause: kubectl logs {PODS}")
    } else if message.contains("not found") {
        "It is half removed. Apply its manifests again, or: kubectl delete \
         mutatingwebhookconfiguration testjobs"
            .into()
    } else if ["deadline exceeded", "i/o timeout", "Client.Timeout"]
        .iter()
        .any(|sign| message.contains(sign))
    {
        "Let the API server reach its pods on port 10250.".into()
    } else {
        format!("No replica is ready. For the cause: kubectl describe pods {PODS}")
    };
    Finding::failed(format!("no test Job can be created: {message}"), remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_before_the_oldest_fail() {
        for (minor, level) in [("29", Level::Failed), ("29+", Level::Failed), ("30+", Level::Ok)] {
            assert_eq!(version(&json!({"minor": minor})).level, level);
        }
    }

    #[test]
    fn a_quota_is_used_up_only_in_what_runs_need() {
        let finding = |used: Value| {
            let hard = json!({"pods": "4", "limits.memory": "1Gi", "services": "0"});
            let quota = json!({"metadata": {"name": "q"}, "status": {"hard": hard, "used": used}});
            usage(&[serde_json::from_value(quota).unwrap()]).fact
        };
        assert_eq!(finding(json!({"pods": "3"})), "limits.memory 0/1Gi (q), pods 3/4 (q)");
        assert_eq!(
            finding(json!({"pods": "10", "limits.memory": "1Gi"})),
            "used up: limits.memory 1Gi/1Gi (q), pods 10/4 (q)"
        );
    }

    #[test]
    fn each_kind_of_outage_has_its_remedy_and_other_webhooks_are_not_blamed_on_ours() {
        for (cause, remedy) in [
            ("tls: failed to verify certificate: x509: unknown authority", "kubectl logs"),
            ("service \"testjobs-webhook\" not found", "half removed"),
            ("context deadline exceeded", "port 10250"),
            ("Post /mutate?timeout=10s: connect: connection refused", "No replica is ready"),
        ] {
            let found =
                outage(&format!("failed calling webhook \"labelled.testjobs.dev\": {cause}"));
            assert!(found.remedy.unwrap().contains(remedy), "{cause}");
        }
        let other = outage("failed calling webhook \"other.example\"");
        assert_eq!(other.level, Level::Failed);
        assert!(other.remedy.unwrap().contains("To find it"));
    }
}
