//! The images with real test suites, from `tests/suites`.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::{Cluster, CommandExt, repository};

/// A suite displays as the name of its folder, which for most suites is also the value of
/// `--framework`.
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
    /// Only Python's toolchain, as in the stock image.
    Python,
    /// Only Node's toolchain, as in the stock image.
    Node,
    /// The server behind [`Index`](crate::Index).
    Index,
}

impl Suite {
    /// The folder of the pytest image's packages, which include networkx with its tests.
    pub const PYTHON_PACKAGES: &str = "/usr/local/packages";

    /// Builds the image unless it is cached, loads it, and returns its name.
    pub fn load(self, cluster: &Cluster) -> String {
        cluster.load_archive(&self.prepare("build"));
        format!("localhost/suite-{self}:local")
    }

    /// The folder with the image's files, for `tests/suites/enter`.
    pub(crate) fn unpack(self) -> PathBuf {
        self.prepare("unpack")
    }

    fn prepare(self, verb: &str) -> PathBuf {
        let mut script = Command::new(repository().join("tests/suites/suites"));
        let script = script.arg(verb).arg(self.to_string()).start();
        script.wait_within(Duration::from_mins(20)).success().text().into()
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
