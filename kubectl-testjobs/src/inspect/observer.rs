//! Judges Jobs from successive direct reads, by the engine's rules, without acting on them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use crate::engine::{Ended, Evidence, grade_after};
use crate::evidence::Collector;
use crate::job::Namer;
use crate::journal::{Entry, Ledger};
use crate::k8s::Cluster;
use crate::model::{Attempt, Cause, Digests, Notice, Reason, Run, TestId, since};
use crate::observe::{Ending, JobState, JobView, Limits, PodView, Snapshot};
use crate::store::room;

/// The shortest pause between two lists of events, for which the server scans every event.
const DIAGNOSE_PAUSE: Duration = Duration::from_secs(5);

/// A start that takes this long is reported, even if nothing is known to block it.
const SLOW_START: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct JobObserver {
    /// The Jobs that have no verdict yet, by name.
    open: BTreeMap<String, (Vec<TestId>, JobState)>,
    diagnosed_at: Timestamp,
}

/// A Job whose attempt has ended.
pub struct EndedJob {
    job: String,
    pub tests: Vec<TestId>,
    seen: JobState,
    pub ending: Ending,
}

impl JobObserver {
    /// Takes in a fresh list of Jobs and pods. For a Job that is not yet tracked, `admit` returns
    /// its tests, or `None` to ignore the Job.
    pub fn see(
        &mut self,
        snapshot: Snapshot,
        mut admit: impl FnMut(&JobView) -> Option<Vec<TestId>>,
    ) {
        let as_of = snapshot.as_of;
        let mut by_job: HashMap<String, Snapshot> = HashMap::new();
        for job in snapshot.jobs {
            if !self.open.contains_key(&job.name) {
                let Some(tests) = admit(&job) else { continue };
                self.open.insert(job.name.clone(), (tests, JobState::new(as_of)));
            }
            by_job.entry(job.name.clone()).or_default().jobs.push(job);
        }
        for pod in snapshot.pods {
            by_job.entry(pod.job.clone()).or_default().pods.push(pod);
        }
        let holds_room = |pod: &PodView| pod.node.is_some() && !pod.over;
        let run_holds_room = by_job.values().flat_map(|part| &part.pods).any(holds_room);
        for (job, (_, seen)) in &mut self.open {
            seen.see_all(Snapshot { as_of, ..by_job.remove(job).unwrap_or_default() }, as_of);
            seen.excuse_wait(run_holds_room, as_of);
        }
    }

    /// Reads the warning Events, if a Job is waiting and its status does not say why.
    pub async fn diagnose(&mut self, cluster: &Cluster) {
        if since(self.diagnosed_at, cluster.now()) < DIAGNOSE_PAUSE
            || !self.open.values().any(|(_, seen)| is_unexplained(seen))
        {
            return;
        }
        self.diagnosed_at = cluster.now();
        let warning_events = room::warning_events(
            &cluster.with_retry_deadline(Duration::ZERO),
            &room::Census::default(),
        )
        .await;
        let newest = warning_events.into_iter().flatten().map(|c| (c.uid.clone(), c)).collect();
        self.open.values_mut().for_each(|(_, seen)| seen.see_warnings(&newest));
    }

    pub fn retain(&mut self, keep: impl Fn(&str, &[TestId]) -> bool) {
        self.open.retain(|job, (tests, _)| keep(job, tests));
    }

    /// Removes and returns the Jobs for which `ending` returns an ending.
    pub fn take_ended(
        &mut self,
        ending: impl Fn(&[TestId], &JobState) -> Option<Ending>,
    ) -> Vec<EndedJob> {
        let endings: Vec<(String, Ending)> = self
            .open
            .iter()
            .filter_map(|(job, (tests, seen))| Some((job.clone(), ending(tests, seen)?)))
            .collect();
        let take = |(job, ending)| {
            self.open.remove_entry(&job).map(|(job, (tests, seen))| EndedJob {
                job,
                tests,
                seen,
                ending,
            })
        };
        endings.into_iter().filter_map(take).collect()
    }

    /// Adds the attempts that are in progress to `run`.
    pub fn show(&self, run: &mut Run) {
        for (job, (tests, seen)) in &self.open {
            let cause = seen.obstacle().map(|obstacle| obstacle.cause);
            let attempt = Attempt {
                reason: cause.as_ref().map(|cause| cause.reason.clone()),
                message: cause.map(|cause| cause.message),
                sidecar_logs: None,
                ..seen.execution(job, seen.pods().next_back().map(|pod| &pod.view)).open_attempt()
            };
            for test in tests {
                run.tests.to_mut()[test.0].attempts.push(attempt.clone());
            }
        }
    }

    pub fn notices(&self, now: Timestamp) -> Vec<Notice> {
        let waiting = |(job, (tests, seen)): (&String, &(Vec<TestId>, JobState))| {
            Some(Notice::Waiting {
                job: job.clone(),
                test: tests[0],
                cause: seen
                    .obstacle()
                    .map(|obstacle| obstacle.cause)
                    .or_else(|| slow_start(seen, now))?,
            })
        };
        self.open.iter().filter_map(waiting).collect()
    }
}

fn is_unexplained(seen: &JobState) -> bool {
    seen.waits_unexplained() && seen.test_is_open()
}

fn slow_start(seen: &JobState, now: Timestamp) -> Option<Cause> {
    let slow = is_unexplained(seen) && since(seen.job.as_ref()?.created, now) >= SLOW_START;
    let message = match seen.pods().next_back() {
        None => "the Job has no pod yet",
        Some(pod) if pod.view.node.is_none() => "no scheduler has looked at the pod yet",
        Some(pod) if pod.view.others_running => "the pod's init containers are still running",
        Some(_) => "the node is still pulling images or creating containers",
    };
    slow.then(|| Cause::new(Reason::Starting, message))
}

/// Whether `job` is the Job of the next attempt at `tests`, none of which has a verdict.
pub fn is_current(namer: &Namer, ledger: &Ledger, job: &str, tests: &[TestId]) -> bool {
    let open =
        |&test: &TestId| test.0 < ledger.plan().tests.len() && ledger.verdict(test).is_none();
    !tests.is_empty() && tests.iter().all(open) && job == namer.name(ledger, tests)
}

/// The limits for another client's Job, which has no test timeout.
pub fn foreign_limits(ledger: &Ledger) -> Limits {
    Limits { test_timeout: None, start_timeout: ledger.plan().settings.start_timeout }
}

/// Returns the journal entries that a driver would store for `ended`. Logs are read only to be
/// saved in `folder`, or to parse a framework's report.
pub async fn entries(
    cluster: &Cluster,
    ledger: &Ledger,
    digests: &Digests,
    ended: Vec<EndedJob>,
    folder: Option<&Path>,
) -> Vec<Entry> {
    let collector =
        Collector::new(cluster.clone(), Arc::clone(ledger.plan()), folder.map(Path::to_owned));
    let entry = async |EndedJob { job, tests, seen, ending }: EndedJob| {
        let reads_logs = folder.is_some() || ledger.plan().part_of(tests[0]).framework.is_some();
        let evidence = match ending.pod.as_ref().filter(|pod| reads_logs && pod.has_log()) {
            Some(pod) => {
                collector.collect_rest(&job, pod, false).await;
                collector.collect(&job, &tests, pod, None).await
            }
            None => Evidence::default(),
        };
        let mut facts = seen.execution(&job, ending.pod.as_ref());
        facts.pod.sidecars &= folder.is_some();
        Entry::Ended(Box::new(grade_after(
            ledger,
            0,
            digests,
            Ended {
                interruption: ending.interruption,
                ..Ended::new(facts, &tests, &ending.end, &evidence)
            },
        )))
    };
    stream::iter(ended).map(entry).buffered(16).collect().await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Plan, Test};

    #[test]
    fn another_clients_job_may_take_any_time_to_start_and_the_wait_is_explained() {
        let ledger = Ledger::new(Arc::new(Plan::new(String::new(), vec![Test::named("a")])));
        let job = JobView { name: "a".into(), uid: "j".into(), ..JobView::default() };
        let pod = PodView {
            job: "a".into(),
            job_uid: "j".into(),
            node: Some("node".into()),
            others_running: true,
            ..PodView::default()
        };
        let mut observer = JobObserver::default();
        for (seconds, told) in [(1, false), (30, true), (86_400, true)] {
            let as_of = Timestamp::from_second(seconds).unwrap();
            let snapshot = Snapshot { as_of, jobs: vec![job.clone()], pods: vec![pod.clone()] };
            observer.see(snapshot, |_| Some(vec![TestId(0)]));
            let judge = |_: &[TestId], seen: &JobState| {
                seen.judge(foreign_limits(&ledger), as_of).ending().cloned()
            };
            assert!(observer.take_ended(judge).is_empty());
            let notices = format!("{:?}", observer.notices(as_of));
            assert_eq!(notices.contains("init containers"), told);
        }
    }
}
