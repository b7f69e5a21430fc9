//! Measures a run from a checkout, whose pods start from a toolchain image and install the project.

use std::fs;
use std::time::Instant;

use futures::StreamExt;
use serde_json::{Value, json};
use testjobs_tests::{Cluster, CommandExt, Index, Kind, Namespace, Signal, Suite, runtime};

use crate::Settings;
use crate::baselines::watch;
use crate::edit::seconds_until;
use crate::plugin::{clear, seconds_to_pass};
use crate::samples::Target::AtMost;
use crate::samples::{Samples, compare};

const TEST_FILES: u32 = 4;

/// A project with one library module, and test files that each require its price to be 1.
struct Example {
    title: &'static str,
    toolchain: Suite,
    manifest: (&'static str, &'static str),
    library: (&'static str, &'static str),
    /// A `*` in the path stands for the file's number.
    test: (&'static str, &'static str),
    /// A script that writes the lock file.
    lock: Option<&'static str>,
    plain_command: &'static str,
}

const EXAMPLES: [Example; 2] = [
    Example {
        title: "pytest, installed by pip",
        toolchain: Suite::Python,
        manifest: (
            "pyproject.toml",
            "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\
             [project]\nname = 'shop'\nversion = '1.0'\noptional-dependencies.test = ['pytest']\n",
        ),
        library: ("src/shop/__init__.py", "PRICE = 1\n"),
        test: ("tests/test_*.py", "import shop\ndef test_price(): assert shop.PRICE == 1\n"),
        lock: None,
        plain_command: "pytest",
    },
    Example {
        title: "Mocha, installed by npm",
        toolchain: Suite::Node,
        manifest: (
            "package.json",
            r#"{"scripts": {"test": "mocha"}, "devDependencies": {"mocha": "*"}}"#,
        ),
        library: ("shop.js", "exports.price = 1;\n"),
        test: (
            "test/*.js",
            "it('costs 1', () => require('assert').equal(require('../shop').price, 1));\n",
        ),
        lock: Some("npm install --package-lock-only"),
        plain_command: "node_modules/.bin/mocha",
    },
];

pub fn run(settings: &Settings) {
    let index = Index::start(&Suite::Index.load(&Cluster::shared()));
    for example in &EXAMPLES {
        println!("  {}: {TEST_FILES} test files, with the suite that init writes", example.title);
        measure(example, &index, settings);
    }
}

fn measure(example: &Example, index: &Index, settings: &Settings) {
    let ns = Namespace::new();
    let image = example.toolchain.load(ns.cluster());
    for (path, text) in [example.manifest, example.library] {
        ns.editor().save(path, text);
    }
    for number in 0..TEST_FILES {
        ns.editor().save(&example.test.0.replace('*', &number.to_string()), example.test.1);
    }
    if let Some(script) = example.lock {
        index.run(&image, ns.editor(), script);
    }
    ns.testjobs(&["init"]).run().success();
    let flags = index.flags();
    let mut args = vec!["-f=testjobs.yaml", "--image", &image];
    args.extend(flags.iter().map(String::as_str));

    edits(&ns, example, &args, settings)
        .judge("from a saved edit to its failing verdict, under --watch, s", AtMost(1.5));

    let suite = fs::read_to_string(ns.editor().dir().join("testjobs.yaml")).unwrap();
    let suite: Value = serde_saphyr::from_str(&suite).unwrap();
    // The pod works on a copy, since the set-up would otherwise leave its files in the checkout.
    let setup = suite["setup"].as_str().unwrap();
    let script = format!("cp -r . /project; cd /project; {setup}; {}", example.plain_command);
    let pod = index.pod(&image, ns.editor(), &script);
    let one_worker = [&args[..], &["--workers=1"]].concat();
    let [plain, one, all] = compare([
        (settings.repeats, &|| plain_pod(&ns, &pod)),
        (settings.repeats, &|| seconds_to_pass(&ns, TEST_FILES, &one_worker)),
        (settings.repeats, &|| seconds_to_pass(&ns, TEST_FILES, &args)),
    ]);
    plain.report("the set-up and the tests in one plain pod, s");
    one.report("a cold run on one worker, s");
    one.excess_over(&plain).judge("  more than the plain pod, s", AtMost(5.0));
    all.report(&format!("a cold run on init's {} workers, s", suite["workers"]));
    all.excess_over(&plain).judge("  more than the plain pod, s", AtMost(5.0));
}

/// Breaks the library again and again under one watch, and times the first failure of each round.
fn edits(ns: &Namespace, example: &Example, args: &[&str], settings: &Settings) -> Samples {
    let (path, sound) = example.library;
    let watch = ns.testjobs(&["run", "--watch", "--workers=2"]).args(args).start();
    let round_ends = |count| seconds_until(Instant::now(), &watch, "Waiting for a change", count);
    let mut samples = Samples::default();
    round_ends(1);
    for repeat in 1..=settings.repeats.get() {
        let failures = watch.stderr().matches(" FAIL ").count();
        ns.editor().save(path, &sound.replace('1', "2"));
        samples.push(seconds_until(Instant::now(), &watch, " FAIL ", failures + 1));
        round_ends(2 * repeat);
        ns.editor().save(path, sound);
        round_ends(2 * repeat + 1);
    }
    watch.signal(Signal::Int);
    watch.wait();
    clear(ns);
    samples
}

/// Times a pod from its creation until its status shows the container's end.
fn plain_pod(ns: &Namespace, spec: &Value) -> f64 {
    let mut pods = watch(ns.cluster().api(), &Kind::Pod.path(ns.name()), "");
    let start = Instant::now();
    ns.add(Kind::Pod, &json!({"metadata": {"name": "plain"}, "spec": spec}));
    let end = loop {
        let pod = runtime().block_on(pods.next()).unwrap();
        if let Some(end) = pod.pointer("/status/containerStatuses/0/state/terminated") {
            break end.clone();
        }
    };
    let seconds = start.elapsed().as_secs_f64();
    assert!(end["exitCode"] == 0, "the plain pod failed: {end:#}");
    clear(ns);
    seconds
}
