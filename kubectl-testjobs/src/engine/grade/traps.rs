//! One table of traps for every framework, alone and in a batch. Each suite in `tests/suites` names
//! its traps in `traps.json`. What the real framework did with them is in `recorded/`, and goes
//! through the real parser and grader here. `make record-traps` records it anew.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::*;
use crate::journal::Entry;
use crate::model::Verdict::{Error, Failed, Passed, Skipped, Timeout};
use crate::model::{Cause, FrameworkConfig, Placement, Reason, Test, Verdict};

/// Long enough for any framework to run a batch on a crowded machine.
const TIMEOUT: Duration = Duration::from_mins(1);

/// How many traps of one framework are recorded at once.
const LANES: usize = 5;

/// Each trap, and the verdicts that are true of it.
const TRAPS: [(&str, &[Verdict]); 14] = [
    ("pass", &[Passed]),
    ("fail", &[Failed]),
    ("skip", &[Skipped]),
    ("early exit 0", &[Failed, Error]),
    ("crash", &[Failed]),
    ("hang", &[Timeout]),
    ("failing hook before", &[Failed]),
    ("failing hook after", &[Failed]),
    ("does not load", &[Failed, Error]),
    (FOCUS, &[Failed]),
    ("matches nothing", &[Failed, Error]),
    ("twin names", &[Failed]),
    ("odd characters", &[Passed]),
    ("late error", &[Failed]),
];

/// It hides a failing test, which may instead show as a skip.
const FOCUS: &str = "focus mark";

/// A `traps.json`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Suite {
    /// The base command of each.
    frameworks: BTreeMap<String, Vec<String>>,
    binary: Option<String>,
    /// A test that passes. A batch is this, the trap, and the test of the trap `pass`.
    neighbour: String,
    /// The test of each trap, or null where the framework has no such thing.
    traps: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Recording {
    tests: Vec<String>,
    /// None if it timed out.
    exit: Option<i32>,
    log: String,
}

struct Player<'a> {
    config: FrameworkConfig,
    base: &'a [String],
    recordings: Mutex<Vec<Recording>>,
    /// The unpacked image, when recording.
    image: Option<String>,
}

fn suites() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/suites")
}

impl Player<'_> {
    fn record(&self, image: &str, tests: &[&str]) -> Recording {
        let files = tempfile::tempdir().unwrap();
        if let Some(bundle) = self.config.bundle(&[], TIMEOUT) {
            let folder = files.path().join(bundle.name);
            fs::create_dir(&folder).unwrap();
            for (name, text) in bundle.files {
                fs::write(folder.join(name), text).unwrap();
            }
        }
        let group = self.config.binaries.first().map(String::as_str);
        let began = Instant::now();
        let output = Command::new("timeout")
            .args(["--signal=KILL", &TIMEOUT.as_secs().to_string()])
            .args([&suites().join("enter"), Path::new(image), files.path()])
            .args(self.config.env().iter().map(|(name, value)| format!("{name}={value}")))
            .arg("--")
            .args(self.config.command(self.base, group, tests))
            .output()
            .unwrap();
        let exit = output.status.code().or(output.status.signal().map(|signal| 128 + signal));
        Recording {
            tests: tests.iter().map(|&test| test.into()).collect(),
            exit: exit.filter(|_| began.elapsed() < TIMEOUT),
            log: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
        }
    }

    fn execute(&self, tests: &[&str]) -> Recording {
        if let Some(known) = self.recordings.lock().unwrap().iter().find(|it| it.tests == tests) {
            return known.clone();
        }
        let Some(image) = &self.image else {
            panic!("{} has no recording of {tests:?}: run `make record-traps`", self.config.name)
        };
        let recording = self.record(image, tests);
        self.recordings.lock().unwrap().push(recording.clone());
        recording
    }

    /// Runs these as one batch, and then whatever the grader sends round again.
    fn run(&self, names: &[&str]) -> Ledger {
        let mut plan = Plan::new("image", names.iter().copied().map(Test::named).collect());
        plan.parts[0].framework = Some(self.config.clone());
        plan.settings.test_timeout = TIMEOUT;
        let mut ledger = Ledger::new(Arc::new(plan));
        let mut tests: Vec<TestId> = ledger.open_tests().collect();
        while !tests.is_empty() {
            let selectors: Vec<&str> = tests.iter().map(|test| names[test.0]).collect();
            let Recording { exit, log, .. } = self.execute(&selectors);
            let mut reader = self.config.reader(&selectors);
            reader.feed(log.as_bytes());
            let evidence = &Evidence { reading: reader.finish(), ..Evidence::default() };
            let end = &exit.map_or(End::TimedOut(Cause::new(Reason::Timeout, "")), End::Exited);
            let name = format!("job-{}", ledger.entries().len());
            let facts = Execution { name, exit_code: exit, ..Execution::default() };
            let ended = Ended::new(facts, &tests, end, evidence);
            ledger.apply(Entry::Ended(Box::new(grade(&ledger, ended)))).unwrap();

            let split = |test| match ledger.next(test)?.rerun()?.on {
                Placement::Batch(size) => Some(size),
                Placement::OwnJob | Placement::SameBatch => Some(1),
            };
            let size = ledger.open_tests().find_map(split);
            let alike = ledger.open_tests().filter(|&test| split(test) == size);
            tests = alike.take(size.unwrap_or(names.len())).collect();
        }
        ledger
    }

    /// Every verdict that is not true.
    fn wrong_verdicts(&self, suite: &Suite, lane: usize) -> Vec<String> {
        let mut wrong = Vec::new();
        let last = suite.traps["pass"].as_deref().unwrap();
        for (trap, allowed) in TRAPS.into_iter().skip(lane).step_by(LANES) {
            let Some(test) = suite.traps[trap].as_deref() else { continue };
            let mut batch = vec![&suite.neighbour, test, last];
            batch.dedup();
            for names in [vec![test], batch] {
                let ledger = self.run(&names);
                for (id, &name) in names.iter().enumerate().map(|(id, it)| (TestId(id), it)) {
                    let verdict = ledger.verdict(id).unwrap();
                    let shows_skip = ledger.cases(id).iter().any(|it| it.verdict == Skipped);
                    let is_true = if name == test {
                        allowed.contains(&verdict) || (trap == FOCUS && shows_skip)
                    } else {
                        verdict == Passed
                    };
                    if !is_true {
                        let (framework, size) = (&self.config.name, names.len());
                        wrong.push(format!("{framework}, {trap}, {size} tests: {name} {verdict}"));
                    }
                }
            }
        }
        wrong
    }
}

fn play(folder: &Path, suite: &Suite, framework: &str) -> Vec<String> {
    let file = folder.join(format!("recorded/{framework}.json"));
    let records = env::var("RECORD_TRAPS")
        .is_ok_and(|names| names.split(',').any(|name| name == "all" || name == framework));
    let binaries = suite.binary.iter().cloned().collect();
    let mut player = Player {
        config: FrameworkConfig { binaries, named: true, ..FrameworkConfig::new(framework) },
        base: &suite.frameworks[framework],
        recordings: Mutex::default(),
        image: None,
    };
    if records {
        let mut unpack = Command::new(suites().join("suites"));
        let output = unpack.arg("unpack").arg(folder.file_name().unwrap()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        player.image = Some(String::from_utf8(output.stdout).unwrap().trim().into());
    } else if let Ok(bytes) = fs::read(&file) {
        player.recordings = serde_json::from_slice(&bytes).unwrap();
    }
    let wrong = std::thread::scope(|scope| {
        let player = &player;
        let start = |lane| scope.spawn(move || player.wrong_verdicts(suite, lane));
        let lanes: Vec<_> = (0..LANES).map(start).collect();
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    if records {
        let mut recordings = player.recordings.into_inner().unwrap();
        recordings.sort_by(|a, b| a.tests.cmp(&b.tests));
        recordings.dedup_by(|a, b| a.tests == b.tests);
        fs::create_dir_all(folder.join("recorded")).unwrap();
        fs::write(file, serde_json::to_string_pretty(&recordings).unwrap() + "\n").unwrap();
    }
    wrong
}

#[test]
fn every_trap_gets_a_true_verdict_alone_and_in_a_batch() {
    let folders = fs::read_dir(suites()).unwrap().map(|entry| entry.unwrap().path());
    let read = |folder: PathBuf| {
        let bytes = fs::read(folder.join("traps.json")).ok()?;
        Some((folder, serde_json::from_slice(&bytes).unwrap()))
    };
    let suites: Vec<(PathBuf, Suite)> = folders.filter_map(read).collect();
    assert!(!suites.is_empty());
    let play_all = |(folder, suite): &(PathBuf, Suite)| {
        suite.frameworks.keys().flat_map(|name| play(folder, suite, name)).collect::<Vec<_>>()
    };
    let wrong: Vec<String> = suites.iter().flat_map(play_all).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
