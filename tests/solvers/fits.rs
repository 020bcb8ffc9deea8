//! `fit::least_squares`.

use fusemat::FailureKind::{NotConverged, NotFinite, OutOfRange, Singular};
use fusemat::fit::{Settings, least_squares};
use fusemat::ndarray::{Array, array, s};
use fusemat::{Device, ErrorKind, Matrix, Real, Scalar, Vector, grad, hessian, jvp};

use crate::common::{assert_close, check, everywhere};
use crate::lapack::{failures, on_devices};

type V = Vector<f64>;

fn valley<T: Real>(x: &Vector<T>) -> Vector<T> {
    let c = Scalar::<T>::constant;
    Vector::from_scalars(&[&((x.at(1) - x.at(0).powi(2)) * c(10.0)), &(c(1.0) - x.at(0))])
}

#[test]
fn it_follows_rosenbrocks_valley_in_one_kernel() {
    let starts = V::new(array![[-1.2, 1.0], [0.0, 0.0], [1e-30, 0.0], [-120.0, 100.0], [1.0, 1.0]]);
    let s = least_squares(&starts, valley, &Settings::new());
    check(&s.x, &Array::ones((5, 2)), 1e4);
    assert_eq!(s.iterations.eval().unwrap()[4], 0.0);
    for device in [Device::cpu(), Device::simulator()] {
        let plan = device.plan((&s.x, &s.cost, &s.covariance)).unwrap();
        assert_eq!(plan.kernels().len(), 1, "{plan}");
    }
    let single = least_squares(&starts.cast::<f32>(), valley, &Settings::new());
    on_devices(|device, name| {
        assert_close(&device.eval(&single.x).unwrap(), &Array::ones((5, 2)), 100.0, name)
    });
}

#[test]
fn a_line_has_the_textbook_covariance_in_any_units() {
    let (t, y) = (V::new(array![0.0, 1.0, 2.0, 3.0]), V::new(array![1.0, 3.0, 4.0, 8.0]));
    let units = V::new(array![[1.0, 1.0], [1e-100, 1e100], [1e12, 1e12]]);
    let size = Scalar::new(array![1.0, 1e-40, 1e40]);
    let line = |p: &V| (&t * (p * &units).at(1) + (p * &units).at(0) - &y) * &size;
    let s = least_squares(&V::zeros(2), line, &Settings::new());
    on_devices(|device, name| {
        let outputs = (&(&s.x * &units), &(&s.cost / size.powi(2)), &(&s.covariance * units.outer(&units)));
        let (x, cost, covariance) = device.eval(outputs).unwrap();
        assert_close(&x, &Array::from_shape_fn((3, 2), |(_, k)| [0.7, 2.2][k]), 100.0, name);
        assert_close(&cost, &Array::from_elem(3, 1.8), 100.0, name);
        let expected = Array::from_shape_fn((3, 2, 2), |(_, i, j)| [[0.63, -0.27], [-0.27, 0.18]][i][j]);
        assert_close(&covariance, &expected, 100.0, name);
    });
}

#[test]
fn bounds_hold_and_a_start_outside_them_fails() {
    let high = V::new(array![[0.5, 9.0], [9.0, 9.0], [-1.2, 9.0], [-2.0, 9.0], [f64::NAN, 9.0]]);
    let low = V::new(array![-1.2, f64::NEG_INFINITY]);
    let settings = Settings::new().tolerance(1e-14).bounds(&low, &high);
    let s = least_squares(&V::new(array![-1.2, 1.0]), valley, &settings);
    on_devices(|device, name| {
        let (x, status) = device.eval_partial(&s.x).unwrap();
        assert_eq!(failures(&status, 0), [(3, OutOfRange), (4, OutOfRange)], "{name}");
        let expected = array![[0.5, 0.25], [1.0, 1.0], [-1.2, 1.44], [-1.2, 1.0], [-1.2, 1.0]];
        assert_close(&x, &expected, 1e6, name);
    });
}

#[test]
#[ignore = "slow on the simulator"]
fn a_trial_that_fails_or_is_not_finite_is_only_rejected() {
    // The first full step from 10 would land below zero.
    let by_logarithm = |x: &V| x.ln() + 2.0;
    let by_cholesky = |x: &V| x.as_column().cholesky().col(0).ln() * 2.0 + 2.0;
    for residuals in [&by_logarithm as &dyn Fn(&V) -> V, &by_cholesky] {
        let s = least_squares(&V::new(array![10.0]), residuals, &Settings::new().tolerance(0.0));
        check(&s.x, &array![(-2f64).exp()], 8.0);
    }
}

#[test]
fn a_hopeless_system_fails_alone_and_at_once() {
    let t = V::new(array![0.0, 1.0, 2.0]);
    let y = V::new(array![[4.0, 2.0, 1.0], [4.0, f64::NAN, 1.0], [f64::INFINITY, 2.0, 1.0]]);
    let decay = |p: &V| (-&t * p.at(1)).exp() * p.at(0) - &y;
    let s = least_squares(&V::ones(2), decay, &Settings::new().max_iterations(usize::MAX));
    let hurried = least_squares(&V::ones(2), decay, &Settings::new().max_iterations(3));
    on_devices(|device, name| {
        let ((x, _, steps), status) = device.eval_partial((&s.x, &s.cost, &s.iterations)).unwrap();
        assert_eq!([0, 1].map(|k| failures(&status, k)), [[(1, NotFinite), (2, NotFinite)]; 2], "{name}");
        assert!((x[[0, 1]] - 2f64.ln()).abs() < 1e-12 && steps.slice(s![1..]).sum() == 0.0, "{name}");
        let (x, status) = device.eval_partial(&hurried.x).unwrap();
        assert!(failures(&status, 0)[0] == (0, NotConverged) && x[[0, 0]] > 1.0, "{name}");
    });
}

#[test]
fn dependent_parameters_fail_only_the_covariance() {
    let (t, y) = (V::new(array![0.1, 0.7, 1.3]), V::new(array![[0.2, 1.5, 2.5]]));
    let redundant = |p: &V| &t * (p.at(0) + p.at(1) * 3.0) - &y;
    let unused = |p: &V| &t * p.at(0) - &y;
    let too_few = |p: &V| V::from_scalars(&[&(p.sum() - y.sum())]);
    let least = y.dot(&y) - t.dot(&y).powi(2) / t.dot(&t);
    for (residuals, least) in
        [(&redundant as &dyn Fn(&V) -> V, &least), (&unused, &least), (&too_few, &0.0.into())]
    {
        let s = least_squares(&V::ones(2), residuals, &Settings::new());
        on_devices(|device, name| {
            let ((x, _, excess), status) =
                device.eval_partial((&s.x, &s.covariance, &(&s.cost - least))).unwrap();
            assert_eq!(
                [0, 1, 2].map(|k| failures(&status, k)),
                [vec![], vec![(0, Singular)], vec![]],
                "{name}"
            );
            assert!(excess[0].abs() < 1e-12, "{name}: {x}, {excess}");
        });
    }
}

#[test]
#[ignore = "slow on the simulator"]
fn it_is_differentiated_at_its_solution() {
    // The residuals eˣ − yᵢ are least at x = ln mean y, where the cost is Σ(yᵢ − mean y)².
    let y = V::new(array![[1.0, 3.0], [2.0, 6.0]]);
    let fit = |y: &V| least_squares(&V::zeros(1), |x| x.at(0).exp() - y, &Settings::new().tolerance(0.0));
    let (_, g, h) = hessian(&y, |y| fit(y).x.at(0));
    let (_, of_cost) = grad(&y, |y| fit(y).cost);
    // The covariance is cost / (2·mean²).
    let (_, of_covariance) = jvp(&y, &V::new(array![0.0, 1.0]), |y| fit(y).covariance.trace());
    on_devices(|device, name| {
        let (g, h, of_cost, of_covariance) = device.eval((&g, &h, &of_cost, &of_covariance)).unwrap();
        assert_close(&g, &array![[0.25, 0.25], [0.125, 0.125]], 1e7, name);
        assert_close(
            &h,
            &Array::from_shape_fn((2, 2, 2), |(s, ..)| [-1.0 / 16.0, -1.0 / 64.0][s]),
            1e7,
            name,
        );
        assert_close(&of_cost, &array![[-2.0, 2.0], [-4.0, 4.0]], 1e7, name);
        assert_close(&of_covariance, &array![0.125, 0.0625], 1e7, name);
    });
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_a_parameter_on_its_bound_moves_with_it() {
    let high = V::new(array![0.5, 9.0]);
    let fit = |high: &V| {
        let settings = Settings::new().tolerance(0.0).bounds(&(-V::ones(2)), high);
        least_squares(&V::zeros(2), valley, &settings).x
    };
    let (_, j): (_, Matrix<f64>) = fusemat::jacobian(&high, fit);
    everywhere(|device, name| {
        assert_close(&device.eval(&j).unwrap(), &array![[1.0, 0.0], [1.0, 0.0]], 1e7, name)
    });
}

#[test]
fn mistakes_name_the_call() {
    let cases = [
        (Settings::new().tolerance(-1.0), 2, ErrorKind::Argument, "tolerance"),
        (Settings::new().bounds(&V::zeros(3), &V::ones(3)), 2, ErrorKind::Shape, "each bound"),
        (Settings::new(), 0, ErrorKind::Shape, "needs a parameter"),
    ];
    for (settings, n, kind, words) in cases {
        let error = least_squares(&V::ones(n), |x| x - 2.0, &settings).cost.eval().unwrap_err();
        let text = error.to_string();
        assert!(
            error.kind() == kind && ["least_squares", words, "fits.rs"].iter().all(|w| text.contains(w)),
            "{text}"
        );
    }
    let error = least_squares(&V::ones(2), |x| x - V::ones(3), &Settings::new()).x.eval().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
}
