//! Reads an export on every core, and gives its lines in order.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Result, anyhow};

use crate::model::audit::Link;

/// Small enough to stay in a core's cache between being read, parsed and hashed.
const CHUNK: usize = 256 << 10;
/// An event holds at most one proposal; sealed, its line carries many in base64.
const LONGEST_LINE: usize = 1 << 31;

/// An event, or what is wrong with its line.
pub type Line<'a> = Result<Link<'a>, &'static str>;

/// Workers take turns to read a chunk, parse and hash it, and visit its lines.
pub fn follow(
    input: Box<dyn Read + Send>,
    visit: impl FnMut(&Line) -> Result<()> + Send,
) -> Result<()> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    let turns =
        ring(workers, Lines { input, rest: Vec::new() }).into_iter().zip(ring(workers, visit));
    let ended = std::thread::scope(|threads| {
        let running: Vec<_> =
            turns.map(|(reader, visitor)| threads.spawn(|| work(reader, visitor))).collect();
        running.into_iter().filter_map(|worker| worker.join().ok().flatten()).last()
    });
    ended.unwrap_or_else(|| Err(anyhow!("the check did not finish")))
}

/// Where a worker gets something from the worker before it, and hands it to the next.
type Turn<T> = (Receiver<T>, SyncSender<T>);

fn ring<T>(workers: usize, first: T) -> Vec<Turn<T>> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..workers).map(|_| sync_channel(1)).unzip();
    let _ = senders[0].send(first);
    senders.rotate_left(1);
    receivers.into_iter().zip(senders).collect()
}

/// The worker that meets the end or a fault gives the result. The others stop when it has gone.
fn work(reader: Turn<Lines>, visitor: Turn<impl FnMut(&Line) -> Result<()>>) -> Option<Result<()>> {
    let mut chunk = Vec::new();
    loop {
        let mut lines = reader.0.recv().ok()?;
        let read = lines.next_chunk(&mut chunk);
        if read.is_ok() && !chunk.is_empty() {
            let _ = reader.1.send(lines);
        }
        let links: Vec<_> = links(&chunk).collect();
        let mut visit = visitor.0.recv().ok()?;
        match read.map_err(Into::into).and_then(|()| links.iter().try_for_each(&mut visit)) {
            Ok(()) if !chunk.is_empty() => visitor.1.send(visit).ok()?,
            ended => return Some(ended),
        }
    }
}

pub fn links(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut start = 0;
    let lines = memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    let lines = lines
        .map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii())
        .filter(|line| !line.is_empty());
    lines.map(|line| Link::parse(std::str::from_utf8(line).map_err(|_| "is not UTF-8")?))
}

struct Lines {
    input: Box<dyn Read + Send>,
    /// The start of a line that the last chunk did not finish.
    rest: Vec<u8>,
}

impl Lines {
    /// Whole lines; none at the end.
    fn next_chunk(&mut self, chunk: &mut Vec<u8>) -> io::Result<()> {
        chunk.clear();
        chunk.append(&mut self.rest);
        loop {
            let from = chunk.len();
            chunk.resize(from + CHUNK, 0);
            let read = self.input.read(&mut chunk[from..])?;
            chunk.truncate(from + read);
            match memchr::memrchr(b'\n', &chunk[from..]) {
                Some(end) => {
                    self.rest.extend(chunk.drain(from + end + 1..));
                    return Ok(());
                }
                None if read == 0 => return Ok(()),
                None if chunk.len() > LONGEST_LINE => {
                    return Err(io::Error::other("a line is over 2 GiB, so this is no export"));
                }
                None => {}
            }
        }
    }
}
