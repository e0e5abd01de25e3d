//! Checks a chain, from an export or the store, and against checkpoints.

use std::io::{self, Read as _, Write as _};
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::DecodePublicKey as _;

use super::read_export;
use crate::card::text::{count, grouped};
use crate::cli::args::Verify;
use crate::cli::documents;
use crate::cli::home::file_error;
use crate::cli::output::Exit;
use crate::cli::progress::Progress;
use crate::model::Invalid;
use crate::model::audit::{Broken, Link, Seal, Verifier};
use crate::model::checkpoint::Checkpoint;
use crate::queue::Queue;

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

pub fn file(path: &Path, options: &Verify) -> Result<Exit> {
    let ((name, input), mut audit) = (documents::open(path)?, Audit::new(options)?);
    let _telling = Progress::start("verifying", "event");
    let followed = read_export::follow(input, |link| match link {
        Ok(link) => audit.check(link),
        Err(problem) => Err(audit.chain.broken(*problem).into()),
    });
    // That is also what a failed export leaves.
    let is_empty = audit.chain.events == 0 && audit.ahead.is_empty();
    followed
        .and_then(|()| if is_empty { bail!("it has no events") } else { audit.finish() })
        .context(name)
}

impl Audit {
    fn new(Verify { checkpoint, signer, identity, .. }: &Verify) -> Result<Self> {
        let read = |path: &Path| {
            std::fs::read_to_string(path)
                .map(|text| text.trim_start_matches('\u{feff}').to_owned())
                .map_err(|error| file_error(path, &error))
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
        for link in read_export::links(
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
            writeln!(
                out,
                "The contents of {} were erased by logged purges.",
                count(erased, "event")
            )?;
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
