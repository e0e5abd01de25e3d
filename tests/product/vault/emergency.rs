//! Breaking the glass, and looking back at it.

use serde_json::{Value, json};

use super::{Run, Vault, id};
use crate::support::team::Team;
use crate::support::{Home, Outcome, eventually, text};
use crate::team::escalation::{delivered, with_webhooks};

const POLICY: &str = "
groups:
  finance: {members: [finance-1, finance-2]}
actions:
  refund:
    owners: [finance]
    second_reviewer_if: [{field: /amount, above: 500}]
    break_glass: [oncall]
  payout: {owners: [finance]}
  http.request: {mode: approve_at_commit, break_glass: [oncall]}
  vault.run: {break_glass: [oncall]}
";

fn action(action_type: &str) -> Value {
    json!({"action": {"type": action_type, "params": {"amount": 900}}})
}

fn break_glass(person: &Home, proposal: &Value, reason: &str) -> Outcome {
    person.run(&[
        "break-glass",
        id(proposal),
        "--digest",
        text(&proposal["digest"]),
        "--reason",
        reason,
    ])
}

fn events(person: &Home, proposal: &Value) -> String {
    let timeline = person.run(&["audit", "show", id(proposal), "--json"]).json();
    let events = timeline["events"].as_array().unwrap().iter();
    events.map(|event| format!("{} {};", text(&event["actor"]), text(&event["event"]))).collect()
}

#[test]
fn only_the_named_with_a_reason_and_once_and_someone_else_looks_back() {
    let (home, receiver) = with_webhooks(POLICY);
    let team = Team::in_home(home);
    let [oncall, owner, bot] = ["oncall", "finance-1", "agent"].map(|name| team.client(name));
    let mut agent = team.api("agent");
    let [refund, payout] = ["refund", "payout"].map(|name| agent.propose(&action(name)));

    break_glass(&owner, &refund, "it is down").expect(3, "policy does not name finance-1");
    break_glass(&bot, &refund, "it is down").expect(3, "policy does not name agent");
    break_glass(&oncall, &payout, "it is down").expect(3, "policy does not name oncall");
    break_glass(&oncall, &refund, "  ").expect(3, "it needs a reason");
    oncall
        .run(&["break-glass", id(&refund), "--digest", text(&refund["digest"])])
        .expect(3, "it needs a reason");
    let stale = json!({"id": refund["id"], "digest": payout["digest"]});
    break_glass(&oncall, &stale, "it is down").expect(3, "not the digest you saw");
    assert_eq!(agent.read(&refund)["state"], "pending");

    break_glass(&oncall, &refund, "checkout is down").expect(0, "retrospective");
    break_glass(&oncall, &refund, "again").expect(3, "already used emergency access");
    let notice = eventually("the notice", || delivered(&receiver, "/json").pop()).body;
    assert_eq!(
        (&notice["notice"], &notice["people"]),
        (&json!("emergency"), &json!(["finance-1", "finance-2"]))
    );
    agent.act(&refund, "redeem", json!({"action": refund["action"]}), 200);
    agent.act(&refund, "redeem", json!({"action": refund["action"]}), 409);
    agent.act(&refund, "report", json!({"status": "committed"}), 200);

    owner.run(&["retrospectives"]).expect(0, "oncall used emergency access");
    let close = ["retrospectives", "close", id(&refund), "justified"];
    oncall.run(&close).expect(3, "another person's");
    owner.run(&close).expect(0, "was justified");
    owner.run(&close).expect(3, "finance-1 has closed");
    assert_eq!(owner.run(&["retrospectives", "--json"]).json(), json!([]));

    let logged = events(&owner, &refund);
    assert_eq!(logged.matches("break_glass_refused").count(), 6, "{logged}");
    assert!(
        logged.contains("oncall break_glass;")
            && logged.contains("finance-1 retrospective_closed;")
    );
    let told = logged + &owner.card(&refund) + &owner.run(&["audit", "show", id(&refund)]).stdout;
    assert!(
        told.contains("checkout is down") && !told.replace("If approved", "").contains("approv"),
        "{told}"
    );
    team.home.run(&["audit", "verify"]).expect(0, "");
}

#[test]
fn it_passes_neither_a_refusing_policy_nor_a_locked_vault_nor_a_whole_run() {
    let mut vault = Vault::new(POLICY);
    let oncall = vault.team.client("oncall");
    let mut run = Run::start(vault.team.client("agent"), &[]);
    run.send(&vault.get("plain"));
    break_glass(&oncall, &vault.card("vault.run"), "now").expect(3, "a whole run");
    let asked = vault.approve("vault.run");
    vault.admin.wait_for_state(&asked, "committed");
    let call = vault.card("http.request");
    vault.admin.run(&["vault", "lock"]).expect(0, "");
    break_glass(&oncall, &call, "now").expect(3, "the vault is locked");
    vault.unlock();
    break_glass(&oncall, &call, "now").expect(0, "");
    run.result().expect(0, "done");

    for path in ["forbidden", "human_only"] {
        vault.team.home.write("policy.yaml", POLICY);
        vault.team.server.reload();
        let pending = vault.team.api("agent").propose(&action("refund"));
        vault.team.home.write(
            "policy.yaml",
            format!("actions:\n  refund: {{mode: {path}, break_glass: [oncall]}}"),
        );
        vault.team.server.reload();
        break_glass(&oncall, &pending, "now").expect(3, "policy refuses");
        break_glass(&oncall, &vault.team.api("agent").propose(&action("refund")), "now")
            .expect(3, "is refused");
    }

    let alone = Home::with_policy(&POLICY.replace("oncall", "reviewer-1"));
    break_glass(&alone, &alone.propose(&action("refund")), "now").expect(3, "not approved");
}

#[test]
fn in_the_console_and_in_line_mode() {
    let team = Team::new(POLICY);
    let refund = team.api("agent").propose(&action("refund"));
    let [oncall, owner] = ["oncall", "finance-1"].map(|name| team.client(name));
    let listening = owner.console(&["--plain"]);
    listening.hear("refund");
    let mut wavering = oncall.console(&["review", text(&refund["id"]), "--plain"]);
    wavering.hear("card>");
    for line in ["break glass", "1", "reason none really"] {
        wavering.say(line);
    }
    assert!(wavering.say("no").ends_with("Cancelled. Nothing was decided. card>"));
    wavering.send("quit\r");
    wavering.exit_code();
    let console = oncall.console(&[]);
    console.wait_for("900");
    console
        .press("\r", "Esc")
        .press("!", "eason")
        .press("checkout is down", "checkout is down")
        .press("\r", "Tab Reason")
        .send("1");
    assert_eq!(
        owner.wait_for_state(&refund, "approved")["emergency"]["reason"],
        "checkout is down"
    );
    listening.hear("oncall used emergency access");
    assert!(listening.say("runs").ends_with("runs>"));
    for line in ["1", "retrospective", "1"] {
        listening.say(line);
    }
    eventually("it closed", || {
        events(&owner, &refund).contains("finance-1 retrospective_closed").then_some(())
    });
}
