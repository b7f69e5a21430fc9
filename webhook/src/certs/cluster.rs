//! Keeps the CA's Secret and the webhook configuration's `caBundle` in step.
//!
//! Every replica runs this code, and there is no leader. Each write is a compare-and-swap, and a
//! replica that loses a race reads the winner's result on its next pass.

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use testjobs_common::naming;
use tracing::info;

use super::Identity;
use super::authority::Authority;

const CONFIGURATION: &str = "testjobs";
const SERVICE: &str = "testjobs-webhook";
const SECRET: &str = "testjobs-webhook-ca";
const SECRET_KEY: &str = "ca.json";

pub struct Cluster {
    secrets: Api<Secret>,
    configurations: Api<MutatingWebhookConfiguration>,
    /// The name by which the API server calls the Service.
    host: String,
    /// The CA that signed the certificate in use.
    issuer: Option<String>,
}

impl Cluster {
    pub fn connect() -> anyhow::Result<Self> {
        let config = kube::Config::incluster()
            .context("cannot get a certificate: run the webhook in a pod, or give --tls-dir")?;
        let client = Client::try_from(config)?;
        Ok(Self {
            host: format!("{SERVICE}.{}.svc", client.default_namespace()),
            secrets: Api::default_namespaced(client.clone()),
            configurations: Api::all(client),
            issuer: None,
        })
    }

    /// Syncs the Secret and the `caBundle` once. Returns a new serving certificate if one is due.
    pub(super) async fn sync(&mut self) -> anyhow::Result<Option<Identity>> {
        // The configuration is read before the Secret, so that a bundle from an older Secret cannot
        // replace a newer bundle.
        let configuration = (self.configurations.get(CONFIGURATION).await)
            .with_context(|| format!("cannot read the webhook configuration {CONFIGURATION}"))?;
        let authority = (self.sync_secret(&configuration).await)
            .with_context(|| format!("cannot use the Secret {SECRET}"))?;
        let Some(authority) = authority else { return Ok(None) };

        let bundle = ByteString(authority.bundle().into_bytes());
        if bundles(&configuration).any(|each| each != Some(&bundle)) {
            // The certificate changes on the next pass, when the API server has the new bundle.
            self.publish(&configuration, &bundle).await.context("cannot set the caBundle")?;
            return Ok(None);
        }

        let now = Timestamp::now();
        if self.issuer.as_ref().is_some_and(|issuer| authority.keeps_certificate_from(issuer, now))
        {
            return Ok(None);
        }
        let identity = (authority.issue(&self.host, now))
            .with_context(|| format!("cannot sign with the CA in the Secret {SECRET}"))?;
        self.issuer = Some(authority.certificate().to_owned());
        Ok(Some(identity))
    }

    /// Creates or renews the stored CA as needed, and returns the CA. Returns `None` if another
    /// replica changed the Secret meanwhile.
    async fn sync_secret(
        &self,
        configuration: &MutatingWebhookConfiguration,
    ) -> anyhow::Result<Option<Authority>> {
        let secret = self.secrets.get_opt(SECRET).await?.unwrap_or_default();
        let now = Timestamp::now();
        let next = if let Some(json) = secret.data.as_ref().and_then(|data| data.get(SECRET_KEY)) {
            let stored = Authority::decode(&json.0)?;
            let Some(next) = stored.successor(now)? else { return Ok(Some(stored)) };
            next
        } else {
            let trusted = bundles(configuration).flatten().next().map_or(&[][..], |b| &b.0);
            Authority::first(&String::from_utf8_lossy(trusted), now)?
        };

        let version = secret.metadata.resource_version;
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET, "resourceVersion": version},
            "data": {SECRET_KEY: ByteString(serde_json::to_vec(&next)?)},
        });
        let written = if version.is_some() {
            self.secrets.patch(SECRET, &PatchParams::default(), &Patch::Merge(body)).await
        } else {
            // A server-side apply with a unique field manager conflicts with another replica's
            // apply, just as a create would. Unlike a create, an apply can be limited by RBAC to
            // this one name.
            let manager =
                format!("{SERVICE}-{:.12}", naming::digest(next.certificate().as_bytes()));
            self.secrets.patch(SECRET, &PatchParams::apply(&manager), &Patch::Apply(body)).await
        };
        Ok(won(written)?.then(|| {
            info!(secret = SECRET, "stored the CA");
            next
        }))
    }

    async fn publish(
        &self,
        configuration: &MutatingWebhookConfiguration,
        bundle: &ByteString,
    ) -> kube::Result<()> {
        let webhooks: Vec<_> = (configuration.webhooks.iter().flatten())
            .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        let version = &configuration.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks});
        let params = PatchParams { field_manager: Some(SERVICE.into()), ..PatchParams::default() };
        if won(self.configurations.patch(CONFIGURATION, &params, &Patch::Strategic(patch)).await)? {
            info!(configuration = CONFIGURATION, "set the caBundle");
        }
        Ok(())
    }
}

fn bundles(
    configuration: &MutatingWebhookConfiguration,
) -> impl Iterator<Item = Option<&ByteString>> {
    configuration.webhooks.iter().flatten().map(|webhook| webhook.client_config.ca_bundle.as_ref())
}

/// Whether a write succeeded, as opposed to losing a race with another replica.
fn won<T>(write: kube::Result<T>) -> kube::Result<bool> {
    match write {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
        Err(error) => Err(error),
    }
}
