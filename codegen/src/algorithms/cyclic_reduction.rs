//! A tridiagonal solve with no pivoting that many workers share: Thomas within runs of rows, and parallel cyclic
//! reduction across them.
//!
//! The last unknown of each run is its *joint*. Two sweeps leave every other unknown of the run depending only on
//! the joints at its two ends. The joints then form a small tridiagonal system of their own, with one equation
//! for each worker. All this is Gaussian elimination in another order, and is stable where Thomas is.

use super::Entries;
use super::pivot::{Divisor, judge, unless_failed};
use crate::Schedule;
use crate::ir::team::{Array, Expr, Var};
use crate::ir::{Binary, Builder, Index, Ty};

/// The joints' share does not grow with the order, and is left out.
pub(super) fn flops(n: usize) -> u64 {
    22 * n as u64
}

/// Equations `before`·x₋ + x + `after`·x₊ = `right`, in three columns.
#[derive(Clone, Copy)]
struct Equations([Array; 3]);

impl Equations {
    fn local(b: &mut Builder, names: [&str; 3], ty: Ty, count: usize) -> Equations {
        Equations(names.map(|name| b.local(name, ty, count, 1)))
    }

    fn get(self, b: &mut Builder, i: &Index) -> [Var; 3] {
        [0, 1, 2].map(|k| b.var(["before", "after", "right"][k], self.0[k].at(i, 0)))
    }

    fn set(self, b: &mut Builder, i: &Index, equation: [Expr; 3]) {
        self.0.into_iter().zip(equation).for_each(|(array, entry)| b.store(array, i, 0, entry));
    }

    /// Sets an equation whose middle coefficient is `pivot`, which is judged into `status`.
    fn set_divided(self, b: &mut Builder, i: &Index, pivot: Expr, equation: [Expr; 3], status: Var) {
        let pivot = b.var("pivot", pivot);
        b.fold(status, Binary::Max, judge(pivot.get(), Expr::literal(Ty::Status, 0.0)));
        let divisor = Divisor::under_one(b, pivot.get());
        self.set(b, i, equation.map(|entry| divisor.divide(entry)));
    }
}

/// Writes A⁻¹·y to the column `x` and gives the status.
pub(super) fn solve(b: &mut Builder, schedule: &Schedule, operands: [Entries; 2], x: Array) -> Var {
    let runs = schedule.runs;
    // With an odd length, workers that walk their runs in step meet in no bank of shared memory.
    let length = x.rows.div_ceil(runs).max(2) | 1;
    let rows = Equations::local(b, ["lower", "upper", "rhs"], x.ty, runs * length);
    let joints = Equations::local(b, ["joint_lower", "joint_upper", "joint_rhs"], x.ty, runs);
    let spare = Equations::local(b, ["next_lower", "next_upper", "next_rhs"], x.ty, runs);

    let status = b.var("status", Expr::literal(Ty::Status, 0.0));
    stage(b, status, |b, found| load(b, operands, x.rows, rows, found));
    b.comment("Thomas within each run");
    stage(b, status, |b, found| {
        b.parallel("run", 0..runs, |b, run| sweep(b, rows, run * length, length, found))
    });

    b.comment("Cyclic reduction across the runs");
    stage(b, status, |b, found| {
        b.parallel("run", 0..runs, |b, run| {
            // The rows beside a joint mention it and the joint beyond. Where there is no row, its factor is zero.
            let joint = run * length + (length - 1);
            let neighbours = [&joint - 1, (&joint + 1).lesser(runs * length - 1)];
            combine(b, (rows, &joint, neighbours), (joints, &run.into()), found);
        });
    });
    // A round parts the even equations from the odd ones, and sorts them so. In the end all are back in place.
    b.sequence("round", 0..runs.ilog2() as usize, |b, _| {
        stage(b, status, |b, found| {
            b.parallel("run", 0..runs, |b, run| {
                let neighbours = [(run - 1).greater(0), (run + 1).lesser(runs - 1)];
                combine(
                    b,
                    (joints, &run.into(), neighbours),
                    (spare, &(run / 2 + run % 2 * (runs / 2))),
                    found,
                );
            });
        });
        b.parallel("run", 0..runs, |b, run| {
            joints.set(b, &run.into(), spare.0.map(|array| array.at(run, 0)))
        });
    });

    b.comment("Each unknown from the joints at the ends of its run");
    b.parallel("i", 0..x.rows, |b, i| {
        let [before, after, right] = rows.get(b, &i.into());
        let [first, last] = [(i / length - 1).greater(0), i / length].map(|run| joints.0[2].at(run, 0));
        let is_joint = Expr::index(i % length).equals(Expr::index(length - 1));
        let found = is_joint.select(last.clone(), right - before * first - after * last);
        b.store(x, i, 0, unless_failed(status, found));
    });
    status
}

/// Runs work whose pivots all stand at one point in time. An earlier stage's failure is the earlier cause.
fn stage(b: &mut Builder, status: Var, work: impl FnOnce(&mut Builder, Var)) {
    let found = b.var("found", Expr::literal(Ty::Status, 0.0));
    work(b, found);
    b.assign(status, status.get().binary(Binary::OrElse, found));
}

/// Divides each of the `n` equations by its diagonal entry, and pads them with equations x = 0.
fn load(b: &mut Builder, [a, y]: [Entries; 2], n: usize, rows: Equations, status: Var) {
    let zero = Expr::literal(rows.0[0].ty, 0.0);
    b.parallel("i", 0..n, |b, i| {
        let [before, after] = [i - 1, i + 1].map(|j| {
            let entry = b.var("beside", zero.clone());
            b.branch([j.clone(), Index::from(n - 1) - &j], |b, inside| {
                if inside {
                    let value = a(b, &i.into(), &j);
                    b.assign(entry, value);
                }
            });
            entry.get()
        });
        let (diagonal, right) = (a(b, &i.into(), &i.into()), y(b, &i.into(), &0.into()));
        rows.set_divided(b, &i.into(), diagonal, [before, after, right], status);
    });
    b.parallel("i", n..rows.0[0].rows, |b, i| rows.set(b, &i.into(), [0; 3].map(|_| zero.clone())));
}

/// Leaves each equation of a run, but the joint's, in terms of the joint before the run and its own.
fn sweep(b: &mut Builder, rows: Equations, first: Index, length: usize, found: Var) {
    let status = b.var("status", Expr::literal(Ty::Status, 0.0));
    b.sequence("k", 1..length - 1, |b, k| {
        let i = &first + k;
        let ([l0, u0, r0], [l, u, r]) = (rows.get(b, &(&i - 1)), rows.get(b, &i));
        let equation = [-(l * l0), u.get(), r - l * r0];
        stage(b, status, |b, found| rows.set_divided(b, &i, -(l * u0) + 1.0, equation, found));
    });
    b.fold(found, Binary::Max, status.get());
    b.sequence("step", 2..length, |b, step| {
        let i = &first + (length - 1) - step;
        let ([l, u, r], [l1, u1, r1]) = (rows.get(b, &i), rows.get(b, &(&i + 1)));
        rows.set(b, &i, [l - u * l1, -(u * u1), r - u * r1]);
    });
}

/// Writes, as equation `at` of `to`, equation `i` of `from` with its two neighbours' unknowns eliminated.
fn combine(
    b: &mut Builder,
    (from, i, neighbours): (Equations, &Index, [Index; 2]),
    (to, at): (Equations, &Index),
    status: Var,
) {
    let ([l, u, r], [[l0, u0, r0], [l1, u1, r1]]) = (from.get(b, i), neighbours.map(|i| from.get(b, &i)));
    to.set_divided(b, at, -(l * u0) + 1.0 - u * l1, [-(l * l0), -(u * u1), r - l * r0 - u * r1], status);
}
