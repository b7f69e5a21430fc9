//! Limits `run -h` and `submit -h` to the options that most runs need. `--help` shows them all.

use clap::Command;

/// The ids of the arguments that both commands show.
const COMMON: [&str; 11] = [
    "paths",
    "filename",
    "image",
    "command",
    "framework",
    "tests_from",
    "filter",
    "source",
    "env",
    "test_timeout",
    "retries",
];

/// Leaves any command other than `run` and `submit` unchanged.
pub fn shorten(command: Command) -> Command {
    let own = match command.get_name() {
        "run" => ["workers", "parallelism", "results_dir"],
        "submit" => ["run_id", "driver_image", "output"],
        _ => return command,
    };
    let examples = command.get_after_help().cloned().unwrap_or_default();
    let pointer = format!(
        "These are the most common options. To see them all, use `kubectl testjobs {} --help`.",
        command.get_name()
    );
    command.after_help(format!("{examples}\n\n{pointer}")).after_long_help(examples).mut_args(
        |arg| {
            let id = arg.get_id().as_str();
            let is_shown = COMMON.contains(&id) || own.contains(&id);
            arg.hide_short_help(!is_shown)
        },
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::{CommandFactory, Parser};

    use crate::cli::Cli;

    fn help(command: &str, flag: &str) -> String {
        Cli::try_parse_from(["kubectl-testjobs", command, flag]).unwrap_err().to_string()
    }

    /// The long names of the options that have an entry in `help`.
    fn options(help: &str) -> BTreeSet<&str> {
        let entry = regex::Regex::new(r"(?m)^  (?:-\w, |    )--([\w-]+)").unwrap();
        entry.captures_iter(help).map(|found| found.get(1).unwrap().as_str()).collect()
    }

    #[test]
    fn short_help_has_a_dozen_options_and_points_to_the_rest() {
        let common = "filename image framework tests-from filter source env test-timeout retries \
                      namespace kubeconfig context help";
        for (command, own) in
            [("run", "workers parallelism results-dir"), ("submit", "run-id driver-image output")]
        {
            let short = help(command, "-h");
            assert_eq!(options(&short), common.split(' ').chain(own.split(' ')).collect());
            assert!(short.contains(&format!("{command} --help`")), "{short}");
            assert!(short.contains("Examples:"), "{short}");
        }
    }

    #[test]
    fn long_help_has_every_option_and_the_examples() {
        for command in ["run", "submit"] {
            let long = help(command, "--help");
            let (shown, cli) = (options(&long), Cli::command());
            let arguments = cli.find_subcommand(command).unwrap().get_arguments();
            let all: BTreeSet<&str> = arguments.filter_map(clap::Arg::get_long).collect();
            assert!(all.len() > 50 && all.is_subset(&shown), "{long}");
            assert!(long.contains("Examples:") && !long.contains("most common"), "{long}");
        }
    }
}
