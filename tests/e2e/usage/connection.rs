//! The plugin finds its cluster and its credentials as kubectl does.

use std::env;

use serde_json::{Value, json};
use testjobs_tests::{
    Api, CommandExt, Kind, Namespace, Shell, busybox, eventually, name_of, until,
};

use super::proxy::Proxy;
use super::{plugin, script};

/// Succeeds only as a user who may run tests, and prints the namespace of the Job that it would create.
fn dry_run(shell: &Shell, flags: &str) -> std::process::Command {
    script(shell, &format!("--dry-run=server -o json {flags}"), "true")
}

#[track_caller]
fn assert_reaches(ns: &Namespace, command: &mut std::process::Command) {
    command.run().success().prints(&format!("\"namespace\": \"{}\"", ns.name()));
}

#[test]
fn kubeconfig_files_merge_with_the_first_winning_and_missing_ones_skipped() {
    let ns = Namespace::new();
    let user = ns.editor();
    let whole = user.kubeconfig();
    let part =
        |keys: &[&str]| -> Value { keys.iter().map(|&key| (key, whole[key].clone())).collect() };
    let mut later = part(&["users", "contexts"]);
    later["contexts"][0]["context"]["namespace"] = json!("loses");
    later["current-context"] = json!("loses");
    user.write("first", part(&["contexts", "current-context"]).to_string());
    user.write("empty", "");
    user.write("clusters", part(&["clusters"]).to_string());
    user.write("later", later.to_string());

    let files = env::join_paths(["absent", "first", "empty", "clusters", "later"]).unwrap();
    assert_reaches(&ns, dry_run(user, "").env("KUBECONFIG", files));
}

/// Before 3.2, openssl gives a certificate with no extensions version 1, and so does `MicroK8s`.
#[test]
fn a_client_certificate_of_version_1_is_accepted() {
    let ns = Namespace::new();
    let user = ns.editor().with_kubeconfig(|config| config["users"][0]["user"] = json!({}));
    let issue = "openssl req -newkey rsa:2048 -nodes -keyout key -subj /CN=admin/O=system:masters |
        openssl x509 -req -CA \"$0/ca.crt\" -CAkey \"$0/ca.key\" -set_serial 1 -out certificate &&
        openssl x509 -in certificate -text";
    user.command("sh")
        .args(["-c", issue])
        .arg(ns.cluster().dir())
        .run()
        .success()
        .prints("Version: 1");

    assert_reaches(&ns, &mut dry_run(&user, "--client-certificate=certificate --client-key=key"));
}

#[test]
fn a_mistake_in_the_kubeconfig_is_named_even_inside_a_pod() {
    let ns = Namespace::new();
    ns.editor().write("broken", "clusters: [");

    for (flags, cause) in [
        ("--kubeconfig broken", "kubeconfig broken"),
        ("--kubeconfig absent", "kubeconfig absent"),
        ("--context typo", "no context \"typo\""),
        ("--user typo", "no user \"typo\""),
    ] {
        let mut command = dry_run(ns.editor(), flags);
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", "1");
        command.run().exits(2).says(cause);
    }
}

#[test]
fn global_flags_override_the_kubeconfig_before_or_after_the_command() {
    let ns = Namespace::new();
    let config = ns.editor().kubeconfig();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (name, token) = (ns.name(), text(&config["users"][0]["user"]["token"]));
    let server = text(&config["clusters"][0]["cluster"]["server"]);
    let context = text(&config["current-context"]);
    let lost = ns.editor().with_kubeconfig(|config| config["current-context"] = json!(""));
    let stranger = ns.editor().with_kubeconfig(|config| {
        config["users"][0]["user"]["token"] = json!("wrong");
        config["contexts"][0]["context"]["namespace"] = json!("default");
    });

    dry_run(&lost, "").run().exits(2).says("no current context");
    assert_reaches(&ns, &mut dry_run(&lost, &format!("--context {context} --request-timeout=30")));
    dry_run(&stranger, "").run().exits(3).says("Unauthorized");
    assert_reaches(&ns, &mut dry_run(&stranger, &format!("--token {token} -n {name}")));
    plugin(&stranger, &format!("--token={token} -n{name} --cache-dir=x list")).run().success();
    let bare = format!("-s {server} --token {token} --insecure-skip-tls-verify --namespace {name}");
    assert_reaches(&ns, dry_run(&lost, &bare).env("KUBECONFIG", "absent"));

    assert_reaches(
        &ns,
        &mut dry_run(ns.admin(), &format!("--as system:serviceaccount:{name}:edit")),
    );
    dry_run(ns.admin(), "--as someone").run().exits(3).says("create jobs");
}

#[test]
fn a_proxy_is_used_when_kubectl_would_use_it() {
    let ns = Namespace::new();
    let server = ns.editor().kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let server: http::Uri = server.parse().unwrap();
    let host = server.host().unwrap();
    let proxy = Proxy::start(format!("{host}:{}", server.port_u16().unwrap_or(443)));
    let through_proxy = |shell: &Shell, words: &str, no_proxy: &str| {
        let mut run = script(shell, &format!("--if-exists replace {words}"), "touch /tmp/a");
        run.env("HTTPS_PROXY", &proxy.url).env("NO_PROXY", no_proxy);
        let output = run.env_remove("https_proxy").env_remove("no_proxy").run().success();
        (output, proxy.take_requests())
    };

    // No resolver knows this name, so all of the run goes through the proxy, exec included.
    let behind = ns.editor().with_kubeconfig(|config| {
        config["clusters"][0]["cluster"]["server"] = json!("https://cluster.invalid:6443");
        config["clusters"][0]["cluster"]["tls-server-name"] = json!(host);
    });
    let (output, requests) = through_proxy(&behind, "--artifacts /tmp -o json", "");
    assert!(requests[0].starts_with("CONNECT cluster.invalid:6443"), "{requests:?}");
    assert!(output.report().tests[0].last_attempt().artifacts.is_some());

    // A server on loopback is always exempt from the proxy. Any other server is exempted by
    // NO_PROXY.
    let exempt = if host == "127.0.0.1" { "" } else { host };
    assert_eq!(through_proxy(ns.editor(), "--dry-run=server", exempt).1, [""; 0]);

    let stated = ns
        .editor()
        .with_kubeconfig(|config| config["clusters"][0]["cluster"]["proxy-url"] = json!(proxy.url));
    assert_ne!(through_proxy(&stated, "--dry-run=server", host).1, [""; 0]);
}

/// A token for the editor that is valid for as long as the Secret of this name exists.
fn revocable_token(ns: &Namespace, name: &str) -> Value {
    ns.add(Kind::Secret, &json!({"metadata": {"name": name}}));
    let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": name});
    let path = format!("{}/token", ns.path(Kind::ServiceAccount, "edit"));
    let request = json!({"spec": {"boundObjectRef": bound}});
    ns.cluster().api().post(&path, &request).unwrap()["status"]["token"].take()
}

/// Runs two tests one after the other with an exec plugin, whose first token stops working during
/// the first test.
fn outlive_a_token(expiry: Option<jiff::SignedDuration>) {
    let ns = Namespace::new();
    let user = ns.editor().with_kubeconfig(|config| {
        let api_version = "client.authentication.k8s.io/v1";
        let exec = json!({"apiVersion": api_version, "command": "cat", "args": ["credential"], "interactiveMode": "Never"});
        config["users"][0]["user"] = json!({"exec": exec});
    });
    let issue = |token: &Value, expiry: Option<jiff::SignedDuration>| {
        let status = json!({"token": token, "expirationTimestamp": expiry.map(|after| jiff::Timestamp::now() + after)});
        let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
        user.write("next", credential.to_string());
        std::fs::rename(user.dir().join("next"), user.dir().join("credential")).unwrap();
    };
    let first = revocable_token(&ns, "first");
    issue(&first, expiry);
    let hold = r#"echo held; until [ "$TESTJOBS_TEST" = b ] || [ -e /tmp/go ]; do sleep 0.2; done"#;
    let run = script(&user, "--test a --test b --parallelism 1 -o json", hold).start();
    let pod = eventually("the first test", || {
        ns.tests(Kind::Pod).into_iter().find(|pod| pod["status"]["phase"] == "Running")
    });

    issue(&revocable_token(&ns, "second"), expiry.map(|_| jiff::SignedDuration::from_hours(1)));
    ns.cluster().api().delete(&ns.path(Kind::Secret, "first")).unwrap();
    let stale = user.with_kubeconfig(|config| config["users"][0]["user"] = json!({"token": first}));
    let stale = Api::new(&stale.kubeconfig_path());
    until("the first token to be refused", || stale.get(&Kind::Job.path(ns.name())).is_err());
    ns.admin().kubectl(&["exec", name_of(&pod), "--", "touch", "/tmp/go"]);

    assert_eq!(run.wait().success().report().verdicts(), [("a", "passed"), ("b", "passed")]);
}

#[test]
fn exec_credentials_that_expire_in_mid_run_are_renewed() {
    outlive_a_token(Some(jiff::SignedDuration::from_secs(12)));
}

#[test]
fn exec_credentials_that_are_revoked_without_notice_are_renewed() {
    outlive_a_token(None);
}

#[test]
fn a_credential_plugin_runs_once() {
    let ns = Namespace::new();
    let api_version = "client.authentication.k8s.io/v1";
    let status = json!({"token": ns.editor().kubeconfig()["users"][0]["user"]["token"]});
    let user = ns.editor().with_kubeconfig(|config| {
        let args = ["-c", "echo login >>logins; cat credential"];
        let exec = json!({"apiVersion": api_version, "command": "sh", "args": args, "interactiveMode": "Never"});
        config["users"][0]["user"] = json!({"exec": exec});
    });
    let credential = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    user.write("credential", credential.to_string());

    script(&user, "--workers 1", "true").run().success();

    assert_eq!(std::fs::read_to_string(user.dir().join("logins")).unwrap(), "login\n");
}

/// These tests use the webhook's image, which also holds the plugin.
mod webhook {
    use super::*;

    #[test]
    fn in_a_pod_the_plugin_uses_its_service_account_and_namespace() {
        let ns = Namespace::new();
        ns.cluster().load_webhook();
        let line = format!(
            "kubectl-testjobs run --image {} --artifacts /out --results-dir /results/a -- touch /out/a",
            busybox()
        );
        let container = json!({
            "name": "ci",
            "image": concat!("localhost/testjobs:", env!("CARGO_PKG_VERSION")),
            "command": line.split(' ').collect::<Vec<_>>(),
            "volumeMounts": [{"name": "results", "mountPath": "/results"}],
        });
        let spec = json!({
            "serviceAccountName": "edit",
            "restartPolicy": "Never",
            "containers": [container],
            "volumes": [{"name": "results", "emptyDir": {}}],
        });

        ns.add(Kind::Pod, &json!({"metadata": {"name": "ci"}, "spec": spec}));

        let exit_code = eventually("the pod's end", || {
            let pod = ns.get(Kind::Pod, "ci")?;
            pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
        });
        let log = ns.admin().kubectl(&["logs", "ci"]).prints("1 passed");
        assert!(exit_code == 0 && !log.stdout.contains("warning"));
        plugin(ns.editor(), "list").run().success().prints("busybox-");
    }
}
