//! Opening a card, moving about in it, and keeping it true to its proposal.

use std::sync::Arc;

use crate::card::Card;
use crate::card::document::{Role, Tone};
use crate::console::field::Field;
use crate::console::intent::Intent;
use crate::console::message::{Change, Effect};
use crate::console::pager::Pager;
use crate::console::state::{CardView, Face, Layer, Phase, Picker, PickerKind, State};
use crate::model::proposal::{Proposal, State as Stage};
use crate::queue::{Detail, Result};

impl State {
    pub(super) fn open_selected(&mut self) {
        self.work.opening = self.list.page.is_some() && !self.list.is_loaded();
        if !self.work.opening {
            self.open_proposal(self.list.selected_id().map(str::to_owned));
        }
    }

    pub(super) fn open_proposal(&mut self, id: Option<String>) {
        self.open = id;
        self.work.failed_card = None;
        if let Some(card) = self.open_card_mut() {
            // Policy may have changed since the preview was built.
            card.outdated |= card.detail.cannot_approve().is_some() || card.detail.team.is_some();
        }
        self.keep_claim();
        self.show_first_face();
    }

    fn show_first_face(&mut self) {
        let is_loaded = self.open_card().is_some();
        self.work.first_face.take_if(|_| is_loaded).inspect(|face| self.toggle_face(*face));
    }

    pub(super) fn close_card(&mut self) {
        let may_hold = self.work.claiming
            || self.open_card().is_some_and(|card| card.proposal.claim.is_some());
        self.effects.extend(
            self.open.take().filter(|_| may_hold).map(|id| Effect::Change(id, Change::Release)),
        );
        (self.layer, self.control) = (None, None);
        if let Some(card) = &mut self.card {
            (card.face, card.body.search) = (None, None);
            card.body.go_to(0);
        }
    }

    /// Leaves a card that now waits for someone else, and selects the next.
    pub(super) fn pass_on(&mut self, id: &str) {
        self.list.select(self.list.selected + usize::from(self.list.selected_id() == Some(id)));
        (self.layer, self.open, self.card, self.control) = (None, None, None, None);
    }

    pub(super) fn load_wanted_card(&mut self) {
        let Some(wanted) = self.open.as_deref().or(self.list.selected_id()) else {
            self.card = None;
            return;
        };
        let current =
            self.card.as_ref().is_some_and(|card| card.proposal.id == wanted && !card.outdated);
        if !current && !self.work.loading_card && self.work.failed_card.as_deref() != Some(wanted) {
            self.effects.push(Effect::LoadCard(wanted.to_owned()));
            self.work.loading_card = true;
        }
    }

    pub(super) fn card_loaded(&mut self, id: String, loaded: Result<Box<(Detail, Card)>>) {
        self.work.loading_card = false;
        if self.open.as_deref().or(self.list.selected_id()) != Some(&id) {
            return;
        }
        let (detail, Card { effect, dangers, warnings, body }) = match loaded {
            Ok(loaded) => *loaded,
            Err(error) => {
                self.close_card();
                (self.card, self.work.failed_card) = (None, Some(id));
                return self.say(Tone::Danger, format!("The card could not be read: {error}"));
            }
        };
        self.proposal_changed(detail.proposal.clone());
        // News of it may have overtaken the card.
        let known = self.card.as_ref().map(|card| &card.proposal).filter(|known| known.id == id);
        let proposal = known.unwrap_or(&detail.proposal).clone();
        let is_first = self.open_card().is_none();
        let was_read_only = self.open_card().is_some_and(|card| card.detail.is_read_only());
        let (body, face) = match self.card.take() {
            Some(old) if old.proposal.id == id && *old.body.document == body => {
                (old.body, old.face)
            }
            Some(old)
                if old.proposal.id == id
                    && old.digest() == detail.action.digest()
                    && detail.proposal.state == Stage::Pending =>
            {
                (Pager::succeeding(&old.body, body), old.face)
            }
            _ => (Pager::new(body), None),
        };
        let points_into_body = |layer: &Layer| {
            matches!(
                layer,
                Layer::Search(_) | Layer::Picker(Picker { kind: PickerKind::Files, .. })
            )
        };
        if !is_first && self.layer.as_ref().is_some_and(points_into_body) {
            self.close_layer_unasked();
        }
        self.card = Some(CardView {
            server: self.server_of(&proposal),
            detail: Arc::new(detail),
            proposal,
            effect,
            dangers,
            warnings,
            body,
            face,
            outdated: false,
        });
        // It may have changed while it loaded, with no card yet to hear of it.
        self.effects.push(Effect::LoadProposal(id));
        if is_first {
            self.show_first_face();
        }
        if is_first || was_read_only {
            self.keep_claim();
        }
    }

    /// A menu or form belongs to one digest and one claim. If either goes, it closes and says why.
    pub(super) fn proposal_changed(&mut self, proposal: Proposal) {
        let rival = self.rival(&proposal).map(str::to_owned);
        let is_open = self.open.as_ref() == Some(&proposal.id);
        let Some(card) = self.card.as_mut().filter(|card| card.proposal.id == proposal.id) else {
            return;
        };
        if proposal.version < card.proposal.version {
            return;
        }
        let essentials = |of: &Proposal| {
            (
                of.digest,
                of.state,
                of.evidence_stamp(),
                of.progress(),
                of.purged_at,
                of.votes.len(),
                of.is_escalated(),
                of.awaits_retrospective(),
            )
        };
        let (before, built) = (&card.proposal, &card.detail.proposal);
        card.outdated |= essentials(&proposal) != essentials(built);
        let news = if proposal.state != before.state {
            Some(format!("This proposal is now {}", proposal.story()))
        } else if let Some(edit) =
            proposal.superseded.last().filter(|_| proposal.revision() != before.revision())
        {
            Some(format!(
                "{} edited this proposal: it is now revision {}. Read it again.",
                edit.edited_by,
                proposal.revision()
            ))
        } else if let Some(vote) = proposal.votes.get(before.votes.len()) {
            Some(format!("{} has approved it, as the first of two.", vote.by))
        } else {
            rival
                .filter(|rival| before.claim.as_ref().is_none_or(|claim| claim.by != *rival))
                .map(|rival| format!("{rival} now holds this card."))
        };
        let new_check = proposal.evidence_stamp() != before.evidence_stamp();
        if before.state == Stage::Pending && proposal.state != Stage::Pending {
            self.list.remove(&proposal.id);
        }
        card.proposal = proposal;
        let own_doing = match &self.layer {
            Some(Layer::Menu(menu)) => menu.phase == Phase::Sending,
            Some(Layer::Form(form)) => form.saving,
            _ => false,
        };
        let in_approval =
            matches!(&self.layer, Some(Layer::Menu(menu)) if menu.intent == Intent::Approve);
        let news = news.or_else(|| {
            (new_check && in_approval)
                .then(|| "A new check result arrived. Read it first.".to_owned())
        });
        if let Some(news) = news.filter(|_| is_open && !own_doing) {
            if matches!(
                self.layer,
                Some(
                    Layer::Menu(_)
                        | Layer::Form(_)
                        | Layer::Picker(Picker { kind: PickerKind::HandOver, .. })
                )
            ) {
                self.close_layer_unasked();
            }
            self.control = None;
            self.say(Tone::Warning, news);
        }
    }

    /// The open card, if this reviewer may decide it now. Otherwise says why not.
    pub(super) fn decidable_card(&mut self) -> Option<&CardView> {
        let card = self.open_card()?;
        let refusal = match self.rival(&card.proposal) {
            _ if card.proposal.state != Stage::Pending => {
                format!("Nothing to decide: it is {}", card.proposal.story())
            }
            Some(rival) => format!(
                "{rival} holds this card. {} to take it over.",
                self.how_to(Intent::TakeOver)
            ),
            None if card.proposal.digest != card.digest() => {
                "The action has just changed. Read it again.".to_owned()
            }
            None => return self.open_card(),
        };
        self.say(Tone::Warning, refusal);
        None
    }

    pub(super) fn act_on_card(&mut self, intent: Intent) -> bool {
        let (layout, height, leads_back_to_latency) =
            (self.layout, self.body_height, self.latency.is_some());
        let Some(card) = self.open_card_mut() else {
            if intent == Intent::Back {
                self.close_card();
            }
            return true;
        };
        let page = height.saturating_sub(1).max(1) as isize;
        match intent {
            Intent::Approve | Intent::Reject | Intent::BreakGlass | Intent::Retrospective => {
                self.open_menu(intent)
            }
            Intent::Edit | Intent::TakeOver | Intent::HandOver
                if card
                    .detail
                    .bar()
                    .is_some_and(|bar| intent != Intent::TakeOver || !bar.may_reject) =>
            {
                let why = card.detail.cannot_approve().unwrap_or_default().to_owned();
                self.say(Tone::Warning, format!("Read-only: {why}."));
            }
            Intent::Edit => self.open_form(),
            Intent::HandOver => self.ask_for_colleagues(),
            Intent::TakeOver => self.take_over(),
            Intent::Back if card.pager().search.is_some() => card.pager_mut().search = None,
            Intent::Back if card.face.is_some() && !leads_back_to_latency => card.face = None,
            Intent::Back => self.close_card(),
            Intent::Select => {}
            Intent::Up => card.pager_mut().scroll(-1, &layout, height),
            Intent::Down => card.pager_mut().scroll(1, &layout, height),
            Intent::PageUp => card.pager_mut().scroll(-page, &layout, height),
            Intent::PageDown => card.pager_mut().scroll(page, &layout, height),
            Intent::First => card.pager_mut().go_to(0),
            Intent::Last => card.pager_mut().go_to(usize::MAX),
            Intent::NextFile | Intent::PreviousFile | Intent::NextHunk | Intent::PreviousHunk => {
                let (role, name) = if matches!(intent, Intent::NextFile | Intent::PreviousFile) {
                    (Role::Heading, "file")
                } else {
                    (Role::Hunk, "hunk")
                };
                let forward = matches!(intent, Intent::NextFile | Intent::NextHunk);
                if !card.pager_mut().jump(role, forward) {
                    self.say(
                        Tone::Plain,
                        format!("No {name} {}.", if forward { "below" } else { "above" }),
                    );
                }
            }
            Intent::Search => self.layer = Some(Layer::Search(Field::default())),
            Intent::NextMatch | Intent::PreviousMatch if card.pager().search.is_some() => {
                card.pager_mut().show_match(
                    if intent == Intent::NextMatch { 1 } else { -1 },
                    &layout,
                    height,
                );
            }
            Intent::Files => self.show_parts(),
            Intent::Raw => self.toggle_face(Face::Raw),
            Intent::Changes => self.toggle_face(Face::Changes),
            Intent::Timeline => self.toggle_face(Face::Timeline),
            Intent::Recover => {
                let id = card.proposal.id.clone();
                self.effects.push(Effect::Recover(id));
            }
            Intent::ExportTargets => {
                let detail = card.detail.clone();
                self.effects.push(Effect::Export(detail));
            }
            _ => return self.change_layout(intent),
        }
        true
    }

    fn change_layout(&mut self, intent: Intent) -> bool {
        const COLUMNS_A_STEP: usize = 16;
        let layout = &mut self.layout;
        match (intent, layout.clip_from) {
            (Intent::SideBySide, _) => layout.side_by_side = !layout.side_by_side,
            (Intent::Whitespace, _) => layout.show_spaces = !layout.show_spaces,
            (Intent::Wrap, clipped) => layout.clip_from = clipped.xor(Some(0)),
            (Intent::Left, clipped) => {
                layout.clip_from = clipped.map(|from| from.saturating_sub(COLUMNS_A_STEP))
            }
            (Intent::Right, clipped) => {
                layout.clip_from = clipped.map(|from| from + COLUMNS_A_STEP)
            }
            _ => return false,
        }
        true
    }

    fn toggle_face(&mut self, face: Face) {
        let Some(card) = self.open_card_mut() else { return };
        if card.face.take_if(|(shown, _)| *shown == face).is_none() {
            let detail = card.detail.clone();
            if face == Face::Raw && detail.proposal.state == Stage::Pending {
                self.effects.push(Effect::Change(detail.proposal.id.clone(), Change::OpenRaw));
            }
            self.effects.push(Effect::BuildFace(detail, face));
        }
    }

    pub(super) fn act_in_search(&mut self, intent: Intent) -> bool {
        if !matches!(intent, Intent::Select | Intent::Back | Intent::NextControl) {
            return false;
        }
        self.layer = None;
        if let Some(card) = self.open_card_mut().filter(|_| intent == Intent::Back) {
            card.pager_mut().search = None;
        }
        true
    }

    pub(super) fn search_as_typed(&mut self) {
        let (Some(Layer::Search(field)), Some(card)) = (&self.layer, &mut self.card) else {
            return;
        };
        card.pager_mut().find(field.text());
        card.pager_mut().show_match(0, &self.layout, self.body_height);
    }
}
