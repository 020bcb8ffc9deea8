//! Seeded random inputs, large enough that no cache holds them.

use fastrand::Rng;
use fusemat::Real;
use fusemat::ndarray::{ArcArray, IxDyn};
use rayon::prelude::*;

pub const INPUT_BYTES: usize = 256 << 20;

pub type Input<T> = ArcArray<T, IxDyn>;

/// Has the allocator keep what is freed. Each row takes hundreds of megabytes, and faulting in fresh pages would
/// take longer than its runs.
pub fn reuse_memory() {
    // SAFETY: these settings only choose where later allocations come from.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, -1);
    }
}

/// How many systems of this many entries fill the inputs.
pub fn systems<T>(entries: usize) -> usize {
    (INPUT_BYTES / size_of::<T>()).div_ceil(entries)
}

/// Entries in (−1, 1).
pub fn random<T: Real>(seed: u64, shape: &[usize]) -> Input<T> {
    let mut entries = vec![T::zero(); shape.iter().product()];
    entries.par_chunks_mut(1 << 16).enumerate().for_each(|(chunk, entries)| {
        let mut rng = Rng::with_seed(seed << 32 | chunk as u64);
        entries.fill_with(|| T::from(2.0 * rng.f64() - 1.0).unwrap());
    });
    ArcArray::from_shape_vec(shape, entries).unwrap()
}

fn each_system<T: Real>(mut input: Input<T>, n: usize, edit: impl Fn(&mut Rng, &mut [T]) + Sync) -> Input<T> {
    input.as_slice_mut().unwrap().par_chunks_mut(256 * n * n).enumerate().for_each(|(chunk, systems)| {
        let mut rng = Rng::with_seed(chunk as u64);
        systems.chunks_exact_mut(n * n).for_each(|a| edit(&mut rng, a));
    });
    input
}

/// Well-conditioned matrices whose pivots lie in a different random row order in each system.
pub fn needing_pivots<T: Real>(seed: u64, systems: usize, n: usize) -> Input<T> {
    each_system(random(seed, &[systems, n, n]), n, |rng, a| {
        (0..n).for_each(|i| a[i * n + i] = T::from(n + 1).unwrap());
        for i in 1..n {
            let (above, here) = a.split_at_mut(i * n);
            if let Some(other) = above.chunks_exact_mut(n).nth(rng.usize(..=i)) {
                other.swap_with_slice(&mut here[..n]);
            }
        }
    })
}

/// Symmetric matrices, with `shift` added to the diagonal.
pub fn symmetric<T: Real>(seed: u64, systems: usize, n: usize, shift: usize) -> Input<T> {
    each_system(random(seed, &[systems, n, n]), n, |_, a| {
        (0..n).for_each(|i| (0..i).for_each(|j| a[j * n + i] = a[i * n + j]));
        (0..n).for_each(|i| a[i * n + i] += T::from(shift).unwrap());
    })
}
