//! Generated kernels against the library, on both sides of each threshold between them.

use fusemat::complex::*;
use fusemat::{Matrix, Structure, internals};

use crate::page::{Part, digits};
use crate::workloads;

type Routine = fn(&Matrix<f64>) -> Matrix<f64>;

fn column(a: &Matrix<f64>) -> Matrix<f64> {
    a.col(0).as_column()
}

const ROWS: [(&str, Routine, [usize; 2]); 10] = [
    ("solve", |a| a.solve(&column(a)), [256, 512]),
    ("Cholesky solve", |a| a.assume(Structure::PositiveDefinite).solve(&column(a)), [256, 512]),
    ("inverse", |a| a.inv(), [96, 160]),
    ("`lstsq`", |a| a.lstsq(&column(a)), [96, 192]),
    ("product", |a| a.dot(a), [64, 192]),
    ("`eigh`", |a| a.eigh().1.abs(), [32, 64]),
    ("`svd`", |a| a.svd().0.abs(), [32, 64]),
    ("`eig`, values", |a| a.eig().0.abs().as_column(), [96, 192]),
    ("`eig`, vectors", |a| a.eig().1.abs(), [96, 192]),
    ("complex inverse", |a| Matrix::from_parts(a, &a.t()).inv().abs(), [96, 160]),
];

pub fn thresholds(part: &mut Part) -> Result<(), String> {
    part.table(&["Operation", "Kernel, µs", "Library, µs"]);
    for (name, routine, orders) in ROWS {
        for (n, name) in orders.map(|n| (n, format!("{name}, n = {n}"))) {
            if part.wants(&name) {
                let devices = [1 << 20, 16].map(internals::library_from);
                let times = workloads::large(n, routine).against_peers(&devices.each_ref());
                part.row([name].into_iter().chain(times.ours.iter().map(|ns| digits(ns / 1e3))));
            }
        }
    }
    Ok(())
}
