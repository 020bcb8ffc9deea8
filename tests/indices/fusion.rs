//! Short batch axes and sums over long ones stay inside kernels.

use fusemat::{Device, Matrix, Outputs, Scalar, Tensor, Vector, internals};

use crate::{common, numbers, positions};

/// Checks a program against itself unfused, and counts its kernels on the CPU and in CUDA.
#[track_caller]
fn fused<const R: usize>(program: &Tensor<f64, R>, kernels: usize) {
    let (expected, failed) = Device::cpu().with_fusion(false).eval_partial(program).unwrap();
    for (name, device) in common::devices() {
        let (got, status) = device.eval_partial(program).unwrap();
        common::assert_close(&got, &expected, 500.0, name);
        assert!(status.failures().eq(failed.failures()), "{name}: {status}, not {failed}");
    }
    count(program, kernels);
}

#[track_caller]
fn count(outputs: impl Outputs + Copy, kernels: usize) {
    for device in [Device::cpu(), internals::kernels::planner(90)] {
        let plan = device.plan(outputs).unwrap();
        assert!(plan.kernels().len() <= kernels, "{plan}");
    }
}

#[test]
fn quadrature_is_one_kernel() {
    let (nodes, gradients) = (Matrix::new(numbers(1, &[70, 4, 2])), Matrix::new(numbers(2, &[3, 4, 2])));
    let jacobian = nodes.insert_batch_axis(1).t().dot(&gradients);
    let b = jacobian.t().solve(&gradients.t());
    let weights = Scalar::<f64>::arange(3) + 1.0;
    fused(&(b.t().dot(&b) * (jacobian.det().abs() * weights)).sum_batch_axis(1), 2);
    fused(&(b.t().dot(&b) * jacobian.det()).sum_batch_axis(1), 1);
}

#[test]
fn a_softmax_is_one_kernel() {
    let (x, centres) = (Vector::new(numbers(1, &[70, 3])), Vector::new(numbers(2, &[5, 3])));
    let closeness = -((&x * 0.5).insert_batch_axis(1) - centres).norm();
    let weights = (&closeness - closeness.max_batch_axis(1).insert_batch_axis(1)).exp();
    fused(&(&weights / weights.sum_batch_axis(1).insert_batch_axis(1)), 1);
    fused(&Vector::from_elements(&closeness).argmax().cast::<f64>(), 1);
}

#[test]
fn a_take_fuses_into_its_readers() {
    let mut index = positions(2, &[70, 4], 9);
    index[[5, 2]] = 9;
    let corners = Matrix::from_rows(&Vector::new(numbers(1, &[9, 3])).take(&Scalar::new(index)));
    fused(&corners.t().dot(&corners), 1);
}

#[test]
fn sums_over_the_batch_fuse_into_their_producers() {
    let x = Vector::new(numbers(1, &[4100, 3]));
    let a = x.outer(&x) + Matrix::eye(3);
    fused(&a.solve(&x).sum_batch(), 2);

    let centres = Vector::new(numbers(2, &[4, 3]));
    let offsets = x.insert_batch_axis(1) - &centres;
    let labels = Vector::from_elements(&offsets.dot(&offsets)).argmin();
    fused(&(x.scatter_add(&labels, 4) / Scalar::from(1.0).scatter_add(&labels, 4)), 4);
    assert!(x.scatter_add(&labels, 4).plan().unwrap().bytes() < 4100 * 3 * 8 * 3 / 2);
}

#[test]
fn a_solve_along_any_axis_is_one_kernel() {
    let (grid, off) = (Scalar::new(numbers(1, &[9, 10, 11])), -Vector::ones(1));
    for axis in 0..3 {
        let lines = Vector::from_elements(&grid.move_batch_axis(axis, 2));
        let (n, off) = (lines.len(), Vector::concat(&vec![&off; lines.len()]));
        let a = Matrix::tridiagonal(&off, &(lines.abs() + Vector::ones(n) * 3.0), &off);
        fused(&Vector::from_elements(&a.solve(&lines).to_elements().move_batch_axis(2, axis)), 3);
    }
}

#[test]
fn a_shared_matrix_times_many_vectors_is_one_gemm() {
    let (a, x) = (numbers(1, &[128, 130]), numbers(2, &[2, 500, 130]));
    let y = Matrix::new(&a).dot(&Vector::new(&x));
    assert!(y.plan().unwrap().to_string().contains("Kernel 0, library_product"));
    let expected = x.to_shape((1000, 130)).unwrap().dot(&a.to_shape((128, 130)).unwrap().t());
    assert_eq!(y.eval().unwrap().into_shape_with_order((1000, 128)).unwrap(), expected);
}
