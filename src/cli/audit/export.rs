//! Writes the chain as JSON Lines, in the clear or with its contents sealed.

use std::io::{self, BufWriter, IsTerminal as _, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::card::text::visible;
use crate::cli::progress::Progress;
use crate::model::Invalid;
use crate::model::audit::{Entry, Seal};
use crate::queue::Queue;

type Recipient = Box<dyn age::Recipient>;

#[expect(deprecated, reason = "X25519 keys are the ones that most people have")]
pub fn recipients(texts: &[String]) -> Result<Vec<Recipient>, Invalid> {
    // The text is not repeated, since the likely mistake is to give the secret key.
    let unusable = || {
        Invalid(
            "--seal takes an age public key, which starts with age1; `age-keygen -y KEY` prints it"
                .into(),
        )
    };
    let parse = |text: &str| -> Option<Recipient> {
        let post_quantum =
            text.parse::<age::pq::Recipient>().ok().map(|key| Box::new(key) as Recipient);
        post_quantum.or_else(|| Some(Box::new(text.parse::<age::x25519::Recipient>().ok()?)))
    };
    texts.iter().map(|text| parse(text.trim()).ok_or_else(unusable)).collect()
}

pub async fn write(queue: &dyn Queue, recipients: &[Recipient]) -> Result<()> {
    // This also records what has lapsed.
    queue.chain_end().await?;
    let (mut out, mut after) = (BufWriter::with_capacity(1 << 20, io::stdout()), 0);
    let progress = Progress::start("exporting", "event");
    // To the very end, so that a purge made meanwhile is there to account for what it erased.
    while let entries @ [.., last] = queue.events(after).await?.as_slice() {
        after = last.seq;
        progress.add(entries.len());
        let page = if recipients.is_empty() {
            lines(entries, |_| Seal::None)?
        } else {
            sealed(entries, recipients)?
        };
        match io::stdout().is_terminal() {
            true => String::from_utf8_lossy(&page)
                .lines()
                .try_for_each(|line| writeln!(out, "{}", visible(line)))?,
            false => out.write_all(&page)?,
        }
    }
    Ok(out.flush()?)
}

fn lines<'a>(entries: &[Entry], seal: impl Fn(usize) -> Seal<'a>) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    entries
        .iter()
        .enumerate()
        .try_for_each(|(index, entry)| entry.write(&mut page, seal(index)))?;
    Ok(page)
}

/// The last line carries an age message, which holds the same lines in the clear.
fn sealed(entries: &[Entry], recipients: &[Recipient]) -> Result<Vec<u8>> {
    let encryptor =
        age::Encryptor::with_recipients(recipients.iter().map(|recipient| &**recipient))?;
    let mut message = encryptor.wrap_output(Vec::new())?;
    message.write_all(&lines(entries, |_| Seal::None)?)?;
    let message = BASE64_STANDARD.encode(message.finish()?);
    Ok(lines(entries, |index| {
        if index + 1 == entries.len() { Seal::Message(&message) } else { Seal::Follows }
    })?)
}
