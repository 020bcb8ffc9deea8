//! The headline workloads, against Rust's libraries and Python's.

use fusemat::Device;

use crate::page::{Part, WITHIN_A_TENTH, digits, duration};
use crate::programs::series::{SERIES, dynamics, gains, observations, smoothed};
use crate::python::{FRAMEWORKS, Python};
use crate::workloads::{self, Workload};

/// The speed-up over the fastest Rust peer that a solve of each order should reach.
pub const SOLVE_TARGETS: [(usize, f64); 5] = [(4, 10.0), (8, 8.0), (16, 5.0), (32, 3.5), (64, 1.2)];
pub const TRIDIAGONAL_TARGETS: [(usize, f64); 2] = [(64, 3.5), (512, 2.5)];
pub const KALMAN_TARGET: (usize, f64) = (8, 3.5);

struct Row {
    name: String,
    target: Option<f64>,
    /// Its routine in `frameworks.py`, if it has one.
    routine: Option<&'static str>,
    workload: Box<dyn Fn() -> Workload<f64>>,
}

fn rows(part: &Part) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |name: &str, target: Option<f64>, routine, workload: Box<dyn Fn() -> Workload<f64>>| {
        rows.extend(part.wants(name).then(|| Row { name: name.into(), target, routine, workload }));
    };
    for (n, target) in SOLVE_TARGETS {
        add(
            &format!("pivoted solve, n = {n}"),
            Some(target),
            Some("solve"),
            Box::new(move || workloads::solve(n)),
        );
    }
    add("ridge, 32×8", Some(2.5), Some("ridge"), Box::new(workloads::ridge));
    let kalman = Box::new(|| workloads::kalman(KALMAN_TARGET.0));
    add("Kalman update, 8 states, 4 measurements", Some(KALMAN_TARGET.1), Some("kalman"), kalman);
    for (n, target) in TRIDIAGONAL_TARGETS {
        let workload = |dominant| Box::new(move || workloads::tridiagonal(n, dominant));
        add(&format!("tridiagonal, dominant, n = {n}"), Some(target), Some("tridiagonal"), workload(true));
        add(&format!("tridiagonal, pivoted, n = {n}"), None, None, workload(false));
    }
    add("CG, dense n = 32, 20 steps", Some(1.0), Some("cg"), Box::new(workloads::cg));
    add("x + a·p, r − a·q and r·r, an element", Some(1.4), Some("chain"), Box::new(workloads::chain));
    for n in [3, 8] {
        add(&format!("`eigh`, {n}×{n}"), Some(3.0), None, Box::new(move || workloads::eigh(n)));
        add(&format!("`svd`, {n}×{n}"), Some(3.0), None, Box::new(move || workloads::svd(n)));
    }
    add("one solve, n = 2000", Some(WITHIN_A_TENTH), None, Box::new(|| workloads::one_solve(2000)));
    rows
}

/// The formulas, and then the whole programs.
pub fn against_rust(part: &mut Part) -> Result<(), String> {
    part.table(&["Workload", "Floor", "fusemat", "Fastest peer", "Speed-up", "Target"]);
    for Row { name, target, workload, .. } in rows(part) {
        let times = workload().against_peers(&[&Device::cpu()]);
        let (peer, theirs) = times.fastest_rival();
        let [floor, ours, theirs] = [times.floor, times.ours[0], *theirs].map(|ns| duration(ns / 1e9));
        let verdict = part.speedup_or_floor(times.speedup(), target, times.ours[0] / times.floor);
        part.row([name, floor, ours, format!("{peer}, {theirs}")].into_iter().chain(verdict));
    }
    super::programs::speeds(part)
}

pub fn against_python(part: &mut Part) -> Result<(), String> {
    let python = Python::start()?;
    part.table(&[&["Workload", "fusemat, ns"], &FRAMEWORKS[..], &["Speed-up"]].concat());
    for Row { name, routine, workload, .. } in rows(part) {
        let Some(routine) = routine else { continue };
        let (workload, device) = (workload(), Device::cpu());
        let times = workload.against(&[&device], python.load(routine, &workload.inputs));
        let figures = times.ours.iter().chain(times.rivals.iter().map(|(_, ns)| ns)).map(|ns| digits(*ns));
        part.row([name].into_iter().chain(figures).chain([format!("{:.1}×", times.speedup())]));
    }
    let mut series = |name: &str, routine, workload: &dyn Fn() -> Workload<f64>| {
        let Some(workload) = part.wants(name).then(workload) else { return };
        let times =
            workload.against(&[&Device::cpu()], python.load_for(&["jax.jit"], routine, &workload.inputs));
        let [ours, jax] = [times.ours[0], times.rivals[0].1].map(digits);
        part.row([name.into(), ours, String::new(), jax, String::new(), format!("{:.1}×", times.speedup())]);
    };
    series("Kalman filter and smoother, 500 steps", "smoother", &|| {
        let z = observations(SERIES);
        Workload::of_list(vec![z.clone()], vec![smoothed(&z).as_column()])
    });
    series("LQR, 12 states, 4 inputs, 50 steps", "regulator", &|| {
        let dynamics = dynamics();
        Workload::of_list(dynamics.to_vec(), vec![gains(&dynamics)])
    });
    part.line(format!("\nThe versions are {}.", python.versions));
    Ok(())
}
