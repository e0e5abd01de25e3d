//! Holds the open card's claim while the reviewer is there, and lets it lapse when they are not.

use crate::card::document::Tone;
use crate::console::message::{Change, Effect};
use crate::console::state::{CardView, State};
use crate::model::proposal::{Proposal, State as Stage};
use crate::model::time::Period;
use crate::queue::{Error, Result};

impl State {
    /// How much of a claim is used before a key renews it, and how long before its end the warning comes.
    fn claim_margin(&self) -> Period {
        Period(self.settings.claim_lasts.0 / 4).min(Period::minutes(1))
    }

    /// Called on every sign of life. Most of them write nothing.
    pub(super) fn keep_claim(&mut self) {
        let Some(CardView { proposal, detail, .. }) = self.open_card() else { return };
        let renew_before = self.clock.now + self.settings.claim_lasts - self.claim_margin();
        let wanted = self.rival(proposal).is_none()
            && !detail.is_read_only()
            && proposal
                .claim
                .as_ref()
                .is_none_or(|claim| claim.until < renew_before || claim.session.is_none());
        if proposal.state == Stage::Pending && wanted && !self.work.claiming {
            self.claim(false);
        }
    }

    pub(super) fn take_over(&mut self) {
        match self.open_card().and_then(|card| self.rival(&card.proposal)) {
            Some(rival) => {
                self.work.taking_from = Some(rival.to_owned());
                self.claim(true)
            }
            None => self.say(Tone::Plain, "Nobody else holds this card."),
        }
    }

    pub(super) fn ask_for_colleagues(&mut self) {
        let id = self.decidable_card().map(|card| card.proposal.id.clone());
        self.effects.extend(id.map(Effect::LoadColleagues));
    }

    pub(super) fn colleagues_loaded(&mut self, id: &str, names: Result<Vec<String>>) {
        match names {
            _ if self.open.as_deref() != Some(id) || self.layer.is_some() => {}
            Ok(names) if names.is_empty() => {
                self.say(Tone::Plain, "Nobody else may decide this card.")
            }
            Ok(names) => self.show_colleagues(names),
            Err(error) => self.say(Tone::Danger, error.to_string()),
        }
    }

    pub(super) fn hand_over(&mut self, to: String) {
        let change = Change::HandOver { to, lasts: self.settings.claim_lasts };
        self.effects.extend(self.open.clone().map(|id| Effect::Change(id, change)));
        self.close_card();
    }

    pub(super) fn handed_over(&mut self, to: &str, result: Result<Box<Proposal>>) {
        match result {
            Ok(proposal) => {
                self.say(Tone::Good, format!("Handed to {to}: {}", proposal.headline.effect));
                if self.open.as_ref() == Some(&proposal.id) {
                    self.pass_on(&proposal.id);
                }
            }
            Err(error) => self.say(Tone::Danger, format!("Not handed over: {error}")),
        }
    }

    fn claim(&mut self, take_over: bool) {
        self.work.claiming = true;
        let change = Change::Claim { lasts: self.settings.claim_lasts, take_over };
        self.effects.extend(self.open.clone().map(|id| Effect::Change(id, change)));
    }

    pub(super) fn claimed(&mut self, result: Result<Box<Proposal>>) {
        self.work.claiming = false;
        let rival = self.work.taking_from.take();
        match result {
            Ok(proposal) => {
                // Another card may have been opened while this claim was on its way.
                let moved_on = self.open.as_ref() != Some(&proposal.id);
                if let Some(rival) = rival.filter(|_| !moved_on) {
                    self.say(Tone::Good, format!("You have taken this card over from {rival}."));
                }
                self.proposal_changed(*proposal);
                if moved_on {
                    self.keep_claim();
                }
            }
            // Whatever caused a refusal is a change to the proposal, and is announced as one.
            Err(Error::Refused(_)) => {}
            Err(error) => self.say(Tone::Danger, format!("The card could not be claimed: {error}")),
        }
    }

    pub(super) fn warn_of_idle_claim(&mut self) {
        let Some(CardView { proposal, .. }) = self.open_card() else { return };
        let Some(claim) = proposal.claim.as_ref().filter(|_| self.rival(proposal).is_none()) else {
            return;
        };
        let until = claim.until;
        if until - self.clock.now <= self.claim_margin()
            && !self.work.claiming
            && self.work.warned_of_claim.replace(until) != Some(until)
        {
            let at = self.clock.time(until);
            self.say(
                Tone::Warning,
                format!("This card is idle, so your claim ends at {at}. Enter claims it again."),
            );
        }
    }
}
