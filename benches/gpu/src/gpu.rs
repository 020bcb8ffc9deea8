//! The GPU as the peers use it: plain memory, events and the energy counter.
//!
//! All of this is on the default stream, which the peers use and fusemat's own stream is ordered with.

use std::ffi::CStr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{error, fmt};

use anyhow::Result;
use cudarc::driver::{CudaContext, result, sys};

use crate::contender::Contender;
use crate::nvml::Board;
use crate::record::MISSING;

/// NVML's counter moves in steps of up to 100 ms, so energy is measured between two steps at least this far apart.
const ENERGY_WINDOW: Duration = Duration::from_millis(250);
/// A counter that has not moved in this long is taken to be absent.
const ENERGY_PATIENCE: Duration = Duration::from_secs(3);
/// Runs are queued for about this long between readings of the counter.
const BURST_SECONDS: f64 = 0.005;

/// Something that a peer needs and this machine lacks.
#[derive(Debug)]
pub struct Missing(pub &'static str);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MISSING}needs {}", self.0)
    }
}

impl error::Error for Missing {}

pub struct Gpu {
    _context: Arc<CudaContext>,
    pub board: Option<Board>,
}

pub struct Memory {
    pub address: u64,
    bytes: usize,
}

impl Gpu {
    /// Makes the first GPU's primary context current on this thread.
    pub fn open() -> Result<Gpu> {
        let context = CudaContext::new(0)?;
        let mut id = [0u8; 32];
        // SAFETY: the buffer has the length that is passed.
        unsafe { sys::cuDeviceGetPCIBusId(id.as_mut_ptr().cast(), id.len() as i32, context.cu_device()) }
            .result()?;
        Ok(Gpu { _context: context, board: Board::open(CStr::from_bytes_until_nul(&id)?) })
    }

    /// Memory whose every `f64` is a NaN, so that an output that is not written fails its check.
    pub fn allocate(&self, bytes: usize) -> Result<Memory> {
        // SAFETY: what is allocated is then written, over its own length.
        unsafe {
            let memory = Memory { address: result::malloc_sync(bytes.max(1))?, bytes };
            result::memset_d8_sync(memory.address, 0xff, bytes)?;
            Ok(memory)
        }
    }

    pub fn upload<T: Copy>(&self, data: &[T]) -> Result<Memory> {
        let memory = self.allocate(size_of_val(data))?;
        // SAFETY: the memory has the data's length.
        unsafe { result::memcpy_htod_sync(memory.address, data) }?;
        Ok(memory)
    }

    /// The seconds of each of several runs. All are queued before any is waited for, so the host keeps ahead.
    pub fn time(&self, contender: &Contender, runs: usize) -> Result<Vec<f64>> {
        let run = |_| {
            contender.reset()?;
            let start = Event::now()?;
            (contender.run)()?;
            Ok((start, Event::now()?))
        };
        let spans: Vec<_> = (0..runs).map(run).collect::<Result<_>>()?;
        result::ctx::synchronize()?;
        spans.iter().map(|(start, end)| end.seconds_since(start)).collect()
    }

    /// The whole board's energy for one run of about `seconds`, if it has a counter.
    pub fn joules(&self, contender: &Contender, seconds: f64) -> Result<Option<f64>> {
        let burst = (BURST_SECONDS / seconds) as usize + 1;
        let both = self.joules_of(burst, || contender.reset().and_then(|()| (contender.run)()))?;
        let reset = contender.reset.as_ref().map_or(Ok(Some(0.0)), |reset| self.joules_of(burst, reset))?;
        Ok(both.zip(reset).map(|(both, reset)| both - reset))
    }

    fn joules_of(&self, burst: usize, work: impl Fn() -> Result<()>) -> Result<Option<f64>> {
        let millijoules = || self.board.as_ref()?.millijoules();
        let Some(mut last) = millijoules() else { return Ok(None) };
        let (mut first_step, mut moved, mut runs) = (None, Instant::now(), 0);
        while moved.elapsed() < ENERGY_PATIENCE {
            (0..burst).try_for_each(|_| work())?;
            result::ctx::synchronize()?;
            runs += burst;
            let Some(reading) = millijoules().filter(|reading| *reading > last) else { continue };
            (last, moved) = (reading, Instant::now());
            let (start, before, runs_before) = *first_step.get_or_insert((moved, reading, runs));
            if moved - start >= ENERGY_WINDOW {
                return Ok(Some((reading - before) as f64 / 1e3 / (runs - runs_before) as f64));
            }
        }
        Ok(None)
    }
}

impl Memory {
    pub fn copy_from(&self, other: &Memory) -> Result<()> {
        assert_eq!(self.bytes, other.bytes);
        // SAFETY: both are allocated, and of this length.
        Ok(unsafe {
            result::memcpy_dtod_async(self.address, other.address, self.bytes, result::stream::null())
        }?)
    }

    /// Waits for the GPU, and gives `len` numbers from number `first` on.
    pub fn download<T: Copy + Default>(&self, first: usize, len: usize) -> Result<Vec<T>> {
        assert!((first + len) * size_of::<T>() <= self.bytes);
        let mut data = vec![T::default(); len];
        // SAFETY: the range is inside the memory, and `T` is a number.
        unsafe { result::memcpy_dtoh_sync(&mut data, self.address + (first * size_of::<T>()) as u64) }?;
        Ok(data)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the driver waits for the work that uses it.
        _ = unsafe { result::free_sync(self.address) };
    }
}

struct Event(sys::CUevent);

impl Event {
    fn now() -> Result<Event> {
        let event = Event(result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)?);
        // SAFETY: the event is alive.
        unsafe { result::event::record(event.0, result::stream::null()) }?;
        Ok(event)
    }

    fn seconds_since(&self, start: &Event) -> Result<f64> {
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: the function has this type, and the events are alive. cudarc binds only its second version,
        // which drivers before CUDA 12.8 lack.
        unsafe { sys::culib().get::<Elapsed>(b"cuEventElapsedTime")?(&mut milliseconds, start.0, self.0) }
            .result()?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        _ = unsafe { result::event::destroy(self.0) };
    }
}
