//! Many short tests on workers, under every fault at once. `make chaos` runs it large, through
//! `CHAOS_WORKER_TESTS`.

mod disruptive {
    use std::collections::{HashMap, HashSet};
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::thread::sleep;
    use std::time::Duration;

    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use testjobs_tests::{
        Background, Cluster, CommandExt, Component, Flags, Kind, NODES, Namespace, Output,
        RunReport, Signal, Wire, name_of,
    };

    use super::super::super::support::*;
    use super::super::{Calm, setting};

    /// Each kind of test, with its share of a thousand tests and its true verdict.
    const KINDS: [(&str, usize, &str); 6] = [
        ("imitate", 20, "failed"),
        ("stdin", 20, "passed"),
        ("group", 20, "passed"),
        ("crash", 10, "failed"),
        ("fail", 30, "failed"),
        ("pass", 900, "passed"),
    ];
    const RARE: [(&str, &str); 2] = [("hang", "timeout"), ("oom", "failed")];

    fn known_outcomes(count: usize) -> Vec<(String, &'static str)> {
        let common = KINDS.iter().flat_map(|&(kind, share, verdict)| vec![(kind, verdict); share]);
        let common: Vec<_> = common.collect();
        let kind = |number: usize| match number % 20_000 {
            300 => RARE[0],
            600 => RARE[1],
            _ => common[number * 7 % common.len()],
        };
        (0..count).map(|number| (format!("{}-{number}", kind(number).0), kind(number).1)).collect()
    }

    /// Cuts and silences connections, evicts workers and deletes their Jobs until `calm` is set.
    fn inject_faults_until(
        calm: &AtomicBool,
        ns: &Namespace,
        wire: &Wire,
        seed: u64,
        pause: u64,
    ) -> [usize; 4] {
        let (mut random, mut fault_counts) = (StdRng::seed_from_u64(seed), [0; 4]);
        while !calm.load(Ordering::Relaxed) {
            sleep(Duration::from_secs(random.random_range(pause..3 * pause)));
            // The API server may be down, and a Job that is being deleted may no longer own its
            // pod.
            let pods = ns.cluster().api().get(&Kind::Pod.path(ns.name())).unwrap_or_default();
            let pod = pods["items"].as_array().and_then(|pods| pods.choose(&mut random));
            let Some(pod) = pod.filter(|pod| pod["metadata"]["ownerReferences"].is_array()) else {
                continue;
            };
            let fault = [2, 0, 3, 2, 1, 2, 3, 0][fault_counts.iter().sum::<usize>() % 8];
            fault_counts[fault] += 1;
            match fault {
                0 => wire.cut(),
                1 => wire.silence(),
                2 => drop(evict(ns, name_of(pod))),
                _ => drop(delete_job(ns, job_of(pod), "Background")),
            }
        }
        fault_counts
    }

    /// How many verdicts are wrong, missing and duplicated. Each driver must announce every verdict
    /// that it knows exactly once.
    fn tally(tests: &[(String, &str)], report: &RunReport, outputs: &[Output]) -> [usize; 3] {
        let truth: HashMap<&str, &str> =
            tests.iter().map(|(name, verdict)| (&**name, *verdict)).collect();
        let wrong: Vec<_> =
            report.tests.iter().filter(|test| test.outcome().0 != truth[&*test.name]).collect();
        wrong.iter().take(5).for_each(|test| println!("{test:?}"));
        let (mut wrong, mut doubled, mut last) = (wrong.len(), 0, 0);
        for output in outputs {
            let mut told = HashSet::new();
            for event in output.events("testFinished") {
                let name = event["name"].as_str().unwrap().to_owned();
                wrong += usize::from(event["verdict"] != truth[&*name]);
                doubled += usize::from(!told.insert(name));
            }
            last = told.len();
        }
        let passes = |test: &&testjobs_tests::TestReport| {
            test.history().iter().filter(|it| **it == "passed").count() > 1
        };
        [
            wrong,
            tests.len() - last.min(report.tests.len()),
            doubled + report.tests.iter().filter(passes).count(),
        ]
    }

    #[test]
    fn every_test_on_workers_gets_one_true_verdict_under_all_faults_at_once() {
        let large = setting("CHAOS_WORKER_TESTS");
        let tests = known_outcomes(large.unwrap_or(3000));
        let seed = setting("CHAOS_SEED").unwrap_or(1) as u64;
        // Only the large run cuts nodes off for so long that their workers count as lost.
        let [nodes_away, server_down] =
            if large.is_some() { [100, 20] } else { [5, 3] }.map(Duration::from_secs);
        let cluster = Cluster::own(Flags::three_nodes());
        let ns = cluster.namespace();
        let wire = Wire::start(ns.editor(), Duration::ZERO);
        let names: Vec<&str> = tests.iter().map(|(name, _)| name.as_str()).collect();
        wire.shell().write("tests.txt", names.join("\n"));
        let (second, heir, calm) =
            (wire.shell().elsewhere(), wire.shell().elsewhere(), AtomicBool::new(false));
        let limit = Duration::from_mins(10)
            + Duration::from_millis(20) * u32::try_from(tests.len()).unwrap();
        let sixths = |run: &mut Background, sixths: usize| {
            // The count comes from the last progress line, since there are too many events to count
            // on every poll.
            let judged = |run: &Background| {
                let printed = run.stderr();
                let last = printed.rsplit_once(&format!("/{})", tests.len()));
                last.and_then(|(it, _)| it.rsplit('(').next()?.trim().parse().ok())
                    .unwrap_or(0_usize)
            };
            while judged(run) < tests.len() * sixths / 6 {
                let before = judged(run);
                run.until("more verdicts", |run| judged(run) > before);
                sleep(Duration::from_millis(tests.len() as u64 / 50));
            }
        };

        let (outputs, fault_counts) = std::thread::scope(|scope| {
            // One fault can stop all four workers for half a minute, and the large run has many
            // tests to finish.
            let fault_counts = scope
                .spawn(|| inject_faults_until(&calm, &ns, &wire, seed, large.map_or(5, |_| 20)));
            let calm = Calm(&calm);
            let args = "run -o ndjson --workers 4 --tests-from tests.txt --infra-retries 20 --keep none \
                        --limits memory=32Mi --test-timeout 20s";
            let mut first = wire.shell().suite(args, &[""; 0]).start();
            sixths(&mut first, 1);
            NODES[..2].iter().for_each(|node| cluster.cut(node));
            sleep(nodes_away);
            NODES[..2].iter().for_each(|node| cluster.join(node));
            sixths(&mut first, 2);
            cluster.stop(Component::ApiServer);
            sleep(server_down);
            cluster.start(Component::ApiServer);
            // Two drivers overlap: the first driver resumes after the second has taken over.
            sixths(&mut first, 3);
            first.signal(Signal::Stop);
            let mut other = second.plugin("wait shop -o ndjson").start();
            sixths(&mut other, 4);
            first.signal(Signal::Cont);
            sixths(&mut other, 5);
            first.signal(Signal::Kill);
            other.signal(Signal::Kill);
            let last = heir.plugin("wait shop -o ndjson").start().wait_within(limit);
            drop(calm);
            ([first.wait(), other.wait(), last.exits(1)], fault_counts.join().unwrap())
        });

        let report = heir.saved();
        let [wrong, missing, doubled] = tally(&tests, &report, &outputs);
        let attempts: usize = report.tests.iter().map(|test| test.attempts.len()).sum();
        let [cuts, silences, evictions, deletions] = fault_counts;
        println!(
            "seed {seed}\nfaults: two nodes cut off, API server killed, two drivers, both killed; connections cut {cuts} \
             times and silenced {silences} times, {evictions} evictions, {deletions} Jobs deleted\n{} tests in \
             {attempts} attempts\nverdicts: {wrong} wrong, {missing} missing, {doubled} doubled",
            tests.len()
        );
        assert_eq!([wrong, missing, doubled], [0; 3]);
        only_these_remain(&ns, &[]);
    }
}
