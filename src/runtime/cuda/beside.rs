//! A second stream, for transfers that go on while the first runs kernels.

use std::sync::Arc;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUevent_flags, CUevent_wait_flags};

use super::context::{Context, failed};
use super::staging::Staging;
use crate::Result;

pub(super) struct Beside {
    context: Arc<Context>,
    staging: Staging,
    fence: sys::CUevent,
}

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Beside {}

impl Beside {
    pub fn new(main: &Context) -> Result<Beside> {
        let context = main.sibling()?;
        let staging = Staging::new(&context).map_err(failed("set up pinned memory"))?;
        let fence = context.enter(|_| result::event::create(CUevent_flags::CU_EVENT_DISABLE_TIMING));
        Ok(Beside { fence: fence.map_err(failed("create an event"))?, context, staging })
    }

    /// Makes this stream wait for the work that `main` has now.
    pub fn follow(&self, main: &Context) -> Result<(), DriverError> {
        // SAFETY: the event and the streams are alive.
        unsafe {
            main.enter(|stream| result::event::record(self.fence, stream))?;
            let flags = CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
            self.context.enter(|stream| result::stream::wait_event(stream, self.fence, flags))
        }
    }

    /// Leaves nothing under way, even after an error, since the memory is freed by the other stream's rules.
    pub fn transfer(
        &mut self,
        copy: impl FnOnce(&mut Staging) -> Result<(), DriverError>,
    ) -> Result<(), DriverError> {
        let copied = copy(&mut self.staging);
        copied.and(self.context.synchronize().inspect_err(|_| _ = self.context.synchronize()))
    }
}

impl Drop for Beside {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not used again.
        self.context.release(|| unsafe { result::event::destroy(self.fence) });
    }
}
