//! Generates `docs/reference.md` from the command line's definition.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use clap::builder::PossibleValue;
use clap::{Arg, Command, CommandFactory};

use super::Cli;

/// Fails if a file under `docs/` differs from `text`, or rewrites it under `make docs`.
pub fn assert_generated(file: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(file);
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, text).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == text, "docs/{file} is stale: run `make docs`");
}

fn reference() -> String {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut page = String::from(
        "# Command reference\n\n<!-- Generated from the program's help by `make docs`. -->\n\n\
         | Command | Does |\n|---|---|\n",
    );
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (name, about) = (command.get_name(), command.get_about().unwrap());
        writeln!(page, "| [`{name}`](#{name}) | {} |", cell(&about.to_string())).unwrap();
    }
    page += &examples(&cli);
    // A group of options that several commands share is printed once.
    let mut given: Vec<(String, &str)> = Vec::new();
    for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        let about = command.get_long_about().or(command.get_about()).unwrap();
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
        write!(page, "\n## {name}\n\n{about}\n\n```text\n{usage}\n```\n").unwrap();
        let mut shared = Vec::new();
        for (heading, table) in tables(command, false) {
            match (heading, given.iter().find(|(earlier, _)| *earlier == table)) {
                (Some(heading), Some((_, first))) => shared.push((heading.to_lowercase(), *first)),
                (Some(heading), None) => write!(page, "\n### {heading}\n\n{table}").unwrap(),
                (None, _) => write!(page, "\n{table}").unwrap(),
            }
            given.push((table, name));
        }
        if let Some((_, first)) = shared.first() {
            let groups: Vec<&str> = shared.iter().map(|(heading, _)| heading.as_str()).collect();
            writeln!(page, "\nAs for [`{first}`](#{first}): {}.", groups.join("; ")).unwrap();
        }
        page += &examples(command);
    }
    for (heading, table) in tables(&cli, true) {
        write!(page, "\n## {}\n\nEvery command takes these.\n\n{table}", heading.unwrap()).unwrap();
    }
    page
}

fn examples(command: &Command) -> String {
    let text = command.get_after_long_help().or(command.get_after_help());
    text.map(|text| format!("\n```text\n{text}\n```\n")).unwrap_or_default()
}

/// Returns a Markdown table of options for each help heading.
fn tables(command: &Command, global: bool) -> Vec<(Option<&str>, String)> {
    let mut tables: Vec<(Option<&str>, String)> = Vec::new();
    for arg in command.get_arguments() {
        let built_in = ["help", "version"].contains(&arg.get_id().as_str());
        if built_in || arg.is_hide_set() || arg.is_global_set() != global {
            continue;
        }
        let heading = arg.get_help_heading();
        if !tables.iter().any(|(other, _)| *other == heading) {
            tables.push((heading, "| Option | Meaning |\n|---|---|\n".into()));
        }
        tables.iter_mut().find(|(other, _)| *other == heading).unwrap().1.push_str(&row(arg));
    }
    tables.sort_by_key(|(heading, _)| heading.is_some());
    tables
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some());
    let form = format!("{}{arg}", short.map(|short| format!("-{short}, ")).unwrap_or_default());
    let help = arg.get_long_help().or(arg.get_help());
    let mut help = help.unwrap_or_else(|| panic!("{form} has no help")).to_string();
    let values = arg.get_possible_values();
    let values: Vec<&str> =
        values.iter().filter(|v| !v.is_hide_set()).map(PossibleValue::get_name).collect();
    if !values.is_empty() && !values.contains(&"true") {
        write!(help, " [values: {}]", values.join(", ")).unwrap();
    }
    format!("| `{}` | {} |\n", form.replace('|', "\\|"), cell(&help))
}

fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|").replace('<', "&lt;")
}

#[test]
fn the_committed_reference_is_current() {
    assert_generated("reference.md", &reference());
}
