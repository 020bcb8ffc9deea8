//! Evaluations from a parallel loop do not pile up on a thread's stack.

use fusemat::ndarray::Array;
use fusemat::{Device, Matrix, Vector};
use rayon::prelude::*;

use crate::common::devices;

/// Runs 2,000 jobs on threads whose stacks would hold only a few dozen evaluations.
fn in_a_parallel_loop(job: impl Fn(usize) + Sync) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).stack_size(512 << 10).build().unwrap();
    let job = &job;
    pool.scope(|scope| (0..1000).for_each(|k| scope.spawn(move |_| job(k))));
    pool.install(|| (1000..2000).into_par_iter().with_max_len(1).for_each(job));
}

#[test]
fn kernels_on_a_device_with_or_without_threads_of_its_own() {
    for (name, device) in devices() {
        // Only the CPU's kernels use threads, and only for this much data.
        let systems = if *name == "cpu" { 1000 } else { 1 };
        let x = Vector::new(Array::from_elem((systems, 64), 1.0));
        for device in [device.with_threads(2), device.clone()] {
            let job = |k: usize| {
                let sums = device.eval(&(x.sum() + (k + 2) as f64)).unwrap();
                assert_eq!(sums[systems - 1], k as f64 + 66.0, "{name}");
            };
            job(0);
            in_a_parallel_loop(job);
        }
    }
}

#[test]
#[cfg_attr(not(feature = "faer"), ignore = "needs faer")]
fn calls_of_the_library() {
    let (device, a) = (Device::cpu().with_threads(2), Matrix::new(Array::from_elem((130, 130), 1f32)));
    let square = a.dot(&(Matrix::new(Array::from_elem((130, 130), 2.0))));
    assert!(device.plan(&square).unwrap().to_string().contains("faer"));
    in_a_parallel_loop(|_| assert_eq!(device.eval(&square).unwrap()[[129, 0]], 260.0));
}
