//! Streams a running test's log in the background.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::capture::Capture;
use super::{ROTATION_CHECK, source};
use crate::engine::Progress;
use crate::k8s::{Cluster, logs};
use crate::model::since;
use crate::observe::{Container, PodView};

/// The kubelet ends the stream about a second after the container.
const SILENCE: Duration = Duration::from_secs(3);

/// A task that streams one log. The task stops when the follower is dropped.
pub struct Follower {
    pub pod_uid: String,
    state: Arc<Mutex<State>>,
    task: JoinSet<()>,
}

struct State {
    capture: Option<Capture>,
    /// Whether the stream began so soon after the container that the log is unlikely to have been
    /// rotated.
    prompt: bool,
    /// `None` while the stream is open, and then whether the stream ended cleanly.
    ended: Option<bool>,
}

/// What a follower has seen so far.
pub struct Snapshot {
    pub size: u64,
    pub head: Vec<u8>,
    pub broken: bool,
    pub prompt: bool,
}

impl Follower {
    /// Starts streaming once `permits` has a permit free. Calls `on_end` if the stream ends
    /// cleanly.
    pub fn start(
        cluster: Cluster,
        pod: PodView,
        capture: Capture,
        permits: Arc<Semaphore>,
        on_end: impl FnOnce() + Send + 'static,
    ) -> Self {
        let stamped = capture.wants_times();
        let state =
            Arc::new(Mutex::new(State { capture: Some(capture), prompt: false, ended: None }));
        let mut follower =
            Self { pod_uid: pod.uid.clone(), state: Arc::clone(&state), task: JoinSet::new() };
        follower.task.spawn(async move {
            let _permit = permits.acquire().await;
            let soon = |start| since(start, cluster.now()) < ROTATION_CHECK;
            let on_request = || {
                lock(&state).prompt = matches!(pod.test, Container::Running(start) if soon(start));
            };
            let feed = |bytes: &[u8]| {
                if let Some(capture) = &mut lock(&state).capture {
                    capture.receive(bytes);
                }
            };
            let result =
                logs::stream_stamped(&cluster, source(&pod), true, stamped, on_request, feed).await;
            let mut state = lock(&state);
            let refused = state.capture.as_ref().is_some_and(Capture::ends_in_kubelet_error);
            if *state.ended.insert(result.is_ok() && !refused) {
                on_end();
            }
        });
        follower
    }

    pub fn snapshot(&self) -> Snapshot {
        let state = lock(&self.state);
        let (size, head) =
            state.capture.as_ref().map(|c| (c.size, c.head().to_vec())).unwrap_or_default();
        Snapshot { size, head, broken: state.ended == Some(false), prompt: state.prompt }
    }

    /// The batch's progress. `Unknown` unless the follower has read the log from its beginning and
    /// is still reading.
    pub fn progress(&self) -> Progress {
        let state = lock(&self.state);
        match state.capture.as_ref().filter(|_| state.prompt && state.ended.is_none()) {
            Some(capture) => capture.last_progress_at().map_or(Progress::NoTestBegan, Progress::At),
            None => Progress::Unknown,
        }
    }

    /// Returns the capture, and whether the capture is complete. With `to_the_end`, first waits for
    /// the rest of the stream.
    pub async fn finish(mut self, to_the_end: bool) -> Option<(Capture, bool)> {
        let mut size = None;
        while to_the_end && size.replace(self.snapshot().size) != size {
            if timeout(SILENCE, self.task.join_next()).await.is_ok() {
                break;
            }
        }
        let mut state = lock(&self.state);
        let whole = state.prompt && state.ended.unwrap_or(!to_the_end);
        state.capture.take().map(|capture| (capture, whole))
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
