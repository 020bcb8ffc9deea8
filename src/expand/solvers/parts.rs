//! The factors that users ask for, out of the packed forms that routines write.

use super::cholesky;
use crate::graph::{Binary, Id, Method, Op, Routine, Structure, Writer};

/// Member `index` of [`Method::parts`].
pub(super) fn part(w: &mut Writer, method: Method, index: usize, a: Id) -> Id {
    let core = method.parts(w[a].ty.core)[index];
    let triangle = |w: &mut Writer, packed: Id, structure| {
        let corner = w.add(Op::Slice { row: 0, col: 0, rows: core.rows, cols: core.cols }, &[packed]);
        w.add(Op::Assume(structure), &[corner])
    };
    match method {
        Method::Lu => {
            let factors = w.routine(Routine::Lu, &[a]);
            match index {
                0 => factors["pivots"],
                1 => {
                    let lower = triangle(w, factors["lu"], Structure::Lower);
                    w.routine(Routine::UnitDiagonal, &[lower])["l"]
                }
                _ => triangle(w, factors["lu"], Structure::Upper),
            }
        }
        Method::Cholesky | Method::BandCholesky => {
            let factors = cholesky(w, a);
            let (l, verdict) = (factors["l"], factors["verdict"]);
            let fine = w.with_number(Binary::Eq, verdict, 0.0);
            let [one, nan] = [1.0, f64::NAN].map(|value| w.number(core.ty, value));
            let poison = w.select(fine, one, nan);
            let l = w.binary(Binary::Mul, l, poison);
            w.add(Op::Fail, &[l, verdict])
        }
        Method::Qr => {
            let factors = w.routine(Routine::Qr, &[a]);
            match index {
                0 => w.routine(Routine::FormQ, &[factors["qr"], factors["tau"]])["q"],
                _ => triangle(w, factors["qr"], Structure::Upper),
            }
        }
        _ => unreachable!("{method:?} has no parts"),
    }
}
