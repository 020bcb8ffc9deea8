//! Schedules that no default reaches, run on the interpreter.

use std::mem::MaybeUninit;

use super::{Core, Matrix, Routine};
use crate::interpret::{self, Bytes};
use crate::ir::team::{self, Stmt, Window};
use crate::ir::{Builder, Ty};
use crate::schedule::Formulation;
use crate::{Mapping, Schedule, mapping};

/// The first result of a routine whose operands are all seeds, for one system.
fn run(routine: Routine, schedule: &Schedule, operands: &[(Core, &[f64])]) -> Vec<f64> {
    let mut b = Builder::default();
    let window = |b: &mut Builder, core: Core, written| {
        let buffer = b.kernel.signature.buffers.len();
        b.kernel.signature.buffers.push(team::BufferDecl { name: "data".into(), ty: Ty::F64, written });
        let window = Window { buffer, origin: 0.into(), row_stride: core.cols.into(), col_stride: 1.into() };
        b.window(window, core.rows, core.cols)
    };
    let cores: Vec<Core> = operands.iter().map(|(core, _)| *core).collect();
    let ports = routine.results(&cores);
    let results: Vec<Matrix> = ports.iter().map(|port| Matrix::local(&mut b, port.name, port.core)).collect();
    let seeded = |(position, core): (usize, &Core)| {
        let result = results[ports.iter().position(|port| port.seed == Some(position)).unwrap()];
        let from = window(&mut b, *core, false);
        b.push(Stmt::Copy { to: result.array, from });
        result
    };
    let seeds: Vec<Matrix> = cores.iter().enumerate().map(seeded).collect();
    routine.build(&mut b, schedule, &seeds, &results);
    let to = window(&mut b, ports[0].core, true);
    b.push(Stmt::Copy { to, from: results[0].array });
    assert_eq!(b.kernel.check(), Ok(()));

    let bytes = |(_, values): &(Core, &[f64])| values.iter().flat_map(|x| x.to_ne_bytes()).collect();
    let (inputs, mut output): (Vec<Vec<u8>>, _) =
        (operands.iter().map(bytes).collect(), vec![MaybeUninit::new(0); 8 * to.entries()]);
    let mut buffers: Vec<Bytes> = inputs.iter().map(|input| Bytes::Read(input)).collect();
    buffers.push(Bytes::Written(&mut output));
    interpret::run(&mapping::cpu::map(b.kernel, schedule).0, &mut buffers, &[1], &[], 0..1);
    // SAFETY: it started as zeros.
    unsafe { output.assume_init_ref() }.as_chunks().0.iter().map(|bytes| f64::from_ne_bytes(*bytes)).collect()
}

#[test]
fn every_formulation_of_lu_gives_the_textbook_factors() {
    for (m, n) in [(1, 1), (11, 11), (12, 12), (19, 19), (13, 9), (9, 13)] {
        let a: Vec<f64> = (0..m * n).map(|k| ((k * k + 1) as f64).sin()).collect();
        let sums: Vec<f64> = a.chunks(n).map(|row| row.iter().sum()).collect();
        let (a, sums) = ((Core::dense(Ty::F64, m, n), &a[..]), (Core::dense(Ty::F64, m, 1), &sums[..]));
        let textbook = run(Routine::Lu, &Schedule::plain(), &[a]);
        for formulation in [Formulation::RightLooking, Formulation::LeftLooking, Formulation::Crout] {
            for (panel, mapping) in
                [0, 4].into_iter().flat_map(|panel| [(panel, Mapping::Within), (panel, Mapping::Lanes)])
            {
                let base = Schedule { accumulators: 8, ..Schedule::plain() }.with_team(mapping, 4, 1);
                let schedule = Schedule { formulation, panel, ..base };
                let factors = run(Routine::Lu, &schedule, &[a]);
                assert!(
                    factors.iter().zip(&textbook).all(|(x, y)| (x - y).abs() < 1e-12),
                    "{m}x{n}, {schedule:?}"
                );
                if m == n {
                    let ones = run(Routine::Eliminate, &schedule, &[a, sums]);
                    assert!(ones.iter().all(|x| (x - 1.0).abs() < 1e-11), "order {n}, {schedule:?}");
                }
            }
        }
    }
}
