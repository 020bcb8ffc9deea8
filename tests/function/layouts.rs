//! Arguments and destinations with any strides.

use fastrand::Rng;
use fusemat::ndarray::{Array2, ArrayD, ArrayViewMutD, Axis, IxDyn, ShapeBuilder, Slice, s};
use fusemat::{Device, Matrix, Scalar, Tensor, Vector, internals, repeat, scan};

use crate::common::{self, assert_close};
use crate::{random, solver, systems};

const GAP: f64 = 77.0;

/// An array inside a larger one, with its axes in a random order, some backwards and some with gaps.
struct Embedded {
    outer: ArrayD<f64>,
    slices: Vec<Slice>,
    order: Vec<usize>,
}

impl Embedded {
    fn new(rng: &mut Rng, values: &ArrayD<f64>) -> Embedded {
        let mut order: Vec<usize> = (0..values.ndim()).collect();
        rng.shuffle(&mut order);
        let (mut shape, mut slices) = (vec![0; order.len()], vec![Slice::from(..); order.len()]);
        let has_gaps = rng.bool();
        for (axis, len) in order.iter().zip(values.shape()) {
            let (start, step) = if has_gaps { (rng.usize(..2), rng.usize(1..3)) } else { (0, 1) };
            shape[*axis] = start + len * step;
            slices[*axis] =
                Slice::from(start..).step_by(step as isize * if rng.u8(..4) == 0 { -1 } else { 1 });
        }
        let mut embedded = Embedded { outer: ArrayD::from_elem(IxDyn(&shape), GAP), slices, order };
        embedded.view().assign(values);
        embedded
    }

    fn view(&mut self) -> ArrayViewMutD<'_, f64> {
        self.outer.slice_each_axis_mut(|axis| self.slices[axis.axis.0]).permuted_axes(&self.order[..])
    }

    #[track_caller]
    fn assert_holds(&mut self, expected: &ArrayD<f64>, context: &str) {
        let context = format!("{context}, with strides {:?}", self.view().strides());
        assert_close(&self.view().to_owned(), expected, 4096.0, &context);
        self.view().fill(GAP);
        assert!(self.outer.iter().all(|entry| *entry == GAP), "{context}: a gap was written");
    }
}

/// Compares calls and `eval_into` on random layouts with `eval` on row-major arrays.
fn on_any_layout<const A: usize, const B: usize, const X: usize, const Y: usize>(
    (device, name): (&Device, &str),
    [left, right]: [&[usize]; 2],
    program: impl Fn(&Tensor<f64, A>, &Tensor<f64, B>) -> (Tensor<f64, X>, Tensor<f64, Y>),
) {
    let placeholders = (Tensor::placeholder(left), Tensor::placeholder(right));
    let function = device.compile(&placeholders, &program(&placeholders.0, &placeholders.1)).unwrap();
    let (a, b) = (random(1, left), random(2, right));
    let expected = Device::cpu().eval(&program(&Tensor::new(&a), &Tensor::new(&b))).unwrap();
    let rounds = if name.starts_with("interpreter") { 6 } else { 2 };
    for seed in 0..rounds {
        let mut rng = Rng::with_seed(seed + a.len() as u64);
        let blanks = [&expected.0, &expected.1].map(|values| values.mapv(|_| f64::NAN));
        let [mut a, mut b, mut x, mut y] =
            [&a, &b, &blanks[0], &blanks[1]].map(|x| Embedded::new(&mut rng, x));
        if seed % 2 == 0 {
            function.call((a.view(), &b.view()), (&mut x.view(), &mut y.view())).unwrap();
        } else {
            let outputs = program(&Tensor::new(&a.view()), &Tensor::new(&b.view()));
            device.eval_into(&outputs, (&mut x.view(), &mut y.view())).unwrap();
        }
        x.assert_holds(&expected.0, name);
        y.assert_holds(&expected.1, name);
    }
}

fn each_device(test: impl Fn((&Device, &str))) {
    common::devices().iter().for_each(|(name, device)| test((device, name)));
}

fn shifted(a: &Matrix<f64>) -> Matrix<f64> {
    a + Matrix::eye(a.nrows()) * (a.nrows() + 1) as f64
}

#[test]
fn small_systems_take_any_layout() {
    let program = |a: &Matrix<f64>, b: &Vector<f64>| (shifted(a).solve(b), a.dot(a).t());
    each_device(|device| on_any_layout(device, [&[37, 3, 3], &[37, 3]], program));
    each_device(|device| on_any_layout(device, [&[5, 2, 18, 18], &[2, 18]], program));
}

#[test]
fn later_kernels_read_a_strided_output() {
    let program = |a: &Matrix<f64>, b: &Vector<f64>| {
        let rows = (a * b.sum()).to_rows();
        (rows.clone(), repeat(2, rows.sum_batch_axis(0), |_, x| x + x.sum_batch()))
    };
    each_device(|(device, name)| {
        on_any_layout((&device.with_fusion(false), name), [&[9, 2, 4], &[9, 3]], program)
    });
}

#[test]
fn reshapes_tables_and_series_take_any_layout() {
    let reshaped = |a: &Matrix<f64>, b: &Vector<f64>| {
        (a.reshape_batch(&[4, 15]).flatten() * 2.0, (b.reshape(3, 2) + a.row(1).at(2)).reshape_batch(&[60]))
    };
    let indexed = |table: &Vector<f64>, x: &Scalar<f64>| {
        let index = (x.abs() * 19.0).cast::<i32>();
        (table.take(&index), x.scatter_add(&index, 20).move_batch_axis(0, 1))
    };
    let series = |a: &Matrix<f64>, x: &Vector<f64>| {
        scan(Vector::ones(2), (a.clone(), x.clone()), |y, (a, x)| (a.dot(y) + x, a.t() * y.sum()))
    };
    each_device(|device| {
        on_any_layout(device, [&[6, 10, 2, 3], &[10, 6]], reshaped);
        on_any_layout(device, [&[20, 3], &[9, 11]], indexed);
        on_any_layout(device, [&[10, 7, 2, 2], &[7, 2]], series);
    });
}

#[test]
fn long_vectors_and_large_matrices_take_any_layout() {
    let cpu = (&Device::cpu(), "cpu");
    on_any_layout(cpu, [&[2, 20_000], &[20_000]], |x: &Vector<f64>, y: &Vector<f64>| (x * y, x.dot(y)));
    on_any_layout(cpu, [&[130, 130], &[130, 130]], |a: &Matrix<f64>, b: &Matrix<f64>| {
        (a.dot(b), shifted(a).solve(b))
    });
}

#[test]
fn chunks_take_any_layout() {
    let program = |a: &Matrix<f64>, b: &Vector<f64>| (a.dot(b) / b.norm().sum_batch(), a.sum_batch());
    for (name, device) in [("interpreter", internals::interpreter()), ("cpu", Device::cpu())] {
        let device = device.with_fusion(false).with_memory_limit(6000);
        on_any_layout((&device, name), [&[400, 2, 3], &[400, 3]], program);
        assert!(device.stats().plans > 4, "{name} has not run in chunks");
    }
}

#[test]
fn fields_of_one_array_are_arguments_and_destinations() {
    each_device(|(device, name)| {
        let (position, speed) = (Vector::<f64>::placeholder(&[40, 3]), Vector::placeholder(&[3]));
        let step = device.compile((&position, &speed), (&(&position + &speed), &position.sum())).unwrap();
        let mut records = Array2::from_shape_fn((40, 7), |(i, j)| (i * j) as f64);
        let (old, mut new, mut sum) = records.multi_slice_mut((s![.., ..3], s![.., 3..6], s![.., 6]));
        step.call((&old, [1.0, 2.0, 3.0]), (&mut new, &mut sum)).unwrap();
        assert_eq!(records.row(5).to_vec(), [0.0, 5.0, 10.0, 1.0, 7.0, 13.0, 15.0], "{name}");
    });
}

#[test]
fn a_broadcast_view_is_read_in_place() {
    each_device(|(device, name)| {
        let ([a, b, x], solve) = (systems(1, 3), solver(device, 50, 3));
        let (mut got, all) = (ArrayD::<f64>::zeros(IxDyn(&[20, 3])), |x: &ArrayD<f64>| {
            x.broadcast(IxDyn(&[20, 3])).unwrap().to_owned()
        });
        solve.call((a.index_axis(Axis(0), 0).broadcast((20, 3, 3)).unwrap(), all(&b)), &mut got).unwrap();
        assert_close(&got, &all(&x), 16.0, name);
    });
}

#[test]
fn one_kernel_serves_a_layout_at_every_length() {
    let device = Device::cpu();
    let x = Vector::<f64>::placeholder(&[100, 3]);
    let sum = device.compile(&x, &x.sum()).unwrap();
    for count in 2..40 {
        let (by_columns, mut sums) = (Array2::from_elem((count + 5, 3).f(), 2.0), vec![0.0; count + 5]);
        sum.call(&by_columns, &mut sums).unwrap();
        sum.call(by_columns.slice(s![..count, ..]), &mut sums[..count]).unwrap();
        assert_eq!(sums, vec![6.0; count + 5]);
    }
    assert_eq!(device.stats().compilations, 3);
}

#[test]
fn other_element_types_and_plain_numbers_pass() {
    each_device(|(device, name)| {
        let (x, keep) = (Scalar::<f32>::placeholder(&[8]), Scalar::<bool>::placeholder(&[8]));
        let bar = Scalar::<f32>::placeholder(&[]);
        let above = device.compile((&x, &keep, &bar), (&(x.gt(&bar) & &keep), &x.sum_batch())).unwrap();
        let (mut marks, mut total) = (Array2::from_elem((3, 2), false), 0f32);
        above
            .call(([1f32, 5.0, 7.0], [true, true, false], 2f32), (&mut marks.column_mut(1), &mut total))
            .unwrap();
        assert_eq!(
            (marks.as_slice().unwrap(), total),
            (&[false, false, false, true, false, false][..], 13.0),
            "{name}"
        );
    });
}
