//! Schedules that are chosen and not found, and tuning on a short budget.

use std::time::Duration;

use fusemat_codegen::schedule::{Fields, Knob};

use crate::{Device, Outputs, Result, Tuning};

/// [`Device::tune`], with another budget.
pub fn tune_within(device: &Device, outputs: impl Outputs, budget: Duration) -> Result<Tuning> {
    device.tune_within(outputs, budget)
}

/// Has the device and its clones plan with these fields for all the outputs' kernels, and defaults for all else.
pub fn impose(device: &Device, outputs: impl Outputs, fields: &Fields) -> Result<()> {
    let plan = device.plan(outputs)?;
    let keys = plan.generated().map(|(_, kernel)| kernel.key.clone());
    device.change_schedules(|schedules| *schedules = keys.map(|key| (key, fields.clone())).collect());
    Ok(())
}

/// A schedule for the outputs' first kernel, at the end of a random walk from its default. `pick(n)` is below `n`.
pub fn wander(
    device: &Device,
    outputs: impl Outputs,
    mut pick: impl FnMut(usize) -> usize,
) -> Result<Fields> {
    let plan = device.plan(outputs)?;
    let (_, kernel) = plan.generated().next().expect("a generated kernel");
    let space = &kernel.code.space;
    let schedule = Knob::ALL.iter().fold(space.default, |base, knob| {
        let candidates = space.candidates(&base, *knob);
        candidates.get(pick(candidates.len() + 1)).copied().unwrap_or(base)
    });
    Ok(schedule.fields())
}
