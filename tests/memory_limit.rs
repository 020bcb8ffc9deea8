//! Batches beyond the memory limit: the answers and the failures are those of one run, and the limit holds.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use common::{assert_close, devices, epsilon};
use fusemat::ndarray::{Array, Array1, Array2, ArrayD, Axis, IxDyn, ShapeBuilder, s};
use fusemat::{
    Device, ErrorKind, FailureKind, Matrix, Real, Scalar, Structure, Tensor, Vector, internals, iterate,
    repeat,
};

const LIMIT: usize = 8 << 10;
/// So many systems of four numbers are ten times the limit.
const SYSTEMS: usize = 10 * LIMIT / 32;

fn data(seed: u64, shape: &[usize]) -> ArrayD<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(shape, || f64::from(rng.f32()))
}

fn failures(status: &fusemat::Status) -> Vec<(usize, Vec<usize>, FailureKind)> {
    status.failures().map(|failure| (failure.output(), failure.index().to_vec(), failure.kind())).collect()
}

/// The interpreter with a kernel for each operation, so that every intermediate result takes memory.
fn unfused() -> Device {
    internals::interpreter().with_fusion(false)
}

/// Checks that a program runs in chunks, and gives what it gives in one piece.
#[track_caller]
fn check_on<T: Real, const R: usize>(device: &Device, program: &Tensor<T, R>) {
    let start = device.stats().launches;
    let (expected, status) = device.eval_partial(program).unwrap();
    let whole = device.stats().launches - start;
    let (got, chunked) = device.with_memory_limit(LIMIT).eval_partial(program).unwrap();
    assert!(device.stats().launches - start > 3 * whole, "it ran in one piece on {device:?}");
    assert_eq!(failures(&chunked), failures(&status), "on {device:?}");
    assert_close(&got, &expected.mapv(|x| x.to_f64().unwrap()), 200.0, &format!("{device:?}"));
}

#[track_caller]
fn check<T: Real, const R: usize>(program: &Tensor<T, R>) {
    check_on(&unfused(), program);
}

#[test]
fn ten_times_the_limit_gives_the_unchunked_answers_and_failures_everywhere() {
    let mut a = data(1, &[4 * SYSTEMS, 2, 2]) + Array2::<f64>::eye(2) * 2.0;
    let singular = [0, 1234, 4 * SYSTEMS - 1];
    singular.iter().for_each(|k| a.index_axis_mut(Axis(0), *k).fill(1.0));
    let x = Matrix::new(a).solve(&Vector::new(data(2, &[2])));
    let good = x.failed().select(Vector::zeros(2), &x);
    let centred = &x - good.sum_batch() / (4 * SYSTEMS) as f64;
    for (name, device) in devices().iter().filter(|(name, _)| *name != "interpreter") {
        // Fused, these passes would take no memory on the CPU.
        let device = device.with_fusion(*name != "cpu");
        let (expected, _) = device.eval_partial(&centred).unwrap();
        let start = device.stats().launches;
        let (got, status) = device.with_memory_limit(2 * LIMIT).eval_partial(&centred).unwrap();
        assert!(device.stats().launches - start > 20, "{name}");
        assert_eq!(failures(&status), singular.map(|k| (0, vec![k], FailureKind::Singular)), "{name}");
        assert_close(&got, &expected, 100.0, name);
    }
}

#[test]
fn several_batch_axes_broadcast_and_are_summed() {
    let (x, y) = (Vector::new(data(1, &[3, 1, 300, 4])), Vector::new(data(2, &[2, 1, 4])));
    let product = (&x * &y).sin();
    let failing = product.fail_where(&product.sum().gt(1.5), FailureKind::Breakdown);
    assert!(!unfused().eval_partial(&failing).unwrap().1.is_ok());
    check(&failing);
    check(&failing.sum_batch());
    for axis in 0..3 {
        check(&(&failing - failing.sum_batch_axis(axis).insert_batch_axis(axis)));
    }
}

#[test]
fn inputs_of_any_strides_are_cut() {
    let plain = data(1, &[2, SYSTEMS / 2, 2, 2]);
    let mut backwards = plain.clone();
    [1, 2].into_iter().for_each(|axis| backwards.invert_axis(Axis(axis)));
    let repeated = Matrix::new(plain.slice(s![.., ..1, .., ..]).broadcast(plain.shape()).unwrap());
    let permuted = data(2, &[2, SYSTEMS / 2, 2, 2]).permuted_axes(IxDyn(&[2, 1, 0, 3]));
    for a in [backwards, permuted, data(3, &[2, 2, SYSTEMS / 2, 2]).reversed_axes()] {
        check(&(Matrix::new(a).t().dot(&repeated) + 1.0));
    }
}

#[test]
fn views_across_systems_find_their_neighbours() {
    let x = Vector::new(data(1, &[SYSTEMS, 4])).exp();
    check(&(x.slice_batch(0, 1..SYSTEMS) - x.slice_batch(0, 0..SYSTEMS - 1) + x.slice_batch(0, 7..8)));
    check(&Vector::from_elements(&x.to_elements().sqrt()));
    check(&(x.to_elements().sum_batch_axis(0) + x.slice_batch(0, 0..0).sum_batch().to_elements()));
    let few = x.slice_batch(0, 0..50);
    check(&(few.insert_batch_axis(0) - few.insert_batch_axis(1)).norm());
}

#[test]
fn loops_run_in_chunks_even_if_their_systems_meet() {
    let x = Vector::new(data(1, &[SYSTEMS / 4, 4]));
    let (halved, steps) = iterate(5, x.clone(), |x| x.sum().lt(0.5), |x| x * 0.5);
    check(&(halved + steps));
    // A state that has no batch, fed by a sum over one.
    check(&repeat(3, Vector::ones(4), |_, w| w - (&x * x.dot(w)).sum_batch() * 1e-3));
    let spread = |x: &Vector<f64>| (x * x).sum_batch().sum();
    let shrink = |x: &Vector<f64>| repeat(2, x.clone(), |_, y| y - y.sum_batch() * 1e-3);
    let (shrunk, steps) = iterate(9, x.clone(), |x| spread(x).lt(250.0), shrink);
    assert!(unfused().eval(&steps).unwrap().iter().all(|steps| (1.0..9.0).contains(steps)));
    check(&(shrunk + steps));
}

#[test]
fn several_outputs_go_into_the_callers_arrays() {
    let x = Vector::new(data(1, &[SYSTEMS, 4])).sin() + 1.0;
    let x = x.fail_where(&x.sum().gt(7.0), FailureKind::NotConverged);
    let outputs = (&x, &x.sum_batch(), &x.max().gt(1.8));
    let (expected, status) = unfused().eval_partial(outputs).unwrap();
    let (mut each, mut sum) = (Array2::zeros((SYSTEMS, 4).f()), Array1::zeros(4));
    let mut mask = Array1::from_elem(SYSTEMS, false);
    let chunked =
        unfused().with_memory_limit(LIMIT).eval_partial_into(outputs, (&mut each, &mut sum, &mut mask));
    assert!(!status.is_ok());
    assert_eq!(failures(&chunked.unwrap()), failures(&status));
    assert_eq!((each.into_dyn(), mask.into_dyn()), (expected.0, expected.2));
    assert_close(&expected.1, &sum, 100.0, "the sum");
}

#[test]
fn compute_keeps_bands_facts_and_failures() {
    let device = unfused().with_memory_limit(LIMIT);
    let mut a = data(1, &[SYSTEMS / 4, 4, 4]) + Array2::<f64>::eye(4) * 4.0;
    a[[321, 2, 2]] = -1.0;
    let a = Matrix::new(a).assume(Structure::Banded { lower: 1, upper: 1 }).abs() - Matrix::eye(4) * 1.5;
    let (l, (p, _, u)) = (a.assume(Structure::PositiveDefinite).cholesky(), a.lu());
    let kept = device.compute((&l, &p, &u)).unwrap();
    assert!(device.stats().launches > 50);
    let b = Vector::ones(4);
    assert_eq!(device.plan(&kept.0.solve(&b)).unwrap().algorithms(), []);
    let (got, status) = device.eval_partial(&(kept.0.solve(&b) + kept.1.dot(&kept.2).dot(&b))).unwrap();
    assert_eq!(failures(&status), [(0, vec![321], FailureKind::NotPositiveDefinite)]);
    assert_close(&got, &unfused().eval_partial(&(l.solve(&b) + p.dot(&u).dot(&b))).unwrap().0, 8.0, "kept");
    let detected = device.detect_structure(&(Matrix::new(unfused().eval(&a).unwrap()) * 2.0 + &a)).unwrap();
    assert_eq!(device.plan(&detected.solve(&b)).unwrap().algorithms(), [fusemat::Algorithm::TridiagonalLu]);
}

#[test]
fn a_sum_of_many_chunks_does_not_stall() {
    let mut entries = Array1::from_elem(200 * LIMIT / 8, 1e-3f32);
    entries[0] = 1e8;
    let sum =
        unfused().with_memory_limit(LIMIT).eval(&Scalar::new(&entries).abs().sum_batch()).unwrap().sum();
    let exact: f64 = entries.iter().map(|x| f64::from(*x)).sum();
    assert!((f64::from(sum) - exact).abs() <= epsilon::<f32>() * exact, "{sum} for {exact}");
}

#[test]
fn what_cannot_fit_is_refused_before_any_work() {
    let device = unfused().with_memory_limit(LIMIT);
    let large = Vector::new(Array::<f64, _>::ones((1, LIMIT)).broadcast((1 << 40, LIMIT)).unwrap());
    let error = device.eval(&large.exp().sum().sum_batch()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    let message = error.to_string();
    assert!(
        message.contains("needs 65792 bytes") && message.ends_with("its memory limit is 8192"),
        "{message}"
    );

    let mut x = Scalar::new(data(1, &[1 << 16])).exp();
    for half in (0..16).rev().map(|level| 1 << level) {
        x = x.slice_batch(0, 0..half) + x.slice_batch(0, half..2 * half);
    }
    let error = device.eval(&x).unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains("slice_batch"), "{error}");
    let error = device.eval(&Scalar::<f64>::placeholder(&[SYSTEMS]).exp().sum_batch()).unwrap_err();
    assert!(error.to_string().contains("placeholder"), "{error}");
    assert_eq!(device.stats().launches, 0);
}

/// Two passes, with a stored intermediate result.
fn centred_squares(systems: usize) -> Vector<f64> {
    let squares = Vector::new(data(1, &[4, systems]).reversed_axes()).powi(2);
    &squares - squares.sum_batch() / systems as f64
}

#[test]
#[cfg(target_os = "linux")]
fn the_simulator_never_holds_more_than_the_limit() {
    let (device, most) = internals::simulator::metered();
    let program = centred_squares(SYSTEMS);
    let chunked = device.with_memory_limit(LIMIT).eval(&program).unwrap();
    assert!((LIMIT / 2..=LIMIT).contains(&most()), "{}", most());
    assert_close(&chunked, &internals::interpreter().eval(&program).unwrap(), 100.0, "chunked");

    // What is on the device already is read where it lies.
    let kept = device.compute(&Vector::new(data(1, &[SYSTEMS, 4]))).unwrap();
    assert!(most() >= 20 * LIMIT);
    check_on(&device, &-kept);
}

/// Counts each thread's bytes, and the most that they have been.
struct Counting;

thread_local! {
    static BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

fn count(change: isize) {
    let (now, most) = BYTES.get();
    BYTES.set((now + change, most.max(now + change)));
}

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn the_cpu_never_takes_more_than_the_limit() {
    let (limit, systems) = (2 << 20, 20 << 20 >> 5);
    let (program, mut answer) = (centred_squares(systems), Array2::zeros((systems, 4)));
    let mut most = |device: Device| {
        // The first run plans and builds, and a call with no memory to spend then empties the pool.
        let device = device.with_threads(1);
        device.eval_into(&program, &mut answer).unwrap();
        device.with_memory_limit(0).eval(&Scalar::from(1.0)).unwrap();
        BYTES.set((0, 0));
        device.eval_into(&program, &mut answer).unwrap();
        BYTES.get().1 as usize
    };
    let (limited, unlimited) = (most(Device::cpu().with_memory_limit(limit)), most(Device::cpu()));
    assert!((limit / 2..=limit).contains(&limited) && unlimited >= 10 * limit, "{limited} and {unlimited}");
}
