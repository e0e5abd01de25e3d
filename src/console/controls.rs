//! Which controls are on offer, for the footer, Tab and line mode's prompts.

use super::intent::Intent;
use super::state::{Layer, State};
use crate::model::mirrored::Health;
use crate::model::proposal::State as Stage;
use crate::model::team::Whose;
use crate::queue::View;

impl State {
    /// The controls to offer now, most needed first. Help lists every command, so these reach them all.
    pub(super) fn controls(&self) -> Vec<(Intent, &'static str)> {
        let Some(card) = self.open_card() else {
            if let Some(latency) = &self.latency {
                let mut controls = vec![
                    (
                        Intent::Select,
                        if latency.request.is_some() { "Timeline" } else { "Slowest" },
                    ),
                    (Intent::Back, "Back"),
                ];
                controls.extend(latency.request.is_none().then_some((Intent::Right, "Window")));
                controls.push((Intent::Help, "Help"));
                return controls;
            }
            let other = if self.list.view == View::Pending { "History" } else { "Queue" };
            let mut controls = vec![
                (Intent::Select, "Open"),
                (Intent::Search, "Filter"),
                (Intent::History, other),
            ];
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
            controls.extend([
                (Intent::Latency, "Latency"),
                (Intent::Quit, "Quit"),
                (Intent::Help, "Help"),
            ]);
            return controls;
        };
        let mut controls = match (card.proposal.state, self.rival(&card.proposal)) {
            (Stage::Pending, None) if card.detail.bar().is_some_and(|bar| bar.may_reject) => {
                vec![(Intent::Reject, "Reject")]
            }
            (Stage::Pending, Some(_)) if card.detail.bar().is_some_and(|bar| bar.may_reject) => {
                vec![(Intent::TakeOver, "Take over")]
            }
            _ if card.detail.is_read_only() => Vec::new(),
            (Stage::Pending, None) => vec![
                (Intent::Approve, "Approve"),
                (Intent::Reject, "Reject"),
                (Intent::Edit, "Edit"),
            ],
            (Stage::Pending, Some(_)) => vec![(Intent::TakeOver, "Take over")],
            _ => Vec::new(),
        };
        controls.retain(|(intent, _)| {
            *intent != Intent::Edit || !card.detail.guidance.editable.is_empty()
        });
        let may_hand_over = card.detail.team.is_some()
            && controls.iter().any(|(intent, _)| *intent == Intent::Approve);
        controls.extend(
            card.proposal
                .awaits_retrospective()
                .then_some((Intent::Retrospective, "Retrospective")),
        );
        controls.extend([(Intent::Back, "Back"), (Intent::Search, "Search")]);
        let may_break_glass = card.proposal.state == Stage::Pending
            && card.detail.team.as_ref().is_some_and(|team| team.may_break_glass);
        controls.extend(may_break_glass.then_some((Intent::BreakGlass, "Break glass")));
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
        controls.extend([(Intent::Raw, "Raw"), (Intent::Help, "Help")]);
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
