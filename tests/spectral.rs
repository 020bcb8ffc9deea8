//! `eigh`, `svd` and `expm`.

mod common;
#[path = "common/lapack.rs"]
mod lapack;

use common::*;
use fusemat::FailureKind::NotFinite;
use fusemat::ndarray::Array3;
use fusemat::{Algorithm, Device, ErrorKind, Matrix, Real};
use lapack::*;

/// Even, repeated, clustered and graded values; then half of them zero, all but one, and all.
fn spectra<T: Real>(n: usize) -> Vec<Vec<f64>> {
    let of = |value: &dyn Fn(usize) -> f64| (0..n).map(value).collect();
    vec![
        of(&|k| (k + 1) as f64),
        of(&|k| (1 + k % 2) as f64),
        of(&|k| 1.0 + k as f64 * 8.0 * epsilon::<T>()),
        graded(n, conditions::<T>()[1]),
        graded(n, conditions::<T>()[2]),
        of(&|k| (k % 2 * k) as f64),
        of(&|k| f64::from(k == 0)),
        of(&|_| 0.0),
    ]
}

/// Adds the first matrix near underflow and overflow, one with graded rows and columns, and a block of ones.
fn with_hard_cases<T: Real>(mut kinds: Vec<Dense>) -> Vec<Dense> {
    let (a, (m, n)) = (kinds[0].clone(), kinds[0].shape());
    let weights = graded(m.max(n), epsilon::<T>().recip());
    kinds.extend(extremes::<T>().map(|norm| &a * (norm / n as f64)));
    kinds.push(Dense::from_fn(m, n, |i, j| a[(i, j)] * (weights[i] * weights[j])));
    kinds.push(Dense::from_fn(m, n, |i, j| f64::from(2 * i < m && 2 * j < n)));
    kinds.into_iter().map(rounded::<T>).collect()
}

/// The batch with two more systems, whose first entry in the last row is NaN or infinite.
fn with_strays(a: &[Dense]) -> Vec<Dense> {
    let stray = |value| {
        let mut stray = a[0].clone();
        stray[(a[0].nrows() - 1, 0)] = value;
        stray
    };
    [a, &[f64::NAN, f64::INFINITY].map(stray)].concat()
}

fn eigh<T: Real>(n: usize) {
    let alternating = |values: Vec<f64>| {
        values.iter().zip([1.0, 1.0, -1.0].iter().cycle()).map(|(x, sign)| x * sign).collect::<Vec<_>>()
    };
    let mut kinds: Vec<Dense> =
        spectra::<T>(n).into_iter().map(|values| with_eigenvalues(&alternating(values))).collect();
    kinds.push(diagonal(&(0..n).map(|k| 2.0 * (n - k) as f64).collect::<Vec<_>>()));
    let a = with_hard_cases::<T>(kinds);
    let (w, v) = tensor::<T, 2>(&with_strays(&each(a.len(), |k| poisoned(&a[k], |i, j| j > i)))).eigh();
    at_order(n, |device, name| {
        let ((w, v), status) = device.eval_partial((&w, &v)).unwrap();
        let strays = vec![(a.len(), NotFinite), (a.len() + 1, NotFinite)];
        assert_eq!(
            [failures(&status, 0), failures(&status, 1)],
            [strays.clone(), strays],
            "order {n} on {name}"
        );
        let (w, v) = (unstack(&w), unstack(&v));
        assert!(
            w[a.len()..].iter().chain(&v[a.len()..]).flatten().all(|x| x.is_nan()),
            "order {n} on {name}"
        );
        for (k, a) in a.iter().enumerate() {
            let context = format!("kind {k} of order {n} on {name}");
            assert!(w[k].iter().is_sorted(), "{context}");
            let error = a - &v[k] * diagonal(w[k].as_slice()) * v[k].transpose();
            // For eigenvalues LAPACK doubles both the unit roundoff and the threshold.
            accept(ratio::<T>(&error, a, n) / 4.0, "eigh", &context);
            accept(orthogonality::<T>(&v[k]) / 4.0, "v", &context);
        }
    });
}

fn svd<T: Real>(m: usize, n: usize) {
    let a = with_hard_cases::<T>(
        spectra::<T>(m.min(n)).iter().map(|values| with_singular_values(m, n, values)).collect(),
    );
    let (u, s, vt) = tensor::<T, 2>(&with_strays(&a)).svd();
    at_order(m, |device, name| {
        let ((u, s, vt), status) = device.eval_partial((&u, &s, &vt)).unwrap();
        for output in 0..3 {
            assert_eq!(
                failures(&status, output),
                [(a.len(), NotFinite), (a.len() + 1, NotFinite)],
                "{m}x{n} on {name}"
            );
        }
        let [u, s, vt] = [u, s, vt].map(|array| unstack(&array));
        assert!([&u, &s, &vt].iter().flat_map(|all| &all[a.len()..]).flatten().all(|x| x.is_nan()), "{name}");
        for (k, a) in a.iter().enumerate() {
            let context = format!("kind {k} of {m}x{n} on {name}");
            assert!(s[k].iter().rev().is_sorted() && s[k].min() >= 0.0, "{context}");
            accept(
                ratio::<T>(&(a - &u[k] * diagonal(s[k].as_slice()) * &vt[k]), a, m.max(n)),
                "svd",
                &context,
            );
            accept(orthogonality::<T>(&u[k]), "u", &context);
            accept(orthogonality::<T>(&vt[k].transpose()), "vt", &context);
        }
    });
}

#[test]
fn eigh_meets_the_ratios() {
    [1, 3, 8].into_iter().for_each(eigh::<f64>);
    [2, 6].into_iter().for_each(eigh::<f32>);
}

#[test]
fn svd_meets_the_ratios() {
    [(1, 1), (3, 3), (8, 8), (4, 9)].into_iter().for_each(|(m, n)| svd::<f64>(m, n));
    [(2, 2), (7, 1), (20, 5)].into_iter().for_each(|(m, n)| svd::<f32>(m, n));
}

#[test]
#[ignore = "slow on the simulator"]
fn eigh_meets_the_ratios_in_a_block() {
    [31, 32, 64].into_iter().for_each(eigh::<f64>);
    [33, 34].into_iter().for_each(eigh::<f32>);
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_svd_meets_the_ratios_in_a_block() {
    svd::<f64>(64, 64);
    svd::<f32>(33, 33);
}

#[test]
#[cfg_attr(not(feature = "faer"), ignore = "needs faer")]
fn the_library_meets_the_ratios() {
    through_the_library(|| {
        eigh::<f32>(17);
        svd::<f32>(17, 17);
        svd::<f64>(36, 17);
    });
}

/// From order 128 faer divides and conquers: for `eigh`, and for `svd` if it were let.
#[test]
#[ignore = "on request: takes minutes unless it is optimised"]
fn on_request_the_library_meets_the_ratios_at_larger_orders() {
    through_the_library(|| {
        eigh::<f64>(131);
        eigh::<f32>(260);
        svd::<f64>(256, 256);
        svd::<f32>(260, 131);
    });
}

#[test]
fn only_the_vectors_in_use_are_computed() {
    let (symmetric, tall) = (tensor::<f64, 2>(&definite(1, 5, 4)), tensor::<f64, 2>(&random(2, 5, 5, 3)));
    let ((w, v), (u, s, vt)) = (symmetric.eigh(), tall.svd());
    let device = Device::cpu();
    let (all, values) = (device.plan((&w, &v, &u, &s, &vt)).unwrap(), device.plan((&w, &s)).unwrap());
    assert_eq!([all.algorithms(), values.algorithms()], [[Algorithm::Eigh, Algorithm::Svd]; 2]);
    assert!(w.plan().unwrap().flops() < v.plan().unwrap().flops());
    let costs = [s.plan(), u.plan(), vt.plan(), device.plan((&u, &vt))].map(|plan| plan.unwrap().flops());
    assert!(costs[0] < costs[1].min(costs[2]) && costs[1].max(costs[2]) < costs[3], "{costs:?}");

    on_devices(|device, name| {
        let (w_all, _, u_all, s_all, vt_all) = device.eval((&w, &v, &u, &s, &vt)).unwrap();
        let (w_alone, s_alone) = device.eval((&w, &s)).unwrap();
        let (u_alone, vt_alone) = (device.eval(&u).unwrap(), device.eval(&vt).unwrap());
        for (alone, all) in [(w_alone, w_all), (s_alone, s_all), (u_alone, u_all), (vt_alone, vt_all)] {
            assert_close(&alone, &all, 100.0, name);
        }
    });
}

/// Matrices of order `n` with their exponentials, over norms from 10⁻⁸ to 10³.
fn exponentials<T: Real>(n: usize) -> Vec<(Dense, Dense)> {
    let in_corner = |block: [f64; 4], rest: f64| {
        Dense::from_fn(n, n, |i, j| if i.max(j) < 2 { block[2 * i + j] } else { rest * f64::from(i == j) })
    };
    let general = random(1, 1, n, n).remove(0) / n as f64;
    let mut cases = Vec::new();
    for t in [1e-8f32, 1e-3, 0.9, 2.0, 7.0, 60.0, 1e3].map(f64::from) {
        cases
            .push((in_corner([0.0, -t, t, 0.0], 0.0), in_corner([t.cos(), -t.sin(), t.sin(), t.cos()], 1.0)));
        cases.push((in_corner([0.0, t, 0.0, 0.0], 0.0), in_corner([1.0, t, 0.0, 1.0], 1.0)));
        let coupling = (-1f64).exp() * (1.0 - t).exp_m1() / (1.0 - t);
        cases.push((
            in_corner([-1.0, 1.0, 0.0, -t], 0.0),
            in_corner([(-1f64).exp(), coupling, 0.0, (-t).exp()], 1.0),
        ));
        let independent = [(&general - general.transpose()) * t, &general * t.min(60.0)].map(rounded::<T>);
        cases.extend(independent.map(|a| (a.clone(), a.exp())));
    }
    cases
}

#[test]
fn expm_agrees_with_closed_forms_and_with_nalgebra() {
    fn at<T: Real>(n: usize) {
        let (a, expected): (Vec<_>, Vec<_>) = exponentials::<T>(n).into_iter().unzip();
        let x = tensor::<T, 2>(&with_strays(&a)).expm();
        at_order(n, |device, name| {
            let (x, status) = device.eval_partial(&x).unwrap();
            assert_eq!(failures(&status, 0), [(a.len(), NotFinite), (a.len() + 1, NotFinite)], "{name}");
            let x = unstack(&x);
            assert!(x[a.len()..].iter().flatten().all(|x| x.is_nan()), "{name}");
            for (k, (a, expected)) in a.iter().zip(&expected).enumerate() {
                let error = one_norm(&(&x[k] - expected)) / one_norm(expected);
                let bound = 100.0 * n as f64 * epsilon::<T>() * one_norm(a).max(1.0);
                assert!(error <= bound, "case {k} of order {n} on {name}: {error:e} is over {bound:e}");
            }
        });
    }
    [3, 12].into_iter().for_each(at::<f64>);
    [2, 6].into_iter().for_each(at::<f32>);
}

#[test]
fn a_system_does_not_depend_on_its_neighbours() {
    let easy = diagonal(&[1.0, 1.0, 2.0, 2.0]) / 4.0;
    let outputs = |neighbour: Dense| {
        let a = tensor::<f64, 2>(&[easy.clone(), neighbour]);
        Matrix::block(&[&[&a.eigh().1, &a.svd().0, &a.expm()]])
    };
    on_devices(|device, name| {
        let [alone, beside] =
            [easy.clone(), &definite(1, 1, 4)[0] * 50.0].map(|neighbour| device.eval(&outputs(neighbour)));
        assert_eq!(unstack(&alone.unwrap())[0], unstack(&beside.unwrap())[0], "{name}");
    });
}

/// No finite matrix is known to need the sweeps that are allowed, so the kernels are edited to allow one.
#[test]
#[cfg(target_os = "linux")]
fn sweeps_that_run_out_fail_their_system_alone() {
    let (device, _) =
        fusemat::internals::simulator::Edited::new(|source| source.replace("< 60;", "< 1;")).open();
    let a = tensor::<f64, 2>(&[diagonal(&[3.0, 1.0, 2.0]), definite(1, 1, 3).remove(0)]);
    let ((w, s), status) = device.eval_partial((&a.eigh().0, &a.svd().1)).unwrap();
    assert_eq!([failures(&status, 0), failures(&status, 1)], [[(1, fusemat::FailureKind::NotConverged)]; 2]);
    let (w, s) = (unstack(&w), unstack(&s));
    assert_eq!([w[0].as_slice(), s[0].as_slice()], [[1.0, 2.0, 3.0], [3.0, 2.0, 1.0]]);
    assert!(w[1].iter().chain(&s[1]).all(|x| x.is_finite()), "the last iterate is kept");
}

#[test]
fn all_three_fuse_with_their_neighbours() {
    let a = Matrix::<f64>::placeholder(&[1000, 4, 4]);
    let ((w, v), (u, _, vt)) = ((&a + a.t()).eigh(), (&a * 2.0).svd());
    for fused in [v.dot(&Matrix::from_diagonal(&w.abs(), 0)).dot(&v.t()), u.dot(&vt), (-&a).expm().dot(&a)] {
        assert_eq!(Device::cpu().plan(&fused).unwrap().kernels().len(), 1);
    }
}

#[test]
fn empty_cores_and_wrong_shapes() {
    let empty = |rows, cols| Matrix::new(Array3::<f32>::zeros((2, rows, cols)));
    let ((w, v), (u, s, vt)) = (empty(0, 0).eigh(), empty(3, 0).svd());
    on_devices(|device, name| {
        let arrays = <[_; 6]>::from(device.eval((&w, &v, &u, &s, &vt, &empty(0, 0).expm())).unwrap());
        let expected: [&[usize]; 6] = [&[2, 0], &[2, 0, 0], &[2, 3, 0], &[2, 0], &[2, 0, 0], &[2, 0, 0]];
        assert_eq!(arrays.each_ref().map(|array| array.shape()), expected, "{name}");
    });
    for error in [empty(3, 2).eigh().1.shape(), empty(3, 2).expm().shape()].map(Result::unwrap_err) {
        assert!(error.kind() == ErrorKind::Shape && error.to_string().contains("not square"), "{error}");
    }
}
