//! GPU memory that the caller's own cudarc code uses too.

use cudarc::driver::{CudaContext, DevicePtr, result};
use fusemat::{Device, GpuArray, Scalar};

use crate::stand_in::WORKING;
use crate::{copy_of, numbers, on, own_cuda};

// Queued work runs as late as it may, so without either wait between the streams the copy would bring back zeros.
on!(WORKING, fn a_call_is_ordered_with_the_callers_stream(stand_in) {
    let records: Vec<[f32; 4]> = (0..100).map(|k| [k as f32, 1.0, 2.0, 3.0]).collect();
    assert_eq!(own_cuda::normalise(&records).unwrap(), records.as_flattened());
    stand_in.assert_nothing_is_held("after the example");
});

on!(WORKING, fn a_call_on_the_callers_memory_neither_copies_nor_waits(stand_in) {
    let (device, x) = (Device::cuda(0).unwrap(), Scalar::<f64>::placeholder(&[100]));
    let (negate, stream) = (device.compile(&x, &-&x).unwrap(), CudaContext::new(0).unwrap().new_stream().unwrap());
    let zeros = [0f64; 50];
    let buffers = [(); 2].map(|()| stream.clone_htod(&zeros).unwrap());
    let addresses = buffers.each_ref().map(|buffer| buffer.device_ptr(&stream).0);
    let order = ["cuEventCreate", "cuEventRecord", "cuStreamWaitEvent", "cuEventDestroy_v2"];
    for (handle, order) in [(stream.cu_stream().cast(), &order[..]), (std::ptr::null_mut(), &[])] {
        // SAFETY: the buffers are that long, and outlive the work.
        let [from, mut to] = addresses.map(|at| unsafe { GpuArray::<f64>::from_raw_parts(at, &[50], &[1], handle) });
        stand_in.take_calls();
        negate.call(&from, &mut to).unwrap();
        assert_eq!(stand_in.take_work(), [order, &["cuLaunchKernel"], order].concat());
        assert_eq!(stand_in.last_arguments()[..2], addresses.map(u64::cast_signed));
    }
    device.synchronize().unwrap();
});

on!(WORKING, fn a_computed_tensor_lends_its_address(_) {
    let (device, data) = (Device::cuda(0).unwrap(), numbers(0, 800));
    let lent = device.lend(&device.compute(&copy_of(&data)).unwrap()).unwrap();
    drop(device);
    let (_context, mut back) = (CudaContext::new(0).unwrap(), vec![0f64; 100]);
    // SAFETY: the array holds that many numbers, and the copy has finished before they are read.
    unsafe {
        result::memcpy_dtoh_async(&mut back, lent.address(), lent.stream().cast()).unwrap();
        result::stream::synchronize(lent.stream().cast()).unwrap();
    }
    assert_eq!(back, data.to_vec());
});
