//! Tests of the starting order and of the sizes of batches.

use super::*;
use crate::model::{Outcome, Test, Verdict};

fn plan(tests: Vec<Test>, batch: Batch) -> Plan {
    let mut plan = Plan::new("image", tests);
    plan.settings.batch = batch;
    plan.settings.parallelism = 2.try_into().unwrap();
    plan.parts[0].framework = Some(FrameworkConfig::new("pytest"));
    plan
}

fn queue(tests: Vec<Test>, batch: Batch) -> Queue {
    Queue::new(&Ledger::new(Arc::new(plan(tests, batch))))
}

fn batches(tests: Vec<Test>, batch: Batch) -> Vec<Vec<usize>> {
    let mut queue = queue(tests, batch);
    std::iter::from_fn(|| queue.pop(1)).map(|ids| ids.iter().map(|id| id.0).collect()).collect()
}

fn fixed(size: u32) -> Batch {
    Batch::Fixed(size.try_into().unwrap())
}

fn timed(seconds: Option<f64>) -> Test {
    Test { expected_seconds: seconds, ..Test::named("t") }
}

fn sizes(tests: Vec<Test>, batch: Batch) -> Vec<usize> {
    batches(tests, batch).iter().map(Vec::len).collect()
}

#[test]
fn new_tests_start_first_and_then_the_longest() {
    let tests = [Some(1.0), Some(9.0), None, Some(3.0)].map(timed).to_vec();
    assert_eq!(batches(tests, fixed(1)), [[2], [1], [3], [0]]);
}

#[test]
fn a_batch_has_one_group_one_iteration_and_no_overrides() {
    let grouped = Test { group: Some("g".into()), ..Test::named("t") };
    let repeated = Test { iteration: 2, ..Test::named("t") };
    let special = Test { overrides: Some(Box::default()), ..Test::named("t") };
    let tests =
        vec![Test::named("a"), grouped.clone(), special, repeated, grouped, Test::named("b")];
    assert_eq!(batches(tests, fixed(10)), [vec![0, 5], vec![1, 4], vec![2], vec![3]]);
}

#[test]
fn long_names_make_smaller_batches() {
    let mut plan = plan(vec![Test::named("x".repeat(20 << 10)); 7], fixed(10));
    for (kind, first) in [("pytest", 6), ("libtest", 6), ("go", 2), ("gtest", 2)] {
        plan.parts[0].framework = Some(FrameworkConfig::new(kind));
        let mut queue = Queue::new(&Ledger::new(Arc::new(plan.clone())));
        assert_eq!(queue.pop(1).unwrap().len(), first, "{kind:?}");
    }
}

#[test]
fn automatic_batches_shrink_with_the_work_that_is_left() {
    assert_eq!(sizes(vec![timed(Some(1.0)); 60], Batch::Auto), [15, 11, 8, 6, 5, 5, 5, 5]);
    assert_eq!(sizes(vec![timed(None); 10], Batch::Auto), [3, 3, 3, 1]);
}

#[test]
fn a_slow_start_up_makes_batches_larger() {
    let mut queue = queue(vec![timed(None); 40], Batch::Auto);
    let passed =
        |test| Outcome { seconds: Some(0.1), ..Outcome::new(test, Verdict::Passed, Next::Done) };
    let outcomes = queue.pop(1).unwrap().into_iter().map(passed).collect();
    let [started_at, finished_at] = [0, 6].map(|second| jiff::Timestamp::from_second(second).ok());
    queue.learn(&Execution { started_at, finished_at, outcomes, ..Execution::default() });
    assert_eq!(queue.pop(1).unwrap().len(), 30);
}

#[test]
fn idle_slots_share_the_work_as_far_as_the_control_plane_keeps_up() {
    let batch_count = |seconds: f64| {
        let mut plan = plan(vec![timed(Some(seconds / 100.0)); 100], Batch::Auto);
        plan.settings.parallelism = 50.try_into().unwrap();
        let mut queue = Queue::new(&Ledger::new(Arc::new(plan)));
        (1..=50).rev().map_while(|idle| queue.pop(idle)).count()
    };
    assert_eq!([0.1, 5.0, 30.0].map(batch_count), [1, 5, 13]);
}

#[test]
fn automatic_batches_take_whole_files_from_all_over_the_suite() {
    let files = (0..8).flat_map(|file| ["a", "b"].map(|test| format!("{file}.py::{test}")));
    assert_eq!(
        batches(files.map(Test::named).collect(), Batch::Auto),
        [[0, 1, 8, 9], [4, 5, 12, 13], [2, 3, 10, 11], [6, 7, 14, 15]]
    );
}

#[test]
fn with_timings_a_batch_keeps_a_file_together_and_a_lone_test_does_not() {
    let tests = [("a.py::x", 0.4), ("a.py::y", 0.1), ("b.py::x", 0.3), ("b.py::y", 0.3)]
        .map(|(name, seconds)| Test { expected_seconds: Some(seconds), ..Test::named(name) });
    assert_eq!(batches(tests.to_vec(), fixed(2)), [[2, 3], [0, 1]]);
    assert_eq!(batches(tests.to_vec(), fixed(1)), [[0], [2], [3], [1]]);
}

#[test]
fn a_fixed_size_does_not_put_all_the_long_tests_in_one_batch() {
    let tests = [60.0, 60.0, 60.0, 1.0, 1.0, 1.0].map(|seconds| timed(Some(seconds)));
    assert_eq!(sizes(tests.to_vec(), fixed(3)), [1, 1, 3, 1]);
    assert_eq!(sizes(vec![timed(Some(1.0)); 100], fixed(25)), [25; 4]);
}

#[test]
fn batches_that_all_start_at_once_fit_the_parallelism() {
    let skewed = [60.0, 60.0, 60.0, 1.0, 1.0, 1.0].map(|seconds| timed(Some(seconds))).to_vec();
    for tests in [skewed, vec![timed(None); 5], vec![timed(Some(7.1)); 6]] {
        for batch in [Batch::Auto, fixed(3)] {
            assert_eq!(queue(tests.clone(), batch).all_at_once().len(), 2, "{batch:?} {tests:?}");
        }
    }
}

#[test]
fn tests_that_take_no_time_share_a_batch_whatever_rounding_left_behind() {
    let tests = [30.3, 60.6, 10.1, 0.0, 0.0, 0.0].map(|seconds| timed(Some(seconds)));
    let mut queue = queue(tests.to_vec(), Batch::Auto);
    assert_eq!(std::iter::from_fn(|| queue.pop(2)).last().unwrap().len(), 3);
}

#[test]
fn grouped_tests_share_a_job_whatever_the_batch_size_and_timings() {
    let tests = [(Some(0), 1.0), (None, 2.0), (Some(0), 3.0), (Some(0), 9.0), (None, 20.0)];
    let test = |(index, (unit, seconds))| Test {
        unit,
        name: format!("{index}.py::t"),
        ..timed(Some(seconds))
    };
    let tests: Vec<Test> = tests.into_iter().enumerate().map(test).collect();
    for batch in [fixed(1), fixed(2), Batch::Auto] {
        assert_eq!(batches(tests.clone(), batch), [vec![4], vec![0, 2, 3], vec![1]], "{batch:?}");
    }
}

#[test]
fn timings_do_not_shuffle_a_file_across_its_batches() {
    let test = |seconds| Test { expected_seconds: Some(seconds), ..Test::named("a.py::t") };
    assert_eq!(batches([0.1, 0.4, 0.2, 0.3].map(test).to_vec(), fixed(2)), [[0, 1], [2, 3]]);
}

/// A queue for two workers and these tests.
fn on_workers(framework: FrameworkConfig, tests: Vec<Test>) -> Queue {
    let mut plan = plan(tests, Batch::NONE);
    (plan.settings.workers, plan.parts[0].framework) = (2.try_into().ok(), Some(framework));
    Queue::new(&Ledger::new(Arc::new(plan)))
}

/// The tests that one worker takes, one assignment after another, while no other worker takes any.
fn taken(queue: &mut Queue, mut last: Option<TestId>) -> Vec<usize> {
    let next = || {
        let next = queue.pop_assignment(crate::model::PartId(0), last, std::iter::empty(), 0.0)?;
        last = Some(next.last);
        Some(next.tests)
    };
    std::iter::from_fn(next).flatten().map(|id| id.0).collect()
}

#[test]
fn a_worker_keeps_an_order_that_a_plugin_has_chosen() {
    let test = |(name, seconds)| Test { expected_seconds: Some(seconds), ..Test::named(name) };
    let tests =
        [("a::read", 0.1), ("b::read", 9.0), ("a::flush", 0.1), ("b::other", 0.1)].map(test);
    let pytest = |keeps_order| FrameworkConfig { keeps_order, ..FrameworkConfig::new("pytest") };
    assert_eq!(taken(&mut on_workers(pytest(false), tests.to_vec()), None), [1, 0, 2, 3]);
    assert_eq!(taken(&mut on_workers(pytest(true), tests.to_vec()), None), [0, 1, 2, 3]);

    let mut queue = on_workers(pytest(true), tests.to_vec());
    queue.remove(TestId(2));
    assert_eq!(taken(&mut queue, Some(TestId(2))), [3]);
    assert_eq!(taken(&mut queue, None), [0, 1]);
}

#[test]
fn a_kept_order_holds_across_repeats_and_groups() {
    let pytest = || FrameworkConfig { keeps_order: true, ..FrameworkConfig::new("pytest") };
    let repeat = |(name, iteration)| Test { iteration, ..Test::named(name) };
    let repeated = [("a", 1), ("b", 1), ("a", 2), ("b", 2)].map(repeat).to_vec();
    assert_eq!(taken(&mut on_workers(pytest(), repeated), None), [0, 2, 1, 3]);

    let member = |(name, unit)| Test { unit, ..Test::named(name) };
    let grouped = [("a", Some(0)), ("b", None), ("c", Some(0)), ("d", None)].map(member).to_vec();
    assert_eq!(taken(&mut on_workers(pytest(), grouped), None), [0, 2, 3]);
}

#[test]
fn workers_begin_with_the_largest_files_if_nothing_is_timed() {
    let file = |(name, bytes)| Test { bytes, ..Test::named(name) };
    let files = [("a", 10), ("b", 900), ("c", 50)].map(file).to_vec();
    assert_eq!(taken(&mut on_workers(FrameworkConfig::new("jest"), files), None), [1, 2, 0]);
}

#[test]
fn workers_that_start_slowly_split_timed_work_into_one_assignment_each() {
    let test =
        |number| Test { expected_seconds: Some(1.0), ..Test::named(format!("a › {number}")) };
    let mut queue = on_workers(FrameworkConfig::new("playwright"), (0..60).map(test).collect());
    let mut take = |busy| {
        queue.pop_assignment(crate::model::PartId(0), None, std::iter::empty(), busy).unwrap()
    };
    let first = take(0.0);
    assert_eq!([first.tests.len(), take(first.seconds.unwrap()).tests.len()], [30, 30]);
}
