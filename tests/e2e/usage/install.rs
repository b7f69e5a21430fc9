//! The plugin, installed outside the checkout in each way that `docs/install.md` gives, runs a suite.

use std::env;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use testjobs_common::naming::digest;
use testjobs_tests::{CommandExt, Namespace, bin_dir, busybox, repository};

/// `kubectl ARGS`, with nothing but `folder` on PATH.
fn kubectl(ns: &Namespace, folder: &Path, args: &[&str]) -> Command {
    let mut kubectl = ns.editor().command("sh");
    kubectl.args(["-c", r#"kubectl=$(command -v kubectl); PATH=$0 exec "$kubectl" "$@""#]);
    kubectl.arg(folder).args(args);
    kubectl
}

fn assert_runs_a_suite(ns: &Namespace, folder: &Path) {
    ns.editor().write("suite.yaml", fs::read(repository().join("examples/suite.yaml")).unwrap());
    let args =
        ["testjobs", "run", "-fsuite.yaml", "--filter=upper", "-ojson", "--image", busybox()];
    let report = kubectl(ns, folder, &args).run().success().report();
    assert_eq!(report.verdicts(), [("text::upper", "passed")]);
    assert!(ns.editor().results(&report.id).join("report.html").is_file());
}

#[test]
fn from_the_archive_that_the_krew_manifest_names() {
    let ns = Namespace::new();
    let (dist, bin) = (ns.editor().dir().join("dist"), ns.editor().dir().join("bin"));
    // The binary under test stands in for a release build, which would take minutes.
    let settings = [("DIST_DIR", &dist), ("DIST_BINARY", &bin_dir().join("kubectl-testjobs"))];
    Command::new("make").arg("dist").envs(settings).current_dir(repository()).run().success();

    let manifest: Value =
        serde_saphyr::from_slice(&fs::read(dist.join("testjobs.yaml")).unwrap()).unwrap();
    assert_eq!(manifest["spec"]["version"], concat!("v", env!("CARGO_PKG_VERSION")));
    let platform = &manifest["spec"]["platforms"][0];
    let archive = platform["uri"].as_str().unwrap().strip_prefix("file://").unwrap();
    assert_eq!(platform["sha256"], digest(&fs::read(archive).unwrap()));
    fs::create_dir(&bin).unwrap();
    Command::new("tar").args(["-xzf", archive]).current_dir(&bin).run().success();

    assert!(bin.join(platform["bin"].as_str().unwrap()).is_file());
    assert_runs_a_suite(&ns, &bin);
    kubectl(&ns, &bin, &["__complete", "testjobs", "disc"]).run().prints("discover\t");
}

#[test]
fn by_cargo_install_from_a_git_url() {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // Only tracked files are copied, in their current state, so that a file that was never added to
    // git is missing here too.
    let publish = r#"rm -rf "$0" && mkdir "$0" && git ls-files -z | tar -c --null -T - | tar -x -C "$0" &&
        cd "$0" && git init -q && git add -A && git -c user.name=test -c user.email= commit -qm Release"#;
    let source = scratch.join("published");
    Command::new("sh").args(["-c", publish]).arg(&source).current_dir(repository()).run().success();
    let root = tempfile::tempdir().unwrap();

    // The build reuses dependencies that are already compiled, and runs under `nice` so that it
    // does not starve other tests.
    let mut install = Command::new("nice");
    install.args([env!("CARGO"), "install", "--locked", "--debug", "kubectl-testjobs", "--git"]);
    install.arg(format!("file://{}", source.display())).arg("--root").arg(root.path());
    install.current_dir(root.path()).env("CARGO_TARGET_DIR", root.path().join("target"));
    install.env("CARGO_BUILD_BUILD_DIR", scratch.parent().unwrap());
    install.start().wait_within(Duration::from_mins(20)).success();

    assert_runs_a_suite(&Namespace::new(), &root.path().join("bin"));
}
