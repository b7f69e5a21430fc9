//! A user at a terminal: a kubeconfig and a working folder of their own.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{CommandExt, Output};

/// Where the binaries under test are: `TESTJOBS_BIN_DIR`, or else beside this program.
pub fn bin_dir() -> PathBuf {
    env::var_os("TESTJOBS_BIN_DIR").map_or_else(
        || {
            let program = env::current_exe().unwrap();
            program.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().to_owned()
        },
        PathBuf::from,
    )
}

/// Runs programs with one identity, and never with the developer's kubeconfig.
pub struct Shell {
    home: TempDir,
    kubeconfig: Value,
    /// A folder with the cluster's own kubectl, if it has one.
    tools: Option<PathBuf>,
}

impl Shell {
    pub(crate) fn new(kubeconfig: Value, tools: Option<PathBuf>) -> Self {
        let shell = Self { home: TempDir::with_prefix("testjobs-").unwrap(), kubeconfig, tools };
        fs::create_dir(shell.dir()).unwrap();
        fs::write(shell.kubeconfig_path(), shell.kubeconfig.to_string()).unwrap();
        shell
    }

    /// The same user in an empty folder, as if on another machine.
    #[must_use]
    pub fn elsewhere(&self) -> Self {
        self.with_kubeconfig(|_| ())
    }

    /// Another shell, in an empty folder. The kubeconfig has one cluster, one user and one context.
    #[must_use]
    pub fn with_kubeconfig(&self, change: impl FnOnce(&mut Value)) -> Self {
        let mut kubeconfig = self.kubeconfig.clone();
        change(&mut kubeconfig);
        Self::new(kubeconfig, self.tools.clone())
    }

    pub fn kubeconfig(&self) -> &Value {
        &self.kubeconfig
    }

    pub fn kubeconfig_path(&self) -> PathBuf {
        self.home.path().join("kubeconfig")
    }

    /// The working folder.
    pub fn dir(&self) -> PathBuf {
        self.home.path().join("work")
    }

    /// The default results folder of a run.
    pub fn results(&self, run: &str) -> PathBuf {
        self.dir().join("testjobs-results").join(run)
    }

    /// Writes a file in the working folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.dir().join(name), content).unwrap();
    }

    /// Creates or replaces a file in the working folder atomically, as an editor does, so that a
    /// watch never sees a part of the file. Missing folders are created.
    pub fn save(&self, name: &str, text: &str) {
        let (draft, path) = (self.home.path().join("draft"), self.dir().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, text).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Any program, with this user's kubeconfig and folder, and with kubectl and the plugin on `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path =
            [bin_dir()].into_iter().chain(self.tools.clone()).chain(env::split_paths(&inherited));
        let mut command = Command::new(program);
        command
            .current_dir(self.dir())
            .env("PATH", env::join_paths(path).unwrap())
            .env("KUBECONFIG", self.kubeconfig_path())
            .env("KUBECACHEDIR", self.home.path().join("cache"))
            .env("KUBERC", "off")
            .env("NO_PROXY", "127.0.0.1,localhost")
            .env_remove("GITHUB_ACTIONS")
            .env_remove("KUBERNETES_SERVICE_HOST");
        command
    }

    /// Runs kubectl to its end.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.command("kubectl").args(args).run()
    }

    /// Runs kubectl to its end, with `input` on stdin.
    #[track_caller]
    pub fn kubectl_with(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        self.command("kubectl").args(args).start_with(input).wait()
    }

    /// `kubectl testjobs ARGS`, to be run or started through [`CommandExt`].
    #[track_caller]
    pub fn testjobs(&self, args: &[&str]) -> Command {
        let plugin: &Path = &bin_dir().join("kubectl-testjobs");
        assert!(
            plugin.exists(),
            "{} is missing: run `cargo build --workspace --bins`",
            plugin.display()
        );
        let mut command = self.command("kubectl");
        command.arg("testjobs").args(args);
        command
    }
}
