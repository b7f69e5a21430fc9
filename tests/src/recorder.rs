//! Records every object that passes through a namespace, however briefly the object exists.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::{AsyncBufReadExt, StreamExt};
use http::Request;
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::{Kind, Namespace, runtime, until};

/// Records the last state of each test Job or test pod, including deleted objects.
pub struct Recorder<'a> {
    namespace: &'a Namespace,
    kind: Kind,
    by_uid: Arc<Mutex<BTreeMap<String, Value>>>,
    watch: JoinHandle<()>,
}

impl<'a> Recorder<'a> {
    pub fn begin(namespace: &'a Namespace, kind: Kind) -> Self {
        let path = kind.path(namespace.name());
        let uri =
            format!("{path}?watch=true&resourceVersion=0&labelSelector=testjobs.dev/test-job=true");
        let request = Request::get(uri).body(Vec::new()).unwrap();
        let client = namespace.cluster().api().client();
        let mut lines =
            Box::pin(runtime().block_on(client.request_stream(request)).unwrap().lines());
        let by_uid = Arc::new(Mutex::new(BTreeMap::new()));
        let seen = by_uid.clone();
        let watch = runtime().spawn(async move {
            while let Some(Ok(line)) = lines.next().await {
                let object = serde_json::from_str::<Value>(&line).unwrap()["object"].take();
                let uid = object["metadata"]["uid"].as_str().unwrap().to_owned();
                seen.lock().unwrap().insert(uid, object);
            }
        });
        Self { namespace, kind, by_uid, watch }
    }

    /// The names of the tests that the objects ran, sorted, once for each object.
    #[track_caller]
    pub fn tests(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.objects().iter().map(|object| test_of(object).to_owned()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn objects(&self) -> Vec<Value> {
        let present = self.namespace.tests(self.kind);
        until("the witness to catch up", || {
            assert!(!self.watch.is_finished(), "the witness's watch broke");
            let seen = self.by_uid.lock().unwrap();
            present
                .iter()
                .all(|object| seen.contains_key(object["metadata"]["uid"].as_str().unwrap()))
        });
        self.by_uid.lock().unwrap().values().cloned().collect()
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

/// The test that one of the plugin's Jobs or pods runs. Empty for any other object.
pub fn test_of(object: &Value) -> &str {
    object["metadata"]["annotations"]["testjobs.dev/test"].as_str().unwrap_or_default()
}

/// An object's name.
#[track_caller]
pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("a named object")
}
