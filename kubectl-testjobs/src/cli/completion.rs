//! The `completion` command, and the answers to a shell or kubectl that asks for completions.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Duration;

use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, ValueEnum};
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};
use clap_complete::env::{self as shells, CompleteEnv, EnvCompleter};

use super::which_run::WhichRun;
use super::{Cli, list, run_name};
use crate::console::{Console, print};
use crate::k8s::GlobalArgs;
use crate::model::{Exit, Run};
use crate::runner::Session;

const PROGRAM: &str = "kubectl-testjobs";

/// The variable that a shell's completion script sets when it calls this program.
const VARIABLE: &str = "TESTJOBS_COMPLETE";

/// The limit is short because the user has pressed Tab and is waiting.
const LOOKUP_LIMIT: Duration = Duration::from_secs(5);

/// Print a script that sets up completion
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # Complete `kubectl testjobs`, through kubectl's own completion. The file must be on PATH
  kubectl testjobs completion kubectl >~/.local/bin/kubectl_complete-testjobs
  chmod +x ~/.local/bin/kubectl_complete-testjobs

  # Complete `kubectl-testjobs`
  source <(kubectl testjobs completion bash)")]
pub struct CompletionArgs {
    /// The shell, or kubectl, that will use the script
    shell: Shell,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shell {
    Kubectl,
    Bash,
    Zsh,
    Fish,
    Powershell,
}

impl CompletionArgs {
    pub fn execute(self) -> anyhow::Result<Exit> {
        print(|out| {
            let shell: &dyn EnvCompleter = match self.shell {
                Shell::Kubectl => {
                    return out.write_all(include_bytes!("../../dist/kubectl_complete-testjobs"));
                }
                Shell::Bash => &shells::Bash,
                Shell::Zsh => &shells::Zsh,
                Shell::Fish => &shells::Fish,
                Shell::Powershell => &shells::Powershell,
            };
            shell.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, out)
        })?;
        Ok(Exit::Success)
    }
}

/// Prints completions if this process was started to complete a line, and returns whether it was.
/// Such a line is unfinished, so call this before parsing.
pub fn answer() -> bool {
    let mut words: Vec<OsString> = env::args_os().skip(1).collect();
    if words.first().is_some_and(|word| word == "__complete") {
        words[0] = PROGRAM.into();
        let _ = print(|out| answer_kubectl(words, out));
        return true;
    }
    // A shell's script passes `--`, and then the words of the line.
    let complete = CompleteEnv::with_factory(|| command(words.get(1..).unwrap_or_default()));
    let folder = env::current_dir().ok();
    complete.var(VARIABLE).try_complete(env::args_os(), folder.as_deref()).unwrap_or(true)
}

/// Answers in Cobra's protocol: a line for each candidate, and then a directive.
fn answer_kubectl(words: Vec<OsString>, out: &mut dyn Write) -> io::Result<()> {
    const NO_SPACE: u8 = 2;
    const NO_FILES: u8 = 4;
    let typed = words.last().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
    let (mut command, last) = (command(&words), words.len() - 1);
    let folder = env::current_dir().ok();
    let candidates = clap_complete::engine::complete(&mut command, words, last, folder.as_deref());
    let mut directive = NO_FILES;
    for candidate in candidates.unwrap_or_default() {
        let word = candidate.get_value().to_string_lossy();
        // As in kubectl, flags are offered once a dash is typed, and values without their flag.
        let word = match (word.starts_with('-'), typed.starts_with('-')) {
            (true, false) => continue,
            (true, true) => word.split_once('=').map_or(&*word, |(_, value)| value),
            (false, _) => &word,
        };
        if word.ends_with('/') {
            directive |= NO_SPACE;
        }
        let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
        match help.split(". ").next().filter(|sentence| !sentence.is_empty()) {
            Some(sentence) => writeln!(out, "{word}\t{sentence}")?,
            None => writeln!(out, "{word}")?,
        }
    }
    writeln!(out, ":{directive}")
}

/// The command line's definition, in which runs and tests are completed from the cluster that
/// `line` names.
fn command(line: &[OsString]) -> Command {
    let before = &line[..line.len().saturating_sub(1)];
    let given = Cli::command().ignore_errors(true).try_get_matches_from(before).unwrap_or_default();
    let from_cluster = |arg: Arg| {
        let wanted = match arg.get_id().as_str() {
            "run" | "runs" => Wanted::Runs,
            "test" if arg.is_positional() => Wanted::Tests,
            _ => return arg,
        };
        let given = given.clone();
        arg.add(ArgValueCandidates::new(move || look_up(wanted, &given).unwrap_or_default()))
    };
    Cli::command().mut_subcommands(|command| command.mut_args(from_cluster))
}

#[derive(Clone, Copy)]
enum Wanted {
    Runs,
    Tests,
}

fn look_up(wanted: Wanted, given: &ArgMatches) -> anyhow::Result<Vec<CompletionCandidate>> {
    let session = Session::new(GlobalArgs::from_arg_matches(given)?, Console::default());
    let ask = async {
        let cluster = session.cluster()?;
        let Some((_, given)) = given.subcommand() else { return Ok(Vec::new()) };
        // After `--last`, the first argument is a test's name.
        let is_last = matches!(given.try_get_one("last"), Ok(Some(&true)));
        if matches!(wanted, Wanted::Runs) && !is_last {
            let runs = list::runs(&cluster, None, false).await?.into_iter();
            let candidate = |run: Run| {
                CompletionCandidate::new(run.id).help(Some(run.state.to_string().into()))
            };
            return Ok(runs.map(candidate).collect());
        }
        let which = match given.try_get_one::<String>("run")? {
            Some(name) if !is_last => WhichRun::Named(run_name(name).map_err(anyhow::Error::msg)?),
            None if is_last => WhichRun::last(&cluster)?,
            _ => return Ok(Vec::new()),
        };
        let tests = which.view(&cluster).await?.refresh().await?.tests;
        // A control character would break the protocol's lines, or reach the terminal.
        let offered = tests
            .iter()
            .filter(|test| test.iteration == 1 && !test.name.contains(char::is_control));
        Ok(offered.map(|test| CompletionCandidate::new(&test.name)).collect())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(async { tokio::time::timeout(LOOKUP_LIMIT, ask).await });
    runtime.shutdown_background();
    answer?
}
