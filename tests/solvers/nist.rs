//! NIST's nonlinear regression sets, against their certified values.

use std::f64::consts::TAU;

use fusemat::ndarray::Array;
use fusemat::{Device, Scalar, Vector, fit};

use crate::common::data_dir;

type V = Vector<f64>;
type Curve = fn(&[Scalar<f64>], &V) -> V;

fn decay(x: &V, size: &Scalar<f64>, rate: &Scalar<f64>) -> V {
    (-x * rate).exp() * size
}

fn bell(x: &V, b: &[Scalar<f64>]) -> V {
    (-((x - &b[1]) / &b[2]).powi(2)).exp() * &b[0]
}

fn wave(x: &V, period: &Scalar<f64>, b: &[Scalar<f64>]) -> V {
    (x * TAU / period).cos() * &b[0] + (x * TAU / period).sin() * &b[1]
}

/// A ratio of two polynomials of one degree.
fn rational(b: &[Scalar<f64>], x: &V) -> V {
    let tail = |b: &[Scalar<f64>]| b.iter().rev().fold(V::zeros(x.len()), |sum, b| (sum + b) * x);
    let (above, below) = b[1..].split_at(b.len() / 2);
    (tail(above) + &b[0]) / (tail(below) + 1.0)
}

const SETS: [(&str, Curve); 12] = [
    ("BoxBOD", |b, x| &b[0] - decay(x, &b[0], &b[1])),
    ("Chwirut2", |b, x| (-x * &b[0]).exp() / (x * &b[2] + &b[1])),
    ("DanWood", |b, x| x.powf(&b[1]) * &b[0]),
    ("ENSO", |b, x| {
        wave(x, &Scalar::from(12.0), &b[1..]) + wave(x, &b[3], &b[4..]) + wave(x, &b[6], &b[7..]) + &b[0]
    }),
    ("Eckerle4", |b, x| (((x - &b[2]) / &b[1]).powi(2) * -0.5).exp() * (&b[0] / &b[1])),
    ("Gauss1", |b, x| decay(x, &b[0], &b[1]) + bell(x, &b[2..]) + bell(x, &b[5..])),
    ("Kirby2", rational),
    ("Lanczos3", |b, x| decay(x, &b[0], &b[1]) + decay(x, &b[2], &b[3]) + decay(x, &b[4], &b[5])),
    ("MGH09", |b, x| (x * x + x * &b[1]) / (x * x + x * &b[2] + &b[3]) * &b[0]),
    ("MGH17", |b, x| decay(x, &b[1], &b[3]) + decay(x, &b[2], &b[4]) + &b[0]),
    ("Misra1a", |b, x| &b[0] - decay(x, &b[0], &b[1])),
    ("Thurber", rational),
];

#[test]
#[ignore = "needs the real data"]
fn real_data_reaches_the_certified_values_and_deviations() {
    let mut faults = Vec::new();
    for (name, curve) in SETS {
        let text = std::fs::read_to_string(data_dir().join(format!("nonlinear/{name}.dat"))).unwrap();
        let numbers = |line: &str| line.split_whitespace().flat_map(str::parse).collect::<Vec<f64>>();
        // Each parameter has two starts, a certified value and its deviation.
        let table: Vec<_> =
            text.lines().skip(40).take_while(|line| line.contains('=')).map(numbers).collect();
        let data: Vec<_> = text.lines().skip(60).map(numbers).filter(|row| row.len() == 2).collect();
        let [y, x] = [0, 1].map(|k| V::new(Array::from_iter(data.iter().map(|row| row[k]))));
        let starts = V::new(Array::from_shape_fn((2, table.len()), |(start, k)| table[k][start]));

        let residuals = |b: &V| curve(&(0..table.len()).map(|k| b.at(k)).collect::<Vec<_>>(), &x) - &y;
        let s = fit::least_squares(
            &starts,
            residuals,
            &fit::Settings::new().tolerance(1e-15).max_iterations(1000),
        );
        let ((b, deviations, steps), status) =
            Device::cpu().eval_partial((&s.x, &s.covariance.diagonal(0).sqrt(), &s.iterations)).unwrap();
        // From BoxBOD's first start MINPACK runs onto a plateau, and stops there.
        for start in usize::from(name == "BoxBOD")..2 {
            let digits = |found: &dyn Fn(usize) -> f64, column: usize| {
                let error = |k: usize| (found(k) / table[k][column] - 1.0).abs();
                -(0..table.len()).map(error).sum::<f64>().log10()
            };
            let [values, spreads] = [digits(&|k| b[[start, k]], 2), digits(&|k| deviations[[start, k]], 3)];
            let report = format!(
                "{name} from start {}: {values:.1} and {spreads:.1} digits in {} steps",
                start + 1,
                steps[start]
            );
            println!("{report}");
            if !(values >= 6.0 && spreads >= 3.0)
                || status.failures().any(|failure| failure.index() == [start])
            {
                faults.push(report);
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
