//! The child processes in which kernels run, so that no kernel can crash, hang or corrupt this one.
//!
//! A launch sends a worker its kernel and buffers down a pipe, and gets back the buffers that it writes or a fault.
//! The other side is `cpp/worker.cpp`.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::Counts;
use super::memory::TrackedBytes;
use crate::runtime::cache::lock;

/// A worker keeps the kernels and the pages that it has used, so it is retired after this many.
const WORKER_KERNELS: usize = 256;
const WORKER_BYTES: usize = 32 << 20;
const IDLE_WORKERS: usize = 8;

static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

/// A buffer, as one launch sees it.
pub(super) struct Binding<'a> {
    pub name: &'a str,
    pub address: u64,
    pub writable: bool,
    pub buffer: Arc<TrackedBytes>,
}

pub(super) enum Argument {
    Word(u64),
    /// The position of a binding.
    Buffer(usize),
}

pub(super) struct Job<'a> {
    /// Tells the library from all others in this process.
    pub id: u64,
    pub library: &'a [u8],
    pub blocks: usize,
    pub threads: usize,
    pub shared_bytes: usize,
    pub patience: Duration,
    pub counting: bool,
    pub bindings: Vec<Binding<'a>>,
    pub arguments: Vec<Argument>,
}

pub(super) struct Fault {
    pub block: u64,
    pub thread: u64,
    /// An offset in the library; 0 for a fault of no one thread.
    pub place: u64,
    /// Where the other thread of a race or a divergence was, or 0.
    pub other_place: u64,
    pub text: String,
}

pub(super) enum Outcome {
    /// With the new contents of each writable binding.
    Finished(Counts, Vec<TrackedBytes>),
    Faulted(Fault),
}

/// Runs a job on an idle worker, or on a new one started from `executable`.
pub(super) fn run(executable: &[u8], job: &Job) -> io::Result<Outcome> {
    let mut worker = take_idle().map_or_else(|| Worker::start(executable), Ok)?;
    // A worker that faults while it is still being sent its job has said why.
    let sent = worker.send(job);
    let outcome = worker.receive(job).map_err(|fault| sent.err().unwrap_or(fault))?;
    let bytes: usize = job.bindings.iter().map(|binding| binding.buffer.bytes.len()).sum();
    let mut idle = lock(&IDLE);
    let is_fit = bytes <= WORKER_BYTES && worker.loaded.len() < WORKER_KERNELS;
    if matches!(outcome, Outcome::Finished(..)) && is_fit && idle.len() < IDLE_WORKERS {
        idle.push(worker);
    }
    Ok(outcome)
}

fn take_idle() -> Option<Worker> {
    let mut idle = lock(&IDLE);
    idle.retain_mut(|worker| matches!(worker.child.try_wait(), Ok(None)));
    idle.pop()
}

struct Worker {
    child: Child,
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
    /// The ids of its libraries, in the order in which it loaded them.
    loaded: Vec<u64>,
}

impl Worker {
    fn start(executable: &[u8]) -> io::Result<Worker> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let mut file = builder.prefix("fusemat-sim-").tempfile()?;
        file.write_all(executable)?;
        let path = file.into_temp_path();

        // A child that another thread forked while the file was open holds it busy until it runs its own program.
        let mut attempts = 0..1000;
        let mut child = loop {
            match Command::new(&path)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
            {
                Err(fault)
                    if fault.kind() == io::ErrorKind::ExecutableFileBusy && attempts.next().is_some() =>
                {
                    thread::sleep(Duration::from_millis(5));
                }
                started => break started?,
            }
        };
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Worker { child, input: BufWriter::new(input), output: BufReader::new(output), loaded: Vec::new() })
    }

    fn put(&mut self, words: &[usize]) -> io::Result<()> {
        words.iter().try_for_each(|word| self.input.write_all(&(*word as u64).to_ne_bytes()))
    }

    fn put_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put(&[bytes.len()])?;
        self.input.write_all(bytes)
    }

    fn get(&mut self) -> io::Result<u64> {
        let mut word = [0; 8];
        self.output.read_exact(&mut word)?;
        Ok(u64::from_ne_bytes(word))
    }

    fn send(&mut self, job: &Job) -> io::Result<()> {
        let known = self.loaded.iter().position(|id| *id == job.id);
        self.put(&[known.unwrap_or(self.loaded.len())])?;
        self.put_bytes(if known.is_some() { &[] } else { job.library })?;
        self.loaded.extend(known.is_none().then_some(job.id));
        let patience = job.patience.as_millis() as usize;
        self.put(&[job.blocks, job.threads, job.shared_bytes, patience, job.counting.into()])?;

        let largest = job.bindings.iter().map(|binding| binding.buffer.bytes.len()).max();
        self.put(&[job.bindings.len(), largest.unwrap_or(0)])?;
        for binding in &job.bindings {
            self.put_bytes(binding.name.as_bytes())?;
            self.put(&[binding.writable.into()])?;
            self.put_bytes(&binding.buffer.bytes)?;
            self.input.write_all(&binding.buffer.written)?;
        }
        self.put(&[job.arguments.len()])?;
        for argument in &job.arguments {
            match *argument {
                Argument::Word(word) => {
                    self.put(&[0]).and_then(|()| self.input.write_all(&word.to_ne_bytes()))?
                }
                Argument::Buffer(position) => self.put(&[1, position])?,
            }
        }
        self.input.flush()
    }

    fn receive(&mut self, job: &Job) -> io::Result<Outcome> {
        let faulted = self.get()? != 0;
        if faulted {
            let (block, thread, place, other_place) = (self.get()?, self.get()?, self.get()?, self.get()?);
            let len = self.get()?;
            let text = io::read_to_string((&mut self.output).take(len))?;
            return Ok(Outcome::Faulted(Fault { block, thread, place, other_place, text }));
        }
        let mut counts = Counts { launches: 1, ..Counts::default() };
        for count in counts.words() {
            *count = self.get()?;
        }
        let mut buffers = Vec::new();
        for binding in job.bindings.iter().filter(|binding| binding.writable) {
            let mut buffer = TrackedBytes::unwritten(binding.buffer.bytes.len());
            self.output.read_exact(&mut buffer.bytes)?;
            self.output.read_exact(&mut buffer.written)?;
            buffers.push(buffer);
        }
        Ok(Outcome::Finished(counts, buffers))
    }
}

/// Workers that are idle when this process ends see their input close, and end too.
impl Drop for Worker {
    fn drop(&mut self) {
        if let Err(fault) = self.child.kill().and_then(|()| self.child.wait()) {
            log::debug!("a simulator's worker could not be stopped: {fault}");
        }
    }
}
