//! What commands print, and their exit codes.

use std::io::{self, Write};

use serde::Serialize;

use crate::card::text::visible;
use crate::model::Invalid;
use crate::model::action::Action;
use crate::model::checks::Check;
use crate::model::delivery::Progress;
use crate::model::digest::Digest;
use crate::model::edit::Change;
use crate::model::policy::Ruling;
use crate::model::proposal::{Decision, Earlier, Outcome, Proposal, State};
use crate::model::receipt::TargetResult;
use crate::model::submission::Origin;
use crate::model::time::Time;
use crate::queue::{self, Detail};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const FAILURE: Self = Self(1);
    pub const BAD_INPUT: Self = Self(2);
    pub const REFUSED: Self = Self(3);
    pub const NOT_RUN: Self = Self(125);
    /// What a shell shows for a program ended by SIGPIPE.
    pub const CLOSED_PIPE: Self = Self(141);

    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<queue::Error>() {
            Some(queue::Error::Refused(_)) => Self::REFUSED,
            Some(queue::Error::Invalid(_) | queue::Error::Field(_)) => Self::BAD_INPUT,
            _ if error.is::<Invalid>() => Self::BAD_INPUT,
            _ if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
            {
                Self::CLOSED_PIPE
            }
            _ => Self::FAILURE,
        }
    }
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

/// `None` unless standard output is a terminal that knows its size.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0)?;
    Some(usize::from(size.ws_col).max(30))
}

/// A remark on standard error. It may quote an agent, so it is escaped.
pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "yeanay: {}", visible(text));
}

/// `ID STATE DIGEST`, then whatever more there is to say.
pub fn print_line(out: &mut impl Write, proposal: &Proposal) -> io::Result<()> {
    let story = proposal.story();
    let more = match proposal.state {
        State::Pending => format!("because {}", proposal.ruling.because),
        state => story
            .strip_prefix(state.name())
            .unwrap_or(&story)
            .trim_start_matches([':', ' '])
            .to_owned(),
    };
    let revision = if proposal.revision() > 1 {
        format!("(edited, revision {}) ", proposal.revision())
    } else {
        String::new()
    };
    writeln!(
        out,
        "{} {} {} {revision}{}",
        proposal.id,
        proposal.state,
        proposal.digest,
        visible(&more)
    )
}

pub fn print_json(out: &mut impl Write, detail: &Detail) -> io::Result<()> {
    writeln!(out, "{}", to_json(&View::of(detail))?)
}

/// JSON that is also safe to print: hidden characters are written as `\u` escapes.
pub fn to_json(value: &impl Serialize) -> io::Result<String> {
    let json = serde_json::to_string(value)?;
    if crate::card::text::hidden_characters(&json).next().is_none() {
        return Ok(json);
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match crate::card::text::is_hidden(c) {
            true => {
                safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")))
            }
            false => safe.push(c),
        }
    }
    Ok(safe)
}

/// A proposal in `--json`. It has no place for a private note.
#[derive(Serialize)]
pub struct View<'a> {
    id: &'a str,
    state: State,
    revision: usize,
    digest: Digest,
    effect: &'a str,
    class: &'a str,
    action: Option<&'a Action>,
    changes: Vec<Change>,
    checks: &'a [Check],
    blocker: &'a Option<String>,
    decision: &'a Option<Decision>,
    outcome: &'a Option<Outcome>,
    results: &'a [TargetResult],
    backend: Option<Mirrored<'a>>,
    delivery: Option<Progress>,
    ruling: &'a Ruling,
    earlier: &'a Option<Earlier>,
    claimed_by: Option<&'a str>,
    key: &'a Option<String>,
    origin: &'a Origin,
    rationale: &'a Option<String>,
    created_at: Time,
    presented_at: Option<Time>,
    opened_at: Option<Time>,
    decided_at: Option<Time>,
    executed_at: Option<Time>,
    budget_ends_at: Time,
    expires_at: Option<Time>,
    grant_ends_at: Option<Time>,
    purged_at: Option<Time>,
}

#[derive(Serialize)]
struct Mirrored<'a> {
    name: &'a str,
    place: &'a str,
    call: usize,
    calls: usize,
}

impl<'a> View<'a> {
    pub fn of(detail: &'a Detail) -> Self {
        let proposal = &detail.proposal;
        Self {
            id: &proposal.id,
            state: proposal.state,
            revision: proposal.revision(),
            digest: proposal.digest,
            effect: &proposal.headline.effect,
            class: &proposal.terms.class,
            action: proposal.purged_at.is_none().then_some(&detail.action),
            changes: detail.changes(),
            checks: &detail.checks,
            blocker: &detail.blocker,
            decision: &proposal.decision,
            outcome: &proposal.outcome,
            results: &detail.results,
            backend: proposal.ticket.as_ref().map(|ticket| Mirrored {
                name: &ticket.backend,
                place: &ticket.place,
                call: ticket.call + 1,
                calls: ticket.calls,
            }),
            delivery: proposal.progress(),
            ruling: &proposal.ruling,
            earlier: &proposal.earlier,
            claimed_by: proposal.claim.as_ref().map(|claim| claim.by.as_str()),
            key: &proposal.key,
            origin: &proposal.origin,
            rationale: &detail.rationale,
            created_at: proposal.created_at,
            presented_at: proposal.presented_at,
            opened_at: proposal.opened_at,
            decided_at: proposal.decided_at,
            executed_at: proposal.executed_at,
            budget_ends_at: proposal.budget_ends_at(),
            expires_at: proposal.expires_at,
            purged_at: proposal.purged_at,
            grant_ends_at: proposal.lapses_at.filter(|_| proposal.state == State::Approved),
        }
    }
}
