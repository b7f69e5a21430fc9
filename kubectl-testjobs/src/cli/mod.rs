//! The command line. Each command has a file with its arguments and the calls that carry it out.

mod bisect;
mod cancel;
mod completion;
mod debug;
mod delete;
mod discover;
mod doctor;
mod drive;
mod dry_run;
mod gc;
mod history;
mod init;
mod list;
mod logs;
#[cfg(test)]
mod manual;
#[cfg(test)]
pub mod reference;
mod rerun;
mod results;
mod run;
mod short_help;
mod status;
mod submit;
mod targets;
mod version;
mod wait;
mod which_run;
mod which_test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use testjobs_common::labels;
use tracing_subscriber::EnvFilter;

use crate::console::Console;
use crate::k8s::GlobalArgs;
use crate::model::Exit;
use crate::runner::Session;

const EXAMPLES: &str = "\
Examples:
  # Find the tests in an image, and run each as a Job
  kubectl testjobs run --image shop-tests:42 --framework pytest

  # Run a command for each line of a file
  kubectl testjobs run --image shop-tests:42 --tests-from list.txt -- ./run-one {test}

  # Start a suite here, and wait for its results on any machine
  kubectl testjobs submit -f suite.yaml --run-id nightly
  kubectl testjobs wait nightly

Exit codes:
  0  every test passed, was flaky, was skipped or is in quarantine
  1  a test failed or timed out, or coverage is under its floor
  2  bad input; nothing was created
  3  no test failed, but the run is incomplete or the cluster refused
  4  no tests
  130, 143  stopped by Ctrl-C or SIGTERM";

/// Run each test of an image as a Kubernetes Job
#[derive(Debug, Parser)]
#[command(name = "kubectl-testjobs", bin_name = "kubectl testjobs", version, after_help = EXAMPLES)]
#[command(max_term_width = 120, mut_subcommands = short_help::shorten)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalArgs,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Init(init::InitArgs),
    Run(run::RunArgs),
    Submit(submit::SubmitArgs),
    Wait(wait::WaitArgs),
    Discover(discover::DiscoverArgs),
    #[command(visible_alias = "ls")]
    List(list::ListArgs),
    Status(status::StatusArgs),
    Logs(logs::LogsArgs),
    Rerun(rerun::RerunArgs),
    Debug(debug::DebugArgs),
    Bisect(bisect::BisectArgs),
    History(history::HistoryArgs),
    Cancel(cancel::CancelArgs),
    Delete(delete::DeleteArgs),
    Gc(gc::GcArgs),
    Doctor(doctor::DoctorArgs),
    Completion(completion::CompletionArgs),
    Version(version::VersionArgs),
    #[command(hide = true)]
    Drive(drive::DriveArgs),
}

impl Command {
    async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        match self {
            Self::Init(args) => args.execute(session),
            Self::Run(args) => Box::pin(args.execute(session)).await,
            Self::Submit(args) => Box::pin(args.execute(session)).await,
            Self::Wait(args) => Box::pin(args.execute(session)).await,
            Self::Discover(args) => Box::pin(args.execute(session)).await,
            Self::List(args) => args.execute(session).await,
            Self::Status(args) => args.execute(session).await,
            Self::Logs(args) => args.execute(session).await,
            Self::Rerun(args) => Box::pin(args.execute(session)).await,
            Self::Debug(args) => Box::pin(args.execute(session)).await,
            Self::Bisect(args) => Box::pin(args.execute(session)).await,
            Self::History(args) => Box::pin(args.execute(session)).await,
            Self::Cancel(args) => args.execute(session).await,
            Self::Delete(args) => args.execute(session).await,
            Self::Gc(args) => args.execute(session).await,
            Self::Doctor(args) => args.execute(session).await,
            Self::Completion(args) => args.execute(),
            Self::Drive(args) => Box::pin(args.execute(session)).await,
            Self::Version(args) => args.execute(session).await,
        }
    }
}

/// Parses the command line, runs the command, and returns the exit code.
pub fn main() -> ExitCode {
    if completion::answer() {
        return ExitCode::SUCCESS;
    }
    let Cli { command, global } = Cli::try_parse().unwrap_or_else(|error| exit_with_usage(&error));
    if let Some(level @ 4..) = global.verbosity {
        let filter = if level >= 6 {
            "kubectl_testjobs=debug,kube_client=debug"
        } else {
            "kubectl_testjobs=debug"
        };
        let logger = tracing_subscriber::fmt().with_env_filter(EnvFilter::new(filter));
        logger.with_ansi(false).with_writer(std::io::stderr).init();
    }
    let console = Console::default();
    crate::console::remember_connection(global.connection());
    let code = execute(command, &Session::new(global, console.clone())).map(|exit| exit as u8);
    let code = code.unwrap_or_else(|error| {
        if let Some(debug::CommandFailed(code)) = error.downcast_ref() {
            return *code;
        }
        console.bar.finish_and_clear();
        console.error(&error);
        Exit::for_error(&error) as u8
    });
    ExitCode::from(code)
}

/// Ends the program for a command line that does not parse, or that asks for help.
fn exit_with_usage(error: &clap::Error) -> ! {
    if error.use_stderr() {
        let words: Vec<String> =
            std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        let cli = Cli::command();
        if let Some(at) = words.iter().position(|word| cli.find_subcommand(word).is_some()) {
            results::clear_after_usage_error(&words[at], &words[at + 1..]);
        }
    }
    error.exit()
}

fn execute(command: Command, session: &Session) -> anyhow::Result<Exit> {
    // The engine runs on this thread. Two more threads are enough for the I/O of any number of
    // Jobs, so the count does not grow with the machine.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let exit = runtime.block_on(async {
        crate::console::signals::exit_unless_deferred()?;
        Box::pin(command.execute(session)).await
    });
    // Tasks get time to drop their temporary files, but a stuck DNS lookup is not waited for.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    match exit? {
        Exit::Success if session.fails_on_warning() => {
            anyhow::bail!("the server sent a warning (--warnings-as-errors)")
        }
        exit => Ok(exit),
    }
}

/// Parses a run's id, or the name or run label of other clients' Jobs. The name is checked because
/// it goes into URLs and paths.
fn run_name(text: &str) -> Result<String, &'static str> {
    let name = ["job/", "jobs/", "job.batch/"]
        .iter()
        .find_map(|kind| text.strip_prefix(kind))
        .unwrap_or(text);
    labels::is_name(name)
        .then(|| name.to_owned())
        .ok_or("a run's name has up to 63 letters, digits, '-', '_' and '.'")
}
