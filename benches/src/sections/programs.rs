//! Whole programs: their speed, and what it costs to get their first result.

use std::hint::black_box;

use fusemat::Device;

use super::memory::{FUSED_MB, growth, in_child};
use crate::contest::stream;
use crate::data::random;
use crate::page::{Part, duration};
use crate::programs::{Contest, Program, Run, Target, programs};
use crate::race::{race, seconds};

/// Short runs are repeated to fill this many seconds, which hides the clock's own cost.
const SAMPLE_SECONDS: f64 = 0.002;
/// Fewer entries than this may stay in the caches, where the speed of memory is no floor.
const UNCACHED_ENTRIES: usize = 1 << 23;
const FIRST_SECONDS: f64 = 5.0;
const PLANNING_SECONDS: f64 = 0.3;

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

/// A row of the first table for each program.
pub fn speeds(part: &mut Part) -> Result<(), String> {
    for Program { name, target, contest, .. } in programs() {
        if !part.wants(&name) {
            continue;
        }
        let Contest { ours, peers, entries } = contest();
        let (mut expected, mut run) = (vec![f64::NAN; entries[1]], ours(&Device::cpu()).1);
        run(&mut expected);
        let mut runs: Vec<_> = [("fusemat", run)].into_iter().chain(peers).collect();
        let times = times(&mut runs, entries, &expected);
        let (own, floor) = (times[0], times.get(runs.len()).copied());
        let fastest = runs.iter().zip(&times).skip(1).min_by(|a, b| a.1.total_cmp(b.1));
        let ((peer, _), theirs) = fastest.ok_or("a program has no peer")?;
        let verdict = match target {
            Target::Speedup(least) => {
                part.speedup_or_floor(theirs / own, Some(least), own / floor.unwrap_or(0.0))
            }
            Target::Microseconds(most) => {
                [format!("{:.2}×", theirs / own), part.verdict(format!("{most} µs"), own * 1e6 <= most)]
            }
        };
        let figures = [
            floor.map(duration).unwrap_or_default(),
            duration(own),
            format!("{peer}, {}", duration(*theirs)),
        ];
        part.row([name].into_iter().chain(figures).chain(verdict));
    }
    Ok(())
}

/// What each program costs before it runs fast, and beside its data.
pub fn costs(part: &mut Part) -> Result<(), String> {
    part.table(&["Program", "First result", "Planning", "Memory, MB", "Kernels: CPU, CUDA", "Limits"]);
    for (position, Program { name, most_kernels, contest, .. }) in programs().into_iter().enumerate() {
        if !part.wants(&name) {
            continue;
        }
        let cache = tempfile::tempdir().map_err(|fault| fault.to_string())?;
        let [megabytes, first, planning] = in_child("program", position, cache.path())[..] else {
            return Err(format!("{name} gave no figures"));
        };
        let ours = contest().ours;
        let kernels = [Device::cpu(), Device::simulator()].map(|device| ours(&device).0.kernels().len());
        let most = most_kernels.unwrap_or(usize::MAX);
        let limits = [
            (format!("{FIRST_SECONDS} s"), first <= FIRST_SECONDS),
            (format!("{PLANNING_SECONDS} s"), planning <= PLANNING_SECONDS),
            (format!("{FUSED_MB} MB"), megabytes <= FUSED_MB),
            (format!("{most} kernels"), kernels.iter().all(|count| *count <= most)),
        ];
        let broken: Vec<String> =
            limits.into_iter().filter(|(_, met)| !met).map(|(limit, _)| limit).collect();
        let verdict = part
            .verdict(if broken.is_empty() { "all".into() } else { broken.join(" and ") }, broken.is_empty());
        let kernels = format!("{}, {}", kernels[0], kernels[1]);
        part.row([name, duration(first), duration(planning), format!("{megabytes:.0}"), kernels, verdict]);
    }
    Ok(())
}

/// In a fresh process, the memory of a program's first run, its seconds, and those of planning it again.
pub fn first_run(position: usize) -> Vec<f64> {
    let Contest { ours, entries, .. } = (programs()[position].contest)();
    let (mut results, mut first) = (vec![f64::NAN; entries[1]], 0.0);
    let megabytes = growth(|| first = seconds(|| ours(&Device::cpu()).1(&mut results)));
    vec![megabytes, first, race(1, |_, _| seconds(|| drop(ours(&Device::cpu()))))[0]]
}
