//! Schedules side by side: the default and the tuned one, and the three formulations of LU.

use fusemat::Device;

use crate::page::{Part, WITHIN_A_TENTH, digits};
use crate::plot::Plot;
use crate::workloads::{self, Workload};

/// As in the GPU bundle.
const SHAPES: [(usize, usize); 7] = [
    (1_000_000, 4),
    (100_000, 40),
    (10_000, 400),
    (2000, 2000),
    (400, 10_000),
    (40, 100_000),
    (4, 1_000_000),
];
const FORMULATIONS: [&str; 3] = ["right-looking", "left-looking", "crout"];

/// One plot and one table, with a row for each name, place on the plot's axis and workload.
fn tuned<W: FnOnce() -> Workload<f64>>(
    part: &mut Part,
    (name, title, axis): (&str, &str, &'static str),
    rows: impl IntoIterator<Item = (String, usize, W)>,
) {
    let mut plot = Plot::new(title, [axis, "ns an entry"], &["default", "faer", "the floor", "tuned"]);
    part.line(format!("\n**{title}**"));
    part.table(&["Shape", "Floor, ns", "Default", "Tuned", "faer", "Tuned over faer", "Target", "Won by"]);
    for (shape, x, workload) in rows {
        if !part.wants(&format!("{name}, {shape}")) {
            continue;
        }
        let (workload, default, tuned) = (workload(), Device::cpu(), Device::cpu());
        let tuning = (workload.formula.tune)(&tuned).to_string();
        crate::forget_tuning();
        let winners: Vec<&str> =
            tuning.lines().filter_map(|line| line.trim().strip_prefix("Won by ")).collect();
        let winners = if winners.is_empty() { "the default".into() } else { winners.join("; ") };

        let times = workload.against_peers(&[&default, &tuned]);
        let (default, tuned, faer) = (times.ours[0], times.ours[1], times.fastest_rival().1);
        let verdict = part.speedup(faer / tuned, Some(WITHIN_A_TENTH));
        let figures = [times.floor, default, tuned, faer].map(digits);
        part.row([shape].into_iter().chain(figures).chain(verdict).chain([winners]));
        plot.add(x, [default, faer, times.floor, tuned]);
    }
    part.plot(name, &plot);
}

pub fn gemv(part: &mut Part) -> Result<(), String> {
    let row = |(m, n), transposed| (format!("{m}×{n}"), n, move || workloads::gemv((m, n), transposed));
    tuned(part, ("gemv", "A·x", "columns"), SHAPES.map(|shape| row(shape, false)));
    tuned(part, ("gemv-transposed", "Aᵀ·x", "columns"), [0, 1, 3, 5, 6].map(|k| row(SHAPES[k], true)));
    Ok(())
}

pub fn nrm2(part: &mut Part) -> Result<(), String> {
    let lengths = (3..=8).map(|power| 10usize.pow(power));
    tuned(part, ("nrm2", "‖x‖", "entries"), lengths.map(|n| (n.to_string(), n, move || workloads::norm(n))));
    Ok(())
}

pub fn formulations(part: &mut Part) -> Result<(), String> {
    part.table(&["Pivoted solve", "Default, ns", "Right-looking", "Left-looking", "Crout"]);
    for n in [8, 16, 32, 64, 128] {
        let name = format!("n = {n}");
        if part.wants(&name) {
            let (workload, devices) = (workloads::solve::<f64>(n), [(); 4].map(|()| Device::cpu()));
            for (device, formulation) in devices[1..].iter().zip(FORMULATIONS) {
                (workload.formula.impose)(device, "formulation", formulation);
            }
            let times = workload.against(&devices.each_ref(), Vec::new());
            part.row([name].into_iter().chain(times.ours.into_iter().map(digits)));
        }
    }
    Ok(())
}
