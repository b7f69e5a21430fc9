//! Loads a certificate that another tool renews, from a mounted Secret of type `kubernetes.io/tls`.

use std::path::PathBuf;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Identity;

pub struct Files {
    dir: PathBuf,
    loaded_chain: Option<Vec<u8>>,
}

impl Files {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, loaded_chain: None }
    }

    /// Returns the certificate if its file has changed. A certificate and key that are read in the
    /// middle of an update do not match, and are read again on the next call.
    pub(super) async fn load_if_changed(&mut self) -> anyhow::Result<Option<Identity>> {
        let pem = self.read("tls.crt").await?;
        if self.loaded_chain.as_ref() == Some(&pem) {
            return Ok(None);
        }
        let chain: Result<_, _> = CertificateDer::pem_slice_iter(&pem).collect();
        let key = PrivateKeyDer::from_pem_slice(&self.read("tls.key").await?);
        let identity = Identity::new(
            chain.context("tls.crt is not PEM")?,
            // The parser's error is dropped, because its message can quote the key.
            key.ok().context("tls.key holds no private key in PEM")?,
        )?;
        self.loaded_chain = Some(pem);
        Ok(Some(identity))
    }

    async fn read(&self, name: &str) -> anyhow::Result<Vec<u8>> {
        let path = self.dir.join(name);
        tokio::fs::read(&path).await.with_context(|| format!("cannot read {}", path.display()))
    }
}
