//! The `version` command.

use serde_json::{Value, json};

use crate::console::{Printable, print};
use crate::model::Exit;
use crate::report::Output;
use crate::runner::Session;

/// Print the versions of the plugin and the cluster
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl testjobs version --client -o json")]
pub struct VersionArgs {
    /// Print only the plugin's version, which needs no cluster
    #[arg(long)]
    client: bool,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
}

impl VersionArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let client = concat!("v", env!("CARGO_PKG_VERSION"));
        let ask = async { anyhow::Ok(session.cluster()?.fetch::<Value>("/version").await?) };
        let server = if self.client { None } else { Some(ask.await) };
        let known = server.as_ref().and_then(|server| server.as_ref().ok());
        print(|out| {
            if let Some(output) = self.output.filter(|output| output.is_structured()) {
                return output.write(
                    out,
                    &json!({"clientVersion": {"gitVersion": client}, "serverVersion": known}),
                );
            }
            writeln!(out, "Client Version: {client}")?;
            let version = known.and_then(|server| server["gitVersion"].as_str());
            version
                .map_or(Ok(()), |version| writeln!(out, "Server Version: {}", Printable(version)))
        })?;
        server.transpose().map(|_| Exit::Success)
    }
}
