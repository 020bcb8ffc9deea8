//! Sweeps over sizes, which would show a cliff, or a size at which a peer is ahead.

use fusemat::{Device, Real};

use super::table::{KALMAN_TARGET, SOLVE_TARGETS, TRIDIAGONAL_TARGETS};
use crate::page::{Part, WITHIN_A_TENTH, digits};
use crate::plot::Plot;
use crate::workloads::{self, Workload};

/// The most that the time for a flop may rise from one size to the next.
const MOST_RISE: f64 = 1.5;
/// What a Kalman update smaller than the table's should reach.
const SMALL_KALMAN_TARGET: f64 = 3.0;

/// A size between two that have targets takes the lower of those. Any other must keep up with the peers.
fn target_among(targets: &[(usize, f64)], n: usize) -> f64 {
    match (targets.iter().rfind(|(size, _)| *size <= n), targets.iter().find(|(size, _)| *size >= n)) {
        (Some((_, below)), Some((_, above))) => below.min(*above),
        _ => WITHIN_A_TENTH,
    }
}

/// One plot and one table. `name` is the plot's file and, with a size, what a filter sees of a row.
fn sweep<T: Real>(
    part: &mut Part,
    (name, title): (&str, &str),
    sizes: &[usize],
    workload: impl Fn(usize) -> Workload<T>,
    target: impl Fn(usize) -> f64,
) {
    let mut plot = Plot::new(title, ["n", "ps a flop"], &["fusemat", "the fastest peer", "the floor"]);
    let sizes: Vec<usize> =
        sizes.iter().copied().filter(|n| part.wants(&format!("{name}, n = {n}"))).collect();
    part.line(format!("\n**{title}**"));
    part.table(&[
        "n",
        "Floor, ns",
        "fusemat, ns",
        "ps a flop",
        "Rise",
        "Fastest peer, ns",
        "Speed-up",
        "Target",
    ]);
    let mut last = None;
    for n in sizes {
        let workload = workload(n).with_fastest_peers();
        let times = workload.against_peers(&[&Device::cpu()]);
        let a_flop = |ns: f64| ns * 1e3 * workload.units as f64 / workload.formula.flops as f64;
        let (ours, (peer, theirs)) = (times.ours[0], times.fastest_rival());
        let rise = last.replace(a_flop(ours)).map(|last| a_flop(ours) / last);
        let rise =
            rise.map(|rise| part.verdict(format!("{rise:.2}×"), rise <= MOST_RISE)).unwrap_or_default();
        let verdict = part.speedup_or_floor(times.speedup(), Some(target(n)), ours / times.floor);
        let figures = [times.floor, ours, a_flop(ours)].map(digits);
        let peer = format!("{peer} {}", digits(*theirs));
        part.row([n.to_string()].into_iter().chain(figures).chain([rise, peer]).chain(verdict));
        plot.add(n, [ours, *theirs, times.floor].map(a_flop));
    }
    part.plot(name, &plot);
}

pub fn solve(part: &mut Part) -> Result<(), String> {
    let (orders, target) = (peers::orders(), |n| target_among(&SOLVE_TARGETS, n));
    sweep(part, ("solve-f64", "Pivoted solve, f64"), &orders, workloads::solve::<f64>, target);
    sweep(part, ("solve-f32", "Pivoted solve, f32"), &orders, workloads::solve::<f32>, |_| WITHIN_A_TENTH);
    Ok(())
}

pub fn cholesky(part: &mut Part) -> Result<(), String> {
    let (orders, target) = (peers::orders(), |_| WITHIN_A_TENTH);
    sweep(part, ("cholesky-f64", "Cholesky, f64"), &orders, workloads::cholesky::<f64>, target);
    sweep(part, ("cholesky-f32", "Cholesky, f32"), &orders, workloads::cholesky::<f32>, target);
    Ok(())
}

pub fn kalman(part: &mut Part) -> Result<(), String> {
    let target =
        |n| if n < KALMAN_TARGET.0 { SMALL_KALMAN_TARGET } else { target_among(&[KALMAN_TARGET], n) };
    let title = "Kalman update of n states by ⌈n/2⌉ measurements";
    sweep(part, ("kalman", title), &[2, 3, 4, 5, 6, 7, 8, 10, 12], workloads::kalman, target);
    Ok(())
}

pub fn tridiagonal(part: &mut Part) -> Result<(), String> {
    let (sizes, target) = ([64, 65, 100, 128, 200, 256, 400, 512], |n| target_among(&TRIDIAGONAL_TARGETS, n));
    sweep(
        part,
        ("tridiagonal", "Tridiagonal, dominant"),
        &sizes,
        |n| workloads::tridiagonal(n, true),
        target,
    );
    Ok(())
}
