//! glibc's vector math library. It has five of our functions from release 2.22 on, and all of them from 2.35.

/// A compiler flag for each function that this process can give to its kernels.
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
pub(super) fn definitions() -> Vec<String> {
    use fusemat_codegen::ir::Ty;
    use fusemat_codegen::{VECTOR_FUNCTIONS, vector_symbol};
    use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

    // Global and never closed, so that kernels find it even if their compiler linked against an older glibc.
    // SAFETY: a library of this name is trusted to be glibc's.
    let Ok(library) = (unsafe { Library::open(Some("libmvec.so.1"), RTLD_NOW | RTLD_GLOBAL) }) else {
        return Vec::new();
    };
    let (library, bytes) = (std::mem::ManuallyDrop::new(library), super::model::processor().vector_bytes);
    // SAFETY: the symbol is not used.
    let has = |symbol: String| unsafe { library.get::<*const ()>(symbol.as_bytes()) }.is_ok();
    let has_both =
        |function: &_| [Ty::F32, Ty::F64].into_iter().all(|ty| has(vector_symbol(*function, ty, bytes)));
    VECTOR_FUNCTIONS.into_iter().filter(has_both).map(|(name, _)| format!("-DVECTOR_{name}")).collect()
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
pub(super) fn definitions() -> Vec<String> {
    Vec::new()
}
