//! What a call allocates in its steady state.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fusemat::ndarray::{Array2, s};
use fusemat::{Device, Vector};

use crate::{random, solver, systems};

thread_local! {
    static BYTES: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.set(BYTES.get() + layout.size());
        // SAFETY: it has this function's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: it has this function's contract.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that this thread allocates in the second of two runs.
fn steady(mut run: impl FnMut()) -> usize {
    run();
    let before = BYTES.get();
    run();
    BYTES.get() - before
}

#[test]
fn a_call_allocates_nothing_that_grows_with_the_batch() {
    for fusion in [true, false] {
        let solve = solver(&Device::cpu().with_threads(1).with_fusion(fusion), 100, 3);
        let [few, many] = [10, 20_000].map(|count| {
            let [a, b, mut x] = systems(count, 3);
            let mut wide = Array2::<f64>::zeros((count, 8));
            let turned = a.view().permuted_axes(&[0, 2, 1][..]);
            [
                steady(|| solve.call((&a, b.as_slice().unwrap()), &mut x).unwrap()),
                steady(|| solve.call((&turned, &b), &mut wide.slice_mut(s![.., 1..7;2])).unwrap()),
            ]
        });
        assert!(few == many && many.iter().all(|bytes| *bytes < 2048), "{few:?} and {many:?}");
    }
}

#[test]
fn eval_into_writes_a_strided_view_in_place() {
    let (device, x) = (Device::cpu().with_threads(1), -Vector::new(random(1, &[20_000, 3])));
    let mut wide = Array2::zeros((20_000, 8));
    assert!(steady(|| device.eval_into(&x, &mut wide.slice_mut(s![..;-1, 1..7;2])).unwrap()) < 20_000);
}
