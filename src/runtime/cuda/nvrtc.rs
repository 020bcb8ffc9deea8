//! NVRTC, which turns CUDA source into machine code. It needs no GPU.
//!
//! Kernels are built to CUBIN and not to PTX, which a driver older than NVRTC would refuse.

use std::ffi::{CString, c_char};
use std::sync::OnceLock;

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use super::fault;
use crate::runtime::disk;
use crate::{Error, Result};

const ADVICE: &str = "install the CUDA toolkit, or run `pip install --target DIR nvidia-cuda-nvrtc` and add \
    DIR/nvidia/cu13/lib to LD_LIBRARY_PATH";

/// All that we call. cudarc panics on a symbol that is missing, so each is looked for first.
const SYMBOLS: [&str; 10] = [
    "nvrtcVersion",
    "nvrtcGetNumSupportedArchs",
    "nvrtcGetSupportedArchs",
    "nvrtcCreateProgram",
    "nvrtcCompileProgram",
    "nvrtcGetProgramLogSize",
    "nvrtcGetProgramLog",
    "nvrtcGetCUBINSize",
    "nvrtcGetCUBIN",
    "nvrtcDestroyProgram",
];

/// Proof that the library is loaded.
pub struct Nvrtc {
    /// Major and minor.
    pub version: (i32, i32),
    archs: Vec<i32>,
}

impl Nvrtc {
    pub fn get() -> Result<&'static Nvrtc> {
        static NVRTC: OnceLock<Result<Nvrtc>> = OnceLock::new();
        NVRTC.get_or_init(Nvrtc::open).as_ref().map_err(Error::clone)
    }

    fn open() -> Result<Nvrtc> {
        // SAFETY: a library of this name is trusted to be NVIDIA's, and is asked for only once it is known to load.
        let library = unsafe { sys::is_culib_present().then(|| sys::culib()) };
        let library = library.ok_or_else(|| {
            fault(format!("NVRTC (libnvrtc), which builds CUDA kernels, was not found: {ADVICE}"))
        })?;
        // SAFETY: the symbol is not used.
        let is_missing = |name: &&str| unsafe { library.get::<*const ()>(name.as_bytes()) }.is_err();
        if let Some(name) = SYMBOLS.into_iter().find(is_missing) {
            return Err(fault(format!("this NVRTC is too old, as it has no {name}: {ADVICE}")));
        }
        let (mut version, mut count) = ((0, 0), 0);
        // SAFETY: each pointer is to as many integers as the call writes.
        unsafe {
            sys::nvrtcVersion(&mut version.0, &mut version.1).result().map_err(failed)?;
            sys::nvrtcGetNumSupportedArchs(&mut count).result().map_err(failed)?;
            let mut archs = vec![0; count as usize];
            sys::nvrtcGetSupportedArchs(archs.as_mut_ptr()).result().map_err(failed)?;
            Ok(Nvrtc { version, archs })
        }
    }

    /// The newest architecture that it can build for and a GPU of `arch` can run: code for one minor version
    /// runs on the later ones of the same major version.
    pub fn arch_for(&self, arch: u32) -> Result<u32> {
        let known = self.archs.iter().map(|known| *known as u32);
        known.filter(|known| known / 10 == arch / 10 && *known <= arch).max().ok_or_else(|| {
            let ((major, minor), archs) = (self.version, &self.archs);
            fault(format!(
                "NVRTC {major}.{minor} cannot build for sm_{arch}, only for {archs:?}: install the NVRTC of a CUDA \
                 release that supports this GPU"
            ))
        })
    }

    /// The machine code of a kernel.
    pub fn cubin(&self, source: &str, arch: u32) -> Result<Vec<u8>> {
        self.build(source, arch, &[], |program| program.output(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN))
    }

    /// What the compiler says of a kernel, with the assembler's account of its registers and spills.
    #[cfg(feature = "__internals")]
    pub fn verbose_log(&self, source: &str, arch: u32) -> Result<String> {
        // On a hit in NVRTC's own cache the assembler does not run, and so says nothing.
        let options = ["--ptxas-options=-v", "--no-cache"];
        let log = self.build(source, arch, &options, |program| program.log().map(String::into_bytes))?;
        Ok(String::from_utf8_lossy(&log).into())
    }

    /// The compiler takes no liberty with arithmetic: the source has every fused multiply-add spelled out.
    fn build(
        &self,
        source: &str,
        arch: u32,
        extra: &[&str],
        keep: impl FnOnce(&Program) -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let arch = format!("--gpu-architecture=sm_{arch}");
        let options = [&[arch.as_str(), "--std=c++17", "--fmad=false"], extra].concat();
        let identity = format!("nvrtc {:?} {options:?}", self.version);
        disk::cached(&[source.as_bytes(), identity.as_bytes()], || {
            let source = CString::new(source).map_err(fault)?;
            let program = Program(result::create_program(&source, Some(c"kernel.cu")).map_err(failed)?);
            // SAFETY: the program is alive.
            match unsafe { result::compile_program(program.0, &options) } {
                Ok(()) => keep(&program),
                Err(NvrtcError(code)) => {
                    let log: String = program.log()?.chars().take(2000).collect();
                    Err(fault(format!("NVRTC could not build a kernel: {code:?}\n{log}")))
                }
            }
        })
    }
}

fn failed(NvrtcError(code): NvrtcError) -> Error {
    fault(format!("NVRTC failed: {code:?}"))
}

struct Program(sys::nvrtcProgram);

impl Program {
    /// One of its outputs, given the calls that measure and copy it.
    fn output(
        &self,
        measure: unsafe fn(sys::nvrtcProgram, *mut usize) -> sys::nvrtcResult,
        copy: unsafe fn(sys::nvrtcProgram, *mut c_char) -> sys::nvrtcResult,
    ) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program is alive, and the buffer has the length that NVRTC asks for.
        unsafe {
            measure(self.0, &mut len).result().map_err(failed)?;
            let mut bytes = vec![0u8; len];
            copy(self.0, bytes.as_mut_ptr().cast()).result().map_err(failed)?;
            Ok(bytes)
        }
    }

    fn log(&self) -> Result<String> {
        let log = self.output(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
        Ok(String::from_utf8_lossy(&log).trim_end_matches('\0').into())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again. cudarc's own wrapper is not called, since it has
        // NVRTC write through a shared reference.
        unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}
