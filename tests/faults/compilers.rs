//! Compilers that are missing, fail or hang.

use std::fs;
use std::process::Command;

use crate::site::{Site, answers, assert_refused};

#[track_caller]
fn assert_interpreted(command: &mut Command, reason: &str) {
    let warned = answers(command);
    assert_eq!(warned.matches("kernels will be interpreted").count(), 1, "{warned}");
    assert!(warned.contains(reason), "{warned}");
}

#[test]
fn with_no_compiler_the_interpreter_answers_and_says_so_once() {
    assert_interpreted(Site::new().command().env("CC", "no-such-compiler"), "no-such-compiler");
}

#[test]
fn so_it_does_with_a_compiler_that_never_works() {
    let site = Site::new();
    site.before_compiling("echo licence expired >&2; exit 1", "");
    assert_interpreted(&mut site.command(), "licence expired");
}

#[test]
#[ignore = "slow"]
fn so_it_does_with_a_compiler_that_hangs() {
    let site = Site::new();
    site.before_compiling("exec sleep 600", "");
    assert_interpreted(&mut site.command(), "did not finish");
}

#[test]
fn so_it_does_with_no_temporary_directory() {
    let site = Site::new();
    assert_interpreted(site.command().env("TMPDIR", site.root.join("absent")), "absent");
}

#[test]
fn a_failed_build_is_an_error_that_quotes_the_compiler_and_leaves_nothing_behind() {
    let site = Site::new();
    let faults = [
        ("echo internal error >&2; exit 4", "internal error"),
        ("kill -9 $$", "SIGKILL"),
        ("exit 0", "failed"),
    ];
    for (fault, words) in faults {
        site.before_compiling("", fault);
        assert_refused(&mut site.command(), &["compiler", words]);
    }
    assert_eq!(fs::read_dir(site.root.join("tmp")).unwrap().count(), 0);
    site.before_compiling("", "");
    assert_eq!(site.run(), 1);
}

#[test]
fn a_build_that_gives_no_library_is_an_error_and_is_not_remembered() {
    let site = Site::new();
    site.before_compiling("", "echo rubbish > kernel.so; exit 0");
    assert_refused(&mut site.command(), &["could not be loaded"]);
    site.before_compiling("", "");
    assert_eq!(site.run(), 1);
}

#[test]
#[ignore = "on request: waits two minutes"]
fn on_request_a_build_that_hangs_is_an_error() {
    let site = Site::new();
    site.before_compiling("", "exec sleep 600");
    assert_refused(&mut site.command(), &["did not finish in 120 s"]);
}

#[test]
fn with_no_cxx_the_simulator_plans_and_says_what_running_needs() {
    let site = Site::new();
    let mut command = site.command();
    command.env("FUSEMAT_DEVICE", "simulator").env("CXX", "no-such-compiler");
    assert_refused(&mut command, &["needs Linux and g++", "no-such-compiler"]);
}

#[test]
fn a_second_process_builds_nothing_for_the_simulator() {
    let site = Site::new();
    let mut command = site.command();
    command.env("FUSEMAT_DEVICE", "simulator").env("CXX", site.root.join("compiler"));
    command.env("REAL_COMPILER", std::env::var("CXX").unwrap_or("g++".into()));
    for _ in 0..2 {
        assert_eq!(answers(&mut command), "");
        assert_eq!(site.builds().len(), 2, "the worker and the kernel");
    }
    assert_eq!(fs::read_dir(site.root.join("tmp")).unwrap().count(), 0);
}
