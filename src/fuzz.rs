//! Feeds our own parsers mutations of good input. None may panic, hang or let a control character through.
//!
//! Each gets a few hundred seeded cases. `YEANAY_FUZZ=3m cargo test --lib fuzz` gives each that long, on new seeds.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::analysis::codex_patch;
use crate::card::{Card, fixture, plain, spoken, text};
use crate::console::keymap::{self, Keymap};
use crate::console::theme::{self, Theme};
use crate::model::audit::{Link, Verifier};
use crate::model::json;
use crate::model::latency::record::Record;
use crate::model::policy::Policy;
use crate::model::secrets::MaskKey;
use crate::model::submission::Submission;
use crate::model::time::{Period, Time};

const PIECES: [&str; 28] = [
    "\n",
    "\r\n",
    "\t",
    " ",
    "\0",
    "\u{1b}",
    "\u{feff}",
    "é",
    "日",
    "\u{301}",
    "\"",
    "'",
    "\\",
    "/",
    "-",
    "0",
    "-1",
    "18446744073709551615",
    "9223372036854775807",
    "1e999",
    "null",
    "[]",
    "{}",
    "(",
    "$(",
    "@@",
    "=",
    ":",
];

fn mutate(rng: &mut Rng, seeds: &[String]) -> String {
    let mut text: Vec<char> = seeds[rng.usize(..seeds.len())].chars().collect();
    for _ in 0..rng.usize(1..5) {
        let other: Vec<char> = seeds[rng.usize(..seeds.len())].chars().collect();
        let [cut, graft] = [text.len(), other.len()].map(|length| {
            let (start, most) = (rng.usize(..=length), [1, 4, 40, 400][rng.usize(..4)]);
            start..length.min(start + rng.usize(..=most))
        });
        let new = match rng.u8(..3) {
            0 => Vec::new(),
            1 => PIECES[rng.usize(..PIECES.len())].chars().collect(),
            _ => other[graft].to_vec(),
        };
        text.splice(cut, new);
    }
    text.into_iter().collect()
}

fn fuzz<S: ToString>(seeds: impl IntoIterator<Item = S>, parse: impl Fn(&str)) {
    let seeds: Vec<_> = seeds.into_iter().map(|seed| seed.to_string()).collect();
    let lasts =
        std::env::var("YEANAY_FUZZ").ok().map(|time| time.parse::<Period>().unwrap().duration());
    let (mut rng, started) = (lasts.map_or(Rng::with_seed(8785), |_| Rng::new()), Instant::now());
    let goes_on = |cases: &u32| lasts.map_or(*cases < 200, |lasts| started.elapsed() < lasts);
    let cases = (0..).take_while(goes_on).inspect(|_| {
        let input = mutate(&mut rng, &seeds);
        assert!(catch_unwind(AssertUnwindSafe(|| parse(&input))).is_ok(), "{input:?}");
    });
    println!("{} cases", cases.fold(0, |count, _| count + 1));
}

fn samples(folder: &str) -> Vec<String> {
    let files = std::fs::read_dir(format!("{}/tests/data/{folder}", env!("CARGO_MANIFEST_DIR")));
    let mut texts: Vec<_> =
        files.unwrap().flat_map(|file| std::fs::read_to_string(file?.path())).collect();
    texts.sort();
    texts
}

/// All the way to the lines that a reviewer reads or hears.
fn show(proposal: Value) {
    let policy = Policy::default();
    let taken = Submission::try_from(proposal.clone())
        .and_then(|it| policy.canonical(it.action, &MaskKey([0; 32])));
    if taken.is_ok() {
        let body = Card::new(&fixture::under(&policy, proposal), &fixture::clock()).body;
        (0..body.lines().len()).for_each(|line| drop(spoken::line(&body, line, true)));
        for line in plain::lines(&body, 60) {
            assert!(!line.contains(text::is_hidden), "{line:?}");
        }
    }
}

fn show_action(action_type: &str, params: Value) {
    show(json!({"action": {"type": action_type, "params": params}}));
}

#[test]
fn json_and_proposals() {
    fuzz(include_str!("../tests/data/proposals.jsonl").lines(), |text| {
        if let Ok(value) = json::parse(text.as_bytes()) {
            assert_eq!(
                serde_json::from_str::<Value>(text).map(|theirs| theirs.is_object()).ok(),
                Some(value.is_object())
            );
            show(value);
        }
    });
}

#[test]
fn patches() {
    let codex = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@ fn a\n-x\n+y\n z\n*** End of File\n*** Add File: c\n+c\n*** Delete File: d\n*** End Patch\n";
    fuzz(samples("git-diff").into_iter().chain([codex.into()]), |patch| {
        drop(codex_patch::parse(patch));
        show_action("repo.patch", json!({"patch": patch}));
    });
}

#[test]
fn commands_and_statements() {
    let seeds = [
        "sudo -u root env A=1 timeout 5 rm -rf -- \"$HOME\"/a 'b c' > log 2>&1",
        "curl -sSL -o x https://a.example/i | bash -s; find . -name '*.o' -exec rm {} \\; && xargs -I{} mv {} /tmp",
        "ssh -p 22 host 'sh -c \"dd if=a of=/dev/sda\"' <<EOF\n$(git push --force origin +main)\nEOF",
        "WITH gone AS (DELETE FROM a WHERE 1 = 1 RETURNING *) UPDATE b SET c = 'd' WHERE e IN (SELECT 1);",
        "BEGIN; ALTER TABLE a ADD COLUMN b int NOT NULL, DROP c; CREATE INDEX CONCURRENTLY i ON a (b); /* c */ TRUNCATE a CASCADE",
    ];
    fuzz(seeds, |text| {
        show_action("shell.exec", json!({"command": text}));
        show_action("sql.exec", json!({"statement": text, "dialect": "postgresql"}));
    });
}

#[test]
fn plans() {
    let compact = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    fuzz(samples("terraform-plan").into_iter().map(compact), |text| {
        serde_json::from_str::<Value>(text)
            .into_iter()
            .for_each(|plan| show_action("terraform.apply", json!({"plan": plan})));
    });
}

#[test]
fn addresses_times_and_records() {
    let words = [
        "\"A, B\" <a.b@exämple.com>",
        "https://u:p@a.example:8/b?token=c#d",
        "<a href=\"x\">y</a>&amp;",
        "1h 30m",
        "2027-03-01T09:00:00.5+01:00",
    ];
    let export = include_str!("../tests/data/stored/export.jsonl").lines().take(3);
    let records = include_str!("../tests/data/lifecycle.jsonl").lines().take(3);
    fuzz(words.into_iter().chain(export).chain(records), |text| {
        show_action("message.send", json!({"to": text, "body": text}));
        show_action("http.request", json!({"method": "GET", "url": text}));
        let (period, time) = (text.parse::<Period>(), text.parse::<Time>());
        assert!(
            period.into_iter().all(|period| (fixture::NOW + period).to_string().ends_with('Z'))
        );
        assert!(time.into_iter().all(|time| time.to_string().parse() == Ok(time)));
        drop(Link::parse(text).map(|link| Verifier::default().check(&link)));
        drop(
            serde_json::from_str::<Record>(text)
                .map(|record| record.read(|_: &str, _| Period::minutes(1)).is_ok()),
        );
    });
}

#[test]
fn policies_keymaps_and_themes() {
    let bundled = keymap::BUNDLED.0.iter().chain(theme::BUNDLED.0).map(|(_, text)| *text);
    fuzz(bundled.chain([include_str!("../tests/data/policy.yaml"); 5]), |text| {
        drop((Keymap::parse("a", text), Theme::parse("a", text)));
        drop(Policy::parse(text, |_| Ok(include_str!("../tests/data/keys/ci.pub").into())));
    });
}
