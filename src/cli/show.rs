//! `yeanay list` and `yeanay show`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;

use super::args::Format;
use super::output::{self, Exit, View as JsonView, tell};
use crate::card::clock::{Clock, brief};
use crate::card::text::visible;
use crate::card::{Card, plain, views};
use crate::model::proposal::{Proposal, State};
use crate::queue::{Administer, Propose, Review, View, now};

/// `is_whole` is false when a backend could not be read.
pub async fn list(
    queue: &(impl Review + Administer),
    all: bool,
    format: Format,
    is_whole: bool,
) -> Result<Exit> {
    queue.expire().await?;
    let (mut out, clock, mut listed) = (BufWriter::new(io::stdout()), Clock::local(now()), 0);
    let width = if all { State::ClosedElsewhere } else { State::Pending }.name().len();
    for view in [View::Pending].into_iter().chain(all.then_some(View::History)) {
        let mut after = None;
        while let rows @ [.., last] = queue.list(view, after).await?.as_slice() {
            after = Some(last.cursor);
            if format.json {
                // A few at a time: any of them may be as large as a proposal can be.
                for rows in rows.chunks(32) {
                    for detail in queue.expand(rows).await? {
                        write!(
                            out,
                            "{}\n{}",
                            if listed == 0 { "[" } else { "," },
                            output::to_json(&JsonView::of(&detail))?
                        )?;
                        listed += 1;
                    }
                }
                continue;
            }
            if listed == 0 {
                writeln!(out, "{:<12}  {:<width$}  {:<16}  EFFECT", "ID", "STATE", "AGE")?;
            }
            rows.iter().try_for_each(|row| table_row(&mut out, &row.proposal, width, &clock))?;
            listed += rows.len();
        }
    }
    match (format.json, listed) {
        (true, 0) => writeln!(out, "[]")?,
        (true, _) => writeln!(out, "\n]")?,
        (false, 0) if is_whole => tell(
            "nothing is waiting; send something with `yeanay run -- CMD` or `yeanay propose FILE`",
        ),
        (false, _) => {}
    }
    out.flush()?;
    Ok(if is_whole { Exit::DONE } else { Exit::FAILURE })
}

fn table_row(
    out: &mut impl Write,
    proposal: &Proposal,
    width: usize,
    clock: &Clock,
) -> io::Result<()> {
    let mut age = clock.age(proposal.created_at);
    if proposal.state == State::Pending {
        age = format!(
            "{age} of {}{}",
            brief(proposal.terms.budget),
            if proposal.budget_ends_at() <= clock.now { " OVER" } else { "" }
        );
    }
    writeln!(
        out,
        "{}  {:<width$}  {age:<16}  {}{}",
        proposal.id,
        proposal.state,
        visible(&proposal.headline.effect),
        crate::card::backend::origin(proposal)
            .map(|origin| format!("  ({origin})"))
            .unwrap_or_default()
    )
}

/// An agent can run this too, so it reads as a proposer and never has the private note.
pub async fn show(queue: &dyn Propose, id: &str, targets: bool, format: Format) -> Result<Exit> {
    let (detail, mut out) = (queue.status(id).await?, BufWriter::new(io::stdout()));
    let proposal = &detail.proposal;
    if format.json {
        output::print_json(&mut out, &detail)?;
    } else if targets {
        views::targets(&detail.action, proposal.terms.kind)
            .iter()
            .try_for_each(|target| writeln!(out, "{}", output::to_json(target)?))?;
    } else {
        let card = Card::new(&detail, &Clock::local(now()));
        let width = output::terminal_width().unwrap_or(100);
        plain::title(&card.effect, width).try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(
            out,
            "{} · {} · {} · revision {}\n{}\n",
            proposal.id,
            proposal.action_type,
            proposal.state,
            proposal.revision(),
            proposal.digest
        )?;
        plain::lines(&card.body, width).try_for_each(|line| writeln!(out, "{line}"))?;
    }
    out.flush()?;
    Ok(Exit::DONE)
}
