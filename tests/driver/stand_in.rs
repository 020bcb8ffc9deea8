//! Builds the stand-in library, and runs a test in a process that finds it in place of NVIDIA's.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_int};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

/// Tells a test that it is the child process, and where the stand-in is.
const CHILD: &str = "FUSEMAT_TEST_STAND_IN";

/// What a process finds when it looks for one of NVIDIA's libraries.
#[derive(Clone, Copy)]
pub enum Library {
    StandIn,
    /// The stand-in, less one function.
    Lacking(&'static str),
    Missing,
}

/// A further NVRTC, in a library of its own.
pub struct Install {
    /// Its file. The loader looks in `.`, `CUDA_HOME` is `toolkit`, and Python's packages are in `site`.
    pub file: &'static str,
    pub major: u32,
    pub has_builtins: bool,
}

/// The machine that a test sees.
pub struct Machine {
    pub driver: Library,
    /// The NVRTC of CUDA 13 on the loader's path, which shares the driver's variables and its list of calls.
    pub nvrtc: Library,
    pub installs: &'static [Install],
    pub device: &'static str,
    pub caches_on_disk: bool,
}

pub const WORKING: Machine = Machine {
    driver: Library::StandIn,
    nvrtc: Library::StandIn,
    installs: &[],
    device: "",
    caches_on_disk: false,
};

impl Machine {
    /// Runs the current test again on this machine, where this call runs `body`.
    pub fn run(&self, body: impl FnOnce(&StandIn)) {
        self.run_with(|_| (), body);
    }

    /// The same, once `prepare` has added to the machine's folder.
    pub fn run_with(&self, prepare: impl FnOnce(&Path), body: impl FnOnce(&StandIn)) {
        if let Some(path) = env::var_os(CHILD) {
            // SAFETY: the stand-in has no initialisers.
            return body(&StandIn(unsafe { libloading::Library::new(path) }.unwrap()));
        }
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let stand_in = self.install(folder);
        prepare(folder);
        let cache = if self.caches_on_disk { folder } else { &stand_in };
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture", "--include-ignored"])
            .env(CHILD, &stand_in)
            .env("LD_LIBRARY_PATH", folder)
            .env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap()))
            .env("CUDA_HOME", folder.join("toolkit"))
            .env_remove("CUDA_PATH")
            .env_remove("FUSEMAT_TEST_DEVICES")
            .env("FUSEMAT_CACHE_DIR", cache)
            .env("FUSEMAT_DEVICE", self.device)
            .output()
            .unwrap();
        let printed = [output.stdout, output.stderr].concat();
        let printed = String::from_utf8_lossy(&printed);
        assert!(output.status.success() && printed.contains(" 1 passed"), "{}\n{printed}", output.status);
    }

    fn install(&self, folder: &Path) -> PathBuf {
        let (source, stand_in) = (folder.join("stand_in.c"), folder.join("stand_in.so"));
        fs::write(&source, include_str!("stand_in.c")).unwrap();
        let mut flags = vec!["-DMAJOR=13".into()];
        for (name, library) in [("cuda", self.driver), ("nvrtc", self.nvrtc)] {
            if let Library::Lacking(function) = library {
                flags.push(format!("-D{function}=renamed"));
            }
            for file in BTreeSet::from_iter(cudarc::get_lib_name_candidates(name)) {
                let is_unused = name == "nvrtc" && file != "libnvrtc.so.13";
                match is_unused || matches!(library, Library::Missing) {
                    // An empty file ends the loader's search, and so hides a real library.
                    true => fs::write(folder.join(file), "").unwrap(),
                    false => symlink(&stand_in, folder.join(file)).unwrap(),
                }
            }
        }
        build(&source, &stand_in, &flags);

        for Install { file, major, has_builtins } in self.installs {
            let (file, builtins) = (folder.join(file), format!("libnvrtc-builtins.so.{major}.0"));
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(folder.join(&builtins), "").unwrap();
            build(&source, &file, &[format!("-DMAJOR={major}"), format!("-DBUILTINS=\"{builtins}\"")]);
            if *has_builtins {
                let name = format!("-Wl,-soname,{builtins}");
                build(Path::new("/dev/null"), &file.with_file_name(builtins), &[name]);
            }
        }
        // The shell writes it: a file that this process held open while another thread forked could not be run.
        let python = format!("#!/bin/sh\necho; echo {}/site", folder.display());
        let mut shell = Command::new("sh");
        shell.args(["-c", "echo \"$0\" > python3 && chmod +x python3", &python]).current_dir(folder);
        assert!(shell.status().unwrap().success());
        stand_in
    }
}

fn build(source: &Path, library: &Path, flags: &[String]) {
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", "-x", "c", "-o"]).args([library, source]);
    assert!(cc.args(flags).arg("-ldl").status().unwrap().success());
}

pub struct StandIn(libloading::Library);

impl StandIn {
    fn variable(&self, name: &str) -> *mut i64 {
        // SAFETY: each of the stand-in's variables is an `int64_t`, or an array of them.
        unsafe { *self.0.get::<*mut i64>(name.as_bytes()).unwrap() }
    }

    pub fn get(&self, name: &str) -> i64 {
        // SAFETY: no other thread is in the stand-in.
        unsafe { self.variable(name).read() }
    }

    pub fn set(&self, name: &str, value: i64) {
        // SAFETY: as above.
        unsafe { self.variable(name).write(value) }
    }

    pub fn last_arguments(&self) -> Vec<i64> {
        let count = self.get("last_argument_count") as usize;
        // SAFETY: the stand-in has filled this many.
        unsafe { std::slice::from_raw_parts(self.variable("last_arguments"), count) }.to_vec()
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<String> {
        // SAFETY: the function has this type, and gives a string that lasts until the next call.
        let calls = unsafe {
            CStr::from_ptr(self.0.get::<extern "C" fn() -> *const c_char>(b"take_calls").unwrap()())
        };
        calls.to_str().unwrap().split_whitespace().map(String::from).collect()
    }

    /// [`take_calls`](Self::take_calls), less those that only set the context.
    pub fn take_work(&self) -> Vec<String> {
        self.take_calls().into_iter().filter(|call| !call.starts_with("cuCtx")).collect()
    }

    #[track_caller]
    pub fn assert_nothing_is_held(&self, context: &str) {
        // SAFETY: both functions have this type.
        let count = |name: &[u8]| unsafe { self.0.get::<extern "C" fn() -> c_int>(name) }.unwrap()();
        let held = (self.get("live_objects"), count(b"retained_contexts"), count(b"current_contexts"));
        assert_eq!(held, (0, 0, 0), "objects, retained and current contexts: {context}");
    }
}
