//! Saves an attempt's logs and artifacts. Nothing here returns an error: whatever cannot be fetched
//! is marked as missing.

mod assignments;
mod capture;
mod coverage;
mod follower;
mod gaps;
mod listings;
mod stamps;
#[cfg(test)]
mod tests;
mod unnamed;
mod worker;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use testjobs_common::naming::{MAX_NAME, slug};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use self::capture::{Capture, Captured};
pub use self::coverage::CoverageData;
pub use self::follower::Follower;
use self::listings::Listings;
pub use self::unnamed::temporary_file;
pub use self::worker::WorkerLog;
use crate::engine::{Evidence, Measured, Progress};
use crate::framework::Reader;
use crate::journal::{artifacts_path, log_path, sidecar_path};
use crate::k8s::logs::{self, ContainerRef};
use crate::k8s::{Cluster, artifacts};
use crate::model::{PartId, Plan, TestId, since};
use crate::observe::{Container, PodView};

/// By default the kubelet checks this often for logs over 10 MiB, and rotates them. The kubelet
/// serves only the current file, and does not reveal that there were earlier files.
const ROTATION_CHECK: Duration = Duration::from_secs(10);

/// A log of this size may have lost a part to rotation, no matter how the log was read.
pub const ROTATION_RISK: u64 = 8 << 20;

/// How long to retry fetching a log from a node. Time during which the API server is down does not
/// count.
const NODE_RETRY_DEADLINE: Duration = Duration::from_secs(15);

/// Each follower uses one of the node's 128 inotify instances, which the kubelet needs too.
const FOLLOWERS_PER_NODE: usize = 32;

pub struct Collector {
    cluster: Cluster,
    plan: Arc<Plan>,
    /// The results folder. With `None`, logs are read but not saved.
    folder: Option<PathBuf>,
    /// Limits the number of followers on each node.
    follower_permits: Mutex<HashMap<Option<String>, Arc<Semaphore>>>,
    listings: Listings,
    /// The coverage data that waits to be stored, by the path of the log that held it.
    coverage: Mutex<HashMap<PathBuf, CoverageData>>,
}

/// The container whose log explains an attempt: the test's container, or an init container that
/// failed.
fn source(pod: &PodView) -> ContainerRef<'_> {
    let init = pod.failed_init.as_ref().filter(|_| pod.test == Container::Waiting);
    ContainerRef { pod: &pod.name, container: init.map_or(&pod.container, |(name, _)| name) }
}

impl Collector {
    pub fn new(cluster: Cluster, plan: Arc<Plan>, folder: Option<PathBuf>) -> Self {
        Self {
            cluster,
            plan,
            folder,
            follower_permits: Mutex::default(),
            listings: Listings::default(),
            coverage: Mutex::default(),
        }
    }

    pub fn follow(
        &self,
        job: &str,
        tests: &[TestId],
        pod: PodView,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Follower {
        let mut follower_permits =
            self.follower_permits.lock().unwrap_or_else(PoisonError::into_inner);
        let follower_permits = follower_permits
            .entry(pod.node.clone())
            .or_insert_with(|| Arc::new(Semaphore::new(FOLLOWERS_PER_NODE)));
        let capture = self.capture(self.path(&log_path(job)).as_deref(), tests);
        Follower::start(self.cluster.clone(), pod, capture, Arc::clone(follower_permits), on_end)
    }

    pub async fn collect(
        &self,
        job: &str,
        tests: &[TestId],
        pod: &PodView,
        follower: Option<Follower>,
    ) -> Evidence {
        let path = self.path(&log_path(job));
        let follower = follower.filter(|follower| follower.pod_uid == pod.uid);
        let (log, artifacts) = tokio::join!(
            self.best_log(path.as_deref(), tests, pod, follower),
            self.artifacts(job, self.plan.test(tests[0]).part, pod)
        );
        let Some((capture, whole)) = log else {
            return Evidence { log_incomplete: true, artifacts, ..Evidence::default() };
        };
        let whole = whole && (capture.size < ROTATION_RISK || self.is_listing());
        Evidence { artifacts, ..self.evidence(capture, path.as_deref(), Some(tests[0]), whole) }
    }

    /// The progress of a running batch. `followed` is the progress according to the batch's
    /// follower. A stream can stall unnoticed, so the log is fetched again before giving an answer
    /// that would time the batch out.
    pub async fn progress(&self, tests: &[TestId], pod: &PodView, followed: Progress) -> Progress {
        let followed_at = match followed {
            Progress::At(at) => Some(at),
            Progress::NoTestBegan | Progress::Unknown => None,
        };
        let is_recent = |at| since(at, self.cluster.now()) < self.plan.timeout(tests[0]) / 2;
        if followed_at.is_some_and(is_recent) {
            return followed;
        }
        let Some(fetched) = self.fetch(source(pod), None, tests).await else { return followed };
        match fetched.last_progress_at().max(followed_at) {
            Some(at) => Progress::At(at),
            None if followed == Progress::Unknown && !self.starts_on_time(pod).await => followed,
            None => Progress::NoTestBegan,
        }
    }

    /// Saves a reading of a log and turns the reading into evidence. `test` is any one of the log's
    /// tests.
    fn evidence(
        &self,
        capture: Capture,
        path: Option<&Path>,
        test: Option<TestId>,
        whole: bool,
    ) -> Evidence {
        let Captured { saved, disk_error, tail, reading, coverage } = self.keep(capture, path);
        reading.notes.warnings.iter().for_each(|warning| self.cluster.console().warn(warning));
        let hint =
            tail.as_deref().zip(test).and_then(|(tail, test)| self.plan.part_of(test).hint(tail));
        if let Some(hint) = hint {
            self.cluster.console().warn(hint);
        }
        let log_incomplete = !whole || disk_error.is_some();
        let coverage = match coverage.data.zip(path) {
            Some((data, path)) => {
                self.waiting_coverage().insert(path.to_owned(), data);
                Measured::WithData
            }
            None if coverage.is_measuring => Measured::WithoutData,
            None => Measured::Nothing,
        };
        Evidence { log: saved, log_incomplete, tail, reading, artifacts: false, coverage }
    }

    /// Hands over the coverage data that came with the log of the execution with this name.
    pub fn take_coverage(&self, execution: &str) -> Option<CoverageData> {
        self.waiting_coverage().remove(&self.path(&log_path(execution))?)
    }

    fn waiting_coverage(&self) -> MutexGuard<'_, HashMap<PathBuf, CoverageData>> {
        self.coverage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the better of a fetched log and a followed log, and whether that log is complete. A
    /// fetch is quick and has a definite end. A follower reads across rotations, and keeps the log
    /// of a pod that is gone.
    async fn best_log(
        &self,
        path: Option<&Path>,
        tests: &[TestId],
        pod: &PodView,
        follower: Option<Follower>,
    ) -> Option<(Capture, bool)> {
        let Some(follower) = follower else {
            let fetched = self.fetch(source(pod), path, tests).await?;
            return Some((fetched, self.starts_on_time(pod).await));
        };
        let seen = follower.snapshot();
        if seen.size >= ROTATION_RISK / 2 && !seen.broken {
            return self.followed_log(path, tests, pod, follower, None).await;
        }
        match self.fetch(source(pod), path, tests).await {
            Some(fetched)
                if fetched.size >= seen.size && fetched.head().starts_with(&seen.head) =>
            {
                // A follower that has read nothing yet may just be slow, and may still get the
                // beginning.
                let whole = (seen.prompt && seen.size > 0) || self.starts_on_time(pod).await;
                if whole || seen.broken || seen.size > 0 {
                    return Some((fetched, whole));
                }
                self.followed_log(path, tests, pod, follower, Some(fetched)).await
            }
            Some(rotated) if seen.broken => Some((rotated, false)),
            last @ Some(_) => self.followed_log(path, tests, pod, follower, last).await,
            None => {
                let followed = follower.finish(!matches!(pod.test, Container::Running(_))).await;
                followed.filter(|(capture, whole)| *whole || capture.size > 0)
            }
        }
    }

    /// The follower's log, completed from the node if necessary. A stream can end cleanly but
    /// early: when the kubelet restarts, or when the container ends while the follower is still in
    /// a rotated file. The missing end holds the test's result. `last` is a reading of the newest
    /// file, if one was already fetched.
    async fn followed_log(
        &self,
        path: Option<&Path>,
        tests: &[TestId],
        pod: &PodView,
        follower: Follower,
        last: Option<Capture>,
    ) -> Option<(Capture, bool)> {
        if matches!(pod.test, Container::Running(_)) {
            let (capture, whole) = follower.finish(false).await?;
            return Some(match last {
                Some(last) if capture.size == 0 => (last, whole),
                _ => (capture, whole),
            });
        }
        let (capture, whole) = follower.finish(true).await?;
        let node = self.cluster.with_retry_deadline(NODE_RETRY_DEADLINE);
        let read_end = || async {
            let mut end = Capture::new(None, None);
            logs::end(&node, source(pod), |bytes| end.feed(bytes)).await.map(|()| end)
        };
        let Some(end) = node.persist(read_end).await.ok().filter(|end| !capture.ends_like(end))
        else {
            return Some((capture, whole));
        };
        let last = match last.filter(|last| last.ends_like(&end)) {
            None => self.fetch(source(pod), path, tests).await,
            last => last,
        };
        Some(match last {
            Some(last) => (capture.completed_by(last, !whole), whole && self.is_listing()),
            None => (capture, false),
        })
    }

    /// Whether the run lists tests. A listing's log counts as complete here if it has its beginning
    /// and its end. The caller checks the middle, by a count or by listing again.
    fn is_listing(&self) -> bool {
        self.plan
            .tests
            .first()
            .and_then(|test| test.overrides.as_ref())
            .is_some_and(|it| it.verbatim)
    }

    /// Whether a log that was not followed can be trusted to have its beginning.
    async fn starts_on_time(&self, pod: &PodView) -> bool {
        let (start, end) = match &pod.test {
            Container::Running(start) => (Some(*start), Some(self.cluster.now())),
            Container::Ended(end) => (end.started, end.finished),
            Container::Waiting => (None, None),
        };
        let soon = |time| start.is_none_or(|start| since(start, time) < ROTATION_CHECK);
        end.is_none_or(soon)
            || logs::first_line_at(&self.cluster, source(pod)).await.is_some_and(soon)
    }

    async fn fetch(
        &self,
        source: ContainerRef<'_>,
        path: Option<&Path>,
        tests: &[TestId],
    ) -> Option<Capture> {
        let mut spent = Duration::ZERO;
        while spent < NODE_RETRY_DEADLINE {
            let start = Instant::now();
            let mut capture = self.capture(path, tests);
            let stamped = capture.wants_times();
            let receive = |bytes: &[u8]| capture.receive(bytes);
            match logs::stream_stamped(&self.cluster, source, false, stamped, || (), receive).await
            {
                Ok(()) => return Some(capture),
                Err(error) if error.is_transient() => sleep(Duration::from_millis(500)).await,
                Err(_) => return None,
            }
            spent += start.elapsed();
            // If the API server is down, wait for it without using up the node's retry deadline.
            self.cluster.is_up().await.then_some(())?;
        }
        None
    }

    async fn artifacts(&self, job: &str, part: PartId, pod: &PodView) -> bool {
        let wanted = self.plan.part(part).artifacts.is_some() && pod.test != Container::Waiting;
        let Some(folder) = self.path(&artifacts_path(job)).filter(|_| wanted) else { return false };
        if !pod.helper_running {
            if pod.interruption.is_none() {
                self.cluster.console().warn(
                    "artifacts were not saved, since the container that copies them is not running: \
                     if the image has no tar, name an image that has tar with --artifacts-image",
                );
            }
            return false;
        }
        let mut result = artifacts::save(&self.cluster, &pod.name, &folder).await;
        if result.is_err() && !folder.exists() {
            sleep(Duration::from_secs(1)).await;
            result = artifacts::save(&self.cluster, &pod.name, &folder).await;
        }
        result.unwrap_or_else(|error| {
            self.cluster
                .console()
                .warn(format!("the artifacts of Job {job} are incomplete: {error:#}"));
            folder.exists()
        })
    }

    /// Saves the logs of the other containers. With `test_log`, also saves what the test wrote
    /// while being stopped.
    pub async fn collect_rest(&self, job: &str, pod: &PodView, test_log: bool) {
        let sidecars = pod.others.iter().map(|container| {
            let path = format!("{}/{}.log", sidecar_path(job), slug(container, MAX_NAME));
            (ContainerRef { pod: &pod.name, container }, path)
        });
        let logs: Vec<_> = sidecars.chain(test_log.then(|| (source(pod), log_path(job)))).collect();
        for (source, path) in logs {
            self.save(source, &path).await;
        }
    }

    /// Fetches and saves a log. After a rotation the node's log may be shorter or start elsewhere,
    /// and then the saved log is kept.
    async fn save(&self, source: ContainerRef<'_>, path: &str) {
        let Some(path) = self.path(path) else { return };
        let size = fs::metadata(&path).map_or(0, |file| file.len());
        let continues = |capture: &Capture| {
            let head = capture.head();
            let mut old = Vec::new();
            _ = File::open(&path).and_then(|it| it.take(head.len() as u64).read_to_end(&mut old));
            capture.size >= size && head.starts_with(&old)
        };
        if let Some(capture) = self.fetch(source, Some(&path), &[]).await.filter(continues) {
            self.keep(capture, Some(&path));
        }
    }

    fn capture(&self, path: Option<&Path>, tests: &[TestId]) -> Capture {
        Capture::new(path, self.reader(tests))
    }

    fn reader(&self, tests: &[TestId]) -> Option<Reader> {
        let framework = self.plan.part_of(*tests.first()?).framework.as_ref()?;
        let selectors: Vec<&str> = tests.iter().map(|&id| self.plan.test(id).selector()).collect();
        Some(framework.reader(&selectors))
    }

    /// A capture for the lines of a worker that belong to no assignment.
    fn worker_capture(&self, path: Option<&Path>, part: PartId) -> Capture {
        let framework = self.plan.part(part).framework.as_ref().filter(|it| it.has_resident());
        Capture::new(path, framework.map(|framework| framework.reader(&[])))
    }

    fn keep(&self, capture: Capture, path: Option<&Path>) -> Captured {
        let captured = capture.finish(path);
        if let Some(error) = &captured.disk_error {
            self.cluster.console().warn(format!("cannot save logs: {}. Check the results folder, or choose another with --results-dir", error.kind()));
        }
        captured
    }

    fn path(&self, relative: &str) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(relative))
    }
}
