//! Which controls are on offer, for the footer, Tab and line mode's prompts.

use super::intent::Intent;
use super::state::{CardView, Layer, State};
use crate::model::mirrored::Health;
use crate::model::proposal::State as Stage;
use crate::model::team::Whose;
use crate::queue::View;

type Controls = Vec<(Intent, &'static str)>;

impl State {
    /// The controls to offer now, most needed first. Help lists every command, so these reach them all.
    pub(super) fn controls(&self) -> Controls {
        let mut controls = match (self.open_card(), &self.latency) {
            (Some(card), _) => self.card_controls(card),
            (None, Some(latency)) if latency.request.is_some() => {
                vec![(Intent::Select, "Timeline"), (Intent::Back, "Back")]
            }
            (None, Some(_)) => {
                vec![(Intent::Select, "Slowest"), (Intent::Back, "Back"), (Intent::Right, "Window")]
            }
            (None, None) => self.list_controls(),
        };
        controls.push((Intent::Help, "Help"));
        controls
    }

    fn list_controls(&self) -> Controls {
        let other = if self.list.view == View::Pending { "History" } else { "Queue" };
        let mut controls =
            vec![(Intent::Select, "Open"), (Intent::Search, "Filter"), (Intent::History, other)];
        let next = match self.list.whose {
            Whose::All => "My groups",
            Whose::Groups => "Mine",
            Whose::Mine => "All",
        };
        controls.extend(self.settings.has_team.then_some((Intent::Whose, next)));
        controls.extend(
            self.backends.iter().any(Health::needs_oversight).then_some((Intent::Runs, "Runs")),
        );
        controls.extend((!self.backends.is_empty()).then_some((Intent::Backends, "Backends")));
        controls.extend([(Intent::Latency, "Latency"), (Intent::Quit, "Quit")]);
        controls
    }

    fn decisions(&self, CardView { proposal, detail, .. }: &CardView) -> Controls {
        let may_only_reject = detail.bar().is_some_and(|bar| bar.may_reject);
        if proposal.state != Stage::Pending || detail.is_read_only() && !may_only_reject {
            Vec::new()
        } else if self.rival(proposal).is_some() {
            vec![(Intent::TakeOver, "Take over")]
        } else if may_only_reject {
            vec![(Intent::Reject, "Reject")]
        } else {
            let edit = (!detail.guidance.editable.is_empty()).then_some((Intent::Edit, "Edit"));
            [(Intent::Approve, "Approve"), (Intent::Reject, "Reject")]
                .into_iter()
                .chain(edit)
                .collect()
        }
    }

    fn card_controls(&self, card: &CardView) -> Controls {
        let mut controls = self.decisions(card);
        let may_hand_over = card.detail.team.is_some()
            && controls.iter().any(|(intent, _)| *intent == Intent::Approve);
        controls.extend(
            card.proposal
                .awaits_retrospective()
                .then_some((Intent::Retrospective, "Retrospective")),
        );
        controls.extend([(Intent::Back, "Back"), (Intent::Search, "Search")]);
        controls.extend(card.may_break_glass().then_some((Intent::BreakGlass, "Break glass")));
        controls.extend(may_hand_over.then_some((Intent::HandOver, "Hand over")));
        if card.pager().search.is_some() {
            controls.push((Intent::NextMatch, "Next match"));
        }
        if card.pager().document.has_diff() {
            controls.extend([
                (Intent::Files, "Files"),
                (
                    Intent::SideBySide,
                    if self.layout.side_by_side { "Unified" } else { "Side by side" },
                ),
            ]);
        }
        if card.detail.previous.is_some() {
            controls.push((Intent::Changes, "Changes"));
        }
        controls.extend(
            (card.proposal.state != Stage::Pending).then_some((Intent::Timeline, "Timeline")),
        );
        controls.extend(card.proposal.may_have_inverse().then_some((Intent::Recover, "Recover")));
        controls.push((Intent::Raw, "Raw"));
        controls
    }

    /// The controls that Tab reaches after the open menu, form or picker's own stops.
    pub(super) fn tab_stops(&self) -> Vec<Intent> {
        match &self.layer {
            None => self.controls().into_iter().map(|(intent, _)| intent).collect(),
            Some(Layer::Form(form)) if form.entry().input.is_typed() => {
                vec![Intent::Editor, Intent::Back]
            }
            Some(_) => vec![Intent::Back],
        }
    }
}
