//! The images with real test suites, from `tests/suites`.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::{Cluster, CommandExt, repository};

/// A suite is displayed as its folder, which for most is also their `--framework`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    Pytest,
    Go,
    Libtest,
    Gtest,
    /// One project for `jest`, `vitest`, `mocha` and `node`.
    Javascript,
    Playwright,
    Rspec,
    Junit,
    Nextest,
    Ctest,
}

impl Suite {
    /// Where the pytest image has its packages, among them networkx with its tests.
    pub const PYTHON_PACKAGES: &str = "/usr/local/packages";

    /// Builds the image unless it is cached, loads it, and returns its name.
    pub fn load(self, cluster: &Cluster) -> String {
        let mut build = Command::new(repository().join("tests/suites/suites"));
        let build = build.arg("build").arg(self.to_string()).start();
        let archive = build.wait_within(Duration::from_mins(20)).success().text();
        cluster.load_archive(Path::new(&archive));
        format!("localhost/suite-{self}:local")
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
