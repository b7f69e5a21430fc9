//! Images that nodes pull from a registry with a password.

mod disruptive {
    use std::fs;
    use std::path::Path;
    use std::process::Command;
    use std::sync::Arc;

    use serde_json::{Value, json};
    use tempfile::TempDir;
    use testjobs_tests::{
        Cluster, CommandExt, Component, Flags, Kind, Namespace, RunReport, TestReport, busybox,
        repository, until,
    };

    use super::super::nginx::behind_nginx;
    use super::super::support::*;

    const REGISTRY: &str = "10.244.0.1:5000";

    /// Exits with the code that is built into the image. A test with `held` in its name waits to be
    /// released, and passes.
    const SCRIPT: &str = r#"echo "log of $1"
        case $1 in *held*) until [ -e /tmp/released ]; do sleep 0.2; done; exit 0 ;; esac
        exit "$CODE""#;

    /// Pushes busybox with this `$CODE`, and returns the digest. No node has the image's layer yet.
    fn push(cluster: &Cluster, name: &str, code: u8, architecture: &str) -> String {
        let rootfs = new_rootfs();
        pushing(cluster, name, rootfs.path(), code)
            .env("ARCHITECTURE", architecture)
            .run()
            .success()
            .text()
    }

    fn new_rootfs() -> TempDir {
        let rootfs = tempfile::tempdir().unwrap();
        Cluster::add_busybox(rootfs.path());
        fs::write(rootfs.path().join("unique"), rand::random::<[u8; 8]>()).unwrap();
        rootfs
    }

    fn pushing(cluster: &Cluster, name: &str, rootfs: &Path, code: u8) -> Command {
        let config = json!({"Env": ["PATH=/bin", format!("CODE={code}")]});
        let mut push = Command::new(repository().join("tests/cluster/push"));
        push.arg(name).arg(rootfs).arg(config.to_string()).env("CLUSTER_DIR", cluster.dir());
        push
    }

    fn preferring(node: &str) -> Value {
        let term = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        let preferred = json!([{"weight": 100, "preference": {"matchExpressions": [term]}}]);
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}})
    }

    fn one_pod_per_node() -> Value {
        json!([{
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"testjobs.dev/test-job": "true"}},
        }])
    }

    fn namespace(cluster: &Arc<Cluster>) -> Namespace {
        let ns = cluster.namespace();
        let login = format!(
            "create secret docker-registry login --docker-server={REGISTRY} --docker-username=tester \
             --docker-password=secret"
        );
        ns.editor().kubectl(&login.split(' ').collect::<Vec<_>>()).success();
        ns
    }

    fn start(user: &impl Plugin, words: &str, image: &str, tests: &[&str]) -> Command {
        let words = format!("{words} --image {REGISTRY}/{image} --image-pull-secret login");
        user.script(&words, tests, SCRIPT)
    }

    #[track_caller]
    fn assert_all_ran(report: &RunReport, digest: &str) {
        assert_eq!(report.image_digests.values().collect::<Vec<_>>(), [digest]);
        let attempts = report.tests.iter().flat_map(|test| &test.attempts);
        for attempt in attempts.filter(|it| it.verdict.as_deref() != Some("error")) {
            assert!(attempt.image_id.as_ref().unwrap().ends_with(digest), "{attempt:?}");
        }
    }

    #[test]
    fn one_run_tests_one_image_though_its_tag_moves_or_nodes_differ() {
        let cluster = Cluster::own(Flags::three_nodes());
        a_moved_tag_reaches_no_later_test_retry_or_rerun(&cluster);
        a_tag_is_pulled_anew_and_a_run_of_its_old_image_is_not_resumed(&cluster);
        a_node_that_has_an_older_image_under_the_tag_runs_its_tests_again(&cluster);
        a_node_of_another_architecture_is_left_out(&cluster);
    }

    fn a_moved_tag_reaches_no_later_test_retry_or_rerun(cluster: &Arc<Cluster>) {
        let (ns, failing) = (namespace(cluster), push(cluster, "moved:latest", 7, ""));
        let run =
            start(&ns, "run --parallelism 1 --retries 1", "moved:latest", &["a-held", "b"]).start();
        let first = running(&ns, "a-held");
        let passing = push(cluster, "moved:latest", 0, "");
        release(&ns, &first);

        run.wait().exits(1);
        assert_eq!(ns.saved().test("b").history(), ["failed", "failed"]);
        assert_all_ran(&ns.saved(), &failing);
        let again = |flags: &str| ns.plugin(&format!("rerun shop -o json {flags}")).run();
        assert_all_ran(&again("").exits(1).report(), &failing);
        assert_all_ran(&again("--unpin").success().report(), &passing);
    }

    fn a_tag_is_pulled_anew_and_a_run_of_its_old_image_is_not_resumed(cluster: &Arc<Cluster>) {
        let (ns, old) = (namespace(cluster), push(cluster, "fresh:1", 0, ""));
        ns.template(&json!({"containers": [{"name": "test"}], "nodeName": "node-1"}));
        let begin = |words: &str| {
            start(&ns, &format!("{words} --pod-template pod.json -o json"), "fresh:1", &["a"]).run()
        };
        begin("run").success();
        begin("run --if-exists resume").success();
        let new = push(cluster, "fresh:1", 7, "");

        let own_policy = "--if-exists replace --image-pull-policy IfNotPresent";
        assert_all_ran(&begin(&format!("run {own_policy}")).success().report(), &old);
        let unreachable = "uses the node's copy";
        cluster.stop(Component::Registry);
        assert_all_ran(
            &begin("run --if-exists replace").success().says(unreachable).report(),
            &old,
        );
        cluster.start(Component::Registry);
        // Pushing also waits until the registry is up.
        push(cluster, "other:1", 0, "");

        begin("run --if-exists resume").exits(2).says(&old).says(&new);
        begin("submit --if-exists replace").success();
        assert_all_ran(&ns.plugin("wait shop -o json").run().exits(1).report(), &new);
    }

    /// The run has the user's own pull policy and no driver at the start, so that every node has
    /// resolved the tag before any digest is pinned.
    fn a_node_that_has_an_older_image_under_the_tag_runs_its_tests_again(cluster: &Arc<Cluster>) {
        let (ns, old) = (namespace(cluster), push(cluster, "stale:1", 7, ""));
        ns.template(&json!({"containers": [{"name": "test"}], "nodeName": "node-1"}));
        start(&ns, "run --pod-template pod.json --keep none", "stale:1", &["a"]).run().exits(1);
        let (ns, new) = (namespace(cluster), push(cluster, "stale:1", 0, ""));
        ns.template(
            &json!({"containers": [{"name": "test"}], "topologySpreadConstraints": one_pod_per_node()}),
        );
        start(
            &ns,
            "submit --pod-template pod.json --image-pull-policy IfNotPresent",
            "stale:1",
            &["a", "b", "c"],
        )
        .run()
        .success();
        until("three pods", || ns.tests(Kind::Pod).len() == 3);
        nothing_runs(&ns);

        let report = ns.plugin("wait shop -o json").run().report();

        let digest = report.image_digests.values().next().unwrap();
        assert!([&old, &new].contains(&digest));
        assert_all_ran(&report, digest);
        let verdict = if *digest == old { "failed" } else { "passed" };
        assert_eq!(report.verdicts(), [("a", verdict), ("b", verdict), ("c", verdict)]);
        let mut attempts = report.tests.iter().flat_map(|test| &test.attempts);
        assert!(attempts.any(|it| it.reason.as_deref() == Some("ImageChanged")));
    }

    /// Node 3 is served an index that lacks its architecture, as a node of another architecture
    /// would be.
    fn a_node_of_another_architecture_is_left_out(cluster: &Arc<Cluster>) {
        let hosts =
            format!("server = 'http://{REGISTRY}/v2/foreign'\noverride_path = true\n[host]\n");
        fs::write(cluster.dir().join(format!("node-3/hosts/{REGISTRY}/hosts.toml")), hosts)
            .unwrap();
        push(cluster, "mixed:1", 0, "");
        for name in ["foreign/mixed:1", "foreign/nowhere:1", "nowhere:1"] {
            push(cluster, name, 0, "s390x");
        }
        let ns = namespace(cluster);
        ns.template(&json!({"containers": [{"name": "test"}], "affinity": preferring("node-3")}));
        // The index that node 3 is served has another digest, so no probe pod may pin a digest
        // first.
        let words = "run --pod-template pod.json --parallelism 1 --infra-retries 0 --image-pull-policy Always";

        start(&ns, words, "mixed:1", &["a", "b"]).run().success().says("kubernetes.io/arch");

        assert_eq!(ns.saved().test("a").history(), ["error", "passed"]);
        assert_eq!(ns.saved().test("b").history(), ["passed"]);
        start(&namespace(cluster), "run", "nowhere:1", &["a"])
            .run()
            .exits(3)
            .says("no match for platform");
    }

    /// containerd reports the first of an image's digests in string order, even one that the registry has dropped.
    #[test]
    fn a_digest_that_the_registry_has_dropped_runs_on_the_nodes_that_hold_it() {
        let (cluster, rootfs) = (Cluster::own(Flags::three_nodes()), new_rootfs());
        let ns = namespace(&cluster);
        let build = |number| {
            let mut push = pushing(&cluster, "shop:latest", rootfs.path(), 0);
            (push.env("BUILD", number).run().success().text(), number)
        };
        let mut builds = ["1", "2"].map(build);
        builds.sort();
        let [(old, first), (_, second)] = builds;
        ns.template(&json!({
            "containers": [{"name": "test"}],
            "affinity": preferring("node-1"),
            "topologySpreadConstraints": one_pod_per_node(),
        }));
        let words = "run --pod-template pod.json --infra-retries 0 --keep none --if-exists replace";
        build(first);
        start(&ns, words, "shop:latest", &["a"]).run().success();
        build(second);
        let revisions = "registry/docker/registry/v2/repositories/shop/_manifests/revisions";
        fs::remove_dir_all(cluster.dir().join(revisions).join(old.replace(':', "/"))).unwrap();

        let output = start(&ns, words, "shop:latest", &["a", "b", "c"]).run();

        output.success().says("the registry no longer has");
        assert_all_ran(&ns.saved(), &old);
    }

    /// CRI-O may report the digest of one architecture's image, which any node pulls. Here, an init container
    /// gives node 3 a program that its kernel cannot execute, and nginx renames the runtime.
    #[test]
    fn a_node_that_cannot_execute_the_pinned_image_is_left_out() {
        let cluster = Cluster::own(Flags::three_nodes());
        push(&cluster, "shop:1", 0, "");
        let mounts = json!([{"name": "program", "mountPath": "/program"}]);
        let install = r"cp /bin/busybox /program/sh
            [ $NODE != node-3 ] || printf '\177ELF' >/program/sh";
        let node =
            json!({"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}});
        let init = json!({"name": "install", "image": busybox(), "command": ["sh", "-c", install], "env": [node], "volumeMounts": mounts});
        for mode in ["--parallelism 1", "--workers 1"] {
            let ns = namespace(&cluster);
            let rename =
                "proxy_set_header Accept-Encoding ''; sub_filter_types *; sub_filter_once off;
                sub_filter containerd:// cri-o://;";
            let (user, _nginx) = behind_nginx(&ns, rename);
            user.template(&json!({
                "initContainers": [init],
                "containers": [{"name": "test", "volumeMounts": mounts, "env": [{"name": "PATH", "value": "/program:/bin"}]}],
                "volumes": [{"name": "program", "emptyDir": {}}],
                "affinity": preferring("node-3"),
            }));
            let words = format!("run --pod-template pod.json --infra-retries 0 {mode}");

            start(&user, &words, "shop:1", &["a", "b"]).run().success();

            let report = user.saved();
            assert_eq!(report.verdicts(), [("a", "passed"), ("b", "passed")]);
            let by_worker = |test: &TestReport| test.last_attempt().worker.is_some();
            assert!(report.tests.iter().all(|it| by_worker(it) == mode.contains("workers")));
        }
    }

    #[test]
    fn a_pull_that_cannot_work_is_named_and_a_late_pull_is_waited_for() {
        let cluster = Cluster::own(Flags::three_nodes());
        push(&cluster, "shop:1", 0, "");
        let no_secret = format!("run --start-timeout 20s --image {REGISTRY}/shop:1");
        let (anonymous, mistyped) = (cluster.namespace(), namespace(&cluster));
        let refused = anonymous.script(&no_secret, &["a"], SCRIPT).start();
        start(&mistyped, "run --start-timeout 20s", "shop:2", &["a"])
            .run()
            .exits(3)
            .says("not found");
        refused.wait().exits(3).says("authorization failed");
        assert_eq!(anonymous.saved().test("a").outcome(), ("error", "ImagePull"));

        let ns = namespace(&cluster);
        cluster.stop(Component::Registry);
        let mut run = start(&ns, "run --infra-retries 0", "shop:1", &["a"]).start();
        run.until("the cause", |run| run.stderr().contains("connection refused"));
        cluster.start(Component::Registry);
        run.wait().success();

        let ns = namespace(&cluster);
        push(&cluster, "shop:3", 0, "");
        cluster.freeze(Component::Registry);
        let mut run =
            start(&ns, "run --infra-retries 0 --test-timeout 10s", "shop:3", &["a"]).start();
        run.until("the cause", |run| run.stderr().contains("being pulled"));
        std::thread::sleep(std::time::Duration::from_secs(10));
        cluster.thaw(Component::Registry);
        run.wait().success();
    }
}
