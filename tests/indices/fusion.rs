//! Short batch axes and sums over long ones stay inside kernels.

use fusemat::krylov::{Settings, cg};
use fusemat::ndarray::Axis;
use fusemat::{Device, Matrix, Outputs, Scalar, Structure, Tensor, Vector, internals};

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
    fused(&(x.scatter_add(&labels, 4) / Scalar::from(1.0).scatter_add(&labels, 4)), 3);
    assert!(x.scatter_add(&labels, 4).plan().unwrap().bytes() < 4100 * 3 * 8 * 3 / 2);
}

#[test]
fn labels_need_no_check_and_a_few_statuses_no_kernel() {
    let x = Vector::new(numbers(1, &[4100, 2]));
    let offsets = x.insert_batch_axis(1) - Vector::new(numbers(2, &[20, 2]));
    let labels = Vector::from_elements(&offsets.dot(&offsets)).argmin();
    fused(&(x.scatter_add(&labels, 20) / (Scalar::from(1.0).scatter_add(&labels, 20) + 1.0)), 4);

    let spreads = |least: f64| Matrix::eye(2) * (Scalar::<f64>::arange(3) + least) + 0.1;
    let shares = |spread: Matrix<f64>| {
        let (x, spread) = (x.insert_batch_axis(1), spread.assume(Structure::PositiveDefinite));
        let odds = (x.dot(&spread.inv().opaque().dot(&x)) + spread.slogdet().1).powi(-1);
        (&odds / odds.sum_batch_axis(1).insert_batch_axis(1)).sum_batch_axis(0)
    };
    fused(&shares(spreads(2.0)), 4);
    assert_eq!(Device::cpu().eval_partial(&shares(spreads(-0.5))).unwrap().1.failures().count(), 3);
}

#[test]
fn a_step_of_a_matrix_free_solve_moves_no_statuses_and_copies_nothing() {
    let (nodes, elements) = (20_000, 50_000);
    let (index, stiffness) =
        (Scalar::placeholder(&[elements, 4]), Matrix::<f64>::placeholder(&[elements, 4, 4]));
    let apply = |u: &Vector<f64>| {
        let forces = stiffness.dot(&Matrix::from_rows(&u.reshape(nodes, 3).to_rows().take(&index))).to_rows();
        let sums =
            forces.reshape_batch(&[4 * elements]).scatter_add(&index.reshape_batch(&[4 * elements]), nodes);
        Matrix::from_rows(&sums).flatten()
    };
    let x = cg(apply, &Vector::placeholder(&[3 * nodes]), &Settings::new()).x;
    let plan = Device::cpu().plan(&x).unwrap();
    let sources: Vec<_> = plan.kernels().iter().map(|kernel| kernel.source()).collect();
    // One product comes before the loops, one is in each step, and one follows the steps with their sum.
    let products: Vec<usize> = (0..sources.len()).filter(|k| sources[*k].contains("take(")).collect();
    assert!(products[2] - products[1] <= 6 + 1, "{plan}");
}

#[test]
fn a_long_vector_is_cut_into_systems_where_it_lies() {
    let (entries, n) = (numbers(1, &[3 * 11_000]), 11_000);
    let pieces = Vector::new(&entries).reshape(n, 3).to_rows();
    let expected = entries.to_shape((n, 3)).unwrap().map_axis(Axis(1), |piece| piece[0] * piece[2]);
    common::check(&(pieces.at(0) * pieces.at(2)), &expected, 1.0);
    count(&pieces.dot(&pieces), 1);
}

#[test]
fn a_failure_that_all_values_share_spares_the_sums_that_none_reaches() {
    let shared = Matrix::<f64>::zeros(1, 1).inv().sum();
    let index = Scalar::new(fusemat::ndarray::array![17, 2, 2]);
    let values = Scalar::new(numbers(1, &[18])).take(&index) * shared;
    for (name, device) in common::devices() {
        let status = device.eval_partial(&values.scatter_add(&index, 18)).unwrap().1;
        assert_eq!(
            status.failures().map(|failure| failure.index()[0]).collect::<Vec<_>>(),
            [2, 17],
            "{name}"
        );
    }
}

/// Lines that are long enough to move as vectors, in runs that end within a tile.
#[test]
fn sweeps_leave_a_grid_as_it_lies() {
    let many = [("cpu", Device::cpu())];
    for (shape, devices) in [([33, 32, 5], common::devices()), ([65, 66, 67], &many)] {
        let (grid, mut swept) = (numbers(1, &shape), Scalar::new(numbers(1, &shape)));
        let matrix =
            |n: usize| Matrix::tridiagonal(&-Vector::ones(n), &(Vector::ones(n) * 3.0), &-Vector::ones(n));
        for (axis, n) in shape.into_iter().enumerate() {
            let lines = Vector::from_elements(&swept.move_batch_axis(axis, 2));
            swept = matrix(n).solve(&lines).to_elements().move_batch_axis(2, axis);
        }
        for (name, device) in devices {
            let mut undone = device.eval(&swept).unwrap();
            for axis in 0..3 {
                for mut line in undone.lanes_mut(Axis(axis)) {
                    let u = line.to_vec();
                    let beside = |k: usize| u.get(k).unwrap_or(&0.0);
                    (0..u.len())
                        .for_each(|k| line[k] = 3.0 * u[k] - beside(k.wrapping_sub(1)) - beside(k + 1));
                }
            }
            common::assert_close(&undone, &grid, 500.0, name);
        }
    }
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
#[cfg_attr(not(feature = "faer"), ignore = "needs faer")]
fn a_shared_matrix_times_many_vectors_is_one_gemm() {
    let (a, x) = (numbers(1, &[128, 130]), numbers(2, &[2, 500, 130]));
    let y = Matrix::new(&a).dot(&Vector::new(&x));
    assert!(y.plan().unwrap().to_string().contains("Kernel 0, library_product"));
    let expected = x.to_shape((1000, 130)).unwrap().dot(&a.to_shape((128, 130)).unwrap().t());
    assert_eq!(y.eval().unwrap().into_shape_with_order((1000, 128)).unwrap(), expected);
}
