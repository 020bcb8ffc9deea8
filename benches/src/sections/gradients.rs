//! A loss and its gradient in every input, against JAX and PyTorch. Each loss is the sum of the squared results.

use fusemat::{Device, Matrix, Scalar, Structure, Vector, grad, scan};

use crate::data::{Input, needing_pivots, random, symmetric, systems};
use crate::page::{Part, digits};
use crate::programs::series::{SERIES, filter_step, observations};
use crate::python::Python;
use crate::workloads::{Workload, kalman_update};

const TARGET: f64 = 5.0;
/// The most time that the gradient of a filter's likelihood may take, in runs of the filter.
const MOST_FILTERS: f64 = 5.0;

/// Gradients are as large as the inputs, and the frameworks keep more beside them. So these are a quarter of the usual.
fn count(entries: usize) -> usize {
    systems::<f64>(4 * entries)
}

/// The workload of a loss in these inputs, each of which is a batch of matrices or of vectors.
fn workload(inputs: Vec<Input<f64>>, loss: impl FnOnce(&Vec<Matrix<f64>>) -> Scalar<f64>) -> Workload<f64> {
    let tensor = |input: &Input<f64>| match input.ndim() {
        2 => Vector::new(input.clone()).as_column(),
        _ => Matrix::new(input.clone()),
    };
    let (loss, gradients) = grad(&inputs.iter().map(tensor).collect(), loss);
    Workload::of_list(inputs, [vec![Matrix::from_scalars(&[&[&loss]])], gradients].concat())
}

fn squared(x: &Matrix<f64>) -> Scalar<f64> {
    (x * x).sum()
}

fn solve(n: usize) -> Workload<f64> {
    let count = count(n * n + n);
    workload(vec![needing_pivots(1, count, n), random(2, &[count, n])], |x| squared(&x[0].solve(&x[1])))
}

fn ridge() -> Workload<f64> {
    workload(vec![random(1, &[count(288), 32, 8]), random(2, &[count(288), 32])], |x| {
        squared(&(x[0].t().dot(&x[0]) + Matrix::eye(8) * 0.1).inv().dot(&x[0].t()).dot(&x[1]))
    })
}

fn kalman() -> Workload<f64> {
    let count = count(124);
    let (x, h, z) = (random(1, &[count, 8]), random(2, &[count, 4, 8]), random(3, &[count, 4]));
    workload(vec![x, symmetric(4, count, 8, 9), h, symmetric(5, count, 4, 5), z], |x| {
        let (mean, covariance) =
            kalman_update((x[0].col(0), x[1].clone()), x[2].clone(), x[3].clone(), x[4].col(0));
        mean.dot(&mean) + squared(&covariance)
    })
}

fn tridiagonal(n: usize) -> Workload<f64> {
    let mut inputs = [1, 2, 3, 4].map(|seed| random::<f64>(seed, &[count(4 * n), n]));
    inputs[1] += 4.0;
    workload(inputs.into(), |x| {
        let a = Matrix::tridiagonal(&x[0].col(0), &x[1].col(0), &x[2].col(0));
        squared(&a.assume(Structure::DiagonallyDominant).solve(&x[3]))
    })
}

/// The likelihood of a filter whose six variances are each series' own: with its gradient in those, and alone.
fn likelihood() -> [Workload<f64>; 2] {
    let (variances, z) = ((random::<f64>(3, &[SERIES, 6]) * 0.1 + 0.2).into_shared(), observations(SERIES));
    let (at, series) = (Vector::new(variances.clone()), Vector::new(z.clone()));
    let deviance = |variances: &Vector<f64>| {
        let [q, r] = [0..4, 4..6].map(|range| Matrix::from_diagonal(&variances.slice(range), 0));
        let start = ((Vector::zeros(4), Matrix::eye(4)), Scalar::from(0.0));
        let ((_, sum), ()) = scan(start, series.clone(), |(estimate, sum), z| {
            let (estimate, term) = filter_step(estimate, z, (&q, &r));
            ((estimate, sum + term), ())
        });
        sum
    };
    let (value, gradient) = grad(&at, deviance);
    let [value, alone] = [value, deviance(&at)].map(|value| Matrix::from_scalars(&[&[&value]]));
    [vec![value, gradient.as_column()], vec![alone]]
        .map(|outputs| Workload::of_list(vec![variances.clone(), z.clone()], outputs))
}

pub fn against_python(part: &mut Part) -> Result<(), String> {
    let (python, device) = (Python::start()?, Device::cpu());
    part.table(&["Loss and gradient", "fusemat, ns", "jax.jit", "PyTorch", "Speed-up", "Target"]);
    let row = |part: &mut Part, name: &str, routine: &str, workload: &dyn Fn() -> Workload<f64>| {
        let workload = part.wants(name).then(workload)?;
        let frameworks = &["jax.jit", "PyTorch"][..if routine == "likelihood" { 1 } else { 2 }];
        let times = workload
            .against(&[&device], python.load_for(frameworks, &format!("grad:{routine}"), &workload.inputs));
        let theirs = [0, 1].map(|k| times.rivals.get(k).map_or(String::new(), |(_, ns)| digits(*ns)));
        let verdict = part.speedup(times.speedup(), Some(TARGET));
        part.row([name.into(), digits(times.ours[0])].into_iter().chain(theirs).chain(verdict));
        Some(times.ours[0])
    };
    for n in [4, 8, 16, 32, 64] {
        row(part, &format!("pivoted solve, n = {n}"), "solve", &|| solve(n));
    }
    row(part, "ridge, 32×8", "ridge", &ridge);
    row(part, "Kalman update, 8 states, 4 measurements", "kalman", &kalman);
    for n in [64, 512] {
        row(part, &format!("tridiagonal, dominant, n = {n}"), "tridiagonal", &|| tridiagonal(n));
    }
    let nth = |k: usize| likelihood().into_iter().nth(k).expect("there are two");
    if let Some(ns) = row(part, "likelihood of a filter, 500 steps, 6 parameters", "likelihood", &|| nth(0)) {
        let filters = ns / nth(1).against(&[&device], Vec::new()).ours[0];
        let verdict = part.verdict(format!("at most {MOST_FILTERS}"), filters <= MOST_FILTERS);
        part.line(format!("\nThe last row takes as long as {filters:.1} runs of its filter ({verdict})."));
    }
    part.line(format!("\nThe versions are {}.", python.versions));
    Ok(())
}
