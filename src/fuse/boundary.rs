//! Why a kernel ends.

use std::fmt;

/// The reason that a value goes to memory instead of staying in the kernel that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Boundary {
    Outputs,
    Reused,
    Full,
    Rows,
    Library,
    Shared,
    Reduced,
    Loop,
    Series,
    Hoisted,
    CrossesSystems,
    Panels,
    Disabled,
}

impl fmt::Display for Boundary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Boundary::Outputs => "its results are outputs",
            Boundary::Reused => "several later kernels read its results",
            Boundary::Full => "one kernel can hold no more operations",
            Boundary::Shared => "its results are shared by a larger batch, so they are computed once",
            Boundary::Rows => "a long system is shared among teams, and one needs the rows of another",
            Boundary::Library => {
                "library routines take their operands from memory, and leave their results there"
            }
            Boundary::Reduced => "a reduction needs the partial results of all teams",
            Boundary::Loop => "its results are the state of a loop that does not fit on chip",
            Boundary::Series => "its results are a series, which lies in memory with all its steps",
            Boundary::Hoisted => "its results do not change from one step of a loop to the next",
            Boundary::CrossesSystems => "other systems read its results",
            Boundary::Panels => "a matrix too large for one block is factored in memory, panel by panel",
            Boundary::Disabled => "fusion is off",
        })
    }
}
