//! The plain types that all other modules speak in. It imports none of them.

mod execution;
mod exit;
mod plan;
mod reason;
mod run;
mod settings;
mod time;

pub use self::execution::{Disturbance, End, Execution, Next, Notice, Outcome, Pod};
pub use self::exit::Exit;
pub use self::plan::{
    FrameworkConfig, JobBase, Overrides, PLACEHOLDER, Pace, Part, PartId, Plan, Test, TestId,
};
pub use self::reason::{Cause, Reason};
pub use self::run::{
    API_VERSION, Attempt, Case, Counts, Problem, Run, State, Summary, TestResult, Verdict, title,
};
pub use self::settings::{Batch, Keep, Settings};
pub use self::time::{brief, measured, since};
