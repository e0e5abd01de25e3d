//! Tells the reviewer what became of their decisions, and when a backend fails.

use crate::card::document::{Text, Tone};
use crate::console::intent::Intent;
use crate::console::state::{Layer, State};
use crate::model::delivery::Progress;
use crate::model::mirrored::Health;
use crate::model::proposal::{Proposal, State as Stage};

/// Whether a backend has yet to take its decision, or a waiting gate to use its approval.
pub(super) fn is_on_its_way(proposal: &Proposal) -> bool {
    proposal.is_tracked() || proposal.state == Stage::Approved && proposal.waiter.is_some()
}

impl State {
    pub(super) fn follow_delivery(&mut self, proposal: &Proposal) {
        let is_earlier =
            |known: &Proposal| known.id == proposal.id && known.version < proposal.version;
        let Some(at) = self.deliveries.iter().position(is_earlier) else { return };
        let before = self.deliveries.swap_remove(at);
        self.deliveries.extend(is_on_its_way(proposal).then(|| proposal.clone()));
        if proposal.ticket.is_none() {
            if !proposal.has_started() && proposal.state != Stage::Approved {
                self.say(
                    Tone::Danger,
                    format!("Not run: {}. It is {}", proposal.headline.effect, proposal.story()),
                );
            }
            return;
        }
        let backend = proposal.ticket.as_ref().map_or("", |ticket| &ticket.backend);
        let why = proposal
            .outcome
            .as_ref()
            .and_then(|outcome| outcome.why.as_deref())
            .unwrap_or_default();
        let (tone, news) = match (proposal.progress(), proposal.state) {
            (Some(Progress::Confirmed), Stage::Failed | Stage::Unknown) => {
                (Tone::Danger, format!("{backend} confirmed it, but {why}"))
            }
            (progress, _) if progress == before.progress() => return,
            (Some(Progress::Confirmed), _) => {
                let decision =
                    if proposal.state == Stage::Rejected { "rejection" } else { "approval" };
                (Tone::Good, format!("{backend} has your {decision}"))
            }
            (Some(Progress::Unknown), _) => (
                Tone::Danger,
                format!(
                    "It is unknown whether {backend} took it ({why}). The console keeps looking, and never sends it twice"
                ),
            ),
            (Some(Progress::NotDelivered), _) => {
                (Tone::Danger, format!("Not delivered to {backend}: {why}"))
            }
            (Some(Progress::Waiting), _) => {
                (Tone::Warning, format!("Not sent to {backend} yet: {why}"))
            }
            (Some(Progress::Sending) | None, _) => return,
        };
        // Good news must not push a warning off the screen.
        let warns = self.notice.as_ref().is_some_and(|notice| {
            notice.marks.iter().any(|mark| matches!(mark.tone, Tone::Danger | Tone::Warning))
        });
        if tone != Tone::Good
            || !warns
            || before.progress() == Some(Progress::Unknown)
            || before.outcome.is_some()
        {
            self.say(tone, format!("{news}. {}", proposal.headline.effect));
        }
    }

    pub(super) fn backends_changed(&mut self, mut health: Vec<Health>) {
        health.iter().for_each(|latest| self.server_news(latest));
        // A server that is the whole queue has its own place in the header, unless there is more to say.
        health.retain(|its| {
            its.name != self.settings.queue || !its.troubles.is_empty() || its.needs_oversight()
        });
        let failed = health.iter().find_map(|health| {
            Some((&health.name, health.outage.as_ref().filter(|_| !self.is_down(&health.name))?))
        });
        if let Some((name, outage)) = failed.filter(|_| self.notice.is_none()) {
            self.say(Tone::Danger, format!("{name} is down: {}", outage.why));
        }
        let is_back = |health: &&Health| health.outage.is_none() && self.is_down(&health.name);
        if let Some(Health { name, .. }) = health.iter().find(is_back) {
            let still_says_down =
                |notice: &Text| notice.string.starts_with(&format!("{name} is down"));
            if self.notice.as_ref().is_none_or(still_says_down) {
                self.say(Tone::Good, format!("{name} is back."));
            }
        }
        self.backends = health;
    }

    pub(super) fn act_in_backends(&mut self, intent: Intent) -> bool {
        let Some(Layer::Backends(scroll)) = &mut self.layer else { return false };
        match (intent, intent.moved(*scroll, usize::MAX / 2, 10)) {
            (_, Some(to)) => *scroll = to,
            (Intent::Back | Intent::Select | Intent::Backends, _) => self.layer = None,
            _ => return false,
        }
        true
    }
}
