//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context;
use testjobs_common::policy::Policy;

/// The admission webhook that makes each test Job run a single pod and remove itself afterwards.
#[derive(Debug, clap::Parser)]
#[command(name = "testjobs-webhook", version)]
pub struct Config {
    /// The policy file, which is read once at start-up [default: the built-in policy]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Check the policy file and exit
    #[arg(long, requires = "policy")]
    pub(crate) check: bool,

    /// Use tls.crt and tls.key from this folder, instead of keeping a CA in the cluster
    #[arg(long, value_name = "DIR", env = "TESTJOBS_TLS_DIR")]
    pub(crate) tls_dir: Option<PathBuf>,

    /// The address on which to serve admission reviews, over TLS
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:10250")]
    pub(crate) listen: SocketAddr,

    /// The address on which to serve /healthz, /readyz and /metrics, over plain HTTP
    #[arg(long, value_name = "ADDRESS", default_value = "[::]:8080")]
    pub(crate) metrics_listen: SocketAddr,

    /// How long to keep serving after SIGTERM, while the Service stops sending requests
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    pub(crate) drain_seconds: u64,

    /// The least severe events to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "TESTJOBS_LOG_LEVEL", default_value = "info")]
    pub(crate) log_level: tracing::Level,
}

impl Config {
    pub(crate) fn policy(&self) -> anyhow::Result<Policy> {
        let Some(path) = &self.policy else { return Ok(Policy::default()) };
        let file =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Policy::from_yaml(&file).with_context(|| format!("invalid policy {}", path.display()))
    }
}
