//! kubectl's global flags, and its rules for finding a cluster.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use kube::Config;
use kube::config::{AuthInfo, Context, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};

use crate::model::Exit;

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "kubectl's options", next_display_order = 1000)]
pub struct GlobalArgs {
    /// The namespace to use
    #[arg(short, long, global = true, value_parser = namespace)]
    pub namespace: Option<String>,
    /// The kubeconfig file to use, in place of $KUBECONFIG and ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// How long one request to the API server may take before it is retried; 0 means the default
    /// [default: 10s]
    #[arg(long, global = true, hide_short_help = true)]
    #[arg(value_name = "DURATION", value_parser = request_timeout)]
    request_timeout: Option<Duration>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, hide_short_help = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,
    /// A user name for basic authentication
    #[arg(long, global = true, hide_short_help = true)]
    username: Option<String>,
    /// A password for basic authentication
    #[arg(long, global = true, hide_short_help = true)]
    password: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, hide_short_help = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate (repeatable)
    #[arg(long, global = true, hide_short_help = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, hide_short_help = true, value_name = "UID")]
    as_uid: Option<String>,
    /// The certificate of the authority that signed the API server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// The client certificate's key
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_key: Option<String>,
    /// The name to expect in the API server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,
    /// Exit with 3 instead of 0 if the API server sent a warning
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub warnings_as_errors: Option<bool>,
    /// How much to log on stderr: 4 shows each step of the run, and 6 also shows each request
    #[arg(short, long = "v", global = true, hide_short_help = true, value_name = "LEVEL")]
    pub verbosity: Option<u8>,
    #[command(flatten)]
    _ignored: Ignored,
}

/// Flags for features of kubectl that the plugin does not have. They are accepted and ignored,
/// since scripts may pass them.
#[derive(Clone, Debug, Default, clap::Args)]
struct Ignored {
    #[arg(long, global = true, hide = true, action = clap::ArgAction::Append)]
    #[arg(aliases = ["kuberc", "log-flush-frequency", "profile", "profile-output", "vmodule"])]
    cache_dir: Vec<String>,
    #[arg(long, global = true, hide = true, alias = "match-server-version")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    disable_compression: Vec<bool>,
}

fn namespace(name: &str) -> Result<String, &'static str> {
    let valid = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    valid.then(|| name.to_owned()).ok_or("a namespace has only lower-case letters, digits and '-'")
}

/// As in kubectl, a bare number is seconds.
fn request_timeout(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

/// Whether the server is on this machine. kubectl never sends such a server's requests to
/// `HTTPS_PROXY`, since the proxy could not reach the server.
fn is_loopback(server: &http::Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl GlobalArgs {
    /// The flags that another command needs to reach the same namespace. Credentials are left out.
    pub fn connection(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|it| it.display().to_string());
        let flags = [
            ("--kubeconfig", &kubeconfig),
            ("--context", &self.context),
            ("--cluster", &self.cluster),
            ("--user", &self.user),
            ("--server", &self.server),
            ("--certificate-authority", &self.certificate_authority),
            ("--tls-server-name", &self.tls_server_name),
            ("--as", &self.as_user),
            ("--as-uid", &self.as_uid),
            ("-n", &self.namespace),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.into(), value.clone()?]))
            .chain(self.as_group.iter().map(|group| ["--as-group".into(), group.clone()]))
            .flatten()
            .chain(
                self.insecure_skip_tls_verify.map(|it| format!("--insecure-skip-tls-verify={it}")),
            )
            .collect()
    }

    pub fn request_timeout(&self) -> Duration {
        self.request_timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_REQUEST_TIMEOUT)
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = self.locate().map_err(|error| Exit::BadInput.because(error))?;
        if let Some(namespace) = self.namespace.as_ref().filter(|namespace| !namespace.is_empty()) {
            config.default_namespace.clone_from(namespace);
        }
        self.override_user(&mut config.auth_info);
        // kube's own retries would repeat a POST without the caller knowing.
        config.default_retry = false;
        Ok(config)
    }

    /// Finds the cluster. A pod's own credentials are used only if there is no kubeconfig at all,
    /// so that a mistake in a kubeconfig cannot send Jobs to another cluster.
    fn locate(&self) -> anyhow::Result<Config> {
        let files = self.files();
        if files.is_empty() && self.server.is_none() && self.context.is_none() {
            ensure!(
                env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
                "found no kubeconfig: pass --kubeconfig, set KUBECONFIG or create ~/.kube/config"
            );
            return Config::incluster()
                .context("found no kubeconfig, and cannot use the pod's service account");
        }
        let mut merged = Kubeconfig::default();
        for file in files {
            let read = Kubeconfig::read_from(&file).and_then(|next| merged.merge(next));
            merged = read.map_err(|error| {
                anyhow::anyhow!("cannot read the kubeconfig {}: {error}", file.display())
            })?;
        }
        let chosen = self.select(&merged)?;
        let stated = chosen.clusters.first().and_then(|named| named.cluster.clone()?.proxy_url);
        let mut config = Config::try_from(chosen)
            .map_err(|error| anyhow::anyhow!("cannot use the kubeconfig: {error}"))?;
        // Unlike kube, kubectl uses a `proxy-url` whatever NO_PROXY says.
        match stated.filter(|url| !url.is_empty()) {
            Some(url) => {
                config.proxy_url =
                    Some(url.parse().context("the kubeconfig's proxy-url is not a URL")?)
            }
            None if is_loopback(&config.cluster_url) => config.proxy_url = None,
            None => {}
        }
        Ok(config)
    }

    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let listed: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty())
        {
            Some(paths) => env::split_paths(&paths).collect(),
            None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        listed.into_iter().filter(|file| file.exists()).collect()
    }

    /// Returns a kubeconfig that has only the chosen cluster and user.
    fn select(&self, all: &Kubeconfig) -> anyhow::Result<Kubeconfig> {
        let given = |name: Option<&String>| name.filter(|name| !name.is_empty()).cloned();
        let missing = |kind: &str, name: &str| {
            format!("the kubeconfig has no {kind} {name:?}: see `kubectl config get-{kind}s`")
        };
        let context = match given(self.context.as_ref()).or(given(all.current_context.as_ref())) {
            Some(name) => {
                let named = all.contexts.iter().find(|named| named.name == name);
                named
                    .and_then(|named| named.context.clone())
                    .with_context(|| missing("context", &name))?
            }
            None if self.server.is_some() || self.cluster.is_some() => Context::default(),
            None => bail!(
                "the kubeconfig has no current context: pass --context, or run `kubectl config use-context`"
            ),
        };
        let mut cluster = match given(self.cluster.as_ref()).or(given(Some(&context.cluster))) {
            Some(name) => {
                let named = all.clusters.iter().find(|named| named.name == name);
                named
                    .and_then(|named| named.cluster.clone())
                    .with_context(|| missing("cluster", &name))?
            }
            None => kube::config::Cluster::default(),
        };
        let auth_info = match given(self.user.as_ref()).or(given(context.user.as_ref())) {
            Some(name) => {
                let named = all.auth_infos.iter().find(|named| named.name == name);
                named.with_context(|| missing("user", &name))?.auth_info.clone()
            }
            None => None,
        };
        self.override_cluster(&mut cluster);
        let name = String::from("chosen");
        let context = Context { cluster: name.clone(), user: Some(name.clone()), ..context };
        let auth_info = Some(auth_info.unwrap_or_default());
        Ok(Kubeconfig {
            clusters: vec![NamedCluster {
                name: name.clone(),
                cluster: Some(cluster),
                ..Default::default()
            }],
            auth_infos: vec![NamedAuthInfo { name: name.clone(), auth_info, ..Default::default() }],
            contexts: vec![NamedContext {
                name: name.clone(),
                context: Some(context),
                ..Default::default()
            }],
            current_context: Some(name),
            ..Kubeconfig::default()
        })
    }

    fn override_cluster(&self, cluster: &mut kube::config::Cluster) {
        if let Some(server) = &self.server {
            let scheme = if server.contains("://") { "" } else { "https://" };
            cluster.server = Some(format!("{scheme}{server}"));
        }
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            cluster.certificate_authority.clone_from(&self.certificate_authority);
            cluster.certificate_authority_data = None;
            cluster.insecure_skip_tls_verify = None;
        }
        cluster.insecure_skip_tls_verify =
            self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name.take());
    }

    fn override_user(&self, user: &mut AuthInfo) {
        if self.token.is_some() || self.username.is_some() {
            user.token = self.token.clone().map(Into::into);
            user.username.clone_from(&self.username);
            user.password = self.password.clone().map(Into::into);
            (user.token_file, user.exec, user.auth_provider) = (None, None, None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) =
                (self.client_certificate.clone(), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
        user.impersonate = self.as_user.clone().or(user.impersonate.take());
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}
