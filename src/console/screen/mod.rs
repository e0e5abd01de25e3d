//! The full-screen console. Drawing reads the state and reports what it showed.

mod bars;
mod canvas;
mod card;
mod form;
mod latency;
mod list;
mod menu;
mod notices;
mod panel;
mod run;
mod terminal;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use self::canvas::Canvas;
#[cfg(test)]
pub(super) use self::run::message_for;
pub(super) use self::run::run;
pub use self::terminal::Terminal;
use super::message::Shown;
use super::state::{Layer, Phase, State};
use super::theme::Theme;
use crate::card::document::{Text, Tone};
use crate::card::layout::flow;

const WIDE_ENOUGH_FOR_TWO_PANES: u16 = 100;
/// Below this, borders and the header give their rows to the card.
const TALL_ENOUGH_FOR_FRAMES: u16 = 16;
const SMALLEST: (u16, u16) = (30, 8);

/// Returns what was shown and where the cursor belongs. If the screen is too small for a
/// read-back, nothing counts as shown, so nothing can be decided.
pub(super) fn draw(
    state: &State,
    theme: &Theme,
    buffer: &mut Buffer,
) -> (Option<Shown>, Option<Position>) {
    let screen = buffer.area;
    let mut canvas = Canvas {
        buffer,
        theme,
        framed: screen.height >= TALL_ENOUGH_FOR_FRAMES,
        ascii: state.settings.ascii,
        cursor: None,
    };
    canvas.fill(screen);
    if screen.width < SMALLEST.0 || screen.height < SMALLEST.1 {
        let text = Text::new(
            Tone::Warning,
            format!("yeanay needs at least {}×{}.", SMALLEST.0, SMALLEST.1),
        );
        canvas.rows(screen, &flow(&text, screen.width.into(), screen.height.into()));
        return (None, None);
    }
    let notice = bars::notice(state, screen.width - 2, if canvas.framed { 3 } else { 2 });
    let has_header = canvas.framed || state.open.is_none();
    let band = |y, height| Rect { y, height, ..screen };
    let (header, footer) = (band(0, has_header.into()), band(screen.height - 1, 1));
    let notice_area = band(footer.y - notice.len() as u16, notice.len() as u16);
    let main = band(header.height, notice_area.y - header.height);
    bars::header(&mut canvas, header, state);
    canvas.rows(canvas::inset(notice_area), &notice);

    let two_sides = state.layout.side_by_side
        && state.open_card().is_some_and(|card| card.pager().document.has_diff());
    let (list_area, card_area) =
        match (screen.width >= WIDE_ENOUGH_FOR_TWO_PANES && !two_sides, &state.open) {
            (_, None) if state.latency.is_some() => (None, None),
            (_, Some(_)) if state.latency.is_some() => (None, Some(main)),
            (true, _) if state.list.total() > 0 || state.open.is_some() => {
                let width = (screen.width / 8 * 3).min(54);
                (
                    Some(Rect { width, ..main }),
                    Some(Rect { x: width, width: main.width - width, ..main }),
                )
            }
            (_, Some(_)) => (None, Some(main)),
            (_, None) => (Some(main), None),
        };
    let focus_area = card_area.filter(|_| state.open.is_some()).unwrap_or(main);
    let panel = match (&state.layer, state.open_card()) {
        (Some(Layer::Menu(menu)), Some(card)) if !matches!(menu.phase, Phase::Opening(_)) => {
            Some(menu::panel(state, card, menu, canvas.inner(focus_area)))
        }
        (Some(Layer::Form(form)), Some(card)) => {
            Some(form::panel(card, form, state.control.is_none(), canvas.inner(focus_area)))
        }
        (Some(Layer::Picker(picker)), _) => Some(panel::picker(picker, canvas.inner(focus_area))),
        (Some(Layer::Backends(scroll)), _) => Some(panel::page(
            "Backends",
            &super::health::report(state),
            *scroll,
            canvas.inner(focus_area),
        )),
        _ => None,
    };
    let mut shown =
        Shown {
            list: list_area.map(|area| list::draw(&mut canvas, area, state)),
            body: card_area.and_then(|area| card::draw(&mut canvas, area, state)),
            panel_scroll: 0,
            latency_scroll: state.latency.as_ref().filter(|_| state.open.is_none()).map(|view| {
                latency::panel(state, view, canvas.inner(main)).draw(&mut canvas, main)
            }),
        };
    if let Some(panel) = panel {
        shown.panel_scroll = panel.draw(&mut canvas, focus_area);
        // What a panel may cover does not count as having been on screen.
        shown.body = None;
    }
    // Last, since a focused control or a field there takes the cursor.
    bars::footer(&mut canvas, footer, state);
    (Some(shown), canvas.cursor)
}
