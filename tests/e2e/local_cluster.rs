//! The local cluster itself.

use std::fs;
use std::process::Command;

use serde_json::json;
use testjobs_tests::{Cluster, CommandExt, Kind, Namespace, eventually, repository};

#[test]
fn a_folder_becomes_an_image_that_the_editor_can_run() {
    let ns = Namespace::new();
    let rootfs = tempfile::tempdir().unwrap();
    Cluster::add_busybox(rootfs.path());
    fs::write(rootfs.path().join("greeting"), "hello").unwrap();
    let config = json!({"Entrypoint": ["cat", "/greeting"], "User": "1000"});
    ns.cluster().load_rootfs("localhost/greeting:1", rootfs.path(), &config);

    ns.editor()
        .kubectl(&["run", "greet", "--image=localhost/greeting:1", "--restart=Never"])
        .success();

    eventually("the pod's end", || {
        ns.get(Kind::Pod, "greet").filter(|pod| pod["status"]["phase"] == "Succeeded")
    });
    ns.editor().kubectl(&["logs", "greet"]).success().prints("hello");
    ns.editor().kubectl(&["get", "nodes"]).exits(1).says("Forbidden");
}

#[test]
fn what_a_late_test_left_in_a_clusters_folder_goes_and_other_files_stay() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = |verb| {
        let mut script = Command::new(repository().join("tests/cluster/cluster"));
        script.arg(verb).env("CLUSTER_DIR", folder.path()).run()
    };
    for made in ["own/late/stopped", "own/late/pid", "notes"] {
        fs::create_dir_all(folder.path().join(made)).unwrap();
    }

    cluster("up").exits(1).says("holds files that are not a cluster's");

    let left = fs::read_dir(folder.path()).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(left.collect::<Vec<_>>(), ["notes"]);
}

mod disruptive {
    use std::fs;
    use std::path::Path;

    use testjobs_tests::{Cluster, Component, Flags};

    #[test]
    fn a_component_can_be_stopped_and_a_cluster_leaves_nothing_behind() {
        let cluster = Cluster::own(Flags::default());
        cluster.stop(Component::ApiServer);
        assert!(cluster.api().get("/version").is_err());
        cluster.start(Component::ApiServer);
        cluster.api().get("/version").unwrap();

        let dir = cluster.dir().to_owned();
        let cgroups = fs::read_to_string(dir.join("cgroups")).unwrap();
        drop(cluster);

        assert!(!dir.exists());
        // The kernel removes a cgroup only when the cgroup has no process left.
        assert!(!cgroups.is_empty() && cgroups.lines().all(|cgroup| !Path::new(cgroup).exists()));
    }
}
