//! Solves and inverses by LU, on both sides of each mapping's boundary and with ragged batch tails.

mod common;

use common::*;
use fusemat::{Device, Matrix, Real, Structure, Vector};

fn solves<T: Real>(systems: usize, n: usize) {
    let (a, b) = (needing_pivots(1, systems, n), random(2, systems, n, 1));
    let x = tensor::<T, 2>(&a).solve(&tensor::<T, 1>(&b));
    check_systems(&x, &each(systems, |s| a[s].clone().lu().solve(&b[s]).unwrap()), 8.0 + 2.0 * n as f64);
}

#[test]
fn small_orders() {
    for n in [1, 2, 3, 4, 7, 8] {
        solves::<f64>(131, n);
    }
    solves::<f32>(131, 3);
    solves::<f32>(37, 8);
}

/// A large batch of tiny systems runs two tiles at once. Its tail may end in either.
#[test]
fn many_tiny_systems() {
    for systems in [4096 + 3, 4096 + 13] {
        let (a, b) = (needing_pivots(1, systems, 3), random(2, systems, 3, 1));
        let x = Device::cpu().eval(&tensor::<f64, 2>(&a).solve(&tensor::<f64, 1>(&b))).unwrap();
        let ratio = |(s, x): (usize, &Dense)| solve_ratio::<f64>(&a[s], x, &b[s]);
        assert!(unstack(&x).iter().enumerate().map(ratio).all(|ratio| ratio < 30.0));
    }
}

#[test]
fn middling_orders() {
    for n in [9, 16, 17, 32, 33] {
        solves::<f64>(11, n);
    }
    solves::<f32>(19, 22);
}

#[test]
fn large_orders() {
    for n in [64, 65] {
        solves::<f64>(3, n);
    }
    solves::<f32>(2, 65);
    solves::<f64>(1, 5);
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_one_matrix_serves_every_kind_of_use() {
    for (systems, n) in [(21, 3), (9, 12), (2, 67)] {
        let (a, b) = (needing_pivots(3, systems, n), random(4, systems, n, n));
        let (ta, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 2>(&b));
        let x = ta.inv().dot(&tb) + tb.dot(&ta.inv()) - ta.t().solve(&tb) + ta.inv();
        let expected = each(systems, |s| {
            let inverse = a[s].clone().try_inverse().unwrap();
            &inverse * &b[s] + &b[s] * &inverse - inverse.transpose() * &b[s] + inverse
        });
        check_systems(&x, &expected, 20.0 * n as f64);
    }
}

#[test]
fn a_matrix_shared_by_the_batch() {
    let (a, b) = (needing_pivots(5, 1, 6).remove(0), random(6, 35, 6, 1));
    let shared = Matrix::new(stack(std::slice::from_ref(&a), 2).into_shape_with_order((6, 6)).unwrap());
    let x: Vector<f64> = shared.solve(&tensor(&b));
    check_systems(&x, &each(35, |s| a.clone().lu().solve(&b[s]).unwrap()), 20.0);
}

#[test]
fn a_triangular_promise_reads_one_triangle() {
    for (systems, n) in [(13, 5), (3, 40)] {
        let (a, b) = (definite(7, systems, n), random(8, systems, n, 2));
        let poisoned =
            each(systems, |s| Dense::from_fn(n, n, |i, j| if j > i { f64::NAN } else { a[s][(i, j)] }));
        let l = tensor::<f64, 2>(&poisoned).assume(Structure::Lower);
        let x = l.t().solve(&l.solve(&tensor::<f64, 2>(&b)));
        let solved =
            |s: usize| a[s].tr_solve_lower_triangular(&a[s].solve_lower_triangular(&b[s]).unwrap()).unwrap();
        check_systems(&x, &each(systems, solved), 4.0 * n as f64);
    }
}
