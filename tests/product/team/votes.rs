//! Who may decide, and second reviewers.

use serde_json::{Value, json};

use super::{POLICY, refund, same, says, seen};
use crate::call;
use crate::support::team::Team;

#[test]
fn owners_decide_by_type_and_system_and_views_follow_them() {
    let team = Team::new(POLICY);
    let mut agent = team.api("agent");
    let mut wholesale = refund(81);
    wholesale["action"]["target"] = json!({"system": " Wholesale"});
    let [retail, wholesale, unowned] =
        [refund(80), wholesale, call(json!({}))].map(|proposal| agent.propose(&proposal));
    for (name, proposal) in [("finance-1", &retail), ("admin", &retail), ("support-1", &wholesale)]
    {
        for (act, body) in [
            ("approve", seen(proposal)),
            ("reject", json!({"reason": "wrong_target"})),
            ("claim", json!({})),
        ] {
            says(team.api(name).act(proposal, act, body, 409), "is not a member");
        }
    }
    team.api("support-3").act(&retail, "claim", json!({}), 200);
    let ids = |name: &str, view: &str| -> Vec<Value> {
        team.client(name).list(&[view]).iter().map(|it| it["id"].clone()).collect()
    };
    assert_eq!(ids("finance-1", "--groups"), [wholesale["id"].clone(), unowned["id"].clone()]);
    assert_eq!(
        (ids("support-3", "--mine"), ids("support-1", "--mine")),
        (vec![retail["id"].clone()], vec![])
    );

    let home = team.client("support-3");
    let console = home.console(&[]);
    console.wait_for("Refund 81");
    console.press("m", "Queue, my groups").wait_until("others' go", |output| {
        !output.emulator.screen().contents().contains("Refund 81")
    });
    console.press("m", "Queue, mine").wait_until("the rest go", |output| {
        !output.emulator.screen().contents().contains("demo.call")
    });
    console.wait_for("Refund 80");
    let lines = home.console(&["--plain"]);
    assert!(
        lines.say("groups").contains("View: my groups, 2 proposals")
            && lines.say("mine").contains("held by you")
    );
    assert!(lines.say("all").contains("3. "));
    team.api("finance-1").act(&wholesale, "approve", seen(&wholesale), 200);
    team.api("admin").act(&unowned, "approve", seen(&unowned), 200);
}

#[test]
fn two_people_approve_one_digest_and_an_edit_starts_again() {
    let team = Team::new(POLICY);
    let [mut agent, mut one, mut two] =
        ["agent", "support-1", "support-2"].map(|name| team.api(name));
    let proposal = agent.propose(&refund(900));
    assert_eq!(one.act(&proposal, "approve", seen(&proposal), 200)["state"], "pending");
    says(one.act(&proposal, "approve", seen(&proposal), 409), "must be someone else");
    says(agent.act(&proposal, "redeem", same(&proposal), 409), "no approval to use");

    let edit = json!({"digest": proposal["digest"], "set": [{"pointer": "/amount", "value": 800}]});
    let edited = two.act(&proposal, "edit", edit, 200);
    assert_eq!(edited["votes"], json!([]));
    assert_eq!(two.act(&edited, "approve", seen(&edited), 200)["state"], "pending");
    says(one.act(&edited, "approve", seen(&proposal), 409), "not the digest you saw");
    team.client("support-1").approve(&edited).expect(0, "by support-2 and support-1");
    agent.act(&edited, "redeem", same(&edited), 200);

    let proposal = agent.propose(&refund(901));
    one.act(&proposal, "approve", seen(&proposal), 200);
    two.act(&proposal, "claim", json!({}), 200);
    one.act(&proposal, "claim", json!({"take_over": true}), 200);
    assert_eq!(
        one.act(&proposal, "reject", json!({"reason": "unexpected_scope"}), 200)["state"],
        "rejected"
    );
}

#[test]
fn nobody_approves_what_they_proposed_or_requested_but_they_can_still_say_no() {
    let team = Team::new(POLICY);
    let mut one = team.api("support-1");
    let own = one.propose(&refund(80));
    says(one.act(&own, "approve", seen(&own), 409), "support-1 proposed it");
    let mut requested = refund(81);
    requested["origin"] = json!({"requester": "Support-1 "});
    let requested = team.api("agent").propose(&requested);
    says(one.act(&requested, "approve", seen(&requested), 409), "support-1 requested it");
    one.act(&requested, "reject", json!({"reason": "wrong_target"}), 200);
}

#[test]
fn rights_and_policy_are_checked_again_at_the_second_vote_and_at_redeem() {
    let mut team = Team::new(POLICY);
    let [mut agent, mut one, mut two, mut three] =
        ["agent", "support-1", "support-2", "support-3"].map(|name| team.api(name));
    let [by_one, voted, by_two, by_three] =
        [1, 900, 2, 300].map(|amount| agent.propose(&refund(amount)));
    one.act(&by_one, "approve", seen(&by_one), 200);
    one.act(&voted, "approve", seen(&voted), 200);
    two.act(&by_two, "approve", seen(&by_two), 200);
    three.act(&by_three, "approve", seen(&by_three), 200);

    // A token issued in place of a stolen one must not bring the thief's approvals back.
    team.home
        .run(&["token", "create", "support-1", "--role", "reviewer", "--replace"])
        .expect(0, "");
    says(
        agent.act(&by_one, "redeem", same(&by_one), 409),
        "support-1, who approved it, may no longer decide it",
    );
    assert_eq!(three.act(&voted, "approve", seen(&voted), 200)["state"], "pending");

    team.home.write("policy.yaml", POLICY.replace("support-2, ", "").replace("500", "200"));
    team.server.reload();
    says(agent.act(&by_two, "redeem", same(&by_two), 409), "support-2, who approved it");
    says(agent.act(&by_three, "redeem", same(&by_three), 409), "now needs a second reviewer");
}

#[test]
fn the_console_tells_the_first_of_two_that_it_is_not_approved_yet() {
    let team = Team::new(POLICY);
    let proposal = team.api("agent").propose(&refund(900));
    let homes = ["support-1", "support-2"].map(|name| team.client(name));
    let [first, second] = homes.each_ref().map(|home| home.console(&[]));
    first.wait_for("two people must approve it");
    first
        .press("\r", "· you")
        .press("a", "1 Approve this action")
        .press("1", "it waits for a second reviewer");
    first.press("\r", "must be someone else");
    second.wait_for("support-1 has approved it; a second person must too");
    second.press("\r", "· you").press("a", "1 Approve this action").press("1", "Approved sha256");
    assert_eq!(team.api("agent").read(&proposal)["state"], "approved");
}

#[test]
fn a_member_with_no_token_is_named_and_blamed_for_the_wait() {
    let team = Team::new(
        "groups: {dba: {members: [dba-1]}}\nactions: {demo.call: {owners: [dba], budget: 1ms}}",
    );
    let admin = team.client("admin");
    for home in [&admin, &team.home] {
        home.run(&["doctor"]).expect(0, "name dba-1, with no reviewer's token");
    }
    team.api("agent").propose(&call(json!({})));
    let remedy = || admin.run(&["stats", "--json"]).json()["findings"][0]["remedy"].to_string();
    assert!(remedy().contains("Its owners are dba, where nobody has"), "{}", remedy());
    team.api("dba-1");
    assert!(!admin.run(&["doctor"]).expect(0, "knows you").stdout.contains("dba"));
    assert!(remedy().contains("Its owners are dba."));
}
