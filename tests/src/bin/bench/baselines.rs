//! The ways to run tests without testjobs. None of these baselines saves a log or deletes a Job in
//! its measured time.

use std::collections::HashSet;
use std::future::ready;
use std::time::Instant;

use futures::{AsyncBufReadExt, Stream, StreamExt, stream};
use http::Request;
use serde_json::{Value, json};
use testjobs_tests::{Api, Kind, Namespace, runtime};

use crate::plugin::{clear, timed};

/// A workload of `tests` pods, of which `parallelism` run at a time.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub tests: u32,
    pub parallelism: u32,
    pub pod: &'a Value,
}

/// A pod's spec, with one container.
pub fn pod(image: &str, command: &[&str]) -> Value {
    json!({
        "restartPolicy": "Never",
        "containers": [{"name": "test", "image": image, "command": command}],
    })
}

fn job(name: &str, pod: &Value) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    })
}

/// Times one Indexed Job with a pod for each test, until the Job is `Complete`.
pub fn indexed_job(ns: &Namespace, work: Work<'_>) -> f64 {
    let mut job = job("indexed", work.pod);
    job["spec"]["completionMode"] = json!("Indexed");
    job["spec"]["completions"] = json!(work.tests);
    job["spec"]["parallelism"] = json!(work.parallelism);
    until_complete(ns, vec![job], 1)
}

/// Times a client that creates a Job for each test, and frees a slot when its watch shows the Job
/// as `Complete`.
pub fn wait_for_complete(ns: &Namespace, work: Work<'_>) -> f64 {
    let jobs = (0..work.tests).map(|test| job(&format!("test-{test}"), work.pod));
    until_complete(ns, jobs.collect(), work.parallelism as usize)
}

/// Times `kubectl create` and `kubectl wait` for each test, under `xargs -P`.
pub fn kubectl_loop(ns: &Namespace, work: Work<'_>) -> f64 {
    for test in 1..=work.tests {
        ns.editor()
            .write(&format!("{test}.json"), job(&format!("test-{test}"), work.pod).to_string());
    }
    let Work { tests, parallelism, .. } = work;
    let each = "kubectl create --validate=false -f {}.json && \
                kubectl wait --for=condition=Complete --timeout=5m job/test-{}";
    let script = format!("seq {tests} | xargs -P {parallelism} -I {{}} sh -c '{each}'");
    let (usage, _) = timed(ns.editor(), &["sh", "-c", &script]);
    clear(ns);
    usage.seconds
}

fn until_complete(ns: &Namespace, jobs: Vec<Value>, window: usize) -> f64 {
    let mut events = watch(ns.cluster().api(), &Kind::Job.path(ns.name()), "");
    let start = Instant::now();
    let (mut waiting, mut running) = (jobs.into_iter(), HashSet::new());
    loop {
        for job in waiting.by_ref().take(window - running.len()) {
            running.insert(ns.add(Kind::Job, &job)["metadata"]["uid"].take());
        }
        if running.is_empty() {
            break;
        }
        let job = runtime().block_on(events.next()).unwrap();
        let conditions = job["status"]["conditions"].as_array().into_iter().flatten();
        for condition in conditions.filter(|condition| condition["status"] == "True") {
            assert_ne!(condition["type"], "Failed", "{job}");
            if condition["type"] == "Complete" {
                running.remove(&job["metadata"]["uid"]);
            }
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    clear(ns);
    seconds
}

/// Streams the objects that exist, and each change to them. The watch restarts if the server ends
/// it, as the server does when a reader lags.
pub fn watch(api: &Api, path: &str, fields: &str) -> impl Stream<Item = Value> + Unpin + use<> {
    let uri = format!("{path}?watch=true&resourceVersion=0&fieldSelector={fields}");
    let open = |(client, uri): (kube::Client, String)| async move {
        let body = client.request_stream(Request::get(uri).body(Vec::new()).unwrap()).await;
        body.unwrap().lines().take_while(|line| ready(line.is_ok()))
    };
    let lines = Box::pin(stream::repeat((api.client(), uri)).then(open).flatten());
    lines.filter_map(|line| {
        let event = serde_json::from_str::<Value>(&line.unwrap());
        ready(event.ok().map(|mut event| event["object"].take()))
    })
}
