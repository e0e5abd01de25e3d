//! Turns each message into a change of state and a list of effects.

mod backends;
mod card;
mod claim;
mod doubt;
mod edit;
mod keys;
pub(super) mod latency;
mod menu;
mod news;
mod orders;
mod picker;
mod vault;

use std::sync::Arc;

use super::intent::Intent;
use super::message::{Change, Control, Effect, Message, Shown};
use super::pager::Pager;
use super::state::{Layer, Phase, State};
use crate::card::document::Tone;
use crate::model::mirrored::Outage;
use crate::model::proposal::{Proposal, State as Stage};
use crate::model::team::Whose;
use crate::model::time::{Period, Time};
use crate::queue::{Error, Version};

/// No queue has this version, so watching for another returns at once.
const UNKNOWN_VERSION: Version = Version(-1);

impl State {
    pub(super) fn update(&mut self, message: Message, now: Time) -> Vec<Effect> {
        self.clock.now = now;
        self.work.opening &= !matches!(message, Message::Key(_) | Message::Page(_, Err(_)));
        match message {
            Message::Key(key) => self.press(key),
            Message::Paste(text) => self.paste(&text),
            Message::Order(order) => self.obey(order),
            Message::Tick => self.tick(),
            Message::Drawn(shown) => self.drawn(&shown),
            Message::Changed(Ok(version)) => self.changed(version),
            Message::Changed(Err(error)) => {
                self.work.watching = false;
                self.fail(&error);
            }
            Message::Page(query, page) => {
                match &page {
                    Ok(_) => self.outage = None,
                    Err(error) => self.fail(error),
                }
                self.list.receive(&query, page.ok());
                if self.work.opening {
                    self.open_selected();
                }
                // Also after an outage, which may have ended the last watch.
                if self.outage.is_none() {
                    self.watch();
                }
            }
            Message::Totals(totals) => self.totals_loaded(totals),
            Message::Card(id, loaded) => self.card_loaded(id, loaded),
            Message::Face(id, digest, face, document) => {
                let card = self.open_card_mut();
                if let Some(card) =
                    card.filter(|card| card.proposal.id == id && card.digest() == digest)
                {
                    card.face = Some((face, Pager::new(document)));
                }
            }
            Message::Proposal(proposal) => {
                self.settle_doubt(&proposal);
                self.follow_delivery(&proposal);
                self.proposal_changed(*proposal);
            }
            Message::Backends(health) => self.backends_changed(health),
            Message::Decorated(document, first_line, marks) => {
                self.work.decorating = false;
                let pager = self.card.as_mut().map(|card| card.pager_mut());
                if let Some(pager) = pager.filter(|pager| Arc::ptr_eq(&pager.document, &document)) {
                    pager.decorate(first_line, marks);
                }
            }
            Message::Previewed(assignments, preview) => self.previewed(&assignments, preview),
            Message::Latency(scope, report) => self.latency_loaded(scope, report),
            Message::Done(Change::Release, _) => self.list.refresh(),
            Message::Done(Change::OpenRaw, _) => {}
            Message::Done(Change::Claim { .. }, result) => self.claimed(result),
            Message::Colleagues(id, names) => self.colleagues_loaded(&id, names),
            Message::Done(Change::HandOver { to, .. }, result) => self.handed_over(&to, result),
            Message::Done(Change::Edit(..), result) => self.edit_saved(result),
            Message::Done(
                Change::Approve(_)
                | Change::Reject(..)
                | Change::BreakGlass(..)
                | Change::CloseRetrospective { .. },
                result,
            ) => self.decided(result),
            Message::Edited(text) => self.editor_closed(text),
            Message::Told(Ok(done)) => self.say(Tone::Good, done),
            Message::Told(Err(problem)) => self.say(Tone::Danger, problem),
        }
        self.effects.extend(self.list.next_query().map(Effect::LoadPage));
        self.load_wanted_card();
        std::mem::take(&mut self.effects)
    }

    /// When the next [`Message::Tick`] is due. Idle with only minutes on screen, that is seldom.
    pub(super) fn next_tick(&self) -> Time {
        const SELDOM: Period = Period::seconds(10);
        let now = self.clock.now;
        let counts_seconds = |proposal: &Proposal| {
            let (soon, minute) = (now + SELDOM, Period::minutes(1));
            let goes_over = (now..=soon).contains(&proposal.due_at());
            proposal.state == Stage::Pending
                && (now - proposal.created_at <= minute
                    || proposal.expires_at.is_some_and(|at| at - soon <= minute)
                    || goes_over)
        };
        let busy = self.open.is_some()
            || self.outage.is_some()
            || self.list.rows().iter().any(|row| counts_seconds(&row.proposal));
        let step = if busy { Period::seconds(1) } else { SELDOM };
        let next = Time((now.0 / step.0 + 1) * step.0).or_sooner(self.news_due_at());
        match &self.layer {
            Some(Layer::Menu(menu))
                if let Phase::Opening(at) | Phase::Chosen(_, at) = menu.phase =>
            {
                at.min(next)
            }
            _ => next,
        }
    }

    /// Carries out an intent where the focus is. Returns false if it means nothing there.
    fn act(&mut self, intent: Intent) -> bool {
        match (intent, self.control.take()) {
            (Intent::Select, Some(control)) => return self.act(control),
            (Intent::Back, Some(_)) if self.layer.is_none() => return true,
            (Intent::NextControl, from @ Some(_)) => return self.step_control(from, 1),
            (Intent::PreviousControl, from @ Some(_)) => return self.step_control(from, -1),
            _ => {}
        }
        match (intent, &self.layer) {
            (Intent::Redraw, _) => self.effects.push(Effect::Terminal(Control::Redraw)),
            (Intent::LockVault, _) => self.lock_vault(),
            (Intent::Suspend, _) => self.effects.push(Effect::Terminal(Control::Suspend)),
            (Intent::Quit, _) => {
                self.close_card();
                self.effects.push(Effect::Terminal(Control::Quit));
            }
            (_, Some(Layer::Menu(_))) => return self.act_in_menu(intent),
            (_, Some(Layer::Form(_))) => return self.act_in_form(intent),
            (_, Some(Layer::Picker(_))) => return self.act_in_picker(intent),
            (_, Some(Layer::Filter)) => return self.act_in_filter(intent),
            (_, Some(Layer::Search(_))) => return self.act_in_search(intent),
            (_, Some(Layer::Backends(_))) => return self.act_in_backends(intent),
            (Intent::Backends, None) => self.layer = Some(Layer::Backends(0)),
            (Intent::Latency, None) if self.latency.is_none() || self.open.is_some() => {
                self.show_latency(latency::WEEK)
            }
            (Intent::Runs, None) => self.show_runs(),
            (Intent::Help, None) => self.show_help(),
            (Intent::NextControl, None) => return self.step_control(None, 1),
            (Intent::PreviousControl, None) => return self.step_control(None, -1),
            (_, None) if self.open.is_some() => return self.act_on_card(intent),
            (_, None) if self.latency.is_some() => return self.act_on_latency(intent),
            (_, None) => return self.act_on_list(intent),
        }
        true
    }

    fn act_on_list(&mut self, intent: Intent) -> bool {
        if let Some(index) = intent.moved(self.list.selected, self.list.total(), self.list.height) {
            self.list.select(index);
            return true;
        }
        match intent {
            Intent::Select => self.open_selected(),
            Intent::Search => {
                if !self.list.filter.text().is_empty() {
                    self.clear_filter();
                }
                self.layer = Some(Layer::Filter);
                self.effects.push(Effect::PrepareFilter(self.list.view));
            }
            Intent::Whose => {
                self.list.show(Whose::ALL[(self.list.whose as usize + 1) % Whose::ALL.len()])
            }
            Intent::Back if !self.list.filter.text().is_empty() => self.clear_filter(),
            Intent::Back if self.list.view == crate::queue::View::Pending => {}
            Intent::History | Intent::Back => self.list.switch_view(),
            _ if self.list.total() > 0 => {
                let open = self.settings.keymap.hint(Intent::Select);
                self.say(Tone::Plain, format!("Open the card first, with {open}."));
            }
            _ => return false,
        }
        true
    }

    fn act_in_filter(&mut self, intent: Intent) -> bool {
        match intent {
            Intent::Select | Intent::NextControl => self.layer = None,
            Intent::Back => {
                self.layer = None;
                self.clear_filter();
            }
            Intent::Up | Intent::Down | Intent::PageUp | Intent::PageDown => {
                return self.act_on_list(intent);
            }
            _ => return false,
        }
        true
    }

    /// The selected row stays selected.
    fn clear_filter(&mut self) {
        self.list.filter = Default::default();
        self.list.refresh();
    }

    /// Tab goes through the controls, and then back to whatever is open.
    fn step_control(&mut self, from: Option<Intent>, step: isize) -> bool {
        let stops: Vec<_> =
            std::iter::once(None).chain(self.tab_stops().into_iter().map(Some)).collect();
        let current = stops.iter().position(|stop| *stop == from).unwrap_or(0);
        self.control = stops[(current as isize + step).rem_euclid(stops.len() as isize) as usize];
        true
    }

    fn changed(&mut self, version: Version) {
        self.effects.push(Effect::Watch(version));
        self.list.refresh();
        self.load_totals();
        self.load_latency(true);
        self.work.failed_card = None;
        let watched = self.card.iter().map(|card| &card.proposal).chain(&self.deliveries);
        let watched = watched.chain(self.work.doubt.iter().map(|doubt| &doubt.before));
        self.effects.extend(watched.map(|proposal| Effect::LoadProposal(proposal.id.clone())));
    }

    fn watch(&mut self) {
        if !std::mem::replace(&mut self.work.watching, true) {
            self.effects.push(Effect::Watch(UNKNOWN_VERSION));
        }
    }

    fn fail(&mut self, error: &Error) {
        self.outage =
            Some(Outage::continuing(self.outage.as_ref(), error.to_string(), self.clock.now));
    }

    fn tick(&mut self) {
        self.advance_menu();
        self.warn_of_idle_claim();
        self.announce();
        self.load_latency(false);
        if self.outage.is_some() {
            self.list.refresh();
            self.watch();
        }
        // Going over budget is no event, so the count is read again when it may have changed.
        let (since, now) = (self.work.totals_at, self.clock.now);
        let crossed = self
            .list
            .rows()
            .iter()
            .any(|row| since < row.proposal.due_at() && row.proposal.due_at() <= now);
        let is_due = match self.totals {
            Some(totals) => {
                totals.over_budget < totals.pending
                    && (crossed || now - since > Period::seconds(30))
            }
            // The first reading may have failed.
            None => self.work.watching && now - since > Period::seconds(1),
        };
        if is_due {
            self.load_totals();
        }
    }

    fn drawn(&mut self, shown: &Shown) {
        if let Some((top, height)) = shown.list {
            let grew = height > self.list.height;
            (self.list.top, self.list.height) = (top, height);
            if grew && self.list.page.is_some() {
                self.list.select(self.list.selected);
            }
        }
        if let (Some(latency), Some(scroll)) = (&mut self.latency, shown.latency_scroll) {
            latency.scroll = scroll;
        }
        if let Some(Layer::Backends(scroll)) = &mut self.layer {
            *scroll = shown.panel_scroll;
        }
        if let Some(Layer::Menu(menu)) = &mut self.layer {
            menu.scroll = shown.panel_scroll;
            if let Phase::Open { drawn } = &mut menu.phase {
                *drawn = true;
            }
        }
        let (Some(body), Some(card)) = (&shown.body, &mut self.card) else { return };
        (self.layout.width, self.body_height) = (body.layout.width, body.height);
        let pager = card.pager_mut();
        pager.record(body);
        if let Some(lines) =
            pager.undecorated(body).filter(|_| !self.work.decorating && !self.settings.line_mode)
        {
            self.work.decorating = true;
            self.effects.push(Effect::Decorate(pager.document.clone(), lines));
        }
    }
}
