//! The fixed seeds, and the simulator's own promises.

use pannier_sim::{Outcome, Tally, mutants, replay, run};

#[test]
fn five_hundred_seeds_keep_every_promise_and_reach_every_rare_state() {
    let mut tally = Tally::default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let share = |first: usize| {
            scope.spawn(move || Vec::from_iter((first as u64..500).step_by(threads).map(|seed| (seed, run(seed)))))
        };
        for (seed, outcome) in Vec::from_iter((0..threads).map(share)).into_iter().flat_map(|it| it.join().unwrap()) {
            assert_eq!(outcome.violation, None, "`cargo xtask sim --seed {seed}` prints the timeline");
            tally.absorb(&outcome.tally);
        }
    });
    assert_eq!(tally.never_reached(), []);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..3 {
        let replayed = replay(seed);
        assert!(replayed.timeline.len() > 100);
        assert!(replayed == replay(seed), "seed {seed} runs in two ways");
        assert_eq!(run(seed), Outcome { timeline: Vec::new(), ..replayed });
    }
}

#[test]
fn every_mutant_still_has_its_place_in_the_source() {
    assert_eq!(mutants::planted_source().map(drop).map_err(|error| error.to_string()), Ok(()));
}
