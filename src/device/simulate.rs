//! The simulator as a device, and its profile.

use std::fmt;
use std::sync::Arc;

use super::{Device, Outputs};
use crate::Result;
use crate::plan::Options;
use crate::runtime::gpu::Gpu;
use crate::runtime::simulator::{KernelCounts, Simulator};

/// What each kernel of a program asks of a GPU's memory, as counted by the simulator. It prints as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) kernels: Vec<KernelCounts>,
}

impl Device {
    /// A GPU in software: it runs the CUDA for sm_90 on the CPU, slowly, and checks every access that it makes.
    ///
    /// It can [`plan`](Self::plan) anywhere. Running needs Linux and g++ 12 or later, which `CXX` may name.
    pub fn simulator() -> Device {
        Device::new(Arc::new(Gpu::new(Arc::new(Simulator::new(false)))))
    }

    /// Runs the outputs on a [`simulator`](Self::simulator) with this device's settings, and counts each kernel's
    /// memory traffic, bank conflicts and barriers. Nothing is timed, and systems may fail.
    ///
    /// ```no_run
    /// use fusemat::{Device, Matrix, ndarray::Array};
    ///
    /// let a = Matrix::new(Array::<f64, _>::ones((256, 4, 4)));
    /// println!("{}", Device::simulator().profile(&a.dot(&a))?);
    /// # Ok::<(), fusemat::Error>(())
    /// ```
    pub fn profile(&self, outputs: impl Outputs) -> Result<Profile> {
        let (device, simulator) = self.counting();
        device.eval_partial(outputs)?;
        Ok(Profile { kernels: simulator.take_profile() })
    }

    /// A simulator that counts, with this device's settings.
    pub(super) fn counting(&self) -> (Device, Arc<Simulator>) {
        let simulator = Arc::new(Simulator::new(true));
        let mut device = Device::new(Arc::new(Gpu::new(simulator.clone())));
        device.options = Options { target: device.options.target, ..self.options };
        (device, simulator)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Simulated counts for sm_90, not measured on a GPU. A sector is 32 bytes.")?;
        for (position, KernelCounts { name, counts, .. }) in self.kernels.iter().enumerate() {
            let plural = if counts.launches == 1 { "" } else { "es" };
            write!(f, "\n\nkernel {}, `{name}`: {} launch{plural}", position + 1, counts.launches)?;
            for (label, traffic) in [("global reads ", counts.reads), ("global writes", counts.writes)] {
                write!(
                    f,
                    "\n  {label}  {} requests, {} sectors, {} distinct in their blocks",
                    traffic.requests, traffic.sectors, traffic.block_sectors
                )?;
            }
            write!(f, "\n  useful bytes   {:.1}% of the requests' sectors", 100.0 * counts.useful_share())?;
            write!(
                f,
                "\n  shared memory  {} requests, {} wavefronts, {} with no bank conflict",
                counts.shared_requests, counts.wavefronts, counts.ideal_wavefronts
            )?;
            write!(
                f,
                "\n  waiting        {} block barriers, {} warp barriers, {} shuffles and votes",
                counts.barriers, counts.warp_syncs, counts.shuffles
            )?;
        }
        Ok(())
    }
}
