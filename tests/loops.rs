//! `repeat` and `iterate`, on chip and as sequences of launches (which is what fusion off gives).

mod common;

use common::*;
use fusemat::internals::simulator::{Counts, kernels};
use fusemat::ndarray::{Array, arr0, array};
use fusemat::{
    Algorithm, Device, ErrorKind, FailureKind, Matrix, Real, Scalar, State, Vector, iterate, repeat,
};

#[test]
fn members_may_swap_transpose_and_ignore_the_state() {
    let (a, b) = (random(1, 11, 3, 3), random(2, 11, 3, 3));
    let (ta, tb) = (tensor::<f64, 2>(&a), tensor::<f64, 2>(&b));
    let initial =
        (ta.clone(), Matrix::eye(3), tb.clone(), tb.clone(), (Scalar::from(1.0), Scalar::from(2.0)));
    let (p, q, r, s, (u, v)) = repeat(3, initial, |step, (p, q, r, _, (u, v))| {
        (q.clone(), p.dot(&tb) + step, r.t() + p, ta.clone(), (v.clone(), u.clone()))
    });
    let expected = each(11, |k| {
        let (mut p, mut q, mut r) = (a[k].clone(), Dense::identity(3, 3), b[k].clone());
        for step in 0..3 {
            (p, q, r) = (q, (&p * &b[k]).add_scalar(step.into()), r.transpose() + p);
        }
        p + q * 2.0 + r + &a[k]
    });
    check_systems(&(p + q * u + r * v + s), &expected, 16.0);
}

#[test]
fn each_system_stops_on_its_own() {
    let x = Scalar::new(Array::from_shape_fn(70, |k| 2f32.powi(k as i32 - 3)));
    let (x, steps) = iterate(40, x, |x| x.le(1.0), |x| x / 2.0);
    let expected = Array::from_shape_fn((70, 2), |(k, column)| {
        let steps = (k as i32 - 3).clamp(0, 40);
        [2f64.powi(k as i32 - 3 - steps), steps.into()][column]
    });
    let both = Vector::from_scalars(&[&x, &steps]);
    everywhere(|device, name| {
        assert_eq!(device.eval(&both).unwrap().mapv(f64::from), expected.clone().into_dyn(), "{name}")
    });
    assert_eq!(Device::cpu().plan(&both).unwrap().kernels().len(), 1);
    check(&iterate(usize::MAX, Scalar::from(48.0), |x| x.lt(2.0), |x| x / 2.0).0, &arr0(1.5), 0.0);
    check(&repeat(0, Vector::new(array![1.0, 2.0]), |_, x| x * 2.0), &array![1.0, 2.0], 0.0);
}

#[test]
fn loops_nest_and_follow_each_other() {
    let x = Scalar::new(array![1.0, 2.0]);
    let inner = |x: &Scalar<f64>| repeat(2, Scalar::from(1.0), |_, product| product * x);
    let first = repeat(3, x, |_, x| inner(x) + repeat(2, x.clone(), |step, y| y + step));
    let second = repeat(2, first.clone(), |_, y| y - &first + 1.0);
    let reference = |x: f64| 2.0 - (0..3).fold(x, |x, _| x * x + x + 1.0);
    check(&second, &array![reference(1.0), reference(2.0)], 0.0);
}

#[test]
fn a_body_may_cross_systems() {
    let x = Vector::new(array![[1.0, 2.0], [3.0, 4.0], [5.0, 9.0]]);
    let x = repeat(2, x, |_, x| x + x.sum_batch());
    check(&x, &array![[46.0, 77.0], [48.0, 79.0], [50.0, 84.0]], 0.0);
}

#[test]
fn a_factorisation_is_hoisted() {
    let (a, b) = (needing_pivots(3, 9, 5), random(4, 9, 5, 1));
    let ta = tensor::<f64, 2>(&a);
    let steps = |count| repeat(count, tensor::<f64, 1>(&b), |_, x| ta.solve(x) * 6.0);
    let expected = each(9, |k| (0..4).fold(b[k].clone(), |x, _| a[k].clone().lu().solve(&x).unwrap() * 6.0));
    check_systems(&steps(4), &expected, 64.0);
    everywhere(|device, name| {
        let (short, long) = (device.plan(&steps(4)).unwrap(), device.plan(&steps(14)).unwrap());
        assert_eq!(long.algorithms(), [Algorithm::Lu], "{name}");
        // Ten more steps cost ten pairs of substitutions, scalings and counts, and no factorisation.
        assert!(long.flops() - short.flops() <= 10 * 9 * (2 * 25 + 1), "{name}:\n{long}");
    });
}

#[test]
fn only_running_systems_and_their_own_members_fail() {
    let a = Matrix::new(array![[[2.0, 0.0], [0.0, 2.0]], [[1.0, 1.0], [1.0, 1.0]], [[1.0, 1.0], [1.0, 1.0]]]);
    let x = Vector::new(array![[8.0, 8.0], [8.0, 8.0], [0.5, 0.5]]);
    let (stopped, _) = iterate(5, x.clone(), |x| x.max().le(1.0), |x| a.solve(x));
    let nan = f64::NAN;
    check_partial(
        &stopped,
        &array![[1.0, 1.0], [nan, nan], [0.5, 0.5]],
        0.0,
        &[(&[1], FailureKind::Singular)],
    );
    let (_, untouched) = repeat(2, (x.clone(), x), |_, (x, y)| (a.solve(x), y * 2.0));
    check(&untouched, &array![[32.0, 32.0], [32.0, 32.0], [2.0, 2.0]], 0.0);
}

#[test]
fn a_failure_of_the_last_test_counts() {
    let done = |x: &Scalar<f64>| x.le(0.0).fail_where(&x.eq(0.0), FailureKind::Breakdown);
    let (x, _) = iterate(9, Scalar::new(array![0.0, 5.0, 0.5]), done, |x| x - 1.0);
    check_partial(
        &x,
        &array![0.0, 0.0, -0.5],
        0.0,
        &[(&[0], FailureKind::Breakdown), (&[1], FailureKind::Breakdown)],
    );
}

#[test]
fn a_new_count_compiles_nothing() {
    let device = Device::cpu();
    for count in [5, 6, 20] {
        let x = repeat(count, Scalar::new(array![0.0, 1.0]), |_, x| x + 1.0);
        assert_eq!(device.eval(&x).unwrap()[[1]], count as f64 + 1.0);
    }
    assert_eq!((device.stats().plans, device.stats().compilations), (1, 1));
}

#[test]
fn mistakes_in_a_body_are_named() {
    let x = Vector::<f64>::ones(3);
    let (shrinking, line) = (repeat(2, x.clone(), |_, x| x.slice(0..2)), line!());
    let error = shrinking.eval().unwrap_err().to_string();
    assert!(
        error.contains("core shape of its state from [3] to [2]")
            && error.contains(&format!("loops.rs:{line}")),
        "{error}"
    );
    let (growing, _) = iterate(2, x.clone(), |x| x.sum().gt(9.0), |x| Vector::concat(&[x, x]));
    assert!(growing.shape().unwrap_err().to_string().contains("from [3] to [6]"));
    assert!(
        repeat(2, x.clone(), |_, x| x.insert_batch_axis(0))
            .shape()
            .unwrap_err()
            .to_string()
            .contains("batch axes")
    );

    let mut smuggled = x.clone();
    let result = repeat(2, x, |_, x| {
        smuggled = x.clone();
        x * 2.0
    });
    assert_eq!(smuggled.eval().unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!((result + smuggled).eval().unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn a_launched_loop_ends_on_any_step_between_polls() {
    // Long systems make the loop a sequence of launches. The second stops two steps after the first.
    let counting_down = |from: f64, most: usize| {
        let x = Vector::new(Array::from_shape_fn((2, 9000), |(s, _)| from + 2.0 * s as f64));
        iterate(most, x, |x| x.max().le(0.0), |x| x - 1.0)
    };
    for (from, most) in [(-2, 30), (-1, 30), (0, 30), (5, 30), (6, 30), (7, 30), (9, 10), (9, 11), (9, 12)] {
        let (x, steps) = counting_down(from.into(), most);
        let taken = [from, from + 2].map(|needed| f64::from(needed.clamp(0, most as i32)));
        let left = Array::from_shape_fn((2, 9000), |(s, _)| f64::from(from) + 2.0 * s as f64 - taken[s]);
        for device in compiled_devices() {
            let expected = (left.clone().into_dyn(), array![taken[0], taken[1]].into_dyn());
            assert!(device.eval((&x, &steps)).unwrap() == expected, "from {from} on {device:?}");
        }
    }

    if cfg!(target_os = "linux") {
        // Both loops launch eight steps, and only one of them needs more than two.
        let [short, long] = [0.0, 6.0].map(|from| {
            let profile = Device::simulator().profile(&counting_down(from, 30).0).unwrap();
            kernels(&profile).iter().map(|kernel| kernel.counts).sum::<Counts>()
        });
        assert_eq!(short.launches, long.launches);
        let step = (2 * 9000 * 8) as u64;
        assert_eq!((long.writes.useful_bytes - short.writes.useful_bytes) / step, 6, "{short:?}\n{long:?}");
    }
}

#[derive(Clone, State)]
struct Particle<T: Real> {
    position: Vector<T>,
    rest: Rest<T>,
}

#[derive(Clone, State)]
struct Rest<T: Real>([Scalar<T>; 2], Vec<Scalar<T>>, (), Nothing);

#[derive(Clone, State)]
struct Nothing;

#[test]
fn structs_arrays_and_vectors_are_states() {
    let numbers = |values: &[f32]| values.iter().map(|x| Scalar::from(*x)).collect::<Vec<_>>();
    let rest = Rest([Scalar::from(1.0), Scalar::from(2.0)], numbers(&[3.0, 4.0, 5.0]), (), Nothing);
    let start = Particle { position: Vector::new(array![[1.0f32, 2.0], [3.0, 4.0]]), rest };
    let advance = |p: &Particle<f32>| {
        let Rest([a, b], list, ..) = &p.rest;
        let turned = list.iter().cycle().skip(1).take(list.len()).cloned().collect();
        Particle {
            position: &p.position * a + &list[0],
            rest: Rest([b.clone(), a.clone()], turned, (), Nothing),
        }
    };
    check(&repeat(3, start.clone(), |_, p| advance(p)).position, &array![[17.0, 19.0], [21.0, 23.0]], 0.0);
    let (end, steps) = iterate(9, start, |p| p.position.max().gt(6.0), advance);
    check(&end.position, &array![[12.0, 14.0], [6.0, 7.0]], 0.0);
    check(&steps, &array![2.0, 1.0], 0.0);
    check(&iterate(3, (), |()| Scalar::from(0.0).gt(1.0), |()| ()).1, &arr0(3.0), 0.0);
}

#[test]
fn a_vec_keeps_its_length() {
    let x = Scalar::from(1.0);
    let start = (vec![x.clone()], vec![x.clone(), x]);
    let swapped = repeat(2, start.clone(), |_, (a, b)| (b.clone(), a.clone()));
    let (grown, _) = iterate(2, start.1, |a| a[0].gt(9.0), |a| [a.clone(), a.clone()].concat());
    for member in [&swapped.0[0], &grown[1]] {
        assert!(member.eval().unwrap_err().to_string().contains("changes the length of a `Vec`"));
    }
}

/// Without fusion the body is several launches, and the CPU passes over each tile whose systems have stopped.
#[test]
fn a_launched_loop_keeps_the_systems_that_it_passes_over() {
    // Whole tiles stop at each of the first steps, beside a failed one and a few slow systems. The last tile is short.
    let needed = |k: usize| if k % 97 == 5 { 20 + k % 3 } else { k / 32 % 5 };
    let start = Scalar::new(Array::from_shape_fn(403, |k| needed(k) as f64));
    let start = start.fail_where(
        &Scalar::new(Array::from_shape_fn(403, |k| (224..256).contains(&k))),
        FailureKind::Breakdown,
    );
    for most in [0, 1, 2, 3, 21, 30] {
        let total = repeat(2, Scalar::from(0.0), |_, total| {
            let first = (start.clone(), total.clone());
            let ((_, total), steps) =
                iterate(most, first, |(x, _)| x.le(0.0), |(x, total)| (x - 1.0, total + x));
            total + steps * 1000.0
        });
        let (values, status) = Device::cpu().with_fusion(false).eval_partial(&total).unwrap();
        assert!(status.failures().map(|failure| failure.index()[0]).eq(224..256));
        for k in (0..224).chain(256..403) {
            let taken = needed(k).min(most);
            let expected = 2 * (1000 * taken + (0..taken).map(|step| needed(k) - step).sum::<usize>());
            assert_eq!(values[k], expected as f64, "system {k} after at most {most} steps");
        }
    }
}

/// Only a large batch refills its lanes, so the same systems in small batches show what each must give.
#[test]
fn refilled_lanes_give_each_system_its_own_steps() {
    let (count, most) = (4096 + 70, 12);
    let mut matrices = needing_pivots(1, count, 4);
    matrices[77].fill(0.0);
    // Some systems start at their end, some reach the limit, and one fails.
    let wanted = Array::from_shape_fn(count, |s| {
        [0.0, 1.0, 3.0, 2.0, 40.0, 1.0, 5.0][s * s % 11 % 7] + f64::from(s == 77)
    });
    let run = |device: &Device, systems: std::ops::Range<usize>| {
        let (a, wanted) = (
            tensor::<f64, 2>(&matrices[systems.clone()]),
            Scalar::new(wanted.slice(fusemat::ndarray::s![systems])),
        );
        let ((x, _), steps) = iterate(
            most,
            (a.col(0), Scalar::from(0.0)),
            |(_, taken)| taken.ge(&wanted),
            |(x, taken)| {
                let y = (&a * (x.norm() + 1.0) + x.outer(x) * taken).solve(x);
                (&y / y.norm(), taken + 1.0)
            },
        );
        let outputs = (&(x + a.row(1)), &steps);
        let refills = device.plan(outputs).unwrap().kernels()[0].source().contains("_bank");
        let ((x, steps), status) = device.eval_partial(outputs).unwrap();
        let failed: Vec<usize> = status.failures().map(|failure| failure.index()[0]).collect();
        (refills, x.iter().map(|x| x.to_bits()).collect::<Vec<_>>(), steps, failed)
    };
    let cpu = Device::cpu();
    let (whole, first, rest) = (run(&cpu, 0..count), run(&cpu, 0..2001), run(&cpu, 2001..count));
    assert_eq!((whole.0, first.0), (true, false));
    let spared = |bits: &[u64]| [&bits[..4 * 77], &bits[4 * 78..]].concat();
    assert!(spared(&whole.1) == spared(&[first.1, rest.1].concat()));
    assert!((0..count).all(|s| s == 77 || whole.2[[s]] == wanted[s].min(most as f64)));
    assert_eq!((whole.3, first.3, rest.3), (vec![77], vec![77], vec![]));
}
