//! Tensors as arguments, and their storage on a GPU.

use fusemat::ndarray::{ArrayD, IxDyn, array};
use fusemat::{Device, ErrorKind, FailureKind, GpuArray, Matrix, Scalar, Vector};

use crate::common::{self, assert_close};
use crate::{random, solver, systems};

#[test]
fn stored_tensors_need_no_further_kernel() {
    for (name, device) in common::own_devices() {
        let (solve, [a, b, x]) = (solver(&device, 100, 3), systems(9, 3));
        let a = Matrix::new(a);
        // It could have failed, so it has a status.
        let b = device.compute(&a.dot(&a.solve(&Vector::new(b)))).unwrap();
        let (before, mut got) = (device.stats(), x.mapv(|_| 0.0));
        solve.call((&a, &b.named("b")), &mut got).unwrap();
        assert_close(&got, &x, 64.0, name);
        assert_eq!(
            (device.stats().launches, device.stats().compilations),
            (before.launches + 1, before.compilations)
        );
    }
}

#[test]
fn any_other_tensor_is_computed_first() {
    for (name, device) in common::devices() {
        let (a, c) = (Matrix::<f64>::placeholder(&[2, 2]), Scalar::placeholder(&[]));
        let (scale, mut got) = (device.compile((&a, &c), &(&a * &c)).unwrap(), [0.0; 4]);
        let band = device.compute(&Matrix::from_diagonal(&Vector::new(vec![3.0]), 1)).unwrap();
        let by_columns = Matrix::new(array![[1.0, 2.0], [3.0, 4.0]].reversed_axes());
        for (a, expected) in [
            (&band, [0.0, 6.0, 0.0, 0.0]),
            (&by_columns, [2.0, 6.0, 4.0, 8.0]),
            (&by_columns.t(), [2.0, 4.0, 6.0, 8.0]),
        ] {
            scale.call((a, Scalar::from(2.0)), &mut got).unwrap();
            assert_eq!(got, expected, "{name}");
        }
    }
}

#[test]
fn a_tensor_brings_its_failures() {
    for (name, device) in common::devices() {
        let (x, y) = (Scalar::<f64>::placeholder(&[100]), Scalar::placeholder(&[100]));
        let function = device.compile((&x, &y), (&-&x, &(&x + &y))).unwrap();
        let y = Scalar::new(vec![1.0, -2.0, 3.0]);
        let y = y.fail_where(&y.lt(0.0), FailureKind::Breakdown);
        let mut got = [[0.0; 3]; 2];
        let status = function.call_partial(([1.0; 3], &y), &mut got).unwrap();
        let failures: Vec<_> = status.failures().map(|f| (f.output(), f.index()[0], f.kind())).collect();
        assert_eq!((failures, got[1]), (vec![(1, 1, FailureKind::Breakdown)], [2.0, -1.0, 4.0]), "{name}");
    }
}

#[test]
fn a_gpu_reads_and_writes_the_callers_memory_in_place() {
    for (name, device) in common::devices().iter().filter(|(name, _)| ["simulator", "cuda"].contains(name)) {
        let records = random(1, &[40, 8]);
        // The test owns these two, and no other tensor reads them.
        let [input, output] = [&records, &ArrayD::zeros(IxDyn(&[40, 8]))].map(Vector::new);
        let [from, to] = [&input, &output].map(|tensor| device.lend(tensor).unwrap());
        assert_eq!((from.shape(), from.strides()), (&[40, 8][..], &[8, 1][..]));
        // SAFETY: both lie within what is lent.
        let (field, mut target) = unsafe {
            (
                GpuArray::<f64>::from_raw_parts(from.address() + 8, &[40, 3], &[8, 2], from.stream()),
                GpuArray::<f64>::from_raw_parts(to.address() + 8 * 39 * 8, &[40, 3], &[-8, 1], to.stream()),
            )
        };
        let x = Vector::<f64>::placeholder(&[100, 3]);
        device.compile(&x, &(&x * 2.0)).unwrap().call(&field, &mut target).unwrap();
        let expected = |at: IxDyn| if at[1] < 3 { 2.0 * records[[39 - at[0], 1 + 2 * at[1]]] } else { 0.0 };
        assert_eq!(device.eval(&output).unwrap(), ArrayD::from_shape_fn(IxDyn(&[40, 8]), expected), "{name}");

        if *name == "cuda" {
            crate::own_cuda::main().unwrap();
        }

        let mut lent = to;
        let error = device.eval_into(&input, &mut lent).unwrap_err();
        assert!(error.to_string().contains("cannot be written"), "{error}");
        let singular = Matrix::new(array![[0.0]]).inv();
        assert_eq!(device.lend(&singular).unwrap_err().kind(), ErrorKind::Failed);
    }
    assert_eq!(Device::cpu().lend(&Vector::<f64>::ones(3)).unwrap_err().kind(), ErrorKind::Argument);
}
