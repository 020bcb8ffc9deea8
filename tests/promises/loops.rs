//! A loop means what its steps mean.

use std::cell::Cell;

use fusemat::ndarray::{arr0, array};
use fusemat::{FailureKind, Matrix, Scalar, Vector, iterate, repeat, scan};

use crate::common::*;

type Pair = (Scalar<f64>, Scalar<f64>);

#[test]
fn a_sum_over_a_shared_member_counts_it_once() {
    let start = (Scalar::new(array![1.0, 2.0, 3.0]), Scalar::from(1.0));
    let (s, a) = repeat(2, start.clone(), |_, (s, a)| (s + a.sum_batch(), a * 2.0));
    check(&s, &array![4.0, 5.0, 6.0], 0.0);
    check(&a, &array![4.0, 4.0, 4.0], 0.0);

    let bodies: [fn(&Pair) -> Pair; 3] = [
        // The member is shared at the first step only.
        |(s, a)| (s + a.sum_batch(), a + s),
        |(s, a)| (s + repeat(2, a.clone(), |_, a| a.sum_batch() + 1.0), a * 2.0),
        |(s, a)| (s + (s * a).sum_batch(), (a * 3.0).sum_batch()),
    ];
    for (body, count) in bodies.into_iter().flat_map(|body| [(body, 1), (body, 3)]) {
        let unrolled = (0..count).fold(start.clone(), |state, _| body(&state)).0.eval().unwrap();
        check(&repeat(count, start.clone(), |_, state| body(state)).0, &unrolled, 0.0);
        check(&iterate(count, start.clone(), |_| Scalar::from(false), body).0.0, &unrolled, 0.0);
    }
    let counted = repeat(3, start.0, |step, s| s + step.sum_batch());
    check(&counted, &array![4.0, 5.0, 6.0], 0.0);
}

#[test]
fn a_scan_does_so_too_or_refuses() {
    let series = Scalar::new(array![[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]]);
    let start = (Scalar::from(0.0), Scalar::from(1.0));
    let ((s, a), ()) = scan(start, series.clone(), |(s, a), x| ((s + x + a.sum_batch(), a * 2.0), ()));
    check(&s, &array![5.0, 7.0, 9.0], 0.0);
    check(&a, &arr0(4.0), 0.0);
    let ((s, ()), line) = (scan(Scalar::from(1.0), series, |s, x| (s.sum_batch() + x, ())), line!());
    let error = s.eval().unwrap_err().to_string();
    assert!(error.contains("would sum over") && error.contains(&format!("loops.rs:{line}")), "{error}");
}

#[test]
fn steps_are_counted_exactly() {
    const STEPS: usize = 20_000_000;
    let never = |x: &Scalar<f32>| x.lt(0.0);
    let (_, steps) = iterate(STEPS, Scalar::new(array![0f32, 1.0]), never, |x| x.clone());
    let last = repeat(STEPS + 1, Scalar::from(0f32), |step, _| step.clone());
    let (steps, last) = fusemat::Device::cpu().eval((&steps, &last)).unwrap();
    assert_eq!((steps, last[[]]), (array![2e7f32, 2e7].into_dyn(), 2e7));
    // The same counter, in a loop that ends soon enough for every device.
    let (_, steps) = iterate(STEPS, Scalar::new(array![2f32, 40.0]), never, |x| x - 1.0);
    check(&steps, &array![3.0, 41.0], 0.0);
}

#[test]
fn a_system_whose_test_has_failed_stops() {
    let a = Matrix::new(array![[[2.0, 0.0], [0.0, 2.0]], [[1.0, 1.0], [1.0, 1.0]]]);
    let start = (Vector::new(array![8.0, 8.0]), Scalar::from(0.0));
    for coupling in [false, true] {
        let step = |(x, count): &(Vector<f64>, Scalar<f64>)| {
            let one = if coupling { x.failed().select(0.5, 0.5).sum_batch() } else { Scalar::from(1.0) };
            (a.solve(x), count + one)
        };
        let start = (&start.0 + Scalar::new(array![0.0, 0.0]), start.1.clone());
        let ((_, count), steps) = iterate(1000, start, |(x, _)| x.max().le(1.0), step);
        let failures = [(&[1][..], FailureKind::Singular)];
        check_partial(&steps, &array![3.0, 1.0], 0.0, &failures);
        check_partial(&count, &array![3.0, 1.0], 0.0, &failures);
    }
    let failed = |x: &Scalar<f64>| x.lt(0.0).fail_where(&x.eq(1.0), FailureKind::Breakdown);
    let (x, _) = iterate(3, Scalar::new(array![1.0, 5.0]), failed, |x| x + 1.0);
    check_partial(&x, &array![1.0, 8.0], 0.0, &[(&[0], FailureKind::Breakdown)]);
}

#[test]
fn nested_loops_are_traced_a_few_times_each() {
    fn nest(depth: usize, data: &Scalar<f64>, traces: &Cell<usize>) -> Scalar<f64> {
        traces.set(traces.get() + 1);
        if depth == 0 {
            return data.clone();
        }
        repeat(1, Scalar::from(1.0), |_, x| x + nest(depth - 1, &(data * x), traces))
    }
    let traces = Cell::new(0);
    let x = nest(18, &Scalar::new(array![1.0, 2.0]), &traces);
    assert!(traces.get() <= 18 * 18, "{} traces", traces.get());
    check(&x, &array![19.0, 20.0], 0.0);
}
