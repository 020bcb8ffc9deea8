//! Finite elements: quadrature, and a solve that assembles no matrix.

use fusemat::krylov::{Settings, cg};
use fusemat::ndarray::{Array2, ArrayD};
use fusemat::{Device, Matrix, Scalar, Vector};
use nalgebra::{Matrix3, SMatrix, Vector3};
use rayon::prelude::*;

use super::indexed::shared;
use super::{Contest, Run, evaluating};

const LAMBDA: f64 = 1.5;
const MU: f64 = 1.0;
/// For each of the six strains, the displacements and the derivatives that add up to it.
const STRAINS: [[usize; 2]; 6] = [[0, 0], [1, 1], [2, 2], [0, 1], [1, 2], [2, 0]];

fn corner(node: usize, axis: usize) -> f64 {
    [-1.0, 1.0][node >> axis & 1]
}

/// The stiffness matrices of trilinear hexahedra, with the unknowns ordered by axis and then by node.
pub fn hexahedra() -> Contest {
    const COUNT: usize = 20_000;
    let nodes = (ArrayD::from_shape_fn(&[8, 3][..], |at| corner(at[0], at[1]))
        + shared(1, &[COUNT, 8, 3]) * 0.2)
        .into_shared();
    let slopes = ArrayD::from_shape_fn(&[8, 3, 8][..], |at| {
        let factor = |axis| {
            corner(at[2], axis)
                * if axis == at[1] { 1.0 } else { corner(at[2], axis) + corner(at[0], axis) / 3f64.sqrt() }
        };
        (0..3).map(factor).product::<f64>() / 8.0
    });
    let law = Array2::from_shape_fn((6, 6), |(i, j)| {
        f64::from(i < 3 && j < 3) * LAMBDA + f64::from(i == j) * if i < 3 { 2.0 * MU } else { MU }
    });

    let jacobian = Matrix::new(&slopes).dot(&Matrix::new(nodes.clone()).insert_batch_axis(1));
    let (gradients, zero) = (jacobian.solve(&Matrix::new(&slopes)), Matrix::zeros(1, 8));
    let along = [0, 1, 2].map(|axis| gradients.submatrix(axis..axis + 1, 0..8));
    let rows = STRAINS.map(|[p, q]| {
        [0, 1, 2].map(|axis| {
            if axis == p {
                &along[q]
            } else if axis == q {
                &along[p]
            } else {
                &zero
            }
        })
    });
    let b = Matrix::block(&rows.each_ref().map(|row| &row[..]));
    let ours = evaluating(b.t().dot(&(Matrix::new(&law) * jacobian.det()).dot(&b)).sum_batch_axis(1));

    let peer = move |results: &mut [f64]| {
        let law = SMatrix::<f64, 6, 6>::from_row_slice(law.as_slice().unwrap());
        let slopes: Vec<_> =
            slopes.as_slice().unwrap().chunks(24).map(SMatrix::<f64, 3, 8>::from_row_slice).collect();
        results.par_chunks_mut(576).zip(nodes.as_slice().unwrap().par_chunks(24)).for_each(
            |(results, nodes)| {
                let (nodes, mut total) =
                    (SMatrix::<f64, 8, 3>::from_row_slice(nodes), SMatrix::<f64, 24, 24>::zeros());
                for slopes in &slopes {
                    let (jacobian, mut b) = (slopes * nodes, SMatrix::<f64, 6, 24>::zeros());
                    let gradients = jacobian.try_inverse().unwrap() * slopes;
                    for (row, [p, q]) in STRAINS.into_iter().enumerate() {
                        b.fixed_view_mut::<1, 8>(row, 8 * p).copy_from(&gradients.row(q));
                        b.fixed_view_mut::<1, 8>(row, 8 * q).copy_from(&gradients.row(p));
                    }
                    total += b.transpose() * (law * jacobian.determinant() * b);
                }
                results.copy_from_slice(total.as_slice());
            },
        );
    };
    Contest {
        ours,
        peers: vec![("nalgebra under rayon", Box::new(peer))],
        entries: [24 * COUNT, 576 * COUNT],
    }
}

/// Twenty steps of block-Jacobi CG on K + I, for a cube of tetrahedra.
pub fn tetrahedra() -> Contest {
    const CELLS: usize = 32;
    const STEPS: usize = 20;
    let (side, count) = (CELLS + 1, 6 * CELLS.pow(3));
    let (nodes, steps) = (side.pow(3), [side * side, side, 1]);
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let corners = Array2::from_shape_fn((count, 4), |(element, corner)| {
        let cell = element / 6;
        let first = cell / (CELLS * CELLS) * steps[0] + cell / CELLS % CELLS * side + cell % CELLS;
        orders[element % 6][..corner].iter().fold(first, |node, axis| node + steps[*axis]) as i32
    });
    let (gradients, loads) = (shared(1, &[count, 4, 3]), shared(2, &[nodes, 3]));
    let mut blocks = vec![Matrix3::identity(); nodes];
    for (node, g) in
        corners.iter().zip(gradients.as_slice().unwrap().chunks(3).map(Vector3::from_column_slice))
    {
        blocks[*node as usize] +=
            g * g.transpose() * (LAMBDA + MU) + Matrix3::identity() * g.norm_squared() * MU;
    }
    blocks.iter_mut().for_each(|block| *block = block.try_inverse().unwrap());

    let joined = |by_node: Vector<f64>| Matrix::from_rows(&by_node).flatten();
    let by_node = move |all: &Vector<f64>| all.reshape(nodes, 3).to_rows();
    let (index, g) = (Scalar::new(&corners), Matrix::new(gradients.clone()));
    let apply = |u: &Vector<f64>| {
        let slope = Matrix::from_rows(&by_node(u).take(&index)).t().dot(&g);
        let forces =
            g.dot(&((&slope + slope.t()) * MU + Matrix::eye(3) * (slope.trace() * LAMBDA))).to_rows();
        joined(forces.reshape_batch(&[4 * count]).scatter_add(&index.reshape_batch(&[4 * count]), nodes)) + u
    };
    let inverses = Matrix::new(ArrayD::from_shape_fn(&[nodes, 3, 3][..], |at| blocks[at[0]][(at[1], at[2])]));
    let settings = Settings::new().tolerance(0.0).max_iterations(STEPS);
    let settings = settings.preconditioner(move |r: &Vector<f64>| joined(inverses.dot(&by_node(r))));
    let x = cg(apply, &joined(Vector::new(loads.clone())), &settings).x;
    let ours = move |device: &Device| {
        let (x, device) = (x.clone(), device.clone());
        let plan = device.plan(&x).unwrap();
        (
            plan,
            Box::new(move |results: &mut [f64]| drop(device.eval_partial_into(&x, results).unwrap())) as Run,
        )
    };

    let peer = move |results: &mut [f64]| {
        let dot =
            |a: &[Vector3<f64>], b: &[Vector3<f64>]| a.iter().zip(b).map(|(a, b)| a.dot(b)).sum::<f64>();
        let mut r: Vec<_> = loads.as_slice().unwrap().chunks(3).map(Vector3::from_column_slice).collect();
        let (mut x, mut p, mut rho) = (vec![Vector3::zeros(); nodes], vec![Vector3::zeros(); nodes], 1.0);
        for _ in 0..STEPS {
            let z: Vec<_> = blocks.iter().zip(&r).map(|(block, r)| block * r).collect();
            let before = std::mem::replace(&mut rho, dot(&r, &z));
            p.iter_mut().zip(z).for_each(|(p, z)| *p = z + *p * (rho / before));
            let mut q = p.clone();
            for (corners, g) in
                corners.as_slice().unwrap().chunks(4).zip(gradients.as_slice().unwrap().chunks(12))
            {
                let pairs = || corners.iter().zip(g.chunks(3).map(Vector3::from_column_slice));
                let slope: Matrix3<f64> = pairs().map(|(node, g)| p[*node as usize] * g.transpose()).sum();
                let stress =
                    (slope + slope.transpose()) * MU + Matrix3::identity() * (slope.trace() * LAMBDA);
                pairs().for_each(|(node, g)| q[*node as usize] += stress * g);
            }
            let alpha = rho / dot(&p, &q);
            x.iter_mut().zip(&p).for_each(|(x, p)| *x += p * alpha);
            r.iter_mut().zip(&q).for_each(|(r, q)| *r -= q * alpha);
        }
        results.copy_from_slice(bytemuck::cast_slice(&x));
    };
    Contest {
        ours: Box::new(ours),
        peers: vec![("nalgebra", Box::new(peer))],
        entries: [14 * count, 3 * nodes],
    }
}
