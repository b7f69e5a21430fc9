//! What the pod that merges coverage data runs, and what that pod reports.
//!
//! The pod finds the data in `/testjobs-coverage-data`, and has the project's own tool write reports
//! to `/testjobs-coverage-reports`. It then writes a `merged` mark, and waits to be deleted. The reports
//! do not pass through the log, since an HTML report holds the project's source.

use serde::Deserialize;

use super::Bundle;

const MARK: &str = "[testjobs -] merged ";

/// How to merge one part's data.
pub struct Merge {
    pub command: Vec<String>,
    /// The files that the command needs besides the framework's own bundle.
    pub bundle: Bundle,
}

impl Merge {
    pub(super) fn new(command: Vec<String>, files: &[(&'static str, &str)]) -> Self {
        Self { command, bundle: Bundle::of("testjobs-coverage", files) }
    }
}

/// The content of the `merged` mark.
#[derive(Clone, Debug, Deserialize)]
pub struct Merged {
    pub percent: f64,
    /// The project's floors in words.
    pub floor: Option<String>,
    /// The tool's message, if the figure is under a floor.
    pub failure: Option<String>,
    /// The working directory, which stands for the repository.
    pub root: String,
    /// Each folder of an installed copy of the project, with the folder that it is a copy of.
    #[serde(default)]
    pub copies: Vec<(String, String)>,
    /// A command that prints each report as a line `SIZE PATH` and then its bytes, and last a line `end`.
    pub send: Vec<String>,
}

impl Merged {
    /// Reads the mark, if the log has all of it.
    pub fn in_log(log: &str) -> Option<Self> {
        serde_json::from_str(log.rsplit_once(MARK)?.1.split_once('\n')?.0).ok()
    }
}
