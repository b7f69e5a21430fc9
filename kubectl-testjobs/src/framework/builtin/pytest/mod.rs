//! pytest, driven by the plugin in `plugin/`, which every Job mounts.

mod bundle;

use std::time::Duration;

use serde_json::json;

use crate::framework::marks::{self, ONLY_FAILURES};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{
    BuiltIn, Bundle, Capabilities, Framework, Listed, Merge, PathKind, PathSyntax, Resident,
    SEPARATE_ARGUMENT_BYTES, Together, join, refuse_flags,
};
use crate::model::FrameworkConfig;

/// pytest's exit code when it collected nothing.
const NO_TESTS: i32 = 5;

/// The arguments that make pytest start the plugin, one per line.
const LAUNCH: &str = include_str!("plugin/launch.args");

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::Files,
    "-v -q -x -s -l --verbose --quiet --exitfirst --showlocals --pyargs --strict \
     --strict-markers --strict-config --doctest-modules --noconftest --keep-duplicates \
     --runxfail --disable-warnings --continue-on-collection-errors --collect-in-virtualenv",
);

/// The plugin's check for an installed copy of the project, which also runs as a script.
pub const INSTALLED_CHECK: &str = include_str!("plugin/testjobs_installed.py");

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "pytest", open: |config| Box::new(Pytest(config)) };

struct Pytest<'a>(pub &'a FrameworkConfig);

impl Pytest<'_> {
    /// Every process gets the listing's arguments, because the paths among them decide pytest's
    /// configuration.
    /// `mode` has the request's other fields.
    fn launch(&self, program: &[String], mode: &[(&str, bool)]) -> Vec<String> {
        let FrameworkConfig { list_args, named, .. } = self.0;
        let (mut program, deferred) = defer_flags(program);
        let mut arguments = join(&deferred, list_args);
        // The value of `--cov` is optional, so the flag must not come just before a path.
        let cov = program.pop_if(|last| *last == "--cov" && !list_args.is_empty());
        arguments.extend(cov.map(str::to_owned));
        let mut request = json!({
            "arguments": arguments,
            "listed": !named,
            "narrowed": !list_args.is_empty(),
        });
        for &(key, value) in mode {
            request[key] = value.into();
        }
        let launch: Vec<&str> = LAUNCH.lines().collect();
        [join(&program, &launch), vec![request.to_string()]].concat()
    }
}

impl Framework for Pytest<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            default_program: &["pytest"],
            paths: Ok(PATHS),
            counts_its_list: true,
            no_tests_exit_code: Some(NO_TESTS),
            only_failures_exit_code: Some(ONLY_FAILURES),
            // Parameters that come from a set must get the same ids in every process.
            env: &[("PYTHONHASHSEED", "0")],
            batch_bytes: SEPARATE_ARGUMENT_BYTES,
            // etcd limits an object to 1.5 MiB, and Linux limits arguments to 2 MiB.
            most_bytes: Some(1 << 20),
            family,
            scope,
            resident: Some(|config, program, timeout| {
                let command = Pytest(config).launch(program, &[("resident", true)]);
                Resident { command, bundle: bundle::for_worker(timeout), reads_commands: true }
            }),
            ..Capabilities::DEFAULT
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, &["--collect-only", "--co", "--setup-only", "--setup-plan"])?;
        refuse_flags(program, &["--pyargs", "--rootdir", "--junitxml", "--junit-xml"])?;
        let own = program.iter().position(|word| word.rsplit('/').next() == Some("pytest"));
        let words = own.map_or(&[][..], |at| &program[at..]);
        match words.windows(2).find(|pair| !takes_value(&pair[0]) && !pair[1].starts_with('-')) {
            Some([_, path]) => Err(format!(
                "the command would run all of {path}: give it before the -- instead, or as listArgs in a suite"
            )),
            _ => Ok(()),
        }
    }

    fn bundle(&self, _program: &[String], timeout: Duration) -> Option<Bundle> {
        Some(bundle::new(timeout))
    }

    fn merge(&self, program: &[String], _groups: &[&str], is_complete: bool) -> Option<Merge> {
        let command = self.launch(program, &[("merge", true), ("complete", is_complete)]);
        let files = [
            ("testjobs_merge.py", include_str!("plugin/testjobs_merge.py")),
            ("testjobs_send.py", include_str!("plugin/testjobs_send.py")),
        ];
        Some(Merge::new(command, &files))
    }

    fn list(&self, program: &[String], _list_args: &[String]) -> Vec<String> {
        self.run(program, None, &[])
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        marks::listed(log)
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        join(&self.launch(program, &[]), selectors)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(marks::Log::new(selection))
    }
}

fn family(selector: &str) -> &str {
    selector.split_once("::").map_or(selector, |(file, _)| file)
}

/// A nested class belongs to its outermost class.
fn scope(together: Together, selector: &str) -> &str {
    let file = family(selector);
    let names = selector.get(file.len() + 2..).and_then(|rest| rest.split('[').next());
    match (together, names.and_then(|names| names.find("::"))) {
        (Together::Class, Some(class)) => &selector[..file.len() + 2 + class],
        _ => file,
    }
}

/// A command without the arguments that start the plugin.
pub fn without_launch(command: &[String]) -> &[String] {
    let launch = command.iter().position(|word| LAUNCH.lines().next() == Some(word));
    &command[..launch.unwrap_or(command.len())]
}

/// Whether `command` starts the plugin before reading any project file, so that the plugin can
/// overlay `--source`.
pub fn overlays_source(command: &[&str]) -> bool {
    let is_plain = match command {
        [python, "-m", "pytest", ..] => {
            python.rsplit('/').next().is_some_and(|it| it.starts_with("python"))
        }
        [program, ..] => program.rsplit('/').next() == Some("pytest"),
        [] => false,
    };
    is_plain && starts_pytest(command)
}

/// Whether `command` starts the plugin, perhaps through another program.
pub fn starts_pytest(command: &[&str]) -> bool {
    LAUNCH.lines().next().is_some_and(|launch| command.contains(&launch))
}

/// Separates out the flags that would keep pytest from starting the plugin. The plugin passes those
/// flags to the real session. For example, a user's `-p` plugin may only be importable with the
/// `pythonpath` of the ini file.
fn defer_flags(program: &[String]) -> (Vec<&str>, Vec<&str>) {
    let own = program.iter().rposition(|word| word.rsplit('/').next() == Some("pytest"));
    let (mut kept, mut deferred) = (Vec::new(), Vec::new());
    let mut words = program.iter().map(String::as_str).enumerate();
    while let Some((at, word)) = words.next() {
        if word == "-p" && own.is_some_and(|own| own < at) {
            deferred.push(word);
            deferred.extend(words.next().map(|(_, plugin)| plugin));
        } else if word == "--noconftest" {
            deferred.push(word);
        } else {
            kept.push(word);
        }
    }
    (kept, deferred)
}

/// Whether `word` may be an option that takes the next word as its value. Plugins add options, so
/// most flags may.
fn takes_value(word: &str) -> bool {
    let switches =
        word.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "vqxsl-".contains(c)));
    word.starts_with('-') && !word.contains('=') && !switches
}
