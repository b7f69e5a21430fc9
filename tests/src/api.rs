//! Blocking JSON requests to the API server, which are far cheaper to poll with than kubectl.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use http::{Method, Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

/// The runtime behind the harness's blocking calls.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    &RUNTIME
}

/// The kinds of object that tests look at most.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    ConfigMap,
    Event,
    Job,
    LimitRange,
    Pod,
    ResourceQuota,
    Secret,
    ServiceAccount,
}

impl Kind {
    /// The path of a namespace's objects of this kind.
    pub fn path(self, namespace: &str) -> String {
        let group = if matches!(self, Self::Job) { "apis/batch" } else { "api" };
        format!("/{group}/v1/namespaces/{namespace}/{}s", format!("{self:?}").to_lowercase())
    }
}

/// A client with the rights of one kubeconfig.
#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    pub fn new(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("a kubeconfig");
        Self(runtime().block_on(async {
            let options = KubeConfigOptions::default();
            let mut config =
                kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
            if config.cluster_url.host() == Some("127.0.0.1") {
                config.proxy_url = None;
            }
            config.default_retry = false;
            config.try_into().unwrap()
        }))
    }

    /// The underlying client, for asynchronous code that runs on [`runtime`].
    pub fn client(&self) -> kube::Client {
        self.0.clone()
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, "application/json", Vec::new())
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(Method::POST, path, "application/json", body.to_string().into())
    }

    pub fn merge_patch(&self, path: &str, changes: &Value) -> Result<Value> {
        self.send(Method::PATCH, path, "application/merge-patch+json", changes.to_string().into())
    }

    /// Options, such as `propagationPolicy`, go in the query of `path`.
    pub fn delete(&self, path: &str) -> Result<Value> {
        self.send(Method::DELETE, path, "application/json", Vec::new())
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Value> {
        let request =
            Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let reply = self.0.request(request.body(body)?);
        runtime()
            .block_on(async { Ok(tokio::time::timeout(Duration::from_mins(1), reply).await??) })
    }
}
