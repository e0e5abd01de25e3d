//! `yeanay list` and `yeanay show`.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};

use anyhow::Result;

use super::args::{Format, List};
use super::connection::Connection;
use super::deliver::tell_of;
use super::home::Home;
use super::output::{self, Exit, tell};
use crate::card::clock::{Clock, brief};
use crate::card::text::visible;
use crate::card::{Card, plain, views};
use crate::model::proposal::{Proposal, State};
use crate::model::team::Whose;
use crate::model::view::ProposalView;
use crate::queue::{Browse, Cursor, Propose, Row, View, now};

/// One queue's view, read a batch at a time.
struct Reader<'a> {
    queue: &'a dyn Browse,
    rows: VecDeque<Row>,
    after: Option<Cursor>,
}

/// The next rows in the order of all the views together. They are all from one queue.
async fn next_rows<'a>(
    readers: &mut Vec<Reader<'a>>,
    view: View,
    whose: Whose,
) -> Result<Option<(&'a dyn Browse, Vec<Row>)>> {
    for reader in readers.iter_mut().filter(|reader| reader.rows.is_empty()) {
        reader.rows = reader.queue.list(view, whose, reader.after).await?.into();
        reader.after = reader.rows.back().map(|row| row.cursor);
    }
    readers.retain(|reader| !reader.rows.is_empty());
    readers.sort_by_key(|reader| reader.rows[0].cursor.place);
    let until = readers.get(1).map_or(i64::MAX, |next| next.rows[0].cursor.place);
    Ok(readers.first_mut().map(|first| {
        // A few at a time: any of them may be as large as a proposal can be.
        let next = first.rows.iter().take(32).take_while(|row| row.cursor.place <= until);
        let count = next.take_while(|row| row.proposal.bytes < 1 << 20).count().max(1);
        (first.queue, first.rows.drain(..count).collect())
    }))
}

pub async fn list(
    home: &Home,
    connection: &Connection,
    List { all, mine, groups, format }: List,
) -> Result<Exit> {
    let (mut health, mut servers) = (Vec::new(), Vec::new());
    match connection {
        Connection::Local(engine) => health = home.config()?.mirrors(engine)?.refresh(None).await?,
        Connection::Server(server, _) => health.extend(server.probe().await.into_iter().skip(1)),
    }
    for server in home.other_servers(connection)? {
        let own = server.probe().await;
        servers.extend(own[0].outage.is_none().then_some(server));
        health.extend(own);
    }
    let is_whole = tell_of(&health);
    let whose = if mine {
        Whose::Mine
    } else if groups {
        Whose::Groups
    } else {
        Whose::All
    };
    let (mut out, clock, mut listed) = (BufWriter::new(io::stdout()), Clock::local(now()), 0);
    let width = if all { State::ClosedElsewhere } else { State::Pending }.name().len();
    for view in [View::Pending].into_iter().chain(all.then_some(View::History)) {
        let queues = [connection.queue() as &dyn Browse]
            .into_iter()
            .chain(servers.iter().map(|server| server as _));
        let mut readers =
            queues.map(|queue| Reader { queue, rows: VecDeque::new(), after: None }).collect();
        while let Some((queue, rows)) = next_rows(&mut readers, view, whose).await? {
            if format.json {
                for detail in
                    queue.expand(&rows.iter().map(|row| row.cursor).collect::<Vec<_>>()).await?
                {
                    write!(
                        out,
                        "{}\n{}",
                        if listed == 0 { "[" } else { "," },
                        output::to_json(&ProposalView::of(&detail))?
                    )?;
                    listed += 1;
                }
                continue;
            }
            if listed == 0 {
                writeln!(out, "{:<12}  {:<width$}  {:<16}  EFFECT", "ID", "STATE", "AGE")?;
            }
            rows.iter().try_for_each(|row| {
                table_row(&mut out, &row.proposal, width, !servers.is_empty(), &clock)
            })?;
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
    names_server: bool,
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
    let server =
        proposal.vantage.as_ref().filter(|_| names_server).map(|vantage| vantage.server.clone());
    let holder = proposal
        .claim
        .as_ref()
        .filter(|_| proposal.vantage.is_some())
        .map(|claim| format!("held by {}", claim.by));
    let remarks: Vec<_> = [
        server,
        crate::card::backend::origin(proposal),
        crate::card::team::progress(proposal),
        holder,
    ]
    .into_iter()
    .flatten()
    .collect();
    let remarks =
        if remarks.is_empty() { String::new() } else { format!("  ({})", remarks.join(", ")) };
    writeln!(
        out,
        "{}  {:<width$}  {age:<16}  {}",
        proposal.id,
        proposal.state,
        visible(&format!("{}{remarks}", proposal.headline.effect))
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
