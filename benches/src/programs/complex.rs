//! Complex solves, MMSE detection, and the eigenvalues of real matrices.

use bytemuck::{cast_slice, cast_slice_mut};
use fusemat::complex::Complex;
use fusemat::ndarray::{ArcArray, ArrayD, IxDyn};
use fusemat::{Device, Matrix, Vector};
use nalgebra::{Const, DimMin};
use peers::Peer;

use super::{Build, Contest, Run};
use crate::data::random;

type C = Complex<f64>;
type Input = ArcArray<C, IxDyn>;

fn complex(seed: u64, shape: &[usize]) -> Input {
    let parts = random::<f64>(seed, &[2 * shape.iter().product::<usize>()]);
    ArrayD::from_shape_vec(shape, cast_slice(parts.as_slice().unwrap()).to_vec()).unwrap().into_shared()
}

fn evaluating(program: Vector<C>) -> Build {
    Box::new(move |device: &Device| {
        let (plan, program, device) = (device.plan(&program).unwrap(), program.clone(), device.clone());
        let run =
            move |results: &mut [f64]| device.eval_into(&program, cast_slice_mut::<_, C>(results)).unwrap();
        (plan, Box::new(run) as Run)
    })
}

fn contest(program: Vector<C>, inputs: Vec<Input>, peers: Vec<Peer<C>>) -> Contest {
    let entries = [
        inputs.iter().map(|input| 2 * input.len()).sum(),
        2 * program.shape().unwrap().iter().product::<usize>(),
    ];
    let run = |Peer { name, run }: Peer<C>| {
        let inputs = inputs.clone();
        let run = move |results: &mut [f64]| {
            run(
                &inputs.iter().map(|input| input.as_slice().unwrap()).collect::<Vec<_>>(),
                cast_slice_mut(results),
            )
        };
        (name, Box::new(run) as Run)
    };
    Contest { ours: evaluating(program), peers: peers.into_iter().map(run).collect(), entries }
}

pub fn solves<const N: usize>() -> Contest
where
    Const<N>: DimMin<Const<N>, Output = Const<N>>,
{
    let count = (1 << 23) / (N * N);
    let (a, b) = (complex(1, &[count, N, N]), complex(2, &[count, N]));
    contest(Matrix::new(a.clone()).solve(&Vector::new(b.clone())), vec![a, b], peers::complex::solve::<N>())
}

pub fn detection() -> Contest {
    const NOISE: f64 = 0.1;
    let inputs = vec![complex(1, &[100_000, 16, 4]), complex(2, &[100_000, 16])];
    let (h, y) = (Matrix::new(inputs[0].clone()), Vector::new(inputs[1].clone()));
    let x = (h.h().dot(&h) + Matrix::eye(4) * C::from(NOISE)).inv().dot(&h.h().dot(&y));
    contest(x, inputs, peers::complex::detect::<16, 4>(NOISE))
}

pub fn eigenvalues<const N: usize>() -> Contest {
    let count = (1 << 20) / (N * N);
    let a = random::<f64>(1, &[count, N, N]).into_shared();
    let run = |(name, run): (_, peers::complex::Eigenvalues)| {
        let a = a.clone();
        (
            name,
            Box::new(move |results: &mut [f64]| run(a.as_slice().unwrap(), cast_slice_mut(results))) as Run,
        )
    };
    let peers = peers::complex::eigenvalues(N).into_iter().map(run).collect();
    Contest {
        ours: evaluating(Matrix::new(a.clone()).eig().0),
        peers,
        entries: [count * N * N, 2 * count * N],
    }
}
