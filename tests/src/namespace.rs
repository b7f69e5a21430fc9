//! A namespace for one test, with its users.

use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Api, Cluster, Kind, Shell, name_of, until};

const RBAC: &str = "rbac.authorization.k8s.io";

/// A namespace that is deleted on drop. If the test has failed, the namespace's Jobs, pods and
/// events are printed first.
pub struct Namespace {
    name: String,
    admin: Shell,
    editor: Shell,
    cluster: Arc<Cluster>,
}

impl Namespace {
    /// A new namespace on the shared cluster.
    #[allow(clippy::new_without_default, reason = "it talks to a cluster")]
    pub fn new() -> Self {
        Cluster::shared().namespace()
    }

    pub(crate) fn create(cluster: Arc<Cluster>) -> Self {
        let name = format!("e2e-{:08x}", rand::random::<u32>());
        cluster.api().post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).unwrap();
        let admin = cluster
            .admin()
            .with_kubeconfig(|config| config["contexts"][0]["context"]["namespace"] = json!(name));
        let editor = user(cluster.api(), &admin, &name, "ClusterRole", "edit");
        let namespace = Self { name, admin, editor, cluster };
        until("the default ServiceAccount", || {
            namespace.get(Kind::ServiceAccount, "default").is_some()
        });
        namespace
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// The cluster's administrator, with this namespace as the default.
    pub fn admin(&self) -> &Shell {
        &self.admin
    }

    /// A user who has the built-in `edit` role here, and nothing else.
    pub fn editor(&self) -> &Shell {
        &self.editor
    }

    /// A user who has only this built-in role here.
    pub fn user_with_role(&self, role: &str) -> Shell {
        user(self.cluster.api(), &self.admin, &self.name, "ClusterRole", role)
    }

    /// A user who has only these RBAC rules here. The rules must allow listing Jobs.
    pub fn user_with(&self, rules: &Value) -> Shell {
        let role = format!("role-{:08x}", rand::random::<u32>());
        let path = format!("/apis/{RBAC}/v1/namespaces/{}/roles", self.name);
        self.cluster
            .api()
            .post(&path, &json!({"metadata": {"name": role}, "rules": rules}))
            .unwrap();
        user(self.cluster.api(), &self.admin, &self.name, "Role", &role)
    }

    /// `kubectl testjobs ARGS` as the [editor](Self::editor), so every test shows that `edit` is enough.
    #[track_caller]
    pub fn testjobs(&self, args: &[&str]) -> Command {
        self.editor.testjobs(args)
    }

    /// Sets labels on the namespace itself.
    pub fn label(&self, labels: &Value) {
        let path = format!("/api/v1/namespaces/{}", self.name);
        self.cluster.api().merge_patch(&path, &json!({"metadata": {"labels": labels}})).unwrap();
    }

    /// The API path of an object.
    pub fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.name))
    }

    /// Creates an object as the administrator, and returns it as the server stored it.
    #[track_caller]
    pub fn add(&self, kind: Kind, object: &Value) -> Value {
        self.cluster.api().post(&kind.path(&self.name), object).unwrap()
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        self.query(kind, &format!("fieldSelector=metadata.name={name}")).pop()
    }

    /// The objects that match a label selector, which may be empty.
    #[track_caller]
    pub fn list(&self, kind: Kind, selector: &str) -> Vec<Value> {
        self.query(kind, &format!("labelSelector={selector}"))
    }

    /// The test Jobs or test pods.
    #[track_caller]
    pub fn tests(&self, kind: Kind) -> Vec<Value> {
        self.list(kind, "testjobs.dev/test-job=true")
    }

    /// Every Job, pod and ConfigMap, and the Secrets of runs, as `Kind/name`. The ConfigMap that
    /// every namespace has is left out.
    #[track_caller]
    pub fn contents(&self) -> Vec<String> {
        let names = |kind| {
            let objects = self.query(kind, "fieldSelector=metadata.name!=kube-root-ca.crt");
            objects.into_iter().map(move |object| format!("{kind:?}/{}", name_of(&object)))
        };
        let ours = self.list(Kind::Secret, "testjobs.dev/record-part");
        let secrets = ours.iter().map(|secret| format!("Secret/{}", name_of(secret)));
        [Kind::Job, Kind::Pod, Kind::ConfigMap].into_iter().flat_map(names).chain(secrets).collect()
    }

    #[track_caller]
    fn query(&self, kind: Kind, query: &str) -> Vec<Value> {
        let mut list =
            self.cluster.api().get(&format!("{}?{query}", kind.path(&self.name))).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for kinds in ["jobs,pods,configmaps", "events"] {
                let state = self
                    .admin
                    .command("kubectl")
                    .args(["get", kinds, "--request-timeout=10s"])
                    .output();
                let state = state.map(|state| state.stdout).unwrap_or_default();
                let state = String::from_utf8_lossy(&state);
                eprintln!("--- {kinds} in {}:", self.name);
                state.lines().take(30).for_each(|line| eprintln!("{line}"));
            }
        }
        // An error is ignored: a test may have left its cluster broken, and then the whole cluster
        // is removed.
        let _ = self.cluster.api().delete(&format!("/api/v1/namespaces/{}", self.name));
    }
}

/// Creates a service account bound to one role, and waits until the binding has taken effect.
fn user(api: &Api, admin: &Shell, namespace: &str, role_kind: &str, role: &str) -> Shell {
    let accounts = Kind::ServiceAccount.path(namespace);
    api.post(&accounts, &json!({"metadata": {"name": role}})).unwrap();
    let binding = json!({
        "metadata": {"name": role},
        "roleRef": {"apiGroup": RBAC, "kind": role_kind, "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": role, "namespace": namespace}],
    });
    api.post(&format!("/apis/{RBAC}/v1/namespaces/{namespace}/rolebindings"), &binding).unwrap();
    let token = api
        .post(&format!("{accounts}/{role}/token"), &json!({"spec": {"expirationSeconds": 86400}}))
        .unwrap();
    let shell = admin.with_kubeconfig(|config| {
        config["users"][0]["user"] = json!({"token": token["status"]["token"]});
    });
    let as_user = Api::new(&shell.kubeconfig_path());
    until("the role binding", || as_user.get(&Kind::Job.path(namespace)).is_ok());
    shell
}
