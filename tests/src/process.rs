//! Child processes that always end, and whose output is shown when an assertion on them fails.

use std::fmt;
use std::fs;
use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{RunReport, WAIT_DEADLINE, eventually_within, until};

/// Ways to run any [`Command`].
pub trait CommandExt {
    /// Starts the command, with `input` on stdin.
    fn start_with(&mut self, input: impl AsRef<[u8]>) -> Background;

    /// Starts the command.
    fn start(&mut self) -> Background {
        self.start_with("")
    }

    /// Runs the command to its end.
    #[track_caller]
    fn run(&mut self) -> Output {
        self.start().wait()
    }
}

impl CommandExt for Command {
    fn start_with(&mut self, input: impl AsRef<[u8]>) -> Background {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        stdin.rewind().unwrap();
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let words: Vec<_> = [self.get_program()].into_iter().chain(self.get_args()).collect();
        let line: String = words.join(" ".as_ref()).to_string_lossy().lines().take(1).collect();
        self.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = self.spawn().unwrap_or_else(|error| panic!("cannot start `{line}`: {error}"));
        Background { line, child, stdout, stderr, reported: false }
    }
}

/// A signal for a [`Background`] process.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Int,
    Term,
    Kill,
    Stop,
    Cont,
}

/// A running process, which is killed when this value is dropped.
pub struct Background {
    line: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    reported: bool,
}

impl Background {
    /// kubectl replaces itself with a plugin, so this is the plugin's process id too.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        let name = format!("{signal:?}").to_uppercase();
        let status = Command::new("kill")
            .args(["-s", &name, &self.pid().to_string()])
            .stdin(Stdio::null())
            .status();
        assert!(status.unwrap().success(), "cannot signal `{}`", self.line);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What the process has printed on stdout so far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    /// What the process has printed on stderr so far.
    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    /// The whole lines of `-o ndjson` so far that have this `type`.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        events(&self.stdout(), kind)
    }

    /// Waits until `holds` is true, and fails at once if the process ends first.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        until(what, || {
            let running = self.is_running();
            let held = holds(self);
            assert!(held || running, "`{}` ended before {what}", self.line);
            held
        });
    }

    #[track_caller]
    pub fn wait(self) -> Output {
        self.wait_within(WAIT_DEADLINE)
    }

    #[track_caller]
    pub fn wait_within(mut self, limit: Duration) -> Output {
        let what = format!("the end of `{}`", self.line);
        let status = eventually_within(limit, &what, || self.child.try_wait().unwrap());
        self.reported = true;
        self.output(status.code())
    }

    fn output(&self, code: Option<i32>) -> Output {
        Output { line: self.line.clone(), code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let status = self.child.wait();
        if std::thread::panicking() && !self.reported {
            // An output that is dropped in a failing test prints itself.
            drop(self.output(status.ok().and_then(|status| status.code())));
        }
    }
}

/// A finished process's exit code and output. They are printed if the test fails while it holds
/// this value.
pub struct Output {
    line: String,
    /// `None` if a signal killed the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[allow(
    clippy::return_self_not_must_use,
    reason = "assertions chain, and the last of a chain is not used"
)]
impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "exit code");
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}");
        self
    }

    /// Asserts that stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}");
        self
    }

    /// Stdout, without the white space around it.
    pub fn text(&self) -> String {
        self.stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("stdout is JSON")
    }

    /// The run that `-o json` printed.
    #[track_caller]
    pub fn report(&self) -> RunReport {
        RunReport::parse(&self.stdout)
    }

    /// The lines of `-o ndjson` that have this `type`.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        events(&self.stdout, kind)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, code, stdout, stderr } = self;
        write!(
            f,
            "$ {line}\n--- exit code {code:?}, stdout:\n{}\n--- stderr:\n{}",
            tail(stdout),
            tail(stderr)
        )
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{self}");
        }
    }
}

fn tail(text: &str) -> &str {
    &text[text.floor_char_boundary(text.len().saturating_sub(8000))..]
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

fn events(stdout: &str, kind: &str) -> Vec<Value> {
    stdout
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| {
            serde_json::from_str::<Value>(line)
                .unwrap_or_else(|error| panic!("{error} in {line:?}"))
        })
        .filter(|event| event["type"] == kind)
        .collect()
}
