//! The webhook is in the path of every test Job, so it must answer through every routine change.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testjobs_tests::{Cluster, Flags, Kind, Namespace, eventually, name_of, until};

use super::{Install, SECRET, SYSTEM, is_mutated, overlay, policy_overlay, test_job};

/// Creates test Jobs from several threads until it is dropped.
struct Stream(Arc<Tally>);

#[derive(Default)]
struct Tally {
    admitted: AtomicUsize,
    faults: Mutex<Vec<String>>,
}

impl Stream {
    fn start(ns: &Namespace) -> Self {
        let tally = Arc::new(Tally::default());
        // One thread creates real Jobs. Faster threads send dry runs, which take the same path
        // through admission but add no load to the Job controller.
        for (query, pause) in [("", 200), ("?dryRun=All", 50), ("?dryRun=All", 50)] {
            let (api, tally) = (ns.cluster().api().clone(), Arc::downgrade(&tally));
            let path = Kind::Job.path(ns.name()) + query;
            thread::spawn(move || {
                loop {
                    let created = api.post(&path, &test_job(&json!({})));
                    let Some(tally) = tally.upgrade() else { return };
                    match created {
                        Ok(job) if is_mutated(&job) => {
                            tally.admitted.fetch_add(1, Ordering::Relaxed);
                        }
                        fault => tally.faults.lock().unwrap().push(format!("{fault:?}")),
                    }
                    drop(tally);
                    thread::sleep(Duration::from_millis(pause));
                }
            });
        }
        Self(tally)
    }

    /// Asserts that every create has been admitted correctly so far, and that some further creates
    /// are too.
    #[track_caller]
    fn survived(&self, what: &str) {
        let admitted = || self.0.admitted.load(Ordering::Relaxed);
        let enough = admitted() + 20;
        until("more Jobs", || {
            assert_eq!(*self.0.faults.lock().unwrap(), [""; 0], "during {what}");
            admitted() >= enough
        });
        eprintln!("{} Jobs admitted after {what}", admitted());
    }
}

impl Install {
    /// Waits until the Secret holds a CA other than `old`, and returns the new CA.
    fn await_new_ca(&self, old: &Value) -> Value {
        eventually("a new CA", || self.authority().filter(|new| new["key"] != old["key"]))
    }

    fn await_sole_trust_in(&self, ca: &Value) {
        until("the old CA to leave the caBundle", || {
            self.bundles().iter().all(|bundle| *bundle == ca["certificate"])
        });
    }
}

#[test]
fn no_create_fails_or_slips_through_during_restarts_and_rotations() {
    let install = Install(Cluster::own(Flags::default()));
    let cluster = &install.0;
    cluster.deploy_webhook();
    let ns = cluster.namespace();
    let stream = Stream::start(&ns);
    stream.survived("the start");

    let mut aged = install.authority().unwrap();
    aged["expires"] = json!(Timestamp::now() + SignedDuration::from_secs(36));
    cluster
        .api()
        .merge_patch(SECRET, &json!({"stringData": {"ca.json": aged.to_string()}}))
        .unwrap();
    let renewed = install.await_new_ca(&aged);
    install.await_sole_trust_in(&renewed);
    stream.survived("the renewal of a CA that was about to expire");

    // The deleted CA stays trusted for a minute, and the next steps happen meanwhile.
    cluster.api().delete(SECRET).unwrap();
    let replacement = install.await_new_ca(&renewed);

    overlay(cluster, &json!({})).kubectl(&["apply", "-k."]).success();
    stream.survived("a second apply");

    install.kubectl(&["delete", "pod", name_of(&install.pods()[0])]).success();
    install.await_rollout();
    stream.survived("the deletion of a replica");

    install.kubectl(&["rollout", "restart", "deployment/testjobs-webhook"]).success();
    install.await_rollout();
    install.end_old_pods();
    stream.survived("a rolling restart");

    install.apply(&policy_overlay(cluster, "labels: {team: platform}"));
    assert_eq!(ns.add(Kind::Job, &test_job(&json!({})))["metadata"]["labels"]["team"], "platform");
    stream.survived("a change of policy");

    install.await_sole_trust_in(&replacement);
    stream.survived("the replacement of a deleted CA");
}

#[test]
fn no_create_fails_during_a_drain_and_over_ipv6() {
    let install = Install(Cluster::own(Flags::three_nodes()));
    let cluster = &install.0;
    cluster.load_webhook();
    let only_ipv6 = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "testjobs-webhook", "namespace": SYSTEM},
        "spec": {"ipFamilyPolicy": "SingleStack", "ipFamilies": ["IPv6"]},
    });
    install.apply(&overlay(cluster, &json!({"patches": [{"patch": only_ipv6.to_string()}]})));
    install.await_admission();
    let slices = install.kubectl(&["get", "endpointslices", "-o=jsonpath={..addressType}"]);
    assert_eq!(slices.text(), "IPv6");
    let ns = cluster.namespace();
    let stream = Stream::start(&ns);
    stream.survived("the start");

    // The nodes are drained with no pause, so the second drain must wait for the first pod's
    // replacement.
    for pod in install.pods() {
        cluster.drain(pod["spec"]["nodeName"].as_str().unwrap());
    }

    stream.survived("the drain of both replicas' nodes");
}
