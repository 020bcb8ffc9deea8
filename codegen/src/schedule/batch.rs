//! How large a batch is, as far as a plan knows.

/// Plans and schedules differ between these classes and not within one, so a kernel serves many batch lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BatchClass {
    /// One system, or none.
    One,
    /// 2 to 31, which may leave SIMD lanes or cores idle.
    Few,
    /// 32 to 4,095.
    Some,
    /// 4,096 or more, which repay a longer build.
    Many,
}

impl BatchClass {
    /// The class of this many systems.
    pub fn of(systems: u64) -> BatchClass {
        match systems {
            ..2 => BatchClass::One,
            2..32 => BatchClass::Few,
            32..4096 => BatchClass::Some,
            4096.. => BatchClass::Many,
        }
    }

    /// A number of systems that stands for the class when costs are weighed.
    pub fn typical(self) -> usize {
        match self {
            BatchClass::One => 1,
            BatchClass::Few => 8,
            BatchClass::Some => 512,
            BatchClass::Many => 65536,
        }
    }
}
