//! Backends, through the real binary. GitHub and HCP Terraform are doubles; the rest are real.

mod airflow;
mod configuration;
mod faults;
pub mod github;
mod hcp_terraform;
mod keyring;
mod langgraph;
mod odd_threads;

use serde_json::Value;

use crate::support::{Home, Outcome, eventually, text};

/// Every double takes this secret.
pub const TOKEN: &str = "TESTTOKEN-51";

/// An entry for `config.toml`, whose secret is in the variable `SECRET`.
fn entry(name: &str, kind: &str, url: &str, more: &str) -> String {
    format!(
        "[[backends]]\nname = {name:?}\nkind = {kind:?}\nurl = {url:?}\nsecret_env = \"SECRET\"\npoll = \"200ms\"\n{more}\n"
    )
}

fn home_with(config: &str, secret: &str) -> Home {
    let mut home = Home::new();
    home.write("config.toml", config);
    home.variables.push(("SECRET", secret.to_owned()));
    home
}

fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run .ci/peers"))
}

/// What a real server's thread or run has done.
fn effects(name: &str) -> Vec<Value> {
    let log = std::fs::read_to_string(format!("{}/{name}", required("YEANAY_TEST_EFFECTS")));
    log.unwrap_or_default().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Home {
    fn reject(&self, proposal: &Value) -> Outcome {
        let words = ["--reason", "wrong_target", "--message", "use staging", "--note", "ask ops"];
        self.run(&[&["reject", text(&proposal["id"])], &words[..]].concat())
    }

    /// Waits until so many proposals are pending at the places that end like this, in the order of their effects.
    #[track_caller]
    fn waiting<const N: usize>(&self, place: &str) -> [Value; N] {
        eventually(&format!("{N} pending at {place}"), || {
            let mut all = self.list(&[]);
            all.retain(|proposal| text(&proposal["backend"]["place"]).ends_with(place));
            all.sort_by_key(|proposal| text(&proposal["effect"]).to_owned());
            all.try_into().ok()
        })
    }

    /// The card on one line, so that wrapping does not matter.
    #[track_caller]
    fn expect_card(&self, proposal: &Value, phrases: &[&str]) {
        let card = self.card(proposal);
        let line = card.split_whitespace().collect::<Vec<_>>().join(" ");
        phrases
            .iter()
            .for_each(|phrase| assert!(line.contains(phrase), "no {phrase:?} in\n{card}"));
    }
}
