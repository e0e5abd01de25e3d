//! The approve and reject menus. They look alike on purpose: neither is the easy way out.

use ratatui::layout::Rect;

use super::canvas::{field_row, one_row};
use super::card::read_back;
use super::panel::{Cursor, Panel, choice};
use crate::card::document::{Text, Tone};
use crate::card::layout::{Row, flow};
use crate::card::text::count;
use crate::console::intent::Intent;
use crate::console::state::{CardView, Menu, MenuFocus, Phase, State};

pub fn panel(state: &State, card: &CardView, menu: &Menu, area: Rect) -> Panel {
    let width = area.width.into();
    let mut head = read_back(card, width, if area.height >= 14 { 3 } else { 1 }, area.height >= 9);
    head.push(Row::default());
    let numbered = |index: usize| {
        let sending = if menu.phase == Phase::Sending && menu.focus == MenuFocus::Choice(index) {
            " (sending)"
        } else {
            ""
        };
        let text = Text::new(Tone::Key, (index + 1).to_string())
            .plain(format!(" {}{sending}", menu.choices[index]));
        choice(text, menu.focus == MenuFocus::Choice(index), width)
    };
    let scroll_key = format!(": {}", state.settings.keymap.hint(Intent::PageDown));
    let mut panel = Panel { head, scroll: menu.scroll, scroll_key, ..Panel::default() };
    panel.title = Text::new(Tone::Strong, menu.title());
    if menu.lets_through() {
        facts(&mut panel, card, menu, area);
        let unseen = match card.body.unseen() {
            0 => Text::new(Tone::Quiet, "Every line has been on screen."),
            1 => Text::new(Tone::Warning, "1 line was never on screen."),
            lines => {
                Text::new(Tone::Warning, format!("{} were never on screen.", count(lines, "line")))
            }
        };
        panel.tail = vec![one_row(&unseen, width), Row::default(), numbered(0)];
        panel.cursor = (menu.focus == MenuFocus::Choice(0)).then_some(Cursor::Tail(0));
        let dangers = std::mem::take(&mut panel.middle);
        fields(&mut panel, menu, width, false);
        panel.middle.extend(dangers);
        return panel;
    }
    panel.middle = (0..menu.choices.len()).map(numbered).collect();
    if let MenuFocus::Choice(index) = menu.focus {
        (panel.focus, panel.cursor) = (Some(index..index + 1), Some(Cursor::Middle(index, 0)));
    }
    // On the smallest screens the reasons come first, and a field appears when it is used.
    let cramped =
        usize::from(area.height) < panel.head.len() + panel.middle.len() + menu.fields().len() + 1;
    panel.middle.extend((!cramped).then(Row::default));
    fields(&mut panel, menu, width, cramped);
    panel
}

fn fields(panel: &mut Panel, menu: &Menu, width: usize, cramped: bool) {
    for &(focus, label, purpose) in menu.fields() {
        let (label, field) = (format!("{label:<9}"), menu.field(focus));
        if menu.focus == focus {
            let (row, column) =
                field_row(Text::new(Tone::Key, "> ").with(Tone::Label, label), field, width);
            let at = panel.middle.len();
            (panel.cursor, panel.focus) = (Some(Cursor::Middle(at, column)), Some(at..at + 1));
            panel.middle.push(row);
        } else if !field.text().is_empty() {
            panel.middle.push(choice(
                Text::new(Tone::Label, label).plain(field.text()),
                false,
                width,
            ));
        } else if !cramped {
            panel.middle.push(choice(
                Text::new(Tone::Label, label).quiet(format!("({purpose})")),
                false,
                width,
            ));
        }
    }
}

fn facts(panel: &mut Panel, card: &CardView, menu: &Menu, area: Rect) {
    let dangers =
        card.dangers.iter().map(|fact| Text::new(Tone::Danger, format!("Danger: {fact}")));
    let warnings =
        card.warnings.iter().map(|fact| Text::new(Tone::Warning, format!("Warning: {fact}")));
    let laid_out = menu.scroll + usize::from(area.height) + 1;
    panel.middle = dangers
        .chain(warnings)
        .take(laid_out)
        .flat_map(|fact| flow(&fact, area.width.into(), 6))
        .collect();
    panel.beyond[1] = (card.dangers.len() + card.warnings.len()).saturating_sub(laid_out);
}
