//! Reads a record's Secrets. Only `rerun` and `--if-exists resume` read them; a driver just refers
//! to them by name.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use testjobs_common::naming::digest;

use super::{Record, format, owner_name};
use crate::job::secrets::{ENV, SOURCE, Secrets};
use crate::job::startup::CONTENT;
use crate::k8s::{ApiError, Resource};
use crate::model::{EnvSecrets, Settings, Source, SourceStore};

/// The annotation on the owner Job that lists the name suffixes of the run's Secrets. `delete`
/// waits for the Secrets by name, since the right to list Secrets would expose every other Secret
/// in the namespace.
pub(super) const ANNOTATION: &str = "testjobs.dev/secrets";

/// The value of [`ANNOTATION`], such as `source-0,env-0`.
pub(super) fn annotation(settings: &Settings) -> String {
    let chunks = settings.source.as_ref().map_or(0, |source| source.chunks);
    let endings = [(SOURCE, chunks), (ENV, settings.env_secrets.count)]
        .into_iter()
        .flat_map(|(kind, count)| (0..count).map(move |position| format!("{kind}-{position}")));
    endings.collect::<Vec<_>>().join(",")
}

impl Record {
    /// Reads the run's source archive, and checks the archive against the digest in the plan.
    pub async fn source(&self, source: &Source) -> anyhow::Result<Source> {
        let archive = match source.store {
            SourceStore::ConfigMaps => self.chunks(SOURCE, source.chunks).await?,
            SourceStore::Secrets => {
                let mut archive = Vec::new();
                for position in 0..source.chunks {
                    let mut data = self.secret(SOURCE, position).await?;
                    archive.extend(data.remove(CONTENT).unwrap_or_default().0);
                }
                archive
            }
        };
        if digest(&archive) != source.summary.digest {
            return Err(format::Damage::Digest).context(self.damaged(SOURCE));
        }
        Ok(Source { archive: Some(archive.into()), ..source.clone() })
    }

    /// Returns `secrets` with the values read from the cluster.
    pub async fn env_secrets(&self, secrets: &EnvSecrets) -> anyhow::Result<EnvSecrets> {
        let mut all = Vec::new();
        for position in 0..secrets.count {
            let mut data = self.secret(ENV, position).await?;
            let values: Vec<String> = (0_usize..)
                .map_while(|key| String::from_utf8(data.remove(&key.to_string())?.0).ok())
                .collect();
            ensure!(data.is_empty() && !values.is_empty(), self.damaged("Secret of --env"));
            all.push(values);
        }
        Ok(EnvSecrets { count: secrets.count, values: (!all.is_empty()).then(|| all.into()) })
    }

    async fn secret(
        &self,
        kind: &str,
        position: usize,
    ) -> anyhow::Result<BTreeMap<String, ByteString>> {
        let owner = owner_name(&self.id);
        let name = Secrets { run: &self.id, owner: Some((&owner, &self.uid)) }.name(kind, position);
        let failure = || format!("cannot read the Secret with the --{kind} of run {}", self.id);
        let found: Option<Secret> =
            self.cluster.get(Resource::Secrets, &name).await.with_context(failure)?;
        let secret = found
            .with_context(|| format!("the Secret {name} no longer exists: start a new run instead"))
            .with_context(failure)?;
        Ok(secret.data.unwrap_or_default())
    }

    /// Counts the record's Secrets that still exist. For a user who may not read Secrets, the count
    /// is zero.
    pub(super) async fn secrets_left(&self) -> Result<usize, ApiError> {
        let mut left = 0;
        for ending in self.secrets.split_terminator(',') {
            let name = self.config_map_name(ending, "");
            match self.cluster.get::<serde::de::IgnoredAny>(Resource::Secrets, &name).await {
                Err(error) if error.is_forbidden() => break,
                found => left += usize::from(found?.is_some()),
            }
        }
        Ok(left)
    }
}
