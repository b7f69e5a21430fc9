//! pytest, by way of the plugin in `plugin/`, which every Job brings along.

mod bundle;
mod junit_log;
mod log;

use std::time::Duration;

use serde_json::json;

use crate::framework::marks::{self, ONLY_FAILURES};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{
    BuiltIn, Bundle, Framework, Listed, SEPARATE_ARGUMENT_BYTES, Together, join, refuse_flags,
};
use crate::model::FrameworkConfig;

/// pytest's exit code when it collected nothing.
const NO_TESTS: i32 = 5;

/// The arguments that make pytest start the plugin, one a line.
const LAUNCH: &str = include_str!("plugin/launch.args");

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "pytest", open: |config| Box::new(Pytest(config)) };

struct Pytest<'a>(pub &'a FrameworkConfig);

impl Pytest<'_> {
    /// Every process gets the listing's arguments, since paths among them decide its configuration.
    fn launch(&self, program: &[String], resident: bool) -> Vec<String> {
        let FrameworkConfig { list_args, named, .. } = self.0;
        let (program, held_back) = hold_back(program);
        let mut request = json!({
            "arguments": join(&held_back, list_args),
            "listed": !named,
            "narrowed": !list_args.is_empty(),
        });
        if resident {
            request["resident"] = true.into();
        }
        let launch: Vec<&str> = LAUNCH.lines().collect();
        [join(&program, &launch), vec![request.to_string()]].concat()
    }
}

impl Framework for Pytest<'_> {
    fn counts_its_list(&self) -> bool {
        true
    }

    fn means_no_tests(&self, exit_code: i32) -> bool {
        exit_code == NO_TESTS
    }

    fn default_program(&self) -> &'static [&'static str] {
        &["pytest"]
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, &["--collect-only", "--co", "--setup-only", "--setup-plan"])?;
        refuse_flags(program, &["--pyargs", "--rootdir", "--junitxml", "--junit-xml"])?;
        let own = program.iter().position(|word| word.rsplit('/').next() == Some("pytest"));
        let words = own.map_or(&[][..], |at| &program[at..]);
        match words.windows(2).find(|pair| !takes_value(&pair[0]) && !pair[1].starts_with('-')) {
            Some([_, path]) => {
                Err(format!("the command would run all of {path}: move it to --list-arg"))
            }
            _ => Ok(()),
        }
    }

    fn env(&self) -> &'static [(&'static str, &'static str)] {
        // Parameters that are drawn from a set must get the same ids in every process.
        &[("PYTHONHASHSEED", "0")]
    }

    fn bundle(&self, timeout: Duration) -> Option<Bundle> {
        Some(bundle::new(timeout))
    }

    fn list(&self, program: &[String], _list_args: &[String]) -> Vec<String> {
        self.run(program, None, &[])
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        marks::listed(log, "TESTS", |(file, tie, rests): (String, Option<String>, Vec<String>)| {
            let test = |rest| Listed { tie: tie.clone(), ..Listed::new(format!("{file}{rest}")) };
            rests.into_iter().map(test).collect()
        })
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        join(&self.launch(program, false), selectors)
    }

    fn has_resident(&self) -> bool {
        true
    }

    fn resident(&self, program: &[String], timeout: Duration) -> Option<(Vec<String>, Bundle)> {
        Some((self.launch(program, true), bundle::for_worker(timeout)))
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(log::Log::new(selection))
    }

    fn batch_bytes(&self) -> usize {
        SEPARATE_ARGUMENT_BYTES
    }

    /// etcd takes objects of 1.5 MiB, and Linux 2 MiB of arguments.
    fn most_bytes(&self) -> usize {
        1 << 20
    }

    fn family<'a>(&self, selector: &'a str) -> &'a str {
        selector.split_once("::").map_or(selector, |(file, _)| file)
    }

    /// A nested class goes with the outermost one.
    fn scope<'a>(&self, together: Together, selector: &'a str) -> &'a str {
        let file = self.family(selector);
        let names = selector.get(file.len() + 2..).and_then(|rest| rest.split('[').next());
        match (together, names.and_then(|names| names.find("::"))) {
            (Together::Class, Some(class)) => &selector[..file.len() + 2 + class],
            _ => file,
        }
    }

    fn means_only_failures(&self, exit_code: i32) -> bool {
        exit_code == ONLY_FAILURES
    }
}

/// A command without the arguments that start the plugin.
pub fn without_launch(command: &[String]) -> &[String] {
    let launch = command.iter().position(|word| LAUNCH.lines().next() == Some(word));
    &command[..launch.unwrap_or(command.len())]
}

/// Whether a command reaches the plugin, which can lay `--source`, before it can read any of that.
pub fn lays_source(command: &[&str]) -> bool {
    let is_plain = match command {
        [python, "-m", "pytest", ..] => {
            python.rsplit('/').next().is_some_and(|it| it.starts_with("python"))
        }
        [program, ..] => program.rsplit('/').next() == Some("pytest"),
        [] => false,
    };
    is_plain && LAUNCH.lines().next().is_some_and(|launch| command.contains(&launch))
}

/// Takes out the flags that would keep pytest from reaching the plugin, which passes them on. A
/// plugin of the user's may only be importable with the `pythonpath` of their ini file.
fn hold_back(program: &[String]) -> (Vec<&str>, Vec<&str>) {
    let own = program.iter().rposition(|word| word.rsplit('/').next() == Some("pytest"));
    let (mut kept, mut held) = (Vec::new(), Vec::new());
    let mut words = program.iter().map(String::as_str).enumerate();
    while let Some((at, word)) = words.next() {
        if word == "-p" && own.is_some_and(|own| own < at) {
            held.push(word);
            held.extend(words.next().map(|(_, plugin)| plugin));
        } else if word == "--noconftest" {
            held.push(word);
        } else {
            kept.push(word);
        }
    }
    (kept, held)
}

/// Whether the word after this one may be its value. Plugins add options, so most may.
fn takes_value(word: &str) -> bool {
    let switches =
        word.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "vqxsl-".contains(c)));
    word.starts_with('-') && !word.contains('=') && !switches
}
