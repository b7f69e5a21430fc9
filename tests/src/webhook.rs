//! The webhook: deployed on a cluster, or alone on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Background, Cluster, CommandExt, WAIT_DEADLINE, bin_dir, repository};

/// The name by which the API server calls the webhook.
pub const WEBHOOK_HOST: &str = "testjobs-webhook.testjobs-system.svc";

impl Cluster {
    /// A cluster with the shipped manifests applied, for tests that change nothing outside their
    /// namespace. Such tests belong in a module named `webhook`.
    pub fn with_webhook() -> Arc<Self> {
        Self::pooled("webhook", |cluster| cluster.deploy_webhook())
    }

    /// Builds and loads the image that the manifests name.
    pub fn load_webhook(&self) {
        self.webhook_script("load");
    }

    /// Loads the image, applies `manifests`, and waits until test Jobs are admitted.
    pub fn deploy_webhook(&self) {
        self.webhook_script("deploy");
    }

    fn webhook_script(&self, verb: &str) {
        Command::new(repository().join("tests/cluster/webhook"))
            .arg(verb)
            .env("CLUSTER_DIR", self.dir())
            .env("TESTJOBS_BIN_DIR", bin_dir())
            .run()
            .success();
    }
}

/// The review that an API server sends for the creation of `job`.
pub fn review(uid: &str, job: &Value) -> Value {
    let kind = json!({"group": "batch", "version": "v1", "kind": "Job"});
    let resource = json!({"group": "batch", "version": "v1", "resource": "jobs"});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": uid, "operation": "CREATE", "namespace": "ci", "dryRun": false,
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "userInfo": {"username": "someone", "groups": ["system:authenticated"]},
        "object": job, "oldObject": null,
        "options": {"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"},
    }})
}

/// The webhook's binary on ports of its own, with a certificate from files.
pub struct LocalWebhook {
    pub process: Background,
    pub tls_dir: TempDir,
    pub address: SocketAddr,
    metrics_address: SocketAddr,
    certificate: CertificateDer<'static>,
}

impl LocalWebhook {
    /// Starts the webhook, and waits until it is ready.
    pub fn start(args: &[&str]) -> Self {
        let tls_dir = TempDir::new().unwrap();
        let certificate = write_certificate(&tls_dir);
        let mut process = Command::new(bin_dir().join("testjobs-webhook"))
            .args(["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--tls-dir"])
            .arg(tls_dir.path())
            .args(args)
            .start();
        process.until("its first line", |process| process.stdout().contains('\n'));
        let first: Value = serde_json::from_str(process.stdout().lines().next().unwrap()).unwrap();
        let [address, metrics_address] =
            ["listen", "metrics_listen"].map(|key| first[key].as_str().unwrap().parse().unwrap());
        let webhook = Self { process, tls_dir, address, metrics_address, certificate };
        crate::until("readiness", || webhook.get("/readyz").status == 200);
        webhook
    }

    /// Replaces the certificate's files. From now on, connections trust only the new certificate.
    pub fn renew_certificate(&mut self) {
        self.certificate = write_certificate(&self.tls_dir);
    }

    /// A connection to the port for reviews, after the handshake.
    pub fn connect(&self) -> std::io::Result<Connection<StreamOwned<ClientConnection, TcpStream>>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone()).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tls =
            ClientConnection::new(config.into(), WEBHOOK_HOST.try_into().unwrap()).unwrap();
        let mut socket = socket(self.address)?;
        tls.complete_io(&mut socket)?;
        Ok(Connection(BufReader::new(StreamOwned::new(tls, socket))))
    }

    /// A request to the port for probes and metrics.
    pub fn get(&self, path: &str) -> Reply {
        let mut connection = Connection(BufReader::new(socket(self.metrics_address).unwrap()));
        connection.send(format!("GET {path} HTTP/1.1\r\nhost: webhook\r\n\r\n"));
        connection.reply()
    }
}

fn socket(address: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(WAIT_DEADLINE))?;
    Ok(socket)
}

fn write_certificate(dir: &TempDir) -> CertificateDer<'static> {
    let made = rcgen::generate_simple_self_signed([WEBHOOK_HOST.to_owned()]).unwrap();
    fs::write(dir.path().join("tls.crt"), made.cert.pem()).unwrap();
    fs::write(dir.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
    made.cert.into()
}

/// HTTP/1.1 at the level of bytes, so that a test can send part of a request.
pub struct Connection<S>(pub BufReader<S>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// The status line and the headers.
    pub head: String,
    pub body: String,
}

/// The head of a review whose body is `length` bytes long.
pub fn review_head(length: usize) -> String {
    format!("POST /mutate HTTP/1.1\r\nhost: {WEBHOOK_HOST}\r\ncontent-length: {length}\r\n\r\n")
}

impl<S: Read + Write> Connection<S> {
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self.0.get_mut().flush().unwrap();
    }

    pub fn post(&mut self, body: &str) -> Reply {
        self.send(review_head(body.len()) + body);
        self.reply()
    }

    pub fn reply(&mut self) -> Reply {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(
                self.0.read_line(&mut head).unwrap() > 0,
                "the connection ended after {head:?}"
            );
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Reply { status, head, body: String::from_utf8(body).unwrap() }
    }
}
