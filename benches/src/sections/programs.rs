//! Whole programs: their speed, and what it costs to get their first result.

use std::hint::black_box;

use fusemat::Device;

use crate::contest::stream;
use crate::data::random;
use crate::page::{Part, digits};
use crate::programs::{Contest, Program, Run, Target, programs};
use crate::race::{race, seconds};

/// Short runs are repeated to fill this many seconds, which hides the clock's own cost.
const SAMPLE_SECONDS: f64 = 0.002;
/// A run within this factor of the floor meets any speed-up.
const NEAR_THE_FLOOR: f64 = 1.25;
/// Fewer entries than this may stay in the caches, where the speed of memory is no floor.
const UNCACHED_ENTRIES: usize = 1 << 23;
const FIRST_SECONDS: f64 = 5.0;
const PLANNING_SECONDS: f64 = 0.3;

fn duration(seconds: f64) -> String {
    if seconds < 1e-3 {
        format!("{} µs", digits(seconds * 1e6))
    } else {
        format!("{} ms", digits(seconds * 1e3))
    }
}

/// The seconds of each run, of which fusemat's is the first, and then the floor if there is one.
fn times(runs: &mut [(&str, Run)], [read, written]: [usize; 2], expected: &[f64]) -> Vec<f64> {
    let (mut results, mut repeats) = (vec![0.0; written], Vec::new());
    for (name, run) in &mut *runs {
        results.fill(f64::NAN);
        run(&mut results);
        let agree = |(x, y): (&f64, &f64)| (x - y).abs() <= f64::EPSILON.sqrt() * y.abs().max(1.0);
        assert_eq!(results.iter().zip(expected).position(|pair| !agree(pair)), None, "{name} differs");
        repeats.push((SAMPLE_SECONDS / seconds(|| run(&mut results))).ceil());
    }
    let plain = (read + written >= UNCACHED_ENTRIES).then(|| random::<f64>(0, &[read + written]));
    race(runs.len() + usize::from(plain.is_some()), |k, _| match (runs.get_mut(k), &plain) {
        (Some((_, run)), _) => {
            seconds(|| (0..repeats[k] as usize).for_each(|_| run(black_box(&mut results)))) / repeats[k]
        }
        (None, plain) => seconds(|| plain.iter().for_each(|plain| stream(&[plain.as_slice().unwrap()]))),
    })
}

pub fn whole(part: &mut Part) -> Result<(), String> {
    part.table(&["Program", "Floor", "fusemat", "Fastest peer", "Speed-up", "Target"]);
    let mut starts = Vec::new();
    for Program { name, target, most_kernels, contest } in programs() {
        if !part.wants(&name) {
            continue;
        }
        let Contest { ours, peers, entries } = contest();
        _ = std::fs::remove_dir_all(crate::cache().join("kernels"));
        let (mut expected, mut built) = (vec![f64::NAN; entries[1]], None);
        let first = seconds(|| built.insert(ours(&Device::cpu())).1(&mut expected));
        let planning = race(1, |_, _| seconds(|| drop(ours(&Device::cpu()))))[0];
        let (plan, run) = built.expect("it has just been built");
        let kernels = [plan, ours(&Device::simulator()).0].map(|plan| plan.kernels().len());
        starts.push((name.clone(), [first, planning], kernels, most_kernels));

        let mut runs: Vec<_> = [("fusemat", run)].into_iter().chain(peers).collect();
        let times = times(&mut runs, entries, &expected);
        let (own, floor) = (times[0], times.get(runs.len()).copied());
        let fastest = runs.iter().zip(&times).skip(1).min_by(|a, b| a.1.total_cmp(b.1));
        let ((peer, _), theirs) = fastest.ok_or("a program has no peer")?;
        let verdict = match target {
            Target::Speedup(least)
                if theirs / own < least && floor.is_some_and(|floor| own <= NEAR_THE_FLOOR * floor) =>
            {
                part.verdict(format!("{least}× or the floor"), true)
            }
            Target::Speedup(least) => part.verdict(format!("{least}×"), theirs / own >= least),
            Target::Microseconds(most) => part.verdict(format!("{most} µs"), own * 1e6 <= most),
        };
        let [floor, peer] =
            [floor.map(duration).unwrap_or_default(), format!("{peer}, {}", duration(*theirs))];
        part.row([name, floor, duration(own), peer, format!("{:.2}×", theirs / own), verdict]);
    }

    part.table(&["Program", "First result", "Planning", "Kernels: CPU, CUDA", "Limits"]);
    for (name, [first, planning], kernels, most_kernels) in starts {
        let few = most_kernels.is_none_or(|most| kernels.iter().all(|count| *count <= most));
        let limit = most_kernels.map(|most| format!(", {most} kernels")).unwrap_or_default();
        let met = few && first <= FIRST_SECONDS && planning <= PLANNING_SECONDS;
        let verdict = part.verdict(format!("{FIRST_SECONDS} s, {PLANNING_SECONDS} s{limit}"), met);
        part.row([
            name,
            duration(first),
            duration(planning),
            format!("{}, {}", kernels[0], kernels[1]),
            verdict,
        ]);
    }
    Ok(())
}
