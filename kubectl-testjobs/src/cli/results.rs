//! Removes old reports from the results folder as soon as a command names the folder, so that a
//! later error cannot leave an earlier run's results looking current.

use std::path::{Path, PathBuf};

use anyhow::Context;
use testjobs_common::labels;

use super::run_name;
use crate::console::signals::Signals;
use crate::input::{DEFAULT_SUITE, Destination, InputArgs, Request};
use crate::report::folder;
use crate::runner::start::accept;
use crate::runner::{Session, results_folder};

/// Clears the folder, and defers any signal until that is done. `run` is the run's id, if known.
pub fn clear_folder(results_dir: Option<PathBuf>, run: Option<&str>) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let cleared = clear(results_dir, run);
    signals.interruptible(|| cleared)?
}

/// With neither a folder nor an id given, the run gets a new folder, so nothing needs clearing.
fn clear(results_dir: Option<PathBuf>, run: Option<&str>) -> anyhow::Result<()> {
    let run = run.filter(|run| labels::is_name(run));
    if results_dir.is_none() && run.is_none() {
        return Ok(());
    }
    folder::clear(&results_folder(results_dir, run.unwrap_or_default()), run)
}

/// Reads the input and then clears the folder, since `--timings` may name the folder's `run.json`.
pub async fn resolve_and_clear(session: &Session, input: InputArgs) -> anyhow::Result<Request> {
    let mut signals = Signals::listen()?;
    let destination = input.destination();
    // A read may never return, so the input is read on a thread that a signal can abandon.
    let (sender, resolved) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || _ = sender.send(input.resolve()));
    let request = signals
        .abort(async { accept(session, resolved.await.context("cannot read the input")?) })
        .await;
    match &request {
        Ok(request) => clear(request.results_dir.clone(), Some(request.run_id.as_str()))?,
        Err(_) => _ = clear(destination.results_dir, destination.run_id.as_deref()),
    }
    // A signal may have come while the folder was cleared.
    signals.interruptible(|| request)?
}

/// Clears the folder named by a command line that does not parse. `words` are the arguments after
/// the name of the `command`.
pub fn clear_after_usage_error(command: &str, words: &[String]) {
    if let Some(destination) = destination_in(command, words) {
        _ = clear(destination.results_dir, destination.run_id.as_deref());
    }
}

fn destination_in(command: &str, words: &[String]) -> Option<Destination> {
    let words = words.split(|word| word == "--").next()?;
    let values = |flag: &'static str| {
        words.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag)? {
            "" => words.get(index + 1).map(String::as_str).filter(|next| !next.starts_with("--")),
            rest => rest.strip_prefix('='),
        })
    };
    let value = |flag| values(flag).next_back();
    let takes_next = |word: &String| word.starts_with('-') && !word.contains('=');
    let mut operands = words.iter().enumerate().filter(|&(index, word)| {
        !word.starts_with('-') && !words[..index].last().is_some_and(takes_next)
    });
    let dry = words.iter().any(|word| word.starts_with("--dry-run") && word != "--dry-run=none");
    let run_id = match command {
        "run" | "rerun" if !dry => value("--run-id").map(str::to_owned),
        "wait" => operands.next().and_then(|(_, word)| run_name(word).ok()),
        _ => return None,
    };
    let has_no_image = ["--filename", "-f", "--image", "--pod-template"].map(value) == [None; 4];
    let default = (command == "run" && has_no_image).then_some(DEFAULT_SUITE);
    let suites = values("--filename").chain(values("-f")).chain(default).map(Path::new);
    let results_dir = value("--results-dir").map(PathBuf::from);
    Some(suites.fold(Destination { results_dir, run_id }, Destination::over_suite))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_that_does_not_parse_still_names_its_folder() {
        for (command, line, expected) in [
            ("run", "--paralelism 2 --results-dir out", Some((Some("out"), None))),
            ("rerun", "a --bad --run-id=b", Some((None, Some("b")))),
            ("wait", "job/a --bad", Some((None, Some("a")))),
            ("wait", "-n ci --context=x a --bad", Some((None, Some("a")))),
            ("run", "--bad -- tool --results-dir out", Some((None, None))),
            ("run", "--bad --results-dir out --dry-run", None),
            ("logs", "a --bad --results-dir out", None),
        ] {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let expected = expected.map(|(dir, id): (Option<&str>, Option<&str>)| Destination {
                results_dir: dir.map(Into::into),
                run_id: id.map(Into::into),
            });
            assert_eq!(destination_in(command, &words), expected, "{line}");
        }
    }

    #[test]
    fn any_suite_file_may_name_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let first = folder.path().join("a.yaml");
        std::fs::write(&first, "runId: ci").unwrap();
        let words = ["-f", first.to_str().unwrap(), "--filename=b.yaml", "--bad"].map(String::from);
        assert_eq!(destination_in("run", &words).unwrap().run_id.as_deref(), Some("ci"));
    }
}
