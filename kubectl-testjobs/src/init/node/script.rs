//! Follows a package script through other scripts and wrappers, to the programs that it runs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::MANIFEST;
use super::shell::{Word, commands, is_in};
use crate::init::project::{Project, capture, fields, glob_pattern, pattern};
use crate::init::suite::Framework;

/// Bounds on one script with all that it calls. Real scripts have tens of commands.
const MOST_COMMANDS: usize = 1000;
const MOST_BYTES: usize = 64 << 10;
const DEEPEST_CALL: usize = 32;

/// Programs that judge or print, and make nothing that tests need.
const CHECKERS: &str = "eslint standard semistandard ts-standard snazzy xo prettier biome oxlint oxfmt \
    jshint jslint jscs tslint stylelint markdownlint markdownlint-cli2 cspell dprint knip publint attw \
    tsd tstyche dtslint flow size-limit bundlesize depcheck codecov coveralls c8 nyc echo date exit true";

/// Test runners that testjobs has no framework for, and programs that run tests in other folders.
const OTHER_RUNNERS: &str = "ava tap tape uvu jasmine karma qunit lab cypress wdio web-test-runner \
    wtr bun deno ng turbo lerna nx";

/// The variables that a script sets for a command.
pub type Env = BTreeMap<String, Word>;

/// One thing that a script does.
pub enum Step {
    Start(Start),
    Prepare(Preparation),
    /// A linter or the like, as it is written.
    Check(String),
    /// A check of the coverage that an earlier start has measured. `words` are the tool and its flags.
    Floor {
        words: Vec<Word>,
        text: String,
    },
    /// Tests that testjobs cannot run from here, as they are written.
    OtherTests(String),
}

/// A step that may make something that the tests need.
#[derive(Clone)]
pub enum Preparation {
    Script(String),
    Shell(String),
}

/// A command that starts a framework.
pub struct Start {
    pub framework: Framework,
    /// The words that start the framework, or none if its default command does.
    pub program: Vec<String>,
    pub arguments: Vec<Word>,
    pub env: Env,
    /// The words of c8 or nyc that come before the framework.
    pub wrapper: Vec<Word>,
    text: String,
}

impl Step {
    pub fn start(&self) -> Option<&Start> {
        if let Self::Start(start) = self { Some(start) } else { None }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Start(Start { text, .. })
            | Self::Prepare(Preparation::Script(text) | Preparation::Shell(text))
            | Self::Check(text)
            | Self::Floor { text, .. }
            | Self::OtherTests(text) => text,
        }
    }
}

/// What the commands around a command have added to it.
#[derive(Clone, Default)]
struct Wrapping {
    env: Env,
    wrapper: Vec<Word>,
    /// The scripts that are being followed, outermost first.
    callers: Vec<String>,
}

struct Walk<'a> {
    project: &'a Project,
    package: &'a Value,
    commands: usize,
    bytes: usize,
}

/// All that a script does, in order, with its `pre` and `post` scripts.
pub fn steps(project: &Project, package: &Value, name: &str) -> Result<Vec<Step>> {
    let mut walk = Walk { project, package, commands: 0, bytes: 0 };
    Ok(with_floors_in_wrappers(walk.script(name, &[], &Wrapping::default())?))
}

/// Moves each floor into the wrapper that has measured for it, since a suite keeps only the start.
fn with_floors_in_wrappers(all: Vec<Step>) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for step in all {
        let start = steps
            .iter_mut()
            .rev()
            .find_map(|it| if let Step::Start(it) = it { Some(it) } else { None });
        match (step, start) {
            (Step::Floor { words, .. }, Some(Start { wrapper, .. }))
                if wrapper.first().is_some_and(|tool| tool.text == words[0].text) =>
            {
                wrapper.extend_from_slice(&words[1..]);
            }
            (step, _) => steps.push(step),
        }
    }
    steps
}

/// The floor that c8 or nyc checks when it has these arguments and wraps no command.
fn floor(tool: &str, arguments: &[Word], text: &str) -> Option<Step> {
    let is_check = |it: &Word| is_in("check-coverage --check-coverage", &it.text);
    let flags = arguments.iter().filter(|it| !is_check(it) && it.text != "report").cloned();
    let words = [tool, "--check-coverage"].map(Word::literal).into_iter().chain(flags).collect();
    arguments.iter().any(is_check).then(|| Step::Floor { words, text: text.into() })
}

/// A program's name without its folder and extension.
fn program_name(word: &Word) -> &str {
    let name = word.text.rsplit('/').next().unwrap_or_default();
    let is_installed = word.text.contains("node_modules/");
    if is_installed { name.split('.').next().unwrap_or(name) } else { &word.text }
}

fn without_flags(words: &[Word]) -> &[Word] {
    &words[words.iter().take_while(|it| it.text.starts_with('-')).count()..]
}

fn assignment(word: &Word) -> Option<(String, Word)> {
    let (name, value) = word.text.split_once('=')?;
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then(|| (name.to_owned(), Word { text: value.into(), ..word.clone() }))
}

impl Walk<'_> {
    fn has_script(&self, name: &str) -> bool {
        self.package["scripts"][name].is_string()
    }

    fn script(&mut self, name: &str, arguments: &[Word], outer: &Wrapping) -> Result<Vec<Step>> {
        ensure!(
            !outer.callers.iter().any(|it| it == name),
            "{MANIFEST}: the script {name:?} calls itself"
        );
        ensure!(
            outer.callers.len() < DEEPEST_CALL,
            "{MANIFEST}: scripts call one another deeper than the limit of {DEEPEST_CALL}"
        );
        let mut steps = Vec::new();
        for (name, arguments) in [
            (format!("pre{name}"), &[][..]),
            (name.into(), arguments),
            (format!("post{name}"), &[]),
        ] {
            let Some(text) = self.package["scripts"][&name].as_str() else { continue };
            self.bytes += text.len();
            ensure!(
                self.bytes <= MOST_BYTES,
                "{MANIFEST}: the scripts are over the limit of {} KiB",
                MOST_BYTES >> 10
            );
            let mut commands = commands(text).with_context(|| {
                format!("{MANIFEST}: the script {name:?} has a quote that is not closed")
            })?;
            if let Some(last) = commands.last_mut() {
                last.words.extend_from_slice(arguments);
            }
            let mut wrapping = outer.clone();
            wrapping.callers.push(name);
            for (at, command) in commands.iter().enumerate() {
                match command.words[0].text.trim_start_matches('(') {
                    "export" => wrapping.env.extend(command.words.iter().filter_map(assignment)),
                    // What follows depends on a state of the shell that is not tracked here.
                    "cd" | "if" | "for" | "while" | "case" => {
                        let rest: Vec<&str> =
                            commands[at..].iter().map(|it| it.text.as_str()).collect();
                        steps.push(Step::OtherTests(rest.join(" && ")));
                        break;
                    }
                    _ => steps.extend(self.command(
                        &command.words,
                        &command.text,
                        wrapping.clone(),
                    )?),
                }
            }
        }
        Ok(steps)
    }

    /// The steps of a script that another script calls. It stays whole unless it must be divided.
    fn call(
        &mut self,
        name: &str,
        arguments: &[Word],
        text: &str,
        wrapping: &Wrapping,
    ) -> Result<Vec<Step>> {
        let steps = self.script(name, arguments, wrapping)?;
        let has_tests = steps.iter().any(|it| matches!(it, Step::Start(_) | Step::OtherTests(_)));
        let is_check =
            pattern("lint|format|prettier|type-?check|^(?:test|check)[:-]types?").is_match(name);
        Ok(
            if pattern("^(?:build|compile)").is_match(name)
                && !steps.iter().any(|it| it.start().is_some())
                || !has_tests && !is_check && steps.iter().any(|it| matches!(it, Step::Prepare(_)))
            {
                let is_plain = arguments.is_empty() && wrapping.env.is_empty();
                vec![Step::Prepare(if is_plain {
                    Preparation::Script(name.into())
                } else {
                    Preparation::Shell(text.into())
                })]
            } else if has_tests || steps.iter().any(|it| matches!(it, Step::Floor { .. })) {
                steps
            } else {
                vec![Step::Check(name.into())]
            },
        )
    }

    fn command(
        &mut self,
        mut words: &[Word],
        text: &str,
        mut wrapping: Wrapping,
    ) -> Result<Vec<Step>> {
        // Each turn of the loop takes one wrapper off.
        while let [first, rest @ ..] = words {
            self.commands += 1;
            ensure!(
                self.commands <= MOST_COMMANDS,
                "{MANIFEST}: the scripts are over the limit of {MOST_COMMANDS} commands"
            );
            if let Some((name, value)) = assignment(first) {
                wrapping.env.insert(name, value);
                words = rest;
                continue;
            }
            words = match program_name(first) {
                "cross-env" | "env" | "npx" | "exec" | "time" => without_flags(rest),
                tool @ ("c8" | "nyc" | "istanbul") => {
                    let Some(at) = rest.iter().position(is_wrapped) else {
                        let Some(step) = floor(tool, rest, text) else { break };
                        return Ok(vec![step]);
                    };
                    wrapping.wrapper = [&[Word::literal(tool)], &rest[..at]].concat();
                    &rest[at..]
                }
                "npm" | "pnpm" | "yarn" => {
                    let spans = "-r --recursive --filter -F --workspaces -ws --workspace workspace workspaces --prefix -C --cwd";
                    let mut own = rest.iter().take_while(|it| it.text != "--");
                    if own.any(|it| is_in(spans, it.text.split('=').next().unwrap_or_default())) {
                        return Ok(vec![if text.contains("test") {
                            Step::OtherTests(text.into())
                        } else {
                            Step::Prepare(Preparation::Shell(text.into()))
                        }]);
                    }
                    let mut called = without_flags(rest);
                    if called.first().is_some_and(|it| is_in("run run-script", &it.text)) {
                        called = without_flags(&called[1..]);
                    }
                    match called {
                        [name, arguments @ ..] if self.has_script(&name.text) => {
                            // npm keeps the flags before `--` for itself.
                            let own = arguments.iter().position(|it| it.text == "--");
                            let own = own.map_or(
                                if first.text == "npm" { arguments.len() } else { 0 },
                                |at| at + 1,
                            );
                            return self.call(&name.text, &arguments[own..], text, &wrapping);
                        }
                        [name, program @ ..] if name.text == "exec" => without_flags(program),
                        [name, ..]
                            if first.text != "npm" && !is_in("install add dlx", &name.text) =>
                        {
                            called
                        }
                        _ => break,
                    }
                }
                "node" if rest.len() > 1 && rest[0].text == "--run" => {
                    return self.call(
                        &rest[1].text,
                        rest.get(3..).unwrap_or_default(),
                        text,
                        &wrapping,
                    );
                }
                "run-s" | "run-p" | "npm-run-all" | "npm-run-all2" | "concurrently" => {
                    return self.several(rest, &wrapping);
                }
                _ => break,
            };
        }
        Ok(vec![self.classify(words, text, wrapping)])
    }

    /// The steps of the scripts that a task runner is given, by name or by pattern.
    fn several(&mut self, tasks: &[Word], wrapping: &Wrapping) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for task in tasks.iter().filter(|it| !it.text.starts_with('-')) {
            let task = pattern("^(?:npm|pnpm|yarn)(?::| run | )").replace(&task.text, "");
            // In these patterns a colon plays the part of a slash.
            let glob = glob_pattern(&task.replace(':', "/")).replace("[^/]*[^/]*", ".*");
            let Ok(glob) = regex::Regex::new(&format!("^{glob}$")) else { continue };
            let names = fields(&self.package["scripts"]).map(|(name, _)| name);
            let names: Vec<&str> =
                names.filter(|it| glob.is_match(&it.replace(':', "/"))).collect();
            if names.is_empty() {
                steps.push(Step::Check(task.into_owned()));
            }
            for name in names {
                steps.extend(self.call(name, &[], &format!("npm run {name}"), wrapping)?);
            }
        }
        Ok(steps)
    }

    fn classify(&self, words: &[Word], text: &str, wrapping: Wrapping) -> Step {
        if let Some((framework, program, arguments)) = self.framework_in(words) {
            let (Wrapping { env, wrapper, .. }, arguments) = (wrapping, arguments.to_vec());
            return Step::Start(Start {
                framework,
                program,
                arguments,
                env,
                wrapper,
                text: text.into(),
            });
        }
        let name = words.first().map(program_name).unwrap_or_default();
        let has = |list| words.iter().any(|it| is_in(list, &it.text));
        let runs_test_file = name == "node"
            && words.iter().any(|it| pattern(r"^(?:\./)?tests?(?:$|\.|/index)").is_match(&it.text));
        if is_in(OTHER_RUNNERS, name) && !has("build") || runs_test_file {
            Step::OtherTests(text.into())
        } else if is_in(CHECKERS, name) && !text.contains('>') || has("--noEmit lint bench audit") {
            Step::Check(text.into())
        } else if name == "playwright" {
            // The image has the browsers, and their installation needs root.
            Step::Check(text.into())
        } else {
            Step::Prepare(Preparation::Shell(text.into()))
        }
    }

    /// The framework that a command starts, the words that start it, and its arguments.
    fn framework_in<'w>(&self, words: &'w [Word]) -> Option<(Framework, Vec<String>, &'w [Word])> {
        let up_to = |end: usize| words[..end].iter().map(|it| it.text.clone()).collect::<Vec<_>>();
        let (first, rest) = words.split_first()?;
        let second = rest.first().map(|it| it.text.as_str());
        Some(match (program_name(first), second) {
            ("jest", _) => (Framework::Jest, Vec::new(), rest),
            ("mocha" | "_mocha", _) => (Framework::Mocha, Vec::new(), rest),
            ("ts-mocha", _) => (Framework::Mocha, up_to(1), rest),
            ("vitest", Some("bench" | "typecheck")) => return None,
            ("vitest", Some("run" | "watch" | "dev")) => {
                (Framework::Vitest, Vec::new(), &rest[1..])
            }
            ("vitest", _) => (Framework::Vitest, Vec::new(), rest),
            ("playwright", Some("test")) => (Framework::Playwright, Vec::new(), &rest[1..]),
            ("react-scripts" | "craco" | "react-app-rewired" | "tsdx" | "dts", Some("test")) => {
                (Framework::Jest, up_to(2), &rest[1..])
            }
            ("node", _) if rest.iter().any(|it| it.text == "--test") => {
                (Framework::Node, Vec::new(), rest)
            }
            ("tsx", _) if rest.iter().any(|it| it.text == "--test") => {
                (Framework::Node, ["node", "--import", "tsx"].map(Into::into).into(), rest)
            }
            // These programs pass their last arguments on, so they can stay in the command.
            ("node" | "dotenv" | "dotenvx" | "env-cmd" | "xvfb-run", _) => {
                let is_program = |it: &Word| is_wrapped(it) && program_name(it) != "node";
                let Some(at) = rest.iter().position(is_program) else {
                    let file = words.last().filter(|_| first.text == "node")?;
                    let code = self.project.text(&file.text).ok()??;
                    capture(r#"(["']node:test["'])"#, &code)?;
                    // A file that calls `run` starts the tests of other files, in its own way.
                    return (!pattern(r"\brun\(").is_match(&code))
                        .then(|| (Framework::Node, Vec::new(), rest));
                };
                let (framework, _, arguments) = self.framework_in(&rest[at..])?;
                (framework, up_to(words.len() - arguments.len()), arguments)
            }
            _ => return None,
        })
    }
}

/// Whether a word among a wrapper's arguments starts the wrapped command. Each wrapper has many
/// flags with values, so the programs are the shorter list.
fn is_wrapped(word: &Word) -> bool {
    let name = program_name(word);
    is_in(
        "jest vitest mocha _mocha ts-mocha playwright node tsx borp npm pnpm yarn npx cross-env",
        name,
    ) || is_in(OTHER_RUNNERS, name)
}
