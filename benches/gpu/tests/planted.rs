//! Faults planted in a bundle whose programs are the scripts in `planted/`: each must show in the report.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const PLANTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/planted");

struct Bundle(TempDir);

struct Rehearsal {
    status: i32,
    report: String,
    figures: Value,
}

impl Bundle {
    fn new() -> Bundle {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_fusemat-gpu-bundle"), folder.path().join("run")).unwrap();
        let tar = Command::new("tar").args(["-cf", "-", "-C", PLANTED, "."]).output().unwrap().stdout;
        fs::write(folder.path().join("programs.tar.xz"), liblzma::encode_all(&tar[..], 0).unwrap()).unwrap();
        Bundle(folder)
    }

    /// Also checks that the report is printed last, and that just three files are left.
    fn rehearse(&self, plant: &str, arguments: &str) -> Rehearsal {
        let folder = self.0.path();
        let mut run = Command::new(folder.join("run"));
        run.args(["--rehearse", "--sanitizer", &format!("{PLANTED}/sanitizer")]).args(arguments.split(' '));
        run.env("PLANT", plant).env("CUDA_HOME", folder.join("toolkit")).env("LD_LIBRARY_PATH", folder);
        let output = run.current_dir(folder).output().unwrap();
        let read = |name: &str| fs::read_to_string(folder.join("report").join(name)).unwrap();
        let report = read("report.md");
        assert!(output.stdout.ends_with(report.as_bytes()), "{output:?}");
        assert_eq!(folder.join("report").read_dir().unwrap().count(), 3);
        let figures = serde_json::from_str(&read("figures.json")).unwrap();
        Rehearsal { status: output.status.code().unwrap(), report, figures }
    }

    fn log(&self, part: &str) -> String {
        let archive = self.0.path().join("report/logs.tar.gz");
        let tar = Command::new("tar").arg("-xzOf").arg(archive).arg(format!("./{part}.log")).output();
        String::from_utf8(tar.unwrap().stdout).unwrap()
    }
}

impl Rehearsal {
    #[track_caller]
    fn assert(&self, status: i32, phrases: &[&str]) {
        let says_all = phrases.iter().all(|phrase| self.report.contains(phrase));
        assert!(self.status == status && says_all, "status {}:\n{}", self.status, self.report);
    }
}

#[test]
fn with_nothing_planted_every_tool_passes_every_test() {
    let bundle = Bundle::new();
    let clean = bundle.rehearse("", "chemistry conformance sanitizer");
    clean.assert(0, &["planted 10 100", "| conformance | 3 | 0 |", "**PASSED"]);
    for tool in ["memcheck", "racecheck", "synccheck", "initcheck"] {
        clean.assert(0, &[&format!("| {tool} | 4 | 0 |")]);
    }
    assert_eq!(clean.figures["chemistry"][0]["difference"], 3e-9);
    assert!(bundle.log("conformance").contains("## program::with_data: Passed"));
}

#[test]
fn a_hang_fails_keeps_its_panic_and_costs_no_other_test() {
    let hung = Bundle::new().rehearse("hang", "conformance --patience 5");
    hung.assert(1, &["program::first: HUNG", "its last words", "| conformance | 2 | 0 | 1 |", "**FAILED"]);
}

#[test]
fn a_test_that_outlasts_the_run_is_not_clean() {
    let endless = Bundle::new().rehearse("chatter", "conformance --seconds 6");
    endless.assert(2, &["## Cut off\n\n- conformance, program::first", "**INCOMPLETE"]);
}

#[test]
fn a_sanitizers_message_fails() {
    let found = Bundle::new().rehearse("synccheck", "sanitizer");
    found.assert(
        1,
        &["synccheck, program::first: the sanitizer says: Warning: a planted", "| memcheck | 4 | 0 |"],
    );
}

#[test]
fn a_test_that_crashes_or_does_nothing_fails() {
    let bundle = Bundle::new();
    bundle.rehearse("crash", "conformance").assert(1, &["program::first: signal: 6"]);
    bundle.rehearse("nothing", "conformance").assert(1, &["| conformance | 2 | 1 |"]);
}

#[test]
fn vendor_libraries_are_found_in_a_toolkit_and_a_missing_one_is_listed() {
    let bundle = Bundle::new();
    // An empty file ends the loader's search, and so hides a real library.
    for name in cudarc::get_lib_name_candidates("cusolver") {
        fs::write(bundle.0.path().join(name), "").unwrap();
    }
    let toolkit = bundle.0.path().join("toolkit/lib64");
    fs::create_dir_all(&toolkit).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-x", "c", "-o"]).args([&toolkit.join("libcublas.so"), Path::new("/dev/null")]);
    assert!(cc.status().unwrap().success());

    let run = bundle.rehearse("", "chemistry");
    run.assert(0, &["toolkit/lib64/libcublas.so", "- needs libcusolver", "PASSED, without what is missing"]);
    assert!(!run.report.contains("needs libcublas"), "{}", run.report);
}
