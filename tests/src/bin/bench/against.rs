//! Compares this build of the plugin with another build, on the workloads of four other rows.

use std::env;

use testjobs_tests::{Namespace, Suite, busybox};

use crate::Settings;
use crate::plugin::{Usage, assert_passed, clear, run_with, write_names};
use crate::samples::{Samples, interleave};

pub fn run(settings: &Settings) {
    let Some(other) = &settings.against else {
        return println!("  not measured: name another build with --against");
    };
    let other = env::current_dir().unwrap().join(other);
    let ns = Namespace::new();
    let (each, batched, many) = settings.size((64, 500, 50_000), (4, 8, 500));
    let short = settings.size(1000, 20);
    let gtest = Suite::Gtest.load(ns.cluster());
    let gtest = format!("--image={gtest} --framework=gtest --binary=/tests/many --batch=auto");
    for (row, tests, args) in [
        (
            "job-each",
            each,
            format!("--image={} --tests-from=tests.txt --parallelism=4 -- sleep 0.5", busybox()),
        ),
        (
            "workers-short",
            short,
            format!("--image={} --tests-from=tests.txt --workers=4 -- sleep 0.01", busybox()),
        ),
        ("batches", batched, format!("{gtest} --env=TESTS={batched} --env=MILLISECONDS=10")),
        ("many-tests", many, format!("{gtest} --env=TESTS={many} --parallelism=4")),
    ] {
        write_names(ns.editor(), 0..tests);
        let measure = |program: &str| -> Usage {
            let (usage, report) =
                run_with(program, ns.editor(), &args.split(' ').collect::<Vec<_>>());
            assert_passed(&report, tests);
            clear(&ns);
            usage
        };
        let [ours, theirs] = interleave([
            (settings.repeats, &|| measure("kubectl-testjobs")),
            (settings.repeats, &|| measure(other.to_str().unwrap())),
        ]);
        let compare = |what: &str, quantity: fn(&Usage) -> f64| {
            let (ours, theirs) = (Samples::of(&ours, quantity), Samples::of(&theirs, quantity));
            ours.report(&format!("{row}: this build, {what}"));
            theirs.report(&format!("{row}: the other, {what}"));
            ours.ratio_to(&theirs).report(&format!("{row}: against the other, times"));
        };
        compare("s", |it| it.seconds);
        compare("MiB", |it| it.peak_mib);
    }
}
