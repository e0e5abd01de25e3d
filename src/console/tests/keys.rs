use crossterm::event::{KeyCode, KeyEventKind};
use serde_json::json;

use super::*;
use crate::model::proposal::RejectReason;

fn urgent(name: &str) -> Detail {
    let mut detail = call(name);
    detail.proposal.terms.budget = Period::seconds(5);
    detail
}

#[test]
fn two_keys_decide_and_then_the_next_card_is_selected_but_not_open() {
    let mut rig = three();
    rig.press("enter a").shows("Approve this action").hides("> 1").press("1");
    rig.shows("> Call t with name \"data\"").shows("Enter Open").press("enter r 2");
    let [Change::Approve(approved), Change::Reject(rejected, rejection)] = &rig.changes[..] else {
        panic!("{:?}", rig.changes)
    };
    assert_eq!(
        [*approved, *rejected],
        [rig.queue[0].action.digest(), rig.queue[1].action.digest()]
    );
    assert_eq!(rejection.reason, RejectReason::UnexpectedScope);
}

#[test]
fn arrivals_never_move_the_selection() {
    let mut rig = three();
    rig.press("/").type_text("da", 100);
    rig.queue.push(urgent("database"));
    rig.queue_changed();
    rig.type_text("ta", 100)
        .shows("Filter: data")
        .shows("2 matches")
        .shows("> Call t with name \"data\"");
    rig.press("esc down");
    rig.queue.push(urgent("another"));
    rig.queue_changed();
    rig.shows("> Call t with name \"omega\"");
    assert_eq!(rig.changes, []);
}

#[test]
fn a_long_queue_is_paged_under_the_selection() {
    let mut rig = Rig::new((0..500).map(|n| call(&n.to_string())).collect(), 80, 24);
    rig.press("G")
        .shows("> Call t with name \"499\"")
        .press(&["pageup"; 9].join(" "))
        .press("k")
        .shows("> Call t with name \"408\"");
    rig.press("/").type_text("\"1", 100).shows("> Call t with name \"1\"").shows("111 matches");
}

#[test]
fn enter_and_space_only_open_and_page() {
    let patch = format!(
        "--- /dev/null\n+++ b/f\n@@ -0,0 +1,900 @@\n{}",
        (1..=900).map(|n| format!("+line {n}\n")).collect::<String>()
    );
    let mut rig = Rig::new(vec![fixture::of("repo.patch", json!({"patch": patch}))], 120, 40);
    rig.press("enter enter enter")
        .shows("a Approve")
        .press(&["space"; 10].join(" "))
        .shows("line 320");
    rig.press("a enter enter enter").shows("Approve this action");
    assert_eq!(rig.changes, []);
}

#[test]
fn a_held_key_decides_at_most_once() {
    for repeat in [5, 30, 100] {
        let held = |key: &str| key.repeat(3000 / repeat as usize);
        let mut rig = three();
        rig.press("enter").type_text(&held("a"), repeat);
        assert_eq!(rig.changes, []);
        rig.wait(1000).press("a").type_text(&held("1"), repeat);
        assert!(rig.changes.len() <= 1);

        let mut rig = three();
        rig.press("enter a down");
        (0..3000 / repeat).for_each(|_| {
            rig.send(Message::Key("enter".parse().unwrap()));
            rig.wait(repeat);
        });
        assert!(rig.changes.len() <= 1);
    }
}

#[test]
fn pastes_replies_and_stray_typing_decide_nothing() {
    for (first, text, gap) in [
        ("enter", "a1", 0),
        ("enter", "a1", 10),
        ("enter", "r2r2r2", 30),
        ("enter", "jja1", 0),
        ("enter a", "11;rgb:aaaa/1111/2222", 0),
        ("enter r", "11;rgb:aaaa/1111/2222", 1),
        ("enter", "beta1", 150),
        ("enter", "area1", 150),
        ("enter", "see you for2 hours", 150),
        ("down", "a1", 150),
    ] {
        let mut rig = three();
        rig.press(first).type_text(text, gap).wait(2000);
        assert_eq!(rig.changes, [], "{text:?} at {gap} ms");
    }
    let mut rig = three();
    rig.press("enter a").send(Message::Paste("1".into()));
    rig.wait(2000).shows("Pasted text was ignored").press("a 1");
    assert_eq!(rig.changes.len(), 1, "a deliberate decision still works afterwards");
}

#[test]
fn no_key_seems_to_cancel_a_decision_that_is_on_its_way() {
    let mut rig = three();
    rig.answers_changes = false;
    rig.press("enter a 1 q esc down enter").shows("Approve this action (sending)");
    assert_eq!(rig.changes.len(), 1);
}

#[test]
fn nothing_is_decided_on_a_screen_too_small_to_read_back() {
    let mut rig = Rig::new(vec![call("x")], 20, 4);
    assert_eq!(rig.press("enter a 1").shows("needs").changes, []);
}

#[test]
fn a_release_is_not_a_press_and_alt_gr_types() {
    let mut rig = three();
    for kind in [KeyEventKind::Press, KeyEventKind::Release] {
        rig.event(KeyEvent::new_with_kind(KeyCode::Down, KeyModifiers::NONE, kind));
    }
    rig.wait(100).shows("> Call t with name \"data\"").press("/");
    "@{[\\".chars().for_each(|c| {
        rig.event(KeyEvent::new(KeyCode::Char(c), KeyModifiers::CONTROL | KeyModifiers::ALT))
    });
    rig.wait(100).shows("Filter: @{[\\");
}

#[test]
fn tab_arrows_and_enter_reach_everything_on_any_layout() {
    let mut rig = Rig::new(["alpha", "data"].map(call).into(), 40, 10);
    rig.press("enter ф tab").shows("[a Approve]").press("enter down enter");
    rig.press("enter tab tab enter tab").type_text("нет", 100).press("enter down down enter");
    let [Change::Approve(_), Change::Reject(_, rejection)] = &rig.changes[..] else {
        panic!("{:?}", rig.changes)
    };
    assert_eq!(
        (rejection.reason, rejection.message.as_deref()),
        (RejectReason::UnexpectedScope, Some("нет"))
    );

    // Anything without a control of its own is in the help list.
    let mut rig = Rig::opened(call("x"), 40, 10);
    let raw =
        super::super::intent::Intent::ALL.iter().position(|intent| intent.name() == "raw").unwrap();
    rig.press("backtab")
        .shows("[? Help]")
        .press("enter")
        .press(&vec!["down"; raw + 1].join(" "))
        .press("enter")
        .shows("Canonical action");
}

#[test]
fn a_remapped_key_leaves_the_old_one_dead() {
    let mut rig = three();
    rig.state.settings.keymap = Keymap::parse("mine.toml", "keys.approve = \"f2\"").unwrap();
    rig.press("enter")
        .shows("F2 Approve")
        .hides("a Approve")
        .press("a")
        .hides("Approve this action")
        .press("1");
    assert_eq!(rig.changes, []);
    assert_eq!(rig.wait(1000).press("f2 1").changes.len(), 1);
}

#[test]
fn a_menu_closes_when_its_proposal_changes_or_ends() {
    let mut rig = three();
    rig.press("enter a");
    let (old, mut edited) = (rig.queue[0].proposal.clone(), call("swapped"));
    edited.proposal.superseded.push(crate::model::proposal::Superseded {
        digest: old.digest,
        edited_by: "reviewer-2".into(),
    });
    edited.proposal.id = old.id;
    rig.queue[0] = edited;
    rig.queue_changed();
    rig.shows("reviewer-2 edited this proposal").shows("swapped").press("1").wait(1000).press("r");
    rig.queue[0].proposal.state = Stage::Expired;
    rig.queue_changed();
    rig.shows("This proposal is now expired").hides("Wrong target").press("1");
    assert_eq!(rig.changes, []);
}

#[test]
fn time_moves_on_screen_with_no_keys() {
    let mut rig = Rig::new(vec![call("x")], 80, 24);
    rig.wait(59_000).shows("59s of 10m").wait(2000).shows("1m of 10m");
    assert!(rig.state.next_tick() - rig.now > Period::seconds(5), "an idle console wakes seldom");
    rig.wait(538_000)
        .hides("OVER")
        .wait(1000)
        .shows("OVER 10m of 10m")
        .wait(1_195_000)
        .shows("5s left");
}

#[test]
fn a_queue_that_cannot_be_read_does_not_look_empty() {
    let mut rig = Rig::new(vec![], 80, 24);
    rig.shows("Nothing is waiting")
        .send(Message::Changed(Err(crate::queue::Error::Unavailable("the disk failed".into()))));
    rig.draw();
    rig.shows("local DOWN since 14:00")
        .shows("the disk failed")
        .hides("Nothing is waiting")
        .hides("0 pending");
}
