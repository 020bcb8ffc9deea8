//! Where NVIDIA's libraries lie when they are not on the loader's path: in toolkits, and in Python's wheels.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, iter};

/// The folder of libraries within a toolkit or a wheel.
const LIBRARIES: &[&str] = if cfg!(windows) { &["bin", "bin/x64", "bin/x86_64"] } else { &["lib64", "lib"] };

/// The folders that exist, those of toolkits first. Python is started only if those are used up.
pub fn library_folders() -> impl Iterator<Item = PathBuf> {
    let roots = toolkits().into_iter().chain(iter::once_with(wheels).flatten());
    roots.flat_map(|root| LIBRARIES.iter().map(move |name| root.join(name))).filter(|folder| folder.is_dir())
}

/// The toolkits that the user has named, or else those in the usual places.
pub fn toolkits() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let named: Vec<_> = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(variable).collect();
    if !named.is_empty() {
        return named;
    }
    let is_versioned = |path: &PathBuf| path.to_string_lossy().starts_with("/usr/local/cuda-");
    let versioned = entries(Path::new("/usr/local")).into_iter().filter(is_versioned).rev();
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    variable("CONDA_PREFIX").into_iter().chain(usual).chain(versioned).collect()
}

/// What `python3` could import as `nvidia.*`: `cu13` for CUDA 13, and a package for each library before that.
fn wheels() -> Vec<PathBuf> {
    let mut python = Command::new("python3");
    let output = python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).stdin(Stdio::null()).output();
    let printed = output.map(|output| output.stdout).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    // The list starts with the working directory, from which no code should be loaded.
    let sites = printed.lines().map(Path::new).filter(|site| site.is_absolute());
    sites.flat_map(|site| entries(&site.join("nvidia"))).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten();
    let mut paths: Vec<_> = entries.filter_map(|entry| Some(entry.ok()?.path())).collect();
    paths.sort();
    paths
}
