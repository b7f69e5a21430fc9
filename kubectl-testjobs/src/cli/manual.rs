//! Checks the commands, flags, suites and policies that the manual and the examples show.

use std::path::{Path, PathBuf};
use std::{fs, iter};

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use regex::Regex;
use testjobs_common::policy::Policy;

use super::Cli;
use crate::input::InputArgs;

/// The README, the changelog, the manual and the examples. Paths start at the repository's root.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let places = ["README.md", "CHANGELOG.md", "docs", "examples"];
    let entries = places.into_iter().flat_map(|place| ignore::Walk::new(root.join(place)));
    entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|it| it == "md" || it == "yaml"))
        .map(|path| (path.strip_prefix(root).unwrap().into(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// The arguments of each call of the plugin in `text`, as a shell would split them.
fn commands(text: &str) -> Vec<Vec<String>> {
    // A command goes on after a backslash, and in folded YAML on a line that starts with a flag.
    let text = Regex::new(r"\\\n|\n +(--[a-z])").unwrap().replace_all(text, " $1");
    let call = Regex::new(r"kubectl[ -]testjobs ([a-z][^`\n]*)").unwrap();
    // The word "true" is valid wherever the manual uses a shell's expansion: as an id, a tag or a switch.
    let expansion = Regex::new(r"\$\([^()]*\)|\$\w+").unwrap();
    let end = Regex::new(r"( >| \||\)$|'''$).*").unwrap();
    let split = |call: regex::Captures<'_>| {
        let line = expansion.replace_all(&call[1], "true");
        shlex::split(&end.replace(&line, "")).unwrap_or_else(|| panic!("bad quoting: {line}"))
    };
    // The reference's lines of usage are no commands.
    call.captures_iter(&text).filter(|call| !call[1].contains("[OPTIONS]")).map(split).collect()
}

fn parse(words: &[String]) -> Result<(), clap::Error> {
    let words = iter::once("kubectl-testjobs").chain(words.iter().map(String::as_str));
    match Cli::try_parse_from(words) {
        Err(error) if error.kind() != ErrorKind::DisplayHelp => Err(error),
        _ => Ok(()),
    }
}

/// Each YAML block of this `kind`, with its page.
fn yaml_blocks(kind: &str) -> Vec<(PathBuf, String)> {
    let block = Regex::new(r"(?s)```yaml\n(.*?)```").unwrap();
    let mut blocks = Vec::new();
    for (path, text) in pages() {
        blocks.extend(block.captures_iter(&text).map(|it| (path.clone(), it[1].to_owned())));
    }
    blocks.retain(|(_, text)| text.contains(&format!("kind: {kind}\n")));
    assert!(!blocks.is_empty(), "the manual shows no {kind}");
    blocks
}

#[test]
fn every_command_parses() {
    let (mut checked, mut refused) = (0, Vec::new());
    for (path, text) in pages() {
        for words in commands(&text) {
            checked += 1;
            if let Err(error) = parse(&words) {
                refused.push(format!("{}: {}\n{error}", path.display(), words.join(" ")));
            }
        }
    }
    assert!(checked > 0, "no command was found");
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}

#[test]
fn a_wrong_flag_on_a_continued_line_is_refused() {
    let found = commands("id=$(kubectl testjobs submit -f \"$FILE\" \\\n  --retrys 1)\n");
    assert_eq!(found, [["submit", "-f", "true", "--retrys", "1"]]);
    assert_eq!(parse(&found[0]).unwrap_err().kind(), ErrorKind::UnknownArgument);
}

/// The pages on frameworks, coverage and internals are left out, since they name other programs' flags too.
#[test]
fn every_flag_that_a_guide_names_exists() {
    let mut cli = Cli::command();
    cli.build();
    let arguments = cli.get_subcommands().flat_map(clap::Command::get_arguments);
    let known: Vec<&str> = arguments.filter_map(clap::Arg::get_long).collect();
    let flag = Regex::new(r"`--([a-z][a-z-]*)").unwrap();
    for (path, text) in pages() {
        if path.components().count() <= 2 && !path.ends_with("coverage.md") {
            for found in flag.captures_iter(&text) {
                assert!(known.contains(&&found[1]), "{}: no flag --{}", path.display(), &found[1]);
            }
        }
    }
}

#[test]
fn every_suite_is_valid() {
    #[derive(Parser)]
    struct Run {
        #[command(flatten)]
        input: InputArgs,
    }

    let from_init =
        crate::init::tests::samples().into_iter().map(|(name, suite)| (name.into(), suite));
    for (path, suite) in yaml_blocks("Suite").into_iter().chain(from_init) {
        // The suite has a folder of its own, since it may name that folder as its source.
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("suite.yaml");
        fs::write(&file, suite).unwrap();
        let Run { input } = Run::parse_from(["run", "-f", file.to_str().unwrap()]);
        input.resolve().unwrap_or_else(|error| panic!("{}: {error:#}", path.display()));
    }
}

#[test]
fn every_policy_is_valid() {
    for (path, policy) in yaml_blocks("Policy") {
        Policy::from_yaml(policy.as_bytes())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
}
