//! `discover`.

use std::io::{self, IsTerminal};

use serde_json::json;

use crate::console::signals::Signals;
use crate::console::{Printable, print};
use crate::input::InputArgs;
use crate::model::Exit;
use crate::report::Output;
use crate::runner::start::{fit, resolve};
use crate::runner::{Session, discovery};

/// Print the names of the tests that `run` would run
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs discover --image shop-tests:42 --framework pytest --filter cart"
)]
pub struct DiscoverArgs {
    #[command(flatten)]
    input: InputArgs,
    /// The output format
    #[arg(short, long, help_heading = "Output")]
    output: Option<Output>,
}

impl DiscoverArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let mut request = resolve(session, self.input)?;
        if request.discovery().is_some() {
            fit(session, &mut request).await?;
        }
        let plan = discovery::plan(session, &request, &mut Signals::listen()?).await?;
        let mut tests = plan.tests.iter().filter(|test| test.iteration == 1);
        print(|out| {
            match self.output.filter(|output| output.is_structured()) {
            Some(output) => output.write_list(
                out,
                "TestList",
                tests.map(|test| json!({"name": test.name, "part": plan.part(test.part).name, "group": test.group})),
            ),
            // A script may pass these names back, so only a terminal gets them escaped.
            None if io::stdout().is_terminal() => {
                tests.try_for_each(|test| writeln!(out, "{}", Printable(&test.name)))
            }
            None => tests.try_for_each(|test| writeln!(out, "{}", test.name)),
        }
        })?;
        Ok(Exit::Success)
    }
}
