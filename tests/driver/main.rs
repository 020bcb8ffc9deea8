//! The CUDA runtime against a stand-in for NVIDIA's libraries. This proves the sequence of calls, and nothing of
//! what a GPU makes of them: the stand-in's every kernel copies its first buffer to its second.

#![cfg(target_os = "linux")]

#[path = "../common/devices.rs"]
#[allow(dead_code, reason = "only its choice of devices is tested")]
mod devices;
mod opening;
#[path = "../../examples/own_cuda.rs"]
#[allow(dead_code, reason = "its `main` needs real kernels")]
mod own_cuda;
mod sharing;
mod stand_in;

use std::thread;

use fusemat::ndarray::{Array, Array1};
use fusemat::{Device, ErrorKind, Matrix, Result, Scalar, Vector, internals};
use stand_in::{Machine, WORKING};

/// Declares a test whose body runs on a [`Machine`].
macro_rules! on {
    ($machine:expr, fn $name:ident($stand_in:pat_param) $body:block) => {
        #[test]
        fn $name() {
            $machine.run(|$stand_in| $body);
        }
    };
}
use on;

const MEBIBYTE: usize = 1 << 20;

/// Distinct numbers that fill this many bytes.
fn numbers(first: usize, bytes: usize) -> Array1<f64> {
    Array::from_iter((first..first + bytes / 8).map(|k| k as f64))
}

/// One kernel with one input, which the stand-in copies.
fn copy_of(data: &Array1<f64>) -> Scalar<f64> {
    -Scalar::new(data)
}

fn round_trip(device: &Device, data: &Array1<f64>) -> Result<()> {
    let back = device.eval(&copy_of(data))?;
    assert!(back.as_slice() == data.as_slice(), "{} numbers came back changed", data.len());
    Ok(())
}

fn solve(systems: usize, n: usize) -> Vector<f64> {
    Matrix::new(Array::<f64, _>::ones((systems, n, n)))
        .solve(&Vector::new(Array::<f64, _>::ones((systems, n))))
}

on!(WORKING, fn a_compute_loop_only_launches(stand_in) {
    let device = Device::cuda(0).unwrap();
    let mut x = Scalar::new(numbers(0, 8000));
    let a = Scalar::new(numbers(1, 8000));
    for device in [device.clone(), device.with_fusion(false)] {
        let mut step = |k: usize| x = device.compute(&((&x * &a).sin() + k as f64)).unwrap();
        (1..=3).for_each(&mut step);
        let before = device.stats();
        stand_in.take_calls();
        (4..=23).for_each(step);
        let launches = (device.stats().launches - before.launches) as usize;
        assert!(launches >= 20);
        assert_eq!(stand_in.take_work(), vec!["cuLaunchKernel"; launches]);
        assert_eq!(device.stats().compilations, before.compilations);
    }
    drop((device, x, a));
    stand_in.assert_nothing_is_held("after the loop");
});

on!(WORKING, fn an_eval_loop_copies_each_way_once(stand_in) {
    let device = Device::cuda(0).unwrap();
    round_trip(&device, &numbers(0, 8000)).unwrap();
    stand_in.take_calls();
    round_trip(&device, &numbers(1, 8000)).unwrap();
    let mut calls = stand_in.take_work();
    calls.retain(|call| !call.starts_with("cuEvent"));
    assert_eq!(calls, ["cuMemcpyHtoDAsync_v2", "cuLaunchKernel", "cuMemcpyDtoHAsync_v2"]);
});

on!(WORKING, fn compute_waits_for_no_kernel_to_upload_small_inputs(stand_in) {
    let device = Device::cuda(0).unwrap();
    device.compute(&copy_of(&numbers(0, 8000))).unwrap();
    stand_in.take_calls();
    let kept: Vec<_> = (0..100).map(|k| device.compute(&copy_of(&numbers(k, 8000))).unwrap()).collect();
    assert!(!stand_in.take_calls().iter().any(|call| call.ends_with("Synchronize")));
    for (k, kept) in kept.iter().enumerate() {
        assert_eq!(device.eval(&-kept).unwrap(), numbers(k, 8000).into_dyn());
    }
});

on!(WORKING, fn data_survives_the_staging_ring(_) {
    let device = Device::cuda(0).unwrap();
    for bytes in [0, 8, 4 * MEBIBYTE - 8, 4 * MEBIBYTE + 8, 16 * MEBIBYTE, 21 * MEBIBYTE + 8] {
        round_trip(&device, &numbers(bytes, bytes)).unwrap();
    }
    // Uploads that go round the ring with no download between them.
    let inputs = [0, 1, 2, 3].map(|k| numbers(k, 5 * MEBIBYTE + 8));
    let kept = inputs.each_ref().map(|data| device.compute(&copy_of(data)).unwrap());
    for (kept, data) in kept.iter().zip(&inputs) {
        assert!(device.eval(&-kept).unwrap().as_slice() == data.as_slice());
    }
});

on!(WORKING, fn data_moves_between_gpus_and_outlives_them(stand_in) {
    let data = numbers(0, 800);
    let kept = Device::cuda(0).unwrap().compute(&copy_of(&data)).unwrap();
    assert_eq!(Device::cuda(1).unwrap().eval(&-&kept).unwrap(), data.clone().into_dyn());
    assert_eq!(Device::cpu().eval(&-&kept).unwrap(), -data.into_dyn());
    thread::spawn(|| drop(kept)).join().unwrap();
    stand_in.assert_nothing_is_held("after a drop on a fresh thread");
});

on!(WORKING, fn threads_share_a_device_and_its_one_build(stand_in) {
    let device = &Device::cuda(0).unwrap();
    stand_in.take_calls();
    thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || (0..50).for_each(|k| round_trip(device, &numbers(100 * thread + k, 8000)).unwrap()));
        }
    });
    assert_eq!(stand_in.take_calls().iter().filter(|call| *call == "nvrtcCompileProgram").count(), 1);
});

on!(Machine { caches_on_disk: true, ..WORKING }, fn kernels_on_disk_are_kept_for_each_architecture(stand_in) {
    let builds = [90, 90, 80, 89].map(|arch| {
        stand_in.set("arch", arch);
        let device = Device::cuda(0).unwrap();
        stand_in.set("last_arch", 0);
        round_trip(&device, &numbers(0, 80)).unwrap();
        stand_in.get("last_arch")
    });
    assert_eq!(builds, [90, 0, 80, 86]);
});

on!(WORKING, fn a_launch_has_its_arguments_and_a_capped_grid(stand_in) {
    stand_in.set("max_blocks", 3);
    Device::cuda(0).unwrap().compute(&(Scalar::new(numbers(0, 8 * 70_001)) * 2.5)).unwrap();
    let arguments = stand_in.last_arguments();
    assert_eq!((arguments[2], arguments.last()), (70_001, Some(&(2.5f64.to_bits() as i64))));
    assert_eq!(stand_in.get("last_blocks"), 3);
});

on!(WORKING, fn a_kernel_asks_once_for_large_shared_memory(stand_in) {
    let device = Device::cuda(0).unwrap();
    for _ in 0..2 {
        device.compute(&solve(2, 100)).unwrap();
    }
    assert!(stand_in.get("last_shared_bytes") > 48 << 10);
    assert_eq!(stand_in.take_calls().iter().filter(|call| *call == "cuFuncSetAttribute").count(), 1);
});

on!(WORKING, fn the_device_works_after_running_out_of_memory(stand_in) {
    stand_in.set("memory_bytes", 4 * MEBIBYTE as i64);
    let device = Device::cuda(0).unwrap();
    let error = device.eval(&-Vector::new(numbers(0, 3 * MEBIBYTE))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    assert!(error.to_string().contains("needs 6291456 bytes, and it can spare 3932160"), "{error}");
    round_trip(&device, &numbers(0, MEBIBYTE / 4)).unwrap();
    // This needs all of the memory, and so what the pool has kept.
    assert!(stand_in.get("used_bytes") > 0);
    round_trip(&device, &numbers(0, 2 * MEBIBYTE)).unwrap();
});

on!(WORKING, fn a_batch_beyond_free_memory_runs_in_chunks_that_overlap(stand_in) {
    stand_in.set("memory_bytes", MEBIBYTE as i64);
    let device = Device::cuda(0).unwrap();
    round_trip(&device, &numbers(0, 10 * MEBIBYTE)).unwrap();
    // Only the first two chunks' inputs and the last one's results travel while no kernel is queued.
    let overlapped = stand_in.get("overlapped_bytes") as usize;
    assert!(overlapped > 19 * MEBIBYTE, "{overlapped}");
    let allocations = stand_in.take_calls().iter().filter(|call| *call == "cuMemAlloc_v2").count();
    assert!(allocations < 10 && device.stats().launches > 40, "{allocations} for {:?}", device.stats());
    drop(device);
    stand_in.assert_nothing_is_held("after the chunks");
});

on!(WORKING, fn a_memory_limit_holds_with_idle_memory_counted(stand_in) {
    let device = Device::cuda(0).unwrap().with_memory_limit(MEBIBYTE);
    for k in 1..=12 {
        round_trip(&device, &numbers(k, k * k * 16_000)).unwrap();
    }
    assert!((MEBIBYTE / 2..=MEBIBYTE).contains(&(stand_in.get("most_used_bytes") as usize)));
});

on!(WORKING, fn idle_memory_is_bounded(stand_in) {
    stand_in.set("memory_bytes", 4 * MEBIBYTE as i64);
    let device = Device::cuda(0).unwrap();
    for k in 1..=40 {
        round_trip(&device, &numbers(0, k * 16_000)).unwrap();
        assert!(stand_in.get("used_bytes") <= 2 * MEBIBYTE as i64);
    }
});

on!(WORKING, fn every_injected_error_is_returned_and_nothing_leaks(stand_in) {
    let data = numbers(0, 4 * MEBIBYTE + 8);
    let workout = |device: &mut Option<Device>| {
        let device = device.insert(Device::cuda(0)?);
        round_trip(&device.with_memory_limit(4096), &numbers(0, 2560))?;
        round_trip(device, &data)?;
        device.compute(&solve(1, 100))?;
        device.synchronize()
    };
    let mut device = None;
    workout(&mut device).unwrap();
    let calls = stand_in.take_calls();
    drop(device);

    for (position, call) in calls.iter().enumerate() {
        let context = format!("with an error in {call}, call {position}");
        let mut device = None;
        stand_in.set("calls_until_error", position as i64);
        let error = workout(&mut device).expect_err(&context);
        let cause = if call.starts_with("nvrtc") { "(nvrtcResult 6)" } else { "injected (CUDA_ERROR_UNKNOWN)" };
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(cause), "{context}: {error:?}");
        if let Some(device) = device {
            round_trip(&device, &numbers(position, 800)).expect(&context);
        }
        stand_in.assert_nothing_is_held(&context);
    }
});

on!(WORKING, fn an_error_while_closing_stops_no_other_release(stand_in) {
    let open = || {
        let device = Device::cuda(0).unwrap();
        round_trip(&device.with_memory_limit(1024), &numbers(0, 800)).unwrap();
        stand_in.take_calls();
        device
    };
    drop(open());
    // With no context to make current, nothing can be released.
    for (position, call) in stand_in.take_calls().iter().enumerate().filter(|(_, call)| !call.starts_with("cuCtx")) {
        let device = open();
        stand_in.set("calls_until_error", position as i64);
        drop(device);
        stand_in.assert_nothing_is_held(call);
    }
});

#[test]
#[ignore = "needs NVRTC"]
fn the_resource_report_shows_warnings_stack_and_spills() {
    let report = |bounds: &str, body: &str| {
        let source = format!("extern \"C\" __global__ void {bounds} kernel(double* x, int* at) {{ {body} }}");
        internals::cuda::resources(&source, 90)
    };
    let plain = report("", "x[0] *= 2;").unwrap();
    assert!(plain.registers > 0 && plain.warnings.is_empty(), "{plain:?}");
    assert_eq!((plain.spill_bytes, plain.stack_bytes), (0, 0));
    assert_eq!(report("", "int unused; x[0] = 1;").unwrap().warnings.len(), 1);

    let indexed = report("", "double a[32] = {}; a[at[0]] = x[1]; x[0] = a[at[1]];").unwrap();
    assert_eq!((indexed.spill_bytes, indexed.stack_bytes), (0, 256));
    let each = |statement: &str| format!("\n#pragma unroll\nfor (int i = 0; i < 40; i++) {statement};");
    let live = format!("double a[40]; {} __syncthreads(); {}", each("a[i] = x[i]"), each("x[at[i]] = a[i]"));
    let crowded = report("__launch_bounds__(1024, 2)", &live).unwrap();
    assert!(crowded.spill_bytes > 0, "{crowded:?}");

    let error = report("", "x[0] = undeclared;").unwrap_err().to_string();
    assert!(error.contains("\"undeclared\" is undefined"), "{error}");
}

on!(Machine { caches_on_disk: true, ..WORKING }, fn tuning_keeps_the_fastest_schedule_that_is_right(stand_in) {
    let data = numbers(1, 80_000);
    let threads_on = |device: &Device| {
        round_trip(device, &data).unwrap();
        stand_in.get("last_threads")
    };
    let (device, clone) = Device::cuda(0).map(|device| (device.clone(), device)).unwrap();
    assert_eq!(threads_on(&device), 128);
    stand_in.set("idle_threads", 32);
    stand_in.set("fast_threads", 256);
    let tuning = device.tune(&copy_of(&data)).unwrap().to_string();
    assert!(tuning.contains(", 1 rejected\n  Won by threads = 256\n"), "{tuning}");
    assert_eq!(threads_on(&clone), 256);

    // A new device knows only what is on disk. It times nothing, and other hardware has the default.
    let later = Device::cuda(1).unwrap();
    assert_eq!((threads_on(&later), later.stats().launches, later.stats().compilations), (256, 1, 1));
    stand_in.set("arch", 80);
    assert_eq!(threads_on(&Device::cuda(0).unwrap()), 128);
    stand_in.set("arch", 90);

    stand_in.set("fast_threads", 128);
    let tuning = device.tune(&copy_of(&data)).unwrap().to_string();
    assert!(tuning.contains("The default stays"), "{tuning}");
    assert_eq!([&device, &Device::cuda(0).unwrap()].map(threads_on), [128, 128]);
    drop((device, clone, later));
    stand_in.assert_nothing_is_held("after tuning");
});
