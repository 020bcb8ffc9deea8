//! Matrices that one GPU block cannot hold: LU and Cholesky by panels, and products by tiles.

mod common;
#[path = "common/lapack.rs"]
mod lapack;

use common::*;
use fusemat::FailureKind::{NotFinite, NotPositiveDefinite, Singular};
use fusemat::{Device, Matrix, Plan, Real, Structure, Vector, repeat};
use lapack::*;

/// The largest orders that a block of sm_90 holds.
const ON_CHIP_F64: usize = 159;
const ON_CHIP_F32: usize = 225;

fn on_gpus(mut test: impl FnMut(&Device, &str)) {
    let gpus = devices().iter().filter(|(name, _)| ["simulator", "cuda"].contains(name));
    gpus.for_each(|(name, device)| test(device, name));
}

fn count(plan: &Plan, text: &str) -> usize {
    plan.kernels().iter().filter(|kernel| kernel.source().contains(text)).count()
}

/// Dense and ill-conditioned, near underflow and near overflow; then with a zero column in the first, the last and a
/// middle panel.
fn general_kinds<T: Real>(rows: usize, cols: usize) -> Vec<Dense> {
    let a = with_singular_values(rows, cols, &graded(rows.min(cols), conditions::<T>()[2]));
    let well = &random(1, 1, rows, cols)[0] / rows as f64;
    let regular = [a].into_iter().chain(extremes::<T>().map(|norm| &well * norm));
    regular.chain(with_zero_columns(&well)).map(rounded::<T>).collect()
}

fn check_lu<T: Real>(a: &[Dense]) {
    let (p, l, u) = tensor::<T, 2>(a).lu();
    on_gpus(|device, name| {
        let [p, l, u] = <[_; 3]>::from(device.eval((&p, &l, &u)).unwrap()).map(|array| unstack(&array));
        for (k, a) in a.iter().enumerate() {
            let (context, l, u) = (format!("kind {k} of {:?} on {name}", a.shape()), &l[k], &u[k]);
            assert!(*l == l.lower_triangle() && *u == u.upper_triangle(), "the triangles of {context}");
            assert!(l.amax() <= 1.0 && (0..l.ncols()).all(|k| l[(k, k)] == 1.0), "l of {context}");
            assert_eq!(p[k].sum(), a.nrows() as f64, "p of {context}");
            accept(ratio::<T>(&(&p[k] * (l * u) - a), a, a.ncols()), "LU", &context);
        }
    });
}

fn check_solve<T: Real>(n: usize) {
    let a = general_kinds::<T>(n, n);
    let b = right_hand_sides::<T>(&a, 1);
    let x = tensor::<T, 2>(&a).solve(&tensor::<T, 1>(&b));
    on_gpus(|device, name| {
        let (x, status) = device.eval_partial(&x).unwrap();
        assert_eq!(failures(&status, 0), [3, 4, 5].map(|k| (k, Singular)), "order {n} on {name}");
        let x = unstack(&x);
        for k in 0..3 {
            let context = format!("kind {k} of order {n} on {name}");
            accept(solve_ratio::<T>(&a[k], &x[k], &b[k]) / n as f64, "solve", &context);
        }
        assert!(x[3..].iter().flatten().all(|x| x.is_nan()), "order {n} on {name}");
    });
}

/// Cholesky of the `definite` matrices, and of the first with each of these `faults` on its diagonal.
fn check_cholesky<T: Real>(definite: &[Dense], faults: &[&[(usize, f64)]]) {
    let (mut a, n) = (definite.to_vec(), definite[0].nrows());
    for fault in faults {
        a.push(definite[0].clone());
        fault.iter().for_each(|&(k, value)| a.last_mut().unwrap()[(k, k)] = value);
    }
    let kind = |fault: &&[(usize, f64)]| if fault[0].1.is_finite() { NotPositiveDefinite } else { NotFinite };
    let failed: Vec<_> = (definite.len()..).zip(faults.iter().map(kind)).collect();
    let b = right_hand_sides::<T>(&vec![definite[0].clone(); a.len()], 1);
    let given = tensor::<T, 2>(&each(a.len(), |k| poisoned(&a[k], |i, j| j > i)));
    let (l, x) = (given.cholesky(), given.assume(Structure::PositiveDefinite).solve(&tensor::<T, 1>(&b)));
    on_gpus(|device, name| {
        let ((l, x), status) = device.eval_partial((&l, &x)).unwrap();
        (0..2).for_each(|output| assert_eq!(failures(&status, output), failed, "order {n} on {name}"));
        let [l, x] = [l, x].map(|array| unstack(&array));
        for (k, a) in definite.iter().enumerate() {
            let context = format!("kind {k} of order {n} on {name}");
            assert_eq!(l[k], l[k].lower_triangle(), "{context}");
            accept(ratio::<T>(&(&l[k] * l[k].transpose() - a), a, n), "Cholesky", &context);
        }
        accept(solve_ratio::<T>(&a[0], &x[0], &b[0]) / n as f64, "solve", name);
        assert!(x[definite.len()..].iter().flatten().all(|x| x.is_nan()), "order {n} on {name}");
    });
}

fn check_cholesky_kinds<T: Real>(n: usize) {
    let well = &definite(1, 1, n)[0] / 2.0;
    let ill = with_eigenvalues(&graded(n, conditions::<T>()[2]));
    let kinds = [&well * 1.0, ill, &well * extremes::<T>()[0], &well * extremes::<T>()[1]].map(rounded::<T>);
    // The earliest cause wins, though later panels meet nothing but NaN.
    check_cholesky::<T>(&kinds, &[&[(0, 0.0)], &[(n - 1, -1.0)], &[(40, f64::NAN), (100, -1.0)]]);
}

#[test]
fn panels_start_where_shared_memory_ends() {
    fn at<T: Real>(on_chip: usize) {
        let plans = |n: usize| {
            let a = Matrix::<T>::placeholder(&[100, n, n]);
            let outputs = [a.det(), a.assume(Structure::PositiveDefinite).det()];
            outputs.map(|det| [Device::simulator(), Device::cpu()].map(|device| device.plan(&det).unwrap()))
        };
        for [plan, _] in plans(on_chip) {
            assert_eq!((plan.kernels().len(), count(&plan, "scratch")), (1, 0), "{plan}");
        }
        // However many panels there are, the kernels are a copy, each panel's passes, and the determinant.
        for n in [on_chip + 1, 512, 1000] {
            for ([plan, on_cpu], passes) in plans(n).into_iter().zip([4, 3]) {
                assert_eq!(
                    (plan.kernels().len(), count(&plan, "long long panel")),
                    (passes + 2, passes),
                    "{plan}"
                );
                assert_eq!(plan.flops(), on_cpu.flops(), "{plan}");
                assert_eq!(count(&plan, "panel_row[32]"), usize::from(passes == 4 && n <= 512), "{plan}");
            }
        }
    }
    at::<f64>(ON_CHIP_F64);
    at::<f32>(ON_CHIP_F32);
}

#[test]
fn solves_meet_the_ratios_on_both_sides_of_the_boundary() {
    [ON_CHIP_F64, ON_CHIP_F64 + 1].into_iter().for_each(check_solve::<f64>);
}

#[test]
fn lu_meets_the_ratios_with_a_ragged_last_panel() {
    check_lu::<f32>(&general_kinds::<f32>(ON_CHIP_F32 + 1, ON_CHIP_F32 + 1));
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_lu_takes_rectangles_and_panels_too_tall_for_registers() {
    for (rows, cols) in [(45, 600), (600, 45), (1100, 40)] {
        check_lu::<f64>(&random(2, 2, rows, cols));
    }
}

#[test]
fn cholesky_meets_the_ratios_on_both_sides_of_the_boundary() {
    [ON_CHIP_F64, ON_CHIP_F64 + 2].into_iter().for_each(check_cholesky_kinds::<f64>);
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_lu_of_order_512_meets_the_ratios() {
    check_lu::<f64>(&random(3, 1, 512, 512));
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_f32_meets_the_ratios_at_the_boundary_and_at_order_512() {
    check_lu::<f32>(&random(3, 1, ON_CHIP_F32, ON_CHIP_F32));
    for n in [ON_CHIP_F32, ON_CHIP_F32 + 1, 512] {
        check_cholesky::<f32>(&definite(1, 1, n), &[&[(n - 1, -1.0)]]);
    }
}

#[test]
fn a_factorisation_overwrites_nothing_that_others_read() {
    let n = ON_CHIP_F64 + 1;
    let (a, b) = (needing_pivots(4, 1, n).remove(0), random(5, 1, n, 1).remove(0));
    let (ta, tb) = (tensor::<f64, 2>(std::slice::from_ref(&a)), tensor::<f64, 1>(std::slice::from_ref(&b)));
    // The operand is the loop's state, and is read again after it has been factored.
    let (doubled, x): (Matrix<f64>, Vector<f64>) = repeat(2, (ta, tb), |_, (a, x)| {
        let a = a * 2.0;
        (a.clone(), a.solve(x) + a.row(0))
    });
    let step = |x: Dense, a: Dense| a.clone().lu().solve(&x).unwrap() + a.rows(0, 1).transpose();
    let expected = step(step(b, &a * 2.0), &a * 4.0);
    on_gpus(|device, name| {
        let (doubled, x) = device.eval((&doubled, &x)).unwrap();
        assert_close(&doubled, &stack(&[&a * 4.0], 2), 0.0, name);
        assert_close(&x, &stack(std::slice::from_ref(&expected), 1), 30.0, name);
    });
}

#[test]
fn kept_factors_solve_again() {
    let n = ON_CHIP_F64 + 1;
    let (a, b) = (random(6, 2, n, n), random(7, 2, n, 1));
    let (p, l, u) = tensor::<f64, 2>(&a).lu();
    on_gpus(|device, name| {
        let (p, l, u) = device.compute((&p, &l, &u)).unwrap();
        let x = unstack(&device.eval(&u.solve(&l.solve(&p.solve(&tensor::<f64, 1>(&b))))).unwrap());
        (0..2).for_each(|k| accept(solve_ratio::<f64>(&a[k], &x[k], &b[k]) / n as f64, "solve", name));
    });
}

#[test]
fn one_product_spreads_over_many_blocks_with_the_work_around_it() {
    let (m, k, n) = (130, 45, 270);
    let (a, b, c) = (random(8, 1, k, m), random(9, 1, k, n), random(10, 1, m, n));
    let [ta, tb, tc] = [&a, &b, &c].map(|x| tensor::<f64, 2>(x));
    let product = ta.t().dot(&tb);
    let (scaled, squashed) = (&product * 0.5 + &tc * 3.0, product.tanh());
    let product = a[0].tr_mul(&b[0]);
    on_gpus(|device, name| {
        let plan = device.plan((&scaled, &squashed)).unwrap();
        assert_eq!((plan.kernels().len(), count(&plan, "sums_row[32]")), (1, 1), "{plan}");
        let (scaled, squashed) = device.eval((&scaled, &squashed)).unwrap();
        assert_close(&scaled, &stack(&[&product * 0.5 + &c[0] * 3.0], 2), 30.0, name);
        assert_close(&squashed, &stack(&[product.map(f64::tanh)], 2), 100.0, name);
    });
}

#[test]
fn a_batch_of_products_takes_tiles_and_keeps_its_failures() {
    let (a, b, shared) = (random(11, 3, 129, 17), random(12, 3, 17, 129), random(13, 1, 17, 129));
    let [ta, tb, ts] = [&a, &b, &shared].map(|x| tensor::<f32, 2>(x));
    let bad = ta.row(0).at(0).eq(a[1][(0, 0)] as f32);
    let sum = (ta.abs().dot(&tb) - ta.dot(&ts) + Matrix::eye(129)).fail_where(&bad, Singular);
    let expected = each(3, |s| a[s].abs() * &b[s] - &a[s] * &shared[0] + Dense::identity(129, 129));
    on_gpus(|device, name| {
        assert_eq!(count(&device.plan(&sum).unwrap(), "sums_row[32]"), 1, "{name}");
        let (sum, status) = device.eval_partial(&sum).unwrap();
        assert_eq!(failures(&status, 0), [(1, Singular)], "{name}");
        assert_close(&sum, &stack(&expected, 2), 30.0, name);
    });
}
