//! The tuned schedules that a device plans with. They are read once, so a steady loop touches no file.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock};

use crate::device::stack;
use crate::graph::{Program, Strided};
use crate::plan::{Blueprint, Options, Schedules};
use crate::runtime::Backend;
use crate::runtime::cache::lock;
use crate::runtime::store::Store;
use crate::{Error, Plan};

#[derive(Default)]
pub struct Kept {
    schedules: OnceLock<Mutex<Arc<Schedules>>>,
    /// Counts the changes, so that plans that were made before one are not found again.
    edition: AtomicU64,
}

impl Kept {
    pub fn edition(&self) -> u64 {
        self.edition.load(Acquire)
    }

    /// Plans with these schedules, and says which of them did not fit their kernels.
    pub fn plan(
        &self,
        backend: &dyn Backend,
        (program, destinations): (&Arc<Program>, &[Strided]),
        options: Options,
        extents: &[usize],
    ) -> Arc<Blueprint> {
        let schedules = lock(self.loaded(backend)).clone();
        let blueprint = stack::plan(program, destinations, options, &schedules);
        if !schedules.is_empty() {
            let plan = Plan::new(blueprint.clone(), extents.to_vec());
            for (_, kernel) in plan.generated().filter(|(_, kernel)| kernel.code.refused) {
                let key = &kernel.key;
                warn_once(format!(
                    "the stored schedule of kernel {key} does not fit it, so its default is used"
                ));
            }
        }
        blueprint
    }

    pub fn change(&self, backend: &dyn Backend, change: impl FnOnce(&mut Schedules)) {
        change(Arc::make_mut(&mut lock(self.loaded(backend))));
        self.edition.fetch_add(1, Release);
    }

    fn loaded(&self, backend: &dyn Backend) -> &Mutex<Arc<Schedules>> {
        let load = || {
            let warn = |fault: &Error| {
                warn_once(format!("{fault}. Default schedules are used, and the file is left as it is"))
            };
            let (hardware, store) = (backend.hardware()?, Store::locate().ok()?);
            store.schedules(&hardware).inspect_err(warn).ok()
        };
        self.schedules.get_or_init(|| Mutex::new(Arc::new(load().unwrap_or_default())))
    }
}

fn warn_once(warning: String) {
    static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut said = lock(&SAID);
    if !said.contains(&warning) {
        super::say(format_args!("{warning}"));
        said.push(warning);
    }
}
