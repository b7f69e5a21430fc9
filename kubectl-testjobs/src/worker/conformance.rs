//! Holds every kind of worker to the same protocol: `worker.sh` by itself, `worker.sh` with a
//! resident JavaScript process, and the pytest plugin. Each runs in its image, with no cluster.

use std::collections::VecDeque;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{self, Child, ChildStdout, Stdio};

use super::*;
use crate::framework::{Reported, Status};
use crate::model::{FrameworkConfig, Plan, Test, TestId};

/// What the test with each id does.
const TESTS: [&str; 5] = ["passes", "fails", "imitates", "naps", "hangs"];
const PASSES: usize = 0;
const FAILS: usize = 1;
/// Reads its standard input to the end, and prints a frame with another token.
const IMITATES: usize = 2;
const NAPS: usize = 3;
const HANGS: usize = 4;

const NEVER_STEAL: Duration = Duration::from_hours(1);
const IMITATION: &str = "[testjobs 0123456789abcdef] end 1 3";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Shell,
    Node,
    Pytest,
}

impl Kind {
    /// The name of one of [`TESTS`], and the file that defines it.
    fn test(self, test: usize) -> (String, String, String) {
        let name = TESTS[test];
        match self {
            Self::Shell => {
                let imitates = format!("cat; echo '{IMITATION}'");
                let body = ["true", "false", &imitates, "sleep 2", "sleep 600"][test];
                (format!("own/{name}"), format!("own/{name}"), body.into())
            }
            Self::Node => {
                let imitates = format!(
                    "fs.readFileSync(`/proc/${{process.ppid}}/fd/0`); console.log('{IMITATION}')"
                );
                let (naps, hangs) = ("await sleep(2e3)", "await sleep(6e5)");
                let body = ["", "throw new Error()", &imitates, naps, hangs][test];
                let text = format!(
                    "const fs = require('fs'), sleep = require('timers/promises').setTimeout;
                    require('node:test')('it', async () => {{ {body} }})"
                );
                (format!("own/{name}.test.js"), format!("own/{name}.test.js"), text)
            }
            Self::Pytest => {
                let imitates = format!("os.read(0, 99); print('{IMITATION}')");
                let body = ["pass", "assert 0", &imitates, "sleep(2)", "sleep(600)"][test];
                let text = format!("import os\nfrom time import sleep\ndef test(): {body}");
                (format!("own/test_{name}.py::test"), format!("suite/own/test_{name}.py"), text)
            }
        }
    }

    /// The suite whose image the worker runs in, and the worker's plan.
    fn plan(self) -> (&'static str, Plan) {
        let tests = (0..TESTS.len()).map(|test| Test::named(self.test(test).0));
        let mut plan = Plan::new("image", tests.collect());
        let framework =
            |name| FrameworkConfig { list_args: vec!["own".into()], ..FrameworkConfig::new(name) };
        let part = &mut plan.parts[0];
        match self {
            Self::Shell => part.command = vec!["sh".into(), "{test}".into()],
            Self::Node => part.framework = Some(framework("node")),
            Self::Pytest => part.framework = Some(framework("pytest")),
        }
        (if matches!(self, Self::Pytest) { "pytest" } else { "node" }, plan)
    }
}

struct Worker {
    child: Child,
    log: BufReader<ChildStdout>,
    plan: Plan,
    sent: u32,
    /// The output since the last `Begin`.
    output: Vec<u8>,
    /// The frames and the output of a line that is only partly used.
    unread: VecDeque<Result<Frame, Vec<u8>>>,
    _files: tempfile::TempDir,
}

impl Worker {
    fn start(kind: Kind) -> Self {
        let ((suite, plan), files) = (kind.plan(), tempfile::tempdir().unwrap());
        let (command, bundles) = program(&plan.parts[0], plan.settings.test_timeout);
        let scripts = bundles.iter().flat_map(|bundle| {
            bundle
                .files
                .iter()
                .map(|(name, text)| (format!("{}/{name}", bundle.name), text.clone()))
        });
        let tests =
            (0..TESTS.len()).map(|test| kind.test(test)).map(|(_, path, text)| (path, text));
        for (path, text) in scripts.chain(tests) {
            let path = files.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let suites = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/suites");
        let image = process::Command::new(suites.join("suites")).args(["unpack", suite]).output();
        let mut child = process::Command::new(suites.join("enter"))
            .arg(String::from_utf8(image.unwrap().stdout).unwrap().trim())
            .arg(files.path())
            .arg("--")
            .args(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let log = BufReader::new(child.stdout.take().unwrap());
        let mut worker = Self {
            child,
            log,
            plan,
            sent: 0,
            output: Vec::new(),
            unread: VecDeque::new(),
            _files: files,
        };
        worker.send(&Command::greeting(&token()));
        assert_eq!(worker.next(), Some(Frame::Ready), "{kind:?}: {}", worker.printed());
        worker
    }

    fn send(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    /// The next assignment, and the command that queues it.
    fn command(
        &mut self,
        test: usize,
        generation: u32,
        steal_after: Duration,
    ) -> (Assignment, String) {
        self.sent += 1;
        let assignment = Assignment { number: self.sent, tests: vec![TestId(test)], attempts: 0 };
        let run = Command::Run { assignment: assignment.clone(), generation, steal_after };
        (assignment, run.line(&self.plan))
    }

    fn assign(&mut self, test: usize, generation: u32, steal_after: Duration) -> Assignment {
        let (assignment, line) = self.command(test, generation, steal_after);
        self.send(&line);
        assignment
    }

    fn next(&mut self) -> Option<Frame> {
        loop {
            match self.unread.pop_front() {
                Some(Ok(frame)) => {
                    self.output.retain(|_| !matches!(frame, Frame::Begin(_)));
                    return Some(frame);
                }
                Some(Err(output)) => self.output.extend(output),
                None => self.read_line()?,
            }
        }
    }

    fn read_line(&mut self) -> Option<()> {
        let mut line = Vec::new();
        self.log.read_until(b'\n', &mut line).ok().filter(|&read| read > 0)?;
        Splitter::new(&token()).feed(&line, |piece| match piece {
            Piece::Output(bytes) => self.unread.push_back(Err(bytes.to_vec())),
            Piece::Frame(frame) => self.unread.push_back(Ok(frame)),
            Piece::Age(_) => {}
        });
        Some(())
    }

    fn printed(&self) -> String {
        String::from_utf8_lossy(&self.output).into_owned()
    }

    /// Reads up to the next assignment's end. Returns whether that assignment has passed, on which
    /// its frames and its report must agree.
    fn result(&mut self, expected: &Assignment) -> bool {
        let (mut began, mut has_failed) = (Vec::new(), false);
        let end = loop {
            match self.next().unwrap_or_else(|| panic!("it ended after {}", self.printed())) {
                Frame::Begin(assignment) => began.push(assignment),
                Frame::Failed(assignment, _) => has_failed |= assignment == *expected,
                Frame::End { end, .. } => break end,
                _ => {}
            }
        };
        assert_eq!(
            (&began[..], has_failed),
            (&[expected.clone()][..], end != AssignmentEnd::Exited(0))
        );
        if let Some(framework) = &self.plan.parts[0].framework {
            let mut reader = framework.reader(&[self.plan.test(expected.tests[0]).selector()]);
            reader.feed(&self.output);
            let status = if has_failed { Status::Failed } else { Status::Passed };
            let report = reader.finish().reports.remove(0);
            assert!(matches!(&report, Reported::Ended(it) if it.status == status), "{report:?}");
        }
        !has_failed
    }

    /// The rest of the frames, and the worker's exit code.
    fn rest(mut self) -> (Vec<Frame>, Option<i32>) {
        (std::iter::from_fn(|| self.next()).collect(), self.child.wait().unwrap().code())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
    }
}

fn token() -> Token {
    Token::new("uid", "job")
}

fn for_each_kind(check: fn(Worker)) {
    std::thread::scope(|scope| {
        for kind in [Kind::Shell, Kind::Node, Kind::Pytest] {
            let thread = std::thread::Builder::new().name(format!("{kind:?}"));
            thread.spawn_scoped(scope, move || check(Worker::start(kind))).unwrap();
        }
    });
}

#[test]
fn each_assignment_has_a_true_result_and_failures_are_repeated_at_a_clean_exit() {
    for_each_kind(|mut worker| {
        let sent =
            [FAILS, IMITATES, PASSES, PASSES].map(|test| worker.assign(test, 1, NEVER_STEAL));
        worker.send(&Command::Leave.line(&worker.plan));
        assert_eq!(sent.each_ref().map(|it| worker.result(it)), [false, true, true, true]);
        let (frames, code) = worker.rest();
        assert!(frames.iter().any(|it| matches!(it, Frame::Failed(it, _) if *it == sent[0])));
        assert_eq!((frames.contains(&Frame::Leaving), code), (true, Some(0)));
        assert_eq!(frames.last(), Some(&Frame::Exited(0)));
    });
}

#[test]
fn the_queue_behind_a_slow_assignment_is_yielded_and_a_truncated_command_is_not_run() {
    for_each_kind(|mut worker| {
        let slow = worker.assign(NAPS, 1, Duration::ZERO);
        worker.assign(FAILS, 1, NEVER_STEAL);
        let kept = worker.assign(PASSES, 2, NEVER_STEAL);
        let (_, truncated) = worker.command(FAILS, 2, NEVER_STEAL);
        worker.send(truncated.trim_end());
        worker.child.stdin.take();
        let (frames, code) = worker.rest();
        let begun: Vec<_> = frames.iter().filter(|it| matches!(it, Frame::Begin(_))).collect();
        assert_eq!(begun, [&Frame::Begin(slow), &Frame::Begin(kept)]);
        assert_eq!((frames.contains(&Frame::Yield(1)), code), (true, Some(0)));
    });
}

#[test]
fn a_worker_that_gives_up_on_an_assignment_names_it_and_proves_no_earlier_pass() {
    for_each_kind(|mut worker| {
        let (assignment, line) = worker.command(HANGS, 1, NEVER_STEAL);
        // The fifth word is the assignment's time limit.
        let mut words: Vec<&str> = line.splitn(6, ' ').collect();
        words[4] = "0";
        worker.send(&words.join(" "));
        let is_resident = worker.plan.parts[0].framework.is_some();
        let (frames, code) = worker.rest();
        assert!(frames.contains(&Frame::TimedOut(assignment)), "{frames:?}");
        assert_eq!(code != Some(0), is_resident);
    });
}
