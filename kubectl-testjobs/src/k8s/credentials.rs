//! Runs a kubeconfig's credential plugin, and caches the credential until it expires. kube would
//! run the plugin three times for each new client, and each run may prompt for a login.

use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::client::ClientBuilder;
use kube::config::{ExecConfig, ExecInteractiveMode};
use kube::{Client, Config};
use serde::Deserialize;
use serde_json::json;

use super::client::{Cluster, Endpoint};
use super::config::GlobalArgs;
use crate::console::Console;

/// The server and the user that a kubeconfig names.
struct Server {
    config: Config,
    plugin: Option<ExecConfig>,
    issued: Mutex<Option<Credential>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    expiration_timestamp: Option<Timestamp>,
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Cluster {
    /// Creates a client from the kubeconfig and flags, without sending any request.
    pub fn connect(args: &GlobalArgs, console: &Console) -> anyhow::Result<Self> {
        super::tls::accept_any_client_certificate();
        Self::at(Server::new(args.config()?), args.request_timeout(), console)
    }
}

impl Server {
    fn new(mut config: Config) -> Self {
        let user = &mut config.auth_info;
        let has_other = user.token.is_some()
            || user.token_file.is_some()
            || (user.username.is_some() && user.password.is_some());
        let plugin = user.exec.take().filter(|_| !has_other);
        Self { config, plugin, issued: Mutex::default() }
    }

    fn issued(&self) -> MutexGuard<'_, Option<Credential>> {
        self.issued.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Endpoint for Server {
    fn new_client(&self) -> anyhow::Result<Client> {
        let mut config = self.config.clone();
        let Some(plugin) = &self.plugin else { return Ok(config.try_into()?) };
        let mut issued = self.issued();
        let holds =
            |it: &Credential| it.expiration_timestamp.is_none_or(|end| end > Timestamp::now());
        let credential = issued.take().filter(holds).map_or_else(|| run_plugin(plugin), Ok)?;
        let credential = issued.insert(credential).clone();
        let user = &mut config.auth_info;
        user.token = credential.token.map(Into::into);
        if let (Some(certificate), Some(key)) =
            (credential.client_certificate_data, credential.client_key_data)
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        Ok(ClientBuilder::try_from(config)?
            .with_valid_until(credential.expiration_timestamp)
            .build())
    }

    fn forget_credentials(&self) {
        self.issued().take();
    }

    fn address(&self) -> String {
        self.config.cluster_url.to_string()
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

fn run_plugin(plugin: &ExecConfig) -> anyhow::Result<Credential> {
    #[derive(Deserialize)]
    struct Answer {
        status: Credential,
    }
    let program = plugin.command.as_deref().context("the credential plugin has no command")?;
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut spec = json!({"interactive": interactive});
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(plugin.cluster);
    }
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables =
        plugin.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value")));
    let mut command = Command::new(program);
    command
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string());
    for name in plugin.drop_env.iter().flatten() {
        command.env_remove(name);
    }
    command
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit());
    let output =
        command.output().with_context(|| format!("cannot run the credential plugin {program}"))?;
    ensure!(
        output.status.success(),
        "the credential plugin {program} failed with {}: log in to the cluster again",
        output.status
    );
    // The parser's error is dropped, because its message may quote the secret.
    let answer: Option<Answer> = serde_saphyr::from_slice(&output.stdout).ok();
    Ok(answer
        .with_context(|| format!("the credential plugin {program} printed no ExecCredential"))?
        .status)
}
