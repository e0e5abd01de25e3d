//! What commands print, and their exit codes.

use std::io::{self, Write};

use serde::Serialize;

use crate::card::text::visible;
use crate::model::Invalid;
use crate::model::proposal::{Proposal, State};
use crate::model::view::ProposalView;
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
            Some(queue::Error::Refused(_) | queue::Error::Forbidden(_)) => Self::REFUSED,
            Some(queue::Error::Invalid(_) | queue::Error::Field(_) | queue::Error::NotFound(_)) => {
                Self::BAD_INPUT
            }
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
        State::Pending => {
            let holder = proposal.claim.as_ref().map(|claim| format!("held by {}", claim.by));
            let remarks = crate::card::team::progress(proposal).into_iter().chain(holder);
            remarks.fold(format!("because {}", proposal.ruling.because), |line, remark| {
                format!("{line}; {remark}")
            })
        }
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
    writeln!(out, "{}", to_json(&ProposalView::of(detail))?)
}

pub fn to_json(value: &impl Serialize) -> io::Result<String> {
    Ok(crate::card::text::safe_json(serde_json::to_string(value)?))
}
