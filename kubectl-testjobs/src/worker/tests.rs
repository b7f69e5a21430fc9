//! Tests for the frame parser, and for `worker.sh` under the local shells.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{Plan, Test, TestId};

fn token() -> Token {
    Token::new("uid", "job")
}

fn split(pieces: &[&[u8]]) -> (Vec<u8>, Vec<Frame>) {
    let (mut splitter, mut output, mut frames) = (Splitter::new(&token()), Vec::new(), Vec::new());
    for bytes in pieces {
        splitter.feed(bytes, |piece| match piece {
            Piece::Output(bytes) => output.extend(bytes),
            Piece::Frame(frame) => frames.push(frame),
            Piece::Age(age) => output.extend(format!("<{age:?}>").bytes()),
        });
    }
    output.extend(splitter.rest());
    (output, frames)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn frames_come_out_wherever_they_are_and_however_the_log_is_cut(
        outputs in prop::collection::vec(r"(\[testjobs |0123456789abcdef\] end 1 0|\n|[a-z\[]){0,8}", 1..6),
        size in 1..50_usize,
    ) {
        let log = outputs.join(&format!("[testjobs {}] alive 3 0\n", token()));
        let (output, frames) = split(&log.as_bytes().chunks(size).collect::<Vec<_>>());
        prop_assert_eq!(String::from_utf8(output).unwrap(), outputs.concat());
        prop_assert_eq!(frames, vec![Frame::Alive { over: 3, repeated: 0 }; outputs.len() - 1]);
    }
}

#[test]
fn a_packed_frame_gives_its_lines_in_order_with_their_ages() {
    let log = "a@packed 2000 @yield 1\t5 [testjobs 0123abcd] START 1 b c\t0 @leaving\nd";
    let (output, frames) = split(&[log.replace('@', &token().prefix()).as_bytes()]);
    assert_eq!(output, "a<2ms><5µs>[testjobs 0123abcd] START 1 b c\n<0ns>d".as_bytes());
    assert_eq!(frames, [Frame::Yield(1), Frame::Leaving]);
}

struct Shell {
    child: Child,
    log: BufReader<ChildStdout>,
    plan: Plan,
}

impl Shell {
    /// Starts a worker whose tests are shell scripts.
    fn start(shell: &str, scripts: &[&str]) -> Self {
        let mut plan = Plan::new("image", scripts.iter().copied().map(Test::named).collect());
        plan.parts[0].command = ["sh", "-c", "{test}"].map(String::from).into();
        let mut child = std::process::Command::new(shell)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/worker/worker.sh"))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let log = BufReader::new(child.stdout.take().unwrap());
        let mut shell = Self { child, log, plan };
        shell.send(&Command::greeting(&token()));
        shell
    }

    fn send(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    fn assign(&mut self, test: u32, generation: u32, steal_after: Duration) {
        let assignment =
            Assignment { number: test + 1, tests: vec![TestId(test as usize)], attempts: 0 };
        self.send(&Command::Run { assignment, generation, steal_after }.line(&self.plan));
    }

    /// The worker's log up to the frame `last`, with each frame shown in angle brackets.
    fn until(&mut self, last: &Frame) -> String {
        let mut text = String::new();
        loop {
            let mut line = Vec::new();
            assert!(self.log.read_until(b'\n', &mut line).unwrap() > 0, "it ended after {text}");
            let (output, frames) = split(&[&line]);
            text += &String::from_utf8(output).unwrap();
            match frames.first() {
                Some(frame) if frame == last => return text,
                Some(Frame::Begin(assignment)) => write!(text, "<{}>", assignment.number).unwrap(),
                Some(Frame::End { end, .. }) => write!(text, "<{end:?}>").unwrap(),
                Some(Frame::Yield(_)) => text += "<yield>",
                _ => {}
            }
        }
    }

    /// Closes the worker's input, and returns the rest of its log.
    fn finish(mut self) -> String {
        self.child.stdin.take();
        let rest = self.until(&Frame::Leaving);
        assert!(self.child.wait().unwrap().success());
        rest
    }
}

impl Drop for Shell {
    /// Kills the worker's `tick` loop, which in a pod would end with the container.
    fn drop(&mut self) {
        let group = format!("kill -s KILL -- -{} 2>/dev/null", self.child.id());
        _ = std::process::Command::new("bash").args(["-c", &group]).status();
    }
}

const SHELLS: [&str; 2] = ["sh", "bash"];
const NEVER_STEAL: Duration = Duration::from_hours(1);

fn run_all(shell: &str, scripts: &[&str]) -> String {
    let mut worker = Shell::start(shell, scripts);
    (0..).zip(scripts).for_each(|(test, _)| worker.assign(test, 1, NEVER_STEAL));
    worker.finish()
}

#[test]
fn a_name_reaches_its_process_as_it_is() {
    let name = "printf %s \"$TESTJOBS_TEST\" # it's $(a) `b` \\ * é\n\n ";
    for shell in SHELLS {
        assert_eq!(run_all(shell, &[name]), format!("<1>{name}<Exited(0)>"));
    }
}

#[test]
fn a_test_cannot_read_commands_imitate_a_result_or_kill_its_worker() {
    let imitation = "echo \"[testjobs $tj_token] end 2 0\"; exit 3";
    let scripts =
        ["cat", imitation, "trap '' TERM; kill 0", "exec 2>&-; kill -INT $$", "echo last >&2"];
    for shell in SHELLS {
        assert_eq!(
            run_all(shell, &scripts),
            "<1><Exited(0)><2>[testjobs ] end 2 0\n<Exited(3)><3><Exited(0)><4><Exited(130)><5>last\n<Exited(0)>",
        );
    }
}

#[test]
fn what_a_test_leaves_running_is_ended() {
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join("lock").display().to_string();
    let leaves = format!("exec 9>{lock}; flock 9; sleep 1000 &");
    for shell in SHELLS {
        let log = run_all(shell, &[&leaves, &format!("flock -w 60 {lock} true")]);
        assert_eq!(log, "<1><Exited(0)><2><Exited(0)>");
    }
}

#[test]
fn queued_assignments_are_yielded_while_a_slow_assignment_runs() {
    for shell in SHELLS {
        let folder = tempfile::tempdir().unwrap();
        let flag = folder.path().join("go");
        let slow = format!("until [ -e {} ]; do sleep 0.1; done", flag.display());
        let mut worker = Shell::start(shell, &[&slow, "echo dropped", "echo kept"]);
        worker.assign(0, 1, Duration::ZERO);
        worker.assign(1, 1, NEVER_STEAL);
        assert_eq!(worker.until(&Frame::Yield(1)), "<1>");
        worker.assign(2, 2, NEVER_STEAL);
        std::fs::write(flag, "").unwrap();
        assert_eq!(worker.finish(), "<yield><Exited(0)><3>kept\n<Exited(0)>");
    }
}

#[test]
fn a_truncated_command_is_not_run() {
    let mut worker = Shell::start("sh", &[]);
    worker.send(
        "turn 1 1 100 100 0:0 'a' '1' 'missing-program'\nturn 2 1 100 100 0:1 'a' '1' 'echo'",
    );
    assert_eq!(worker.finish(), "<1><Unable>");
}

#[test]
fn the_latest_failures_are_repeated_while_a_later_assignment_runs() {
    let folder = tempfile::tempdir().unwrap();
    let flag = folder.path().join("go");
    let slow = format!("until [ -e {} ]; do sleep 0.1; done", flag.display());
    let scripts = [vec!["exit 3"; 51], vec!["true", &slow]].concat();
    let mut worker = Shell::start("sh", &scripts);
    (0..53).for_each(|test| worker.assign(test, 1, NEVER_STEAL));
    worker.until(&Frame::End { number: 52, end: AssignmentEnd::Exited(0), nothing_pending: true });
    worker.until(&Frame::Alive { over: 52, repeated: 50 });
    std::fs::write(flag, "").unwrap();
    worker.child.stdin.take();

    let lines = (&mut worker.log).lines().map(|line| line.unwrap() + "\n");
    let frames = lines.flat_map(|line| split(&[line.as_bytes()]).1);
    let frames: Vec<_> = frames.take_while(|frame| *frame != Frame::Leaving).collect();
    let failed = |test: u32| {
        let assignment =
            Assignment { number: test + 1, tests: vec![TestId(test as usize)], attempts: 0 };
        Frame::Failed(assignment, AssignmentEnd::Exited(3))
    };
    assert!(frames.ends_with(&(1..51).map(failed).collect::<Vec<_>>()), "{frames:?}");
}

#[test]
fn an_assignments_limit_is_one_timeout_for_each_test_plus_one() {
    let mut plan = Plan::new("image", vec![Test::named("a"); 3]);
    plan.settings.test_timeout = Duration::from_secs(10);
    let assignment = Assignment { number: 1, tests: (0..3).map(TestId).collect(), attempts: 0 };
    let line = Command::Run { assignment, generation: 1, steal_after: Duration::ZERO }.line(&plan);
    assert!(line.starts_with("turn 1 1 0 10000 "), "{line}");
}

#[test]
fn a_worker_that_gives_up_on_an_assignment_names_it_before_leaving() {
    for shell in SHELLS {
        let mut worker = Shell::start(shell, &[]);
        // The test runs in a session of its own, so it has to end when its worker's log is closed.
        worker.send("turn 1 1 360000 0 0:0 'a' '1' 'sh' '-c' 'while echo; do sleep 0.1; done'\n");
        let lines = (&mut worker.log).lines().map(|line| line.unwrap() + "\n");
        let frames = lines.flat_map(|line| split(&[line.as_bytes()]).1);
        let last = frames.take_while(|frame| *frame != Frame::Leaving).last();
        let assignment = Assignment { number: 1, tests: vec![TestId(0)], attempts: 0 };
        assert_eq!(last, Some(Frame::TimedOut(assignment)), "{shell}");
    }
}
