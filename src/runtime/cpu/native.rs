//! Turns generated C into a function that can be called.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use libloading::Library;

use crate::runtime::compiler::{Compiler, load};
use crate::runtime::disk;
use crate::{Error, ErrorKind, Result};

const PROBE_PATIENCE: Duration = Duration::from_secs(10);
const BUILD_PATIENCE: Duration = Duration::from_secs(120);

/// The compiler takes no liberty with arithmetic: the source has every fused multiply-add spelled out.
const FLAGS: &[&str] = &[
    "-std=gnu11",
    "-O2",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-w",
    #[cfg(target_arch = "x86_64")]
    "-march=native",
    // Tuned for Zen, GCC 12 loads a patch's operands again for each use, which costs up to a quarter.
    #[cfg(target_arch = "x86_64")]
    "-mtune=skylake-avx512",
    #[cfg(target_arch = "x86_64")]
    "-mprefer-vector-width=512",
    #[cfg(target_arch = "aarch64")]
    "-mcpu=native",
];

const PROBE: &str = "#if !__has_builtin(__builtin_shufflevector)\n#error GCC 12 or Clang is needed\n#endif\n";

type Entry = unsafe extern "C" fn(*const usize, *const i64, *const f64, *mut u8, i64, i64);

/// A C compiler that can build our kernels.
pub(super) struct Toolchain {
    compiler: Compiler,
    /// Its predefined macros, which spell out its version and the CPU's features.
    identity: Vec<u8>,
    /// The flags that say which math functions have a vector form.
    definitions: Vec<String>,
}

/// A loaded kernel.
pub(super) struct Native {
    entry: Entry,
    _library: Library,
}

impl Toolchain {
    /// The compiler that `CC` names, or `cc`. If it is of no use, that is said once.
    pub fn get() -> Option<&'static Toolchain> {
        static TOOLCHAIN: OnceLock<Option<Toolchain>> = OnceLock::new();
        let warn = |fault: &Error| {
            eprintln!(
                "fusemat: kernels will be interpreted, which is slow. Set CC to GCC 12 or later, or Clang; {fault}"
            );
        };
        TOOLCHAIN.get_or_init(|| Toolchain::probe().inspect_err(warn).ok()).as_ref()
    }

    fn probe() -> Result<Toolchain> {
        let compiler = Compiler::from_env("CC", "cc");
        let arguments = [FLAGS, &["-E", "-dM", "probe.c", "-o", "macros"]].concat();
        let identity =
            compiler.run(&[("probe.c", PROBE.as_bytes())], &arguments, "macros", PROBE_PATIENCE)?;
        Ok(Toolchain { compiler, identity, definitions: super::libmvec::definitions() })
    }

    pub fn build(&self, source: &str) -> Result<Native> {
        let definitions: Vec<&str> = self.definitions.iter().map(String::as_str).collect();
        let arguments =
            [FLAGS, &definitions, &["-fPIC", "-shared", "kernel.c", "-o", "kernel.so", "-lm"]].concat();
        let library =
            disk::cached(&[source.as_bytes(), &self.identity, arguments.join(" ").as_bytes()], || {
                let built = self.compiler.run(
                    &[("kernel.c", source.as_bytes())],
                    &arguments,
                    "kernel.so",
                    BUILD_PATIENCE,
                )?;
                // SAFETY: as below. Only what loads is worth keeping.
                unsafe { load(&built) }.map(|_| built)
            })?;
        // SAFETY: the library is built from generated C, which has no initialisers, and whose `kernel` has the
        // type of `Entry`. The pointer is kept beside the library that holds its code.
        unsafe {
            let library = load(&library)?;
            let entry =
                *library.get::<Entry>(b"kernel").map_err(|fault| Error::new(ErrorKind::Device, fault))?;
            Ok(Native { entry, _library: library })
        }
    }
}

impl Native {
    /// # Safety
    /// The arguments must be those that the kernel was generated for.
    pub unsafe fn run(
        &self,
        buffers: &[usize],
        sizes: &[i64],
        constants: &[f64],
        scratch: *mut u8,
        teams: Range<usize>,
    ) {
        // SAFETY: by this function's contract.
        unsafe {
            (self.entry)(
                buffers.as_ptr(),
                sizes.as_ptr(),
                constants.as_ptr(),
                scratch,
                teams.start as i64,
                teams.end as i64,
            )
        }
    }
}
