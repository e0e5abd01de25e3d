//! Answers from the queue that come after the next key, or after newer news.

use super::*;
use crate::console::message::Order;
use crate::queue::Error;

const PAGES: fn(&Message) -> bool = |answer| matches!(answer, Message::Page(..));

impl Rig {
    fn delay(&mut self, is_late: fn(&Message) -> bool) -> &mut Self {
        self.is_late = is_late;
        self
    }

    /// Whatever these lead to is delayed in its turn.
    fn deliver(&mut self) -> &mut Self {
        assert!(!self.late.is_empty());
        std::mem::take(&mut self.late).into_iter().for_each(|answer| self.send(answer));
        self.wait(0)
    }
}

#[test]
fn a_slow_page_does_not_lead_back_to_a_card_that_has_been_decided() {
    let mut rig = three();
    rig.press("enter").delay(PAGES).queue[0].proposal.state = Stage::Expired;
    rig.queue_changed();
    rig.shows("now expired").press("esc enter").shows("a Approve").hides("alpha");

    // This page was read before the approval, and arrives after it.
    rig.press("a 1").deliver().press("enter").shows("a Approve").shows("omega").hides("data");
    rig.press("a 1 h h").deliver().hides("> Call t");
}

#[test]
fn enter_opens_the_match_that_a_filter_is_about_to_find() {
    let mut rig = three();
    rig.delay(PAGES).press("/ o m enter enter").hides("a Approve");
    rig.deliver().deliver().shows("a Approve").shows("omega").hides("alpha");

    let mut rig = three();
    rig.delay(PAGES).press("/ o m enter enter j").deliver().deliver().hides("a Approve");
}

#[test]
fn the_next_page_of_line_mode_is_not_told_from_the_last() {
    let mut rig = three();
    let first = rig.pending()[0].cursor;
    rig.delay(PAGES).send(Message::Order(Order::SelectAfter(first)));
    assert!(!rig.state.list.is_loaded());
    assert!(rig.deliver().state.list.is_loaded());
    assert_eq!(rig.state.list.selected, 1);
}

#[test]
fn a_slow_card_does_not_offer_again_what_has_ended() {
    let mut rig = three();
    rig.press("enter").delay(|answer| matches!(answer, Message::Card(..)));
    rig.state.card.as_mut().unwrap().outdated = true;
    rig.send(Message::Tick);
    let ended = &mut rig.queue[0].proposal;
    (ended.state, ended.version) = (Stage::Expired, ended.version + 1);
    rig.queue_changed();
    rig.delay(|answer| matches!(answer, Message::Proposal(_))).deliver().hides("a Approve");
}

#[test]
fn a_slow_view_does_not_land_on_another_card_with_the_same_action() {
    let mut twin = call("alpha");
    twin.proposal.id.push('2');
    let mut rig = Rig::new(vec![call("alpha"), twin], 120, 40);
    rig.delay(|answer| matches!(answer, Message::Face(..))).press("enter v esc j enter").deliver();
    assert!(rig.state.open_card().unwrap().face.is_none());
}

#[test]
fn a_decision_that_had_no_answer_is_followed_until_its_outcome_is_known() {
    let mut rig = three();
    rig.answers_changes = false;
    rig.press("enter a 1").shows("sending").hides("Cancel");
    rig.delay(|answer| matches!(answer, Message::Proposal(_)));
    rig.send(Message::Done(rig.changes[0].clone(), Err(Error::Unanswered("silence".into()))));
    rig.wait(0)
        .shows("Perhaps not decided: silence")
        .press("esc j")
        .delay(|_| false)
        .queue_changed();
    rig.shows("has not arrived, so this still waits: Call t with name \"alpha\"");
    rig.press("j").queue_changed();
    rig.hides("has not arrived").queue[0].proposal.state = Stage::Approved;
    rig.queue_changed();
    rig.shows("\"alpha\". It is approved");
}

#[test]
fn a_queue_is_not_ok_before_it_has_answered() {
    let mut rig = three();
    (rig.state.list.page, rig.state.totals) = (None, None);
    rig.wait(0).shows("local loading");
}

#[test]
fn counts_that_never_came_are_asked_for_again() {
    let mut rig = three();
    rig.state.totals = None;
    rig.wait(10_000).shows("3 pending");
}
