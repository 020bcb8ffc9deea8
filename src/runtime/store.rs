//! Tuned schedules on disk, in a text format that the manual's page on tuning describes.
//!
//! Unlike compiled kernels, these cost the user's time to find. So the file is never evicted, one that cannot be
//! understood is never written to, and whatever this release does not know of a record is written back as it was.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use fusemat_codegen::schedule::Fields;

use crate::plan::Schedules;
use crate::{Error, ErrorKind, Result};

const HEADER: &str = "fusemat schedules ";
const VERSION: u32 = 1;
/// The last line, by which a file that was cut short is known.
const END: &str = "end";
/// Room for some 50,000 records.
const MOST_BYTES: u64 = 16 << 20;

/// One kernel's schedule on one kind of hardware.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub kernel: String,
    pub hardware: String,
    pub fields: Fields,
}

pub struct Store {
    pub path: PathBuf,
}

impl Store {
    /// The user's store. Systems clear cache directories as they please, so by default it is not in one.
    pub fn locate() -> Result<Store> {
        let root = super::disk::chosen_root().or_else(|| Some(dirs::data_local_dir()?.join("fusemat")));
        let homeless = || Error::new(ErrorKind::Io, "there is no home directory; set FUSEMAT_CACHE_DIR");
        Ok(Store { path: root.ok_or_else(homeless)?.join("schedules.txt") })
    }

    pub fn schedules(&self, hardware: &str) -> Result<Schedules> {
        let ours = self.read()?.into_iter().filter(|record| record.hardware == hardware);
        Ok(ours.map(|record| (record.kernel, record.fields)).collect())
    }

    /// Changes the records. Writers take turns, and readers see the file as it was before or after.
    pub fn update(&self, change: impl FnOnce(&mut Vec<Record>)) -> Result<()> {
        let unwritten = |fault: io::Error| self.fault(ErrorKind::Io, format!("cannot be written: {fault}"));
        let _turn = self.lock().map_err(unwritten)?;
        let mut records = self.read()?;
        let before = records.clone();
        change(&mut records);
        let text = print(&records);
        if text.len() as u64 > MOST_BYTES {
            return Err(self.fault(ErrorKind::Limit, format!("is full, at {MOST_BYTES} bytes")));
        }
        if records == before { Ok(()) } else { self.replace(&text).map_err(unwritten) }
    }

    fn directory(&self) -> &Path {
        self.path.parent().expect("the store is a file in a directory")
    }

    /// The system releases the lock when its process ends, however that happens.
    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(self.directory())?;
        let file = File::options().create(true).append(true).open(self.path.with_extension("lock"))?;
        file.lock().map(|()| file)
    }

    fn replace(&self, text: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(self.directory())?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&self.path).map(drop).map_err(|fault| fault.error)
    }

    fn read(&self) -> Result<Vec<Record>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let mut bytes = Vec::new();
        match File::open(&self.path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(_) => parse(&bytes).map_err(|fault| self.fault(ErrorKind::Format, fault)),
            Err(fault) if matches!(fault.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
            Err(fault) => Err(self.fault(ErrorKind::Io, format!("cannot be read: {fault}"))),
        }
    }

    fn fault(&self, kind: ErrorKind, what: String) -> Error {
        Error::new(kind, format!("the store of tuned schedules, {}, {what}", self.path.display()))
    }
}

fn print(records: &[Record]) -> String {
    let mut text = format!("{HEADER}{VERSION}\n");
    for Record { kernel, hardware, fields } in records {
        let _ = write!(text, "\nkernel = {kernel}\nhardware = {hardware}\n");
        text.extend(fields.iter().map(|(name, value)| format!("{name} = {value}\n")));
    }
    text + "\n" + END + "\n"
}

fn parse(bytes: &[u8]) -> Result<Vec<Record>, String> {
    let damaged = |what: String| format!("is damaged: {what}");
    let first = String::from_utf8_lossy(bytes.split(|byte| *byte == b'\n').next().unwrap_or_default());
    match first.trim().strip_prefix(HEADER).and_then(|version| version.parse::<u32>().ok()) {
        Some(VERSION) => {}
        Some(newer) if newer > VERSION => {
            return Err(format!(
                "is from a newer fusemat: its format is {newer}, and this one reads {VERSION}"
            ));
        }
        _ => return Err(damaged(format!("its first line is not `{HEADER}{VERSION}`"))),
    }
    let text = str::from_utf8(bytes).map_err(|_| damaged("it is not UTF-8".into()))?;
    let mut lines = (1..).zip(text.lines().map(str::trim)).skip(1).filter(|(_, line)| !line.is_empty());

    let mut records: Vec<Record> = Vec::new();
    while let Some((number, line)) = lines.next() {
        if line == END && lines.next().is_none() {
            return match records.iter().find(|record| record.hardware.is_empty()) {
                Some(record) => Err(damaged(format!("kernel {:?} has no hardware", record.kernel))),
                None => Ok(records),
            };
        }
        let field = line.split_once('=').map(|(name, value)| (name.trim(), value.trim().to_string()));
        match (field, records.last_mut()) {
            (Some(("kernel", kernel)), _) => {
                records.push(Record { kernel, hardware: String::new(), fields: Fields::new() })
            }
            (Some(("hardware", hardware)), Some(record)) => record.hardware = hardware,
            (Some((name, value)), Some(record)) => record.fields.push((name.into(), value)),
            _ => return Err(damaged(format!("line {number} is not a field of a record"))),
        }
    }
    Err(damaged(format!("its last line is not `{END}`")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = include_str!("../../tests/tuning/version-1.txt");

    #[test]
    fn the_first_format_is_read_whole_and_written_back() {
        let records = parse(FIRST.as_bytes()).unwrap();
        assert_eq!(records.len(), FIRST.matches("\nkernel = ").count());
        assert_eq!(print(&records), FIRST);
        assert_eq!(parse(FIRST.replace('\n', " \r\n").as_bytes()).unwrap(), records);
    }

    #[test]
    fn a_file_cut_anywhere_is_damaged() {
        for len in 0..FIRST.trim_end().len() {
            assert!(parse(&FIRST.as_bytes()[..len]).unwrap_err().starts_with("is damaged"), "{len} bytes");
        }
    }

    #[test]
    fn writers_at_once_lose_nothing_and_readers_see_whole_files() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store { path: directory.path().join("new/schedules.txt") };
        let write = |writer: usize| {
            for count in 0..5 {
                let kernel = format!("{writer}-{count}");
                let record = Record { kernel: kernel.clone(), hardware: "any".into(), fields: Fields::new() };
                store.update(|records| records.push(record)).unwrap();
                assert!(store.schedules("any").unwrap().contains_key(&kernel));
            }
        };
        std::thread::scope(|scope| (0..6).for_each(|writer| drop(scope.spawn(move || write(writer)))));
        assert_eq!(store.schedules("any").unwrap().len(), 30);
        assert_eq!(store.schedules("other").unwrap().len(), 0);
    }
}
