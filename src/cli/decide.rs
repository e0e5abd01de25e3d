//! The commands that change one proposal, and print how it then stands.

use std::io::{self, IsTerminal as _};

use anyhow::Result;

use super::args::Change;
use super::connection::Connection;
use super::home::Home;
use super::output::{self, Exit, tell};
use super::{deliver, documents};
use crate::model::proposal::{Claim, State};
use crate::model::receipt::Receipt;
use crate::queue::Rejection;

pub async fn run(home: &Home, connection: &Connection, change: Change) -> Result<Exit> {
    let connection = match &change {
        Change::Approve { id, .. }
        | Change::Reject { id, .. }
        | Change::Edit { id, .. }
        | Change::HandOver { id, .. }
        | Change::BreakGlass { id, .. } => home.locate(connection, id).await?,
        _ => connection.clone(),
    };
    // Read before deciding, so that a broken file cannot leave a decision with no way to its backend.
    let (queue, mirrors) = match &change {
        Change::Approve { id, .. } | Change::Reject { id, .. } => {
            (connection.queue(), deliver::mirrors_of(home, &connection, id).await?)
        }
        _ => (connection.queue(), None),
    };
    let (changed, format) = match change {
        Change::Approve { .. } | Change::BreakGlass { .. }
            if connection.is_ambient() && !io::stdin().is_terminal() =>
        {
            tell(
                "not approved: approving needs a terminal, so that an agent's shell call cannot approve its own proposal",
            );
            return Ok(Exit::REFUSED);
        }
        Change::Approve { id, digest, format } => {
            let approved = queue.approve(&id, digest).await?;
            if approved.state == State::Pending {
                tell("your approval is recorded; a second reviewer must approve it too");
            }
            (approved, format)
        }
        Change::Reject { id, reason, message, note, digest, format } => {
            (queue.reject(&id, digest, Rejection { reason, message, note }).await?, format)
        }
        Change::Edit { id, digest, set, format } => (queue.edit(&id, digest, &set).await?, format),
        Change::HandOver { id, to, format } => {
            let lasts = home.config()?.claim_idle.unwrap_or(Claim::LASTS);
            (queue.hand_over(&id, &to, lasts).await?, format)
        }
        Change::BreakGlass { id, digest, reason, format } => {
            let opened = queue.break_glass(&id, digest, &reason.unwrap_or_default()).await?;
            tell("the team is being told, and someone else must close the retrospective");
            (opened, format)
        }
        Change::Redeem { id, action_file, format } => {
            (queue.redeem(&id, documents::read_action(&action_file)?, false).await?, format)
        }
        Change::Report { id, status, detail, results, attempt, format } => {
            let results =
                results.as_deref().map(documents::read_results).transpose()?.unwrap_or_default();
            let receipt = Receipt { detail, results, goes_on: attempt, ..Receipt::new(status) };
            (queue.report(&id, receipt).await?, format)
        }
        Change::Withdraw { id, format } => {
            (queue.withdraw(&id, "the proposer took it back").await?, format)
        }
    };
    let (changed, exit) = match (&mirrors, &connection) {
        (Some((mirrors, _)), Connection::Local(engine)) => {
            deliver::deliver(mirrors, engine, changed).await?
        }
        _ => (changed, Exit::DONE),
    };
    if format.json {
        output::print_json(&mut io::stdout(), &queue.status(&changed.id).await?)?;
    } else {
        output::print_line(&mut io::stdout(), &changed)?;
    }
    Ok(exit)
}
