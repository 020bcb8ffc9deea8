//! What a scan costs: its kernels, its traffic and its builds.

use fusemat::ndarray::{Array, Axis};
use fusemat::{Algorithm, Device, Matrix, Scalar, Structure, Vector, iterate, scan, scan_back};

use crate::common::*;

#[test]
fn any_number_of_steps_shares_a_kernel() {
    for (name, device) in own_devices().into_iter().filter(|(name, _)| *name != "interpreter") {
        for steps in [10, 100_000] {
            let x = Scalar::<f64>::new(Array::ones((3, steps)));
            let (last, sums) = scan(Scalar::from(0.0), x, |s, x| (s + x, s + x));
            let plan = device.plan((&last, &sums)).unwrap();
            assert_eq!((plan.kernels().len(), plan.bytes()), (1, 3 * 8 * (2 * steps as u64 + 1)), "{plan}");
            assert_eq!(device.eval((&last, &sums)).unwrap().1[[2, steps - 1]], steps as f64, "{name}");
        }
        assert_eq!(device.stats().compilations, 1, "{name}");
    }
}

#[test]
fn what_nothing_reads_is_neither_computed_nor_stored() {
    let x = Vector::<f64>::placeholder(&[100, 50, 4]);
    let start = (Vector::zeros(4), Matrix::eye(4));
    let ((sum, _), _) = scan(start, x, |(s, m), x| ((s + x, (m + x.outer(x)).inv()), m.clone()));
    everywhere(|device, name| assert_eq!(device.plan(&sum).unwrap().algorithms(), [], "{name}"));
    assert_eq!(Device::cpu().plan(&sum).unwrap().bytes(), 100 * 51 * 4 * 8);
}

#[test]
fn fixed_work_is_hoisted_and_promises_reach_the_body() {
    let (a, b) = (Matrix::<f64>::placeholder(&[9, 6, 6]), Vector::placeholder(&[9, 1000, 6]));
    let plan =
        Device::cpu().plan(&scan(Vector::zeros(6), b.clone(), |x, b| (a.solve(&(x + b)), ())).0).unwrap();
    assert!(plan.kernels().len() == 1 && plan.flops() < 9 * 1001 * (2 * 36 + 6), "{plan}");
    let a = Matrix::placeholder(&[9, 1000, 6, 6]).assume(Structure::PositiveDefinite);
    let plan = Device::cpu().plan(&scan((), (a, b), |(), (a, b)| ((), a.solve(b))).1).unwrap();
    assert_eq!((plan.kernels().len(), plan.algorithms()), (1, vec![Algorithm::Cholesky]));
}

#[test]
fn a_shared_part_of_the_state_is_computed_once() {
    let (systems, steps) = (70, 5);
    let (q, b) = (definite(1, steps, 4), random(2, systems * steps, 4, 1));
    let series = Vector::new(stack(&b, 1).into_shape_with_order((systems, steps, 4)).unwrap());
    let ((p, _), xs) =
        scan((Matrix::eye(4), Vector::zeros(4)), (tensor::<f64, 2>(&q), series), |(p, x), (q, b)| {
            let (p, x) = (p.inv() + q, p.solve(&(x + b)) + q.diagonal(0));
            ((p, x.clone()), x)
        });
    let (mut expected, mut last) = (Vec::new(), Dense::zeros(4, 4));
    for b in b.chunks(steps) {
        let mut x = Dense::zeros(4, 1);
        last = q.iter().zip(b).fold(Dense::identity(4, 4), |p, (q, b)| {
            let inverse = p.try_inverse().unwrap();
            x = &inverse * (&x + b) + Dense::from_fn(4, 1, |i, _| q[(i, i)]);
            expected.push(x.clone());
            inverse + q
        });
    }
    check(&xs, &stack(&expected, 1).into_shape_with_order((systems, steps, 4)).unwrap(), 64.0);
    check(&p, &stack(&[last], 2).remove_axis(Axis(0)), 64.0);
    for device in compiled_devices() {
        let plan = device.plan((&p, &xs)).unwrap();
        let each = plan.flops() as usize / (systems * steps);
        assert!(each < 48 && plan.kernels().len() <= 3, "{each} flops a step:\n{plan}");
    }
}

#[test]
fn a_long_body_stays_in_one_kernel() {
    let halve = |x: &Scalar<f64>| (0..500).fold(x.clone(), |x, _| -(-x).abs()).abs() / 2.0;
    let (_, steps) =
        iterate(99, Scalar::new(Array::from_shape_fn(9, |k| 2f64.powi(k as i32))), |x| x.le(1.0), halve);
    for device in compiled_devices() {
        assert_eq!(device.plan(&steps).unwrap().kernels().len(), 1);
        assert_eq!(device.eval(&steps).unwrap(), Array::range(0.0, 9.0, 1.0).into_dyn());
    }
}

/// On the CPU, the series that these hand on are large enough to be relayed a few systems at a time.
#[test]
fn large_series_pass_from_kernel_to_kernel() {
    for (systems, steps) in [(403, 403), (3, 50_000)] {
        let x = Array::from_shape_fn((systems, steps), |(k, t)| ((k * 7 + t) % 5) as f64);
        let add = |s: &Scalar<f64>, x: &Scalar<f64>| (s + x, s + x);
        let (last, sums) = scan(Scalar::from(0.0), Scalar::new(x.clone()), add);
        let mut plain = x;
        plain.accumulate_axis_inplace(Axis(1), |before, now| *now += *before);
        let ends = plain.column(steps - 1);

        let own = scan_back(last.clone(), sums.slice_batch(1, 1..steps), add).0;
        let mut cases = vec![(own, plain.sum_axis(Axis(1)) - plain.column(0) + ends)];
        if systems == steps {
            // Each system reads the results of all, so there is no relay.
            let others = scan(Scalar::from(0.0), (sums, last), |s, (x, end)| (s + x + end, ())).0;
            cases.push((others, plain.sum_axis(Axis(1)) + ends.sum()));
        }
        for ((program, expected), threads) in cases.iter().flat_map(|case| [(case, 1), (case, 3)]) {
            assert_eq!(
                Device::cpu().with_threads(threads).eval(program).unwrap(),
                expected.view().into_dyn()
            );
        }
    }
}

#[test]
fn small_shared_work_is_no_kernel_of_its_own() {
    let (g, z) = (Matrix::<f64>::placeholder(&[3, 3]), Vector::placeholder(&[100, 50, 3]));
    let q = g.dot(&g.t()) * 0.1;
    let step = |x: &Vector<f64>, z: &Vector<f64>| (q.dot(x) + z, x.clone());
    let (last, forward) = scan(g.col(0), z, step);
    let plan = Device::cpu().plan(&scan_back(last, forward, step).1).unwrap();
    assert_eq!(plan.kernels().len(), 2, "{plan}");
}
