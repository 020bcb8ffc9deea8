//! Inverse kinematics by damped least squares, in which a few arms take many times the steps of the others.

use bytemuck::{cast_slice, cast_slice_mut};
use fusemat::ndarray::Array2;
use fusemat::{Matrix, Scalar, Vector, iterate, jacobian};
use nalgebra::{Matrix3, SMatrix, SVector, Vector3};
use rayon::prelude::*;

use super::{Contest, evaluating};
use crate::data::random;

const ARMS: usize = 20_000;
const JOINTS: usize = 7;
const MOST_STEPS: usize = 50;
const LINK: f64 = 0.3;
const DAMPING: f64 = 0.03;
const TOLERANCE: f64 = 1e-5;

type Angles = SVector<f64, JOINTS>;

/// The two coordinates that joint `k` turns: about z and about y in turn.
fn plane(k: usize) -> [usize; 2] {
    [[0, 1], [2, 0]][k % 2]
}

/// Where the hand is. Each link lies along z, before its joint and those nearer to the base have turned it.
fn hand(angles: &Vector<f64>) -> Vector<f64> {
    let mut at = [0.0; 3].map(Scalar::from);
    for k in (0..JOINTS).rev() {
        let ([i, j], sin, cos) = (plane(k), angles.at(k).sin(), angles.at(k).cos());
        at[2] += LINK;
        (at[i], at[j]) = (&cos * &at[i] - &sin * &at[j], &sin * &at[i] + &cos * &at[j]);
    }
    Vector::from_scalars(&at.each_ref())
}

/// The same, and its Jacobian, from each joint's axis and origin.
fn hand_and_jacobian(angles: &Angles) -> (Vector3<f64>, SMatrix<f64, 3, JOINTS>) {
    let (mut frame, mut at, mut joints) =
        (Matrix3::identity(), Vector3::zeros(), [[Vector3::zeros(); 2]; JOINTS]);
    for (k, joint) in joints.iter_mut().enumerate() {
        let ([i, j], (sin, cos)) = (plane(k), angles[k].sin_cos());
        *joint = [frame.column(3 - i - j).into(), at];
        let (u, v): (Vector3<f64>, Vector3<f64>) = (frame.column(i).into(), frame.column(j).into());
        frame.set_column(i, &(u * cos + v * sin));
        frame.set_column(j, &(v * cos - u * sin));
        at += frame.column(2) * LINK;
    }
    (at, SMatrix::from_columns(&joints.map(|[axis, origin]| axis.cross(&(at - origin)))))
}

pub fn contest() -> Contest {
    let poses = random::<f64>(1, &[ARMS, JOINTS]) * 2.0;
    let starts = (&poses + &(random::<f64>(2, &[ARMS, JOINTS]) * 0.5)).into_shared();
    let targets: Vec<_> =
        cast_slice(poses.as_slice().unwrap()).iter().map(|pose| hand_and_jacobian(pose).0).collect();

    let target = Vector::new(Array2::from_shape_vec((ARMS, 3), cast_slice(&targets).to_vec()).unwrap());
    let reached = |angles: &Vector<f64>| (&target - hand(angles)).norm().lt(TOLERANCE);
    let (angles, _) = iterate(MOST_STEPS, Vector::new(starts.clone()), reached, |angles| {
        let (at, j) = jacobian(angles, hand);
        angles + j.t().dot(&(j.dot(&j.t()) + Matrix::eye(3) * DAMPING).solve(&(&target - at)))
    });

    let one = |((angles, start), target): ((&mut Angles, &Angles), &Vector3<f64>)| {
        *angles = *start;
        for _ in 0..MOST_STEPS {
            let (at, j) = hand_and_jacobian(angles);
            if (target - at).norm() < TOLERANCE {
                break;
            }
            let damped = (j * j.transpose() + Matrix3::identity() * DAMPING).cholesky().unwrap();
            *angles += j.tr_mul(&damped.solve(&(target - at)));
        }
    };
    let peer = move |results: &mut [f64]| {
        let starts: &[Angles] = cast_slice(starts.as_slice().unwrap());
        cast_slice_mut(results).par_iter_mut().zip(starts).zip(&targets).with_min_len(64).for_each(one);
    };
    Contest {
        ours: evaluating(angles),
        peers: vec![("nalgebra", Box::new(peer))],
        entries: [JOINTS + 3, JOINTS].map(|n| ARMS * n),
    }
}
