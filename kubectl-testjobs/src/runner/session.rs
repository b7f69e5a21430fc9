//! The global flags, the console and the cluster, which every command is given.

use std::cell::OnceCell;
use std::path::PathBuf;

use crate::console::Console;
use crate::k8s::{Cluster, GlobalArgs};

pub struct Session {
    pub global: GlobalArgs,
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

pub fn results_folder(given: Option<PathBuf>, run: &str) -> PathBuf {
    given.unwrap_or_else(|| PathBuf::from("testjobs-results").join(run))
}
