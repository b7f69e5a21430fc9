//! The kustomize components.

use std::fs;

use k8s_openapi::ByteString;
use regex::Regex;
use serde_json::{Value, json};
use testjobs_tests::{Cluster, Kind, LocalWebhook, WEBHOOK_HOST, repository, review};

use super::{
    CONFIGURATION, Install, SYSTEM, TEST_JOB, dry_run, is_mutated, is_untouched, overlay, plain_job,
};

fn components(names: &[&str]) -> Value {
    let paths: Vec<_> = names.iter().map(|name| format!("manifests/components/{name}")).collect();
    json!({"components": paths})
}

#[test]
fn all_components_build_together_and_name_the_users_image() {
    let folders = fs::read_dir(repository().join("manifests/components")).unwrap();
    let names: Vec<_> = folders.map(|f| f.unwrap().file_name().into_string().unwrap()).collect();
    let mut settings = components(&names.iter().map(String::as_str).collect::<Vec<_>>());
    settings["images"] =
        json!([{"name": "localhost/testjobs", "newName": "registry.example/testjobs"}]);

    let built = overlay(&Cluster::shared(), &settings).kubectl(&["kustomize"]).success();

    let image = format!("image: registry.example/testjobs:{}", env!("CARGO_PKG_VERSION"));
    assert_eq!(
        (built.stdout.matches(&image).count(), built.stdout.matches("image:").count()),
        (2, 2)
    );
    assert!(!built.stdout.contains("caBundle"));
    built.prints("kind: PodMonitor").prints("kind: Certificate").prints("inject-ca-from");
}

#[test]
fn the_alerts_use_only_metrics_that_exist() {
    let webhook = LocalWebhook::start(&[]);
    webhook.connect().unwrap().post(&review("1", &plain_job(&json!({}))).to_string());
    let metrics = webhook.get("/metrics").body;

    let alerts = include_str!("../../../manifests/components/monitoring/alerts.yaml");
    let used: Vec<_> = Regex::new(r"testjobs_webhook_\w+").unwrap().find_iter(alerts).collect();
    assert_eq!(used.len(), 3);
    for name in used {
        let exists =
            Regex::new(&format!("(?m)^{}[ {{]", name.as_str())).unwrap().is_match(&metrics);
        assert!(exists, "{name:?} is not in {metrics}");
    }
}

/// This test also uses the `other-port` component, which then needs no install of its own.
#[test]
fn all_namespaces_makes_every_job_a_test_job_but_for_exemptions_and_opt_outs() {
    let (install, _guard) = Install::without_webhook();
    install.apply(&overlay(&install.0, &components(&["all-namespaces", "other-port"])));
    install.await_admission();
    let ns = install.0.namespace();

    assert!(is_mutated(&ns.add(Kind::Job, &plain_job(&json!({})))));
    let opted_out = plain_job(&json!({"metadata": {"labels": {TEST_JOB: "false"}}}));
    assert!(is_untouched(&ns.add(Kind::Job, &opted_out)));
    for exempt in ["kube-system", SYSTEM] {
        assert!(is_untouched(&dry_run(&install.0, exempt, &plain_job(&json!({}))).unwrap()));
    }
}

/// The test does cert-manager's work: it creates the Secret and injects the CA.
#[test]
fn with_cert_manager_the_webhook_serves_the_mounted_certificate_and_has_no_rights() {
    let (install, _guard) = Install::without_webhook();
    let api = install.0.api();
    let made = rcgen::generate_simple_self_signed([WEBHOOK_HOST.to_owned()]).unwrap();
    let secret = json!({
        "metadata": {"name": "testjobs-webhook-tls"}, "type": "kubernetes.io/tls",
        "stringData": {"tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem()},
    });
    _ = api.post("/api/v1/namespaces", &json!({"metadata": {"name": SYSTEM}}));
    api.post(&Kind::Secret.path(SYSTEM), &secret).unwrap();
    let mut settings = components(&["cert-manager"]);
    settings["patches"] = json!([{
        "target": {"group": "cert-manager.io"},
        "patch": json!({"$patch": "delete", "kind": "Any", "metadata": {"name": "any"}}).to_string(),
    }]);
    install.apply(&overlay(&install.0, &settings));

    let mut webhooks = api.get(CONFIGURATION).unwrap()["webhooks"].take();
    for webhook in webhooks.as_array_mut().unwrap() {
        webhook["clientConfig"]["caBundle"] = json!(ByteString(made.cert.pem().into_bytes()));
    }
    api.merge_patch(CONFIGURATION, &json!({"webhooks": webhooks})).unwrap();

    install.await_admission();
    assert_eq!(install.bundles(), [made.cert.pem().as_str(); 3]);
    let user = format!("--as=system:serviceaccount:{SYSTEM}:testjobs-webhook");
    assert!(
        !install.kubectl(&["auth", "can-i", "--list", &user]).success().stdout.contains("testjobs")
    );
}
