//! Nodes that are drained, or cut off with their tests still running.

mod disruptive {
    use testjobs_tests::{Cluster, CommandExt, Flags, Kind, name_of, until};

    use super::super::support::*;

    #[test]
    fn a_test_runs_again_elsewhere_when_its_node_is_drained_or_cut_off() {
        let cluster = Cluster::own(Flags::three_nodes());
        let (ns, state) = (cluster.namespace(), cluster.dir().join("state"));
        ns.template(&pod_with_state(state.to_str().unwrap()));
        // The first attempt exits 0 as its node is drained, and the second attempt exits 0 while
        // its node is cut off.
        let script = r#"trap 'exit 0' TERM; echo "log of $1"
            until [ -e "/state/$(hostname)" ]; do sleep 0.2; done
            exit "$(cat "/state/$(hostname)")""#;
        let end = |pod, code| {
            std::fs::write(state.join("next"), code).unwrap();
            std::fs::rename(state.join("next"), state.join(name_of(pod))).unwrap();
        };
        let run = ns.script("run --pod-template pod.json --keep none", &["held"], script).start();

        let drained = running(&ns, "held");
        cluster.drain(node_of(&drained));
        let lost = running_again(&ns, &drained);
        cluster.cut(node_of(&lost));
        until("the pod to be given up", || ns.get(Kind::Pod, name_of(&lost)).is_none());
        let last = running_again(&ns, &lost);
        end(&lost, "0");
        cluster.join(node_of(&lost));
        let ready = ["wait", "--for=condition=Ready", "--timeout=3m", "node", node_of(&lost)];
        cluster.admin().kubectl(&ready).success();
        end(&last, "7");

        run.wait().exits(1);
        let report = ns.saved();
        let attempts = report.test("held").attempts.iter();
        let nodes: Vec<_> = attempts.map(|attempt| attempt.node.as_deref().unwrap()).collect();
        assert_eq!(nodes, [&drained, &lost, &last].map(node_of));
        assert_eq!(report.test("held").history(), ["error", "error", "failed"]);
        only_these_remain(&ns, &[]);
    }
}
