//! LIBXSMM 2 and MKL's compact routines, which are loaded from the library path when they are asked for.

use std::ffi::c_int;
use std::ptr::null;

use libloading::Library;

use crate::{Peer, batched, spread};

/// A function of a library that then stays loaded.
///
/// # Safety
/// `F` must be its type.
unsafe fn function<F: Copy>(library: &str, name: &str) -> Result<F, String> {
    let fault = |fault| format!("LD_LIBRARY_PATH must hold {library}: {fault}");
    // SAFETY: the library is trusted to be the one of that name, and the type is the caller's promise.
    unsafe {
        Ok(*Box::leak(Box::new(Library::new(library).map_err(fault)?)).get(name.as_bytes()).map_err(fault)?)
    }
}

/// `libxsmm_gemm_shape`: three sizes, three leading dimensions, and four types, of which 0 is `f64`.
#[repr(C)]
struct Shape([c_int; 6], [c_int; 4]);

/// `libxsmm_gemm_param`: four pointers for the operation, and six for each of A, B and C.
#[repr(C)]
struct Operands([*const f64; 4], [[*const f64; 6]; 3]);

pub fn libxsmm_gemm(n: usize) -> Result<Peer<f64>, String> {
    const BETA_IS_ZERO: u32 = 4;
    type Kernel = unsafe extern "C" fn(&Operands);
    type Dispatch = unsafe extern "C" fn(Shape, u32, u32) -> Option<Kernel>;
    // SAFETY: the types are those of `libxsmm.h`.
    let kernel = unsafe {
        function::<Dispatch>("libxsmm.so.2", "libxsmm_dispatch_gemm")?(
            Shape([n as c_int; 6], [0; 4]),
            BETA_IS_ZERO,
            0,
        )
    };
    let kernel = kernel.ok_or("LIBXSMM has no kernel for this processor")?;
    let product = move |(): &mut (), [a, b]: [&[f64]; 2], c: &mut [f64]| {
        let matrices = [b.as_ptr(), a.as_ptr(), c.as_mut_ptr().cast_const()];
        // SAFETY: each matrix has the n² entries that the kernel was made for.
        unsafe {
            kernel(&Operands(
                [null(); 4],
                matrices.map(|first| [first, null(), null(), null(), null(), null()]),
            ))
        }
    };
    Ok(batched("LIBXSMM", ([n * n; 2], n * n), || (), product))
}

const MKL: &str = "libmkl_rt.so";
const ROW_MAJOR: c_int = 101;
/// The packed matrices of one call take about this many entries, and so stay in the L2 cache.
const PACKED_ENTRIES: usize = 8192;

type Pack =
    unsafe extern "C" fn(c_int, c_int, c_int, *const *const f64, c_int, *mut f64, c_int, c_int, c_int);

/// A peer that packs a few systems of each of `K` inputs, calls `work(packed, format, systems)`, and unpacks the array
/// numbered `result`.
fn compact<const K: usize>(
    n: usize,
    result: usize,
    work: impl Fn([*mut f64; 3], c_int, c_int) + Sync + 'static,
) -> Result<Peer<f64>, String> {
    // SAFETY: the types are those of `mkl_compact.h`.
    let (pack, unpack, format) = unsafe {
        let format = function::<unsafe extern "C" fn() -> c_int>(MKL, "mkl_get_format_compact")?();
        (
            function::<Pack>(MKL, "mkl_dgepack_compact")?,
            function::<Pack>(MKL, "mkl_dgeunpack_compact")?,
            format,
        )
    };
    let (order, run) = (n as c_int, (PACKED_ENTRIES / (n * n)).max(1).next_multiple_of(8));
    let all = move |inputs: &[&[f64]], outputs: &mut [f64]| {
        spread(outputs, n * n, &|first, outputs| {
            let mut arrays = [(); 3].map(|()| vec![0.0f64; run * n * n + 8]);
            let packed = arrays
                .each_mut()
                .map(|array| array.as_mut_ptr().wrapping_add(array.as_ptr().align_offset(64)));
            let mut pointers = Vec::with_capacity(run);
            for (first, outputs) in (first..).step_by(run).zip(outputs.chunks_mut(run * n * n)) {
                let count = outputs.len() / (n * n);
                let mut convert = |function: Pack, start: *const f64, packed: *mut f64| {
                    pointers.splice(.., (0..count).map(|s| start.wrapping_add(s * n * n)));
                    // SAFETY: there are `count` matrices at `start`, and room for `run` in each packed array.
                    unsafe {
                        function(
                            ROW_MAJOR,
                            order,
                            order,
                            pointers.as_ptr(),
                            order,
                            packed,
                            order,
                            format,
                            count as c_int,
                        )
                    }
                };
                (0..K).for_each(|k| convert(pack, inputs[k][first * n * n..].as_ptr(), packed[k]));
                work(packed, format, count as c_int);
                convert(unpack, outputs.as_mut_ptr(), packed[result]);
            }
        })
    };
    Ok(Peer { name: "MKL compact", run: Box::new(all) })
}

pub fn mkl_gemm(n: usize) -> Result<Peer<f64>, String> {
    const PLAIN: c_int = 111;
    type I = c_int;
    type Gemm = unsafe extern "C" fn(I, I, I, I, I, I, f64, *mut f64, I, *mut f64, I, f64, *mut f64, I, I, I);
    // SAFETY: the type is that of `mkl_compact.h`, and `compact` has packed `count` matrices of order n.
    let (gemm, k) = (unsafe { function::<Gemm>(MKL, "mkl_dgemm_compact")? }, n as c_int);
    compact::<2>(n, 2, move |[a, b, c], format, count| unsafe {
        gemm(ROW_MAJOR, PLAIN, PLAIN, k, k, k, 1.0, a, k, b, k, 0.0, c, k, format, count)
    })
}

/// It leaves the upper triangle as it was, where the other peers write zeros.
pub fn mkl_cholesky(n: usize) -> Result<Peer<f64>, String> {
    const LOWER: c_int = 122;
    type Potrf = unsafe extern "C" fn(c_int, c_int, c_int, *mut f64, c_int, &mut c_int, c_int, c_int);
    // SAFETY: as for the product.
    let (potrf, order) = (unsafe { function::<Potrf>(MKL, "mkl_dpotrf_compact")? }, n as c_int);
    compact::<1>(n, 0, move |[a, ..], format, count| unsafe {
        potrf(ROW_MAJOR, LOWER, order, a, order, &mut 0, format, count)
    })
}
