//! Sorts a framework's arguments into those for every process, those that choose tests, and those
//! that make no sense in a cluster.

use std::collections::BTreeMap;

use super::script::Start;
use super::shell::{Word, is_in};
use crate::init::project::{Project, glob_pattern, pattern};
use crate::init::suite::Framework;

/// One framework's flags, by how they must be treated. Each field is a list of words.
struct Flags {
    /// The framework's default command.
    program: &'static str,
    /// Flags whose value may look like a test's path.
    with_value: &'static str,
    /// Flags that take all words up to the next flag.
    with_values: &'static str,
    /// Flags that are known to take no value.
    switches: &'static str,
    /// Flags that choose tests, and so belong to the listing.
    selecting: &'static str,
    /// Flags that testjobs has its own means for, beside those that `run` refuses.
    dropped: &'static str,
}

const JEST: Flags = Flags {
    program: "jest",
    with_value: "-c --config --rootDir --env --testEnvironment --globalSetup --globalTeardown -t \
        --testNamePattern --testRunner --testSequencer --resolver --preset --coverageDirectory \
        --collectCoverageFrom --cacheDirectory --outputFile --testResultsProcessor",
    with_values: "--projects --roots --selectProjects --ignoreProjects --setupFiles --reporters \
        --setupFilesAfterEnv --testMatch --testRegex --testPathIgnorePatterns --testPathPattern \
        --testPathPatterns --modulePathIgnorePatterns --coveragePathIgnorePatterns --coverageReporters",
    switches: "--coverage --verbose --ci -i --runInBand --silent --forceExit --passWithNoTests \
        --detectOpenHandles --no-cache --colors --watch --watchAll",
    selecting: "--selectProjects --ignoreProjects --testPathPattern --testPathPatterns",
    dropped: "-b -o",
};

const VITEST: Flags = Flags {
    program: "vitest",
    with_value: "-c --config -r --root --dir --exclude --project --workspace -t --testNamePattern \
        --reporter --outputFile --environment --mode --coverage.include --coverage.exclude",
    with_values: "",
    switches: "--run --coverage --globals --typecheck --silent --passWithNoTests --watch -w",
    selecting: "--project",
    dropped: "--run -w --bail",
};

const MOCHA: Flags = Flags {
    program: "mocha",
    with_value: "-r --require --config --package --opts --file --ignore --exclude -R --reporter -g \
        --grep -f --fgrep -u --ui -n --node-option --import --loader --experimental-loader -p \
        --project --extension --watch-files --compilers --env-file",
    with_values: "",
    switches: "--recursive --exit --check-leaks -b --bail --parallel --forbid-only --colors -c -w",
    selecting: "--spec",
    dropped: "-b --bail -w",
};

const NODE: Flags = Flags {
    program: "node",
    with_value: "-r --require --import --loader --experimental-loader --env-file -C --conditions \
        --test-reporter --test-reporter-destination --test-name-pattern --test-skip-pattern \
        --test-global-setup --test-coverage-include --test-coverage-exclude",
    with_values: "",
    switches: "--test --experimental-test-coverage --experimental-strip-types --no-warnings",
    selecting: "",
    dropped: "--test --test-reporter --test-reporter-destination",
};

const PLAYWRIGHT: Flags = Flags {
    program: "playwright test",
    with_value: "-c --config -g --grep --grep-invert --output --reporter --tsconfig",
    with_values: "--project",
    switches: "--headed --ui --debug --quiet --fully-parallel --pass-with-no-tests -x",
    selecting: "--project -g --grep --grep-invert",
    dropped: "--headed -x",
};

/// How the suite starts a framework.
#[derive(Clone, Default)]
pub struct Arguments {
    /// Empty if the framework's default command is right.
    pub command: Vec<String>,
    pub paths: Vec<String>,
    pub selecting: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Arguments {
    /// The arguments of one start, and sentences on what could not be carried over.
    pub fn of(project: &Project, start: &Start) -> (Self, Vec<String>) {
        let flags = match start.framework {
            Framework::Jest => JEST,
            Framework::Vitest => VITEST,
            Framework::Mocha => MOCHA,
            Framework::Playwright => PLAYWRIGHT,
            _ => NODE,
        };
        let (mut sorted, mut kept, mut doubts) = (Self::default(), Vec::new(), Vec::new());
        let mut words = start.arguments.as_slice();
        while let [first, ..] = words {
            let (group, rest) = words.split_at(flags.group_length(project, words));
            words = rest;
            let texts: Vec<String> = group.iter().map(|it| it.text.clone()).collect();
            let name = first.text.split('=').next().unwrap_or_default();
            if group.iter().any(|it| it.is_computed) {
                doubts.push(format!(
                    "The suite leaves out `{}`, which only a shell can fill in.",
                    texts.join(" ")
                ));
            } else if !name.starts_with('-') {
                sorted.paths.extend(paths(project, first, start.framework, &mut doubts));
            } else if is_in(flags.selecting, name) {
                sorted.selecting.extend(texts);
            } else if name == "--" || is_in(flags.dropped, name) {
                // These flags change no verdict, so they are not worth a warning.
            } else if start.framework.check(&[name.to_owned()]).is_err() {
                doubts.push(format!(
                    "The suite leaves out `{}`, which testjobs refuses.",
                    texts.join(" ")
                ));
            } else {
                kept.extend(texts);
            }
        }
        let mut wrapper: Vec<String> = start.wrapper.iter().map(|it| it.text.clone()).collect();
        if start.wrapper.iter().any(|it| it.is_computed || it.text == "istanbul") {
            let words = std::mem::take(&mut wrapper).join(" ");
            doubts.push(format!(
                "The suite leaves out `{words}`, so coverage is neither measured nor checked."
            ));
        }
        if !start.program.is_empty() {
            sorted.command = [wrapper, start.program.clone(), kept].concat();
        } else if !kept.is_empty() || !wrapper.is_empty() {
            sorted.command =
                [wrapper, flags.program.split(' ').map(Into::into).collect(), kept].concat();
        }
        for (name, value) in &start.env {
            // A script often adds to a variable, which is empty in a pod.
            let own = [format!("${{{name}:-}}"), format!("${{{name}}}"), format!("${name}")];
            let rest = own.iter().fold(value.text.clone(), |text, own| text.replace(own, ""));
            if !value.is_computed {
                sorted.env.insert(name.clone(), value.text.clone());
            } else if name != "PATH" && !rest.contains(['$', '`']) {
                sorted.env.insert(name.clone(), rest.trim().into());
            } else {
                doubts.push(format!(
                    "The suite leaves out {name}={}, which only a shell can fill in.",
                    value.text
                ));
            }
        }
        (sorted, doubts)
    }

    /// Adds the tests of another start, if that differs in nothing but its paths.
    pub fn absorb(&mut self, other: &Self, framework: Framework) -> bool {
        let is_alike = (&self.command, &self.selecting, &self.env)
            == (&other.command, &other.selecting, &other.env);
        if is_alike && !self.paths.is_empty() {
            let new: Vec<_> =
                other.paths.iter().filter(|it| !self.paths.contains(it)).cloned().collect();
            self.paths.extend(new);
            return true;
        }
        // With no paths, Mocha and Node search only some places, while the others run all files.
        is_alike
            && (other.paths.is_empty() || !matches!(framework, Framework::Mocha | Framework::Node))
    }
}

impl Flags {
    /// How many words belong together at the start: a path, or a flag with its values.
    fn group_length(&self, project: &Project, words: &[Word]) -> usize {
        let flag = words[0].text.as_str();
        let values = words[1..].iter().take_while(|it| !it.text.starts_with('-')).count();
        if !flag.starts_with('-') || flag == "--" || flag.contains('=') || values == 0 {
            return 1;
        }
        let next = words[1].text.as_str();
        let is_path = next == "."
            || next.contains(['*', '/'])
            || project.has(next)
            || project.has_folder(next);
        if is_in(self.with_values, flag) {
            1 + values
        } else if is_in(self.with_value, flag) || next == "true" || next == "false" {
            2
        } else if is_in(self.switches, flag) || is_path {
            1
        } else {
            2
        }
    }
}

/// The arguments that choose the same files as `word` does in a script, where a shell reads it first.
fn paths(
    project: &Project,
    word: &Word,
    framework: Framework,
    doubts: &mut Vec<String>,
) -> Vec<String> {
    let glob = word.text.as_str();
    // A shell passes a glob that matches nothing on as it is. Files that a build makes are not
    // known yet, and are taken to match.
    let top = glob.trim_start_matches("./").split('/').next().unwrap_or_default();
    let is_built = glob.contains('/')
        && !glob.contains("**")
        && !top.contains('*')
        && !project.has_folder(top);
    if !word.is_glob || (project.matching(glob).next().is_none() && !is_built) {
        return vec![glob.into()];
    }
    match framework {
        // These two take regular expressions, which they match against absolute paths.
        Framework::Jest | Framework::Playwright => vec![format!("{}$", glob_pattern(glob))],
        Framework::Vitest if !is_built => {
            doubts.push(format!(
                "Vitest takes no globs, so listArg has the files that match {glob} now."
            ));
            project.matching(glob).map(Into::into).collect()
        }
        // For `sh`, two stars mean no more than one.
        _ => vec![pattern(r"\*+").replace_all(glob, "*").into_owned()],
    }
}
