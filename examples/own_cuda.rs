//! Shares GPU memory with the application's own cudarc code, with no copy and no wait on the host. It needs a GPU.
//!
//!     cargo run --release --example own_cuda

use std::error::Error;

use cudarc::driver::{CudaContext, DevicePtr, DevicePtrMut};
use fusemat::{Device, GpuArray, Vector};

/// The first three numbers of each record, scaled to length 1 on the GPU. The fourth is left as zero.
pub fn normalise(records: &[[f32; 4]]) -> Result<Vec<f32>, Box<dyn Error>> {
    let x = Vector::<f32>::placeholder(&[100_000, 3]);
    let normalise = Device::cuda(0)?.compile(&x, &(&x / x.norm()))?;

    // cudarc and fusemat both use the GPU's primary context, and each has a stream of its own.
    let (stream, zeros) = (CudaContext::new(0)?.new_stream()?, vec![0f32; 4 * records.len()]);
    let (input, mut output) = (stream.clone_htod(records.as_flattened())?, stream.clone_htod(&zeros)?);
    {
        // ANCHOR: share
        let ((from, _reading), (to, _writing)) = (input.device_ptr(&stream), output.device_ptr_mut(&stream));
        // SAFETY: both buffers hold such an array, are used on this stream alone, and outlive the call's kernel.
        let [from, mut to] = [from, to].map(|address| unsafe {
            GpuArray::<f32>::from_raw_parts(address, &[records.len(), 3], &[4, 1], stream.cu_stream().cast())
        });
        // The kernel waits for the uploads above, and the download below waits for the kernel.
        normalise.call(&from, &mut to)?;
        // ANCHOR_END: share
    }
    let results = stream.clone_dtoh(&output)?;
    stream.synchronize()?;
    Ok(results)
}

/// Checks the results on a GPU.
pub fn main() -> Result<(), Box<dyn Error>> {
    let records: Vec<[f32; 4]> = (1..=1000).map(|k| [3.0 * k as f32, 0.0, 4.0 * k as f32, -1.0]).collect();
    let results = normalise(&records)?;
    println!("{:?} became {:?}", records[0], &results[..4]);
    let mut pairs = results.iter().zip([0.6, 0.0, 0.8, 0.0].into_iter().cycle());
    if pairs.all(|(got, right)| (got - right).abs() < 1e-6) {
        Ok(())
    } else {
        Err("a result is wrong".into())
    }
}
