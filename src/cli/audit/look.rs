//! Looking back at one action, and drawing approved ones for a second look.

use std::io::{self, BufWriter, IsTerminal as _, Write};

use anyhow::Result;

use crate::card::clock::Clock;
use crate::card::text::{count, grouped};
use crate::card::{Card, plain, timeline, views};
use crate::cli::args::{Format, Verdict};
use crate::cli::home::Home;
use crate::cli::output::{self, tell};
use crate::model::proposal::{Proposal, State};
use crate::model::time::Period;
use crate::model::view::ProposalView;
use crate::queue::{Detail, Queue, now};

/// An agent can run this too, so it never has the private note.
pub async fn show(home: &Home, queue: &dyn Queue, id: &str, format: Format) -> Result<()> {
    let (detail, events, mut out) =
        (queue.status(id).await?, queue.timeline(id).await?, BufWriter::new(io::stdout()));
    if format.json {
        let mut json = serde_json::to_value(ProposalView::of(&detail))?;
        json["events"] = serde_json::to_value(events)?;
        writeln!(out, "{}", output::to_json(&json)?)?;
        return Ok(out.flush()?);
    }
    let (proposal, width) = (&detail.proposal, output::terminal_width().unwrap_or(120));
    plain::title(&proposal.headline.effect, width).try_for_each(|line| writeln!(out, "{line}"))?;
    writeln!(out, "{} · {}\n", proposal.id, proposal.action_type)?;
    plain::lines(&timeline::envelope(&detail, &events, &Clock::local(now())), width)
        .try_for_each(|line| writeln!(out, "{line}"))?;
    if proposal.purged_at.is_none() {
        let at = proposal.decided_at.or(proposal.ended_at).unwrap_or(now());
        let same_policy = proposal.vantage.is_some()
            || home.policy()?.current()?.digest() == proposal.ruling.policy_digest;
        writeln!(
            out,
            "\n■ The card as it {}",
            if proposal.decided_at.is_some() { "was decided" } else { "last stood" }
        )?;
        if !same_policy {
            writeln!(
                out,
                "  Policy has changed since. Its ruling and checks are those of the time; notes from its schema are today's."
            )?;
        }
        let card = Card::new(&as_pending(&detail), &Clock::local(at));
        plain::lines(&card.body, width).try_for_each(|line| writeln!(out, "{line}"))?;
    }
    Ok(out.flush()?)
}

fn as_pending(detail: &Detail) -> Detail {
    if detail.proposal.presented_at.is_none() {
        return detail.clone();
    }
    let proposal = Proposal {
        state: State::Pending,
        decision: None,
        outcome: None,
        delivery: None,
        ..detail.proposal.clone()
    };
    Detail {
        blocker: detail.blocker.clone().filter(|_| detail.proposal.state == State::Pending),
        proposal,
        ..detail.clone()
    }
}

pub async fn sample(
    home: &Home,
    queue: &dyn Queue,
    wanted: usize,
    window: Option<Period>,
) -> Result<()> {
    let (ids, eligible) = queue.sample(wanted, window).await?;
    tell(&format!(
        "drew {} of {} that someone else or policy approved, and that had no second look yet",
        grouped(ids.len()),
        count(eligible, "action")
    ));
    for (id, number) in ids.iter().zip(1..) {
        writeln!(io::stdout(), "\nSample {number} of {}", ids.len())?;
        show(home, queue, id, Format { json: false }).await?;
        let (payload, mut out) = (views::raw(&queue.status(id).await?.action), io::stdout());
        writeln!(out)?;
        plain::lines(&payload, output::terminal_width().unwrap_or(120))
            .try_for_each(|line| writeln!(out, "{line}"))?;
        if !io::stdin().is_terminal() {
            writeln!(
                out,
                "\nTo record your verdict: yeanay audit verdict {id} agree|disagree [--note TEXT]"
            )?;
            continue;
        }
        loop {
            write!(
                out,
                "\nWas it right to approve {id}? Type agree or disagree, then any note; an empty line skips: "
            )?;
            out.flush()?;
            let Some(line) = io::stdin().lines().next().transpose()? else { return Ok(()) };
            let (word, note) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            match word.parse() {
                Ok(verdict) => {
                    record(
                        queue,
                        id,
                        verdict,
                        Some(note.trim().to_owned()).filter(|note| !note.is_empty()),
                    )
                    .await?
                }
                Err(_) if word.is_empty() => {}
                Err(_) => continue,
            }
            break;
        }
    }
    Ok(())
}

pub async fn record(
    queue: &dyn Queue,
    id: &str,
    verdict: Verdict,
    note: Option<String>,
) -> Result<()> {
    let id = queue.second_look(id, verdict == Verdict::Agree, note).await?.id;
    Ok(writeln!(io::stdout(), "Recorded that you {verdict} with the approval of {id}.")?)
}
