//! A stored schedule is used unchecked, so every schedule that a kernel admits must give its answer.

use fusemat::internals::tuning::{impose, wander};
use fusemat::ndarray::{Array2, ArrayViewMutD, Axis};
use fusemat::{Device, Matrix, Real, Structure, Vector, internals, krylov};

use crate::common::{assert_close, definite, needing_pivots, own_devices, random, tensor};

/// Programs of order `n` that reach each algorithm's loops. An odd batch leaves every tile a tail.
fn programs<T: Real>(n: usize) -> Vec<(&'static str, Vector<T>)> {
    let systems = 19;
    let (a, s): (Matrix<T>, Matrix<T>) =
        (tensor(&needing_pivots(1, systems, n)), tensor(&definite(2, systems, n)));
    let (b, long): (Vector<T>, Vector<T>) =
        (tensor(&random(3, systems, n, 1)), tensor(&random(4, 2, 1000 * n, 1)));
    let band = Matrix::tridiagonal(&b, &(&b + T::from(4).unwrap()), &b.abs());
    let cg = krylov::cg(&s, &b, &krylov::Settings::new().tolerance(0.0).max_iterations(2));
    vec![
        ("solve", a.solve(&b)),
        ("two solves", a.t().solve(&a.solve(&b))),
        ("Cholesky", s.assume(Structure::PositiveDefinite).solve(&b)),
        ("products", (a.dot(&s) + &a).diagonal(1) * a.dot(&a).sum()),
        ("least squares", a.lstsq(&b)),
        ("eigh", s.eigh().0),
        ("Thomas", band.assume(Structure::DiagonallyDominant).solve(&b)),
        ("tridiagonal", band.solve(&b)),
        ("CG", cg.x),
        ("long", &long / long.norm()),
    ]
}

/// Tries `count` random schedules on each program, where `runs` says so.
fn try_schedules<T: Real>(device: &Device, n: usize, count: usize, runs: impl Fn(&str) -> bool) {
    let mut rng = fastrand::Rng::with_seed(n as u64);
    for (name, x) in programs::<T>(n).into_iter().filter(|(name, _)| runs(name)) {
        let (expected, status) = internals::interpreter().eval_partial(&x).unwrap();
        let expected = expected.mapv(|x| x.to_f64().unwrap());
        for _ in 0..count {
            let fields = wander(device, &x, |choices| rng.usize(..choices)).unwrap();
            let context = format!(
                "{name} of order {n} in {} on {device:?} with {fields:?}",
                std::any::type_name::<T>()
            );
            println!("{context}");
            impose(device, &x, &fields).unwrap();
            let (found, found_status) =
                device.eval_partial(&x).unwrap_or_else(|error| panic!("{context}: {error}"));
            assert_close(&found, &expected, 30.0 * n as f64, &context);
            assert_eq!(found_status.failures().count(), status.failures().count(), "{context}");
        }
    }
}

#[test]
fn random_schedules_give_the_same_answers() {
    try_schedules::<f32>(&internals::interpreter(), 5, 4, |_| true);
    try_schedules::<f64>(&internals::interpreter(), 10, 3, |name| name != "eigh");
    try_schedules::<f64>(&Device::cpu(), 6, 3, |name| name == "solve");
    if cfg!(target_os = "linux") {
        try_schedules::<f64>(&Device::simulator(), 9, 2, |name| name == "solve");
    }
}

#[test]
fn streaming_stores_change_no_bit() {
    let (s, long): (Matrix<f64>, Matrix<f64>) =
        (tensor(&definite(1, 37, 5)), tensor(&random(2, 1, 70_001, 1)));
    for x in [s.cholesky(), &long / long.sum()] {
        let [cached, streamed] = ["cached", "streaming"].map(|stores| {
            let device = Device::cpu();
            impose(&device, &x, &vec![("stores".into(), stores.into())]).unwrap();
            let plan = device.plan(&x).unwrap();
            assert_eq!(
                plan.kernels().iter().any(|kernel| kernel.source().contains("stream(")),
                stores != "cached"
            );
            // Only one of two neighbouring starts is aligned for such a store.
            [0, 1].map(|start| {
                let shape = x.shape().unwrap();
                let mut entries = vec![0.0; start + shape.iter().product::<usize>()];
                device
                    .eval_into(&x, &mut ArrayViewMutD::from_shape(shape, &mut entries[start..]).unwrap())
                    .unwrap();
                entries
            })
        });
        assert_eq!(cached, streamed);
    }
}

/// A streaming store that fills only a part of its line costs ten times a cached one.
#[test]
fn a_tile_streams_only_from_its_outbox() {
    // The rows of the second are padded in the tile.
    for n in [5, 16] {
        let factor = tensor::<f64, 2>(&definite(1, 37, n)).cholesky();
        let (device, expected) = (Device::cpu(), Device::cpu().eval(&factor).unwrap());
        impose(&device, &factor, &vec![("stores".into(), "streaming".into())]).unwrap();
        let plan = device.plan(&factor).unwrap();
        let source = plan.kernels()[0].source();
        let streamed: Vec<_> = source.lines().filter(|line| line.contains("stream(streaming")).collect();
        assert!(!streamed.is_empty() && streamed.iter().all(|line| line.contains("outbox")), "{streamed:?}");
        assert_eq!(device.eval(&factor).unwrap(), expected);
    }
}

#[test]
fn one_of_two_long_vectors_is_streamed() {
    let [x, y]: [Matrix<f64>; 2] = [1, 2].map(|seed| tensor(&random(seed, 1, 70_001, 1)));
    let both = (&x + &y, &x - &y);
    let (device, expected) = (Device::cpu(), Device::cpu().eval(&both).unwrap());
    impose(&device, &both, &vec![("stores".into(), "streaming".into())]).unwrap();
    let plan = device.plan(&both).unwrap();
    let is_streamed = |output| plan.kernels()[0].source().contains(&format!("stream(streaming, {output}"));
    assert_eq!(["out0", "out1"].map(is_streamed), [false, true]);
    assert_eq!(device.eval(&both).unwrap(), expected);
}

#[test]
fn outputs_that_overflow_the_caches_are_streamed_whole() {
    // The first is a few systems short of 32 MiB, and the second a ragged tile beyond it.
    let device = Device::cpu();
    for systems in [(1 << 19) - 5, (1 << 19) + 3] {
        let entries = Array2::from_shape_fn((systems, 8), |(s, i)| (8 * s + i) as f64);
        let x = Vector::new(entries.clone());
        let x = &x + x.sum();
        impose(&device, &x, &vec![("stores".into(), "by-size".into())]).unwrap();
        assert!(device.plan(&x).unwrap().kernels()[0].source().contains("streaming = systems >= 524288;"));
        let sums = entries.sum_axis(Axis(1)).insert_axis(Axis(1));
        assert!(device.eval(&x).unwrap() == (entries + sums).into_dyn());
    }
}

fn try_many(device: &Device) {
    for n in [3, 12, 35] {
        try_schedules::<f32>(device, n, 2, |_| true);
        try_schedules::<f64>(device, n + 1, 2, |_| true);
    }
}

#[test]
#[ignore = "takes minutes"]
fn on_request_many_schedules_on_the_cpu() {
    try_many(&Device::cpu());
}

#[test]
#[ignore = "on request: slow on the simulator"]
fn on_request_many_schedules_in_cuda() {
    let gpus = own_devices().into_iter().filter(|(name, _)| ["simulator", "cuda"].contains(name));
    gpus.for_each(|(_, device)| try_many(&device));
}
