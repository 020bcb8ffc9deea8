//! Whether the work on one system is shared among threads.

/// Who works on a system.
#[derive(Clone, Copy, Debug)]
pub struct Threads {
    /// Whether to use rayon's current threads, and not the caller's alone. It changes no result.
    pub shared: bool,
    /// Whether the system is one of very few. That may change rounding, so it must not depend on the threads.
    pub few_systems: bool,
}

impl Threads {
    pub(crate) fn join(self, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
        let (mut first, mut second) = (Some(first), Some(second));
        self.join_any(&mut || first.take().map_or((), |f| f()), &mut || second.take().map_or((), |f| f()));
    }

    /// Not generic, so that rayon's machinery is compiled once.
    fn join_any(self, first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
        if self.shared {
            rayon::join(first, second);
        } else {
            first();
            second();
        }
    }
}
