//! Opening a GPU: which libraries are found, and what is said when none will do.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs, panic};

use fusemat::{Device, ErrorKind, Result, internals};

use crate::devices::own_devices;
use crate::stand_in::{Install, Library, Machine, StandIn, WORKING};
use crate::{numbers, on, round_trip};

const NO_NVRTC: Machine = Machine { nvrtc: Library::Missing, ..WORKING };
const WHEEL_13: Install =
    Install { file: "site/nvidia/cu13/lib/libnvrtc.so.13", major: 13, has_builtins: true };
const WHEEL_12: Install =
    Install { file: "site/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", major: 12, has_builtins: true };
const TOOLKIT_13: Install = Install { file: "toolkit/lib64/libnvrtc.so.13", ..WHEEL_13 };
const BROKEN_TOOLKIT: Install = Install { has_builtins: false, ..TOOLKIT_13 };
/// The name that only toolkits have, on the loader's path.
const UNVERSIONED_13: Install = Install { file: "libnvrtc.so", ..WHEEL_13 };

#[track_caller]
fn assert_refused(device: Result<Device>, kind: ErrorKind, phrases: &[&str]) {
    let error = device.unwrap_err();
    assert!(
        error.kind() == kind && phrases.iter().all(|phrase| error.to_string().contains(phrase)),
        "{error:?}"
    );
}

#[track_caller]
fn assert_auto_takes(name: &str) {
    let device = format!("{:?}", Device::auto().unwrap());
    assert!(device.contains(&format!("name: \"{name}")), "{device}");
}

fn is_loaded(install: &Install) -> bool {
    fs::read_to_string("/proc/self/maps").unwrap().lines().any(|line| line.ends_with(install.file))
}

fn set_gpu(stand_in: &StandIn, driver_version: i64, arch: i64) {
    stand_in.set("driver_version", driver_version);
    stand_in.set("arch", arch);
}

#[track_caller]
fn assert_works() {
    round_trip(&Device::cuda(0).unwrap(), &numbers(0, 80)).unwrap();
}

on!(Machine { installs: &[TOOLKIT_13, WHEEL_13], ..NO_NVRTC }, fn nvrtc_is_found_in_a_toolkit(_) {
    assert_works();
    assert!(is_loaded(&TOOLKIT_13) && !is_loaded(&WHEEL_13));
});

on!(Machine { installs: &[WHEEL_13, WHEEL_12], ..NO_NVRTC }, fn the_wheel_is_found_that_suits_the_driver(stand_in) {
    set_gpu(stand_in, 12_040, 90);
    assert_works();
    assert!(is_loaded(&WHEEL_12) && !is_loaded(&WHEEL_13));
    set_gpu(stand_in, 13_000, 90);
    assert_works();
    assert!(is_loaded(&WHEEL_13));
});

on!(Machine { installs: &[WHEEL_12], ..WORKING }, fn an_old_gpu_takes_an_older_nvrtc(stand_in) {
    set_gpu(stand_in, 13_000, 70);
    assert_works();
    assert!(is_loaded(&WHEEL_12));
});

on!(Machine { installs: &[UNVERSIONED_13], ..WORKING }, fn a_toolkit_hides_no_wheel_on_the_library_path(_) {
    assert_works();
    assert!(!is_loaded(&UNVERSIONED_13));
});

on!(Machine { installs: &[UNVERSIONED_13], ..NO_NVRTC }, fn an_nvrtc_newer_than_the_driver_is_refused(stand_in) {
    assert_works();
    set_gpu(stand_in, 12_040, 90);
    assert_refused(Device::cuda(0), ErrorKind::Device, &["CUDA 12 at most, and NVRTC is from CUDA 13", "-cu12"]);
});

on!(Machine { installs: &[BROKEN_TOOLKIT], ..NO_NVRTC }, fn an_nvrtc_that_cannot_build_is_refused(_) {
    assert_refused(Device::cuda(0), ErrorKind::Device, &[BROKEN_TOOLKIT.file, "libnvrtc-builtins", "pip install"]);
    assert_auto_takes("cpu");
});

on!(Machine { installs: &[BROKEN_TOOLKIT, WHEEL_13], ..NO_NVRTC }, fn the_search_goes_past_a_broken_nvrtc(_) {
    assert_works();
    assert!(is_loaded(&BROKEN_TOOLKIT) && is_loaded(&WHEEL_13));
});

on!(Machine { caches_on_disk: true, ..WORKING }, fn no_kernel_on_disk_stands_in_for_the_proof(stand_in) {
    assert_works();
    stand_in.take_calls();
    assert_works();
    assert_eq!(stand_in.take_calls().iter().filter(|call| *call == "nvrtcCompileProgram").count(), 1);
});

on!(NO_NVRTC, fn with_no_nvrtc_the_advice_suits_the_driver_and_the_gpu(stand_in) {
    for (driver, arch, advice) in [
        (13_000, 90, "pip install --upgrade \"nvidia-cuda-nvrtc==13.*\"`, or install the latest CUDA 13"),
        (13_000, 75, "nvidia-cuda-nvrtc==13.*"),
        (13_000, 70, "pip install --upgrade nvidia-cuda-nvrtc-cu12`, or install the latest CUDA 12"),
        (12_080, 120, "nvidia-cuda-nvrtc-cu12"),
        (11_080, 80, "update the driver"),
        (11_040, 37, "no release since CUDA 12 builds for this GPU"),
    ] {
        set_gpu(stand_in, driver, arch);
        assert_refused(Device::cuda(0), ErrorKind::Device, &["libnvrtc", "not found", advice]);
        assert_auto_takes("cpu");
    }
});

/// Opens a GPU where the only NVRTC is the real one, with or without its builtins, in a wheel.
fn with_real_nvrtc(has_builtins: bool, body: impl FnOnce(Result<Device>)) {
    let install = |machine: &Path| {
        let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let mut folders = env::split_paths(&path).chain(internals::cuda::library_folders());
        let real =
            folders.find(|folder| folder.join("libnvrtc.so.13").exists()).expect("NVRTC 13 is installed");
        // By this name NVRTC would ask the driver for its cache, which the stand-in lacks.
        let driver = machine.join("libcuda.so.1");
        fs::remove_file(&driver).and_then(|()| fs::write(&driver, "")).unwrap();
        let wheel = machine.join("site/nvidia/cu13/lib");
        fs::create_dir_all(&wheel).unwrap();
        symlink(real.join("libnvrtc.so.13"), wheel.join("libnvrtc.so.13")).unwrap();
        for name in real.read_dir().unwrap().map(|entry| entry.unwrap().file_name()) {
            if name.to_string_lossy().starts_with("libnvrtc-builtins.so.") {
                fs::write(machine.join(&name), "").unwrap();
                if has_builtins {
                    symlink(real.join(&name), wheel.join(&name)).unwrap();
                }
            }
        }
    };
    NO_NVRTC.run_with(install, |_| body(Device::cuda(0)));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_real_nvrtc_builds_from_a_wheel_off_the_library_path() {
    with_real_nvrtc(true, |device| drop(device.unwrap()));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_real_nvrtc_is_refused_without_its_builtins() {
    with_real_nvrtc(false, |device| assert_refused(device, ErrorKind::Device, &["libnvrtc-builtins"]));
}

on!(WORKING, fn tests_take_a_gpu_that_is_there_and_fail_if_it_does_not_open(stand_in) {
    let has_cuda = || own_devices().iter().any(|(name, _)| *name == "cuda");
    assert!(has_cuda());
    stand_in.set("arch", 37);
    assert!(panic::catch_unwind(has_cuda).is_err());
    stand_in.set("gpus", 0);
    assert!(!has_cuda());
});

on!(Machine { driver: Library::Missing, ..WORKING }, fn with_no_driver_the_error_says_how_to_get_one(_) {
    assert_refused(Device::cuda(0), ErrorKind::Device, &["libcuda", "not found", "nvidia.com/drivers"]);
    assert_auto_takes("cpu");
});

on!(Machine { driver: Library::Lacking("cuMemFreeHost"), ..WORKING }, fn a_driver_that_lacks_a_call_is_refused(_) {
    assert_refused(Device::cuda(0), ErrorKind::Device, &["too old", "cuMemFreeHost"]);
});

on!(Machine { nvrtc: Library::Lacking("nvrtcGetCUBIN"), ..WORKING }, fn an_nvrtc_that_lacks_a_call_is_refused(_) {
    assert_refused(Device::cuda(0), ErrorKind::Device, &["too old", "nvrtcGetCUBIN"]);
});

on!(WORKING, fn a_gpu_that_cannot_be_used_is_refused_with_the_reason(stand_in) {
    assert_auto_takes("cuda:0 (Stand-in)");
    assert_refused(Device::cuda(2), ErrorKind::Device, &["no GPU 2", "sees 2"]);
    assert_refused(Device::cuda(usize::MAX), ErrorKind::Device, &["no GPU"]);
    for (variable, value, reason) in [
        ("gpus", 0, "no CUDA-capable device"),
        ("driver_version", 12_040, "was not found"),
        ("arch", 70, "cannot build for sm_70"),
    ] {
        let usual = stand_in.get(variable);
        stand_in.set(variable, value);
        assert_refused(Device::cuda(0), ErrorKind::Device, &[reason]);
        assert_auto_takes("cpu");
        stand_in.set(variable, usual);
    }
    stand_in.assert_nothing_is_held("after the refusals");
});

on!(Machine { device: "cpu", ..WORKING }, fn the_variable_can_name_the_cpu(stand_in) {
    assert_auto_takes("cpu");
    assert!(stand_in.take_calls().is_empty());
});

on!(Machine { device: "simulator", ..WORKING }, fn the_variable_can_name_the_simulator(_) {
    assert_auto_takes("the simulator");
});

on!(Machine { device: "cuda:1", ..WORKING }, fn the_variable_can_name_a_gpu(_) {
    assert_auto_takes("cuda:1");
});

on!(Machine { device: "cuda", driver: Library::Missing, ..WORKING }, fn a_named_gpu_is_never_replaced(_) {
    assert_refused(Device::auto(), ErrorKind::Device, &["libcuda"]);
});

on!(Machine { device: "cuda:x", ..WORKING }, fn an_unknown_name_is_refused(_) {
    assert_refused(Device::auto(), ErrorKind::Argument, &["FUSEMAT_DEVICE", "\"cuda:x\"", "cuda:N"]);
});
