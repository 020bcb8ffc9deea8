//! `ode::rosenbrock` and `ode::dormand_prince`.

use fusemat::FailureKind::{NotConverged, NotFinite, OutOfRange};
use fusemat::ndarray::{Array, array};
use fusemat::ode::{Settings, Solution, dormand_prince, rosenbrock};
use fusemat::{Device, ErrorKind, Real, Scalar, Vector, grad, jvp};

use crate::common::assert_close;
use crate::lapack::on_devices;

type S = Scalar<f64>;
type V = Vector<f64>;
type Solver<T> =
    fn(&dyn Fn(&Scalar<T>, &Vector<T>) -> Vector<T>, &Vector<T>, &Scalar<T>, &Settings<T>) -> Solution<T>;

fn both<T: Real>() -> [Solver<T>; 2] {
    [|f, y, t, s| rosenbrock(f, y, t, s), |f, y, t, s| dormand_prince(f, y, t, s)]
}

fn robertson(_: &S, y: &V) -> V {
    let (first, third) = (y.at(0) * -0.04 + y.at(1) * y.at(2) * 1e4, y.at(1).powi(2) * 3e7);
    V::from_scalars(&[&first, &(-&first - &third), &third])
}

fn hires(_: &S, y: &V) -> V {
    let [a, b, c, d, e, f, g, h] = &std::array::from_fn(|k| y.at(k));
    let binding = f * h * 280.0 - g * 1.81;
    V::from_scalars(&[
        &(a * -1.71 + b * 0.43 + c * 8.32 + 0.0007),
        &(a * 1.71 - b * 8.75),
        &(c * -10.03 + d * 0.43 + e * 0.035),
        &(b * 8.32 + c * 1.71 - d * 1.12),
        &(e * -1.745 + f * 0.43 + g * 0.43),
        &(f * h * -280.0 + d * 0.69 + e * 1.71 - f * 0.43 + g * 0.69),
        &binding,
        &-&binding,
    ])
}

/// Holds the relative error of each entry to 100 times the tolerance, as that falls from 1e-4 to 1e-9.
fn converges(f: fn(&S, &V) -> V, y0: V, end: f64, floor: f64, reference: &[f64]) {
    let mut errors = Vec::new();
    for tolerance in (4..=9).map(|digits| 0.1f64.powi(digits)) {
        let settings = Settings::new().tolerances(tolerance, tolerance * floor);
        let s = rosenbrock(f, &y0, &S::new(array![0.0, end]), &settings);
        let (y, steps) = Device::cpu().eval((&s.y, &s.steps)).unwrap();
        let error =
            reference.iter().enumerate().map(|(k, r)| (y[[1, k]] / r - 1.0).abs()).fold(0.0, f64::max);
        println!("{tolerance:.0e}: an error of {error:.1e} in {steps} steps");
        assert!(error <= 100.0 * tolerance, "{error:e} at {tolerance:e}");
        errors.push(error);
    }
    assert!(errors.windows(3).all(|errors| errors[2] < errors[0]), "{errors:?}");
}

// The references are those of the Test Set for IVP Solvers (Mazzia and Magherini, University of Bari).

#[test]
fn robertson_meets_its_reference() {
    let reference = [2.083340149701255e-8, 8.333360770334713e-14, 0.999999979166505];
    converges(robertson, V::new(array![1.0, 0.0, 0.0]), 1e11, 1e-8, &reference);
}

#[test]
fn hires_meets_its_reference() {
    let reference = [
        7.371312573e-4,
        1.442485726e-4,
        5.888729741e-5,
        1.175651343e-3,
        2.386356199e-3,
        6.238968253e-3,
        2.849998395e-3,
        2.850001605e-3,
    ];
    converges(hires, V::new(array![1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057]), 321.8122, 1e-4, &reference);
}

#[test]
fn each_has_its_order_where_f_depends_on_t() {
    // A tolerance that accepts everything leaves the steps to the times. The solution is 1 / (1 + t²).
    for (solve, order) in both().into_iter().zip([4.0, 5.0]) {
        let error = |steps: usize| {
            let times = S::new(Array::linspace(0.0, 1.0, steps + 1));
            let s =
                solve(&|t, y| y * y * t * -2.0, &V::ones(1), &times, &Settings::new().tolerances(0.0, 1e9));
            (s.y.eval().unwrap()[[steps, 0]] - 0.5).abs()
        };
        let found = (error(16) / error(32)).log2();
        assert!((found - order).abs() < 0.6, "{found} for {order}");
    }
}

#[test]
fn each_system_has_its_own_times_in_one_kernel() {
    fn test<T: Real>(ulps: f64) {
        let times = array![[0.0, 0.5, 3.0], [-2.0, 1.0, 1.001], [100.0, 101.0, 102.0]];
        let expected = Array::from_shape_fn((3, 3, 2), |(s, k, i)| {
            let angle: f64 = times[[s, k]] - times[[s, 0]];
            [angle.cos(), -angle.sin()][i]
        });
        let (y0, times) = (V::new(array![1.0, 0.0]).cast::<T>(), S::new(times).cast());
        for solve in both::<T>() {
            let s =
                solve(&|_, y| Vector::from_scalars(&[&y.at(1), &-y.at(0)]), &y0, &times, &Settings::new());
            on_devices(|device, name| {
                assert_close(&device.eval(&s.y).unwrap(), &expected, ulps, name);
            });
        }
    }
    test::<f64>(1e9);
    test::<f32>(1e4);
    for solve in both() {
        let s = solve(&hires, &V::placeholder(&[1000, 8]), &S::placeholder(&[5]), &Settings::new());
        assert_eq!(Device::simulator().plan((&s.y, &s.steps)).unwrap().kernels().len(), 1);
    }
}

#[test]
fn a_hopeless_system_fails_alone_from_the_time_that_it_cannot_reach() {
    // y′ = rate·y² blows up at t = 1 / (rate·y₀).
    let y0 = V::new(array![[0.1], [1.0], [f64::NAN], [0.1], [0.1], [0.1]]);
    let rate = S::new(array![1.0, 1.0, 1.0, f64::NAN, 1.0, 1.0]);
    let mut times = Array::from_shape_fn((6, 3), |(_, k)| [0.0, 0.5, 2.0][k]);
    (times[[4, 2]], times[[5, 1]]) = (0.5, -1.0);
    let expected = [
        ([1, 2], NotConverged),
        ([2, 0], NotFinite),
        ([2, 1], NotFinite),
        ([2, 2], NotFinite),
        ([3, 1], NotFinite),
        ([3, 2], NotFinite),
        ([4, 2], OutOfRange),
        ([5, 1], OutOfRange),
        ([5, 2], OutOfRange),
    ];
    for solve in both() {
        let settings = Settings::new().tolerances(1e-4, 1e-8).max_steps(usize::MAX);
        let s = solve(&|_, y| y * y * &rate, &y0, &S::new(&times), &settings);
        on_devices(|device, name| {
            let ((y, steps), status) = device.eval_partial((&s.y, &s.steps)).unwrap();
            let found: Vec<_> = status.failures().map(|f| ([f.index()[0], f.index()[1]], f.kind())).collect();
            assert_eq!(found, expected, "{name}");
            assert!((y[[0, 2, 0]] - 0.125).abs() < 1e-4 && (y[[1, 1, 0]] - 2.0).abs() < 1e-3, "{name}: {y}");
            assert!(y[[1, 2, 0]] > 1e10 && steps.iter().all(|steps| *steps < 2000.0), "{name}: {steps}");
        });
    }
}

#[test]
fn max_steps_counts_every_attempt_over_all_the_times() {
    for solve in both() {
        let times = S::new(Array::linspace(0.0, 50.0, 51));
        let s = solve(&|t, _| V::ones(1) * t.cos(), &V::ones(1), &times, &Settings::new().max_steps(40));
        let ((y, steps), status) = Device::cpu().eval_partial((&s.y, &s.steps)).unwrap();
        let reached = 51 - status.failures().count();
        assert!(steps[[]] == 40.0 && (2..40).contains(&reached), "{steps} steps reach {reached} times");
        assert!(status.failures().all(|f| f.index()[0] >= reached && f.kind() == NotConverged));
        assert!(
            (0..reached).all(|k| (y[[k, 0]] - 1.0 - (k as f64).sin()).abs() < 1e-6)
                && y[[50, 0]] == y[[reached, 0]]
        );
    }
}

#[test]
#[ignore = "slow on the simulator"]
fn a_solution_is_differentiated_in_its_parameters_start_and_times() {
    // y(t) = y₀·e^(−rate·(t − t₀))
    let x = (S::new(array![0.5, 2.0]), V::new(array![[3.0], [3.0]]), S::new(array![[0.0, 1.0], [0.0, 1.0]]));
    let factor = array![0.5f64, 2.0].mapv(|rate| (-rate).exp());
    for solve in both() {
        let end = |(rate, y0, times): &(S, V, S)| {
            solve(&|_, y| -y * rate, y0, times, &Settings::new())
                .y
                .slice_batch(1, 1..2)
                .sum()
                .sum_batch_axis(1)
        };
        let (_, (of_rate, of_start, of_times)) = grad(&x, end);
        let (_, forward) = jvp(&x, &(S::from(1.0), V::zeros(1), S::from(0.0)), end);
        on_devices(|device, name| {
            let found = device.eval((&of_rate, &forward, &of_start.at(0), &of_times)).unwrap();
            assert_close(&found.0, &(&factor * -3.0), 1e9, name);
            assert_close(&found.1, &(&factor * -3.0), 1e9, name);
            assert_close(&found.2, &factor, 1e9, name);
            let expected = Array::from_shape_fn((2, 2), |(s, k)| [1.5, 6.0][s] * factor[s] * [1.0, -1.0][k]);
            assert_close(&found.3, &expected, 1e10, name);
        });
    }
}

#[test]
fn mistakes_name_the_call() {
    let (times, settings) = (S::new(array![0.0, 1.0]), Settings::new());
    let cases = [
        (rosenbrock(robertson, &V::ones(3), &S::from(1.0), &settings), ErrorKind::Shape, "last batch axis"),
        (rosenbrock(robertson, &V::ones(4), &times, &settings), ErrorKind::Shape, "its slope as many"),
        (
            rosenbrock(robertson, &V::ones(3), &times, &settings.tolerances(0.0, 0.0)),
            ErrorKind::Argument,
            "tolerances",
        ),
    ];
    for (s, kind, words) in cases {
        let error = s.y.eval().unwrap_err();
        let text = error.to_string();
        assert!(
            error.kind() == kind && ["rosenbrock", words, "odes.rs"].iter().all(|w| text.contains(w)),
            "{text}"
        );
    }
}
