//! A node that runs nothing: it reports each of its pods as passed at once, and serves one line of
//! log.
//!
//! The pods name this node in `nodeName`, so the scheduler does not affect these figures.

use std::convert::Infallible;
use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use http::{Request, Response, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::{Value, json};
use testjobs_tests::{Api, Background, Cluster, CommandExt, Shell, busybox, name_of, runtime};
use tokio::net::UnixListener;
use tokio::task::JoinSet;

use crate::baselines;

const NAME: &str = "simulated";
const LOG_PORT: u16 = 10350;

/// The node leaves the cluster when this value is dropped.
pub struct SimulatedNode {
    cluster: Arc<Cluster>,
    _tasks: JoinSet<()>,
    _log_port: Background,
}

impl SimulatedNode {
    pub fn join(cluster: &Arc<Cluster>) -> Self {
        let api = cluster.api();
        let node = json!({
            "metadata": {"name": NAME},
            "spec": {"unschedulable": true},
            "status": {
                "addresses": [{"type": "Hostname", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": LOG_PORT}},
            },
        });
        api.post("/api/v1/nodes", &node).unwrap();
        let socket = cluster.dir().join("simulated-node.sock");
        let _ = fs::remove_file(&socket);
        let _runtime = runtime().enter();
        let mut tasks = JoinSet::new();
        tasks.spawn(stay_ready(api.clone()));
        tasks.spawn(finish_pods(api.clone()));
        tasks.spawn(serve_logs(UnixListener::bind(socket).unwrap()));
        Self { cluster: cluster.clone(), _tasks: tasks, _log_port: open_log_port(cluster) }
    }

    /// The spec of a pod on this node.
    pub fn pod() -> Value {
        let mut pod = baselines::pod(busybox(), &["true"]);
        pod["nodeName"] = json!(NAME);
        pod
    }

    /// Writes [`Self::pod`] as a template, and returns the plugin's flag that uses the template.
    pub fn template(shell: &Shell) -> &'static str {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": Self::pod()});
        shell.write("pod.json", pod.to_string());
        "--pod-template=pod.json"
    }
}

impl Drop for SimulatedNode {
    fn drop(&mut self) {
        let _ = self.cluster.api().delete(&format!("/api/v1/nodes/{NAME}"));
    }
}

/// The API server fetches logs over TLS, in the cluster's own network.
fn open_log_port(cluster: &Cluster) -> Background {
    let init = fs::read_to_string(cluster.dir().join("init.pid")).unwrap();
    let listen = format!(
        "OPENSSL-LISTEN:{LOG_PORT},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=512,verify=0,\
         cert=apiserver.crt,key=apiserver.key"
    );
    let mut socat = Command::new("nsenter");
    socat.args([
        "--net",
        "--target",
        init.trim(),
        "socat",
        &listen,
        "UNIX-CONNECT:simulated-node.sock",
    ]);
    socat.current_dir(cluster.dir()).start()
}

async fn serve_logs(listener: UnixListener) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let log = service_fn(|_| async { Ok::<_, Infallible>(Response::new("ok\n".to_owned())) });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), log));
    }
}

async fn stay_ready(api: Api) {
    loop {
        let ready =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Timestamp::now()});
        write_status(&api, &format!("/api/v1/nodes/{NAME}"), json!({"conditions": [ready]})).await;
        tokio::time::sleep(Duration::from_secs(10)).await;
    }
}

async fn finish_pods(api: Api) {
    let pods = baselines::watch(&api, "/api/v1/pods", &format!("spec.nodeName={NAME}"));
    pods.for_each_concurrent(None, async |pod| {
        if pod["status"]["phase"] != "Pending" {
            return;
        }
        let now = Timestamp::now();
        let ended = json!({"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now});
        let container = json!({
            "name": "test", "image": busybox(), "imageID": "simulated", "ready": false, "restartCount": 0,
            "state": {"terminated": ended},
        });
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/{namespace}/pods/{}", name_of(&pod));
        let status = json!({"phase": "Succeeded", "startTime": now, "containerStatuses": [container]});
        write_status(&api, &path, status).await;
    })
    .await;
}

async fn write_status(api: &Api, path: &str, status: Value) {
    let request = Request::patch(format!("{path}/status"))
        .header(header::CONTENT_TYPE, "application/merge-patch+json")
        .body(json!({"status": status}).to_string().into_bytes());
    if let Err(error) = api.client().request_text(request.unwrap()).await {
        eprintln!("the simulated node cannot write the status of {path}: {error}");
    }
}
