//! Memory, and whatever else only a fresh process can show. Each measure is a child of its own.

use std::hint::black_box;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use fusemat::ndarray::{Array, ArrayD};
use fusemat::{Device, Matrix, Vector};
use tempfile::NamedTempFile;

use super::probes::{convection, limited, tiny};
use crate::data::{needing_pivots, random, symmetric, systems};
use crate::page::Part;
use crate::race::seconds;

/// The most that a fused program may take beyond its inputs and outputs.
pub const FUSED_MB: f64 = 32.0;

/// A figure of this process from the Linux kernel, in MB.
fn resident(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is measured on Linux");
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The most that the process grows by during some work, in MB.
pub fn growth(work: impl FnOnce()) -> f64 {
    // This brings the high-water mark down to the present size.
    std::fs::write("/proc/self/clear_refs", "5").expect("memory is measured on Linux");
    let before = resident("VmRSS");
    work();
    resident("VmHWM") - before
}

/// The figures of a measure in a fresh process, whose kernel cache is in `cache`.
pub fn in_child(kind: &str, n: usize, cache: &Path) -> Vec<f64> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--measure", kind, &n.to_string()]).env("FUSEMAT_CACHE_DIR", cache).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).lines().map(|line| line.parse().unwrap()).collect()
}

/// The child's side of [`in_child`].
pub fn measure(kind: &str, n: usize) -> Vec<f64> {
    let device = Device::cpu();
    let count = if kind == "first" { 1000 } else { systems::<f64>(n * n + n) };
    let (values, vectors) = (|| ArrayD::<f64>::ones(&[count, n][..]), || ArrayD::ones(&[count, n, n][..]));
    let cost = |work: &mut dyn FnMut() -> fusemat::Result<()>| {
        let (before, seconds) = (resident("VmRSS"), seconds(|| work().unwrap()));
        vec![resident("VmHWM") - before, seconds * 1e3]
    };
    match kind {
        "first" | "solve" => {
            let a = Matrix::new(needing_pivots(1, count, n));
            let (x, mut out) = (a.inv().dot(&Vector::new(random(2, &[count, n]))), values());
            cost(&mut || device.eval_into(&x, &mut out))
        }
        "eigh" => {
            let ((w, v), mut out) = (Matrix::new(symmetric(1, count, n, 0)).eigh(), (values(), vectors()));
            cost(&mut || device.eval_into((&w, &v), (&mut out.0, &mut out.1)))
        }
        "svd" => {
            let (u, s, vt) = Matrix::new(random(1, &[count, n, n])).svd();
            let mut out = (vectors(), values(), vectors());
            cost(&mut || device.eval_into((&u, &s, &vt), (&mut out.0, &mut out.1, &mut out.2)))
        }
        "bicg" => cost(&mut || device.eval_partial(&convection(n, 5)).map(drop)),
        "chain" => cost(&mut || {
            let x = (0..n).fold(Vector::new(Array::<f64, _>::zeros(4)), |x, _| x + 1.0);
            device.eval(&x).map(|sums| assert_eq!(sums[[0]], n as f64))
        }),
        "batch" => {
            let solve = |n| device.eval(&Matrix::new(needing_pivots::<f64>(1, n, 4)).solve(&Vector::ones(4)));
            solve(5000).expect("a small batch builds the kernel");
            cost(&mut || solve(n).map(drop))
        }
        "file" => {
            let file = diagonal_file(n).unwrap();
            cost(&mut || fusemat::io::read_matrix_market::<f64>(file.path()).map(drop))
        }
        "steady" => {
            [n / 10, n - n / 10].map(|evaluations| after_changing_batches(&device, evaluations)).into()
        }
        _ => panic!("there is no measure `{kind}`"),
    }
}

fn diagonal_file(n: usize) -> io::Result<NamedTempFile> {
    let mut file = BufWriter::new(NamedTempFile::new()?);
    writeln!(file, "%%MatrixMarket matrix coordinate real general\n{n} {n} {n}")?;
    (1..=n).try_for_each(|i| writeln!(file, "{i} {i} {i}.5"))?;
    Ok(file.into_inner()?)
}

fn after_changing_batches(device: &Device, evaluations: usize) -> f64 {
    let mut rng = fastrand::Rng::with_seed(evaluations as u64);
    let (a, b) = (Matrix::new(needing_pivots(1, 200, 3)), Vector::new(random(2, &[200, 3])));
    for _ in 0..evaluations {
        let some = 0..rng.usize(1..=200);
        black_box(tiny(device, &a.slice_batch(0, some.clone()), &b.slice_batch(0, some), rng.f64() - 0.5));
    }
    resident("VmRSS")
}

pub fn peaks(part: &mut Part) -> Result<(), String> {
    part.table(&["Measure", "Result", "Target"]);
    let mut rows = |(kind, n): (&str, usize), rows: &[(String, &str, Option<f64>)]| {
        if part.wants(&rows[0].0) {
            for ((name, unit, limit), figure) in rows.iter().zip(in_child(kind, n, &crate::cache())) {
                limited(part, name, figure, unit, *limit);
            }
        }
    };
    for (kind, n) in [("solve", 4), ("solve", 32), ("eigh", 3), ("eigh", 8), ("svd", 3), ("svd", 8)] {
        rows(
            (kind, n),
            &[(format!("`{kind}`, n = {n}: peak beyond inputs and outputs"), "MB", Some(FUSED_MB))],
        );
    }
    for side in [316, 1000] {
        rows(("bicg", side), &[(format!("BiCG with {} unknowns: peak", side * side), "MB", None)]);
    }
    for (kind, job) in [
        ("batch", "solves of order 4"),
        ("file", "entries of a Matrix Market file"),
        ("chain", "additions in a chain"),
    ] {
        for n in [100_000, 1_000_000] {
            let row = |what, unit| (format!("{n} {job}: {what}"), unit, None);
            rows((kind, n), &[row("peak", "MB"), row("time", "ms")]);
        }
    }
    let after =
        |count| (format!("resident after {count} evaluations of changing batches and constants"), "MB", None);
    rows(("steady", 100_000), &[after(10_000), after(100_000)]);
    Ok(())
}
