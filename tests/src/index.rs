//! A package index inside the cluster, with the packages of `tests/suites/index`.

use serde_json::{Value, json};

use crate::{Kind, Namespace, Shell, eventually};

/// A pod that serves wheels and npm tarballs. The pod has a namespace of its own, so that a test
/// can still require the run's namespace to end up empty.
pub struct Index {
    ns: Namespace,
    address: String,
}

impl Index {
    /// Starts the index on the shared cluster, where the image of [`Suite::Index`](crate::Suite)
    /// must be loaded.
    pub fn start(image: &str) -> Self {
        let ns = Namespace::new();
        let probe = json!({"tcpSocket": {"port": 80}, "periodSeconds": 1, "failureThreshold": 240});
        let container = json!({"name": "index", "image": image, "startupProbe": probe});
        let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
        ns.add(Kind::Pod, &json!({"metadata": {"name": "index"}, "spec": spec}));
        let address = eventually("the package index", || {
            let status = ns.get(Kind::Pod, "index")?["status"].take();
            let address = status["podIP"].as_str()?.to_owned();
            (status["containerStatuses"][0]["ready"] == true).then_some(address)
        });
        Self { ns, address }
    }

    /// The flags that send a run's package managers to this index.
    pub fn flags(&self) -> [String; 5] {
        self.variables().map(|(name, value)| format!("--env={name}={value}"))
    }

    /// The spec of a pod that runs a shell script with this index, in the user's working folder.
    pub fn pod(&self, image: &str, user: &Shell, script: &str) -> Value {
        json!({
            "restartPolicy": "Never",
            "containers": [{
                "name": "test",
                "image": image,
                "command": ["sh", "-ec", script],
                "workingDir": "/checkout",
                "env": self.variables().map(|(name, value)| json!({"name": name, "value": value})),
                "volumeMounts": [{"name": "checkout", "mountPath": "/checkout"}],
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }],
            "volumes": [{"name": "checkout", "hostPath": {"path": user.dir()}}],
        })
    }

    /// Runs the script of a [`pod`](Self::pod), which must succeed. Tests write their lock files
    /// this way, since a lock file may hold the index's address.
    #[track_caller]
    pub fn run(&self, image: &str, user: &Shell, script: &str) {
        let name = format!("script-{:08x}", rand::random::<u32>());
        let spec = self.pod(image, user, script);
        self.ns.add(Kind::Pod, &json!({"metadata": {"name": name}, "spec": spec}));
        let end = eventually(script, || {
            let pod = self.ns.get(Kind::Pod, &name)?;
            pod.pointer("/status/containerStatuses/0/state/terminated").cloned()
        });
        assert!(end["exitCode"] == 0, "`{script}` failed: {end:#}");
    }

    fn variables(&self) -> [(&'static str, String); 5] {
        let address = &self.address;
        [
            ("PIP_INDEX_URL", format!("http://{address}/simple")),
            ("PIP_TRUSTED_HOST", address.clone()),
            ("UV_DEFAULT_INDEX", format!("http://{address}/simple")),
            ("npm_config_registry", format!("http://{address}/npm")),
            ("COREPACK_NPM_REGISTRY", format!("http://{address}/npm")),
        ]
    }
}
