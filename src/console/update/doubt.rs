//! A decision whose answer was lost. The reviewer is told what came of it, once the server is back.

use crate::card::document::Tone;
use crate::console::message::Effect;
use crate::console::state::{Doubt, State};
use crate::model::proposal::{Proposal, State as Stage};

impl State {
    pub(super) fn doubt_decision(&mut self) {
        let Some(before) = self.work.deciding.take() else { return };
        self.effects.push(Effect::LoadProposal(before.id.clone()));
        self.work.doubt = Some(Doubt { before, told_to_wait: false });
    }

    /// It stays in doubt while it waits, since the decision may be only late.
    pub(super) fn settle_doubt(&mut self, now: &Proposal) {
        let Some(doubt) = self.work.doubt.as_mut().filter(|doubt| doubt.before.id == now.id) else {
            return;
        };
        let news = if doubt.before.awaits_retrospective() && !now.awaits_retrospective() {
            "Its retrospective is closed".into()
        } else if doubt.before.state == Stage::Pending && now.state != Stage::Pending {
            format!("It is {}", now.story())
        } else if let Some(vote) = now.votes.get(doubt.before.votes.len()) {
            format!("{} has approved it, as the first of two", vote.by)
        } else if std::mem::replace(&mut doubt.told_to_wait, true) {
            return;
        } else {
            let effect = &now.headline.effect;
            return self.say(
                Tone::Warning,
                format!("Your decision has not arrived, so this still waits: {effect}"),
            );
        };
        self.work.doubt = None;
        self.say(Tone::Warning, format!("{}. {news}", now.headline.effect));
    }
}
