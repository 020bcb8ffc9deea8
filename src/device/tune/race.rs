//! Tells a faster schedule from noise. Contenders run in turn, so that a busy moment slows both.

use crate::Result;

/// A gain below this is not worth a record, and may not last.
const LEAST_GAIN: f64 = 1.03;
/// Rounds that show whether a candidate is worth carrying on with.
const SCREENING_ROUNDS: usize = 3;
/// A candidate that takes this many times as long in one round gets no other.
const HOPELESS: f64 = 1.5;
/// Fresh rounds for the last winner, of which it may lose one. An equal does so well once in 170 times.
const CONFIRMING_ROUNDS: usize = 11;

/// The seconds that one run takes, of the holder if `false` and of the challenger if `true`.
pub(super) trait Clock: FnMut(bool) -> Result<f64> {}

impl<F: FnMut(bool) -> Result<f64>> Clock for F {}

/// The holder's time and the challenger's. Each goes first in every other round.
fn round(number: usize, clock: &mut impl Clock) -> Result<[f64; 2]> {
    let mut times = [0.0; 2];
    for turn in [number % 2, 1 - number % 2] {
        times[turn] = clock(turn == 1)?;
    }
    Ok(times)
}

/// How many times as fast the challenger seems, by each one's best time, and whether it should take over.
pub(super) fn screen(mut clock: impl Clock) -> Result<(f64, bool)> {
    let mut best = [f64::INFINITY; 2];
    for number in 0..SCREENING_ROUNDS {
        let times = round(number, &mut clock)?;
        best = [0, 1].map(|k| best[k].min(times[k]));
        if best[1] > HOPELESS * best[0] {
            break;
        }
    }
    Ok((best[0] / best[1], best[0] >= LEAST_GAIN * best[1]))
}

/// Both median times, if the challenger is faster beyond doubt. The best of many screenings is partly luck, so
/// none of their times counts here.
pub(super) fn confirm(mut clock: impl Clock) -> Result<Option<[f64; 2]>> {
    let mut rounds: Vec<[f64; 2]> = Vec::new();
    for number in 0..CONFIRMING_ROUNDS {
        rounds.push(round(number, &mut clock)?);
        if rounds.iter().filter(|[holder, challenger]| holder <= challenger).count() > 1 {
            return Ok(None);
        }
    }
    let medians = [0, 1].map(|k| {
        rounds.sort_by(|a, b| a[k].total_cmp(&b[k]));
        rounds[CONFIRMING_ROUNDS / 2][k]
    });
    Ok((medians[0] >= LEAST_GAIN * medians[1]).then_some(medians))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 1,000 challengers that take `time` where the holder takes 1, those confirmed on a machine that adds
    /// up to 20% to any run and grows steadily busier.
    fn confirmed(time: f64) -> usize {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut race = || {
            let mut load = 1.0;
            confirm(|challenger| {
                load *= 1.02;
                Ok(if challenger { time } else { 1.0 } * load * (1.0 + 0.2 * rng.f64()))
            })
        };
        (0..1000).filter(|_| race().unwrap().is_some()).count()
    }

    #[test]
    fn noise_does_not_pass_for_speed() {
        assert_eq!([1.1, 0.8].map(confirmed), [0, 1000]);
        assert!(confirmed(1.0) <= 10);
    }
}
