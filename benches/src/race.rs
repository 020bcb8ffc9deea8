//! Times contenders in turn, so that a busy moment slows all of them, and keeps each one's best.

use std::time::Instant;

const MOST_ROUNDS: usize = 25;
/// A contender that has run twice sits out the later rounds once it has had this many seconds.
const SHARE_SECONDS: f64 = 1.0;
/// One run this long is enough.
const LONG_SECONDS: f64 = 3.0;

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The best of the seconds that `run(contender, round)` gives for each contender.
pub fn race(contenders: usize, mut run: impl FnMut(usize, usize) -> f64) -> Vec<f64> {
    let (mut best, mut spent) = (vec![f64::INFINITY; contenders], vec![0.0; contenders]);
    for round in 0..MOST_ROUNDS {
        for k in 0..contenders {
            if spent[k] < if round < 2 { LONG_SECONDS } else { SHARE_SECONDS } {
                let seconds = run(k, round);
                (best[k], spent[k]) = (best[k].min(seconds), spent[k] + seconds);
            }
        }
    }
    best
}
