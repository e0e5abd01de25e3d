//! The card pane: effect, place and digest pinned above a body that scrolls.

use ratatui::layout::Rect;

use super::canvas::{Canvas, inset, one_row, row_of};
use super::{bars, list};
use crate::card::document::{Text, Tone};
use crate::card::layout::{Layout, Row, WIDE_ENOUGH_FOR_TWO_SIDES, flow};
use crate::card::text::{count, grouped};
use crate::console::intent::Intent;
use crate::console::message::ShownBody;
use crate::console::pager::Window;
use crate::console::state::{CardView, Face, State};

/// Effect, then target and digest. Menus read back the same rows. With `spare`, the target gets
/// a row to itself rather than be cut.
pub fn read_back(card: &CardView, width: usize, effect_rows: usize, spare: bool) -> Vec<Row> {
    let place = card.place();
    let digest = format!("{} rev {}", card.digest().short(), card.detail.proposal.revision());
    let room = width.saturating_sub(digest.len());
    let (mut rows, digest) = (
        flow(&Text::new(Tone::Strong, &card.effect), width, effect_rows),
        one_row(&digest.into(), width),
    );
    match one_row(&place, width) {
        whole if spare && whole.width >= room => rows.extend([whole, digest]),
        _ => rows.push(one_row(&place, room.saturating_sub(1)).padded(room).then(digest)),
    }
    rows
}

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State) -> Option<ShownBody> {
    let is_open = state.open.is_some();
    let Some(card) = (if is_open { state.open_card() } else { state.card.as_ref() }) else {
        let inner = canvas.pane(area, &Text::default(), is_open);
        canvas.text(inner, &Text::new(Tone::Quiet, if is_open { "Reading the card…" } else { "" }));
        return None;
    };
    let title =
        Text::new(Tone::Strong, &card.proposal.action_type).quiet(format!(" {}", card.proposal.id));
    let inner = canvas.pane(area, &title, is_open);
    let pinned =
        read_back(card, inner.width.into(), if canvas.framed { 2 } else { 1 }, canvas.framed);
    canvas.rows(inner, &pinned);

    let rule = row_of(inner, pinned.len());
    let below = (pinned.len() as u16 + 1).min(inner.height);
    let body = Rect { y: inner.y + below, height: inner.height - below, ..inner };
    let layout = Layout { width: body.width.into(), ..state.layout };
    let window = card.pager().window(&layout, body.height.into());
    canvas.rows(body, &window.rows);
    if is_open {
        let bytes = card.pager().current_match();
        let holds_match = |row: &Row| {
            row.shows.iter().any(|(line, shown)| {
                let start = card.pager().document.lines()[*line].bytes().start;
                bytes.is_some_and(|at| (start + shown.start..start + shown.end).contains(&at))
            })
        };
        let margin = Rect { x: body.x - 1, ..body };
        canvas.focus(row_of(margin, window.rows.iter().position(holds_match).unwrap_or(0)));
    }

    canvas.rule(rule);
    let alert = alert(state, card);
    if canvas.framed {
        let taken = alert.as_ref().map_or(0, |alert| one_row(alert, rule.width).width as u16);
        let rest = Rect { x: rule.x + taken, width: rule.width - taken, ..rule };
        canvas.label(rest, &list::standing(state, &card.proposal), true);
    }
    let edge = if canvas.framed { row_of(inset(area), usize::from(area.height) - 1) } else { rule };
    let taken = alert
        .as_ref()
        .filter(|_| !canvas.framed)
        .map_or(0, |alert| one_row(alert, edge.width).width + 1);
    let position =
        position(state, card, &window, &layout, usize::from(edge.width).saturating_sub(taken + 2));
    if !position.is_empty() {
        canvas.label(edge, &Text::new(Tone::Strong, position), true);
    }
    if let Some(alert) = alert {
        canvas.label(Rect { x: rule.x - 1, ..rule }, &alert, false);
    }
    let shows = window.rows.into_iter().flat_map(|row| row.shows).collect();
    Some(ShownBody { layout, height: body.height.into(), top: window.top, shows })
}

/// What must stay in sight however far the body has scrolled.
fn alert(state: &State, card: &CardView) -> Option<Text> {
    let dangers = (!card.dangers.is_empty())
        .then(|| Text::new(Tone::Danger, count(card.dangers.len(), "danger")));
    let read_only = state
        .rival(&card.proposal)
        .map(|rival| Text::new(Tone::Warning, format!("read-only: {rival} holds it")));
    let face = card.face.as_ref().map(|(face, _)| {
        Text::new(
            Tone::Strong,
            match face {
                Face::Raw => "raw view",
                Face::Changes => "changes view",
                Face::Timeline => "timeline",
            },
        )
    });
    [dangers, read_only, face].into_iter().flatten().reduce(|all, next| all.quiet(" · ").then(next))
}

/// Says that there is more, and which key reaches it. With little room, only that.
fn position(
    state: &State,
    card: &CardView,
    window: &Window,
    layout: &Layout,
    room: usize,
) -> String {
    let mut parts: Vec<_> = bars::search_position(state).into_iter().collect();
    if layout.side_by_side
        && layout.width < WIDE_ENOUGH_FOR_TWO_SIDES
        && card.pager().document.has_diff()
        && state.open.is_some()
    {
        parts.push("too narrow to split".to_owned());
    }
    if window.more_below {
        let last = window
            .rows
            .iter()
            .flat_map(|row| &row.shows)
            .map(|(line, _)| *line)
            .next_back()
            .unwrap_or(window.top.line);
        let below = (card.pager().document.lines().len() - last - 1).max(1);
        let key = state.settings.keymap.hint(if state.open.is_some() {
            Intent::PageDown
        } else {
            Intent::Select
        });
        parts.push(format!("↓ {} more: {key}", grouped(below)));
    } else if window.top != Default::default() {
        parts.push("end".to_owned());
    }
    while parts.len() > 1 && parts.join(" · ").chars().count() > room {
        parts.remove(parts.len() - 2);
    }
    parts.join(" · ")
}
