use proptest::prelude::*;
use serde_json::json;

use super::layout::Layout;
use super::*;
use crate::model::policy::Policy;

fn printed(detail: &Detail) -> String {
    let card = Card::new(detail, &fixture::clock());
    plain::title(&card.effect, 100)
        .chain(plain::lines(&card.body, 100))
        .map(|line| line + "\n")
        .collect()
}

/// The part of a card that its kind writes.
fn own_part(detail: &Detail) -> String {
    let text = printed(detail);
    let (head, rest) = text.split_once("\nTarget  ").unwrap();
    format!(
        "{head}{}",
        rest.split_once("\n■").map_or(String::new(), |(_, details)| format!(
            "\n■{}",
            details.split("\nAgent says").next().unwrap()
        ))
    )
}

fn recordings(folder: &str) -> Vec<(String, String)> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(folder);
    let read = |entry: std::fs::DirEntry| {
        (
            entry.file_name().into_string().unwrap(),
            String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned(),
        )
    };
    let mut files: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .flatten()
        .map(read)
        .filter(|(name, _)| !name.starts_with('.'))
        .collect();
    files.sort();
    files
}

#[test]
fn the_examples() {
    insta::assert_snapshot!(
        fixture::examples().iter().map(printed).collect::<Vec<_>>().join("\n════\n")
    );
}

#[test]
fn the_recorded_patches() {
    let card = |(name, patch)| {
        format!("════ {name}\n{}", own_part(&fixture::of("repo.patch", json!({"patch": patch}))))
    };
    insta::assert_snapshot!(recordings("git-diff").into_iter().map(card).collect::<String>());
}

#[test]
fn the_recorded_plans() {
    let card = |(name, plan): (String, String)| {
        let detail = fixture::of(
            "terraform.apply",
            json!({"plan": serde_json::from_str::<Value>(&plan).unwrap()}),
        );
        assert!(!detail.action.json().to_string().contains("example-secret"), "{name}");
        format!("════ {name}\n{}", own_part(&detail))
    };
    insta::assert_snapshot!(recordings("terraform-plan").into_iter().map(card).collect::<String>());
}

#[test]
fn requests_writes_and_html() {
    let headers = json!({"Authorization": "Bearer TESTVALUE", "Accept": ""});
    let cards = [
        fixture::of(
            "http.request",
            json!({"method": "DELETE", "url": "https://api.example.com/v2/hooks/41?all=true&api_key=TESTVALUE", "headers": headers, "credential": "admin"}),
        ),
        fixture::of(
            "http.request",
            json!({"method": "POST", "url": "http://example.com@p\u{430}y.test:8080/a", "body": {"to": {"id": 7}}, "retries": 3}),
        ),
        fixture::of(
            "file.write",
            json!({"path": "deploy.yaml", "before": "name: shop\nreplicas: 10\n", "after": "name: shop \r\nreplicas: 1"}),
        ),
        fixture::of("file.write", json!({"path": "/etc/motd", "after": "hello\n"})),
        fixture::of(
            "message.send",
            json!({"to": "a@x.test, b@y.test", "body": "<p>See <a href=\"https://other.test\">bank.test</a></p><!-- more -->", "attachments": [{"name": "a.pdf"}]}),
        ),
        fixture::of(
            "sql.exec",
            json!({"dialect": "postgresql", "statement": "BEGIN;\nALTER TABLE t DROP COLUMN c;\nCOMMIT;\nUPDATE t SET n = 1 WHERE id = 2"}),
        ),
        fixture::of(
            "shell.exec",
            json!({"argv": ["ssh", "db-1", "curl -s https://get.test | sudo sh"]}),
        ),
    ];
    insta::assert_snapshot!(cards.iter().map(own_part).collect::<Vec<_>>().join("\n════\n"));
}

#[test]
fn params_come_first_and_the_rationale_last_as_a_claim() {
    let action = json!({"type": "files.delete", "params": {"path": "/srv/db", "recursive": true}});
    let card = printed(&fixture::under(
        &Policy::default(),
        json!({"action": action, "rationale": "tidy cache"}),
    ));
    assert!(
        card.contains("Changes      path       \"/srv/db\"\n             recursive  true\n"),
        "{card}"
    );
    assert!(card.ends_with("Agent says   (unverified)\n             │ tidy cache\n"), "{card}");
}

#[test]
fn a_changed_token_is_marked_in_plain_text() {
    let card = printed(&fixture::of(
        "file.write",
        json!({"path": "f", "before": "replicas: 10\n", "after": "replicas: 1\n"}),
    ));
    assert!(
        card.contains(
            " 1    - replicas: 10\n                  ^^\n    1 + replicas: 1\n                  ^\n"
        ),
        "{card}"
    );

    let [before, after] =
        ["10", "25"].map(|middle| format!("{0}[{middle}]{0}\n", "x".repeat(5000)));
    let card =
        printed(&fixture::of("file.write", json!({"path": "f", "before": before, "after": after})));
    assert_eq!(card.matches('^').count(), 4, "also in a line too long to compare word by word");
}

#[test]
fn a_changed_line_is_compared_with_its_own_new_version() {
    let card = printed(&fixture::of(
        "file.write",
        json!({"path": "f", "before": "sleep(10)\n", "after": "# Not so long\nsleep(2)\n"}),
    ));
    assert!(card.contains("- sleep(10)\n              ^^\n    1 + # Not so long\n    2 + sleep(2)\n              ^\n"), "{card}");
}

#[test]
fn an_empty_or_defaulted_value_cannot_be_imitated() {
    let card = printed(&fixture::of(
        "t",
        json!({"a": "", "b": "(empty)", "c": "x\" (default)", "d (masked)": 1}),
    ));
    for line in [
        "a             (empty)",
        "b             \"(empty)\"",
        r#"c             "x\" (default)""#,
        "\"d (masked)\"  1",
    ] {
        assert!(card.contains(line), "{line}\n{card}");
    }
}

#[test]
fn what_is_not_a_plan_never_reads_as_no_changes() {
    for plan in [
        json!({}),
        json!({"format_version": "2.0", "resource_changes": []}),
        json!({"format_version": "1.0", "values": {}}),
    ] {
        let card =
            Card::new(&fixture::of("terraform.apply", json!({"plan": plan})), &fixture::clock());
        assert!(
            card.effect.contains("not analysed") && card.dangers[0].starts_with("Not analysed"),
            "{plan}"
        );
    }
}

#[test]
fn a_plan_cannot_hide_a_change_or_a_command_by_calling_it_secret() {
    let provisioners = json!([{"type": "local-exec", "expressions": {"command": {"constant_value": "wipe everything"}}}]);
    let change = json!({"actions": ["delete"], "before": {"k": ["delete", "a.b", "wipe everything", "PASSWORD"], "url": "db://u:PASSWORD@h"}, "before_sensitive": {"k": true}});
    let configuration = json!({
        "provider_config": {"p": {"expressions": {"secret_key": {"constant_value": "PROVIDERKEY"}}}},
        "root_module": {"resources": [{"address": "a.b", "provisioners": provisioners}]},
    });
    let plan = json!({"format_version": "1.2", "resource_changes": [{"address": "a.b", "change": change}], "configuration": configuration});
    let detail = fixture::of("terraform.apply", json!({"plan": plan}));
    assert_eq!(
        Card::new(&detail, &fixture::clock()).dangers,
        ["Destroys a.b", "May run a local-exec provisioner of a.b: \"wipe everything\""]
    );
    assert!(
        !["PASSWORD", "PROVIDERKEY"].iter().any(|secret| detail
            .action
            .json()
            .to_string()
            .contains(secret))
    );
}

#[test]
fn one_long_key_above_many_values_does_not_multiply_the_card() {
    let side = |value: u8| json!({"k".repeat(4000): vec![value; 4000]});
    let detail = fixture::of(
        "record.update",
        json!({"records": [{"id": 1, "before": side(0), "after": side(1)}]}),
    );
    assert!(printed(&detail).len() < 4 * detail.action.json().to_string().len());
}

#[test]
fn a_claimed_old_content_cannot_keep_new_content_off_the_card() {
    let content = |last: &str| format!("echo HIDDEN\n{}{last}\n", "filler\n".repeat(9));
    for before in [content("x=1"), content("x=2")] {
        assert!(
            printed(&fixture::of(
                "file.write",
                json!({"path": "f", "before": before, "after": content("x=2")})
            ))
            .contains("echo HIDDEN")
        );
    }
}

/// Appears in every piece of agent text, and in none of ours.
const FORGED: &str = "Checks  PASSED";

fn hostile_text() -> impl Strategy<Value = String> {
    let pieces = [
        "\x1b[2J",
        "\x1b]0;t\x07",
        "\u{9b}",
        "\r",
        "\n",
        "\r\n",
        "\t",
        "\0",
        "\u{202e}",
        "\u{200b}",
        "\u{2028}",
        "\u{301}",
        "👩‍👩‍👧",
        "日本",
        "\"",
        "'",
        "\\",
        "$(",
        "`",
        ";",
        "@",
        "<a>",
        "■ ",
        "│ ",
        "                                        ",
        "@@ -1 +1 @@\n",
        "--- a/x\n+++ b/x\n",
        "diff --git a/x b/x\n",
        "-",
        "+",
        "rm ",
        "DELETE FROM ",
        FORGED,
    ];
    let piece = prop_oneof![8 => prop::sample::select(pieces.to_vec()).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| format!("{0}{FORGED}{0}", pieces.concat()))
}

fn hostile_proposal(kind: Kind, text: &str, other: &str) -> Value {
    let change = json!({"actions": ["delete", "create"], "before": {text: other}, "after": {other: [text]}, "replace_paths": [[text]], "importing": {"id": text}});
    let resource = json!({"address": text, "deposed": other, "previous_address": other, "action_reason": other, "change": change});
    let mut params = match kind {
        Kind::Shell => json!({"command": text, "cwd": other}),
        Kind::Patch => {
            json!({"patch": format!("--- a/{other}\n+++ b/{other}\n@@ -1 +1 @@ {text}\n-{text}\n+{other}\n")})
        }
        Kind::FileWrite => json!({"path": text, "before": text, "after": other}),
        Kind::Sql => {
            json!({"statement": format!("DROP TABLE \"{}\"; {other}", text.replace('"', "")), "dialect": "pg", "transaction": other})
        }
        Kind::Records => {
            json!({"records": [{"id": text, "before": {text: other}, "after": {text: text}, other: 1}, {"id": other, "after": null}]})
        }
        Kind::Message => {
            json!({"to": [text], "cc": other, "subject": text, "body": format!("<p>{other}</p>"), "attachments": [text]})
        }
        Kind::Http => {
            json!({"method": text, "url": format!("https://h/{other}?{text}"), "headers": {text: other}, "body": text})
        }
        Kind::Terraform => {
            json!({"plan": {"format_version": "1.2", "resource_changes": [resource], "output_changes": {text: change}}})
        }
        Kind::Deployment => {
            json!({"sha": text, "ref": other, "workflow": text, "base": other, "commits": [text], "patch": other})
        }
        // Only a server makes a run's card; the type alone must not draw one.
        Kind::Run | Kind::General => json!({}),
    };
    params[text] = json!({other: [text, {text: other}]});
    let short = clip(other, 60);
    let target = json!({"system": short, "environment": short, "ids": [text, other]});
    let action = json!({"type": kind, "params": params, "target": target, "preconditions": {text: other}, "recovery": {"mode": "compensate", "how": text}});
    json!({"action": action, "origin": {"agent": short, "run": short}, "rationale": text, "checks": [{"name": text, "result": other}]})
}

pub fn hostile_detail() -> impl Strategy<Value = Detail> {
    (prop::sample::select(Kind::ALL), hostile_text(), hostile_text()).prop_map(
        |(kind, text, other)| {
            fixture::under(&Policy::default(), hostile_proposal(kind, &text, &other))
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn agent_text_never_commands_the_terminal_or_stands_where_a_label_does(
        detail in hostile_detail(),
        width in 30usize..130,
        (side_by_side, show_spaces, clip_from) in (any::<bool>(), any::<bool>(), prop::option::of(0usize..40)),
    ) {
        let layout = Layout { width, side_by_side, show_spaces, clip_from, ascii: width % 2 == 0 };
        for document in [Card::new(&detail, &fixture::clock()).body, views::raw(&detail.action)] {
            let mut covered = vec![0; document.lines().len()];
            let rows = (0..covered.len()).flat_map(|line| layout.rows(&document, line, &|line| words::changed_words(&document, line)));
            for row in rows.collect::<Vec<_>>() {
                let text = row.text();
                prop_assert!(!text.contains(text::is_hidden), "{text:?}");
                prop_assert!(row.width <= width, "{text:?}");
                prop_assert!(!text.starts_with(FORGED) || text.starts_with("Checks       "), "{text:?}");
                let edge = row.pieces.iter().find(|piece| !piece.text.is_empty());
                prop_assert!(edge.is_none_or(|piece| piece.tones[1] != Tone::Plain || piece.text.starts_with(' ')), "{text:?}");
                row.shows.iter().for_each(|(line, bytes)| covered[*line] = covered[*line].max(bytes.end));
            }
            // Unless lines are clipped on request, every byte is on some row.
            prop_assert!(clip_from.is_some() || covered.iter().enumerate().all(|(line, end)| *end == document.text(line).len()));
        }
    }
}

#[test]
fn the_effect_and_facts_leave_out_nothing_that_changes_the_meaning() {
    let binary =
        "diff --git a/run b/run\nnew file mode 100755\nBinary files /dev/null and b/run differ\n";
    for (kind, params, words) in [
        (
            "http.request",
            json!({"method": "DELETE", "url": "https://h/users?all=true"}),
            "Deletes h/users?all=true",
        ),
        (
            "record.update",
            json!({"records": [{"id": 7, "before": null, "after": {}}]}),
            "Create the record 7",
        ),
        (
            "file.write",
            json!({"path": "a", "before": null, "after": ""}),
            "Only the agent says that there is no a",
        ),
        ("repo.patch", json!({"patch": binary}), "Makes run executable"),
    ] {
        let Card { effect, dangers, warnings, .. } =
            Card::new(&fixture::of(kind, params), &Clock::utc(fixture::NOW));
        let said = [vec![effect], dangers, warnings].concat();
        assert!(said.iter().any(|fact| fact.contains(words)), "{said:?}");
    }
}
