//! `--setup`, in an image with only a shell. `frameworks/setup.rs` runs real package managers.

use std::fs;

use serde_json::json;
use testjobs_tests::{Cluster, CommandExt, Kind, Namespace, Signal, busybox, name_of, until};

use super::source::{prepare, round};
use super::support::*;

#[test]
fn a_setup_precedes_each_test_and_is_no_part_of_its_time_or_its_log() {
    let ns = Namespace::new();
    prepare(&ns, "echo 'export GREETING=\"it'\\''s $(pwd)\"; cd /' >install.sh");
    let mut run = ns.plugin("run -o json --source src --workdir /project --test-timeout 10s");
    run.args(["--run-id", RUN, "--image", busybox(), "--test=a", "--test=b"]);
    run.args(["--setup", "echo noise\n. ./install.sh\nsleep 13"]);
    run.args(["--", "sh", "-c", "echo $GREETING $(pwd); sleep 2; [ $TESTJOBS_TEST = a ]"]);
    let output = run.run().exits(1).says("Running --setup").says("With --workers 4");
    assert_eq!(output.stderr.matches("every Job repeats it").count(), 1);
    assert_eq!(output.report().verdicts(), [("a", "passed"), ("b", "failed")]);
    assert_eq!(ns.saved_log("a"), "it's /project /project\n");
    let again = ns.editor().elsewhere().plugin("rerun shop -o json").run().exits(1);
    assert_eq!(again.says("it's /project").report().verdicts(), [("b", "failed")]);
}

#[test]
fn a_setup_that_fails_stops_the_run_and_its_log_is_shown_once() {
    let noisy = "yes | head -c 104857600; echo 'no such' package; false; echo 'went' on";
    let hanging = "echo 'no such' package; sleep 3600";
    for (flags, setup, why) in [
        ("--test a --test b --test c", noisy, "exited with code 1"),
        ("--test a --test b --workers 2 --setup-timeout 2s", hanging, "ran for more than 2s"),
        ("--list-command ls --workers 2", "echo 'no such' package; exit 7", "exited with code 7"),
        ("--list-command ls", "echo 'no such' package; exit 8", "exited with code 8"),
    ] {
        let ns = Namespace::new();
        let mut run = ns.plugin(&format!("run --keep none {flags}"));
        run.args(["--image", busybox(), "--setup", setup, "--", "true"]);
        let output = run.run().exits(3).says(&format!("SetupFailed: --setup {why}"));
        assert_eq!(output.stderr.matches("no such package").count(), 1, "{}", output.stderr);
        assert!(output.stderr.len() < 20_000 && !output.stderr.contains("went on"));
        until("no pod", || ns.list(Kind::Pod, "").is_empty());
    }
}

#[test]
fn a_pod_that_is_evicted_during_its_setup_is_replaced() {
    let ns = Namespace::new();
    let mut run = ns.plugin("run -o json --test a --setup");
    // The set-up's own output does not reach the log, so this writes to the container's.
    run.arg("echo 'log of' >/proc/1/fd/1; until [ -e /tmp/released ]; do sleep 1; done");
    let run = run.args(["--image", busybox(), "--", "true"]).start();
    let first = running(&ns, "a");
    evict(&ns, name_of(&first)).unwrap();
    release(&ns, &running_again(&ns, &first));
    assert_eq!(run.wait().success().report().verdicts(), [("a", "passed")]);
}

/// An image whose `/app` holds an older copy of a project, which only root may change.
fn old_image(name: &str) -> String {
    let (root, image) = (tempfile::tempdir().unwrap(), format!("localhost/{name}:local"));
    Cluster::add_busybox(root.path());
    for file in ["same", "deleted", "node_modules/kept", "data/deleted"] {
        let path = root.path().join("app").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    Cluster::shared().load_rootfs(&image, root.path(), &json!({"WorkingDir": "/app"}));
    image
}

#[test]
fn a_restricted_worker_can_write_its_home_and_the_images_working_directory() {
    let ns = Namespace::new();
    ns.label(&json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    prepare(&ns, "echo a >same");
    let mut run = ns.plugin("run --run-id shop --source src --restricted --workers 2");
    run.args(["--image", &old_image("setup-restricted"), "--list-command=cat same"]);
    run.args(["--setup", "touch built $HOME/cache node_modules/new"]);
    run.args(["--", "sh", "-c", "echo $(pwd) $(find . ~ -type f | sort)"]).run().success();
    assert_eq!(
        ns.saved_log("a"),
        "/app ./built ./node_modules/kept ./node_modules/new ./same /testjobs-home/cache\n"
    );
}

#[test]
fn nothing_on_a_volume_is_removed_or_replaced() {
    let (ns, image) = (Namespace::new(), old_image("setup-volumes"));
    prepare(&ns, "touch same");
    let run = |at: &str, volume: &str, script: &str| {
        let mount = |at| json!([{"name": "v", "mountPath": at}]);
        ns.template(&json!({
            "initContainers": [{"name": "fill", "image": busybox(), "volumeMounts": mount("/v"),
                "command": ["touch", "/v/same", "/v/precious"]}],
            "containers": [{"name": "test", "volumeMounts": mount(at)}],
            "volumes": [serde_json::from_str::<serde_json::Value>(volume).unwrap()],
        }));
        let args =
            format!("run --source src --pod-template pod.json --if-exists replace --image {image}");
        let workdir = if volume.contains("emptyDir") { "" } else { " --workdir /app/sub" };
        ns.script(&(args + workdir), &["a"], script).run()
    };
    let claim = r#"{"name": "v", "persistentVolumeClaim": {"claimName": "cache"}}"#;
    run("/app", claim, "true").exits(2).says("which is on the volume \"v\"");
    assert_eq!(ns.contents(), [""; 0]);
    let empty = r#"{"name": "v", "emptyDir": {}}"#;
    run("/app/data", empty, "[ -e data/precious ] && [ ! -e deleted ]").success();
    run("/app", empty, "true").exits(3).says("on a volume, which already has same");
}

#[test]
fn watch_sets_up_again_only_when_a_manifest_changes() {
    let ns = Namespace::new();
    prepare(&ns, "echo broken >package.json; echo a >names; echo true >test.sh");
    let mut watch = ns.plugin("run -o ndjson --watch --source src --workdir /app --workers 1");
    watch.args(["--image", busybox(), "--list-command=cat names", "--setup"]);
    watch.arg("grep -v broken package.json >/tmp/list; cd /tmp; touch $(cat list)");
    let mut watch = watch.args(["--", "sh", "test.sh"]).start();
    watch.until("the failure", |it| it.stderr().contains("SetupFailed"));
    let mut pods = Vec::new();
    for (count, (file, text, exit)) in (1..).zip([
        ("package.json", "left right", 0),
        ("test.sh", "[ -e /tmp/right ]", 0),
        ("names", "b", 0),
        ("package.json", "left", 1),
    ]) {
        prepare(&ns, &format!("echo '{text}' >../next; mv ../next {file}"));
        assert_eq!(round(&mut watch, count).1, exit, "{file}");
        pods.push(watch.events("attemptFinished")[count - 1]["pod"].to_string());
    }
    assert_eq!(watch.events("attemptFinished")[2]["name"], "b");
    assert!(pods[0] == pods[1] && pods[1] == pods[2] && pods[2] != pods[3], "{pods:?}");
    watch.signal(Signal::Int);
    watch.wait().exits(130);
    until("an empty namespace", || ns.contents().is_empty());
}
