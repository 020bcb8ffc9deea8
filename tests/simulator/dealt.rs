//! Factorisations whose rows stay in registers: their pivots, their failures and their range, on each kind of team.
//! Cyclic reduction divides as they do.

use fusemat::internals::interpreter;
use fusemat::internals::tuning::impose;
use fusemat::ndarray::{Array1, Array2};
use fusemat::{Algorithm, Device, FailureKind, Matrix, Real, Structure, Vector};

use crate::common::{
    Dense, assert_close, definite, each, epsilon, needing_pivots, random, solve_ratio, stack, tensor, unstack,
};

/// Orders that take 4 lanes with 3 rows each, 16 lanes with panels, a whole warp, and a block. None fills its lanes.
const ORDERS: [usize; 4] = [11, 27, 35, 67];

/// A simulator whose kernel for `x` has these fields.
fn scheduled<T: Real>(x: &Matrix<T>, fields: &str) -> Device {
    let device = Device::simulator();
    let pairs = fields.split(' ').filter_map(|field| field.split_once('='));
    impose(&device, x, &pairs.map(|(name, value)| (name.into(), value.into())).collect()).unwrap();
    let plan = device.plan(x).unwrap().to_string();
    assert!(plan.contains("It is tuned"), "`{fields}` is refused:\n{plan}");
    device
}

/// A lower triangle with its rows shuffled. Each entry falls short of the one on its diagonal by a single bit, in any
/// position, and elimination changes none of them.
fn near_ties<T: Real>(rng: &mut fastrand::Rng, n: usize) -> (Dense, Dense) {
    let mut rows: Vec<usize> = (0..n).collect();
    rng.shuffle(&mut rows);
    let bits = -epsilon::<T>().log2() as i32;
    let a = Dense::from_fn(n, n, |i, j| {
        let shortfall = if rows[i] == j { 0.0 } else { 0.5f64.powi(rng.i32(1..=bits)) };
        let sign = if rng.bool() { 1.0 } else { -1.0 };
        if j > rows[i] { 0.0 } else { sign * (2.0 - epsilon::<T>() - shortfall) }
    });
    (a, Dense::from_fn(n, n, |i, j| f64::from(rows[i] == j)))
}

fn assert_exact_pivots<T: Real>(n: usize) {
    let mut rng = fastrand::Rng::with_seed(n as u64);
    let (mut a, mut expected): (Vec<Dense>, Vec<Dense>) = (0..2).map(|_| near_ties::<T>(&mut rng, n)).unzip();
    // Of equal entries, the pivot is the one that row swaps would have left first.
    a.push(Dense::from_fn(n, n, |i, j| f64::from((i + 2) % n == j || (j == 0 && i > 0))));
    expected.extend(unstack(&interpreter().eval(&tensor::<T, 2>(&a[2..]).lu().0).unwrap()));
    let found = unstack(&Device::simulator().eval(&tensor::<T, 2>(&a).lu().0).unwrap());
    assert!(found == expected, "order {n}");
}

#[test]
fn pivots_are_the_largest_entries_to_the_last_bit() {
    // The last is blocked.
    [11, 35, 67, 161].into_iter().for_each(assert_exact_pivots::<f64>);
    [27, 67].into_iter().for_each(assert_exact_pivots::<f32>);
}

#[test]
fn a_solve_takes_pivots_of_any_size_and_names_the_first_bad_one() {
    for n in ORDERS {
        let (mut a, mut b) = (random(1, 7, n, n), random(2, 7, n, 1));
        let expected = each(3, |s| a[s].clone().lu().solve(&b[s]).unwrap());
        // Subnormal entries keep 46 bits here, which is more than these have.
        let scales = [1.0, 2f64.powi(1012), f64::MIN_POSITIVE / 64.0];
        (0..3).for_each(|s| (a[s], b[s]) = (&a[s] * scales[s], &b[s] * scales[s]));
        for (s, first, later) in [(3, 0.0, f64::NAN), (4, f64::INFINITY, 0.0)] {
            a[s].column_mut(2).fill(first);
            a[s].column_mut(n - 2).fill(later);
        }
        a[5].row_mut(1).fill(0.0);

        let x = tensor::<f64, 2>(&a).solve(&tensor::<f64, 1>(&b));
        let (x, status) = Device::simulator().eval_partial(&x).unwrap();
        let failures: Vec<_> =
            status.failures().map(|failure| (failure.index()[0], failure.kind())).collect();
        let (singular, not_finite) = (FailureKind::Singular, FailureKind::NotFinite);
        assert_eq!(failures, [(3, singular), (4, not_finite), (5, singular)], "order {n}");
        let x = unstack(&x);
        assert!(x[3..6].iter().flatten().all(|entry| entry.is_nan()), "order {n}");
        assert!([0, 6].iter().all(|s| solve_ratio::<f64>(&a[*s], &x[*s], &b[*s]) < 30.0), "order {n}");
        assert_eq!(x[1], unscaled(&a[1], &b[1], scales[1]), "order {n}");
        assert!((&x[2] - &expected[2]).norm() < 1e-9 * expected[2].norm(), "order {n}");
    }
}

/// The solution of a system once it is divided by a power of two, which must change no bit of it.
fn unscaled(a: &Dense, b: &Dense, scale: f64) -> Dense {
    let x = tensor::<f64, 2>(&vec![a / scale; 7]).solve(&tensor::<f64, 1>(&vec![b / scale; 7]));
    unstack(&Device::simulator().eval(&x).unwrap()).remove(0)
}

#[test]
fn cholesky_takes_rows_of_any_size_and_names_the_first_bad_pivot() {
    for n in ORDERS {
        let mut a = definite(3, 4, n);
        let expected = a[0].clone().cholesky().unwrap().l();
        let scale = |i: usize| 2f64.powi([-480, 0, 480][i % 3]);
        a[1] = Dense::from_fn(n, n, |i, j| a[0][(i, j)] * scale(i) * scale(j));
        for (s, first, later) in [(2, -1.0, f64::NAN), (3, f64::INFINITY, -1.0)] {
            (a[s][(2, 2)], a[s][(n - 1, n - 1)]) = (first, later);
        }
        // The upper triangle is never read.
        a.iter_mut().for_each(|a| a.fill_upper_triangle(f64::NAN, 1));

        let (l, status) = Device::simulator().eval_partial(&tensor::<f64, 2>(&a).cholesky()).unwrap();
        let failures: Vec<_> =
            status.failures().map(|failure| (failure.index()[0], failure.kind())).collect();
        assert_eq!(
            failures,
            [(2, FailureKind::NotPositiveDefinite), (3, FailureKind::NotFinite)],
            "order {n}"
        );
        let l = unstack(&l);
        assert_close(&stack(&l[..1], 2), &stack(&[expected], 2), 16.0, "the factor");
        assert_eq!(Dense::from_fn(n, n, |i, j| l[1][(i, j)] / scale(i)), l[0], "order {n}");
    }
}

#[test]
fn cyclic_reduction_reaches_the_largest_numbers() {
    let x = Vector::new(Array2::from_elem((3, 64), 1.5e308));
    let (off, diagonal) = (Vector::new(Array1::from_elem(63, 1e-30)), Vector::new(Array2::ones((3, 64))));
    let x = Matrix::tridiagonal(&off, &diagonal, &off).assume(Structure::DiagonallyDominant).solve(&x);
    let device = Device::simulator();
    assert_eq!(device.plan(&x).unwrap().algorithms(), [Algorithm::CyclicReduction]);
    assert!(device.eval(&x).unwrap().iter().all(|x| *x == 1.5e308));
}

/// Among them are the loads of cards before sm_80, and the teams that earlier releases chose and stored.
#[test]
fn every_kind_of_schedule_gives_the_same_answers() {
    let (n, systems) = (13, 9);
    let (a, s, b) = (needing_pivots(4, systems, n), definite(5, systems, n), random(6, systems, n, 6));
    let expected =
        each(systems, |k| s[k].clone().lu().solve(&a[k].clone().lu().solve(&b[k]).unwrap()).unwrap());
    let first = tensor::<f64, 2>(&a).solve(&tensor::<f64, 2>(&b));
    let x = tensor::<f64, 2>(&s).assume(Structure::PositiveDefinite).solve(&first);
    for fields in [
        "loads=plain panel=4",
        "lanes=32 panel=8 threads=256",
        "lanes=8 unroll=100",
        "mapping=block lanes=64 threads=64 panel=3",
        "mapping=sub-warp lanes=16 threads=128 unroll=3500 accumulators=1 panel=0 formulation=right-looking",
    ] {
        assert_close(&scheduled(&x, fields).eval(&x).unwrap(), &stack(&expected, 2), 64.0, fields);
    }
}
