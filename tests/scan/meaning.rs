//! What a scan gives, against plain loops.

use fusemat::ndarray::{Array, Array2, ArrayD, ArrayView1, ArrayView2, Axis, arr0, array, s};
use fusemat::{Device, ErrorKind, FailureKind, Matrix, Scalar, Vector, iterate, repeat, scan, scan_back};

use crate::common::*;

/// Small whole numbers, whose sums are exact.
fn numbers(shape: &[usize]) -> ArrayD<f64> {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Array::from_shape_simple_fn(shape, || rng.i32(-4..5).into())
}

fn running_sums(mut x: ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    x.accumulate_axis_inplace(Axis(axis), |before, now| *now += *before);
    x
}

#[test]
fn each_step_reads_and_writes_its_own_part() {
    for (systems, steps) in [(37, 11), (3, 1), (1, 5), (0, 4), (4, 0), (5, 5)] {
        let x = numbers(&[systems, steps, 3]);
        let add = |sum: &Vector<f64>, x: &Vector<f64>| (sum + x, sum + x);
        let (last, sums) = scan(Vector::zeros(3), Vector::new(x.clone()), add);
        check(&sums, &running_sums(x.clone(), 1), 0.0);
        check(&last, &x.sum_axis(Axis(1)), 0.0);
        let backward = running_sums(x.slice(s![.., ..;-1, ..]).to_owned().into_dyn(), 1);
        let (_, sums) = scan_back(Vector::zeros(3), Vector::new(x), add);
        check(&sums, &backward.slice(s![.., ..;-1, ..]).to_owned(), 0.0);
    }
}

#[test]
fn inputs_may_be_shared_strided_computed_or_masks() {
    let (a, x) = (numbers(&[6, 2, 2]), numbers(&[6, 2, 9]).permuted_axes(vec![2, 0, 1]));
    let (ta, tx) = (Matrix::new(a.clone()), Vector::new(x.clone()));
    let inputs = (ta.t(), &tx * 2.0, tx.sum().gt(0.0), ta.dot(&tx));
    let (_, (ys, flags, fixed)) = scan(Vector::ones(2), inputs, |y, (a, x, positive, ax)| {
        let y = positive.select(a.dot(y) + x, y - ax);
        (y.clone(), (y, !positive, Scalar::from(7.0)))
    });
    let (mut expected, mut negative) = (Array::zeros((9, 6, 2)), Array2::zeros((9, 6)));
    for k in 0..9 {
        let mut y = array![1.0, 1.0];
        for t in 0..6 {
            let (a, x): (ArrayView2<f64>, ArrayView1<f64>) = (a.slice(s![t, .., ..]), x.slice(s![k, t, ..]));
            y = if x.sum() > 0.0 { a.t().dot(&y) + &x * 2.0 } else { y - a.dot(&x) };
            expected.slice_mut(s![k, t, ..]).assign(&y);
            negative[[k, t]] = f64::from(x.sum() <= 0.0);
        }
    }
    check(&ys, &expected, 0.0);
    check(&(flags.select(1.0, 0.0) * fixed), &(negative * 7.0), 0.0);
}

#[test]
fn time_may_be_the_first_axis_in_memory_and_a_state_may_hold_integers() {
    let x = numbers(&[7, 37, 2]);
    let inputs = (Vector::new(x.clone()).move_batch_axis(0, 1), Scalar::new(Array::from_iter(0..7)));
    let ((count, _), sums) = scan((Scalar::from(0), Vector::zeros(2)), inputs, |(count, sum), (x, t)| {
        ((count + x.sum().gt(0.0).select(t, 0), sum + x), sum + x)
    });
    check(&sums.move_batch_axis(1, 0), &running_sums(x.clone(), 0), 0.0);
    let counts =
        Array::from_shape_fn((7, 37), |(t, k)| t as f64 * f64::from(x[[t, k, 0]] + x[[t, k, 1]] > 0.0));
    check(&count.cast::<f64>(), &counts.sum_axis(Axis(0)), 0.0);
    for device in compiled_devices() {
        assert_eq!(device.plan((&sums.move_batch_axis(1, 0), &count)).unwrap().kernels().len(), 1);
    }
}

#[test]
fn a_scan_needs_no_state() {
    let x = numbers(&[3, 4]);
    let ((), squares) = scan((), Scalar::new(x.clone()), |(), x| ((), x * x));
    check(&squares, &(&x * &x), 0.0);
}

#[test]
fn scans_nest_in_and_around_other_loops() {
    let x = numbers(&[5, 3, 4]);
    let series = Scalar::new(x.clone());
    let total = |start: &Scalar<f64>, x: &Scalar<f64>| scan(start.clone(), x.clone(), |s, x| (s + x, s + x));
    let (_, sums) = scan(Scalar::from(0.0), series.clone(), total);
    let in_order = x.view().permuted_axes(vec![0, 2, 1]).to_shape(vec![5, 12]).unwrap().to_owned();
    let expected = running_sums(in_order, 1).to_shape((5, 4, 3)).unwrap().to_owned();
    check(&sums, &expected.permuted_axes([0, 2, 1]), 0.0);

    let thrice = repeat(3, Scalar::from(0.0), |_, s| total(s, &series).0);
    check(&thrice, &(x.sum_axis(Axis(2)) * 3.0), 0.0);
    assert_eq!(Device::cpu().plan(&thrice).unwrap().kernels().len(), 1);
    let twice = repeat(2, series.clone(), |_, x| total(&Scalar::from(0.0), x).1);
    check(&twice, &running_sums(running_sums(x.clone(), 2), 2), 0.0);

    let ((), halvings) = scan((), series, |(), x| ((), iterate(9, x.abs(), |x| x.lt(1.0), |x| x / 2.0).1));
    check(&halvings, &x.mapv(|x| [0.0, 1.0, 2.0, 2.0, 3.0][x.abs() as usize]), 0.0);
}

#[test]
fn a_body_may_cross_systems_or_be_long() {
    let x = numbers(&[3, 4]);
    let (_, (own, all)) = scan(Scalar::new(array![0.0, 0.0, 0.0]), Scalar::new(x.clone()), |s, x| {
        (s + x, (s + x, (s + x).sum_batch()))
    });
    let sums = running_sums(x, 1);
    check(&(own + all), &(&sums + sums.sum_axis(Axis(0))), 0.0);

    let x = numbers(&[3, 9000]);
    let (_, sums) = scan_back(Vector::zeros(9000), Vector::new(x.clone()), |s, x| (s + x, (s + x).sum()));
    let rows = x.sum_axis(Axis(1));
    check(&sums, &array![rows.sum(), rows[1] + rows[2], rows[2]], 0.0);
}

#[test]
fn a_body_may_call_the_library() {
    let (a, b) = (needing_pivots(1, 3, 200), random(2, 1, 200, 1));
    let (_, xs) =
        scan(tensor::<f64, 1>(&b).sum_batch(), tensor::<f64, 2>(&a), |x, a| (a.solve(x), a.solve(x)));
    let solve = |x: &mut Dense, a: &Dense| Some(a.clone().lu().solve_mut(x)).map(|_| x.clone());
    let expected = stack(&a.iter().scan(b[0].clone(), solve).collect::<Vec<_>>(), 1);
    assert_close(&Device::cpu().eval(&xs).unwrap(), &expected, 64.0, "the CPU");
}

#[test]
fn a_failure_spares_earlier_steps_and_other_systems() {
    let a = Matrix::new(array![[2.0, 2.0, 2.0], [2.0, 0.0, 2.0]].insert_axis(Axis(2)).insert_axis(Axis(3)));
    let start = (Vector::new(array![8.0]), Scalar::from(0.0));
    let ((_, count), (xs, own)) =
        scan(start, a, |(x, count), a| ((a.solve(x), count + 1.0), (a.solve(x).at(0), a.inv().trace())));
    let (singular, failed) = (FailureKind::Singular, |x: &Scalar<f64>| x.is_finite().select(x, -1.0));
    let expected = array![[4.0, 2.0, 1.0], [4.0, -1.0, -1.0]];
    check_partial(&failed(&xs), &expected, 0.0, &[(&[1, 1], singular), (&[1, 2], singular)]);
    check_partial(&failed(&own), &array![[0.5, 0.5, 0.5], [0.5, -1.0, 0.5]], 0.0, &[(&[1, 1], singular)]);
    check(&count, &arr0(3.0), 0.0);

    let x = Scalar::new(array![1.0, 2.0, 3.0]);
    let x = x.fail_where(&x.eq(2.0), FailureKind::Breakdown).opaque();
    let (_, sums) = scan_back(Scalar::from(0.0), x, |s, x| (s + x, s + x));
    let failures = [(&[0][..], FailureKind::Breakdown), (&[1], FailureKind::Breakdown)];
    check_partial(&sums, &array![6.0, 5.0, 3.0], 0.0, &failures);
}

#[test]
fn chunks_never_split_time() {
    let x = numbers(&[40, 30, 2]);
    let (series, shared) = (Vector::new(x.clone()), Scalar::new(Array::ones(30)));
    let start = (Vector::new(Array::zeros((40, 2))), Scalar::from(0.0));
    let step = |(s, n): &(Vector<f64>, Scalar<f64>), (x, one): &(Vector<f64>, Scalar<f64>)| {
        ((s + x, n + one), (s + x + n, (s + x).sum_batch()))
    };
    let ((_, count), (sums, totals)) = scan(start.clone(), (series.clone(), shared.clone()), step);
    let (_, apart) =
        scan(start, (series, shared), |state, input| (step(state, input).0, step(state, input).1.0));
    let plain = running_sums(x, 1);
    let expected = &plain + Array::from_shape_fn((30, 1), |(t, _)| t as f64);
    for (name, device) in devices() {
        let device = device.with_memory_limit(8 << 10);
        assert_eq!(device.eval(&apart).unwrap(), expected, "{name}");
        let got = device.eval((&sums, &totals, &count)).unwrap();
        assert_eq!(got, (expected.clone(), plain.sum_axis(Axis(0)), arr0(30.0).into_dyn()), "{name}");
    }
}

#[test]
fn mistakes_are_named() {
    let series = |steps: usize| Scalar::new(Array::<f64, _>::zeros((2, steps)));
    let add = |s: &Scalar<f64>, (x, y): &(Scalar<f64>, Scalar<f64>)| (s + x * y, vec![s.clone()]);
    for (inputs, cause) in [
        ((series(3), series(4)), "one has 3 steps, and one 4"),
        ((series(3), series(1)), "one has 3 steps, and one 1"),
        ((series(3), Scalar::from(1.0)), "no batch axis"),
    ] {
        let ((last, outputs), line) = (scan(Scalar::from(0.0), inputs, add), line!());
        for error in [last.eval().unwrap_err(), outputs[0].eval().unwrap_err()] {
            let text = error.to_string();
            assert!(text.contains(cause) && text.contains(&format!("meaning.rs:{line}")), "{text}");
            assert_eq!(error.kind(), ErrorKind::Shape);
        }
    }
    let (last, ()) = scan(Scalar::from(0.0), (), |s, ()| (s + 1.0, ()));
    assert!(last.eval().unwrap_err().to_string().contains("no input"));

    let mut smuggled = Scalar::from(0.0);
    let (((), ()), line) = (scan((), series(3), |(), x| (smuggled = x.clone(), ())), line!());
    assert!(smuggled.eval().unwrap_err().to_string().contains(&format!("meaning.rs:{line}")));
}

/// A large batch takes a few steps of each tile in turn, and must give the bits that batch-major data does.
#[test]
fn time_major_series_of_a_large_batch_are_staged() {
    let (systems, steps) = (4096 + 37, 71);
    let data = fusemat::ndarray::Array3::from_shape_fn((steps, systems, 2), |(t, s, k)| {
        ((t * 7 + s * 3 + k) as f64).sin()
    });
    let batch_major = data.view().permuted_axes([1, 0, 2]).as_standard_layout().into_owned();
    for backwards in [false, true] {
        let run = |x: Vector<f64>| {
            let rate = Scalar::<f64>::arange(systems) * 1e-4;
            let step = |state: &Vector<f64>, x: &Vector<f64>| (state * &rate + x, state.sum());
            let start = Vector::ones(2) * &rate;
            let (last, sums) = if backwards { scan_back(start, x, step) } else { scan(start, x, step) };
            let outputs = (&(last * &rate), &sums.move_batch_axis(1, 0));
            let takes_turns = Device::cpu()
                .plan(outputs)
                .unwrap()
                .kernels()
                .iter()
                .any(|kernel| kernel.source().contains("_bank"));
            (
                takes_turns,
                Device::cpu().eval(outputs).unwrap(),
                Device::cpu().with_fusion(false).eval(outputs).unwrap(),
            )
        };
        let (staged, plain) = (run(Vector::new(&data).move_batch_axis(0, 1)), run(Vector::new(&batch_major)));
        assert!(staged.0 && staged.1 == plain.1 && staged.1 == staged.2);
    }
}
