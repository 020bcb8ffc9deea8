//! The programs and the data that the bundle carries, and the tests in those programs.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use liblzma::read::XzDecoder;
use tempfile::TempDir;

/// An ignored test runs if its reason holds this.
const NEEDS_DATA: &str = "real data";
/// On a GPU, so does one whose reason holds any of these.
const CHEAP_ON_A_GPU: [&str; 2] = ["slow on the simulator", "GiB of memory"];

/// The bundle's archive, unpacked.
pub struct Programs {
    folder: TempDir,
    /// The names of the test programs.
    pub names: Vec<String>,
}

/// One test of one program.
pub struct Test {
    pub program: PathBuf,
    pub name: String,
}

impl Test {
    pub fn title(&self) -> String {
        format!("{}::{}", self.program.file_name().unwrap_or_default().display(), self.name)
    }
}

impl Programs {
    /// This decompresses, since not every machine has `xz`.
    pub fn unpack(archive: &Path) -> Result<Programs> {
        let file =
            File::open(archive).with_context(|| format!("cannot open {archive:?}, which `build` makes"))?;
        let folder = tempfile::tempdir()?;
        let tar =
            Command::new("tar").args(["-xof", "-", "-C"]).arg(folder.path()).stdin(Stdio::piped()).spawn();
        let mut tar = tar.context("cannot run tar")?;
        let copied = io::copy(&mut XzDecoder::new(file), &mut tar.stdin.take().expect("it is piped"));
        let status = tar.wait()?;
        copied.with_context(|| format!("cannot unpack {archive:?}"))?;
        ensure!(status.success(), "cannot unpack {archive:?}");
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let mut names = fs::read_dir(folder.path().join("tests"))?.map(name).collect::<Result<Vec<_>>>()?;
        names.sort();
        Ok(Programs { folder, names })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The tests to run of one program, with the ignored ones, which are the longest, first.
    pub fn tests(&self, name: &str, has_gpu: bool) -> Result<Vec<Test>> {
        let program = self.path("tests").join(name);
        let print = |arguments: &[&str]| {
            let output = Command::new(&program).args(arguments).output();
            let output = output.with_context(|| format!("cannot run {program:?}"))?;
            ensure!(
                output.status.success(),
                "{name} does not start: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(String::from_utf8(output.stdout)?)
        };
        let (all, ignored) = (print(&["--list"])?, print(&["--list", "--ignored"])?);
        let [all, ignored] = [&all, &ignored]
            .map(|list| list.lines().filter_map(|line| line.strip_suffix(": test")).collect::<Vec<_>>());
        // A test program gives its reasons only when it is asked to run what it ignores.
        let reasons =
            if ignored.is_empty() { String::new() } else { print(&[&["--exact"], &ignored[..]].concat())? };
        let is_wanted = |reason: &str| {
            reason.contains(NEEDS_DATA)
                || has_gpu && CHEAP_ON_A_GPU.iter().any(|words| reason.contains(words))
        };
        let reasons =
            reasons.lines().filter_map(|line| line.strip_prefix("test ")?.split_once(" ... ignored"));
        let wanted = reasons.filter(|(_, reason)| is_wanted(reason)).map(|(name, _)| name);
        let names = wanted.chain(all.into_iter().filter(|name| !ignored.contains(name)));
        Ok(names.map(|name| Test { program: program.clone(), name: name.into() }).collect())
    }
}
