//! The `JUnit` Platform's console launcher. A test is a class, and results come from the XML
//! reports.
//!
//! Launchers before 1.10 cannot list tests. So a listing is a run whose tag filter excludes every
//! test, and the class names come from the platform's discovery log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::framework::formats::{Closing, Dialect, Entry, Format, Step, files};
use crate::framework::reader::{Parser, Selection};
use crate::framework::shared::LIST_HAS_NO_END;
use crate::framework::{
    BuiltIn, Bundle, Capabilities, Framework, Listed, SEPARATE_ARGUMENT_BYTES, Together, join,
    refuse_flags,
};
use crate::model::FrameworkConfig;

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "junit", open: |config| Box::new(Junit(config)) };

const REPORTS: &str = "/tmp/testjobs-junit/*";
const SUMMARY: &str = "Test run finished after ";

/// The prefix that `logging.properties` gives to each logged line.
const LOGGED: &str = "[testjobs-junit] ";

const CLASS_SELECTORS: [&str; 9] = [
    "--scan-classpath",
    "--scan-class-path",
    "--scan-modules",
    "-o",
    "--select-module",
    "-p",
    "--select-package",
    "-c",
    "--select-class",
];
const OTHER_SELECTORS: &str = "-m --select-method -i --select-iteration --select-unique-id --uid \
    --select -u --select-uri -f --select-file -d --select-directory -r --select-resource";
const TAG_FILTERS: [&str; 4] = ["-t", "--include-tag", "-T", "--exclude-tag"];
const REPORTING: &str = "--reports-dir --details --details-theme --fail-if-no-tests --fail-fast \
    --redirect-stdout discover engines --list-engines";

/// The engines that come with the launcher. A project need not have tests for them.
const OWN_ENGINES: [&str; 3] = ["junit-jupiter", "junit-vintage", "junit-platform-suite"];

/// Matches the discovery lines of top-level engines. An engine inside a suite has a longer id, and
/// does not match.
static DISCOVERY: LazyLock<Regex> = LazyLock::new(|| {
    let class = r"ClassSelector \[className = '(?<class>[^']+)'.*\] was resolved by";
    let line = format!(r"^(Engine|{class}) \[engine:(?<engine>[^\]]+)\]( has started.*)?$");
    Regex::new(&line).expect("a valid pattern")
});

struct Junit<'a>(&'a FrameworkConfig);

impl Junit<'_> {
    /// The tag filters among the `--list-arg` values. A listing cannot apply them, so they are
    /// passed to every run.
    fn tag_filters(&self) -> Vec<&str> {
        let (mut filters, mut words) = (Vec::new(), self.0.list_args.iter().map(String::as_str));
        while let Some(word) = words.next() {
            if TAG_FILTERS.contains(&word) {
                filters.extend([word].into_iter().chain(words.next()));
            } else if word.split_once('=').is_some_and(|(flag, _)| TAG_FILTERS.contains(&flag)) {
                filters.push(word);
            }
        }
        filters
    }
}

impl Framework for Junit<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            default_program: &[
                "sh",
                "/testjobs-report/launch.sh",
                "java",
                "org.junit.platform.console.ConsoleLauncher",
            ],
            // A suite fails when all its tests are excluded. `listed` refuses any other failure.
            no_tests_exit_code: Some(1),
            paths: Err("use --filter, or --list-arg=--select-package=NAME"),
            batch_bytes: SEPARATE_ARGUMENT_BYTES,
            scope,
            ..Capabilities::DEFAULT
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        let own = java(program).and(launcher(program)).ok_or(
            "the command must start the console launcher with `java`, as in \
             `-- java -jar junit-platform-console-standalone.jar execute --class-path classes`. For Maven \
             or Gradle themselves, use --report",
        )?;
        let others: Vec<&str> = OTHER_SELECTORS.split(' ').collect();
        let reporting: Vec<&str> = REPORTING.split(' ').collect();
        let refused = [&CLASS_SELECTORS[..], &TAG_FILTERS, &others, &reporting].concat();
        refuse_flags(&program[own..], &refused)?;
        refuse_flags(&self.0.list_args, &others).map_err(|_| {
            "a JUnit test is a class, so --list-arg can select only classes, packages and modules"
                .into()
        })
    }

    fn bundle(&self, _program: &[String], _timeout: Duration) -> Option<Bundle> {
        let mut bundle = files::bundle();
        bundle.files.push(("logging.properties", include_str!("logging.properties").into()));
        bundle.files.push(("launch.sh", include_str!("launch.sh").into()));
        Some(bundle)
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        let ours = [
            "--config=junit.platform.discovery.listener.default=logging",
            "--exclude-tag=any() | none()",
            "--details=summary",
            "--disable-ansi-colors",
        ];
        let mut command = join(&join(program, &ours), list_args);
        let logging = "-Djava.util.logging.config.file=/testjobs-report/logging.properties";
        // The last value of a property wins, so this property goes after the user's options.
        let options_end = launcher(program).map_or(1, |at| at - is_option(&program[at - 1]));
        command.insert(options_end, logging.into());
        if refuse_flags(list_args, &CLASS_SELECTORS).is_ok() {
            command.push(CLASS_SELECTORS[0].into());
        }
        command
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        let mut engines: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for line in log.lines() {
            let text = line.split_once(LOGGED).map_or("", |(_, text)| text);
            if let Some(parts) = DISCOVERY.captures(text) {
                let class = parts.name("class").map(|it| it.as_str().to_owned());
                engines.entry(parts["engine"].into()).or_default().extend(class);
            } else if text.starts_with("Failed to load ") || text.starts_with("Resolution of ") {
                // The launcher itself would leave the class out and exit 0.
                return Err(format!(
                    "{text}\nFix the class, or leave it out with --list-arg=--exclude-classname=PATTERN"
                ));
            } else if let Some(error) = line.strip_prefix("    => ")
                && !error.contains("NoTestsDiscoveredException")
            {
                return Err(format!("an engine failed: {error}"));
            }
        }
        if !log.contains(SUMMARY) {
            return Err(LIST_HAS_NO_END.into());
        } else if !log.contains(&format!("{LOGGED}Test discovery started")) {
            return Err(
                "the platform did not log its discovery through java.util.logging. Remove any \
                 logging bridge from the class path, or name the classes with --test"
                    .into(),
            );
        }
        let lists_nothing = |(id, classes): &(&String, &Vec<String>)| {
            classes.is_empty() && !OWN_ENGINES.contains(&id.as_str())
        };
        if let Some((id, _)) = engines.iter().find(lists_nothing) {
            return Err(format!(
                "the engine {id} names no class, so its tests would be left out. Run them \
                 through a @Suite class or with --test, and give --list-arg=--exclude-engine={id}"
            ));
        }
        let classes: BTreeSet<String> = engines.into_values().flatten().collect();
        Ok(classes.into_iter().map(Listed::new).collect())
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let ours = [
            "--reports-dir=/tmp/testjobs-junit",
            // The unique-id file is written at the very end, even if a test closes `System.out`.
            "--config=junit.platform.listeners.uid.tracking.enabled=true",
            "--config=junit.platform.listeners.uid.tracking.output.dir=/tmp/testjobs-junit",
            "--details=verbose",
            "--details-theme=ascii",
            "--disable-ansi-colors",
        ];
        let mut command = join(&join(program, &ours), &self.tag_filters());
        command.extend(selectors.iter().map(|class| format!("--select-class={class}")));
        files::wrap(REPORTS, &command)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        let is_filtered = !self.0.named && !self.tag_filters().is_empty();
        let dialect = Dialect {
            place,
            has_cases: true,
            may_stop_early: false,
            marker: "unique-id: ",
            step,
            // Each engine writes its own report when it ends, and a class may have tests in two
            // engines.
            closing: Some(Closing { line: SUMMARY, file: "junit-platform-unique-ids" }),
            absent: is_filtered.then_some("none of its tests has the chosen tags"),
        };
        files::parser(Format::Junit, REPORTS, dialect, selection)
    }
}

/// A file holds a class and that class's static nested classes.
fn scope(together: Together, selector: &str) -> &str {
    let outer = selector.split_once('$').filter(|_| together == Together::File);
    outer.map_or(selector, |(outer, _)| outer)
}

fn java(program: &[String]) -> Option<usize> {
    program.iter().position(|word| word.rsplit('/').next() == Some("java"))
}

/// 1 if `word` is a `java` option whose value names the launcher, and otherwise 0.
fn is_option(word: &str) -> usize {
    usize::from(matches!(word, "-jar" | "-m" | "--module"))
}

/// The position of the launcher's class, jar or module. The launcher's own arguments follow it.
fn launcher(program: &[String]) -> Option<usize> {
    let names_it =
        |&at: &usize| program[at].ends_with(".ConsoleLauncher") || is_option(&program[at - 1]) == 1;
    (java(program)? + 1..program.len()).find(names_it)
}

/// The position of the selected class in an id such as
/// `[engine:junit-jupiter]/[class:shop.CartTest]/…`.
fn selected(selection: &Selection, id: &str) -> Option<usize> {
    let (_, class) = id.split('/').nth(1)?.strip_suffix(']')?.split_once(':')?;
    selection.position(class)
}

/// Prefers the unique id to the entry's class, which differs from the selected class for members of
/// a suite and for inherited nested classes.
fn place(selection: &Selection, entry: &mut Entry) -> Option<usize> {
    let by_id = entry.marker.as_deref().and_then(|id| selected(selection, id));
    let test = by_id.or_else(|| selection.position(&entry.class))?;
    let (class, own) = (std::mem::take(&mut entry.class), &selection.names()[test]);
    if class != *own {
        let nested = class.strip_prefix(own).and_then(|rest| rest.strip_prefix('$'));
        entry.name = format!("{}::{}", nested.unwrap_or(&class), entry.name);
    }
    Some(test)
}

fn step(selection: &Selection, line: &str) -> Option<Step> {
    if let Some((_, id)) = line.split_once("|  uniqueId: ") {
        return selected(selection, id).map(Step::Began);
    }
    let (_, status) = line.split_once("|    status: ")?;
    Some(if status.ends_with("FAILED") { Step::Failed(None) } else { Step::Ended(None) })
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::{env, fs};

    use super::*;

    /// The command that `launch.sh` starts if the launcher exits with this code for a subcommand.
    fn launched(subcommand_code: u8) -> String {
        let script =
            format!("java() {{ return {subcommand_code}; }}\n{}", include_str!("launch.sh"));
        let mut launch = Command::new("sh");
        launch.args(["-c", &script, "sh", "printf", "<%s>", "-Da=b"]);
        launch.args(["org.junit.platform.console.ConsoleLauncher", "-T=any() | none()"]);
        String::from_utf8(launch.output().unwrap().stdout).unwrap()
    }

    #[test]
    fn only_a_launcher_with_subcommands_gets_execute() {
        let launcher = "<-Da=b><org.junit.platform.console.ConsoleLauncher>";
        assert_eq!(launched(0), format!("{launcher}<execute><-T=any() | none()>"));
        assert_eq!(launched(255), format!("{launcher}<-T=any() | none()>"));
    }

    /// `echo` stands in for `java`, so the launcher accepts any subcommand and prints its arguments.
    #[test]
    fn the_default_command_lists_and_runs_with_the_subcommand_that_junit_6_requires() {
        let (config, folder) = (FrameworkConfig::new("junit"), tempfile::tempdir().unwrap());
        let (junit, place) = (Junit(&config), folder.path().to_str().unwrap());
        let program = join(junit.capabilities().default_program, &[""; 0]);
        for (name, text) in junit.bundle(&program, Duration::MAX).unwrap().files {
            fs::write(folder.path().join(name), &*text).unwrap();
        }
        std::os::unix::fs::symlink("/bin/echo", folder.path().join("java")).unwrap();
        for command in [junit.list(&program, &[]), junit.run(&program, None, &["shop.CartTest"])] {
            let mut start = Command::new("env");
            start.arg(format!("PATH={place}:{}", env::var("PATH").unwrap()));
            start.args(command.iter().map(|word| word.replace("/testjobs-report", place)));
            let printed = String::from_utf8(start.output().unwrap().stdout).unwrap();
            assert!(printed.contains("ConsoleLauncher execute --"), "{printed}");
        }
    }
}
