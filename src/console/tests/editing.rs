use serde_json::{Value, json};

use super::*;
use crate::model::policy::Policy;

/// The assignments that were saved, as an object.
fn saved(rig: &Rig) -> Value {
    let [Change::Edit(_, assignments)] = &rig.changes[..] else {
        panic!("{:?}\n{}", rig.changes, rig.screen())
    };
    assignments
        .iter()
        .map(|assignment| (assignment.pointer.clone(), assignment.value.clone()))
        .collect()
}

#[test]
fn a_number_stays_a_number_and_the_rest_is_untouched() {
    let mut rig = Rig::opened(
        fixture::of("t", json!({"n": 5, "dry": false, "zip": "007", "id": 9007199254740993u64})),
        80,
        24,
    );
    rig.press("e down down enter ctrl-u")
        .type_text("three", 100)
        .press("enter")
        .shows("✗ must stay a number");
    rig.press("ctrl-u 3 enter").shows("n    5").shows("→ 3").shows("> zip").press("tab enter");
    assert_eq!(saved(&rig), json!({"/n": 3}));
}

#[test]
fn the_form_follows_the_schema() {
    let policy = "actions: {t: {schema: {properties: {a_size: {enum: [s, m, l]}, b_on: {type: boolean}, c_note: {type: string}, e_pin: {writeOnly: true}}}}}";
    let params =
        json!({"a_size": "s", "b_on": true, "d_deep": {"tags": ["x", "y"]}, "e_pin": "1234"});
    let detail = fixture::under(
        &Policy::parse(policy, |_| Err(String::new())).unwrap(),
        json!({"action": {"type": "t", "params": params}}),
    );
    let mut rig = Rig::opened(detail, 100, 40);
    rig.press("e")
        .shows("one of \"s\", \"m\", \"l\"")
        .press("left down enter down d")
        .shows("DROPPED \"x\"");
    rig.press("down down enter z enter down enter a ctrl-j b enter enter");
    assert_eq!(
        saved(&rig),
        json!({"/a_size": "l", "/b_on": false, "/c_note": "a\nb", "/d_deep/tags/0": "y", "/d_deep/tags/1": "z"})
    );
}

#[test]
fn a_record_can_be_dropped_from_a_batch() {
    let mut rig = Rig::opened(fixture::examples().remove(5), 80, 24);
    rig.press("e")
        .hides("before")
        .press("down d")
        .shows("DROPPED \"account 31\"")
        .press("tab enter");
    assert_eq!(
        saved(&rig),
        json!({"/records": [{"id": "account 58", "before": {"plan": "team", "seats": 12}, "after": null}]})
    );
}

#[test]
fn only_editable_params_are_offered() {
    let mut rig = Rig::opened(fixture::examples().remove(0), 80, 24);
    rig.press("e G enter x enter enter");
    assert_eq!(saved(&rig), json!({"/note": "x"}));
    Rig::opened(fixture::of("terraform.apply", json!({"plan": {}})), 80, 24)
        .hides("e Edit")
        .press("e")
        .shows("Nothing here can be edited");
}

#[test]
fn unsaved_changes_are_dropped_only_at_the_second_asking() {
    let mut rig = Rig::opened(fixture::of("t", json!({"n": 5})), 80, 24);
    rig.press("e esc").hides("Save as").press("e enter ctrl-u 3 enter esc");
    rig.shows("Esc again drops them").shows("Save as").press("esc").hides("Save as");
    assert!(rig.changes.is_empty());
}

#[test]
fn arrows_drop_nothing() {
    let mut rig = Rig::opened(fixture::examples().remove(5), 80, 24);
    rig.press("e down left").hides("DROPPED").press("right").hides("DROPPED");
}

#[test]
fn the_rest_of_a_word_gives_no_command_when_its_field_closes() {
    let mut rig = Rig::opened(fixture::of("t", json!({"n": "x"})), 80, 24);
    rig.press("e enter");
    let mut voted = rig.state.open_card().unwrap().proposal.clone();
    voted.votes.push(crate::model::team::Vote { by: "other".into(), at: rig.state.clock.now });
    rig.send(Message::Proposal(Box::new(voted)));
    rig.type_text("jjjjjja1", 200).wait(100).hides("Approve?").shows("first of two");
    assert!(rig.changes.is_empty());
}
