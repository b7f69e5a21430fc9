//! Installing, configuring, losing and removing the webhook.

use serde_json::json;
use testjobs_tests::{
    Cluster, CommandExt, Kind, Recorder, WEBHOOK_HOST, eventually, name_of, until,
};

use super::{
    Install, SYSTEM, is_mutated, is_untouched, kubectl_create, manifest, overlay, plain_job,
    policy_overlay, test_job,
};

#[test]
fn a_failing_job_gets_one_pod_and_both_go_after_the_policys_ttl() {
    let (install, _guard) = Install::without_webhook();
    let policy = "ttlSecondsAfterFinished: {default: 3, min: 0}\nlabels: {team: platform}";
    install.apply(&policy_overlay(&install.0, policy));
    install.await_admission();
    let ns = install.0.namespace();
    let history = Recorder::begin(&ns, Kind::Pod);

    let failing = test_job(&json!({"spec": {"suspend": false, "completions": 3}}));
    let job = kubectl_create(&ns, &failing).success().json();
    assert!(is_mutated(&job));
    assert_eq!(job["spec"]["ttlSecondsAfterFinished"], 3);

    until("the namespace to empty", || ns.contents().is_empty());
    let pods = history.objects();
    assert_eq!(pods.len(), 1);
    assert_eq!(pods[0]["status"]["phase"], "Failed");
    assert_eq!(pods[0]["metadata"]["labels"]["team"], "platform");
}

#[test]
fn a_bad_policy_stops_the_new_pod_with_its_line_and_a_fixed_policy_rolls_out() {
    let (install, _guard) = Install::exclusive();
    let ns = install.0.namespace();

    policy_overlay(&install.0, "mode: wran").kubectl(&["apply", "-k."]).success();
    let message = eventually("the new pod to stop", || {
        install.pods().iter().find_map(|pod| {
            let message = pod.pointer("/status/containerStatuses/0/lastState/terminated/message");
            Some(message?.as_str()?.to_owned())
        })
    });
    assert!(message.contains("line 3") && message.contains("mode: wran"), "{message}");
    assert!(is_mutated(&ns.add(Kind::Job, &test_job(&json!({})))));

    install.apply(&policy_overlay(&install.0, "mode: warn"));
    let created = kubectl_create(&ns, &test_job(&json!({}))).success();
    assert!(is_untouched(&created.says("spec.backoffLimit would be set to 0").json()));
    ns.testjobs(&["doctor"]).run().success().prints("it only warns");
}

#[test]
fn three_replicas_that_start_with_no_secret_agree_on_one_ca() {
    let (install, _guard) = Install::without_webhook();
    assert!(install.authority().is_none());
    let three = json!({"replicas": [{"name": "testjobs-webhook", "count": 3}]});
    install.apply(&overlay(&install.0, &three));
    assert_eq!(install.pods().len(), 3);

    let ca = install.authority().unwrap()["certificate"].as_str().unwrap().to_owned();
    assert_eq!(install.bundles(), [ca.as_str(); 3]);
    let shell = install.0.admin().elsewhere();
    shell.write("ca.pem", ca);
    let mut stored = 0;
    for pod in install.pods() {
        let route = format!("{WEBHOOK_HOST}:10250:{}", pod["status"]["podIP"].as_str().unwrap());
        let mut curl = install.0.exec("curl");
        curl.args(["-sS", "--noproxy", "*", "--resolve", &route, "--data", "{", "--cacert"]);
        curl.arg(shell.dir().join("ca.pem")).arg(format!("https://{WEBHOOK_HOST}:10250/mutate"));
        curl.run().success().prints("the body is not an AdmissionReview");
        let log = install.kubectl(&["logs", name_of(&pod)]).success();
        stored += log.stdout.matches("stored the CA").count();
    }
    assert_eq!(stored, 1);
    install.await_admission();
}

#[test]
fn a_lost_ca_bundle_repairs_itself() {
    let (install, _guard) = Install::exclusive();
    let bundles = install.bundles();

    let replace = ["replace", "-o=json", "-f", &manifest("webhooks.yaml")];
    assert!(!install.kubectl(&replace).success().stdout.contains("caBundle"));

    until("the caBundle to be back", || install.bundles() == bundles);
    install.await_admission();
}

#[test]
fn uninstalling_leaves_nothing_that_blocks_jobs() {
    let (install, _guard) = Install::exclusive();
    let ns = install.0.namespace();

    overlay(&install.0, &json!({})).kubectl(&["delete", "-k."]).success();

    assert!(is_untouched(&ns.add(Kind::Job, &test_job(&json!({})))));
    assert!(is_untouched(&ns.add(Kind::Job, &plain_job(&json!({})))));
    let kinds = "namespaces,clusterroles,clusterrolebindings,mutatingwebhookconfigurations";
    assert!(!install.kubectl(&["get", kinds, "-o=name"]).success().stdout.contains("testjobs"));
}

#[test]
fn the_webhook_has_rights_to_its_own_secret_and_configuration_only() {
    let cluster = Cluster::with_webhook();
    let rights = |account: &str| {
        let user = format!("--as=system:serviceaccount:{SYSTEM}:{account}");
        let list = ["auth", "can-i", "--list", "--namespace", SYSTEM, &user];
        let table = cluster.admin().kubectl(&list).success().text();
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    };
    let (mut own, anyones): (Vec<_>, Vec<_>) = (rights("testjobs-webhook"), rights("default"));
    own.retain(|row| !anyones.contains(row));
    own.sort();
    assert_eq!(
        own,
        [
            "mutatingwebhookconfigurations.admissionregistration.k8s.io [] [testjobs] [get patch]",
            "secrets [] [testjobs-webhook-ca] [get create patch]",
        ]
    );
}
