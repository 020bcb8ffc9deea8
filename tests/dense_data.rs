//! The solvers on real data.

mod common;
#[path = "common/lapack.rs"]
mod lapack;

use common::*;
use fusemat::io::read_matrix_market;
use fusemat::{Algorithm, Device, FailureKind, Matrix, Scalar, Structure, Vector};
use lapack::*;

fn read(name: &str) -> Matrix<f64> {
    read_matrix_market(data_dir().join(format!("matrices/{name}.mtx"))).unwrap()
}

/// LAPACK's ratio for a solve with `a`, whose entries are `dense`.
fn ratio_of(device: &Device, a: &Matrix<f64>, dense: &Dense) -> f64 {
    let b = right_hand_sides::<f64>(std::slice::from_ref(dense), 1);
    let x = device.eval(&a.solve(&tensor::<f64, 1>(&b))).unwrap();
    solve_ratio::<f64>(dense, &unstack(&x)[0], &b[0])
}

fn solves(name: &str, definite: bool) {
    let a = read(name);
    let (n, dense) = (a.nrows(), single(&Device::cpu().eval(&a).unwrap()));
    let promised = definite.then(|| a.assume(Structure::PositiveDefinite));
    at_order(n, |device, on| {
        if n <= 70 || on != "simulator" {
            for a in promised.iter().chain([&a]) {
                accept(ratio_of(device, a, &dense) / if n > 50 { n as f64 } else { 1.0 }, name, on);
            }
        }
    });
}

#[test]
#[ignore = "needs real data"]
fn every_nonsingular_matrix_is_solved() {
    ["LFAT5", "bcsstk02_converted", "lund_a", "494_bus", "gr_30_30"]
        .into_iter()
        .for_each(|name| solves(name, true));
    for name in ["cage5", "west0067", "olm500", "watt_2", "can_24", "plskz362_converted"] {
        solves(name, false);
    }
}

#[test]
#[ignore = "needs real data"]
fn ragusa16_is_singular() {
    let a = read("Ragusa16");
    on_devices(|device, name| {
        let (_, status) = device.eval_partial(&a.solve(&Vector::ones(a.nrows()))).unwrap();
        assert_eq!(
            status.failures().map(|f| f.kind()).collect::<Vec<_>>(),
            [FailureKind::Singular],
            "{name}"
        );
    });
}

#[test]
#[ignore = "needs real data"]
fn the_bands_of_olm500_are_found() {
    let a = read("olm500");
    let dense = single(&Device::cpu().eval(&a).unwrap());
    at_order(500, |device, name| {
        for a in [a.clone(), tensor(std::slice::from_ref(&dense))] {
            let found = device.detect_structure(&a).unwrap();
            let promised = a.assume(Structure::Banded { lower: 2, upper: 3 });
            let [found_plan, promised_plan] =
                [&found, &promised].map(|a| device.plan(&a.solve(&Vector::ones(500))).unwrap());
            assert_eq!(found_plan.algorithms(), [Algorithm::BandLu], "{name}");
            assert_eq!(found_plan.flops(), promised_plan.flops(), "{name}\n{found_plan}\n{promised_plan}");
            accept(ratio_of(device, &found, &dense), "olm500", name);
        }
    });
}

#[test]
#[ignore = "needs real data"]
fn lstsq_gives_the_certified_digits() {
    for set in ["Longley", "Norris", "Pontius", "Wampler1", "Wampler2"] {
        let text = std::fs::read_to_string(data_dir().join(format!("regression/{set}.dat"))).unwrap();
        let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
        let number = |word: &&str| word.parse::<f64>().unwrap();
        let estimates = lines[30..].iter().take_while(|words| !words.is_empty());
        let certified: Vec<f64> = estimates.map(|words| number(&words[1])).collect();
        let rows = lines[60..].iter().filter(|words| !words.is_empty());
        let rows: Vec<Vec<f64>> = rows.map(|words| words.iter().map(number).collect()).collect();

        // A set with one predictor is a polynomial in it.
        let term = |i: usize, j: usize| {
            if j == 0 || rows[i].len() == 2 { rows[i][1].powi(j as i32) } else { rows[i][j] }
        };
        let design = tensor::<f64, 2>(&[Dense::from_fn(rows.len(), certified.len(), term)]);
        let fit = design.lstsq(&tensor::<f64, 1>(&[Dense::from_fn(rows.len(), 1, |i, _| rows[i][0])]));
        on_devices(|device, name| {
            for (got, certified) in device.eval(&fit).unwrap().iter().zip(&certified) {
                let digits = -(got / certified - 1.0).abs().log10();
                assert!(digits >= 8.5, "{set} on {name}: {digits:.1} digits of {certified}");
            }
        });
    }
}

#[test]
#[ignore = "needs real data"]
fn a_kalman_filter_gives_the_nile_its_likelihood() {
    let text = std::fs::read_to_string(data_dir().join("nile.csv")).unwrap();
    let flows = text.lines().skip(1).map(|line| line.split_once(',').unwrap().1.parse::<f64>().unwrap());
    let variance = |value: f64| Matrix::eye(1) * value;
    on_devices(|device, name| {
        let (mut mean, mut covariance, mut total) = (Vector::zeros(1), variance(1e7), Scalar::from(0.0));
        for (year, flow) in flows.clone().enumerate() {
            let spread = (&covariance + variance(15099.0)).assume(Structure::PositiveDefinite);
            let (surprise, gain) = (Vector::ones(1) * flow - &mean, covariance.dot(&spread.inv()));
            let term =
                spread.slogdet().1 + surprise.dot(&spread.solve(&surprise)) + std::f64::consts::TAU.ln();
            let next = (
                &(&mean + gain.dot(&surprise)),
                &((Matrix::eye(1) - &gain).dot(&covariance) + variance(1469.1)),
                &(&total - term * if year == 0 { 0.0 } else { 0.5 }),
            );
            (mean, covariance, total) = device.compute(next).unwrap();
        }
        let total = device.eval(&total).unwrap()[[]];
        assert!((total + 632.54421).abs() < 1e-5, "{total} on {name}");
    });
}
