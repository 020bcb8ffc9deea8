//! What has no peer: latency, planning, and fusemat against itself with its optimisations off.

use std::hint::black_box;

use fusemat::{Device, Matrix, Vector};

use super::memory::in_child;
use super::probes::{convection, limited, tiny};
use crate::data::{needing_pivots, random};
use crate::page::{Part, digits};
use crate::race::{race, seconds};
use crate::workloads::kalman_update;

fn milliseconds(mut work: impl FnMut()) -> f64 {
    race(1, |_, _| seconds(&mut work))[0] * 1e3
}

pub fn latency(part: &mut Part) -> Result<(), String> {
    part.table(&["Measure", "Result", "Target"]);
    let mut row = |name: &str, unit: &str, limit: Option<f64>, measure: &dyn Fn() -> f64| {
        if part.wants(name) {
            limited(part, name, measure(), unit, limit);
        }
    };
    row("building and evaluating 20 operations on a tiny batch, plan cached", "µs", Some(20.0), &|| {
        let (a, b) = (Matrix::new(needing_pivots(1, 4, 3)), Vector::new(random(2, &[4, 3])));
        let device = Device::cpu();
        tiny(&device, &a, &b, 1.0);
        milliseconds(|| (0..1000).for_each(|k| drop(black_box(tiny(&device, &a, &b, 1.0 + f64::from(k))))))
    });

    let batch = |core: &[usize]| [&[1_000_000], core].concat();
    let (matrix, vector) =
        (|r, c| Matrix::<f64>::placeholder(&batch(&[r, c])), |n| Vector::<f64>::placeholder(&batch(&[n])));
    row("planning the Kalman update", "ms", Some(20.0), &|| {
        let (x, p) = kalman_update((vector(8), matrix(8, 8)), matrix(4, 8), matrix(4, 4), vector(4));
        milliseconds(|| drop(Device::cpu().plan((&x, &p)).unwrap()))
    });
    let planning = |x: Matrix<f64>| milliseconds(|| drop(Device::cpu().plan(&x).unwrap()));
    row("planning a chain of 50 factors", "ms", Some(1000.0), &|| {
        let side = |k: usize| 3 + k * 7 % 11;
        planning(
            (1..50).fold(matrix(side(0), side(1)), |product, k| product.dot(&matrix(side(k), side(k + 1)))),
        )
    });
    row("planning a sum of 1,000 products", "ms", Some(1000.0), &|| {
        planning((1..1000).fold(matrix(4, 4), |sum, _| sum + matrix(4, 4).dot(&matrix(4, 4))))
    });
    for steps in [1000, 10_000] {
        row(&format!("planning {steps} unrolled solves"), "ms", None, &|| {
            let a = matrix(4, 4);
            planning((0..steps).fold(matrix(4, 1), |x, _| a.inv().dot(&x) * 0.5 + x))
        });
    }

    let first = |cache: &std::path::Path| in_child("first", 8, cache)[1];
    row("first solve of order 8, empty cache", "ms", Some(1000.0), &|| {
        race(1, |_, _| first(tempfile::tempdir().unwrap().path()) / 1e3)[0] * 1e3
    });
    row("first solve of order 8, kernel on disk", "ms", Some(50.0), &|| {
        first(&crate::cache());
        race(1, |_, _| first(&crate::cache()) / 1e3)[0] * 1e3
    });
    Ok(())
}

pub fn sparse(part: &mut Part) -> Result<(), String> {
    const STEPS: usize = 30;
    let (x, fused) = (convection(1000, STEPS), Device::cpu());
    let devices = [fused.clone(), fused.with_fusion(false).with_rewriting(false)];
    let run = |device: &Device| device.eval_partial(&x).unwrap().0;
    let [ours, theirs] = devices.each_ref().map(run);
    assert!(
        ours.iter().zip(&theirs).all(|(x, y)| (x - y).abs() <= 1e-6 * y.abs().max(1.0)),
        "fusion changes the iterate"
    );
    let times = race(2, |k, _| seconds(|| drop(run(&devices[k]))));
    part.table(&["Workload", "fusemat, ms a step", "With fusion and rewriting off", "Speed-up", "Target"]);
    let verdict = part.speedup(times[1] / times[0], Some(1.3));
    let steps = times.iter().map(|seconds| digits(seconds * 1e3 / STEPS as f64));
    part.row(["BiCG, a million unknowns".into()].into_iter().chain(steps).chain(verdict));
    Ok(())
}
