//! Why a test has its verdict, or waits.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Defines [`Reason`]. A variant's name is its word in JSON unless another is given.
macro_rules! reasons {
    ($($(#[$doc:meta])* $name:ident $(= $word:literal)?,)*) => {
        /// The words are part of `run.json`, so none ever changes.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum Reason {
            $($(#[$doc])* $name,)*
            /// Kubernetes' own word, such as `OutOfcpu`, or one of a later release.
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
    // The test's own doing.
    ExitCode,
    TestFailed,
    OutOfMemory = "OOMKilled",
    Timeout,
    /// Its Job failed, and the pod that would say how is gone.
    JobFailed,

    // It ran, and cannot be judged.
    NoResult,
    MissingPrerequisite,
    UnstableId,
    /// Its batch ended without settling it.
    Unreported,
    /// It was running when its batch was stopped.
    Unfinished,
    /// A batch failed, and none of its tests did.
    BatchFailed,
    /// A worker failed, during a test or after its last.
    WorkerFailed,
    /// Another client's run lacks a Job that its size calls for.
    Missing,

    // The cluster cut it short.
    Evicted,
    Lost,
    DeadlineExceeded,
    /// Its pod got another digest of the image than the run tests.
    ImageChanged,

    // It could not start, or not yet.
    FailedCreate,
    ImagePull,
    /// The image is not built for its node's architecture.
    WrongPlatform,
    InitFailed,
    StartError,
    /// `--source` could not be laid over the working directory.
    SourceFailed,
    /// The cluster does not let the client attach to a worker.
    AttachDenied,
    /// Two workers collected different tests.
    CollectionDiffers,
    StartTimeout,
    Unschedulable,
    SchedulingGated,
    Suspended,
    Quota,
    Unavailable,
    Unanswered,
    NoPod,
    Starting,
    NodeSilent,

    // The run was stopped first.
    Cancelled,
    MaxFail,
    RunTimeout,
    SharedFault,
}

impl Reason {
    /// Whether a line that shows the verdict and the message gains nothing by it.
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

/// A reason, and the same for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(reason: impl Into<Reason>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_comes_back_as_it_was_written() {
        let other = Reason::Other("OutOfcpu".into());
        for (word, reason) in
            [("OOMKilled", Reason::OutOfMemory), ("Lost", Reason::Lost), ("OutOfcpu", other)]
        {
            assert_eq!(serde_json::to_value(&reason).unwrap(), word);
            assert_eq!(serde_json::from_value::<Reason>(word.into()).unwrap(), reason);
        }
    }
}
