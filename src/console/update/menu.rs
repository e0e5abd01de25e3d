//! The menus: the only way to a decision, to emergency access, or to close its retrospective.
//!
//! A terminal cannot tell a paste, a held key or its own late reply from typing. So a menu is
//! drawn only after a short silence, takes a choice only once it has been drawn, and sends that
//! choice only after another short silence. A person never notices either wait.

use crate::card::clock::brief;
use crate::card::document::Tone;
use crate::console::field::Field;
use crate::console::intent::Intent;
use crate::console::keymap::Key;
use crate::console::message::{Change, Effect, undecided};
use crate::console::state::{CardView, Layer, Menu, MenuFocus, Phase, State};
use crate::model::proposal::{Proposal, RejectReason, State as Stage};
use crate::model::time::Period;
use crate::queue::{Error, Rejection, Result};

const SILENCE_BEFORE_MENU: Period = Period(50);
const SILENCE_AFTER_CHOICE: Period = Period(15);

impl Menu {
    pub fn title(&self) -> &'static str {
        match self.intent {
            Intent::Approve => "Approve?",
            Intent::Reject => "Reject?",
            Intent::BreakGlass => "Break the glass?",
            _ => "In retrospect?",
        }
    }

    /// Whether its choice lets the action run, so that it must list the dangers.
    pub fn lets_through(&self) -> bool {
        matches!(self.intent, Intent::Approve | Intent::BreakGlass)
    }

    /// Each with its label and what it is for.
    pub fn fields(&self) -> &'static [(MenuFocus, &'static str, &'static str)] {
        const NOTE: (MenuFocus, &str, &str) = (MenuFocus::Note, "Note", "optional, private");
        match self.intent {
            Intent::Approve => &[],
            Intent::Reject => &[(MenuFocus::Message, "Message", "optional, for the agent"), NOTE],
            Intent::BreakGlass => {
                &[(MenuFocus::Message, "Reason", "required; others are told at once")]
            }
            _ => &[NOTE],
        }
    }

    pub fn field(&self, focus: MenuFocus) -> &Field {
        if focus == MenuFocus::Note { &self.note } else { &self.message }
    }

    fn change(&self, choice: usize) -> Option<Change> {
        let [message, note] = [&self.message, &self.note].map(|field| field.text().to_owned());
        Some(match self.intent {
            Intent::Approve => Change::Approve(self.digest),
            Intent::Reject => {
                let reason = *RejectReason::ALL.get(choice)?;
                Change::Reject(
                    self.digest,
                    Rejection { reason, message: Some(message), note: Some(note) },
                )
            }
            Intent::BreakGlass => Change::BreakGlass(self.digest, message),
            _ => Change::CloseRetrospective { justified: choice == 0, note },
        })
    }
}

/// What the menu offers on this card, or why it cannot open.
fn choices(intent: Intent, card: &CardView) -> std::result::Result<Vec<String>, String> {
    let CardView { detail, proposal, .. } = card;
    let only = |words: &str| Ok(vec![words.to_owned()]);
    let needed = detail.team.as_ref().map_or(1, |team| team.approvals_needed);
    match intent {
        Intent::Approve if let Some(why) = detail.cannot_approve() => {
            Err(format!("Cannot be approved: {why}."))
        }
        Intent::Approve if needed == 1 => only("Approve this action"),
        Intent::Approve if detail.proposal.votes.is_empty() => {
            only("Approve this action, as the first of two")
        }
        Intent::Approve => only("Approve this action, as the second; it then runs"),
        Intent::Reject if let Some(why) = detail.cannot_reject() => {
            Err(format!("Cannot be rejected: {why}."))
        }
        Intent::Reject => {
            let words =
                |(first, rest): (&str, &str)| first.to_ascii_uppercase() + &rest.replace('_', " ");
            Ok(RejectReason::ALL.iter().map(|reason| words(reason.name().split_at(1))).collect())
        }
        Intent::BreakGlass if card.may_break_glass() => only(&format!(
            "Let this run within {}, and open a retrospective",
            brief(proposal.emergency_grant())
        )),
        Intent::BreakGlass => Err("Policy gives you no emergency access to this card.".into()),
        _ if proposal.awaits_retrospective() => {
            Ok(vec!["Emergency access was justified".into(), "It was not justified".into()])
        }
        _ => Err("This card has no open retrospective.".into()),
    }
}

impl State {
    pub(super) fn open_menu(&mut self, intent: Intent) {
        // Neither of the others waits for a claim.
        let card = if matches!(intent, Intent::Approve | Intent::Reject) {
            self.decidable_card()
        } else {
            self.open_card()
        };
        let Some((digest, choices)) = card.map(|card| (card.digest(), choices(intent, card)))
        else {
            return;
        };
        let choices = match choices {
            Ok(choices) => choices,
            Err(why) => return self.say(Tone::Danger, why),
        };
        let phase = Phase::Opening(self.clock.now + SILENCE_BEFORE_MENU);
        let focus = if intent == Intent::BreakGlass && !self.settings.line_mode {
            MenuFocus::Message
        } else {
            MenuFocus::Nothing
        };
        let (message, note) = (Field::default(), Field::default());
        self.layer = Some(Layer::Menu(Menu {
            intent,
            digest,
            phase,
            choices,
            focus,
            message,
            note,
            scroll: 0,
        }));
    }

    /// Handles the keys whose timing matters. Returns false to let a key go the usual way.
    pub(super) fn menu_takes(&mut self, key: Key, intent: Option<Intent>) -> bool {
        let settled = self.is_settled();
        let Some(Layer::Menu(menu)) = &mut self.layer else { return false };
        let in_field = matches!(menu.focus, MenuFocus::Message | MenuFocus::Note);
        let number = key
            .typed()
            .and_then(|c| c.to_digit(10))
            .and_then(|digit| (digit as usize).checked_sub(1));
        let choice = match (menu.focus, intent) {
            (MenuFocus::Choice(choice), Some(Intent::Select)) => Some(choice),
            _ => number.filter(|choice| *choice < menu.choices.len() && !in_field),
        };
        match (menu.phase, choice) {
            (Phase::Sending, _) =>
            // It cannot be called back, so nothing may look like cancelling it.
            {
                return key.typed().is_some()
                    || !matches!(intent, Some(Intent::Quit | Intent::Suspend));
            }
            (Phase::Opening(_) | Phase::Chosen(..), _)
            | (Phase::Open { drawn: false }, Some(_)) => self.stray(),
            (Phase::Open { .. }, Some(_)) if number.is_some() && !settled => self.stray(),
            (Phase::Open { .. }, Some(choice)) => self.choose(choice),
            (Phase::Open { .. }, None) => {
                menu.phase = Phase::Open { drawn: false };
                return false;
            }
        }
        true
    }

    pub(super) fn choose(&mut self, choice: usize) {
        match &mut self.layer {
            Some(Layer::Menu(menu))
                if menu.intent == Intent::BreakGlass && menu.message.text().trim().is_empty() =>
            {
                menu.focus = MenuFocus::Message;
                self.say(Tone::Warning, "Give a reason first.");
            }
            Some(Layer::Menu(menu)) if menu.phase == (Phase::Open { drawn: true }) => {
                let sent_at = self.clock.now + SILENCE_AFTER_CHOICE;
                (menu.focus, menu.phase) =
                    (MenuFocus::Choice(choice), Phase::Chosen(choice, sent_at));
                self.control = None;
            }
            _ => self.stray(),
        }
    }

    /// Waits for a silence and shows the menu again, as if it had just been asked for.
    pub(super) fn reopen_menu(&mut self) {
        if let Some(Layer::Menu(menu)) = &mut self.layer {
            menu.phase = Phase::Opening(self.clock.now + SILENCE_BEFORE_MENU);
        }
    }

    /// Whether a menu is waiting for a silence, so that any input now is part of a burst.
    pub(in crate::console) fn is_amid_burst(&self) -> bool {
        matches!(&self.layer, Some(Layer::Menu(menu)) if matches!(menu.phase, Phase::Opening(_) | Phase::Chosen(..)))
    }

    pub(super) fn act_in_menu(&mut self, intent: Intent) -> bool {
        let Some(Layer::Menu(menu)) = &mut self.layer else { return false };
        let (last, fields) = (menu.choices.len() - 1, menu.fields());
        let [first_field, last_field] =
            [fields.first(), fields.last()].map(|field| field.map(|(focus, ..)| *focus));
        menu.focus = match (intent, menu.focus) {
            (Intent::Back | Intent::Select, MenuFocus::Message | MenuFocus::Note) => {
                MenuFocus::Nothing
            }
            (Intent::Back, _) => {
                self.layer = None;
                return true;
            }
            (Intent::NextControl, focus) if focus == last_field.unwrap_or(MenuFocus::Choice(0)) => {
                self.control = Some(Intent::Back);
                MenuFocus::Nothing
            }
            (Intent::NextControl, MenuFocus::Nothing | MenuFocus::Choice(_))
                if let Some(field) = first_field =>
            {
                field
            }
            (Intent::PreviousControl, MenuFocus::Nothing | MenuFocus::Choice(_))
                if let Some(field) = last_field =>
            {
                field
            }
            (Intent::NextControl | Intent::Down, MenuFocus::Message) if fields.len() > 1 => {
                MenuFocus::Note
            }
            (Intent::PreviousControl | Intent::Up, MenuFocus::Note) if fields.len() > 1 => {
                MenuFocus::Message
            }
            (
                Intent::NextControl | Intent::PreviousControl | Intent::Up | Intent::Down,
                MenuFocus::Message | MenuFocus::Note,
            ) => MenuFocus::Nothing,
            (Intent::Down | Intent::NextControl, MenuFocus::Nothing) => MenuFocus::Choice(0),
            (Intent::Up, MenuFocus::Nothing) => MenuFocus::Choice(last),
            (Intent::Up | Intent::Down, MenuFocus::Choice(choice)) => {
                MenuFocus::Choice(intent.moved(choice, last + 1, 0).unwrap_or(choice))
            }
            (Intent::PageUp | Intent::Left, focus) => {
                menu.scroll = menu.scroll.saturating_sub(3);
                focus
            }
            (Intent::PageDown | Intent::Right, focus) => {
                menu.scroll += 3;
                focus
            }
            (Intent::Select | Intent::NextControl | Intent::PreviousControl, focus) => focus,
            // The key that opened the menu, held a little too long.
            (_, focus) if intent == menu.intent => focus,
            _ => return false,
        };
        true
    }

    pub(super) fn advance_menu(&mut self) {
        let (Some(Layer::Menu(menu)), Some(id)) = (&mut self.layer, &self.open) else { return };
        match menu.phase {
            Phase::Opening(at) if at <= self.clock.now => menu.phase = Phase::Open { drawn: false },
            Phase::Chosen(choice, at) if at <= self.clock.now => {
                menu.phase = Phase::Sending;
                self.work.deciding = self.card.as_ref().map(|card| card.proposal.clone());
                self.effects
                    .extend(menu.change(choice).map(|change| Effect::Change(id.clone(), change)));
            }
            _ => {}
        }
    }

    pub(super) fn decided(&mut self, result: Result<Box<Proposal>>) {
        let proposal = match result {
            Ok(proposal) => proposal,
            Err(error) => {
                match (&mut self.layer, &error) {
                    (Some(Layer::Menu(menu)), Error::Invalid(_)) => {
                        (menu.phase, menu.focus) =
                            (Phase::Open { drawn: false }, MenuFocus::Message)
                    }
                    _ => self.layer = None,
                }
                // The refusal may rest on a policy newer than the card.
                let is_away = matches!(error, Error::Unavailable(_) | Error::Unanswered(_));
                self.card.iter_mut().for_each(|card| card.outdated |= !is_away);
                if matches!(error, Error::Unanswered(_)) {
                    self.doubt_decision();
                }
                return self.say(Tone::Danger, undecided(&error));
            }
        };
        self.work.doubt.take_if(|doubt| doubt.before.id == proposal.id);
        if proposal.state == Stage::Pending {
            let (digest, effect) = (proposal.digest.short(), &proposal.headline.effect);
            self.say(
                Tone::Good,
                format!("You approved {digest}; it waits for a second reviewer: {effect}"),
            );
            return self.pass_on(&proposal.id);
        }
        let verdict = match proposal.decision.as_ref().and_then(|decision| decision.reason) {
            Some(reason) if proposal.state == Stage::Rejected => format!("Rejected ({reason})"),
            _ if proposal.awaits_retrospective() => "Used emergency access on".to_owned(),
            _ if proposal.emergency.is_some() => "Closed the retrospective of".to_owned(),
            _ => "Approved".to_owned(),
        };
        let onward = proposal.ticket.as_ref().map(|ticket| match ticket.calls {
            _ if self.is_down(&ticket.backend) && proposal.state == Stage::Approved => {
                format!(
                    ", held while {} is down, for up to {}",
                    ticket.backend,
                    brief(proposal.terms.grant_lasts)
                )
            }
            _ if self.is_down(&ticket.backend) => {
                format!(", held while {} is down", ticket.backend)
            }
            1 => format!(", sending to {}", ticket.backend),
            calls => format!(", sending to {} once all {calls} calls are decided", ticket.backend),
        });
        let (digest, effect) = (proposal.digest.short(), &proposal.headline.effect);
        self.say(Tone::Good, format!("{verdict} {digest}{}: {effect}", onward.unwrap_or_default()));
        self.list.remove(&proposal.id);
        self.load_totals();
        if super::backends::is_on_its_way(&proposal) {
            // The mirror or gate may already have moved it on.
            self.effects.push(Effect::LoadProposal(proposal.id.clone()));
            self.deliveries.push(*proposal);
        }
        (self.layer, self.open, self.card, self.control) = (None, None, None, None);
    }
}
