//! The plain data types that all other modules share. This module imports no other module of the
//! crate.

mod coverage;
mod env;
mod execution;
mod exit;
mod history;
mod image;
mod limits;
mod origin;
mod past;
mod plan;
mod quarantine;
mod reason;
mod results;
mod run;
mod settings;
mod source;
mod time;
mod unit;

pub use self::coverage::{Coverage, FileCoverage, Measurement};
pub use self::env::{Env, EnvPacker, EnvSecrets, EnvTooLarge, EnvValue};
pub use self::execution::{
    Began, Checks, End, Execution, Fault, InterruptionWindow, Next, Notice, Outcome, Placement,
    Pod, Rerun, Why, Work, WorkerId,
};
pub use self::exit::Exit;
pub use self::history::{History, PastRun, PastVerdict, RUNS_KEPT, Track};
pub use self::image::{Adjustment, Digests, PullPolicy, is_registry_tag, untagged};
pub use self::limits::{Bounds, NamespaceRules, amount};
pub use self::origin::{JunitName, LoadError, Names, Origin};
pub use self::past::{Past, Urgency};
pub use self::plan::{
    FrameworkConfig, JobBase, Overrides, PLACEHOLDER, Part, PartId, PartOverrides, Plan, Setup,
    Test, TestId,
};
pub use self::reason::{Cause, Reason};
pub use self::results::Results;
pub use self::run::{
    API_VERSION, Attempt, Case, Counts, Location, Problem, QuarantineNotes, Run, State, Summary,
    TestResult, Verdict, title,
};
pub use self::settings::{Batch, DriverPod, HistoryUse, Keep, Quarantine, Settings};
pub use self::source::{CHUNK, Source, SourceStore, SourceSummary};
pub use self::time::{brief, measured, since};
pub use self::unit::Unit;
