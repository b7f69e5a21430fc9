//! Saves an attempt's logs and artifacts. Nothing here fails: what cannot be had is marked missing.

mod capture;
mod follower;
mod gaps;
mod listings;
mod stamps;
mod turns;
mod unnamed;
mod worker;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use testjobs_common::naming::{MAX_NAME, slug};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use self::capture::{Capture, Captured};
pub use self::follower::Follower;
use self::listings::Listings;
pub use self::unnamed::temporary_file;
pub use self::worker::WorkerLog;
use crate::engine::Evidence;
use crate::journal::{artifacts_path, log_path, sidecar_path};
use crate::k8s::logs::{self, Source};
use crate::k8s::{Cluster, artifacts};
use crate::model::{PartId, Plan, TestId, since};
use crate::observe::{Container, PodView};

/// A kubelet by default looks this often for logs of over 10 MiB, and rotates them. It serves only
/// the current file, and does not say that there were others.
const ROTATION_CHECK: Duration = Duration::from_secs(10);

/// A log of this size may have lost a part to rotation, however it was read.
pub const ROTATION_RISK: u64 = 8 << 20;

/// How long a node gets to deliver a log. Time in which the API server is down does not count.
const NODE_PATIENCE: Duration = Duration::from_secs(15);

/// Each takes one of the node's 128 inotify instances, which the kubelet needs too.
const FOLLOWERS_PER_NODE: usize = 32;

pub struct Collector {
    cluster: Cluster,
    plan: Arc<Plan>,
    /// With none, logs are only read.
    folder: Option<PathBuf>,
    turns: Mutex<HashMap<Option<String>, Arc<Semaphore>>>,
    listings: Listings,
}

/// The log that speaks for an attempt: the test's, or that of the init container that failed.
fn source(pod: &PodView) -> Source<'_> {
    let init = pod.failed_init.as_ref().filter(|_| pod.test == Container::Waiting);
    Source { pod: &pod.name, container: init.map_or(&pod.container, |(name, _)| name) }
}

impl Collector {
    pub fn new(cluster: Cluster, plan: Arc<Plan>, folder: Option<PathBuf>) -> Self {
        Self { cluster, plan, folder, turns: Mutex::default(), listings: Listings::default() }
    }

    pub fn follow(
        &self,
        job: &str,
        tests: &[TestId],
        pod: PodView,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Follower {
        let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        let turns = turns
            .entry(pod.node.clone())
            .or_insert_with(|| Arc::new(Semaphore::new(FOLLOWERS_PER_NODE)));
        let capture = self.capture(self.path(&log_path(job)).as_deref(), tests);
        Follower::start(self.cluster.clone(), pod, capture, Arc::clone(turns), on_end)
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

    /// Saves a reading of a log that is about `test`, among others.
    fn evidence(
        &self,
        capture: Capture,
        path: Option<&Path>,
        test: Option<TestId>,
        whole: bool,
    ) -> Evidence {
        let Captured { saved, disk_error, tail, reading } = self.keep(capture, path);
        reading.warnings.iter().for_each(|warning| self.cluster.console().warn(warning));
        let hint =
            tail.as_deref().zip(test).and_then(|(tail, test)| self.plan.part_of(test).hint(tail));
        if let Some(hint) = hint {
            self.cluster.console().warn(hint);
        }
        let log_incomplete = !whole || disk_error.is_some();
        Evidence { log: saved, log_incomplete, tail, reading, artifacts: false }
    }

    /// A fetch is quick and has a definite end. A follower sees across rotations, and still has the
    /// log of a pod that is gone. Returns the better of the two, and whether it is whole.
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
        let seen = follower.glimpse();
        if seen.size >= ROTATION_RISK / 2 && !seen.broken {
            return self.followed_log(path, tests, pod, follower, None).await;
        }
        match self.fetch(source(pod), path, tests).await {
            Some(fetched)
                if fetched.size >= seen.size && fetched.head().starts_with(&seen.head) =>
            {
                // A follower that has read nothing yet may only be behind, and still get the beginning.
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

    /// A stream can end cleanly and yet early: when the kubelet restarts, or when the container has
    /// ended and the follower is still in a rotated file. The rest says how the test went.
    /// `last` is a reading of the last file, if there has been one.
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
        let node = self.cluster.with_patience(NODE_PATIENCE);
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
            Some(last) => (capture.completed_by(last), whole && self.is_listing()),
            None => (capture, false),
        })
    }

    /// A listing's log only needs its beginning and its end to count as whole here. Whoever asked
    /// for the list checks its middle, by a count or by listing again.
    fn is_listing(&self) -> bool {
        self.plan
            .tests
            .first()
            .and_then(|test| test.overrides.as_ref())
            .is_some_and(|it| it.verbatim)
    }

    /// Whether a log that nobody followed can be trusted to have its beginning.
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
        source: Source<'_>,
        path: Option<&Path>,
        tests: &[TestId],
    ) -> Option<Capture> {
        let mut spent = Duration::ZERO;
        while spent < NODE_PATIENCE {
            let start = Instant::now();
            let mut capture = self.capture(path, tests);
            let stamped = capture.wants_times();
            let receive = |bytes: &[u8]| capture.receive(bytes);
            match logs::stream_stamped(&self.cluster, source, false, stamped, receive).await {
                Ok(()) => return Some(capture),
                Err(error) if error.is_transient() => sleep(Duration::from_millis(500)).await,
                Err(_) => return None,
            }
            spent += start.elapsed();
            // If it is the API server that is down, wait for it off the node's clock.
            self.cluster.is_up().await.then_some(())?;
        }
        None
    }

    async fn artifacts(&self, job: &str, part: PartId, pod: &PodView) -> bool {
        let wanted = self.plan.part(part).artifacts.is_some() && pod.test != Container::Waiting;
        let Some(folder) = self.path(&artifacts_path(job)).filter(|_| wanted) else { return false };
        if !pod.helper_running {
            if pod.mark.is_none() {
                self.cluster.console().warn(
                    "artifacts were not saved, since the container that hands them over is not running: \
                     if the image has no tar, name one that has with --artifacts-image",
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

    /// Saves the other containers' logs and, with `test_log`, what the test wrote as it was stopped.
    pub async fn collect_rest(&self, job: &str, pod: &PodView, test_log: bool) {
        let sidecars = pod.others.iter().map(|container| {
            let path = format!("{}/{}.log", sidecar_path(job), slug(container, MAX_NAME));
            (Source { pod: &pod.name, container }, path)
        });
        let logs: Vec<_> = sidecars.chain(test_log.then(|| (source(pod), log_path(job)))).collect();
        for (source, path) in logs {
            self.save(source, &path).await;
        }
    }

    /// Never replaces a log with a shorter one, or one that starts elsewhere, as rotation leaves.
    async fn save(&self, source: Source<'_>, path: &str) {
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
        let reader = tests.first().and_then(|&id| self.plan.part_of(id).framework.as_ref()).map(
            |framework| {
                let selectors: Vec<&str> =
                    tests.iter().map(|&id| self.plan.test(id).selector()).collect();
                framework.reader(&selectors)
            },
        );
        Capture::new(path, reader)
    }

    fn keep(&self, capture: Capture, path: Option<&Path>) -> Captured {
        let captured = capture.finish(path);
        if let Some(error) = &captured.disk_error {
            self.cluster.console().warn(format!("cannot save logs: {}", error.kind()));
        }
        captured
    }

    fn path(&self, relative: &str) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(relative))
    }
}
