//! The devices and settings that every program is run under.

use std::sync::LazyLock;

use fusemat::{Device, internals};

/// Every device there is, or those that `FUSEMAT_TEST_DEVICES` lists, such as `cpu,simulator`. Tests share them.
///
/// A GPU that is there and does not open is a failure.
pub fn devices() -> &'static [(&'static str, Device)] {
    static DEVICES: LazyLock<Vec<(&str, Device)>> = LazyLock::new(own_devices);
    &DEVICES
}

/// The same, newly opened, for a test that reads their `stats`.
pub fn own_devices() -> Vec<(&'static str, Device)> {
    let mut devices = vec![("cpu", Device::cpu()), ("interpreter", internals::interpreter())];
    devices.extend(cfg!(target_os = "linux").then(|| ("simulator", Device::simulator())));
    let list = std::env::var("FUSEMAT_TEST_DEVICES").ok();
    if list.as_ref().map_or_else(internals::cuda::has_gpu, |list| list.split(',').any(|name| name == "cuda"))
    {
        let advice = "FUSEMAT_TEST_DEVICES can leave it out";
        devices.push((
            "cuda",
            Device::cuda(0).unwrap_or_else(|fault| panic!("no GPU opens ({advice}): {fault}")),
        ));
    }
    if let Some(list) = list {
        devices.retain(|(name, _)| list.split(',').any(|listed| listed == *name));
        assert_eq!(devices.len(), list.split(',').count(), "not all of `{list}` can be opened");
    }
    devices
}

/// The device with rewriting and fusion on and off.
pub fn settings(name: &str, device: &Device) -> [(String, Device); 4] {
    [(true, true), (false, true), (true, false), (false, false)].map(|(rewriting, fusion)| {
        (
            format!("{name} with rewriting {rewriting} and fusion {fusion}"),
            device.with_rewriting(rewriting).with_fusion(fusion),
        )
    })
}
