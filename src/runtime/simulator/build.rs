//! Builds the worker and the kernels with g++, and finds the line of CUDA behind a place in a kernel's code.

use std::io::Write;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use crate::runtime::compiler::Compiler;
use crate::runtime::disk;
use crate::{Error, ErrorKind, Result};

const PROBE_PATIENCE: Duration = Duration::from_secs(10);
const BUILD_PATIENCE: Duration = Duration::from_secs(120);

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("cpp/", $name)))),*] };
}

type Files<'a> = [(&'a str, &'a [u8])];

const WORKER_FILES: &Files = files![
    "abi.h",
    "channel.h",
    "order.h",
    "races.h",
    "counters.h",
    "memory.h",
    "copies.h",
    "threads.h",
    "hooks.h",
    "worker.cpp"
];
const KERNEL_FILES: &Files = files!["abi.h", "cuda.h"];

/// Kernels find the hooks and the mathematics in the worker. Its fibers would trip a shadow stack.
const WORKER_FLAGS: &str =
    "-std=c++17 -O2 -fno-exceptions -fcf-protection=none -rdynamic worker.cpp -Wl,--no-as-needed -lm -ldl";

/// With no optimisation the build is quick, and each access in the source is one call of a hook. `-nostdlib` leaves
/// out the sanitiser's own runtime. Variables start as a huge number, so that using one unset spoils the answer.
const KERNEL_FLAGS: &str = "-std=c++17 -O0 -g1 -w -pipe -ffp-contract=off -fno-exceptions -fno-asynchronous-unwind-tables \
    -fsanitize=thread,bounds -fsanitize-undefined-trap-on-error --param=tsan-instrument-func-entry-exit=0 \
    -ftrivial-auto-var-init=pattern -fPIC -fno-plt -shared -nostdlib -Wl,-Bsymbolic -include cuda.h -x c++ kernel.cu";

const PROBE: &str = "#if __GNUC__ < 12 || defined __clang__\n#error this is not GCC 12 or later\n#endif\n";

/// A C++ compiler, and the worker that it has built.
pub(super) struct Toolchain {
    compiler: Compiler,
    /// Its predefined macros, which spell out its version.
    identity: Vec<u8>,
    pub worker: Vec<u8>,
}

impl Toolchain {
    /// The compiler that `CXX` names, or `g++`.
    pub fn get() -> Result<&'static Toolchain> {
        static TOOLCHAIN: OnceLock<Result<Toolchain>> = OnceLock::new();
        let explain = |fault| {
            let needs =
                "running kernels on the simulator needs Linux and g++ 12 or later, which CXX may name";
            Error::new(ErrorKind::Device, format!("{needs}; {fault}"))
        };
        TOOLCHAIN.get_or_init(|| Toolchain::new().map_err(explain)).as_ref().map_err(Error::clone)
    }

    fn new() -> Result<Toolchain> {
        if !cfg!(target_os = "linux") {
            return Err(Error::new(ErrorKind::Device, format!("this is {}", std::env::consts::OS)));
        }
        let compiler = Compiler::from_env("CXX", "g++");
        let arguments = ["-E", "-dM", "probe.cpp", "-o", "macros"];
        let identity =
            compiler.run(&[("probe.cpp", PROBE.as_bytes())], &arguments, "macros", PROBE_PATIENCE)?;
        let toolchain = Toolchain { compiler, identity, worker: Vec::new() };
        Ok(Toolchain { worker: toolchain.build(WORKER_FILES, WORKER_FLAGS)?, ..toolchain })
    }

    fn build(&self, files: &Files, flags: &str) -> Result<Vec<u8>> {
        let key: Vec<_> =
            files.iter().map(|file| file.1).chain([&*self.identity, flags.as_bytes()]).collect();
        let arguments: Vec<_> = flags.split_whitespace().chain(["-o", "built"]).collect();
        disk::cached(&key, || self.compiler.run(files, &arguments, "built", BUILD_PATIENCE))
    }

    /// The library of the kernel called `name`.
    pub fn kernel(&self, name: &str, source: &str) -> Result<Vec<u8>> {
        let mut unit = String::new();
        for line in source.lines() {
            unit += shared_declaration(line).as_deref().unwrap_or(line);
            unit.push('\n');
        }
        unit += &format!("SIM_ENTRY({name})\n");
        self.build(&[KERNEL_FILES, &[("kernel.cu", unit.as_bytes())]].concat(), KERNEL_FLAGS)
    }
}

/// A line that declares a shared array, as the macro that asks the worker for it. C++ has no such storage class,
/// so this is the one thing in a kernel that is spelled anew.
fn shared_declaration(line: &str) -> Option<String> {
    let line = line.trim_start();
    let (storage, rest) = match line.strip_prefix("extern ") {
        Some(rest) => ("DYNAMIC", rest),
        None => ("STATIC", line),
    };
    let (declaration, after) = rest.strip_prefix("__shared__ ")?.split_once(';')?;
    let name = declaration.split('[').next()?.split_whitespace().last()?;
    Some(format!("SIM_{storage}_SHARED({name}, {}){after}", declaration.replace("[]", "[1]")))
}

/// The line of CUDA, counted from 1, behind an offset in a kernel's library. `addr2line` comes with g++'s linker.
pub(super) fn line_of(library: &[u8], place: u64) -> Option<usize> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(library).ok()?;
    let place = format!("{place:#x}");
    let output =
        Command::new("addr2line").args(["--inlines", "-e"]).arg(file.path()).arg(place).output().ok()?;
    let frames = String::from_utf8_lossy(&output.stdout);
    frames.lines().find_map(|frame| frame.rsplit_once("kernel.cu:")?.1.split(' ').next()?.parse().ok())
}
