//! Checks a chain, from an export or the store, and against checkpoints.

use std::fs::File;
use std::io::{self, Read, Write as _};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::DecodePublicKey as _;

use crate::card::text::{count, grouped};
use crate::cli::args::Verify;
use crate::cli::home::unreadable;
use crate::cli::output::Exit;
use crate::cli::progress::Progress;
use crate::model::Invalid;
use crate::model::audit::{Broken, Link, Seal, Verifier};
use crate::model::checkpoint::Checkpoint;
use crate::queue::Queue;

/// Small enough to stay in a core's cache between being read, parsed and hashed.
const CHUNK: usize = 256 << 10;
/// An event holds at most one proposal; sealed, its line carries many in base64.
const LONGEST_LINE: usize = 1 << 31;

struct Audit {
    chain: Verifier,
    /// Those not yet reached, the next last.
    ahead: Vec<Checkpoint>,
    passed: Vec<Checkpoint>,
    /// With the key: the chain inside the seals, which must be the same.
    opened: Option<(Vec<Box<dyn age::Identity + Send + Sync>>, Verifier)>,
}

pub async fn stored(queue: &dyn Queue, options: &Verify) -> Result<Exit> {
    let (mut audit, end) = (Audit::new(options)?, queue.chain_end().await?);
    let progress = Progress::start("verifying", "event");
    while let entries @ [_, ..] = queue.events(audit.chain.events).await?.as_slice() {
        progress.add(entries.len());
        for entry in entries {
            audit.check(&entry.link())?;
            if entry.seq == end.0 && entry.hash != end.1 {
                bail!("event {} is not the one that the queue records as its last", end.0);
            }
        }
    }
    if audit.chain.events < end.0 {
        bail!(audit.chain.broken("is missing"));
    }
    audit.finish()
}

/// Workers take turns to read a chunk, parse and hash it, and follow the chain through it.
pub fn file(path: &Path, options: &Verify) -> Result<Exit> {
    let input: Box<dyn Read + Send> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(|error| unreadable(path, &error))?),
    };
    let _telling = Progress::start("verifying", "event");
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    let (readers, chains) =
        (ring(workers, Lines { input, rest: Vec::new() }), ring(workers, Audit::new(options)?));
    let ended = std::thread::scope(|threads| {
        let running: Vec<_> = readers
            .into_iter()
            .zip(chains)
            .map(|(reader, chain)| threads.spawn(|| work(reader, chain)))
            .collect();
        running.into_iter().filter_map(|worker| worker.join().ok().flatten()).last()
    });
    let audit = ended.unwrap_or_else(|| Err(anyhow::anyhow!("the check did not finish")));
    // That is also what a failed export leaves.
    let is_empty = |audit: &Audit| audit.chain.events == 0 && audit.ahead.is_empty();
    audit
        .and_then(|audit| if is_empty(&audit) { bail!("it has no events") } else { audit.finish() })
        .map_err(|error| error.context(path.display().to_string()))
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
fn work(reader: Turn<Lines>, chain: Turn<Audit>) -> Option<Result<Audit>> {
    let mut chunk = Vec::new();
    loop {
        let mut lines = reader.0.recv().ok()?;
        let read = lines.next_chunk(&mut chunk);
        if read.is_ok() && !chunk.is_empty() {
            let _ = reader.1.send(lines);
        }
        let links: Vec<_> = links(&chunk).collect();
        let mut audit = chain.0.recv().ok()?;
        let mut follow = |link: &std::result::Result<Link, &str>| {
            audit.check(link.as_ref().map_err(|problem| audit.chain.broken(*problem))?)
        };
        match read.map_err(Into::into).and_then(|()| links.iter().try_for_each(&mut follow)) {
            Err(error) => return Some(Err(error)),
            Ok(()) if chunk.is_empty() => return Some(Ok(audit)),
            Ok(()) => chain.1.send(audit).ok()?,
        }
    }
}

fn links(text: &[u8]) -> impl Iterator<Item = std::result::Result<Link<'_>, &'static str>> {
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

impl Audit {
    fn new(Verify { checkpoint, signer, identity, .. }: &Verify) -> Result<Self> {
        let read = |path: &Path| {
            std::fs::read_to_string(path)
                .map(|text| text.trim_start_matches('\u{feff}').to_owned())
                .map_err(|error| unreadable(path, &error))
        };
        let signer = signer.as_deref().map(|path| {
            VerifyingKey::from_public_key_pem(read(path)?.trim()).map_err(|_| {
                Invalid(format!("{} is not an Ed25519 public key in PEM form", path.display()))
            })
        });
        let (signer, mut ahead) = (signer.transpose()?, Vec::new());
        for path in checkpoint {
            let checkpoints: serde_json::Result<Vec<Checkpoint>> =
                serde_json::Deserializer::from_str(&read(path)?).into_iter().collect();
            let checkpoints = checkpoints.ok().filter(|found| !found.is_empty());
            for checkpoint in checkpoints.ok_or_else(|| {
                Invalid(format!("{} is not what `yeanay audit checkpoint` prints", path.display()))
            })? {
                match checkpoint.signer() {
                    None => bail!(
                        "{}: the checkpoint was changed: its signature does not hold",
                        path.display()
                    ),
                    Some(key) if signer.is_some_and(|signer| signer != key) => {
                        bail!("{}: another key signed the checkpoint", path.display())
                    }
                    Some(_) => ahead.push(checkpoint),
                }
            }
        }
        ahead.sort_by_key(|checkpoint| -checkpoint.events);
        let identities = identity.as_deref().map(|path| {
            let file = age::IdentityFile::from_buffer(read(path)?.as_bytes())
                .ok()
                .and_then(|file| file.into_identities().ok());
            file.ok_or_else(|| {
                Invalid(format!(
                    "{} is not an age identity file, as `age-keygen` writes",
                    path.display()
                ))
            })
        });
        let passed = ahead.split_off(ahead.partition_point(|checkpoint| checkpoint.events > 0));
        Ok(Self {
            chain: Verifier::default(),
            ahead,
            passed,
            opened: identities.transpose()?.map(|keys| (keys, Verifier::default())),
        })
    }

    fn check(&mut self, link: &Link) -> Result<()> {
        self.chain.check(link)?;
        while let Some(checkpoint) = self.ahead.pop_if(|checkpoint| checkpoint.events == link.seq) {
            if checkpoint.hash != link.hash {
                let from = self.passed.last().map_or(0, |passed| passed.events) + 1;
                bail!(
                    "the chain was rebuilt somewhere in events {from} to {}: it does not match the checkpoint of {}",
                    link.seq,
                    checkpoint.at
                );
            }
            self.passed.push(checkpoint);
        }
        let (Seal::Message(message), Some((keys, inner))) = (link.seal, &mut self.opened) else {
            return Ok(());
        };
        let open = || {
            let (message, mut text) = (BASE64_STANDARD.decode(message).ok()?, Vec::new());
            let mut reader = age::Decryptor::new_buffered(&*message)
                .ok()?
                .decrypt(keys.iter().map(|key| &**key as _))
                .ok()?;
            reader.read_to_end(&mut text).ok().map(|_| text)
        };
        let broken = |problem: &str| Broken { event: link.seq, problem: problem.into() };
        for link in links(
            &open().ok_or_else(|| broken("carries sealed contents that this key does not open"))?,
        ) {
            inner.check(&link.map_err(|problem| inner.broken(problem))?)?;
        }
        Ok((inner.hash == link.hash)
            .then_some(())
            .ok_or_else(|| broken("carries the sealed contents of other events"))?)
    }

    fn finish(self) -> Result<Exit> {
        self.chain.finish()?;
        self.opened.as_ref().map_or(Ok(()), |(_, inner)| inner.finish())?;
        if let Some(checkpoint) = self.ahead.first() {
            bail!(self.chain.broken(format!(
                "is missing: the checkpoint of {} has {} events",
                checkpoint.at,
                grouped(checkpoint.events as usize)
            )));
        }
        let (Verifier { events, hash, erased, sealed, .. }, mut out) = (self.chain, io::stdout());
        writeln!(
            out,
            "The chain is whole: {}, ending in {hash}.",
            count(events as usize, "event")
        )?;
        if erased > 0 {
            writeln!(out, "The contents of {} were erased by logged purges.", grouped(erased))?;
        }
        if sealed > 0 {
            let how = if self.opened.is_some() {
                "and match their hashes"
            } else {
                "and were not opened; --identity checks them too"
            };
            writeln!(out, "The contents of {} are sealed, {how}.", grouped(sealed))?;
        }
        match self.passed.last() {
            Some(last) => writeln!(
                out,
                "It matches the checkpoint of {} at event {}, signed by the key {}.",
                last.at,
                grouped(last.events as usize),
                last.key
            )?,
            None => writeln!(
                out,
                "Without --checkpoint, a cut tail or a rebuilt chain would not show."
            )?,
        }
        Ok(Exit::DONE)
    }
}
