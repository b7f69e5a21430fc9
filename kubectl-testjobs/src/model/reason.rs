//! Why a test has its verdict, or why it is waiting.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::brief;

/// Defines [`Reason`]. A variant is written in JSON as its name, unless another string is given.
macro_rules! reasons {
    ($($(#[$doc:meta])* $name:ident $(= $word:literal)?,)*) => {
        /// A machine-readable cause. These strings are part of `run.json`, so they never change.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum Reason {
            $($(#[$doc])* $name,)*
            /// A reason from Kubernetes, such as `OutOfcpu`, or from a later release of this
            /// plugin.
            Other(String),
        }

        impl Reason {
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => [$($word,)? stringify!($name)][0],)*
                    Self::Other(word) => word,
                }
            }
        }

        impl From<&str> for Reason {
            fn from(word: &str) -> Self {
                let mut known = [$(Self::$name),*].into_iter();
                known.find(|it| it.as_str() == word).unwrap_or_else(|| Self::Other(word.into()))
            }
        }
    };
}

reasons! {
    // The test itself failed.
    ExitCode,
    TestFailed,
    OutOfMemory = "OOMKilled",
    Timeout,
    /// The test's Job failed, and the pod that would show how is gone.
    JobFailed,
    /// The test is a file that the framework cannot load.
    DoesNotLoad,

    // The test ran, but cannot be judged.
    /// The process ended, and no result for the test could be read.
    NoResult,
    /// The test needs another test that did not run before it in the same process.
    MissingPrerequisite,
    /// The test's name changes from one process to the next, so the test cannot be selected.
    UnstableId,
    /// The test's batch ended without a result for it.
    Unreported,
    /// The test was running when its batch ended.
    Unfinished,
    /// A batch failed, and none of its tests did.
    BatchFailed,
    /// A worker failed, during a test or after its last.
    WorkerFailed,
    /// Another client's run has fewer Jobs than it declares.
    Missing,

    // The cluster interrupted the test.
    Interrupted,
    Evicted,
    /// The test's pod, node or result disappeared.
    Lost,
    DeadlineExceeded,
    /// The test's pod got a digest of the image other than the one that the run is pinned to.
    ImageChanged,

    // The test could not start, or has not started yet.
    FailedCreate,
    ImagePull,
    /// The image is not built for the architecture of the pod's node.
    WrongPlatform,
    InitFailed,
    /// The test's command could not be started.
    StartError,
    /// The pod cannot be made to test the files of `--source`.
    SourceFailed,
    /// The command of `--setup` failed, or ran out of time.
    SetupFailed,
    /// The pod is running `--setup`.
    SettingUp,
    /// The cluster does not let the client attach to a worker.
    AttachDenied,
    /// Two workers collected different tests.
    CollectionDiffers,
    StartTimeout,
    Unschedulable,
    SchedulingGated,
    Suspended,
    Quota,
    /// The API server or an admission webhook answered a create with an error.
    Unavailable,
    /// Requests to create Jobs get no answer.
    Unanswered,
    /// The Job controller has not created the Job's pod.
    NoPod,
    Starting,
    /// The pod's node has stopped sending heartbeats.
    NodeSilent,

    // The run was stopped before the test ended.
    Cancelled,
    MaxFail,
    RunTimeout,
    /// Another test could not start, for a reason that applies to all tests.
    SharedFault,
}

impl Reason {
    /// Whether the reason adds nothing to a line that already shows the verdict and the message.
    pub fn repeats_the_verdict(&self) -> bool {
        matches!(self, Self::ExitCode | Self::TestFailed | Self::Timeout)
    }
}

impl From<String> for Reason {
    fn from(word: String) -> Self {
        word.as_str().into()
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.as_str().into()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A reason for programs, with a message for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }

    pub fn timeout(limit: Duration) -> Self {
        Self::new(Reason::Timeout, format!("ran for more than {}", brief(limit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_survives_a_round_trip_through_json() {
        let other = Reason::Other("OutOfcpu".into());
        for (word, reason) in
            [("OOMKilled", Reason::OutOfMemory), ("Lost", Reason::Lost), ("OutOfcpu", other)]
        {
            assert_eq!(serde_json::to_value(&reason).unwrap(), word);
            assert_eq!(serde_json::from_value::<Reason>(word.into()).unwrap(), reason);
        }
    }
}
