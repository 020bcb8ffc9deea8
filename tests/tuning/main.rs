//! The tuner, the schedules that it may choose, and their store. `tests/driver` tunes on a stand-in for a GPU.

#[path = "../common/mod.rs"]
mod common;

mod candidates;
#[cfg(target_os = "linux")]
mod store;

use fusemat::ndarray::Array;
use fusemat::{Device, ErrorKind, Vector, internals};

#[test]
fn what_cannot_be_timed_is_refused() {
    let refusal = |device: Device, x: &Vector<f64>| device.tune(x).unwrap_err();
    let x = Vector::new(Array::ones((640, 4)));
    assert_eq!(refusal(Device::cpu(), &(&x + Vector::ones(5))).kind(), ErrorKind::Shape);
    assert!(refusal(Device::cpu(), &-Vector::placeholder(&[64, 4])).to_string().contains("placeholder"));
    assert_eq!(
        refusal(Device::cpu().with_memory_limit(1000).with_fusion(false), &(x.sin() / x.sum_batch())).kind(),
        ErrorKind::Limit
    );
    assert!(refusal(internals::interpreter(), &-x).to_string().contains("interpreted"));
}
