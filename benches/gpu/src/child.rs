//! Runs a program until it ends, falls silent or passes a deadline, and keeps what it prints.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(10);
/// How long the last output is waited for. A process that is stuck in the driver may outlast even SIGKILL.
const LAST_WORDS: Duration = Duration::from_secs(2);
const MOST_OUTPUT_BYTES: usize = 1 << 20;

pub enum Ending {
    Exited(ExitStatus),
    /// It printed nothing for this long.
    Hung(Duration),
    /// It was still running at the deadline.
    CutOff,
}

/// Gives how the program ended, and its standard output and error together.
pub fn run(mut command: Command, patience: Duration, deadline: Instant) -> io::Result<(Ending, String)> {
    let (mut reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
    // SAFETY: `prctl` is a bare system call. A group of its own gets no Ctrl-C, so the child is to die with us.
    unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
    let mut child = command.spawn()?;
    // It holds the pipe open.
    drop(command);
    let (sender, chunks) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let mut chunk = [0; 1 << 12];
        while let Ok(len @ 1..) = reader.read(&mut chunk)
            && sender.send(chunk[..len].to_vec()).is_ok()
        {}
    });

    let (mut output, mut heard) = (Vec::new(), Instant::now());
    let mut keep = |chunk: Vec<u8>| output.extend(chunk.iter().take(MOST_OUTPUT_BYTES - output.len()));
    let ending = loop {
        match chunks.recv_timeout(POLL) {
            Ok(chunk) => {
                keep(chunk);
                heard = Instant::now();
            }
            Err(RecvTimeoutError::Disconnected) => thread::sleep(POLL),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Some(status) = child.try_wait()? {
            break Ending::Exited(status);
        } else if heard.elapsed() > patience {
            break Ending::Hung(patience);
        } else if Instant::now() > deadline {
            break Ending::CutOff;
        }
    };
    if !matches!(ending, Ending::Exited(_)) {
        // SAFETY: it takes no pointer. The child has not been reaped, so the group is still its own.
        unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
        thread::spawn(move || child.wait());
    }
    let end = Instant::now() + LAST_WORDS;
    while let Some(Ok(chunk)) =
        end.checked_duration_since(Instant::now()).map(|left| chunks.recv_timeout(left))
    {
        keep(chunk);
    }
    Ok((ending, String::from_utf8_lossy(&output).into()))
}
