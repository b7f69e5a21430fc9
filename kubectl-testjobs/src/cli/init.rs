//! The `init` command.

use std::path::Path;

use crate::console::print;
use crate::init::{self, FILE_NAME, Framework};
use crate::model::Exit;
use crate::runner::Session;

/// Write a testjobs.yaml for the project in this folder
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs init\n  kubectl testjobs init --framework playwright --dry-run"
)]
pub struct InitArgs {
    /// The framework to set up, in a project that has several
    #[arg(long, value_name = "NAME")]
    framework: Option<Framework>,
    /// Print the suite, and write no file
    #[arg(long)]
    dry_run: bool,
}

impl InitArgs {
    pub fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let (console, root) = (&session.console, Path::new("."));
        let bad_input = |error| Exit::BadInput.because(error);
        if !self.dry_run {
            init::refuse_existing(root).map_err(bad_input)?;
        }
        let project = init::open(root).map_err(bad_input)?;
        let suite = init::plan(&project, self.framework).map_err(bad_input)?;
        suite.findings().iter().for_each(|finding| console.note(finding));
        suite.warnings().for_each(|warning| console.warn(warning));
        if self.dry_run {
            print(|out| write!(out, "{suite}"))?;
        } else {
            init::create(root, &suite.to_string()).map_err(bad_input)?;
            console.note(format!("Wrote {FILE_NAME}. To run the tests: kubectl testjobs run"));
        }
        Ok(Exit::Success)
    }
}
