//! The vault's lock, live runs and open retrospectives, and what a reviewer can do about each.

use crate::card::document::{Text, Tone};
use crate::card::vault;
use crate::console::intent::Intent;
use crate::console::message::{Control, Effect, Intervention, News};
use crate::console::state::{Layer, Pick, Picker, PickerKind, State};
use crate::model::mirrored::Health;
use crate::model::vault::Lock;

impl State {
    pub(super) fn show_runs(&mut self) {
        let all = || self.backends.iter().filter_map(|health| health.oversight.as_ref());
        let retrospectives = all().flat_map(|server| &server.retrospectives).map(|open| {
            (
                Text::new(Tone::Danger, "Look back: ")
                    .plain(vault::retrospective(open, &self.clock)),
                Pick::Card(open.proposal.clone()),
            )
        });
        let runs = all().flat_map(|server| &server.runs).map(|run| {
            (
                Text::new(Tone::Strong, format!("Revoke {} ", &run.id[..run.id.len().min(6)]))
                    .plain(vault::run(run, &self.clock)),
                Pick::Run(run.id.clone()),
            )
        });
        let lock = all()
            .any(|server| server.vault != Lock::Absent)
            .then(|| (Text::new(Tone::Strong, "Lock the vault"), Pick::Intent(Intent::LockVault)));
        let items: Vec<_> = retrospectives.chain(runs).chain(lock).collect();
        match items.is_empty() {
            true => self.say(
                Tone::Plain,
                "No server here has a vault, a live run or an open retrospective.",
            ),
            false => self.layer = Some(Layer::Picker(Picker::new(PickerKind::Runs, items))),
        }
    }

    pub(super) fn lock_vault(&mut self) {
        self.effects.push(Effect::Oversee(Intervention::LockVault));
    }

    /// What is new on a server, for whoever is not looking at the header.
    pub(super) fn server_news(&mut self, latest: &Health) {
        let Some(now) = &latest.oversight else { return };
        let known = self.backends.iter().find(|known| known.name == latest.name);
        let before = known.and_then(|known| known.oversight.clone());
        let trouble = latest
            .troubles
            .iter()
            .find(|trouble| known.is_none_or(|known| !known.troubles.contains(trouble)));
        let emergency = now.retrospectives.iter().rev().find(|open| {
            before.as_ref().is_none_or(|before| !before.retrospectives.contains(open))
        });
        if let Some(open) = emergency {
            let words = vault::retrospective(open, &self.clock);
            self.say(
                Tone::Danger,
                format!("{words}. {} to look back at it.", self.how_to(Intent::Runs)),
            );
            self.effects.push(Effect::Terminal(Control::Announce(News {
                emergencies: 1,
                ..News::default()
            })));
        } else if let Some(trouble) = trouble {
            self.say(Tone::Danger, format!("On {}, {trouble}", latest.name));
        } else if before.is_some_and(|before| before.vault != now.vault) {
            self.say(Tone::Warning, format!("The vault of {} is {}.", latest.name, now.vault));
        }
    }
}
