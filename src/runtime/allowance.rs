//! Keeps a pool's idle memory within a limit too.
//!
//! A plan's [`Footprint`](super::Footprint) counts only what is in use. So that the pool adds nothing to that, it
//! reuses only blocks of the very size that is asked for, and frees idle ones before it takes fresh ones.

use super::Backend;

/// The fresh bytes that a pool may still take without freeing any, if it is confined.
#[derive(Default)]
pub struct Allowance(Option<i128>);

impl Allowance {
    pub fn new(limit: Option<usize>, idle: usize) -> Allowance {
        Allowance(limit.map(|limit| limit as i128 - idle as i128))
    }

    /// The largest idle block that may stand for one of `bytes`.
    pub fn loosest_fit(&self, bytes: usize, slack: usize) -> usize {
        if self.0.is_some() { bytes } else { bytes.saturating_add(slack) }
    }

    pub fn take(&mut self, bytes: usize) {
        self.0 = self.0.map(|left| left - bytes as i128);
    }

    pub fn give_back(&mut self, bytes: usize) {
        self.0 = self.0.map(|left| left + bytes as i128);
    }

    pub fn is_overdrawn(&self) -> bool {
        self.0.is_some_and(|left| left < 0)
    }
}

/// Confines a backend's pool until it is dropped.
pub struct Confined<'a>(&'a dyn Backend);

impl<'a> Confined<'a> {
    pub fn new(backend: &'a dyn Backend, limit: usize) -> Confined<'a> {
        backend.confine(Some(limit));
        Confined(backend)
    }
}

impl Drop for Confined<'_> {
    fn drop(&mut self) {
        self.0.confine(None);
    }
}
