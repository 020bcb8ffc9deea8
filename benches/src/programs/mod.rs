//! Whole programs, written as a user would, each beside the plain Rust that it would replace.
//!
//! To add one, write a function that gives its [`Contest`], and list it in [`programs`].

mod application;
mod complex;
mod elementary;
mod elements;
mod grids;
mod hires;
mod indexed;
mod kinematics;
pub mod series;
mod spots;

use fusemat::{Device, Plan, Tensor};

/// One run of a contender, which writes all its results to a slice.
pub type Run = Box<dyn FnMut(&mut [f64])>;

/// Builds fusemat's program for a device, and gives its plan beside the run.
pub type Build = Box<dyn Fn(&Device) -> (Plan, Run)>;

/// A program's data, with the ways to run it.
pub struct Contest {
    pub ours: Build,
    /// Each must give fusemat's results, to √ε.
    pub peers: Vec<(&'static str, Run)>,
    /// The entries that a run reads from its inputs, and those of its results.
    pub entries: [usize; 2],
}

/// Evaluates one tensor into the results.
pub fn evaluating<const R: usize>(program: Tensor<f64, R>) -> Build {
    Box::new(move |device: &Device| {
        let (program, device) = (program.clone(), device.clone());
        let plan = device.plan(&program).unwrap();
        (plan, Box::new(move |results: &mut [f64]| device.eval_into(&program, results).unwrap()) as Run)
    })
}

pub enum Target {
    /// Over the fastest peer. A run near the floor meets it too.
    Speedup(f64),
    Microseconds(f64),
}

pub struct Program {
    pub name: String,
    pub target: Target,
    /// On the CPU and in CUDA alike.
    pub most_kernels: Option<usize>,
    pub contest: Box<dyn Fn() -> Contest>,
}

pub fn programs() -> Vec<Program> {
    use Target::{Microseconds, Speedup};
    let mut all = Vec::new();
    let mut add = |name: &str, target, most_kernels, contest: Box<dyn Fn() -> Contest>| {
        all.push(Program { name: name.into(), target, most_kernels, contest });
    };
    for (count, target) in [(10, Microseconds(1.5)), (100, Speedup(2.0)), (10_000, Speedup(5.0))] {
        let name = format!("3×3 solves on a `Vec<Matrix3>`, {count} systems");
        add(&name, target, Some(2), Box::new(move || application::solves(count)));
    }
    add(
        "3-state Kalman update on column-major views, 1000 systems",
        Speedup(2.0),
        Some(2),
        Box::new(application::kalman),
    );
    for (name, contest) in elementary::CONTESTS {
        add(&format!("{name}, 10⁷ entries"), Speedup(3.0), None, Box::new(contest));
    }
    add("Kalman filter and smoother, 10,000 × 500 steps", Speedup(2.0), Some(2), Box::new(series::smoother));
    add("LQR, 12 states, 4 inputs, 50 steps", Speedup(2.5), Some(2), Box::new(series::regulator));
    add(
        "block-tridiagonal solve, 64 blocks of 5×5",
        Speedup(2.5),
        Some(2),
        Box::new(series::block_tridiagonal),
    );
    add("inverse kinematics, 7 joints, 20,000 arms", Speedup(2.5), Some(2), Box::new(kinematics::contest));
    add("ADI step on 160³", Speedup(1.5), None, Box::new(|| grids::adi(false)));
    add("periodic ADI step on 160³", Speedup(1.5), None, Box::new(|| grids::adi(true)));
    add("10,000 splines of 64 knots, at 128 points each", Speedup(1.2), Some(2), Box::new(indexed::splines));
    for k in [8, 64] {
        add(
            &format!("k-means step, 100,000 × 3, K = {k}"),
            Speedup(2.0),
            Some(4),
            Box::new(move || indexed::kmeans(k)),
        );
    }
    add("Gaussian-mixture step, 100,000 × 3, K = 8", Speedup(2.5), Some(4), Box::new(indexed::mixture));
    add("stiffness of 20,000 hexahedra", Speedup(2.0), Some(2), Box::new(elements::hexahedra));
    add("20 steps of CG on 196,608 tetrahedra", Speedup(1.2), None, Box::new(elements::tetrahedra));
    add("one 256×256 matrix times 10,000 vectors", Speedup(0.9), None, Box::new(indexed::shared_matrix));
    add(
        "complex MMSE detection, 100,000 channels of 16×4",
        Speedup(3.0),
        Some(2),
        Box::new(complex::detection),
    );
    add("complex solves, n = 4", Speedup(3.0), Some(1), Box::new(complex::solves::<4>));
    add("complex solves, n = 8", Speedup(3.0), Some(1), Box::new(complex::solves::<8>));
    add("complex solves, n = 16", Speedup(3.0), Some(1), Box::new(complex::solves::<16>));
    add("eigenvalues of real 4×4 matrices", Speedup(2.0), None, Box::new(complex::eigenvalues::<4>));
    add("eigenvalues of real 12×12 matrices", Speedup(2.0), None, Box::new(complex::eigenvalues::<12>));
    add("20,000 bounded fits of a spot on 7×7 pixels", Speedup(4.0), Some(2), Box::new(spots::contest));
    add("HIRES by a Rosenbrock method, 2000 systems", Speedup(3.0), Some(2), Box::new(hires::contest));
    all
}
