//! Reads from a pod's status how far its `--setup` has come. `job/setup.sh` writes the termination
//! messages that are read here.
//!
//! The set-up runs in the test's container, but is not part of the test. So the test counts as
//! waiting during the set-up, and as started when the set-up has ended.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};
use kube::ResourceExt;
use testjobs_common::labels;

use super::{Container, condition, instant};
use crate::model::since;

/// The progress of a pod's set-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetupState {
    /// The set-up began at `since`, by the node's clock. The pod stops it after `limit`.
    Running { since: Timestamp, limit: Duration },
    /// The set-up has succeeded. Its exact time is known once the container has ended.
    Done(Option<Duration>),
}

impl SetupState {
    /// The state of the set-up, if the pod has begun one. `test` is corrected to leave the set-up out.
    pub(super) fn split_from(
        test: &mut Container,
        pod: &Pod,
        status: &PodStatus,
        container: &ContainerStatus,
    ) -> Option<Self> {
        let limit =
            Duration::from_secs(pod.annotations().get(labels::SETUP_TIMEOUT)?.parse().ok()?);
        match test {
            Container::Waiting => None,
            &mut Container::Running(since) if container.started != Some(true) => {
                *test = Container::Waiting;
                Some(Self::Running { since, limit })
            }
            Container::Running(start) => {
                let ready = condition(status, "ContainersReady", "True");
                let ready = ready.and_then(|it| instant(it.last_transition_time.as_ref()));
                *start = ready.map_or(*start, |ready| ready.max(*start));
                Some(Self::Done(None))
            }
            Container::Ended(end) => {
                let took = end.message.strip_prefix("--setup took ")?.split_once("ms")?.0;
                let took = Duration::from_millis(took.parse().ok()?);
                let start = end.started.and_then(|start| start.checked_add(took).ok());
                end.started = start.zip(end.finished).map(|(start, end)| start.min(end));
                Some(Self::Done(Some(took)))
            }
        }
    }

    /// How long the set-up has taken so far, if that is known.
    pub fn time(self, now: Timestamp) -> Option<Duration> {
        match self {
            Self::Running { since: start, .. } => Some(since(start, now)),
            Self::Done(took) => took,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{Cause, Reason};
    use crate::observe::{PodView, Termination};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1000 + second).unwrap()
    }

    fn view(state: &Value, started: bool) -> PodView {
        let ready =
            json!({"type": "ContainersReady", "status": "True", "lastTransitionTime": at(60)});
        let test = json!({"name": "test", "state": state, "started": started, "image": "", "imageID": "",
            "ready": started, "restartCount": 0});
        let pod = json!({
            "metadata": {"annotations": {labels::SETUP_TIMEOUT: "900"}},
            "status": {"containerStatuses": [test], "conditions": if started { vec![ready] } else { vec![] }},
        });
        PodView::of(&serde_json::from_value(pod).unwrap(), "test")
    }

    fn ended(code: i32, reason: &str, message: &str) -> Termination {
        let state = json!({"terminated": {"exitCode": code, "reason": reason, "message": message,
            "startedAt": at(0), "finishedAt": at(63)}});
        let Container::Ended(end) = view(&state, false).test else { panic!("not ended") };
        end
    }

    #[test]
    fn a_test_waits_during_its_setup_and_starts_when_that_ends() {
        let running = json!({"running": {"startedAt": at(0)}});
        let during = view(&running, false);
        assert_eq!(during.test, Container::Waiting);
        assert_eq!(during.setup.unwrap().time(at(7)), Some(Duration::from_secs(7)));
        assert_eq!(view(&running, true).test, Container::Running(at(60)));
        assert_eq!(ended(1, "Error", "--setup took 60000ms\n").started, Some(at(60)));
        assert_eq!(ended(0, "Completed", "--setup took 63900ms\n").started, Some(at(63)));
    }

    #[test]
    fn a_container_that_ends_during_its_setup_has_run_no_test() {
        for (end, message) in [
            (ended(78, "Error", "--setup exited with code 1\n"), "--setup exited with code 1"),
            (ended(137, "OOMKilled", "--setup did not finish\n"), "--setup ran out of memory"),
            (ended(0, "Completed", "--setup did not finish\n"), "--setup did not finish"),
        ] {
            assert_eq!(end.setup_failure(), Some(Cause::new(Reason::SetupFailed, message)));
            assert!(!end.ran());
        }
        assert!(ended(78, "Error", "--setup took 10ms\n").ran());
    }
}
