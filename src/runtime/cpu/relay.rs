//! Runs the kernels of a relay on a few systems at a time, with what they hand on in one thread's own memory.

use fusemat_codegen::ir::team::SYSTEMS;
use rayon::prelude::*;

use super::{Cpu, TASKS_PER_THREAD};
use crate::Result;
use crate::graph::Data;
use crate::runtime::threads::with_workers;
use crate::runtime::{Call, Handed, Relayer};

impl Relayer for Cpu {
    unsafe fn relay(&self, calls: &[Call], handed: &[Handed], mask: Option<&dyn Data>) -> Result<()> {
        let toolchain = self.toolchain().expect("only compiled kernels are relayed");
        let natives: Vec<_> = calls
            .iter()
            .map(|call| self.native(toolchain, call.kernel, call.counters))
            .collect::<Result<_>>()?;
        let launches = || calls.iter().map(|call| call.kernel.code.launch);
        // The fewest systems that are whole teams of every kernel.
        let few = (1..)
            .find(|few: &usize| launches().all(|launch| few.is_multiple_of(launch.systems)))
            .unwrap_or(1);
        let systems = calls[0].sizes[SYSTEMS] as usize;
        let rounds = systems.div_ceil(few);
        let mask = mask.map(|mask| (mask.address() as usize, mask.len() / systems));
        let is_wanted = |first: &usize| {
            mask.is_none_or(|(start, each)| {
                let own = std::ptr::with_exposed_provenance::<u8>(start + first * each);
                // SAFETY: these are the bytes of one round's systems, which only that round's task writes, and later.
                unsafe { std::slice::from_raw_parts(own, few.min(systems - first) * each) }
                    .iter()
                    .any(|byte| *byte != 0)
            })
        };

        let task = |task: usize, tasks: usize| {
            let scratch =
                self.pool.allocate(launches().map(|launch| launch.scratch_bytes).max().unwrap_or(0))?;
            let rooms =
                handed.iter().map(|buffer| self.pool.allocate(buffer.bytes_a_system * few.min(systems)));
            let rooms: Vec<_> = rooms.collect::<Result<_>>()?;
            let addresses = |call: &Call| call.buffers.iter().map(|data| data.address() as usize).collect();
            let mut addresses: Vec<Vec<usize>> = calls.iter().map(addresses).collect();
            for first in (rounds * task / tasks..rounds * (task + 1) / tasks)
                .map(|round| round * few)
                .filter(is_wanted)
            {
                // Kernels count from the first system of the batch, so they are told where that would lie.
                for (Handed { bytes_a_system, places }, room) in handed.iter().zip(&rooms) {
                    let origin = room.start().expose_provenance().wrapping_sub(first * bytes_a_system);
                    places.iter().for_each(|(call, position)| addresses[*call][*position] = origin);
                }
                for ((call, native), addresses) in calls.iter().zip(&natives).zip(&addresses) {
                    let each = call.kernel.code.launch.systems;
                    let teams = first / each..systems.min(first + few).div_ceil(each);
                    // SAFETY: the caller vouches for the arguments. These teams touch only their own systems of what
                    // is handed on, which the rooms hold, and the scratch is this task's.
                    unsafe { native.run(addresses, call.sizes, call.constants, scratch.start(), teams) };
                }
            }
            Ok(())
        };
        with_workers(calls[0].threads, |workers| match rounds.min(workers * TASKS_PER_THREAD) {
            _ if workers == 1 => task(0, 1),
            tasks => (0..tasks).into_par_iter().try_for_each(|k| task(k, tasks)),
        })
    }
}
