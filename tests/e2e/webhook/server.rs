//! The webhook's process on its own: limits, logs, metrics, certificates and shutdown.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use testjobs_tests::{
    CommandExt, LocalWebhook, Reply, Signal, WAIT_DEADLINE, bin_dir, review, review_head, until,
};

use super::{decoded, is_mutated, test_job};

fn ordinary_review() -> String {
    review("the-uid", &test_job(&json!({}))).to_string()
}

fn response(reply: &Reply) -> Value {
    assert_eq!(reply.status, 200, "{reply:?}");
    let mut review: Value = serde_json::from_str(&reply.body).unwrap();
    assert_eq!(review["response"]["uid"], "the-uid");
    review["response"].take()
}

#[track_caller]
fn assert_mutates(reply: &Reply) {
    let patch = decoded(&response(reply)["patch"]);
    let mut job = test_job(&json!({}));
    json_patch::patch(&mut job, &serde_json::from_str::<json_patch::Patch>(&patch).unwrap())
        .unwrap();
    assert!(is_mutated(&job), "{job}");
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, reason: &str) {
    assert!(reply.status == status && reply.body.contains(reason), "{reply:?}");
}

#[test]
fn malformed_reviews_are_refused_with_the_cause_and_the_connection_goes_on() {
    let webhook = LocalWebhook::start(&[]);
    let mut connection = webhook.connect().unwrap();
    let good = ordinary_review();

    for (body, reason) in [
        ("", "EOF while parsing"),
        ("apiVersion: v1", "not an AdmissionReview"),
        (r#"{"apiVersion": "admission.k8s.io/v1"}"#, "missing field `request`"),
        (&good[..good.len() / 2], "EOF while parsing"),
        (&good.replace("admission.k8s.io/v1", "admission.k8s.io/v9"), "apiVersion is not"),
        (&"[".repeat(1 << 20), "nested more than 128 levels"),
    ] {
        assert_refused(&connection.post(body), 400, reason);
    }
    assert_mutates(&connection.post(&good));
}

#[test]
fn an_unreadable_job_is_denied_on_create_and_let_through_on_update() {
    let webhook = LocalWebhook::start(&[]);
    let mut connection = webhook.connect().unwrap();
    let mut review = review("the-uid", &json!({"spec": []}));

    let denial = response(&connection.post(&review.to_string()));
    assert_eq!(denial["allowed"], false);
    assert!(denial["status"]["message"].as_str().unwrap().starts_with("not a valid Job"));

    review["request"]["operation"] = json!("UPDATE");
    let answer = response(&connection.post(&review.to_string()));
    assert_eq!(answer, json!({"uid": "the-uid", "allowed": true}));
}

#[test]
fn oversized_and_truncated_reviews_are_refused_and_the_server_goes_on() {
    const LIMIT: usize = 8 << 20;
    let webhook = LocalWebhook::start(&[]);

    // None of the body is sent, so the refusal cannot have waited for the body.
    let mut announced = webhook.connect().unwrap();
    announced.send(review_head(LIMIT + 1));
    assert_refused(&announced.reply(), 413, "limit of 8 MiB");

    let mut chunked = webhook.connect().unwrap();
    chunked.send("POST /mutate HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n");
    chunked.send(format!("{:x}\r\n{}", LIMIT + 1, " ".repeat(LIMIT + 1)));
    assert_refused(&chunked.reply(), 413, "limit of 8 MiB");

    let mut truncated = webhook.connect().unwrap();
    truncated.send(review_head(1000) + "{");
    truncated.0.get_mut().conn.send_close_notify();
    truncated.send("");
    assert_refused(&truncated.reply(), 400, "cut short");

    let mut largest = ordinary_review();
    largest += &" ".repeat(LIMIT - largest.len());
    assert_mutates(&webhook.connect().unwrap().post(&largest));
}

#[test]
fn slow_clients_are_cut_off_and_hold_nobody_up() {
    let webhook = LocalWebhook::start(&[]);
    let mut silent = TcpStream::connect(webhook.address).unwrap();
    silent.set_read_timeout(Some(WAIT_DEADLINE)).unwrap();
    let mut stalled: Vec<_> = (0..8).map(|_| webhook.connect().unwrap()).collect();
    for connection in &mut stalled {
        connection.send(review_head(1 << 20) + "{");
    }

    assert_mutates(&webhook.connect().unwrap().post(&ordinary_review()));
    assert!(!webhook.process.stdout().contains("too_slow"));

    for connection in &mut stalled {
        assert_refused(&connection.reply(), 408, "did not arrive within 10s");
    }
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn logs_and_metrics_tell_of_each_review_and_hold_no_secret() {
    let webhook = LocalWebhook::start(&["--log-level=trace"]);
    let mut job = test_job(&json!({"metadata": {"annotations": {"token": "hunter2"}}}));
    job["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "value": "hunter2"}]);
    let mut connection = webhook.connect().unwrap();
    connection.post(&review("the-uid", &job).to_string());
    assert_refused(&connection.post(r#"{"request": "hunter2"}"#), 400, "hunter2");

    let log = webhook.process.stdout();
    assert!(!log.contains("hunter2"), "{log}");
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let event = events.iter().find(|event| event["uid"] == "the-uid").unwrap();
    assert_eq!([&event["namespace"], &event["job"], &event["decision"]], ["ci", "job-", "mutated"]);

    let metrics = webhook.get("/metrics").body;
    for line in [
        r#"testjobs_webhook_reviews_total{operation="create",decision="mutated"} 1"#,
        r#"testjobs_webhook_refusals_total{reason="malformed"} 1"#,
        "testjobs_webhook_review_duration_seconds_count 1",
        // rcgen's default: the start of the year 4096.
        "testjobs_webhook_certificate_expiry_timestamp_seconds 67090118400",
    ] {
        assert!(metrics.lines().any(|each| each == line), "{line} is not in {metrics}");
    }
}

#[test]
fn changed_certificate_files_are_reloaded_and_broken_ones_are_not() {
    let mut webhook = LocalWebhook::start(&[]);

    fs::write(webhook.tls_dir.path().join("tls.crt"), "half written").unwrap();
    webhook.process.until("the error", |process| process.stdout().contains("no certificate"));
    assert_mutates(&webhook.connect().unwrap().post(&ordinary_review()));

    webhook.renew_certificate();
    until("the new certificate", || webhook.connect().is_ok());
}

#[test]
fn after_sigterm_the_webhook_answers_but_closes_connections_until_a_second_signal() {
    let webhook = LocalWebhook::start(&["--drain-seconds=600"]);
    let open = webhook.connect().unwrap();

    webhook.process.signal(Signal::Term);
    until("the end of readiness", || webhook.get("/readyz").status == 503);

    assert_eq!(webhook.get("/healthz").status, 200);
    for mut connection in [open, webhook.connect().unwrap()] {
        let reply = connection.post(&ordinary_review());
        assert_mutates(&reply);
        assert!(reply.head.contains("connection: close"), "{reply:?}");
    }
    webhook.process.signal(Signal::Term);
    webhook.process.wait().exits(1).says("second signal");
}

#[test]
fn a_review_under_way_at_shutdown_is_answered() {
    let webhook = LocalWebhook::start(&["--drain-seconds=1"]);
    let (mut connection, body) = (webhook.connect().unwrap(), ordinary_review());
    connection.send(review_head(body.len()) + &body[..10]);

    webhook.process.signal(Signal::Term);
    until("the listener to close", || TcpStream::connect(webhook.address).is_err());

    connection.send(&body[10..]);
    assert_mutates(&connection.reply());
    webhook.process.wait().success();
}

#[test]
fn a_policy_file_can_be_checked_before_it_is_applied() {
    let check = |policy: &str| {
        let mut command = Command::new(bin_dir().join("testjobs-webhook"));
        command.args(["--check", "--policy=/dev/stdin"]).start_with(policy).wait()
    };
    let shipped = include_str!("../../../manifests/policy.yaml");
    check(shipped).success();
    check(&shipped.replace("min:", "minimum:")).exits(1).says("line 10").says("`minimum`");
}
