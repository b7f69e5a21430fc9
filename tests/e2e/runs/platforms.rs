//! What other platforms put between the plugin and its tests. `registry.rs` covers their images.

mod disruptive {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;
    use std::time::Duration;
    use std::{fs, thread};

    use serde_json::{Value, json};
    use testjobs_tests::{
        Background, Cluster, CommandExt, Component, Flags, Kind, Namespace, Signal, busybox,
        name_of,
    };

    use super::super::nginx::behind_nginx;
    use super::super::support::*;

    /// Signs the kubelet's request for a serving certificate, as EKS does some time after a node has joined.
    const CERTIFY: &str = r#"set -e
name=$(kubectl get csr -o name | head -1) && kubectl certificate approve "$name"
kubectl get "$name" -o 'jsonpath={.spec.request}' | base64 -d |
  openssl x509 -req -CA "$0/ca.crt" -CAkey "$0/ca.key" -set_serial 1 -copy_extensions copy -out signed
kubectl patch "$name" --subresource=status --type=merge -p "{\"status\": {\"certificate\": \"$(base64 -w0 signed)\"}}""#;

    #[test]
    fn a_kubelet_that_gets_its_certificate_late_costs_no_worker_log_artifact_or_cancel() {
        let cluster = Cluster::own(Flags::default());
        let (ns, config) = (cluster.namespace(), cluster.dir().join("kubelet.yaml"));
        cluster.stop(Component::Kubelet);
        fs::write(&config, fs::read_to_string(&config).unwrap() + "serverTLSBootstrap: true\n")
            .unwrap();
        cluster.start(Component::Kubelet);
        let other = ns.editor().elsewhere();
        let with_artifacts = ns
            .script("run -o json --artifacts /out", &["a"], "echo one; echo two >/out/file")
            .start();
        let mut on_worker = other
            .testjobs(&[
                "run",
                "-o=json",
                "--workers=1",
                "--test=b",
                "--image",
                busybox(),
                "--",
                "true",
            ])
            .start();
        let to_cancel = ["run", "run --workers 1"].map(|words| {
            let ns = cluster.namespace();
            (ns.suite(words, &["pass-held"]).start(), ns)
        });
        let is_waiting = |it: &Background| it.stderr().contains("serving certificate");
        on_worker.until("the wait", is_waiting);
        let cancelled = to_cancel.map(|(mut run, ns)| {
            run.until("the wait", is_waiting);
            run.signal(Signal::Int);
            (run, ns)
        });

        // This is longer than any other failure of a node is retried.
        thread::sleep(Duration::from_secs(20));
        let cancelled = cancelled.map(|(run, ns)| {
            let output = run.wait().exits(130);
            assert!(!output.stderr.contains("not fully cancelled"), "{output}");
            ns
        });
        cluster.admin().command("sh").args(["-c", CERTIFY]).arg(cluster.dir()).run().success();

        let on_worker = on_worker.wait().success().json();
        let attempts = on_worker["tests"][0]["attempts"].as_array().unwrap();
        assert!(attempts.len() == 1 && attempts[0]["worker"] == 1, "{attempts:?}");
        let output = with_artifacts.wait().success();
        assert!(!output.stderr.contains("artifacts"), "{output}");
        let run = output.json();
        assert_eq!(ns.saved_log("a"), "one\n");
        let artifacts = run["tests"][0]["attempts"][0]["artifacts"].as_str().unwrap();
        assert_eq!(
            fs::read_to_string(ns.editor().results(RUN).join(artifacts).join("file")).unwrap(),
            "two\n"
        );
        cancelled.iter().for_each(nothing_runs);
    }

    #[test]
    fn a_run_works_behind_nginx_as_rancher_has_it() {
        let ns = Namespace::new();
        let (user, _nginx) = behind_nginx(&ns, "");
        // Random bytes do not compress, so the source and the plan each need several objects.
        let prepare =
            "mkdir src; head -c 2000000 /dev/urandom >src/noise; base64 -w 200 src/noise >names";
        user.command("sh").args(["-ec", prepare]).run().success();
        let words = "run --tests-from names --source src --workdir /tmp --workers 1 --max-fail 1 --artifacts /out";

        let output = user.script(words, &[""; 0], "wc -c <noise | tee /out/size; exit 1").run();

        output.exits(1).says("2000000");
        let report = user.status();
        assert_eq!(report.tests.len(), 13_334);
        assert!(user.saved().tests[0].last_attempt().artifacts.is_some());
        user.plugin("doctor").run().success().prints("Rancher");
    }

    #[test]
    fn crun_names_a_missing_program_as_runc_does() {
        let cluster = Cluster::own(Flags::default());
        let (ns, config) = (cluster.namespace(), cluster.dir().join("containerd.toml"));
        // Debian 12's crun refuses any version of the runtime specification but 1.0.
        let crun = cluster.dir().join("crun");
        let wrapper = r#"#!/bin/sh
            for word; do
              [ "$previous" != --bundle ] || sed -i 's/"ociVersion":"[^"]*"/"ociVersion":"1.0.2"/' "$word/config.json"
              previous=$word
            done
            exec crun "$@""#;
        fs::write(&crun, wrapper).unwrap();
        fs::set_permissions(&crun, Permissions::from_mode(0o755)).unwrap();
        let runtime = format!(
            r#"[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"
            options = {{BinaryName = "{}"}}"#,
            crun.display()
        );
        cluster.stop(Component::Containerd);
        fs::write(&config, fs::read_to_string(&config).unwrap() + &runtime).unwrap();
        cluster.start(Component::Containerd);

        let output = ns.plugin(&format!("run --image {} -- absent", busybox())).run();

        output
            .exits(3)
            .says("cannot execute \"absent\": executable file not found in $PATH: No such");
    }

    /// An evicted test that exits 0 on SIGTERM leaves the same Job as a pass, so `Complete` proves nothing.
    #[test]
    fn after_a_scale_down_a_failure_stands_and_a_complete_job_runs_again() {
        let ns = Namespace::new();
        ns.suite("submit", &["fail", "fail-held", "pass"]).run().success();
        let first = running(&ns, "fail-held");
        evict(&ns, name_of(&first)).unwrap();
        let status_of = |test: &str| {
            let jobs = ns.tests(Kind::Job);
            let job = jobs.iter().find(|job| testjobs_tests::test_of(job) == test).unwrap();
            let mut status = job_ended(&ns, name_of(job))["status"].take();
            without_times(&mut status);
            status
        };
        assert_eq!(status_of("fail-held"), status_of("pass"));
        assert_ne!(status_of("fail"), status_of("pass"));
        ns.admin().kubectl(&["delete", "pods", "--all"]).success();

        let waiting = ns.plugin("wait shop").start();
        release(&ns, &running_again(&ns, &first));

        waiting.wait().exits(1).says("an evicted test can exit 0");
        let histories =
            ["fail", "fail-held", "pass"].map(|it| ns.saved().test(it).history().join(" "));
        assert_eq!(histories, ["failed", "error failed", "error passed"]);
    }

    fn without_times(value: &mut Value) {
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|key, _| !key.ends_with("Time"));
            fields.values_mut().for_each(without_times);
        }
        value.as_array_mut().into_iter().flatten().for_each(without_times);
    }

    #[test]
    fn a_run_does_not_linger_for_a_service_meshs_proxy() {
        let ns = Namespace::new();
        let proxy =
            json!({"name": "istio-proxy", "image": busybox(), "command": ["sleep", "3600"]});
        ns.template(
            &json!({"containers": [{"name": "test"}, proxy], "terminationGracePeriodSeconds": 1}),
        );

        ns.suite("run --pod-template pod.json --linger 1h", &["pass"]).run().success();

        only_these_remain(&ns, &[]);
    }
}
