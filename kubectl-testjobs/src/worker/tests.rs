//! The frames, and `worker.sh` under the shells of this machine.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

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
        });
    }
    output.extend(splitter.rest());
    (output, frames)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn frames_come_out_wherever_they_are_and_however_the_log_is_cut(
        outputs in prop::collection::vec(r"(\[testjobs-worker |0123456789abcdef\] end 1 0|\n|[a-z\[]){0,8}", 1..6),
        size in 1..50_usize,
    ) {
        let log = outputs.join(&format!("[testjobs-worker {}] alive 3\n", token()));
        let (output, frames) = split(&log.as_bytes().chunks(size).collect::<Vec<_>>());
        prop_assert_eq!(String::from_utf8(output).unwrap(), outputs.concat());
        prop_assert_eq!(frames, vec![Frame::Alive(3); outputs.len() - 1]);
    }
}

struct Shell {
    child: Child,
    log: BufReader<ChildStdout>,
    plan: Plan,
}

impl Shell {
    /// A worker whose tests are scripts.
    fn start(shell: &str, scripts: &[&str]) -> Self {
        let mut plan = Plan::new("image", scripts.iter().copied().map(Test::named).collect());
        plan.parts[0].command = ["sh", "-c", "{test}"].map(String::from).into();
        let mut child = Command::new(shell)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/worker/worker.sh"))
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let log = BufReader::new(child.stdout.take().unwrap());
        let mut shell = Self { child, log, plan };
        shell.send(&Order::greeting(&token()));
        shell
    }

    fn send(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    fn order(&mut self, test: u32, hand: u32, patience: Duration) {
        let turn = Turn { number: test + 1, tests: vec![TestId(test as usize)], attempts: 0 };
        self.send(&Order::Run { turn, hand, patience }.line(&self.plan));
    }

    /// What it writes up to this frame, with each frame in angle brackets.
    fn until(&mut self, last: &Frame) -> String {
        let mut text = String::new();
        loop {
            let mut line = Vec::new();
            assert!(self.log.read_until(b'\n', &mut line).unwrap() > 0, "it ended after {text}");
            let (output, frames) = split(&[&line]);
            text += &String::from_utf8(output).unwrap();
            match frames.first() {
                Some(frame) if frame == last => return text,
                Some(Frame::Begin(turn)) => write!(text, "<{}>", turn.number).unwrap(),
                Some(Frame::End(_, end)) => write!(text, "<{end:?}>").unwrap(),
                Some(Frame::Yield(_)) => text += "<yield>",
                _ => {}
            }
        }
    }

    /// Closes its input, and returns the rest of its log.
    fn finish(mut self) -> String {
        self.child.stdin.take();
        let rest = self.until(&Frame::Leaving);
        assert!(self.child.wait().unwrap().success());
        rest
    }
}

impl Drop for Shell {
    /// No container's end takes its clock away here.
    fn drop(&mut self) {
        let group = format!("kill -s KILL -- -{} 2>/dev/null", self.child.id());
        _ = Command::new("bash").args(["-c", &group]).status();
    }
}

const SHELLS: [&str; 2] = ["sh", "bash"];
const PATIENT: Duration = Duration::from_hours(1);

fn run_all(shell: &str, scripts: &[&str]) -> String {
    let mut worker = Shell::start(shell, scripts);
    (0..).zip(scripts).for_each(|(test, _)| worker.order(test, 1, PATIENT));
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
fn a_test_cannot_eat_orders_imitate_a_result_or_take_its_worker_down() {
    let imitation = "echo \"[testjobs-worker $tj_token] end 2 0\"; exit 3";
    let scripts =
        ["cat", imitation, "trap '' TERM; kill 0", "exec 2>&-; kill -INT $$", "echo last >&2"];
    for shell in SHELLS {
        assert_eq!(
            run_all(shell, &scripts),
            "<1><Exited(0)><2>[testjobs-worker ] end 2 0\n<Exited(3)><3><Exited(0)><4><Exited(130)><5>last\n<Exited(0)>",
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
fn the_turns_behind_a_slow_one_are_given_back_while_it_runs() {
    for shell in SHELLS {
        let folder = tempfile::tempdir().unwrap();
        let flag = folder.path().join("go");
        let slow = format!("until [ -e {} ]; do sleep 0.1; done", flag.display());
        let mut worker = Shell::start(shell, &[&slow, "echo dropped", "echo kept"]);
        worker.order(0, 1, Duration::ZERO);
        worker.order(1, 1, PATIENT);
        assert_eq!(worker.until(&Frame::Yield(1)), "<1>");
        worker.order(2, 2, PATIENT);
        std::fs::write(flag, "").unwrap();
        assert_eq!(worker.finish(), "<yield><Exited(0)><3>kept\n<Exited(0)>");
    }
}

#[test]
fn an_order_that_was_cut_short_is_not_carried_out() {
    let mut worker = Shell::start("sh", &[]);
    worker.send(
        "turn 1 1 100 100 0:0 'a' '1' 'missing-program'\nturn 2 1 100 100 0:1 'a' '1' 'echo'",
    );
    assert_eq!(worker.finish(), "<1><Unable>");
}
