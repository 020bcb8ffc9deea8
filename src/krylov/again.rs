//! Calls a solver as it was called before, for a derivative, which knows its values by no static type.

use num_complex::Complex;

use super::{Settings, bicg, bicgstab, cg};
use crate::graph::{Krylov, KrylovMethod, Ty};
use crate::tensor::{Field, Value};
use crate::{Matrix, Vector};

/// An [`Operator`](super::Operator), without its type.
pub(crate) enum System<'a> {
    Matrix(Value),
    Closure(&'a dyn Fn(&Value) -> Value),
}

/// The x of A·x = b.
pub(crate) fn solve_again(solver: Krylov, a: System, b: Value) -> Value {
    match b.node().map(|node| node.ty.core.ty) {
        Ok(Ty::F32) => typed::<f32>(solver, a, b),
        Ok(Ty::C32) => typed::<Complex<f32>>(solver, a, b),
        Ok(Ty::C64) => typed::<Complex<f64>>(solver, a, b),
        _ => typed::<f64>(solver, a, b),
    }
}

fn typed<T: Field>(
    Krylov { method, tolerance, max_iterations, jacobi }: Krylov,
    a: System,
    b: Value,
) -> Value {
    let settings =
        Settings { tolerance: f64::from_bits(tolerance), max_iterations, jacobi, ..Settings::new() };
    let b: &Vector<T> = &b.typed();
    let solution = match a {
        System::Matrix(a) => {
            let a: &Matrix<T> = &a.typed();
            match method {
                KrylovMethod::Cg => cg(a, b, &settings),
                KrylovMethod::Bicg => bicg(a, b, &settings),
                KrylovMethod::Bicgstab => bicgstab(a, b, &settings),
            }
        }
        System::Closure(apply) => {
            let a = |v: &Vector<T>| apply(v.value()).typed();
            if method == KrylovMethod::Cg { cg(a, b, &settings) } else { bicgstab(a, b, &settings) }
        }
    };
    solution.x.value().clone()
}
