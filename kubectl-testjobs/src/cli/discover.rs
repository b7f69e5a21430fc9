//! The `discover` command.

use std::io::{self, IsTerminal};

use serde_json::json;

use crate::console::signals::Signals;
use crate::console::{Printable, print};
use crate::input::InputArgs;
use crate::model::Exit;
use crate::report::Output;
use crate::runner::discovery::{Lister, discover};
use crate::runner::start::{fit_to_namespace, pin_images, resolve};
use crate::runner::{Session, workdir};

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
        let mut signals = Signals::listen()?;
        if request.discovery().is_some() {
            signals.abort(Box::pin(fit_to_namespace(session, &mut request))).await?;
            workdir::resolve(&session.cluster()?, &mut request, &mut signals).await?;
            pin_images(session, &mut request, &mut signals).await?;
        }
        let plan = discover(session, &request, Lister::Jobs, &mut signals).await?.plan;
        drop(signals);
        require_all_loaded(&plan)?;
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

/// Fails if a test file does not load, for a command that reports no verdicts.
pub(super) fn require_all_loaded(plan: &crate::model::Plan) -> anyhow::Result<()> {
    let error = |test: &crate::model::Test| {
        Some(format!("{} does not load: {}", test.name, test.load_error()?.message))
    };
    let errors: Vec<_> = plan.tests.iter().filter_map(error).collect();
    if errors.is_empty() { Ok(()) } else { Err(Exit::TestsFailed.because(errors.join("\n"))) }
}
