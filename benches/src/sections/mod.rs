//! The sections. Each fills one part of the book's page.

mod gradients;
pub mod memory;
pub mod overhead;
mod probes;
mod programs;
mod schedules;
mod sweeps;
mod table;

use crate::page::Part;

type Section = fn(&mut Part) -> Result<(), String>;

pub const SECTIONS: [(&str, Section); 14] = [
    ("table", table::against_rust),
    ("frameworks", table::against_python),
    ("programs", programs::whole),
    ("gradients", gradients::against_python),
    ("solve", sweeps::solve),
    ("cholesky", sweeps::cholesky),
    ("kalman", sweeps::kalman),
    ("tridiagonal", sweeps::tridiagonal),
    ("gemv", schedules::gemv),
    ("nrm2", schedules::nrm2),
    ("formulations", schedules::formulations),
    ("sparse", overhead::sparse),
    ("overhead", overhead::latency),
    ("memory", memory::peaks),
];
