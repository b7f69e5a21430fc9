//! From flags and files to a [`Blueprint`]. Reads local files, and never the cluster.

use std::path::PathBuf;

use testjobs_common::naming::RunId;

use crate::plan::Blueprint;

/// The options of `run`, `submit` and `discover`.
#[derive(Debug, clap::Args)]
pub struct InputArgs {}

/// What to do when a run with the given id exists.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum IfExists {
    Fail,
    Resume,
    Replace,
}

/// Flags and suite file, merged and checked.
#[derive(Debug)]
pub struct Request {
    /// The user's, or generated from the image's name.
    pub run_id: RunId,
    pub if_exists: IfExists,
    pub results_dir: Option<PathBuf>,
    pub parallelism_stated: bool,
    /// For the user, once each.
    pub warnings: Vec<String>,
}

impl InputArgs {
    /// Every error is bad input.
    pub fn resolve(self) -> anyhow::Result<Request> {
        todo!()
    }
}

impl Request {
    /// A run whose "tests" are the commands that list the real ones, if any are needed.
    pub fn listing(&self) -> Option<Blueprint> {
        todo!()
    }

    /// Whether a listing's non-zero exit code only means that there are no tests.
    pub fn means_no_tests(&self, _exit_code: i32) -> bool {
        todo!()
    }

    /// The run, given the log of each test of [`Self::listing`]. It may have no tests.
    pub fn blueprint(&self, _listings: &[String]) -> anyhow::Result<Blueprint> {
        todo!()
    }
}
