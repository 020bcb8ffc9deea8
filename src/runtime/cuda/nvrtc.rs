//! NVRTC, which turns CUDA source into machine code. It needs no GPU.
//!
//! Kernels are built to CUBIN and not to PTX, which a driver older than NVRTC would refuse. We load the library
//! ourselves, since cudarc keeps to the first that it finds, whether or not that suits the driver and the GPU.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::{iter, ptr};

use libloading::{Library, library_filename};

use super::{fault, search};
use crate::Result;
use crate::runtime::disk;

/// The oldest major release of CUDA that is looked for.
const OLDEST_CUDA: i32 = 12;
/// The oldest architectures that CUDA 12 and CUDA 13 build for.
const OLDEST_ARCHS: (u32, u32) = (50, 75);
/// Tegra's architectures, whose machine code runs on no other, and which run no other's.
const TEGRA: [u32; 6] = [53, 62, 72, 87, 101, 110];
const PROOF: &str = "extern \"C\" __global__ void proof(double* x) { *x = sqrt(*x); }";

type Handle = *mut c_void;
type Measure = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Handle, *mut c_char) -> c_int;
type Texts = *const *const c_char;

/// All that we call. Each gives 0 for success.
struct Functions {
    version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int,
    count_archs: unsafe extern "C" fn(*mut c_int) -> c_int,
    list_archs: unsafe extern "C" fn(*mut c_int) -> c_int,
    create: unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, Texts) -> c_int,
    log: (Measure, Fetch),
    cubin: (Measure, Fetch),
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
}

/// A loaded NVRTC.
pub struct Nvrtc {
    functions: Functions,
    /// Major and minor.
    version: (i32, i32),
    archs: Vec<u32>,
}

impl Nvrtc {
    /// The first NVRTC that builds a kernel for a GPU of `arch`, under a driver for CUDA `newest_cuda`. It comes
    /// with the architecture to build for, which may be older than the GPU's.
    pub fn find(newest_cuda: i32, arch: u32) -> Result<(Nvrtc, u32)> {
        let mut refusals = String::new();
        for path in candidates(newest_cuda) {
            // SAFETY: a library of this name is trusted to be NVIDIA's.
            let nvrtc = match unsafe { load(&path) } {
                // Only the loader knows whether a bare name is a file.
                Err(_) if !path.is_absolute() => continue,
                // SAFETY: as above.
                library => library.map_err(fault).and_then(|library| unsafe { Nvrtc::open(library, &path) }),
            };
            match nvrtc.and_then(|nvrtc| nvrtc.prove(newest_cuda, arch).map(|arch| (nvrtc, arch))) {
                Ok(found) => {
                    log::info!("CUDA kernels are built by {}", path.display());
                    return Ok(found);
                }
                Err(reason) => refusals += &format!("\n  {}: {reason}", path.display()),
            }
        }
        let outcome = if refusals.is_empty() { "was not found" } else { "was found, but cannot be used" };
        let advice = advice(newest_cuda, arch);
        Err(fault(format!("NVRTC (libnvrtc), which builds CUDA kernels, {outcome}: {advice}{refusals}")))
    }

    /// # Safety
    /// `library` must be an NVRTC.
    unsafe fn open(library: &'static Library, path: &Path) -> Result<Nvrtc> {
        // SAFETY: the types are those of `nvrtc.h`, and each pointer is to as many integers as the call writes.
        unsafe {
            let functions = Functions {
                version: function(library, "nvrtcVersion")?,
                count_archs: function(library, "nvrtcGetNumSupportedArchs")?,
                list_archs: function(library, "nvrtcGetSupportedArchs")?,
                create: function(library, "nvrtcCreateProgram")?,
                compile: function(library, "nvrtcCompileProgram")?,
                log: (function(library, "nvrtcGetProgramLogSize")?, function(library, "nvrtcGetProgramLog")?),
                cubin: (function(library, "nvrtcGetCUBINSize")?, function(library, "nvrtcGetCUBIN")?),
                destroy: function(library, "nvrtcDestroyProgram")?,
            };
            let (mut version, mut count) = ((0, 0), 0);
            check((functions.version)(&mut version.0, &mut version.1))?;
            check((functions.count_archs)(&mut count))?;
            let mut archs = vec![0u32; count as usize];
            check((functions.list_archs)(archs.as_mut_ptr().cast()))?;
            // NVRTC asks the loader for this by name, and the loader does not look beside NVRTC. If it is
            // nowhere, the first build says so.
            _ = load(&path.with_file_name(builtins_name(version)));
            Ok(Nvrtc { functions, version, archs })
        }
    }

    /// The architecture to build for, once a kernel has been built for it with no help from our cache.
    fn prove(&self, newest_cuda: i32, arch: u32) -> Result<u32> {
        let ((major, minor), archs) = (self.version, &self.archs);
        if major > newest_cuda {
            return Err(fault(format!(
                "the driver runs code from CUDA {newest_cuda} at most, and NVRTC is from CUDA {major}"
            )));
        }
        let arch = arch_for(archs, arch).ok_or_else(|| {
            fault(format!("NVRTC {major}.{minor} cannot build for sm_{arch}, only for {archs:?}"))
        })?;
        self.compile(PROOF, &options(arch, &[]))?.output(self.functions.cubin).map(|_| arch)
    }

    /// The machine code of a kernel.
    pub fn cubin(&self, source: &str, arch: u32) -> Result<Vec<u8>> {
        let options = options(arch, &[]);
        let identity = format!("nvrtc {:?} {options:?}", self.version);
        disk::cached(&[source.as_bytes(), identity.as_bytes()], || {
            self.compile(source, &options)?.output(self.functions.cubin)
        })
    }

    /// The same, after what the compiler says of it, with the assembler's account of its registers and spills.
    #[cfg(feature = "__internals")]
    pub fn verbosely(&self, source: &str, arch: u32) -> Result<(String, Vec<u8>)> {
        // On a hit in NVRTC's own cache the assembler does not run, and so says nothing.
        let program = self.compile(source, &options(arch, &["--ptxas-options=-v", "--no-cache"]))?;
        Ok((text(&program.output(self.functions.log)?), program.output(self.functions.cubin)?))
    }

    fn compile(&self, source: &str, options: &[String]) -> Result<Program<'_>> {
        let c_string = |text: &str| CString::new(text).map_err(fault);
        let source = c_string(source)?;
        let options = options.iter().map(|option| c_string(option)).collect::<Result<Vec<_>>>()?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (functions, mut handle, name, none) =
            (&self.functions, ptr::null_mut(), c"kernel.cu", ptr::null());
        // SAFETY: the strings are alive, and there are no headers.
        check(unsafe { (functions.create)(&mut handle, source.as_ptr(), name.as_ptr(), 0, none, none) })?;
        let program = Program { functions, handle };
        // SAFETY: the program and the options are alive.
        match unsafe { (functions.compile)(handle, pointers.len() as c_int, pointers.as_ptr()) } {
            0 => Ok(program),
            code => {
                let log: String = text(&program.output(functions.log)?).chars().take(2000).collect();
                Err(fault(format!("NVRTC could not build a kernel (nvrtcResult {code}): {}", log.trim())))
            }
        }
    }
}

/// The compiler takes no liberty with arithmetic: the source has every fused multiply-add spelled out.
fn options(arch: u32, extra: &[&str]) -> Vec<String> {
    let arch = format!("--gpu-architecture=sm_{arch}");
    [arch.as_str(), "--std=c++17", "--fmad=false"]
        .iter()
        .chain(extra)
        .map(|option| option.to_string())
        .collect()
}

/// The newest known architecture whose code a GPU of `arch` runs: that of its own or an earlier minor version.
fn arch_for(known: &[u32], arch: u32) -> Option<u32> {
    let is_earlier = |known: u32| known / 10 == arch / 10 && known < arch;
    let runs = |known: &u32| {
        *known == arch || is_earlier(*known) && !TEGRA.contains(known) && !TEGRA.contains(&arch)
    };
    known.iter().copied().filter(runs).max()
}

/// Names for the loader to find, and then files, with the newest release first. Only toolkits have the name
/// without a version, so it comes after the others, lest a toolkit hide a wheel on the library path.
fn candidates(newest_cuda: i32) -> impl Iterator<Item = PathBuf> {
    let names = move || {
        (OLDEST_CUDA..=newest_cuda).rev().map(|major| match cfg!(windows) {
            true => PathBuf::from(format!("nvrtc64_{major}0_0.dll")),
            false => PathBuf::from(format!("libnvrtc.so.{major}")),
        })
    };
    let files = search::library_folders().flat_map(move |folder| names().map(move |name| folder.join(name)));
    names().chain(iter::once(library_filename("nvrtc").into())).chain(files.filter(|file| file.exists()))
}

fn builtins_name((major, minor): (i32, i32)) -> String {
    match cfg!(windows) {
        true => format!("nvrtc-builtins64_{major}{minor}.dll"),
        false => format!("libnvrtc-builtins.so.{major}.{minor}"),
    }
}

/// How to get an NVRTC for this driver and GPU.
fn advice(newest_cuda: i32, arch: u32) -> String {
    if arch < OLDEST_ARCHS.0 {
        return format!("no release since CUDA {OLDEST_CUDA} builds for this GPU, which is sm_{arch}");
    }
    let release = if arch < OLDEST_ARCHS.1 { newest_cuda.min(OLDEST_CUDA) } else { newest_cuda };
    let wheel = match release {
        ..OLDEST_CUDA => return format!("update the driver to one for CUDA {OLDEST_CUDA} or later"),
        OLDEST_CUDA => format!("nvidia-cuda-nvrtc-cu{release}"),
        _ => format!("\"nvidia-cuda-nvrtc=={release}.*\""),
    };
    format!(
        "run `python3 -m pip install --upgrade {wheel}`, or install the latest CUDA {release} toolkit and set \
         CUDA_HOME to its folder"
    )
}

/// A library that is never unloaded.
///
/// # Safety
/// Its initialisers must be sound.
unsafe fn load(path: &Path) -> Result<&'static Library, libloading::Error> {
    // SAFETY: by this function's contract.
    Ok(Box::leak(Box::new(unsafe { Library::new(path) }?)))
}

/// # Safety
/// `F` must be the function's type.
unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> Result<F> {
    // SAFETY: by this function's contract. The library outlives the pointer.
    let symbol = unsafe { library.get::<F>(name.as_bytes()) };
    symbol.map(|symbol| *symbol).map_err(|_| fault(format!("it is too old, as it has no {name}")))
}

fn check(code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(fault(format!("NVRTC failed (nvrtcResult {code})"))) }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

struct Program<'a> {
    functions: &'a Functions,
    handle: Handle,
}

impl Program<'_> {
    /// One of its outputs, given the calls that measure and copy it.
    fn output(&self, (measure, fetch): (Measure, Fetch)) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the program is alive, and the buffer has the length that NVRTC asks for.
        unsafe {
            check(measure(self.handle, &mut len))?;
            let mut bytes = vec![0u8; len];
            check(fetch(self.handle, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again.
        unsafe { (self.functions.destroy)(&mut self.handle) };
    }
}

#[cfg(test)]
mod tests {
    use super::arch_for;

    #[test]
    fn tegra_and_other_gpus_share_no_code() {
        let known = [70, 72, 80, 86, 87, 100, 101, 120];
        let chosen = [75, 86, 87, 89, 90, 101, 103, 121].map(|arch| arch_for(&known, arch).unwrap_or(0));
        assert_eq!(chosen, [70, 86, 87, 86, 0, 101, 100, 120]);
        assert_eq!(arch_for(&[80, 86], 87), None);
    }
}
