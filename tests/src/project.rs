//! Test files that a test writes, to be run in a suite's image: in pods, or with no cluster.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::{Cluster, CommandExt, Suite, repository};

const PATH: &str = "PATH=/usr/local/go/bin:/usr/local/packages/bin:/usr/local/bin:/usr/bin:/bin";

/// A folder of test files. Pods mount the folder as their working directory, and busybox as `/bin`.
/// The folder is writable, so a file there can carry state from one attempt to the next, or a
/// signal between a pod and the test.
pub struct Project {
    suite: Suite,
    /// The files that are added to the image's root.
    root: TempDir,
}

impl Project {
    /// Creates a project from pairs of a path and a file's text.
    pub fn new(suite: Suite, files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let project = Self { suite, root: TempDir::with_prefix("project-").unwrap() };
        Cluster::add_busybox(project.root.path());
        fs::create_dir_all(project.folder()).unwrap();
        for (path, text) in files {
            project.write(path.as_ref(), text.as_ref());
        }
        let volume = |name, path| json!({"name": name, "hostPath": {"path": path}});
        let mounts = json!([
            {"name": "project", "mountPath": project.workdir()},
            {"name": "bin", "mountPath": "/bin", "readOnly": true},
        ]);
        let spec = json!({
            "containers": [{"name": "test", "volumeMounts": mounts}],
            "volumes": [volume("project", project.folder()), volume("bin", project.root.path().join("bin"))],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
        fs::write(project.pod_template(), pod.to_string()).unwrap();
        project
    }

    pub fn suite(&self) -> Suite {
        self.suite
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.folder().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.folder().join(path)).unwrap();
    }

    pub fn has(&self, path: &str) -> bool {
        self.folder().join(path).exists()
    }

    /// The text of a file, which is empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.folder().join(path)).unwrap_or_default()
    }

    /// The project's path in a container.
    pub fn workdir(&self) -> &'static str {
        // JavaScript needs the image's `node_modules` in a parent folder. pytest must not find the
        // image's `pytest.ini` in a parent folder.
        if matches!(self.suite, Suite::Javascript | Suite::Playwright) {
            "/suite/project"
        } else {
            "/project"
        }
    }

    /// The flags that make a run's pods start in the project.
    pub fn flags(&self) -> [String; 3] {
        [
            format!("--pod-template={}", self.pod_template().display()),
            format!("--workdir={}", self.workdir()),
            format!("--env={PATH}"),
        ]
    }

    /// Runs a shell script on a copy of the project, in the image and with no cluster. The script's
    /// stderr goes to stdout.
    pub fn enter(&self, script: &str) -> Command {
        let mut command = Command::new(repository().join("tests/suites/enter"));
        command.arg(self.suite.unpack()).arg(self.root.path());
        // The shell stays as process 1, because signals treat process 1 differently from any other
        // process.
        let script = format!("cd {} && {script}; exit $?", self.workdir());
        command.args([PATH, "--", "/bin/sh", "-c", &script]);
        command
    }

    /// Compiles the tests of each Go package to `PACKAGE.test`, so that no pod has to run the
    /// linker.
    pub fn compile_go(&self) {
        let script = "go test -c -ldflags=-s -o /tmp/out/ ./... && tar -c -C /tmp/out .";
        let archive = self.enter(script).output().unwrap();
        assert!(archive.status.success(), "{}", String::from_utf8_lossy(&archive.stdout));
        let mut unpack = Command::new("tar");
        unpack.arg("-xC").arg(self.folder()).start_with(archive.stdout).wait().success();
    }

    fn folder(&self) -> PathBuf {
        self.root.path().join(self.workdir().trim_start_matches('/'))
    }

    fn pod_template(&self) -> PathBuf {
        self.root.path().join("pod.json")
    }
}
