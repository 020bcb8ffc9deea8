//! What the machine has: its GPU, and NVIDIA's libraries and tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use cudarc::{cublas, cusolver, cusparse};
use fusemat::internals::cuda::{library_folders, toolkits};

use crate::gpu::{Gpu, Missing};
use crate::measure;

/// The worker that opens the device and describes it.
pub const JOB: &str = "machine";
pub const SANITIZER: &str = "compute-sanitizer";

/// Prints the device, and where each library was loaded from.
pub fn describe(rehearse: bool) -> Result<()> {
    println!("{:?}", measure::open(rehearse)?);
    if !rehearse && let Some(watts) = Gpu::open()?.board.and_then(|board| board.power_limit_watts()) {
        println!("power limit: {watts} W");
    }
    // SAFETY: libraries of these names are trusted to be NVIDIA's, and are asked for only once they are known to load.
    let libraries = unsafe {
        [
            ("libcublas", cublas::sys::is_culib_present().then(|| cublas::sys::culib())),
            ("libcusolver", cusolver::sys::is_culib_present().then(|| cusolver::sys::culib())),
            ("libcusparse", cusparse::sys::is_culib_present().then(|| cusparse::sys::culib())),
        ]
    };
    let maps = fs::read_to_string("/proc/self/maps")?;
    let files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    for name in ["libcuda", "libnvrtc"].into_iter().chain(libraries.map(|(name, _)| name)) {
        if let Some(file) = files.clone().find(|file| file.contains(&format!("/{name}.so"))) {
            println!("{file}");
        }
    }
    libraries
        .iter()
        .filter(|(_, library)| library.is_none())
        .for_each(|(name, _)| println!("{}", Missing(name)));
    Ok(())
}

/// `LD_LIBRARY_PATH`, followed by the folders of toolkits and wheels. NVIDIA's libraries ask for each other by name.
pub fn library_path() -> Result<OsString> {
    let is_nvidias =
        |name: OsString| ["libcu", "libnv"].iter().any(|start| name.to_string_lossy().starts_with(start));
    let holds_some = |folder: &PathBuf| {
        folder.read_dir().into_iter().flatten().flatten().any(|entry| is_nvidias(entry.file_name()))
    };
    Ok(env::join_paths(
        folders_of("LD_LIBRARY_PATH").into_iter().chain(library_folders().filter(holds_some)),
    )?)
}

pub fn sanitizer() -> Option<PathBuf> {
    let folders =
        folders_of("PATH").into_iter().chain(toolkits().into_iter().map(|toolkit| toolkit.join("bin")));
    folders.map(|folder| folder.join(SANITIZER)).find(|program| program.is_file())
}

fn folders_of(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| folder != Path::new("")).collect()
}
