//! Real suites of each framework, mostly in images without a shell. The suites are in `tests/suites`.

mod batches;
mod coverage;
mod direct;
mod discovery;
mod explaining;
mod green;
mod javascript;
mod neighbours;
mod node_files;
mod one_start;
mod parity;
mod paths;
mod pytest;
mod report_files;
mod rspec;
mod setup;
mod source;
mod verdicts;
mod workers;

use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};
use testjobs_tests::{Cluster, Kind, Namespace, Project, Suite};

/// The suite's image, loaded into the shared cluster by the first test that needs it.
fn image(suite: Suite) -> &'static str {
    static IMAGES: [OnceLock<String>; 16] = [const { OnceLock::new() }; 16];
    IMAGES[suite as usize].get_or_init(|| suite.load(&Cluster::shared()))
}

/// `kubectl testjobs VERB` on a suite, with further arguments.
fn testjobs(ns: &Namespace, verb: &str, suite: Suite, args: &[&str]) -> Command {
    let mut command =
        ns.testjobs(&[verb, "--image", image(suite), "--framework", &suite.to_string()]);
    if verb == "run" {
        // A higher parallelism would only starve the tests that run at the same time.
        command.args(["--output=json", "--parallelism=4"]);
    }
    command.args(args);
    command
}

/// `kubectl testjobs run` on a project that a test has written.
fn run_project(ns: &Namespace, project: &Project, framework: &str) -> Command {
    let image = image(project.suite());
    let mut command = ns.testjobs(&["run", "-o=json", "--image", image, "--framework", framework]);
    command.args(project.flags());
    command
}

/// Flags that run tests in `folder`, with these files mounted there. `files` maps each name to its
/// text.
fn with_files(ns: &Namespace, folder: &str, files: &Value) -> [String; 2] {
    ns.add(Kind::ConfigMap, &json!({"metadata": {"name": "files"}, "data": files}));
    // Each file is mounted separately, since a whole ConfigMap volume has links in place of files.
    let mount =
        |name| json!({"name": "files", "mountPath": format!("{folder}/{name}"), "subPath": name});
    let mounts: Vec<_> = files.as_object().unwrap().keys().map(mount).collect();
    let spec = json!({
        "containers": [{"name": "test", "volumeMounts": mounts}],
        "volumes": [{"name": "files", "configMap": {"name": "files"}}],
    });
    ns.editor()
        .write("pod.json", json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}).to_string());
    ["--pod-template=pod.json".into(), format!("--workdir={folder}")]
}
