//! The `debug` command.

use super::which_test::TestArg;
use crate::model::Exit;
use crate::runner::{Session, debug};

/// Open a shell in a pod like the one that ran a test
///
/// The pod has the run's image, source, set-up, variables and sidecars. `$TESTJOBS_COMMAND` holds the
/// command that runs the test. The pod goes when you leave, and no verdict changes.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs debug shop-7k2xq 'tests/test_cart.py::test_total'
  kubectl testjobs debug --last 'tests/test_cart.py::test_total' -- cat /etc/os-release")]
pub struct DebugArgs {
    #[command(flatten)]
    test: TestArg,
    /// Run this command in place of a shell, and exit with its code
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// The exit code of a command in a pod, which becomes the plugin's own with no message.
#[derive(Debug, thiserror::Error)]
#[error("the command exited with code {0}")]
pub struct CommandFailed(pub u8);

impl DebugArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let (record, ledger, test) = self.test.resolve(session, "debug").await?;
        match debug::enter(&record, &ledger, test, &self.command).await? {
            0 => Ok(Exit::Success),
            code => Err(CommandFailed(code).into()),
        }
    }
}
