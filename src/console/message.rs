//! What goes into an update, and what comes out. Both are plain values, so tests need no runtime.

use std::ops::Range;
use std::sync::Arc;

use super::intent::Intent;
use super::keymap::Key;
use super::pager::Position;
use super::state::{Face, MenuFocus};
use crate::card::Card;
use crate::card::document::{Document, Mark};
use crate::card::layout::Layout;
use crate::card::text::count;
use crate::model::digest::Digest;
use crate::model::edit::Assignment;
use crate::model::latency::{Report, Scope};
use crate::model::mirrored::Health;
use crate::model::proposal::Proposal;
use crate::model::team::Whose;
use crate::model::time::Period;
use crate::queue::{
    Cursor, Detail, Error, Moment, Page, Preview, Query, Rejection, Result, Totals, Version, View,
};

#[derive(Debug)]
pub enum Message {
    Key(Key),
    Paste(String),
    Order(Order),
    Tick,
    Drawn(Shown),
    Changed(Result<Version>),
    Page(Query, Result<Page>),
    Totals(Totals),
    Backends(Vec<Health>),
    Latency(Scope, Result<Report>),
    Card(String, Result<Box<(Detail, Card)>>),
    Face(String, Digest, Face, Document),
    /// The latest record of a proposal.
    Proposal(Box<Proposal>),
    Decorated(Arc<Document>, usize, Vec<Vec<Mark>>),
    Previewed(Vec<Assignment>, Result<Preview>),
    Done(Change, Result<Box<Proposal>>),
    /// For the card with this id.
    Colleagues(String, Result<Vec<String>>),
    /// What was saved in `$EDITOR`.
    Edited(std::result::Result<String, String>),
    /// How an errand went.
    Told(std::result::Result<String, String>),
}

/// What a line that was typed in line mode comes to.
#[derive(Debug, Clone, PartialEq)]
pub enum Order {
    Nothing,
    Do(Intent),
    Open(String),
    /// Back to the list, whatever is open.
    Leave,
    /// Back to the card itself, from its raw view or another.
    CloseFace,
    /// Closes the menu, wherever its focus is.
    Cancel,
    SelectRow(usize),
    SelectAfter(Cursor),
    Whose(Whose),
    Filter(String),
    Search(String),
    /// An item of the open menu, form or picker.
    Choose(usize),
    Narrow(String),
    /// The latency screen, for a window or all time.
    Latency(Option<Period>),
    Write(MenuFocus, String),
    /// For the form's selected entry: typed text, or one of its options.
    Value(String),
    Option(usize),
    Save,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct News {
    pub arrived: usize,
    pub went_over: usize,
    pub emergencies: usize,
}

impl News {
    pub fn add(&mut self, more: Self) {
        self.arrived += more.arrived;
        self.went_over += more.went_over;
        self.emergencies += more.emergencies;
    }
}

impl std::fmt::Display for News {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let arrived = (self.arrived > 0).then(|| count(self.arrived, "new proposal"));
        let went_over =
            (self.went_over > 0).then(|| format!("{} went over budget", self.went_over));
        let emergency = (self.emergencies > 0).then(|| "emergency access was used".to_owned());
        f.write_str(
            &emergency.into_iter().chain(arrived).chain(went_over).collect::<Vec<_>>().join(", "),
        )
    }
}

/// What a frame put in front of the reviewer.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shown {
    /// The first row of the list, and how many rows fit.
    pub list: Option<(usize, usize)>,
    pub body: Option<ShownBody>,
    /// How far a menu's middle is scrolled, after keeping it within bounds.
    pub panel_scroll: usize,
    pub latency_scroll: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ShownBody {
    pub layout: Layout,
    pub height: usize,
    pub top: Position,
    /// Lines, and which of their bytes.
    pub shows: Vec<(usize, Range<usize>)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    Watch(Version),
    LoadPage(Query),
    LoadTotals(Option<Moment>),
    LoadLatency(Scope),
    PrepareFilter(View),
    LoadCard(String),
    LoadProposal(String),
    LoadColleagues(String),
    BuildFace(Arc<Detail>, Face),
    Decorate(Arc<Document>, Range<usize>),
    Preview {
        id: String,
        seen: Digest,
        assignments: Vec<Assignment>,
    },
    /// Changes are made one at a time, in order.
    Change(String, Change),
    Export(Arc<Detail>),
    Recover(String),
    Oversee(Intervention),
    /// For whatever owns the terminal.
    Terminal(Control),
}

impl Effect {
    /// Whether the reviewer is waiting for it. The others follow any change or key, or only leave a record.
    pub fn is_asked_for(&self) -> bool {
        !matches!(
            self,
            Self::LoadPage(_)
                | Self::LoadTotals(_)
                | Self::LoadLatency(_)
                | Self::LoadCard(_)
                | Self::LoadProposal(_)
                | Self::Change(
                    _,
                    Change::Claim { take_over: false, .. } | Change::Release | Change::OpenRaw
                )
        )
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Claim { lasts: Period, take_over: bool },
    Release,
    HandOver { to: String, lasts: Period },
    OpenRaw,
    Approve(Digest),
    Reject(Digest, Rejection),
    Edit(Digest, Vec<Assignment>),
    BreakGlass(Digest, String),
    CloseRetrospective { justified: bool, note: String },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Intervention {
    LockVault,
    RevokeRun(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Control {
    OpenEditor(String),
    Announce(News),
    Redraw,
    Suspend,
    Quit,
}

impl Change {
    pub fn is_decision(&self) -> bool {
        matches!(
            self,
            Self::Approve(_)
                | Self::Reject(..)
                | Self::BreakGlass(..)
                | Self::CloseRetrospective { .. }
        )
    }
}

/// What to say of a decision that failed.
pub fn undecided(error: &Error) -> String {
    match error {
        Error::Unanswered(_) => format!("Perhaps not decided: {error}"),
        _ => format!("Not decided: {error}"),
    }
}
