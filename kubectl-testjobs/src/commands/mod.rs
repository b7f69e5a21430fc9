//! The commands: their arguments, and the wiring behind each.

mod attendance;
pub mod completion;
pub mod discover;
pub mod doctor;
mod dry_run;
pub mod gc;
pub mod list;
mod listing;
pub mod logs;
pub mod remove;
pub mod rerun;
pub mod results;
pub mod run;
mod start;
pub mod status;
pub mod submit;
pub mod version;
pub mod wait;

use std::cell::OnceCell;
use std::path::PathBuf;

use testjobs_common::labels;

use crate::cluster::{Cluster, GlobalArgs};
use crate::console::Console;

/// What every command is given.
pub struct Session {
    global: GlobalArgs,
    pub console: Console,
    cluster: OnceCell<Cluster>,
}

impl Session {
    pub fn new(global: GlobalArgs, console: Console) -> Self {
        Self { global, console, cluster: OnceCell::new() }
    }

    /// Reads the kubeconfig at first use, since some commands need none.
    pub fn cluster(&self) -> anyhow::Result<Cluster> {
        if let Some(cluster) = self.cluster.get() {
            return Ok(cluster.clone());
        }
        let cluster = Cluster::connect(&self.global, &self.console)?;
        Ok(self.cluster.get_or_init(|| cluster).clone())
    }

    pub fn cluster_or_all_namespaces(&self, all: bool) -> anyhow::Result<Cluster> {
        self.cluster().map(|cluster| if all { cluster.in_namespace(None) } else { cluster })
    }

    pub fn fails_on_warning(&self) -> bool {
        self.global.warnings_as_errors == Some(true)
            && self.cluster.get().is_some_and(Cluster::server_warned)
    }
}

fn results_folder(given: Option<PathBuf>, run: &str) -> PathBuf {
    given.unwrap_or_else(|| PathBuf::from("testjobs-results").join(run))
}

/// A run's id, or the name or run label of other clients' Jobs. It goes into URLs and paths.
fn run_name(text: &str) -> Result<String, &'static str> {
    let name = ["job/", "jobs/", "job.batch/"]
        .iter()
        .find_map(|kind| text.strip_prefix(kind))
        .unwrap_or(text);
    labels::is_name(name)
        .then(|| name.to_owned())
        .ok_or("a run's name has up to 63 letters, digits, '-', '_' and '.'")
}
