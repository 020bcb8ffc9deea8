//! The sections. Each fills one part of the book's page.

mod gradients;
mod library;
pub mod memory;
mod native;
pub mod overhead;
mod probes;
pub mod programs;
mod schedules;
mod sweeps;
mod table;

use crate::page::Part;

type Section = fn(&mut Part) -> Result<(), String>;

pub const SECTIONS: [(&str, Section); 16] = [
    ("table", table::against_rust),
    ("frameworks", table::against_python),
    ("specialists", native::against_specialists),
    ("programs", programs::costs),
    ("gradients", gradients::against_python),
    ("solve", sweeps::solve),
    ("cholesky", sweeps::cholesky),
    ("kalman", sweeps::kalman),
    ("tridiagonal", sweeps::tridiagonal),
    ("gemv", schedules::gemv),
    ("nrm2", schedules::nrm2),
    ("formulations", schedules::formulations),
    ("library", library::thresholds),
    ("sparse", overhead::sparse),
    ("overhead", overhead::latency),
    ("memory", memory::peaks),
];
