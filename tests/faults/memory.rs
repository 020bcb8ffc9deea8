//! Caches and pools are bounded.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fusemat::ndarray::Array;
use fusemat::{Device, ErrorKind, Scalar, Vector};

thread_local! {
    /// The bytes that this thread has allocated, less those that it has freed.
    static HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: all the work is the system allocator's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get().wrapping_add_unsigned(layout.size()));
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get().wrapping_sub_unsigned(layout.size()));
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How many more bytes this thread holds after `work`.
fn growth(work: impl FnOnce()) -> isize {
    let before = HELD.get();
    work();
    HELD.get() - before
}

#[test]
fn new_constants_and_batch_sizes_leave_memory_level() {
    let simulator = cfg!(target_os = "linux").then(|| (Device::simulator(), 200));
    for (device, steps) in [(Device::cpu().with_threads(1), 5000)].into_iter().chain(simulator) {
        let step = |k: usize| {
            let x = Vector::new(Array::from_elem((100 + k % 100, 3), 1.0));
            let kept = device.compute(&(x * k as f64)).unwrap();
            assert_eq!(device.eval(&kept.sum()).unwrap()[[0]], 3.0 * k as f64);
        };
        (1..=100).for_each(step);
        let grown = growth(|| (101..=100 + steps).for_each(step));
        assert!(grown < 8 * steps as isize, "{device:?} grew by {grown} bytes, a word or more a step");
    }
}

#[test]
fn the_plan_cache_forgets_the_oldest() {
    let device = Device::cpu();
    let plan = |k: usize| {
        _ = device.plan(&Vector::<f64>::placeholder(&[100, 32]).slice(k % 32..32).sum().powi(k as i32 / 32))
    };
    (0..1024).for_each(plan);
    assert_eq!(device.stats().plans, 1024);
    plan(1023);
    assert_eq!(device.stats().plans, 1024);
    plan(0);
    assert_eq!(device.stats().plans, 1025);
}

#[test]
fn a_pool_keeps_only_some_of_what_is_returned_to_it() {
    let device = Device::cpu().with_threads(1);
    let (program, bytes) = (-Scalar::new(Array::from_elem(1000, 1.0)), 8000);
    device.eval(&program).unwrap();
    let grown = growth(|| drop((0..1000).map(|_| device.compute(&program).unwrap()).collect::<Vec<_>>()));
    assert!((bytes..100 * bytes).contains(&grown), "{grown}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_simulator_runs_out_of_memory_and_goes_on() {
    let device = Device::simulator();
    let table = |len| {
        let x = Vector::new(Array::from_elem(len, 3.0));
        x.outer(&x)
    };
    let error = device.compute(&table(40_000)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    assert_eq!(device.eval(&table(40)).unwrap(), Array::from_elem((40, 40), 9.0).into_dyn());
}
