//! Runs an executable on QEMU and meters its trace.

use std::fs;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::error::{Error, Result};
use super::runtime::Runtime;
use super::toolchain::{self, QEMU};
use crate::profile::{Executable, Meter, Prediction, Profile};

const PLUGIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/trace_plugin.so"));
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_LINE: &str = "\r\x1b[K";

/// What a program read and wrote, kept so that another can be given the same and compared.
#[derive(Default)]
pub struct Transcript {
    input: Arc<Mutex<Vec<u8>>>,
    output: Vec<u8>,
}

pub enum Streams<'a> {
    Inherited,
    /// Passed through, and copied to the transcript.
    Recorded(&'a mut Transcript),
    /// The input comes from a transcript, and the output is only kept.
    Replayed(&'a Transcript),
}

pub struct Outcome {
    pub status: ExitStatus,
    pub profile: Profile,
    /// Under [`Streams::Replayed`], whether the output was that of the transcript.
    pub is_same_output: bool,
}

/// Copies a stream until either side closes, and shows each piece to `keep`.
fn relay(mut from: impl Read, mut to: impl Write, mut keep: impl FnMut(&[u8])) {
    let mut buffer = [0; 1 << 14];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        keep(&buffer[..count]);
        if to.write_all(&buffer[..count]).and_then(|()| to.flush()).is_err() {
            break;
        }
    }
}

/// Serves the child's streams until it ends. Returns its status, and whether its output was as expected.
fn attend(mut child: Child, streams: Streams) -> io::Result<(ExitStatus, bool)> {
    let mut is_same_output = true;
    if let (Some(mut stdin), Some(mut stdout)) = (child.stdin.take(), child.stdout.take()) {
        // The program may end without reading its input, so nothing waits for the threads that write it.
        match streams {
            Streams::Recorded(Transcript { input, output }) => {
                let input = Arc::clone(input);
                let keep = move |piece: &[u8]| input.lock().unwrap_or_else(PoisonError::into_inner).extend(piece);
                thread::spawn(move || relay(io::stdin(), stdin, keep));
                relay(stdout, io::stdout(), |piece| output.extend(piece));
            }
            Streams::Replayed(transcript) => {
                let input = transcript.input.lock().unwrap_or_else(PoisonError::into_inner).clone();
                thread::spawn(move || stdin.write_all(&input));
                let mut output = Vec::new();
                stdout.read_to_end(&mut output)?;
                is_same_output = output == transcript.output;
            }
            Streams::Inherited => {}
        }
    }
    Ok((child.wait()?, is_same_output))
}

fn read_trace(mut trace: PipeReader, tail: &Path, meter: &mut Meter) -> io::Result<()> {
    let (mut bytes, mut next_progress) = (Vec::new(), Instant::now() + PROGRESS_INTERVAL);
    let (shows_progress, mut has_shown_progress) = (io::stderr().is_terminal(), false);
    while (&mut trace).take(1 << 16).read_to_end(&mut bytes)? > 0 {
        bytes.as_chunks().0.iter().for_each(|&word| meter.feed(u32::from_ne_bytes(word)));
        bytes.clear();
        if shows_progress && Instant::now() > next_progress {
            crate::note(&format!("{CLEAR_LINE}{} million packets\r", meter.packets() / 1_000_000));
            (next_progress, has_shown_progress) = (Instant::now() + PROGRESS_INTERVAL, true);
        }
    }
    if has_shown_progress {
        crate::note(CLEAR_LINE);
    }
    let tail = fs::read(tail)?;
    let mut words = tail.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word));
    let count = words.next().unwrap_or(0);
    words.take(count as usize).for_each(|word| meter.feed(word));
    Ok(())
}

pub struct Emulator<'a> {
    pub runtime: &'a Runtime,
    /// What the program sees as its own name.
    pub name: &'a Path,
    pub arguments: &'a [std::ffi::OsString],
    pub predictions: &'a [Prediction],
}

impl Emulator<'_> {
    pub fn command(&self, options: &[&Path], program: &Path) -> Result<Command> {
        let mut qemu = QEMU.command()?;
        qemu.arg("-0").arg(self.name).args(options).arg("--").arg(program).args(self.arguments);
        Ok(qemu)
    }

    pub fn profile(&self, program: &Path, streams: Streams) -> Result<Outcome> {
        let bytes = fs::read(program).map_err(|cause| Error::about(program, cause))?;
        let executable = Executable::parse(&bytes).map_err(|cause| Error::about(program, cause))?;
        let plugin = self.runtime.write("trace_plugin.so", PLUGIN)?;
        let mut qemu = self.command(&[Path::new("-plugin"), &plugin], program)?;
        let tail = self.runtime.write("trace_tail", &[])?;
        qemu.env("HEXWEAVE_TRACE_TAIL", &tail);
        match streams {
            Streams::Inherited => &mut qemu,
            Streams::Recorded(_) => qemu.stdin(Stdio::piped()).stdout(Stdio::piped()),
            Streams::Replayed(_) => qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()),
        };
        let mut meter = Meter::new(&executable);
        let ran = io::pipe().and_then(|(trace, trace_writer)| {
            qemu.env("HEXWEAVE_TRACE", format!("/proc/{}/fd/{}", std::process::id(), trace_writer.as_raw_fd()));
            let child = qemu.spawn()?;
            thread::scope(|scope| {
                // The trace ends when QEMU has ended and this end of the pipe is dropped too.
                let attendant = scope.spawn(move || (attend(child, streams), drop(trace_writer)).0);
                read_trace(trace, &tail, &mut meter)?;
                attendant.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        });
        let (status, is_same_output) = ran.map_err(|cause| toolchain::cannot_start(&qemu, cause))?;
        if meter.packets() == 0 {
            let advice =
                "it needs an executable for v67 or older, and a QEMU with plugins unless --no-profile is given";
            return Err(Error::new(format!("qemu-hexagon did not start the program: {advice}")));
        }
        Ok(Outcome { status, is_same_output, profile: meter.finish(self.predictions, status.signal()) })
    }
}
