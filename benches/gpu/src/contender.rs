//! One way to compute a row of the table.

use anyhow::Result;

use crate::problem::Dense;

pub type Work<'a> = Box<dyn Fn() -> Result<()> + 'a>;
/// Gives one system's outputs, as the formula orders them.
pub type Answer<'a> = Box<dyn Fn(usize) -> Result<Vec<Dense>> + 'a>;

/// Its data is on the GPU.
pub struct Contender<'a> {
    /// Restores the inputs that `run` overwrites. Neither its time nor its energy is counted.
    pub reset: Option<Work<'a>>,
    pub run: Work<'a>,
    pub answer: Answer<'a>,
}

impl Contender<'_> {
    pub fn reset(&self) -> Result<()> {
        self.reset.as_ref().map_or(Ok(()), |reset| reset())
    }
}
