//! The elementary functions over their whole ranges, against the C library's in extended precision.

#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;

use std::f64::consts::FRAC_PI_2;
use std::process::Command;
use std::sync::LazyLock;

use fusemat::ndarray::{Array1, Array2, ArrayD, array};
use fusemat::{Device, ErrorKind, Matrix, Real, Scalar, Tensor, Vector};
use libloading::Library;

use common::check;

/// C's name for a function, CUDA's bounds for it in `f32` and `f64` where one is above 4 ulp, and its call.
type Entry<T, const R: usize> = (&'static str, [f64; 2], fn(&Tensor<T, R>, &Tensor<T, R>) -> Tensor<T, R>);

fn functions<T: Real, const R: usize>() -> [Entry<T, R>; 20] {
    macro_rules! one {
        ($($name:literal $method:ident),*) => { [$(($name, [4.0; 2], (|x, _| x.$method()) as fn(&Tensor<T, R>, &_) -> _)),*] };
    }
    let one = one!(
        "exp" exp, "expm1" exp_m1, "log" ln, "log1p" ln_1p, "sqrt" sqrt, "cbrt" cbrt, "erf" erf, "sin" sin,
        "cos" cos, "tan" tan, "asin" asin, "acos" acos, "atan" atan, "sinh" sinh, "cosh" cosh, "tanh" tanh
    );
    let others: [Entry<T, R>; 4] = [
        ("erfc", [4.0, 5.0], |x, _| x.erfc()),
        ("pow", [4.0; 2], |x, y| x.powf(y)),
        ("atan2", [4.0; 2], |x, y| x.atan2(y)),
        ("hypot", [4.0; 2], |x, y| x.hypot(y)),
    ];
    [&one[..], &others].concat().try_into().unwrap()
}

static REFERENCE: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("reference.c"), include_str!("reference.c")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "reference.c", "-o", "reference.so", "-lm"]).current_dir(&folder);
    assert!(cc.status().unwrap().success());
    // SAFETY: the library has no initialisers.
    unsafe { Library::new(folder.path().join("reference.so")) }.unwrap()
});

/// How far a result is off, in units of the last place. A special value must be C's, in its sign too.
fn ulps<T: Real>(name: &str, [x, y, got]: [T; 3]) -> f64 {
    type Exact = extern "C" fn(f64, f64, i32, &mut [f64; 2]);
    // SAFETY: each function of the library has this type.
    let exact = unsafe { REFERENCE.get::<Exact>(format!("{name}_exact").as_bytes()) }.unwrap();
    let wide = |x: T| x.to_f64().unwrap();
    let (mut parts, scale) = ([0.0; 2], if wide(got).abs() < 1e-200 { 200 } else { 0 });
    exact(wide(x), wide(y), scale, &mut parts);
    let (factor, rounded) = (2f64.powi(scale), T::from(parts[0] / 2f64.powi(scale)).unwrap());
    if rounded.is_nan() || got.is_nan() {
        return if rounded.is_nan() == got.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if rounded.is_sign_negative() != got.is_sign_negative() {
        return f64::INFINITY;
    }
    if rounded.is_infinite() || got.is_infinite() || parts[0] == 0.0 {
        return if rounded == got { 0.0 } else { f64::INFINITY };
    }
    let magnitude = parts[0].abs().max(wide(T::min_positive_value()) * factor);
    let unit = f64::from_bits(magnitude.to_bits() & f64::INFINITY.to_bits()) * common::epsilon::<T>();
    (wide(got) * factor - parts[0] - parts[1]).abs() / unit
}

/// Every pair of special values, and then `count` seeded pairs: of any bits, and where functions change their method.
fn operands<T: Real>(count: usize) -> [Array1<T>; 2] {
    let (least, single) = (T::min_positive_value(), size_of::<T>() == 4);
    let real = |x: f64| T::from(x).unwrap();
    let sizes = [0.0, 0.5, 1.0, 2.0, 3.0, f64::INFINITY].map(real);
    let sizes = sizes.into_iter().chain([least * T::epsilon(), least, T::max_value()]);
    let special: Vec<T> = sizes.flat_map(|x| [x, -x]).chain([T::nan()]).collect();
    let mut rng = fastrand::Rng::with_seed(4);
    let mut draw = || {
        let unit = 2.0 * rng.f64() - 1.0;
        real(match rng.u8(..9) {
            0 | 1 if single => f32::from_bits(rng.u32(..)).into(),
            0 | 1 => f64::from_bits(rng.u64(..)),
            2 => unit,
            3 => unit * 6.0,
            4 => unit * 30.0,
            5 => unit * if single { 110.0 } else { 760.0 },
            6 => unit * 2f64.powi(rng.i32(-50..30)),
            7 => f64::from(rng.i32(-100_000..100_000)) * FRAC_PI_2,
            _ => unit.signum() + unit * 2f64.powi(rng.i32(-50..0)),
        })
    };
    let pairs = special.iter().flat_map(|x| special.iter().map(|y| (*x, *y)));
    let (x, y): (Vec<T>, Vec<T>) = pairs.chain((0..count).map(|_| (draw(), draw()))).unzip();
    [x.into(), y.into()]
}

/// A column for each function.
fn table<T: Real>(device: &Device, [x, y]: &[Array1<T>; 2]) -> ArrayD<T> {
    let columns = functions::<T, 0>().map(|(.., function)| function(&Scalar::new(x), &Scalar::new(y)));
    device.eval(&Vector::from_scalars(&columns.each_ref())).unwrap()
}

fn sweep<T: Real>() {
    for (device_name, device) in common::devices() {
        let operands = operands::<T>(if ["cpu", "cuda"].contains(device_name) { 20_000 } else { 2000 });
        let table = table(device, &operands);
        for (column, (name, cuda_bounds, _)) in functions::<T, 0>().into_iter().enumerate() {
            let is_gpu = ["simulator", "cuda"].contains(device_name);
            let bound = if is_gpu { cuda_bounds[size_of::<T>() / 8] } else { 4.0 };
            for (row, (x, y)) in operands[0].iter().zip(&operands[1]).enumerate() {
                let (got, error) = (table[[row, column]], ulps(name, [*x, *y, table[[row, column]]]));
                assert!(error <= bound, "{name}({x:e}, {y:e}) = {got:e} on {device_name}: {error} ulp");
            }
        }
    }
}

#[test]
fn each_function_is_within_its_bound_in_single_precision() {
    sweep::<f32>();
}

#[test]
fn each_function_is_within_its_bound_in_double_precision() {
    sweep::<f64>();
}

fn same_in_any_lane<T: Real>() {
    let (device, operands) = (Device::cpu(), operands::<T>(640));
    let (expected, len) = (table(&device, &operands), operands[0].len());
    let same = |x: T, y: T| x.integer_decode() == y.integer_decode() || x.is_nan() && y.is_nan();

    // Other lanes, beside other neighbours.
    let moved = |row: usize| row * 37 % len;
    let shuffled =
        table(&device, &operands.each_ref().map(|x| Array1::from_shape_fn(len, |row| x[moved(row)])));
    assert!(shuffled.indexed_iter().all(|(at, z)| same(*z, expected[[moved(at[0]), at[1]]])));

    // One system, whose odd entries are computed one at a time.
    let [x, y] = operands.each_ref().map(|x| Vector::new(x.to_shape((7, len / 7)).unwrap().to_owned()));
    let parts = functions::<T, 1>().map(|(.., function)| function(&x, &y));
    let within = device.eval(&Vector::concat(&parts.each_ref())).unwrap();
    let row = |system: usize, entry: usize| system * (len / 7) + entry % (len / 7);
    assert!(within.indexed_iter().all(|(at, z)| same(*z, expected[[row(at[0], at[1]), at[1] / (len / 7)]])));
}

#[test]
fn a_result_depends_on_neither_its_lane_nor_its_neighbours() {
    same_in_any_lane::<f32>();
    same_in_any_lane::<f64>();
}

#[test]
fn precisions_mix_in_one_kernel() {
    let x = Array1::linspace(-2.0f32, 2.0, 50);
    let expected = x.mapv(|x| f64::from(x.sin()).exp());
    check(&Scalar::new(&x).sin().cast::<f64>().exp().cast::<f32>(), &expected, 8.0);
}

#[test]
fn clamp_takes_any_operands_and_keeps_nan() {
    let x = Vector::new(array![[-3.0, 0.5, f64::NAN], [9.0, 2.0, 4.0]]);
    check(&x.clamp(0.0, 1.0), &array![[0.0, 0.5, f64::NAN], [1.0, 1.0, 1.0]], 0.0);
    let (low, high) = (Scalar::new(array![1.0, 3.0]), Vector::new(array![0.0, 5.0, 5.0]));
    check(&x.clamp(&low, &high), &array![[0.0, 1.0, f64::NAN], [0.0, 3.0, 4.0]], 0.0);
    check(&low.clamp(2.0, high), &array![[0.0, 2.0, 2.0], [0.0, 3.0, 3.0]], 0.0);
}

#[test]
fn the_cross_product_is_right_handed_and_needs_three_entries() {
    let (u, v) = (Vector::new(array![[1.0, 0.0, 0.0], [2.0, 3.0, 4.0]]), Vector::new(array![5.0, 6.0, 7.0]));
    check(&u.cross(&v), &array![[0.0, -7.0, 6.0], [-3.0, 6.0, -3.0]], 0.0);
    let error = u.cross(&Vector::ones(2)).shape().unwrap_err();
    assert!(error.kind() == ErrorKind::Shape && error.to_string().contains("3 entries"), "{error}");
}

#[test]
fn assignments_rebind_the_tensor_and_leave_its_clones() {
    let first = Matrix::new(array![[1.0, 2.0], [3.0, 4.0]]);
    let mut a = first.clone();
    a += &first;
    a -= 1.0;
    a *= Scalar::from(3.0);
    a /= &Scalar::from(2.0);
    check(&a, &array![[1.5, 4.5], [7.5, 10.5]], 0.0);
    check(&first, &Array2::from_shape_fn((2, 2), |(i, j)| (1 + 2 * i + j) as f64), 0.0);
}
