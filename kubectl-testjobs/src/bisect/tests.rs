use rand::rngs::StdRng;
use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};

use super::*;

/// Returns the answer, and the number of rounds that it took.
fn search(
    candidates: usize,
    parallelism: usize,
    mut fails: impl FnMut(&Set) -> bool,
) -> (Answer, usize) {
    let (mut search, mut rounds) = (Search::new(candidates, parallelism), 0);
    while let trials @ [_, ..] = &search.trials()[..] {
        search.learn(trials.iter().map(|set| (set.clone(), fails(set))).collect());
        rounds += 1;
        assert!(rounds < 300, "the search does not end");
    }
    (search.answer(), rounds)
}

#[test]
fn one_polluter_among_two_thousand_takes_four_rounds_wherever_it_is() {
    for polluter in (0..2000).step_by(7).chain([1999]) {
        let (answer, rounds) = search(2000, 16, |set| set.contains(&polluter));
        assert_eq!((answer.cause, answer.after), (Cause::Order, vec![polluter]));
        assert!(rounds <= 4 && answer.tally.failed >= 8, "{polluter}: {rounds}");
    }
}

#[test]
fn a_cause_of_several_tests_is_found_exactly_at_any_parallelism() {
    for seed in 0..300 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (candidates, parallelism) = (rng.random_range(1..400), rng.random_range(1..20));
        let size = rng.random_range(1..=4.min(candidates));
        let mut cause = sample(rng, candidates, size).into_vec();
        cause.sort_unstable();
        let (answer, _) =
            search(candidates, parallelism, |set| cause.iter().all(|it| set.contains(it)));
        assert_eq!((answer.cause, answer.after), (Cause::Order, cause), "seed {seed}");
    }
}

#[test]
fn a_polluter_is_found_though_a_later_test_of_another_piece_cleans_up() {
    let fails = |set: &Set| set.contains(&900) || (set.contains(&3) && !set.contains(&500));
    assert_eq!(search(1000, 16, fails).0.after.len(), 1);
}

#[test]
fn a_victim_that_always_or_never_fails_has_no_cause_in_the_order() {
    for candidates in [0, 1, 50] {
        let (always, rounds) = search(candidates, 16, |_| true);
        assert_eq!((always.cause, always.after, rounds <= 2), (Cause::Alone, vec![], true));
        let (never, rounds) = search(candidates, 16, |_| false);
        assert_eq!((never.cause, never.after, rounds <= 3), (Cause::Unknown, vec![], true));
    }
}

#[test]
fn a_victim_that_fails_by_chance_is_never_blamed_on_the_order() {
    for seed in 0..300 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (answer, _) = search(500, 16, |_| rng.random_bool(0.4));
        assert_eq!(answer.cause, Cause::Intermittent, "seed {seed}");
        assert!(answer.tally.failed > 0 && answer.tally.passed > 0);
    }
}

#[test]
fn a_polluter_that_strikes_only_sometimes_is_still_named() {
    let is_named = |&seed: &u64| {
        let rng = &mut StdRng::seed_from_u64(seed);
        search(500, 16, |set| set.contains(&321) && rng.random_bool(0.5)).0.after == [321]
    };
    assert!((0..200).filter(is_named).count() >= 190);
}
