//! What has been said so far, and so what is to be said next.

use super::{figures, help, questions, reading};
use crate::card::clock::in_words;
use crate::card::document::Role;
use crate::card::spoken::without_symbols;
use crate::console::health;
use crate::console::message::{News, Shown};
use crate::console::state::{Layer, Phase, PickerKind, State};
use crate::model::digest::Digest;
use crate::model::proposal::State as Stage;
use crate::model::time::Period;
use crate::queue::Cursor;

pub const ROWS_A_PAGE: usize = 10;

/// What the last line asked to hear.
#[derive(Debug, Clone, PartialEq)]
pub enum Topic {
    /// The page of the list that starts at the selected row.
    List,
    /// The page after the last row that was heard.
    ListOnward,
    Card,
    Diff,
    /// The next page of the card.
    More,
    /// From the pager's position to the next line of this role.
    Part(Role),
    Match,
    Deadline,
    Status,
    Latency,
    Help,
    /// The open menu, form or list of files, from this item on.
    Question(usize),
    /// What an edit of this entry came to.
    Entry(usize),
    Remark(String),
}

#[derive(Debug, Default)]
pub struct Dialogue {
    /// The state's own notices, in order.
    pub notices: Vec<String>,
    pub news: News,
    pub(super) topic: Option<Topic>,
    /// The ids behind the numbers of the last list. Arrivals do not move them.
    pub(super) numbered: Vec<String>,
    pub(super) last_heard: Option<Cursor>,
    /// Where the next page of the card, form or list of files starts.
    pub(super) next_line: usize,
    pub(super) next_item: usize,
    /// `next` goes to the next match, and not the next page.
    pub(super) follows_matches: bool,
    /// The form's entry whose options were just listed.
    pub(super) choosing: Option<usize>,
    pub(super) deciding: bool,
    pub(super) saving: bool,
    /// The open card's id and its evidence, as last told.
    told_card: Option<(String, (usize, Option<Digest>))>,
    warned_of: Option<String>,
    told_outage: bool,
}

impl Dialogue {
    pub fn new(state: &State) -> Self {
        Self {
            topic: Some(if state.open.is_some() { Topic::Card } else { Topic::List }),
            ..Self::default()
        }
    }

    pub fn prompt(&self, state: &State) -> &'static str {
        match &state.layer {
            Some(Layer::Menu(menu)) => menu.intent.name(),
            Some(Layer::Form(form)) if form.typing.is_some() => "value",
            Some(Layer::Form(_)) if self.choosing.is_some() => "option",
            Some(Layer::Form(_)) => "edit",
            Some(Layer::Picker(picker)) => match picker.kind {
                PickerKind::Commands => "commands",
                PickerKind::Files => "files",
                PickerKind::Runs => "runs",
                PickerKind::HandOver => "hand over",
            },
            _ if state.open.is_some() => "card",
            _ if state.latency.is_some() => "latency",
            _ if state.list.view == crate::queue::View::Pending => "queue",
            _ => "history",
        }
    }

    /// Whether what the last line started has got far enough to be told.
    pub fn can_answer(&self, state: &State) -> bool {
        let is_loaded = match &state.open {
            Some(_) => state.open_card().is_some_and(|card| !card.outdated),
            None if state.latency.as_ref().is_some_and(|view| view.report.is_none()) => false,
            None => state.outage.is_some() || state.list.is_loaded() && state.totals.is_some(),
        };
        is_loaded
            && match &state.layer {
                Some(Layer::Menu(menu)) => matches!(menu.phase, Phase::Open { .. }),
                Some(Layer::Form(form)) => !form.saving,
                _ => true,
            }
    }

    pub fn has_news(&self, state: &State) -> bool {
        !self.notices.is_empty()
            || self.news != News::default() && state.layer.is_none()
            || self.told_outage != state.outage.is_some()
            || self.expiry_warning(state).is_some()
            || self.checks_changed(state)
    }

    /// Everything due, and which lines of the card that covered.
    pub fn speak(&mut self, state: &State, page: usize) -> (Vec<String>, Shown) {
        let mut lines: Vec<_> =
            self.notices.drain(..).map(|notice| without_symbols(&notice)).collect();
        lines.dedup();
        self.choosing.take_if(|_| !matches!(state.layer, Some(Layer::Form(_))));
        if std::mem::replace(&mut self.told_outage, state.outage.is_some())
            != state.outage.is_some()
        {
            let queue = &state.settings.queue;
            lines.push(state.outage.as_ref().map_or(format!("{queue} is back."), |outage| {
                format!("{queue} is down: {}", outage.why)
            }));
        }
        if self.checks_changed(state) {
            lines.push("Checks changed. Type card to read it again.".into());
        }
        self.told_card = state
            .open_card()
            .map(|card| (card.proposal.id.clone(), card.proposal.evidence_stamp()));
        if std::mem::take(&mut self.saving) && state.layer.is_none() {
            self.topic = Some(Topic::Card);
        }
        if std::mem::take(&mut self.deciding) && state.open.is_none() {
            lines.push(self.renumber(state));
        }
        let (mut shown, card) = (Shown::default(), state.open_card());
        match (self.topic.take(), card) {
            (Some(Topic::Remark(remark)), _) => lines.push(remark),
            (Some(Topic::Help), _) => lines.extend(help::lines(state)),
            (Some(Topic::Status), _) => {
                lines.push(reading::totals(state));
                lines.extend(
                    health::report(state)
                        .into_iter()
                        .map(|text| text.string.trim().to_owned())
                        .filter(|line| !line.is_empty()),
                );
            }
            (Some(Topic::Latency | Topic::List), None) if let Some(view) = &state.latency => {
                lines.extend(figures::lines(state, view))
            }
            (Some(topic @ (Topic::List | Topic::ListOnward)), None) => {
                lines.extend(self.list(state, topic == Topic::ListOnward))
            }
            (Some(Topic::Deadline), Some(card)) => {
                lines.push(reading::standing(state, &card.proposal))
            }
            (Some(Topic::Question(from)), _) => {
                lines.extend(questions::ask(self, state, from, page))
            }
            (Some(Topic::Entry(at)), Some(_)) => {
                lines.extend(questions::after_edit(self, state, at))
            }
            (Some(topic), Some(card)) => {
                shown.body = self.read(&topic, state, card, page, &mut lines)
            }
            _ => {}
        }
        if let Some(warning) = self.expiry_warning(state) {
            self.warned_of.clone_from(&state.open);
            lines.push(warning);
        }
        // A read-back or a form is not interrupted by other proposals.
        if state.layer.is_none() && self.news != News::default() {
            lines.push(format!(
                "News: {}. {}",
                std::mem::take(&mut self.news),
                reading::totals(state)
            ));
        }
        (lines, shown)
    }

    fn checks_changed(&self, state: &State) -> bool {
        let now = state.open_card().map(|card| &card.proposal);
        now.zip(self.told_card.as_ref())
            .is_some_and(|(now, (id, evidence))| now.id == *id && now.evidence_stamp() != *evidence)
    }

    /// Given once for a card, in the last minute or quarter of its life.
    fn expiry_warning(&self, state: &State) -> Option<String> {
        let proposal = &state.open_card()?.proposal;
        let expires_at = proposal
            .expires_at
            .filter(|_| proposal.state == Stage::Pending && self.warned_of != state.open)?;
        let (left, margin) = (
            expires_at - state.clock.now,
            Period(proposal.terms.expires_in.0 / 4).min(Period::minutes(1)),
        );
        (left <= margin).then(|| {
            format!(
                "Expires in {}, and then nothing runs. This is the only warning.",
                in_words(left)
            )
        })
    }

    fn list(&mut self, state: &State, onward: bool) -> Vec<String> {
        let selected = state.list.row(state.list.selected).map(|row| row.cursor);
        if onward && selected <= self.last_heard {
            return vec!["End of the list.".into()];
        }
        if !onward {
            self.numbered.clear();
        }
        let first_number = self.numbered.len() + 1;
        self.number_from(state, state.list.selected);
        self.news = News::default();
        reading::list(state, first_number)
    }

    fn renumber(&mut self, state: &State) -> String {
        self.numbered.clear();
        self.number_from(state, state.list.selected);
        let next = state.list.row(state.list.selected);
        let next = next.map(|row| {
            let before = match state.list.selected {
                0 => String::new(),
                rows => format!(" For the {rows} before it, type list."),
            };
            format!("{before} The list is renumbered; 1 opens: {}", row.proposal.headline.effect)
        });
        let is_filtered = !state.list.filter.text().is_empty();
        let otherwise = if is_filtered {
            " Nothing else matches the filter; type back to clear it."
        } else {
            ""
        };
        format!("{}{}", reading::totals(state), next.as_deref().unwrap_or(otherwise))
    }

    fn number_from(&mut self, state: &State, first: usize) {
        for row in (first..first + ROWS_A_PAGE).map_while(|index| state.list.row(index)) {
            self.numbered.push(row.proposal.id.clone());
            self.last_heard = Some(row.cursor);
        }
    }
}
