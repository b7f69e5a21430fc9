//! The clusters that tests run on: a shared cluster, and private clusters for tests that break or
//! change a cluster.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, Weak};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Api, CommandExt, Namespace, Shell, repository, until};

/// An image with a shell and the usual small tools, and no entry point.
pub fn busybox() -> &'static str {
    if supplied_kubeconfig().is_some() {
        "docker.io/library/busybox:1.37"
    } else {
        "localhost/busybox:local"
    }
}

fn supplied_kubeconfig() -> Option<PathBuf> {
    env::var_os("TESTJOBS_KUBECONFIG").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn shared_dir() -> PathBuf {
    env::var_os("CLUSTER_DIR").map_or_else(|| "/var/tmp/testjobs-cluster".into(), PathBuf::from)
}

fn script(dir: &Path) -> Command {
    let mut command = Command::new(repository().join("tests/cluster/cluster"));
    command.env("CLUSTER_DIR", dir);
    command
}

/// A process of a local cluster.
#[derive(Clone, Copy, Debug)]
pub enum Component {
    ApiServer,
    /// The containerd of a cluster that has one node.
    Containerd,
    ControllerManager,
    /// The kubelet of a cluster that has one node.
    Kubelet,
    /// Only a cluster of several nodes has a registry.
    Registry,
    Scheduler,
}

impl Component {
    fn program(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::Containerd => "containerd",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubelet => "kubelet",
            Self::Registry => "registry",
            Self::Scheduler => "kube-scheduler",
        }
    }
}

/// Extra flags for a control plane's components, separated by spaces. The default is a stock
/// control plane.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flags<'a> {
    pub api_server: &'a str,
    pub controller_manager: &'a str,
    pub scheduler: &'a str,
    /// Gives the cluster the three [`NODES`], IPv6 and a registry, instead of one node.
    pub three_nodes: bool,
}

impl Flags<'_> {
    /// Three nodes, with a control plane that soon notices a lost node.
    pub fn three_nodes() -> Self {
        let controller_manager = "--node-monitor-grace-period=20s";
        Self { controller_manager, three_nodes: true, ..Self::default() }
    }
}

pub const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

pub struct Cluster {
    /// `None` for a cluster that the developer supplied.
    dir: Option<PathBuf>,
    admin: Shell,
    api: Api,
    _owned: Option<Owned>,
}

impl Cluster {
    /// The cluster that tests share. It has no webhook, and a test changes nothing outside its namespace.
    pub fn shared() -> Arc<Self> {
        static SHARED: OnceLock<Arc<Cluster>> = OnceLock::new();
        let connect = || match supplied_kubeconfig() {
            Some(kubeconfig) => Self::connect(&kubeconfig, None, None),
            None => Self::local(shared_dir(), None),
        };
        SHARED.get_or_init(|| Arc::new(connect())).clone()
    }

    /// Starts a private cluster, which stops when its last handle is dropped. Tests that call this
    /// function belong in a module named `disruptive`.
    pub fn own(flags: Flags<'_>) -> Arc<Self> {
        Self::launch(flags, Some(Slot::take()))
    }

    /// A cluster for all tests that ask for `name` at the same time, prepared once by `prepare`.
    pub fn pooled(name: &'static str, prepare: impl FnOnce(&Arc<Self>)) -> Arc<Self> {
        static POOL: Mutex<BTreeMap<&str, Arc<Mutex<Weak<Cluster>>>>> = Mutex::new(BTreeMap::new());
        let entry = POOL.lock().unwrap().entry(name).or_default().clone();
        let mut entry = entry.lock().unwrap_or_else(PoisonError::into_inner);
        entry.upgrade().unwrap_or_else(|| {
            let cluster = Self::launch(Flags::default(), None);
            prepare(&cluster);
            *entry = Arc::downgrade(&cluster);
            cluster
        })
    }

    fn launch(flags: Flags<'_>, slot: Option<Slot>) -> Arc<Self> {
        assert!(
            supplied_kubeconfig().is_none(),
            "this test starts a local cluster, but TESTJOBS_KUBECONFIG is set"
        );
        // The folder is inside the shared cluster's, so that stopping the shared cluster also stops
        // the clusters of a killed test.
        let dir = Self::shared().dir().join(format!("own/{:08x}", rand::random::<u32>()));
        let owned = Owned { dir: dir.clone(), _slot: slot };
        script(&dir)
            .arg("up")
            .env("APISERVER_FLAGS", flags.api_server)
            .env("CONTROLLER_FLAGS", flags.controller_manager)
            .env("SCHEDULER_FLAGS", flags.scheduler)
            .env("NODES", if flags.three_nodes { "3" } else { "1" })
            .run()
            .success();
        Arc::new(Self::local(dir, Some(owned)))
    }

    fn local(dir: PathBuf, owned: Option<Owned>) -> Self {
        let kubeconfig = dir.join("kubeconfig");
        assert!(
            kubeconfig.exists(),
            "no test cluster in {}. Run `make test`, or start one with `tests/cluster/cluster up`, or set \
             TESTJOBS_KUBECONFIG to a disposable cluster of your own. Your current kubectl context is never used.",
            dir.display()
        );
        Self::connect(&kubeconfig, Some(dir), owned)
    }

    fn connect(kubeconfig: &Path, dir: Option<PathBuf>, owned: Option<Owned>) -> Self {
        let tools = dir.as_ref().map(|dir| fs::canonicalize(dir.join("bin")).unwrap());
        let mut view = Command::new(
            tools.as_ref().map_or_else(|| "kubectl".into(), |tools| tools.join("kubectl")),
        );
        view.args(["config", "view", "--flatten", "--minify", "-o=json", "--kubeconfig"])
            .arg(kubeconfig);
        let admin = Shell::new(view.run().success().json(), tools);
        let api = Api::new(&admin.kubeconfig_path());
        if let Err(error) = api.get("/version") {
            panic!("the test cluster of {} does not answer: {error:#}", kubeconfig.display());
        }
        Self { dir, admin, api, _owned: owned }
    }

    /// Creates a namespace, which is deleted when the value is dropped.
    pub fn namespace(self: &Arc<Self>) -> Namespace {
        Namespace::create(self.clone())
    }

    /// The cluster's administrator, in the namespace `default`.
    pub fn admin(&self) -> &Shell {
        &self.admin
    }

    /// An API client with the administrator's rights.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The folder with a local cluster's state and logs.
    #[track_caller]
    pub fn dir(&self) -> &Path {
        self.dir
            .as_deref()
            .expect("this test needs the local cluster, but TESTJOBS_KUBECONFIG is set")
    }

    /// A program in the cluster's network, where pods and Services answer.
    pub fn exec(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = script(self.dir());
        command.arg("exec").arg(program);
        command
    }

    /// Loads an OCI or Docker image archive. Name images under `localhost/`, with a tag other than `latest`.
    pub fn load_archive(&self, archive: &Path) {
        script(self.dir()).arg("load").arg(archive).run().success();
    }

    /// Loads a folder as an image. `config` is the image's configuration, such as `{"Entrypoint":
    /// [..], "WorkingDir": ..}`.
    pub fn load_rootfs(&self, name: &str, rootfs: &Path, config: &Value) {
        let archive = NamedTempFile::new().unwrap();
        let mut pack = Command::new(repository().join("tests/cluster/archive"));
        pack.arg(name).arg(rootfs).arg(config.to_string()).stdout(File::create(&archive).unwrap());
        assert!(pack.status().unwrap().success(), "cannot pack {}", rootfs.display());
        self.load_archive(archive.path());
    }

    /// Puts a static busybox and its applets into `rootfs/bin`, and creates `rootfs/tmp`.
    pub fn add_busybox(rootfs: &Path) {
        script(&shared_dir()).arg("busybox").arg(rootfs).run().success();
    }

    /// Kills a component, and keeps it down.
    pub fn stop(&self, component: Component) {
        self.control("stop", component.program());
    }

    /// Lets a stopped component start again, and waits until the API server is ready.
    pub fn start(&self, component: Component) {
        self.control("start", component.program());
        until("the API server", || self.admin.kubectl(&["get", "--raw=/readyz"]).code == Some(0));
    }

    /// Makes a component hang, with its connections open.
    pub fn freeze(&self, component: Component) {
        self.control("freeze", component.program());
    }

    pub fn thaw(&self, component: Component) {
        self.control("thaw", component.program());
    }

    /// Takes one of the [`NODES`] off the network. The node's pods keep running.
    pub fn cut(&self, node: &str) {
        self.control("cut", node);
    }

    pub fn join(&self, node: &str) {
        self.control("join", node);
    }

    /// Empties a node as an administrator would, and leaves it cordoned.
    pub fn drain(&self, node: &str) {
        self.admin.kubectl(&["drain", node, "--delete-emptydir-data"]).success();
    }

    fn control(&self, verb: &str, subject: &str) {
        assert!(self.dir() != shared_dir(), "other tests share this cluster: use Cluster::own");
        script(self.dir()).args([verb, subject]).run().success();
    }
}

/// A cluster that this process started, and must stop.
struct Owned {
    dir: PathBuf,
    _slot: Option<Slot>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        let down = script(&self.dir).arg("down").run();
        assert!(down.code == Some(0) || std::thread::panicking(), "the cluster did not go down");
    }
}

/// A permit to run a private cluster. The number is limited, since more clusters would starve each
/// other on a small machine.
struct Slot;

static FREE_SLOTS: (Mutex<usize>, Condvar) = (Mutex::new(3), Condvar::new());

impl Slot {
    fn take() -> Self {
        let (free, freed) = &FREE_SLOTS;
        *freed.wait_while(free.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let (free, freed) = &FREE_SLOTS;
        *free.lock().unwrap() += 1;
        freed.notify_one();
    }
}
