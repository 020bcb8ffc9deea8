//! An empty batch costs nothing, however large its systems would be.

use fusemat::ndarray::{Array, arr0};
use fusemat::{Matrix, Structure, Vector, repeat};

use crate::common::{check, everywhere};

const N: usize = 100_000;

#[test]
fn an_empty_batch_computes_nothing_that_its_systems_would_share() {
    let (a, b) = (Matrix::<f64>::new(Array::zeros((0, N, N))), Vector::new(Array::zeros((3, 0, N))));
    let shared = Matrix::zeros(N, N) + 1.0;
    let matrices = [
        a.inv(),
        a.assume(Structure::Lower).inv(),
        a.assume(Structure::PositiveDefinite).inv(),
        a.expm() + shared.dot(&shared),
        repeat(3, a.clone(), |_, a| a.inv()),
        shared.inv().insert_batch_axis(0).slice_batch(0, 0..0),
    ];
    everywhere(|device, name| {
        for (case, matrix) in matrices.iter().enumerate() {
            assert_eq!(device.plan(matrix).unwrap().bytes(), 0, "case {case} on {name}");
            assert_eq!(device.eval(matrix).unwrap().shape(), [0, N, N], "case {case} on {name}");
            assert_eq!(device.compute(matrix).unwrap().shape().unwrap(), [0, N, N], "case {case} on {name}");
        }
        assert_eq!(device.eval(&shared.solve(&b)).unwrap().shape(), [3, 0, N], "{name}");
    });
    check(&a.inv().norm().sum_batch(), &arr0(0.0), 0.0);
}
