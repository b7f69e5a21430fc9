//! The serving certificate, and the loop that keeps it current.

mod authority;
mod cluster;
mod files;

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;
use tracing::{error, info};

use self::cluster::Cluster;
use self::files::Files;
use crate::metrics::Metrics;

/// The certificate is polled, since neither file events nor watches are reliable, and renewal needs
/// a timer anyway.
const SYNC_PERIOD: Duration = Duration::from_secs(2);
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);

/// A certificate chain with its key.
#[derive(Debug)]
struct Identity {
    key: Arc<CertifiedKey>,
    expires: Timestamp,
}

impl Identity {
    fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> anyhow::Result<Self> {
        let leaf = chain.first().context("there is no certificate")?;
        let (_, parsed) = x509_parser::parse_x509_certificate(leaf)?;
        let expires = Timestamp::from_second(parsed.validity().not_after.timestamp())?;
        let key =
            CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider())
                .context("the private key does not match the certificate")?;
        Ok(Self { key: Arc::new(key), expires })
    }
}

/// The certificate that each TLS handshake presents.
#[derive(Debug, Default)]
pub struct Certificate(RwLock<Option<Identity>>);

impl Certificate {
    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, rustls::Error> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        Ok(Arc::new(config).into())
    }

    pub fn is_valid_at(&self, now: Timestamp) -> bool {
        self.read(|identity| now < identity.expires).unwrap_or(false)
    }

    fn read<T>(&self, read: impl FnOnce(&Identity) -> T) -> Option<T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(read)
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.read(|identity| identity.key.clone())
    }
}

/// Where certificates come from.
pub enum Provider {
    Cluster(Box<Cluster>),
    Files(Files),
}

impl Provider {
    pub fn new(tls_dir: Option<PathBuf>) -> anyhow::Result<Self> {
        Ok(match tls_dir {
            Some(dir) => Self::Files(Files::new(dir)),
            None => Self::Cluster(Box::new(Cluster::connect()?)),
        })
    }

    /// Keeps `certificate` current, and never returns. While the provider fails, the last good
    /// certificate stays in use.
    pub async fn keep_current(mut self, certificate: Arc<Certificate>, metrics: Arc<Metrics>) {
        loop {
            match self.next().await {
                Ok(None) => {}
                Ok(Some(identity)) => {
                    info!(expires = %identity.expires, "serving a new certificate");
                    metrics.certificate_expiry.set(identity.expires.as_second());
                    *certificate.0.write().unwrap_or_else(PoisonError::into_inner) = Some(identity);
                }
                Err(error) => {
                    error!(error = format!("{error:#}"), "cannot keep the certificate current");
                    metrics.certificate_errors.inc();
                }
            }
            tokio::time::sleep(SYNC_PERIOD).await;
        }
    }

    /// Returns a new serving certificate if one is due.
    async fn next(&mut self) -> anyhow::Result<Option<Identity>> {
        match self {
            Self::Files(files) => files.load_if_changed().await,
            Self::Cluster(cluster) => tokio::time::timeout(SYNC_TIMEOUT, cluster.sync())
                .await
                .context("the API server did not answer")?,
        }
    }
}
