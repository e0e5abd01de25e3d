//! Everything that the console knows.

use std::sync::Arc;

use super::field::Field;
use super::form::Form;
use super::intent::Intent;
use super::keymap::Keymap;
use super::list::List;
use super::message::{Effect, News};
use super::pager::Pager;
use super::update::latency::Latency;
use crate::card::clock::Clock;
use crate::card::document::{Text, Tone};
use crate::card::layout::Layout;
use crate::model::digest::Digest;
use crate::model::keywords;
use crate::model::mirrored::{Health, Outage};
use crate::model::proposal::{Proposal, State as Stage};
use crate::model::time::{Period, Time};
use crate::queue::{Detail, Totals};

#[derive(Debug, Clone)]
pub struct Settings {
    pub keymap: Keymap,
    pub reviewer: String,
    /// The queue's name in the header.
    pub queue: String,
    /// A team server is among the queues.
    pub has_team: bool,
    /// How long an untouched card keeps its claim.
    pub claim_lasts: Period,
    pub line_mode: bool,
    /// Show times of day instead of ages, so that nothing changes while nothing happens.
    pub still: bool,
    pub ascii: bool,
    pub notices: Vec<Channel>,
}

keywords! {
    /// A way to tell the reviewer of new and over-budget proposals.
    Channel {
        Bell = "bell",
        Title = "title",
        /// OSC 9.
        Desktop = "desktop",
        /// OSC 777.
        Desktop777 = "desktop_777",
    }
}

#[derive(Debug)]
pub struct State {
    pub(super) settings: Settings,
    pub(super) clock: Clock,
    pub(super) list: List,
    pub(super) totals: Option<Totals>,
    pub(super) outage: Option<Outage>,
    pub(super) backends: Vec<Health>,
    /// Decisions made here that are still on their way to a backend.
    pub(super) deliveries: Vec<Proposal>,
    /// The open card, or else a preview of the selected row's. It lags while the next one loads.
    pub(super) card: Option<CardView>,
    /// The id of the open card.
    pub(super) open: Option<String>,
    /// The latency screen, which stands in for the list.
    pub(super) latency: Option<Latency>,
    pub(super) layer: Option<Layer>,
    /// The control that Tab has reached.
    pub(super) control: Option<Intent>,
    pub(super) notice: Option<Text>,
    /// How cards are laid out, and their height, as last drawn.
    pub(super) layout: Layout,
    pub(super) body_height: usize,
    /// When a key last looked like typing meant for somewhere else.
    pub(super) stray_at: Option<Time>,
    /// When a field closed under the reviewer, or they last typed on as if it had not.
    pub(super) cut_off_at: Option<Time>,
    pub(super) work: Work,
    pub(super) effects: Vec<Effect>,
}

/// A decision that was sent and not answered.
#[derive(Debug)]
pub struct Doubt {
    pub before: Proposal,
    pub told_to_wait: bool,
}

/// What has been asked for and has not come back, so that nothing is asked twice.
#[derive(Debug, Default)]
pub struct Work {
    pub watching: bool,
    pub loading_card: bool,
    /// The id whose card could not be loaded. It is tried again when the queue changes.
    pub failed_card: Option<String>,
    /// The view that the card being opened starts with.
    pub first_face: Option<Face>,
    pub decorating: bool,
    /// The selected row is to be opened once it has come.
    pub opening: bool,
    pub claiming: bool,
    /// Who held the card when its takeover was asked for.
    pub taking_from: Option<String>,
    /// The proposal as it stood when the last decision was sent.
    pub deciding: Option<Proposal>,
    pub doubt: Option<Doubt>,
    pub totals_at: Time,
    pub news: News,
    pub announced_at: Time,
    /// The end of the claim that the reviewer was last warned of.
    pub warned_of_claim: Option<Time>,
}

#[derive(Debug)]
pub struct CardView {
    /// Its server, if that is not the whole queue.
    pub server: Option<String>,
    /// What the card was built from. Decisions name this digest, because it is the one on screen.
    pub detail: Arc<Detail>,
    /// The latest record, which may be ahead of `detail`.
    pub proposal: Proposal,
    pub effect: String,
    pub dangers: Vec<String>,
    pub warnings: Vec<String>,
    pub body: Pager,
    /// Another view, shown in place of the body.
    pub face: Option<(Face, Pager)>,
    pub outdated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Face {
    Raw,
    Changes,
    Timeline,
}

/// What has the keyboard, above the list or card.
#[derive(Debug)]
pub enum Layer {
    Filter,
    Search(Field),
    Menu(Menu),
    Form(Box<Form>),
    Picker(Picker),
    /// The backends' health, and how far it is scrolled.
    Backends(usize),
}

#[derive(Debug)]
pub struct Menu {
    /// To approve, reject, break the glass or close a retrospective.
    pub intent: Intent,
    pub choices: Vec<String>,
    pub digest: Digest,
    pub phase: Phase,
    pub focus: MenuFocus,
    pub message: Field,
    pub note: Field,
    pub scroll: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Not shown yet. A key before this time means that the first was part of a burst.
    Opening(Time),
    /// Shown, or about to be. `drawn` is whether the last key's result has reached the screen.
    Open {
        drawn: bool,
    },
    /// A choice was made. A key before this time means that it was the start of a burst.
    Chosen(usize, Time),
    Sending,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MenuFocus {
    Nothing,
    Choice(usize),
    Message,
    Note,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PickerKind {
    Commands,
    Files,
    HandOver,
    Runs,
}

/// A list to choose from.
#[derive(Debug)]
pub struct Picker {
    pub kind: PickerKind,
    pub filter: Field,
    /// The last key moved the selection, so the cursor is there and not in the filter.
    pub moved: bool,
    pub items: Vec<(Text, Pick)>,
    /// The items that pass the filter.
    pub shown: Vec<usize>,
    pub selected: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Pick {
    Intent(Intent),
    Line(usize),
    /// The item's text is their name.
    Colleague,
    Card(String),
    /// To revoke.
    Run(String),
}

impl CardView {
    pub fn pager(&self) -> &Pager {
        self.face.as_ref().map_or(&self.body, |(_, pager)| pager)
    }

    pub fn pager_mut(&mut self) -> &mut Pager {
        self.face.as_mut().map_or(&mut self.body, |(_, pager)| pager)
    }

    /// Where it acts, as a decision reads it back.
    pub fn place(&self) -> Text {
        let server = self.server.as_ref().map(|server| format!("{server}: "));
        Text::from(server.unwrap_or_default()).then(crate::card::place(&self.detail.action))
    }

    pub fn may_break_glass(&self) -> bool {
        self.proposal.state == Stage::Pending
            && self.detail.team.as_ref().is_some_and(|team| team.may_break_glass)
    }

    pub fn digest(&self) -> Digest {
        self.detail.action.digest()
    }
}

impl State {
    /// `open` is the whole id of a card to start with.
    pub fn new(settings: Settings, clock: Clock, open: Option<String>) -> Self {
        Self {
            layout: Layout { ascii: settings.ascii, ..Layout::wrapped(80) },
            settings,
            clock,
            list: List::new(),
            totals: None,
            outage: None,
            backends: Vec::new(),
            deliveries: Vec::new(),
            card: None,
            open,
            latency: None,
            layer: None,
            control: None,
            notice: None,
            body_height: 20,
            stray_at: None,
            cut_off_at: None,
            work: Work::default(),
            effects: Vec::new(),
        }
    }

    /// Starts with a notice, which stays until the first key.
    pub fn greeting(mut self, text: &str) -> Self {
        self.say(Tone::Plain, text);
        self
    }

    /// The open card, once it has loaded.
    pub(super) fn open_card(&self) -> Option<&CardView> {
        self.card.as_ref().filter(|card| self.open.as_ref() == Some(&card.proposal.id))
    }

    pub(super) fn open_card_mut(&mut self) -> Option<&mut CardView> {
        self.card.as_mut().filter(|card| self.open.as_ref() == Some(&card.proposal.id))
    }

    /// Who else has claimed the proposal.
    pub(super) fn rival<'a>(&self, proposal: &'a Proposal) -> Option<&'a str> {
        let you = proposal.vantage.as_ref().map_or(&self.settings.reviewer, |vantage| &vantage.you);
        proposal.claim.as_ref().map(|claim| claim.by.as_str()).filter(|holder| holder != you)
    }

    /// Its server, if the console has several queues, and its backend.
    pub(super) fn origins(&self, proposal: &Proposal) -> impl Iterator<Item = String> {
        self.server_of(proposal).into_iter().chain(crate::card::backend::origin(proposal))
    }

    pub(super) fn server_of(&self, proposal: &Proposal) -> Option<String> {
        let server = proposal.vantage.as_ref().map(|vantage| vantage.server.clone());
        server.filter(|server| *server != self.settings.queue)
    }

    pub(super) fn is_down(&self, backend: &str) -> bool {
        self.backends.iter().any(|health| health.name == backend && health.outage.is_some())
    }

    /// How to ask for something: `Press t`, or `Type take over`.
    pub(super) fn how_to(&self, intent: Intent) -> String {
        match self.settings.line_mode {
            true => format!("Type {}", intent.words()),
            false => format!("Press {}", self.settings.keymap.hint(intent)),
        }
    }

    pub(super) fn say(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.notice = Some(Text::new(tone, text));
    }
}
