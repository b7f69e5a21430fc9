//! Measures the time from an edit to its verdict, and what `--history` gains and costs.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use testjobs_tests::{
    Background, CommandExt, Kind, Namespace, RunReport, Signal, Suite, busybox, repository,
};

use crate::Settings;
use crate::plugin::{clear, run, write_names};
use crate::samples::Samples;
use crate::samples::Target::AtMost;

/// A file of networkx, and an edit to the file that makes one of networkx's tests fail.
const FILE: &str = "networkx/utils/misc.py";
const EDIT: (&str, &str) =
    ("def flatten(obj, result=None):", "def flatten(obj, result=None):\n    return ()");

/// Polls without the pauses of the harness's own wait, which would add to the measured time.
pub fn seconds_until(start: Instant, process: &Background, text: &str, count: usize) -> f64 {
    while process.stderr().matches(text).count() < count {
        assert!(start.elapsed() < Duration::from_mins(5), "no {text:?} in: {}", process.stderr());
        thread::sleep(Duration::from_millis(10));
    }
    start.elapsed().as_secs_f64()
}

pub fn edit(settings: &Settings) {
    println!("  all of networkx as --source, the tests of networkx/utils, 2 workers");
    let ns = Namespace::new();
    let (image, shell) = (Suite::Pytest.load(ns.cluster()), ns.editor());
    let root = shell
        .command(repository().join("tests/suites/suites"))
        .args(["unpack", "pytest"])
        .run()
        .success()
        .text()
        + "/root";
    let copy = format!("mkdir src; cp -r {root}{}/networkx src", Suite::PYTHON_PACKAGES);
    shell.command("sh").args(["-ec", &copy]).run().success();
    // The working directory also holds the image's other packages, which `--source` would remove
    // if they were not ignored.
    fs::write(shell.dir().join("src/.gitignore"), "/*\n!/.gitignore\n!/networkx\n__pycache__\n")
        .unwrap();
    let file = shell.dir().join("src").join(FILE);
    let sound = fs::read_to_string(&file).unwrap();
    let save = |broken: bool| {
        fs::write(&file, if broken { sound.replace(EDIT.0, EDIT.1) } else { sound.clone() })
            .unwrap()
    };
    let args = [
        "run",
        "--image",
        &image,
        "--framework=pytest",
        "--workdir",
        Suite::PYTHON_PACKAGES,
        "--list-arg=networkx/utils",
        "--workers=2",
        "--source=src",
    ];

    let watch = shell.testjobs(&args).arg("--watch").start();
    let round_ends = |count| seconds_until(Instant::now(), &watch, "Waiting for a change", count);
    let (mut warm, mut cold) = (Samples::default(), Samples::default());
    for repeat in 0..settings.repeats.get() {
        round_ends(2 * repeat + 1);
        let failures = watch.stderr().matches(" FAIL ").count();
        save(true);
        warm.push(seconds_until(Instant::now(), &watch, " FAIL ", failures + 1));
        round_ends(2 * repeat + 2);
        save(false);
    }
    watch.signal(Signal::Int);
    watch.wait();
    save(true);
    for _ in 0..settings.repeats.get() {
        clear(&ns);
        let (start, run) = (Instant::now(), shell.testjobs(&args).start());
        cold.push(seconds_until(start, &run, " FAIL ", 1));
        run.wait().exits(1);
    }
    warm.judge("from a saved edit to its failing verdict, under --watch, s", AtMost(3.0));
    cold.judge("the same from a cold run --source, s", AtMost(8.0));

    // This is the least that an image build can cost: no step runs, and the files are only packed
    // and loaded.
    let start = Instant::now();
    let mut load = shell.command(repository().join("tests/cluster/cluster"));
    load.env("CLUSTER_DIR", ns.cluster().dir())
        .args(["image", "localhost/rebuilt:local"])
        .arg(Path::new(&root))
        .run()
        .success();
    println!(
        "  packing that image and loading it into the node takes {:.1?}, before any run",
        start.elapsed()
    );
}

pub fn history(settings: &Settings) {
    let tests = settings.size(1000, 50);
    println!("  {tests} commands on 4 workers, of which one near the end failed last time");
    let (ns, failing) = (Namespace::new(), (tests - 7).to_string());
    let shell = ns.editor();
    write_names(shell, 0..tests);
    let args = [
        "run",
        "-ondjson",
        "--image",
        busybox(),
        "--tests-from=tests.txt",
        "--workers=4",
        "--history=order",
        "--",
        "test",
        "{test}",
        "!=",
        &failing,
    ];
    let verdicts = [(); 2].map(|()| shell.testjobs(&args).run().exits(1).events("testFinished"));
    let position = verdicts[1].iter().position(|test| test["name"] == *failing).unwrap() + 1;
    Samples::from_iter([100.0 * f64::from(u32::try_from(position).unwrap()) / f64::from(tests)])
        .judge("its place among the verdicts, %", AtMost(2.0));
    clear(&ns);

    let tests = settings.size(50_000, 100);
    println!("  {tests} GoogleTest tests, in a history of 50 runs");
    let image = Suite::Gtest.load(ns.cluster());
    let count = format!("--env=TESTS={tests}");
    let suite = [
        "--image",
        &image,
        "--framework=gtest",
        "--binary=/tests/many",
        &count,
        "--batch=auto",
        "--parallelism=4",
    ];
    let (_, report) = run(shell, &[&suite[..], &["--history=large"]].concat());
    fill_history(&ns, &report);
    let size: usize = ns
        .list(Kind::ConfigMap, "testjobs.dev/history")
        .iter()
        .map(|map| map["binaryData"]["content.gz"].as_str().unwrap().len() / 4 * 3)
        .sum();
    // The two steps that a history adds are timed alone, because a run's time varies by more than
    // they take.
    let timed = |args: &[&str]| {
        crate::plugin::timed(shell, &[&["kubectl-testjobs"], args].concat()).0.seconds
    };
    let read = timed(&["history", "large", "-oname"]);
    let [adding, again] = [(); 2].map(|()| timed(&["wait", &report.id]));
    Samples::from_iter([f64::from(u32::try_from(size).unwrap()) / 1_048_576.0])
        .judge("the history, MiB", AtMost(8.0));
    Samples::from_iter([2.0 * read + (adding - again).max(0.0)])
        .judge("reading it, and reading and adding to it, s", AtMost(2.0));
    clear(&ns);
}

/// Replaces the namespace's only history with a history of 50 other runs, with noisy durations and
/// 2% failures.
fn fill_history(ns: &Namespace, report: &RunReport) {
    let mut random = StdRng::seed_from_u64(1);
    let run = |number| json!({"uid": format!("{number}"), "id": "old", "finishedAt": "2020-01-01T00:00:00Z"});
    let mut verdicts =
        || (0..50).map(|_| if random.random_bool(0.02) { 'f' } else { 'p' }).collect::<String>();
    let verdicts: Vec<_> = report.tests.iter().map(|_| verdicts()).collect();
    let times: Vec<_> =
        report.tests.iter().map(|_| [(); 5].map(|()| random.random_range(1..5000))).collect();
    let names: Vec<_> = report.tests.iter().map(|test| &test.name).collect();
    let file = json!({"runs": (0..50).map(run).collect::<Vec<_>>(), "names": names, "verdicts": verdicts, "milliseconds": times});
    let (shell, head) = (ns.editor(), ns.list(Kind::ConfigMap, "testjobs.dev/history").remove(0));
    shell.write("history.json", file.to_string());
    let split = "gzip -1 history.json; split -d -a1 -b 720k history.json.gz chunk; for it in chunk?; do base64 -w0 $it; echo; done";
    let chunks = shell.command("sh").args(["-ec", split]).run().success().text();
    for (index, chunk) in chunks.lines().enumerate() {
        let mut map = head.clone();
        map["binaryData"]["content.gz"] = chunk.into();
        let meta = &mut map["metadata"];
        if index == 0 {
            meta["annotations"]["testjobs.dev/chunks"] = chunks.lines().count().to_string().into();
            meta["annotations"]["testjobs.dev/chunk-name"] = "filled".into();
            shell.kubectl_with(&["replace", "-f-"], with_kind(map)).success();
        } else {
            *meta = json!({"name": format!("filled-{index}"), "labels": meta["labels"]});
            ns.add(Kind::ConfigMap, &map);
        }
    }
}

fn with_kind(mut map: serde_json::Value) -> String {
    (map["apiVersion"], map["kind"]) = ("v1".into(), "ConfigMap".into());
    map.to_string()
}
