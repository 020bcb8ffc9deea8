//! Small calls from an application that keeps its data in nalgebra's types.

use std::rc::Rc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fusemat::ndarray::{ArrayView3, ArrayViewMut3};
use fusemat::{Device, Matrix, Vector};
use nalgebra::{Matrix2, Matrix2x3, Matrix3, SMatrix, Vector2, Vector3};
use rayon::prelude::*;

use super::{Contest, Run};
use crate::data::{Input, needing_pivots, random, symmetric};
use crate::workloads::kalman_update;

/// A thread takes at least this many systems at a time.
const RUN: usize = 256;

fn items<M: Pod>(input: Input<f64>) -> Vec<M> {
    cast_slice(input.as_slice().unwrap()).to_vec()
}

/// nalgebra's matrices lie column by column.
fn view<const R: usize, const C: usize>(matrices: &[SMatrix<f64, R, C>]) -> ArrayView3<'_, f64>
where
    SMatrix<f64, R, C>: Pod,
{
    ArrayView3::from_shape((matrices.len(), C, R), cast_slice(matrices)).unwrap().permuted_axes([0, 2, 1])
}

pub fn solves(count: usize) -> Contest {
    let data: Rc<(Vec<_>, Vec<_>)> =
        Rc::new((items(needing_pivots(1, count, 3)), items(random(2, &[count, 3]))));
    let [for_us, alone, shared] = [(); 3].map(|()| data.clone());
    let ours = move |device: &Device| {
        let (a, b) = (Matrix::<f64>::placeholder(&[count, 3, 3]), Vector::placeholder(&[count, 3]));
        let (solve, data) = (device.compile((&a, &b), &a.solve(&b)).unwrap(), for_us.clone());
        let plan = solve.plan();
        let run = move |x: &mut [f64]| solve.call((view(&data.0), cast_slice::<_, f64>(&data.1)), x).unwrap();
        (plan, Box::new(run) as Run)
    };
    fn solve(x: &mut [f64], a: &[Matrix3<f64>], b: &[Vector3<f64>]) {
        for ((x, a), b) in cast_slice_mut::<_, Vector3<f64>>(x).iter_mut().zip(a).zip(b) {
            *x = a.lu().solve(b).unwrap();
        }
    }
    let in_parallel = move |x: &mut [f64]| {
        let runs = x.par_chunks_mut(3 * RUN).zip(shared.0.par_chunks(RUN)).zip(shared.1.par_chunks(RUN));
        runs.for_each(|((x, a), b)| solve(x, a, b));
    };
    Contest {
        ours: Box::new(ours),
        peers: vec![
            ("nalgebra's `lu`", Box::new(move |x| solve(x, &alone.0, &alone.1))),
            ("nalgebra's `lu` under rayon", Box::new(in_parallel)),
        ],
        entries: [12 * count, 3 * count],
    }
}

struct Filters {
    x: Vec<Vector3<f64>>,
    p: Vec<Matrix3<f64>>,
    h: Vec<Matrix2x3<f64>>,
    r: Vec<Matrix2<f64>>,
    z: Vec<Vector2<f64>>,
}

impl Filters {
    /// Updates those from `first` on. A 2×2 inverse in closed form is faster than nalgebra's Cholesky.
    fn update(&self, first: usize, new_x: &mut [f64], new_p: &mut [f64]) {
        let results =
            cast_slice_mut::<_, Vector3<f64>>(new_x).iter_mut().zip(cast_slice_mut::<_, Matrix3<f64>>(new_p));
        for (k, (new_x, new_p)) in (first..).zip(results) {
            let (x, p, h) = (&self.x[k], &self.p[k], &self.h[k]);
            let hp = h * p;
            let gain = hp.tr_mul(&(hp * h.transpose() + self.r[k]).try_inverse().unwrap());
            (*new_x, *new_p) = (x + gain * (self.z[k] - h * x), p - gain * hp);
        }
    }
}

pub fn kalman() -> Contest {
    const COUNT: usize = 1000;
    let filters = Rc::new(Filters {
        x: items(random(1, &[COUNT, 3])),
        p: items(symmetric(2, COUNT, 3, 4)),
        h: items(random(3, &[COUNT, 6])),
        r: items(symmetric(4, COUNT, 2, 3)),
        z: items(random(5, &[COUNT, 2])),
    });
    let [for_us, alone, shared] = [(); 3].map(|()| filters.clone());
    let ours = move |device: &Device| {
        let (matrix, vector) =
            (|r, c| Matrix::placeholder(&[COUNT, r, c]), |n| Vector::placeholder(&[COUNT, n]));
        let (x, p, h, r, z) = (vector(3), matrix(3, 3), matrix(2, 3), matrix(2, 2), vector(2));
        let updated = kalman_update((x.clone(), p.clone()), h.clone(), r.clone(), z.clone());
        let (update, filters) = (device.compile((&x, &p, &h, &r, &z), &updated).unwrap(), for_us.clone());
        let plan = update.plan();
        let run = move |results: &mut [f64]| {
            let (Filters { x, p, h, r, z }, (new_x, new_p)) = (&*filters, results.split_at_mut(3 * COUNT));
            let mut new_p = ArrayViewMut3::from_shape((COUNT, 3, 3), new_p).unwrap().permuted_axes([0, 2, 1]);
            let arguments = (cast_slice::<_, f64>(x), view(p), view(h), view(r), cast_slice::<_, f64>(z));
            update.call(arguments, (new_x, &mut new_p)).unwrap();
        };
        (plan, Box::new(run) as Run)
    };
    let in_turn = move |results: &mut [f64]| {
        let (x, p) = results.split_at_mut(3 * COUNT);
        alone.update(0, x, p);
    };
    let in_parallel = move |results: &mut [f64]| {
        let ((x, p), filters) = (results.split_at_mut(3 * COUNT), &*shared);
        let runs = x.par_chunks_mut(3 * RUN).zip(p.par_chunks_mut(9 * RUN)).enumerate();
        runs.for_each(|(k, (x, p))| filters.update(k * RUN, x, p));
    };
    Contest {
        ours: Box::new(ours),
        peers: vec![("nalgebra", Box::new(in_turn)), ("nalgebra under rayon", Box::new(in_parallel))],
        entries: [24 * COUNT, 12 * COUNT],
    }
}
