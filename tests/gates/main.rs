//! The gates that default GPU schedules must pass, and proof that a bad kernel fails them.
//!
//! Traffic is counted by the simulator, and resources by NVRTC. Neither needs a GPU. `--nocapture` prints the figures.

#[path = "../common/mod.rs"]
mod common;
mod corpus;

use common::{random, stack};
use corpus::Case;
use fusemat::internals::cuda::resources;
use fusemat::internals::kernels::planner;
use fusemat::internals::simulator::{Counts, Edited, kernels};
use fusemat::{Device, Matrix, Plan, Vector};

const ARCHS: [u32; 3] = [80, 90, 120];
/// What f64 `sin` and `cos` take for their slow path.
const MOST_STACK_BYTES: u64 = 40;
/// Of each block's distinct sectors over the plan's bytes, and of those over the compulsory ones.
const MOST_TRAFFIC: f64 = 1.1;
const LEAST_USEFUL_SHARE: f64 = 0.8;
const MOST_CONFLICTS: f64 = 1.25;
/// On sm_90, longer machine code would run from beyond the instruction cache.
const MOST_CODE_BYTES: usize = 96 << 10;

/// The gates that are broken, each with its figure.
fn broken<const N: usize>(name: &str, gates: [(&str, f64, bool); N]) -> Vec<String> {
    println!("{name}: {}", gates.map(|(gate, figure, _)| format!("{gate} {figure:.2}")).join(", "));
    let failed = gates.into_iter().filter(|(.., passes)| !passes);
    failed.map(|(gate, figure, _)| format!("{name}: {gate} {figure:.2}")).collect()
}

fn traffic_faults(case: &Case, plan: &Plan, counts: Counts) -> Vec<String> {
    let sectors = counts.block_bytes() as f64 / plan.bytes() as f64;
    let declared = plan.bytes() as f64 / case.compulsory_bytes.unwrap_or(plan.bytes()) as f64;
    let (useful, conflicts) = (counts.useful_share(), counts.conflict_ratio());
    let gates = [
        ("sectors over declared", sectors, sectors <= MOST_TRAFFIC || case.gathers),
        ("declared over compulsory", declared, declared <= MOST_TRAFFIC),
        ("useful share", useful, useful >= LEAST_USEFUL_SHARE || case.gathers),
        ("conflict ratio", conflicts, conflicts <= MOST_CONFLICTS),
    ];
    broken(&case.name, gates)
}

fn resource_faults(name: &str, source: &str, arch: u32) -> Vec<String> {
    let used = resources(source, arch).unwrap_or_else(|error| panic!("{name}: {error}"));
    used.warnings.iter().for_each(|warning| println!("{warning}"));
    let code = code_bytes(&used.cubin);
    let gates = [
        ("KB of code", code as f64 / 1024.0, arch != 90 || (1..=MOST_CODE_BYTES).contains(&code)),
        ("warnings", used.warnings.len() as f64, used.warnings.is_empty()),
        ("spilled bytes", used.spill_bytes as f64, used.spill_bytes == 0),
        ("stack bytes", used.stack_bytes as f64, used.stack_bytes <= MOST_STACK_BYTES),
    ];
    broken(&format!("{name} on sm_{arch} in {} registers", used.registers), gates)
}

/// The size of the executable sections of a cubin, which is a 64-bit ELF file.
fn code_bytes(cubin: &[u8]) -> usize {
    const EXECUTABLE: usize = 4;
    let field =
        |at: usize, bytes: usize| cubin[at..at + bytes].iter().rfold(0, |n, byte| n << 8 | *byte as usize);
    let sections = (0..field(0x3c, 2)).map(|k| field(0x28, 8) + k * field(0x3a, 2));
    sections.filter(|at| field(at + 8, 8) & EXECUTABLE != 0).map(|at| field(at + 32, 8)).sum()
}

/// The simulator's own checks are a gate too: any that fires is an error.
fn hold_to_traffic_gates(cases: Vec<Case>) {
    let device = Device::simulator();
    let faults = cases.iter().flat_map(|case| {
        let profile = (case.profile)(&device).unwrap_or_else(|error| panic!("{}: {error}", case.name));
        let counts = kernels(&profile).iter().map(|kernel| kernel.counts).sum();
        traffic_faults(case, &(case.plan)(&device).unwrap(), counts)
    });
    assert_eq!(faults.collect::<Vec<_>>(), [""; 0]);
}

fn hold_to_resource_gates(cases: Vec<Case>) {
    let mut faults = Vec::new();
    for (case, arch) in cases.iter().flat_map(|case| ARCHS.map(|arch| (case, arch))) {
        let plan = (case.plan)(&planner(arch)).unwrap();
        for source in plan.kernels().iter().map(|kernel| kernel.source()) {
            faults.extend(resource_faults(&case.name, source, arch));
        }
    }
    assert_eq!(faults, [""; 0]);
}

macro_rules! gate {
    ($($family:ident),*) => {$(
        mod $family {
            #[test]
            fn traffic() {
                super::hold_to_traffic_gates(super::corpus::$family());
            }

            #[test]
            #[ignore = "needs NVRTC"]
            fn resources() {
                super::hold_to_resource_gates(super::corpus::$family());
            }
        }
    )*};
}
gate!(solves, choleskys, large_factors, ridges, kalman_updates, several_live_matrices);
gate!(spectral, tridiagonals, long_vectors, gemvs, gemms, sparse, series, indexed, complex);

#[test]
#[ignore = "on request: takes minutes, and needs NVRTC"]
fn on_request_more_large_factors() {
    hold_to_traffic_gates(corpus::more_large_factors());
    hold_to_resource_gates(corpus::more_large_factors());
}

#[test]
#[ignore = "on request: takes minutes, and needs NVRTC"]
fn on_request_every_order() {
    hold_to_traffic_gates(corpus::every_order());
    hold_to_resource_gates(corpus::every_order());
}

/// The architectures with the least shared memory for a block, and that many kilobytes. The first has no asynchronous
/// copies, and no reduction across a warp.
const SMALL_CARDS: [(u32, usize); 2] = [(75, 64), (86, 99)];

#[test]
fn kernels_fit_older_and_smaller_cards() {
    let families = [corpus::solves, corpus::choleskys, corpus::several_live_matrices, corpus::tridiagonals];
    let cases = families.iter().flat_map(|family| family()).chain([corpus::solve::<f64>(84)]);
    for (case, (arch, kilobytes)) in
        cases.flat_map(|case| SMALL_CARDS.map(|card| ((case.plan)(&planner(card.0)), card)))
    {
        for source in case.unwrap().kernels().iter().map(|kernel| kernel.source()) {
            let declared = source.split_once("shared[];  // ").and_then(|(_, rest)| rest.split_once(' '));
            assert!(declared.map_or(0, |(bytes, _)| bytes.parse().unwrap()) <= kilobytes << 10, "{source}");
            assert!(arch >= 80 || !(source.contains("cp.async") || source.contains("__reduce_")), "{source}");
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_build_for_a_card_before_sm_80() {
    for n in [12, 33, 64] {
        let plan = (corpus::solve::<f64>(n).plan)(&planner(75)).unwrap();
        assert_eq!(resource_faults("solve", plan.kernels()[0].source(), 75), [""; 0]);
    }
}

#[test]
fn long_recurrences_take_a_thread_each_and_coalesce() {
    let (systems, n) = (131, 3401);
    let [lower, diagonal, upper, b] = [1, 2, 3, 4].map(|seed| stack(&random(seed, systems, n, 1), 1));
    let a = Matrix::tridiagonal(&Vector::new(&lower), &Vector::new(&diagonal), &Vector::new(&upper));
    let x = a.solve(&Vector::new(&b));
    let (device, counted) = Edited::new(str::to_string).open();
    let plan = device.plan(&x).unwrap();
    let source = plan.kernels()[0].source();
    assert!(source.contains("A thread takes each system") && source.contains("char* scratch"), "{source}");

    let x = device.eval(&x).unwrap();
    for (s, i) in (0..systems).flat_map(|s| (0..n).map(move |i| (s, i))) {
        let term = |factor: f64, j: usize| x.get([s, j]).map_or(0.0, |x| factor * x);
        let terms = [
            term(lower[[s, i]], i.wrapping_sub(1)),
            term(diagonal[[s, i]], i),
            term(upper[[s, i]], i + 1),
            -b[[s, i]],
        ];
        let nearby = (i.saturating_sub(2)..i + 3).map(|j| term(1.0, j).abs()).fold(1.0, f64::max);
        assert!(terms.iter().sum::<f64>().abs() <= 1e-10 * nearby, "row {i} of system {s}: {terms:?}");
    }
    let counts: Counts = counted().iter().map(|kernel| kernel.counts).sum();
    assert!(
        counts.useful_share() >= LEAST_USEFUL_SHARE && counts.conflict_ratio() <= MOST_CONFLICTS,
        "{counts:?}"
    );
}

/// `source` with its one `old` replaced.
fn edited(source: &str, old: &str, new: &str) -> String {
    assert_eq!(source.matches(old).count(), 1, "`{old}` in\n{source}");
    source.replace(old, new)
}

#[test]
fn an_uncoalesced_load_fails() {
    // Each lane reads a run of its own, where it should read beside its neighbours.
    let by_runs = |source: &str| {
        edited(source, "A_in[pass * 32 + first * 16 + lane]", "A_in[lane * 16 + first * 16 + pass]")
    };
    let (case, (device, counted)) = (corpus::solve::<f64>(4), Edited::new(by_runs).open());
    (case.evaluate)(&device).unwrap();
    let counts = counted().iter().map(|kernel| kernel.counts).sum();
    let faults = traffic_faults(&case, &(case.plan)(&device).unwrap(), counts);
    assert!(faults.iter().any(|fault| fault.contains("useful share")), "{faults:?}");
}

#[test]
#[ignore = "needs NVRTC"]
fn a_spill_fails() {
    let plan = (corpus::solve::<f64>(8).plan)(&planner(90)).unwrap();
    // So many blocks on a multiprocessor leave each thread 64 registers.
    let starved = edited(plan.kernels()[0].source(), "__launch_bounds__(32, 1)", "__launch_bounds__(32, 32)");
    let faults = resource_faults("starved", &starved, 90);
    assert!(faults.iter().any(|fault| fault.contains("spilled bytes")), "{faults:?}");
}
