//! Safe code cannot retag a tensor, even through the methods of sealed traits that generic code can call.

use fusemat::ndarray::Array;
use fusemat::{Columns, ErrorKind, Matrix, Operand, Vector};

use crate::common::everywhere;
use crate::repeated::BATCHES;

fn retag<L, O: Operand<L>, C: Columns>(operand: O) -> C {
    C::from_value(operand.into_value())
}

#[test]
fn another_element_type_or_a_lower_rank_is_an_error() {
    for systems in BATCHES {
        let single = Matrix::<f32>::new(Array::ones((systems, 300, 300)));
        let doubles: [Matrix<f64>; 2] =
            [retag::<Matrix<f32>, _, _>(&single), retag::<Matrix<bool>, _, _>(single.gt(0.0))];
        let (mask, column): (Matrix<bool>, Vector<f32>) =
            (retag::<Matrix<f32>, _, _>(&single), retag::<Matrix<f32>, _, _>(&single));
        everywhere(|device, name| {
            let products = doubles.iter().map(|a| (device.eval(&a.dot(a)).err(), "`Matrix<f64>`"));
            let others =
                [(device.eval(&mask).err(), "`Matrix<bool>`"), (device.eval(&column).err(), "`Vector<f32>`")];
            for (error, wanted) in products.chain(others) {
                let error = error.expect(name);
                assert!(error.kind() == ErrorKind::Argument && error.to_string().contains(wanted), "{error}");
            }
        });
    }
}
