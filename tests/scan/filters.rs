//! Kalman filters and smoothers: against the joint distribution of a whole series, and on the flow of the Nile.

use std::f64::consts::TAU;

use fusemat::ndarray::{Array, Array1, Axis, arr0};
use fusemat::{Matrix, Scalar, Structure, Vector, grad, scan, scan_back};

use crate::common::*;

/// x ← F·x + w and y = h·x + v, where w has the covariance Q, v the variance r, and the first x the covariance P.
struct Model {
    f: Dense,
    q: Dense,
    h: Dense,
    r: f64,
    p: Dense,
}

impl Model {
    /// The filtered and the smoothed means. A NaN is a missing observation.
    fn estimates(&self, y: Scalar<f64>) -> (Vector<f64>, Vector<f64>) {
        let [f, q, h, p] = [&self.f, &self.q, &self.h, &self.p]
            .map(|a| Matrix::new(stack(std::slice::from_ref(a), 2).remove_axis(Axis(0))));
        let (h, ahead) =
            (h.row(0), |p: &Matrix<f64>| (f.dot(p).dot(&f.t()) + &q).assume(Structure::PositiveDefinite));
        let ((beyond, _), filtered) = scan((Vector::zeros(h.len()), p), y, |(x, p), y| {
            let (gain, seen) = (p.dot(&h) / (h.dot(p).dot(&h) + self.r), y.is_finite());
            let (x, p) =
                (seen.select(x + &gain * (y - h.dot(x)), x), seen.select(p - gain.outer(&h).dot(p), p));
            ((f.dot(&x), ahead(&p)), (x, p))
        });
        let (_, smoothed) = scan_back(beyond, filtered.clone(), |later, (x, p)| {
            let mean = x + p.dot(&f.t()).dot(&ahead(p).solve(&(later - f.dot(x))));
            (mean.clone(), mean)
        });
        (filtered.0, smoothed)
    }

    /// The smoothed means, from one linear system in all the states at once.
    fn joint_means(&self, y: &[f64]) -> Vec<f64> {
        let (n, inverse) = (self.f.nrows(), |a: &Dense| a.clone().try_inverse().unwrap());
        let (mut precision, mut pull) =
            (Dense::zeros(n * y.len(), n * y.len()), Dense::zeros(n * y.len(), 1));
        let mut add = |t: usize, part: Dense| {
            let mut view = precision.view_mut((n * t, n * t), part.shape());
            view += part;
        };
        let step =
            Dense::from_fn(n, 2 * n, |i, j| if j < n { -self.f[(i, j)] } else { f64::from(j - n == i) });
        add(0, inverse(&self.p));
        (1..y.len()).for_each(|t| add(t - 1, step.transpose() * inverse(&self.q) * &step));
        for (t, y) in y.iter().enumerate().filter(|(_, y)| y.is_finite()) {
            add(t, self.h.transpose() * &self.h / self.r);
            pull.rows_mut(n * t, n).copy_from(&(self.h.transpose() * (y / self.r)));
        }
        precision.lu().solve(&pull).unwrap().as_slice().to_vec()
    }
}

#[test]
fn a_filter_is_one_kernel_and_a_smoother_two() {
    let [q, p] = [1, 2].map(|seed| definite(seed, 1, 3).remove(0));
    let model = Model { f: random(3, 1, 3, 3).remove(0), q, h: random(4, 1, 1, 3).remove(0), r: 0.5, p };
    let y = stack(&random(5, 37, 11, 1), 1).mapv(|y| if y > 0.6 { f64::NAN } else { y });
    let (filtered, smoothed) = model.estimates(Scalar::new(y.clone()));
    let expected = y.as_slice().unwrap().chunks(11).flat_map(|y| model.joint_means(y)).collect();
    check(&smoothed, &Array::from_shape_vec((37, 11, 3), expected).unwrap(), 256.0);
    for device in compiled_devices() {
        assert_eq!([&filtered, &smoothed].map(|means| device.plan(means).unwrap().kernels().len()), [1, 2]);
    }
}

fn nile() -> Vec<f64> {
    let text = std::fs::read_to_string(data_dir().join("nile.csv")).unwrap();
    text.lines().skip(1).map(|line| line.split(',').nth(1).unwrap().parse().unwrap()).collect()
}

/// The log-likelihood of a local level model, without its first term.
fn log_likelihood(noise: &Scalar<f64>, drift: &Scalar<f64>) -> Scalar<f64> {
    let series = (Scalar::new(Array1::from(nile())), Scalar::new(Array::from_shape_fn(100, |t| t > 0)));
    let ([.., sum], ()) =
        scan([0.0, 1e7, 0.0].map(Scalar::from), series, |[level, variance, sum], (y, counts)| {
            let (surprise, spread) = (y - level, variance + noise);
            let (gain, term) =
                (variance / &spread, ((&spread * TAU).ln() + surprise.powi(2) / spread) * -0.5);
            ([level + &gain * surprise, gain * noise + drift, sum + counts.select(term, 0.0)], ())
        });
    sum
}

#[test]
#[ignore = "needs FUSEMAT_TEST_DATA"]
fn the_nile_has_its_published_likelihood_and_variances() {
    let likelihood = log_likelihood(&Scalar::from(15099.0), &Scalar::from(1469.1));
    check(&(&likelihood * 1e5).round(), &arr0(-63254421.0), 0.0);
    let number = |x: f64| Dense::from_element(1, 1, x);
    let model = Model { f: number(1.0), q: number(1469.1), h: number(1.0), r: 15099.0, p: number(1e7) };
    check(
        &model.estimates(Scalar::new(Array1::from(nile()))).1.at(0),
        &Array1::from(model.joint_means(&nile())),
        256.0,
    );

    for device in compiled_devices() {
        assert_eq!(device.plan(&likelihood).unwrap().kernels().len(), 1);
        let mut logs = [1e4f64.ln(), 1e3f64.ln()].map(Scalar::from);
        for _ in 0..200 {
            let (_, slopes) = grad(&logs, |[noise, drift]| log_likelihood(&noise.exp(), &drift.exp()));
            logs = device.compute(&[&logs[0] + &slopes[0] * 0.02, &logs[1] + &slopes[1] * 0.2]).unwrap();
        }
        let [noise, drift] = device.eval(&logs).unwrap().map(|log| log[[]].exp());
        assert!(
            (noise / 15099.0 - 1.0).abs() < 1e-3 && (drift / 1469.1 - 1.0).abs() < 1e-3,
            "{noise}, {drift}"
        );
    }
}
