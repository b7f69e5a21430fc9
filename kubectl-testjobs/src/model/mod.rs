//! The plain types that all other modules speak in. It imports none of them.

mod execution;
mod exit;
mod history;
mod image;
mod limits;
mod past;
mod plan;
mod quarantine;
mod reason;
mod results;
mod run;
mod settings;
mod source;
mod time;

pub use self::execution::{
    Disturbance, End, Execution, Next, Notice, Outcome, Pod, Work, WorkerId,
};
pub use self::exit::Exit;
pub use self::history::{History, Mark, PastRun, RUNS_KEPT, Track};
pub use self::image::{Adjustment, Digests, untagged};
pub use self::limits::{Bounds, NamespaceRules, amount};
pub use self::past::{Past, Urgency};
pub use self::plan::{
    FrameworkConfig, JobBase, Overrides, PLACEHOLDER, Pace, Part, PartId, Plan, Test, TestId,
};
pub use self::reason::{Cause, Reason};
pub use self::results::Results;
pub use self::run::{
    API_VERSION, Attempt, Case, Counts, Problem, QuarantineNotes, Run, State, Summary, TestResult,
    Verdict, title,
};
pub use self::settings::{Batch, DriverPod, HistoryUse, Keep, Quarantine, Settings};
pub use self::source::{CHUNK, Source, SourceSummary};
pub use self::time::{brief, measured, since};
