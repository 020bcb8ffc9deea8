//! Elementwise work on complex numbers, and their passage through memory.

use fusemat::complex::*;
use fusemat::ndarray::{Array, Array1, ShapeBuilder, array, s};
use fusemat::{Device, ErrorKind, Matrix, Real, Scalar, Vector, iterate, repeat, scan};

use crate::common::{epsilon, everywhere};
use crate::lapack::on_devices;
use crate::{C, narrowed, widened};

const INF: f64 = f64::INFINITY;

/// A power of two that may itself be out of range.
fn shifted(z: C, exponent: i32) -> C {
    z * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

/// The functions at mantissas times powers of two over the whole range, against their values at the mantissas.
fn over_the_range<T: Real>(most: i32, least: i32) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut mantissa = || C::new(f64::from(rng.i8(..) | 1), f64::from(rng.i8(..))) / 128.0;
    let exponents = [least, least + 10, -most / 2, -most / 4 * 2 + 2, -2, 0, most / 3 * 2, most / 2, most];
    let exponents = exponents.map(|exponent| exponent / 2 * 2);
    let cases: Vec<_> =
        (0..810).map(|k| ([mantissa(), mantissa()], [exponents[k % 9], exponents[k / 9 % 9]])).collect();
    let [x, y] = [0, 1].map(|k| {
        Scalar::new(Array1::from_iter(cases.iter().map(|(m, e)| narrowed::<T>(shifted(m[k], e[k])))))
    });
    on_devices(|device, name| {
        let found = device.eval(&vec![&x / &y, x.abs().to_complex(), x.sqrt(), x.ln()]).unwrap();
        for (k, ([m, n], [e, f])) in cases.iter().enumerate() {
            let log = m.ln() + f64::from(*e) * 2f64.ln();
            let expected = [
                shifted(m / n, (e - f).clamp(-2000, 2000)),
                shifted(m.norm().into(), *e),
                shifted(m.sqrt(), e / 2),
                log,
            ];
            for (which, expected) in expected.map(|z| widened(narrowed::<T>(z))).into_iter().enumerate() {
                let (found, tiny) = (widened(found[which][k]), T::min_positive_value().to_f64().unwrap());
                let is_close =
                    (found - expected).norm() <= 4.0 * epsilon::<T>() * (expected.l1_norm() + tiny);
                let overflows = expected.is_infinite() && found.is_infinite();
                assert!(
                    is_close || overflows,
                    "{name}: {found:e} and not {expected:e}, for function {which} of {:?}",
                    cases[k]
                );
            }
        }
    });
}

#[test]
fn functions_are_right_near_overflow_and_underflow() {
    over_the_range::<f64>(1023, -1064);
    over_the_range::<f32>(127, -140);
}

#[test]
fn cuts_and_special_values_are_those_of_c() {
    use std::f64::consts::PI;
    type Function = fn(&Scalar<C>) -> Scalar<C>;
    let sqrt: &[[f64; 4]] = &[
        [-4.0, 0.0, 0.0, 2.0],
        [-4.0, -0.0, 0.0, -2.0],
        [4.0, -0.0, 2.0, -0.0],
        [-0.0, 0.0, 0.0, 0.0],
        [0.0, -0.0, 0.0, -0.0],
        [-INF, 1.0, 0.0, INF],
        [INF, -1.0, INF, -0.0],
        [f64::NAN, -INF, INF, -INF],
        [-4.0, 1e-300, 2.5e-301, 2.0],
    ];
    let ln: &[[f64; 4]] = &[
        [-1.0, 0.0, 0.0, PI],
        [-1.0, -0.0, 0.0, -PI],
        [0.0, 0.0, -INF, 0.0],
        [-0.0, -0.0, -INF, -PI],
        [1.0, 2f64.powi(-40), 2f64.powi(-81), 2f64.powi(-40)],
        [-INF, 1.0, INF, PI],
    ];
    let exp: &[[f64; 4]] =
        &[[0.0, -0.0, 1.0, -0.0], [INF, 0.0, INF, 0.0], [-INF, 2.0, -0.0, 0.0], [800.0, -0.0, INF, -0.0]];
    let abs: &[[f64; 4]] = &[[f64::NAN, -INF, INF, 0.0], [-3.0, 4.0, 5.0, 0.0]];
    let inverse: &[[f64; 4]] = &[[INF, 1.0, 0.0, 0.0], [3.0, 0.0, 1.0 / 3.0, 0.0], [0.0, 4.0, 0.0, -0.25]];
    let functions: [(Function, _); 5] = [
        (|z| z.sqrt(), sqrt),
        (|z| z.ln(), ln),
        (|z| z.exp(), exp),
        (|z| z.abs().to_complex(), abs),
        (|z| C::ONE / z, inverse),
    ];
    for (function, cases) in functions {
        let y = function(&Scalar::new(Array1::from_iter(cases.iter().map(|case| C::new(case[0], case[1])))));
        on_devices(|device, name| {
            for (found, case) in device.eval(&y).unwrap().iter().zip(cases) {
                assert_eq!(
                    [found.re, found.im].map(f64::to_bits),
                    [case[2], case[3]].map(f64::to_bits),
                    "{name}: {found:?} for {case:?}"
                );
            }
        });
    }
    let large = Scalar::from(C::new(710.0, 0.8)).exp().eval().unwrap()[[]];
    assert!((large.re / (355f64.exp() * 0.8f64.cos() * 355f64.exp()) - 1.0).abs() < 1e-15);
}

#[test]
fn sums_and_products_round_as_num_complex_does() {
    let mut rng = fastrand::Rng::with_seed(2);
    let [x, y] =
        [(); 2].map(|()| Array::from_shape_simple_fn((7, 9), || C::new(rng.f64() - 0.5, rng.f64() - 0.5)));
    let (u, v, c) = (Vector::new(&x), Vector::new(&y), C::new(0.3, -0.7));
    let z = c * &u * v.conj() + &u * &u - Vector::from_parts(&v.im(), &v.re()) * C::from(1.1);
    let expected =
        x.mapv(|x| c * x) * y.mapv(|y| y.conj()) + &x * &x - y.mapv(|y| C::new(y.im, y.re) * C::from(1.1));
    everywhere(|device, name| assert_eq!(device.eval(&z).unwrap(), expected.clone().into_dyn(), "{name}"));
}

#[test]
fn any_layout_is_read_and_written_in_place() {
    let entry = |(s, i, j): (usize, usize, usize)| C::new((s + i) as f64, (j * s) as f64 - 1.0);
    let (rows, columns) =
        (Array::from_shape_fn((9, 4, 6), entry), Array::from_shape_fn((9, 2, 3).f(), entry));
    let a = Matrix::<C>::placeholder(&[9, 2, 3]);
    on_devices(|device, name| {
        let adjoint = device.compile(&a, &a.h()).unwrap();
        for view in [rows.slice(s![.., 1..3, ..3]), rows.slice(s![..;-1, ..;2, ..;2]), columns.view()] {
            let mut out = Array::from_elem((9, 2, 3), C::ZERO);
            adjoint.call(view, &mut out.view_mut().permuted_axes([0, 2, 1])).unwrap();
            assert_eq!(out, view.mapv(|z| z.conj()), "{name}");
        }
    });
}

#[test]
fn long_vectors_batches_and_indices_are_summed() {
    let entry = |k: usize| Complex::new((k % 7) as f32, (k % 5) as f32 - 2.0);
    let (x, expected) = (Scalar::new(Array::from_shape_fn(70_000, entry)), Complex::new(210_000.0, 0.0));
    let (v, index) =
        (Vector::from_elements(&x), Scalar::new(Array::from_shape_fn(70_000, |k| (k % 5) as i32)));
    for device in crate::common::compiled_devices() {
        for device in [device.clone(), device.with_memory_limit(1 << 18)] {
            assert_eq!(device.eval(&x.sum_batch()).unwrap()[[]], expected);
        }
        let (sum, norm, square) = device.eval((&v.sum(), &v.norm(), &v.conj().dot(&v))).unwrap();
        assert_eq!((sum[[]], square[[]], norm[[]]), (expected, 1_050_000.0.into(), 1_050_000f32.sqrt()));
        let sums = x.scatter_add(&index, 5).take(&Scalar::new(array![4, 0]));
        assert_eq!(
            device.eval(&sums).unwrap(),
            array![Complex::new(42_000.0, 28_000.0), Complex::new(42_000.0, -28_000.0)].into_dyn()
        );
    }
}

#[test]
fn loops_count_in_reals() {
    let c = Scalar::new(array![C::new(0.0, 1.0), C::new(1.0, 1.0)]);
    let (_, steps) = iterate(20, c.clone(), |z| z.abs().gt(2.0), |z| z * z + &c);
    let turned = repeat(3, c.clone(), |step, z| z * C::i() + step.to_complex());
    let (_, products) = scan(Scalar::from(C::ONE), c.clone(), |p, z| (p * z, p * z));
    everywhere(|device, name| {
        let (steps, turned, products) = device.eval((&steps, &turned, &products)).unwrap();
        assert_eq!(steps, array![20.0, 1.0].into_dyn(), "{name}");
        assert_eq!(turned, array![C::new(3.0, 1.0), C::new(3.0, 0.0)].into_dyn(), "{name}");
        assert_eq!(products, array![C::i(), C::new(-1.0, 1.0)].into_dyn(), "{name}");
    });
}

#[test]
fn a_cast_may_not_drop_the_imaginary_parts() {
    let z = Scalar::from(C::new(0.1, 2.0));
    let error = z.cast::<f64>().eval().unwrap_err();
    assert!(error.kind() == ErrorKind::Argument && error.to_string().contains("`re()`"), "{error}");
    assert_eq!(Device::cpu().eval(&z.cast::<Complex<f32>>()).unwrap()[[]], Complex::new(0.1, 2.0));
}
