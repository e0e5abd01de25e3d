//! `yeanay propose`. A result is printed only after its proposal is durably stored.

use std::io::{self, BufWriter, Read, Write as _};
use std::path::Path;

use anyhow::Result;
use tokio::sync::mpsc;

use super::args::Format;
use super::documents::{self, Document, Splitter};
use super::output::{self, Exit, tell};
use super::progress::Progress;
use crate::gates::off_duty_words;
use crate::model::Invalid;
use crate::model::proposal::{Source, State};
use crate::model::submission::Submission;
use crate::queue::{self, Detail, Propose};

/// What a read brings is stored at once: a file goes in large batches, and a pipe line by line.
const READ_BYTES: usize = 1 << 20;
/// More would be quicker still, but would keep a reviewer's decision waiting.
const MOST_IN_A_COMMIT: usize = 2000;

/// The line that a proposal starts on, and it or an error that starts with its place.
type Located<T> = (usize, std::result::Result<T, String>);

pub async fn run(queue: &dyn Propose, path: &Path, wait: bool, format: Format) -> Result<Exit> {
    let (name, input) = documents::open(path)?;
    let (parsed, mut batches) = mpsc::channel(1);
    std::thread::spawn(move || read(input, &parsed));
    // Waiting for one decision must not hold back the proposals after it.
    let (stored, mut answers) = mpsc::unbounded_channel();
    let storing = async {
        let stored = stored;
        // A pipe may rightly be silent for hours.
        let progress = path.is_file().then(|| Progress::start("storing", "proposal"));
        while let Some(batch) = batches.recv().await {
            let batch = batch.map_err(|error| Invalid(format!("{name}: {error}")))?;
            let answers = store(queue, batch, wait).await?;
            progress.iter().for_each(|progress| progress.add(answers.len()));
            let pending = answers
                .iter()
                .filter_map(|(_, answer)| answer.as_ref().ok())
                .filter(|detail| detail.proposal.state == State::Pending);
            for detail in pending {
                let (id, off_duty) = (&detail.proposal.id, off_duty_words(detail));
                match (wait, off_duty) {
                    (true, words) => tell(&format!(
                        "waiting for a decision on {id}{}",
                        words.map(|words| format!("; {words}")).unwrap_or_default()
                    )),
                    (false, Some(words)) => tell(&format!("{id}: {words}")),
                    (false, None) => {}
                }
            }
            drop(stored.send(answers));
        }
        anyhow::Ok(())
    };
    let printing = async {
        let (mut out, mut exits) = (BufWriter::new(io::stdout()), Vec::new());
        while let Some(batch) = answers.recv().await {
            for (line, mut answer) in batch {
                if let (Ok(detail), true) = (&mut answer, wait) {
                    out.flush()?;
                    *detail = queue.wait(&detail.proposal.id, None).await?;
                }
                exits.push(print(&mut out, &name, (line, answer), wait, format)?);
            }
            out.flush()?;
        }
        anyhow::Ok(exits)
    };
    let (mut storing, mut printing) = (std::pin::pin!(storing), std::pin::pin!(printing));
    // If storing fails, what was stored before is still reported.
    let exits = tokio::select! {
        biased;
        stored = &mut storing => printing.await.and_then(|exits| stored.map(|()| exits))?,
        exits = &mut printing => exits?,
    };
    if exits.is_empty() {
        return Err(Invalid(format!("{name} holds no proposal")).into());
    }
    Ok([Exit::BAD_INPUT, Exit::REFUSED]
        .into_iter()
        .find(|worst| exits.contains(worst))
        .unwrap_or(Exit::DONE))
}

fn read(
    mut input: Box<dyn Read + Send>,
    batches: &mpsc::Sender<io::Result<Vec<Located<Submission>>>>,
) {
    let (mut splitter, mut bytes) = (Splitter::default(), vec![0; READ_BYTES]);
    let parse = |document: Document| {
        let submission = |json| {
            Submission::try_from(json)
                .map_err(|problem| format!("line {}: {problem}", document.line))
        };
        (document.line, document.parse().and_then(submission))
    };
    loop {
        let length = match input.read(&mut bytes) {
            Ok(length) => length,
            Err(error) => return drop(batches.blocking_send(Err(error))),
        };
        let mut documents = splitter.feed(&bytes[..length]);
        let overfull = splitter.is_overfull();
        documents.extend((length == 0 || overfull).then(|| splitter.finish()).flatten());
        let mut parsed = documents.into_iter().map(parse);
        while parsed.len() > 0 {
            if batches.blocking_send(Ok(parsed.by_ref().take(MOST_IN_A_COMMIT).collect())).is_err()
            {
                return;
            }
        }
        if overfull {
            return drop(batches.blocking_send(Err(io::Error::other(
                "nothing after the oversized proposal was read",
            ))));
        }
        if length == 0 {
            return;
        }
    }
}

async fn store(
    queue: &dyn Propose,
    batch: Vec<Located<Submission>>,
    hold: bool,
) -> Result<Vec<Located<Detail>>> {
    let mut valid = Vec::new();
    let slots: Vec<_> = batch
        .into_iter()
        .map(|(line, parsed)| (line, parsed.map(|submission| valid.push(submission))))
        .collect();
    let mut answers = queue.propose(&Source::external("propose"), valid, hold).await?.into_iter();
    let fill = |(line, slot): Located<()>| {
        let answer = match slot.map(|()| answers.next()) {
            Err(problem) => Err(problem),
            Ok(Some(Ok(detail))) => Ok(detail),
            Ok(Some(Err(queue::Error::Invalid(problem)))) => Err(format!("line {line}: {problem}")),
            Ok(Some(Err(error))) => return Err(error.into()),
            Ok(None) => anyhow::bail!("the queue gave no answer for line {line}"),
        };
        Ok((line, answer))
    };
    slots.into_iter().map(fill).collect()
}

fn print(
    out: &mut impl io::Write,
    name: &str,
    (line, answer): Located<Detail>,
    waited: bool,
    format: Format,
) -> io::Result<Exit> {
    let detail = match answer {
        Ok(detail) => detail,
        Err(problem) => {
            let error = format!("{name}, {problem}");
            tell(&error);
            match format.json {
                true => writeln!(
                    out,
                    "{}",
                    output::to_json(&serde_json::json!({"error": error, "line": line}))?
                )?,
                false => writeln!(out, "- invalid line {line}")?,
            }
            return Ok(Exit::BAD_INPUT);
        }
    };
    if format.json {
        output::print_json(out, &detail)?
    } else {
        output::print_line(out, &detail.proposal)?
    }
    // A retry of something that has already run is no go-ahead either.
    let go_ahead = if waited {
        detail.proposal.state == State::Approved
    } else {
        detail.proposal.state != State::Refused
    };
    Ok(if go_ahead { Exit::DONE } else { Exit::REFUSED })
}
