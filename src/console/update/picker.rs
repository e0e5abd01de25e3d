//! The help list, in which any command can be chosen, and the list of a card's files.

use crate::card::document::{Role, Text, Tone};
use crate::console::field::Field;
use crate::console::intent::Intent;
use crate::console::state::{Layer, Pick, Picker, State};

impl Picker {
    fn new(title: &'static str, filter: Option<Field>, items: Vec<(Text, Pick)>) -> Self {
        Self {
            title,
            selected: filter.as_ref().map(|_| 0),
            filter,
            shown: (0..items.len()).collect(),
            items,
        }
    }

    pub(super) fn apply_filter(&mut self) {
        let filter =
            self.filter.as_ref().map(|field| field.text().to_lowercase()).unwrap_or_default();
        let passes = |index: &usize| {
            let text = self.items[*index].0.string.to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        (self.shown, self.selected) = ((0..self.items.len()).filter(passes).collect(), Some(0));
    }
}

impl State {
    pub(super) fn show_help(&mut self) {
        let item = |intent: &Intent| {
            let keymap = &self.settings.keymap;
            let others: String =
                keymap.keys(*intent).skip(1).map(|key| format!("  or {key}")).collect();
            (
                Text::new(Tone::Key, format!("{:<8} ", keymap.hint(*intent)))
                    .plain(intent.describe())
                    .quiet(others),
                Pick::Intent(*intent),
            )
        };
        self.layer =
            Some(Layer::Picker(Picker::new("Help", None, Intent::ALL.iter().map(item).collect())));
    }

    pub(super) fn show_parts(&mut self) {
        let Some(card) = self.open_card() else { return };
        let document = &card.pager().document;
        let headings = document
            .lines()
            .iter()
            .enumerate()
            .filter(|(_, line)| line.role == Role::Heading && !line.continues);
        let items: Vec<_> = headings
            .map(|(index, _)| (Text::from(document.text(index)), Pick::Line(index)))
            .collect();
        if items.is_empty() {
            return self.say(Tone::Plain, "This card has no files or other parts.");
        }
        self.layer = Some(Layer::Picker(Picker::new("Files", Some(Field::default()), items)));
    }

    pub(super) fn act_in_picker(&mut self, intent: Intent) -> bool {
        let Some(Layer::Picker(picker)) = &mut self.layer else { return false };
        let intent = match intent {
            Intent::NextControl => Intent::Down,
            Intent::PreviousControl => Intent::Up,
            other => other,
        };
        if let Some(to) = intent.moved(picker.selected.unwrap_or(0), picker.shown.len(), 10) {
            picker.selected =
                Some(if picker.selected.is_none() && intent == Intent::Down { 0 } else { to });
            return true;
        }
        let chosen =
            picker.selected.and_then(|at| picker.shown.get(at)).map(|index| picker.items[*index].1);
        if !matches!(intent, Intent::Select | Intent::Back | Intent::Help) {
            return false;
        }
        self.layer = None;
        match (chosen.filter(|_| intent == Intent::Select), &mut self.card) {
            (Some(Pick::Intent(intent)), _) => {
                self.act(intent);
            }
            (Some(Pick::Line(line)), Some(card)) => card.pager_mut().go_to(line),
            _ => {}
        }
        true
    }
}
