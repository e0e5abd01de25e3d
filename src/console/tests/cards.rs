use proptest::prelude::*;
use ratatui::style::Modifier;
use serde_json::json;

use super::*;
use crate::card::text::is_hidden;

fn long_patch(files: usize, lines: usize) -> Detail {
    let hunk = |file, start| {
        format!("@@ -{start} +{start} @@\n-old {file} {start}\n+new {file} {start}\n")
    };
    let file = |file| {
        format!(
            "--- a/src/f{file}.rs\n+++ b/src/f{file}.rs\n{}",
            (1..=lines / 3).map(|n| hunk(file, n * 10)).collect::<String>()
        )
    };
    fixture::of("repo.patch", json!({"patch": (0..files).map(file).collect::<String>()}))
}

#[test]
fn screens_at_three_sizes() {
    for (width, height) in [(40, 10), (80, 24), (160, 48)] {
        let mut screens = vec![
            Rig::new(vec![], width, height).screen(),
            Rig::new(fixture::examples(), width, height).screen(),
        ];
        screens.extend(
            fixture::examples()
                .into_iter()
                .take(6)
                .map(|detail| Rig::opened(detail, width, height).screen()),
        );
        for (example, keys) in [(2, "a"), (2, "r"), (0, "e enter 0 enter"), (1, "s ]"), (0, "?")] {
            screens.push(
                Rig::opened(fixture::examples().remove(example), width, height)
                    .press(keys)
                    .screen(),
            );
        }
        insta::assert_snapshot!(
            format!("{width}x{height}"),
            screens.join(&format!("{}\n", "═".repeat(width.into())))
        );
    }
}

#[test]
fn the_tail_of_a_long_command_is_reachable_and_unread_lines_are_counted() {
    let command = format!("echo {} ; drop-volume v7", "padding ".repeat(35));
    assert!(command.len() > 300);
    Rig::opened(fixture::of("shell.exec", json!({"command": command})), 80, 24)
        .shows("↳ drop-volume v7")
        .shows("deletes something: drop-volume v7");

    let mut rig = Rig::opened(fixture::of("shell.exec", json!({"command": command})), 40, 10);
    rig.hides("↳ drop")
        .shows("more: Space")
        .press("a")
        .shows("lines were never on screen")
        .press("esc G a")
        .shows("never on screen")
        .press("esc g");
    let mut saw_tail = false;
    for _ in 0..10 {
        saw_tail |=
            rig.press("space").screen().lines().any(|row| row.contains('↳') && row.ends_with("v7"));
    }
    assert!(saw_tail);
    rig.press("a").shows("Every line has been on screen");
}

#[test]
fn clipped_lines_say_so_and_do_not_count_as_read() {
    let mut rig = Rig::opened(
        fixture::of(
            "file.write",
            json!({"path": "f", "before": null, "after": format!("{}\n{}tail\n", "\n".repeat(40), "x".repeat(100))}),
        ),
        80,
        24,
    );
    rig.press("w space space space space")
        .shows("x›")
        .hides("tail")
        .press("a")
        .shows("1 line was never on screen");
    rig.press("esc right right right").shows("‹").shows("tail");
}

#[test]
fn effect_digest_and_both_decisions_stay_on_screen() {
    let detail = long_patch(5, 1000);
    let digest = detail.action.digest().short();
    let mut rig = Rig::opened(detail, 60, 15);
    for key in ["down", "space", "G", "up", "[", "v"] {
        rig.press(key).shows("Change 5 files").shows(&digest).shows("a Approve").shows("r Reject");
    }
}

#[test]
fn hidden_characters_are_escaped_with_a_warning_and_the_digest_covers_them() {
    let detail = |path: &str| fixture::of("t", json!({"path": path, "title": "a\x1b[2Jb"}));
    assert_ne!(
        detail("logs\u{200b}/a\u{202e}b").action.digest(),
        detail("logs/ab").action.digest()
    );
    let mut rig = Rig::opened(detail("logs\u{200b}/a\u{202e}b"), 80, 24);
    rig.shows("logs<U+200B>/a<U+202E>b").shows("a<ESC>[2Jb").shows("Holds 3 invisible characters");
}

#[test]
fn a_changed_token_is_marked_without_colour() {
    let mut rig = Rig::opened(
        fixture::of(
            "file.write",
            json!({"path": "a.yaml", "before": "replicas: 10\n", "after": "replicas: 1\n"}),
        ),
        80,
        24,
    );
    rig.theme = Theme::parse("monochrome", theme::BUNDLED.get("monochrome").unwrap()).unwrap();
    rig.press("G");
    let marked: String = rig
        .buffer
        .content
        .iter()
        .filter(|cell| cell.modifier.contains(Modifier::REVERSED))
        .map(|cell| cell.symbol())
        .collect();
    assert_eq!(marked, "101");
}

#[test]
fn moving_by_file_hunk_and_match() {
    let mut rig = Rig::opened(long_patch(12, 90), 80, 24);
    rig.press("] ]")
        .shows("■ src/f1.rs")
        .press("} } }")
        .shows("old 1 30")
        .hides("old 1 20")
        .press("{")
        .shows("old 1 20")
        .press("[")
        .shows("■ src/f1.rs");
    rig.press("f")
        .shows("Files 12 of 12")
        .type_text("f11", 100)
        .shows("Files 1 of 12")
        .press("enter")
        .shows("new 11 10");
    rig.press("/")
        .type_text("NEW 3", 100)
        .shows("no match")
        .press("ctrl-u")
        .type_text("new 3 30", 100)
        .shows("match 1 of 2");
    rig.press("enter n")
        .shows("match 2 of 2")
        .shows("new 3 300")
        .press("n")
        .shows("match 1 of 2")
        .press("N")
        .shows("match 2 of 2");
    rig.press("s N").shows("- old 3 30 ").shows("│ 30 + new 3 30").press("W").shows("new·3·30");
}

#[test]
fn a_batchs_targets_are_searchable() {
    let ids: Vec<_> = (0..5000).map(|n| format!("host-{n}")).collect();
    let action = json!({"type": "restart", "params": {}, "target": {"ids": ids}, "batch": {"max_errors": 3}});
    let mut rig =
        Rig::opened(fixture::under(&Default::default(), json!({"action": action})), 80, 24);
    rig.shows("5,000 targets, all listed below").shows("not atomic: tolerates 3 errors");
    rig.press("/").type_text("host-4321", 100).shows("match 1 of 1").shows("\"host-4321\"");
}

proptest! {
    #![proptest_config(crate::seeded(120))]

    #[test]
    fn no_text_size_or_keys_break_the_screen(
        detail in crate::card::tests::hostile_detail(),
        (width, height) in (1u16..140, 1u16..30),
        keys in prop::collection::vec(prop::sample::select("a r e enter enter esc tab down up space G s w right v c f / n ? d ] } x".split(' ').collect::<Vec<_>>()), 1..14),
    ) {
        let mut rig = Rig::opened(detail, width, height);
        for key in keys {
            prop_assert!(!rig.press(key).buffer.content.iter().any(|cell| cell.symbol().contains(is_hidden)));
        }
    }
}
